"""`RegisteredDataset`, a registry entry as the client returns it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, repr=False)
class RegisteredDataset:
    """A dataset's registry entry, as the REST API sent it.

    It has the fields of `odvs.catalog.Entry` in their JSON form, so times and ids are text.
    """

    id: str
    name: str
    stored_name: str
    external: bool
    source: str | None
    ol_namespace: str | None
    ol_name: str | None
    openlineage_node_id: str | None
    revision: int
    created_at: str | None
    updated_at: str | None
    description: str | None
    publisher: str | None
    contact: str | None
    license: str | None
    tags: list[str]
    schema_fields: list[dict[str, Any]]
    column_descriptions: dict[str, str]
    sample_rows: list[dict[str, Any]]
    constraints: dict[str, Any]
    terms: list[dict[str, Any]]
    key: list[str]
    version: str | None
    snapshot_id: str | None
    schema_version: str | None
    rows: int | None
    size_bytes: int | None
    committed_at: str | None
    warnings: list[str]

    @classmethod
    def of(cls, answer: Mapping[str, Any]) -> Self:
        """Build one from a response's JSON, ignoring any fields that a newer server adds."""
        return cls(**{field.name: answer[field.name] for field in fields(cls)})

    def __repr__(self) -> str:
        return f"<RegisteredDataset {self.name!r} {self.openlineage_node_id}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary."""
        return asdict(self)
