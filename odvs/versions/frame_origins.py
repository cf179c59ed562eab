"""Remembering which commits a frame was read from, so that its commit undoes no later work.

A pandas frame passes its origin on to the frames that are made from it.
"""

import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeVar

from odvs.columnar.metadata import ORIGIN_ATTRIBUTE
from odvs.read_log import ReadEvent, ReadKind, ReadLog
from odvs.storage.metadata.table import Snapshot

if TYPE_CHECKING:
    from odvs.versions.merge.sides import MergeSide

Frame = TypeVar("Frame")


@dataclass(frozen=True)
class EditBase:
    """The state of a dataset that a frame's edits are measured from."""

    snapshot: Snapshot
    # The frame as it was last merged, since no snapshot has just those rows.
    merged: "MergeSide | None" = None


class FrameOrigin(str):
    """The commits that a frame was read from and committed as.

    A pandas frame keeps it in `attrs`. To JSON and to pickle it is an empty string, so a saved
    frame says nothing about the store.
    """

    __slots__ = ("commits", "read_log")
    # Shared by all the frames that come from one read.
    read_log: ReadLog
    # By dataset and branch: the last commit of this very frame, or of one that it was made from,
    # and the base of its later edits.
    commits: Mapping[tuple[str, str], tuple[int, EditBase]]

    @classmethod
    def of(cls, read: Sequence[ReadEvent] = ()) -> Self:
        """Make the origin of a frame that was read from these heads."""
        origin = cls()
        origin.read_log, origin.commits = ReadLog(), {}
        origin.read_log.add(read, ReadKind.READ)
        return origin

    def committed(self, branch: str, commit: int, base: EditBase) -> "FrameOrigin":
        """Make the origin that a frame has after a commit. Its siblings keep this one."""
        origin = FrameOrigin()
        origin.read_log = self.read_log
        origin.commits = {**self.commits, (base.snapshot.table.name, branch): (commit, base)}
        return origin

    def __eq__(self, other: object) -> bool:
        # When pandas combines frames, it keeps their `attrs` only if those are equal.
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[()]]:
        return str, ()


# By the id of each Arrow table, version or query that was handed out, for as long as it lives.
_ORIGINS: dict[int, FrameOrigin] = {}


def with_origin(frame: Frame, reads: Sequence[ReadEvent]) -> Frame:
    """Mark a frame with the heads that it was read from, and return it.

    Its commit is then checked against those, whatever the store reads later.
    """
    if not set_pandas_origin(frame, origin := FrameOrigin.of(reads)):
        _ORIGINS[id(frame)] = origin
        weakref.finalize(frame, _ORIGINS.pop, id(frame), None)
    return frame


def set_pandas_origin(frame: Any, origin: FrameOrigin) -> bool:
    """Give a pandas frame its origin. Returns False for anything else."""
    if is_pandas := _is_pandas(frame):
        frame.attrs[ORIGIN_ATTRIBUTE] = origin
    return is_pandas


def origin_of(frame: Any) -> FrameOrigin:
    """Find a frame's origin, or make one that knows of no read."""
    found = frame.attrs.get(ORIGIN_ATTRIBUTE) if _is_pandas(frame) else _ORIGINS.get(id(frame))
    return found if isinstance(found, FrameOrigin) else FrameOrigin.of()


def _is_pandas(frame: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(frame, pandas.DataFrame)
