"""Splitting lines of standard CSV into records, one at a time.

The `csv` module does the same, but refuses a cell above a limit that is one for the whole process.
"""

import re
from collections.abc import Iterable, Iterator

_QUOTED_TEXT = re.compile(r'(?:[^"]++|"")*+')


def split_records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], bool]]:
    """Split lines of CSV into records. Yield each one's cells, and whether a quote never closes.

    The lines keep their line ends, and none is taken before its record is asked for. A blank line
    has no cells. A quote is text unless it starts a cell, and so is what follows a closing quote.
    """
    remaining, bare_text = iter(lines), re.compile(rf"[^{re.escape(delimiter)}\r\n]*")
    for line in remaining:
        if '"' not in line:
            text = line.rstrip("\r\n")
            yield text.split(delimiter) if text else [], False
            continue
        cells, at = list[str](), 0
        while True:
            quoted = []
            if line.startswith('"', at):
                at += 1
                while (end := _end_of(_QUOTED_TEXT, line, at)) == len(line):
                    quoted.append(line[at:])
                    line, at = next(remaining, ""), 0
                    if not line:
                        yield [*cells, _unescaped(quoted)], True
                        return
                quoted.append(line[at:end])
                at = end + 1
            end = _end_of(bare_text, line, at)
            cells.append(_unescaped(quoted) + line[at:end])
            if not line.startswith(delimiter, end):
                break
            at = end + 1
        yield cells, False


def _end_of(pattern: re.Pattern[str], line: str, start: int) -> int:
    """Return the offset at which a pattern's match from `start` ends."""
    found = pattern.match(line, start)
    assert found is not None, "the pattern matches the empty text too"
    return found.end()


def _unescaped(parts: list[str]) -> str:
    """Join the parts of a quoted cell, with each doubled quote made single."""
    return "".join(parts).replace('""', '"')
