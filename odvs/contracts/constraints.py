"""Loading and storing a dataset's constraints, and checking a version against them.

The check includes the foreign keys of other datasets that refer to this one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from odvs.backend import Backend
from odvs.columnar.workspace import Workspace
from odvs.contracts.failing_rows import (
    FailingRows,
    Failures,
    MarkFailing,
    any_null,
    failing_condition,
    failing_rows_of,
    orphans,
    repeated,
)
from odvs.contracts.results import ContractError
from odvs.engines.local.row_check import columns_absent, columns_checked
from odvs.errors import InputError, NewerFormatError, RejectedError, StorageError
from odvs.names import counted, listed, quoted
from odvs.provenance import RuleFailure, Validation
from odvs.registry.constraints import (
    ConstraintLog,
    Constraints,
    ForeignKey,
    constraint_log_in,
    constraints_in,
    record_referrer,
    recorded_referrers,
    store_constraint_log,
)
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.refs import CommitConflictError, fence_off, retry_on_conflict


class ConstraintError(ContractError):
    """The rows break keys or constraints. `validation` lists every failed rule."""

    def __init__(self, validation: Validation) -> None:
        super().__init__(validation)
        listing = self.cause.partition("\n")[2]
        self.cause = f"The data breaks {counted(len(validation.errors), 'constraint')}:\n{listing}"
        self.remedy = (
            "Nothing was changed. Correct the data, or the constraints with odvs registry "
            "constrain."
        )


@dataclass(frozen=True)
class Referrer:
    """A foreign key that refers to this dataset, with the other dataset's table that has it."""

    table: Table
    key: ForeignKey

    @property
    def removal(self) -> str:
        """The `odvs` command that drops this foreign key."""
        dataset, key = self.table.name, quoted(self.key)
        return f"odvs registry constrain --dataset {dataset} --drop --foreign-key {key}"


def constraints_of(backend: Backend, name: str, table: Table | None) -> Constraints:
    """Load the constraints in force for a dataset, from its table alone if the registry is down.

    Raises RejectedError if the name is that of an external dataset.
    """
    try:
        constraints = backend.registry.constraints(name, table)
    except NewerFormatError:
        raise
    except StorageError:
        return constraints_in(table)
    if constraints is None:
        raise RejectedError(
            f"{quoted(name)} is the name of an external dataset in the registry.",
            "Choose another name, or remove that entry with odvs registry delete.",
        )
    return constraints


def constraint_log_of(backend: Backend, name: str, table: Table | None) -> ConstraintLog:
    """Load a dataset's log of declared and dropped constraints.

    If its table stores none, the log is made from the constraints in force.
    """
    if (declarations := constraint_log_in(table)) is not None:
        return declarations
    return ConstraintLog.of_format_1(constraints_of(backend, name, table))


def store_constraints(
    backend: Backend,
    name: str,
    change: Callable[[ConstraintLog], ConstraintLog] = lambda same: same,
) -> Table | None:
    """Store a table's constraints in it, also those that only the registry had. No row is checked.

    `name` is the Iceberg catalog's, so it may be that of a dropped table.
    """

    def attempt() -> Table | None:
        if (table := backend.catalog.find_stored(name)) is None:
            return None
        new = change(constraint_log_of(backend, name, table))
        if new == ConstraintLog() and not constraints_in(table):
            return table
        table = store_constraint_log(backend.catalog, table, new)
        record_referrer(backend.catalog, name, new.in_force)
        return table

    return retry_on_conflict(attempt)


def referring_names(backend: Backend, table: Table | None, called: str) -> set[str]:
    """Name the datasets that may have a foreign key to this one, which is `called` so.

    Both the table and the registry record them.
    """
    names = recorded_referrers(table) if table else set()
    with suppress(StorageError):
        names |= backend.registry.referring_to(called)
    return names


def referrers_of(backend: Backend, name: str, table: Table | None) -> list[Referrer]:
    """Find the foreign keys of other datasets that refer to the dataset `name`.

    `table` is its table, or will be.
    """
    names = referring_names(backend, table, name)
    return [
        Referrer(other, key)
        for other in filter(None, map(backend.catalog.find, sorted(names - {name})))
        for key in constraints_of(backend, other.name, other).foreign_keys
        if key.dataset == name
    ]


def refuse_external(backend: Backend, name: str) -> None:
    """Raise RejectedError if the registry has an external dataset of this name."""
    constraints_of(backend, name, None)


def refuse_dropping_constrained(
    dataset: str, constraints: Constraints, columns: Sequence[str]
) -> None:
    """Refuse to drop or rename columns that the dataset's constraints use. No row is read."""
    keys = [*constraints.unique, *(key.columns for key in constraints.foreign_keys)]
    keys += [key.references for key in constraints.foreign_keys if key.dataset == dataset]
    checked = [columns_checked(sql, columns) for sql in constraints.checks]
    used = set(chain(constraints.primary_key, constraints.not_null, *keys, *checked))
    if needed := [name for name in columns if name in used]:
        raise RejectedError(
            f"The dataset's constraints need {listed(needed)}.",
            "Nothing was changed. Remove them first with odvs registry constrain --drop.",
        )


