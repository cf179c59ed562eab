"""The models of a dataset's entry in the registry, and of the edits that people make to it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any
from uuid import UUID

from pydantic import AfterValidator, Field, JsonValue, PlainSerializer, computed_field

from odvs.errors import ConflictError
from odvs.lineage.naming import Identity
from odvs.registry.constraints import Constraints
from odvs.registry.model import Name, RegistryModel, Text, Time, Word

MAX_SAMPLE_ROWS = 100


def _require_plain_json(rows: Any) -> Any:
    """Refuse sample rows that strict JSON cannot hold."""
    try:
        json.dumps(rows, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError("it holds NaN, infinity or characters that are not text") from None
    return rows


_Sample = Annotated[
    tuple[dict[str, JsonValue], ...],
    Field(max_length=MAX_SAMPLE_ROWS),
    AfterValidator(_require_plain_json),
]


class SchemaField(RegistryModel):
    """A column of a dataset, as its entry describes it.

    `label` is the header as the source spelled it, if that is not the name.
    """

    name: str
    type: str | None = None
    description: str | None = None
    label: str | None = None


class GivenField(RegistryModel):
    """A column that you give for the schema of an external dataset."""

    name: Name
    type: Text | None = None
    description: Text | None = None
    label: Text | None = None


class TermUse(RegistryModel):
    """A term of the glossary that is attached to a column or, without one, to the whole dataset."""

    term: Word
    column: Name | None = None


class Edits(RegistryModel):
    """Changes to a dataset's entry.

    A field that is left out stays as it is. One that is given replaces the whole field, and null
    empties it. The exception is `describe`, which changes the descriptions of the named columns
    alone, and removes one if its text is empty. `schema_fields` and `source` are for external
    datasets only.
    """

    description: Text | None = None
    publisher: Text | None = None
    contact: Text | None = None
    license: Text | None = None
    tags: tuple[Word, ...] | None = None
    column_descriptions: dict[Name, Text] | None = None
    describe: dict[Name, Text] | None = None
    sample_rows: _Sample | None = None
    constraints: Constraints | None = None
    terms: tuple[TermUse, ...] | None = None
    schema_fields: tuple[GivenField, ...] | None = None
    source: Name | None = Field(default=None, repr=False)


class Entry(RegistryModel):
    """A dataset's entry in the registry: what people have said of it, and its latest state.

    `name` is as it was typed, and `stored_name` is what every spelling of it comes to. An
    `external` dataset is only described here: ODVS holds none of its rows. `revision` rises with
    each edit. `ol_namespace` and `ol_name` identify it in OpenLineage. The fields from `key` to
    `committed_at` describe the head of main. An entry without an `id` stands for a dataset of which
    the registry knows nothing.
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
    # These are the warnings of the call that returned the entry. They are not stored.
    warnings: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def openlineage_node_id(self) -> str | None:
        """The id of the dataset's node in an OpenLineage graph, such as Marquez's."""
        return self.ol_namespace and Identity(self.ol_namespace, self.ol_name or "").node_id

    def warning(self, *warnings: str) -> "Entry":
        """Return a copy of the entry with these warnings added."""
        return self.model_copy(update={"warnings": (*self.warnings, *warnings)})


class EntryConflictError(ConflictError):
    """A name or a source is taken, or an entry has been edited since. `entry` is as it stands."""

    def __init__(self, cause: str, remedy: str = "", entry: Entry | None = None) -> None:
        super().__init__(cause, remedy)
        self.entry = entry


# The entry's name for each column that has another.
_RENAMED = {"display_name": "name", "name": "stored_name", "row_key": "key", "row_count": "rows"}


def entry_of(row: Mapping[Any, Any]) -> Entry:
    """Turn a row of the registry's datasets table into an `Entry`."""
    named = ((_RENAMED.get(column, column), value) for column, value in row.items())
    known = Entry.model_fields
    fields = {name: value for name, value in named if name in known and value is not None}
    described = fields.get("column_descriptions", {})
    fields["schema_fields"] = [
        field | {"description": described.get(field["name"])}
        for field in fields.get("schema_fields", ())
    ]
    return Entry.model_validate(fields)
