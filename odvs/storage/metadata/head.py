"""The state that a commit starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

from pyiceberg.schema import Schema, index_by_id

from odvs.storage.metadata.adoption import codec_of
from odvs.storage.metadata.alterations import branch_schema
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.kept_majors import version_after_alteration
from odvs.storage.metadata.partitioning import describe_spec
from odvs.storage.metadata.schemas import Column, columns_of
from odvs.storage.metadata.table import MAIN, Snapshot, Table


@dataclass(frozen=True, eq=False)
class Head:
    """The snapshot, schema and rules that the next commit to a branch starts from.

    A new dataset has no table. A new branch starts from the snapshot of `main`.
    """

    table: Table | None = None
    snapshot: Snapshot | None = None
    # Whether this is the tip of `main`, whose schema and partitioning are the table's own.
    current: bool = False
    # Whether this is the tip of another branch, which follows what other engines alter.
    follows: bool = False

    @classmethod
    def of_branch(cls, table: Table | None, branch: str) -> "Head":
        """Return a branch's head. A branch that does not exist yet starts from `main`."""
        if table is None:
            return cls()
        follows = branch != MAIN and table.kept_on(branch) is None
        return cls(table, table.ref(branch) or table.ref(MAIN), branch == MAIN, follows)

    @classmethod
    def at(cls, snapshot: Snapshot) -> "Head":
        """Treat a snapshot as a head, in its own schema and without later alterations."""
        return cls(snapshot.table, snapshot)

    @cached_property
    def schema(self) -> Schema | None:
        """The Iceberg schema that a commit starts from, or None for a new dataset."""
        # Another engine may have altered the table without making a snapshot.
        if self.table is not None and (self.current or self.snapshot is None):
            return self.table.raw.schema()
        if self.snapshot is None:
            return None
        return branch_schema(self.snapshot) if self.follows else self.snapshot.schema

    @property
    def schema_version(self) -> str | None:
        """The `major.minor` number of the head's schema, or None before the first commit."""
        if self.snapshot is None or self.schema is None:
            return None
        return version_after_alteration(
            self.snapshot.schema_version, self.snapshot.schema, self.schema
        )

    @cached_property
    def columns(self) -> list[Column]:
        """The columns of the head's schema, with their labels, types and default values."""
        if self.table is None or (schema := self.schema) is None:
            return []
        found = self.snapshot.columns_in(schema) if self.snapshot else columns_of(schema, (), False)
        return [
            replace(column, foreign=self.table.is_foreign, default=field.write_default)
            for column, field in zip(found, schema.fields, strict=True)
        ]

    @cached_property
    def identifier_ids(self) -> list[int]:
        """The ids of the table's identifier fields, or none if the head lacks one of them."""
        ids = self.table.raw.schema().identifier_field_ids if self.table else []
        return ids if ids and self.schema and index_by_id(self.schema).keys() >= set(ids) else []

    @property
    def identifier_key(self) -> tuple[str, ...]:
        """The key that the table's identifier fields make, or none if one of them is nested."""
        names = {column.field_id: column.name for column in self.columns}
        whole = names.keys() >= set(self.identifier_ids)
        return tuple(names[number] for number in self.identifier_ids) if whole else ()

    @cached_property
    def rules(self) -> DatasetConfig:
        """The dataset's remembered configuration, under the present names of its columns.

        The table's own identifier fields, codec and partitioning override what was remembered.
        """
        if self.table is None or self.schema is None:
            return DatasetConfig()
        source = self._rules_source
        metadata = source.nearest_commit_metadata if source else None
        rules = metadata.rules if metadata else DatasetConfig()
        if source and "trim_text" not in rules.model_fields_set:
            rules = rules.model_copy(update={"trim_text": _infer_trim_text(source)})
        today = {column.field_id: column.name for column in self.columns}
        renamed = (
            {c.name: today.get(c.field_id, c.name) for c in metadata.columns} if metadata else {}
        )
        raw, recovered = self.table.raw, source and source.recovered_key
        spec = raw.spec() if self.current or metadata is None else raw.specs()[metadata.spec_id]
        key = self.identifier_key or tuple(recovered or (renamed[n] for n in rules.key))
        newest_by = renamed.get(rules.newest_by or "")
        sort_columns = tuple(renamed[name] for name in rules.sort_columns)
        gone = {*key, *sort_columns, *filter(None, [newest_by])} - set(today.values())
        if gone and self._may_drop_rules_on(gone):
            key = key if gone.isdisjoint(key) else ()
            newest_by = newest_by if key and newest_by not in gone else None
            sort_columns = tuple(name for name in sort_columns if name not in gone)
        return rules.model_copy(
            update={
                "key": key,
                "compression": codec_of(self.table) or rules.compression,
                "newest_by": newest_by,
                "sort_columns": sort_columns,
                "partition_columns": describe_spec(spec, self.schema),
            }
        )

    @cached_property
    def _rules_source(self) -> Snapshot | None:
        """The snapshot whose configuration applies.

        A branch that was started at a commit whose rules are all lost has those of main.
        """
        if (tip := self.snapshot) is None:
            return None
        if (
            self.follows
            and tip.rules_lost
            and not (tip.nearest_commit_metadata or tip.recovered_key)
        ):
            return tip.table.ref(MAIN) or tip
        return tip.ruled_by or tip

    def _may_drop_rules_on(self, names: set[str]) -> bool:
        """Tell whether the rules that name these missing columns can be dropped.

        They can if they are borrowed from another commit, or are those of a replaced table.

        Where a column was merely dropped, its rule stays, so that a commit asks for another.
        """
        if (tip := self.snapshot) is None or tip.read_in or self._rules_source is not tip:
            return True
        *_, oldest = line = list(tip.ancestry())
        anew = oldest.raw.parent_snapshot_id is None and not any(made.summary for made in line)
        return anew and names.isdisjoint(oldest.schema.column_names)

    @property
    def binding_rules(self) -> DatasetConfig:
        """The configuration that a commit is checked against.

        Unlike `rules`, it raises StorageError if a commit metadata or row order file was found
        missing.
        """
        rules = self.rules
        if self.table is not None:
            self.table.refuse_unrepaired()
        return rules


def _infer_trim_text(snapshot: Snapshot) -> bool | None:
    """Infer `trim_text` for a history that does not record it.

    It is False if every commit is known and read no source but frames, and otherwise None.
    """
    for made in snapshot.ancestry():
        unknown = made.parent_expired or (made.summary and not made.commit_metadata)
        if unknown or any(source["format"] != "frame" for source in made.sources):
            return None
    return False
