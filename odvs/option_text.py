"""Parsing of lists and mappings as people type them, after a flag or in the explorer's forms."""

import re

from odvs.errors import InputError

_ITEM = re.compile(r'\s*"((?:[^"]|"")*)"\s*(?:,|$)|((?:\([^()]*\)|[^,])+)')


def split_list(text: str | None) -> list[str] | None:
    """Split typed text such as `a,b` into a list, or return None if no text was given.

    Commas within parentheses or double quotes do not split. The empty string gives an empty list.
    """
    if text is None:
        return None
    items = (plain.strip() or quoted.replace('""', '"') for quoted, plain in _ITEM.findall(text))
    return [item for item in items if item]


def split_mapping(text: str | None, flag: str) -> dict[str, str] | None:
    """Split typed text such as `a=x,b=y` into a mapping by column, or return None for no text.

    An item without `=` raises InputError, which names the option by `flag`.
    """
    if (items := split_list(text)) is None:
        return None
    if bare := [item for item in items if "=" not in item]:
        raise InputError(
            f'{flag} takes COLUMN=VALUE, and "{bare[0]}" has no =.',
            "Put an item that holds a comma in double quotes.",
        )
    pairs = (item.rpartition("=") for item in items)
    return {column.strip(): value.strip() for column, _, value in pairs}
