"""Telling data files, by name, from what tools and people leave beside them."""

import re

# Hadoop, Spark and Arrow pass over such a name, but a person may have meant it as data.
UNDERSCORE = "underscore"

_MARKS = {
    "hidden": r"^\.",
    UNDERSCORE: r"^_",
    "lock": r"^~\$|\.lock$",
    "backup": r"~$|^#.*#$|\.(bak|sw[op])$",
    "checksum": r"\.(crc|md5|sha\d+)$",
    "unfinished": r"\.(te?mp|part|partial|filepart|(cr|op)?download|uploading|inprogress|incomplete"
    r"|aria2|!ut|!qb|_copying_)$",
    "system": r"^(__macosx|__pycache__|_temporary|_delta_log|_spark_metadata|thumbs\.db"
    r"|desktop\.ini|lost\+found|\$recycle\.bin)$|_\$folder\$$",
}
_ANY_MARK = re.compile("|".join(_MARKS.values()), re.I)
_PACKED = r"(\.(gz|bz2|xz|zst))?"
_DATA = re.compile(
    rf"\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrows?|feather|ipc|orc|xls[xmb]?|ods|zip){_PACKED}$",
    re.IGNORECASE,
)
# Hive, Athena and Firehose write files without a suffix.
_PERHAPS_DATA = re.compile(rf"([^.]+|.*\.(txt|dat|tab|psv)){_PACKED}", re.I | re.S)
_PROSE = re.compile(r"(readme|licen[cs]e|notice|changelog)(\.\w+)?", re.I)


def marks(name: str, folder: bool) -> set[str]:
    """The ways in which a name says that it is no data. A glob has those that it spells out."""
    if not _ANY_MARK.search(name) or (folder and "=" in name and not name.startswith(".")):
        return set()
    return {mark for mark, pattern in _MARKS.items() if re.search(pattern, name, re.I)}


def is_data(path: str) -> bool:
    return bool(_DATA.search(path))


def is_prose(path: str) -> bool:
    return not is_data(path) and bool(_PROSE.fullmatch(path.rpartition("/")[2]))


def data_files(paths: list[str]) -> list[str]:
    """Those with the suffix of a data format; failing that, those that may be data."""
    return [path for path in paths if is_data(path)] or [
        path
        for path in paths
        if _PERHAPS_DATA.fullmatch(path.rpartition("/")[2]) and not is_prose(path)
    ]
