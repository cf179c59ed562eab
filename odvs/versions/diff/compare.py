"""`diff`: finding the rows, cells, columns and rules in which two revisions or files differ."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from odvs.backend import Backend
from odvs.columnar.workspace import Workspace
from odvs.drift.measure import table_drift
from odvs.engines.local.comparison import compare
from odvs.errors import InputError
from odvs.ingest.request import is_spark
from odvs.names import quoted, require_column
from odvs.schema.evolution import pair_columns, schema_changes
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.alterations import merged_schema, whole_schema
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.operands import (
    DiffSide,
    Operand,
    resolve_operand,
    resolve_range,
    unshared_rows,
    whole_version,
)
from odvs.versions.diff.result import Diff, DifferingRows, rule_changes
from odvs.versions.patch.header import PatchHeader
from odvs.versions.patch.write import choose_patch_rows, refuse_overwriting_non_patch, write_patch
from odvs.versions.revisions import short_name


def diff(
    backend: Backend,
    old: Operand | Snapshot,
    new: Operand | Snapshot,
    key: Sequence[str] | None,
    output: Operand | None = None,
    engine: str | None = None,
    stats: bool = False,
    shown: tuple[str, str] | None = None,
) -> Diff:
    """Compare two revisions or files, pairing their rows by `key` or else by the dataset's key.

    `output` is where to write the difference as a patch. `stats` also measures each column's
    drift. `shown` has the names that the result gives the sides, if not those of the operands.
    """
    workspace, on_spark = backend.workspace(), is_spark(engine)
    if output is not None and on_spark:
        raise InputError("A patch is written by the local engine.", "Leave out --engine.")
    if output is not None:
        refuse_overwriting_non_patch(output)
    before: DiffSide
    after: DiffSide
    first, second = (
        o if isinstance(o, Snapshot) else resolve_operand(backend, o) for o in (old, new)
    )
    if on_spark:
        from odvs.versions.diff.spark import spark_sides

        before, after = spark_sides(backend, (first, second), (old, new))
    elif first and second and first.table.name == second.table.name and output is None:
        before, after = unshared_rows(first, second, workspace)
    else:
        before, after = _whole_sides(backend, (first, second), (old, new), workspace)
    shown = shown or (_shown(old), _shown(new))
    found = _diff_sides(before, after, key, shown, workspace, output, backend if on_spark else None)
    if not stats:
        return found
    if on_spark:
        before, after = _whole_sides(backend, (first, second), (old, new), workspace)
    return _with_stats(found, before, after, workspace)


def diff_range(
    backend: Backend,
    text: str,
    key: Sequence[str] | None,
    output: Operand | None,
    engine: str | None,
    stats: bool,
) -> Diff:
    """Compare B of `DATASET@A...B` with the base from which a merge of B into A would start."""
    from odvs.versions.merge.bases import ExpiredBaseError, base_side, proven_bases

    ours, theirs, named = resolve_range(backend, text)
    direct = "To compare the two revisions themselves, name them one after the other."
    try:
        bases = proven_bases([ours], theirs)
    except ExpiredBaseError as error:
        error.remedy = direct
        raise
    if not bases:
        raise InputError(f"The two sides of {quoted(text)} have no commit in common.", direct)
    bases = [base.in_schema(whole_schema(base)) for base in bases]
    theirs = theirs.in_schema(merged_schema(theirs))
    shown = " merged with ".join(map(_shown, bases)), named
    if len(bases) == 1:
        return diff(backend, bases[0], theirs, key, output, engine, stats, shown)
    # After criss-cross merges the base is itself a merge, which is stored nowhere.
    if output is not None:
        refuse_overwriting_non_patch(output)
    workspace = backend.workspace()
    side, after = base_side(bases, workspace), whole_version(theirs, workspace)
    before = DiffSide(
        side.columns, side.rows, like=bases[0], metadata=side.rules.metadata, rules=side.rules
    )
    found = _diff_sides(before, after, key, shown, workspace, output)
    return _with_stats(found, before, after, workspace) if stats else found


def diff_snapshots(
    old: Snapshot, new: Snapshot, workspace: Workspace, key: Sequence[str] | None = None
) -> Diff:
    """Compare two snapshots of one dataset, reading only the rows that they do not share."""
    before, after = unshared_rows(old, new, workspace)
    return _diff_sides(before, after, key, (str(old.id), str(new.id)), workspace)


def diff_delivery(
    head: Snapshot, delivery: DiffSide, key: Sequence[str], name: str, workspace: Workspace
) -> Diff:
    """Compare a branch's head with rows that are about to be committed, shown as `name`.

    If the head lacks a column of the key, the rows are compared without a key.
    """
    shared = {new.name for _, new in pair_columns(head.columns, delivery.columns)}
    by, shown = key if shared >= set(key) else (), (f"{head.table.name}@{short_name(head)}", name)
    return _diff_sides(whole_version(head, workspace), delivery, by, shown, workspace)


def diff_edit(
    head: Snapshot, gone: DiffSide, new: DiffSide, key: Sequence[str], workspace: Workspace
) -> Diff:
    """Compare the rows that an edit takes from a branch's head with those that it adds."""
    shown = f"{head.table.name}@{short_name(head)}", "the result"
    return _diff_sides(gone, new, key, shown, workspace)


