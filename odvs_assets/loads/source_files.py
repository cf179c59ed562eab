"""The files of a declared source, by partition, and whether they are complete."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import odvs
from odvs.orchestration import Listed, list_files
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.declarations.patterns import SourcePattern, time_values

_MAX_WAIT_SECONDS = 600


def pattern_of(node: DatasetNode, partition: str) -> SourcePattern | None:
    """Return a partition's source: that of its listed delivery, or else the dataset's."""
    listed = {d.version: d.source for d in node.declaration.deliveries or ()}
    if partition in listed:
        return SourcePattern.of(listed[partition], node.declaration.folder)
    return node.pattern


def by_partition(store: odvs.Store, node: DatasetNode) -> dict[str | None, list[Listed]]:
    """List a dataset's source files, grouped by partition.

    Files that match the pattern but belong to no partition are under None.
    """
    groups: dict[str | None, list[Listed]] = defaultdict(list)
    for delivery in node.declaration.deliveries or ():
        pattern = SourcePattern.of(delivery.source, node.declaration.folder)
        if pattern.listable and (files := list_files(store, pattern.source({}))):
            groups[delivery.version] = files
    if node.pattern and node.pattern.listable:
        for file in list_files(store, node.pattern.source({})):
            groups[partition_of(node, file.uri)].append(file)
    return dict(groups)


def of_partition(store: odvs.Store, node: DatasetNode, partition: str) -> tuple[str, list[Listed]]:
    """Return the source to ingest for a partition, and those of its files that belong to it."""
    pattern = pattern_of(node, partition)
    assert pattern is not None, "the caller has checked that the partition has a source"
    values = {"version": partition}
    if node.calendar:
        values = time_values(node.calendar.window(partition).start, node.calendar.windows)
    if not pattern.listable:
        return pattern.source(values), []
    if pattern is not node.pattern:
        return pattern.source({}), list_files(store, pattern.source({}))
    found = list_files(store, pattern.source(values if node.calendar else {}))
    files = [file for file in found if partition_of(node, file.uri) == partition]
    if files and not node.calendar:
        values = pattern.values_in(files[0].uri) or {}
    return pattern.source(values), files


def unfinished(files: Iterable[Listed], settle_seconds: float) -> set[str]:
    """Find the URIs of the files that may still be being written.

    Those are local files that are open for writing, or changed within `settle_seconds`.
    """
    local = {f.uri: Path(f.uri.removeprefix("file://")) for f in files if f.uri.startswith("file:")}
    written = _open_for_writing({os.path.realpath(path) for path in local.values()})
    return {
        uri
        for uri, path in local.items()
        if os.path.realpath(path) in written or _age(path) < settle_seconds
    }


def wait_until_finished(files: Sequence[Listed], settle_seconds: float) -> bool:
    """Wait until none of the files is being written, and tell whether that took any waiting.

    Raises StorageError after about ten minutes.
    """
    deadline, waited = time.monotonic() + settle_seconds + _MAX_WAIT_SECONDS, False
    while busy := unfinished(files, settle_seconds):
        if time.monotonic() > deadline:
            raise odvs.StorageError(f"{min(busy)} is still being written.", "Try again later.")
        time.sleep(0.5)
        waited = True
    return waited


def missing_folder(pattern: SourcePattern | None) -> str | None:
    """Return a message if the pattern's local folder does not exist, and else None."""
    if pattern is None or not pattern.folder.startswith("file://"):
        return None
    folder = Path(pattern.folder.removeprefix("file://"))
    return None if folder.is_dir() else f"The source folder {folder} does not exist."


def partition_of(node: DatasetNode, uri: str) -> str | None:
    """Name the window or delivery that a file belongs to, or return None if there is none."""
    if (pattern := node.pattern) is None:
        return None
    if node.calendar is None:
        return pattern.delivery_of(uri)
    moment = pattern.time_of(uri)
    return node.calendar.key_of(moment) if moment else None


def _age(path: Path) -> float:
    """Measure the seconds since a file last changed. One that is gone is infinitely old."""
    try:
        # The change time, because a copy may carry the modification time of its original.
        return abs(time.time() - path.stat().st_ctime)
    except OSError:
        return float("inf")


def _open_for_writing(paths: set[str]) -> set[str]:
    """Find which of the paths some process has open for writing.

    Only Linux tells, and only of the processes that this one may look at.
    """
    found = set()
    for process in Path("/proc").glob("[0-9]*") if paths else ():
        with suppress(OSError):
            for link in (process / "fd").iterdir():
                with suppress(OSError):
                    # A link's own mode is that with which the file was opened.
                    if (target := str(link.readlink())) in paths and link.lstat().st_mode & 0o200:
                        found.add(target)
    return found
