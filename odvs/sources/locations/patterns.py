"""Which files a glob or a folder selects or ignores, on a disk, in a bucket or on the Hub."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import takewhile

from odvs.errors import InputError
from odvs.names import counted, listed
from odvs.sources.locations.hive import Partition, partition_of
from odvs.sources.locations.saved_datasets import SPLIT, saved_datasets

# Hadoop, Spark and Arrow pass over such a name, but a person may have meant it as data.
UNDERSCORE = "underscore"
_IGNORE_PATTERNS = {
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
_ANY_IGNORED = re.compile("|".join(_IGNORE_PATTERNS.values()), re.I)
COMPRESSED_SUFFIX = r"\.(gz|gzip|bz2|xz|zstd?)"
_PACKED = f"({COMPRESSED_SUFFIX})?"
_DATA = re.compile(
    rf"\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrows?|feather|ipc|orc|xls[xmb]?|ods|zip){_PACKED}$",
    re.IGNORECASE,
)
# Hive, Athena and Firehose write files without a suffix.
_PERHAPS_DATA = re.compile(rf"([^.]+|.*\.(txt|dat|tab|psv)){_PACKED}", re.I | re.S)
_PROSE = re.compile(r"(readme|licen[cs]e|notice|changelog)(\.\w+)?", re.I)
WILDCARDS = frozenset("*?[")
_TABLE_FORMATS = {
    "a Delta Lake": re.compile(r"(^|/)_delta_log/"),
    "a Hudi": re.compile(r"(^|/)\.hoodie/"),
    "an Iceberg": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json$"),
}


def ignore_reasons(name: str, folder: bool) -> set[str]:
    """Return the reasons to ignore a file or folder of this name, such as `hidden` or `backup`.

    A glob has the reasons that it spells out, and then matches such names.
    """
    if not _ANY_IGNORED.search(name) or (folder and "=" in name and not name.startswith(".")):
        return set()
    return {
        reason for reason, pattern in _IGNORE_PATTERNS.items() if re.search(pattern, name, re.I)
    }


def is_data(path: str) -> bool:
    """Tell whether a path has the suffix of a format that ODVS reads, compressed or not."""
    return bool(_DATA.search(path))


def is_prose(path: str) -> bool:
    """Tell whether a path is a README, licence, notice or changelog."""
    return not is_data(path) and bool(_PROSE.fullmatch(path.rpartition("/")[2]))


def data_files(paths: list[str]) -> list[str]:
    """Return the paths with the suffix of a data format, or else those that may be data."""
    return [path for path in paths if is_data(path)] or [
        path
        for path in paths
        if _PERHAPS_DATA.fullmatch(path.rpartition("/")[2]) and not is_prose(path)
    ]


@dataclass(frozen=True)
class FileSelection:
    """The files that a path, folder or glob selects, in order of name, with their folders' values.

    `left_out` has those that were passed over though they might be data.
    """

    files: dict[str, Partition] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warning that names the files that were left out, if any were."""
        if not self.left_out:
            return ()
        return (
            f"Left out {counted(len(self.left_out), 'file')} not named as data: "
            f"{listed(self.left_out, 5)}.",
        )

    def require(self, source: str, cause: str, remedy: str) -> None:
        """Refuse a selection that has no files.

        The error names the files that were left out or, if none were, has `cause` and `remedy`.
        """
        if self.files:
            return
        if self.left_out:
            raise InputError(
                f"{source} has no data file, only {listed(self.left_out, 5)}.",
                'To read those, spell their names out in a glob, as in "*.log" or "_*".',
            )
        raise InputError(cause, remedy)


@dataclass(frozen=True)
class PathPattern:
    """A glob or a folder, as a pattern that selects from a list of paths.

    `base` is empty or ends in a slash, and each of `segments` matches names below it.
    """

    base: str
    segments: tuple[str, ...]
    # Whether the files are asked for as a folder's, so that only data files count.
    folder: bool

    @classmethod
    def of_glob(cls, text: str) -> "PathPattern":
        """Parse a glob. One that ends in a slash stands for the data files of its folders."""
        *folders, last = text.split("/")
        fixed = list(takewhile(WILDCARDS.isdisjoint, folders))
        ending = ["**", "*"] if last in ("", "**") else [last]
        base = "".join(f"{name}/" for name in fixed)
        return cls(base, (*folders[len(fixed) :], *ending), folder=not last)

    @classmethod
    def of_folder(cls, text: str) -> "PathPattern":
        """Return the pattern for all the data files in a folder, at any depth."""
        return cls(text and f"{text.removesuffix('/')}/", ("**", "*"), folder=True)

    def select(self, paths: Iterable[str]) -> FileSelection:
        """Select the paths that match, passing over hidden, temporary and other ignored files."""
        below = sorted({p.removeprefix(self.base) for p in paths if p.startswith(self.base)})
        splits: dict[str, str] = {}
        if self.folder:
            self._refuse_table(below)
            bookkeeping, splits = saved_datasets(below, self.base)
            below = [path for path in below if path not in bookkeeping]
        matched = [path for path in below if self._matches(path, ())]
        kept = data_files(matched) if self.folder else matched
        left_out = {path for path in set(matched) - set(kept) if not is_prose(path)}
        left_out |= {
            path
            for path in set(below) - set(matched)
            if "_" in path and is_data(path) and self._matches(path, [UNDERSCORE])
        }
        files = {self.base + path: partition_of(path.split("/")[:-1]) for path in kept}
        for path in splits.keys() & kept:
            files[self.base + path] = {**files[self.base + path], SPLIT: splits[path]}
        return FileSelection(files, sorted(left_out))

    def _matches(self, path: str, tolerated: Collection[str]) -> bool:
        """Tell whether a path below the base matches and is not ignored.

        The `tolerated` reasons to ignore a name do not count.
        """
        names, segments = path.split("/"), self.segments
        # The segments that the next name may be held against.
        waiting = {0}
        for number, name in enumerate(names, 1):
            folder, reached = number < len(names), set()
            own = ignore_reasons(name, folder).difference(tolerated)
            for at, segment in enumerate(segments):
                if at not in waiting:
                    continue
                if segment == "**":
                    waiting.add(at + 1)
                    if not own:
                        reached.add(at)
                elif fnmatchcase(name, segment) and own <= ignore_reasons(segment, folder):
                    reached.add(at + 1)
            waiting = reached
        return len(segments) in waiting

    def _refuse_table(self, paths: list[str]) -> None:
        """Refuse a folder that holds a Delta Lake, Hudi or Iceberg table."""
        for kind, sign in _TABLE_FORMATS.items():
            if any(map(sign.search, paths)):
                raise InputError(
                    f"{self.base or 'The folder'} holds {kind} table, whose files may include rows "
                    "that were deleted or replaced.",
                    "Read it with its own library and commit the frame, or name files with a glob.",
                )


def select(text: str, paths: Collection[str]) -> FileSelection:
    """Select from `paths` what `text` names: one file, or else a folder, or else a glob."""
    if text in paths:
        return FileSelection({text: {}})
    folder = PathPattern.of_folder(text)
    is_folder = any(path.startswith(folder.base) for path in paths)
    return (folder if is_folder else PathPattern.of_glob(text)).select(paths)
