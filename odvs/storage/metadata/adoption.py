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
# The data, delete, order, manifest and record files that a commit of ODVS writes.
_OWN_FILE = re.compile(
    r"[0-9a-f]{20}-[^/]*\.parquet|snap-[0-9]+-([0-9a-f]{8}-)?(m[0-9]+\.avro|list\.avro|odvs\.json)"
)


def codec_of(table: Table) -> Codec | None:
    """The one that the table's properties name, if ODVS writes it."""
    return _CODECS.get(table.raw.properties.get("write.parquet.compression-codec", "").lower())


def copies_on_write(properties: Mapping[str, str]) -> bool:
    """Whether the table asks that files are rewritten, and no rows are hidden by delete files."""
    modes = (properties.get(f"write.{verb}.mode", "") for verb in ("delete", "update", "merge"))
    return "copy-on-write" in map(str.lower, modes)


def drops_old_metadata(properties: Mapping[str, str]) -> bool:
    """Whether a metadata file is deleted when it leaves the table's log."""
    asked = properties.get("write.metadata.delete-after-commit.enabled")
    return not is_foreign(properties) if asked is None else asked.lower() == "true"


def shares_files(table: Table) -> bool:
    """Whether a team has said, by Iceberg's own guard, that other tables may use its data files."""
    return table.is_foreign and table.raw.properties.get("gc.enabled", "").lower() == "false"


def is_own_file(path: str) -> bool:
    """Whether the file is named as a commit of ODVS names its own."""
    return _OWN_FILE.fullmatch(path.rpartition("/")[2]) is not None


def first_commit_notice(table: Table | None) -> list[str]:
    """The warning that tells a team what its table gains, until ODVS has committed to it."""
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
