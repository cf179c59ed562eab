"""A dataset's entry, and what people may change of it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, Field, JsonValue, PlainSerializer, computed_field

from odvs.errors import ConflictError
from odvs.lineage.naming import Identity
from odvs.registry.constraints import Constraints
from odvs.registry.model import Model, Name, Text, Time, Word

MAX_SAMPLE_ROWS = 100


def _plain_json(rows: Any) -> Any:
    try:
        json.dumps(rows, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("it holds NaN, infinity or characters that are not text") from None
    return rows


_Sample = Annotated[
    tuple[dict[str, JsonValue], ...],
    Field(max_length=MAX_SAMPLE_ROWS),
    AfterValidator(_plain_json),
]


class SchemaField(Model):
    """`label` is the header as the source spelled it, if that is not the name."""

    name: str
    type: str | None = None
    description: str | None = None
    label: str | None = None


class GivenField(Model):
    name: Name
    type: Text | None = None
    description: Text | None = None
    label: Text | None = None


class TermUse(Model):
    """A term of the glossary on a column, or else on the whole dataset."""

    term: Word
    column: Name | None = None


class Edits(Model):
    """A field that is given replaces the whole field, and None empties it."""

    description: Text | None = None
    publisher: Text | None = None
    contact: Text | None = None
    license: Text | None = None
    tags: tuple[Word, ...] | None = None
    column_descriptions: dict[Name, Text] | None = None
    # Changes the descriptions of these columns alone. The empty text removes one.
    describe: dict[Name, Text] | None = None
    sample_rows: _Sample | None = None
    constraints: Constraints | None = None
    terms: tuple[TermUse, ...] | None = None
    # Of an external dataset alone.
    schema_fields: tuple[GivenField, ...] | None = None
    source: Name | None = Field(default=None, repr=False)


class Entry(Model):
    """`Entry()` stands for a dataset of which the registry knows nothing.

    `name` is as it was typed, and `stored_name` is what every spelling of it comes to. `revision`
    counts edits. The fields from `key` on are an index of the head of main.
    """

    id: UUID | None = None
    name: str = ""
    stored_name: str = ""
    external: bool = False
    source: str | None = None
    ol_namespace: str | None = None
    ol_name: str | None = None
    revision: int = 0
    created_at: Time | None = None
    updated_at: Time | None = None
    description: str | None = None
    publisher: str | None = None
    contact: str | None = None
    license: str | None = None
    tags: tuple[str, ...] = ()
    schema_fields: tuple[SchemaField, ...] = ()
    column_descriptions: dict[str, str] = Field(default_factory=dict)
    sample_rows: tuple[dict[str, JsonValue], ...] = ()
    constraints: Constraints = Field(default_factory=Constraints)
    terms: tuple[TermUse, ...] = ()
    key: tuple[str, ...] = ()
    version: str | None = None
    snapshot_id: Annotated[int, PlainSerializer(str, when_used="json")] | None = None
    schema_version: str | None = None
    rows: int | None = None
    size_bytes: int | None = None
    committed_at: Time | None = None
    # Of the call that returned it. They are not stored.
    warnings: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def openlineage_node_id(self) -> str | None:
        return self.ol_namespace and Identity(self.ol_namespace, self.ol_name or "").node_id

    def warning(self, *warnings: str) -> "Entry":
        return self.model_copy(update={"warnings": (*self.warnings, *warnings)})


class EntryConflictError(ConflictError):
    """A name or a source is taken, or an entry has been edited since. `entry` is as it stands."""

    def __init__(self, cause: str, remedy: str = "", entry: Entry | None = None) -> None:
        super().__init__(cause, remedy)
        self.entry = entry


# The entry's name for each column that has another.
_RENAMED = {"display_name": "name", "name": "stored_name", "row_key": "key", "row_count": "rows"}


def entry_of(row: Mapping[Any, Any]) -> Entry:
    named = ((_RENAMED.get(column, column), value) for column, value in row.items())
    known = Entry.model_fields
    fields = {name: value for name, value in named if name in known and value is not None}
    described = fields.get("column_descriptions", {})
    fields["schema_fields"] = [
        field | {"description": described.get(field["name"])}
        for field in fields.get("schema_fields", ())
    ]
    return Entry.model_validate(fields)
