"""Detecting a file's format: by its content where that tells, and else by its name."""

import codecs
import re
from pathlib import Path

from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.manifest import Format

_BY_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    ".orc": "orc",
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
_BY_TYPE: dict[str, Format] = {kind: kind for kind in _BY_SUFFIX.values()}
# These say where a source is, and leave its format open.
_LOCATION_TYPES = ("hf_hub", "s3", "http")

# Any zip file that is left is a workbook, since the others have been unpacked by now.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARROW_FILE, ARROW_STREAM = b"ARROW1\0\0", b"\xff" * 4
_UNSUPPORTED = {
    rb"%PDF-": "a PDF document",
    rb"SQLite format 3\x00": "a SQLite database",
    rb"FEA1\x00": "a Feather file of version 1, which Arrow is giving up",
    rb"Obj\x01": "an Avro file",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"(?s:.{257})ustar(\x00|  \x00)": "a tar archive",
    rb"version https://git-lfs": "a Git LFS pointer, not the data",
}
_MARKUP = rb"(?i)\s*<(!doctype html|html[\s>]|\?xml\s|table[\s>])"
_FIRST_LINE_BYTES = 16 << 20
_EMPTY_REMEDIES = {
    "csv": "A file with no rows still needs its header.",
    **dict.fromkeys(["parquet", "arrow", "orc", "excel"], "Check that the file is complete."),
}
NO_RECORDS_REMEDY = "To commit an empty version, use a CSV or Parquet file with a header."
READABLE_FORMATS = (
    "ODVS reads CSV, JSON, JSON Lines, Parquet, Arrow, ORC and Excel files, also in gzip, zstd, "
    "bz2, xz or zip."
)


def is_workbook(path: Path) -> bool:
    """Tell whether a file has both the suffix and the first bytes of a workbook.

    Nothing is unpacked, so a workbook under another name is missed.
    """
    if _named_format(path, None) != "excel":
        return False
    with path.open("rb") as file:
        return file.read(4).startswith(_WORKBOOK_SIGNATURES)


def binary_format(path: Path, source_type: str | None) -> Format | None:
    """Return a file's binary format, by its first bytes or its name, or None if it should be text.

    An empty file is refused, and so is a known format that ODVS does not read.
    """
    with path.open("rb") as file:
        head = file.read(512)
    named = _named_format(path, source_type)
    if not head:
        raise InputError(
            f"{path.name} is empty.", _EMPTY_REMEDIES.get(named or "csv", NO_RECORDS_REMEDY)
        )
    if head.startswith(_WORKBOOK_SIGNATURES):
        return "excel"
    if head.startswith(b"PAR1\x15") or named == "parquet":
        return "parquet"
    if head.startswith((ARROW_FILE, ARROW_STREAM)):
        return "arrow"
    if head.startswith(b"ORC") and _ends_as_orc(path):
        return "orc"
    for signature, kind in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise InputError(f"{path.name} is {kind}.", READABLE_FORMATS)
    if named in ("arrow", "orc"):
        return named
    if source_type == "excel":
        raise InputError(f"{path.name} is not a workbook.", "Leave out --source-type.")
    return None


def text_format(path: Path, source_type: str | None) -> Format:
    """Return the format of a text file in UTF-8: CSV, JSON or JSON Lines. HTML and XML are refused.

    The content counts as well as the name: many a file called .xls is CSV, and many a .json is JSON
    Lines.
    """
    with path.open("rb") as file:
        head = file.read(4096).removeprefix(codecs.BOM_UTF8)
    if source_type == "csv":
        return "csv"
    if re.match(_MARKUP, head):
        raise InputError(
            f"{path.name} is HTML or XML, such as a web page.",
            f"{READABLE_FORMATS} If a spreadsheet opens it, save it from there as CSV.",
        )
    named = _named_format(path, source_type)
    if named not in ("json", "jsonl"):
        # A header may begin with a bracket, but hardly with a key and its colon.
        if not re.match(rb'\s*(\[\s*)?\{\s*"[^"\r\n]*"\s*:', head):
            return "csv"
        named = "json"
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        first = text.readline(_FIRST_LINE_BYTES).strip()
    if first.startswith("{"):
        whole_line = first.endswith("}")
        return "jsonl" if whole_line else "json" if first == "{" else named
    return "json" if first.startswith("[") else named


def named_json_lines(path: Path, source_type: str | None) -> bool:
    """Tell whether `--source-type`, or else the file's suffix, says JSON Lines."""
    return _named_format(path, source_type) == "jsonl"


def _ends_as_orc(path: Path) -> bool:
    """Tell whether a file ends with ORC's signature and the one byte of its postscript's length.

    The first bytes are not proof enough, since a CSV file may start with ORCID.
    """
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 5))
        return file.read(4) == b"\x03ORC"


def _named_format(path: Path, source_type: str | None) -> Format | None:
    """Return the format that `--source-type` names, or else the one that the file's suffix does."""
    if source_type is None or source_type in _LOCATION_TYPES:
        return _BY_SUFFIX.get(path.suffix.lower())
    if source_type not in _BY_TYPE:
        raise InputError(
            f"There is no source type {quoted(source_type)}.", f"Use {', '.join(_BY_TYPE)}."
        )
    return _BY_TYPE[source_type]
