"""Restating UPDATE, DELETE, INSERT and MERGE as queries for the rows that they concern.

DuckDB checks the syntax, and sqlglot's tokens show where each clause begins. The clauses go back to
DuckDB as they were typed, since SQL that sqlglot writes does not always mean the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token

from odvs.columnar.sql_types import identifier
from odvs.engines.local.query import CHANGING_ROWS, parse_statements
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sql.analysis import NamedRevision

# The names under which DuckDB is given the table to change, and a copy of a MERGE's source.
TARGET, SOURCE = "odvs target", "odvs source"
_VERBS = ("UPDATE", "DELETE", "INSERT", "MERGE", "TRUNCATE")
_OPENING, _CLOSING = ("(", "[", "{", "CASE"), (")", "]", "}", "END")
_QUERY_STARTS = ("SELECT", "FROM", "VALUES", "WITH", "TABLE", "(")

# The text of an expression, or None for DEFAULT.
Value = str | None


@dataclass(frozen=True)
class Action:
    """One thing that a statement does to some rows. A MERGE has one for each WHEN clause."""

    verb: Literal["update", "delete", "insert"]
    # The FROM clause, and perhaps more, of a query that has a row for each row to change.
    rows: str
    # The columns that get a value. None is all of them in order, or those that `by_name` finds.
    columns: Sequence[str] | None = None
    # An expression for each column. None stands for the columns of the source.
    values: Sequence[Value] | None = ()
    by_name: bool = False
    # In place of both `rows` and `values`, the rows of a VALUES list.
    listed: Sequence[Sequence[Value]] = ()


@dataclass(frozen=True)
class Statement:
    """One statement that changes rows, as its target and the actions on it."""

    target: NamedRevision
    # What its expressions call the target, as SQL.
    alias: str
    # Its WITH clause, or nothing.
    ctes: str
    actions: Sequence[Action]
    # A query for the columns that `values=None` stands for, and what the actions call their table.
    source: str = ""
    source_alias: str = ""
    # A query to run first, whose rows the actions read as SOURCE.
    copied: str = ""
    # The words of the statement outside quotes, in upper case.
    words: frozenset[str] = frozenset()

    def queries(self) -> Iterator[str]:
        """Yield queries that between them hold every table and expression of the statement."""
        if self.copied:
            yield self.copied
        for action in self.actions:
            values = [*(action.values or ()), *(cell for row in action.listed for cell in row)]
            yield f"{self.ctes} SELECT {', '.join(filter(None, values)) or 1} {action.rows}"


@dataclass(frozen=True)
class _Clause:
    """A stretch of a statement's tokens, which can be cut at the words outside its brackets."""

    sql: str
    tokens: Sequence[Token]

    def __bool__(self) -> bool:
        return bool(self.tokens)

    def __getitem__(self, part: slice) -> "_Clause":
        return _Clause(self.sql, self.tokens[part])

    def __str__(self) -> str:
        return self.sql[self.tokens[0].start : self.tokens[-1].end + 1] if self else ""

    @cached_property
    def words(self) -> list[str]:
        """Each token in upper case. A quoted one keeps its quotes, and so is never a keyword."""
        return [self.sql[token.start : token.end + 1].upper() for token in self.tokens]

    def starts(self, *words: str) -> bool:
        """Tell whether the clause begins with these words."""
        return tuple(self.words[: len(words)]) == words

    def find(self, *keywords: str) -> list[int]:
        """List the places of these keywords, where they stand outside brackets and CASE."""
        found, depth = [], 0
        for at, (before, word) in enumerate(pairwise(["", *self.words])):
            is_name = before in (".", "$") or (before == "AS" and word.isalpha())
            if is_name or (before, word) == ("DISTINCT", "FROM"):
                continue
            depth -= word in _CLOSING
            if not depth and word in keywords:
                found.append(at)
            depth += word in _OPENING
        return found

    def cut(self, keyword: str) -> "tuple[_Clause, _Clause]":
        """Cut the clause into what comes before a keyword, and what comes after it, if anything."""
        at = next(iter(self.find(keyword)), len(self.tokens))
        return self[:at], self[at + 1 :]

    def split(self, keyword: str = ",") -> "list[_Clause]":
        """Split the clause at each such keyword, and leave out the empty parts."""
        ends = [-1, *self.find(keyword), len(self.tokens)]
        return [self[start + 1 : stop] for start, stop in pairwise(ends) if start + 1 < stop]

    def bracket(self) -> "tuple[_Clause, _Clause]":
        """Cut a clause that opens with a bracket into what is within it, and what follows."""
        within, rest = self.cut(")")
        return within[1:], rest

    def names(self) -> list[str]:
        """Read a list of names, without their quotes."""
        return [part.tokens[-1].text for part in self.split()]

    def value(self) -> Value:
        """Read the clause as one expression, in brackets so that it can stand anywhere."""
        return None if self.words == ["DEFAULT"] else f"({self})"


