"""Printing for the command line, escaped so that users' data cannot control the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape the control characters and bidirectional overrides in text. Line feeds stay."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", *, error: bool = False) -> None:
    """Print text with its control characters escaped, on standard error if `error` is set."""
    print(printable(text), file=sys.stderr if error else sys.stdout)


def warn(warnings: Iterable[str]) -> None:
    """Print each warning on standard error, after the word "Warning:"."""
    for warning in warnings:
        say(f"Warning: {warning}", error=True)


def print_fields(fields: Sequence[tuple[str, str | None]]) -> None:
    """Print names and their values in two aligned columns, leaving out those without a value."""
    shown = [(name, text) for name, text in fields if text]
    width = max((len(name) for name, _ in shown), default=0)
    for name, text in shown:
        say(f"  {name:<{width}}  {text}".replace("\n", "\n" + " " * (width + 4)))
