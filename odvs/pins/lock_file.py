"""Reading and writing `odvs.lock`, which lists the snapshot of each dataset that a project reads.

docs/reference/pins.md has the format.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, ValidationError, field_validator

from odvs.errors import InputError, NotFoundError
from odvs.io.files import lock_folder, write_user_file
from odvs.names import quoted
from odvs.results import Result, SnapshotId
from odvs.sources.locations.uris import public_uri

LOCK_FILE = "odvs.lock"
LOCK_FORMAT = 1
_HEADING = "# Written by odvs pin. Keep it in version control."
_REPAIR = "Get it back from version control, or delete it and pin again."


class Pin(Result):
    """An entry of a lock file, which ties a dataset to one snapshot and its fingerprint."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    # The dataset's stored name.
    dataset: str
    version: str | None = None
    snapshot_id: SnapshotId
    fingerprint: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    # The URI that the snapshot can be fetched from.
    remote: str | None = None

    @field_validator("remote")
    @classmethod
    def _without_secrets(cls, uri: str | None) -> str | None:
        """Refuse a remote's URI with a password or token, since lock files are shared."""
        if uri is not None and public_uri(uri) != uri:
            raise ValueError("it holds a password or token")
        return uri


def lock_path(given: str | os.PathLike[str] | None) -> Path:
    """Return a lock file's absolute path. The default is `odvs.lock` in the working directory."""
    if not isinstance(given, str | os.PathLike | None):
        raise InputError(f"{given!r} is not the path of a lock file.")
    path = Path(LOCK_FILE if given is None else given).expanduser().resolve()
    if path.is_dir():
        raise InputError(f"{path} is a folder.", f"Name a lock file, such as {LOCK_FILE}.")
    return path


def read_lock(path: Path, missing_ok: bool = False) -> dict[str, Pin]:
    """Read and validate a lock file, and return its pins by the stored names of their datasets."""
    try:
        content = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except FileNotFoundError as error:
        if missing_ok:
            return {}
        raise NotFoundError(f"There is no lock file {path}.", "odvs pin writes one.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise _not_a_lock(path, error) from error
    number, entries = content.pop("format", None), content.pop("datasets", {})
    if type(number) is int and number > LOCK_FORMAT:
        raise InputError(
            f"{path} is in lock format {number}; this release reads up to {LOCK_FORMAT}.",
            "Upgrade ODVS.",
        )
    if number != LOCK_FORMAT or content or not isinstance(entries, dict):
        raise _not_a_lock(path, f"it must have format = {LOCK_FORMAT}, datasets, and no more")
    return {name: _parse_pin(path, name, entry) for name, entry in entries.items()}


def write_lock(path: Path, pins: Mapping[str, Pin]) -> None:
    """Replace the lock file atomically with one that lists `pins`."""
    lines = [_HEADING, f"format = {LOCK_FORMAT}"]
    for name, pin in sorted(pins.items()):
        lines += [
            "",
            f"[datasets.{name if re.fullmatch(r'[a-z0-9_]+', name) else _toml_string(name)}]",
        ]
        fields = pin.model_dump(mode="json", exclude={"dataset"}, exclude_none=True)
        lines += [f"{field} = {_toml_string(value)}" for field, value in fields.items()]
    with write_user_file(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


@contextmanager
def editing_lock_file(path: Path) -> Iterator[None]:
    """Keep other processes from editing the lock file, so that no change is lost."""
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the lock file.")
    with lock_folder(path.parent):
        yield


def _parse_pin(path: Path, name: str, entry: object) -> Pin:
    """Validate one entry of a lock file."""
    if not (isinstance(entry, dict) and name.strip()):
        raise _not_a_lock(path, f"{quoted(name)} is not a table under a dataset's stored name")
    try:
        return Pin.model_validate(entry | {"dataset": name})
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise _not_a_lock(path, f"{problem['loc'][0]} of {quoted(name)}: {reason}") from None


def _not_a_lock(path: Path, reason: object) -> InputError:
    return InputError(f"{path} is not a valid lock file: {reason}.", _REPAIR)


def _toml_string(value: str) -> str:
    """Quote a string for TOML. JSON's escapes are TOML's too, but TOML also wants one for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
