"""`odvs registry export` and `import`: the whole registry as a JSON file, and back."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from odvs.backend import Backend
from odvs.catalog.rebuild import reindex
from odvs.contracts.constraints import store_constraints
from odvs.errors import InputError, StorageError
from odvs.io.files import write_user_file
from odvs.names import listed
from odvs.registry import archive
from odvs.registry.constraints import ConstraintLog, Constraints
from odvs.registry.entry import entry_of
from odvs.registry.model import RegistryModel
from odvs.registry.tables import datasets
from odvs.versions.user_files import Location, file_path


class Moved(RegistryModel):
    """The result of exporting or importing the registry.

    `datasets` counts the entries, and `tables` the rows of each of the registry's tables.
    """

    file: str | None = None
    datasets: int
    tables: dict[str, int]
    warnings: tuple[str, ...] = ()


def dump_registry(backend: Backend) -> dict[str, Any]:
    """Read the whole registry as one document that JSON can hold."""
    with backend.registry.reading() as records:
        return archive.dump(records)


def export_file(backend: Backend, output: Location) -> Moved:
    """Write the whole registry to a JSON file."""
    path, document = file_path(output), dump_registry(backend)
    with write_user_file(path) as file:
        file.write(f"{json.dumps(document, indent=1)}\n".encode())
    counts = {name: len(rows) for name, rows in document["tables"].items()}
    return Moved(file=str(path), datasets=counts[datasets.name], tables=counts)


def import_document(backend: Backend, document: object, replace: bool) -> Moved:
    """Import an exported document, and bring its entries and their tables into agreement.

    Imported constraints are stored in the tables, and the entries are indexed again.
    """
    contents = archive.parse(document)
    present = set(backend.catalog.names() if backend.catalog.exists() else ())
    rows = contents[datasets]
    if clashes := [row["name"] for row in rows if row.get("external") and row["name"] in present]:
        raise InputError(
            f"The export has {listed(clashes)} as external, and this catalog as versioned.",
            "Nothing was imported. Rename the versioned dataset first.",
        )
    with backend.registry.writing() as records:
        archive.load(records, contents, replace)
    for row in rows:
        if row["name"] in present and not row.get("hidden"):
            # A table that cannot be read is named by the indexing below.
            with suppress(StorageError):
                imported = entry_of(row).constraints
                store_constraints(
                    backend, row["name"], partial(_with_imported_constraints, imported, replace)
                )
    versioned = [row["name"] for row in rows if not row.get("external")]
    # The entries are indexed again, since the export may be older than the Iceberg catalog.
    warnings = list(reindex(backend, [name for name in versioned if name in present]).values())
    shown = {row["name"] for row in rows if not row.get("hidden")}
    if absent := [name for name in versioned if name in shown - present]:
        warnings.append(f"This catalog does not have {listed(absent)}. The entries are imported.")
    counts = {table.name: len(own) for table, own in contents.items()}
    return Moved(datasets=len(rows), tables=counts, warnings=tuple(warnings))


def _with_imported_constraints(
    imported: Constraints, replace: bool, own: ConstraintLog
) -> ConstraintLog:
    """Add imported constraints to a table's own log or, with `replace`, put them in its place.

    An export may be older than a table's constraints, so only `replace` drops any.
    """
    wanted = imported if replace else imported.plus(own.in_force)
    return own if wanted == own.in_force else own.changed_to(wanted)


def import_file(backend: Backend, source: Location, replace: bool) -> Moved:
    """Read a JSON file that an export wrote, and import it into the registry."""
    path = file_path(source)
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not JSON: {error}", "Name a file that odvs registry export wrote."
        ) from error
    return import_document(backend, document, replace).model_copy(update={"file": str(path)})
