"""One query over given tables, for SQL from people who may not read files or call into the JVM.

The text is checked first, for a clear message. What holds is the session: it has no catalog of
ours, runs no SQL on files, and lacks the functions that reach beyond their arguments.
"""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING

from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.pyspark_private import java_frame, java_session, spark_sql_package
from odvs.engines.spark.read import backquoted
from odvs.engines.spark.session import spark_session
from odvs.engines.spark.statements import statements, tokens
from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# They call any Java method, or open a file or URL that an option names.
_FUNCTIONS = (
    *("reflect", "try_reflect", "java_method", "from_xml", "to_xml", "schema_of_xml"),
    *("from_avro", "to_avro", "schema_of_avro", "from_protobuf", "to_protobuf"),
    *("python_worker_logs", "input_file_name"),
)
# Nodes of Spark's own parse: a script, a name made from a string, and a write.
_NODES = (
    "ScriptTransformation",
    "UnresolvedIdentifier",
    "InsertInto",
    "UnresolvedExecuteImmediate",
)
_OPTIONS = {
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.defaultCatalog": "spark_catalog",
}
_REMEDY = "Here SQL is one query over datasets. It reads no file and calls nothing in the JVM."


def check_query(sql: str, tables: Collection[str]) -> None:
    """Raise InputError unless the SQL is one SELECT over these tables, with no unsafe function.

    The check starts no JVM.
    """
    import sqlglot
    from sqlglot import exp

    words = [(token.name or token.text).lower() for token in tokens(sql)]
    called = [word for word, after in pairwise(words) if after == "("]
    if refused := [name for name in called if name in (*_FUNCTIONS, "identifier")]:
        raise InputError(f"The function {refused[0]} is not allowed.", _REMEDY)
    try:
        trees = [sqlglot.parse_one(statement, dialect="spark") for statement in statements(sql)]
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        reason = (getattr(error, "errors", None) or [{}])[0].get("description", "it is not SQL")
        raise InputError(f"The query cannot be read: {reason}.") from None
    if len(trees) != 1 or not isinstance(tree := trees[0], exp.Query):
        raise InputError("The SQL is not one SELECT.", _REMEDY)
    if tree.find(exp.QueryTransform, exp.Into, exp.Insert):
        raise InputError("The query runs a script or writes.", _REMEDY)
    known = {name.lower() for name in [*tables, *(cte.alias for cte in tree.find_all(exp.CTE))]}
    for table in tree.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier) and (table.db or table.name.lower() not in known):
            name = ".".join(part.name for part in table.parts)
            raise InputError(
                f"The query reads {quoted(name)}, which is not one of its tables.",
                f"They are {listed(tables) or 'none'}. {_REMEDY}",
            )


def run_query(
    settings: Settings,
    sql: str,
    tables: Mapping[str, "DataFrame"],
    parameters: Mapping[str, object],
) -> "DataFrame":
    """Run one SELECT over these frames, in a Spark session that can reach no file or catalog."""
    check_query(sql, tables)
    session = spark_session(settings).newSession()
    inner, package = java_session(session), spark_sql_package(session)
    catalyst, state = package.catalyst, inner.sessionState()
    with spark_errors(of_statement=True):
        for name, value in _OPTIONS.items():
            session.conf.set(name, value)
        for name in [n for n in session.conf.getAll if n.startswith("spark.sql.catalog.")]:
            session.conf.unset(name)
        for name in map(catalyst.FunctionIdentifier, _FUNCTIONS):
            state.functionRegistry().dropFunction(name)
            state.tableFunctionRegistry().dropFunction(name)
        (statement,) = statements(sql)
        parsed = state.sqlParser().parseQuery(statement).treeString()
        if any(node in parsed for node in _NODES):
            raise InputError("The query runs a script or writes.", _REMEDY)
        for name, frame in tables.items():
            plan = java_frame(frame).queryExecution().analyzed()
            view = package.classic.Dataset.ofRows(inner, plan)
            view.createOrReplaceTempView(backquoted(name))
        return session.sql(statement, dict(parameters) or None)
