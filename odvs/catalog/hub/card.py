"""A Hugging Face dataset card."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from odvs.backend import Backend
from odvs.catalog.hub import features
from odvs.catalog.hub.features import hub_schema
from odvs.catalog.hub.markdown import Page, source_name
from odvs.catalog.lineage_graph import builds_on_parent, sources_of, steps_of
from odvs.catalog.profile import Profile, profile
from odvs.columnar.types import is_number, type_name
from odvs.io.files import write_user_file
from odvs.names import counted
from odvs.provenance import SchemaChange
from odvs.registry.datasets import Entry
from odvs.registry.derived import derivation_of
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.kept_majors import major_of
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.external_datasets import External, resolve_any_dataset
from odvs.versions.read import Version
from odvs.versions.revisions import short_name
from odvs.versions.user_files import Location, file_path

_MAX_SOURCES = 20


class Card(Result):
    """`content` is the whole README.md: `metadata` as front matter, and then `body`."""

    dataset: str
    version: str | None = None
    snapshot_id: SnapshotId | None = None
    metadata: dict[str, Any]
    body: str
    content: str
    output: str | None = None


def card(backend: Backend, revision: str, licence: str | None, output: Location | None) -> Card:
    path = None if output is None else file_path(output)
    subject = resolve_any_dataset(backend, revision)
    if isinstance(subject, External):
        made = _of_external(backend, subject, licence)
    else:
        made = card_of(backend, subject, licence)
    if path is not None:
        with write_user_file(path) as file:
            file.write(made.content.encode())
    return made.model_copy(update={"output": path and str(path)})


def card_of(
    backend: Backend, snapshot: Snapshot, licence: str | None, repository: str | None = None
) -> Card:
    """`repository` is the Hub's `owner/name`, if that is known."""
    table, entry = snapshot.table, backend.registry.entry(snapshot.table.name)
    found, version = profile(backend, snapshot), next(iter(snapshot.versions), None)
    page = _page(backend, [node.details["uri"] for node in sources_of(snapshot)])
    facts = [
        ("Version", version),
        ("Snapshot", str(snapshot.id)),
        ("Committed", f"{snapshot.time:%Y-%m-%d %H:%M} UTC"),
        ("Rows", f"{found.rows:,}"),
        ("Schema version", snapshot.schema_version),
        ("Key", ", ".join(Head.at(snapshot).rules.key)),
    ]
    metadata = _introduce(page, table.display_name, entry, licence, facts)
    if kept := table.kept_majors.get(major_of(snapshot.schema_version)):
        page.text(kept.warning(table.display_name))
    page.heading("Schema")
    notes = entry.column_descriptions
    page.table(
        ["Column", "Type", "Header in the source", "Description"],
        [(c.name, type_name(c.type), c.label, notes.get(c.name)) for c in snapshot.columns],
    )
    _statistics(page, snapshot, found)
    _provenance(page, snapshot)
    _changes(page, backend, snapshot)
    _loading(page, snapshot, repository)
    size_bytes = sum(column.size_bytes for column in found.columns)
    schema = hub_schema(Version(backend, snapshot, None).schema)
    metadata |= features.of_rows(schema, found.rows, size_bytes)
    names = {"dataset": table.display_name, "version": version, "snapshot_id": snapshot.id}
    return _rendered(page, metadata, names)


def _of_external(backend: Backend, external: External, licence: str | None) -> Card:
    entry = external.entry
    page = _page(backend, [entry.source or ""])
    metadata = _introduce(page, external.shown, entry, licence, [])
    page.heading("Schema")
    if fields := entry.schema_fields:
        notes = entry.column_descriptions
        rows = [(f.name, f.type, notes.get(f.name) or f.description) for f in fields]
        page.table(["Column", "Type", "Description"], rows)
    else:
        page.text("No schema is registered.")
    page.heading("Provenance")
    page.text("This dataset is external: ODVS holds no versions or statistics of it.")
    page.heading("How to load it")
    page.text(f"Read it from {source_name(entry.source)}" if entry.source else "Ask its publisher.")
    return _rendered(page, metadata, {"dataset": external.shown})


def _page(backend: Backend, sources: list[str]) -> Page:
    paths = (Path(uri.removeprefix("file://")) for uri in sources)
    folders = [path.parent for path in paths if path.is_absolute()]
    # Unlike pathlib's, it never raises.
    home = os.path.expanduser("~")  # noqa: PTH111
    return Page([backend.settings.home, home, Path.cwd(), *folders])


