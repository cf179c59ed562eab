"""The `Tables` class, which is `store.table` in Python."""

import builtins
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from odvs.backend import Backend
from odvs.commit.transaction import TransactionOptions
from odvs.errors import InputError, storage_errors
from odvs.ingest.request import refuse_unknown
from odvs.pins.lock_file import lock_path
from odvs.results import ResultList
from odvs.storage.metadata.table import MAIN
from odvs.tables import lifecycle
from odvs.tables.alter import Alteration
from odvs.tables.commit import commit_definition
from odvs.tables.create import create
from odvs.tables.definition import Columns, define
from odvs.tables.info import describe_table, list_tables
from odvs.tables.results import Dropped, Renamed, TableCommit, TableInfo, TableSummary


class Tables:
    """The operations on whole tables: create, alter, inspect, list, rename, drop and restore."""

    def __init__(self, backend: Backend, lock: Path | None = None) -> None:
        self._backend, self._lock = backend, lock

    @storage_errors()
    def create(
        self,
        dataset: str,
        columns: Columns | None = None,
        *,
        schema_file: str | os.PathLike[str] | None = None,
        partition_by: Sequence[str] = (),
        sort_by: Sequence[str] = (),
        key: Sequence[str] | None = None,
        comment: str | None = None,
        **options: Unpack[TransactionOptions],
    ) -> TableCommit:
        """Make a dataset with no rows. `columns` is `name:type` texts, a mapping or a schema."""
        refuse_unknown(options, TransactionOptions)
        definition = define(columns, schema_file, self._backend.workspace())
        return create(
            self._backend, dataset, definition, partition_by, sort_by, key, comment, options
        )

    @storage_errors()
    def alter(
        self,
        dataset: str,
        *,
        add_columns: Columns = (),
        rename_columns: Mapping[str, str] | None = None,
        move_columns: Sequence[str] = (),
        widen_columns: Columns = (),
        drop_columns: Sequence[str] = (),
        add_partitions: Sequence[str] = (),
        drop_partitions: Sequence[str] = (),
        comment: str | None = None,
        branch: str | None = None,
        allow_breaking: bool = False,
        **options: Unpack[TransactionOptions],
    ) -> TableCommit:
        """Change columns and partitioning in one commit, and rewrite no data."""
        refuse_unknown(options, TransactionOptions)
        columns = drop_columns, rename_columns or {}, widen_columns, add_columns, move_columns
        if not (any(columns) or add_partitions or drop_partitions or comment is not None):
            raise InputError("There is nothing to alter.", "odvs table alter --help lists changes.")
        if (add_partitions or drop_partitions) and (branch or MAIN) != MAIN:
            raise InputError("Partitioning can change on main alone.", "Leave out --branch.")
        change = Alteration(drop_partitions, *columns, add_partitions, allow_breaking)
        plan_for = partial(change.plan, self._backend.workspace())
        return commit_definition(
            self._backend, dataset, "alter", branch or MAIN, comment, options, plan_for
        )

    @storage_errors()
    def info(self, revision: str) -> TableInfo:
        """Describe a revision's schema, partitioning and files, and its table's history."""
        return describe_table(self._backend, revision)

    @storage_errors()
    def list(self, *, dropped: bool = False) -> builtins.list[TableSummary]:
        """List the store's tables or, with `dropped`, the dropped ones that are still kept."""
        return ResultList(list_tables(self._backend, dropped))

    @storage_errors()
    def rename(self, dataset: str, new_name: str) -> Renamed:
        """Give a dataset another name.

        Its history, versions and description stay, and its pin in the lock file follows.
        """
        return lifecycle.rename(self._backend, dataset, new_name, lock_path(self._lock))

    @storage_errors()
    def drop(self, dataset: str, *, purge: bool = False, dry_run: bool = False) -> Dropped:
        """Set the table aside for `restore`. `purge` deletes it and its files, without asking."""
        return lifecycle.drop(self._backend, dataset, purge, dry_run)

    @storage_errors()
    def restore(self, dataset: str, new_name: str | None = None) -> Renamed:
        """Bring back a dropped table, under its former name or under `new_name`."""
        return lifecycle.restore(self._backend, dataset, new_name)
