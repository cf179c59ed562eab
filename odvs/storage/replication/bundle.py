"""Snapshot bundles: the form in which a remote keeps a snapshot, and the names of its files.

A file that had to be rewritten on arrival has other bytes than its original, so it gets a mark in
its name and never takes the original's place. docs/reference/remotes.md has the format.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, Protocol, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator
from pyiceberg.manifest import DataFile
from pyiceberg.typedef import Record as Partition

from odvs.storage.metadata.commit_metadata import CommitMetadata, SnapshotSummary

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Id = Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]
# A time since 1970, up to the end of the year 9999.
Milliseconds = Annotated[int, Field(ge=0, le=253_402_300_799_999)]
_Count = Annotated[int, Field(ge=0, lt=1 << 63)]
# One part of a path. It must not lead out of a folder, or pass for part of a URL.
_PART = r"[A-Za-z0-9_=+-][A-Za-z0-9_=+.-]{0,159}"
DATA_NAME = rf"^data/(?:{_PART}/){{0,4}}{_PART}\.parquet$"
_Name = Annotated[str, Field(pattern=DATA_NAME)]
LAYER_NAME = rf"^metadata/{_PART}-order\.parquet$"
_LAYER = TypeAdapter[tuple[str, str]](tuple[Annotated[str, Field(pattern=LAYER_NAME)], Sha256])
_TOMBSTONES = TypeAdapter[tuple[str, str]](
    tuple[Annotated[str, Field(pattern=rf"^metadata/{_PART}-tombstones\.parquet$")], Sha256]
)
# A partition value: JSON's own, or a kind and its text.
_PartitionValue = bool | int | str | None | tuple[Literal["bytes", "decimal", "float", "uuid"], str]
_DECODERS: dict[str, Any] = {
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "float": float.fromhex,
    "uuid": UUID,
}
# The maps of a manifest entry that go by field id.
COUNTS = ("column_sizes", "value_counts", "null_value_counts", "nan_value_counts")
BOUNDS = ("lower_bounds", "upper_bounds")
_MARKED = re.compile(r"(.*?)(?:\.v[0-9a-f]{16})?((?:-deletes|-order|-tombstones)?(?:\.\w+)?)", re.S)


class BundleModel(BaseModel):
    """The base of the JSON documents at a remote. They are immutable, and spell bytes in hex."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")


class BundleFile(BundleModel):
    """A data or delete file in a snapshot bundle, with the facts of its manifest entry.

    Its ids, and those within the file, are the sender's.
    """

    name: _Name
    sha256: Sha256
    size: _Count
    rows: _Count
    deletes: bool
    spec_id: int
    sort_order_id: int | None
    partition: tuple[_PartitionValue, ...]
    counts: dict[str, dict[int, _Count]]
    bounds: dict[str, dict[int, bytes]]
    split_offsets: list[_Count] | None

    @classmethod
    def of(cls, file: DataFile, name: str, digest: str, size: int) -> "BundleFile":
        """Describe a manifest's file for a bundle, under its common name and its SHA-256."""
        # The statistics of a delete file are about paths, which differ at the receiver.
        counts, bounds = (
            {} if file.content else {kind: dict(getattr(file, kind) or {}) for kind in kinds}
            for kinds in (COUNTS, BOUNDS)
        )
        return cls(
            name=name,
            sha256=digest,
            size=size,
            rows=file.record_count,
            deletes=bool(file.content),
            spec_id=file.spec_id,
            sort_order_id=file.sort_order_id,
            partition=tuple(
                _encode_partition_value(file.partition[at]) for at in range(len(file.partition))
            ),
            counts=counts,
            bounds=bounds,
            split_offsets=file.split_offsets,
        )

    @property
    def partition_values(self) -> Partition:
        """The file's partition values, decoded into the record that pyiceberg takes."""
        values = (_DECODERS[v[0]](v[1]) if isinstance(v, tuple) else v for v in self.partition)
        return Partition(*values)


class BundleParents(BundleModel):
    """The parents of a bundled snapshot.

    Where gc has removed one, the nearest ancestors that are left stand for it.
    """

    parent: Id | None
    merged: tuple[Id, ...]
    relinked: bool

    @property
    def parents(self) -> tuple[int, ...]:
        """The ids of all the parents: the first parent, and then the merged ones."""
        return self.merged if self.parent is None else (self.parent, *self.merged)


