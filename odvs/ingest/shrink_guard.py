"""Refusing a commit that loses most rows, as when a file is cut off or is only an increment."""

from odvs.errors import RejectedError
from odvs.ingest.slices import Scope
from odvs.names import counted, quoted

# A smaller dataset often halves through ordinary edits.
MIN_GUARDED_ROWS = 100


def refuse_shrinking(
    dataset: str, before: int, after: int, advice: str, window: Scope | None = None
) -> None:
    """Refuse to empty a dataset or its window, or to halve one that is not small.

    `advice` tells what to do if the rows were not meant to go.
    """
    if after == 0 < before or (before >= MIN_GUARDED_ROWS and after * 2 <= before):
        subject = f"The {window.noun} {window} of" if window else "Dataset"
        raise RejectedError(
            f"{subject} {quoted(dataset)} would shrink from {counted(before, 'row')} to {after:,}.",
            f"Nothing was committed. {advice} If the rows are meant to go, pass --allow-shrink.",
        )