def parse_script(sql: str) -> list[Statement]:
    """Parse statements that change rows, and raise InputError for any other kind."""
    found = parse_statements(sql)
    if not found:
        raise InputError("There is no statement.", "Give text, such as DELETE FROM orders WHERE …")
    if any(one.type.name == "TRANSACTION" for one in found):
        raise InputError(
            "The statements of one call are one transaction already.",
            "Nothing was changed. Leave out BEGIN and COMMIT. To try them, pass --dry-run.",
        )
    if other := next((one for one in found if one.type.name not in CHANGING_ROWS), None):
        raise InputError(
            f"{quoted(' '.join(other.query.split()))} is no UPDATE, DELETE, INSERT or MERGE.",
            "Nothing was changed. Run a query on its own, with odvs sql or store.sql. odvs table "
            "makes and alters tables.",
        )
    return [_statement(_tokenized(one.query)) for one in found]


def _tokenized(sql: str) -> _Clause:
    """Split one statement into its tokens, without the semicolon."""
    try:
        return _Clause(sql, sqlglot.tokenize(sql, "duckdb")).split(";")[0]
    except SqlglotError as error:
        raise InputError(f"The statement cannot be read: {error}") from None


def _statement(whole: _Clause) -> Statement:
    """Restate one statement, whose syntax DuckDB has accepted."""
    if whole.find("RETURNING"):
        raise InputError("A statement returns no rows.", "--dry-run shows the rows that change.")
    if "?" in whole.words:
        raise InputError("A parameter must have a name.", "Write $name in place of ?.")
    # A common table expression may be called `merge`, but a statement follows only its bracket.
    at = next(at for at in whole.find(*_VERBS) if not at or whole.words[at - 1] == ")")
    verb, rest = whole.words[at], whole[at + 1 :]
    parse = {"UPDATE": _update, "INSERT": _insert, "MERGE": _merge}.get(verb, _delete)
    return replace(parse(str(whole[:at]), rest), words=frozenset(whole.words))


def _target(clause: _Clause) -> tuple[NamedRevision, str]:
    """Read `[namespace.]name [[AS] alias]`, and return the table and its alias as SQL."""
    name, words = clause.tokens[0].text, clause.words
    table, rest = NamedRevision(name), words[1:]
    if rest[:1] == ["."]:
        table, rest = NamedRevision(clause.tokens[2].text, name), words[3:]
    if len(rest) > 1 + (rest[:1] == ["AS"]):
        raise InputError(
            f"{quoted(clause)} does not name a dataset.",
            'Write its name, or "NAME@BRANCH" in double quotes.',
        )
    return table, identifier(clause.tokens[-1].text)


def _rows(alias: str, others: _Clause, condition: _Clause) -> str:
    """Write the clauses that find the rows of an UPDATE or DELETE."""
    tables = f"FROM {identifier(TARGET)} AS {alias}" + (f", {others}" if others else "")
    return f"{tables} WHERE {condition}" if condition else tables


def _assignments(clause: _Clause) -> tuple[list[str], list[Value]]:
    """Read what follows SET, and return the columns and their values."""
    columns, values = [], []
    for assignment in clause.split():
        if assignment.starts("("):
            left, right = assignment.bracket()
            names, right = left.names(), right[2:] if right.starts("=", "ROW") else right[1:]
            within, rest = right.bracket()
            is_list = right.starts("(") and not rest and not within.find("SELECT", "FROM")
            # DuckDB gives any other expression to each of the columns.
            parts = within.split() if is_list and len(names) > 1 else [right] * len(names)
        elif assignment.words[1] == "=":
            names, parts = assignment[:1].names(), [assignment[2:]]
        else:
            raise InputError(f"{quoted(assignment)} does not assign a whole column.")
        columns += names
        values += [part.value() for part in parts]
    return columns, values


def _update(ctes: str, clause: _Clause) -> Statement:
    """Restate `target SET … [FROM …] [WHERE …]`."""
    named, rest = clause.cut("SET")
    rest, condition = rest.cut("WHERE")
    assignments, others = rest.cut("FROM")
    target, alias = _target(named)
    action = Action("update", _rows(alias, others, condition), *_assignments(assignments))
    return Statement(target, alias, ctes, [action])


def _delete(ctes: str, clause: _Clause) -> Statement:
    """Restate `FROM target [USING …] [WHERE …]`, or what follows TRUNCATE."""
    rest, condition = clause[clause.words[0] in ("FROM", "TABLE") :].cut("WHERE")
    named, others = rest.cut("USING")
    target, alias = _target(named)
    return Statement(target, alias, ctes, [Action("delete", _rows(alias, others, condition))])


