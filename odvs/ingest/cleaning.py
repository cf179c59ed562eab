"""The cleaning that `transform` applies: changing text cells, and finding empty rows."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import differs, text_bytes
from odvs.columnar.indices import Indices, Mask, concat_masks, to_mask
from odvs.columnar.json_text import unquoted
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Piece, Workspace
from odvs.sources.untyped_text import IN_CELLS, TextOrigin, spelling_of

# Changes a piece of a text column. Returns the new cells and how many differ, or None if none do.
CellChange = Callable[[Piece, pa.Field], tuple[pa.Array, int] | None]


def trim_text(piece: Piece, field: pa.Field) -> tuple[pa.Array, int] | None:
    """Strip the whitespace around each cell of a text piece, and count the cells changed.

    Returns None if there is nothing to strip.
    """
    lowest, highest = piece.byte_range()
    only_ascii = highest < 128
    if only_ascii and lowest > ord(" "):
        return None
    cells = piece.load()
    trimmed = pc.ascii_trim_whitespace(cells) if only_ascii else pc.utf8_trim_whitespace(cells)
    if len(text_bytes(trimmed)) == len(text_bytes(cells)):
        return None
    changed = pc.not_equal(trimmed, cells)
    if spelling_of(field) in IN_CELLS:
        # A cell of spaces becomes null, as the empty cell in a clean copy of the file would.
        trimmed = pc.if_else(pc.and_(changed, pc.equal(trimmed, "")), None, trimmed)
    return trimmed, changed.true_count


def unicode_nfc(piece: Piece, field: pa.Field) -> tuple[pa.Array, int] | None:
    """Normalize each cell of a text piece to Unicode NFC, and count the cells changed.

    Returns None if its bytes show that no cell can change.
    """
    # Nothing below U+0300, whose first byte is 0xCC, changes under NFC.
    if piece.byte_range()[1] < 0xCC:
        return None
    # Arrow's NFC decomposes before release 26, and DuckDB's cuts a text at its first NUL.
    cells = piece.load()
    if unicodedata.is_normalized("NFC", text_bytes(cells).tobytes().decode(errors="replace")):
        return None
    texts = (text and unicodedata.normalize("NFC", text) for text in cells.to_pylist())
    normal = pa.array(texts, cells.type)
    return normal, pc.not_equal(normal, cells).true_count


def sparing_line_breaks_and_tabs(change: CellChange, spared: set[str]) -> CellChange:
    """Wrap `change` so that it leaves cells with a line break or tab as they are.

    The names of the columns with such cells are added to `spared`.
    """

    def sparing(piece: Piece, field: pa.Field) -> tuple[pa.Array, int] | None:
        done = change(piece, field)
        if not (done and done[1]) or piece.byte_range()[0] > ord("\r"):
            return done
        whole = pc.match_substring_regex(cells := piece.load(), r"[\t\n\r]")
        if not whole.true_count:
            return done
        spared.add(field.name)
        changed = pc.if_else(whole, cells, done[0])
        return changed, int(differs(changed, cells).sum())

    return sparing


def null_words(words: Sequence[str]) -> CellChange:
    """Make a cell change that turns each cell that equals one of these words into null."""

    def change(piece: Piece, field: pa.Field) -> tuple[pa.Array, int]:
        cells = piece.load()
        texts = unquoted(cells) if spelling_of(field) == TextOrigin.MIXED else cells
        found = pc.is_in(texts, pa.array(words, pa.string()))
        return pc.if_else(found, None, cells), found.true_count

    return change


def change_text(
    rows: Rows, change: CellChange, workspace: Workspace, only: Container[str] | None = None
) -> tuple[Rows, list[int]]:
    """Apply `change` to every text column, or to those in `only`.

    Returns the new rows, and the number of cells changed in each column.
    """

    def change_column(at: int) -> tuple[Sequence[Piece], int]:
        field, total = rows.schema.field(at), 0
        is_text = pa.types.is_string(field.type) and spelling_of(field) != TextOrigin.NESTED
        if not is_text or (only is not None and field.name not in only):
            return rows.columns[at], 0
        pieces = []
        for piece in rows.columns[at]:
            cells, changed = change(piece, field) or (None, 0)
            pieces.append(workspace.keep(cells) if changed else piece)
            total += changed
        return pieces, total

    done = list(in_parallel(change_column, range(len(rows.schema))))
    return rows.with_columns(list(rows.schema), [p for p, _ in done]), [n for _, n in done]


def filled_rows(rows: Rows, empty_text_counts: bool) -> Indices:
    """Find the rows that have a value in at least one cell.

    The empty string is a value only with `empty_text_counts`.
    """

    def blanks(cells: Iterable[pa.Array]) -> Mask:
        return concat_masks(to_mask(c.is_null()) if empty_text_counts else _blank(c) for c in cells)

    empty = np.flatnonzero(blanks(rows.arrays(0)))
    for at in range(1, len(rows.schema)):
        if not len(empty):
            break
        empty = empty[blanks(rows.pick(empty).arrays(at))]
    every = np.arange(len(rows))
    return np.delete(every, empty) if len(empty) else every


def rows_with_texts(rows: Rows, texts: Sequence[str]) -> Indices:
    """Find the rows whose cells, from the first column on, are exactly these texts."""
    found = np.arange(len(rows))
    for at, text in enumerate(texts):
        if not len(found) or not pa.types.is_string(rows.schema.field(at).type):
            return found[:0]
        blocks = (rows.select([at]).pick(found) if at else rows.select([at])).batches()
        found = found[concat_masks(to_mask(pc.equal(block.column(0), text)) for block in blocks)]
    return found


def has_values(rows: Rows, at: int) -> bool:
    """Tell whether the column at position `at` has a cell that is neither null nor empty text."""
    return not all(_blank(cells).all() for cells in rows.arrays(at))


def _blank(cells: pa.Array) -> np.ndarray:
    """Mark the cells that are null or empty text."""
    nulls = to_mask(cells.is_null())
    return nulls | to_mask(pc.equal(cells, "")) if pa.types.is_string(cells.type) else nulls
