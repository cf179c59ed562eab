"""Writing the Hugging Face dataset card of a version or of an external dataset."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from odvs.backend import Backend
from odvs.catalog.hub import features
from odvs.catalog.hub.features import hub_schema
from odvs.catalog.hub.markdown import MarkdownPage, source_name
from odvs.catalog.lineage_graph import builds_on_parent, sources_of, steps_of
from odvs.catalog.profile import Profile, profile_snapshot
from odvs.columnar.types import is_number, type_name
from odvs.io.files import write_user_file
from odvs.io.yaml import format_yaml
from odvs.names import counted
from odvs.provenance import SchemaChange
from odvs.registry.datasets import Entry
from odvs.registry.lineage_index import derivation_of
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.kept_majors import major_of
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.external_datasets import ExternalDataset, resolve_any_dataset
from odvs.versions.read import Version
from odvs.versions.revisions import short_name
from odvs.versions.user_files import Location, file_path

_MAX_SOURCES = 20


class Card(Result):
    """A Hugging Face dataset card.

    `content` is the whole README.md: `metadata` as YAML front matter, and then the Markdown `body`.
    `output` is the file that it was written to, if any.
    """

    dataset: str
    version: str | None = None
    snapshot_id: SnapshotId | None = None
    metadata: dict[str, Any]
    body: str
    content: str
    output: str | None = None


def make_card(
    backend: Backend, revision: str, licence: str | None, output: Location | None
) -> Card:
    """Make the card of a revision or an external dataset, and write it to `output` if given."""
    path = None if output is None else file_path(output)
    subject = resolve_any_dataset(backend, revision)
    if isinstance(subject, ExternalDataset):
        made = _external_card(backend, subject, licence)
    else:
        made = snapshot_card(backend, subject, licence)
    if path is not None:
        with write_user_file(path) as file:
            file.write(made.content.encode())
    return made.model_copy(update={"output": path and str(path)})


def snapshot_card(
    backend: Backend, snapshot: Snapshot, licence: str | None, repository: str | None = None
) -> Card:
    """Make a version's card: its schema, statistics, provenance, changes and how to load it.

    `repository` is the Hub's `owner/name`, if that is known.
    """
    table, entry = snapshot.table, backend.registry.entry(snapshot.table.name)
    found, version = profile_snapshot(backend, snapshot), next(iter(snapshot.versions), None)
    page = _new_page(backend, [node.details["uri"] for node in sources_of(snapshot)])
    facts = [
        ("Version", version),
        ("Snapshot", str(snapshot.id)),
        ("Committed", f"{snapshot.time:%Y-%m-%d %H:%M} UTC"),
        ("Rows", f"{found.rows:,}"),
        ("Schema version", snapshot.schema_version),
        ("Key", ", ".join(Head.at(snapshot).rules.key)),
    ]
    metadata = _add_introduction(page, table.display_name, entry, licence, facts)
    if kept := table.kept_majors.get(major_of(snapshot.schema_version)):
        page.text(kept.warning(table.display_name))
    page.heading("Schema")
    notes = entry.column_descriptions
    page.table(
        ["Column", "Type", "Header in the source", "Description"],
        [(c.name, type_name(c.type), c.label, notes.get(c.name)) for c in snapshot.columns],
    )
    _add_statistics(page, snapshot, found)
    _add_provenance(page, snapshot)
    _add_changes(page, backend, snapshot)
    _add_loading_examples(page, snapshot, repository)
    size_bytes = sum(column.size_bytes for column in found.columns)
    schema = hub_schema(Version(backend, snapshot, None).schema)
    metadata |= features.data_metadata(schema, found.rows, size_bytes)
    names = {"dataset": table.display_name, "version": version, "snapshot_id": snapshot.id}
    return _render_card(page, metadata, names)


def _external_card(backend: Backend, external: ExternalDataset, licence: str | None) -> Card:
    """Make an external dataset's card from its entry alone."""
    entry = external.entry
    page = _new_page(backend, [entry.source or ""])
    metadata = _add_introduction(page, external.shown, entry, licence, [])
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
    return _render_card(page, metadata, {"dataset": external.shown})


