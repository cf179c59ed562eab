"""Commit to a small table a thousand times, within one process so that imports hide nothing."""

import time
from statistics import median

import numpy as np
from make_events import events, next_version
from plan import Figures, Plan, Target, ratio
from processes import expect, say, stored_mb
from workloads import expect_rows

import odvs

ROWS, QUARTER = 1_000, 2
EARLY = 10
# On each side. Some commits also tidy up, so a single one says little.
NEIGHBOURS = 4
# The second half of the commits adds as much as the first if growth is linear, and three times as
# much if it is quadratic.
MAX_GROWTH = 1.25


def measure(plan: Plan) -> Figures:
    home, rng = plan.scratch / "home", np.random.default_rng(0)
    store, table = odvs.open(home, progress=False), events(np.arange(ROWS), rng)
    dataset, seconds, metadata = store.dataset("events"), [], []
    for number in range(1, plan.commits + NEIGHBOURS + 1):
        if number > 1:
            table = next_version(table, ROWS + number * QUARTER, QUARTER, rng)
        started = time.perf_counter()
        done = dataset.commit(table, key=["event_id"])
        seconds.append(time.perf_counter() - started)
        if number > 1:
            wanted = {"added": QUARTER, "removed": QUARTER, "changed": 2 * QUARTER}
            expect(f"Commit {number}", done.to_dict(), wanted)
        if number in (1, plan.commits // 2, plan.commits):
            data = sum(map(stored_mb, home.glob("warehouse/*/*/data")))
            metadata.append(stored_mb(home) - data)
        if number % 100 == 0:
            say(f"Commit {number}: {seconds[-1]:.3f} s")
    expect_rows("The last commit", store.read("events").to_arrow(), table)
    return {"commits": plan.commits, "seconds": seconds, "metadata_mb": metadata}


def targets(figures: Figures) -> list[Target]:
    def around(number: int) -> float:
        return median(figures["seconds"][number - 1 - NEIGHBOURS : number + NEIGHBOURS])

    last, (start, middle, end) = figures["commits"], figures["metadata_mb"]
    growth = f"Metadata of the second half of {last:,} commits, against the first"
    return [
        ratio(f"Commit {last:,}, against commit {EARLY}", around(last), around(EARLY), 3),
        ratio(growth, end - middle, middle - start, MAX_GROWTH, "MB"),
    ]