class SnapshotBundle(BundleModel):
    """The description of one snapshot at a remote, from which another table can rebuild it.

    Its files, in order, are those of snapshot `base` without `dropped`, and then `added`.
    """

    id: Id
    links: BundleParents
    time: Milliseconds
    operation: Literal["append", "overwrite", "replace", "delete"]
    summary: dict[str, str]
    # None for a snapshot that another engine made.
    record: CommitMetadata | None
    # The SHA-256 of the sender's layout document. The schema id and table location are its too.
    shapes: Sha256
    schema_id: int
    location: str
    base: Id | None
    dropped: tuple[_Name, ...]
    added: tuple[BundleFile, ...]
    listing: Sha256

    @model_validator(mode="after")
    def _check_metadata(self) -> Self:
        """Refuse a bundle with a malformed summary, or with a sidecar's path or hash wrong."""
        if self.record is not None:
            SnapshotSummary.from_summary(self.summary)
            for layer in self.record.order:
                _LAYER.validate_python((layer.path, layer.sha256))
            for file in self.record.tombstones:
                _TOMBSTONES.validate_python((file.path, file.sha256))
        return self


class RemoteObjects(Protocol):
    """The files of one dataset at a remote, each addressed by its SHA-256."""

    def has(self, digest: str, size: int) -> bool:
        """Tell whether the remote has an object with this SHA-256 and size."""

    def get(self, digest: str) -> bytes:
        """Download an object and check it against its SHA-256."""

    def put(self, digest: str, content: bytes) -> None:
        """Upload an object under its SHA-256."""

    def read_document(self, digest: str) -> bytes:
        """Download a gzipped JSON document, and return its decompressed bytes."""

    def write_document(self, text: str) -> str:
        """Upload a JSON document gzipped, unless it is there, and return the object's SHA-256."""


@dataclass(frozen=True)
class UnpackStep:
    """The files to drop and add in order to build one fetched snapshot from an earlier one.

    Its files, in order, are those of snapshot `start` without `dropped`, and then `added`.
    """

    bundle: SnapshotBundle
    start: int | None
    dropped: set[str]
    # The new files by name, each with the bundle that describes it.
    added: dict[str, tuple[BundleFile, SnapshotBundle]]


def sha256(content: bytes) -> str:
    """Return the SHA-256 of some bytes, in hex."""
    return hashlib.sha256(content).hexdigest()


def digest_of(names: Iterable[str]) -> str:
    """Return the SHA-256 of a sequence of names. Their order counts."""
    return sha256("\n".join(names).encode())


def marked(path: str, digest: str | None) -> str:
    """Put the start of `digest` into a file's name as its mark, in place of any earlier one.

    So `a.parquet` becomes `a.vDIGEST.parquet`. With None, the mark is only removed.
    """
    parts = _MARKED.fullmatch(path)
    assert parts is not None, "every part is optional"
    return parts[1] + (f".v{digest[:16]}" if digest else "") + parts[2]


def common_name(path: str) -> str:
    """Return the name by which every warehouse knows a data or delete file: its unmarked path.

    Another engine's file may lie anywhere and be called anything. If its path is not fit for a
    bundle, the name is made from a hash of it.
    """
    plain = marked(path, None)
    return plain if re.fullmatch(DATA_NAME, plain) else f"data/{sha256(plain.encode())}.parquet"


def plan_steps(
    wanted: Sequence[int], present: Collection[int], bundle_of: Callable[[int], SnapshotBundle]
) -> list[UnpackStep]:
    """Work out how to build each wanted snapshot from one that is present or built before it.

    `wanted` must list parents first. Files that came and went in the snapshots that are skipped are
    in no step, and so are never downloaded.
    """
    steps, known = [], set(present)
    for number in wanted:
        chain = [bundle_of(number)]
        while (start := chain[-1].base) is not None and start not in known:
            chain.append(bundle_of(start))
        step = UnpackStep(chain[0], start, set(), {})
        for bundle in reversed(chain):
            step.dropped.update(name for name in bundle.dropped if not step.added.pop(name, None))
            step.added.update({file.name: (file, bundle) for file in bundle.added})
        steps.append(step)
        known.add(number)
    return steps


def _encode_partition_value(value: Any) -> _PartitionValue:
    """Encode a partition value for JSON, without losing its type or precision."""
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, float):
        return "float", value.hex()
    if isinstance(value, Decimal):
        return "decimal", str(value)
    return ("uuid", str(value)) if isinstance(value, UUID) else value
