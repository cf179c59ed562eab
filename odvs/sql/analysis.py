"""Analysing SQL with sqlglot: the tables and columns that a query reads, and column lineage.

It also rewrites a query so that the order of its rows is repeatable.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.optimizer.qualify import qualify

from odvs.engines.local.query import one_select
from odvs.errors import InputError
from odvs.names import listed, quoted, suggestion

_BUILT_IN = ("information_schema", "pg_catalog")
_DIALECT = "duckdb"
_LOSES_ORDER = (exp.Group, exp.Join, exp.Distinct, exp.SetOperation, exp.Window, exp.Pivot)
_HIDES_COLUMNS = (exp.Columns, exp.Pivot, exp.PositionalColumn, exp.TableColumn)


@dataclass(frozen=True)
class NamedRevision:
    """A table's name as a statement spells it, with its namespace if it has one."""

    name: str
    namespace: str = ""

    def revision(self, default_namespace: str) -> str:
        """Return the revision that the name stands for, without the default namespace."""
        is_default = self.namespace.lower() in ("", default_namespace.lower())
        return self.name if is_default else f"{self.namespace}.{self.name}"


def revisions_named(sql: str, dialect: str) -> list[NamedRevision] | None:
    """List the tables that a SQL text names, each once, or return None if sqlglot cannot read it.

    Common table expressions, table functions and the engine's own tables are left out.
    """
    try:
        statements = [found for found in sqlglot.parse(sql, dialect) if found]
    except (SqlglotError, RecursionError):
        return None
    if any(statement.find(exp.Command) for statement in statements):
        return None
    tables = (table for found in statements for table in found.find_all(exp.Table, bfs=False))
    named = (
        NamedRevision(table.name, table.db)
        for table in tables
        if isinstance(table.this, exp.Identifier)
        and (table.db.lower() not in _BUILT_IN if table.db else not _is_cte(table))
    )
    return list(dict.fromkeys(named))


def tables_in(query: exp.Expr) -> list[exp.Table]:
    """List the tables and table functions that a query reads, in the order of its text.

    Common table expressions are left out. sqlglot's own scopes would not do: they heed the case of
    a CTE's name, and miss the table of a PIVOT.
    """
    tables = [
        table
        for table in query.find_all(exp.Table)
        if not table.find_ancestor(exp.Hint) and (table.db or not _is_cte(table))
    ]
    return sorted(tables, key=lambda table: table.this.meta.get("start", 0) if table.this else 0)


def _is_cte(table: exp.Table) -> bool:
    """Tell whether a table's name refers to a common table expression.

    A CTE sees those before it, and itself only under RECURSIVE.
    """
    below: exp.Expr = table
    while (node := below.parent) is not None:
        if isinstance(node, exp.With):
            ctes = node.expressions
            visible = ctes if node.recursive else ctes[: below.index]
        else:
            clauses = (c for c in node.iter_expressions() if isinstance(c, exp.With))
            visible = [cte for c in clauses if c is not below for cte in c.expressions]
        if any(cte.alias.lower() == table.name.lower() for cte in visible):
            return True
        below = node
    return False


def check_query(sql: str, tables: Collection[str], parameters: Collection[str]) -> None:
    """Refuse SQL that is not one SELECT, or that uses other tables or parameters than these."""
    if unknown := sorted(one_select(sql).named_parameters - set(parameters)):
        known = ", ".join(f"${name}" for name in parameters)
        raise InputError(
            f"The query has the parameter ${unknown[0]}, which has no value.",
            f"The parameters are {known}." if known else "",
        )
    if unknown := sorted(_tables_read(sql) - {name.lower() for name in tables}):
        raise InputError(
            f"The query reads {quoted(unknown[0])}, which is not among its inputs.",
            f"{suggestion(unknown[0], tables)}The inputs are {listed(tables)}.",
        )


def with_repeatable_order(sql: str) -> str:
    """Make a query sort by all its columns, if the order of its rows could otherwise vary."""
    query = _parse(sql)
    if query is not None and (query.args.get("order") or not query.find(*_LOSES_ORDER)):
        return sql
    body = sql.rstrip().rstrip(";") if query is None else without_semicolon(sql)
    return f"SELECT * FROM ({body}\n) ORDER BY ALL"


def without_semicolon(sql: str, dialect: str = _DIALECT) -> str:
    """Cut a query after its last word, so that it can go within another."""
    tokens = sqlglot.tokenize(sql, dialect)
    return sql[: max(token.end for token in tokens if token.token_type.name != "SEMICOLON") + 1]


