"""Refusing rows that share a key, with a count and the first few of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odvs.columnar.indices import Indices
from odvs.columnar.preview import cells_of
from odvs.columnar.rows import Rows
from odvs.engines.local.matching import first_equal
from odvs.errors import RejectedError
from odvs.names import counted

SHOWN = 5


@dataclass(frozen=True)
class Violations:
    """Its message is `before`, the count of `noun`, `after`, and a line for each example."""

    before: str
    noun: str
    after: str
    count: int
    # Each with a number that says which come first.
    examples: list[tuple[int, str]]
    remedy: str
    kind: type[RejectedError] = RejectedError

    def error(self) -> RejectedError:
        lines = (f"  {line}" for _, line in sorted(self.examples)[:SHOWN])
        heading = f"{self.before} {counted(self.count, self.noun)}{self.after}:"
        error = self.kind("\n".join([heading, *lines]), self.remedy)
        vars(error)["offences"] = self
        return error


def combine_violations(errors: Sequence[RejectedError]) -> RejectedError:
    """The first error, with the offences of all that are like it."""
    first, *others = (vars(error).get("offences") for error in errors)
    if first is None:
        return errors[0]
    alike: list[Violations] = [first, *(o for o in others if o and o.before == first.before)]
    examples = [example for offences in alike for example in offences.examples]
    return replace(alike[0], count=sum(o.count for o in alike), examples=examples).error()


def refuse_key_conflicts(
    rows: Rows,
    key: Sequence[str],
    keys: Indices,
    rivals: Indices,
    place_of: Callable[[int], str],
    order: Indices | None = None,
    remedy: str = (
        "Correct the rows, add a column to --key, or pass --newest-by COLUMN to keep the newest."
    ),
) -> None:
    """`rivals` are the rows that differ from the first row with their key."""
    if not len(rivals):
        return
    _, firsts = np.unique(keys[rivals], return_index=True)
    examples = [
        (
            int(keys[row] if order is None else order[keys[row]]),
            f"{cells_of(rows, key, row)}: {place_of(keys[row])} and {place_of(row)}",
        )
        for row in rivals[firsts[:SHOWN]].tolist()
    ]
    raise Violations("Different rows share", "key", "", len(firsts), examples, remedy).error()


def refuse_shared_keys(rows: Rows, key: tuple[str, ...], place_of: Callable[[int], str]) -> None:
    if key:
        keys = first_equal(rows.select(key))
        sharing = np.flatnonzero(np.bincount(keys)[keys] > 1)
        firsts = sharing[first_equal(rows.pick(sharing))]
        rivals = sharing[(firsts == sharing) & (keys[sharing] != sharing)]
        remedy = "Nothing was changed. Give each of these rows a key of its own, or keep only one."
        refuse_key_conflicts(rows, key, keys, rivals, place_of, remedy=remedy)
