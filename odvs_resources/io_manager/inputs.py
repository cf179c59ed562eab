"""Loading the rows of an upstream asset, as the type that the function annotates."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import dagster as dg
import pyarrow as pa

import odvs
from odvs.orchestration import (
    MAIN,
    Series,
    Slice,
    Timeline,
    as_frame,
    quoted,
    timeline,
)
from odvs_resources.asset_metadata import (
    DELIVERIES,
    dataset_of,
    metadata_of,
    plain,
)
from odvs_resources.io_manager.reads import record_read
from odvs_resources.io_manager.slices import PARTITION_EXPR, slice_of


def load_asset(
    store: odvs.Store, branch: str, context: dg.InputContext, op: dg.OpExecutionContext | None
) -> Any:
    """Read the rows that an input's partitions and metadata ask for, and record that in the run."""
    upstream, asked = context.upstream_output, context.definition_metadata
    # Within a graph, an op may take another op's output that is an asset too.
    source = context if context.has_asset_key or upstream is None else upstream
    asset, kind = source.asset_key, _annotated_type(context)
    defined = metadata_of(op, asset, upstream.definition_metadata if upstream else {})
    keys = source.asset_partition_keys if source.has_asset_partitions else []
    dataset = dataset_of(asset, defined)
    revision = plain(asked, "revision") or plain(defined, "revision")
    if (history := timeline(store, dataset)) is None:
        if source.has_asset_partitions and not keys:
            # The first partition of an asset that depends on its own earlier ones.
            return as_frame(pa.table({}), kind)
        raise odvs.NotFoundError(
            f"There is no dataset {quoted(dataset)}.",
            f"Materialize the asset {quoted(asset.to_user_string())} first.",
        )
    window, branch = None, branch_to_read(history, branch)
    if plain(defined, DELIVERIES):
        revision = revision or (_version_of(history, keys[0]) if _is_one(op, keys) else None)
    elif source.has_asset_partitions:
        slicing = partial(
            slice_of, asset, source.asset_partitions_def, plain(defined, PARTITION_EXPR)
        )
        window = slicing(keys)
        if branch != MAIN and not revision and op and op.has_partitions:
            branch = _branch_with(history, branch, window, {key: slicing([key]) for key in keys})
    columns = plain(asked, "columns")
    version = store.read(f"{dataset}@{revision or branch}", columns=columns, window=window)
    if op:
        record_read(op, f"{op.op_handle} {context.name}", asset, keys, history, version)
    if kind is odvs.Version:
        return version
    if getattr(kind, "__module__", "").startswith("pyspark.sql"):
        return version.to_spark()
    return as_frame(version.to_arrow(), kind)


def branch_to_read(history: Timeline, branch: str) -> str:
    """Return the run's branch if the dataset has it, and otherwise main."""
    return branch if branch in history.branches else MAIN


def _branch_with(
    history: Timeline, branch: str, whole: Slice, partitions: Mapping[str, Slice]
) -> str:
    """Choose between a branch and main, which may have gained partitions since the branch began.

    On the branch those would read as empty. Raises RejectedError if neither has them all.
    """
    tip, on_main = history.branches[branch], history.reachable()
    base = next((commit for commit in history.ancestry(tip) if commit in on_main), None)
    if not (base and history.head and history.differs(base, history.head, whole, "gained")):
        return branch
    at_base, at_tip, at_head = (
        {key for key, (rows, _) in zip(partitions, found, strict=True) if rows}
        for commit in (base, tip, history.head)
        for found in [history.samples(commit, list(partitions.values()), 0)]
    )
    if not (gained := at_head - at_base - at_tip):
        return branch
    if not history.differs(base, tip, whole):
        return MAIN
    raise odvs.RejectedError(
        f"Branch {quoted(branch)} of {quoted(history.name)} lacks the partition "
        f"{quoted(min(gained))}, which main has gained, and has changed another that is read.",
        f"Bring it up to date with: odvs merge {history.table} --into {shlex.quote(branch)}",
    )


def _annotated_type(context: dg.InputContext) -> Any:
    """Return the type that the function annotates for an input, without `| None`."""
    try:
        kind = context.dagster_type.typing_type
    except dg.DagsterInvariantViolationError:
        return None
    choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return next(choice for choice in choices if choice is not NoneType)


def _is_one(op: dg.OpExecutionContext | None, keys: Sequence[str]) -> bool:
    """Tell whether an input is one delivery. An asset that depends on them all reads the head."""
    return len(keys) == 1 and (op is None or op.has_partition_key)


def _version_of(history: Timeline, delivery: str) -> str:
    """Name the newest version that a delivery has made. An unnamed commit goes by its id."""
    return history.version_of(delivery, Series((delivery,))) or delivery
