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


class Listed(BundleModel):
    parents: tuple[Id, ...]
    # The snapshot that its parcel counts its files from.
    base: Id | None
    parcel: Sha256
    columns: str
    # The commits between it and its parents that the sender's gc had taken.
    removed: tuple[Id, ...] = ()


class Index(BundleModel):
    format: int = FORMAT
    dataset: str
    description: str | None = None
    tags: tuple[str, ...] = ()
    snapshots: dict[Id, Listed] = Field(default_factory=dict)
    branches: dict[str, Id] = Field(default_factory=dict)
    versions: dict[str, Id] = Field(default_factory=dict)
    deleted_versions: dict[str, str] = Field(default_factory=dict)
    # Where each stood when it was deleted.
    deleted_branches: dict[str, Id] = Field(default_factory=dict)
    fingerprints: dict[Id, Sha256] = Field(default_factory=dict)
    constraints: ConstraintLog = Field(default_factory=ConstraintLog)
    # The datasets here that have, or had, a foreign key to this one.
    referrers: tuple[str, ...] = ()
    majors: list[KeptMajorProperty] = Field(default_factory=list)
    # The snapshot that main moved to at each time.
    main_log: dict[Milliseconds, Id] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [*self.branches, *self.versions, *self.deleted_versions]
        if not all(map(is_name, names)) or len(set(names)) != len(names):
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


def is_name(name: str) -> bool:
    try:
        check_ref_name(name, "version")
    except InputError:
        return False
    return True
