"""The errors that ODVS raises. Each has a cause, a remedy and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow


class OdvsError(Exception):
    """The root of every error that ODVS raises on purpose."""

    exit_status = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class StorageError(OdvsError):
    """The environment failed: storage, the catalog, or a damaged file."""


class CommitOutcomeUnknownError(StorageError):
    """The catalog did not say whether a commit landed, and could not be asked."""


class NewerFormatError(StorageError):
    """A later release wrote it. Unlike an outage, this is never worked around."""


def damaged_property(name: str) -> StorageError:
    """Make the error for one of ODVS's table properties that cannot be parsed."""
    return StorageError(
        f"The table property {name} is damaged, or from a later release.",
        "Upgrade ODVS, or unset the property with the engine that changed it.",
    )


class InputError(OdvsError):
    """Wrong usage, or input that cannot be read."""

    exit_status = 2


class NotFoundError(InputError):
    """No dataset or revision has that name."""


class RejectedError(OdvsError):
    """A rule refused the commit: contract, key, breaking schema or a taken version name."""

    exit_status = 3


class ConflictError(OdvsError):
    """Two sides changed one thing differently. Nothing was committed.

    `conflicts` lists them, and `sheet` is the file that they were written to, if any.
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
    """A schema range such as `1.x` names a major that has a retirement date."""


@contextmanager
def storage_errors() -> Iterator[None]:
    """Report a failure of the disk as a StorageError."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"Storage failed: {error}",
            "Check that the ODVS home is whole, can be written and has room, then try again.",
        ) from error
