"""`odvs registry rebuild`: restoring the index and lost entries from the Iceberg catalog."""

from typing import Any

from odvs.backend import Backend
from odvs.contracts.constraints import store_constraints
from odvs.errors import OdvsError, storage_errors
from odvs.names import quoted
from odvs.provenance import provenance_of
from odvs.registry.model import RegistryModel
from odvs.registry.tables import datasets
from odvs.storage.maintenance.lifecycle import COMMENT
from odvs.storage.metadata.table import Table


class Rebuilt(RegistryModel):
    """The result of rebuilding the registry's index from the Iceberg catalog.

    `indexed` counts the datasets that were read. `added` names those that had no entry, `hidden`
    those whose table is gone, and `failed` those that could not be read.
    """

    indexed: int
    added: tuple[str, ...]
    hidden: tuple[str, ...]
    failed: tuple[str, ...]
    warnings: tuple[str, ...]


def rebuild_registry(backend: Backend) -> Rebuilt:
    """Index every table of the Iceberg catalog again, and hide the entries that have no table."""
    registry = backend.registry
    # The entries are read before the tables are listed, so that a dataset which is made meanwhile
    # is not taken for gone.
    before = {name for name, entry in registry.entries().items() if not entry.external}
    # Datasets of other namespaces are included if they have an entry here.
    namespaces = {backend.catalog.namespace_of(name) for name in before}
    elsewhere = before.intersection(n for one in namespaces for n in backend.catalog.names(one))
    names = sorted({*backend.catalog.names(), *elsewhere})
    with registry.writing() as records:
        # The sequence numbers are reset, since an Iceberg catalog that was restored from a backup
        # is behind the index.
        reset = datasets.update().where(datasets.c.namespace == records.namespace)
        records.connection.execute(reset.values(sequence_number=0))
    failures = reindex(backend, names)
    for name in (gone := sorted(before - set(names))):
        registry.hide(name, restorable=False)
    return Rebuilt(
        indexed=len(names) - len(failures),
        added=tuple(name for name in names if name not in before and name not in failures),
        hidden=tuple(gone),
        failed=tuple(failures),
        warnings=tuple(failures.values()),
    )


def reindex(backend: Backend, names: list[str]) -> dict[str, str]:
    """Index the named tables again, and return a warning by name for each that failed.

    One damaged table does not stop the others.
    """
    failures = {}
    for name in names:
        try:
            with storage_errors():
                index_table(backend, backend.catalog.load(name))
        except OdvsError as error:
            failures[name] = f"{quoted(name)} is not indexed. {error.cause}"
    return failures


def index_table(backend: Backend, table: Table) -> None:
    """Create or refresh a table's registry entry.

    A new entry takes its description and tags from the commits. Constraints that only the entry
    has, as with a table in format 1, are copied into the table.
    """
    registry = backend.registry
    given = {} if registry.entry(table.name).id else _description_and_tags(table)
    registry.record(table, given.get("description"), given.get("tags"))
    store_constraints(backend, table.name)


def _description_and_tags(table: Table) -> dict[str, Any]:
    """Find the last description and the last tags that a commit on any branch was given."""
    given: dict[str, Any] = {}
    for snapshot in sorted(table.snapshots.values(), key=lambda s: -(s.raw.sequence_number or 0)):
        provenance = provenance_of(snapshot)
        given = provenance.model_dump(include={"description", "tags"}, exclude_none=True) | given
        if len(given) == 2:
            break
    # odvs table keeps its comment as a property.
    return {"description": table.raw.properties.get(COMMENT) or None} | given
