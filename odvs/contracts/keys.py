"""Refusing different rows that share a key, and errors that count violations with examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from odvs.columnar.indices import Indices
from odvs.columnar.preview import cells_of
from odvs.columnar.rows import Rows
from odvs.engines.local.matching import first_equal
from odvs.errors import RejectedError
from odvs.names import counted

MAX_EXAMPLES = 5


@dataclass(frozen=True)
class Violations:
    """The rows or keys that break a rule, as a count and examples from which to make an error.

    The message is `before`, the count of `noun`, `after`, and a line for each example.
    """

    before: str
    noun: str
    after: str
    count: int
    # Each line has its row's position, for sorting.
    examples: list[tuple[int, str]]
    remedy: str
    kind: type[RejectedError] = RejectedError

    def error(self) -> RejectedError:
        """Make the error, and attach these violations for `combine_violations` to find."""
        lines = (f"  {line}" for _, line in sorted(self.examples)[:MAX_EXAMPLES])
        heading = f"{self.before} {counted(self.count, self.noun)}{self.after}:"
        error = self.kind("\n".join([heading, *lines]), self.remedy)
        vars(error)["violations"] = self
        return error


def combine_violations(errors: Sequence[RejectedError]) -> RejectedError:
    """Merge the errors of several Spark tasks: the first, with the violations of all like it."""
    first, *others = (vars(error).get("violations") for error in errors)
    if first is None:
        return errors[0]
    alike: list[Violations] = [first, *(o for o in others if o and o.before == first.before)]
    examples = [example for violations in alike for example in violations.examples]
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
    """Raise RejectedError, with examples, if there are `rivals`: different rows with one key.

    `keys` has, for each row, the first row with its key. `rivals` are the rows that differ from
    that one.
    """
    if not len(rivals):
        return
    _, firsts = np.unique(keys[rivals], return_index=True)
    examples = [
        (
            int(keys[row] if order is None else order[keys[row]]),
            f"{cells_of(rows, key, row)}: {place_of(keys[row])} and {place_of(row)}",
        )
        for row in rivals[firsts[:MAX_EXAMPLES]].tolist()
    ]
    raise Violations("Different rows share", "key", "", len(firsts), examples, remedy).error()


def refuse_shared_keys(rows: Rows, key: tuple[str, ...], place_of: Callable[[int], str]) -> None:
    """Raise RejectedError if different rows have the same key. Wholly equal rows may share one."""
    if key:
        keys = first_equal(rows.select(key))
        sharing = np.flatnonzero(np.bincount(keys)[keys] > 1)
        firsts = sharing[first_equal(rows.pick(sharing))]
        rivals = sharing[(firsts == sharing) & (keys[sharing] != sharing)]
        remedy = "Nothing was changed. Give each of these rows a key of its own, or keep only one."
        refuse_key_conflicts(rows, key, keys, rivals, place_of, remedy=remedy)
