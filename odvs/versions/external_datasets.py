"""Resolving a name that may stand for a versioned dataset or for an external one."""

from dataclasses import dataclass

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.names import quoted, refers_to, table_name
from odvs.registry.datasets import Entry
from odvs.storage.metadata.table import Snapshot, Table
from odvs.versions.revisions import readable_in, resolve_in, split_revision


@dataclass(frozen=True)
class ExternalDataset:
    """A dataset that the registry lists, but whose rows ODVS does not store or version.

    `name` is the stored name, `shown` the one for messages, and `at` what followed an @.
    """

    name: str
    shown: str
    entry: Entry
    at: str | None


def dataset_of(backend: Backend, revision: str) -> tuple[Table, str] | ExternalDataset:
    """Find the dataset that a revision names, in the Iceberg catalog or else in the registry.

    A versioned dataset comes as its table and the text after the @.
    """
    try:
        return split_revision(backend.catalog, revision)
    except NotFoundError:
        dataset, _, at = revision.rpartition("@")
        for name, rest in [(dataset, at), (revision, None)]:
            if name.strip() and (entry := backend.registry.entry(table_name(name))).external:
                found = ExternalDataset(table_name(name), entry.name or name.strip(), entry, rest)
                if refers_to(name, found.name, found.shown):
                    return found
        if (stored := backend.registry.name_of(dataset or revision)) is not None:
            return dataset_of(backend, f"{stored}@{at}" if dataset else stored)
        raise


def resolve_any_dataset(backend: Backend, revision: str) -> Snapshot | ExternalDataset:
    """Resolve a revision to its snapshot, or to the external dataset that it names."""
    found = _dataset_or_bare_external(backend, revision)
    return found if isinstance(found, ExternalDataset) else resolve_in(*found)


def snapshot_of(backend: Backend, revision: str) -> Snapshot:
    """Resolve a revision to its snapshot, and refuse an external dataset, which has none."""
    return resolve_in(*split_versioned(backend, revision))


def snapshot_to_query(backend: Backend, revision: str) -> Snapshot:
    """Resolve a revision to the snapshot that a query reads, and refuse an external dataset.

    Unlike with `snapshot_of`, a branch has its columns as other engines have altered them.
    """
    return readable_in(*split_versioned(backend, revision))


def split_versioned(backend: Backend, revision: str) -> tuple[Table, str]:
    """Split a revision into its table and the text after the @, and refuse an external dataset."""
    if isinstance(found := _dataset_or_bare_external(backend, revision), ExternalDataset):
        raise _no_versions_error(found, "Commit its rows to a dataset with odvs ingest.")
    return found


def _dataset_or_bare_external(
    backend: Backend, revision: str
) -> tuple[Table, str] | ExternalDataset:
    """Find the dataset that a revision names, and refuse an external one with an @."""
    if isinstance(found := dataset_of(backend, revision), ExternalDataset) and found.at is not None:
        raise _no_versions_error(found, "Give its name without an @.")
    return found


def _no_versions_error(external: ExternalDataset, remedy: str) -> InputError:
    """Make the error that says that an external dataset has no versions."""
    return InputError(f"{quoted(external.shown)} is external, and has no versions.", remedy)
