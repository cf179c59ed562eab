"""Recording which versions a frame was made from, as `commit(frame, inputs=...)` names them."""

from collections.abc import Sequence

from odvs.backend import Backend
from odvs.errors import InputError, storage_errors
from odvs.ingest.job import Frame
from odvs.provenance import Derivation, InputRead
from odvs.read_log import FOR_SOME_ROWS, read_events
from odvs.versions.read import Version
from odvs.versions.revisions import resolve

# A slice that takes more to write down is recorded as the whole snapshot, which holds it.
_MAX_WINDOW_LENGTH = 2000


@storage_errors()
def with_inputs(backend: Backend, frame: Frame, inputs: Sequence[Version | str]) -> Frame:
    """Return the frame with these inputs in its derivation, beside those of its query if any."""
    given = [inputs] if isinstance(inputs, str | Version) else inputs
    versions = [_as_version(backend, each) for each in given]
    records = [_record(version) for version in versions]
    reads: dict[str, list[str] | None] = {}
    for version in versions:
        name, own = version._snapshot.table.name, [column.name for column in version._columns]
        known, is_whole = reads.get(name, []), len(own) == len(version._snapshot.columns)
        chosen_by = version.window.columns if version.window else ()
        reads[name] = None if is_whole or known is None else sorted({*known, *own, *chosen_by})

    def make() -> tuple[object, Derivation]:
        rows, derivation = frame.made
        derivation = derivation or Derivation(sql=None, inputs=[], columns={})
        both = {(r.dataset, r.snapshot_id, r.window): r for r in [*derivation.inputs, *records]}
        update = {"inputs": list(both.values()), "reads": reads | derivation.reads}
        return rows, derivation.model_copy(update=update)

    return Frame(make, frame.on_spark)  # type: ignore[arg-type]


def _as_version(backend: Backend, given: Version | str) -> Version:
    """Resolve an input. A branch stands for the head that the store read, which may have moved."""
    if isinstance(given, Version):
        return given
    if not isinstance(given, str):
        raise InputError(
            f"An input is a revision or a Version, not a {type(given).__name__}.",
            'Pass for example inputs=["orders@v1"].',
        )
    snapshot = resolve(backend.catalog, given)
    named = given.rpartition("@")[2] if "@" in given else "HEAD"
    if named == "HEAD" or named in snapshot.table.branches:
        [now] = read_events({given: snapshot})
        read = backend.read_log.sources(snapshot, now.branch, FOR_SOME_ROWS)
        snapshot = next((each.snapshot for each in read if each.branch == now.branch), snapshot)
    return Version(backend, snapshot, None)


def _record(version: Version) -> InputRead:
    """Describe what a version reads, as a commit records it."""
    window = version.window.to_text() if version.window else ""
    return InputRead(
        dataset=version._snapshot.table.name,
        snapshot_id=version.snapshot_id,
        version=version.version,
        window=window if 0 < len(window) <= _MAX_WINDOW_LENGTH else None,
    )
