"""`checkout`: writing a revision to a file, and tracking that."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

from odvs.backend import Backend
from odvs.columnar.casting import cast_columns
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON
from odvs.commit.ref_names import require_ref
from odvs.errors import InputError, OdvsError, RejectedError
from odvs.io.files import write_user_file
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.read import LogicalTypes
from odvs.versions.revisions import branch_in, resolve, resolve_in
from odvs.versions.user_files import Location, sha256_of, table_path, write_table
from odvs.versions.working_copy.cells import is_nested_json
from odvs.versions.working_copy.read import headers_of
from odvs.versions.working_copy.state import (
    CheckoutEntry,
    TrackedFile,
    find_tracked,
    relative_name,
    require_tracked,
    save_entry,
    working_root,
)
from odvs.versions.working_copy.status import commits_behind, read_edits


class CheckedOut(Result):
    """The result of a checkout: the file, and the commit that it is a copy of.

    A commit of the file goes to `branch`, which has `behind` commits that the file lacks.
    """

    file: str
    dataset: str
    branch: str | None
    version: str | None
    snapshot_id: SnapshotId
    rows: int
    behind: int | None
    warnings: list[str]


class ChangedMeanwhileError(RejectedError):
    """The file was saved between the look at it and its replacement."""


def checkout(
    backend: Backend, revision: Location, output: Location | None, force: bool
) -> CheckedOut:
    """Write a revision to a file, and track the file so that its edits can be committed.

    `revision` may be a tracked file, which is then brought up to date. Only `force` overwrites
    uncommitted edits or an untracked file.
    """
    snapshot, branch, default = _resolve_target(backend, revision)
    path = table_path(default if output is None else output)
    tracked, found = find_tracked(path), sha256_of(path)
    if found is not None and not force:
        _refuse_loss(backend, path, tracked, found)
    root = tracked.root if tracked else working_root()
    resaved = tracked is not None and (tracked.entry.resaved or tracked.entry.sha256 != found)
    rows, warnings = write_copy(backend, snapshot, branch, root, path, found, resaved and not force)
    return CheckedOut(
        file=relative_name(path),
        dataset=snapshot.table.display_name,
        branch=branch,
        version=next(iter(snapshot.versions), None),
        snapshot_id=snapshot.id,
        rows=rows,
        behind=commits_behind(snapshot, branch),
        warnings=warnings,
    )


def forget(file: Location) -> None:
    """Stop tracking a working copy. The file itself stays."""
    tracked = require_tracked(file)
    save_entry(tracked.root, tracked.path, None)


def write_copy(
    backend: Backend,
    snapshot: Snapshot,
    branch: str | None,
    root: Path,
    path: Path,
    replaces: str | None,
    resaved: bool,
) -> tuple[int, list[str]]:
    """Write a snapshot to a file and record it as tracked.

    Returns the row count and warnings. `replaces` is the SHA-256 that the file must still have. A
    workbook that another program has `resaved` is first copied aside.
    """
    (rows, types), warnings = _content(backend, snapshot, path.suffix.lower()), []

    def replace_file() -> None:
        if sha256_of(path) != replaces:
            raise ChangedMeanwhileError(
                f"{relative_name(path)} was saved just now, and is left as it is."
            )
        # Formats, formulas and other sheets are someone's work too, and no commit has them.
        if resaved and replaces is not None and path.suffix.lower() == ".xlsx":
            names = (path.with_stem(f"{path.stem}-before-{number}") for number in count(1))
            shutil.copy2(path, kept := next(name for name in names if not os.path.lexists(name)))
            warnings.append(f"The workbook as it was last saved is kept as {relative_name(kept)}.")
        unfinished.close()

    # The file takes its place inside `save_entry`, once the state that describes it is written.
    with ExitStack() as unfinished:
        file = unfinished.enter_context(write_user_file(path))
        write_table(rows, file, path.suffix, types)
        file.flush()
        where = {"dataset": snapshot.table.name, "branch": branch, "snapshot_id": snapshot.id}
        save_entry(
            root, path, CheckoutEntry(**where, sha256=sha256_of(Path(file.name))), replace_file
        )
    return len(rows), warnings


def _content(backend: Backend, snapshot: Snapshot, suffix: str) -> tuple[Rows, LogicalTypes | None]:
    """Read a snapshot's rows under a working copy's headers, with logical types for Parquet."""
    workspace, headers = backend.workspace(), headers_of(snapshot.columns)
    columns = [replace(c, name=name) for c, name in zip(snapshot.columns, headers, strict=True)]
    rows = SnapshotReader(snapshot, workspace).rows().rename(headers)
    if suffix == ".parquet":
        return rows, LogicalTypes.of_version(backend, snapshot, columns).for_parquet()
    as_json = {column.name: JSON for column in columns if is_nested_json(column)}
    return cast_columns(rows, as_json, workspace), None


def _resolve_target(backend: Backend, revision: Location) -> tuple[Snapshot, str | None, Location]:
    """Resolve a checkout's argument to a snapshot, the branch for its edits and a default file."""
    may_be_file = isinstance(revision, os.PathLike) or (
        isinstance(revision, str) and Path(revision).suffix and not os.path.isdir(revision)  # noqa: PTH112
    )
    if may_be_file and (file := find_tracked(revision)):
        table, branch = backend.catalog.load(file.entry.dataset), file.entry.branch
        return (
            require_ref(table, branch, "branch") if branch else file.base(backend),
            branch,
            file.path,
        )
    if not isinstance(revision, str):
        raise InputError(f"{revision} is neither a revision nor a tracked file.")
    snapshot = resolve(backend.catalog, revision)
    table, branch = snapshot.table, branch_in(snapshot.table, revision)
    on_branch = branch in table.branches and snapshot.id in resolve_in(table, branch).reachable()
    return snapshot, branch if on_branch else None, f"{table.name}.csv"


def _refuse_loss(backend: Backend, path: Path, tracked: TrackedFile | None, sha256: str) -> None:
    """Refuse to overwrite a file that is untracked, or has edits that are not committed."""
    name = relative_name(path)
    if tracked is None:
        raise RejectedError(
            f"{name} exists, and ODVS does not track it.",
            "Name another file with --output, or pass --force to overwrite it.",
        )
    try:
        edited = bool(read_edits(backend, tracked, sha256, may_retype=True))
    except OdvsError:
        edited = True
    if edited:
        raise RejectedError(
            f"{name} has edits that are not committed.",
            "Commit them, name another file with --output, or pass --force to discard them.",
        )
