"""A team's own assets, stored by the IO manager."""

from datetime import date, datetime
from decimal import Decimal

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import odvs
from odvs_assets import Declaration, build_definitions
from odvs_resources import OdvsIOManager, contract_checks
from odvs_tests.assets.conftest import instance as instance
from odvs_tests.assets.runs import column, data_version

DAYS = dg.DailyPartitionsDefinition(start_date="2024-03-01", end_date="2024-03-08")
REGIONS = dg.StaticPartitionsDefinition(["us", "eu", "it's"])
POSITIVE = {"columns": [{"name": "n", "min_value": 1}]}


@pytest.fixture
def run(instance):
    """Materialize assets with the IO manager. `keys` is a partition or the ends of a range."""

    def run(assets, keys=None, only=None, branch=None, tags=None, succeeds=True):
        tags = dict(tags or {})
        if isinstance(keys, tuple):
            ends = [f"dagster/asset_partition_range_{end}" for end in ("start", "end")]
            tags, keys = tags | dict(zip(ends, keys, strict=True)), None
        result = dg.materialize(
            assets,
            instance=instance,
            resources={"io_manager": OdvsIOManager(branch=branch)},
            partition_key=keys,
            selection=only,
            tags=tags,
            raise_on_error=False,
        )
        assert result.success == succeeds, result.success or failure(result)
        return result

    return run


def returning(frames, name="t", **keywords):
    """An asset that returns the first of the frames each time, and takes it from the list."""
    return dg.asset(name=name, **keywords)(lambda: frames.pop(0))


def failure(result):
    """Why the steps of a run failed."""
    failures = (e.step_failure_data for e in result.all_events if e.is_step_failure)
    return "\n".join(
        data.user_failure_data.description if data.user_failure_data else data.error.to_string()
        for data in failures
    )


def events(result):
    found = result.get_asset_materialization_events()
    return [event.step_materialization_data.materialization for event in found]


def at(day, hour=12):
    return datetime(2024, 3, day, hour)


def inputs(store, revision):
    read = store.info(revision).provenance["derivation"]["inputs"]
    return {each["dataset"]: int(each["snapshot_id"]) for each in read}


def test_each_kind_of_frame_is_stored_and_loaded_as_annotated(run, store):
    table = pa.table({"id": [2**60 + 1, None], "price": [Decimal("1.50"), None]})
    got = {}

    @dg.asset
    def as_pandas(t: pd.DataFrame) -> pd.DataFrame:
        return t

    @dg.asset
    def as_polars(as_pandas: pl.DataFrame) -> pl.DataFrame:
        return as_pandas

    @dg.asset
    def as_lazy(as_polars: pl.LazyFrame) -> pl.DataFrame:
        return as_polars.collect()

    @dg.asset
    def last(as_lazy: pa.Table | None, as_polars, t: odvs.Version) -> None:
        got.update(arrow=as_lazy, plain=as_polars, version=t)

    run([returning([table]), as_pandas, as_polars, as_lazy, last])

    assert got["arrow"].to_pylist() == got["version"].to_arrow().to_pylist() == table.to_pylist()
    assert isinstance(got["plain"], pd.DataFrame)
    assert inputs(store, "as_lazy") == {"as_polars": store.read("as_polars").snapshot_id}
    assert "last" not in store.datasets()


@pytest.mark.parametrize(
    "spelled",
    [at, lambda day: date(2024, 3, day), lambda day: f"2024-03-0{day}"],
    ids=["timestamp", "date", "text"],
)
def test_a_day_replaces_its_own_rows_and_days_stand_in_order(run, store, spelled):
    given = [(3, [30, 31]), (1, [10]), (2, [20, 21]), (2, [22]), (1, [])]
    frames = [pd.DataFrame({"day": [spelled(day)] * len(ns), "n": ns}) for day, ns in given]
    asset = returning(frames, partitions_def=DAYS, metadata={"partition_expr": "day"})

    seen = []
    for day, _ in given:
        run([asset], f"2024-03-0{day}")
        seen.append(column(store, "t", "n"))

    assert seen[2:] == [[10, 20, 21, 30, 31], [10, 22, 30, 31], [22, 30, 31]]
    assert store.read("t").schema.field("n").type == pa.int64()


