"""GitHub's Markdown for a pull request's comment: of a bounded size, with users' text as text."""

import re
from collections.abc import Iterable, Sequence

from odvs.names import counted
from odvs.terminal import printable

MAX_COLUMNS = 12
CELL_LENGTH = 80


def code(text: str, length: int = CELL_LENGTH) -> str:
    """Put text on one line in a code span, and cut it short.

    Escapes would not do: GitHub finds mentions, issue numbers, links and formulas in the rendered
    text, and passes over only code.
    """
    if not text:
        return '*""*'
    shown = printable(text[:length]).replace("\n", "↵").encode(errors="backslashreplace").decode()
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    # Markdown takes a space off each end, unless there is nothing else.
    pad = " " if shown.strip(" ") and {shown[0], shown[-1]} & {"`", " "} else ""
    return f"{fence}{pad}{shown}{pad}{fence}{'…' if len(text) > length else ''}"


def items(title: str, lines: Sequence[str], budget: int) -> str:
    """Make a section that lists as many lines of Markdown as fit in `budget` bytes."""
    return _section(title, [], (f"- {line}" for line in lines), len(lines), "item", budget)


def table(
    title: str,
    headers: Sequence[str],
    rows: Iterable[Sequence[str]],
    total: int,
    noun: str,
    budget: int,
) -> str:
    """Make a section with as many of `total` rows as fit in `budget` bytes. Cells are Markdown."""

    def line(cells: Sequence[str]) -> str:
        # A bar ends a cell even within a code span.
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    head = [line(headers), line(["---"] * len(headers))]
    return _section(title, head, map(line, rows), total, noun, budget)


def _section(
    title: str, head: Sequence[str], lines: Iterable[str], total: int, noun: str, budget: int
) -> str:
    """Put whole lines under a title until the budget is spent, and count those that are left."""
    if not total:
        return ""
    kept: list[str] = []
    budget -= len("\n".join(head).encode())
    for line in lines:
        if (budget := budget - len(line.encode()) - 1) < 0:
            break
        kept.append(line)
    body = ["\n".join([*head, *kept])] if kept else []
    rest = [f"Not shown: {counted(total - len(kept), noun)}."] if total > len(kept) else []
    return "\n\n".join([f"#### {title}", *body, *rest])
