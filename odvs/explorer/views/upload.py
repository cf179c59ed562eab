"""Run pipeline: a file goes through the steps in a rehearsal, and then for real."""

from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

import odvs
from odvs import exploring
from odvs.explorer import markup, session
from odvs.explorer.views import rehearsal
from odvs.exploring import Rehearsal

_YES_OR_NO = {"As before": None, "Yes": True, "No": False}
# They are stored with the commit and change nothing else, so typing them starts no new rehearsal.
_NOTES = ("message", "author", "description", "tags")


def page() -> None:
    markup.title(
        "Run pipeline",
        "Upload a file, see what each step would do to it, then commit it as a version.",
    )
    session.show_message()
    # A commit starts a new round, with empty boxes.
    round_ = st.session_state.setdefault("upload round", 0)
    file = st.file_uploader(
        "A CSV, Excel, JSON, Parquet, Arrow, Feather or ORC file", key=f"file:{round_}"
    )
    if file is None:
        return
    name = exploring.upload_name(file.name)
    dataset, options, contract = _options(name, round_)
    if not dataset.strip():
        markup.notice("info", "Name the dataset: a new one, or one that this file is a version of.")
        return
    asked: dict[str, Any] = options | {"contract": _read_contract(contract)}
    found, outdated = _rehearsed(file, dataset, asked)
    rehearsal.report(found)
    markup.heading("Commit")
    markup.hint("The same at the command line:")
    given: dict[str, Any] = options | {
        "contract": contract and exploring.upload_name(contract.name)
    }
    st.code(exploring.ingest_command(name, dataset, **given), language="bash", wrap_lines=True)
    clicked = st.button("Commit", type="primary")
    if clicked and outdated:
        markup.notice(
            "warn",
            "Nothing was committed, because the dataset has changed since the preview. "
            "The preview above is new. Commit again if it is what you want.",
        )
    elif clicked:
        with st.spinner("Committing…"), session.received(file) as upload:
            result = exploring.ingest_upload(session.store(), upload, dataset, **asked)
        st.session_state["upload round"] += 1
        del st.session_state["rehearsal"]
        st.query_params.from_dict({"dataset": result.dataset})
        _announce(result)


