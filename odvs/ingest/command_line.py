"""Writing a Python call of `ingest` as the `odvs ingest` command that does the same."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from odvs.errors import InputError
from odvs.ingest.request import IngestOptions, refuse_unknown
from odvs.ingest_options import OPTIONS
from odvs.sources.locations.uris import public_uri


def ingest_command(source: str, dataset: str, options: Mapping[str, Any]) -> str:
    """Write the `odvs ingest` command for these arguments, quoted for a POSIX shell.

    A contract must be given as its file's name.
    """
    refuse_unknown(options, IngestOptions)
    words = ["odvs ingest", _pair("--source", public_uri(source)), _pair("--dataset-name", dataset)]
    for name, value in options.items():
        if value is None:
            continue
        if name not in OPTIONS or (name == "contract" and isinstance(value, Mapping)):
            raise InputError(f"odvs ingest has no option for this {name}.")
        option = OPTIONS[name]
        if isinstance(value, bool):
            words.append(option.flag if value else option.opposite)
        else:
            words.append(_pair(option.flag, _spelled(value)))
    return " ".join(filter(None, words))


def _pair(flag: str, value: str) -> str:
    """Write a flag with its quoted value, joined by `=` if the value starts with a dash."""
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _spelled(value: object) -> str:
    """Write an option's value as its flag takes it. Lists and mappings are joined by commas."""
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, Mapping):
        value = [f"{column}={setting}" for column, setting in value.items()]
    return ",".join(map(_item, value)) if isinstance(value, Sequence) else str(value)


def _item(text: str) -> str:
    """Double-quote a list item that has a comma, a quote, a parenthesis or outer spaces."""
    plain = text == text.strip() and not re.search(r'[,"()]', text)
    return text if plain else '"' + text.replace('"', '""') + '"'