def test_a_row_of_another_partition_is_refused(run, store):
    frames = [pd.DataFrame({"region": regions, "n": 1}) for regions in (["eu"], ["us", "eu", None])]
    asset = returning(frames, partitions_def=REGIONS, metadata={"partition_expr": "region"})
    run([asset], "eu")

    why = failure(run([asset], "us", succeeds=False))

    assert 'The partition where "region" is "us" does not hold 2 rows' in why
    assert column(store, "t", "region") == ["eu"]


def test_static_keys_are_read_as_the_column_s_type(run, store):
    @dg.asset(
        partitions_def=dg.StaticPartitionsDefinition(["9", "10", "other"]),
        metadata={"partition_expr": "shop"},
    )
    def t(context) -> pl.DataFrame:
        return pl.DataFrame({"shop": [int(context.partition_key)], "run": [context.run.run_id]})

    first, second, third = (run([t], key).run_id for key in ("10", "9", "10"))

    assert first != third
    assert store.read("t").to_arrow().to_pydict() == {"shop": [9, 10], "run": [second, third]}


def test_two_dimensions_and_their_ranges(run, store):
    both = dg.MultiPartitionsDefinition({"region": REGIONS, "day": DAYS})
    turn, loaded = [0], []

    @dg.asset(partitions_def=both, metadata={"partition_expr": {"day": "at", "region": "area"}})
    def cells(context) -> pd.DataFrame:
        keys = [key.keys_by_dimension for key in context.partition_keys]
        rows = [{"at": at(int(k["day"][-1])), "area": k["region"], "n": turn[0]} for k in keys]
        return pd.DataFrame(rows)

    @dg.asset(partitions_def=REGIONS, metadata={"partition_expr": "area"})
    def by_region(cells: pa.Table) -> pa.Table:
        loaded.append(cells.select(["area", "n"]).to_pydict())
        return cells

    run([cells], ("2024-03-01|us", "2024-03-02|it's"))
    turn[0] = 1
    run([cells], dg.MultiPartitionKey({"day": "2024-03-02", "region": "it's"}))
    run([cells, by_region], "it's", only=[by_region])

    rows = store.read("cells").to_arrow().to_pylist()
    assert len(rows) == 6
    assert [(row["at"], row["area"]) for row in rows if row["n"]] == [(at(2), "it's")]
    assert loaded == [{"area": ["it's", "it's"], "n": [0, 1]}]


def test_a_range_is_one_commit_and_each_partition_has_its_own_count(run, store):
    frames = [
        pd.DataFrame({"at": [at(1), at(2), at(4)], "n": 0}),
        pd.DataFrame({"at": [at(3), at(3, 13), at(4)], "n": 1}),
    ]
    asset = returning(frames, partitions_def=DAYS, metadata={"partition_expr": "at"})
    run([asset], ("2024-03-01", "2024-03-04"))

    result = run([asset], ("2024-03-02", "2024-03-04"))

    assert column(store, "t", "n") == [0, 1, 1, 1]
    assert [entry.message for entry in store.log("t")] == [
        "Materialize t 2024-03-02 to 2024-03-04",
        "Materialize t 2024-03-01 to 2024-03-04",
    ]
    counts = {e.partition: e.metadata["dagster/partition_row_count"].value for e in events(result)}
    assert counts == {"2024-03-02": 0, "2024-03-03": 2, "2024-03-04": 1}


def test_the_hours_of_a_night_when_the_clocks_go_back(run, store):
    hours = dg.HourlyPartitionsDefinition(
        "2024-11-03-00:00", "2024-11-03-03:00", timezone="America/New_York"
    )

    @dg.asset(partitions_def=hours, metadata={"partition_expr": "at"})
    def t(context) -> pa.Table:
        start = context.partition_time_window.start.timestamp()
        return pa.table({"at": pa.array([int(start) + 60], pa.timestamp("s", "UTC"))})

    for key in reversed(keys := hours.get_partition_keys()):
        run([t], key)

    times = column(store, "t", "at")
    assert len(keys) == len(set(times)) == 4
    assert times == sorted(times)


