"""Runs do what the plain lists that they stand for would."""

import numpy as np
import pytest

from odvs.storage.read.row_order import Runs


def some_of(random, count):
    """Distinct numbers below `count`, in stretches."""
    parts = np.split(np.arange(count), np.sort(random.integers(0, count + 1, 8)))
    chosen = random.permutation(len(parts))[: random.integers(0, len(parts) + 1)]
    return np.array([number for at in chosen for number in parts[at]], np.int64)


@pytest.mark.parametrize("count", [0, 1, 5, 60])
def test_every_operation_agrees_with_a_plain_list(count):
    random = np.random.default_rng(count)
    for _ in range(100):
        numbers = some_of(random, count)
        runs, plain, places = Runs.of(numbers), numbers.tolist(), some_of(random, len(numbers))
        assert runs.numbers().tolist() == plain
        assert runs.breaks().all()
        assert np.flatnonzero(runs.flags(count)).tolist() == sorted(plain)
        assert runs.at(places).tolist() == numbers[places].tolist()
        assert runs.take(Runs.of(places)).numbers().tolist() == numbers[places].tolist()
        below = int(random.integers(0, count + 2))
        assert runs.missing(below).numbers().tolist() == sorted(set(range(below)) - set(plain))
        assert runs.place_of(np.arange(count + 1)).tolist() == [
            plain.index(number) if number in plain else -1 for number in range(count + 1)
        ]
        bounds = np.sort(random.integers(0, count + 1, 6))
        parts = runs.cut_at(bounds)
        assert parts.numbers().tolist() == plain
        assert np.flatnonzero(parts.flags(count)).tolist() == sorted(plain)
        assert sorted(parts.start) == sorted({*runs.start, *(set(bounds) & set(plain))})
        assert parts.joined(parts.breaks()).start.tolist() == runs.start.tolist()
