"""Backs up and restores a store that lies on S3 and in one PostgreSQL database.

A backup is a folder with `database.dump`, `files/SHA256` and `manifest.json`, which gives each
key of the bucket its hash. It reads ODVS's settings, and needs pg_dump and pg_restore.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psycopg
from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError

import odvs
from odvs.io.s3 import S3Account

_FORMAT = 1
_THREADS = 8
_METADATA = re.compile(r"(.*)/(\d+)-[^/]*\.metadata\.json")
_TABLES = "SELECT table_namespace, metadata_location FROM iceberg_tables WHERE catalog_name = %s"
# The `sha256` and `etag` of each key.
_Files = dict[str, dict[str, str]]


class Stores:
    def __init__(self) -> None:
        settings = odvs.open().settings
        uri = settings.catalog_uri or ""
        if not (settings.s3_bucket and uri.startswith("postgres") and uri == settings.registry_uri):
            raise odvs.InputError(
                "This needs a bucket, and one PostgreSQL database for the catalog and registry.",
                "Set ODVS_S3_BUCKET, and the same ODVS_CATALOG_URI and ODVS_REGISTRY_URI.",
            )
        self.warehouse = settings.s3_bucket
        self.bucket, _, self.prefix = f"{self.warehouse}/".partition("/")
        self.uri = re.sub(r"^postgres\w*(\+\w+)?", "postgresql", uri)
        self.s3 = S3Account.of(settings).new_client()

    def etags(self) -> dict[str, str]:
        pages = self.s3.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=self.bucket, Prefix=self.prefix)
        return {item["Key"]: item["ETag"] for page in found for item in page.get("Contents", [])}

    def run(self, program: str, *arguments: object) -> None:
        """The password goes in the environment, since anyone can see a command line."""
        address: dict[str, Any] = psycopg.conninfo.conninfo_to_dict(self.uri)
        secret = {"PGPASSWORD": address.pop("password")} if "password" in address else {}
        command = [program, "--no-password", "--dbname", psycopg.conninfo.make_conninfo(**address)]
        if subprocess.run([*command, *map(str, arguments)], env=os.environ | secret).returncode:
            raise odvs.StorageError(f"{program} failed, for the reason above.")


def create(stores: Stores, folder: Path) -> None:
    """Commits may go on meanwhile. The backup has those that the dump has."""
    name = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    previous = max(folder.glob("[0-9]*Z/manifest.json"), default=None)
    draft = folder / f".unfinished-{name}"
    (draft / "files").mkdir(parents=True)
    try:
        draft.chmod(0o700)
        files = _dump(stores, draft)
        heads = list(files)
        files |= _copy_the_rest(stores, draft, heads, previous)
        _refuse_purged(stores, heads)
        dump = _sha256(draft / "database.dump")
        manifest = {"format": _FORMAT, "warehouse": stores.warehouse, "dump": dump, "files": files}
        (draft / "manifest.json").write_text(json.dumps(manifest, indent=1), "utf-8")
        draft.rename(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    print(f"Backed up the database and {len(files):,} files to {folder / name}.")


def _dump(stores: Stores, draft: Path) -> _Files:
    """With each table's metadata file as of the dump, at once: later commits delete it."""
    with psycopg.connect(stores.uri) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        [(snapshot,)] = connection.execute("SELECT pg_export_snapshot()")
        files = {}
        for _, location in _tables(connection):
            key = location.removeprefix(f"s3://{stores.bucket}/")
            if key == location or not key.startswith(stores.prefix):
                raise odvs.InputError(f"{location} is in the catalog, but outside the warehouse.")
            files[key] = _download(stores, key, draft)
        dump = draft / "database.dump"
        stores.run("pg_dump", "--format=custom", "--snapshot", snapshot, "--file", dump)
    return files


def _copy_the_rest(stores: Stores, draft: Path, heads: list[str], previous: Path | None) -> _Files:
    known: _Files = {}
    # A damaged backup must not prevent the next.
    with suppress(odvs.InputError):
        known = _manifest(previous.parent)["files"] if previous else {}
    newest = {found[1]: int(found[2]) for found in map(_METADATA.fullmatch, heads) if found}
    files = {}

    def copy(key: str, etag: str) -> None:
        # Metadata that is ahead of the restored catalog would stop gc.
        if (found := _METADATA.fullmatch(key)) and int(found[2]) >= newest.get(found[1], 1 << 62):
            return
        if previous and (old := known.get(key)) and old["etag"] == etag:
            with suppress(OSError):
                if _sha256(source := previous.parent / "files" / old["sha256"]) == old["sha256"]:
                    os.link(source, draft / "files" / old["sha256"])
                    files[key] = old
                    return
        # A commit that loses a race takes its files back, and one that wins deletes old metadata.
        with suppress(stores.s3.exceptions.NoSuchKey):
            files[key] = _download(stores, key, draft)

    etags = stores.etags()
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(copy, etags, etags.values()))
    return files


