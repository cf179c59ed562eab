"""Dagster on a team's catalog."""

import odvs
from odvs_tests.storage.catalog.conftest import add_table, ids, lake, spoil, team

__all__ = ["lake", "team"]


def test_a_run_fails_only_for_its_own_table(team, run_job, write, monkeypatch):
    def failure(dataset):
        result = run_job(dataset=dataset, version="v1", source=str(write("a.csv", "id\n1\n2\n3\n")))
        return "".join(str(e.step_failure_data.error) for e in result.get_step_failure_events())

    monkeypatch.setenv("ODVS_ICEBERG_DB", "sales")
    spoil(add_table(team, ("sales", "events"), 1))
    add_table(team, ("other", "orders"), 1)
    assert failure("orders") == ""
    assert "events has a column of type variant" in failure("events")
    assert "other.orders cannot be an asset" in failure("other.orders")
    assert [ids(odvs.open().read(name)) for name in ("orders", "other.orders")] == [[1, 2, 3], [1]]
