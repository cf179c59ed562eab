"""The upload page, titled "Run pipeline": a file is ingested as a dry run, and then committed."""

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
from odvs.explorer.rewording import reword
from odvs.explorer.views import dry_run
from odvs.explorer.views.options import OptionInputs, as_keywords, labels
from odvs.exploring import DryRun
from odvs.ingest_options import OPTIONS

# These options change no row, so typing into them starts no new dry run.
_DETAIL_OPTIONS = ("message", "author", "description", "tags")
# The page previews on the local engine, and always compares the codecs.
_OPTIONS_WITHOUT_INPUT = ("dry_run", "engine", "skip_benchmark")
_PREVIEW, _CLICKED = "preview", "commit clicked"


@dataclass(eq=False)
class _Preview:
    """A dry run that the page shows. Its own Commit button commits this and nothing else."""

    # The file, the dataset and the options.
    request: tuple[str, str, dict[str, Any]]
    dry_run: DryRun
    id: str = field(default_factory=lambda: uuid4().hex)
    # A second click starts another run of the page while the first is still committing.
    committing: threading.Lock = field(default_factory=threading.Lock)
    committed: odvs.CommitResult | None = None


def page() -> None:
    """Draw the upload page: the file, its options, the dry run, and the Commit button."""
    markup.title(
        "Run pipeline",
        "Upload a file, see what each step would do to it, then commit it as a version.",
    )
    session.show_message()
    clicked = st.session_state.pop(_CLICKED, None)
    uploads = session.FormDraft("upload")
    _finish_if_committed(uploads)
    file = st.file_uploader(
        "A CSV, Excel, JSON, Parquet, Arrow, Feather or ORC file", key=uploads.key("file")
    )
    if file is None:
        return
    name, target = exploring.upload_name(file.name), st.query_params.get("dataset")
    # A corrected file keeps the options. Another file, or any after a commit, starts afresh.
    inputs = OptionInputs(uploads.key(repr((name, target))))
    with session.errors_inline(labels()):
        dataset, options, contract = _options_form(inputs, target or _stem(name))
        if not dataset.strip():
            markup.notice("info", "Name the dataset: a new one, or one that this is a version of.")
            return
        details = {option: options.pop(option) for option in _DETAIL_OPTIONS}
        details["tags"] = details["tags"] and _with_stored_tags(dataset, details["tags"])
        asked = options | {"contract": _read_contract(contract)}
        preview, changed = _current_preview(file, dataset, asked), "the file, name or options have"
        if clicked is preview:
            with session.errors_as_message(labels()), suppress(exploring.StalePreviewError):
                _commit(file, preview, details)
            _finish_if_committed(uploads)
            # After a commit the call above reruns the page, so here the preview was out of date.
            del st.session_state[_PREVIEW]
            preview, changed = _current_preview(file, dataset, asked), "the dataset has"
        # The inputs above offer the columns as choices, so new columns need the page drawn again.
        offered, columns = (
            inputs.draft.get("columns", []),
            [c.name for c in preview.dry_run.columns],
        )
        st.session_state[inputs.draft.key("columns")] = columns
        if clicked is not None:
            session.rerun_with_message(
                "warn",
                f"Nothing was committed, because {changed} changed since the preview. "
                "The preview is new. Commit again if it is what you want.",
            )
        if columns != offered:
            st.rerun()
        dry_run.report(preview.dry_run)
        options |= details | {"contract": contract and exploring.upload_name(contract.name)}
        _ask_to_commit(preview, exploring.ingest_command(name, dataset, **options))


