"""Checking a whole version against its contract, and collecting every failure."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from odvs.columnar.types import type_name
from odvs.contracts.contract import ChangeContract, ColumnContract, Contract
from odvs.contracts.failing_rows import BoundColumns, FailingRows, Failures
from odvs.contracts.value_rules import value_rules
from odvs.names import counted, find_column, listed, suggestion
from odvs.provenance import RuleFailure, Validation
from odvs.schema.dtypes import parse_dtype


class ContractChecker:
    """Checks all rows of a version against a contract.

    A contract may name a column by its stored name or by its label.
    """

    def __init__(self, failing_rows: FailingRows, labels: Sequence[str]) -> None:
        self._failing_rows, self._labels, self._names = (
            failing_rows,
            labels,
            failing_rows.schema.names,
        )

    def check(self, contract: Contract) -> Validation:
        """Check every rule of the contract, and return the failures without raising them."""
        named = [(c, find_column(c.name, self._names, self._labels)) for c in contract.columns]
        present = [(column, name) for column, name in named if name is not None]
        by_value = list(self._check_values(present))
        failures = list(self._check_table(contract, {name for _, name in present}))
        for column, name in named:
            if name is not None:
                own = [failure for rule, failure in by_value if rule is column]
                failures += [*self._check_column(column, name, own), *own]
            elif column.required:
                message = f"the column is missing. {suggestion(column.name, self._names)}".strip()
                failures.append(_failure("required", column, column.name, message))
        return Validation(rules=_count_rules(contract), failures=failures)

    def _check_table(self, contract: Contract, covered: set[str]) -> Iterator[RuleFailure]:
        """Check the rules about the whole table: `min_rows` and `allow_extra_columns`."""
        count = len(self._failing_rows)
        if count < contract.min_rows:
            message = f"{counted(count, 'row')}, fewer than {contract.min_rows:,}"
            yield RuleFailure(
                rule="min_rows", column=None, severity="error", count=1, message=message
            )
        extra = [name for name in self._names if name not in covered]
        if extra and not contract.allow_extra_columns:
            yield RuleFailure(
                rule="allow_extra_columns",
                column=None,
                severity="error",
                count=len(extra),
                message=f"the contract does not list {listed(extra)}",
            )

    def _check_values(self, present: BoundColumns) -> Iterator[tuple[ColumnContract, RuleFailure]]:
        """Check the rules about single values, for all columns in one pass over the rows."""
        schema = self._failing_rows.schema
        rules = [
            rule for column, name in present for rule in value_rules(column, schema.field(name))
        ]
        for rule, bad in zip(
            rules, self._failing_rows.failing(present) if rules else (), strict=True
        ):
            if bad.count:
                message = f"{counted(bad.count, 'row')} {rule.complaint}"
                yield rule.contract, _failure(rule.name, rule.contract, rule.column, message, bad)

    def _check_column(
        self, column: ColumnContract, name: str, by_value: Sequence[RuleFailure]
    ) -> Iterator[RuleFailure]:
        """Check the rules about a whole column: its type, its share of nulls and its uniqueness.

        A wrong type is not reported again if `by_value` has the values at fault.
        """
        failing_rows = self._failing_rows
        kind = failing_rows.schema.field(name).type
        mistyped = column.dtype and not (
            pa.types.is_null(kind) or parse_dtype(column.dtype).accepts(kind)
        )
        if mistyped and not any(failure.rule == "dtype" for failure in by_value):
            message = f"the column is {type_name(kind)}, not {column.dtype}"
            yield _failure("dtype", column, name, message)
        if (limit := column.max_null_fraction) is not None and len(failing_rows):
            missing = failing_rows.missing(name)
            if (share := missing.count / len(failing_rows)) > limit:
                rows = counted(missing.count, "row")
                message = f"{rows} with no value: {share:.2%}, more than {limit:.2%}"
                yield _failure("max_null_fraction", column, name, message, missing)
        if column.unique and (repeats := failing_rows.repeats(name)).count:
            message = f"{counted(repeats.count, 'row')} repeating an earlier value"
            yield _failure("unique", column, name, message, repeats)


def _failure(
    rule: str, column: ColumnContract, name: str, message: str, bad: Failures | None = None
) -> RuleFailure:
    """Make the failure of one column's rule, with sample rows if `bad` has them."""
    return RuleFailure(
        rule=rule,
        column=name,
        severity=column.severity,
        count=1 if bad is None else bad.count,
        message=message,
        samples=[] if bad is None else [sample for _, sample in bad.samples],
    )


def _count_rules(contract: Contract) -> int:
    """Count the rules that a contract states. Each required column counts as one."""

    def stated(part: Contract | ChangeContract | ColumnContract) -> set[str]:
        return set(part.model_dump(exclude_defaults=True)) - {
            "changes",
            "columns",
            "name",
            "severity",
            "required",
        }

    of_table = len(stated(contract)) + sum(map(len, map(stated, contract.changes)))
    return of_table + sum(len(stated(c)) + c.required for c in contract.columns)
