"""`odvs registry rebuild`: the index, and entries that are lost, from the catalog."""

from typing import Any

from odvs.backend import Backend
from odvs.contracts.constraints import keep_in_table
from odvs.errors import OdvsError, storage_errors
from odvs.names import quoted
from odvs.provenance import provenance_of
from odvs.registry.model import Model
from odvs.registry.tables import datasets
from odvs.storage.maintenance.lifecycle import COMMENT
from odvs.storage.metadata.table import Table


class Rebuilt(Model):
    """`added` had no entry, `hidden` have no table, and `failed` could not be read."""

    indexed: int
    added: tuple[str, ...]
    hidden: tuple[str, ...]
    failed: tuple[str, ...]
    warnings: tuple[str, ...]


def rebuild(backend: Backend) -> Rebuilt:
    registry = backend.registry
    # Before the listing, so that a dataset which is made meanwhile is not taken for gone.
    before = {name for name, entry in registry.entries().items() if not entry.external}
    # With the datasets of other namespaces that have an entry here.
    namespaces = {backend.catalog.namespace_of(name) for name in before}
    elsewhere = before.intersection(n for one in namespaces for n in backend.catalog.names(one))
    names = sorted({*backend.catalog.names(), *elsewhere})
    with registry.writing() as records:
        # A catalog that was restored from a backup is behind the index.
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
    """A warning for each that failed. One damaged table does not stop the others."""
    failures = {}
    for name in names:
        try:
            with storage_errors():
                index_table(backend, backend.catalog.load(name))
        except OdvsError as error:
            failures[name] = f"{quoted(name)} is not indexed. {error.cause}"
    return failures


def index_table(backend: Backend, table: Table) -> None:
    registry = backend.registry
    given = {} if registry.entry(table.name).id else _given_at_commits(table)
    registry.record(table, given.get("description"), given.get("tags"))
    keep_in_table(backend, table.name)


def _given_at_commits(table: Table) -> dict[str, Any]:
    """The last description and the last tags that a commit on any branch was given."""
    given: dict[str, Any] = {}
    for snapshot in sorted(table.snapshots.values(), key=lambda s: -(s.raw.sequence_number or 0)):
        provenance = provenance_of(snapshot)
        given = provenance.model_dump(include={"description", "tags"}, exclude_none=True) | given
        if len(given) == 2:
            break
    # odvs table keeps its comment as a property.
    return {"description": table.raw.properties.get(COMMENT) or None} | given
