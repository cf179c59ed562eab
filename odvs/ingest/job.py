"""The job of an ingest: its source, dataset and options, with all else that the steps share."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NoReturn, Protocol, TypeGuard

from odvs import extras
from odvs.backend import Backend
from odvs.columnar.workspace import Workspace
from odvs.contracts.contract import load_contract
from odvs.contracts.failing_rows import LocalFailingRows
from odvs.errors import InputError, RejectedError, storage_errors
from odvs.ingest.batch import Batch
from odvs.ingest.outline import CachedComparison, Candidate
from odvs.ingest.request import CommitOptions, IngestOptions, make_request
from odvs.ingest.target import CommitTarget, find_target
from odvs.names import quoted
from odvs.provenance import Derivation, Validation
from odvs.sources.arrow.read import read_frame, read_result
from odvs.sources.locations.uploads import Upload
from odvs.sources.manifest import SourceRows
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Frame:
    """Rows that come from memory or from a query, and not from a source.

    `make` gives the rows, and how they were derived if that is known. They are a Spark DataFrame
    if `on_spark` says so.
    """

    make: Callable[[], tuple["SourceRows | DataFrame", Derivation | None]]
    on_spark: bool = False

    @cached_property
    def made(self) -> tuple["SourceRows | DataFrame", Derivation | None]:
        """The rows and their derivation, from the one call of `make`."""
        # The result is cached, because a stream cannot be read again for a retry.
        return self.make()


class BatchTransform(Protocol):
    """The user's own transform, as the steps call it. odvs/user_code/ makes one."""

    def source_columns(self, head: Head) -> list[Column]:
        """Find the columns that the source had, which need not be the head's."""

    def __call__(self, job: "Job", batch: Batch) -> Batch: ...


def is_spark_frame(frame: object) -> TypeGuard["DataFrame"]:
    """Tell whether an object is a Spark DataFrame, without importing pyspark."""
    return any(kind.__module__ == "pyspark.sql.dataframe" for kind in type(frame).__mro__)


