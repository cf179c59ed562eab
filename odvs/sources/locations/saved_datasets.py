"""The folders that `save_to_disk` of Hugging Face's `datasets` writes, known by their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from odvs.errors import InputError
from odvs.names import listed, quoted, snake_case
from odvs.sources.locations.found import FetchedFile
from odvs.sources.manifest import SourceRows

SPLIT = "split"

_DATASET_FILES = {"state.json", "dataset_info.json"}
_SPLITS_FILE = "dataset_dict.json"
_SHARD = re.compile(r"data-\d{5}-of-(\d{5})\.arrow")
# `map` and `filter` leave their results beside the data that they read.
_CACHE = re.compile(r"cache-.*\.arrow")


def saved_datasets(paths: Sequence[str], base: str) -> tuple[set[str], dict[str, str]]:
    """Find the folders among `paths` that Hugging Face's `save_to_disk` wrote.

    Return the paths in them that are no data, and the split of each shard. A folder with missing or
    extra shards is refused.
    """
    folders: dict[str, set[str]] = defaultdict(set)
    for folder, name in map(posixpath.split, paths):
        folders[folder].add(name)
    bookkeeping: set[str] = set()
    splits: dict[str, str] = {}
    for folder, names in folders.items():
        if not _DATASET_FILES.issubset(names):
            continue
        shards = sorted(filter(_SHARD.fullmatch, names))
        if any(int(shard[-11:-6]) != len(shards) for shard in shards):
            raise InputError(
                f"The dataset saved in {base}{folder} lacks a shard, or has some from an earlier "
                f"save: {listed(shards, 5)}.",
                "Save it to an empty folder, or name the files with a glob.",
            )
        own = _DATASET_FILES.union(filter(_CACHE.fullmatch, names))
        bookkeeping |= {posixpath.join(folder, name) for name in own}
        parent, split = posixpath.split(folder)
        if folder and _SPLITS_FILE in folders.get(parent, ()):
            bookkeeping.add(posixpath.join(parent, _SPLITS_FILE))
            splits |= {posixpath.join(folder, name): split for name in names - own}
    return bookkeeping, splits


def refuse_other_split(file: FetchedFile, read: SourceRows) -> None:
    """Refuse a saved dataset's split if its own column `split` has values other than its name.

    The name of the split would be lost, since it goes into that column.
    """
    split = file.partition.get(SPLIT)
    if split is None or file.uri.split("/")[-2:-1] != [split]:
        return
    for at in (at for at, header in enumerate(read.headers) if snake_case(header) == SPLIT):
        for values in read.rows.arrays(at):
            if values.type != pa.string() or pc.equal(values, split).true_count < len(values):
                raise InputError(
                    f"The split {quoted(split)} has a column {quoted(read.headers[at])} with other "
                    "values, so that column cannot say which split a row is in.",
                    "Rename the column, or name the folder of one split.",
                )
