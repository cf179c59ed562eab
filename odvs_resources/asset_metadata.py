"""What an asset's own metadata says about its dataset: its name, and the options of its commits."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from odvs.ingest_options import OPTIONS
from odvs_resources.dagster_private import asset_metadata

DATASET_NAME = "dataset_name"
# Marks a declared dataset whose partitions are its versions.
DELIVERIES = "odvs/deliveries"

_SAME_NAME = (
    *("key", "contract", "newest_by", "incremental"),
    *("allow_breaking", "allow_shrink", "allow_large_change"),
)
_CHANGE_FEED = ("delete_when", "ignore_columns")
_LAYOUT = ("partition_columns", "sort_columns", "compression")
# The option of `Dataset.commit` for each key. A team may use "version" and "message" for its own.
_OPTION_OF_KEY = {name: name for name in (*_SAME_NAME, *_CHANGE_FEED, *_LAYOUT)} | {
    "version_tag": "version",
    "commit_message": "message",
}
# A run's other metadata, such as "incremental": True, is the team's own description of it.
_OF_ONE_RUN = ("version_tag", "commit_message", "allow_breaking", "allow_shrink")
KEY_OF_FLAG = {OPTIONS[option].flag: key for key, option in _OPTION_OF_KEY.items()}


def plain(metadata: Mapping[str, Any] | None, name: str) -> Any:
    """Look up a key of metadata, whether or not Dagster has wrapped its value."""
    value = (metadata or {}).get(name)
    return value.value if isinstance(value, dg.MetadataValue) else value


def metadata_of(
    op: dg.OpExecutionContext | None, asset: dg.AssetKey, of_output: Mapping[str, Any]
) -> dict[str, Any]:
    """Return an asset's metadata. That of a graph is on the asset, and not on its op's output."""
    return {**of_output, **(asset_metadata(op, asset) if op else {})}


def dataset_of(asset: dg.AssetKey, metadata: Mapping[str, Any] | None = None) -> str:
    """Name the dataset of an asset: as its metadata says, or else by all the parts of its key."""
    return str(plain(metadata, DATASET_NAME) or "_".join(asset.path))


def commit_options(defined: Mapping[str, Any], of_run: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options of a commit out of the metadata of its asset and of its output."""
    metadata = {**defined, **{key: of_run[key] for key in _OF_ONE_RUN if key in of_run}}
    given = {option: plain(metadata, key) for key, option in _OPTION_OF_KEY.items()}
    return {option: value for option, value in given.items() if value is not None}
