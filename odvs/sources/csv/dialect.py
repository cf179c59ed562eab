"""Rewriting CSV that has other quotes or escapes as standard CSV, which is all the parser reads.

Each line stays on its line, so messages about the copy hold for the file.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from odvs.sources import limits

NO_QUOTE = "none"
BLOCK_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Dialect:
    """How a CSV file separates, quotes and escapes its cells.

    An empty `quote` or `escape` means that the file has none.
    """

    delimiter: str
    quote: str = '"'
    escape: str = ""
    # Whether a space follows each separator, also before a quote.
    spaced: bool = False

    @property
    def is_standard(self) -> bool:
        """Whether the parser can read this dialect without a rewritten copy."""
        return self == Dialect(self.delimiter)

    def copy_as_standard(self, path: Path, start: int, copy: Path) -> None:
        """Copy a file to `copy`, rewriting it as standard CSV from byte `start` on."""
        # Latin-1 passes any bytes through, and every mark is ASCII.
        with (
            path.open(encoding="latin-1", newline="") as source,
            copy.open("w", encoding="latin-1", newline="") as target,
        ):
            target.write(source.read(start))
            blocks = iter(lambda: "".join(source.readlines(BLOCK_CHARACTERS)), "")
            target.writelines(self.as_standard(blocks))

    def as_standard(self, blocks: Iterable[str]) -> Iterator[str]:
        """Rewrite blocks of whole lines as standard CSV.

        A cell that reaches the end of one block is held back until the next.
        """
        waiting = ""

        def rewritten(cell: re.Match[str]) -> str:
            nonlocal waiting
            if cell.end() < cell.endpos or len(cell[0]) > limits.MAX_ROW_BYTES:
                return self._standard_cell(cell)
            waiting = cell[0]
            return ""

        for block in blocks:
            text, waiting = waiting + block, ""
            marked = any(mark and mark in text for mark in ('"', self.quote, self.escape))
            yield self._cells.sub(rewritten, text) if marked else text
        yield self._cells.sub(self._standard_cell, waiting)

    @cached_property
    def _cells(self) -> re.Pattern[str]:
        """The regex for cells to rewrite: those with quotes around them or an escape in them.

        A cell that starts with `"` counts too, since that would be a quote in standard CSV.
        """
        ends = re.escape(self.delimiter) + r"\r\n"
        quote, escape = (re.escape(mark) or r"\uffff" for mark in (self.quote, self.escape))
        quoted = (
            rf"{' ?' * self.spaced}{quote}(?P<quoted>(?:[^{quote}{escape}]++|{quote}{quote}|"
            rf"{escape}.)*+)(?P<closed>{quote})?(?P<after>[^{ends}]*)"
        )
        bare = rf'(?="|[^{ends}{escape}]*+{escape})(?:[^{ends}{escape}]++|{escape}(?:\r\n|.)?)++'
        return re.compile(rf"(?<![^{ends}])(?:{quoted}|{bare})", re.S)

    def _standard_cell(self, cell: re.Match[str]) -> str:
        """Rewrite one matched cell in double quotes, with its own double quotes doubled."""
        is_quoted = cell["quoted"] is not None
        text = cell["quoted"] if is_quoted else cell[0]
        if (self.escape and self.escape in text) or (is_quoted and self.quote in text):
            text = self._escapes[is_quoted].sub(lambda pair: pair[0][1], text)
        text = '"' + text.replace('"', '""')
        if not is_quoted:
            return text + '"'
        # An unclosed quote, or text after a closing one, is kept for the parser to report.
        after = cell["after"].strip(" ")
        return text + ('"' if cell["closed"] else "") + (after and f" {after}")

    @cached_property
    def _escapes(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """The regexes for pairs that stand for their second character, outside and inside quotes.

        Before an ordinary character the escape is text, as in `C:\\temp` and `\\N`.
        """
        marks = re.escape(f'"{self.quote}{self.escape}{self.delimiter}')
        escaped = rf"{re.escape(self.escape)}[{marks}\r\n]" if self.escape else "(?!)"
        return re.compile(escaped), re.compile(f"{escaped}|{re.escape(self.quote * 2)}")
