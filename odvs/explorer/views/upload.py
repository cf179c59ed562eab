"""Run pipeline: a file goes through the steps in a rehearsal, and then for real."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

import odvs
from odvs import exploring
from odvs.explorer import markup, session
from odvs.explorer.advice import worded
from odvs.explorer.views import dry_run
from odvs.explorer.views.options import Boxes, as_keywords, labels
from odvs.exploring import DryRun
from odvs.ingest_options import OPTIONS

# They are stored with the commit and change no row, so typing them starts no new rehearsal.
_NOTES = ("message", "author", "description", "tags")
# The page previews on the local engine, and always compares the codecs.
_WITHOUT_A_BOX = ("dry_run", "engine", "skip_benchmark")
_PREVIEW, _CLICKED = "preview", "commit clicked"


@dataclass(eq=False)
class _Preview:
    """A rehearsal on the page. It has a Commit button of its own, which commits nothing else."""

    # The file, the dataset and the options.
    request: tuple[str, str, dict[str, Any]]
    found: DryRun
    id: str = field(default_factory=lambda: uuid4().hex)
    # A second click starts another run of the page while the first is still committing.
    committing: threading.Lock = field(default_factory=threading.Lock)
    committed: odvs.CommitResult | None = None


def page() -> None:
    markup.title(
        "Run pipeline",
        "Upload a file, see what each step would do to it, then commit it as a version.",
    )
    session.show_message()
    clicked = st.session_state.pop(_CLICKED, None)
    uploads = session.Draft("upload")
    _finish(uploads)
    file = st.file_uploader(
        "A CSV, Excel, JSON, Parquet, Arrow, Feather or ORC file", key=uploads.key("file")
    )
    if file is None:
        return
    name, aimed = exploring.upload_name(file.name), st.query_params.get("dataset")
    # A corrected file keeps the options. Another file, or any after a commit, starts afresh.
    boxes = Boxes(uploads.key(repr((name, aimed))))
    with session.reported(labels()):
        dataset, options, contract = _options(boxes, aimed or _stem(name))
        if not dataset.strip():
            markup.notice("info", "Name the dataset: a new one, or one that this is a version of.")
            return
        notes = {note: options.pop(note) for note in _NOTES}
        notes["tags"] = notes["tags"] and _with_stored_tags(dataset, notes["tags"])
        asked = options | {"contract": _read_contract(contract)}
        preview, changed = _previewed(file, dataset, asked), "the file, name or options have"
        if clicked is preview:
            with session.answered(labels()), suppress(exploring.StalePreviewError):
                _commit(file, preview, notes)
            _finish(uploads)
            # It returns only if the preview was out of date.
            del st.session_state[_PREVIEW]
            preview, changed = _previewed(file, dataset, asked), "the dataset has"
        # The boxes above offer them, so new ones have the page drawn again.
        offered, columns = boxes.draft.get("columns", []), [c.name for c in preview.found.columns]
        st.session_state[boxes.draft.key("columns")] = columns
        if clicked is not None:
            session.answer(
                "warn",
                f"Nothing was committed, because {changed} changed since the preview. "
                "The preview is new. Commit again if it is what you want.",
            )
        if columns != offered:
            st.rerun()
        dry_run.report(preview.found)
        options |= notes | {"contract": contract and exploring.upload_name(contract.name)}
        _ask_to_commit(preview, exploring.ingest_command(name, dataset, **options))


def _options(boxes: Boxes, suggested: str) -> tuple[str, dict[str, Any], UploadedFile | None]:
    """Draw the form, and return the dataset's name, the keywords and the contract's file."""
    first, second, third = st.columns(3)
    dataset = first.text_input(
        "Dataset", suggested, help="Its first commit creates it.", **boxes.draft.box("dataset")
    )
    places = {"version": second, "key": third, "message": st.container()}
    given = {name: boxes.box(place, name) for name, place in places.items()}
    given |= boxes.reading()
    with st.expander("More options"):
        markup.hint("A dataset remembers its key, contract, cleaning and layout.")
        elsewhere = {*given, "contract", *_WITHOUT_A_BOX}
        given |= boxes.grid([name for name in OPTIONS if name not in elsewhere])
        option = OPTIONS["contract"]
        contract = st.file_uploader(option.label, help=option.help, key=boxes.draft.key("contract"))
    return dataset or "", as_keywords(given), contract


def _with_stored_tags(dataset: str, tags: list[str]) -> list[str]:
    """The option replaces all of a dataset's tags, but the box does not show those."""
    with suppress(odvs.NotFoundError):
        tags = [*session.store().registry.info(dataset).tags, *tags]
    return list(dict.fromkeys(tags))


def _read_contract(file: UploadedFile | None) -> dict[str, Any] | None:
    if file is None:
        return None
    with session.received(file) as upload:
        return exploring.read_contract(upload)


def _previewed(file: UploadedFile, dataset: str, options: dict[str, Any]) -> _Preview:
    request = file.file_id, dataset, options
    preview: _Preview | None = st.session_state.get(_PREVIEW)
    if preview is None or preview.request != request:
        with st.spinner("Running the steps…"), session.received(file) as upload:
            found = exploring.dry_run_upload(session.store(), upload, dataset, **options)
        preview = st.session_state[_PREVIEW] = _Preview(request, found)
    return preview


def _ask_to_commit(preview: _Preview, command: str) -> None:
    result = preview.found.result
    markup.heading("Commit")
    markup.hint("The same at the command line:")
    st.code(command, language="bash", wrap_lines=True)
    if preview.found.diff is None:
        markup.say(f"This creates {result.dataset}, with {markup.count(result.rows, 'row')}.")
    else:
        markup.say(f"This commits to {result.dataset} {_changes(result)}.")
    st.button(
        "Commit",
        type="primary",
        key=f"commit:{preview.id}",
        on_click=st.session_state.update,
        args=[{_CLICKED: preview}],
    )


def _commit(file: UploadedFile, preview: _Preview, notes: dict[str, Any]) -> None:
    store = session.store()
    with st.spinner("Committing…"), session.received(file) as upload, preview.committing:
        if preview.committed is None:
            preview.committed = exploring.commit_dry_run(store, upload, preview.found, **notes)


def _finish(uploads: session.Draft) -> None:
    """Announce a commit and empty the page, even if another run of the page has made it."""
    if (preview := st.session_state.get(_PREVIEW)) is None:
        return
    with preview.committing:
        if (result := preview.committed) is None:
            return
    uploads.discard()
    del st.session_state[_PREVIEW]
    st.query_params.clear()
    version = result.version or str(result.snapshot_id)
    link = session.dataset_link(f"{result.dataset}@{version}", result.table, version=version)
    warnings = [worded(warning, labels()) for warning in result.warnings]
    if result.status == "unchanged":
        session.done("Nothing changed: ", link, " has this content already.", warnings=warnings)
    diff = session.dataset_link("Read the diff", result.table, tab="diff", new=version)
    session.done("Committed ", link, f" {_changes(result)}. ", diff, warnings=warnings)


def _changes(result: odvs.CommitResult) -> str:
    counts = f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed"
    return f"on {result.branch}: {counts}"


def _stem(name: str) -> str:
    """Strip a file's format and compression from its name, and keep its other dots."""
    return re.sub(r"(?i)(?<=.)(\.[a-z0-9]+)?(\.(gz|bz2|xz|zst|zip))?$", "", name, count=1)
