"""Tables that are one JSON object without an array of records, as pandas's `to_json` writes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.rows import BLOCK_ROWS
from odvs.columnar.sql import evaluate
from odvs.columnar.text import joined_text
from odvs.sources.json_values import items_of, keys_of, values_of
from odvs.sources.limits import check_columns

# As `--records-key`: each member of the object is a row, or each member of its members is.
MEMBERS_ARE_ROWS, MEMBERS_ARE_COLUMNS = "*", "*.*"

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_STEP = BLOCK_ROWS // 8


@dataclass(frozen=True)
class Grid:
    """A table whose cells, and the labels of whose rows, are JSON text."""

    names: list[str]
    columns: list[pa.Array]
    labels: list[str]

    def records(self) -> Iterator[pa.Array]:
        """Yield the rows as JSON objects. Labels that do not just count them are a column."""
        names, columns = self.names, self.columns
        if any(label != str(at) for at, label in enumerate(self.labels)):
            free = ("index" if n == 1 else f"index_{n}" for n in count(1))
            names = [next(name for name in free if name not in names), *names]
            columns = [pa.array(self.labels, pa.string()), *columns]
        for start in range(0, len(self.labels), _STEP):
            members = [
                joined_text(f"{json.dumps(name)}:", cells[start : start + _STEP].fill_null("null"))
                for name, cells in zip(names, columns, strict=True)
            ]
            yield joined_text("{", pc.binary_join_element_wise(*members, ","), "}")


@dataclass(frozen=True)
class Nest:
    """An object of objects that all have the same keys, with their values one after another."""

    outer: list[str]
    inner: list[str]
    cells: pa.Array

    @classmethod
    def of(cls, whole: pa.Array) -> "Nest | None":
        members = values_of(whole).flatten()
        if not len(members) or pc.starts_with(members, "{").true_count < len(members):
            return None
        inner, keys = keys_of(members[:1]), evaluate("json_keys(c0)", members)
        if keys.flatten().to_pylist() != inner * len(members):
            return None
        return cls(keys_of(whole), inner, values_of(members).flatten())

    @property
    def orientation(self) -> str | None:
        """Rows are numbered and columns named. None unless one level alone has whole numbers."""
        by_outer, by_inner = _are_integers(self.outer), _are_integers(self.inner)
        if by_outer == by_inner or not self.inner:
            return None
        return MEMBERS_ARE_ROWS if by_outer else MEMBERS_ARE_COLUMNS

    def grid(self, orientation: str, source: str) -> Grid:
        by_rows = orientation == MEMBERS_ARE_ROWS
        names, keys = (self.inner, self.outer) if by_rows else (self.outer, self.inner)
        check_columns(len(names), source)
        columns = [
            self.cells[at :: len(names)] if by_rows else self.cells.slice(at * len(keys), len(keys))
            for at in range(len(names))
        ]
        return Grid(names, columns, keys if _are_integers(keys) else list(map(json.dumps, keys)))


def split_grid(whole: pa.Array, source: str) -> Grid | None:
    """Read the orient `split`: the arrays `columns`, `data` and perhaps `index`, and no more."""
    keys = keys_of(whole)
    if set(keys) - {"index"} != {"columns", "data"}:
        return None
    members = values_of(whole).flatten()
    if pc.starts_with(members, "[").true_count < len(members):
        return None
    items = {key: items_of(members[at : at + 1]).flatten() for at, key in enumerate(keys)}
    rows, heads = items["data"], items["columns"].fill_null("null").to_pylist()
    if not heads or pc.starts_with(rows, "[").true_count < len(rows):
        return None
    if any(head.startswith("{") for head in heads):
        return None
    labels = [str(at) for at in range(len(rows))]
    if "index" in items:
        labels = items["index"].fill_null("null").to_pylist()
    cells = items_of(rows)
    if len(labels) != len(rows) or pc.not_equal(pc.list_value_length(cells), len(heads)).true_count:
        return None
    check_columns(len(heads), source)
    names = [json.loads(head) if head.startswith('"') else head for head in heads]
    return Grid(names, [pc.list_element(cells, at) for at in range(len(names))], labels)


def _are_integers(keys: list[str]) -> bool:
    return all(map(_INTEGER.fullmatch, keys))
