"""A dataset's keys and constraints. Its table holds them, and its entry is an index."""

import hashlib
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Annotated, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from odvs.errors import StorageError
from odvs.names import qualifier
from odvs.registry.model import Model, Name
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.table import Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes, change_rules
from odvs.storage.write.refs import retry_on_conflict

Stored = TypeVar("Stored", bound=Model)

# Each name has its format's number. Format 1 was a copy of what the registry held.
_DECLARATIONS, _COPY = "odvs.constraints.2", "odvs.constraints.1"
# Begins the property that names a dataset which has, or had, a foreign key to this one.
_REFERRER = "odvs.referrer."

Columns = Annotated[tuple[Name, ...], Field(min_length=1)]


class ForeignKey(Model):
    """`columns` hold values that `references` have in the head of `dataset`."""

    columns: Columns
    dataset: Name
    references: Columns

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.columns) != len(self.references):
            raise ValueError("a foreign key has as many columns as it references")
        return self

    def __str__(self) -> str:
        return f"{','.join(self.columns)}={self.dataset}:{','.join(self.references)}"


class Constraints(Model):
    """Frozen and picklable, and false if empty. Columns and datasets go by stored name.

    As in SQL, a row with a null in a unique or foreign key passes, and so does a check that is
    null. The primary key is unique and not null.
    """

    primary_key: tuple[Name, ...] = ()
    not_null: tuple[Name, ...] = ()
    unique: tuple[Columns, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    # Boolean expressions over one row, in DuckDB's SQL.
    checks: tuple[Name, ...] = ()

    def __len__(self) -> int:
        lists = self.not_null, self.unique, self.foreign_keys, self.checks
        return bool(self.primary_key) + sum(map(len, lists))

    def plus(self, other: "Constraints") -> "Constraints":
        merged = {name: tuple(dict.fromkeys(rules + getattr(other, name))) for name, rules in self}
        return self.model_copy(
            update=merged | {"primary_key": other.primary_key or self.primary_key}
        )

    def minus(self, other: "Constraints") -> "Constraints":
        kept = {n: tuple(r for r in rules if r not in getattr(other, n)) for n, rules in self}
        key = () if self.primary_key == other.primary_key else self.primary_key
        return self.model_copy(update=kept | {"primary_key": key})

    def renaming(self, rename: Callable[[str], str]) -> "Constraints":
        """With another name for the dataset of each foreign key."""
        keys = (k.model_copy(update={"dataset": rename(k.dataset)}) for k in self.foreign_keys)
        return self.model_copy(update={"foreign_keys": tuple(keys)})

    def each(self) -> list["Constraints"]:
        """Its rules, one at a time."""
        key = [Constraints(primary_key=self.primary_key)] if self.primary_key else []
        lists = ((name, rules) for name, rules in self if name != "primary_key")
        return key + [Constraints.given({name: [rule]}) for name, rules in lists for rule in rules]

    def __str__(self) -> str:
        """As the options of odvs registry constrain name them."""
        rules = [f"primary-key {','.join(self.primary_key)}"] if self.primary_key else []
        rules += [f"not-null {name}" for name in self.not_null]
        rules += [f"unique {','.join(names)}" for names in self.unique]
        rules += [f"foreign-key {key}" for key in self.foreign_keys]
        return "; ".join([*rules, *(f"check {sql}" for sql in self.checks)])


class ConstraintLog(Model):
    """Each rule in force under the id of its declaration, and the ids of those that were dropped.

    So the declarations of two stores merge without a common base, and a rule ends only where
    someone who had it dropped it. Ids sort by age.
    """

    rules: dict[Name, Constraints] = Field(default_factory=dict)
    dropped: tuple[Name, ...] = ()

    @classmethod
    def of_format_1(cls, constraints: Constraints) -> Self:
        """The ids follow from the rules, so that they are the same each time."""
        rules = constraints.each()
        digests = (hashlib.sha256(rule.model_dump_json().encode()).hexdigest() for rule in rules)
        ids = (f"{at:016x}-{digest[:12]}" for at, digest in enumerate(digests))
        return cls(rules=dict(zip(ids, rules, strict=True)))

    @property
    def in_force(self) -> Constraints:
        """Where two stores each declared a primary key, the later one is unique and not null."""
        found = Constraints()
        for _, rule in sorted(self.rules.items()):
            if (key := rule.primary_key) and found.primary_key not in ((), key):
                found = found.plus(Constraints(not_null=key, unique=(key,)))
            else:
                found = found.plus(rule)
        return found

    def changed_to(self, wanted: Constraints) -> "ConstraintLog":
        kept = {id_: rule for id_, rule in self.rules.items() if not rule.minus(wanted)}
        added, now = wanted.minus(ConstraintLog(rules=kept).in_force).each(), time.time_ns()
        new = {f"{now + at:016x}-{uuid.uuid4().hex[:12]}": rule for at, rule in enumerate(added)}
        return self.merged(ConstraintLog(rules=new, dropped=tuple(self.rules.keys() - kept.keys())))

    def following(self, old: str, new: str) -> "ConstraintLog":
        """With foreign keys to a renamed dataset under its new name.

        They keep their ids, so a remote and its other clones, which have the old name, keep theirs.
        """
        return self.renaming(lambda name: new if name == old else name)

    def renaming(self, rename: Callable[[str], str]) -> "ConstraintLog":
        """With another name for the dataset of each foreign key."""
        rules = {id_: rule.renaming(rename) for id_, rule in self.rules.items()}
        return self.model_copy(update={"rules": rules})

    def merged(self, other: "ConstraintLog") -> "ConstraintLog":
        """Where both have an id, this side's wording of the rule stays."""
        dropped, rules = {*self.dropped, *other.dropped}, other.rules | self.rules
        kept = {id_: rules[id_] for id_ in sorted(rules.keys() - dropped)}
        return ConstraintLog(rules=kept, dropped=tuple(sorted(dropped)))

    def as_properties(self) -> dict[str, str | None]:
        return {_DECLARATIONS: self.model_dump_json(exclude_defaults=True), _COPY: None}


def declarations_in(table: Table | None) -> ConstraintLog | None:
    """None for a table that has never held any. The registry may then have some of format 1."""
    found = _read(table, _DECLARATIONS, ConstraintLog)
    return None if found is None else found.renaming(partial(_beside, table))


def constraints_in(table: Table | None) -> Constraints:
    """Those that the table itself knows, in either format."""
    if (declarations := declarations_in(table)) is not None:
        return declarations.in_force
    return (_read(table, _COPY, Constraints) or Constraints()).renaming(partial(_beside, table))


def store_declarations(catalog: TableCatalog, table: Table, declarations: ConstraintLog) -> Table:
    """Raises LostRaceError if the table has changed. Commits that are under way start again."""
    if declarations == declarations_in(table):
        return table
    own = declarations.renaming(lambda name: name.removeprefix(qualifier(table.name)))
    return change_rules(catalog, table, own.as_properties())


def record_referrer(catalog: TableCatalog, name: str, constraints: Constraints) -> None:
    """Name the dataset in each table that it refers to, whose commits then need no registry."""

    def attempt(parent: str) -> None:
        if (table := catalog.find(parent)) is not None:
            note = _REFERRER + name.removeprefix(qualifier(parent))
            apply_ref_changes(catalog, table, RefChanges(properties={note: "true"}))

    for parent in {key.dataset for key in constraints.foreign_keys} - {name}:
        retry_on_conflict(partial(attempt, parent))


def recorded_referrers(table: Table) -> set[str]:
    names = (name for name in table.raw.properties if name.startswith(_REFERRER))
    return {_beside(table, name.removeprefix(_REFERRER)) for name in names}


def _beside(table: Table | None, name: str) -> str:
    """The stored name of a dataset that a table names. Both lie in one namespace."""
    return name if table is None or qualifier(name) else qualifier(table.name) + name


def _read(table: Table | None, name: str, model: type[Stored]) -> Stored | None:
    if table is None or not (text := table.raw.properties.get(name)):
        return None
    try:
        return model.model_validate_json(text)
    except ValidationError:
        raise StorageError(
            f"The property {name} of dataset {table.name} is damaged.",
            "Unset it with the engine that changed it. The registry's constraints then hold.",
        ) from None
