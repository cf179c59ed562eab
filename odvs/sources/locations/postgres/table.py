"""What a postgres:// URI names, and the query that reads that table in a fixed order."""

import re
from dataclasses import dataclass, field
from itertools import product
from urllib.parse import quote, unquote

import psycopg
from psycopg import pq, sql

from odvs.errors import InputError
from odvs.names import listed, suggestion
from odvs.sources.locations.postgres.types import PostgresColumn
from odvs.sources.locations.uris import Uri

_NAME = r'"(?:[^"]|"")+"|[^"./]+'
_TABLE = rf"(?:(?P<schema>{_NAME})[./])?(?P<table>{_NAME})"
_PATHS = [
    re.compile(rf'(?P<database>"(?:[^"]|"")+"|[^"/]*)/{_TABLE}'),
    re.compile(rf"(?P<database>{_NAME})\.{_TABLE}"),
]
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]]*))(?::(\d{0,5}))?")
_FORM = "Write postgres://user:password@host:port/database.schema.table."
_RELATIONS = """
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_FIND = f"""
    SELECT n.nspname, c.relname, c.oid, c.reltuples {_RELATIONS} AND c.relname = %(table)s
    AND coalesce(n.nspname = %(schema)s, pg_catalog.pg_table_is_visible(c.oid))
"""
_OTHERS = f"""
    SELECT n.nspname || '.' || c.relname {_RELATIONS}
    AND n.nspname !~ '^(pg_|information_schema$)' ORDER BY 1 LIMIT 5000
"""
# A parent's key does not bind the tables that inherit from it, unless they are partitions.
_KEY = """
    SELECT a.attname FROM pg_catalog.pg_constraint k
    JOIN pg_catalog.pg_class c ON c.oid = k.conrelid AND (c.relkind = 'p' OR NOT c.relhassubclass)
    JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY (k.conkey)
    WHERE k.contype = 'p' AND c.oid = %s ORDER BY array_position(k.conkey, a.attnum)
"""
_TYPE = """
    SELECT CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname ELSE '' END,
        t.typbasetype, t.typtypmod,
        CASE WHEN t.typoutput = 'array_out'::regproc AND t.typdelim = ',' THEN t.typelem ELSE 0 END
    FROM pg_catalog.pg_type t WHERE t.oid = %s
