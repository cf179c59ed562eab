"""Committing to a table that another engine made: what its properties ask, and what ODVS adds."""

import re
from collections.abc import Mapping

from odvs.ingest_options import Codec
from odvs.storage.metadata.commit_metadata import FORMAT
from odvs.storage.metadata.table import FORMAT_KEY, Table, is_foreign

_CODECS: dict[str, Codec] = {
    "zstd": "zstd",
    "snappy": "snappy",
    "gzip": "gzip",
    "uncompressed": "none",
}
# This matches the data, delete, order, manifest and commit metadata files that ODVS writes.
_OWN_FILE = re.compile(
    r"[0-9a-f]{20}-[^/]*\.parquet|snap-[0-9]+-([0-9a-f]{8}-)?(m[0-9]+\.avro|list\.avro|odvs\.json)"
)


def codec_of(table: Table) -> Codec | None:
    """Return the compression codec that the table's properties name, if ODVS can write it."""
    return _CODECS.get(table.raw.properties.get("write.parquet.compression-codec", "").lower())


def copies_on_write(properties: Mapping[str, str]) -> bool:
    """Tell whether a table's properties ask for data files to be rewritten, not delete files."""
    modes = (properties.get(f"write.{verb}.mode", "") for verb in ("delete", "update", "merge"))
    return "copy-on-write" in map(str.lower, modes)


def drops_old_metadata(properties: Mapping[str, str]) -> bool:
    """Tell whether a table's metadata files are to be deleted once they leave its log.

    Unless a property says, they are deleted only in a table that ODVS made.
    """
    asked = properties.get("write.metadata.delete-after-commit.enabled")
    return not is_foreign(properties) if asked is None else asked.lower() == "true"


def shares_files(table: Table) -> bool:
    """Tell whether other tables may use the data files of another engine's table.

    Its owners say so with Iceberg's own property, `gc.enabled=false`.
    """
    return table.is_foreign and table.raw.properties.get("gc.enabled", "").lower() == "false"


def is_own_file(path: str) -> bool:
    """Tell whether a file has the kind of name that an ODVS commit gives its files."""
    return _OWN_FILE.fullmatch(path.rpartition("/")[2]) is not None


def first_commit_notice(table: Table | None) -> list[str]:
    """Return the warning that says what ODVS's first commit adds to another engine's table.

    The list is empty for any other commit.
    """
    if table is None or not table.is_foreign or FORMAT_KEY in table.raw.properties:
        return []
    notice = (
        f"This is ODVS's first commit to a table of another engine. It sets the table properties "
        f"{FORMAT_KEY}={FORMAT} and odvs.inherited.*, and keeps its own files in metadata/, listed "
        "among the table's statistics files so that clean-ups spare them."
    )
    if not copies_on_write(table.raw.properties):
        notice += (
            " Changed rows go into position-delete files, unless the table sets "
            "write.delete.mode=copy-on-write."
        )
    return [notice]
