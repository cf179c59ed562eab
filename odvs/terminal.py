"""Printing lines of text, which cannot send commands to the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", *, error: bool = False) -> None:
    print(printable(text), file=sys.stderr if error else sys.stdout)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", error=True)


def print_fields(fields: Sequence[tuple[str, str | None]]) -> None:
    shown = [(name, text) for name, text in fields if text]
    width = max((len(name) for name, _ in shown), default=0)
    for name, text in shown:
        say(f"  {name:<{width}}  {text}".replace("\n", "\n" + " " * (width + 4)))
