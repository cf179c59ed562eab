"""The Catalog page: searching the registry, and registering external datasets."""

from typing import NoReturn

import streamlit as st

from odvs.access import register_source
from odvs.catalog import Entry, EntryConflictError
from odvs.explorer import markup, session
from odvs.explorer.markup import Html, chip, chips, count, muted, tag

_PAGE_ENTRIES = 20
_PREVIEW_COLUMNS = 12
_KINDS = {"Versioned": False, "External": True}
_FIRST_COMMAND = 'odvs ingest --source sales.csv --dataset-name "Sales" --version-tag v1'


def page() -> None:
    """Draw the Catalog page."""
    totals = session.store().registry.stats()
    summary = f"{count(totals.datasets, 'dataset')}, {count(totals.rows, 'versioned row')}"
    markup.title("Catalog", summary if totals.datasets else None)
    session.show_message()
    with st.container():
        _show_search() if totals.datasets else show_welcome()
    with st.expander("Register an external dataset"):
        _registration_form()


def show_welcome() -> None:
    """Draw the welcome for a store without datasets, which tells how to load a first file."""
    markup.notice(
        "info",
        tag("b", "This store has no datasets yet.\n"),
        "A dataset is a table whose every version is kept. The first step is to load a file: "
        "CSV, Excel, JSON, Parquet, Arrow or ORC. You see what will be stored before anything is.",
    )
    markup.show(markup.link("Upload your first file", session.url("run"), button=True))
    markup.hint("Or, at the command line:")
    st.code(_FIRST_COMMAND, language="bash")


def _show_search() -> None:
    """Draw the search filters, which are kept in the URL, and one page of the matches."""
    registry = session.store().registry
    facets, boxes = registry.facets(), st.columns([3, 2, 2, 2, 1.5])

    def text_filter(place: int, label: str, name: str, example: str) -> str:
        box = boxes[place].text_input
        return str(session.url_widget(box, label, name, "", resets=["page"], placeholder=example))

    def choice_filter(place: int, label: str, name: str, known: dict[str, int]) -> list[str]:
        options = list(dict.fromkeys([*known, *st.query_params.get_all(name)]))
        box = boxes[place].multiselect
        return list(
            session.url_widget(
                box, label, name, [], resets=["page"], options=options, placeholder="Any"
            )
        )

    query = text_filter(0, "Search", "q", "Name, description, column…")
    tags = choice_filter(1, "Tags", "tag", facets.tags)
    column = text_filter(2, "Has column", "column", "Its whole name").strip()
    terms = choice_filter(3, "Glossary terms", "term", facets.terms)
    kind = session.url_widget(
        boxes[4].selectbox,
        "Kind",
        "kind",
        "Any",
        read=lambda given: given if given in _KINDS else "Any",
        resets=["page"],
        options=["Any", *_KINDS],
    )

    def matches(limit: int, offset: int = 0) -> tuple[int, tuple[Entry, ...]]:
        page = registry.search(
            query,
            tag=tags,
            column=column,
            term=terms,
            external=_KINDS.get(kind),
            limit=limit,
            offset=offset,
        )
        return page.total, page.entries

    with session.errors_inline():
        if not (total := matches(0)[0]):
            markup.notice("info", "No dataset matches. Try fewer words or filters.")
            return
        place = st.container()
        offset = session.pager(total, _PAGE_ENTRIES, "dataset")
        with place:
            markup.show(*map(_search_result, matches(_PAGE_ENTRIES, offset)[1]))


def _search_result(entry: Entry) -> Html:
    """Return one dataset's search result: its link, tags, description, first columns and size."""
    fields = entry.schema_fields
    columns = [
        tag("span", markup.code(field.name), " ", muted(field.type), css="o-column")
        for field in fields[:_PREVIEW_COLUMNS]
    ]
    more = muted(f"and {len(fields) - len(columns):,} more") if len(fields) > len(columns) else None
    about = tag(
        "div",
        session.dataset_link(entry.name, entry.stored_name),
        chip("external", "warn") if entry.external else None,
        chips(entry.tags),
        chips(dict.fromkeys(use.term for use in entry.terms), "info"),
        tag("div", markup.truncate(entry.description or "", 300) or muted("No description yet.")),
        tag("div", *columns, more, css="o-small"),
    )
    amount = count(len(fields), "column") if entry.rows is None else count(entry.rows, "row")
    details = markup.truncate(entry.version or "", 30), markup.utc_minute(entry.committed_at)
    lines = (tag("div", text, css="o-muted o-small") for text in details)
    return tag("article", about, tag("div", tag("b", amount), *lines), css="o-entry")


def _registration_form() -> None:
    """Draw the form that registers an external dataset, and register it on a click."""
    markup.hint("A file or table that lives elsewhere. ODVS describes it and keeps no versions.")
    draft = session.FormDraft("register")
    left, right = st.columns(2)
    name = left.text_input("Name", **draft.box("name"))
    source = right.text_input(
        "Source", placeholder="Such as s3://bucket/file.csv", **draft.box("source")
    )
    description = st.text_area("Description", height=70, **draft.box("description"))
    left, right = st.columns(2)
    publisher = left.text_input("Publisher", **draft.box("publisher"))
    tags = right.multiselect(
        "Its tags", [], accept_new_options=True, placeholder="Add a tag", **draft.box("tags")
    )
    detect = st.checkbox("Open the source to find its columns", True, **draft.box("detect"))
    if not st.button("Register", type="primary", key=draft.key("register")):
        return
    with session.errors_as_message():
        try:
            entry = register_source(
                session.store(),
                name,
                source.strip(),
                detect=detect,
                description=description or None,
                publisher=publisher or None,
                tags=tags,
            )
        except EntryConflictError as error:
            refuse_taken(error)
    draft.discard()
    link = session.dataset_link(entry.name, entry.stored_name)
    session.rerun_with_success("Registered ", link, warnings=entry.warnings)


def refuse_taken(error: EntryConflictError) -> NoReturn:
    """Redraw the page with the error that another entry has the name or source, linking to it."""
    if (other := error.entry) is None:
        raise error
    link = session.dataset_link(other.name, other.stored_name)
    session.rerun_with_message("bad", f"Error: {error.cause}\nChoose another, or edit ", link, ".")