def _refuse_purged(stores: Stores, heads: list[str]) -> None:
    """A purge takes the table from the catalog first, and then the files that the dump needs."""
    with psycopg.connect(stores.uri) as connection:
        folders = {location.rpartition("/")[0] for _, location in _tables(connection)}
    for key in heads:
        if (folder := f"s3://{stores.bucket}/{key}".rpartition("/")[0]) not in folders:
            raise odvs.StorageError(
                f"The table in {folder} was purged during the backup.", "Make the backup again."
            )


def _download(stores: Stores, key: str, draft: Path) -> dict[str, str]:
    answer, part = stores.s3.get_object(Bucket=stores.bucket, Key=key), draft / uuid.uuid4().hex
    with part.open("wb") as file:
        shutil.copyfileobj(answer["Body"], file)
    part.replace(draft / "files" / (sha256 := _sha256(part)))
    return {"sha256": sha256, "etag": answer["ETag"]}


def check(stores: Stores, backup: Path) -> None:
    """It asks neither server, so it can come before the present data is deleted."""
    print(f"The dump and all {len(_checked(stores, backup)):,} files are whole.")


def _checked(stores: Stores, backup: Path) -> dict[str, Path]:
    """The file for each key."""
    manifest = _manifest(backup)
    if manifest["warehouse"] != stores.warehouse:
        raise odvs.InputError(
            f"The backup is of {manifest['warehouse']}, and Iceberg stores absolute paths.",
            "Restore it with that ODVS_S3_BUCKET, on any server.",
        )
    paths = {key: backup / "files" / file["sha256"] for key, file in manifest["files"].items()}
    hashes = {path: path.name for path in paths.values()}
    for path, sha256 in (hashes | {backup / "database.dump": manifest["dump"]}).items():
        if not path.is_file() or _sha256(path) != sha256:
            raise odvs.StorageError(f"{path} is missing or damaged.", "Restore another backup.")
    return paths


def restore(stores: Stores, backup: Path) -> None:
    """Nothing is written until every check has passed."""
    with psycopg.connect(stores.uri) as connection:
        if connection.execute("SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount:
            raise odvs.InputError("The database has tables already.", "Restore into a new one.")
    paths = _checked(stores, backup)
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda key: stores.s3.upload_file(paths[key], stores.bucket, key), paths))
    options = ["--single-transaction", "--no-owner", "--no-privileges"]
    stores.run("pg_restore", *options, backup / "database.dump")
    print(f"Restored the database and {len(paths):,} files.")
    verify(stores)


def verify(stores: Stores) -> None:
    """Every version and branch, in every namespace."""
    with psycopg.connect(stores.uri) as connection:
        namespaces = sorted({namespace for namespace, _ in _tables(connection)})
    failures = 0
    for namespace in namespaces:
        store = odvs.open(iceberg_db=namespace, progress=False)
        for dataset in store.datasets():
            refs: Any = (store.tag(dataset), store.branch(dataset))
            for revision in (f"{dataset}@{ref.name}" for listed in refs for ref in listed):
                try:
                    print(f"{namespace}.{revision} {store.verify(revision).fingerprint}")
                except odvs.UpkeepError as error:
                    print(f"Error: {error}", file=sys.stderr)
                    failures += 1
    if failures:
        raise odvs.StorageError(f"Of the versions and branches, {failures} did not verify.")


def _tables(connection: psycopg.Connection) -> list[tuple[str, str]]:
    [(catalog,)] = connection.execute("SELECT to_regclass('iceberg_tables')")
    name = odvs.open().settings.catalog
    return connection.execute(_TABLES, [name]).fetchall() if catalog else []


def _manifest(backup: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError):
        manifest: dict[str, Any] = json.loads((backup / "manifest.json").read_bytes())
        if manifest.get("format") == _FORMAT:
            return manifest
    raise odvs.InputError(f"{backup} has no manifest.json of a backup in format {_FORMAT}.")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    actions = [(create, "FOLDER"), (check, "BACKUP"), (restore, "BACKUP"), (verify, None)]
    for action, folder in actions:
        command = commands.add_parser(action.__name__)
        command.set_defaults(action=action, paths=[])
        if folder:
            command.add_argument("paths", metavar=folder, nargs=1, type=Path)
    given = parser.parse_args(arguments)
    try:
        given.action(Stores(), *given.paths)
    except (
        odvs.OdvsError,
        OSError,
        psycopg.Error,
        Boto3Error,
        BotoCoreError,
        ClientError,
    ) as error:
        print(f"Error: {error}", file=sys.stderr)
        return getattr(error, "exit_status", 1)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
