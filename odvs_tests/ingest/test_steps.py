import pytest

import odvs
from odvs import ContractError, steps

CSV = 'Order ID,Note,Blank\n1," a\nb",\n,,\n2,x,\n2,x,\n3,NA,\n'
JSON = '{"Order ID": 1, "to": {"day": "2024-01-02", "n": [1.5]}}\n{"Order ID": 3, "mix": 1}\n'


def run_apart(folder, source, **options):
    """Give each step a new store, job and batch, as a process of its own would have."""

    def job():
        return odvs.open().dataset("apart").job(source, **options)

    steps.ingest(job()).save(folder / "0")
    for at, step in enumerate([steps.transform, steps.dedup, steps.validate, steps.benchmark]):
        step(job(), steps.Batch.load(folder / str(at))).save(folder / str(at + 1))
    return steps.commit(job(), steps.Batch.load(folder / "4"))


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", CSV), ("a.jsonl", JSON), ("a.csv", "Order ID")]
)
def test_steps_run_apart_give_what_one_call_gives(store, write, stored, tmp_path, name, text):
    contract = {"columns": [{"name": "order_id", "max_value": 2, "severity": "warning"}]}
    source, options = write(name, text), {"key": "Order ID", "contract": contract}
    results = run_apart(tmp_path, source, **options), store.ingest(source, "whole", **options)
    varying = {"dataset", "table", "snapshot_id", "ingested_at", "benchmark", "transforms"}
    apart, whole = (result.model_dump(exclude=varying) for result in results)
    assert apart == whole
    assert results[0].transforms[:-1] == results[1].transforms[:-1]
    assert stored("apart") == stored("whole")


def test_a_loaded_batch_still_knows_its_source_lines(write, tmp_path):
    contract = {"columns": [{"name": "order_id", "max_value": 2}]}
    with pytest.raises(ContractError, match=r"line 7 of a\.csv"):
        run_apart(tmp_path, write("a.csv", CSV), contract=contract)


def test_the_commit_validates_even_if_that_step_was_left_out(store, write):
    job = store.dataset("d").job(write("a.csv", CSV), contract={"min_rows": 9})
    with pytest.raises(ContractError):
        steps.commit(job, steps.dedup(job, steps.transform(job, steps.ingest(job))))


def test_a_batch_is_read_again_if_the_datasets_types_changed_meanwhile(store, write, stored):
    source = write("a.csv", "code\n8\n")
    job = store.dataset("d").job(source, incremental=True)
    batch = steps.dedup(job, steps.transform(job, steps.ingest(job)))
    store.ingest(write("b.csv", "code\n008\n"), "d")
    steps.commit(store.dataset("d").job(source, incremental=True), batch)
    assert stored() == [("008",), ("8",)]


def test_rows_that_spill_to_disk_give_the_same_version(write):
    rows = [(n, f"text {n % 7}") for n in range(100_000)]
    source = write("a.csv", "n,s\n" + "".join(f"{n}, {s}\n" for n, s in rows + rows[:10]))
    store = odvs.open(memory_limit="1MiB")
    assert store.ingest(source, "d", skip_benchmark=True).duplicates == 10
    assert [tuple(row.values()) for row in store.read("d").to_arrow().to_pylist()] == rows
