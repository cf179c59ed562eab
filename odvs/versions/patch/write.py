"""Writing a patch, with just the rows that it must hold."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import LossyCastError, cast_columns, conform, retype
from odvs.columnar.exact import differs, text_bytes
from odvs.columnar.indices import NONE, Indices, Mask, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.text import joined_text, json_objects, to_json
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import Comparison, in_common_types
from odvs.engines.local.matching import first_equal, rows_differ
from odvs.errors import InputError
from odvs.versions.patch.header import (
    ADDED,
    AFTER,
    BEFORE,
    CHECKSUM,
    KEPT,
    MAGIC,
    REMOVED,
    PatchHeader,
    as_written,
)
from odvs.versions.user_files import Location, file_path, open_output


@dataclass(frozen=True)
class PatchRows:
    """The rows that a patch lists, by their places in the old and the new table.

    There is one entry for each old row that is listed, in the old order, and then come the added
    rows.
    """

    old_places: Indices
    # Its place in the new table, or NONE if it is removed.
    new_places: Indices
    # How many unchanged copies it stands for, or 0 if it is changed or removed.
    copies: Indices
    added: Indices


def refuse_overwriting_non_patch(output: Location) -> None:
    """Refuse to write a patch over a file that holds something else.

    `--output sales.csv` is a slip that would cost the file.
    """
    if os.fspath(output) == "-" or not (path := file_path(output)).is_file():
        return
    with path.open("rb") as file:
        start = file.read(2 * len(MAGIC))
    if start and MAGIC.encode() not in start:
        raise InputError(
            f"{os.fspath(output)} exists, and is not a patch.", "Remove it, or name another file."
        )


def choose_patch_rows(
    header: PatchHeader, old: Rows, new: Rows, found: Comparison, workspace: Workspace
) -> PatchRows:
    """Choose the rows that a patch lists: those that differ, and any more that `apply` needs."""
    paired = np.flatnonzero(found.partner != NONE)
    successor = np.full(len(old), NONE)
    successor[found.partner[paired]] = paired
    pair = old.pick(found.partner[paired]), new.pick(paired)
    changed = found.changed.copy()
    changed[paired] |= _changed_by_the_schema(header, *pair, workspace)
    touched = np.append(changed, True)[successor]
    copies = np.zeros(len(old), np.int64)
    if len(header.was) < len(header.old) or header.redefines or header.infers_renames:
        # The values of a column that is dropped, redefined or perhaps replaced are old values too,
        # and `apply` checks them.
        copies[~touched] = 1
    else:
        arriving = new.pick(np.flatnonzero(changed | (found.partner == NONE)))
        for identity in _identities(header):
            own, others = old.select(identity), _as_old(header, arriving, identity)
            groups = _groups(own, others, workspace)
            involved = np.concatenate([groups[: len(old)][touched], groups[len(old) :]])
            copies[~touched & np.isin(groups[: len(old)], involved)] = 1
        if not header.key and len(kept := np.flatnonzero(copies)):
            copies[kept] = np.bincount(first_equal(old.pick(kept)), minlength=len(kept))
    listed = np.flatnonzero(touched | (copies > 0))
    return PatchRows(listed, successor[listed], copies[listed], found.added)


def write_patch(
    header: PatchHeader, old: Rows, new: Rows, part: PatchRows, output: Location
) -> None:
    """Write a patch file: the header, the rows that `part` selects, and the checksum."""
    digest = hashlib.sha256()
    with open_output(output) as file:
        for content in _content(header, old, new, part):
            digest.update(content)
            file.write(content)
        file.write(f"{CHECKSUM} {digest.hexdigest()}\n".encode())


def _content(header: PatchHeader, old: Rows, new: Rows, part: PatchRows) -> Iterator[bytes]:
    """Yield the bytes of a patch, all but its checksum line."""
    yield "".join(header.lines()).encode()
    listed = old.pick(part.old_places)

    def old_lines(span: tuple[int, int]) -> pa.Array:
        at = slice(*span)
        return _old_lines(header, listed.block(*span), new, part.new_places[at], part.copies[at])

    def added_lines(block: pa.RecordBatch, _: int) -> pa.Array:
        return joined_text(f"{ADDED} ", _objects(block), "\n")

    for blocks in (in_parallel(old_lines, listed.spans()), new.pick(part.added).drain(added_lines)):
        for lines in blocks:
            yield text_bytes(lines).tobytes()


def _old_lines(
    header: PatchHeader, block: pa.RecordBatch, new: Rows, places: Indices, copies: Indices
) -> pa.Array:
    """Render a block of old rows as a patch's lines for kept, removed and changed rows.

    `places` has each row's place in `new`, and `copies` how many unchanged rows it stands for.
    """
    changed = (places != NONE) & (copies == 0)
    counts = joined_text(KEPT, pa.array(copies).cast(pa.string()))
    signs = pc.if_else(copies > 0, counts, pc.if_else(changed, BEFORE, REMOVED))
    ends = pa.repeat("", len(block))
    if changed.any():
        after = new.pick(places[changed]).block(0, len(block))
        cells = _new_cells(header, block.filter(changed), after)
        ends = pc.replace_with_mask(ends, changed, joined_text(f"{AFTER} {{", cells, "}\n"))
    return joined_text(signs, " ", _objects(block), "\n", ends)


def _new_cells(header: PatchHeader, before: pa.RecordBatch, after: pa.RecordBatch) -> pa.Array:
    """Render the cells that changed in each row, as a JSON object without its braces."""
    cells, was = [], header.was
    for name, values in zip(after.schema.names, after.columns, strict=True):
        listed: Mask = np.ones(len(after), bool)
        if name in was and before[was[name].name].type == values.type:
            listed = differs(before[was[name].name], values)
        if listed.any():
            text = to_json(_written(values))
            member = joined_text(f",{json.dumps(name, ensure_ascii=False)}:", text)
            cells.append(pc.if_else(listed, member, ""))
    return pc.ascii_ltrim(joined_text(pa.repeat("", len(after)), *cells), ",")


def _objects(block: pa.RecordBatch) -> pa.Array:
    """Render each row as a JSON object, as a patch spells it."""
    return json_objects(block.schema.names, list(map(_written, block.columns)))


def _written(values: pa.Array) -> pa.Array:
    """Cast values to the type in which a patch spells them."""
    return values if (kind := as_written(values.type)) == values.type else conform(values, kind)


def _changed_by_the_schema(header: PatchHeader, old: Rows, new: Rows, workspace: Workspace) -> Mask:
    """Mark the paired rows with a value in a new column, or one that a cast would not give."""
    changed, was = np.zeros(len(new), bool), header.was
    for field in new.schema:
        after = new.select([field.name])
        if field.name not in was:
            changed |= concat_masks(to_mask(values.is_valid()) for values in after.arrays())
        elif old.schema.field(name := was[field.name].name).type != field.type:
            try:
                before = cast_columns(old.select([name]), {name: field.type}, workspace, retype)
            except LossyCastError:
                return np.ones(len(new), bool)
            changed |= rows_differ(before, after)
    return changed


def _identities(header: PatchHeader) -> list[list[str]]:
    """List by their old names each set of columns by which a merge may tell the rows apart.

    Rows that are alike in those go by their number among each other, so a patch that touches one of
    them must count them all.
    """
    was, every = header.was, [old.name for old in header.old]
    keys = [[was[name].name for name in header.key]]
    if (rekeyed := header.rekeyed) is not None:
        keys.append(list(rekeyed.old))
        keys.append([was[name].name for name in rekeyed.new if name in was])
    return [list(key) for key in dict.fromkeys(tuple(key or every) for key in keys)]


def _as_old(header: PatchHeader, rows: Rows, names: list[str]) -> Rows:
    """Select columns of new rows by their old names, and give them those names."""
    new_name = {old.name: name for name, old in header.was.items()}
    return rows.select([new_name[name] for name in names]).rename(names)


def _groups(old: Rows, new: Rows, workspace: Workspace) -> Indices:
    """Give each old row, and then each new one, a number that equal rows share."""
    return first_equal(Rows.concat(*in_common_types(old, new, workspace)))
