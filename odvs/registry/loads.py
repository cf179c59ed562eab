"""The record of which source files a declared dataset has loaded or refused.

If it is lost, the files are only tried again.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from odvs.errors import storage_errors
from odvs.registry.database import reading, transaction
from odvs.registry.tables import loads, receipts
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog

# `suspect` is one of several files that were refused together.
State = Literal["loaded", "refused", "suspect"]


@dataclass(frozen=True)
class Load:
    """The outcome of the last attempt to load one file, and the stamp that the file then had."""

    stamp: str
    state: State
    # Whether the file has ever been loaded, under this stamp or another.
    taken_in: bool


class LoadedFile(BaseModel, frozen=True):
    """A source file as it was when a load read it.

    `stamp` tells one state of the file from another, and is empty if it is not known.
    """

    stamp: str = ""
    size: int | None = None
    sha256: str | None = None
    rows: int | None = None
    # The sequence number of the commit that loaded the file, and whether that commit changed
    # or deleted rows from other files.
    sequence_number: int = 0
    updated: bool = False
    # Whether the file has been seen to be missing. A later file of its name is then no correction
    # of it.
    gone: bool = False


class Receipt(BaseModel, frozen=True):
    """The record of the files that a partition was last loaded from.

    A load that changes no row leaves no other trace.
    """

    # The sequence number of the last load's commit.
    sequence_number: int = 0
    # The sequence number of the last load that read all the files, and the number of rows that the
    # partition then had.
    verified: int = 0
    rows: int | None = None
    source: str = ""
    # Whether a run was given that source in place of the declared one.
    overridden: bool = False
    files: dict[str, LoadedFile] = {}


class Loads:
    """The registry's record of one dataset's loaded files and of its partitions' receipts."""

    def __init__(self, settings: Settings, catalog: TableCatalog, name: str) -> None:
        self._settings, self._catalog, self._name = settings, catalog, name
        self._names = {"namespace": settings.scope, "dataset": name}

    @storage_errors()
    def read(self) -> dict[str, Load]:
        """Read the outcome of each file's last load, by URI.

        What went into an earlier table of this name does not count as loaded.
        """
        table = self._table_id()
        with reading(self._settings) as connection:
            rows = connection.execute(loads.select().filter_by(**self._names)).all()
        return {
            row.uri: Load(row.stamp, row.state, table is not None and row.table_id == table)
            for row in rows
            if row.state != "loaded" or row.table_id == table
        }

    @storage_errors()
    def record(self, stamps: Mapping[str, str], state: State) -> None:
        """Record that files are now in this state. `stamps` has each file's stamp by its URI."""
        facts = {"state": state} | ({"table_id": self._table_id()} if state == "loaded" else {})
        with transaction(self._settings) as connection:
            for uri, stamp in stamps.items():
                update = sa.update(loads).filter_by(**self._names, uri=uri)
                if not connection.execute(update.values(stamp=stamp, **facts)).rowcount:
                    connection.execute(
                        loads.insert().values(uri=uri, stamp=stamp, **facts, **self._names)
                    )

    @storage_errors()
    def receipts(self) -> dict[str, Receipt]:
        """Read the receipt of each partition of the table that has this name now."""
        own = receipts.select().filter_by(**self._names, table_id=self._table_id())
        with reading(self._settings) as connection:
            rows = connection.execute(own).all()
        return {row.partition_key: Receipt.model_validate(row.receipt) for row in rows}

    @storage_errors()
    def record_receipts(self, by_partition: Mapping[str, Receipt]) -> None:
        """Replace the receipts of these partitions. Nothing is stored if there is no table."""
        table = self._table_id()
        with transaction(self._settings) as connection:
            for partition, receipt in by_partition.items() if table else ():
                key = self._names | {"partition_key": partition}
                connection.execute(receipts.delete().filter_by(**key))
                row = key | {"table_id": table, "receipt": receipt.model_dump()}
                connection.execute(receipts.insert().values(row))

    def _table_id(self) -> str | None:
        """Return the UUID of the table that has the dataset's name now, if there is one."""
        table = self._catalog.find(self._name)
        return str(table.raw.metadata.table_uuid) if table else None
