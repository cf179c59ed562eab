"""Telling a renamed column from one that was dropped beside a new one."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import NONE
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import compare
from odvs.engines.local.matching import rows_differ

_FIRST_LOOK = 256

Pair = tuple[str, str]


def find_renames(old: Rows, new: Rows, key: Sequence[str], workspace: Workspace) -> dict[str, str]:
    """The old name of each new column that has a vanished one's type and values.

    The values count in the rows that both have: by key, or else by the columns that both have.
    """
    if not (pairs := possible_renames(old.schema, new.schema)):
        return {}
    return chosen_renames(pairs, judge_renames(old, new, key, workspace))


def possible_renames(old: pa.Schema, new: pa.Schema) -> list[Pair]:
    gone = [field for field in old if field.name not in new.names]
    fresh = [field for field in new if field.name not in old.names]
    return [(a.name, b.name) for b in fresh for a in gone if a.type == b.type]


def pairing_columns(old: Sequence[str], new: Sequence[str], key: Sequence[str]) -> list[str]:
    shared = [name for name in new if name in old]
    return list(key) if key and set(key) <= set(shared) else shared


def judge_renames(
    old: Rows, new: Rows, key: Sequence[str], workspace: Workspace
) -> Callable[[Pair], bool | None]:
    """Tells whether two columns have the same values. None if they have none to go by."""
    shared = pairing_columns(old.names, new.names, key)
    partner = compare(old.select(shared), new.select(shared), (), workspace).partner
    if not shared and len(old) == len(new):
        partner = np.arange(len(new))
    rows = np.flatnonzero(partner != NONE)

    def judge(pair: Pair) -> bool | None:
        was, now = old.select([pair[0]]), new.select([pair[1]])
        looks = (rows[:_FIRST_LOOK], rows)
        if any(rows_differ(was.pick(partner[at]), now.pick(at)).any() for at in looks):
            return False
        return any(v.null_count < len(v) for v in now.pick(rows).arrays()) or None

    return judge


def chosen_renames(pairs: Sequence[Pair], judge: Callable[[Pair], bool | None]) -> dict[str, str]:
    renames: dict[str, str] = {}
    for before, after in pairs:
        if after not in renames and before not in renames.values() and judge((before, after)):
            renames[after] = before
    return renames
