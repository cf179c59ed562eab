"""A snapshot as a DataFrame, read by Iceberg's own Spark runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.frames import with_marks
from odvs.engines.spark.pyspark_private import java_session
from odvs.engines.spark.session import spark_session
from odvs.errors import InputError
from odvs.names import quoted
from odvs.settings import Settings
from odvs.storage.metadata.table import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType


def read_snapshot(
    settings: Settings, snapshot: Snapshot, names: Sequence[str] | None = None
) -> "DataFrame":
    """Read a snapshot, or its named columns, as a Spark DataFrame. The rows have no set order."""
    session = spark_session(settings)
    with spark_errors(of_statement=True):
        table = ".".join(map(backquoted, (settings.catalog, *snapshot.table.raw.name())))
        frame = session.sql(f"SELECT * FROM {table} VERSION AS OF {snapshot.id}")
        if snapshot.read_in is not None:
            frame = _in_table_schema(frame, snapshot, session.table(table).schema)
        frame = with_marks(frame, [column.type for column in snapshot.columns])
        if names is None or list(names) == frame.columns:
            return frame
        # Columns go by position, since Spark cannot tell names apart that differ in case alone.
        places = [frame.columns.index(name) for name in names]
        numbered = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
        return numbered.select(*(f"c{at}" for at in places)).toDF(*names)


def _in_table_schema(frame: "DataFrame", snapshot: Snapshot, types: "StructType") -> "DataFrame":
    """Give a snapshot's frame the table's later columns, matched by field id.

    Spark reads a snapshot with the snapshot's own schema alone.
    """
    from pyspark.sql.functions import lit

    own = snapshot.table.snapshots[snapshot.id].schema.fields
    places = {field.field_id: at for at, field in enumerate(own)}
    numbered, columns = frame.toDF(*(f"c{at}" for at in range(len(own)))), []
    current = {f.field_id: f for f in snapshot.table.raw.schema().fields if f.name in types.names}
    for field in snapshot.schema.fields:
        at, kind = places.get(field.field_id), field.field_type
        now = current.get(field.field_id)
        if at is not None and kind == own[at].field_type:
            values = numbered[at]
        elif now and at is None and field.initial_default is None:
            values = lit(None).cast(types[now.name].dataType)
        elif now and at is not None and kind.is_primitive:
            values = numbered[at].cast(types[now.name].dataType)
        else:
            raise InputError(
                f"Spark cannot read {quoted(field.name)} from the last snapshot, whose schema "
                "lacks it or has it in another form.",
                f"Read {snapshot.table.name}@{snapshot.id} for that snapshot's own columns, or "
                "commit to the branch first.",
            )
        columns.append(values.alias(field.name))
    return numbered.select(*columns)


def is_shadowed(settings: Settings, name: str) -> bool:
    """Tell whether a temporary view or a USE keeps this bare name from meaning a dataset."""
    session = spark_session(settings)
    with spark_errors(of_statement=True):
        ((catalog, namespace),) = session.sql("SHOW CURRENT NAMESPACE").collect()
        view = java_session(session).sessionState().catalog().getRawTempView(name)
        place = catalog.strip("`"), namespace.replace("`", "")
        at_home = place == (settings.catalog, settings.iceberg_db)
        return view.isDefined() or not at_home


def backquoted(name: str) -> str:
    """Quote a name as a Spark SQL identifier."""
    return "`" + name.replace("`", "``") + "`"
