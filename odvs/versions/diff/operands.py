"""The two sides of a diff, and the rows of one that is a version."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, NotFoundError
from odvs.names import quoted
from odvs.schema.evolution import pair_columns
from odvs.sources.locations.find import list_files
from odvs.sources.locations.uris import Uri, public_uri
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.projection import have_same_defaults
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve

Operand = str | os.PathLike[str]


@dataclass(frozen=True)
class DiffSide:
    """One side of a diff: the columns and rows of a snapshot or a file."""

    columns: Sequence[Column]
    rows: Rows
    # The snapshot that it is, and the one whose key and columns it has. A file is none.
    snapshot: Snapshot | None = None
    like: Snapshot | None = None
    # The table's own, for a patch.
    metadata: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    # Those of a side that is no snapshot, if it has any.
    rules: DatasetConfig | None = field(default=None, kw_only=True)


def resolve_operand(backend: Backend, operand: Operand) -> Snapshot | None:
    """Resolve an operand of a diff to its snapshot, or return None if it names a source.

    An existing file wins over a dataset if it is named with a suffix or a slash.
    """
    text = os.fspath(operand)
    # What has a secret to hide is a URI, however it is misspelled.
    if isinstance(operand, os.PathLike) or Uri.parse(text) or public_uri(text) != text:
        return None
    exists = os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 (never raises)
    path_like = any(mark in text for mark in "./\\")
    if path_like and (exists or ("*" in text and list_files(text, backend.settings))):
        return None
    try:
        return resolve(backend.catalog, text)
    except NotFoundError:
        if exists or ("@" not in text and (Path(text).suffix or "/" in text or "*" in text)):
            return None
        raise


def is_range(operand: Operand | None) -> TypeGuard[str]:
    """Tell whether the only operand of a diff has the form `DATASET@A...B`, and is no file."""
    if not isinstance(operand, str) or "..." not in operand.partition("@")[2]:
        return False
    return not os.path.exists(os.path.expanduser(operand))  # noqa: PTH110, PTH111 (never raises)


def resolve_range(backend: Backend, text: str) -> tuple[Snapshot, Snapshot, str]:
    """Resolve `DATASET@A...B` to the snapshots A and B, and the revision that names B.

    A name may itself hold dots, so the text is split wherever both halves are revisions. A half
    that is left out is HEAD, and B may repeat the dataset.
    """
    found, errors = [], []
    for dots in re.finditer(r"(?=\.\.\.)", text):
        left, right = text[: dots.start()], text[dots.start() + len("...") :]
        if "@" not in left:
            continue
        try:
            first = resolve(backend.catalog, f"{left}HEAD" if left.endswith("@") else left)
            named = right if "@" in right else f"{left.rpartition('@')[0]}@{right or 'HEAD'}"
            found.append((first, resolve(backend.catalog, named), named))
        except InputError as error:
            errors.append(error)
    if len(found) > 1:
        raise InputError(
            f"{quoted(text)} can be split into two revisions in {len(found)} ways.",
            "Put ~0 after the first, as in DATASET@A~0...B.",
        )
    if not found:
        raise errors[0]
    if found[0][0].table.name != found[0][1].table.name:
        raise InputError(f"{quoted(text)} names two datasets, which have no merge base.")
    return found[0]


def unshared_rows(old: Snapshot, new: Snapshot, workspace: Workspace) -> tuple[DiffSide, DiffSide]:
    """Read two snapshots as the sides of a diff, without the stored rows that they share.

    Those cannot differ.
    """
    first, second = SnapshotReader(old, workspace), SnapshotReader(new, workspace)
    if share_files(old, new):
        rows = first.rows_at(first.missing_from(second)), second.rows_at(second.missing_from(first))
    else:
        rows = first.rows(), second.rows()
    before, after = (side.narrowed(workspace) for side in rows)
    return DiffSide(old.columns, before, old, old), DiffSide(new.columns, after, new, new)


def share_files(old: Snapshot, new: Snapshot) -> bool:
    """Tell whether a row that two snapshots store in one file reads the same in both.

    It does not if a column was dropped and added again, since that is null where the old one had
    values.
    """
    pairs = pair_columns(old.columns, new.columns)
    same = bool(pairs) and all(before.origin == after.origin for before, after in pairs)
    return same and have_same_defaults(old.schema, new.schema)


def whole_version(snapshot: Snapshot, workspace: Workspace) -> DiffSide:
    """Read all of a snapshot's rows as one side of a diff."""
    rows, metadata = SnapshotReader(snapshot, workspace).rows(), snapshot.arrow_metadata
    return DiffSide(snapshot.columns, rows, snapshot, snapshot, metadata=metadata)
