"""What the commands on remotes take and report."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from odvs.results import Result, SnapshotId


class PullOptions(TypedDict, total=False):
    """The options for the merge that a pull makes when a branch has diverged."""

    key: Sequence[str] | None
    resolutions: str | os.PathLike[str] | None
    conflicts: str | os.PathLike[str] | None
    prefer: Literal["ours", "theirs"] | None
    message: str | None
    author: str | None
    allow_large_change: bool


class Remote(Result):
    """A named folder or S3 prefix through which stores exchange commits."""

    name: str
    uri: str


class BranchState(Result):
    """How a local branch compares with the remote's after a push, fetch or pull.

    `ahead` counts the commits that only the local branch has, and `behind` the reverse. `moved`
    says whether the command made, moved or deleted the branch on the receiving side. For a fetch,
    that is REMOTE/BRANCH.
    """

    name: str
    local: SnapshotId | None
    remote: SnapshotId | None
    ahead: int
    behind: int
    moved: bool


class Transfer(Result):
    """The report of a push, fetch or pull.

    `commits` and `versions` are those that are new to the receiver. `files` and `bytes` count what
    was really transferred.
    """

    dataset: str
    remote: str
    uri: str
    commits: int
    versions: list[str]
    branches: list[BranchState]
    files: int
    bytes: int
    # The report of the merge, if a pull made one.
    merge: dict[str, Any] | None = None
    warnings: list[str]
