"""AWS Glue as the Iceberg catalog."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from pyiceberg import exceptions
from pyiceberg.catalog.glue import GLUE_MAX_RETRIES, GlueCatalog
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.update import AddSnapshotUpdate

from odvs.errors import InputError, StorageError
from odvs.storage.catalog.config import CatalogConfig
from odvs.storage.catalog.service import (
    CatalogCommit,
    CatalogService,
    Identifier,
    is_snapshot_conflict,
)
from odvs.storage.files.file_io import USE_WAREHOUSE_IO, WarehouseIO
from odvs.storage.files.table_files import TableFiles
from odvs.storage.pyiceberg_private import GlueHooks

_RETRIES = 3
_ENTRY_FIELDS = (
    "TableType",
    "Owner",
    "Parameters",
    "StorageDescriptor",
    "Description",
    "Retention",
)


class _GlueCatalog(GlueHooks, GlueCatalog):
    """pyiceberg's Glue catalog, with a safe rename and updates that keep a table's whole entry."""

    # This is set only on a copy of the catalog that lasts for one commit.
    sent: CatalogCommit | None = None
    # The table's entry, as that commit has read it.
    entry: Any = None

    def before_loading(self, glue_table: Any) -> None:
        """Refuse a Glue table that is no Iceberg table, and keep the entry for the commit."""
        self.entry = glue_table if self.sent else None
        # pyiceberg reports some other tables as missing, and a commit would try to create them.
        if glue_table.get("Parameters", {}).get("table_type", "").lower() != "iceberg":
            raise StorageError(
                f"{glue_table['DatabaseName']}.{glue_table['Name']} in Glue is no Iceberg table.",
                "Ingest its files as a dataset of another name.",
            )

    def rename_table(self, from_identifier: Any, to_identifier: Any) -> Table:
        """Rename a table by copying its Glue entry, without losing a concurrent commit.

        Glue has no rename, and its delete takes no condition. So an update first empties the old
        entry, on condition that it is still the one that was copied.
        """
        old, new = map(self.identifier_to_database_and_table, (from_identifier, to_identifier))
        entry = self.get_entry(*old)
        self.load_entry(entry)
        fields: Any = {name: value for name, value in entry.items() if name in _ENTRY_FIELDS}
        self.create_entry(*new, fields | {"Name": new[1]})
        try:
            self.update_entry(*old, {"Name": old[1]}, entry["VersionId"])
        except (exceptions.CommitFailedException, ClientError) as error:
            if isinstance(error, ClientError) and not _is_definite_refusal(error):
                raise
            # If the old entry is empty, the update landed, and only its repeat was refused.
            if "metadata_location" in self.get_entry(*old).get("Parameters", {}):
                self.drop_table(to_identifier)
                if isinstance(error, ClientError):
                    raise
                return self.rename_table(from_identifier, to_identifier)
        self.drop_table(from_identifier)
        return self.load_table(to_identifier)

    def entry_to_send(self, table_input: Any) -> Any:
        """Merge pyiceberg's update into the table's existing Glue entry.

        An update replaces the whole entry, and pyiceberg sends only the part that it knows.
        """
        if self.sent:
            kept = {name: value for name, value in self.entry.items() if name in _ENTRY_FIELDS}
            storage = kept.get("StorageDescriptor", {}) | table_input["StorageDescriptor"]
            table_input = kept | table_input | {"StorageDescriptor": storage}
            for change in self.sent.updates:
                for name in getattr(change, "removals", ()):
                    table_input["Parameters"].pop(name, None)
        return table_input

    def before_writing_metadata(self, metadata_path: str) -> None:
        if self.sent:
            self.sent.metadata_files.append(metadata_path)


class GlueService(CatalogService):
    """An Iceberg catalog in AWS Glue."""

    def __init__(self, config: CatalogConfig) -> None:
        self._config = config

    @cached_property
    def iceberg(self) -> _GlueCatalog:
        properties = self._config.properties | USE_WAREHOUSE_IO
        try:
            # The configuration has only text, and botocore takes only a number.
            properties[GLUE_MAX_RETRIES] = int(properties.get(GLUE_MAX_RETRIES, _RETRIES))
            return _GlueCatalog(self._config.name, **properties)
        except ValueError as error:
            raise InputError(f"An option of {self._config.origin} is not valid: {error}") from None

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise StorageError(
                f"The Glue catalog failed: {error}",
                f"Check the region and keys of {self._config.origin}, and what they may do.",
            ) from error

    def pointers(self, namespace: str) -> dict[str, str]:
        with self.errors():
            pages = self.iceberg.glue.get_paginator("get_tables").paginate(DatabaseName=namespace)
            tables = {t["Name"]: t.get("Parameters", {}) for p in pages for t in p["TableList"]}
        return {name: at for name, own in tables.items() if (at := own.get("metadata_location"))}

    def files_for_new_table(self, identifier: Identifier, location: str | None) -> TableFiles:
        assert location is not None, "only a REST catalog chooses locations"
        return TableFiles(WarehouseIO(self._config.properties), location)

    def commit(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """Send a commit, which Glue takes only if the table's entry is as it was read."""
        catalog = copy.copy(self.iceberg)
        catalog.sent = sent
        with self.errors():
            try:
                return catalog.commit_table(sent.table, sent.requirements, sent.updates)
            except (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError):
                return self._response_if_landed(sent) if sent.metadata_files else None
            except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
                raise StorageError("The table or its database was dropped meanwhile.") from None
            except (BotoCoreError, ClientError) as error:
                sent.never_left = not sent.metadata_files
                sent.unanswered = not (sent.never_left or _is_definite_refusal(error))
                raise
            except ValueError as error:
                if is_snapshot_conflict(error) or "already exists" in str(error):
                    return None
                raise
            except (StorageError, OSError):
                sent.never_left = not sent.unanswered
                raise

    def _response_if_landed(self, sent: CatalogCommit) -> CommitTableResponse | None:
        """Return the response for a commit that seemed to conflict but has landed, or None.

        botocore repeats a request whose answer is lost, so the rival may be this very commit.
        """
        sent.unanswered = True
        try:
            table = self.iceberg.load_table(sent.table.name())
        except exceptions.NoSuchTableError:
            raise StorageError("The table was dropped or renamed meanwhile.") from None
        sent.unanswered = False
        known = {table.metadata_location, *(e.metadata_file for e in table.metadata.metadata_log)}
        # That log is short, so later commits may have pushed this one out. Its snapshot stays.
        added = [u.snapshot for u in sent.updates if isinstance(u, AddSnapshotUpdate)]
        stored = {(made.snapshot_id, made.manifest_list) for made in table.snapshots()}
        has_snapshot = any((made.snapshot_id, made.manifest_list) in stored for made in added)
        if known.isdisjoint(sent.metadata_files) and not has_snapshot:
            return None
        return CommitTableResponse(
            metadata=table.metadata, metadata_location=table.metadata_location
        )


def _is_definite_refusal(error: Exception) -> bool:
    """Tell whether Glue refused a request, and no earlier try of it can still take effect."""
    answer = error.response["ResponseMetadata"] if isinstance(error, ClientError) else {}
    return answer.get("HTTPStatusCode", 500) < 500 and not answer.get("RetryAttempts")
