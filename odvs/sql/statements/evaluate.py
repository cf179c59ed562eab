"""Running one statement's queries in DuckDB, and applying what they find to the edited table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import cast_columns
from odvs.columnar.indices import Indices, run_starts
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.sql_types import identifier, typed_result
from odvs.columnar.types import leaves, nulls_as_strings
from odvs.contracts.failing_rows import place_of_stored
from odvs.engines.local.matching import rows_differ
from odvs.engines.local.query import SnapshotTable, lasting_sandbox, with_tables
from odvs.errors import InputError
from odvs.names import counted, listed, quoted, suggestion
from odvs.sql.analysis import reads_whole_rows, refuse_row_sets
from odvs.sql.run import Sources, ascii_lower
from odvs.sql.statements.assignment import common_type, exactly, type_held, type_to_take
from odvs.sql.statements.edited_table import ADDRESS, EditedScan, EditedTable, TargetScan
from odvs.sql.statements.parse import SOURCE, TARGET, Action, Statement, Value
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import constant

if TYPE_CHECKING:
    import duckdb


@dataclass(frozen=True)
class _Found:
    """The rows that one action concerns, with the values that it gives some of their columns."""

    # For an insert, only their count matters.
    numbers: Indices
    values: Mapping[str, Rows]


def evaluate_statement(
    statement: Statement,
    parameters: Mapping[str, object],
    sources: Sources,
    head: Head,
    table: EditedTable,
) -> None:
    """Evaluate a statement, and make its changes in `table`, which holds the rows of `head`.

    A source without a snapshot is that table too.
    """
    with lasting_sandbox(table.workspace.memory_limit // 2, table.workspace) as cursor:
        evaluation = _Evaluation(cursor, statement, parameters, head, table)
        with evaluation.tables_given(sources):
            found = [(action.verb, evaluation.run(action)) for action in statement.actions]
    deletes, updates, inserts = (
        [one for verb, one in found if verb == wanted and len(one.numbers)]
        for wanted in ("delete", "update", "insert")
    )
    _apply(table, head, deletes, updates, inserts)


class _Evaluation:
    """The queries of one statement, which all see the table as it was before the statement."""

    def __init__(
        self,
        cursor: "duckdb.DuckDBPyConnection",
        statement: Statement,
        parameters: Mapping[str, object],
        head: Head,
        table: EditedTable,
    ) -> None:
        self._cursor, self._statement, self._parameters = cursor, statement, parameters
        self._table, self._target = table, TargetScan(table)
        self._defaults = {column.name: column.default for column in head.columns}
        # The stored names of the columns, by the names that SQL has for them.
        self._names = dict(zip(self._target.schema.names, table.schema.names, strict=False))
        self._seen_as = dict(zip(table.schema.names, self._target.schema.types, strict=False))
        # Only a table of DuckDB's own can number its rows without a column that `*` would show.
        self._copies = "rowid" not in map(ascii_lower, self._names) and (
            not statement.words.isdisjoint(["ROWID", '"ROWID"'])
            or reads_whole_rows(statement.queries(), statement.alias, self._names)
        )

    @contextmanager
    def tables_given(self, sources: Sources) -> Iterator[None]:
        """Give DuckDB the tables that the statement names, and word the errors of its queries."""
        table, cursor = self._table, self._cursor
        tables = {
            name: SnapshotTable(found, table.workspace) if found else EditedScan(table)
            for name, found in sources.tables.items()
        }
        tables[TARGET] = EditedScan(table) if self._copies else self._target
        own = [name for name, scan in tables.items() if isinstance(scan, EditedScan)]
        copies = {name: f"{name} to copy" for name in own if self._copies}
        given = {copies.get(name, name): scan for name, scan in tables.items()}
        with with_tables(cursor, given, sources.views, "statement", copies):
            if copied := self._statement.copied:
                sql = f"CREATE TEMP TABLE {identifier(SOURCE)} AS {copied}"
                cursor.execute(sql, self._values_for(sql))
            # now() is then one instant for all of the queries.
            cursor.begin()
            yield

    def run(self, action: Action) -> _Found:
        """Find the rows that an action concerns, and work out their new values."""
        if action.listed:
            return self._listed(action)
        names, values = self._assignments(action)
        given = {name: value for name, value in zip(names, values, strict=True) if value}
        row = "NULL::BIGINT"
        if action.verb != "insert":
            row = f"{self._statement.alias}.{identifier('rowid' if self._copies else ADDRESS)}"
        selected = f"SELECT {', '.join([row, *given.values()])} {action.rows}"
        refuse_row_sets(selected)
        rows = self._cast(selected, list(given))
        numbers = np.zeros(len(rows), np.int64)
        if action.verb != "insert" and len(rows):
            numbers = rows.select([0]).column("").to_numpy()
            numbers = numbers if self._copies else self._table.addresses.place_of(numbers)
        cells = {name: rows.select([at]) for at, name in enumerate(given, 1)}
        defaulted = self._table.schema.names if action.verb == "insert" else names
        return _Found(numbers, self._with_defaults(cells, defaulted, len(rows)))

    def _assignments(self, action: Action) -> tuple[list[str], Sequence[Value]]:
        """Pair the stored name of each column that an action assigns with its expression."""
        if action.verb == "delete":
            return [], []
        columns, values = action.columns, action.values
        if values is None:
            statement = self._statement
            source = self._query(f"SELECT * FROM ({statement.source}) LIMIT 0").columns
            values = [f"{statement.source_alias}.{identifier(name)}" for name in source]
            columns = source if action.by_name else columns
        return self._stored_names(columns, len(values)), values

    def _stored_names(self, columns: Sequence[str] | None, count: int) -> list[str]:
        """Find the stored names of the columns that get `count` values, by default of them all."""
        known = {ascii_lower(name): stored for name, stored in self._names.items()}
        wanted = list(self._names) if columns is None else columns
        if unknown := [name for name in wanted if ascii_lower(name) not in known]:
            raise InputError(
                f"The dataset has no column {quoted(unknown[0])}.",
                f"{suggestion(unknown[0], self._names)}The columns are {listed(self._names)}. "
                "odvs table alter adds one.",
            )
        names = [known[ascii_lower(name)] for name in wanted]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"The statement gives column {quoted(twice[0])} two values.")
        if len(names) != count:
            raise InputError(
                f"The statement has {counted(count, 'value')} for {counted(len(names), 'column')}.",
                f"Give a value for each of {listed(names)}, or list the columns that you mean.",
            )
        return names

    def _listed(self, action: Action) -> _Found:
        """Work out the rows of a VALUES list.

        DuckDB would give all cells of a column one type, and so change some. Cells are therefore
        grouped by their own types, and each group is cast on its own.
        """
        rows = action.listed
        if action.by_name:
            raise InputError("VALUES has no names to insert by.", "Write INSERT INTO t (a, b).")
        for count in {len(row) for row in rows}:
            names = self._stored_names(action.columns, count)
        cells = [(at, name, cell) for at, row in enumerate(rows) for name, cell in zip(names, row)]  # noqa: B905
        given = [(at, name, cell) for at, name, cell in cells if cell]
        refuse_row_sets(f"SELECT {', '.join(cell for *_, cell in given) or 1}")
        kinds = ", ".join(f"typeof({cell})" for *_, cell in given)
        groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
        (found,) = self._query(f"SELECT [{kinds}]").fetchall()
        for (at, name, cell), kind in zip(given, found[0], strict=True):
            groups[name, kind][at] = cell
        lists = (f"unnest([{', '.join(group.values())}])" for group in groups.values())
        selected = f"SELECT {', '.join(['NULL::BIGINT', *lists])}"
        cast = self._cast(selected, [name for name, _ in groups])
        values = {}
        for name in names:
            own = [(at, group) for at, (of, group) in enumerate(groups.items(), 1) if of[0] == name]
            kind = cast.schema.field(own[0][0]).type if own else self._table.schema.field(name).type
            # A row that is in no group has the default, which comes first.
            parts, picks = [self._default(name, kind, 1)], np.zeros(len(rows), np.int64)
            for at, group in own:
                picks[list(group)] = sum(map(len, parts)) + np.arange(len(group))
                parts.append(cast.select([at]))
            values[name] = Rows.concat(*parts).pick(picks)
        values = self._with_defaults(values, self._table.schema.names, len(rows))
        return _Found(np.zeros(len(rows), np.int64), values)

    def _cast(self, selected: str, names: Sequence[str]) -> Rows:
        """Run a query for row addresses and the values of these columns, and store them exactly."""
        stored = [self._table.schema.field(name).type for name in names]
        kinds, seen_as = list(stored), [self._seen_as[name] for name in names]
        given = (
            f"FROM ({selected}) AS given(address{''.join(f', v{n}' for n in range(len(names)))})"
        )
        if untyped := [at for at, kind in enumerate(stored) if pa.null() in leaves(kind)]:
            own = typed_result(self._query(f"SELECT * {given} LIMIT 0"), 1).schema.types[1:]
            for at in untyped:
                same = (kind for name, kind in zip(names, own, strict=True) if name == names[at])
                wide = common_type(names[at], [type_to_take(stored[at], kind) for kind in same])
                kinds[at] = seen_as[at] = nulls_as_strings(wide)
        casts = [f"v{n}, try(v{n}::{kind})" for n, kind in enumerate(self._sql_types(seen_as))]
        stream = typed_result(
            self._query(f"SELECT {', '.join(['address', *casts])} {given}"), BLOCK_ROWS
        )
        schema = pa.schema([("", pa.int64()), *zip(names, kinds, strict=True)])

        def checked(block: pa.RecordBatch) -> pa.RecordBatch:
            address, *pairs = block.columns
            values = map(exactly, names, pairs[::2], pairs[1::2], kinds)
            return pa.record_batch([address, *values], schema=schema)

        return Rows.stage(schema, map(checked, stream), self._table.workspace)

    def _sql_types(self, kinds: Sequence[pa.DataType]) -> list[str]:
        """Spell Arrow types as DuckDB does."""
        empty = pa.table({str(at): pa.nulls(0, kind) for at, kind in enumerate(kinds)})
        return list(map(str, self._cursor.from_arrow(empty).types)) if kinds else []

    def _with_defaults(
        self, values: Mapping[str, Rows], names: Sequence[str], count: int
    ) -> dict[str, Rows]:
        """Add `count` default values for each of the named columns that has no values."""
        lacking = (self._table.schema.field(name) for name in names if name not in values)
        return {**values, **{f.name: self._default(f.name, f.type, count) for f in lacking}}

    def _default(self, name: str, kind: pa.DataType, count: int) -> Rows:
        """Repeat a column's default, which is null unless another engine has set one."""
        one = pa.record_batch([constant(self._defaults[name], kind, 1)], names=[name])
        return Rows.stage(one.schema, [one], self._table.workspace).pick(np.zeros(count, np.int64))

    def _query(self, sql: str) -> "duckdb.DuckDBPyRelation":
        """Start a query, under the statement's WITH clause and with its parameters."""
        sql = f"{self._statement.ctes} {sql}"
        return self._cursor.sql(sql, params=self._values_for(sql))

    def _values_for(self, sql: str) -> dict[str, object]:
        """Choose the parameters that a query has, since DuckDB refuses any other."""
        names = self._cursor.extract_statements(sql)[0].named_parameters if self._parameters else ()
        return {name: self._parameters[name] for name in names}


