"""Bringing chosen snapshots from a remote into a table, all or nothing."""

import os
import re
import secrets
import shutil
from collections.abc import Collection
from contextlib import suppress

from odvs.backend import Backend
from odvs.errors import CommitOutcomeUnknownError, InputError, NotFoundError, StorageError
from odvs.names import quoted
from odvs.remotes.graph import CommitGraph, require_same_columns
from odvs.remotes.index import RemoteIndex
from odvs.remotes.store import RemoteStore
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.expiry import REMOVED, format_ids
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import plan_steps
from odvs.storage.replication.commit import RefChanges, commit_fetched
from odvs.storage.replication.download import Downloader
from odvs.storage.replication.parents import shallow_property, shallow_snapshots
from odvs.storage.replication.unpack import Unpacker
from odvs.storage.write.refs import fast_forward_property
from odvs.versions.fingerprint import fingerprint_property, known_fingerprints


class Receiver:
    """The downloader of one dataset's snapshots from a remote into its local table.

    It lasts for all attempts at one fetch.
    """

    def __init__(self, backend: Backend, uri: str, name: str) -> None:
        self._backend, self._name = backend, name
        self.remote_store = RemoteStore(backend.settings, uri, name)
        self._cache = backend.settings.home / "cache" / "remotes" / self.remote_store.folder
        # This file holds the suffix of the name of the folder that a clone is filling.
        self._suffix_file = self._cache / "folder"

    def load(self) -> tuple[Table | None, RemoteIndex]:
        """Load the local table, if there is one, and the remote's index of the dataset.

        Raises NotFoundError if the remote does not have the dataset.
        """
        # The table is loaded first, since an older index would set REMOTE/BRANCH back.
        table = self._backend.catalog.find_stored(self._name)
        index, _ = self.remote_store.read_index()
        if index is None or not index.snapshots:
            raise NotFoundError(
                f"The remote {self.remote_store.uri} has no dataset {quoted(self._name)}.",
                "Check the name and odvs remote list, or push it from where it is.",
            )
        require_same_columns(table, index)
        return table, index

    def receive(
        self,
        table: Table | None,
        index: RemoteIndex,
        graph: CommitGraph,
        wanted: Collection[int],
        changes: RefChanges,
    ) -> Table:
        """Download the `wanted` snapshots, and commit them atomically together with `changes`.

        The table must have none of them yet. If `table` is None, it is created.
        """
        if table is not None and wanted and table.raw.metadata.format_version != 2:
            raise InputError(
                f"Dataset {quoted(table.display_name)} is no Iceberg version 2 table here.",
                "Upgrade it with the engine that made it, or pull into another home.",
            )
        present = table.snapshots.keys() if table else set[int]()
        downloader = Downloader(
            table.files if table else self._new_folder(), self.remote_store, self._cache
        )
        unpacker = Unpacker(self._name, table, downloader)
        try:
            with self.remote_store.reading():
                needed = _bases(index, wanted, present)
                bundles = {b.id: b for b in self.remote_store.bundles(index, needed)}
                steps = plan_steps(graph.oldest_first(wanted), present, bundles.__getitem__)
                total = sum(file.size for step in steps for file, _ in step.added.values())
                with self._backend.workspace().track("Receiving", total) as advance:
                    for step in steps:
                        unpacker.add(step, advance)
        except BaseException:
            unpacker.discard()
            raise
        changes.properties |= _snapshot_properties(table, index, wanted)
        # From here on the folder may be a table's, and must not be given to another.
        self._forget_folder()
        try:
            landed = commit_fetched(
                self._backend.catalog, self._name, index.dataset, table, unpacker, changes
            )
        except StorageError as error:
            if table is None and not isinstance(error, CommitOutcomeUnknownError):
                self._remember_folder(downloader.files.location.rpartition("-")[2])
            raise
        shutil.rmtree(self._cache, ignore_errors=True)
        return landed

    def move(self, table: Table, branch: str, snapshot_id: int) -> Table:
        """Move or create a local branch at a snapshot that has been fetched."""
        unpacker = Unpacker(
            self._name, table, Downloader(table.files, self.remote_store, self._cache)
        )
        changes, was = RefChanges({branch: snapshot_id}), table.branches.get(branch)
        if was not in (None, table.snapshots[snapshot_id].raw.parent_snapshot_id):
            changes.properties[fast_forward_property(branch, snapshot_id)] = str(was)
        self._backend.read_log.fast_forwards.add((branch, snapshot_id))
        return commit_fetched(
            self._backend.catalog, self._name, table.display_name, table, unpacker, changes
        )

    def _new_folder(self) -> TableFiles:
        """Choose the folder of a new clone: the one that an interrupted clone began, if any."""
        suffix = ""
        with suppress(OSError):
            # A suffix file that cannot be removed would give the folder to a second table.
            if os.access(self._cache, os.W_OK):
                suffix = self._suffix_file.read_bytes().decode(errors="replace")
        if not re.fullmatch("[0-9a-f]{8}", suffix):
            self._remember_folder(suffix := secrets.token_hex(4))
        return self._backend.catalog.files_for_new_table(self._name, suffix)

    def _remember_folder(self, suffix: str) -> None:
        """Remember which folder a clone is filling, so that it can resume.

        A failure is ignored, since an interrupted clone then only starts again.
        """
        with suppress(OSError):
            self._cache.mkdir(parents=True, exist_ok=True)
            self._suffix_file.write_text(suffix)

    def _forget_folder(self) -> None:
        """Forget which folder a clone was filling, so that no other table is given it."""
        if os.access(self._cache, os.W_OK) and self._suffix_file.is_file():
            self._suffix_file.unlink(missing_ok=True)


def _bases(index: RemoteIndex, wanted: Collection[int], present: Collection[int]) -> set[int]:
    """Find the snapshots whose bundles are needed to list the files of `wanted`."""
    found: set[int] = set()
    for number in wanted:
        base: int | None = number
        while base is not None and base not in present and base not in found:
            found.add(base)
            base = index.snapshots[base].base
    return found


def _snapshot_properties(
    table: Table | None, index: RemoteIndex, wanted: Collection[int]
) -> dict[str, str | None]:
    """Return the table properties that a fetch sets about its snapshots.

    They say which still lack a parent or follow a gap, and give the fingerprints that are new here.
    """
    present, marked = (
        {*wanted, *(table.snapshots if table else ())},
        shallow_snapshots(table) if table else set(),
    )
    properties: dict[str, str | None] = {shallow_property(n): None for n in marked - present}
    for number in {*wanted, *marked} & present & index.snapshots.keys():
        whole = present.issuperset(index.snapshots[number].parents)
        properties[shallow_property(number)] = None if whole else "true"
    gaps = ((number, index.snapshots[number].removed) for number in wanted)
    properties |= {f"{REMOVED}{number}": format_ids(gap) for number, gap in gaps if gap}
    news = (index.fingerprints.keys() & present) - known_fingerprints(table).keys()
    return properties | {fingerprint_property(n): index.fingerprints[n] for n in news}
