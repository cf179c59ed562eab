"""The files of a source, before and after they are fetched."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from odvs.errors import InputError
from odvs.sources.locations.hive import Partition

File = TypeVar("File")


@dataclass(frozen=True)
class FetchedFile:
    """One file of a source, ready to read. `uri` is where it came from, without any secret."""

    path: Path
    uri: str
    # The values in the `name=value` folders from the first wildcard on.
    partition: Partition = field(default_factory=dict)
    # These are about the whole source, so each of its files has the same ones.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listed:
    """A source's file that was listed but not read. Its `stamp` changes whenever it is written."""

    uri: str
    size: int
    stamp: str


def narrow_files(by_uri: Mapping[str, File], only: Collection[str] | None) -> dict[str, File]:
    """Keep the files whose URIs are in `only`, or all if it is None.

    A URI that is not among the files is refused, and so is an empty `only`.
    """
    wanted = set(by_uri if only is None else only)
    if gone := wanted - by_uri.keys():
        raise InputError(f"There is no file {min(gone)}.", "It was moved or removed.")
    if not wanted:
        raise InputError("No file is asked for.", "Name at least one, or leave out only_files.")
    return {uri: file for uri, file in by_uri.items() if uri in wanted}
