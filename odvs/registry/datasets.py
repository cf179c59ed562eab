"""The registry's record of each dataset, as commits and tables keep it."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from odvs.columnar.types import type_name
from odvs.errors import InputError, NewerFormatError, StorageError, storage_errors
from odvs.lineage.naming import Identity
from odvs.names import quoted
from odvs.registry.constraints import Constraints, constraints_in, declarations_in
from odvs.registry.database import exists, reading, transaction
from odvs.registry.dataset_rows import forget_rows, rename_rows
from odvs.registry.entry import Entry, EntryConflictError, entry_of
from odvs.registry.records import Records, Row, source_columns
from odvs.registry.tables import datasets
from odvs.settings import Settings
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Table

__all__ = ["Entry", "Registry"]

# With its table's id, the stored name of a dropped dataset whose own name is taken again.
_ASIDE = "dropped:"
_HAS_FOREIGN_KEY = sa.cast(datasets.c.constraints, sa.Text).contains("dataset")


class Registry:
    """Its methods take stored names."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._namespace = settings.scope

    @contextmanager
    def reading(self) -> Iterator[Records]:
        with reading(self._settings) as connection:
            yield Records(connection, self._namespace)

    @contextmanager
    def writing(self) -> Iterator[Records]:
        with transaction(self._settings) as connection:
            yield Records(connection, self._namespace)

    def refuse_newer(self) -> None:
        """Before a change that the registry only follows. One that is down does not stop it."""
        try:
            self._row("")
        except NewerFormatError:
            raise
        except StorageError:
            pass

    def entry(self, name: str) -> Entry:
        row = self._row(name)
        return entry_of(row) if row else Entry()

    def indexed_key(self, table: Table) -> list[str]:
        """The key of the table's `main`, when the registry last heard of it."""
        row = self._row(table.name)
        is_same = row and row["table_id"] == str(table.raw.metadata.table_uuid)
        return list(row["row_key"] or ()) if row and is_same else []

    def entries(self) -> dict[str, Entry]:
        if not exists(self._settings):
            return {}
        with self.reading() as records:
            return {row["name"]: entry_of(row) for row in records.where(~datasets.c.hidden)}

    def constraints(self, name: str, table: Table | None) -> Constraints | None:
        """Those that a commit must keep. None if the name is an external dataset's."""
        row = self._row(name)
        if row and row["external"]:
            return None if table is None else constraints_in(table)
        if row is None or _is_of_another(row, table) or declarations_in(table) is not None:
            return constraints_in(table)
        return Constraints.model_validate(row["constraints"] or {})

    def name_of(self, entry_id: str) -> str | None:
        """None if the text is no entry's id."""
        try:
            number = uuid.UUID(entry_id)
        except ValueError:
            return None
        with self.reading() as records:
            rows = records.where(datasets.c.id == number, datasets.c.name != entry_id)
        return next((row["name"] for row in rows if not row["hidden"]), None)

    def external_at(self, identity: Identity) -> str | None:
        """The name, as it was typed, of the external dataset that has this source."""
        if not exists(self._settings):
            return None
        with self.reading() as records:
            row = records.with_identity(identity)
        return row["display_name"] if row and row["external"] else None

    def referring_to(self, name: str) -> set[str]:
        """The versioned datasets whose entries have a foreign key to a dataset."""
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
        """Note a dataset after a commit. A description or tags of None stay as they are.

        `renamed` has the new name of each column of main that the commit renamed.
        """
        edits: dict[str, Any] = {} if description is None else {"description": description}
        edits |= {} if tags is None else {"tags": list(tags)}
        names = {"display_name": table.display_name, "hidden": False}
        try:
            index = _index(table)
        except InputError as error:
            # Such as another engine's type. Callers take a StorageError alone for a warning.
            raise StorageError(error.cause) from error
        with self.writing() as records:
            known = _claim(records, table.name, index["table_id"])
            if known is None:
                first = {
                    "id": _id_for(records, table),
                    "constraints": constraints_in(table).to_dict(),
                }
                records.insert(table.name, first | names | edits | index)
                return
            if known["external"]:
                raise StorageError(
                    f"The registry has an external dataset called {quoted(table.name)}.",
                    "Delete that entry, and run odvs registry rebuild.",
                )
            edits |= _following(known, renamed) if renamed else {}
            # A writer that was overtaken must not set the index back.
            overtaken = table.sequence_number < known["sequence_number"]
            overtaken &= known["table_id"] in (None, index["table_id"])
            declared = declarations_in(table) is not None
            if _is_of_another(known, table) or (declared and not overtaken):
                edits["constraints"] = constraints_in(table).to_dict()
            records.update(known, names | ({} if overtaken else index), edits)

    def rename(self, old: str, new: str) -> None:
        """Move all that is kept under a name. Foreign keys to the dataset follow it."""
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
        """Its table is dropped. The entry is kept out of sight until `record` shows it again.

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
        """Remove what is kept for a purged table, under whichever name."""
        if exists(self._settings):
            with self.writing() as records:
                own = datasets.c.table_id == str(table.raw.metadata.table_uuid)
                for row in records.where(own, datasets.c.hidden):
                    forget_rows(records.connection, self._namespace, row["name"])

    def _row(self, name: str) -> Row | None:
        if not exists(self._settings):
            return None
        with self.reading() as records:
            return records.named(name)


def _claim(records: Records, name: str, table_id: str) -> Row | None:
    """The row for this table. A dropped table's makes way, and comes back when that does."""
    row = records.named(name)
    if row and (row["table_id"] == table_id or not _set_aside(records, row)):
        return row
    if records.named(_ASIDE + table_id) is None:
        return None
    rename_rows(records.connection, records.namespace, _ASIDE + table_id, name)
    return records.named(name)


def _set_aside(records: Records, row: Row) -> bool:
    if dropped := bool(row["hidden"] and row["table_id"]):
        rename_rows(records.connection, records.namespace, row["name"], _ASIDE + row["table_id"])
    return dropped


def _is_of_another(row: Row, table: Table | None) -> bool:
    """Whether it is left from a dropped table, whose constraints do not bind this one."""
    own = str(table.raw.metadata.table_uuid) if table else ""
    return bool(row["hidden"] and row["table_id"] != own)


def _following(row: Row, renamed: Mapping[str, str]) -> dict[str, Any]:
    """A description stays under the old name too, for the cards of earlier versions."""
    described, new_names = row["column_descriptions"] or {}, set(renamed.values())
    kept = {name: text for name, text in described.items() if name not in new_names}
    moved = {new: described[old] for old, new in renamed.items() if old in described}
    uses = ((u["term"], renamed.get(u["column"], u["column"])) for u in row["terms"] or ())
    terms = [{"term": term, "column": column} for term, column in dict.fromkeys(uses)]
    return {"column_descriptions": kept | moved, "terms": terms}


def _id_for(records: Records, table: Table) -> uuid.UUID:
    """The table's own, so that an entry which is rebuilt has the same."""
    number = table.raw.metadata.table_uuid
    taken = records.connection.execute(sa.select(datasets.c.id).where(datasets.c.id == number))
    return uuid.uuid4() if taken.first() else number


@storage_errors()
def _index(table: Table) -> dict[str, Any]:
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
