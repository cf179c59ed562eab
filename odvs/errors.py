"""The errors that ODVS raises. Each has a cause, a remedy and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow


class OdvsError(Exception):
    """The base class of every error that ODVS raises on purpose.

    Its `cause` says what went wrong, and its `remedy`, which may be empty, what to do about it.
    `exit_status` is what the `odvs` command exits with.
    """

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class StorageError(OdvsError):
    """A failure of the disk, S3, the Iceberg catalog or another service, or a damaged file."""


class CommitOutcomeUnknownError(StorageError):
    """A commit that may or may not have landed, because the Iceberg catalog's reply was lost.

    The catalog could not be asked afterwards either. Look at the log before you commit again.
    """


class NewerFormatError(StorageError):
    """Data that a later release of ODVS wrote. Unlike an outage, this is never worked around."""


def damaged_property(name: str) -> StorageError:
    """Make the error for one of ODVS's table properties that cannot be parsed."""
    return StorageError(
        f"The table property {name} is damaged, or from a later release.",
        "Upgrade ODVS, or unset the property with the engine that changed it.",
    )


class MissingExtraError(OdvsError, ImportError):
    """A feature whose packages are not installed.

    The cause is one line, which ends with the command that installs them.
    """


class InputError(OdvsError):
    """Wrong usage, or input that cannot be read."""

    exit_status = 2


class NotFoundError(InputError):
    """A dataset, revision or other named thing that does not exist."""


class ReadOnlyError(InputError):
    """A statement that changes rows, given where only a query may be."""

    def __init__(
        self, cause: str, remedy: str = "To change rows, use odvs sql or store.execute."
    ) -> None:
        super().__init__(cause, remedy)


class RejectedError(OdvsError):
    """A change that a rule refused.

    The rule may be the key, the contract, a constraint, or the ban on breaking the schema, reusing
    a version name or undoing others' commits.
    """

    exit_status = 3


class ConflictError(OdvsError):
    """A conflict, in which two sides changed one thing differently. Nothing was committed.

    For a merge, the table `conflicts` lists them, and `sheet` is the file that they were written
    to, if any.
    """

    exit_status = 4

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        conflicts: "pyarrow.Table | None" = None,
        sheet: str | None = None,
    ) -> None:
        super().__init__(cause, remedy)
        self.conflicts, self.sheet = conflicts, sheet


class RetirementWarning(UserWarning):
    """A warning that a range such as `1.x` names a major schema version with a retirement date."""


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turn an OSError in the block, or in the decorated function, into a StorageError.

    A broken pipe passes through, since it only means that the reader of the output has stopped.
    """
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"Storage failed: {error}",
            "Check that the ODVS home is whole, can be written and has room, then try again.",
        ) from error
