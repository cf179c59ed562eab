"""What the user said about a source, as the readers take it."""

from collections.abc import Callable, Container
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the reader."""

    source_type: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    encoding: str | None = None
    header: bool = True
    # Lines of a text file or rows of a sheet, from 1.
    header_row: int | None = None
    first_row: int | None = None
    footer_rows: int | None = None
    sheet: str | None = None
    member: str | None = None
    records_key: str | None = None
    # Whether the transforms will run. Without them a full row is never taken for a note.
    cleaning: bool = True
    # Whether the rows are an increment, in which a lacking column is not a column of nulls.
    incremental: bool = False
    # The options that were given for an earlier file, and so may not suit this one.
    remembered: frozenset[str] = frozenset()
    # The texts in the dataset's last rows. What it holds as a row is no note.
    last_texts: Callable[[], Container[str]] = frozenset
