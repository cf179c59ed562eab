"""`table alter`: changes of schema and partitioning that leave every data file as it is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from odvs.columnar.types import promotes, type_name
from odvs.columnar.workspace import Workspace
from odvs.contracts.contract import ColumnContract, Contract
from odvs.errors import InputError, RejectedError
from odvs.names import find_column, listed, quoted, require_column
from odvs.provenance import SchemaChange
from odvs.schema.dtypes import parse_dtype
from odvs.schema.evolution import schema_changes
from odvs.schema.type_names import storable_type
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.tables.commit import TablePlan
from odvs.tables.create import partition_field
from odvs.tables.definition import Columns, as_list, check_names, column_pairs, new_column

_PLACED = re.compile(r'("[^"]+"|.+?)\s+(?:(first|last)|(after|before)\s+(.+))', re.I | re.S)
_EVERY_COLUMN = "*"


@dataclass(frozen=True)
class Alteration:
    """The changes that one `table alter` asks for.

    They are made in the order of these fields, and each sees the column names that those before it
    leave.
    """

    drop_partitions: Sequence[str]
    drop_columns: Sequence[str]
    rename_columns: Mapping[str, str]
    widen_columns: Columns
    add_columns: Columns
    move_columns: Sequence[str]
    add_partitions: Sequence[str]
    allow_breaking: bool

    def plan(self, workspace: Workspace, head: Head, reader: SnapshotReader | None) -> TablePlan:
        """Work out the columns and rules after the changes, and refuse any that cannot be made."""
        old, rules = head.columns, self._without_partitions(head)
        dropped = [_find(name, old, "--drop-column") for name in as_list(self.drop_columns)]
        for column in dropped:
            # Dropping an identifier field is refused later, with the remedy that fits it.
            if column.name not in head.identifier_key:
                _refuse_needed(column, rules, reader)
        now = {column.name: column for column in old if column not in dropped}
        changes = [
            SchemaChange(change="dropped", column=column.name, old=type_name(column.type))
            for column in old
            if column in dropped
        ]
        changes += [*self._rename(now), *self._widen(now, rules)]
        columns, added = list(now.values()), []
        for name, given in column_pairs(self.add_columns):
            placed = _PLACED.fullmatch(given.strip()) if isinstance(given, str) else None
            placed = None if isinstance(given, str) and given.strip().endswith(">") else placed
            check_names([name], [column.name for column in columns])
            added.append(column := new_column(name, placed[1] if placed else given, workspace))
            columns.insert(_position(placed, columns, "--add-column"), column)
            changes.append(SchemaChange(change="added", column=name, new=type_name(column.type)))
        if (moved := self._move(columns)) != columns:
            changes.append(SchemaChange(change="reordered"))
        if not moved:
            raise InputError("A table needs a column.", "To remove it all, use odvs table drop.")
        _refuse_partition_names(head, moved)
        rules, warnings = _adapt_rules(rules, old, now, added)
        new_parts = [str(partition_field(text, moved)) for text in as_list(self.add_partitions)]
        if twice := [part for part in new_parts if part in rules.partition_columns]:
            raise InputError(f"The table is partitioned by {quoted(twice[0])} already.")
        parts = tuple(dict.fromkeys([*rules.partition_columns, *new_parts]))
        steps = [*map(str, changes)]
        steps += [f"no longer partitioned by {text}" for text in as_list(self.drop_partitions)]
        steps += [f"partitioned by {part}" for part in new_parts]
        return TablePlan(
            _with_own_labels(moved),
            rules.model_copy(update={"partition_columns": parts}),
            "Alter the table" + (": " if steps else "") + ", ".join(steps),
            changes,
            warnings,
            allow_breaking=self.allow_breaking,
        )

    def _without_partitions(self, head: Head) -> DatasetConfig:
        """Return the head's rules without the partition fields that are to be dropped."""
        names, labels = [c.name for c in head.columns], [c.label for c in head.columns]
        parts = list(head.rules.partition_columns)
        for text in as_list(self.drop_partitions):
            if (part := str(PartitionColumn.parse(text, names, labels))) not in parts:
                raise InputError(
                    f"The table is not partitioned by {quoted(text)}.",
                    f"Its partition fields are {listed(parts)}." if parts else "It has none.",
                )
            parts.remove(part)
        return head.rules.model_copy(update={"partition_columns": tuple(parts)})

    def _rename(self, now: dict[str, Column]) -> list[SchemaChange]:
        """Rename columns in `now`, which has them by their old names, and list the changes.

        All are renamed at once, so that two columns can swap names.
        """
        columns = list(now.values())
        wanted = {
            _find(old, columns, "--rename-column").name: new
            for old, new in self.rename_columns.items()
        }
        wanted = {old: new for old, new in wanted.items() if old != new}
        check_names(list(wanted.values()), now.keys() - wanted.keys())
        now.update({old: replace(now[old], name=new) for old, new in wanted.items()})
        return [SchemaChange(change="renamed", column=b, old=a, new=b) for a, b in wanted.items()]

    def _widen(self, now: dict[str, Column], rules: DatasetConfig) -> list[SchemaChange]:
        """Give columns in `now` their wider types, and list the changes.

        A change of type that would need the rows to be rewritten is refused.
        """
        changes = []
        for name, given in column_pairs(self.widen_columns):
            column, kind = _find(name, list(now.values()), "--widen-column"), storable_type(given)
            former = next(old for old, new in now.items() if new is column)
            was, wanted = type_name(column.type), type_name(kind)
            wider = replace(column, type=kind).with_logical(column.read_as.loosened(kind))
            if kind == column.type:
                # The column is stored so already, but may be read as a narrower type, such as int8.
                now[former] = wider if wider != column else column
                changes += schema_changes([column], [wider])
                continue
            if promotes(column.type, kind):
                now[former] = wider
            elif pa.types.is_null(column.type) and former not in _laid_out_by(rules, list(now)):
                # The column holds no value, so old files can read as null under a new field id.
                now[former] = replace(wider, field_id=None)
            else:
                raise RejectedError(
                    f"Column {quoted(column.name)} cannot go from {was} to {wanted} without "
                    "rewriting its rows. Iceberg widens int to long, float to double, and a "
                    "decimal to more digits of the same scale.",
                    "Ingest the data with --types and --allow-breaking, which rewrites them.",
                )
            changes.append(
                SchemaChange(change="typed", column=column.name, new=wanted)
                if pa.types.is_null(column.type)
                else SchemaChange(change="widened", column=column.name, old=was, new=wanted)
            )
        return changes

    def _move(self, columns: list[Column]) -> list[Column]:
        """Return the columns in the order that the moves, such as "a after b", leave them in."""
        for text in as_list(self.move_columns):
            if not (placed := _PLACED.fullmatch(text.strip())):
                raise InputError(
                    f"{quoted(text)} does not say where a column goes.",
                    'Write "NAME first", "NAME last", "NAME after OTHER" or "NAME before OTHER".',
                )
            column = _find(placed[1].strip('"'), columns, "--move-column")
            columns = [other for other in columns if other is not column]
            columns.insert(_position(placed, columns, "--move-column"), column)
        return columns


