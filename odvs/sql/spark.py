"""`store.sql` on Spark: running a script whose tables may be revisions and display names."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from odvs.backend import Backend
from odvs.engines.spark.frames import stream_to_driver
from odvs.engines.spark.statements import markers, statements
from odvs.errors import InputError, OdvsError
from odvs.ingest.job import Frame
from odvs.read_log import ReadKind
from odvs.sql.query import describe_query
from odvs.sql.result import QueryResult
from odvs.sql.spark_guard import GuardedStatement
from odvs.storage.metadata.table import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class SparkResult(QueryResult):
    """The result of a statement on Spark. A commit of it takes the rows from the executors."""

    def __init__(
        self,
        frame: "DataFrame",
        sql: str,
        snapshots: Mapping[str, Snapshot],
        parameters: Mapping[str, object],
    ) -> None:
        super().__init__(lambda: nullcontext(stream_to_driver(frame)), sql, snapshots, parameters)
        self._frame, self._statement = frame, sql

    def to_spark(self) -> "DataFrame":
        """Return the rows as a Spark DataFrame."""
        self._read_log.add(self._reads, ReadKind.READ_IN_PART)
        return self._frame

    def as_frame(self, backend: Backend) -> Frame:
        derivation = describe_query(self._statement, self._fixed_inputs, self._parameters, None)
        return Frame(lambda: (self._frame.toDF(*self.schema.names), derivation), on_spark=True)


def run_on_spark(
    backend: Backend, script: str, parameters: Mapping[str, object], lock: Path | None
) -> SparkResult:
    """Run a script's statements on Spark in turn, and return the result of the last.

    Each statement that changes a table is a commit of its own, and stands if a later one fails.
    """
    if not (every := statements(script)):
        raise InputError("There is no query.", 'Give text, such as SELECT * FROM "orders@v1".')
    for number, statement in enumerate(every, 1):
        try:
            frame, read = GuardedStatement(backend, statement, parameters, lock).run()
        except OdvsError as error:
            if number > 1:
                stands = f"That is statement {number} of {len(every)}. What came before it stands."
                error.remedy = f"{error.remedy}\n{stands}".strip()
            raise
    marked = {marker.text for marker in markers(statement)}
    return SparkResult(frame, statement, read, {n: v for n, v in parameters.items() if n in marked})
