"""Finding the pipelines, queries and jobs that use a dataset, and indexing declared queries."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from odvs.backend import Backend
from odvs.errors import StorageError
from odvs.lineage.naming import identify, in_catalog
from odvs.registry.database import transaction
from odvs.registry.lineage_index import ingested_from
from odvs.registry.usage import forget_kind, read_uses, record_usage
from odvs.results import Result
from odvs.versions.external_datasets import ExternalDataset, dataset_of

_USAGE_KIND = "declaration"


class PipelineUse(Result):
    """One pipeline, query, ingest or job that reads or writes a dataset.

    `pipeline` is its name, and `kind` is `pipeline`, `declaration`, `query`, `dagster`, `ingest` or
    `marquez`. `revision` is null for the head of main. `columns` is null if it reads all of them,
    or if they are unknown.
    """

    pipeline: str
    kind: str
    role: Literal["read", "write"]
    revision: str | None = None
    columns: list[str] | None = None
    # Only a job that Marquez reports has a namespace.
    namespace: str | None = None


class PipelineUses(Result):
    """Everything that is known to read or write a dataset.

    `job_namespaces` lists the namespaces of the jobs that Marquez reported. If Marquez could not be
    asked, `warnings` says why.
    """

    dataset: str
    pipelines: list[PipelineUse]
    job_namespaces: list[str]
    warnings: list[str]


def find_uses(backend: Backend, dataset: str) -> PipelineUses:
    """List what reads or writes a dataset, from the registry and, if it is set up, from Marquez."""
    settings, warnings = backend.settings, []
    ingesting: set[str] = set()
    if isinstance(found := dataset_of(backend, dataset), ExternalDataset):
        name, shown = found.name, found.shown
        identities = [identify(found.entry.source)] if found.entry.source else []
        ingesting = {reader for reader, _ in ingested_from(settings, found.entry.source or "")}
    else:
        name, shown = found[0].name, found[0].display_name
        identities = [identify(found[0].raw.location()), in_catalog(settings, name)]
    uses = [PipelineUse(**asdict(use)) for use in read_uses(settings, name)]
    uses += [
        PipelineUse(pipeline=reader, kind="ingest", role="read")
        for reader in sorted(ingesting)
        if backend.catalog.find(reader)
    ]
    if settings.marquez_url and identities:
        from odvs.lineage.marquez import jobs_of

        try:
            uses += [
                PipelineUse(pipeline=j.name, kind="marquez", role=j.role, namespace=j.namespace)
                for j in jobs_of(settings.marquez_url, identities)
            ]
        except StorageError as error:
            warnings.append(error.cause)
    namespaces = sorted({use.namespace for use in uses if use.namespace})
    return PipelineUses(dataset=shown, pipelines=uses, job_namespaces=namespaces, warnings=warnings)


@dataclass(frozen=True)
class DeclaredQuery:
    """The SQL query from which a declaration builds a dataset.

    `inputs` maps the stored name of each dataset that it reads to the columns that are used outside
    the SQL, such as a window's.
    """

    dataset: str
    sql: str
    inputs: Mapping[str, Sequence[str]]


def declare_queries(backend: Backend, queries: Sequence[DeclaredQuery]) -> None:
    """Index what the declared queries read and write, in place of those declared before.

    A store that does not exist yet is not created.
    """
    if not backend.catalog.exists():
        return
    namespace, reads = backend.settings.scope, [_columns_used(backend, query) for query in queries]
    with transaction(backend.settings) as connection:
        forget_kind(connection, namespace, _USAGE_KIND)
        for query, read in zip(queries, reads, strict=True):
            record_usage(connection, namespace, query.dataset, _USAGE_KIND, read, [query.dataset])


def _columns_used(backend: Backend, query: DeclaredQuery) -> dict[str, list[str] | None]:
    """Find the columns that a declared query uses of each input. None is all, or unknown ones."""
    from odvs.sql.analysis import columns_read

    tables = {name: table for name in query.inputs if (table := backend.catalog.find(name))}
    if len(tables) < len(query.inputs):
        return dict.fromkeys(query.inputs)
    names = {name: [field.name for field in t.raw.schema().fields] for name, t in tables.items()}
    return {
        name: None if read is None else [*read, *query.inputs[name]]
        for name, read in columns_read(query.sql, names).items()
    }
