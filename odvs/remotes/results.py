"""What the commands on remotes take and report."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from odvs.results import Result, SnapshotId


class PullOptions(TypedDict, total=False):
    """For the merge of a branch that has diverged."""

    key: Sequence[str] | None
    resolutions: str | os.PathLike[str] | None
    conflicts: str | os.PathLike[str] | None
    prefer: Literal["ours", "theirs"] | None
    message: str | None
    author: str | None


class Remote(Result):
    name: str
    uri: str


class BranchState(Result):
    """Afterwards. `ahead` counts the commits that only the local branch has; `behind` the reverse.

    `moved` says whether this made, moved or deleted it on the receiving side. For a fetch that is
    REMOTE/BRANCH.
    """

    name: str
    local: SnapshotId | None
    remote: SnapshotId | None
    ahead: int
    behind: int
    moved: bool


class Transfer(Result):
    """`commits` and `versions` are those new to the receiver. `files` and `bytes` did move."""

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
