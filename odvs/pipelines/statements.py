"""Parsing the SQL of a pipeline's step, to find what it reads and refuse what is unrepeatable."""

from collections.abc import Collection, Mapping

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from odvs.errors import InputError, ReadOnlyError
from odvs.names import quoted
from odvs.pipelines.applications import Engine
from odvs.sql.analysis import columns_read, has_star, tables_in, without_semicolon

_DIALECTS = {"local": "duckdb", "spark": "spark"}
# These table functions are allowed, since they make rows from their arguments alone.
_GENERATORS = {"range", "generate_series", "unnest", "explode", "json_each", "json_tree"}
_CLOCK_FUNCTIONS = {
    *("now", "today", "curdate", "localtime", "localtimestamp", "transaction_timestamp"),
    *("current_date", "current_time", "current_timestamp", "current_datetime"),
    *("get_current_time", "get_current_timestamp", "current_localtime", "current_localtimestamp"),
    *("ago", "pg_conf_load_time", "pg_postmaster_start_time"),
}
_SESSION_FUNCTIONS = {
    *("current_setting", "current_connection_id", "current_query_id", "current_transaction_id"),
    "txid_current",
}
_RANDOM_FUNCTIONS = {
    "rand",
    "randn",
    "random",
    "uuid",
    "uuidv4",
    "uuidv7",
    "gen_random_uuid",
    "shuffle",
}


class StepQuery:
    """The parsed SQL of one step. Raises InputError for anything but one query."""

    def __init__(self, sql: str, engine: Engine) -> None:
        self.sql, self._dialect = sql, _DIALECTS[engine]
        try:
            parsed = sqlglot.parse(sql, self._dialect)
            found = [one for one in parsed if one and not isinstance(one, exp.Semicolon)]
            if any(isinstance(one, exp.DML) and not isinstance(one, exp.Copy) for one in found):
                raise ReadOnlyError("The query must be one SELECT statement.")
            if len(found) != 1 or not isinstance(found[0], exp.Query):
                raise InputError("The query must be one SELECT statement.")
            self._query = found[0]
            self._sources = tables_in(self._query)
        except (SqlglotError, RecursionError) as error:
            raise InputError(f"The query cannot be read: {_parse_failure(error)}") from None

    @property
    def tables(self) -> list[str]:
        """The names of the tables that the query reads, each once, as it first spells them."""
        first: dict[str, str] = {}
        for name in (s.name for s in self._sources if isinstance(s.this, exp.Identifier)):
            other = first.setdefault(name.lower(), name)
            # SQL ignores the case of names, and versions do not.
            if other.partition("@")[2] != name.partition("@")[2]:
                raise InputError(
                    f"SQL cannot tell {quoted(other)} from {quoted(name)}.",
                    "Give each a name of its own under reads.",
                )
        return list(first.values())

    @property
    def has_parameters(self) -> bool:
        """Whether the query has a parameter, such as `$due`."""
        return self._query.find(exp.Placeholder) is not None

    @property
    def body(self) -> str:
        """The query's text without a final semicolon, so that it can go within another query."""
        return without_semicolon(self.sql, self._dialect)

    def columns_read(self, tables: Mapping[str, Collection[str]]) -> dict[str, list[str] | None]:
        """Find the columns that the query uses of each table.

        None stands for all of them, including any that are added later.
        """
        if has_star(self._query):
            return dict.fromkeys(tables)
        return columns_read(self.for_lineage(), tables)

    def for_lineage(self) -> str:
        """Return the query in DuckDB's dialect, which the analysis of column lineage reads."""
        if self._dialect == "duckdb":
            return self.sql
        return self._query.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.IGNORE)

    def refuse_other_sources(self) -> None:
        """Refuse a query that reads files or tables of other namespaces or catalogs.

        The engines refuse these too, but only once the inputs exist.
        """
        # Spark's LATERAL VIEW takes only functions that spread a value over rows.
        laterals = (one for one in self._query.find_all(exp.Lateral) if not one.args.get("view"))
        for source in (*self._sources, *laterals):
            call = source.this if isinstance(source.this, exp.Func) else None
            if source.args.get("db") or (call and _function_name(call) not in _GENERATORS):
                raise InputError(
                    f"The query reads {quoted(source.sql(self._dialect))}.",
                    "A pipeline reads datasets and its own steps, by their names alone.",
                )

    def refuse_unrepeatable(self) -> None:
        """Refuse SQL whose result depends on the clock, the session or chance."""
        for call in self._query.find_all(exp.Func):
            name = _function_name(call)
            without_time = name in ("age", "unix_timestamp") and _reads_clock(call, name)
            if name in _CLOCK_FUNCTIONS or without_time:
                due = "$due" if self._dialect == "duckdb" else ":due"
                raise InputError(
                    f"The query reads the clock ({name}), so its result could not be built again.",
                    f"Use {due}, the time of the run, which is recorded.",
                )
            if name in _SESSION_FUNCTIONS:
                raise InputError(
                    f"The query reads the engine's state ({name}), so its result could not be "
                    "built again."
                )
            if name in _RANDOM_FUNCTIONS:
                raise InputError(
                    f"The query draws by chance ({name}), so its result could not be built again.",
                    "Use a hash of a key, such as md5(id).",
                )
        if any(not sample.args.get("seed") for sample in self._query.find_all(exp.TableSample)):
            raise InputError(
                "The query samples by chance, so its result could not be built again.",
                "Give the sample a seed, with REPEATABLE (1).",
            )


def _function_name(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


def _reads_clock(call: exp.Func, name: str) -> bool:
    """Tell whether a call of `age` or `unix_timestamp` leaves out a time, and so means now."""
    return isinstance(call, exp.Anonymous) and len(call.expressions) < (2 if name == "age" else 1)


def _parse_failure(error: Exception) -> str:
    """Say why sqlglot could not parse a query, without the terminal codes of its own message."""
    if isinstance(error, ParseError) and error.errors:
        first = error.errors[0]
        return f"there is a mistake on line {first['line']}, near {quoted(first['highlight'])}."
    return "it is nested too deeply." if isinstance(error, RecursionError) else str(error)
