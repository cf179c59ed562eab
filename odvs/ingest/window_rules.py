"""The checks on a delivery for one window or slice, and where its rows go among the head's."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Indices, Mask, concat_masks, to_mask
from odvs.columnar.preview import cells_of
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name
from odvs.contracts.keys import MAX_EXAMPLES, Violations
from odvs.engines.local.matching import first_equal
from odvs.errors import RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.slices import Scope
from odvs.ingest.window import Window, holds_times
from odvs.names import listed, quoted
from odvs.storage.metadata.schemas import Column


class KeyElsewhereError(RejectedError):
    """A window's rows have a key that a row of another window has already.

    The same rows may be taken once the other window has been loaded again.
    """


def refuse_rows_outside(batch: Batch, window: Scope) -> None:
    """Raise RejectedError, with examples, if a row of the batch lies outside the window."""
    rows = batch.rows
    if isinstance(window, Window):
        kind = rows.schema.field(window.column).type
        if not (holds_times(kind) or pa.types.is_null(kind)):
            raise _not_times_error(batch, window, kind)
    # A delete has only its key, by which `refuse_keys_elsewhere` holds it to the window.
    inside = window.locate(rows)[0]
    outside = np.flatnonzero(~(inside if batch.deletes is None else inside | batch.deletes))
    if len(outside):
        examples = [
            (
                int(batch.source_rows[row]),
                f"{batch.place_of(row)}: {cells_of(rows, window.columns, row)}",
            )
            for row in outside[:MAX_EXAMPLES].tolist()
        ]
        remedy = f"Nothing was committed. Deliver each row with its own {window.noun}."
        before = f"The {window.noun} {window} does not hold"
        raise Violations(before, "row", "", len(outside), examples, remedy).error()


def refuse_keys_elsewhere(elsewhere: Rows, given: Rows, batch: Batch, window: Scope) -> None:
    """Raise KeyElsewhereError if a delivered row has the key of a row outside its window.

    `elsewhere` are the head's rows outside the window, in the schema of `given`.
    """
    if not (key := batch.rules.key) or not len(elsewhere):
        return
    firsts = first_equal(Rows.concat(elsewhere, given).select(key))[len(elsewhere) :]
    if len(taken := np.flatnonzero(firsts < len(elsewhere))):
        examples = [
            (
                int(batch.source_rows[row]),
                f"{cells_of(given, key, row)}: {batch.place_of(row)}, and the row with "
                f"{cells_of(elsewhere, window.columns, int(firsts[row]))}",
            )
            for row in taken[:MAX_EXAMPLES].tolist()
        ]
        remedy = (
            f"Load the other {window.noun} without that row first, or add "
            f"{listed(window.columns)} to the key."
            if batch.deletes is None
            else f"A change feed that reaches the rows of other {window.noun}s must be loaded "
            f"without {window.noun}s, as deliveries."
        )
        raise Violations(
            f"Another {window.noun} already has",
            "key",
            " of this one",
            len(taken),
            examples,
            f"Nothing was committed. {remedy}",
            KeyElsewhereError,
        ).error()


def with_later_columns(
    batch: Batch, old: Rows, columns: Sequence[Column], allow_breaking: bool
) -> Batch:
    """Add nulls for the columns that only later windows have values in.

    With `allow_breaking` it adds them for any column, since a drop would reach other windows.
    """
    window, rows = batch.window, batch.rows
    lacking = [column for column in columns if column.name not in rows.names]
    if window is None or not lacking or not set(window.columns) <= set(old.names):
        return batch
    if allow_breaking:
        return batch.with_absent_columns(lacking)
    so_far = old.pick(np.flatnonzero(~window.locate(old)[1]))
    later = [
        column
        for column in lacking
        if all(values.null_count == len(values) for values in so_far.arrays(column.name))
    ]
    return batch.with_absent_columns(later)


def splice(inside: Mask, after: Mask, delivered: int) -> Indices:
    """Order the version's rows, with the delivered ones in place of the head's within the window.

    `inside` and `after` mark the head's rows. The result has places among the head's rows followed
    by the delivered ones. Windows stand in order of time, in whatever order they are loaded.
    """
    order, fresh = np.arange(len(inside)), len(inside) + np.arange(delivered)
    if inside.sum() == delivered:
        # Another writer may have mixed the windows, and the same rows again must move nothing.
        order[inside] = fresh
        return order
    begun = np.flatnonzero(inside | after)
    at = begun[0] if len(begun) else len(order)
    return np.concatenate([order[:at], fresh, order[at:][~inside[at:]]])


def _not_times_error(batch: Batch, window: Window, kind: pa.DataType) -> RejectedError:
    """Make the error for a window's column that holds no dates or times."""
    values, example = batch.rows.select([window.column]), ""
    if pa.types.is_string(kind):
        odd = concat_masks(
            to_mask(pc.invert(pc.match_substring_regex(block.column(0), r"^\d{4}-\d\d-\d\d")))
            for block in values.batches()
        )
        if odd.any():
            row = int(odd.argmax())
            example = f" See {batch.place_of(row)}: {cells_of(values, [window.column], row)}."
    return RejectedError(
        f"Column {quoted(window.column)} holds {type_name(kind)} values, and a window needs "
        f"dates or times.{example}",
        "Correct the values, or say how they are spelled with --date-format.",
    )
