"""A hidden branch for another engine to write on, so that its rows are checked before they land."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pyiceberg.table import update
from pyiceberg.table.refs import SnapshotRefType

from odvs.errors import StorageError
from odvs.storage.catalog.service import CatalogCommit
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata import expiry
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.write.refs import (
    CommitConflictError,
    change_refs,
    fence,
    refs_after_failure,
    refs_unmoved,
    retry_on_conflict,
    send_commit,
    set_ref,
)

# The @ makes a stage an internal ref, which no revision can name and no listing shows. The first
# number is the time at which it was made.
_STAGE_NAME = re.compile(r"stage@([0-9]+)_[0-9a-f]+")


@dataclass(frozen=True)
class StagingBranch:
    """A hidden branch, `name`, on which another engine writes before its rows are published.

    It starts at `base`, which was the tip of `branch`.
    """

    catalog: TableCatalog
    name: str
    branch: str
    base: Snapshot

    def written(self) -> Snapshot:
        """Load the snapshot that the other engine wrote on the stage, or `base` if it wrote none.

        Raises CommitConflictError if gc has removed the stage as abandoned.
        """
        table = self.catalog.load(self.base.table.name)
        tip = table.snapshots.get(table.holds.get(self.name, 0))
        # A write to a branch that is gone makes it anew, from main.
        if tip is None or self.base.id not in (tip.id, tip.raw.parent_snapshot_id):
            raise CommitConflictError
        return tip

    def publish(self, written: Snapshot) -> None:
        """Move the real branch to the written snapshot, and remove the stage.

        Raises CommitConflictError if the branch has moved since staging.
        """
        table = written.table
        if table.branches.get(self.branch) != self.base.id:
            raise CommitConflictError
        moved = set_ref(table, self.branch, SnapshotRefType.BRANCH, written.id)
        sent = self._closing_commit(table, [*fence(table), moved], self.branch)
        try:
            send_commit(self.catalog, table.name, sent)
        except StorageError as error:
            wanted = {self.branch: written.id, self.name: None}
            refs_after_failure(self.catalog, table.name, sent, wanted, error)

    def discard(self) -> None:
        """Remove the stage and its snapshot, unless it was published. gc removes the files."""
        table = self.catalog.find(self.base.table.name)
        if table is not None and (tip := table.holds.get(self.name)) is not None:
            removal = update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": [tip]})
            send_commit(
                self.catalog,
                table.name,
                self._closing_commit(table, [removal] * (tip != self.base.id)),
            )

    def _closing_commit(
        self, table: Table, updates: list[update.TableUpdate], *also: str
    ) -> CatalogCommit:
        """Build the commit that removes the stage's ref and makes `updates`.

        It asserts that the stage and the refs in `also` have not moved.
        """
        same = update.AssertTableUUID(uuid=self.base.table.raw.metadata.table_uuid)
        end = update.RemoveSnapshotRefUpdate.model_validate({"ref-name": self.name})
        return CatalogCommit(
            table.raw, (same, *refs_unmoved(table, [self.name, *also])), (end, *updates)
        )


@contextmanager
def staging(catalog: TableCatalog, branch: str, base: Snapshot) -> Iterator[StagingBranch]:
    """Create a hidden branch at `base` for a with block, and discard it unless it is published."""
    stage = StagingBranch(
        catalog, f"stage@{int(expiry.now())}_{secrets.token_hex(8)}", branch, base
    )
    change_refs(catalog, base.table, {stage.name: base})
    try:
        yield stage
    finally:
        # A stage that stays behind changes no branch, and must not hide how the work ended.
        with suppress(StorageError):
            retry_on_conflict(stage.discard)


def abandoned_stages(table: Table) -> list[str]:
    """List the hidden staging branches that are so old that their process must have died."""
    limit = expiry.now() - expiry.WAIT_SECONDS
    stages = filter(None, map(_STAGE_NAME.fullmatch, table.holds))
    return [stage[0] for stage in stages if int(stage[1]) < limit]
