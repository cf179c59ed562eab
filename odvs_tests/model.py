"""What a dataset should hold after each commit, in plain Python lists and dicts."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pyarrow as pa
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import LongType, StringType


@dataclass(frozen=True)
class State:
    """A version, or a delivery. A partition is a pair of a transform and a column."""

    types: dict = field(default_factory=dict)
    rows: list = field(default_factory=list)
    key: tuple = ()
    partitions: tuple = ()
    sort: tuple = ()

    def frame(self):
        return pa.Table.from_pylist(self.rows, pa.schema(self.types.items()))

    def rows_as(self, types):
        return [{n: convert(row.get(n), t) for n, t in types.items()} for row in self.rows]


def convert(value, kind):
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {part.name: value.get(part.name) for part in kind}
    if pa.types.is_decimal(kind):
        return Decimal(value).quantize(Decimal(10) ** -kind.scale)
    if pa.types.is_floating(kind):
        return float(value)
    return str(value) if kind == pa.string() else value


def cells(row, names):
    return tuple(repr(row[name]) for name in names)


def commit(head, delivery, incremental):
    """The next version, and the rows that it adds, removes and changes."""
    if not incremental:
        state = _ordered(delivery)
        return state, difference(head, state, state.key)
    types = head.types | delivery.types
    rows, given = head.rows_as(types), delivery.rows_as(types)
    if delivery.key:
        rows, counts = _upsert(rows, given, delivery.key, types.keys() - delivery.types)
    else:
        rows, counts = rows + given, (len(given), 0, 0)
    return _ordered(replace(delivery, types=types, rows=rows)), counts


def difference(old, new, key):
    """Rows added, removed and changed, over the columns that both sides have."""
    shared = {name: kind for name, kind in new.types.items() if name in old.types}
    if not shared:
        return len(new.rows), len(old.rows), 0

    def in_common(names):
        olds, news = (Counter(cells(r, names) for r in side.rows_as(shared)) for side in (old, new))
        return (olds & news).total()

    equal = in_common(shared)
    paired = in_common(key) if key and set(key) <= shared.keys() else equal
    return len(new.rows) - paired, len(old.rows) - paired, paired - equal


def changed_cells(old, new, key):
    """None if a key repeats, which leaves open which row became which."""
    shared = {name: kind for name, kind in new.types.items() if name in old.types}
    olds, news = ({cells(r, key): cells(r, shared) for r in s.rows_as(shared)} for s in (old, new))
    if (len(olds), len(news)) != (len(old.rows), len(new.rows)):
        return None
    both = olds.keys() & news.keys()
    return sum(a != b for k in both for a, b in zip(olds[k], news[k], strict=True))


def _upsert(head, given, key, lacking):
    slots, places = list(head), defaultdict(list)
    for at, row in enumerate(head):
        places[cells(row, key)].append(at)
    stored = {cells(row, key): {name: row[name] for name in lacking} for row in head}
    appended, changed = [], 0
    for row in given:
        row = row | stored.get(cells(row, key), {})
        held = places[cells(row, key)]
        if not held:
            appended.append(row)
        elif repr(head[held[0]]) == repr(row):
            held.pop()
        else:
            changed += 1
            slots[held.pop(0)] = row
            while held:
                slots[held.pop()] = None
    kept = [row for row in slots if row is not None]
    return kept + appended, (len(appended), len(head) - len(kept), changed)


def _ordered(state):
    def place(row):
        values = [_partition(transform, row[name]) for transform, name in state.partitions]
        return [_rank(value) for value in values + [row[name] for name in state.sort]]

    return replace(state, rows=sorted(state.rows, key=place))


def _partition(transform, value):
    if value is None or transform == "{}":
        return value
    if transform == "bucket(3, {})":
        kind = StringType() if isinstance(value, str) else LongType()
        return BucketTransform(3).transform(kind)(value)
    if transform == "truncate(2, {})":
        return value[:2] if isinstance(value, str) else value - value % 2
    assert transform == "month({})"
    return value.year, value.month


def _rank(value):
    """Null comes first, NaN last, and -0.0 before 0.0."""
    if value is None:
        return (0,)
    if isinstance(value, float):
        return (2,) if math.isnan(value) else (1, value, math.copysign(1, value))
    return 1, value
