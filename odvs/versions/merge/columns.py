"""Pairing the columns of a merge's three sides, and merging their names, types and rules."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa

from odvs.columnar.casting import common_type
from odvs.columnar.logical import LogicalType
from odvs.columnar.logical_changes import contradicts, describe, merge_logical
from odvs.columnar.types import promotes, type_name, widen
from odvs.errors import RejectedError
from odvs.names import listed, quoted
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.versions.merge.conflicts import NO_COLUMN, ConflictResolver, Take
from odvs.versions.merge.sides import MergeSide

Value = TypeVar("Value")

# A difference in any other rule is settled for ours.
_CONTESTED_RULES = ("key", "contract")


@dataclass(frozen=True, eq=False)
class ColumnMatch:
    """One column as base, ours and theirs each have it, with None for a side that lacks it."""

    base: Column | None
    ours: Column | None
    theirs: Column | None

    @property
    def sides(self) -> tuple[Column | None, Column | None, Column | None]:
        """The column in base, ours and theirs, in that order."""
        return self.base, self.ours, self.theirs

    @property
    def dropped(self) -> bool:
        """Whether base has the column and a side has dropped it."""
        return self.base is not None and None in self.sides

    def merged(self, resolver: ConflictResolver) -> Column:
        """Merge the two sides' name, source header and type for this column.

        The resolver settles any conflict. If the new type cannot be read from our data files, the
        result has no Iceberg field id, so that the commit writes the column anew.
        """
        ours, theirs = self.ours or self.theirs, self.theirs or self.ours
        assert ours is not None and theirs is not None, "a column that stays has a side"
        base = self.base
        name = _three_way(base and base.name, ours.name, theirs.name)
        if name is None and base is not None:
            take = resolver.settle_one("name", base=base.name, ours=ours.name, theirs=theirs.name)
            name = (base.name, ours.name, theirs.name)[take]
        name = name or ours.name
        label = _three_way(base and base.label, ours.label, theirs.label)
        label = label if ours.name == theirs.name else (ours if name == ours.name else theirs).label
        kind = self._type(ours, theirs, name, resolver)
        stays = self.ours is not None and promotes(self.ours.type, kind)
        field_id = ours.field_id if stays else None
        typed = [
            side for side in (ours, theirs) if side.has_type and widen(side.type, kind) == kind
        ]
        spelling = next((side.spelling for side in typed if side.type == kind), None)
        spelling = spelling or next((side.spelling for side in typed), None)
        column = Column(name, label or ours.label, kind, field_id, ours.origin, spelling=spelling)
        return column.with_logical(self._logical(ours, theirs, column, resolver))

    def _type(
        self, ours: Column, theirs: Column, name: str, resolver: ConflictResolver
    ) -> pa.DataType:
        """Choose the merged column's stored type. Two that have no common type are a conflict."""
        kind = _three_way(self.base and self.base.type, ours.type, theirs.type)
        # A side that has given the column no value says nothing about its type.
        new = not (self.base and self.base.has_type)
        if kind is None or new or pa.types.is_null(kind):
            kind = common_type(*(arrow_schema([side])[0] for side in (ours, theirs)))
        if kind is None:
            was, mine, other = (type_name(c.type) if c else NO_COLUMN for c in self.sides)
            take = resolver.settle_one("type", column=name, base=was, ours=mine, theirs=other)
            kind = theirs.type if take == Take.THEIRS else ours.type
        return kind

    def _logical(
        self, ours: Column, theirs: Column, column: Column, resolver: ConflictResolver
    ) -> LogicalType:
        """Choose the logical type that the merged rows are to be held against."""
        mine, other = ours.read_as, theirs.read_as
        if (found := _three_way(self.base.read_as if self.base else None, mine, other)) is None:
            if not (ours.has_type and theirs.has_type):
                found = mine if ours.has_type else other
            elif contradicts(mine, other):
                was = describe(self.base.read_as, mine) if self.base else NO_COLUMN
                texts = {"ours": describe(mine, other), "theirs": describe(other, mine)}
                take = resolver.settle_one("type", column=column.name, base=was, **texts)
                found = other if take == Take.THEIRS else mine
            else:
                found = (
                    merge_logical(mine, other)
                    if ours.type == column.type
                    else merge_logical(other, mine)
                )
        owners = [side.type for side in (ours, theirs) if side.read_as.type == found.type]
        return found if column.type in owners else found.loosened(column.type)