def keeps_values(
    old: Snapshot, new: Snapshot, columns: Sequence[str], workspace: Workspace
) -> bool:
    """Tell whether `new` is known to have every value that `old` has in these columns."""
    if _has(old, columns) and _has(new, columns):
        before, after = (
            SnapshotReader(snapshot, workspace).rows().select(columns) for snapshot in (old, new)
        )
        # If the two types cannot be compared, nothing is known.
        with suppress(InputError):
            return not orphans(before, after, workspace).any()
    return False


@dataclass(frozen=True)
class ConstraintCheck:
    """The constraints and foreign keys that a branch's new head must satisfy, ready to check.

    An instance is false if there is nothing to check.
    """

    backend: Backend
    name: str
    constraints: Constraints
    # The head of main of each other dataset that is linked to this one, if it has one.
    linked: Mapping[str, Snapshot | None]
    on_main: bool
    # Foreign keys refer to main, so other branches have none of these.
    referrers: Sequence[Referrer] = ()
    # The head of main that the new one replaces.
    replaced: Snapshot | None = None

    @classmethod
    def of_branch(
        cls, backend: Backend, name: str, table: Table | None, branch: str | None
    ) -> "ConstraintCheck":
        """Make the check for a commit to a branch. On main it includes others' foreign keys."""
        check = cls.of(backend, name, constraints_of(backend, name, table), branch == MAIN)
        if branch != MAIN:
            return check
        replaced = table.ref(MAIN) if table else None
        return check.with_referrers(referrers_of(backend, name, table), replaced)

    @classmethod
    def of(
        cls, backend: Backend, name: str, constraints: Constraints, on_main: bool = False
    ) -> "ConstraintCheck":
        """Make a check of these constraints alone, without others' foreign keys to the dataset."""
        parents = sorted({key.dataset for key in constraints.foreign_keys} - {name})
        linked = {parent: _head_of(backend, parent) for parent in parents}
        return cls(backend, name, constraints, linked, on_main)

    def with_referrers(
        self, referrers: Sequence[Referrer], replaced: Snapshot | None
    ) -> "ConstraintCheck":
        """Return a check that also covers these foreign keys of other datasets to this one.

        `replaced` is the head of main that the new one replaces.
        """
        linked = {**self.linked, **{r.table.name: r.table.ref(MAIN) for r in referrers}}
        return replace(self, linked=linked, referrers=referrers, replaced=replaced)

    def between(self, *others: str) -> "ConstraintCheck":
        """Narrow the check to the foreign keys between this dataset and `others`, either way."""
        keys = tuple(key for key in self.constraints.foreign_keys if key.dataset in others)
        referrers = [referrer for referrer in self.referrers if referrer.table.name in others]
        return replace(self, constraints=Constraints(foreign_keys=keys), referrers=referrers)

    def without_absent_parents(self) -> "ConstraintCheck":
        """Leave out the foreign keys to datasets that have no main branch here.

        Those keys are checked when such a dataset arrives.
        """
        absent = self.between(*(name for name, head in self.linked.items() if head is None))
        return replace(self, constraints=self.constraints.minus(absent.constraints))

    def __bool__(self) -> bool:
        return bool(self.constraints or self.referrers)

    @property
    def stamp(self) -> str:
        """A text that changes whenever the constraints or the heads of linked datasets do."""
        keys = [(referrer.table.name, referrer.key) for referrer in self.referrers]
        heads = {name: head and head.id for name, head in self.linked.items()}
        return repr((self.constraints, keys, heads)) if self else ""

    def run(
        self, failing_rows: FailingRows, contract: Validation | None = None
    ) -> Validation | None:
        """Check a version's rows against the constraints, and raise ConstraintError if they fail.

        Returns the contract's report, `contract`, with these rules added.
        """
        if not self:
            return contract
        before = contract or Validation(rules=0, failures=[])
        validation = Validation(
            rules=before.rules + len(self.constraints) + len(self.referrers),
            failures=[*before.failures, *_ConstraintChecker(self, failing_rows).failures()],
        )
        if validation.errors:
            raise ConstraintError(validation)
        return validation

    def confirm(self) -> None:
        """Raise CommitConflictError if a linked dataset's head has moved since it was checked.

        Call this just before main moves. No Iceberg catalog commit spans two tables. So each side
        of a foreign key makes the other's commits start again, and of two that did not see each
        other, one loses.
        """

        def attempt(name: str, checked: Snapshot) -> bool:
            if (head := _head_of(self.backend, name)) is None or head.id != checked.id:
                return False
            fence_off(self.backend.catalog, head.table)
            return True

        for name, head in self.linked.items() if self.on_main else ():
            if head is not None and not retry_on_conflict(partial(attempt, name, head)):
                raise CommitConflictError


def _head_of(backend: Backend, name: str) -> Snapshot | None:
    """Load the head of a dataset's main branch, or None if there is none."""
    table = backend.catalog.find(name)
    return table.ref(MAIN) if table else None


