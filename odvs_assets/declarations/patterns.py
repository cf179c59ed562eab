"""Source patterns: which files there are, and which partition each belongs to."""

import glob
import os
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from odvs_assets.declarations.errors import FieldError
from odvs_assets.declarations.parts import Windows

_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_SCHEME = re.compile(r"([A-Za-z][\w+.-]+)://")
_TOKEN = re.compile(r"(\{\w*\}|\*\*/?|\*|\?|\[!?\]?[^\]]*\])")
_TIMES = {"date": "%Y-%m-%d", "year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
_PLACEHOLDER_REGEXES = {
    "version": "[^/]+",
    "date": "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    "year": "[0-9]{4}",
}
_NEEDED = {"monthly": 2, "daily": 3, "hourly": 4}
_UNITS = ("year", "month", "day", "hour")
_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?|gz|zst|zip))+$", re.I)


def check_pattern(source: str, windows: Windows | None) -> None:
    """Raise FieldError if a source's placeholders, such as `{date}`, do not suit its partitions."""
    names = set(_PLACEHOLDER.findall(source))
    allowed = list(_TIMES) if windows else ["version"]
    if odd := sorted(names - set(allowed)):
        known = ", ".join(f"{{{name}}}" for name in allowed)
        kind = "windows" if windows else "deliveries"
        raise FieldError("source", f"it has {{{odd[0]}}}, and a pattern of {kind} takes {known}")
    names |= {"year", "month", "day"} if "date" in names else set()
    if windows and (missing := [u for u in _UNITS[: _NEEDED[windows.type]] if u not in names]):
        raise FieldError(
            "source",
            f"it must say which {missing[0]} a file belongs to, as in inbox/{{date}}*.csv or "
            "inbox/{year}/{month}/{day}/{hour}/*.csv",
        )


@dataclass(frozen=True)
class SourcePattern:
    """A declared source, such as `inbox/{date}*.csv`, that maps files to partitions.

    `folder` is taken as it is, and `text` below it may hold wildcards and placeholders.
    """

    folder: str
    text: str

    @classmethod
    def of(cls, source: str, relative_to: Path) -> "SourcePattern":
        """Split a source into its fixed folder and the rest. A folder means every file below it."""
        scheme = _SCHEME.match(source)
        if scheme and scheme[1].lower() not in ("s3", "s3a", "file"):
            return cls("", source)
        if scheme and scheme[1].lower() != "file":
            bucket, _, key = source[scheme.end() :].partition("/")
            return cls(f"s3://{bucket}/", key + "**/*" if key.endswith("/") or not key else key)
        given = Path(source.removeprefix("file://")).expanduser()
        if (whole := Path(os.path.normpath(relative_to / given))).is_file():
            return cls(f"file://{whole.parent.as_posix().rstrip('/')}/", glob.escape(whole.name))
        parts = [*given.parts, "**", "*"] if source.endswith("/") or whole.is_dir() else given.parts
        fixed = next((at for at, p in enumerate(parts) if _TOKEN.search(p)), len(parts) - 1)
        folder = Path(os.path.normpath(relative_to.joinpath(*parts[:fixed]))).as_posix()
        return cls(f"file://{folder.rstrip('/')}/", "/".join(parts[fixed:]))

    def __str__(self) -> str:
        return self.folder + self.text

    @property
    def listable(self) -> bool:
        """Whether the source is in a folder or on S3, where files can be seen to arrive."""
        return bool(self.folder)

    @property
    def root(self) -> str:
        """The fixed folder as `ingest` takes it: with wildcards escaped, and no `file://`."""
        return glob.escape(self.folder).removeprefix("file://")

    @property
    def has_placeholders(self) -> bool:
        """Whether the source has a placeholder, such as `{version}` or `{date}`."""
        return bool(_PLACEHOLDER.search(self.text))

    def source(self, values: dict[str, str]) -> str:
        """Fill in the placeholders to make a source for `ingest`.

        One without a value becomes `*`.
        """

        def fill(match: re.Match[str]) -> str:
            if (value := values.get(match[1])) is None:
                return "*"
            if not self.listable:
                return value
            # A wildcard in a folder such as day=2024-03-01 makes it a column.
            return f"{value[:-1]}[{value[-1]}]" if match[1] in _TIMES else glob.escape(value)

        def fill_run(run: re.Match[str]) -> str:
            # Neighbouring stars would make `**`, which descends into folders.
            return re.sub(r"\*+", "*", _PLACEHOLDER.sub(fill, run[0]))

        text = re.sub(r"\*?(\{\w*\}\*?)+", fill_run, self.text)
        return self.root + text

    def values_in(self, uri: str) -> dict[str, str] | None:
        """Read the placeholders' values from a file's URI. None if it does not match."""
        match = self._regex.fullmatch(uri.removeprefix(self.folder))
        return match.groupdict() if match else None

    def time_of(self, uri: str) -> datetime | None:
        """Read the time that a file's URI spells. None if it does not match or is no real time."""
        if (values := self.values_in(uri)) is None:
            return None
        day = values.get("date") or f"{values['year']}-{values['month']}-{values.get('day', '01')}"
        try:
            return datetime.fromisoformat(f"{day}T{values.get('hour', '00')}:00")
        except ValueError:
            return None

    def delivery_of(self, uri: str) -> str | None:
        """Name the delivery that a file belongs to.

        None if its URI does not match. The name is the `{version}`, or else the file's path below
        the last fixed folder, without its suffix.
        """
        if (values := self.values_in(uri)) is None:
            return None
        below = self.text[: match.start()] if (match := _TOKEN.search(self.text)) else self.text
        path = uri.removeprefix(self.folder + below[: below.rfind("/") + 1])
        name = values.get("version") or _SUFFIXES.sub("", path).replace("/", "-")
        # A version's name and a partition's cannot hold these.
        plain = "".join(letter if letter.isprintable() else "_" for letter in name)
        return re.sub(r"[@~]|\.{3,}", "_", plain).strip() or None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        """The regular expression for a path below the folder, with a group for each placeholder."""
        parts, seen = [], set()
        for at, token in enumerate(_TOKEN.split(self.text)):
            if at % 2 == 0:
                parts.append(re.escape(token))
            elif token.startswith("{"):
                name = token[1:-1]
                shape = _PLACEHOLDER_REGEXES.get(name, "[0-9]{2}")
                parts.append(f"(?P={name})" if name in seen else f"(?P<{name}>{shape})")
                seen.add(name)
            elif token.startswith("["):
                inner = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
                parts.append(f"[{'^' if token[1] == '!' else ''}{inner}]" if inner else r"\[!?\]")
            else:
                parts.append({"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}[token])
        return re.compile("".join(parts), re.S)


def time_values(start: datetime, windows: Windows) -> dict[str, str]:
    """Give the placeholders' values that all files of the window from `start` share."""
    shared = {*_UNITS[: _NEEDED[windows.type]], *(() if windows.type == "monthly" else ["date"])}
    return {name: start.strftime(form) for name, form in _TIMES.items() if name in shared}