def _new_page(backend: Backend, sources: list[str]) -> MarkdownPage:
    """Start a page that hides the home, the working folder and the folders of local sources."""
    paths = (Path(uri.removeprefix("file://")) for uri in sources)
    folders = [path.parent for path in paths if path.is_absolute()]
    # Unlike Path.home, this never raises.
    home = os.path.expanduser("~")  # noqa: PTH111
    return MarkdownPage([backend.settings.home, home, Path.cwd(), *folders])


def _add_introduction(
    page: MarkdownPage,
    name: str,
    entry: Entry,
    licence: str | None,
    facts: list[tuple[str, str | None]],
) -> dict[str, Any]:
    """Add the title, description and facts to a card, and return the matching front matter."""
    licence = page.public(licence or entry.license or "") or None
    page.heading(name, 1)
    page.text(entry.description or "")
    people = [("Licence", licence), ("Publisher", entry.publisher), ("Contact", entry.contact)]
    page.items(f"{what}: {value}" for what, value in [*facts, *people] if value)
    return features.descriptive_metadata(
        page.public(name), licence, [*map(page.public, entry.tags)]
    )


def _add_statistics(page: MarkdownPage, snapshot: Snapshot, found: Profile) -> None:
    """Add the table of column statistics to a card.

    No cell of a text column is quoted, since more people may see a card than the rows.
    """
    rows = []
    for column, own in zip(snapshot.columns, found.columns, strict=True):
        ranged = is_number(column.type) or pa.types.is_temporal(column.type)
        counts = [None if n is None else f"{n:,}" for n in (own.nulls, own.distinct)]
        moments = [None if n is None else f"{n:.6g}" for n in (own.mean, own.std)]
        rows.append([own.name, *counts, *([own.min, own.max] if ranged else ["", ""]), *moments])
    page.heading("Column statistics")
    page.table(["Column", "Nulls", "Distinct", "Min", "Max", "Mean", "Standard deviation"], rows)


def _add_provenance(page: MarkdownPage, snapshot: Snapshot) -> None:
    """Add the section that lists a commit's sources, inputs, steps and message to a card."""
    summary, lines = snapshot.summary, []
    for node in (sources := sources_of(snapshot))[:_MAX_SOURCES]:
        digest = f", SHA-256 {node.details['sha256']}" if node.details.get("sha256") else ""
        lines.append(f"Source: {source_name(node.label)} ({node.summary}{digest})")
    if len(sources) > _MAX_SOURCES:
        lines.append(f"And {counted(len(sources) - _MAX_SOURCES, 'more source')}")
    if derivation := derivation_of(snapshot):
        by = "" if derivation.sql is None else " by a query"
        lines += [
            f"Derived{by} from {given.dataset}@{given.version or given.snapshot_id}"
            for given in derivation.inputs
        ]
    if summary is None:
        lines.append(f"Made by another Iceberg engine ({snapshot.operation})")
    elif summary.action:
        other = snapshot.table.snapshots.get(summary.other or 0)
        lines.append(f"Made by: {summary.action}" + (f" of {short_name(other)}" if other else ""))
    if snapshot.parent and builds_on_parent(snapshot):
        lines.append(f"Builds on the rows of {short_name(snapshot.parent)}")
    lines += [f"Step {s.label}: {s.summary}" for s in steps_of(snapshot) if s.kind == "step"]
    # A statement that is its own message may quote any cell, even of a row that it has deleted.
    sql = derivation.sql_as_message if derivation else None
    if summary and summary.message and summary.message != sql:
        lines.append(f"Message: {summary.message}")
    page.heading("Provenance")
    page.items(lines)


def _add_changes(page: MarkdownPage, backend: Backend, snapshot: Snapshot) -> None:
    """Add to a card what changed since the last named version, or else since the parent."""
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
    """Remove the lists of categories from a schema change.

    Categories are cells of a text column, which a card does not quote.
    """
    sides = {"old": change.old, "new": change.new}
    return change.model_copy(
        update={side: text and text.partition(", categories [")[0] for side, text in sides.items()}
    )


def _add_loading_examples(page: MarkdownPage, snapshot: Snapshot, repository: str | None) -> None:
    """Add the Python code that loads the version, with `datasets` and with ODVS, to a card."""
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


def _render_card(page: MarkdownPage, metadata: dict[str, Any], names: dict[str, Any]) -> Card:
    """Join the front matter and the page into a `Card`. `names` are its identifying fields."""
    content = f"---\n{format_yaml(metadata)}---\n\n{page}"
    return Card(**names, metadata=metadata, body=str(page), content=content)