def _options_form(
    inputs: OptionInputs, suggested: str
) -> tuple[str, dict[str, Any], UploadedFile | None]:
    """Draw the form, and return the dataset's name, the keywords and the contract's file."""
    first, second, third = st.columns(3)
    dataset = first.text_input(
        "Dataset", suggested, help="Its first commit creates it.", **inputs.draft.box("dataset")
    )
    places = {"version": second, "key": third, "message": st.container()}
    given = {name: inputs.box(place, name) for name, place in places.items()}
    given |= inputs.read_options()
    with st.expander("More options"):
        markup.hint("A dataset remembers its key, contract, cleaning and layout.")
        elsewhere = {*given, "contract", *_OPTIONS_WITHOUT_INPUT}
        given |= inputs.grid([name for name in OPTIONS if name not in elsewhere])
        option = OPTIONS["contract"]
        contract = st.file_uploader(
            option.label, help=option.help, key=inputs.draft.key("contract")
        )
    return dataset or "", as_keywords(given), contract


def _with_stored_tags(dataset: str, tags: list[str]) -> list[str]:
    """Add a dataset's existing tags to the typed ones.

    The option replaces all of a dataset's tags, but the input does not show those.
    """
    with suppress(odvs.NotFoundError):
        tags = [*session.store().registry.info(dataset).tags, *tags]
    return list(dict.fromkeys(tags))


def _read_contract(file: UploadedFile | None) -> dict[str, Any] | None:
    """Read an uploaded contract, if there is one."""
    if file is None:
        return None
    with session.temporary_upload(file) as upload:
        return exploring.read_contract(upload)


def _current_preview(file: UploadedFile, dataset: str, options: dict[str, Any]) -> _Preview:
    """Return the session's preview, after a new dry run if the file, dataset or options changed."""
    request = file.file_id, dataset, options
    preview: _Preview | None = st.session_state.get(_PREVIEW)
    if preview is None or preview.request != request:
        with st.spinner("Running the steps…"), session.temporary_upload(file) as upload:
            result = exploring.dry_run_upload(session.store(), upload, dataset, **options)
        preview = st.session_state[_PREVIEW] = _Preview(request, result)
    return preview


def _ask_to_commit(preview: _Preview, command: str) -> None:
    """Draw what a commit would do, the same as a shell command, and the Commit button."""
    result = preview.dry_run.result
    markup.heading("Commit")
    markup.hint("The same at the command line:")
    st.code(command, language="bash", wrap_lines=True)
    if preview.dry_run.diff is None:
        markup.say(f"This creates {result.dataset}, with {markup.count(result.rows, 'row')}.")
    else:
        markup.say(f"This commits to {result.dataset} {_describe_changes(result)}.")
    st.button(
        "Commit",
        type="primary",
        key=f"commit:{preview.id}",
        on_click=st.session_state.update,
        args=[{_CLICKED: preview}],
    )


def _commit(file: UploadedFile, preview: _Preview, details: dict[str, Any]) -> None:
    """Commit a preview, once only, however often its button is clicked."""
    store = session.store()
    with st.spinner("Committing…"), session.temporary_upload(file) as upload, preview.committing:
        if preview.committed is None:
            preview.committed = exploring.commit_dry_run(store, upload, preview.dry_run, **details)


def _finish_if_committed(uploads: session.FormDraft) -> None:
    """If the preview has been committed, empty the form and redraw the page with the result.

    Another run of the page may have made that commit.
    """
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
    warnings = [reword(warning, labels()) for warning in result.warnings]
    if result.status == "unchanged":
        session.rerun_with_success(
            "Nothing changed: ", link, " has this content already.", warnings=warnings
        )
    diff = session.dataset_link("Read the diff", result.table, tab="diff", new=version)
    session.rerun_with_success(
        "Committed ", link, f" {_describe_changes(result)}. ", diff, warnings=warnings
    )


def _describe_changes(result: odvs.CommitResult) -> str:
    counts = f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed"
    return f"on {result.branch}: {counts}"


def _stem(name: str) -> str:
    """Strip a file's format and compression from its name, and keep its other dots."""
    return re.sub(r"(?i)(?<=.)(\.[a-z0-9]+)?(\.(gz|bz2|xz|zst|zip))?$", "", name, count=1)
