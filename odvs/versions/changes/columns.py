"""The one schema of a change feed, and reading any of its commits in that schema."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, arrange, cast_field, common_type, conform, retype
from odvs.columnar.indices import Indices
from odvs.columnar.logical import LogicalType
from odvs.columnar.logical_changes import contradicts
from odvs.columnar.rows import Rows
from odvs.columnar.types import promotes, type_name
from odvs.columnar.workspace import Workspace
from odvs.engines.local.query import distinct_names
from odvs.ingest.change_feed import CHANGE_TYPE, COMMIT_ID
from odvs.names import listed, quoted
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader


class FeedColumns:
    """The table's columns in a feed: those of `new`, in types that hold every commit's values.

    `snapshots` are the commits whose rows the feed may have, oldest first. `warnings` say where the
    feed's names, types or key differ from what a consumer would expect.
    """

    def __init__(self, snapshots: Sequence[Snapshot], new: Snapshot, workspace: Workspace) -> None:
        self._snapshots, self._workspace = list(dict.fromkeys([*snapshots, new])), workspace
        own = [column.name for column in new.columns]
        names = dict(zip(own, _free_names(own), strict=True))
        # By snapshot id and the feed's name for a column, the snapshot's own column.
        self._sources = {
            snapshot.id: {names[b.name]: a for a, b in pair_columns(snapshot.columns, new.columns)}
            for snapshot in self._snapshots
        }
        self.columns: list[Column] = []
        self.warnings: list[str] = []
        for name, column in self._sources[new.id].items():
            kind = self._holding_type(name, column)
            self.columns.append(replace(column, name=name, type=kind))
            if name != column.name:
                self.warnings.append(
                    f"The dataset's own column {quoted(column.name)} is {quoted(name)} in the feed."
                )
            if kind != column.type and column.has_type:
                self.warnings.append(
                    f"Column {quoted(name)} is {type_name(kind)} in the feed, and not "
                    f"{type_name(column.type)}, so that its earlier values fit."
                )
        self.schema = arrow_schema(self.columns)
        self.key = self._key_of(new)
        if self.key and not all(map(self.has_key, self._snapshots)):
            self.warnings.append(
                f"The key has not always been {listed(self.key)}, so earlier rows may share one."
            )

    def has_key(self, snapshot: Snapshot) -> bool:
        """Tell whether a commit has the feed's key."""
        return set(self._key_of(snapshot)) == set(self.key)

    def read(self, reader: SnapshotReader, addresses: Indices, names: Sequence[str]) -> Rows:
        """Read a commit's rows in some of the feed's columns. One that it lacks is null."""
        sources = self._sources[reader.snapshot.id]
        present = {name: at for at, name in enumerate(n for n in names if n in sources)}
        rows = reader.rows_at(addresses, [sources[name] for name in present])
        schema = pa.schema([self.schema.field(name) for name in names])
        places = [present.get(name) for name in names]
        return arrange(rows.narrowed(self._workspace), places, schema, self._workspace, _cast)

    def redefined(self, before: Snapshot, after: Snapshot) -> list[str]:
        """Name the columns in which one stored row may have different values in two commits.

        For example, a restore can bring a dropped column back without writing a file.
        """
        return [name for name in self.schema.names if not self._is_alike(name, before, after)]

    def logical_types(self) -> tuple[dict[str, LogicalType], list[Column]]:
        """Return each column's logical type, and the columns whose values may not fit theirs."""
        logicals, doubtful = {}, []
        for column in self.columns:
            sources = [self._sources[each.id].get(column.name) for each in self._snapshots]
            earlier = [source.read_as for source in sources if source]
            # The extent describes the rows of one version.
            logical = replace(column.read_as, extent=None).fitted(column.type, ())
            if any(contradicts(each, logical) for each in earlier):
                logical = LogicalType.plain(column.type)
            known = None not in sources and all(e == logical and not e.unchecked for e in earlier)
            if not known and logical.constrains(column.type):
                doubtful.append(column)
            logicals[column.name] = logical
        return logicals, doubtful

    def _key_of(self, snapshot: Snapshot) -> tuple[str, ...]:
        """Return a commit's key under the feed's names, or none if the feed lacks a part of it."""
        names = {column.name: name for name, column in self._sources[snapshot.id].items()}
        key = Head.at(snapshot).rules.key
        return tuple(names[name] for name in key) if names.keys() >= set(key) else ()

    def _is_alike(self, name: str, one: Snapshot, other: Snapshot) -> bool:
        """Tell whether two commits read a column from the same field in the same way."""

        def definition(snapshot: Snapshot) -> object:
            if (column := self._sources[snapshot.id].get(name)) is None:
                return None
            field = snapshot.schema.find_field(column.field_id or 0)
            return field.field_id, field.field_type, column.type, column.spelling

        return definition(one) == definition(other)

    def _holding_type(self, name: str, newest: Column) -> pa.DataType:
        """Find a type that holds a column's values in every commit, which is text at worst."""
        field = arrow_schema([newest]).field(0)
        for sources in self._sources.values():
            if name in sources and sources[name].type != field.type:
                if (wide := common_type(field, arrow_schema([sources[name]]).field(0))) is None:
                    return pa.string()
                field = field.with_type(wide)
        pairs = pairwise([None, *self._snapshots])
        fits = all(self._fits(name, field.type, before, after) for before, after in pairs if after)
        return field.type if fits else pa.string()

    def _fits(self, name: str, kind: pa.DataType, before: Snapshot | None, after: Snapshot) -> bool:
        """Tell whether a type holds the values of a column that `after` has and `before` lacks.

        They are read only if their own type leaves that open: a double cannot hold every long.
        """
        column = self._sources[after.id].get(name)
        if column is None or not column.has_type or promotes(column.type, kind):
            return True
        reader = SnapshotReader(after, self._workspace)
        if before and self._is_alike(name, before, after):
            addresses = reader.missing_from(SnapshotReader(before, self._workspace))
        else:
            addresses = reader.addresses
        rows = reader.rows_at(addresses, [column])
        field = rows.schema.field(0)
        try:
            list(rows.drain(lambda block, _: len(cast_field(block[0], field, kind))))
        except LossyCastError:
            return False
        return True


def _free_names(names: Sequence[str]) -> list[str]:
    """Rename the columns that have the name of one of the feed's own, in any letter case."""
    taken = [CHANGE_TYPE.name, COMMIT_ID.name]
    clashing = [name for name in names if name.lower() in taken]
    others = [name for name in names if name not in clashing]
    free = distinct_names([*taken, *others, *clashing])[len(taken) + len(others) :]
    renamed = dict(zip(clashing, free, strict=True))
    return [renamed.get(name, name) for name in names]


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast values to a wider type, or spell them as text."""
    return (retype if pa.types.is_string(kind) else conform)(array, kind)
