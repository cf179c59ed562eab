"""The state that a commit starts from."""

from dataclasses import dataclass, replace
from functools import cached_property

from pyiceberg.schema import Schema, index_by_id

from odvs.storage.metadata.adoption import codec_of
from odvs.storage.metadata.alterations import branch_schema
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.kept_majors import after_other_engine
from odvs.storage.metadata.partitioning import describe_spec
from odvs.storage.metadata.schemas import Column, columns_of
from odvs.storage.metadata.table import MAIN, Snapshot, Table


@dataclass(frozen=True, eq=False)
class Head:
    """A new dataset has no table. A new branch starts from the snapshot of `main`."""

    table: Table | None = None
    snapshot: Snapshot | None = None
    # Whether this is the tip of `main`, whose schema and partitioning are the table's own.
    current: bool = False
    # Whether this is the tip of another branch, which follows what other engines alter.
    follows: bool = False

    @classmethod
    def of_branch(cls, table: Table | None, branch: str) -> "Head":
        if table is None:
            return cls()
        follows = branch != MAIN and table.kept_on(branch) is None
        return cls(table, table.ref(branch) or table.ref(MAIN), branch == MAIN, follows)

    @classmethod
    def at(cls, snapshot: Snapshot) -> "Head":
        return cls(snapshot.table, snapshot)

    @cached_property
    def schema(self) -> Schema | None:
        # Another engine may have altered the table without making a snapshot.
        if self.table is not None and (self.current or self.snapshot is None):
            return self.table.raw.schema()
        if self.snapshot is None:
            return None
        return branch_schema(self.snapshot) if self.follows else self.snapshot.schema

    @property
    def schema_version(self) -> str | None:
        if self.snapshot is None or self.schema is None:
            return None
        return after_other_engine(self.snapshot.schema_version, self.snapshot.schema, self.schema)

    @cached_property
    def columns(self) -> list[Column]:
        if self.table is None or (schema := self.schema) is None:
            return []
        found = self.snapshot.columns_in(schema) if self.snapshot else columns_of(schema, (), False)
        return [
            replace(column, foreign=self.table.is_foreign, default=field.write_default)
            for column, field in zip(found, schema.fields, strict=True)
        ]

    @cached_property
    def identifier_ids(self) -> list[int]:
        """The table's identifier fields, unless the head is from before one of them."""
        ids = self.table.raw.schema().identifier_field_ids if self.table else []
        return ids if ids and self.schema and index_by_id(self.schema).keys() >= set(ids) else []

    @property
    def identifier_key(self) -> tuple[str, ...]:
        """The key that the identifier fields make, if they are all whole columns."""
        names = {column.field_id: column.name for column in self.columns}
        whole = names.keys() >= set(self.identifier_ids)
        return tuple(names[number] for number in self.identifier_ids) if whole else ()

    @cached_property
    def rules(self) -> DatasetConfig:
        """The remembered rules, under what the table itself says and following renamed columns."""
        if self.table is None or self.schema is None:
            return DatasetConfig()
        giver = self._rule_giver
        record = giver.nearest_record if giver else None
        rules = record.rules if record else DatasetConfig()
        if giver and "trim_text" not in rules.model_fields_set:
            rules = rules.model_copy(update={"trim_text": _trimming_so_far(giver)})
        today = {column.field_id: column.name for column in self.columns}
        renamed = {c.name: today.get(c.field_id, c.name) for c in record.columns} if record else {}
        raw, recovered = self.table.raw, giver and giver.recovered_key
        spec = raw.spec() if self.current or record is None else raw.specs()[record.spec_id]
        key = self.identifier_key or tuple(recovered or (renamed[n] for n in rules.key))
        newest_by = renamed.get(rules.newest_by or "")
        sort_columns = tuple(renamed[name] for name in rules.sort_columns)
        gone = {*key, *sort_columns, *filter(None, [newest_by])} - set(today.values())
        if gone and self._never_had(gone):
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
    def _rule_giver(self) -> Snapshot | None:
        """A branch that was started at a commit whose rules are all lost has those of main."""
        if (tip := self.snapshot) is None:
            return None
        if self.follows and tip.rules_lost and not (tip.nearest_record or tip.recovered_key):
            return tip.table.ref(MAIN) or tip
        return tip.ruled_by or tip

    def _never_had(self, names: set[str]) -> bool:
        """Whether the rules that name these columns are borrowed, or those of a replaced table.

        Where a column was merely dropped, its rule stays, so that a commit asks for another.
        """
        if (tip := self.snapshot) is None or tip.read_in or self._rule_giver is not tip:
            return True
        *_, oldest = line = list(tip.ancestry())
        anew = oldest.raw.parent_snapshot_id is None and not any(made.summary for made in line)
        return anew and names.isdisjoint(oldest.schema.column_names)

    @property
    def binding_rules(self) -> DatasetConfig:
        """The rules for a gate. It is refused if their record is missing."""
        rules = self.rules
        if self.table is not None:
            self.table.refuse_unrepaired()
        return rules


def _trimming_so_far(snapshot: Snapshot) -> bool | None:
    """Find the rule for a history that has none. Text is as given unless a file was cleaned."""
    for made in snapshot.ancestry():
        unknown = made.parent_expired or (made.summary and not made.commit_metadata)
        if unknown or any(source["format"] != "frame" for source in made.sources):
            return None
    return False