def column_origins(
    sql: str, tables: Mapping[str, Collection[str]], results: Sequence[str]
) -> dict[str, list[tuple[str, str]]]:
    """Map each column of a query's result to the `(table, column)` pairs that it comes from.

    `results` names those columns in order. The map is empty if the query cannot be followed.
    """
    stored = {(t.lower(), c.lower()): (t, c) for t, columns in tables.items() for c in columns}
    schema = _sqlglot_schema(tables)
    if (query := _parse(sql)) is None:
        return {}
    try:
        query = qualify(query, dialect=_DIALECT, schema=schema, validate_qualify_columns=False)
        if len(query.named_selects) != len(results):
            return {}
        origins = {}
        for result, name in zip(results, query.named_selects, strict=True):
            root = lineage(exp.column(name, quoted=True), query, schema, dialect=_DIALECT)
            leaves = (
                (node.source.name, exp.to_column(node.name, dialect=_DIALECT).name)
                for node in root.walk()
                if isinstance(node.source, exp.Table)
            )
            found = (stored.get((table.lower(), column.lower())) for table, column in leaves)
            origins[result] = sorted({origin for origin in found if origin})
    except (SqlglotError, ValueError):
        return {}
    return origins


def columns_read(sql: str, tables: Mapping[str, Collection[str]]) -> dict[str, list[str] | None]:
    """Find the columns of each table that a query names anywhere.

    A table gets None if the query selects `*`, or cannot be followed.
    """
    schema = _sqlglot_schema(tables)
    if (query := _parse(sql)) is None:
        return dict.fromkeys(tables)
    try:
        query = qualify(query, dialect=_DIALECT, schema=schema, validate_qualify_columns=False)
    except (SqlglotError, ValueError):
        return dict.fromkeys(tables)
    if has_star(query) or query.find(*_HIDES_COLUMNS) or any(map(_hides_columns, query.walk())):
        return dict.fromkeys(tables)
    aliases = {(t.alias_or_name.lower(), t.name.lower()) for t in query.find_all(exp.Table)}
    used = {(column.table.lower(), column.name.lower()) for column in query.find_all(exp.Column)}
    read: dict[str, list[str] | None] = {}
    for table, columns in tables.items():
        # A column without a table may be any table's.
        own = {"", *(alias for alias, name in aliases if name == table.lower())}
        read[table] = [c for c in columns if any((alias, c.lower()) in used for alias in own)]
    return read


def has_star(query: exp.Expr) -> bool:
    """Tell whether the query selects `*` anywhere.

    `count(*)` reads no column, and does not count.
    """
    return any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))


def reads_whole_rows(queries: Iterable[str], alias: str, columns: Collection[str]) -> bool:
    """Tell whether a query may use the columns of the table `alias` without naming them.

    `alias` is in quotes, and `columns` are the table's.
    """
    name = alias[1:-1].replace('""', '"').lower()
    is_column = name in map(str.lower, columns)

    def is_whole_row(node: exp.Expr) -> bool:
        if isinstance(node, exp.Column):
            own = not is_column and not node.table and node.name.lower() == name
            return own or (node.is_star and node.table.lower() == name)
        return isinstance(node, exp.Columns | exp.PositionalColumn)

    return any(
        query is None or any(map(is_whole_row, query.walk())) for query in map(_parse, queries)
    )


def refuse_row_sets(sql: str) -> None:
    """Refuse a query whose columns are not each one value, worked out from one row."""
    query = _parse(sql)
    for value in query.selects if query else ():
        for node in value.walk(prune=lambda node: isinstance(node, exp.Query)):
            is_spread = isinstance(node, exp.Columns) and not node.args.get("unpack")
            if is_spread or isinstance(node, exp.AggFunc | exp.Window | exp.Explode | exp.Unnest):
                raise InputError(
                    f"{quoted(node.sql(_DIALECT))} cannot be assigned to a column.",
                    "Work it out in a subquery, as in UPDATE … FROM (SELECT …).",
                )


def _hides_columns(node: exp.Expr) -> bool:
    """Tell whether a node uses columns without naming them, as a NATURAL JOIN does."""
    if isinstance(node, exp.Join):
        return node.method == "NATURAL"
    return isinstance(node, exp.Table) and bool(node.alias_column_names)


def _tables_read(sql: str) -> set[str]:
    """Return the names, in lower case, of the tables that a query reads."""
    tables = tables_in(query) if (query := _parse(sql)) else []
    return {table.name.lower() for table in tables if table.name}


def _parse(sql: str) -> exp.Query | None:
    """Parse a text's first statement as a DuckDB query, or return None if it is not one."""
    try:
        query = sqlglot.parse(sql, _DIALECT)[0]
    except SqlglotError:
        return None
    return query if isinstance(query, exp.Query) else None


def _sqlglot_schema(tables: Mapping[str, Collection[str]]) -> dict[str, object]:
    """Describe tables and their columns as sqlglot's schema, with unknown types."""
    return {
        _quoted_identifier(table): dict.fromkeys(map(_quoted_identifier, columns), "UNKNOWN")
        for table, columns in tables.items()
    }


def _quoted_identifier(text: str) -> str:
    return exp.to_identifier(text, quoted=True).sql(_DIALECT)
