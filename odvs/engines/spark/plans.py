"""What a statement would do, as Spark's own parser reads it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.pyspark_private import java_session, spark_sql_package
from odvs.engines.spark.session import spark_session
from odvs.engines.spark.statements import markers
from odvs.settings import Settings

QUERY = "Query"
# A MERGE that may add columns.
EVOLVING_MERGE = "EvolvingMerge"
# The method of each node that gives the parts of a table's name.
_NAME_PARTS = {
    "UnresolvedIdentifier": "nameParts",
    "UnresolvedRelation": "multipartIdentifier",
    "UnresolvedTable": "multipartIdentifier",
    "UnresolvedTableOrView": "multipartIdentifier",
    **dict.fromkeys(("AddPartitionField", "DropPartitionField", "ReplacePartitionField"), "table"),
}


@dataclass(frozen=True)
class StatementPlan:
    """What a Spark statement would do, and to which table.

    `kind` is the class of the parsed plan, and `target` has the parts of the table's name.
    """

    kind: str
    target: tuple[str, ...] = ()


def parse(settings: Settings, statement: str, parameters: Mapping[str, object]) -> StatementPlan:
    """Parse the statement without running it. Raises InputError for a syntax error."""
    from pyspark.errors import ParseException

    session, statement = spark_session(settings), _filled(statement, parameters)
    with spark_errors(of_statement=True):
        try:
            # Iceberg's parser takes any statement for a query.
            spark_sql_package(session).execution.SparkSqlParser().parseQuery(statement)
            return StatementPlan(QUERY)
        except ParseException:
            node = java_session(session).sessionState().sqlParser().parsePlan(statement)
        if node.nodeName() == "UnresolvedWith":
            node = node.child()
        kind = node.nodeName()
        evolves = kind == "MergeIntoTable" and node.withSchemaEvolution()
        return StatementPlan(EVOLVING_MERGE if evolves else kind, _target(node))


def _filled(statement: str, parameters: Mapping[str, object]) -> str:
    """Put in the parameters, since the parser takes no marker in places such as VERSION AS OF."""
    for marker in reversed([marker for marker in markers(statement) if marker.text in parameters]):
        # Only text can name a table, so any number does for the other values.
        value = parameters[marker.text]
        literal = json.dumps(value if isinstance(value, str) else 0, ensure_ascii=False)
        statement = f"{statement[: marker.start]} {literal} {statement[marker.stop :]}"
    return statement


def _target(node: Any) -> tuple[str, ...]:
    """Find the parts of the name of the table that a parsed statement acts on."""
    kind = node.nodeName()
    if method := _NAME_PARTS.get(kind):
        parts = getattr(node, method)()
        return tuple(parts.apply(at) for at in range(parts.size()))
    # Its child is the query. Other statements have their table first.
    if kind == "InsertIntoStatement":
        return _target(node.table())
    return () if node.children().isEmpty() else _target(node.children().head())
