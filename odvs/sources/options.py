"""What the user said about a source, as the readers take it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from odvs.ingest_options import ReadRules

if TYPE_CHECKING:
    from odvs.columnar.rows import Rows


@dataclass(frozen=True)
class StoredColumns:
    """What the readers know of the dataset that a source goes into. A new one has no names."""

    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    # The titles and notes that were set aside from its last source.
    notes: list[str] = field(default_factory=list)
    # Tells whether some cells of text are exactly the dataset's rows, as an export writes them.
    has_rows: Callable[["Rows"], bool] = lambda _: False


@dataclass(frozen=True)
class ReadOptions(ReadRules):
    """The read rules for one source, with what else the readers need to know about its ingest."""

    source_type: str | None = None
    # Whether the transforms will run. Without them a full row is never taken for a note.
    cleaning: bool = True
    # Whether the rows are an increment, in which a lacking column is not a column of nulls.
    incremental: bool = False
    # The options that were given for an earlier file, and so may not suit this one.
    remembered: frozenset[str] = frozenset()
    stored: StoredColumns = field(default_factory=StoredColumns)

    @property
    def skipped(self) -> int:
        """The last line that `--header-row` or `--first-row` names, or 0."""
        return max(self.header_row or 0, self.first_row or 0)
