"""Building the OpenLineage events of commits, of an orchestrator's runs and of datasets.

Those of a successful commit are made from its snapshot, so they can be made again later.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from openlineage.client import event_v2 as ol
from openlineage.client import facet_v2 as spec

from odvs.lineage.destination import job_namespace
from odvs.lineage.facets import PRODUCER, UNKNOWN_TYPE, facets, table_facets, verdict
from odvs.lineage.facts import RunProgress, timestamp_text
from odvs.lineage.inputs import inputs_of
from odvs.lineage.naming import Identity, identify, in_memory
from odvs.provenance import RunStamp
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.commit_metadata import STATEMENT
from odvs.storage.metadata.table import Snapshot

_MAX_MESSAGE_LENGTH = 4000


@dataclass(frozen=True)
class CommitEvents:
    """The builder of the events of one attempt to commit to a dataset."""

    settings: Settings
    catalog: TableCatalog
    table: str
    stamp: RunStamp

    def start(self) -> ol.RunEvent:
        """Build the START event.

        It names no input, because what a glob or a URI stands for is not known yet.
        """
        return self._event("START", self.stamp.started, RunProgress(), [], self._untouched())

    def committed(self, snapshot: Snapshot) -> ol.RunEvent:
        """Build the COMPLETE event of the run that made this snapshot."""
        summary, raw = snapshot.summary, snapshot.raw_summary
        written = spec.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(
            rowCount=summary.added + summary.changed
            if summary
            else int(raw.get("added-records", 0)),
            size=int(raw.get("added-files-size", 0)),
            fileCount=sum(int(raw.get(f"added-{k}-files", 0)) for k in ("data", "delete")),
        )
        # The machine that committed may have a clock that is behind.
        time = max(timestamp_text(snapshot.recorded_at), self.stamp.started or "")
        # A time window's text begins with its ends. That of any other slice is a JSON list.
        scope = (summary.window or "") if summary else ""
        window = scope.split(" ")[:2] if scope[:1].isdigit() else None
        progress = RunProgress.stored_in(snapshot)
        if summary and summary.action == STATEMENT:
            # Its text and parameters hold the values of rows, which the back end is not to see.
            read = progress.report["derivation"] | {"sql": None, "parameters": {}}
            progress = replace(progress, report={**progress.report, "derivation": read})
        return self._complete(
            snapshot,
            progress,
            time,
            written,
            tags=_tags({"status": "committed", "version": summary.version if summary else None}),
            nominalTime=window and spec.nominal_time_run.NominalTimeRunFacet(*window),
        )

    def unchanged(
        self, snapshot: Snapshot, progress: RunProgress, version: str | None
    ) -> ol.RunEvent:
        """Build the COMPLETE event of a run that wrote nothing, as this snapshot had its rows."""
        nothing = spec.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(0, 0, 0)
        tags = _tags({"status": "unchanged", "version": version})
        return self._complete(snapshot, progress, timestamp_text(), nothing, tags=tags)

    def failed(self, state: str, progress: RunProgress, message: str) -> ol.RunEvent:
        """Build a FAIL or ABORT event.

        The contract's verdict goes on the input, because the dataset has none of those rows.
        """
        inputs, _ = inputs_of(self.settings, self.catalog, progress)
        if assertions := verdict(progress):
            if not _is_one_source(inputs, progress):
                inputs.append(ol.InputDataset(*in_memory(self.stamp.job)))
            _attach_verdict(inputs[-1], assertions)
        error = _error(message)
        return self._event(state, None, progress, inputs, self._untouched(), errorMessage=error)

    def _complete(
        self, snapshot: Snapshot, progress: RunProgress, time: str, written: Any, **of_run: Any
    ) -> ol.RunEvent:
        """Build a COMPLETE event with the snapshot as its output. `of_run` adds run facets."""
        inputs, columns = inputs_of(self.settings, self.catalog, progress)
        if (assertions := verdict(progress)) and _is_one_source(inputs, progress):
            _attach_verdict(inputs[0], assertions)
        described = table_facets(self.settings, self.table, snapshot) | facets(
            columnLineage=columns,
            dataQualityAssertions=assertions,
            dataQualityMetrics=_metrics(snapshot),
        )
        output = ol.OutputDataset(
            *identify(snapshot.table.raw.location()),
            facets=described,
            outputFacets=facets(outputStatistics=written),
        )
        return self._event("COMPLETE", time, progress, inputs, [output], **of_run)

    def _untouched(self) -> list[ol.OutputDataset]:
        """List the dataset as an output that has not been written to.

        A table has no location, and so no name, until its first commit. The list is then empty.
        """
        if self.stamp.location is None:
            return []
        described = table_facets(self.settings, self.table, None)
        return [ol.OutputDataset(*identify(self.stamp.location), facets=described)]

    def _event(
        self,
        state: str,
        time: str | None,
        progress: RunProgress,
        inputs: list[ol.InputDataset],
        outputs: list[ol.OutputDataset],
        **of_run: Any,
    ) -> ol.RunEvent:
        """Build a run event with this run's job, parent and SQL. `of_run` adds run facets."""
        stamp, derivation = self.stamp, progress.provenance.derivation
        sql = derivation.sql if derivation else None
        dialect = "spark" if progress.provenance.engine == "spark" else "duckdb"
        of_job = facets(
            jobType=spec.job_type_job.JobTypeJobFacet("BATCH", "ODVS", "COMMIT"),
            sql=sql and spec.sql_job.SQLJobFacet(sql, dialect),
        )
        of_run["executionParameters"] = derivation and _parameters(derivation.parameters)
        return ol.RunEvent(
            eventType=ol.RunState(state),
            eventTime=time or timestamp_text(),
            producer=PRODUCER,
            run=ol.Run(stamp.run_id, facets(parent=_parent(stamp), **of_run)),
            job=ol.Job(stamp.namespace or job_namespace(), stamp.job, of_job),
            inputs=inputs,
            outputs=outputs,
        )