def _apply(
    table: EditedTable,
    head: Head,
    deletes: Sequence[_Found],
    updates: Sequence[_Found],
    inserts: Sequence[_Found],
) -> None:
    """Make the changes that a statement's actions have found, or refuse two for one row."""
    table.give_types(_first_types(table.schema, [*updates, *inserts]))
    none = np.zeros(0, np.int64)
    deleted = np.unique(np.concatenate([none, *(found.numbers for found in deletes)]))
    matched = np.concatenate([none, *(found.numbers for found in updates)])
    updated, firsts, row_of = np.unique(matched, return_index=True, return_inverse=True)
    old, origins = table.read_for_update(updated)
    new = Rows.concat(
        Rows.empty(table.schema),
        *(_whole(table, one, old.pick(np.searchsorted(updated, one.numbers))) for one in updates),
    )
    again = np.flatnonzero(firsts[row_of] != np.arange(len(matched)))
    torn = row_of[again[rows_differ(new.pick(again), new.pick(firsts[row_of[again]]))]]
    torn = np.sort(np.append(torn, np.flatnonzero(np.isin(updated, deleted))))
    if len(torn):
        raise InputError(
            f"The statement would change {counted(int(run_starts(torn).sum()), 'row')} in two "
            f"ways, first {place_of_stored(old, int(torn[0]), head.rules.key, 'the row')}.",
            "Nothing was changed. Several rows of the source match it: keep one of them, as with "
            "DISTINCT ON or QUALIFY.",
        )
    added = (_whole(table, found, None) for found in inserts)
    table.apply(deleted, updated, origins, Rows.concat(new.pick(firsts), *added))


