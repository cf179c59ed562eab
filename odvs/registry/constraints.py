"""The models of a dataset's constraints, and how they are stored in its table's properties.

The table's are the ones that count. The entry in the registry has a copy, as an index.
"""

import hashlib
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Annotated, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from odvs.errors import StorageError
from odvs.names import namespace_prefix
from odvs.registry.model import Name, RegistryModel
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes, change_rules
from odvs.storage.write.refs import retry_on_conflict

Stored = TypeVar("Stored", bound=RegistryModel)

# Each name has its format's number. Format 1 was a copy of what the registry held.
_LOG_PROPERTY, _FORMAT_1_PROPERTY = "odvs.constraints.2", "odvs.constraints.1"
# A property with this prefix names a dataset which has, or had, a foreign key to this one.
_REFERRER_PREFIX = "odvs.referrer."

Columns = Annotated[tuple[Name, ...], Field(min_length=1)]


class ForeignKey(RegistryModel):
    """A rule that the values of `columns` must occur in the columns `references` of `dataset`.

    They are looked up in the head of that dataset's main branch.
    """

    columns: Columns
    dataset: Name
    references: Columns

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.columns) != len(self.references):
            raise ValueError("a foreign key has as many columns as it references")
        return self

    def __str__(self) -> str:
        return f"{','.join(self.columns)}={self.dataset}:{','.join(self.references)}"


