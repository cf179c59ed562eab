"""The History and Diff tabs of a dataset."""

import streamlit as st

import odvs
from odvs import exploring
from odvs.explorer import charts, grids, markup, session
from odvs.explorer.charts import commit_name
from odvs.explorer.markup import chips, number
from odvs.explorer.views.contents import version_rows
from odvs.explorer.views.selection import Selection, pick_version, snapshot_revision, version_of

_PAGE_COMMITS = 50
_MAX_BARS = 24


@st.cache_resource(max_entries=4, show_spinner="Comparing…")
def _diff(old: str, new: str, key: tuple[str, ...]) -> odvs.Diff:
    """Compare two revisions, through a cache that all sessions share."""
    return exploring.diff_versions(session.store(), old, new, key or None)


@st.cache_resource(max_entries=4, show_spinner="Pairing the keys…")
def _paged_diff(old: str, new: str) -> exploring.PagedDiff | None:
    """Compare a large commit with its parent by keys alone, or return None. This is cached."""
    return exploring.diff_in_pages(session.store(), old, new)


@st.cache_resource(max_entries=16, show_spinner="Measuring…")
def _drift(old: str, new: str, column: str) -> odvs.ColumnDrift:
    """Measure one column's drift between two revisions. This is cached."""
    return exploring.column_drift(session.store(), old, new, column)


def history_tab(selection: Selection) -> None:
    """Draw the History tab: the commit graph, and a table of one page of commits."""
    table, place = selection.entry.stored_name, st.container()
    offset = session.pager(len(selection.commits), _PAGE_COMMITS, "commit")
    commits = selection.commits[offset : offset + _PAGE_COMMITS]
    names = {commit.snapshot_id: commit_name(commit) for commit in selection.commits}

    def row(commit: exploring.GraphCommit) -> list[markup.Content]:
        name, parent = commit_name(commit), names.get(commit.parent_id or 0)
        return [
            session.dataset_link(name, table, version=name),
            chips(commit.branches, "info"),
            markup.utc_minute(commit.time),
            commit.author,
            commit.message or commit.action,
            *map(number, (commit.rows, commit.added, commit.removed, commit.changed)),
            commit.schema_version,
            session.dataset_link("Diff", table, tab="diff", old=parent, new=name),
        ]

    with place:
        charts.commit_graph(commits, selection.info.snapshot_id)
        markup.hint("Oldest on the left. A filled dot has a version name; the large one is chosen.")
        headers = ["Version", "Branch", "Time", "Author", "Message"]
        headers += ["Rows", "Added", "Removed", "Changed", "Schema", ""]
        markup.table(headers, map(row, commits), right=range(5, 9))


def diff_tab(selection: Selection) -> None:
    """Draw the Diff tab: pickers for two versions and a key, and the difference between them."""
    entry, commits = selection.entry, selection.commits
    names = {commit.snapshot_id: commit_name(commit) for commit in commits}
    parents = {
        name: names.get(commit.parent_id or 0)
        for commit in commits
        for name in (str(commit.snapshot_id), *commit.versions, *commit.branches)
    }
    asked = st.query_params.get("new") or commit_name(selection.info)
    # "From" follows "To", unless the user has set it to another version than the parent.
    follows = st.query_params.get("old") in (None, parents.get(asked))
    left, middle, right, last = st.columns(4)
    with middle:
        new = version_of(entry, pick_version(commits, "To", "new", asked, ["old"] * follows))
    with left:
        parent = names.get(new.parent_id, str(new.parent_id)) if new.parent_id else "(nothing)"
        before = pick_version(commits, "From", "old", parent)
    # Both sides go into the URL by name, so that it shows the same diff after later commits.
    st.query_params.setdefault("new", asked)
    if not (new.parent_id or st.query_params.get("old")):
        _show_first_version(selection, new)
        return
    old = version_of(entry, before)
    st.query_params.setdefault("old", before)
    columns = [*(column.name for column in new.columns), *st.query_params.get_all("key")]
    key = session.url_widget(
        right.multiselect,
        "Pair rows by",
        "key",
        [],
        resets=["page"],
        options=list(dict.fromkeys(columns)),
        placeholder="The dataset's key",
    )
    sides = snapshot_revision(old), snapshot_revision(new)
    names_now = [column.name for column in new.columns]
    column = session.url_widget(
        last.selectbox,
        "Distribution of",
        "column",
        None,
        read=lambda name: name if name in names_now else None,
        options=names_now,
        placeholder="Choose a column",
    )
    if column is not None:
        _show_drift(_drift(*sides, column), (commit_name(old), commit_name(new)))
    counted = f"counted:{sides}"
    paged = None if key or counted in st.session_state else _paged_diff(*sides)
    with session.errors_inline({"--key": "Pair rows by"}):
        grids.show_diff(paged or _diff(*sides, tuple(key)))
    if paged and paged.changed:
        st.button(
            "Count the changed cells",
            help="This reads every part of the dataset that has a change.",
            on_click=st.session_state.update,
            args=[{counted: True}],
        )


def _show_drift(drift: odvs.ColumnDrift, names: tuple[str, str]) -> None:
    """Draw a column's statistics, and its two distributions as shares of each side's rows."""
    markup.table(drift.headers, [drift.cells()])
    bins = drift.histogram or drift.bins
    rows = [max(side.rows, 1) if side else 1 for side in (drift.old, drift.new)]
    shares = [(100 * found.old / rows[0], 100 * found.new / rows[1]) for found in bins]
    labels = list(map(str, bins))
    if len(bins) > _MAX_BARS:
        # The categories that fill most of either side are drawn, and the rest are added up.
        order = sorted(range(len(bins)), key=lambda at: -max(shares[at]))
        drawn, rest = order[: _MAX_BARS - 1], order[_MAX_BARS - 1 :]
        others = sum(shares[at][0] for at in rest), sum(shares[at][1] for at in rest)
        shares = [*(shares[at] for at in drawn), others]
        labels = [*(labels[at] for at in drawn), f"({len(rest):,} more)"]
    series = {
        f"{word} {name}": [pair[side] for pair in shares]
        for side, (word, name) in enumerate(zip(("From", "To"), names, strict=True))
    }
    charts.bar_chart("drift", labels, series, "% of rows", 1, sparse=bool(drift.histogram))
    markup.hint("Drift is the share of rows that would have to move to make both sides alike.")


def _show_first_version(selection: Selection, version: odvs.Info) -> None:
    """Draw the diff of a version that has no parent, in which every row is added."""
    markup.figures(
        ("Rows changed", "0"), ("Rows added", f"{version.rows:,}"), ("Rows removed", "0")
    )
    upload = markup.link("Upload another version", session.url("run", dataset=selection.entry.name))
    markup.hint("No version comes before this one, so all its rows are added. ", upload)
    version_rows(version, "added")
