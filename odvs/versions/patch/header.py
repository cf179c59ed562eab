"""The lines of a patch that come before its rows."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from odvs.columnar.logical import LogicalType
from odvs.columnar.logical_changes import contradicts
from odvs.columnar.nested import child_fields, with_child_fields
from odvs.columnar.types import JSON, NAMED_TYPES, canonical, type_name, with_leaves
from odvs.errors import InputError
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.operands import DiffSide
from odvs.versions.fingerprint import fingerprint_of_rows
from odvs.versions.merge.renames import StatedRenames

FORMAT = 2
MAGIC, CHECKSUM = "odvs-patch", "sha256"
# Each row's line starts with one of these.
KEPT, REMOVED, BEFORE, AFTER, ADDED = "=", "-", "<", ">", "+"


def spell_type(kind: pa.DataType) -> Any:
    """Spell an Arrow type as a patch's header does.

    A nested type is a JSON object, since a struct's field may have any name.
    """
    inner = {field.name: spell_type(field.type) for field in child_fields(kind)}
    if pa.types.is_struct(kind):
        return {"struct": inner}
    if inner:
        return {"map" if pa.types.is_map(kind) else "list": list(inner.values())}
    return "unknown" if pa.types.is_null(kind) else type_name(kind)


def parse_type(spelled: Any) -> pa.DataType:
    """Parse a type as `spell_type` spells it. Raises ValueError for anything else."""
    match spelled:
        case {"struct": dict(fields)} if fields and all(fields):
            return pa.struct([(name, parse_type(inner)) for name, inner in fields.items()])
        case {"list": [item]}:
            return with_child_fields(pa.list_(pa.null()), [pa.field("", parse_type(item))])
        case {"map": [key, value]} if key != "unknown":
            return canonical(pa.map_(parse_type(key), parse_type(value)))
        case str() if found := re.fullmatch(r"decimal\((\d\d?), (\d\d?)\)", spelled):
            if int(found[2]) <= int(found[1]):
                return pa.decimal128(int(found[1]), int(found[2]))
        case str() if found := re.fullmatch(r"fixed\[([1-9]\d{0,8})\]", spelled):
            return pa.binary(int(found[1]))
        case str() if spelled == "unknown" or spelled in NAMED_TYPES:
            return NAMED_TYPES.get(spelled, pa.null())
    raise ValueError(f"{json.dumps(spelled)} is no type")


def as_written(kind: pa.DataType) -> pa.DataType:
    """Return the type in which a patch spells a column's values, with strings for JSON.

    Only as a string does a JSON value keep every character.
    """
    return with_leaves(kind, lambda leaf: pa.string() if leaf == JSON else leaf)


class _Line(BaseModel):
    """The base of the header's models, which are frozen and refuse unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class PatchOrigin(_Line):
    """The dataset, version and snapshot that one side of a patch came from.

    For a file it is empty, since a path means nothing elsewhere.
    """

    dataset: str | None = None
    version: str | None = None
    snapshot_id: str | None = None

    @classmethod
    def of(cls, snapshot: Snapshot | None) -> "PatchOrigin":
        """Describe a snapshot, or with None a file."""
        if snapshot is None:
            return cls()
        version = next(iter(snapshot.versions), None)
        return cls(dataset=snapshot.table.name, version=version, snapshot_id=str(snapshot.id))


class PatchColumn(_Line):
    """One column as a patch's header describes it."""

    name: str
    label: str
    type: Annotated[Any, AfterValidator(lambda spelled: spell_type(parse_type(spelled)))]
    logical: dict[str, Any] | None = None
    spelling: str | None = None

    @classmethod
    def of(cls, column: Column) -> "PatchColumn":
        """Describe a column for the header."""
        return cls(
            name=column.name,
            label=column.label,
            type=spell_type(column.type),
            logical=column.logical and json.loads(column.logical.text),
            spelling=column.spelling,
        )

    def column(self, origin: int | None = None) -> Column:
        """Make the column that this describes, with the origin given and no field id."""
        logical = None if self.logical is None else LogicalType.parse(json.dumps(self.logical))
        kind = parse_type(self.type)
        return Column(self.name, self.label, kind, None, origin, logical, self.spelling)

    @model_validator(mode="after")
    def _readable(self) -> Self:
        """Refuse a logical type that does not go with the column's stored type."""
        column = self.column()
        if column.logical and not column.logical.describes(column.type):
            raise ValueError("a column's logical type does not go with its type")
        return self


class OldPatchColumn(PatchColumn):
    """A column of the patch's old side, and what becomes of it."""

    # The new column that it is, or None if it is dropped.
    becomes: str | None
    # Whether it has its new name only because the values are equal, and not by a user's word.
    inferred: bool = False


