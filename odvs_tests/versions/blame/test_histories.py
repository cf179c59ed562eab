"""Random histories in which the true answer is known without following any commit."""

import os
import tempfile
from collections import Counter
from random import Random

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import odvs
from odvs_tests import model
from odvs_tests.deliveries import next_delivery
from odvs_tests.test_model import LOW_THRESHOLDS

EXAMPLES = int(os.environ.get("ODVS_TEST_EXAMPLES", "10"))
SCHEMA = pa.schema({name: pa.int64() for name in ("id", "a", "b", "c")})


def versions(store, revision):
    return store.blame(revision).to_arrow()["_odvs_version"].to_pylist()


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32), keyed=st.booleans())
def test_blame_names_the_commit_whose_number_is_in_the_cell(seed, keyed):
    """Commit n writes the number n. Files are rewritten all the time, and branches criss-cross."""
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name, value in LOW_THRESHOLDS.items():
            patch.setattr(name, value)
        store, random = odvs.open(home), Random(seed)
        grow_history(store, random, keyed)
        rows = store.read("d").to_arrow().to_pylist()

        assert versions(store, "d") == [f"v{max(row[n] for n in 'abc')}" for row in rows]
        for row in random.sample(rows, min(len(rows), 2)) if keyed else ():
            found = store.blame("d", key=row["id"])
            assert [cell.version for cell in found.cells[1:]] == [f"v{row[n]}" for n in "abc"]
            for event in found.history:
                if event.change in ("added", "changed"):
                    assert {f"v{c.new}" for c in event.cells if c.column != "id"} == {event.version}
            assert {e.version for e in found.history} >= {f"v{row[n]}" for n in "abc"}


def grow_history(store, random, keyed):
    def fresh(number, count):
        return [dict.fromkeys("abc", number) | {"id": 100 * number + at} for at in range(count)]

    dataset, branches = store.dataset("d"), ["main", "x", "y"]
    dataset.commit(pa.Table.from_pylist(fresh(0, 14), SCHEMA), version="v0", key=["id"][:keyed])
    for name in branches[1:]:
        store.branch("d", name)
    for number in range(1, 11):
        branch, other = random.sample(branches, 2)
        rows = [
            r for r in store.read(f"d@{branch}").to_arrow().to_pylist() if random.random() < 0.95
        ]
        for row in random.sample(rows, min(len(rows), 5)):
            row[random.choice("abc")] = number
        if random.random() < 0.3:
            random.shuffle(rows)
        frame = pa.Table.from_pylist(rows + fresh(number, random.randint(0, 2)), SCHEMA)
        dataset.commit(frame, version=f"v{number}", branch=branch)
        if random.random() < 0.5:
            store.merge(f"d@{other}", into=branch, prefer=random.choice(["ours", "theirs"]))
    for name in branches[1:]:
        store.merge(f"d@{name}", prefer="theirs")


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_a_commit_answers_for_just_the_rows_that_its_parent_lacked(seed):
    random, head = Random(seed), model.State()
    with tempfile.TemporaryDirectory() as home:
        store = odvs.open(home)
        for number in range(6):
            new = next_delivery(random, head, incremental=False, on_main=True)
            result = store.dataset("d").commit(
                new.frame(),
                version=f"v{number}",
                key=new.key,
                partition_columns=[form.format(name) for form, name in new.partitions],
                sort_columns=new.sort,
                allow_breaking=True,
                allow_shrink=True,
            )
            olds, news = (Counter(map(repr, side.rows_as(new.types))) for side in (head, new))
            if result.status == "committed":
                assert versions(store, "d").count(f"v{number}") == (news - olds).total()
            head = new
