"""`Registry`, through which commits and table operations read and update datasets' entries."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from odvs.columnar.types import type_name
from odvs.errors import InputError, NewerFormatError, StorageError, storage_errors
from odvs.lineage.naming import Identity
from odvs.names import quoted
from odvs.registry.constraints import Constraints, constraint_log_in, constraints_in
from odvs.registry.database import exists, reading, transaction
from odvs.registry.dataset_rows import forget_rows, rename_rows
from odvs.registry.entry import Entry, EntryConflictError, entry_of
from odvs.registry.records import EntryRows, Row, source_columns
from odvs.registry.tables import datasets
from odvs.settings import Settings
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Table

__all__ = ["Entry", "Registry"]

# When a dropped dataset's name is taken again, its rows move to this prefix and its table's id.
_SET_ASIDE_PREFIX = "dropped:"
_HAS_FOREIGN_KEY = sa.cast(datasets.c.constraints, sa.Text).contains("dataset")


class Registry:
    """The registry as the rest of the library uses it, to keep entries in step with tables.

    Its methods take stored names. Users have `odvs.catalog.Catalog` instead.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._namespace = settings.scope

    @contextmanager
    def reading(self) -> Iterator[EntryRows]:
        """Open a consistent view of the entries, for reading."""
        with reading(self._settings) as connection:
            yield EntryRows(connection, self._namespace)

    @contextmanager
    def writing(self) -> Iterator[EntryRows]:
        """Open a write transaction on the entries, which holds the registry's lock."""
        with transaction(self._settings) as connection:
            yield EntryRows(connection, self._namespace)

    def refuse_newer(self) -> None:
        """Raise NewerFormatError if a later release wrote the registry.

        Call it before a change that the registry only follows. A registry that is down raises
        nothing, since it does not stop such a change.
        """
        try:
            self._row("")
        except NewerFormatError:
            raise
        except StorageError:
            pass

    def entry(self, name: str) -> Entry:
        """Return a dataset's entry, even a hidden one, or an empty `Entry` if it has none."""
        row = self._row(name)
        return entry_of(row) if row else Entry()

    def indexed_key(self, table: Table) -> list[str]:
        """Return the key columns that the registry last recorded for the table's main branch."""
        row = self._row(table.name)
        is_same = row and row["table_id"] == str(table.raw.metadata.table_uuid)
        return list(row["row_key"] or ()) if row and is_same else []

    def entries(self) -> dict[str, Entry]:
        """Return all the entries that are not hidden, by stored name."""
        if not exists(self._settings):
            return {}
        with self.reading() as records:
            return {row["name"]: entry_of(row) for row in records.where(~datasets.c.hidden)}

    def constraints(self, name: str, table: Table | None) -> Constraints | None:
        """Return the constraints that a commit to a dataset must satisfy.

        These are its keys, foreign keys and SQL checks. They come from the table's properties or,
        for a table in format 1, from its registry entry. Returns None for an external dataset that
        has no table.
        """
        row = self._row(name)
        if row and row["external"]:
            return None if table is None else constraints_in(table)
        if row is None or _is_of_dropped_table(row, table) or constraint_log_in(table) is not None:
            return constraints_in(table)
        return Constraints.model_validate(row["constraints"] or {})

    def name_of(self, entry_id: str) -> str | None:
        """Return the stored name of the entry that has this id, or None if there is none."""
        try:
            number = uuid.UUID(entry_id)
        except ValueError:
            return None
        with self.reading() as records:
            rows = records.where(datasets.c.id == number, datasets.c.name != entry_id)
        return next((row["name"] for row in rows if not row["hidden"]), None)

    def external_name_of(self, identity: Identity) -> str | None:
        """Return the display name of the external dataset that has this source, if any."""
        if not exists(self._settings):
            return None
        with self.reading() as records:
            row = records.with_identity(identity)
        return row["display_name"] if row and row["external"] else None

    def referring_to(self, name: str) -> set[str]:
        """Find the versioned datasets whose entries have a foreign key to this dataset."""
        if not exists(self._settings):
            return set()
        with self.reading() as records:
            rows = records.where(_HAS_FOREIGN_KEY, ~datasets.c.hidden, ~datasets.c.external)
        keys = (
            (row["name"], key) for row in rows for key in row["constraints"].get("foreign_keys", [])
        )
        return {other for other, key in keys if key["dataset"] == name}

    def record(
        self,
        table: Table,
        description: str | None,
        tags: Sequence[str] | None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        """Create or update a dataset's entry from its table, as after a commit.

        A description or tags of None stay as they are. `renamed` has the new name of each column of
        main that the commit renamed.
        """
        edits: dict[str, Any] = {} if description is None else {"description": description}
        edits |= {} if tags is None else {"tags": list(tags)}
        names = {"display_name": table.display_name, "hidden": False}
        try:
            index = _head_values(table)
        except InputError as error:
            # The table may have another engine's type. Callers turn only a StorageError into a
            # warning.
            raise StorageError(error.cause) from error
        with self.writing() as records:
            known = _claim_row(records, table.name, index["table_id"])
            if known is None:
                first = {
                    "id": _new_entry_id(records, table),
                    "constraints": constraints_in(table).to_dict(),
                }
                records.insert(table.name, first | names | edits | index)
                return
            if known["external"]:
                raise StorageError(
                    f"The registry has an external dataset called {quoted(table.name)}.",
                    "Delete that entry, and run odvs registry rebuild.",
                )
            edits |= _follow_renamed_columns(known, renamed) if renamed else {}
            # A writer that was overtaken must not set the index back.
            overtaken = table.sequence_number < known["sequence_number"]
            overtaken &= known["table_id"] in (None, index["table_id"])
            declared = constraint_log_in(table) is not None
            if _is_of_dropped_table(known, table) or (declared and not overtaken):
                edits["constraints"] = constraints_in(table).to_dict()
            records.update(known, names | ({} if overtaken else index), edits)

    def rename(self, old: str, new: str) -> None:
        """Move all that the registry holds of a dataset to a new name.

        Foreign keys to it follow.
        """
        if old == new or not exists(self._settings):
            return
        with self.writing() as records:
            if (taken := records.named(new)) and taken["external"]:
                raise EntryConflictError(
                    f"The registry has an external dataset called {quoted(new)}.",
                    "Choose another name, or delete that entry.",
                    entry_of(taken),
                )
            if taken and _set_aside(records, taken):
                taken = None
            rename_rows(records.connection, self._namespace, old, new)
            if row := records.named(new):
                records.update(row, {"display_name": taken["display_name"] if taken else new})
            for row in records.where(_HAS_FOREIGN_KEY):
                keys = row["constraints"].get("foreign_keys", [])
                if any(key["dataset"] == old for key in keys):
                    keys = [k | {"dataset": new} if k["dataset"] == old else k for k in keys]
                    changed = row["constraints"] | {"foreign_keys": keys}
                    records.update(row, {}, {"constraints": changed})

    def hide(self, name: str, restorable: bool = True) -> None:
        """Hide the entry of a dropped table, until `record` shows it again.

        If that table cannot be restored, the next one of its name gets the entry.
        """
        if exists(self._settings):
            with self.writing() as records:
                if (row := records.named(name)) and not row["external"]:
                    records.update(
                        row, {"hidden": True} | ({} if restorable else {"table_id": None})
                    )

    def forget(self, name: str) -> None:
        """Remove the dataset's rows from every table of the registry."""
        if exists(self._settings):
            with self.writing() as records:
                forget_rows(records.connection, self._namespace, name)

    def forget_table(self, table: Table) -> None:
        """Remove the hidden entry and other rows of a purged table, under whichever name."""
        if exists(self._settings):
            with self.writing() as records:
                own = datasets.c.table_id == str(table.raw.metadata.table_uuid)
                for row in records.where(own, datasets.c.hidden):
                    forget_rows(records.connection, self._namespace, row["name"])

    def _row(self, name: str) -> Row | None:
        """Read the row that has this stored name, without creating the registry."""
        if not exists(self._settings):
            return None
        with self.reading() as records:
            return records.named(name)


def _claim_row(records: EntryRows, name: str, table_id: str) -> Row | None:
    """Find the row for a table, or return None if it needs a new one.

    A dropped table's row under this name is set aside, and comes back when that table does.
    """
    row = records.named(name)
    if row and (row["table_id"] == table_id or not _set_aside(records, row)):
        return row
    if records.named(_SET_ASIDE_PREFIX + table_id) is None:
        return None
    rename_rows(records.connection, records.namespace, _SET_ASIDE_PREFIX + table_id, name)
    return records.named(name)


def _set_aside(records: EntryRows, row: Row) -> bool:
    """Move a dropped table's rows away from its name, and tell whether the row was such a one."""
    if dropped := bool(row["hidden"] and row["table_id"]):
        rename_rows(
            records.connection, records.namespace, row["name"], _SET_ASIDE_PREFIX + row["table_id"]
        )
    return dropped


def _is_of_dropped_table(row: Row, table: Table | None) -> bool:
    """Tell whether a row belongs to another, dropped table, whose constraints do not apply."""
    own = str(table.raw.metadata.table_uuid) if table else ""
    return bool(row["hidden"] and row["table_id"] != own)


def _follow_renamed_columns(row: Row, renamed: Mapping[str, str]) -> dict[str, Any]:
    """Make the edits that move an entry's descriptions and terms to its columns' new names.

    A description stays under the old name too, for the cards of earlier versions.
    """
    described, new_names = row["column_descriptions"] or {}, set(renamed.values())
    kept = {name: text for name, text in described.items() if name not in new_names}
    moved = {new: described[old] for old, new in renamed.items() if old in described}
    uses = ((u["term"], renamed.get(u["column"], u["column"])) for u in row["terms"] or ())
    terms = [{"term": term, "column": column} for term, column in dict.fromkeys(uses)]
    return {"column_descriptions": kept | moved, "terms": terms}


def _new_entry_id(records: EntryRows, table: Table) -> uuid.UUID:
    """Choose a new entry's id: its table's UUID if free, so that a rebuild gives the same."""
    number = table.raw.metadata.table_uuid
    taken = records.connection.execute(sa.select(datasets.c.id).where(datasets.c.id == number))
    return uuid.uuid4() if taken.first() else number


@storage_errors()
def _head_values(table: Table) -> dict[str, Any]:
    """Make the values of an entry's row that describe its table and the head of main."""
    head = Head.of_branch(table, MAIN)
    snapshot = head.snapshot
    summary = snapshot.raw_summary if snapshot else {}
    rows = None if int(summary.get("total-delete-files", 0)) else summary.get("total-records")
    return source_columns(table.raw.location()) | {
        "table_id": str(table.raw.metadata.table_uuid),
        "sequence_number": table.sequence_number,
        "snapshot_id": snapshot.id if snapshot else None,
        "version": next(iter(snapshot.versions), None) if snapshot else None,
        "row_count": snapshot.summary.rows if snapshot and snapshot.summary else rows and int(rows),
        "schema_version": head.schema_version,
        "size_bytes": int(summary.get("total-files-size", 0)),
        "committed_at": snapshot.time if snapshot else None,
        "row_key": list(head.binding_rules.key),
        "schema_fields": [
            {"name": c.name, "type": type_name(c.type)}
            | ({} if c.label == c.name else {"label": c.label})
            for c in head.columns
        ],
    }
