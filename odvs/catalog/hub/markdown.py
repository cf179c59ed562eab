"""Writing Markdown in which users' text stays plain text, without secrets or local paths."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from odvs.sources.locations.uris import Uri, public_uri

_URI = re.compile(r"[A-Za-z][\w+.:-]{0,40}://\S+")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# An underscore between two letters or digits marks nothing.
_MARKS = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])")
# These are written as entities, which no Markdown dialect, HTML parser or template engine takes for
# syntax.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", "}": "&#125;"})
_OPENS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=])(?!-\d))")


def source_name(uri: str) -> str:
    """Name a source for the public: a local file by its name, and a URI without credentials."""
    parsed = Uri.parse(uri)
    return PurePath(uri).name if parsed is None or parsed.kind == "file" else public_uri(uri)


class MarkdownPage:
    """A Markdown document that is built block by block, and escapes the text that it is given.

    The paths of `private_folders` are hidden wherever they occur.
    """

    def __init__(self, private_folders: Iterable[os.PathLike[str] | str]) -> None:
        folders = {path for path in map(PurePath, private_folders) if len(path.parts) > 1}
        names = sorted((re.escape(str(folder)) for folder in folders), key=len, reverse=True)
        self._private = re.compile(rf"(?<![\w.])({'|'.join(names) or '(?!)'})(?![\w-])")
        self._blocks: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def public(self, text: str) -> str:
        """Remove the credentials and private folders from a text, without escaping it."""
        return self._private.sub("…", _URI.sub(lambda uri: source_name(uri[0]), text))

    def heading(self, text: str, level: int = 2) -> None:
        """Add a heading."""
        self._blocks.append(f"{'#' * level} {self._escape_inline(text)}")

    def text(self, text: str) -> None:
        """Add a text as paragraphs, which blank lines separate."""
        paragraphs = (self._escape_line(part) for part in re.split(r"\n\s*\n", text))
        self._blocks += filter(None, paragraphs)

    def items(self, items: Iterable[str]) -> None:
        """Add a bulleted list, unless there are no items."""
        if lines := [f"- {self._escape_line(item)}" for item in items]:
            self._blocks.append("\n".join(lines))

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
        """Add a table. Its cells are escaped, and its headers are not."""
        cells = [[self._escape_inline(cell or "") for cell in row] for row in rows]
        lines = [headers, ["---"] * len(headers), *cells]
        self._blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def python(self, code: str) -> None:
        """Add a block of Python code.

        Nothing can be escaped there, so it must hold no users' text.
        """
        self._blocks.append(f"```python\n{code}\n```")

    def _escape_line(self, text: str) -> str:
        """Escape a text that starts a line, where it could also open a list or a heading."""
        return _OPENS_BLOCK.sub(r"\1\\", self._escape_inline(text), count=1)

    def _escape_inline(self, text: str) -> str:
        """Make a text public, put it on one line, and escape its Markdown and HTML marks."""
        plain = _CONTROL.sub(" ", self.public(text)).strip()
        return _MARKS.sub(r"\\\g<0>", plain).translate(_ENTITIES)