def _find(name: str, columns: Sequence[Column], flag: str) -> Column:
    """Look up a column by name or label. The error for an unknown one names `flag`."""
    names = [column.name for column in columns]
    return columns[names.index(require_column(name, names, [c.label for c in columns], flag))]


def _position(placed: re.Match[str] | None, columns: list[Column], flag: str) -> int:
    """Return the index that "first", "last", "after X" or "before X" means. The default is last."""
    if placed is None or placed[2]:
        return 0 if placed and placed[2].lower() == "first" else len(columns)
    return columns.index(_find(placed[4].strip('"'), columns, flag)) + (
        placed[3].lower() == "after"
    )


def _with_own_labels(columns: list[Column]) -> list[Column]:
    """Give a column its name as its label, if its old label is now another column's name.

    A renamed column otherwise goes on matching its old header.
    """
    names = {column.name for column in columns}
    return [replace(c, label=c.name) if c.label in names else c for c in columns]


def _laid_out_by(rules: DatasetConfig, names: list[str]) -> set[str]:
    """Return the names of the columns that the table is sorted or partitioned by."""
    parts = (PartitionColumn.parse(text, names, names) for text in rules.partition_columns)
    return {*rules.sort_columns, *(part.column for part in parts)}


def _refuse_needed(column: Column, rules: DatasetConfig, reader: SnapshotReader | None) -> None:
    """Refuse to drop a column that the key, `newest_by`, sorting or partitioning needs."""
    name = quoted(column.name)
    for flag, used in [
        ("--key", rules.key),
        ("--newest-by", [rules.newest_by]),
        ("--sort-columns", rules.sort_columns),
    ]:
        if column.name in used:
            raise RejectedError(
                f"Column {name} cannot be dropped: the dataset remembers it for {flag}.",
                f'First commit with odvs ingest and another {flag}, or with {flag} "".',
            )
    specs = reader.snapshot.table.raw.specs() if reader else {}
    in_use = {file.entry.data_file.spec_id for file in reader.files} if reader else set()
    if any(f.source_id == column.field_id for number in in_use for f in specs[number].fields):
        raise RejectedError(
            f"Column {name} cannot be dropped: stored files are partitioned by it.",
            "Ingest the data without it, with --allow-breaking and other --partition-columns. That "
            "rewrites those files.",
        )
    for text in rules.partition_columns:
        if text == column.name or re.fullmatch(rf"\w+\((\d+, )?{re.escape(column.name)}\)", text):
            raise RejectedError(
                f"Column {name} cannot be dropped: the table is partitioned by it.",
                f"Add --drop-partition {quoted(text)}.",
            )


