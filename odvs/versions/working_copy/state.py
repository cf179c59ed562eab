"""The state file, which says what each tracked file is a copy of."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError, StorageError
from odvs.io.files import atomic_write, lock_folder, reporting_write_errors
from odvs.names import quoted
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.table import Snapshot
from odvs.versions.user_files import Location, file_path

NAME = ".odvs-checkouts.json"
FORMAT = 1


class CheckoutEntry(Result):
    """The state file's record of which commit a tracked file is a copy of.

    While the file has this SHA-256, it holds the rows of the snapshot.
    """

    dataset: str
    branch: str | None
    snapshot_id: SnapshotId
    sha256: str
    # Whether another program wrote those bytes.
    resaved: bool = False


class _State(Result):
    """The content of the state file: the entry of each tracked file, by its relative path."""

    format: int = FORMAT
    files: dict[str, CheckoutEntry]


@dataclass(frozen=True)
class TrackedFile:
    """A working copy's path, with its entry in the state file."""

    path: Path
    entry: CheckoutEntry
    # The folder of its state file.
    root: Path

    @property
    def name(self) -> str:
        """The file's path from the working folder, for messages."""
        return relative_name(self.path)

    def base(self, backend: Backend) -> Snapshot:
        """Load the commit that the file's edits are measured from."""
        table = backend.catalog.load(self.entry.dataset)
        if (snapshot := table.snapshots.get(self.entry.snapshot_id)) is None:
            raise NotFoundError(
                f"{self.name} was checked out from snapshot {self.entry.snapshot_id}, which "
                f"{quoted(table.display_name)} does not have: odvs gc has removed it, or this is "
                "another ODVS home. So its edits cannot be told from other people's.",
                f"Move the file aside and check it out again. odvs diff {table.name} with the old "
                "file then shows what to carry over.",
            )
        return snapshot


def relative_name(path: Path) -> str:
    """Spell a path relative to the working folder, for messages."""
    return os.path.relpath(path)


def working_root() -> Path:
    """Find the nearest folder with a state file, from the working folder up.

    If there is none, it is the working folder.
    """
    return next(_roots(Path.cwd()), Path.cwd())


def tracked_files() -> list[TrackedFile]:
    """List the working copies in the nearest state file."""
    return _tracked_in(working_root())


def find_tracked(given: Location) -> TrackedFile | None:
    """Look a file up in the nearest state file and those above the file. None if untracked."""
    path = file_path(given)
    roots = dict.fromkeys([working_root(), *_roots(path.parent)])
    return next((file for root in roots for file in _tracked_in(root) if file.path == path), None)


def require_tracked(given: Location) -> TrackedFile:
    """Look up a tracked file, and raise InputError if it is not tracked."""
    if (tracked := find_tracked(given)) is None:
        raise InputError(
            f"{os.fspath(given)} is not a tracked file.",
            "odvs checkout makes one, and odvs status lists them.",
        )
    return tracked


def save_entry(
    root: Path, path: Path, entry: CheckoutEntry | None, along: Callable[[], None] = lambda: None
) -> None:
    """Set the entry of a tracked file in the state file, or with None forget the file.

    `along` runs once the new state is written, just before it takes the old one's place.
    """
    state = root / NAME
    with reporting_write_errors(state), lock_folder(root), atomic_write(state) as file:
        files = {name: e for name, e in _load(root).items() if _place(root, name) != path}
        files |= {} if entry is None else {Path(os.path.relpath(path, root)).as_posix(): entry}
        content = _State(files=dict(sorted(files.items()))).to_dict()
        file.write(f"{json.dumps(content, indent=2)}\n".encode())
        file.flush()
        along()


def _roots(folder: Path) -> Iterator[Path]:
    """Yield the folders that have a state file, from this one up."""
    return (each for each in (folder, *folder.parents) if os.path.isfile(each / NAME))  # noqa: PTH113


def _tracked_in(root: Path) -> list[TrackedFile]:
    """List the working copies in one folder's state file."""
    return [TrackedFile(_place(root, name), entry, root) for name, entry in _load(root).items()]


def _place(root: Path, name: str) -> Path:
    """Resolve a name in a folder's state file to the file's real path."""
    return Path(os.path.realpath(root / name))


def _load(root: Path) -> dict[str, CheckoutEntry]:
    """Read the entries of a folder's state file, and refuse a damaged or newer one."""
    try:
        content = json.loads((root / NAME).read_bytes())
        if content["format"] > FORMAT:
            raise StorageError(
                f"{root / NAME} has format {content['format']}; this release reads up to {FORMAT}.",
                "Upgrade ODVS. Nothing was changed.",
            )
        files = _State.model_validate(content).files
        if any("\0" in name for name in files):
            raise ValueError
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, KeyError, ValidationError) as error:
        raise StorageError(
            f"{root / NAME}, which lists the tracked files, is damaged.",
            "Remove it and check the files out again, under other names if they have edits.",
        ) from error
    return files
