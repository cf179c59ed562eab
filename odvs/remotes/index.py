"""A remote's index of one dataset: the only thing there that changes."""

from graphlib import TopologicalSorter
from typing import Self

from pydantic import Field, model_validator

from odvs.errors import InputError
from odvs.names import check_ref_name
from odvs.registry.constraints import ConstraintLog
from odvs.storage.metadata.kept_majors import KeptMajorProperty
from odvs.storage.metadata.table import MAIN
from odvs.storage.replication.bundle import BundleModel, Id, Milliseconds, Sha256

FORMAT = 2


class IndexedSnapshot(BundleModel):
    """A snapshot's entry in a remote's index: its parents, and the SHA-256 of its bundle."""

    parents: tuple[Id, ...]
    # The snapshot against which its bundle lists the added and dropped files.
    base: Id | None
    parcel: Sha256
    columns: str
    # The commits between it and its parents that the sender's gc had taken.
    removed: tuple[Id, ...] = ()


class RemoteIndex(BundleModel):
    """The state of one dataset at a remote: its snapshots, refs, description and constraints."""

    format: int = FORMAT
    dataset: str
    description: str | None = None
    tags: tuple[str, ...] = ()
    snapshots: dict[Id, IndexedSnapshot] = Field(default_factory=dict)
    branches: dict[str, Id] = Field(default_factory=dict)
    versions: dict[str, Id] = Field(default_factory=dict)
    deleted_versions: dict[str, str] = Field(default_factory=dict)
    # The snapshot at which each branch stood when it was deleted.
    deleted_branches: dict[str, Id] = Field(default_factory=dict)
    fingerprints: dict[Id, Sha256] = Field(default_factory=dict)
    constraints: ConstraintLog = Field(default_factory=ConstraintLog)
    # The datasets here that have, or had, a foreign key to this one.
    referrers: tuple[str, ...] = ()
    majors: list[KeptMajorProperty] = Field(default_factory=list)
    # The snapshot that main moved to at each time.
    main_log: dict[Milliseconds, Id] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Refuse an index with a bad or repeated name, an unlisted snapshot, or a cycle."""
        names = [*self.branches, *self.versions, *self.deleted_versions]
        if not all(map(is_ref_name, names)) or len(set(names)) != len(names):
            raise ValueError("a name is used twice, or cannot be a name")
        if MAIN in self.versions or MAIN in self.deleted_versions:
            raise ValueError("main is not a branch")
        bases = [listed.base for listed in self.snapshots.values() if listed.base is not None]
        if not self.snapshots.keys() >= {*self.branches.values(), *self.versions.values(), *bases}:
            raise ValueError("it refers to a snapshot that it does not list")
        before = {
            n: (*listed.parents, *listed.removed, listed.base)
            for n, listed in self.snapshots.items()
        }
        TopologicalSorter(before).prepare()
        return self


def is_ref_name(name: str) -> bool:
    """Tell whether a text is a valid name for a branch or version."""
    try:
        check_ref_name(name, "version")
    except InputError:
        return False
    return True
