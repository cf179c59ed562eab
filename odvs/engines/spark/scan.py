"""A snapshot's rows, read by the executors. Each row's order is its address."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows
from odvs.engines.spark.cluster import Cluster
from odvs.storage.metadata.head import Head
from odvs.storage.read.splits import FileSplit, read_split

if TYPE_CHECKING:
    from pyspark import RDD

# Arrow takes about this many times the bytes of Parquet.
_EXPANSION = 5


@dataclass(frozen=True)
class Scan:
    """A table's rows as blocks on the executors, with an estimate of their size."""

    blocks: "RDD[Any]"
    # The bytes that they take in memory, roughly.
    size: int


def scan_shares(cluster: Cluster, head: Head, splits: Sequence[FileSplit], kind: object) -> Scan:
    """Have the executors read these splits of a snapshot, as blocks of the given kind."""
    block_bytes = cluster.block_bytes

    def read(_: int, groups: Iterable[list[FileSplit]], workspace: Workspace) -> Iterator[Block]:
        for split in (split for group in groups for split in group):
            rows, addresses = read_split(split, head, workspace)
            yield from TaggedRows(rows, {ORDER: addresses}).blocks(block_bytes, kind)

    sizes = [split.size * _EXPANSION for split in splits]
    groups = group_by_size(splits, sizes, sum(sizes) / cluster.tasks_for(sum(sizes)))
    return Scan(cluster.apply(cluster.spread(groups), read), sum(sizes))


def group_by_size(items: Sequence[Any], sizes: Sequence[float], enough: float) -> list[list[Any]]:
    """Group neighbouring items so that no group of several has a total size above `enough`."""
    groups: list[list[Any]] = []
    filled = 0.0
    for item, size in zip(items, sizes, strict=True):
        if not groups or filled + size > enough:
            groups.append([])
            filled = 0
        groups[-1].append(item)
        filled += size
    return groups