"""
# PostgreSQL limits a query's columns and sort expressions together.
_SORT_COLUMNS = 16


@dataclass(frozen=True)
class SqlName:
    """The name of a database, schema or table in a URI, and whether it was in double quotes."""

    text: str
    quoted: bool

    @classmethod
    def parse(cls, spelled: str) -> "SqlName":
        """Read a name from a URI, undoing its quotes and its percent-encoding."""
        quoted = spelled.startswith('"')
        return cls(unquote(spelled[1:-1].replace('""', '"') if quoted else spelled), quoted)

    @property
    def spellings(self) -> list[str]:
        """The spellings to look the name up by, in order.

        As typed comes first, since a shell takes quotes away; then small letters, as in SQL.
        """
        return [self.text] if self.quoted else [self.text, self.text.lower()]


@dataclass(frozen=True)
class TableSource:
    """The parts of a `postgres://` URI: how to connect, and which table to read."""

    # libpq's parameters. It takes those that are missing from the PG variables.
    connection: dict[str, str] = field(repr=False)
    schema: SqlName | None
    table: SqlName

    @classmethod
    def parse(cls, uri: Uri) -> "TableSource":
        """Take a `postgres://` URI apart, and refuse a malformed one."""
        place, _, query = uri.address.partition("?")
        servers, _, path = place.partition("/")
        hosts = [host for server in servers.split(",") if (host := _HOST.fullmatch(server))]
        names = next(filter(None, (p.fullmatch(path.replace("%22", '"')) for p in _PATHS)), None)
        if len(hosts) <= servers.count(","):
            raise InputError("The PostgreSQL URI has no valid host and port.", _FORM)
        if not names:
            raise InputError(f"{uri.public} names no database and table.", _FORM)
        user, _, password = (uri.credentials or "").partition(":")
        connection = {
            "user": unquote(user),
            "password": unquote(password),
            "host": ",".join(unquote(host[1] or host[2]) for host in hosts),
            "port": ",".join(host[3] or "" for host in hosts),
            "dbname": SqlName.parse(names["database"]).text,
        }
        given = {name: value for name, value in connection.items() if value.strip(",")}
        schema = SqlName.parse(names["schema"]) if names["schema"] else None
        return cls(given | _parameters(query, uri.public), schema, SqlName.parse(names["table"]))


@dataclass(frozen=True)
class PostgresTable:
    """A table or view that was found in PostgreSQL, with its columns and its primary key."""

    schema: str
    name: str
    columns: list[PostgresColumn]
    key: list[str]
    # From the planner's statistics: not above 0 if unknown.
    estimated_rows: float

    @classmethod
    def find(
        cls, connection: psycopg.Connection, source: TableSource, shown: str
    ) -> "PostgresTable":
        """Look a table or view up in the database, or refuse it with the names that there are.

        This also takes the lock that keeps the table's columns as they are.
        """
        schemas = source.schema.spellings if source.schema else [None]
        for schema, name in product(schemas, source.table.spellings):
            if row := connection.execute(_FIND, {"schema": schema, "table": name}).fetchone():
                break
        else:
            others = [other for (other,) in connection.execute(_OTHERS)]
            wanted = f"{source.schema.text if source.schema else 'public'}.{source.table.text}"
            known = f"{suggestion(wanted, others)}The database has {listed(others) or 'none'}."
            raise InputError(f"There is no table or view {shown}.", known)
        schema, name, oid, estimate = row
        probe = sql.SQL("SELECT * FROM {} LIMIT 0").format(sql.Identifier(schema, name))
        result = connection.execute(probe).pgresult
        if result is None or not result.nfields:
            raise InputError(f"There are no columns in {shown}.")
        kinds = [(result.ftype(at), result.fmod(at)) for at in range(result.nfields)]
        bases = {kind: _base_type(connection, *kind) for kind in set(kinds)}
        columns = [
            PostgresColumn((result.fname(at) or b"").decode(), *bases[kind])
            for at, kind in enumerate(kinds)
        ]
        key = [column for (column,) in connection.execute(_KEY, [oid])]
        return cls(schema, name, columns, key, estimate)

    @property
    def query(self) -> sql.Composable:
        """The SELECT that reads all the rows, in an order that is the same each time."""
        return sql.SQL("SELECT {} FROM {} t ORDER BY {}").format(
            sql.SQL(", ").join(map(_selected, self.columns)),
            sql.Identifier(self.schema, self.name),
            sql.SQL(", ").join(self._order()),
        )

    def _order(self) -> list[sql.Composable]:
        """Return the terms of ORDER BY: the primary key, or else all of the row's values."""
        if self.key:
            return [sql.Identifier("t", name) for name in self.key]
        leading = [
            sql.SQL("{}" if column.has_order else '{}::text COLLATE "C"').format(
                sql.Identifier("t", column.name)
            )
            for column in self.columns[:_SORT_COLUMNS]
        ]
        # The whole row as text also separates values that sort as equal, such as 0 and -0.
        return [*leading, sql.SQL('ROW(t.*)::text COLLATE "C"')]


def table_uri(host: str, port: int, *names: str) -> str:
    """Return the one URI that stands for a table, given its database, schema and name."""
    server = f"[{host}]" if ":" in host else quote(host, safe="")
    return f"postgres://{server}:{port}/{'.'.join(map(_quote_name, names))}"


def _quote_name(name: str) -> str:
    """Write a name for a URI, in double quotes and escaped if it has unusual characters."""
    if re.fullmatch(r"[\w$-]+", name):
        return name
    escaped = re.sub(r"[%?/\x00-\x1f]", lambda match: quote(match[0], safe=""), name)
    return '"' + escaped.replace('"', '""') + '"'


def _parameters(query: str, shown: str) -> dict[str, str]:
    """Parse a URI's query as connection parameters, and refuse any that libpq does not know."""
    items = (item.partition("=") for item in query.split("&") if item)
    given = {unquote(name): unquote(value) for name, _, value in items}
    if not given.keys() <= {option.keyword.decode() for option in pq.Conninfo.get_defaults()}:
        # The message does not name the parameter, because that may be the end of a password.
        raise InputError(
            f"{shown} has a parameter that PostgreSQL does not know.",
            "Use connection parameters such as sslmode, and write & in a value as %26.",
        )
    return given


def _selected(column: PostgresColumn) -> sql.Composable:
    """Return the expression that selects a column, with money cast to numeric."""
    cast = "::numeric" + "[]" * column.is_array if column.base == "money" else ""
    return sql.Identifier("t", column.name) + sql.SQL(cast)


def _base_type(connection: psycopg.Connection, oid: int, modifier: int) -> tuple[str, int, bool]:
    """Resolve a type through its domains and one level of array.

    Return the name of the type below, its modifier, and whether there was an array.
    """
    is_array = False
    while row := connection.execute(_TYPE, [oid]).fetchone():
        name, under_domain, domain_modifier, element = row
        if under_domain:
            oid, modifier = under_domain, max(modifier, domain_modifier)
        elif element and not is_array:
            oid, is_array = element, True
        else:
            return name, modifier, is_array
    return "", modifier, is_array