def _refuse_partition_names(head: Head, columns: Sequence[Column]) -> None:
    """Refuse to give a column the name of another column's partition field, even a former one.

    Iceberg's Java library could not load such a table.
    """
    specs = head.table.raw.specs().values() if head.table else ()
    before = {(column.name, column.field_id) for column in head.columns}
    fresh = {c.name: c.field_id for c in columns if (c.name, c.field_id) not in before}
    for field in (field for spec in specs for field in spec.fields):
        if fresh.get(field.name, field.source_id) != field.source_id:
            raise InputError(
                f"{quoted(field.name)} is or was the name of a partition field, and Iceberg keeps "
                "it for that.",
                "Choose another name for the column.",
            )


def _adapt_rules(
    rules: DatasetConfig, old: Sequence[Column], now: Mapping[str, Column], added: Sequence[Column]
) -> tuple[DatasetConfig, list[str]]:
    """Adapt a dataset's rules to renamed, dropped, widened and added columns, with any warnings.

    `now` has what each surviving column became, by its old name.
    """
    names = [column.name for column in old]

    def followed(given: Sequence[str]) -> tuple[str, ...]:
        return tuple(now[name].name for name in given if name in now)

    parts = (PartitionColumn.parse(text, names, names) for text in rules.partition_columns)
    types = {now[n].name: _accepting(t, n, old, now) for n, t in rules.types.items() if n in now}
    if every := rules.types.get(_EVERY_COLUMN):
        retyped = [now[c.name] for c in old if c.name in now and now[c.name].type != c.type]
        # These columns need types of their own, since the next ingest would otherwise read them as
        # the `*` type.
        own = {
            column.name: type_name(column.type)
            for column in (*added, *retyped)
            if not parse_dtype(every).accepts(column.type)
            and parse_dtype(type_name(column.type)).read_as is not None
        }
        types = {_EVERY_COLUMN: every} | own | types
    contract, warnings = _adapt_contract(
        Contract.model_validate(rules.contract or {}), old, now, added
    )
    # Another engine may have dropped a column of the key, and the rest of it is no key.
    key = followed(rules.key) if set(rules.key) <= now.keys() else ()
    if rules.key and not key:
        warnings.append("A column of the key is gone, so the dataset no longer has a key.")
    newest = followed([rules.newest_by] if key and rules.newest_by else [])
    changed = {
        "key": key,
        "newest_by": newest[0] if newest else None,
        "sort_columns": followed(rules.sort_columns),
        "partition_columns": tuple(str(replace(p, column=now[p.column].name)) for p in parts),
        "types": types,
        "formats": {now[name].name: text for name, text in rules.formats.items() if name in now},
        "contract": contract.to_record(),
    }
    return rules.model_copy(update=changed), warnings


def _adapt_contract(
    contract: Contract, old: Sequence[Column], now: Mapping[str, Column], added: Sequence[Column]
) -> tuple[Contract, list[str]]:
    """Adapt a contract to the altered columns, with a warning for each rule dropped or added."""
    names, labels = [column.name for column in old], [column.label for column in old]
    kept, warnings = [], []
    for rule in contract.columns:
        if (name := find_column(rule.name, names, labels)) is None:
            kept.append(rule)
        elif name in now:
            dtype = rule.dtype and _accepting(rule.dtype, name, old, now)
            called = rule.name if now[name].name == name else now[name].name
            kept.append(rule.model_copy(update={"name": called, "dtype": dtype}))
        else:
            warnings.append(f"The contract's rules for {quoted(name)} go with the column.")
    for name in () if contract.allow_extra_columns else (column.name for column in added):
        if not any(find_column(rule.name, [name], [name]) for rule in kept):
            kept.append(ColumnContract(name=name))
            warnings.append(f"The contract now lists {quoted(name)}, with no rule.")
    return contract.model_copy(update={"columns": kept}), warnings


def _accepting(dtype: str, name: str, old: Sequence[Column], now: Mapping[str, Column]) -> str:
    """Return a rule's type name, or the column's new type if widening has outgrown the rule's."""
    was, kind = next(column.type for column in old if column.name == name), now[name].type
    fits = was == kind or pa.types.is_null(kind) or parse_dtype(dtype).accepts(kind)
    return dtype if fits else type_name(kind)