class Rekeying(_Line):
    """The dataset's key on the old and the new side of a patch."""

    old: tuple[str, ...]
    new: tuple[str, ...]


class MetadataChange(_Line):
    """The table's Arrow metadata on the old and the new side of a patch."""

    old: dict[str, str]
    new: dict[str, str]


class PatchHeader(_Line):
    """A patch's header: where its two sides came from, their columns, and the key."""

    source: PatchOrigin
    result: PatchOrigin
    # By their new names, the columns that paired the rows.
    key: tuple[str, ...]
    # Present if the dataset's own key changed between the two sides.
    rekeyed: Rekeying | None = None
    # Present if the table's own metadata changed.
    metadata: MetadataChange | None = None
    # That of the new side, if its columns say something that is true of those very rows alone.
    fingerprint: str | None = None
    old: tuple[OldPatchColumn, ...]
    new: tuple[PatchColumn, ...]

    @classmethod
    def of(cls, before: DiffSide, after: DiffSide, key: tuple[str, ...]) -> "PatchHeader":
        """Make the header of a patch between two sides, which must have a column in common."""
        source, result, old, new = before.snapshot, after.snapshot, before.columns, after.columns
        pairs = pair_columns(old, new)
        becomes = {was.name: now.name for was, now in pairs}
        stated = StatedRenames(Head.at(side) for side in (source, result) if side)
        inferred = {a.name for a, b in pairs if b.name not in key and not stated.connect(a, b)}
        if not becomes:
            raise InputError(
                "The two sides have no column in common, so no patch leads from one to the other.",
                "Commit the new side with odvs ingest.",
            )
        rekeyed = None
        if source and result and source.table.name == result.table.name:
            keys = Rekeying(old=Head.at(source).rules.key, new=Head.at(result).rules.key)
            rekeyed = keys if tuple(map(becomes.get, keys.old)) != keys.new else None
        metadata = MetadataChange(old=before.metadata, new=after.metadata)
        has_extent = any(column.read_as.extent for column in new)
        return cls(
            source=PatchOrigin.of(source),
            result=PatchOrigin.of(result),
            key=key,
            rekeyed=rekeyed,
            metadata=None if metadata.old == metadata.new else metadata,
            fingerprint=fingerprint_of_rows(after.rows, new) if has_extent else None,
            old=[
                OldPatchColumn(
                    **dict(PatchColumn.of(c)),
                    becomes=becomes.get(c.name),
                    inferred=c.name in inferred,
                )
                for c in old
            ],
            new=[PatchColumn.of(column) for column in new],
        )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        """Refuse a header that repeats a column, or names one that it does not list."""
        olds, news = ([heading.name for heading in side] for side in (self.old, self.new))
        kept = [old.becomes for old in self.old if old.becomes is not None]
        keys = self.rekeyed or Rekeying(old=(), new=())
        parts = [(olds, olds), (news, news), (kept, news), (self.key, kept)]
        for names, among in [*parts, (keys.old, olds), (keys.new, news)]:
            if len(set(names)) < len(names) or not set(names) <= set(among) or "" in names:
                raise ValueError("its columns and its key do not agree")
        return self

    @property
    def was(self) -> dict[str, OldPatchColumn]:
        """The old form of each column that both sides have, by its new name."""
        return {old.becomes: old for old in self.old if old.becomes is not None}

    @property
    def infers_renames(self) -> bool:
        """Whether a column counts as renamed only because its values are equal."""
        return any(old.inferred for old in self.old)

    @property
    def redefines(self) -> bool:
        """Whether the patch gives stored values another meaning, as a new order of classes does."""
        was = self.was
        return any(
            contradicts(was[new.name].column().read_as, new.column().read_as)
            for new in self.new
            if new.name in was
        )

    def lines(self) -> Iterator[str]:
        """Yield the header as the lines of a patch file, starting with the format's line."""
        yield f"{MAGIC} {FORMAT}\n"
        for word, value in self.model_dump(mode="json", exclude_defaults=True).items():
            for item in value if word in ("old", "new") else [value]:
                yield f"{word} {json.dumps(item, ensure_ascii=False)}\n"

    @classmethod
    def parse(cls, lines: Sequence[str]) -> "PatchHeader":
        """Parse a header from the lines after the file's first. Raises ValueError."""
        fields: dict[str, Any] = {"old": [], "new": []}
        for word, _, text in (line.partition(" ") for line in lines):
            value = json.loads(text)
            if word in ("old", "new"):
                fields[word].append(value)
            else:
                fields[word] = value
        return cls.model_validate(fields)
