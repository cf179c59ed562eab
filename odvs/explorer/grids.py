"""Rows and diffs as tables, a page at a time."""

import os
from collections.abc import Sequence

import pyarrow as pa
import streamlit as st

import odvs
from odvs.explorer import markup, session
from odvs.explorer.markup import Html, cell, tag
from odvs.exploring import PagedDiff, as_text

PAGE_ROWS = 50
_DIFF_ROWS = 25
# In a wider table the changed columns come first, or they might lie beyond the window's edge.
_COLUMNS_IN_SIGHT = 8
# How much of a long cell is shown before the place where its two values part.
_CONTEXT = 30


def header(name: str, kind: str | None = None) -> Html:
    return markup.joined([name, tag("small", kind) if kind else None])


def rows(table: pa.Table, types: Sequence[str] = (), css: str = "") -> None:
    headers = [
        header(name, types[at] if types else None) for at, name in enumerate(table.schema.names)
    ]
    cells = ([cell(value) for value in row] for row in as_text(table))
    markup.table(headers, cells, right=_numbers(table), css=f"data {css}")


def diff(found: odvs.Diff | PagedDiff) -> None:
    whole = found if isinstance(found, odvs.Diff) else None
    counts = {"changed": found.changed, "added": found.added, "removed": found.removed}
    markup.figures(
        *((f"Rows {kind}", f"{number:,}") for kind, number in counts.items()),
        *([("Cells changed", f"{whole.changed_cells:,}")] if whole else []),
    )
    by_column = sorted(whole.changed_by_column.items() if whole else (), key=lambda pair: -pair[1])
    markup.facts(
        ("Rows paired by", markup.chips(found.key, "info")),
        ("Changed cells", markup.chips((f"{name}: {n:,}" for name, n in by_column if n), "warn")),
        ("Schema", "\n".join(map(str, whole.schema_changes if whole else ()))),
    )
    if not (kinds := {k: f"{k.capitalize()} rows" for k, number in counts.items() if number}):
        markup.notice("info", "No row differs in the columns that both sides have.")
        return
    if not found.key and found.added and found.removed:
        markup.hint("Without a key an edited row is removed and added. Choose one to see cells.")
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = session.tabs("rows", kinds, resets=["page"])
        offset = session.pager(counts[kind], _DIFF_ROWS, f"{kind} row")
    if isinstance(found, PagedDiff):
        found, offset = found.page(kind, _DIFF_ROWS, offset), 0
    if kind == "changed":
        _changed(found, offset)
    else:
        part = found.added_rows if kind == "added" else found.removed_rows
        rows(part(_DIFF_ROWS, offset), css=kind)


def _changed(found: odvs.Diff, offset: int) -> None:
    before, after = found.changed_rows(_DIFF_ROWS, offset)
    names, differing = after.schema.names, found.changed_columns(_DIFF_ROWS, offset)
    if len(names) > _COLUMNS_IN_SIGHT:
        edited = [name for name in names if found.changed_by_column.get(name)]
        names = list(dict.fromkeys([*found.key, *edited, *names]))
        before, after = before.select(names), after.select(names)
    marked = {(row, names.index(name)) for row, some in enumerate(differing) for name in some}
    lines = (
        [
            _edit(old, new) if (row, at) in marked else cell(new)
            for at, (old, new) in enumerate(zip(olds, news, strict=True))
        ]
        for row, (olds, news) in enumerate(zip(as_text(before), as_text(after), strict=True))
    )
    markup.table(names, lines, right=_numbers(after), marked=marked, css="data")


def _edit(old: str | None, new: str | None) -> Html:
    shared = len(os.path.commonprefix([old or "", new or ""]))  # noqa: RUF071 (text, not paths)
    skip = shared - _CONTEXT if shared > 2 * _CONTEXT else 0
    return markup.joined([tag("del", cell(old, skip)), " → ", tag("ins", cell(new, skip))])


def _numbers(table: pa.Table) -> set[int]:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return {at for at, field in enumerate(table.schema) if any(is_(field.type) for is_ in kinds)}
