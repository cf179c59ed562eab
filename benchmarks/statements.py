"""Update one row by key, and 1% of the rows, in this process, beside Lance and deltalake."""

import itertools
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv
from plan import Figures, Plan, Target, ratio
from processes import expect, in_turns, stored_mb
from workloads import expect_rows

import odvs

MOST_KB = 50
# An update of one row is so short that a few runs would not give a steady median.
RUNS_FOR_ONE_ROW = 5
RAISED = {"quantity": "quantity + 1"}


def measure(plan: Plan) -> Figures:
    import deltalake
    import lance

    workload, home = plan.workload("events", plan.rows), plan.scratch / "odvs"
    store, table = odvs.open(home, progress=False), pyarrow.csv.read_csv(workload.file(1))
    store.ingest(workload.file(1), "events", key=[workload.key], skip_benchmark=True)
    lance_table = lance.write_dataset(table, plan.scratch / "lance")
    deltalake.write_deltalake(plan.scratch / "deltalake", table)
    delta_table = deltalake.DeltaTable(plan.scratch / "deltalake")
    quantities, added_kb = table["quantity"].to_numpy(), []

    def with_odvs(where: str) -> int:
        return store.execute(f"UPDATE events SET quantity = quantity + 1 WHERE {where}").changed

    updates = {
        "ODVS": with_odvs,
        "Lance": lambda where: lance_table.update(RAISED, where)["num_rows_updated"],
        "deltalake": lambda where: delta_table.update(RAISED, predicate=where)["num_updated_rows"],
    }
    wanted = {tool: quantities.copy() for tool in updates}
    # Each turn changes other rows. The single ones lie all over the table, and its row groups.
    keys = np.random.default_rng(0).permutation(plan.rows)

    def contender(tool: str, one_row: bool) -> Callable[[], float]:
        turns = itertools.count()

        def update() -> float:
            turn, before = next(turns), stored_mb(home)
            where = f"event_id = {keys[turn]}" if one_row else f"event_id % 100 = {turn % 100}"
            rows = keys[turn : turn + 1] if one_row else np.arange(turn % 100, plan.rows, 100)
            started = time.perf_counter()
            changed = updates[tool](where)
            seconds = time.perf_counter() - started
            expect(tool, {"changed": changed}, {"changed": len(rows)})
            wanted[tool][rows] += 1
            if tool == "ODVS" and one_row:
                added_kb.append((stored_mb(home) - before) * 1000)
            return seconds

        return update

    runs = min(plan.runs * RUNS_FOR_ONE_ROW, plan.rows - 1)
    figures = {
        "one row": in_turns(runs, {tool: contender(tool, True) for tool in ("ODVS", "Lance")}),
        "1%": in_turns(plan.runs, {tool: contender(tool, False) for tool in ("ODVS", "deltalake")}),
    }
    columns = workload.checked_columns
    for tool, found in {
        "ODVS": store.read("events", columns=columns).to_arrow(),
        "Lance": lance_table.to_table(columns=columns),
        "deltalake": delta_table.to_pyarrow_table(columns=columns),
    }.items():
        truth = pa.table([table[workload.key], wanted[tool]], columns)
        expect_rows(tool, found.sort_by(workload.key), truth)
    return figures | {"added_kb": added_kb}


def targets(figures: Figures) -> list[Target]:
    one, some, kb = figures["one row"], figures["1%"], max(figures["added_kb"])
    return [
        ratio("`UPDATE` of one row, against Lance", one["ODVS"], one["Lance"], 1),
        Target("`UPDATE` of one row, the most stored", kb, MOST_KB, "kB"),
        ratio("`UPDATE` of 1% of the rows, against deltalake", some["ODVS"], some["deltalake"], 1),
    ]