def _options(name: str, round_: int) -> tuple[str, dict[str, Any], UploadedFile | None]:
    """None leaves an option as the dataset remembers it."""

    def text(box: Any, label: str, **more: Any) -> str | None:
        return box.text_input(label, key=f"{label}:{round_}", **more) or None

    def several(box: Any, label: str, offered: list[str], **more: Any) -> list[str] | None:
        key = f"{label}:{round_}"
        offered = list(dict.fromkeys([*offered, *st.session_state.get(key, [])]))
        return box.multiselect(label, offered, key=key, accept_new_options=True, **more) or None

    def choice(box: Any, label: str, **more: Any) -> bool | None:
        return _YES_OR_NO[box.selectbox(label, list(_YES_OR_NO), key=f"{label}:{round_}", **more)]

    columns = st.session_state.get("upload columns", [])
    first, second, third = st.columns(3)
    suggested = st.query_params.get("dataset") or name.partition(".")[0]
    dataset = text(first, "Dataset", value=suggested, help="Its first commit creates it.") or ""
    options: dict[str, Any] = {
        "version": text(
            second, "Version name", placeholder="Optional, such as v1", help="It never moves."
        ),
        "key": several(
            third,
            "Key",
            columns,
            placeholder="As before, or none",
            help="The columns that identify a row. With a key, a diff shows edited cells.",
        ),
        "message": text(st, "Message", placeholder="What changed"),
    }
    with st.expander("More options"):
        markup.hint("A dataset remembers its key, contract, layout and how its files are read.")
        a, b, c, d = st.columns(4)
        options |= {
            "description": text(a, "Description"),
            "tags": several(b, "Tags", [], placeholder="Add a tag"),
            "author": text(c, "Author"),
            "branch": text(d, "Branch", placeholder="main"),
            "transform": choice(a, "Clean names and text", help="Yes, for a new dataset."),
            "keep_duplicates": choice(b, "Keep duplicates", help="No, for a new dataset."),
            "compression": c.selectbox(
                "Compression",
                ["zstd", "snappy", "gzip", "none"],
                index=None,
                placeholder="As before, or zstd",
                key=f"codec:{round_}",
            ),
            "null_values": several(d, "Words that mean null", [], placeholder="Add a word"),
            "partition_columns": several(a, "Partition by", columns, placeholder="As before"),
            "sort_columns": several(b, "Sort by", columns, placeholder="As before"),
            "delimiter": text(c, "Delimiter", placeholder="Detected"),
            "encoding": text(d, "Encoding", placeholder="UTF-8"),
            "sheet": text(a, "Sheet", placeholder="Of a workbook"),
            "date_format": text(b, "Date format", placeholder="Such as %d/%m/%Y"),
            "decimal": text(c, "Decimal mark", placeholder="Detected"),
            "header_row": text(d, "Line of the header", placeholder="Detected"),
            "quote": text(a, "Quote", placeholder='", another mark or none'),
            "escape": text(b, "Escape", placeholder="Such as a backslash"),
            "trim_text": choice(c, "Trim text", help="By default, in CSV files and sheets alone."),
            "incremental": st.checkbox(
                "Add to the rows that are there (`--incremental`)", key=f"add:{round_}"
            ),
            "allow_breaking": st.checkbox(
                "Let columns be dropped or retyped (`--allow-breaking`)", key=f"break:{round_}"
            ),
        }
        contract = st.file_uploader(
            "A contract, as YAML or JSON (`--schema-config`)", key=f"contract:{round_}"
        )
    return dataset, options, contract


def _read_contract(file: UploadedFile | None) -> dict[str, Any] | None:
    if file is None:
        return None
    with session.received(file) as upload:
        return exploring.read_contract(upload)


def _rehearsed(file: UploadedFile, dataset: str, options: dict[str, Any]) -> tuple[Rehearsal, bool]:
    """Also whether the last one, which is what the user has seen, was of an older head."""
    store = session.store()
    deciding = {name: value for name, value in options.items() if name not in _NOTES}
    state = _state_of(dataset)
    stamp, last = (
        (file.file_id, dataset, deciding, state),
        st.session_state.get("rehearsal", [()])[0],
    )
    if last != stamp:
        with st.spinner("Running the steps…"), session.received(file) as upload:
            st.session_state["rehearsal"] = (
                stamp,
                exploring.rehearse(store, upload, dataset, **deciding),
            )
    found: Rehearsal = st.session_state["rehearsal"][1]
    if (columns := [c.name for c in found.columns]) != st.session_state.get("upload columns"):
        # The boxes above offer them.
        st.session_state["upload columns"] = columns
        st.rerun()
    return found, last[:2] == stamp[:2] and last[-1] != state


def _state_of(dataset: str) -> list[tuple[int, list[str], list[str]]]:
    """Differs once somebody else has committed, which outdates a rehearsal."""
    try:
        commits = exploring.commits(session.store(), dataset)
    except odvs.NotFoundError:
        return []
    return [(commit.snapshot_id, commit.branches, commit.versions) for commit in commits]


def _announce(result: odvs.CommitResult) -> None:
    version = result.version or str(result.snapshot_id)
    link = session.dataset_link(f"{result.dataset}@{version}", result.table, version=version)
    if result.status == "unchanged":
        session.done("Nothing changed: ", link, " has this content already.")
    counts = f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed"
    diff = session.dataset_link("Read the diff", result.table, tab="diff", new=version)
    session.done(
        *("Committed ", link, f" on {result.branch}: {counts}. "),
        diff if result.parent_id else None,
        warnings=result.warnings,
    )