def test_mappings_choose_the_partitions_that_are_loaded(run, store):
    earlier = dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)
    daily = {"partitions_def": DAYS, "metadata": {"partition_expr": "at"}}

    @dg.asset(**daily)
    def sold(context) -> pd.DataFrame:
        day = context.partition_time_window.start.day
        return pd.DataFrame({"at": [at(day)], "n": [day]})

    @dg.asset(**daily, ins={"so_far": dg.AssetIn(partition_mapping=earlier)})
    def so_far(sold: pd.DataFrame, so_far: pd.DataFrame) -> pd.DataFrame:
        return sold.assign(n=sold.n + (so_far.n.sum() if len(so_far) else 0))

    some = dg.SpecificPartitionsPartitionMapping(["2024-03-01", "2024-03-03"])

    @dg.asset(ins={"sold": dg.AssetIn(partition_mapping=some, metadata={"columns": ["n"]})})
    def odd_days(sold: pa.Table) -> pa.Table:
        return sold

    for day in "123":
        run([sold, so_far], f"2024-03-0{day}")
    run([sold, odd_days], only=[odd_days])

    assert column(store, "so_far", "n") == [1, 3, 6]
    assert store.read("odd_days").to_arrow().to_pydict() == {"n": [1, 3]}
    assert set(inputs(store, "so_far")) == {"sold", "so_far"}


def test_a_revision_is_loaded_from_a_dataset_that_dagster_does_not_make(run, store):
    first = store.dataset("Price List").commit(pa.table({"n": [1]}), version="v1")
    store.dataset("Price List").commit(pa.table({"n": [2]}))
    prices = dg.AssetSpec("prices", metadata={"dataset_name": "Price List"})

    @dg.asset(ins={"prices": dg.AssetIn(metadata={"revision": "v1"})})
    def t(prices: pa.Table) -> dg.Output[pa.Table]:
        return dg.Output(prices, metadata={"version_tag": "first", "preview": "mine"})

    [event] = events(run([prices, t]))

    assert column(store, "t@first", "n") == [1]
    assert event.metadata["snapshots_read"].value == {"price_list": str(first.snapshot_id)}
    assert event.metadata["input price_list"].value == "/assets/prices"
    assert event.metadata["preview"].value == "mine"
    assert "price_list@v1" in store.registry.lineage("t").to_tree()


def test_the_data_version_changes_only_with_the_partition_s_rows(run):
    frames = [
        pd.DataFrame({"at": [at(day)], "n": [n]}) for day, n in [(1, 1), (2, 1), (1, 1), (1, 2)]
    ]
    asset = returning(frames, partitions_def=DAYS, metadata={"partition_expr": "at"})

    first, _, same, changed = (run([asset], f"2024-03-0{day}") for day in "1211")

    assert data_version(first) == data_version(same) != data_version(changed)
    assert events(same)[0].metadata["status"].value == "unchanged"
    assert events(changed)[0].metadata["dagster/row_count"].value == 2


@pytest.mark.parametrize("defined", [False, True])
def test_the_contract_and_the_key_are_kept_and_the_contract_is_a_check(
    run, store, instance, defined
):
    frames = [
        pd.DataFrame({"id": ids, "n": n}) for ids, n in [([1], [1]), ([1], [0]), ([1, 1], [1, 2])]
    ]
    asset = returning(frames, metadata={"key": "id", "contract": POSITIVE})
    assets = [asset, *(contract_checks([asset]) if defined else ())]

    good, bad, twice = (run(assets, succeeds=succeeds) for succeeds in (True, False, False))

    [passed] = good.get_asset_check_evaluations()
    [entry] = instance.all_logs(bad.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    failed = entry.dagster_event.event_specific_data
    assert (passed.check_name, passed.passed, failed.passed) == ("contract", True, False)
    assert failed.metadata["offending_rows"].records[0].data["n"] == "0"
    assert "key" in failure(twice)
    assert len(store.log("t")) == 1


def test_the_check_alone_holds_the_stored_rows_to_the_contract_as_it_is_now(run):
    run(
        [returning([pd.DataFrame({"n": [0]})], metadata={"contract": {"columns": [{"name": "n"}]}})]
    )
    stricter = returning([], metadata={"contract": POSITIVE})

    result = run(
        [stricter, *contract_checks([stricter])], only=dg.AssetSelection.all_asset_checks()
    )

    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]


