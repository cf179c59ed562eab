"""The registry's rows of pipelines and their runs, within one transaction."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from odvs.registry.database import exists, reading, transaction
from odvs.registry.tables import pipelines, run_counts, runs
from odvs.settings import Settings

Row = dict[str, Any]

KEPT_RUNS = 100
_OUTCOMES = ("succeeded", "failed", "cancelled")


class PipelineRows:
    def __init__(self, connection: sa.Connection, namespace: str) -> None:
        self.connection, self.namespace = connection, namespace

    def pipelines(self, **wanted: Any) -> list[Row]:
        query = pipelines.select().filter_by(namespace=self.namespace, **wanted)
        return self._rows(query.order_by(pipelines.c.key))

    def add(self, **values: Any) -> None:
        self.connection.execute(pipelines.insert().values(namespace=self.namespace, **values))

    def change(self, key: str, **values: Any) -> None:
        update = pipelines.update().filter_by(namespace=self.namespace, key=key)
        self.connection.execute(update.values(values))

    def remove(self, key: str) -> None:
        self.connection.execute(pipelines.delete().filter_by(namespace=self.namespace, key=key))
        for table in (runs, run_counts):
            self.connection.execute(
                table.delete().filter_by(namespace=self.namespace, pipeline=key)
            )

    def runs(
        self, states: Collection[str] = (), limit: int | None = None, **wanted: Any
    ) -> list[Row]:
        """Newest first."""
        query = runs.select().filter_by(namespace=self.namespace, **wanted)
        query = query.where(runs.c.state.in_(states)) if states else query
        return self._rows(query.order_by(runs.c.number.desc()).limit(limit))

    def add_run(self, pipeline: str, **values: Any) -> Row:
        """It takes the place of the oldest that has ended, once there are many."""
        number = next((row["number"] for row in self.runs(limit=1, pipeline=pipeline)), 0) + 1
        own = {"namespace": self.namespace, "pipeline": pipeline}
        first = {"id": str(uuid.uuid4()), "waiting_for": [], "inputs": [], "outputs": []}
        self.connection.execute(runs.insert().values(first | values | own | {"number": number}))
        old = (runs.c.number <= number - KEPT_RUNS) & runs.c.ended_at.is_not(None)
        self.connection.execute(runs.delete().filter_by(**own).where(old))
        return self.runs(pipeline=pipeline, number=number)[0]

    def change_run(self, run: str, states: Collection[str] = (), **values: Any) -> bool:
        """False if it is gone, or in none of `states`."""
        update = runs.update().filter_by(namespace=self.namespace, id=run)
        update = update.where(runs.c.state.in_(states)) if states else update
        outcome = values.get("state")
        before = self.runs(states, id=run) if outcome in _OUTCOMES else []
        if before and before[0]["state"] != outcome:
            self._count(before[0]["pipeline"], str(outcome))
        return bool(self.connection.execute(update.values(values)).rowcount)

    def run_counts(self) -> dict[str, dict[str, int]]:
        counts = {row["key"]: dict.fromkeys(_OUTCOMES, 0) for row in self.pipelines()}
        for row in self._rows(run_counts.select().filter_by(namespace=self.namespace)):
            counts.setdefault(row["pipeline"], {})[row["outcome"]] = row["runs"]
        return counts

    def _count(self, pipeline: str, outcome: str) -> None:
        key = {"namespace": self.namespace, "pipeline": pipeline, "outcome": outcome}
        grow = run_counts.update().filter_by(**key).values(runs=run_counts.c.runs + 1)
        if not self.connection.execute(grow).rowcount:
            self.connection.execute(run_counts.insert().values(runs=1, **key))

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        rows = self.connection.execute(query).mappings()
        return [{name: _zoned(value) for name, value in row.items()} for row in rows]


@contextmanager
def pipeline_rows(settings: Settings) -> Iterator[PipelineRows]:
    """It holds the registry's one lock, so what is read stays true until it ends."""
    with transaction(settings) as connection:
        yield PipelineRows(connection, settings.scope)


def read_pipelines(settings: Settings) -> list[Row]:
    """It creates no registry."""
    if not exists(settings):
        return []
    with reading(settings) as connection:
        return PipelineRows(connection, settings.scope).pipelines()


def read_run_counts(settings: Settings) -> dict[str, dict[str, int]]:
    with reading(settings) as connection:
        return PipelineRows(connection, settings.scope).run_counts()


def _zoned(value: Any) -> Any:
    """SQLite keeps no zone. Every time is written in UTC."""
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return value
