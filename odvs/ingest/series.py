"""A series of deliveries: their names have an order, but they may arrive in any."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from odvs.storage.metadata.table import Table

_Rank = tuple[tuple[str | int, ...], str]


@dataclass(frozen=True)
class Series:
    """The names of a dataset's deliveries, and the order in which they belong.

    If `listed`, their order is that of `names`. Otherwise names sort with digits as numbers, and
    any version that begins with the same text and then a digit belongs to the series too.
    """

    names: tuple[str, ...] = ()
    listed: bool = False

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Sort delivery names into the order of the series."""
        return sorted(names, key=self._rank)

    def around(self, table: Table, name: str) -> tuple[list[str], list[str]]:
        """List the table's versions of the deliveries before `name`, and those after, in order."""
        own, known = self._rank(name), set(self.names)
        ranked = sorted(
            (self._rank(delivery), _natural(tag), tag)
            for tag in table.tags
            if (delivery := delivery_of(table, tag)) in known
            or (not self.listed and stem(delivery) == stem(name))
        )
        return [t for rank, _, t in ranked if rank < own], [t for r, _, t in ranked if r > own]

    def after(self, name: str) -> list[str]:
        """List the names of the series that come after `name`."""
        own = self._rank(name)
        return [other for other in self.names if self._rank(other) > own]

    def revisions(self, table: Table, name: str) -> tuple[str | None, str]:
        """Return a delivery's newest version, or None, and the name for its next version.

        The versions of delivery `v1` are `v1`, `v1.2`, `v1.3` and so on.
        """
        if name not in table.tags:
            return None, name
        newest = name
        for number in count(2):
            candidate = f"{name}.{number}"
            if candidate in {*self.names, *table.branches, *table.deleted_versions}:
                continue
            if (snapshot := table.ref(candidate)) is None:
                break
            summary = snapshot.summary
            if not (summary and summary.version == candidate and summary.delivery != name):
                newest = candidate
        return newest, candidate

    def _rank(self, name: str) -> _Rank:
        """Make a name's sort key. In a listed series, an unknown name comes last."""
        if self.listed:
            return (self.names.index(name) if name in self.names else len(self.names),), ""
        return _natural(name)


def delivery_of(table: Table, version: str) -> str:
    """Name the delivery that made a version: `v1` for the `v1.2` that a changed file made."""
    summary = table.snapshots[table.tags[version]].summary
    return (
        summary.delivery if summary and summary.version == version and summary.delivery else version
    )


def _natural(name: str) -> _Rank:
    """Make a sort key in which runs of digits compare as numbers."""
    parts = re.split(r"([0-9]+)", name)
    return tuple(int(part) if at % 2 else part for at, part in enumerate(parts)), name


def stem(name: str) -> str:
    """Replace all from a name's first digit on with `0`, so that `v1` and `v23` have one stem."""
    return re.sub(r"[0-9].*", "0", name, flags=re.S)
