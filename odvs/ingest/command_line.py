"""The `odvs ingest` command that does what a call of `ingest` does."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from odvs.errors import InputError
from odvs.ingest.options import IngestOptions, refuse_unknown
from odvs.sources.locations.uris import public_uri

_FLAGS = {"dataset": "--dataset-name", "version": "--version-tag", "contract": "--schema-config"}
# The flag that says no, for options that a dataset remembers.
OPPOSITES = {
    "transform": "--no-transform",
    "trim_text": "--no-trim-text",
    "keep_duplicates": "--drop-duplicates",
    "header": "--no-header",
}
_WITHOUT_FLAG = ("run_id", "window", "series", "only_files")


def flag_of(option: str) -> str:
    return _FLAGS.get(option, f"--{option.replace('_', '-')}")


def ingest_command(source: str, dataset: str, options: Mapping[str, Any]) -> str:
    """For a POSIX shell. A contract must be given as its file's name."""
    refuse_unknown(options, IngestOptions)
    words = ["odvs ingest", _pair("--source", public_uri(source)), _pair("--dataset-name", dataset)]
    for name, value in options.items():
        flag = flag_of(name)
        if value is None:
            continue
        if name in _WITHOUT_FLAG or (name == "contract" and isinstance(value, Mapping)):
            raise InputError(f"odvs ingest has no option for this {name}.")
        if isinstance(value, bool):
            words += [flag] if value else [OPPOSITES[name]] if name in OPPOSITES else []
        else:
            words.append(_pair(flag, _spelled(value)))
    return " ".join(words)


def _pair(flag: str, value: str) -> str:
    return f"{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _spelled(value: object) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, Mapping):
        value = [f"{column}={setting}" for column, setting in value.items()]
    return ",".join(map(_item, value)) if isinstance(value, Sequence) else str(value)


def _item(text: str) -> str:
    plain = text == text.strip() and not re.search(r'[,"()]', text)
    return text if plain else '"' + text.replace('"', '""') + '"'