class Job:
    """One ingest into one dataset: its source, its options and the head that it works against.

    Every step takes the job as its first argument.
    """

    def __init__(
        self,
        backend: Backend,
        dataset: str,
        source: object,
        options: Mapping[str, object],
        frame: bool,
        head: Head | None = None,
    ) -> None:
        """Check the options, and load the head that the ingest builds on.

        With `frame`, `source` is rows in memory. A job that is given a `head` is for reading a
        source as that version would, not for committing.
        """
        self.backend, self.only_reads = backend, head is not None
        self.asked = make_request(dataset, options, CommitOptions if frame else IngestOptions)
        # `asked` stays as given. In a series, `request` may get another version name, and
        # permission to break the schema.
        self.request = self.asked
        self.workspace = backend.workspace()
        given = self.request.contract
        if not isinstance(given, str | os.PathLike | Mapping | None):
            raise InputError("A contract is the path of a file, or a mapping.")
        self._contract = None if given is None else load_contract(given or {})
        self.upload = source if isinstance(source, Upload) else None
        if self.upload is not None:
            if self.request.engine == "spark":
                raise InputError("Spark cannot read an upload.", "Use the local engine.")
            source = self.upload.name
        self.source = "" if frame else _as_location(source)
        self.frame = self._as_frame(source) if frame else None
        on_spark = self.frame is not None and self.frame.on_spark
        self.engine: Literal["local", "spark"] = (
            "spark" if on_spark else self.request.engine or "local"
        )
        if self.engine == "spark":
            extras.SPARK.require()
        # The user's own code. No option sets it, so no request and no stored rule can.
        self.python_transform: BatchTransform | None = None
        self.pandera_schema: Callable[[LocalFailingRows, Candidate], Validation] | None = None
        self.last_comparison: CachedComparison | None = None
        # The table as the commit left it.
        self.landed: Table | None = None
        self._differs: str | None = None
        self.target = CommitTarget(head or Head())
        with storage_errors():
            self.name = backend.catalog.stored_name(dataset)
            if head is None:
                self.refresh()

    def _as_frame(self, source: object) -> Frame:
        """Wrap a data frame so that it is converted once, when its rows are first needed."""
        if isinstance(source, Frame):
            return source
        if is_spark_frame(source):
            if self.request.engine != "local":
                return Frame(lambda: (source, None), on_spark=True)
            table = source.toArrow()
            return Frame(lambda: (read_result(table, self.workspace), None))

        def read() -> tuple[SourceRows, None]:
            known = {column.name: column.type for column in self.head.columns}
            return read_frame(source, self.workspace, known), None

        return Frame(read)

    def detached(self) -> Callable[[Workspace], "Job"]:
        """Return a function that rebuilds the job on a Spark executor, as it is now.

        The rebuilt job has no store, and cannot read its frame.
        """
        state = {k: v for k, v in vars(self).items() if k not in ("backend", "workspace")}
        state |= {
            "last_comparison": None,
            "frame": None if self.frame is None else Frame(_elsewhere),
        }
        return partial(_attached, state)

    def refresh(self) -> None:
        """Load the head again. If the version to be made exists, its commit serves as the head."""
        self.target = find_target(self.backend.catalog, self.name, self.asked, self._differs)
        allow_breaking = self.asked.allow_breaking or self.target.on_later
        self.request = self.asked.model_copy(
            update={"version": self.target.version, "allow_breaking": allow_breaking}
        )

    def advance_version(self) -> None:
        """Move on to the next version name in the series, such as `v1.2` after `v1`.

        This is for a delivery that turned out to differ from its existing version.
        """
        self._differs = self.target.version
        self.refresh()

    @property
    def head(self) -> Head:
        """The state of the dataset that the delivery is compared with."""
        return self.target.head

    @property
    def source_columns(self) -> list[Column]:
        """The columns that the source's headers are matched to, and whose types it is read in.

        They are the head's, unless a Python transform stands between the source and the dataset.
        """
        own = self.python_transform
        return own.source_columns(self.head) if own else self.head.columns

    @property
    def version_taken(self) -> bool:
        """Whether the version to be made exists already. It is then only compared with."""
        return self.target.taken

    @property
    def moves_branch(self) -> bool:
        """Whether a commit would move the branch, as that of an earlier delivery does not."""
        return not (self.target.behind or self.version_taken)

    @property
    def rules(self) -> DatasetConfig:
        """The dataset's remembered rules, overridden by those that the request gives.

        The key, newest-by, partition and sort columns are resolved later, by `bind_rules`.
        """
        rules = self.request.applied_to(self.head.rules)
        if self._contract is None:
            return rules
        return rules.model_copy(update={"contract": self._contract.to_record()})

    @property
    def basis(self) -> str:
        """A hash of the head's columns and the rules, on which reading the source depends.

        If it changes, the source must be read again.
        """
        known = [*self.head.columns, *(self.source_columns if self.python_transform else ())]
        columns = [(c.name, c.label, str(c.type), c.spelling) for c in known]
        return hashlib.sha256(
            repr((columns, self.rules, self.request.allow_breaking)).encode()
        ).hexdigest()

    def taken_error(self) -> RejectedError:
        """Make the error for a version that exists already with other content."""
        return RejectedError(
            f"Version {quoted(self.request.version)} of {quoted(self.request.dataset)} exists, "
            "and has other content: rows, order, schema, key or contract.",
            "A version never changes. Choose a new name with --version-tag.",
        )

    @contextmanager
    def step(self) -> Iterator[None]:
        """Wrap an ingest step, to turn its storage failures and refusals into the right errors.

        If the version exists, a refusal becomes `taken_error`: a delivery that the version's own
        rules refuse cannot be that version.
        """
        with storage_errors():
            try:
                yield
            except RejectedError as error:
                if self.version_taken and self.request.series is None:
                    raise self.taken_error() from error
                raise


def _as_location(source: object) -> str:
    """Return the source as a path, glob or URI in text, and refuse anything else."""
    if not isinstance(source, str | os.PathLike):
        raise InputError("A source is a path, a glob or a URI.", "For a frame, call commit.")
    return os.fspath(source)


def _attached(state: dict[str, object], workspace: Workspace) -> Job:
    """Rebuild a job from the state that `Job.detached` captured."""
    job = Job.__new__(Job)
    vars(job).update(state, workspace=workspace)
    return job


def _elsewhere() -> NoReturn:
    """Fail in place of reading a frame on a Spark executor, where it does not exist."""
    raise AssertionError("only the driver reads a frame")
