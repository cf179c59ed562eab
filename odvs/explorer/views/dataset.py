"""The page of one dataset, and its list of tabs. The URL holds the name, version and tab."""

import streamlit as st

from odvs import exploring
from odvs.catalog import Entry
from odvs.explorer import markup, session
from odvs.explorer.views import catalog, contents, lineage, overview, versions
from odvs.explorer.views.selection import Selection, pick_version, version_of

_TABS = {
    "overview": ("Overview", overview.tab),
    "rows": ("Rows", contents.rows_tab),
    "profile": ("Profile", contents.profile_tab),
    "history": ("History", versions.history_tab),
    "diff": ("Diff", versions.diff_tab),
    "lineage": ("Lineage", lineage.tab),
    "card": ("Card", contents.card_tab),
    "download": ("Download", contents.download_tab),
}
_TABS_WITHOUT_COMMITS = ("overview", "lineage", "card")
_PER_TAB_PARAMETERS = ("page", "rows", "old", "new", "key")


def page() -> None:
    """Draw the dataset that the URL names, with its version picker and the chosen tab."""
    if not (name := st.query_params.get("name")):
        _choose_dataset()
        return
    store = session.store()
    entry = store.registry.info(name)
    top, side = st.columns([4, 1], vertical_alignment="bottom")
    with top:
        external = markup.chip("external", "warn") if entry.external else None
        markup.title(entry.name, external, markup.chips(entry.tags))
    session.show_message()
    commits = [] if entry.external else exploring.commits(store, entry.stored_name)
    offered = _TABS if commits else _TABS_WITHOUT_COMMITS
    tab = session.tabs("tab", {key: _TABS[key][0] for key in offered}, resets=_PER_TAB_PARAMETERS)
    info = None
    if tab == "diff":
        # The Diff tab has its own two version pickers.
        info = version_of(entry, st.query_params.get("version") or "main")
    elif commits:
        with side:
            info = version_of(entry, pick_version(commits, "Version", "version", "main"))
    with st.container(key=f"tab-{tab}"):
        _TABS[tab][1](Selection(entry, commits, info))


def _choose_dataset() -> None:
    """Draw a picker of datasets, for a URL that names none."""
    markup.title("Dataset")
    session.show_message()
    if not (entries := session.store().registry.list().entries):
        catalog.show_welcome()
        return
    chosen: Entry | None = st.selectbox(
        "Choose a dataset",
        entries,
        index=None,
        format_func=lambda entry: entry.name,
        placeholder="Type or pick its name",
        width=500,
    )
    markup.hint("Or search the ", markup.link("catalog", session.url("")), ".")
    if chosen is not None:
        st.query_params["name"] = chosen.stored_name
        st.rerun()