def _insert(ctes: str, clause: _Clause) -> Statement:
    """Restate `INTO target [BY NAME] [(columns)]`, followed by VALUES or a query."""
    if clause.starts("OR") or any(clause[at:].starts("ON", "CONFLICT") for at in clause.find("ON")):
        raise InputError(
            "An INSERT only adds rows, so it takes no ON CONFLICT, OR REPLACE or OR IGNORE.",
            "Use MERGE INTO … USING … WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT.",
        )
    end = 4 if clause.words[2] == "." else 2
    end += 2 * (clause.words[end] == "AS")
    target, alias = _target(clause[1:end])
    action, rest = _inserting(clause[end:], "")
    # A VALUES list is no query: each of its cells has a type of its own.
    rows = rest[1:].split() if rest.starts("VALUES") else []
    if rows and all(row.starts("(") and not row.bracket()[1] for row in rows):
        listed = [[cell.value() for cell in row.bracket()[0].split()] for row in rows]
        return Statement(target, alias, ctes, [replace(action, values=(), listed=listed)])
    name = identifier(SOURCE)
    source = f"FROM ({rest}) AS {name}" if rest else ""
    return Statement(target, alias, ctes, [replace(action, rows=source)], source, name)


def _inserting(clause: _Clause, rows: str) -> tuple[Action, _Clause]:
    """Read how an INSERT names its columns, and return its action and the words that follow."""
    by_name, columns = clause.starts("BY", "NAME"), None
    clause = clause[2:] if clause.starts("BY") else clause
    words = clause.words
    # A column may be called `values`.
    if clause.starts("(") and (words[1] not in _QUERY_STARTS or words[2] in (",", ")")):
        names, clause = clause.bracket()
        columns = names.names()
    if clause.starts("DEFAULT", "VALUES"):
        return Action("insert", rows, []), clause[2:]
    return Action("insert", rows, columns, None, by_name), clause


def _merge(ctes: str, clause: _Clause) -> Statement:
    """Restate `INTO target USING source ON … WHEN …`, with an action for each WHEN clause."""
    named, rest = clause[1:].cut("USING")
    target, alias = _target(named)
    joined, *whens = rest.split("WHEN")
    at = joined.find("ON", "USING")[-1]
    source, on, copied = str(joined[:at]), joined[at:], ""
    columns, in_order = f"FROM {source}", ""
    # One copy serves all clauses, so that they agree on its rows, and it keeps their order.
    only_changes = len(whens) == 1 and not whens[0].find("INSERT")
    if (name := _name_of(joined[:at])) and not only_changes:
        copied, source = f"{ctes} SELECT * FROM {source}", f"{identifier(SOURCE)} AS {name}"
        in_order = f" ORDER BY {name}.rowid"
    own = f"{identifier(TARGET)} AS {alias}"
    tables = {
        "matched": f"FROM {own} JOIN {source} {on}",
        "target": f"FROM {source} ANTI JOIN {own} {on}",
        "source": f"FROM {own} ANTI JOIN {source} {on}",
    }
    actions: list[Action] = []
    earlier: dict[str, list[str]] = {kind: [] for kind in tables}
    for when in whens:
        test, then = when.cut("THEN")
        test, condition = test.cut("AND")
        kind = "target" if test.starts("NOT") else "matched"
        kind = "source" if test.words[-1] == "SOURCE" else kind
        # A row is taken by the first clause of its kind whose condition holds.
        passed = "".join(f"WHEN {other} THEN false " for other in earlier[kind])
        earlier[kind].append(chosen := f"({condition or 'true'})")
        rows = f"{tables[kind]} WHERE " + (f"CASE {passed}ELSE {chosen} END" if passed else chosen)
        if not then.starts("DO", "NOTHING"):
            action = _merge_action(then, rows + (in_order if kind == "target" else ""), kind)
            if action.values is None and not name:
                raise InputError(
                    "The source of this MERGE has no name, so its columns must be listed.",
                    "Write USING (…) AS NAME.",
                )
            actions.append(action)
    return Statement(target, alias, ctes, actions, columns, name, copied)


def _merge_action(then: _Clause, rows: str, kind: str) -> Action:
    """Read what follows THEN in a MERGE. `kind` says which side's rows have no match, if any."""
    verb, rest = then.words[0], then[1:]
    if verb == "INSERT":
        action, rest = _inserting(rest, rows)
        if not rest.starts("VALUES"):
            return action
        return replace(action, values=[cell.value() for cell in rest[1:].bracket()[0].split()])
    if verb not in ("UPDATE", "DELETE") or kind == "target":
        raise InputError(
            f"A MERGE cannot {quoted(then)} here.",
            "It can INSERT, DO NOTHING, and UPDATE or DELETE a row of the dataset.",
        )
    if verb == "DELETE":
        return Action("delete", rows)
    by_name = rest.starts("BY", "NAME")
    rest = rest[2:] if rest.starts("BY") else rest
    if rest.words in ([], ["SET", "*"]):
        return Action("update", rows, None, None, by_name)
    return Action("update", rows, *_assignments(rest[1:]))


def _name_of(source: _Clause) -> str:
    """Find what a MERGE calls its source, as SQL. A join, or a subquery without alias, has none."""
    if source.find("JOIN"):
        return ""
    if source.words[-1] == ")":
        # The bracket is a subquery, a function's arguments, or the columns of an alias.
        source = source[: source.find("(")[-1]]
    return identifier(source.tokens[-1].text) if source else ""
