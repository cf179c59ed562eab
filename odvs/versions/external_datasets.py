"""What a name stands for: a revision of one of our datasets, or an external dataset."""

from dataclasses import dataclass

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.names import quoted, refers_to, table_name
from odvs.registry.datasets import Entry
from odvs.storage.metadata.table import Snapshot, Table
from odvs.versions.revisions import readable_in, resolve_in, split_revision


@dataclass(frozen=True)
class External:
    """`name` is the stored name, and `at` what followed an @."""

    name: str
    shown: str
    entry: Entry
    at: str | None


def dataset_of(backend: Backend, revision: str) -> tuple[Table, str] | External:
    try:
        return split_revision(backend.catalog, revision)
    except NotFoundError:
        dataset, _, at = revision.rpartition("@")
        for name, rest in [(dataset, at), (revision, None)]:
            if name.strip() and (entry := backend.registry.entry(table_name(name))).external:
                found = External(table_name(name), entry.name or name.strip(), entry, rest)
                if refers_to(name, found.name, found.shown):
                    return found
        if (stored := backend.registry.name_of(dataset or revision)) is not None:
            return dataset_of(backend, f"{stored}@{at}" if dataset else stored)
        raise


def resolve_any_dataset(backend: Backend, revision: str) -> Snapshot | External:
    found = _named(backend, revision)
    return found if isinstance(found, External) else resolve_in(*found)


def snapshot_of(backend: Backend, revision: str) -> Snapshot:
    """For what needs the rows."""
    return resolve_in(*_versioned(backend, revision))


def snapshot_to_query(backend: Backend, revision: str) -> Snapshot:
    """`snapshot_of`, with a branch's columns as other engines have altered them."""
    return readable_in(*_versioned(backend, revision))


def _versioned(backend: Backend, revision: str) -> tuple[Table, str]:
    if isinstance(found := _named(backend, revision), External):
        raise _unversioned(found, "Commit its rows to a dataset with odvs ingest.")
    return found


def _named(backend: Backend, revision: str) -> tuple[Table, str] | External:
    """`dataset_of`, but an external dataset must be named without a version."""
    if isinstance(found := dataset_of(backend, revision), External) and found.at is not None:
        raise _unversioned(found, "Give its name without an @.")
    return found


def _unversioned(external: External, remedy: str) -> InputError:
    return InputError(f"{quoted(external.shown)} is external, and has no versions.", remedy)