def _first_types(schema: pa.Schema, found: Sequence[_Found]) -> dict[str, pa.DataType]:
    """Choose the type of each column that is, or has a part that is, without one so far."""
    kinds = {}
    for field in (field for field in schema if pa.null() in leaves(field.type)):
        given = (one.values[field.name] for one in found if field.name in one.values)
        held = (type_held(field.type, array) for values in given for array in values.arrays())
        kinds[field.name] = common_type(field.name, [field.type, *held])
    return kinds


def _whole(table: EditedTable, found: _Found, old: Rows | None) -> Rows:
    """Put rows together from an action's values and, for the other columns, the `old` rows."""
    schema, workspace = table.schema, table.workspace
    values = {
        name: cast_columns(rows.rename([name]), {name: schema.field(name).type}, workspace)
        for name, rows in found.values.items()
    }
    spans = min(
        (rows.spans() for rows in filter(None, [old, *values.values()])), key=lambda s: -len(s)
    )

    def block(span: tuple[int, int]) -> pa.RecordBatch:
        cells = {} if old is None else dict(zip(old.names, old.block(*span).columns, strict=True))
        cells |= {name: rows.block(*span).column(0) for name, rows in values.items()}
        return pa.record_batch([cells[name] for name in schema.names], schema=schema)

    return Rows.stage(schema, map(block, spans), workspace)