class Constraints(RegistryModel):
    """The rules that a dataset's rows must satisfy: keys, not-null columns and SQL checks.

    As in SQL, a row with a null in a unique or foreign key passes, and so does a check that is
    null. The primary key is unique and not null. Each of `checks` is a Boolean expression over one
    row, in DuckDB's SQL. Columns and datasets go by stored name.

    In Python, the object is frozen and picklable, and is false if it has no rule.
    """

    primary_key: tuple[Name, ...] = ()
    not_null: tuple[Name, ...] = ()
    unique: tuple[Columns, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    checks: tuple[Name, ...] = ()

    def __len__(self) -> int:
        lists = self.not_null, self.unique, self.foreign_keys, self.checks
        return bool(self.primary_key) + sum(map(len, lists))

    def plus(self, other: "Constraints") -> "Constraints":
        """Return these rules together with the other's, whose primary key wins if it has one."""
        merged = {name: tuple(dict.fromkeys(rules + getattr(other, name))) for name, rules in self}
        return self.model_copy(
            update=merged | {"primary_key": other.primary_key or self.primary_key}
        )

    def minus(self, other: "Constraints") -> "Constraints":
        """Return these rules without those that the other has."""
        kept = {n: tuple(r for r in rules if r not in getattr(other, n)) for n, rules in self}
        key = () if self.primary_key == other.primary_key else self.primary_key
        return self.model_copy(update=kept | {"primary_key": key})

    def renaming(self, rename: Callable[[str], str]) -> "Constraints":
        """Return a copy in which `rename` has been applied to the dataset of each foreign key."""
        keys = (k.model_copy(update={"dataset": rename(k.dataset)}) for k in self.foreign_keys)
        return self.model_copy(update={"foreign_keys": tuple(keys)})

    def each(self) -> list["Constraints"]:
        """Split the rules into one `Constraints` for each."""
        key = [Constraints(primary_key=self.primary_key)] if self.primary_key else []
        lists = ((name, rules) for name, rules in self if name != "primary_key")
        return key + [Constraints.given({name: [rule]}) for name, rules in lists for rule in rules]

    def __str__(self) -> str:
        """Spell the rules as the options of odvs registry constrain name them."""
        rules = [f"primary-key {','.join(self.primary_key)}"] if self.primary_key else []
        rules += [f"not-null {name}" for name in self.not_null]
        rules += [f"unique {','.join(names)}" for names in self.unique]
        rules += [f"foreign-key {key}" for key in self.foreign_keys]
        return "; ".join([*rules, *(f"check {sql}" for sql in self.checks)])


class ConstraintLog(RegistryModel):
    """A dataset's constraints in a form that can be merged between stores.

    Each rule in force has an id, and the ids of dropped rules are kept. So two logs merge without a
    common base, and a rule ends only where someone who had it dropped it. Ids sort by age.
    """

    rules: dict[Name, Constraints] = Field(default_factory=dict)
    dropped: tuple[Name, ...] = ()

    @classmethod
    def of_format_1(cls, constraints: Constraints) -> Self:
        """Make a log of constraints that were stored without one, in format 1.

        The ids follow from the rules, so that they are the same each time.
        """
        rules = constraints.each()
        digests = (hashlib.sha256(rule.model_dump_json().encode()).hexdigest() for rule in rules)
        ids = (f"{at:016x}-{digest[:12]}" for at, digest in enumerate(digests))
        return cls(rules=dict(zip(ids, rules, strict=True)))

    @property
    def in_force(self) -> Constraints:
        """The constraints that hold now.

        If two stores each declared a primary key, the later one counts as unique and not null.
        """
        found = Constraints()
        for _, rule in sorted(self.rules.items()):
            if (key := rule.primary_key) and found.primary_key not in ((), key):
                found = found.plus(Constraints(not_null=key, unique=(key,)))
            else:
                found = found.plus(rule)
        return found

    def changed_to(self, wanted: Constraints) -> "ConstraintLog":
        """Return the log with rules dropped and added, so that `wanted` is in force."""
        kept = {id_: rule for id_, rule in self.rules.items() if not rule.minus(wanted)}
        added, now = wanted.minus(ConstraintLog(rules=kept).in_force).each(), time.time_ns()
        new = {f"{now + at:016x}-{uuid.uuid4().hex[:12]}": rule for at, rule in enumerate(added)}
        return self.merged(ConstraintLog(rules=new, dropped=tuple(self.rules.keys() - kept.keys())))

    def with_renamed_target(self, old: str, new: str) -> "ConstraintLog":
        """Return the log with its foreign keys to the dataset `old` pointing to `new`.

        They keep their ids, so a remote and its other clones, which have the old name, keep theirs.
        """
        return self.renaming(lambda name: new if name == old else name)

    def renaming(self, rename: Callable[[str], str]) -> "ConstraintLog":
        """Return a copy in which `rename` has been applied to the dataset of each foreign key."""
        rules = {id_: rule.renaming(rename) for id_, rule in self.rules.items()}
        return self.model_copy(update={"rules": rules})

    def merged(self, other: "ConstraintLog") -> "ConstraintLog":
        """Combine two logs: the rules of both, less those that either has dropped.

        Where both have an id, this side's wording of the rule stays.
        """
        dropped, rules = {*self.dropped, *other.dropped}, other.rules | self.rules
        kept = {id_: rules[id_] for id_ in sorted(rules.keys() - dropped)}
        return ConstraintLog(rules=kept, dropped=tuple(sorted(dropped)))

    def as_properties(self) -> dict[str, str | None]:
        """Return the table properties that store the log, and unset the one of format 1."""
        return {
            _LOG_PROPERTY: self.model_dump_json(exclude_defaults=True),
            _FORMAT_1_PROPERTY: None,
        }


def constraint_log_in(table: Table | None) -> ConstraintLog | None:
    """Read the constraint log from a table's properties.

    Returns None for a table that has never had one. The registry may then hold constraints of
    format 1 for it.
    """
    found = _read_property(table, _LOG_PROPERTY, ConstraintLog)
    return None if found is None else found.renaming(partial(_in_namespace_of, table))


def constraints_in(table: Table | None) -> Constraints:
    """Read the constraints in force from a table's properties, in either format."""
    if (declarations := constraint_log_in(table)) is not None:
        return declarations.in_force
    return (_read_property(table, _FORMAT_1_PROPERTY, Constraints) or Constraints()).renaming(
        partial(_in_namespace_of, table)
    )


def store_constraint_log(catalog: TableCatalog, table: Table, declarations: ConstraintLog) -> Table:
    """Write a constraint log to a table's properties, and return the table as it then is.

    Raises CommitConflictError if the table has changed since it was loaded. Commits that are under
    way start again.
    """
    if declarations == constraint_log_in(table):
        return table
    own = declarations.renaming(lambda name: name.removeprefix(namespace_prefix(table.name)))
    return change_rules(catalog, table, own.as_properties())


def record_referrer(catalog: TableCatalog, name: str, constraints: Constraints) -> None:
    """Mark each table that a dataset's foreign keys refer to with that dataset's name.

    Commits to those tables then find the dataset without the registry.
    """

    def attempt(parent: str) -> None:
        if (table := catalog.find(parent)) is not None:
            marker = _REFERRER_PREFIX + name.removeprefix(namespace_prefix(parent))
            apply_ref_changes(catalog, table, RefChanges(properties={marker: "true"}))

    for parent in {key.dataset for key in constraints.foreign_keys} - {name}:
        retry_on_conflict(partial(attempt, parent))


def recorded_referrers(table: Table) -> set[str]:
    """Read from a table's properties which datasets have, or had, a foreign key to it."""
    names = (name for name in table.raw.properties if name.startswith(_REFERRER_PREFIX))
    return {_in_namespace_of(table, name.removeprefix(_REFERRER_PREFIX)) for name in names}


def _in_namespace_of(table: Table | None, name: str) -> str:
    """Turn a name in a table's properties into a stored name, in that table's namespace."""
    return name if table is None or namespace_prefix(name) else namespace_prefix(table.name) + name


def _read_property(table: Table | None, name: str, model: type[Stored]) -> Stored | None:
    """Parse a table's JSON property as a model, or return None if it is not set."""
    if table is None or not (text := table.raw.properties.get(name)):
        return None
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise StorageError(
            f"The property {name} of dataset {table.name} is damaged.",
            "Unset it with the engine that changed it. The registry's constraints then hold.",
        ) from None
