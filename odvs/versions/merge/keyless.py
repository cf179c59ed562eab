"""Finding edited rows where there is no key, and an edit is a removal and an addition."""

from collections.abc import Iterator

import numpy as np

from odvs.columnar.indices import NONE, Indices, Mask
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import in_common_types
from odvs.engines.local.matching import first_equal
from odvs.versions.merge.alignment import RowAlignment, pair_in_turn
from odvs.versions.merge.cells import BASE, OURS, THEIRS


def find_edited_rows(
    rows: RowAlignment, side: int, contested: Mask, by_place: bool, workspace: Workspace
) -> Indices:
    """Find for each row that a side removed the added row that may be its edit, or NONE.

    That is a row with a value that no other row has, or with most of its cells, or in its place.
    Failing those, any row that this side alone added may be the edit of a `contested` row. Where
    the choice is open, the contested rows are served first. The pairs only ever make conflicts: no
    cell is merged on the strength of them.
    """
    has, found = rows.has, np.full(rows.count, NONE)
    olds = np.flatnonzero(has[BASE] & ~has[side])
    olds = olds[np.argsort(rows.at[BASE, olds])]
    news = np.flatnonzero(has[side] & ~has[BASE])
    if not (contested[olds].any() and len(news)):
        return found
    # A row that both sides added comes first, since it shows that they made the same edit.
    news = news[np.lexsort((rows.at[side, news], ~(has[OURS] & has[THEIRS])[news]))]
    was, now, telling = _numbered_cells(rows, side, olds, news, workspace)
    partner = np.full(len(olds), NONE)

    def unpaired() -> tuple[Indices, Indices]:
        taken = np.bincount(partner[partner != NONE], minlength=len(news))
        return np.flatnonzero(partner == NONE), np.flatnonzero(taken == 0)

    def pair(old_groups: Indices, new_groups: Indices, enough: Mask | None = None) -> None:
        old, new = unpaired()
        old = old[np.argsort(~contested[olds[old]], kind="stable")]
        new = new[np.isin(new_groups[new], old_groups[old])]
        chosen = pair_in_turn(old_groups[old], new_groups[new])
        old, new = old[chosen[chosen != NONE]], new[chosen != NONE]
        most = 2 * (was[:, old] == now[:, new]).sum(axis=0) > len(was)
        alike = most if enough is None else enough[old]
        partner[old[alike]] = new[alike]

    for column in zip(was, now, telling, strict=True):
        pair(*column)
    for groups in _groupings(was, now):
        pair(*groups)
    if by_place:
        old, new = unpaired()
        new = new[np.argsort(rows.at[side, news[new]])]
        gaps = _gaps(rows, side, BASE)[olds[old]], _gaps(rows, side, side)[news[new]]
        removed, added = (np.bincount(gap, minlength=rows.count + 1) for gap in gaps)
        order = np.argsort(~contested[olds[old]] & (removed > added)[gaps[0]], kind="stable")
        chosen = pair_in_turn(gaps[0][order], gaps[1])
        partner[old[order][chosen[chosen != NONE]]] = new[chosen != NONE]
        # What is left cannot be told from an edit that moved. Rows that share a value go first.
        one_sided = (has[OURS] != has[THEIRS])[news]
        anywhere = np.zeros(len(olds), np.int64), np.zeros(len(news), np.int64)
        for old_groups, new_groups in (*zip(was, now, strict=True), anywhere):
            pair(old_groups, np.where(one_sided, new_groups, NONE), contested[olds])
    found[olds] = np.append(news, NONE)[partner]
    return found


def _numbered_cells(
    rows: RowAlignment, side: int, olds: Indices, news: Indices, workspace: Workspace
) -> tuple[Indices, Indices, Mask]:
    """Number the values of the removed and the added rows, with one line for each column.

    The columns with the most distinct values come first. The mask says which cells of the removed
    rows are in no other row of base, copies aside, and in one added row at most.
    """
    base, was, now, telling = np.flatnonzero(rows.has[BASE]), [], [], []
    at, variety = np.searchsorted(base, olds), []
    for match in rows.identity:
        pair = rows.values(match, BASE, base), rows.values(match, side, news)
        numbers = first_equal(Rows.concat(*in_common_types(*pair, workspace)))
        was.append(numbers[at])
        now.append(numbers[len(base) :].copy())
        in_base, in_new = (
            np.bincount(part, minlength=len(numbers))
            for part in (numbers[: len(base)][rows.first_copy[base]], now[-1])
        )
        telling.append(((in_base == 1) & (in_new == 1))[was[-1]] & rows.filled(match, BASE, olds))
        variety.append(np.count_nonzero(in_base))
    order = np.argsort(np.negative(variety), kind="stable")
    return np.stack(was)[order], np.stack(now)[order], np.stack(telling)[order]


def _groupings(was: Indices, now: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Group the removed and the added rows by all columns but one, and then by each alone."""
    cells, count = np.concatenate([was, now], axis=1), was.shape[1]
    # A hash is enough, because it only proposes pairs.
    weights = np.random.default_rng(0).integers(1 << 62, size=len(cells))
    whole = weights @ cells
    for weight, column in zip(weights[::-1], cells[::-1], strict=True):
        groups = np.unique(whole - weight * column, return_inverse=True)[1]
        yield groups[:count], groups[count:]
    yield from zip(was, now, strict=True)


def _gaps(rows: RowAlignment, side: int, order_of: int) -> Indices:
    """Find for each row the nearest row before it that `side` kept from base.

    The order is that of the side `order_of`. A row with none before it gets the count of rows.
    """
    own = np.flatnonzero(rows.has[order_of])
    own = own[np.argsort(rows.at[order_of, own])]
    kept = (rows.has[BASE] & rows.has[side])[own]
    gaps = np.full(rows.count, NONE)
    gaps[own] = np.append(rows.count, own[kept])[np.cumsum(kept)]
    return gaps
