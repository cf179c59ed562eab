"""Deliveries that are named in order, and may come in any."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from odvs.storage.metadata.table import Table

_Rank = tuple[tuple[str | int, ...], str]


@dataclass(frozen=True)
class Series:
    """The names of a dataset's deliveries.

    If `listed`, their order is that of `names`. Otherwise names sort with digits as numbers, and
    any version that begins with the same text and then a digit belongs to the series too.
    """

    names: tuple[str, ...] = ()
    listed: bool = False

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._rank)

    def around(self, table: Table, name: str) -> tuple[list[str], list[str]]:
        """The versions of the deliveries before and after `name`, in order."""
        own, known = self._rank(name), set(self.names)
        ranked = sorted(
            (self._rank(delivery), _natural(tag), tag)
            for tag in table.tags
            if (delivery := delivery_of(table, tag)) in known
            or (not self.listed and stem(delivery) == stem(name))
        )
        return [t for rank, _, t in ranked if rank < own], [t for r, _, t in ranked if r > own]

    def after(self, name: str) -> list[str]:
        own = self._rank(name)
        return [other for other in self.names if self._rank(other) > own]

    def revisions(self, table: Table, name: str) -> tuple[str | None, str]:
        """The delivery's newest version, if it has one, and the name for its next."""
        if name not in table.tags:
            return None, name
        newest = name
        for number in count(2):
            candidate = f"{name}.{number}"
            if candidate in {*self.names, *table.branches, *table.deleted_versions}:
                continue
            if (snapshot := table.ref(candidate)) is None:
                break
            note = snapshot.summary
            if not (note and note.version == candidate and note.delivery != name):
                newest = candidate
        return newest, candidate

    def _rank(self, name: str) -> _Rank:
        if self.listed:
            return (self.names.index(name) if name in self.names else len(self.names),), ""
        return _natural(name)


def delivery_of(table: Table, version: str) -> str:
    """`v1` for the version `v1.2` that a changed file made."""
    note = table.snapshots[table.tags[version]].summary
    return note.delivery if note and note.version == version and note.delivery else version


def _natural(name: str) -> _Rank:
    parts = re.split(r"([0-9]+)", name)
    return tuple(int(part) if at % 2 else part for at, part in enumerate(parts)), name


def stem(name: str) -> str:
    return re.sub(r"[0-9].*", "0", name, flags=re.S)