def _whole_sides(
    backend: Backend,
    snapshots: tuple[Snapshot | None, Snapshot | None],
    operands: Sequence[Operand | Snapshot],
    workspace: Workspace,
) -> list[DiffSide]:
    """Read all rows of both sides in this process. A side without a snapshot is a source."""
    from odvs.versions.diff.file_operands import read_file

    return [
        whole_version(snapshot, workspace)
        if snapshot
        else read_file(backend, operand, snapshots[0] or snapshots[1])
        for snapshot, operand in zip(snapshots, operands, strict=True)
    ]


def _shown(operand: Operand | Snapshot) -> str:
    """Name a side for the result, without any secret of its URI."""
    if isinstance(operand, Snapshot):
        return f"{operand.table.name}@{short_name(operand)}"
    return public_uri(os.fspath(operand))


def _with_stats(found: Diff, before: DiffSide, after: DiffSide, workspace: Workspace) -> Diff:
    """Add each column's drift to a diff. It is over all rows, also those that both sides share."""
    old, new = (
        whole_version(side.snapshot, workspace).rows if side.snapshot else side.rows
        for side in (before, after)
    )
    olds = _old_columns(before, after)
    return replace(found, stats=table_drift(old, olds, new, after.columns, workspace))


def _old_columns(before: DiffSide, after: DiffSide) -> Sequence[Column]:
    """List the old side's columns, to be paired with the new side's."""
    if before.like and after.like and before.like.table.name == after.like.table.name:
        return before.columns
    # Origins mean nothing outside their own table.
    return [replace(column, origin=None) for column in before.columns]


def _diff_sides(
    before: DiffSide,
    after: DiffSide,
    key: Sequence[str] | None,
    shown: tuple[str, str],
    workspace: Workspace,
    output: Operand | None = None,
    spark: Backend | None = None,
) -> Diff:
    """Compare two sides that have been read, and write the patch if `output` is given.

    `shown` has the names that the result gives the sides.
    """
    olds = _old_columns(before, after)
    pairs = pair_columns(olds, after.columns)
    by = _choose_key(key, (before.like, after.like), pairs)
    if spark is not None:
        from odvs.versions.diff.spark import compare_on_spark

        rows, cells = compare_on_spark(spark, (before, after), pairs, by)
    else:
        names = [column.name for _, column in pairs]
        left = before.rows.select([column.name for column, _ in pairs]).rename(names)
        right = after.rows.select(names)
        found = compare(left, right, by, workspace)
        if output is not None:
            header = PatchHeader.of(replace(before, columns=olds), after, by)
            part = choose_patch_rows(header, before.rows, after.rows, found, workspace)
            write_patch(header, before.rows, after.rows, part, output)
        changed, cells = np.flatnonzero(found.changed), found.changed_cells
        rows = DifferingRows(
            after.rows.pick(found.added),
            before.rows.pick(found.removed),
            left.pick(found.partner[changed]),
            right.pick(changed),
            workspace,
        )
    was, now = (Head.at(s.snapshot).rules if s.snapshot else s.rules for s in (before, after))
    return Diff(
        old=shown[0],
        new=shown[1],
        key=by,
        added=len(rows.added),
        removed=len(rows.removed),
        changed=len(rows.after),
        changed_cells=sum(cells.values()),
        changed_by_column=cells,
        schema_changes=schema_changes(olds, after.columns),
        rule_changes=rule_changes(was, now) if was and now else [],
        _rows=rows,
        _columns=(olds, [replace(old, name=new.name) for old, new in pairs], after.columns),
    )


def _choose_key(
    given: Sequence[str] | None,
    snapshots: Sequence[Snapshot | None],
    pairs: Sequence[tuple[Column, Column]],
) -> tuple[str, ...]:
    """Choose the columns that pair the rows of a diff.

    They are the key given, else the newer side's, else the older side's, if both sides have its
    columns.
    """
    names, labels = [b.name for _, b in pairs], [b.label for _, b in pairs]
    if given is not None:
        wanted = [given] if isinstance(given, str) else given
        use = "--key that both sides have"
        return tuple(dict.fromkeys(require_column(name, names, labels, use) for name in wanted))
    for side in (1, 0):
        snapshot, new_name = snapshots[side], {pair[side].name: pair[1].name for pair in pairs}
        key = Head.at(snapshot).rules.key if snapshot else ()
        if key and new_name.keys() >= set(key):
            return tuple(new_name[name] for name in key)
    return ()
