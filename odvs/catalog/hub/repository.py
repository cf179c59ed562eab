"""`odvs publish`: building a version as a Hugging Face repository, in a folder or on the Hub."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ByteSize, TypeAdapter, ValidationError

from odvs.backend import Backend
from odvs.catalog.hub.card import snapshot_card
from odvs.catalog.hub.features import SHARDS, as_hub_array, hub_schema
from odvs.errors import InputError
from odvs.io.files import PARTIAL_FILES, atomic_write, partial_path, reporting_write_errors
from odvs.names import listed, quoted
from odvs.results import Result, SnapshotId
from odvs.sources.locations.local import local_path
from odvs.sources.locations.uris import Uri
from odvs.storage.metadata.table import Snapshot
from odvs.versions.external_datasets import snapshot_of
from odvs.versions.read import Version
from odvs.versions.revisions import short_name
from odvs.versions.user_files import Location, sha256_of

_GROUP_BYTES = 64 << 20
_MIN_SHARD_BYTES = 1000
# This file lists those of the last build, each with its SHA-256.
MANIFEST = ".odvs-publish.json"
_FORMAT = 1
# The folder may be a clone of the Hub's repository.
_LEFT_ALONE = (".git", ".gitattributes", ".DS_Store", MANIFEST, PARTIAL_FILES)


class Published(Result):
    """The result of publishing a version as a Hugging Face repository.

    `files` are relative to the repository. `output` is the folder, if one was asked for, and `url`
    is that of the commit on the Hub, if it was uploaded.
    """

    dataset: str
    version: str | None
    snapshot_id: SnapshotId
    rows: int
    output: str | None
    files: list[str]
    size_bytes: int
    repository: str | None
    url: str | None
    warnings: list[str]


def publish(
    backend: Backend,
    revision: str,
    output: Location | None,
    to: str | None,
    licence: str | None,
    public: bool,
    shard_size: int | str,
) -> Published:
    """Write a version as Parquet shards with a dataset card, to a folder, to the Hub, or to both.

    `output` names the folder and `to` the repository, which is created as private unless `public`
    is set.
    """
    if output is None and to is None:
        raise InputError("There is nowhere to publish to.", "Pass --output FOLDER, --to or both.")
    repository, shard_bytes = (
        None if to is None else _parse_repository(to),
        _parse_shard_size(shard_size),
    )
    snapshot, scratch = snapshot_of(backend, revision), backend.workspace()
    folder = scratch.new_path("") if output is None else _output_folder(output)
    with replacing(folder) as draft:
        card = snapshot_card(backend, snapshot, licence, repository)
        with atomic_write(draft / "README.md") as file:
            file.write(card.content.encode())
        rows = _write_shards(backend, snapshot, draft, shard_bytes)
    files, url = files_in(folder), None
    if repository is not None:
        from odvs.catalog.hub.upload import upload

        message = f"Publish {snapshot.table.name}@{short_name(snapshot)}"
        url = upload(folder, files, repository, message, public)
    warnings = [] if rows else ["The version has no rows, and load_dataset refuses an empty split."]
    if card.metadata["license"] == "unknown":
        warnings.append("The card names no licence. Pass --license to give one.")
    return Published(
        dataset=card.dataset,
        version=card.version,
        snapshot_id=snapshot.id,
        rows=rows,
        output=None if output is None else str(folder),
        files=files,
        size_bytes=sum((folder / name).stat().st_size for name in files),
        repository=repository,
        url=url,
        warnings=warnings,
    )


def _write_shards(backend: Backend, snapshot: Snapshot, folder: Path, shard_bytes: int) -> int:
    """Write a snapshot's rows as Parquet shards in a folder, and return the number of rows.

    A shard ends with the row group that fills it.
    """
    version = Version(backend, snapshot, None)
    schema, paths, rows = hub_schema(version.schema), list[Path](), 0
    groups = _row_groups(version, schema, min(shard_bytes, _GROUP_BYTES))
    group = next(groups, None)
    while group is not None or not paths:
        paths.append(folder / SHARDS.replace("*", str(len(paths))))
        with (
            atomic_write(paths[-1]) as file,
            pq.ParquetWriter(file, schema, compression="zstd", write_page_index=True) as writer,
        ):
            while group is not None and file.tell() < shard_bytes:
                writer.write_table(group)
                rows, group = rows + len(group), next(groups, None)
    for at, path in enumerate(paths):
        path.rename(folder / SHARDS.replace("*", f"{at:05d}-of-{len(paths):05d}"))
    return rows


def _row_groups(version: Version, schema: pa.Schema, group_bytes: int) -> Iterator[pa.Table]:
    """Yield a version's rows in the Hub's types, as tables of roughly `group_bytes` each."""
    waiting, size = [], 0.0
    for block in version.to_batches():
        batch = pa.record_batch(list(map(as_hub_array, block.columns, schema.types)), schema=schema)
        per_row = max(batch.nbytes / max(len(batch), 1), 1)
        step = max(int(group_bytes / per_row), 1)
        for start in range(0, len(batch), step):
            waiting.append(batch.slice(start, step))
            size += len(waiting[-1]) * per_row
            if 2 * size >= group_bytes:
                yield pa.Table.from_batches(waiting)
                waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _parse_repository(to: str) -> str:
    """Extract `owner/name` from `hf_hub://owner/name`, and refuse any other address."""
    from odvs.sources.locations.hub.fetch import HubSource

    uri = Uri.parse(to)
    hub = HubSource.parse(uri) if uri and uri.kind == "hf_hub" else None
    if hub is None or hub != HubSource(hub.repository, ""):
        raise InputError("--to names no repository on the Hub.", "Write hf_hub://owner/name.")
    return hub.repository


def _output_folder(output: Location) -> Path:
    """Resolve `--output` to an absolute local path, and refuse a URI."""
    text = os.fspath(output)
    if not text or "\0" in text or Uri.parse(text):
        raise InputError("--output takes a folder on this machine.", "For the Hub, use --to.")
    return local_path(text).resolve()


def _parse_shard_size(size: int | str) -> int:
    """Turn a size such as `500MB` into bytes, and refuse one that is too small for a shard."""
    try:
        number = int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        number = 0
    if number < _MIN_SHARD_BYTES:
        raise InputError(
            f"{quoted(size)} is no size for a shard.", "Give 1kB or more, as in 500MB."
        )
    return number


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a folder to build in, whose files replace the last build's once all are written."""
    is_new, draft = not folder.exists(), partial_path(folder)
    try:
        with reporting_write_errors(folder):
            _earlier_build(folder)
            draft.mkdir(parents=True)
            yield draft
            built = {name: sha256_of(draft / name) for name in files_in(draft)}
            # The old files go first and the new ones come last, so that the manifest knows whatever
            # an interruption leaves.
            for name in _earlier_build(folder):
                (folder / name).unlink()
            with atomic_write(folder / MANIFEST) as file:
                file.write(json.dumps({"format": _FORMAT, "files": built}, indent=2).encode())
            for name in built:
                (folder / name).parent.mkdir(exist_ok=True)
                (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def files_in(folder: Path) -> list[str]:
    """List the relative paths of a folder's files, without Git's and ODVS's own bookkeeping."""
    tops = [top for top in folder.iterdir() if not any(map(top.match, _LEFT_ALONE))]
    inner = [path for top in tops if not top.is_symlink() for path in top.rglob("*")]
    found = (path for path in [*tops, *inner] if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _earlier_build(folder: Path) -> list[str]:
    """List the files that the last build left in a folder.

    Raises InputError if the folder has any other file, or one has been edited.
    """
    if not folder.exists():
        return []
    if not folder.is_dir():
        raise InputError(f"{folder} is a file.", "Name a new or empty folder.")
    try:
        known = dict(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        known = {}
    names = files_in(folder)
    if others := [n for n in names if not known.get(n) or known[n] != sha256_of(folder / n)]:
        raise InputError(
            f"{folder} holds files that odvs publish did not write, or that were edited since: "
            f"{listed(others, 5)}.",
            "Name a new or empty folder. Nothing was changed.",
        )
    return names
