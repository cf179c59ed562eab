"""From the partition keys of an asset to the rows of its dataset that they stand for."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import dagster as dg

import odvs
from odvs.orchestration import Slice, Values, quoted

PARTITION_EXPR = "partition_expr"


def slice_of(
    asset: dg.AssetKey, partitions: dg.PartitionsDefinition, columns: object, keys: Sequence[str]
) -> Slice:
    """Make the slice of these partitions. `columns` is the asset's `partition_expr`."""
    name = quoted(asset.to_user_string())
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        if not isinstance(columns, str):
            raise odvs.InputError(
                f"Asset {name} is partitioned, and does not say by which column.",
                f'Give it metadata={{"{PARTITION_EXPR}": "COLUMN"}}.',
            )
        return Slice(tuple((_condition(partitions, columns, key),) for key in keys))
    dimensions = {each.name: each.partitions_def for each in partitions.partitions_defs}
    if not isinstance(columns, Mapping) or set(columns) != set(dimensions):
        example = ", ".join(f'{quoted(dimension)}: "COLUMN"' for dimension in dimensions)
        raise odvs.InputError(
            f"Asset {name} does not say which column holds each dimension of its partitions.",
            f'Give it metadata={{"{PARTITION_EXPR}": {{{example}}}}}.',
        )
    # Partitions are stored in order of time first.
    order = sorted(dimensions, key=lambda dimension: not _is_timed(dimensions[dimension]))
    split = (partitions.get_partition_key_from_str(key).keys_by_dimension for key in keys)
    return Slice(
        tuple(tuple(_condition(dimensions[d], columns[d], key[d]) for d in order) for key in split)
    )


def _condition(partitions: dg.PartitionsDefinition, column: str, key: str) -> Values:
    """Make the condition that chooses the rows of one key of one dimension."""
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return Values(column, (key,))
    # Fixed offsets, since Python compares two times of one zone by the wall clock, which repeats.
    start, end = (
        datetime.fromisoformat(moment.isoformat())
        for moment in partitions.time_window_for_partition_key(key)
    )
    return Values(column, (key,), (start, end))


def _is_timed(partitions: dg.PartitionsDefinition) -> bool:
    return isinstance(partitions, dg.TimeWindowPartitionsDefinition)
