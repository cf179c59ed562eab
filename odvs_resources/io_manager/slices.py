"""From the partition keys of an asset to the rows of its dataset that they stand for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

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


def keys_of_one_number(
    partitions: dg.PartitionsDefinition,
    columns: Any,
    keys: Sequence[str],
    instance: dg.DagsterInstance,
) -> Iterator[tuple[str, list[str]]]:
    """Find each column and its keys, such as 7 and 007, that are one number with one of these."""
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        split = [partitions.get_partition_key_from_str(key).keys_by_dimension for key in keys]
        for each in partitions.partitions_defs:
            own = [key[each.name] for key in split]
            yield from keys_of_one_number(each.partitions_def, columns[each.name], own, instance)
    elif not _is_timed(partitions):
        spellings, wanted = defaultdict(list), set(keys)
        for key in partitions.get_partition_keys(dynamic_partitions_store=instance):
            with suppress(ArithmeticError, TypeError):
                spellings[Decimal(key)].append(key)
        alike = (same for same in spellings.values() if len(same) > 1)
        yield from ((columns, same) for same in alike if not wanted.isdisjoint(same))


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
