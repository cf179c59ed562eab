"""Contracts and constraints on json, UUIDs, durations and nanoseconds."""

import pyarrow as pa
import pytest

import odvs
from odvs_tests.logical_types import INSTANT, UUIDS, commit_chat, commit_typed


def failing(store, rule):
    """The ids of the rows that break it."""
    try:
        commit_typed(store, contract={"columns": [rule]})
    except odvs.ContractError as error:
        [failure] = error.validation.failures
        return [int(sample.row["id"]) for sample in failure.samples]
    return []


@pytest.mark.parametrize(
    "name, rule, ids",
    [
        ("doc", {"dtype": "json", "unique": True, "nullable": False}, [3]),
        ("doc", {"allowed_values": ['{"n": 1.1, "k": "v"}']}, [2]),
        ("doc", {"allowed_values": ["text"]}, [1]),
        ("doc", {"regex_pattern": "[a-z]+"}, [1]),
        ("uid", {"dtype": "uuid", "unique": True, "allowed_values": [UUIDS[1].upper()]}, [1, 3]),
        ("uid", {"regex_pattern": "f.*"}, [1, 3]),
        ("uid", {"max_value": UUIDS[2].upper()}, [2]),
        ("took", {"dtype": "duration", "min_value": "PT0S"}, [2]),
        ("took", {"max_value": "00:00:01.5"}, [1]),
        ("wait", {"dtype": "timedelta64[ns]", "allowed_values": ["PT61S"]}, [2]),
        ("seen", {"dtype": "timestamp", "max_value": "2023-11-14 22:13:20.123456789"}, [2]),
        ("sent", {"min_value": "2023-11-14 22:13:20.12345679"}, [1]),
        ("clock", {"dtype": "time", "min_value": "00:00:00.000000002"}, [1]),
        ("huge", {"dtype": "uint64", "max_value": "18446744073709551614"}, [1]),
        ("size", {"dtype": "category", "allowed_values": ["small"]}, [1]),
    ],
)
def test_a_contract_finds_the_rows(store, name, rule, ids):
    assert failing(store, {"name": name, **rule}) == ids


def test_bounds_still_hold_when_numbers_widen_to_json(store):
    commit_chat(store, ['{"id":1,"n":5}'], contract={"columns": [{"name": "n", "min_value": 0}]})

    with pytest.raises(odvs.ContractError, match="2 rows below 0 or not a number"):
        commit_chat(store, ['{"id":2,"n":[1]}', '{"id":3,"n":-1}'], incremental=True)


@pytest.mark.parametrize(
    "check, holds",
    [
        ("doc->>'k' = 'v'", True),
        ("doc.n::DOUBLE > 2", False),
        (f"uid <> '{UUIDS[1]}'", False),
        ("wait <= INTERVAL 61 SECOND", True),
        ("took <= 1500000000", False),
        ("seen <= '2023-11-14 22:13:20.123456789'", False),
    ],
)
def test_a_check_sees_the_types_as_a_query_does(store, check, holds):
    commit_typed(store)

    if holds:
        assert store.registry.constrain("typed", checks=[check]).constraints.checks == (check,)
    else:
        with pytest.raises(odvs.ContractError, match="1 row for which"):
            store.registry.constrain("typed", checks=[check])


@pytest.mark.parametrize(
    "parent, known, unknown",
    [
        (pa.array(['{"a": 1, "b": 2}'], pa.json_()), '{"b":2,"a":1}', '{"a":1}'),
        (pa.array([bytes(16)], pa.uuid()), bytes(16), b"x" * 16),
        (pa.array([1000], pa.duration("ns")), 1000, 1001),
        (pa.array([INSTANT - 789], pa.timestamp("ns")), INSTANT - 789, INSTANT),
    ],
    ids=["json", "uuid", "duration", "timestamp"],
)
def test_a_foreign_key_goes_by_exact_values(store, parent, known, unknown):
    store.dataset("parent").commit(pa.table({"k": parent}))
    store.dataset("child").commit(pa.table({"k": pa.array([known], parent.type)}))
    key = {"columns": ["k"], "dataset": "parent", "references": ["k"]}
    store.registry.constrain("child", foreign_keys=[key])

    with pytest.raises(odvs.ContractError, match="1 row with no match"):
        store.dataset("child").commit(pa.table({"k": pa.array([known, unknown], parent.type)}))
