"""The /healthz and /metrics routes.

The metrics come from the registry's counters, so they cover every process of the store.
"""

import logging
from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from pydantic import BaseModel

import odvs
from odvs.server.parameters import Store
from odvs.server.problems import Problem, RefusedError

health_router = APIRouter(tags=["Monitoring"])
metrics_router = APIRouter(tags=["Monitoring"])


class Health(BaseModel):
    """The answer of a healthy server."""

    status: Literal["ok"]


@health_router.head("/healthz", include_in_schema=False)
@health_router.get("/healthz", responses={503: {"model": Problem}})
def health(store: Store) -> Health:
    """Check that the server and its registry answer. This needs no token."""
    try:
        store.registry.list(limit=0)
    except odvs.StorageError as error:
        logging.getLogger("odvs.server").error("%s", error.cause)
        # Anyone may call this route, so the response must not name the database server.
        raise RefusedError("storage", "The registry does not answer.", "See the log.") from None
    return Health(status="ok")


@metrics_router.get("/metrics", response_class=PlainTextResponse)
def metrics(store: Store) -> Response:
    """Get the counts of commits and pipeline runs, and each dataset's size, for Prometheus."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_StoreCollector(store))
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")


class _StoreCollector(Collector):
    """A Prometheus collector that reads a store's metrics from its registry at each scrape."""

    def __init__(self, store: "odvs.Store") -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        yield from self._commit_metrics()
        yield from self._head_metrics()
        runs = CounterMetricFamily(
            "odvs_pipeline_runs", "Runs that have ended.", labels=["pipeline", "outcome"]
        )
        for pipeline, outcomes in self._store.pipelines.run_counts().items():
            for outcome, count in outcomes.items():
                runs.add_metric([pipeline, outcome], count)
        yield runs

    def _commit_metrics(self) -> list[Metric]:
        """Return each dataset's commit counts, durations, changed rows and bytes written."""
        commits = CounterMetricFamily(
            "odvs_commits", "Attempts to commit.", labels=["dataset", "outcome"]
        )
        duration = HistogramMetricFamily(
            "odvs_commit_duration_seconds", "How long the attempts took.", labels=["dataset"]
        )
        rows = CounterMetricFamily(
            "odvs_commit_rows",
            "Rows that commits added, removed and changed.",
            labels=["dataset", "change"],
        )
        written = CounterMetricFamily(
            "odvs_commit_bytes", "Bytes that commits wrote.", labels=["dataset"]
        )
        for counts in self._store.registry.commit_counts():
            name = counts.dataset
            for outcome, count in counts.outcomes.items():
                commits.add_metric([name, outcome], count)
            buckets = sorted(counts.duration_buckets.items(), key=lambda item: float(item[0]))
            duration.add_metric([name], buckets, counts.duration_seconds)
            rows.add_metric([name, "added"], counts.rows_added)
            rows.add_metric([name, "removed"], counts.rows_removed)
            rows.add_metric([name, "changed"], counts.rows_changed)
            written.add_metric([name], counts.bytes_written)
        return [commits, duration, rows, written]

    def _head_metrics(self) -> list[GaugeMetricFamily]:
        """Return the row count, size and commit time of each dataset's head of main."""
        gauges = [
            GaugeMetricFamily(f"odvs_dataset_{name}", meaning, labels=["dataset"])
            for name, meaning in [
                ("rows", "Rows in the head of main."),
                ("size_bytes", "Size of the files of the head of main."),
                ("last_commit_timestamp_seconds", "When the head of main was committed."),
            ]
        ]
        for entry in self._store.registry.list(external=False).entries:
            time = entry.committed_at.timestamp() if entry.committed_at else None
            for gauge, value in zip(gauges, (entry.rows, entry.size_bytes, time), strict=True):
                if value is not None:
                    gauge.add_metric([entry.stored_name], value)
        return gauges
