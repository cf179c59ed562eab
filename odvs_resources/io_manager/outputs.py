"""Committing the frame that an asset returns, and describing that commit to Dagster."""

from collections.abc import Sequence, Sized
from contextlib import suppress
from typing import Any

import dagster as dg

import odvs
from odvs.orchestration import (
    MAIN,
    NotATableError,
    Slice,
    commit_to_branch,
    listed,
    parse_scope,
    quoted,
    table_name,
    timeline,
)
from odvs_resources.asset_metadata import (
    DATASET_NAME,
    commit_options,
    dataset_of,
    metadata_of,
    plain,
)
from odvs_resources.checks import CONTRACT, contract_result
from odvs_resources.dagster_private import assets_stored_alike, is_planned, report_check
from odvs_resources.io_manager.inputs import branch_to_read
from odvs_resources.io_manager.reads import AssetRead, reads_of, record_read
from odvs_resources.io_manager.slices import PARTITION_EXPR, keys_of_one_number, slice_of
from odvs_resources.metadata import describe, describe_partitions
from odvs_resources.reporting import log_result


class AssetOutput:
    """The commit of one output of an asset, and what Dagster is told about it."""

    def __init__(
        self,
        store: odvs.Store,
        branch: str,
        context: dg.OutputContext,
        op: dg.OpExecutionContext | None,
    ) -> None:
        self._store, self._branch, self._context, self._op = store, branch, context, op
        self._asset = context.asset_key
        spec = op.assets_def.specs_by_key.get(self._asset) if op and op.has_assets_def else None
        self._defined = metadata_of(op, self._asset, context.definition_metadata)
        self._dataset = dataset_of(self._asset, self._defined)
        self._keys = context.asset_partition_keys if context.has_asset_partitions else []
        self._is_partitioned = bool(spec and spec.partitions_def)
        self._parents = {dep.asset_key for dep in spec.deps} if spec else set()

    def commit(self, frame: Any) -> dg.DagsterEvent | None:
        """Commit the frame and describe the commit. Returns the event of the contract's verdict."""
        context, op = self._context, self._op
        self._refuse_shared_dataset()
        window = self._replaced_rows()
        frame = frame if window is None else _without_guessed_floats(frame)
        if (frame := self._in_stored_types(frame, window)) is None:
            context.log.warning("The frame has no rows and no columns, so no dataset is made yet.")
            return None
        reads = self._reads()
        options = {
            # Code that computes the rows is not cut off as a file can be.
            "allow_shrink": True,
            "message": self._message(),
            **commit_options(self._defined, context.output_metadata),
            **({"run_id": op.run.run_id, "run_job": op.run.job_name} if op else {}),
        }
        inputs = [
            self._store.read(
                f"{read.dataset}@{read.snapshot_id}",
                columns=read.columns,
                window=parse_scope(read.window) if read.window else None,
            )
            for read in reads
        ]
        try:
            result = commit_to_branch(
                self._store,
                self._dataset,
                frame,
                branch=self._branch,
                window=window,
                inputs=inputs,
                **options,
            )
        except odvs.ContractError as error:
            if op:
                report_check(op, self._asset, contract_result(error.validation.to_dict()))
            raise
        except NotATableError as error:
            raise odvs.InputError(
                error.cause, "Return a frame, or give the asset another io_manager_key."
            ) from None
        log_result(context.log, result)
        self._describe(result, window, reads)
        if op and result.validation and not is_planned(op, dg.AssetCheckKey(self._asset, CONTRACT)):
            return report_check(op, self._asset, contract_result(result.validation.to_dict()))
        return None

    def _replaced_rows(self) -> Slice | None:
        """Make the slice that the frame replaces, or return None if it replaces all rows."""
        if self._context.has_asset_partitions:
            self._refuse_unclear_partitions(window := self._slice(self._keys))
            return window
        if self._is_partitioned:
            raise odvs.InputError(
                f"Asset {quoted(self._asset.to_user_string())} is partitioned, and this run has no "
                "partition, so its frame would replace them all.",
                "Give the run a partition key, or a range.",
            )
        return None

    def _refuse_unclear_partitions(self, window: Slice) -> None:
        """Refuse a dataset whose stored rows do not show which partition they belong to."""
        if (history := timeline(self._store, self._dataset)) is None:
            return
        head = history.branches[branch_to_read(history, self._branch)]
        if history.entry(head).rows and not history.has_columns_of(head, window):
            raise odvs.RejectedError(
                f"The rows of {quoted(self._dataset)} were stored without "
                f"{listed(window.columns)}, so they would stay beside those of the partitions.",
                "Materialize the asset once more as it was defined before, with that column added "
                f"or with no rows. Or give it another {DATASET_NAME}.",
            )
        if self._op is None:
            return
        partitions, columns = (
            self._context.asset_partitions_def,
            plain(self._defined, PARTITION_EXPR),
        )
        for name, keys in keys_of_one_number(partitions, columns, self._keys, self._op.instance):
            stored = (c for c in history.info(head).columns if name in (c.name, c.label))
            if any(column.type != "string" for column in stored):
                raise odvs.RejectedError(
                    f"The partitions {listed(keys)} are one number in column {quoted(name)}, so "
                    "each would replace the rows of the other.",
                    f"Return the column as text, and give the asset another {DATASET_NAME}.",
                )

    def _slice(self, keys: Sequence[str]) -> Slice:
        """Make the slice of the dataset that these partitions of the asset stand for."""
        columns = plain(self._defined, PARTITION_EXPR)
        return slice_of(self._asset, self._context.asset_partitions_def, columns, keys)

    def _message(self) -> str:
        """Word the commit's message, which names the asset and its partitions."""
        ends = dict.fromkeys([*self._keys[:1], *self._keys[-1:]])
        return f"Materialize {self._asset.to_user_string()} {' to '.join(ends)}".strip()

    def _refuse_shared_dataset(self) -> None:
        """Refuse to write a dataset whose rows another asset would replace in turn."""
        own = table_name(self._dataset)
        for other, metadata in assets_stored_alike(self._op, self._asset) if self._op else ():
            with suppress(odvs.InputError):
                if table_name(dataset_of(other, metadata)) != own:
                    continue
                raise odvs.RejectedError(
                    f"The assets {quoted(self._asset.to_user_string())} and "
                    f"{quoted(other.to_user_string())} would both be the dataset {quoted(own)}.",
                    f'Give one of them metadata={{"{DATASET_NAME}": "NAME"}}.',
                )

    def _in_stored_types(self, frame: Any, window: Slice | None) -> Any:
        """Replace an empty partition, or a frame without columns, by no rows of the dataset.

        The types of such a frame are made up, and must not become the dataset's. Returns None if
        neither it nor the dataset has a column.
        """
        if not isinstance(frame, Sized) or isinstance(frame, str | bytes | dict) or len(frame):
            return frame
        has_columns = len(getattr(frame, "columns", ()))
        if (history := timeline(self._store, self._dataset)) is None:
            return frame if has_columns else None
        if has_columns and window is None:
            return frame
        revision = f"{self._dataset}@{branch_to_read(history, self._branch)}"
        return self._store.read(revision, window=Slice(())).to_arrow()

    def _reads(self) -> list[AssetRead]:
        """List what the asset's ops read of the assets that this one depends on, in this store."""
        return [
            read
            for read in (reads_of(self._op) if self._op else ())
            if dg.AssetKey(read.asset) in self._parents
            if (history := timeline(self._store, read.dataset))
            if history.table_id == read.table_id and int(read.snapshot_id) in history
        ]

    def _describe(
        self, result: odvs.CommitResult, window: Slice | None, reads: list[AssetRead]
    ) -> None:
        """Give the materialization its metadata and data version."""
        context, op, snapshot = self._context, self._op, result.snapshot_id or 0
        if (history := timeline(self._store, self._dataset)) is None:
            raise odvs.NotFoundError(f"Dataset {quoted(self._dataset)} was removed during the run.")
        assets = {read.dataset: (dg.AssetKey(read.asset), read.partitions) for read in reads}
        head = history.branches.get(self._branch)
        described = describe(self._store, history, snapshot, window, result, head, assets)
        metadata = described.metadata | ({} if self._branch == MAIN else {"branch": self._branch})
        if op and len(self._keys) > 1:
            each = describe_partitions(history, snapshot, [self._slice([k]) for k in self._keys])
            metadata = {name: value for name, value in metadata.items() if name not in each[0]}
            for key, own in zip(self._keys, each, strict=True):
                op.get_step_execution_context().add_asset_metadata(
                    self._unclaimed(own), self._asset, key
                )
        context.add_output_metadata(self._unclaimed(metadata))
        if op is None:
            return
        op.set_data_version(self._asset, dg.DataVersion(described.data_version))
        others = (
            (s for s in op.assets_def.specs if s.key != self._asset) if op.has_assets_def else ()
        )
        if any(dep.asset_key == self._asset for spec in others for dep in spec.deps):
            # Another output of the same function is made from this one.
            written = self._store.read(f"{result.table}@{snapshot}", window=window)
            record_read(op, f"output {context.name}", self._asset, self._keys, history, written)

    def _unclaimed(self, metadata: dict[str, Any]) -> dict[str, Any]:
        """Leave out of ODVS's metadata what is empty, and what the asset has reported itself."""
        own = self._context.output_metadata
        return {name: v for name, v in metadata.items() if v is not None and name not in own}


def _without_guessed_floats(frame: Any) -> Any:
    """Take the type from a pandas frame's float columns that have no value.

    pandas makes any empty column a float, which must not decide the type for other partitions.
    """
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        return frame
    empty = (name for name, own in frame.items() if own.dtype == "float64" and own.isna().all())
    return frame.astype(dict.fromkeys(empty, object))