@pytest.mark.parametrize("how", [{"branch": "try"}, {"tags": {"odvs/branch": "try"}}])
def test_a_run_on_a_branch_leaves_main_alone_until_it_is_merged(run, store, how):
    factor = [1]

    @dg.asset(metadata={"key": ["id"]})
    def scaled(t: pd.DataFrame) -> pd.DataFrame:
        return t.assign(n=t.n * factor[0])

    @dg.asset(metadata={"key": ["id"]})
    def brand_new(scaled: pd.DataFrame) -> pd.DataFrame:
        return scaled

    source = returning([pd.DataFrame({"id": [1, 2], "n": [0, 5]})])
    run([source, scaled])
    factor[0] = 2

    result = run([source, scaled, brand_new], only=[scaled, brand_new], **how)

    assert {event.metadata["branch"].value for event in events(result)} == {"try"}
    assert [column(store, name, "n") for name in ("scaled", "brand_new")] == [[0, 5], []]
    assert inputs(store, "scaled@try") == {"t": store.read("t").snapshot_id}
    assert inputs(store, "brand_new@try") == {"scaled": store.read("scaled@try").snapshot_id}
    assert store.diff("scaled", "scaled@try").changed == 1
    for name in ("scaled", "brand_new"):
        store.merge(f"{name}@try")
        assert column(store, name, "n") == [0, 10]


def test_a_partition_that_main_gains_later_never_reads_as_empty_on_a_branch(run, store):
    daily = {"partitions_def": DAYS, "metadata": {"partition_expr": "at", "key": ["at"]}}
    frames = [pd.DataFrame({"at": [at(day)], "n": [n]}) for day, n in [(1, 1), (1, 10), (2, 2)]]
    source, copy = returning(frames, **daily), dg.asset(name="copy", **daily)(lambda t: t)
    both = ("2024-03-01", "2024-03-02")
    for key, branch in [(both[0], None), (both[0], "try"), (both[1], None)]:
        run([source, copy], key, branch=branch)

    run([source, copy], both[1], only=[copy], branch="try")
    why = failure(run([source, copy], both, only=[copy], branch="try", succeeds=False))

    assert column(store, "copy@try", "n") == [10, 2]
    assert "odvs merge t --into try" in why
    store.merge("t", into="try")
    assert events(run([source, copy], both, only=[copy], branch="try"))
    store.merge("copy@try")
    assert column(store, "copy", "n") == [10, 2]


def test_a_new_asset_that_is_refused_on_a_branch_leaves_no_dataset(run, store):
    asset = returning([pd.DataFrame({"n": [0]})], metadata={"contract": POSITIVE})

    run([asset], branch="try", succeeds=False)

    assert store.datasets() == []


@pytest.mark.parametrize("how", ["field", "config", "tag"])
def test_a_declared_dataset_is_read_on_a_branch_and_never_written_there(
    store, write, instance, how
):
    source = write("2024-03-01.csv", "at,n\n2024-03-01,1\n").with_name("{date}.csv")
    daily = {"type": "daily", "column": "at", "start": "2024-03-01"}
    declared = build_definitions([Declaration(name="t", source=str(source), partitions=daily)])
    copy = dg.asset(name="copy", partitions_def=DAYS, metadata={"partition_expr": "at"})(
        lambda t: t
    )

    def execute(names, how=None):
        manager = OdvsIOManager(branch="try" if how == "field" else None)
        own = dg.Definitions([copy], resources={"io_manager": manager})
        job = dg.Definitions.merge(declared, own).resolve_implicit_global_asset_job_def()
        config = {"resources": {"io_manager": {"config": {"branch": "try"}}}}
        return job.execute_in_process(
            config if how == "config" else None,
            instance,
            "2024-03-01",
            raise_on_error=False,
            asset_selection=[dg.AssetKey(name) for name in names],
            tags={"odvs/branch": "try"} if how == "tag" else None,
        )

    assert 'This run writes to branch "try"' in failure(execute(["t"], how))
    assert store.datasets() == []
    assert execute(["t"]).success
    assert execute(["copy"], how).success
    assert [column(store, name, "n") for name in ("copy", "copy@try")] == [[], [1]]


