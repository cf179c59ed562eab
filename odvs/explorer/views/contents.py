"""A version's rows, and what is made from all of them on request: profile, card and files."""

import pyarrow as pa
import streamlit as st

import odvs
from odvs.catalog import Card, ColumnProfile, Profile
from odvs.explorer import charts, grids, markup, session
from odvs.explorer.downloads import FORMATS, download_url
from odvs.explorer.markup import cell, count, number
from odvs.explorer.views.shown import Shown, fixed
from odvs.exploring import is_profiled, plain


@st.cache_resource(max_entries=64, show_spinner="Reading the rows…")
def _page(revision: str, offset: int) -> pa.Table:
    page = plain(session.store().read(revision).page(offset, grids.PAGE_ROWS))
    # A copy, since a slice would keep its whole row group in the cache.
    return page.take(pa.array(range(len(page)), pa.int64()))


@st.cache_resource(max_entries=16, show_spinner="Reading every row…")
def _profile(revision: str) -> Profile:
    return session.store().registry.profile(revision)


@st.cache_resource(max_entries=16, show_spinner="Writing the card…")
def _card(revision: str, entry: str) -> Card:
    """`entry` stands for what people have edited, which is in the card too."""
    return session.store().registry.card(revision)


def rows_tab(shown: Shown) -> None:
    version_rows(shown.info)


def version_rows(info: odvs.Info, css: str = "") -> None:
    offset = session.pager(info.rows, grids.PAGE_ROWS, "row")
    grids.rows(_page(fixed(info), offset), [column.type for column in info.columns], css)
    if not info.rows:
        markup.hint("This version has no rows.")


def _requested(shown: Shown, label: str) -> bool:
    """A link alone must not read a whole dataset. Once asked, profile and card share the work."""
    key = f"requested:{shown.revision}"
    asked = key in st.session_state or shown.version is None
    if not (asked or is_profiled(session.store(), shown.revision)):
        markup.hint(
            "The statistics are exact, so the first request reads all "
            f"{count(shown.info.rows, 'row')}. They are then kept."
        )
        st.button(label, type="primary", on_click=st.session_state.update, args=[{key: True}])
        return False
    return True


def profile_tab(shown: Shown) -> None:
    if not _requested(shown, "Profile the columns"):
        return
    found = _profile(shown.revision)
    markup.table(
        ["Column", "Type", "Nulls", "Distinct", "Min", "Max", "Mean", "Deviation"],
        (_statistics(column, found.rows) for column in found.columns),
        right={2, 3, 6, 7},
    )
    names = [column.name for column in found.columns]
    first = next((column.name for column in found.columns if _repeats(column)), names[0])
    name = session.in_url(
        st.selectbox,
        "Chart a column",
        "column",
        first,
        read=lambda given: given if given in names else first,
        options=names,
        width=400,
    )
    column = found.columns[names.index(name)]
    boxes = iter(st.columns(2 if column.histogram and _repeats(column) else 1))
    if bins := column.histogram:
        with next(boxes):
            markup.heading("Distribution")
            labels = [b.low if isinstance(b.low, str) else f"{b.low:.6g}" for b in bins]
            charts.bars("histogram", labels, {"Rows": [b.count for b in bins]}, "rows")
    if not _repeats(column):
        markup.hint("No value of this column occurs twice.")
    else:
        with next(boxes):
            top = column.top_values
            markup.heading("Commonest values")
            charts.bars("top", [v.value for v in top], {"Rows": [v.count for v in top]}, "rows")


def _repeats(column: ColumnProfile) -> bool:
    return any(value.count > 1 for value in column.top_values)


def _statistics(column: ColumnProfile, rows: int) -> list[markup.Content]:
    share = markup.muted(f" ({column.nulls / rows:.1%})") if column.nulls else None
    return [
        markup.code(column.name),
        column.type,
        markup.joined([number(column.nulls), share]),
        number(column.distinct),
        *(None if end is None else cell(markup.cut(end, 60)) for end in (column.min, column.max)),
        *(None if value is None else f"{value:,.6g}" for value in (column.mean, column.std)),
    ]


def card_tab(shown: Shown) -> None:
    if not _requested(shown, "Make the card"):
        return
    names = shown.version.versions if shown.version else []
    card = _card(shown.revision, f"{shown.entry.id} {shown.entry.revision} {names}")
    st.download_button(
        "Download README.md", card.content, "README.md", "text/markdown", on_click="ignore"
    )
    markup.document(card.body)


def download_tab(shown: Shown) -> None:
    info = shown.info
    name = f"{info.table}@{info.version or info.snapshot_id}"
    markup.say(f"All {count(info.rows, 'row')} of {name}, as:")
    markup.show(
        *(
            markup.link(label, download_url(shown.revision, kind), button=True)
            for kind, label in FORMATS.items()
        )
    )
    markup.hint(
        "CSV is safe to open in a spreadsheet: text that would run as a formula gets an apostrophe "
        "in front. Exact CSV, for programs, and the other formats have every value as it is. A "
        "large version is slow to start."
    )
    markup.heading("From Python")
    st.code(f"import odvs\n\nframe = odvs.open().read({name!r}).to_pandas()", language="python")
