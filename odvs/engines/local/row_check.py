"""Finding the columns in a SQL check, which is a user's condition on one row."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from odvs.errors import InputError
from odvs.names import quoted

if TYPE_CHECKING:
    from sqlglot.expressions import Condition


def columns_checked(sql: str, names: Sequence[str]) -> list[str]:
    """List the columns among `names` that a SQL check mentions.

    Raises InputError unless the check is one condition on one row.
    """
    from sqlglot import exp

    mentioned = {identifier.name.lower() for identifier in _parsed(sql).find_all(exp.Identifier)}
    return [name for name in names if name.lower() in mentioned]


def columns_absent(sql: str, names: Sequence[str]) -> list[str]:
    """List the apparent columns of a SQL check that are not among `names`.

    One of them may be a word of DuckDB's own.
    """
    from sqlglot import exp

    known = {name.lower() for name in names}
    found = (column.parts[0].name for column in _parsed(sql).find_all(exp.Column))
    return [name for name in dict.fromkeys(found) if name.lower() not in known]


def _parsed(sql: str) -> "Condition":
    """Parse a SQL check, and raise InputError unless it is one condition on one row."""
    import sqlglot
    from sqlglot import exp

    remedy = "Write one condition on a row's own columns, such as: amount >= 0"
    try:
        parsed = sqlglot.parse(sql, "duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise InputError(f"The check {quoted(sql)} cannot be read as SQL.", remedy) from None
    beyond = (exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Star, exp.Columns, exp.Placeholder)
    condition = parsed[0] if len(parsed) == 1 else None
    if not isinstance(condition, exp.Condition) or condition.find(*beyond):
        raise InputError(f"The check {quoted(sql)} is not a condition on one row.", remedy)
    return condition
