"""Finding the records in a file that is one JSON object, such as an API's answer."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.sql import evaluate
from odvs.columnar.text import joined_text
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.sources.formats import named_json_lines
from odvs.sources.json.records import check_objects
from odvs.sources.json.values import (
    bare_numbers,
    items_of,
    keys_of,
    members_of,
    shield_numbers,
    values_of,
)
from odvs.sources.limits import check_columns
from odvs.sources.manifest import SourceRows
from odvs.sources.options import ReadOptions

# As `--records-key`: each member of the object is a row, or each member of its members is.
MEMBERS_ARE_ROWS, MEMBERS_ARE_COLUMNS = "*", "*.*"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_BATCH_ROWS = BLOCK_ROWS // 8
WHOLE_OBJECT = "."
_USUAL_KEYS = {"data", "records", "rows", "results", "value", "features", "hits"}
_MAX_KEYS = 100
_MAX_LEVELS = 3
_MAX_NOTE_LENGTH = 1_000
# The keys that lead to a value, and the value as an array of one JSON text.
_Member = tuple[tuple[str, ...], pa.Array]


@dataclass(frozen=True)
class JsonGrid:
    """A table that was found in a JSON object, with its cells and row labels as JSON text."""

    names: list[str]
    columns: list[pa.Array]
    labels: list[str]

    def records(self) -> Iterator[pa.Array]:
        """Yield the rows as JSON objects, in batches.

        The row labels become a column, unless they just count from 0.
        """
        names, columns = self.names, self.columns
        if any(label != str(at) for at, label in enumerate(self.labels)):
            free = ("index" if n == 1 else f"index_{n}" for n in count(1))
            names = [next(name for name in free if name not in names), *names]
            columns = [pa.array(self.labels, pa.string()), *columns]
        for start in range(0, len(self.labels), _BATCH_ROWS):
            members = [
                joined_text(
                    f"{json.dumps(name)}:", cells[start : start + _BATCH_ROWS].fill_null("null")
                )
                for name, cells in zip(names, columns, strict=True)
            ]
            yield joined_text("{", pc.binary_join_element_wise(*members, ","), "}")


@dataclass(frozen=True)
class ObjectOfObjects:
    """A JSON object whose members are all objects with the same keys, as pandas writes a frame.

    `cells` has the inner objects' values, one object after another.
    """

    outer: list[str]
    inner: list[str]
    cells: pa.Array

    @classmethod
    def of(cls, whole: pa.Array) -> "ObjectOfObjects | None":
        """Take apart the one JSON object in `whole`, or return None if it is not of this form."""
        members = values_of(whole).flatten()
        if not len(members) or pc.starts_with(members, "{").true_count < len(members):
            return None
        inner, keys = keys_of(members[:1]), evaluate("json_keys(c0)", members)
        if keys.flatten().to_pylist() != inner * len(members):
            return None
        return cls(keys_of(whole), inner, values_of(members).flatten())

    @property
    def orientation(self) -> str | None:
        """The `--records-key` that says if the members are rows or columns, or None if unclear.

        Rows are numbered and columns named, so one level alone must have whole numbers as keys.
        """
        by_outer, by_inner = _are_integers(self.outer), _are_integers(self.inner)
        if by_outer == by_inner or not self.inner:
            return None
        return MEMBERS_ARE_ROWS if by_outer else MEMBERS_ARE_COLUMNS

    def grid(self, orientation: str, source: str) -> JsonGrid:
        """Arrange the cells as a table, with the members as its rows or as its columns."""
        by_rows = orientation == MEMBERS_ARE_ROWS
        names, keys = (self.inner, self.outer) if by_rows else (self.outer, self.inner)
        check_columns(len(names), source)
        columns = [
            self.cells[at :: len(names)] if by_rows else self.cells.slice(at * len(keys), len(keys))
            for at in range(len(names))
        ]
        return JsonGrid(
            names, columns, keys if _are_integers(keys) else list(map(json.dumps, keys))
        )


def unwrap_records(
    read: SourceRows, path: Path, options: ReadOptions, workspace: Workspace, alone: bool
) -> SourceRows:
    """Return the records inside a JSON file's one object, or `read` itself if that is a record.

    `read` has one JSON text a row. `alone` is whether the source has no other file.
    """
    wanted, name = options.records_key, path.name
    given = wanted is not None and "records_key" not in options.remembered
    is_record = _is_array(path) or named_json_lines(path, options.source_type)
    if wanted == WHOLE_OBJECT or len(read.rows) != 1 or (is_record and not given):
        return read

    def staged(records: Iterable[pa.Array], key: str, notes: list[str]) -> SourceRows:
        blocks = (pa.record_batch([some], schema=read.rows.schema) for some in records)
        rows = Rows.stage(read.rows.schema, blocks, workspace)
        return SourceRows(rows, read.headers, options={"records_key": key}, notes=notes)

    whole = shield_numbers(read.rows.block(0, 1).column(0))
    nest = ObjectOfObjects.of(whole)
    if nest and (way := wanted or nest.orientation) in (MEMBERS_ARE_ROWS, MEMBERS_ARE_COLUMNS):
        return staged(nest.grid(way, name).records(), way, [])
    if wanted in (None, "data") and (grid := split_grid(whole, name)):
        return staged(grid.records(), "data", [])
    members = [(".".join(keys), text) for keys, text in _members(((), whole), wanted)]
    tables = [key for key, text in members if _starts_with(text, r"\[\{")]
    # The last page of an answer may have no records.
    tables = tables or [
        key for key, text in members if _is_usual_key(key) and _starts_with(text, r"\[\]")
    ]
    arrays = {key: text for key, text in members if _starts_with(text, r"\[")}
    if wanted is not None and wanted in arrays:
        key = wanted
    elif wanted is not None:
        raise InputError(
            f"{name} has no array under {quoted(wanted)}.",
            f'Pass --records-key with one of {listed([*tables, WHOLE_OBJECT])}, or with "" to '
            "have the records found.",
        )
    elif found := _choose_records_key(tables, members, name, alone):
        key = found
    elif nest and alone and (len(nest.outer) > 1 or _starts_with(whole, r'\{\s*"\d+"')):
        raise InputError(
            f"{name} is one JSON object whose members may be columns, rows or one row's cells.",
            f"For columns, as pandas writes by default, pass --records-key "
            f"{quoted(MEMBERS_ARE_COLUMNS)}. For rows pass {quoted(MEMBERS_ARE_ROWS)}, and for "
            f"one row {quoted(WHOLE_OBJECT)}.",
        )
    else:
        return read
    records, step = items_of(arrays[key]).flatten(), BLOCK_ROWS // 8
    check_objects(records, 0, name)
    notes = [f"{other}: {_note(text)}" for other, text in members if other != key]
    return staged((records[at : at + step] for at in range(0, len(records), step)), key, notes)


def split_grid(whole: pa.Array, source: str) -> JsonGrid | None:
    """Read a JSON object in pandas's orient `split` as a table, or return None if it is not one.

    It has the arrays `columns`, `data` and perhaps `index`, and no more.
    """
    keys = keys_of(whole)
    if set(keys) - {"index"} != {"columns", "data"}:
        return None
    members = values_of(whole).flatten()
    if pc.starts_with(members, "[").true_count < len(members):
        return None
    items = {key: items_of(members[at : at + 1]).flatten() for at, key in enumerate(keys)}
    rows, looks_like_header = items["data"], items["columns"].fill_null("null").to_pylist()
    if not looks_like_header or pc.starts_with(rows, "[").true_count < len(rows):
        return None
    if any(head.startswith("{") for head in looks_like_header):
        return None
    labels = [str(at) for at in range(len(rows))]
    if "index" in items:
        labels = items["index"].fill_null("null").to_pylist()
    cells = items_of(rows)
    if (
        len(labels) != len(rows)
        or pc.not_equal(pc.list_value_length(cells), len(looks_like_header)).true_count
    ):
        return None
    check_columns(len(looks_like_header), source)
    names = [json.loads(head) if head.startswith('"') else head for head in looks_like_header]
    return JsonGrid(names, [pc.list_element(cells, at) for at in range(len(names))], labels)


def _are_integers(keys: list[str]) -> bool:
    return all(map(_INTEGER.fullmatch, keys))


def _choose_records_key(
    tables: list[str], members: list[tuple[str, pa.Array]], name: str, alone: bool
) -> str | None:
    """Return the key of the array that holds the records, or None if the object is one row.

    An array is chosen only where the object holds no other data. A doubtful case is refused.
    """
    if not tables:
        return None
    if len(members) == 1:
        return tables[0]
    # pandas's orient `table` has the records beside a description of their columns.
    if tables == ["schema.fields", "data"] and all(
        key == "data" or key.startswith("schema.") for key, _ in members
    ):
        return "data"
    # One of many files may well be one record with a list in it, such as an order.
    if not alone and not any(map(_is_usual_key, tables)):
        return None
    likely = next(filter(_is_usual_key, tables), tables[0])
    others = listed([key for key, _ in members if key != likely], 5)
    raise InputError(
        f"{name} is one JSON object, with records under {listed(tables)}. Reading those under "
        f"{quoted(likely)} would leave out {others}.",
        f"To do that, pass --records-key {quoted(likely)}. To read the object as one row, pass "
        f"--records-key {quoted(WHOLE_OBJECT)}.",
    )


def _is_usual_key(key: str) -> bool:
    """Tell whether a dotted key ends in a name that APIs give their records, such as `data`."""
    return key.rpartition(".")[2] in _USUAL_KEYS


def _members(member: _Member, wanted: str | None) -> Iterator[_Member]:
    """Yield the members of a JSON object, each with the keys that lead to it.

    An inner object is replaced by its own members if they may hold the records.
    """
    path, text = member
    keys = keys_of(text)
    if len(keys) > _MAX_KEYS and wanted is None:
        yield member
        return
    for key, value in zip(keys, members_of(text, keys), strict=True):
        inner = (*path, key), value
        on_the_way = (wanted or "").startswith(".".join(inner[0]) + ".")
        may_hold = len(path) + 1 < _MAX_LEVELS and _starts_with(value, r"(?s)\{.*\[\{")
        if _starts_with(value, r"\{") and (on_the_way or may_hold):
            yield from _members(inner, wanted)
        else:
            yield inner


def _starts_with(text: pa.Array, pattern: str) -> bool:
    """Tell whether the one JSON text in `text` starts with a match of a regex."""
    return bool(pc.match_substring_regex(text, f"^{pattern}")[0].as_py())


def _is_array(path: Path) -> bool:
    """Tell whether a JSON file starts with an array."""
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        return text.read(4096).lstrip().startswith("[")


def _note(text: pa.Array) -> str:
    """Return the JSON text of a member that is not the records, shortened for the manifest."""
    whole = str(bare_numbers(text)[0].as_py() or "null")
    return whole if len(whole) <= _MAX_NOTE_LENGTH else whole[:_MAX_NOTE_LENGTH] + "…"
