"""The Overview tab of a dataset: its registry entry, and the form that edits it."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from odvs.access import detect_columns
from odvs.catalog import Entry, EntryConflictError, SchemaField
from odvs.explorer import markup, session
from odvs.explorer.markup import cell, chip, chips, code, joined, muted
from odvs.explorer.views.catalog import refuse_taken
from odvs.explorer.views.selection import Selection

_TEXT_FIELDS = {"publisher": "Publisher", "contact": "Contact", "license": "Licence"}
# A box for each column of a wide table would make the page crawl.
_MAX_NOTES = 30


def tab(selection: Selection) -> None:
    """Draw the Overview tab: the entry and its columns, or the edit form if that is open."""
    entry, fields = selection.entry, selection.entry.schema_fields
    if info := selection.version:
        fields = tuple(SchemaField(**column.to_dict()) for column in info.columns)
        markup.figures(
            ("Rows", f"{info.rows:,}"),
            ("Columns", f"{len(fields):,}"),
            ("Size", markup.size(info.size_bytes)),
            ("Schema", info.schema_version),
            ("Commits", f"{len(selection.commits):,}"),
        )
    draft = session.FormDraft(f"entry:{entry.id}")
    # This key holds the entry as it was when the form opened. The edit states that revision.
    key = draft.key("seen")
    if key in st.session_state:
        _edit_form(st.session_state[key], draft)
        return
    _show_details(selection)
    with st.container(horizontal=True):
        st.button(
            "Edit", icon=":material/edit:", on_click=st.session_state.update, args=[{key: entry}]
        )
        if entry.external:
            _delete_button(entry)
    _show_columns(entry, fields)
    if entry.sample_rows:
        markup.heading("Sample rows")
        names = list(dict.fromkeys(name for row in entry.sample_rows for name in row))
        values = ([row.get(name) for name in names] for row in entry.sample_rows)
        cells = ([cell(None if v is None else str(v)) for v in row] for row in values)
        markup.table(names, cells, css="data")


def _show_details(selection: Selection) -> None:
    """Draw the entry's description, contacts and constraints, and the version's commit."""
    entry, info, rules = selection.entry, selection.version, selection.entry.constraints
    markup.say(entry.description or muted("No description yet."))
    left, right = st.columns(2)
    with left:
        markup.facts(
            ("Publisher", entry.publisher or muted("Not given")),
            ("Contact", entry.contact),
            ("Licence", entry.license),
            ("Terms", chips((use.term for use in entry.terms if use.column is None), "info")),
            ("Source", entry.source if entry.external else None),
            ("Rows paired by", chips(info.rules["key"], "info") if info else None),
            ("Primary key", chips(rules.primary_key, "info")),
            ("Unique", chips(", ".join(columns) for columns in rules.unique)),
            ("Foreign keys", chips(map(str, rules.foreign_keys))),
            ("Checks", chips(rules.checks)),
        )
    if info:
        with right:
            markup.facts(
                ("Version", ", ".join(info.versions)),
                (
                    "Committed",
                    " by ".join(filter(None, [markup.utc_minute(info.time), info.author])),
                ),
                ("Message", info.message),
                ("Snapshot", code(str(info.snapshot_id))),
            )


def _show_columns(entry: Entry, fields: Sequence[SchemaField]) -> None:
    """Draw the table of the dataset's columns, with their notes, rules and terms."""
    markup.heading("Columns")
    if not fields:
        markup.hint("No columns are registered.")
        return

    def rules_and_terms(name: str) -> markup.Html:
        return joined(
            [
                chip("primary key", "good") if name in entry.constraints.primary_key else None,
                chip("not null") if name in entry.constraints.not_null else None,
                chips((use.term for use in entry.terms if use.column == name), "info"),
            ]
        )

    columns: dict[str, list[markup.Content]] = {
        "Column": [code(f.name) for f in fields],
        "Type": [f.type for f in fields],
        "Header in the source": [f.label if f.label != f.name else None for f in fields],
        "Note": [entry.column_descriptions.get(f.name) for f in fields],
        "Rules and terms": [
            html if (html := rules_and_terms(f.name)).source else None for f in fields
        ],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    markup.table(list(filled), zip(*filled.values(), strict=True))


def _edit_form(original: Entry, draft: session.FormDraft) -> None:
    """Draw the form that edits an entry, and save it on a click."""
    with st.container(border=True):
        texts = {
            "description": st.text_area(
                "Description", original.description or "", **draft.box("description")
            )
        }
        for place, (name, label) in zip(st.columns(3), _TEXT_FIELDS.items(), strict=True):
            texts[name] = place.text_input(label, getattr(original, name) or "", **draft.box(name))
        detect = False
        if original.external:
            texts["source"] = st.text_input("Source", original.source or "", **draft.box("source"))
            detect = st.checkbox(
                "Open a changed source to find its columns", True, **draft.box("detect")
            )
        tags = st.multiselect(
            "Tags",
            original.tags,
            original.tags,
            accept_new_options=True,
            placeholder="Add a tag",
            **draft.box("tags"),
        )
        constraints = _constraint_inputs(original, draft)
        notes = _column_note_inputs(original, draft)
        with st.container(horizontal=True):
            saved = st.button("Save", type="primary", key=draft.key("save"))
            st.button("Cancel", on_click=draft.discard)
    if not saved:
        return
    edits: dict[str, Any] = {"tags": tags, "describe": notes}
    edits |= {name: text for name, text in texts.items() if text != (getattr(original, name) or "")}
    if constraints is not None:
        edits["constraints"] = constraints
    with session.errors_as_message():
        warnings = _save(original, edits, detect)
    draft.discard()
    session.rerun_with_success("Saved.", warnings=warnings)


def _save(original: Entry, edits: dict[str, Any], detect: bool) -> list[str]:
    """Store the form's edits, unless the entry has changed since, and return the warnings."""
    store, warnings = session.store(), list[str]()
    if "source" in edits:
        edits["source"] = edits["source"].strip()
        fields, warnings = detect_columns(store, edits["source"]) if detect else ([], [])
        edits |= {"schema_fields": fields} if fields else {}
    try:
        entry = store.registry.edit(str(original.id), revision=original.revision, **edits)
    except EntryConflictError as error:
        if error.entry is None or error.entry.id != original.id:
            refuse_taken(error)
        session.refuse_stale_form(error.cause)
    return [*warnings, *entry.warnings]


def _column_note_inputs(original: Entry, draft: session.FormDraft) -> dict[str, str]:
    """Draw an input for each column's description, and return the descriptions that changed.

    That includes the columns of a wide table whose inputs are no longer shown.
    """
    was = {
        field.name: original.column_descriptions.get(field.name, "")
        for field in original.schema_fields
    }
    shown = list(was)
    if was:
        markup.heading("Column notes")
    if len(was) > _MAX_NOTES:
        shown = st.multiselect(
            "Columns whose notes to edit", shown, max_selections=_MAX_NOTES, **draft.box("noted")
        )
    for number, name in enumerate(shown, 1):
        left, right = st.columns([1, 4], vertical_alignment="center")
        with left:
            markup.say(code(name))
        right.text_input(
            f"Note {number}", was[name], label_visibility="collapsed", **draft.box(f"note:{name}")
        )
    notes = {name: draft.get(f"note:{name}", note) for name, note in was.items()}
    return {name: note for name, note in notes.items() if note != was[name]}


def _delete_button(entry: Entry) -> None:
    """Draw the button that deletes an external dataset's entry after a confirmation."""
    with st.popover("Delete", icon=":material/delete:"):
        markup.say("This removes the entry from the registry. The source is not touched.")
        # The revision is in the key, so a click on an entry that has changed since does nothing.
        if st.button("Delete the entry", type="primary", key=f"delete:{entry.id}:{entry.revision}"):
            with session.errors_as_message():
                session.store().registry.delete(str(entry.id), revision=entry.revision)
            st.query_params.clear()
            session.rerun_with_success(f"Deleted {entry.name}.")


def _constraint_inputs(original: Entry, draft: session.FormDraft) -> dict[str, Any] | None:
    """Draw the inputs for keys, and return all the constraints, or None if they are unchanged."""
    was, names = original.constraints, [field.name for field in original.schema_fields]
    markup.heading("Keys")
    if not original.external:
        markup.hint("The rows are checked on saving, and every later commit must keep them.")
    first, second, third = st.columns(3)
    primary = first.multiselect(
        "Primary key",
        list(dict.fromkeys([*names, *was.primary_key])),
        was.primary_key,
        placeholder="None",
        help="Each value once, and no null.",
        **draft.box("primary key"),
    )
    added = second.multiselect(
        "New unique key",
        names,
        placeholder="None",
        help="No two rows equal in these columns.",
        **draft.box("new unique key"),
    )
    with third:
        unique = _kept_positions(
            "Unique keys", [", ".join(columns) for columns in was.unique], draft
        )
        foreign = _kept_positions("Foreign keys", list(map(str, was.foreign_keys)), draft)
    new_foreign = _new_foreign_key(names, draft)
    rules = {
        "primary_key": tuple(primary),
        "unique": (*(was.unique[at] for at in unique), *([added] if added else [])),
        "foreign_keys": (*(was.foreign_keys[at] for at in foreign), *new_foreign),
    }
    return None if dict(was) | rules == dict(was) else dict(was) | rules


def _kept_positions(label: str, texts: Sequence[str], draft: session.FormDraft) -> list[int]:
    """Draw a list from which items can be removed, and return the positions of those left."""
    if not texts:
        return []
    kept = st.multiselect(label, texts, texts, placeholder="None", **draft.box(label))
    return [at for at, text in enumerate(texts) if text in kept]


def _new_foreign_key(names: Sequence[str], draft: session.FormDraft) -> list[dict[str, Any]]:
    """Draw the inputs for a new foreign key, and return a list of it, or an empty one."""
    others = [e.stored_name for e in session.store().registry.list(external=False).entries]
    first, second, third = st.columns(3)
    columns = first.multiselect(
        "New foreign key",
        names,
        placeholder="None",
        help="Only values that another dataset has.",
        **draft.box("new foreign key"),
    )
    dataset = second.selectbox(
        "Refers to the dataset", others, index=None, placeholder="None", **draft.box("refers to")
    )
    references = third.multiselect(
        "And its columns",
        [],
        accept_new_options=True,
        placeholder="Those of the same names",
        **draft.box("references"),
    )
    given = {"columns": columns, "dataset": dataset or "", "references": references or columns}
    return [given] if any(given.values()) else []
