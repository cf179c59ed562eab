"""Users' text for a page that others will read: inert, and without secrets or local paths."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from odvs.sources.locations.uris import Uri, public_uri

_URI = re.compile(r"[A-Za-z][\w+.:-]{0,40}://\S+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# An underscore between two letters or digits marks nothing.
_MARKS = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])")
# As entities, which no Markdown dialect, HTML parser or template engine takes for syntax.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", "}": "&#125;"})
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=])(?!-\d))")


def source_name(uri: str) -> str:
    """A file on this machine goes by its name alone."""
    parsed = Uri.parse(uri)
    return PurePath(uri).name if parsed is None or parsed.kind == "file" else public_uri(uri)


class Page:
    def __init__(self, private_folders: Iterable[os.PathLike[str] | str]) -> None:
        folders = {path for path in map(PurePath, private_folders) if len(path.parts) > 1}
        names = sorted((re.escape(str(folder)) for folder in folders), key=len, reverse=True)
        self._private = re.compile(rf"(?<![\w.])({'|'.join(names) or '(?!)'})(?![\w-])")
        self._blocks: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def public(self, text: str) -> str:
        return self._private.sub("…", _URI.sub(lambda uri: source_name(uri[0]), text))

    def heading(self, text: str, level: int = 2) -> None:
        self._blocks.append(f"{'#' * level} {self._inline(text)}")

    def text(self, text: str) -> None:
        paragraphs = (self._line(part) for part in re.split(r"\n\s*\n", text))
        self._blocks += filter(None, paragraphs)

    def items(self, items: Iterable[str]) -> None:
        if lines := [f"- {self._line(item)}" for item in items]:
            self._blocks.append("\n".join(lines))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
        cells = [[self._inline(cell or "") for cell in row] for row in rows]
        lines = [headers, ["---"] * len(headers), *cells]
        self._blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def python(self, code: str) -> None:
        """Nothing can be escaped in a code block, so it must hold no users' text."""
        self._blocks.append(f"```python\n{code}\n```")

    def _line(self, text: str) -> str:
        return _OPENS_BLOCK.sub(r"\1\\", self._inline(text), count=1)

    def _inline(self, text: str) -> str:
        plain = _CONTROL.sub(" ", self.public(text)).strip()
        return _MARKS.sub(r"\\\g<0>", plain).translate(_ENTITIES)
