"""Telling a renamed column from one that was dropped beside a new one."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import NONE
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import compare
from odvs.engines.local.matching import rows_differ

_QUICK_CHECK_ROWS = 256

Pair = tuple[str, str]


def find_renames(old: Rows, new: Rows, key: Sequence[str], workspace: Workspace) -> dict[str, str]:
    """Find the new columns that have a vanished column's type and values, and so were renamed.

    Returns the old name for each new one. Values are compared in the rows that both sides have,
    paired by key or else by the columns that both have.
    """
    if not (pairs := possible_renames(old.schema, new.schema)):
        return {}
    return chosen_renames(pairs, judge_renames(old, new, key, workspace))


def possible_renames(old: pa.Schema, new: pa.Schema) -> list[Pair]:
    """List the pairs of a vanished and a new column that have the same type, old name first."""
    gone = [field for field in old if field.name not in new.names]
    fresh = [field for field in new if field.name not in old.names]
    return [(a.name, b.name) for b in fresh for a in gone if a.type == b.type]


def pairing_columns(old: Sequence[str], new: Sequence[str], key: Sequence[str]) -> list[str]:
    """Choose the columns to pair rows by: the key if both sides have it, else all shared ones."""
    shared = [name for name in new if name in old]
    return list(key) if key and set(key) <= set(shared) else shared


def judge_renames(
    old: Rows, new: Rows, key: Sequence[str], workspace: Workspace
) -> Callable[[Pair], bool | None]:
    """Make a test of whether an old and a new column have the same values in the paired rows.

    The test returns None if they have no values to go by.
    """
    shared = pairing_columns(old.names, new.names, key)
    partner = compare(old.select(shared), new.select(shared), (), workspace).partner
    if not shared and len(old) == len(new):
        partner = np.arange(len(new))
    rows = np.flatnonzero(partner != NONE)

    def judge(pair: Pair) -> bool | None:
        was, now = old.select([pair[0]]), new.select([pair[1]])
        looks = (rows[:_QUICK_CHECK_ROWS], rows)
        if any(rows_differ(was.pick(partner[at]), now.pick(at)).any() for at in looks):
            return False
        return any(v.null_count < len(v) for v in now.pick(rows).arrays()) or None

    return judge


def chosen_renames(pairs: Sequence[Pair], judge: Callable[[Pair], bool | None]) -> dict[str, str]:
    """Map new names to old ones for the pairs that `judge` accepts, using each column once."""
    renames: dict[str, str] = {}
    for before, after in pairs:
        if after not in renames and before not in renames.values() and judge((before, after)):
            renames[after] = before
    return renames
