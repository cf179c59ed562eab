"""`odvs registry export` and `odvs registry import`."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from odvs.backend import Backend
from odvs.catalog.rebuild import reindex
from odvs.contracts.constraints import keep_in_table
from odvs.errors import InputError, StorageError
from odvs.io.files import write_user_file
from odvs.names import listed
from odvs.registry import archive
from odvs.registry.constraints import ConstraintLog, Constraints
from odvs.registry.entry import entry_of
from odvs.registry.model import Model
from odvs.registry.tables import datasets
from odvs.versions.user_files import Location, file_path


class Moved(Model):
    """Of an export or an import. `tables` has the number of rows of each."""

    file: str | None = None
    datasets: int
    tables: dict[str, int]
    warnings: tuple[str, ...] = ()


def dump(backend: Backend) -> dict[str, Any]:
    with backend.registry.reading() as records:
        return archive.dump(records)


def export(backend: Backend, output: Location) -> Moved:
    path, document = file_path(output), dump(backend)
    with write_user_file(path) as file:
        file.write(f"{json.dumps(document, indent=1)}\n".encode())
    counts = {name: len(rows) for name, rows in document["tables"].items()}
    return Moved(file=str(path), datasets=counts[datasets.name], tables=counts)


def load(backend: Backend, document: object, replace: bool) -> Moved:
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
                keep_in_table(backend, row["name"], partial(_taken, imported, replace))
    versioned = [row["name"] for row in rows if not row.get("external")]
    # The export's index may be older than the catalog.
    warnings = list(reindex(backend, [name for name in versioned if name in present]).values())
    shown = {row["name"] for row in rows if not row.get("hidden")}
    if absent := [name for name in versioned if name in shown - present]:
        warnings.append(f"This catalog does not have {listed(absent)}. The entries are imported.")
    counts = {table.name: len(own) for table, own in contents.items()}
    return Moved(datasets=len(rows), tables=counts, warnings=tuple(warnings))


def _taken(imported: Constraints, replace: bool, own: ConstraintLog) -> ConstraintLog:
    """An export may be older than a table's constraints, so only `replace` drops any."""
    wanted = imported if replace else imported.plus(own.in_force)
    return own if wanted == own.in_force else own.changed_to(wanted)


def import_file(backend: Backend, source: Location, replace: bool) -> Moved:
    path = file_path(source)
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name} is not JSON: {error}", "Name a file that odvs registry export wrote."
        ) from error
    return load(backend, document, replace).model_copy(update={"file": str(path)})
