"""A snapshot in the form that a remote keeps. docs/reference/remotes.md has the format.

A file that had to be rewritten on arrival has other bytes than its original, so it gets a mark in
its name and never takes the original's place.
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
# Since 1970, up to the end of the year 9999.
Milliseconds = Annotated[int, Field(ge=0, le=253_402_300_799_999)]
_Count = Annotated[int, Field(ge=0, lt=1 << 63)]
# Nothing that leads out of a folder, or that a reader takes for part of a URL.
_PART = r"[A-Za-z0-9_=+-][A-Za-z0-9_=+.-]{0,159}"
DATA_NAME = rf"^data/(?:{_PART}/){{0,4}}{_PART}\.parquet$"
_Name = Annotated[str, Field(pattern=DATA_NAME)]
LAYER_NAME = rf"^metadata/{_PART}-order\.parquet$"
_LAYER = TypeAdapter[tuple[str, str]](tuple[Annotated[str, Field(pattern=LAYER_NAME)], Sha256])
# A partition value: JSON's own, or a kind and its text.
_Value = bool | int | str | None | tuple[Literal["bytes", "decimal", "float", "uuid"], str]
_READERS: dict[str, Any] = {
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "float": float.fromhex,
    "uuid": UUID,
}
# The maps of a manifest entry that go by field id.
COUNTS = ("column_sizes", "value_counts", "null_value_counts", "nan_value_counts")
BOUNDS = ("lower_bounds", "upper_bounds")
_MARKED = re.compile(r"(.*?)(?:\.v[0-9a-f]{16})?((?:-deletes|-order)?(?:\.\w+)?)", re.S)


class BundleModel(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="hex", val_json_bytes="hex")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class BundleFile(BundleModel):
    """A manifest entry. Its ids, and those within the file, are the sender's."""

    name: _Name
    sha256: Sha256
    size: _Count
    rows: _Count
    deletes: bool
    spec_id: int
    sort_order_id: int | None
    partition: tuple[_Value, ...]
    counts: dict[str, dict[int, _Count]]
    bounds: dict[str, dict[int, bytes]]
    split_offsets: list[_Count] | None

    @classmethod
    def of(cls, file: DataFile, name: str, digest: str, size: int) -> "BundleFile":
        # The figures of a delete file are about paths, which do not travel.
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
            partition=tuple(_value(file.partition[at]) for at in range(len(file.partition))),
            counts=counts,
            bounds=bounds,
            split_offsets=file.split_offsets,
        )

    @property
    def partition_values(self) -> Partition:
        values = (_READERS[v[0]](v[1]) if isinstance(v, tuple) else v for v in self.partition)
        return Partition(*values)


class BundleParents(BundleModel):
    """A snapshot's parents. Where gc has removed one, the nearest that are left stand for it."""

    parent: Id | None
    merged: tuple[Id, ...]
    relinked: bool

    @property
    def parents(self) -> tuple[int, ...]:
        return self.merged if self.parent is None else (self.parent, *self.merged)


class SnapshotBundle(BundleModel):
    """Its files, in order, are those of `base` without `dropped`, and then `added`."""

    id: Id
    links: BundleParents
    time: Milliseconds
    operation: Literal["append", "overwrite", "replace", "delete"]
    summary: dict[str, str]
    # None for a snapshot that another engine made.
    record: CommitMetadata | None
    # The sender's schemas, specs and sort orders, and its table's location.
    shapes: Sha256
    schema_id: int
    location: str
    base: Id | None
    dropped: tuple[_Name, ...]
    added: tuple[BundleFile, ...]
    listing: Sha256

    @model_validator(mode="after")
    def _fit_for_a_table(self) -> Self:
        if self.record is not None:
            SnapshotSummary.from_summary(self.summary)
            for layer in self.record.order:
                _LAYER.validate_python((layer.path, layer.sha256))
        return self


class Objects(Protocol):
    """A remote's files, which go by their SHA-256."""

    def has(self, digest: str, size: int) -> bool: ...

    def get(self, digest: str) -> bytes:
        """It is checked."""

    def put(self, digest: str, content: bytes) -> None: ...

    def read_document(self, digest: str) -> bytes: ...

    def write_document(self, text: str) -> str: ...


def digest_of(names: Iterable[str]) -> str:
    return sha256("\n".join(names).encode())


def _value(value: Any) -> _Value:
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, float):
        return "float", value.hex()
    if isinstance(value, Decimal):
        return "decimal", str(value)
    return ("uuid", str(value)) if isinstance(value, UUID) else value


def marked(path: str, digest: str | None) -> str:
    """With this mark in place of any that it has."""
    parts = _MARKED.fullmatch(path)
    assert parts is not None, "every part is optional"
    return parts[1] + (f".v{digest[:16]}" if digest else "") + parts[2]


def common_name(path: str) -> str:
    """Of a data or delete file. Another engine's may lie anywhere, and be called anything."""
    plain = marked(path, None)
    return plain if re.fullmatch(DATA_NAME, plain) else f"data/{sha256(plain.encode())}.parquet"


@dataclass(frozen=True)
class Step:
    """Its files, in order, are those of `start` without `dropped`, and then `added`."""

    parcel: SnapshotBundle
    start: int | None
    dropped: set[str]
    # By name, each with the parcel that describes it.
    added: dict[str, tuple[BundleFile, SnapshotBundle]]


def plan_steps(
    wanted: Sequence[int], present: Collection[int], parcel_of: Callable[[int], SnapshotBundle]
) -> list[Step]:
    """`wanted` has parents first. Files that came and went in between are in no step."""
    steps, known = [], set(present)
    for number in wanted:
        chain = [parcel_of(number)]
        while (start := chain[-1].base) is not None and start not in known:
            chain.append(parcel_of(start))
        step = Step(chain[0], start, set(), {})
        for parcel in reversed(chain):
            step.dropped.update(name for name in parcel.dropped if not step.added.pop(name, None))
            step.added.update({file.name: (file, parcel) for file in parcel.added})
        steps.append(step)
        known.add(number)
    return steps