def find_column_matches(
    base: MergeSide, ours: MergeSide, theirs: MergeSide, new: Collection[tuple[int, str]] = ()
) -> list[ColumnMatch]:
    """Pair up the columns of the three sides, in the order that the result has them.

    That is our order, unless only they have changed it. A new column follows its neighbour.

    `new` has the side and name of each column that is to count as new, whatever its origin.
    """
    continued = (
        [column for column in side.columns if (at, column.name) not in new]
        for at, side in ((Take.OURS, ours), (Take.THEIRS, theirs))
    )
    mine, other = (
        {before.name: after for before, after in pair_columns(base.columns, columns)}
        for columns in continued
    )
    matches = [
        ColumnMatch(column, mine.get(column.name), other.get(column.name))
        for column in base.columns
    ]
    our_new = [column for column in ours.columns if column not in mine.values()]
    their_new = [column for column in theirs.columns if column not in other.values()]
    both = {a.name: b for a, b in pair_columns(our_new, their_new)}
    matches += [ColumnMatch(None, column, both.get(column.name)) for column in our_new]
    matches += [
        ColumnMatch(None, None, column) for column in their_new if column not in both.values()
    ]
    orders = [
        [next(match for match in matches if match.sides[at] is column) for column in side.columns]
        for at, side in ((1, ours), (2, theirs))
    ]
    shared = [match for match in matches if None not in match.sides]
    moved = [[match for match in order if match in shared] != shared for order in orders]
    first, second = orders[::-1] if moved == [False, True] else orders
    for before, match in zip([None, *second], second, strict=False):
        if match not in first:
            at = first.index(before) + 1 if before else 0
            # It goes after the leading side's new columns, so that those keep their places.
            while at < len(first) and first[at] not in second:
                at += 1
            first.insert(at, match)
    return first


def refuse_clashing_names(columns: Sequence[Column]) -> None:
    """Reject a merge whose result would have two columns of one name."""
    names = [column.name for column in columns]
    if twice := {name for name in names if names.count(name) > 1}:
        raise RejectedError(
            f"The merge would have two different columns called {listed(sorted(twice))}.",
            "Rename one of them on its branch first.",
        )


def merge_rules(
    sides: Sequence[MergeSide], merged: dict[ColumnMatch, Column], resolver: ConflictResolver
) -> DatasetConfig:
    """Merge the dataset's rules of the three sides, under the merged columns' names.

    If both sides changed the key or the contract differently, that is a conflict. For any other
    rule ours wins.
    """
    base, ours, theirs = (
        renamed_rules(
            side, {c.name: new.name for match, new in merged.items() if (c := match.sides[at])}
        )
        for at, side in enumerate(sides)
    )
    chosen = {}
    for name in DatasetConfig.model_fields:
        values = [getattr(rules, name) for rules in (base, ours, theirs)]
        take = Take.THEIRS if values[0] == values[1] else Take.OURS
        if name in _CONTESTED_RULES and values[0] != values[1] != values[2] != values[0]:
            was, mine, other = (json.dumps(value, ensure_ascii=False) for value in values)
            take = resolver.settle_one("rule", column=name, base=was, ours=mine, theirs=other)
        chosen[name] = values[take]
    return ours.model_copy(update=chosen)


def columns_in_rules(rules: DatasetConfig, known: Sequence[str]) -> list[str]:
    """List the columns that the key, sort order, partitioning and `newest_by` use.

    `known` has the names of the dropped columns too.
    """
    parts = [PartitionColumn.parse(text, known, known).column for text in rules.partition_columns]
    return [*rules.key, *rules.sort_columns, *parts, *filter(None, [rules.newest_by])]


def refuse_rules_without_columns(
    rules: DatasetConfig, known: Sequence[str], names: Sequence[str]
) -> None:
    """Reject a merge whose rules use a column that is not among the result's `names`."""
    if missing := [name for name in columns_in_rules(rules, known) if name not in names]:
        raise RejectedError(
            f"One side dropped {quoted(missing[0])}, which the other has in its key, order or "
            "partitioning.",
            "Change one of the two on its branch first.",
        )


def renamed_rules(side: MergeSide, names: dict[str, str]) -> DatasetConfig:
    """Return a side's rules with its columns renamed, by a mapping from old names to new."""
    rules, known = side.rules, [column.name for column in side.columns]
    parts = [PartitionColumn.parse(text, known, known) for text in rules.partition_columns]
    changes: dict[str, Any] = {
        "key": tuple(names.get(name, name) for name in rules.key),
        "sort_columns": tuple(names.get(name, name) for name in rules.sort_columns),
        "newest_by": names.get(rules.newest_by or "", rules.newest_by),
        "partition_columns": tuple(
            str(replace(part, column=names.get(part.column, part.column))) for part in parts
        ),
    }
    return rules.model_copy(update=changes)


def _three_way(base: Value | None, ours: Value, theirs: Value) -> Value | None:
    """Merge one value: take that of the side that changed it, or None if the two conflict."""
    if ours == theirs or (base is not None and theirs == base):
        return ours
    return theirs if base is not None and ours == base else None
