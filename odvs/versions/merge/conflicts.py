"""Conflicts as a table, and the answers to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.sql import evaluate
from odvs.errors import InputError
from odvs.names import quoted

Choices = npt.NDArray[np.int8]

FACTS = ("kind", "key", "column", "base", "ours", "theirs")
SCHEMA = pa.schema([(name, pa.string()) for name in ("conflict", *FACTS, "resolution", "value")])
NO_ROW, NO_COLUMN = "(no row)", "(no column)"


class Take(IntEnum):
    """The choice for a cell or a conflict: a side, null, a typed value, both rows or a rename.

    The first three also serve as the indexes of the sides.
    """

    BASE, OURS, THEIRS, NULL, VALUE, BOTH, RENAME = range(7)


# What each kind of conflict can be settled with.
_EITHER = (Take.OURS, Take.THEIRS)
_ANSWERS = {
    "cell": (Take.BASE, *_EITHER, Take.NULL, Take.VALUE),
    "new row": (Take.BASE, *_EITHER, Take.NULL, Take.VALUE),
    "removed row": (Take.BASE, *_EITHER),
    "row": (Take.BASE, *_EITHER, Take.BOTH),
    "partition": (*_EITHER, Take.BOTH),
    "renamed column": (*_EITHER, Take.RENAME),
}


@dataclass(frozen=True)
class Answer:
    """A user's resolution of one conflict, with the text that they typed for a `VALUE`."""

    take: Take
    value: str | None = None


class ConflictResolver:
    """The list of a merge's conflicts, which settles them from answers or a preferred side."""

    def __init__(self, answers: Mapping[str, Answer] | None = None, prefer: Take | None = None):
        self._answers, self._prefer = answers or {}, prefer
        self._met: list[pa.Table] = []

    @property
    def conflicts(self) -> pa.Table:
        """The table of all conflicts so far. Those that are still open have no `resolution`."""
        return pa.concat_tables([SCHEMA.empty_table(), *self._met])

    def settle(
        self, kind: str, count: int, **facts: pa.Array | str | None
    ) -> tuple[Choices, pa.Array]:
        """Record `count` conflicts of one kind, and return the choice and typed value for each.

        An open one counts as ours, so that the merge can go on to find the rest.
        """
        columns = {name: _column({"kind": kind, **facts}.get(name), count) for name in FACTS}
        # The id hashes all that the user saw, so no answer outlives a change to its conflict.
        listing = ", ".join(f"c{at}" for at in range(len(FACTS)))
        ids = evaluate(f"'c' || md5(to_json([{listing}])::VARCHAR)[:16]", *columns.values())
        known = (
            pc.index_in(ids, pa.array(list(self._answers), pa.string())).fill_null(-1).to_numpy()
        )
        answers = list(self._answers.values())
        for at in np.flatnonzero(known >= 0):
            _check(ids[at].as_py(), kind, answers[known[at]].take)
        fallback = -1 if self._prefer is None else self._prefer
        takes = np.array([*(answer.take for answer in answers), fallback], np.int8)[known]
        values = pa.array([*(a.value for a in answers), None], pa.string()).take(
            known % (len(answers) + 1)
        )
        words = pa.array([*(take.name.lower() for take in Take), None]).take(
            takes % (len(Take) + 1)
        )
        self._met.append(pa.table([ids, *columns.values(), words, values], schema=SCHEMA))
        return np.where(takes < 0, np.int8(Take.OURS), takes), values

    def settle_one(self, kind: str, **facts: str | None) -> Take:
        """Record a single conflict and return the choice for it, which is ours if it is open."""
        return Take(int(self.settle(kind, 1, **facts)[0][0]))


def _column(given: pa.Array | str | None, count: int) -> pa.Array:
    """Make an array of `count` texts from an array, or by repeating one text or null."""
    if isinstance(given, pa.ChunkedArray):
        return given.combine_chunks()
    return given if isinstance(given, pa.Array) else pa.repeat(pa.scalar(given, pa.string()), count)


def _check(conflict: str, kind: str, take: Take) -> None:
    """Refuse a resolution that cannot settle this kind of conflict."""
    if take not in (allowed := _ANSWERS.get(kind, _EITHER)):
        raise InputError(
            f"Conflict {conflict} is of the kind {quoted(kind)}, which {take.name.lower()} cannot "
            "settle.",
            f"Its resolution is one of {', '.join(take.name.lower() for take in allowed)}.",
        )