def _introduce(
    page: Page, name: str, entry: Entry, licence: str | None, facts: list[tuple[str, str | None]]
) -> dict[str, Any]:
    """Returns the front matter that says the same."""
    licence = page.public(licence or entry.license or "") or None
    page.heading(name, 1)
    page.text(entry.description or "")
    people = [("Licence", licence), ("Publisher", entry.publisher), ("Contact", entry.contact)]
    page.items(f"{what}: {value}" for what, value in [*facts, *people] if value)
    return features.described(page.public(name), licence, [*map(page.public, entry.tags)])


def _statistics(page: Page, snapshot: Snapshot, found: Profile) -> None:
    """No cell of a text column is quoted, since more people may see a card than the rows."""
    rows = []
    for column, own in zip(snapshot.columns, found.columns, strict=True):
        ranged = is_number(column.type) or pa.types.is_temporal(column.type)
        counts = [None if n is None else f"{n:,}" for n in (own.nulls, own.distinct)]
        moments = [None if n is None else f"{n:.6g}" for n in (own.mean, own.std)]
        rows.append([own.name, *counts, *([own.min, own.max] if ranged else ["", ""]), *moments])
    page.heading("Column statistics")
    page.table(["Column", "Nulls", "Distinct", "Min", "Max", "Mean", "Standard deviation"], rows)


def _provenance(page: Page, snapshot: Snapshot) -> None:
    note, lines = snapshot.summary, []
    for node in (sources := sources_of(snapshot))[:_MAX_SOURCES]:
        digest = f", SHA-256 {node.details['sha256']}" if node.details.get("sha256") else ""
        lines.append(f"Source: {source_name(node.label)} ({node.summary}{digest})")
    if len(sources) > _MAX_SOURCES:
        lines.append(f"And {counted(len(sources) - _MAX_SOURCES, 'more source')}")
    if derivation := derivation_of(snapshot):
        lines += [
            f"Derived by a query from {given.dataset}@{given.version or given.snapshot_id}"
            for given in derivation.inputs
        ]
    if note is None:
        lines.append(f"Made by another Iceberg engine ({snapshot.operation})")
    elif note.action:
        other = snapshot.table.snapshots.get(note.other or 0)
        lines.append(f"Made by: {note.action}" + (f" of {short_name(other)}" if other else ""))
    if snapshot.parent and builds_on_parent(snapshot):
        lines.append(f"Builds on the rows of {short_name(snapshot.parent)}")
    lines += [f"Step {s.label}: {s.summary}" for s in steps_of(snapshot) if s.kind == "step"]
    page.heading("Provenance")
    page.items([*lines, *([f"Message: {note.message}"] if note and note.message else [])])


def _changes(page: Page, backend: Backend, snapshot: Snapshot) -> None:
    page.heading("Changes")
    if (parent := snapshot.parent) is None:
        page.text("There is no earlier version.")
        return
    before = next((s for s in parent.ancestry() if s.versions), parent)
    found = diff_snapshots(before, snapshot, backend.workspace())
    page.text(
        f"Since {short_name(before)} (schema {before.schema_version}): "
        f"{counted(found.added, 'row')} added, {found.removed:,} removed, "
        f"{found.changed:,} changed."
    )
    page.items(f"Schema: {_without_categories(change)}" for change in found.schema_changes)


def _without_categories(change: SchemaChange) -> SchemaChange:
    """Categories are cells of a text column, which a card does not quote."""
    sides = {"old": change.old, "new": change.new}
    return change.model_copy(
        update={side: text and text.partition(", categories [")[0] for side, text in sides.items()}
    )


def _loading(page: Page, snapshot: Snapshot, repository: str | None) -> None:
    name = short_name(snapshot)
    at = name if re.fullmatch(r"[\w.+-]+", name) else snapshot.id
    page.heading("How to load it")
    page.text("From the Hub:" if repository else "From the folder that odvs publish builds:")
    page.python(
        "from datasets import load_dataset\n\n"
        f'rows = load_dataset("{repository or "path/to/folder"}", split="train")'
    )
    page.text("From the ODVS store:")
    page.python(
        f'import odvs\n\nframe = odvs.open().read("{snapshot.table.name}@{at}").to_pandas()'
    )


def _rendered(page: Page, metadata: dict[str, Any], names: dict[str, Any]) -> Card:
    from huggingface_hub import DatasetCard, DatasetCardData

    # Not from_template: then no text passes through Jinja.
    made = DatasetCard(f"---\n{{}}\n---\n\n{page}")
    made.data = DatasetCardData(**metadata)
    return Card(**names, metadata=made.data.to_dict(), body=str(page), content=made.content)
