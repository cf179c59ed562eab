"""A dataset's history, and the difference between two of its versions."""

import streamlit as st

import odvs
from odvs import exploring
from odvs.explorer import charts, grids, markup, session
from odvs.explorer.charts import name_of
from odvs.explorer.markup import chips, number
from odvs.explorer.views.contents import version_rows
from odvs.explorer.views.shown import Shown, fixed, pick_version, version_of

_PAGE_COMMITS = 50


@st.cache_resource(max_entries=4, show_spinner="Comparing…")
def _diff(old: str, new: str, key: tuple[str, ...]) -> odvs.Diff:
    return exploring.diff_versions(session.store(), old, new, key or None)


@st.cache_resource(max_entries=4, show_spinner="Pairing the keys…")
def _skimmed(old: str, new: str) -> exploring.PagedDiff | None:
    return exploring.diff_in_pages(session.store(), old, new)


def history_tab(shown: Shown) -> None:
    table, place = shown.entry.stored_name, st.container()
    offset = session.pager(len(shown.commits), _PAGE_COMMITS, "commit")
    commits = shown.commits[offset : offset + _PAGE_COMMITS]
    names = {commit.snapshot_id: name_of(commit) for commit in shown.commits}

    def row(commit: exploring.Commit) -> list[markup.Content]:
        name, parent = name_of(commit), names.get(commit.parent_id or 0)
        return [
            session.dataset_link(name, table, version=name),
            chips(commit.branches, "info"),
            markup.moment(commit.time),
            commit.author,
            commit.message or commit.action,
            *map(number, (commit.rows, commit.added, commit.removed, commit.changed)),
            commit.schema_version,
            session.dataset_link("Diff", table, tab="diff", old=parent, new=name),
        ]

    with place:
        charts.history(commits, shown.info.snapshot_id)
        markup.hint("Oldest on the left. A filled dot has a version name; the large one is chosen.")
        headers = ["Version", "Branch", "Time", "Author", "Message"]
        headers += ["Rows", "Added", "Removed", "Changed", "Schema", ""]
        markup.table(headers, map(row, commits), right=range(5, 9))


def diff_tab(shown: Shown) -> None:
    entry, commits = shown.entry, shown.commits
    names = {commit.snapshot_id: name_of(commit) for commit in commits}
    parents = {
        name: names.get(commit.parent_id or 0)
        for commit in commits
        for name in (str(commit.snapshot_id), *commit.versions, *commit.branches)
    }
    asked = st.query_params.get("new") or _name(shown.info)
    # From follows To, unless somebody has chosen another version than the parent.
    follows = st.query_params.get("old") in (None, parents.get(asked))
    left, middle, right = st.columns(3)
    with middle:
        new = version_of(entry, pick_version(commits, "To", "new", asked, ["old"] * follows))
    with left:
        parent = names.get(new.parent_id, str(new.parent_id)) if new.parent_id else "(nothing)"
        before = pick_version(commits, "From", "old", parent)
    # Both sides by name, so that the address shows the same diff after later commits.
    st.query_params.setdefault("new", asked)
    if not (new.parent_id or st.query_params.get("old")):
        _first_version(shown, new)
        return
    old = version_of(entry, before)
    st.query_params.setdefault("old", before)
    columns = [*(column.name for column in new.columns), *st.query_params.get_all("key")]
    key = session.in_url(
        right.multiselect,
        "Pair rows by",
        "key",
        [],
        resets=["page"],
        options=list(dict.fromkeys(columns)),
        placeholder="The dataset's key",
    )
    sides = fixed(old), fixed(new)
    counted = f"counted:{sides}"
    skimmed = None if key or counted in st.session_state else _skimmed(*sides)
    with session.reported({"--key": "Pair rows by"}):
        grids.diff(skimmed or _diff(*sides, tuple(key)))
    if skimmed and skimmed.changed:
        st.button(
            "Count the changed cells",
            help="This reads every part of the dataset that has a change.",
            on_click=st.session_state.update,
            args=[{counted: True}],
        )


def _first_version(shown: Shown, version: odvs.Info) -> None:
    markup.figures(
        ("Rows changed", "0"), ("Rows added", f"{version.rows:,}"), ("Rows removed", "0")
    )
    upload = markup.link("Upload another version", session.url("run", dataset=shown.entry.name))
    markup.hint("No version comes before this one, so all its rows are added. ", upload)
    version_rows(version, "added")


def _name(info: odvs.Info) -> str:
    return info.version or str(info.snapshot_id)
