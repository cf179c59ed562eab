"""Applying the feed from A to B to a plain copy of A gives B, in seeded random histories."""

import os
import random
from collections import Counter
from contextlib import suppress
from functools import cache
from itertools import groupby

import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo

import odvs
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.histories import gc_now

SEEDS = int(os.environ.get("ODVS_TEST_EXAMPLES", 3))
VALUES = {
    pa.float64(): [None, 0.0, -0.0, 1.5, float("nan")],
    pa.string(): [None, "", "a", "b"],
    pa.list_(pa.int64()): [None, [], [1], [1, None]],
}
FIRST = pa.schema({"id": pa.int64()} | dict(zip("xyz", VALUES, strict=True)))


class History:
    """Makes random commits to dataset t, on main and on one branch."""

    def __init__(self, store, seed, keyed):
        self.store, self.random, self.keyed = store, random.Random(seed), keyed
        self.fresh = iter(range(10**6))
        rows = [self.row(FIRST) for _ in range(8)]
        store.dataset("t").commit(pa.Table.from_pylist(rows, FIRST), key=["id"] if keyed else None)
        store.branch("t", "side")

    def row(self, schema):
        number = next(self.fresh) if self.keyed else self.random.randrange(3)
        values = {
            field.name: self.random.choice(choices)
            for field in schema
            for kind, choices in VALUES.items()
            if kind == field.type
        }
        return values | {"id": number}

    def edit(self, branch="main"):
        table = self.store.read(f"t@{branch}").to_arrow()
        rows = [row for row in table.to_pylist() if self.random.random() > 0.15]
        rows = [
            self.row(table.schema) | {"id": row["id"]} if self.random.random() < 0.25 else row
            for row in rows
        ]
        rows += [self.row(table.schema) for _ in range(self.random.randrange(1, 3))]
        rows += [] if self.keyed else rows[:1]
        self.random.shuffle(rows)
        frame = pa.Table.from_pylist(rows, table.schema)
        self.store.dataset("t").commit(frame, branch=branch, force=True)

    def merge(self):
        self.edit("side")
        if self.random.random() < 0.4:
            # Main then comes to a merge whose second parent is its own last commit.
            self.store.merge("t", into="side", prefer="ours")
        self.store.merge("t@side", prefer="theirs")

    def compact(self):
        self.store.compact("t")

    def restore(self):
        earlier = self.random.choice(self.store.log("t"))
        self.store.restore(f"t@{earlier.snapshot_id}", force=True)

    def undo(self):
        if len(self.store.log("t")) > 1:
            self.store.undo("t", force=True)

    def alter(self):
        name = self.random.choice(self.store.read("t").schema.names)
        changes = [{"add_columns": [f"c{next(self.fresh)}:string"]}]
        if name != "id":
            changes += [{"drop_columns": [name]}, {"rename_columns": {name: f"{name}_again"}}]
        self.store.table.alter("t", **self.random.choice(changes), allow_breaking=True)

    def write_with_pyiceberg(self):
        table, schema = stock_table(self.store, "t"), self.store.read("t").schema
        rows = pa.Table.from_pylist([self.row(schema) for _ in range(2)], schema)
        ids = self.store.read("t").to_arrow()["id"].to_pylist()
        if self.random.random() < 0.5:
            table.append(rows)
        else:
            table.overwrite(rows, EqualTo("id", self.random.choice(ids)))

    def grow(self, count):
        moves = [self.edit, self.merge, self.compact, self.restore, self.undo, self.alter]
        moves += [self.edit, self.merge, self.write_with_pyiceberg, self.write_with_pyiceberg]
        for move in self.random.sample(moves, count):
            # Two sides may have altered one column, and an undo may have nothing to take back.
            refusals = {self.merge: odvs.ConflictError, self.undo: odvs.InputError}
            with suppress(refusals.get(move, ())):
                move()


@cache
def stock_rows(store, snapshot_id):
    return stock_table(store, "t").scan(snapshot_id=snapshot_id).to_arrow()


def copy_of(store, snapshot_id, newest):
    """A commit's rows by pyiceberg, in the columns of `newest`. A rename only adds a suffix."""
    if snapshot_id is None:
        return Counter()
    old, new = (stock_rows(store, number) for number in (snapshot_id, newest))
    names = {name.split("_")[0]: name for name in old.column_names}
    columns = [names.get(name.split("_")[0]) for name in new.column_names]
    return Counter(tuple(repr(row.get(c)) for c in columns) for row in old.to_pylist())


def apply(copy, changes, names, keyed):
    """Apply one commit's changes one by one, as a database with a primary key would."""
    place, gone, last = names.index("id"), set(), None
    for change in changes:
        kind, row = change["_change_type"], tuple(repr(change[name]) for name in names)
        assert (kind == "UPDATE_AFTER") == (last is not None and last[0] == "UPDATE_BEFORE")
        assert keyed or kind in ("INSERT", "DELETE")
        if kind in ("DELETE", "UPDATE_BEFORE"):
            assert copy[row] > 0
            copy[row] -= 1
            gone.add(row)
        else:
            assert row not in gone, "A row that stays is no change."
            assert not keyed or row[place] not in {other[place] for other in +copy}
            assert not keyed or (kind == "INSERT") != any(o[place] == row[place] for o in gone)
            assert kind == "INSERT" or last[1][place] == row[place]
            copy[row] += 1
        last = kind, row


def check(store, old, new, net, keyed):
    feed = store.changes(old and f"t@{old}", f"t@{new}", net=net)
    rows, copy = feed.to_arrow(), copy_of(store, old, new)
    for commit, changes in groupby(rows.to_pylist(), lambda row: row["_commit_snapshot_id"]):
        apply(copy, changes, rows.column_names[:-2], keyed)
        assert +copy == copy_of(store, commit, new)
    assert +copy == copy_of(store, new, new)
    assert feed.snapshot_id == new
    return len(rows)


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_feed_turns_a_copy_of_one_commit_into_the_other(store, seed, keyed):
    history = History(store, seed * 2 + keyed, keyed)
    history.grow(9)
    choice, table = history.random.choice, store._backend.catalog.load("t")
    head, commits = table.ref("main"), list(table.snapshots)
    ancestors = [number for number in commits if number in head.reachable()]

    for old in (None, commits[0], choice(ancestors), choice(ancestors)):
        by_commit, net = (check(store, old, head.id, net, keyed) for net in (False, True))
        assert by_commit >= net
    for _ in range(3):
        check(store, choice(commits), choice(commits), True, keyed)

    store.tag(f"t@{commits[0]}", "first")
    gc_now(store, keep_unnamed="0d")
    assert check(store, commits[0], head.id, False, keyed) >= check(
        store, commits[0], head.id, True, keyed
    )
