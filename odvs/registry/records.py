"""Reading and writing the rows of entries within one transaction, and keeping them searchable."""

import hashlib
import json
import unicodedata
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from odvs.errors import InputError, NotFoundError
from odvs.lineage.naming import Identity, identify, public_source
from odvs.names import quoted, refers_to, table_name
from odvs.registry.entry import Entry, entry_of
from odvs.registry.model import is_storable
from odvs.registry.tables import datasets, labels

Row = Mapping[Any, Any]

# PostgreSQL cannot index long values.
_MAX_LABEL_LENGTH = 400


def fold_for_search(text: str) -> str:
    """Normalize a text's case and Unicode form, so that `Straße` and `STRASSE` are one word."""
    plain = unicodedata.normalize("NFKC", text.replace("\0", ""))
    return unicodedata.normalize("NFKC", plain.casefold())


def label_key(text: str) -> str:
    """Return the form in which a tag, term or column name is indexed and compared."""
    return fold_for_search(text).strip()[:_MAX_LABEL_LENGTH]


def source_columns(source: str) -> dict[str, str]:
    """Make the values of an entry's source columns: its public address and its identity."""
    identity = identify(source)
    return {
        "source": public_source(source),
        "ol_namespace": identity.namespace,
        "ol_name": identity.name,
        "source_key": source_key(identity),
    }


def source_key(identity: Identity) -> str:
    """Hash a source's OpenLineage identity into the key by which it is looked up."""
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()


@dataclass(frozen=True)
class EntryRows:
    """The rows of one namespace's entries, within an open transaction of the registry."""

    connection: sa.Connection
    namespace: str

    def where(self, *conditions: sa.ColumnElement[bool]) -> list[Row]:
        """List the rows that meet all the conditions, hidden ones included."""
        query = datasets.select().where(datasets.c.namespace == self.namespace, *conditions)
        return list(self.connection.execute(query).mappings())

    def named(self, name: str) -> Row | None:
        """Find the row that has this stored name, even if it is hidden."""
        return next(iter(self.where(datasets.c.name == name)), None)

    def with_source(self, source: str) -> Row | None:
        """Find the visible row that has this source, however it is spelled."""
        return self.with_identity(identify(source))

    def with_identity(self, identity: Identity) -> Row | None:
        """Find the visible row whose source has this OpenLineage identity."""
        same = datasets.c.source_key == source_key(identity)
        return next(iter(self.where(same, ~datasets.c.hidden)), None)

    def require(self, dataset: str | uuid.UUID) -> Row:
        """Find a visible row by its id or any spelling of its name, or raise NotFoundError."""
        text, row = str(dataset), None
        with suppress(ValueError):
            row = next(iter(self.where(datasets.c.id == uuid.UUID(text))), None)
        if row is None and is_storable(text):
            row = self._find_by_name(text)
        if row is None or row["hidden"]:
            raise NotFoundError(
                f"The registry has no dataset {quoted(text.encode(errors='replace').decode())}.",
                "odvs registry search finds entries, and odvs registry rebuild adds the datasets "
                "of the catalog that have none.",
            )
        return row

    def _find_by_name(self, text: str) -> Row | None:
        """Find the row that a typed name refers to.

        An exact stored name comes first, but is refused if it is also the name that another dataset
        was given.
        """
        exact, row = self.named(text.strip()), self.named(table_name(text))
        if exact is None or exact["hidden"]:
            return row if row and refers_to(text, row["name"], row["display_name"]) else None
        if row and row["id"] != exact["id"] and row["display_name"] == exact["name"]:
            raise InputError(
                f"{quoted(text)} could mean the table of that name, or dataset {row['name']}.",
                "Give that stored name, or the entry's id.",
            )
        return exact

    def insert(self, name: str, values: Row) -> Entry:
        """Add an entry under a stored name, index it for search, and return it."""
        now = datetime.now(UTC)
        first = {"id": uuid.uuid4(), "tags": [], "sequence_number": 0, "revision": 1}
        row = first | {"created_at": now, "updated_at": now, **values}
        row |= {"namespace": self.namespace, "name": name}
        entry = entry_of(row)
        self.connection.execute(datasets.insert(), row | _search_columns(entry))
        self._write_labels(entry)
        return entry

    def update(self, row: Row, values: Row, edits: Row | None = None) -> Entry:
        """Change an entry's row, index it for search again, and return the entry.

        `values` are ODVS's own bookkeeping. `edits` are by people, and make a new revision if they
        change anything.
        """
        changes = {**values, **(edits or {})}
        before = entry_of(row)
        if edits and entry_of({**row, **edits}) != before:
            changes["revision"] = row["revision"] + 1
        if entry_of({**row, **changes}) != before:
            changes["updated_at"] = datetime.now(UTC)
        entry = entry_of({**row, **changes})
        update = datasets.update().where(datasets.c.id == row["id"])
        self.connection.execute(update, changes | _search_columns(entry))
        self._write_labels(entry)
        return entry

    def delete(self, name: str) -> None:
        """Delete the entry that has this stored name, with its search labels."""
        own = datasets.c.namespace == self.namespace
        self.connection.execute(datasets.delete().where(own, datasets.c.name == name))
        self._delete_labels(name)

    def _write_labels(self, entry: Entry) -> None:
        """Replace an entry's rows in the index of tags, terms and column names."""
        self._delete_labels(entry.stored_name)
        own = {"namespace": self.namespace, "dataset": entry.stored_name}
        rows = [
            own | {"kind": kind, "folded": key, "shown": text.replace("\0", "")}
            for kind, texts in _labels(entry).items()
            for key, text in {label_key(text): text for text in texts}.items()
        ]
        if rows:
            self.connection.execute(labels.insert(), rows)

    def _delete_labels(self, name: str) -> None:
        own = labels.c.namespace == self.namespace
        self.connection.execute(labels.delete().where(own, labels.c.dataset == name))


def _labels(entry: Entry) -> dict[str, list[str]]:
    """List an entry's tags, terms, and column names and labels, by kind."""
    return {
        "tag": list(entry.tags),
        "term": [use.term for use in entry.terms],
        "column": [text for f in entry.schema_fields for text in (f.name, f.label) if text],
    }


def _search_columns(entry: Entry) -> dict[str, str]:
    """Make the folded texts in which a search looks for an entry's words."""

    def lines(texts: Iterable[str | None]) -> str:
        return fold_for_search("\n".join(filter(None, texts)))

    found = _labels(entry)
    parts = {
        "search_name": lines([entry.stored_name, entry.name]),
        "search_labels": lines(found["tag"] + found["term"]),
        "search_columns": lines(found["column"]),
    }
    # Only an external source is searched, since every versioned dataset's has the warehouse's path
    # in it.
    source = entry.source if entry.external else None
    prose = [entry.description, entry.publisher, entry.contact, entry.license, source]
    prose += entry.column_descriptions.values()
    return parts | {"search_text": "\n".join([*parts.values(), lines(prose)])}