def test_graphs_and_functions_with_several_outputs_record_what_each_was_made_from(run, store):
    @dg.op
    def count(rows: pa.Table) -> int:
        return len(rows)

    @dg.op
    def wrap(number: int) -> pa.Table:
        return pa.table({"n": [number]})

    @dg.graph_asset(metadata={"dataset_name": "counted"})
    def graph(t):
        return wrap(count(t))

    @dg.multi_asset(
        outs={"a": dg.AssetOut(), "b": dg.AssetOut()},
        internal_asset_deps={"a": {dg.AssetKey("t")}, "b": {dg.AssetKey("a")}},
    )
    def pair(t: pa.Table):
        return t, t

    run([returning([pa.table({"n": [7, 8]})]), graph, pair])

    assert column(store, "counted", "n") == [2]
    assert [set(inputs(store, name)) for name in ("counted", "a", "b")] == [{"t"}, {"t"}, {"a"}]


def test_a_prefix_is_part_of_the_name_and_two_assets_never_share_a_dataset(run, store):
    raw, clean = (
        returning([pa.table({"n": [n]})], key_prefix=p) for p, n in [("raw", 1), ("clean", 2)]
    )
    run([raw, clean])
    rivals = [
        returning([pa.table({"n": [3]})], key_prefix="raw"),
        returning([pa.table({"n": [4]})], name="Raw_T"),
    ]

    why = failure(run(rivals, succeeds=False))

    assert "would both be the dataset" in why
    assert [column(store, name, "n") for name in ("raw_t", "clean_t")] == [[1], [2]]


@pytest.mark.parametrize(
    ("value", "keywords", "expected"),
    [
        (pd.DataFrame({"n": [1]}), {"partitions_def": DAYS}, '"partition_expr": "COLUMN"'),
        (pd.DataFrame({"n": [1]}), {"metadata": {"key": ["id"]}}, "--key is `key`"),
        (object(), {}, "io_manager_key"),
        ("text", {}, "io_manager_key"),
    ],
)
def test_a_mistake_names_its_remedy(run, value, keywords, expected):
    key = "2024-03-01" if "partitions_def" in keywords else None

    assert expected in failure(run([returning([value], **keywords)], key, succeeds=False))


def test_a_frame_without_columns_empties_its_partition(run, store):
    frames = [pd.DataFrame(), pd.DataFrame({"region": ["eu"]}), pd.DataFrame([])]
    asset = returning(frames, partitions_def=REGIONS, metadata={"partition_expr": "region"})

    for _ in range(3):
        run([asset], "eu")

    assert [entry.rows for entry in store.log("t")] == [0, 1]


def test_a_notebook_loads_an_asset_without_a_run(run, tmp_path):
    @dg.asset(partitions_def=REGIONS, metadata={"partition_expr": "region"})
    def t(context) -> pa.Table:
        return pa.table({"region": [context.partition_key]})

    manager = OdvsIOManager(home=str(tmp_path / "elsewhere"))
    for key in ("eu", "us"):
        dg.materialize([t], resources={"io_manager": manager}, partition_key=key)
    definitions = dg.Definitions([t], resources={"io_manager": manager})

    frame = definitions.load_asset_value("t", python_type=pl.DataFrame, partition_key="us")

    assert frame["region"].to_list() == ["us"]
    assert odvs.open().datasets() == []


@pytest.mark.parametrize("key", [None, ["day", "item"]])
def test_a_partition_that_main_and_a_branch_both_made_is_never_counted_twice(run, store, key):
    def make(day, item, branch=None):
        frame = pd.DataFrame({"day": [at(day)], "item": [item]})
        metadata = {"partition_expr": "day", "key": key}
        asset = returning([frame], partitions_def=DAYS, metadata=metadata)
        run([asset], f"2024-03-0{day}", branch=branch)

    for step in [(1, "a"), (1, "A", "try"), (2, "b"), (3, "c"), (2, "B", "try"), (4, "D", "try")]:
        make(*step)

    with pytest.raises(odvs.ConflictError, match="partition from 2024-03-02") as refused:
        store.merge("t@try")

    [conflict] = refused.value.conflicts["conflict"].to_pylist()
    for answer, items in [("ours", "ADbc"), ("theirs", "ABDc"), ("both", "ABDbc")]:
        store.branch("t", answer)
        store.merge("t@try", into=answer, resolutions={conflict: answer})
        assert sorted(column(store, f"t@{answer}", "item")) == list(items)


