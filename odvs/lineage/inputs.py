"""What a commit read, and which of it each column came from."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from openlineage.client import facet_v2 as spec
from openlineage.client.event_v2 import InputDataset

from odvs.errors import InputError, OdvsError
from odvs.lineage.facets import facets, schema_facet, table_facets, version_facet
from odvs.lineage.facts import RunProgress
from odvs.lineage.naming import common_folder, identify, in_catalog
from odvs.names import find_column
from odvs.provenance import Derivation
from odvs.settings import Settings
from odvs.sources.manifest import SourceFile
from odvs.storage.catalog.table_catalog import TableCatalog

# More files than this are one input: their folder.
MAX_FILES = 10

Origins = dict[str, list[tuple[InputDataset, str]]]


def inputs_of(
    settings: Settings, catalog: TableCatalog, progress: RunProgress
) -> tuple[list[InputDataset], Any]:
    """List a run's inputs for an event, with the column lineage facet or None."""
    inputs: list[InputDataset] = []
    origins: Origins = {}
    if derivation := progress.provenance.derivation:
        inputs, origins = _of_query(settings, catalog, derivation, progress.columns)
    elif files := [file for file in progress.provenance.sources if file.uri]:
        headers = _headers(progress)
        groups = [files] if len(files) > MAX_FILES else [[file] for file in files]
        inputs = [_files(group, list(dict.fromkeys(headers.values()))) for group in groups]
        kept = (name for name in progress.columns if name in headers)
        origins = {name: [(file, headers[name]) for file in inputs] for name in kept}
    elif progress.source:
        with suppress(InputError):
            inputs = [InputDataset(*identify(progress.source))]
    lineage = spec.column_lineage_dataset
    fields = {
        name: lineage.Fields([lineage.InputField(d.namespace, d.name, at) for d, at in found])
        for name, found in origins.items()
        if found
    }
    return inputs, lineage.ColumnLineageDatasetFacet(fields) if fields else None


def _files(files: Sequence[SourceFile], headers: Sequence[str]) -> InputDataset:
    """Describe a file as an input, or several files as one input named after their folder."""
    identity, digest = identify(files[0].uri), files[0].sha256
    if len(files) > 1:
        identity = common_folder([identify(file.uri) for file in files])
        digest = hashlib.sha256("".join(file.sha256 or "" for file in files).encode()).hexdigest()
    # A database's table is read through a file of our own making.
    is_table = files[0].uri.startswith("postgres://")
    statistics = spec.input_statistics_input_dataset.InputStatisticsInputDatasetFacet(
        rowCount=sum(file.rows for file in files),
        size=None if is_table else sum(file.size or 0 for file in files),
        fileCount=None if is_table else len(files),
    )
    return InputDataset(
        *identity,
        facets=facets(
            version=None if is_table else version_facet(digest),
            schema=headers and schema_facet((header, None) for header in headers),
        ),
        inputFacets=facets(inputStatistics=statistics),
    )


def _headers(progress: RunProgress) -> dict[str, str]:
    """Map each column to its header in this run's source. Its label may be an earlier source's."""
    columns = progress.columns
    if function := progress.provenance.python_transform:
        columns = {column.name: column.label for column in function.source_columns}
    done = {step.name: step.details for step in progress.provenance.transforms}
    if (renamed := done.get("snake_case_headers")) is not None:
        return {name: str(renamed.get(name, name)) for name in columns}
    return {name: label if label.strip() else name for name, label in columns.items()}


def _of_query(
    settings: Settings,
    catalog: TableCatalog,
    derivation: Derivation,
    columns: Mapping[str, str],
) -> tuple[list[InputDataset], Origins]:
    """List the datasets that a query read, and the input columns of each result column."""
    read = dict.fromkeys((one.dataset, one.snapshot_id) for one in derivation.inputs)
    inputs = [_dataset(settings, catalog, table, snapshot) for table, snapshot in read]
    by_table = {table: dataset for (table, _), dataset in zip(read, inputs, strict=True)}
    return inputs, {
        name: [(by_table[table], column) for table, column in found]
        for result, found in derivation.columns.items()
        if (name := find_column(result, list(columns), list(columns.values())))
    }


def _dataset(
    settings: Settings, catalog: TableCatalog, name: str, snapshot_id: int
) -> InputDataset:
    """Describe one snapshot of a dataset as an input."""
    identity = in_catalog(settings, name)
    described = facets(version=version_facet(snapshot_id))
    # One that is gone, or out of reach, can still be known by its symlink.
    with suppress(OdvsError, OSError):
        if (table := catalog.find(name)) and (snapshot := table.snapshots.get(snapshot_id)):
            identity = identify(table.raw.location())
            described = table_facets(settings, name, snapshot)
    return InputDataset(*identity, facets=described)
