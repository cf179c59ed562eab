"""The Rows, Profile, Card and Download tabs of a dataset."""

import pyarrow as pa
import streamlit as st

import odvs
from odvs.catalog import Card, ColumnProfile, Profile
from odvs.explorer import charts, grids, markup, session
from odvs.explorer.downloads import FORMATS, download_url
from odvs.explorer.markup import cell, count, number
from odvs.explorer.views.selection import Selection, snapshot_revision
from odvs.exploring import is_profiled, with_stored_types


@st.cache_resource(max_entries=64, show_spinner="Reading the rows…")
def _read_page(revision: str, offset: int) -> pa.Table:
    """Read one page of a revision's rows, through a cache that all sessions share."""
    page = with_stored_types(session.store().read(revision).page(offset, grids.PAGE_ROWS))
    # The rows are copied, since a slice would keep its whole row group in the cache.
    return page.take(pa.array(range(len(page)), pa.int64()))


@st.cache_resource(max_entries=16, show_spinner="Reading every row…")
def _profile(revision: str) -> Profile:
    """Return a revision's column statistics, through a cache that all sessions share."""
    return session.store().registry.profile(revision)


@st.cache_resource(max_entries=16, show_spinner="Writing the card…")
def _card(revision: str, entry_state: str) -> Card:
    """Return a revision's dataset card, through a cache that all sessions share.

    `entry_state` is only part of the cache's key, so that an edit to the entry gives a new card.
    """
    return session.store().registry.card(revision)


def rows_tab(selection: Selection) -> None:
    """Draw the Rows tab."""
    version_rows(selection.info)


def version_rows(info: odvs.Info, css: str = "") -> None:
    """Draw a page selector and one page of a version's rows."""
    offset = session.pager(info.rows, grids.PAGE_ROWS, "row")
    grids.show_rows(
        _read_page(snapshot_revision(info), offset), [column.type for column in info.columns], css
    )
    if not info.rows:
        markup.hint("This version has no rows.")


def _may_profile(selection: Selection, label: str) -> bool:
    """Tell whether the profile is stored or was asked for, and otherwise draw the button that asks.

    Following a link must not by itself read a whole dataset. The profile and the card share the
    work.
    """
    key = f"requested:{selection.revision}"
    asked = key in st.session_state or selection.version is None
    if not (asked or is_profiled(session.store(), selection.revision)):
        markup.hint(
            "The statistics are exact, so the first request reads all "
            f"{count(selection.info.rows, 'row')}. They are then kept."
        )
        st.button(label, type="primary", on_click=st.session_state.update, args=[{key: True}])
        return False
    return True


def profile_tab(selection: Selection) -> None:
    """Draw the Profile tab: every column's statistics, and charts of the chosen column."""
    if not _may_profile(selection, "Profile the columns"):
        return
    profile = _profile(selection.revision)
    markup.table(
        ["Column", "Type", "Nulls", "Distinct", "Min", "Max", "Mean", "Deviation"],
        (_statistics(column, profile.rows) for column in profile.columns),
        right={2, 3, 6, 7},
    )
    names = [column.name for column in profile.columns]
    first = next((column.name for column in profile.columns if _has_repeats(column)), names[0])
    name = session.url_widget(
        st.selectbox,
        "Chart a column",
        "column",
        first,
        read=lambda given: given if given in names else first,
        options=names,
        width=400,
    )
    column = profile.columns[names.index(name)]
    boxes = iter(st.columns(2 if column.histogram and _has_repeats(column) else 1))
    if bins := column.histogram:
        with next(boxes):
            markup.heading("Distribution")
            labels = [b.low if isinstance(b.low, str) else f"{b.low:.6g}" for b in bins]
            charts.bar_chart("histogram", labels, {"Rows": [b.count for b in bins]}, "rows")
    if not _has_repeats(column):
        markup.hint("No value of this column occurs twice.")
    else:
        with next(boxes):
            top = column.top_values
            markup.heading("Commonest values")
            charts.bar_chart(
                "top", [v.value for v in top], {"Rows": [v.count for v in top]}, "rows"
            )


def _has_repeats(column: ColumnProfile) -> bool:
    return any(value.count > 1 for value in column.top_values)


def _statistics(column: ColumnProfile, rows: int) -> list[markup.Content]:
    """Return a column's row of the profile's table."""
    share = markup.muted(f" ({column.nulls / rows:.1%})") if column.nulls else None
    return [
        markup.code(column.name),
        column.type,
        markup.joined([number(column.nulls), share]),
        number(column.distinct),
        *(
            None if end is None else cell(markup.truncate(end, 60))
            for end in (column.min, column.max)
        ),
        *(None if value is None else f"{value:,.6g}" for value in (column.mean, column.std)),
    ]


def card_tab(selection: Selection) -> None:
    """Draw the Card tab: the Hugging Face dataset card, and a button that downloads it."""
    if not _may_profile(selection, "Make the card"):
        return
    names = selection.version.versions if selection.version else []
    card = _card(selection.revision, f"{selection.entry.id} {selection.entry.revision} {names}")
    st.download_button(
        "Download README.md", card.content, "README.md", "text/markdown", on_click="ignore"
    )
    markup.document(card.body)


def download_tab(selection: Selection) -> None:
    """Draw the Download tab: a link for each format, and the Python that reads the version."""
    info = selection.info
    name = f"{info.table}@{info.version or info.snapshot_id}"
    markup.say(f"All {count(info.rows, 'row')} of {name}, as:")
    markup.show(
        *(
            markup.link(label, download_url(selection.revision, kind), button=True)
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