def test_a_merge_takes_one_whole_result_of_an_asset_that_both_sides_made(run, store):
    for values, branch in [([1, 2], None), ([1, 2, 30], "try"), ([1, 3], None)]:
        run([returning([pd.DataFrame({"n": values})])], branch=branch)

    with pytest.raises(odvs.ConflictError, match="partition of all rows"):
        store.merge("t@try")
    store.merge("t@try", prefer="theirs")

    assert sorted(column(store, "t", "n")) == [1, 2, 30]


def test_a_run_without_a_partition_does_not_replace_them_all(run, store):
    frames = [pd.DataFrame({"region": [region]}) for region in ("eu", "us")]
    asset = returning(frames, partitions_def=REGIONS, metadata={"partition_expr": "region"})
    run([asset], "eu")

    assert "this run has no partition" in failure(run([asset], succeeds=False))
    assert column(store, "t", "region") == ["eu"]


def test_an_asset_that_becomes_partitioned_keeps_no_rows_from_before(run, store):
    def partitioned():
        frames = [pd.DataFrame({"n": [2], "region": ["eu"]})]
        return returning(frames, partitions_def=REGIONS, metadata={"partition_expr": "region"})

    run([returning([pd.DataFrame({"n": [1]})])])
    assert 'stored without "region"' in failure(run([partitioned()], "eu", succeeds=False))

    run([returning([pd.DataFrame({"n": [1], "region": ["eu"]})])])
    run([partitioned()], "eu")

    assert column(store, "t", "n") == [2]


@pytest.mark.parametrize("rows", [0, 1])
def test_a_partition_without_values_does_not_decide_a_column_s_type(run, store, rows):
    first = pd.DataFrame({"region": ["eu"], "note": [float("nan")], "id": [float("nan")]})
    frames = [first[:rows], pd.DataFrame({"region": ["us"], "note": ["a"], "id": [2**60 + 1]})]
    asset = returning(frames, partitions_def=REGIONS, metadata={"partition_expr": "region"})

    run([asset], "eu")
    run([asset], "us")

    assert store.read("t").records(rows, 1) == [{"region": "us", "note": "a", "id": 2**60 + 1}]


def test_a_day_with_an_offset_has_the_date_of_its_key(run, store):
    days = dg.DailyPartitionsDefinition("2024-03-01", "2024-03-05", hour_offset=6)
    frames = [
        pd.DataFrame({"day": [date(2024, 3, day)], "n": [n]}) for n, day in enumerate([1, 2, 1])
    ]
    asset = returning(frames, partitions_def=days, metadata={"partition_expr": "day"})

    for day in "121":
        run([asset], f"2024-03-0{day}")

    assert column(store, "t", "n") == [2, 1]


def test_what_a_run_reports_about_itself_is_no_option(run, store):
    reported = {"incremental": True, "key": "raw/orders.csv"}
    asset = returning([dg.Output(pa.table({"n": [n]}), metadata=reported) for n in (1, 2)])

    run([asset])
    run([asset])

    assert column(store, "t", "n") == [2]


@pytest.mark.parametrize(("kind", "kept"), [(int, [7]), (str, ["007", "7"])])
def test_two_keys_that_are_one_number_do_not_replace_each_other(run, store, kind, kept):
    keys = ["7", "007"]
    frames = [pd.DataFrame({"shop": [kind(key)]}) for key in keys]
    shops = dg.StaticPartitionsDefinition([*keys, "other"])
    asset = returning(frames, partitions_def=shops, metadata={"partition_expr": "shop"})

    run([asset], "7")
    why = failure(run([asset], "007", succeeds=kind is str))

    assert ("are one number" in why) == (kind is int)
    assert column(store, "t", "shop") == kept
