"""Drawing rows and diffs as HTML tables, a page at a time."""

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
_CONTEXT_CHARACTERS = 30


def column_header(name: str, kind: str | None = None) -> Html:
    """Return a column's header: its name and, in small type, its data type."""
    return markup.joined([name, tag("small", kind) if kind else None])


def show_rows(table: pa.Table, types: Sequence[str] = (), css: str = "") -> None:
    """Draw an Arrow table's rows, with `types` under the column names if they are given."""
    headers = [
        column_header(name, types[at] if types else None)
        for at, name in enumerate(table.schema.names)
    ]
    cells = ([cell(value) for value in row] for row in as_text(table))
    markup.table(headers, cells, right=_numeric_columns(table), css=f"data {css}")


def show_diff(diff: odvs.Diff | PagedDiff) -> None:
    """Draw a diff's counts, and one page of its changed, added or removed rows."""
    whole = diff if isinstance(diff, odvs.Diff) else None
    counts = {"changed": diff.changed, "added": diff.added, "removed": diff.removed}
    markup.figures(
        *((f"Rows {kind}", f"{number:,}") for kind, number in counts.items()),
        *([("Cells changed", f"{whole.changed_cells:,}")] if whole else []),
    )
    by_column = sorted(whole.changed_by_column.items() if whole else (), key=lambda pair: -pair[1])
    markup.facts(
        ("Rows paired by", markup.chips(diff.key, "info")),
        ("Changed cells", markup.chips((f"{name}: {n:,}" for name, n in by_column if n), "warn")),
        ("Schema", "\n".join(map(str, whole.schema_changes if whole else ()))),
    )
    if not (kinds := {k: f"{k.capitalize()} rows" for k, number in counts.items() if number}):
        markup.notice("info", "No row differs in the columns that both sides have.")
        return
    if not diff.key and diff.added and diff.removed:
        markup.hint("Without a key an edited row is removed and added. Choose one to see cells.")
    with st.container(horizontal=True, vertical_alignment="center"):
        kind = session.tabs("rows", kinds, resets=["page"])
        offset = session.pager(counts[kind], _DIFF_ROWS, f"{kind} row")
    if isinstance(diff, PagedDiff):
        diff, offset = diff.page(kind, _DIFF_ROWS, offset), 0
    if kind == "changed":
        _show_changed_rows(diff, offset)
    else:
        part = diff.added_rows if kind == "added" else diff.removed_rows
        show_rows(part(_DIFF_ROWS, offset), css=kind)


def _show_changed_rows(diff: odvs.Diff, offset: int) -> None:
    """Draw one page of a diff's changed rows, with each edited cell marked."""
    before, after = diff.changed_rows(_DIFF_ROWS, offset)
    names, differing = after.schema.names, diff.changed_columns(_DIFF_ROWS, offset)
    if len(names) > _COLUMNS_IN_SIGHT:
        edited = [name for name in names if diff.changed_by_column.get(name)]
        names = list(dict.fromkeys([*diff.key, *edited, *names]))
        before, after = before.select(names), after.select(names)
    marked = {(row, names.index(name)) for row, some in enumerate(differing) for name in some}
    lines = (
        [
            _edited_cell(old, new) if (row, at) in marked else cell(new)
            for at, (old, new) in enumerate(zip(olds, news, strict=True))
        ]
        for row, (olds, news) in enumerate(zip(as_text(before), as_text(after), strict=True))
    )
    markup.table(names, lines, right=_numeric_columns(after), marked=marked, css="data")


def _edited_cell(old: str | None, new: str | None) -> Html:
    """Return a cell as "old → new", skipping a long beginning that both values share."""
    shared = len(os.path.commonprefix([old or "", new or ""]))  # noqa: RUF071 (text, not paths)
    skip = shared - _CONTEXT_CHARACTERS if shared > 2 * _CONTEXT_CHARACTERS else 0
    return markup.joined([tag("del", cell(old, skip)), " → ", tag("ins", cell(new, skip))])


def _numeric_columns(table: pa.Table) -> set[int]:
    """Return the positions of a table's numeric columns."""
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return {at for at, field in enumerate(table.schema) if any(is_(field.type) for is_ in kinds)}
