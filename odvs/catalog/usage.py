"""Which pipelines and declared queries read or write a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from odvs.backend import Backend
from odvs.errors import StorageError
from odvs.lineage.naming import identify, in_catalog
from odvs.registry.database import transaction
from odvs.registry.derived import ingested_from
from odvs.registry.usage import forget_kind, read_uses, record_usage
from odvs.results import Result
from odvs.versions.external_datasets import External, dataset_of

_KIND = "declaration"


class PipelineUse(Result):
    """`revision` is None for the head of main, and `columns` for all, or if they are unknown."""

    pipeline: str
    kind: str
    role: Literal["read", "write"]
    revision: str | None = None
    columns: list[str] | None = None
    # Of a job in Marquez.
    namespace: str | None = None


class PipelineUses(Result):
    """`job_namespaces` are those of the jobs that Marquez knows."""

    dataset: str
    pipelines: list[PipelineUse]
    job_namespaces: list[str]
    warnings: list[str]


def discover(backend: Backend, dataset: str) -> PipelineUses:
    settings, warnings = backend.settings, []
    ingesting: set[str] = set()
    if isinstance(found := dataset_of(backend, dataset), External):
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
    """`inputs` has, by stored name, the columns that are used outside the SQL, as by a window."""

    dataset: str
    sql: str
    inputs: Mapping[str, Sequence[str]]


def declare_queries(backend: Backend, queries: Sequence[DeclaredQuery]) -> None:
    """They replace those declared before. A store that does not exist yet is not created."""
    if not backend.catalog.exists():
        return
    namespace, reads = backend.settings.scope, [_reads(backend, query) for query in queries]
    with transaction(backend.settings) as connection:
        forget_kind(connection, namespace, _KIND)
        for query, read in zip(queries, reads, strict=True):
            record_usage(connection, namespace, query.dataset, _KIND, read, [query.dataset])


def _reads(backend: Backend, query: DeclaredQuery) -> dict[str, list[str] | None]:
    from odvs.sql.analysis import columns_read

    tables = {name: table for name in query.inputs if (table := backend.catalog.find(name))}
    if len(tables) < len(query.inputs):
        return dict.fromkeys(query.inputs)
    names = {name: [field.name for field in t.raw.schema().fields] for name, t in tables.items()}
    return {
        name: None if read is None else [*read, *query.inputs[name]]
        for name, read in columns_read(query.sql, names).items()
    }
