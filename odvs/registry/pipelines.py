"""The registry's rows of pipelines and their runs, within one transaction."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from odvs.registry.database import exists, reading, transaction
from odvs.registry.model import in_utc
from odvs.registry.tables import pipelines, run_counts, runs
from odvs.settings import Settings

Row = dict[str, Any]

KEPT_RUNS = 100
_OUTCOMES = ("succeeded", "failed", "cancelled")


class PipelineRows:
    """The rows of one namespace's pipelines and runs, within an open registry transaction."""

    def __init__(self, connection: sa.Connection, namespace: str) -> None:
        self.connection, self.namespace = connection, namespace

    def pipelines(self, **wanted: Any) -> list[Row]:
        """List the pipelines whose columns have the `wanted` values, in order of key."""
        query = pipelines.select().filter_by(namespace=self.namespace, **wanted)
        return self._rows(query.order_by(pipelines.c.key))

    def add(self, **values: Any) -> None:
        """Insert a pipeline's row."""
        self.connection.execute(pipelines.insert().values(namespace=self.namespace, **values))

    def change(self, key: str, **values: Any) -> None:
        """Set columns of the pipeline that has this key."""
        update = pipelines.update().filter_by(namespace=self.namespace, key=key)
        self.connection.execute(update.values(values))

    def remove(self, key: str) -> None:
        """Delete a pipeline, with its runs and their totals."""
        self.connection.execute(pipelines.delete().filter_by(namespace=self.namespace, key=key))
        for table in (runs, run_counts):
            self.connection.execute(
                table.delete().filter_by(namespace=self.namespace, pipeline=key)
            )

    def runs(
        self, states: Collection[str] = (), limit: int | None = None, **wanted: Any
    ) -> list[Row]:
        """List the runs, newest first, whose columns have the `wanted` values.

        With `states`, only the runs in one of those are listed.
        """
        query = runs.select().filter_by(namespace=self.namespace, **wanted)
        query = query.where(runs.c.state.in_(states)) if states else query
        return self._rows(query.order_by(runs.c.number.desc()).limit(limit))

    def add_run(self, pipeline: str, **values: Any) -> Row:
        """Insert a pipeline's next run, and return its row.

        Runs that have ended are deleted once they are not among the last `KEPT_RUNS`.
        """
        number = next((row["number"] for row in self.runs(limit=1, pipeline=pipeline)), 0) + 1
        own = {"namespace": self.namespace, "pipeline": pipeline}
        first = {"id": str(uuid.uuid4()), "waiting_for": [], "inputs": [], "outputs": []}
        self.connection.execute(runs.insert().values(first | values | own | {"number": number}))
        old = (runs.c.number <= number - KEPT_RUNS) & runs.c.ended_at.is_not(None)
        self.connection.execute(runs.delete().filter_by(**own).where(old))
        return self.runs(pipeline=pipeline, number=number)[0]

    def change_run(self, run: str, states: Collection[str] = (), **values: Any) -> bool:
        """Set columns of a run, and add it to the totals if this ends it.

        Returns False, and changes nothing, if the run is gone or is in none of the given `states`.
        """
        update = runs.update().filter_by(namespace=self.namespace, id=run)
        update = update.where(runs.c.state.in_(states)) if states else update
        outcome = values.get("state")
        before = self.runs(states, id=run) if outcome in _OUTCOMES else []
        if before and before[0]["state"] != outcome:
            self._count_outcome(before[0]["pipeline"], str(outcome))
        return bool(self.connection.execute(update.values(values)).rowcount)

    def run_counts(self) -> dict[str, dict[str, int]]:
        """Return each pipeline's totals of runs that succeeded, failed and were cancelled."""
        counts = {row["key"]: dict.fromkeys(_OUTCOMES, 0) for row in self.pipelines()}
        for row in self._rows(run_counts.select().filter_by(namespace=self.namespace)):
            counts.setdefault(row["pipeline"], {})[row["outcome"]] = row["runs"]
        return counts

    def _count_outcome(self, pipeline: str, outcome: str) -> None:
        """Add one run to a pipeline's total for an outcome."""
        key = {"namespace": self.namespace, "pipeline": pipeline, "outcome": outcome}
        grow = run_counts.update().filter_by(**key).values(runs=run_counts.c.runs + 1)
        if not self.connection.execute(grow).rowcount:
            self.connection.execute(run_counts.insert().values(runs=1, **key))

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        """Run a query, and return its rows as dicts whose times are in UTC."""
        rows = self.connection.execute(query).mappings()
        return [{name: _zoned(value) for name, value in row.items()} for row in rows]


@contextmanager
def pipeline_rows(settings: Settings) -> Iterator[PipelineRows]:
    """Open a write transaction on the pipelines and their runs.

    It holds the registry's one lock, so what is read stays true until it ends.
    """
    with transaction(settings) as connection:
        yield PipelineRows(connection, settings.scope)


def read_pipelines(settings: Settings) -> list[Row]:
    """Read the rows of all saved pipelines, without creating the registry."""
    if not exists(settings):
        return []
    with reading(settings) as connection:
        return PipelineRows(connection, settings.scope).pipelines()


def read_run_counts(settings: Settings) -> dict[str, dict[str, int]]:
    """Read each pipeline's totals of runs by outcome, without taking the registry's lock."""
    with reading(settings) as connection:
        return PipelineRows(connection, settings.scope).run_counts()


def _zoned(value: Any) -> Any:
    """Convert a value to UTC if it is a time."""
    return in_utc(value) if isinstance(value, datetime) else value