def orchestrator_event(
    state: str,
    stamp: RunStamp,
    engine: tuple[str, str],
    tags: Mapping[str, str],
    message: str | None,
) -> ol.RunEvent:
    """Build an event of an orchestrator's run, which is the parent of commits.

    `engine` is its orchestrator's name and version.
    """
    name, version = engine
    of_run = facets(
        processing_engine=spec.processing_engine_run.ProcessingEngineRunFacet(version, name),
        tags=_tags(tags),
        errorMessage=message and _error(message),
    )
    of_job = facets(jobType=spec.job_type_job.JobTypeJobFacet("BATCH", name.upper(), "JOB"))
    return ol.RunEvent(
        eventType=ol.RunState(state),
        eventTime=(stamp.started if state == "START" else None) or timestamp_text(),
        producer=PRODUCER,
        run=ol.Run(stamp.run_id, of_run),
        job=ol.Job(stamp.namespace or job_namespace(), stamp.job, of_job),
    )


def _is_one_source(inputs: Sequence[ol.InputDataset], progress: RunProgress) -> bool:
    """Tell whether a run read a single input, and ran no query on it."""
    return len(inputs) == 1 and not progress.provenance.derivation


def _attach_verdict(source: ol.InputDataset, assertions: Any) -> None:
    """Attach the contract's verdict to an input."""
    source.inputFacets = (source.inputFacets or {}) | facets(dataQualityAssertions=assertions)


def _metrics(snapshot: Snapshot) -> Any:
    """Build the facet with a snapshot's counts of rows, bytes and files."""
    summary = snapshot.raw_summary
    totals = {name: int(n) for name, n in summary.items() if name.startswith("total-")}
    # Iceberg's own count includes the rows that delete files remove.
    rows = None if totals.get("total-delete-files") else totals.get("total-records")
    return spec.data_quality_metrics_dataset.DataQualityMetricsDatasetFacet(
        columnMetrics={},
        rowCount=snapshot.summary.rows if snapshot.summary else rows,
        bytes=totals.get("total-files-size"),
        fileCount=totals.get("total-data-files"),
    )


def _parent(stamp: RunStamp) -> Any:
    """Build the facet that names the orchestrator's run, or None if there is none."""
    if not (stamp.parent_run_id and stamp.parent_job):
        return None
    job = spec.parent_run.Job(stamp.namespace or job_namespace(), stamp.parent_job)
    return spec.parent_run.ParentRunFacet(spec.parent_run.Run(stamp.parent_run_id), job)


def _parameters(values: Mapping[str, Any] | None) -> Any:
    """Build the facet with a query's parameters, or None if it has none."""
    if not values:
        return None
    facet = spec.execution_parameters_run
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}
    return facet.ExecutionParametersRunFacet(
        [facet.ExecutionParameter(name, value=text) for name, text in texts.items()]
    )


def _tags(tags: Mapping[str, str | None]) -> Any:
    """Build the facet with those of a run's tags that have a value."""
    field = spec.tags_run.TagsRunFacetFields
    return spec.tags_run.TagsRunFacet([field(k, v, "ODVS") for k, v in tags.items() if v])


def _error(message: str) -> Any:
    """Build the facet with an error's message, cut short if it is long."""
    short = message if len(message) <= _MAX_MESSAGE_LENGTH else message[:_MAX_MESSAGE_LENGTH] + "…"
    return spec.error_message_run.ErrorMessageRunFacet(short, "PYTHON")


def dataset_event(
    identity: Identity,
    columns: Iterable[tuple[str, str | None, str | None]],
    description: str | None,
    publisher: str | None,
    tags: Sequence[str],
) -> ol.DatasetEvent:
    """Build the event that describes a dataset outside any run.

    Each of `columns` has a name, a type and a description.
    """
    fields = [
        spec.schema_dataset.SchemaDatasetFacetFields(name, kind or UNKNOWN_TYPE, text)
        for name, kind, text in columns
    ]
    labels = [spec.tags_dataset.TagsDatasetFacetFields(tag, "true", "ODVS") for tag in tags]
    owners = [spec.ownership_dataset.Owner(publisher)] if publisher else []
    described = facets(
        schema=fields and spec.schema_dataset.SchemaDatasetFacet(fields),
        documentation=description
        and spec.documentation_dataset.DocumentationDatasetFacet(description),
        ownership=owners and spec.ownership_dataset.OwnershipDatasetFacet(owners),
        tags=labels and spec.tags_dataset.TagsDatasetFacet(labels),
    )
    return ol.DatasetEvent(
        eventTime=timestamp_text(),
        producer=PRODUCER,
        dataset=ol.StaticDataset(*identity, facets=described),
    )