@dataclass(frozen=True)
class _ConstraintChecker:
    """Finds the failures of one constraint check on one version's rows."""

    check: ConstraintCheck
    failing_rows: FailingRows

    def failures(self) -> Iterator[RuleFailure]:
        """Check each constraint and each foreign key to the dataset, and yield those that fail."""
        rules = self.check.constraints
        if key := rules.primary_key:
            complaint = "with no value or repeating a key"
            yield from self._by_values(
                "primary_key", key, complaint, lambda v, _: any_null(v) | repeated(v), True
            )
        for column in rules.not_null:
            yield from self._by_values(
                "not_null", [column], "with no value", lambda v, _: any_null(v)
            )
        for columns in rules.unique:
            complaint = "repeating an earlier row"
            yield from self._by_values("unique", columns, complaint, lambda v, _: repeated(v), True)
        for foreign in rules.foreign_keys:
            complaint = (
                f"with no match in {listed(foreign.references)} of {quoted(foreign.dataset)}"
            )
            find = partial(self._orphans, foreign)
            yield from self._rule("foreign_key", foreign.columns, complaint, find)
        for sql in rules.checks:
            yield from self._check(sql)
        for referrer in self.check.referrers:
            yield from self._referred_to(referrer)

    def _check(self, sql: str) -> Iterator[RuleFailure]:
        """Check one SQL condition, and yield its failure if there is one."""
        names, find = self.failing_rows.schema.names, partial(failing_condition, sql)
        checked, complaint = columns_checked(sql, names), f"for which {quoted(sql)} is false"
        for failure in self._by_values("check", checked or names[:1], complaint, find):
            # A check that names no row could not run, perhaps for want of a column.
            if not failure.samples and (absent := columns_absent(sql, names)):
                yield from self._by_values("check", absent, complaint, find)
            else:
                yield failure

    def _by_values(
        self,
        rule: str,
        columns: Sequence[str],
        complaint: str,
        find: MarkFailing,
        together: bool = False,
    ) -> Iterator[RuleFailure]:
        """Check a rule whose failing rows `find` marks from the values of these columns."""
        breaking = partial(self.failing_rows.breaking, columns, find, together)
        return self._rule(rule, columns, complaint, breaking)

    def _rule(
        self, rule: str, columns: Sequence[str], complaint: str, find: Callable[[], Failures]
    ) -> Iterator[RuleFailure]:
        """Run `find`, and yield the rule's failure if it finds rows.

        A rule that cannot be checked has failed.
        """
        try:
            _require(self.failing_rows.schema.names, columns, "the version")
            if not (bad := find()).count:
                return
            message = f"{counted(bad.count, 'row')} {complaint}"
        except InputError as error:
            bad, message = Failures(1, []), f"it cannot be checked: {error.cause.splitlines()[0]}"
        yield RuleFailure(
            rule=rule,
            column=", ".join(columns),
            severity="error",
            count=bad.count,
            message=message,
            samples=[sample for _, sample in bad.samples],
        )

    def _orphans(self, key: ForeignKey) -> Failures:
        """Find the rows whose foreign key has no match in the dataset that it refers to."""
        head, names = None, self.failing_rows.schema.names
        if key.dataset != self.check.name:
            if (head := self.check.linked[key.dataset]) is None:
                raise InputError(f"dataset {quoted(key.dataset)} is not here; pull or restore it")
            names = [column.name for column in head.columns]
        _require(names, key.references, quoted(key.dataset))
        return self.failing_rows.orphans(key.columns, head, key.references)

    def _referred_to(self, referrer: Referrer) -> Iterator[RuleFailure]:
        """Check that the version keeps the values that another dataset's foreign key refers to.

        Only what this change breaks counts, or an old orphan would stop every commit.

        A dataset that has had no main must have every value that is referred to.
        """
        key, workspace = referrer.key, self.check.backend.workspace()
        old, head = self.check.replaced, self.check.linked[referrer.table.name]
        if not (head and _has(head, key.columns)) or (old and not _has(old, key.references)):
            return

        def stranded() -> Failures:
            referring = failing_rows_of(
                head, workspace, f"the row of {quoted(referrer.table.name)}"
            )
            values = referring.values(key.columns)
            lost = orphans(values, self.failing_rows.values(key.references), workspace)
            if old and lost.any():
                before = SnapshotReader(old, workspace).rows().select(key.references)
                lost &= ~orphans(values, before, workspace)
            return referring.found(key.columns, np.flatnonzero(lost))

        complaint = f"of {quoted(referrer.table.name)} would be left with no match"
        yield from self._rule("foreign_key", key.references, complaint, stranded)


def _has(snapshot: Snapshot, columns: Sequence[str]) -> bool:
    """Tell whether the snapshot has all of these columns."""
    return {column.name for column in snapshot.columns}.issuperset(columns)


def _require(names: Sequence[str], columns: Sequence[str], owner: str) -> None:
    """Raise InputError unless all of `columns` are among the `names` that `owner` has."""
    if missing := [name for name in columns if name not in names]:
        raise InputError(f"{owner} has no column {listed(missing)}")
