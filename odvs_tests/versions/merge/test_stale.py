"""A store does not replace what others have committed since it read the branch."""

import io
import pickle
import re
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import odvs
from odvs import exploring
from odvs.orchestration import Input, Query, Window
from odvs.storage.write.commit import Committer
from odvs.versions import stale_reads

THEIRS = {"id": [1, 2, 3, 4], "x": list("aBcd"), "y": [10, 20, 30, 40]}
MERGED = THEIRS | {"y": [11, 20, 30, 40]}


@pytest.fixture
def put(put):
    """The colleague commits on top of whatever is there."""
    return lambda branch="main", options=None, **columns: put(
        branch, {"force": True} | (options or {}), **columns
    )


@pytest.fixture
def mine(base):
    """A second store. `put` is the colleague."""
    return odvs.open()


@pytest.fixture
def frame(mine):
    frame = mine.read("d").to_pandas()
    frame.loc[0, "y"] = 11
    return frame


def refused():
    return pytest.raises(odvs.RejectedError, match=r"(?s)has not read.*base=.*force=True")


def advised(error):
    return re.search(r'base="(\d+)"', error.value.remedy)[1]


def unmarked(frame):
    """The same rows, in a frame that does not say where it came from."""
    return pd.DataFrame(frame.to_dict("list"))


def overtake(monkeypatch, move):
    """Have `move` commit just before the next commit reaches the catalog."""
    publish = Committer.commit

    def late(self, draft):
        monkeypatch.setattr(Committer, "commit", publish)
        move()
        return publish(self, draft)

    monkeypatch.setattr(Committer, "commit", late)


@pytest.mark.parametrize(
    "read",
    [
        lambda store: store.read("d").to_pandas().copy(),
        lambda store: store.read("d@main").to_arrow(),
        lambda store: store.read("d@v1").to_arrow(),
        lambda store: store.read("d").page(0, 10),
        lambda store: pa.table(store.read("d")),
        lambda store: store.read("d"),
        lambda store: store.sql("SELECT * FROM d"),
        lambda store: store.sql("SELECT * FROM d").to_pandas().copy(),
    ],
)
def test_any_read_makes_a_later_commit_stale(mine, put, rows, read):
    frame = read(mine)
    put(**THEIRS)

    with refused():
        mine.dataset("d").commit(frame)

    assert rows() == THEIRS


def test_an_exported_file_is_stale_until_it_is_forced(mine, put, rows):
    mine.export("d", "d.csv")
    put(**THEIRS)

    with pytest.raises(odvs.RejectedError, match="force=True") as error:
        mine.ingest("d.csv", "d")
    assert "base=" not in error.value.remedy
    mine.ingest("d.csv", "d", force=True)

    assert rows() == rows("d@v1")


def test_an_export_is_held_to_its_head_by_later_commands(base, put, rows, cli):
    def ingest(y, *flags):
        Path("d.csv").write_text(f"id,x,y\n1,a,{y}\n2,b,20\n3,c,30\n")
        return cli("ingest", "--source", "./d.csv", "--dataset-name", "d", *flags)

    cli("export", "d", "--output", "d.csv")
    assert [ingest(y).status for y in (11, 12)] == [0, 0]
    put(**THEIRS)
    theirs = rows()

    refused = ingest(13)

    assert (refused.status, rows()) == (odvs.RejectedError.exit_status, theirs)
    assert "--force" in refused.err
    assert ingest(13, "--force").status == 0
    put(**THEIRS)
    assert ingest(14).status == 0
    assert rows()["y"] == [14, 20, 30]


@pytest.mark.parametrize("detour", ["query", "backup", "uri", "side branch"])
def test_nothing_but_a_whole_read_vouches_for_an_export(base, put, rows, cli, detour):
    cli("export", "d", "--output", "d.csv")
    put(**THEIRS)
    theirs, store, source = rows(), odvs.open(), "d.csv"
    if detour == "query":
        store.sql("SELECT count(*) FROM d").to_arrow()
    elif detour == "backup":
        store.export("d", "backup.parquet")
    elif detour == "uri":
        source = Path(source).absolute().as_uri()
    else:
        odvs.open().ingest(source, "d", branch="mine", force=True)

    with pytest.raises(odvs.RejectedError, match="Export the branch again"):
        store.ingest(source, "d")
    assert rows() == theirs


def test_increments_from_an_export_do_not_block_each_other(base, put, rows, cli):
    def ingest(y):
        Path("d.csv").write_text(f"id,x,y\n1,a,{y}\n")
        return cli("ingest", "--source", "d.csv", "--dataset-name", "d", "--incremental").status

    cli("export", "d", "--output", "d.csv")
    assert [ingest(11), ingest(12)] == [0, 0]
    put(id=[1, 2, 3], x=list("Abc"), y=[12, 20, 30])

    assert (ingest(13), rows()["x"][0]) == (odvs.RejectedError.exit_status, "A")


def test_gc_forgets_the_exports_that_are_gone(base, store):
    for name in ("kept.csv", "gone.csv"):
        store.export("d", name)
    Path("gone.csv").unlink()

    store.gc()

    assert len(list((store.settings.home / "exports").iterdir())) == 1


def test_an_export_of_an_old_version_or_another_dataset_is_not_held(base, put, rows, cli):
    cli("export", "d", "--output", "d.csv")
    put(**THEIRS)
    for _ in range(2):
        assert cli("ingest", "--source", "d.csv", "--dataset-name", "other").status == 0
    cli("branch", "d", "b", "--delete")
    cli("export", "d@v1", "--output", "d.csv")

    assert cli("ingest", "--source", "d.csv", "--dataset-name", "d").status == 0
    assert rows() == rows("d@v1")


def test_force_overwrites_once(frame, mine, put, rows):
    put(**THEIRS)

    mine.dataset("d").commit(frame, force=True)
    mine.dataset("d").commit(frame.head(2))
    assert rows()["y"] == [11, 20]

    put(**THEIRS)
    with refused():
        mine.dataset("d").commit(frame)


def test_reading_again_helps_the_new_frame_alone(frame, mine, put, rows):
    put(**THEIRS)
    fresh = mine.read("d").to_pandas()

    with refused():
        mine.dataset("d").commit(frame)
    mine.dataset("d").commit(fresh.assign(y=MERGED["y"]))

    assert rows() == MERGED


def test_its_own_commits_and_a_compaction_do_not_count(frame, mine, store, rows):
    dataset = mine.dataset("d")
    dataset.commit(frame)
    dataset.commit(pa.table({"id": [9], "x": ["z"], "y": [0]}), incremental=True)
    store.compact("d")
    mine.table.alter("d", comment="Prices")
    mine.undo("d")
    dataset.commit(frame.assign(x="q"), branch="b")
    mine.merge("d@b", prefer="theirs")

    dataset.commit(frame.head(2))

    assert rows()["y"] == [11, 20]


def test_its_own_merge_does_not_vouch_for_the_work_of_others(frame, mine, put):
    put("b", **THEIRS)
    mine.merge("d@b")

    with refused():
        mine.dataset("d").commit(frame)


@pytest.mark.parametrize("form", [pd.DataFrame.copy, unmarked])
@pytest.mark.parametrize(("read", "onto"), [("main", "b"), ("b", "main"), ("b", "new")])
def test_a_frame_of_one_branch_does_not_replace_the_work_on_another(
    mine, put, rows, form, read, onto
):
    frame = form(mine.read(f"d@{read}").to_pandas().assign(y=[11, 20, 30]))
    put(onto, **THEIRS)

    with refused() as error:
        mine.dataset("d").commit(frame, branch=onto)
    mine.dataset("d").commit(frame, branch=onto, base=advised(error))

    assert rows(f"d@{onto}") == MERGED


def test_a_new_branch_is_stale_if_main_has_moved(frame, mine, put):
    put(**THEIRS)

    with refused():
        mine.dataset("d").commit(frame, branch="new")


def test_the_true_cause_is_named_when_the_others_added_a_column(frame, mine, put):
    put(**THEIRS, z=[1, 2, 3, 4])

    with refused():
        mine.dataset("d").commit(frame)


def test_an_increment_is_refused_only_for_rows_that_others_changed(frame, mine, put, rows):
    put(**THEIRS)

    with refused():
        mine.dataset("d").commit(frame, incremental=True)
    for y in (12, 11):
        mine.dataset("d").commit(frame.head(1).assign(y=y), incremental=True)

    assert rows() == MERGED


def test_a_window_is_refused_only_if_others_changed_it(put):
    days, mine = [date(2024, 1, 1), date(2024, 1, 2)], odvs.open()
    put(day=days, n=[1, 2])
    mine.read("d").to_arrow()
    put(day=days, n=[1, 3])

    def commit(day):
        window = Window("day", *(datetime(2024, 1, n, tzinfo=UTC) for n in (day, day + 1)))
        return mine.dataset("d").commit(pa.table({"day": [days[day - 1]], "n": [9]}), window=window)

    assert commit(1).status == "committed"
    with refused():
        commit(2)


@pytest.mark.parametrize("source", ["frame", "query"])
def test_a_writer_who_wins_the_race_is_not_overwritten(mine, put, rows, monkeypatch, source):
    query = Query("SELECT * FROM d WHERE id < 3", {"d": Input("d")})
    given = query if source == "query" else mine.read("d").to_pandas().head(2)
    overtake(monkeypatch, lambda: put(**THEIRS))

    with refused():
        mine.dataset("d").commit(given)

    assert rows() == THEIRS


def test_going_back_is_refused_too(frame, mine, put, rows):
    put(**THEIRS)

    for call, revision in ((mine.restore, "d@v1"), (mine.undo, "d")):
        with pytest.raises(odvs.RejectedError, match="force=True"):
            call(revision)
    mine.undo("d", force=True)

    assert rows() == rows("d@v1")


def test_an_undo_that_loses_a_race_leaves_the_winners_commit(mine, put, rows, monkeypatch):
    put(id=[1], x=["a"], y=[10])
    overtake(monkeypatch, lambda: put(**THEIRS))

    with pytest.raises(odvs.RejectedError, match="during the undo"):
        mine.undo("d")

    assert rows() == THEIRS


def test_showing_a_head_does_not_stand_in_the_way_of_a_file(mine, put, write):
    mine.read("d").records(0, 10)
    put(**THEIRS)
    assert mine.ingest(write("d.csv", "id,x,y\n7,a,1\n"), "d").status == "committed"

    mine.export("d", "download.csv")
    put(**THEIRS)
    with exploring.temporary_upload(mine, "d.csv", io.BytesIO(b"id,x,y\n8,a,1\n")) as upload:
        seen = exploring.dry_run_upload(mine, upload, "d")
        assert exploring.commit_dry_run(mine, upload, seen).status == "committed"


@pytest.mark.parametrize("named", ["version", "v1", "d@v1", "id", "d", "main"])
def test_with_a_base_the_edits_are_merged(mine, put, store, rows, named):
    version = mine.read("d")
    frame = version.to_pandas().assign(y=[11, 20, 30])
    put(**THEIRS)
    given = {"version": version, "id": version.snapshot_id}.get(named, named)

    result = mine.dataset("d").commit(frame, base=given, version="v2", message="Fix")

    assert rows("d@v2") == MERGED
    assert (result.changed, result.rows_read, store.log("d")[0].message) == (1, 3, "Fix")
    with refused():
        mine.dataset("d").commit(frame)


def test_a_base_merges_a_query_a_new_column_and_a_new_order(mine, put, rows):
    result = mine.sql("SELECT *, y * 2 AS z FROM d ORDER BY id DESC")
    put(**THEIRS)

    landed = mine.dataset("d").commit(result, base="v1")

    assert (rows()["x"], rows()["z"]) == (list("cBad"), [60, 40, 20, None])
    assert landed.derivation.sql.startswith("SELECT *, y")


def test_a_base_merges_after_a_lost_race(frame, mine, put, rows, monkeypatch):
    overtake(monkeypatch, lambda: put(**THEIRS))

    mine.dataset("d").commit(frame, base="v1")

    assert rows() == MERGED


def test_a_new_branch_starts_at_the_base(frame, mine, put, rows):
    put(**THEIRS)

    mine.dataset("d").commit(frame, base="v1", branch="new")
    assert rows("d@new")["id"] == [1, 2, 3]
    mine.merge("d@new")

    assert rows() == MERGED


def test_a_frame_conflicts_as_a_branch_does(frame, mine, put, rows):
    put(**THEIRS | {"y": [12, 20, 30, 40]})

    with pytest.raises(odvs.ConflictError, match='ours "12", theirs "11"'):
        mine.dataset("d").commit(frame, base="v1")
    mine.dataset("d").commit(frame, base="v1", prefer="theirs")

    assert rows() == MERGED


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (pd.DataFrame.copy, {"force": True}, "Pass one of them"),
        (pd.DataFrame.copy, {"base": "e@HEAD"}, "no revision of"),
        (lambda frame: frame[["id", "x"]], {}, "--allow-breaking"),
        (lambda frame: frame.head(0), {}, "--allow-shrink"),
        (pd.DataFrame.copy, {"contract": {"min_rows": 9}}, "contract"),
    ],
)
def test_a_base_lifts_no_other_check(frame, mine, put, rows, change, options, cause):
    mine.dataset("e").commit(frame)
    put(**THEIRS)

    with pytest.raises(odvs.OdvsError, match=cause):
        mine.dataset("d").commit(change(frame), **{"base": "v1"} | options)

    assert rows() == THEIRS


@pytest.mark.parametrize("form", [lambda frame: frame[frame.y > 0].assign(), unmarked])
@pytest.mark.parametrize(
    "look",
    [
        lambda store: store.sql("SELECT count(*) FROM d").to_pandas(),
        lambda store: store.read("d", columns=["id"]).to_pandas(),
        lambda store: next(store.read("d").to_batches()),
        lambda store: store.export("d", "backup.csv"),
    ],
)
def test_a_later_look_does_not_vouch_for_a_frame(frame, mine, put, rows, form, look):
    put(**THEIRS)
    look(mine)

    with refused():
        mine.dataset("d").commit(form(frame))
    mine.dataset("d").commit(form(frame), base="main")

    assert rows() == MERGED


def test_reading_the_whole_branch_helps_any_frame_but_one_of_the_old_read(frame, mine, put, rows):
    put(**THEIRS)
    fresh = mine.read("d").to_pandas()

    with refused():
        mine.dataset("d").commit(frame.assign(y=0))
    mine.dataset("d").commit(unmarked(fresh).assign(y=MERGED["y"]))

    assert rows() == MERGED


def test_a_fresh_query_does_not_vouch_for_an_older_frame(frame, mine, put):
    put(**THEIRS)
    mine.dataset("d").commit(mine.sql("SELECT id, x, y + 1 AS y FROM d"))

    with refused():
        mine.dataset("d").commit(unmarked(frame))


@pytest.mark.parametrize("attrs", [{}, {"unit": "kg"}])
def test_the_origin_of_a_frame_is_not_stored(frame, mine, attrs):
    plain = unmarked(frame)
    for name, each in (("marked", frame), ("plain", plain)):
        each.attrs.update(attrs)
        each.to_parquet(f"{name}.parquet")
    mine.ingest("plain.parquet", "e")

    assert mine.ingest("marked.parquet", "e").status == "unchanged"
    assert pickle.loads(pickle.dumps(frame)).attrs == {"odvs": "", **attrs}
    mine.dataset("d").commit(frame)
    assert not mine.read("d").schema.metadata


@pytest.mark.parametrize("form", [pd.DataFrame.copy, unmarked])
def test_a_store_that_only_wrote_is_held_to_its_commit(mine, put, rows, form):
    frame = pd.DataFrame({"id": [1, 2], "x": list("aB"), "y": [10, 20]})
    mine.dataset("d").commit(frame)
    put(**THEIRS)
    edited = form(frame).assign(y=[11, 20])

    with refused() as error:
        mine.dataset("d").commit(edited)
    mine.dataset("d").commit(edited, base=advised(error))

    assert rows() == MERGED


def test_a_store_that_never_read_ingests_over_the_commits_of_others(mine, put, rows, write):
    for number in (7, 8):
        mine.ingest(write("d.csv", f"id,x,y\n{number},a,1\n"), "d")
        assert rows()["id"] == [number]
        put(**THEIRS)


def test_a_frame_keeps_its_origin_in_another_store(frame, put, tmp_path):
    for y in (1, 2):
        odvs.open().dataset("d").commit(frame.assign(y=y))
        odvs.open().dataset("d").commit(frame.assign(y=y + 5), incremental=True)
        elsewhere = odvs.open(tmp_path / "elsewhere").dataset("d")
        elsewhere.commit(pa.table({"id": [y], "x": ["a"], "y": [0]}))
    put(**THEIRS)

    with refused():
        odvs.open().dataset("d").commit(frame.assign(y=3))
    assert elsewhere.commit(frame).status == "committed"


def test_a_tracked_file_is_held_to_its_checkout(mine, put, rows, cli):
    file = Path(mine.checkout("d").file)
    for y in (12, 13):
        file.write_text(f"id,x,y\n1,a,{y}\n2,b,20\n3,c,30\n")
        assert cli("ingest", "--source", file, "--dataset-name", "d").status == 0
    assert [each.state for each in mine.status()] == ["unchanged"]
    put(**THEIRS | {"y": [13, 20, 30, 40]})
    file.write_text("id,x,y\n1,a,11\n2,b,20\n3,c,30\n")

    with pytest.raises(odvs.RejectedError, match=r"odvs commit d\.csv"):
        odvs.open().ingest(file, "d")
    mine.commit()

    assert rows() == MERGED


@pytest.mark.parametrize("form", [pd.DataFrame.copy, unmarked])
def test_the_advised_base_keeps_an_edit_that_takes_back_an_earlier_one(mine, put, rows, form):
    frame = mine.read("d").to_pandas()
    frame.loc[0, "y"], frame.loc[3] = 7, [5, "e", 50]
    mine.dataset("d").commit(frame)
    put(id=[4], x=["d"], y=[40], options={"incremental": True})
    frame.loc[0, "y"] = 10
    frame = form(frame[frame.id != 5])

    with refused() as error:
        mine.dataset("d").commit(frame)
    mine.dataset("d").commit(frame, base=advised(error))

    assert rows() == THEIRS | {"x": list("abcd")}


@pytest.mark.parametrize("moved_before", [0, 1])
def test_a_frame_is_merged_again_and_again_with_one_base(mine, put, rows, moved_before):
    version = mine.read("d")
    frame = version.to_pandas().assign(z=1)

    for turn, y in enumerate((7, 8, 10)):
        if turn == moved_before:
            put(id=[2, 4], x=list("Bd"), y=[20, 40], options={"incremental": True})
        frame.loc[0, "y"] = y
        mine.dataset("d").commit(frame, base=version)
        assert rows()["y"][0] == y

    assert rows() == THEIRS | {"z": [1, 1, 1, None]}


def test_two_frames_of_one_read_are_merged_with_each_other(mine, rows):
    frame = mine.read("d").to_pandas()

    mine.dataset("d").commit(frame.assign(x=list("Abc")), base="v1")
    mine.dataset("d").commit(frame.assign(y=0), base="v1")

    assert (rows()["x"], rows()["y"]) == (list("Abc"), [0, 0, 0])


@pytest.mark.parametrize("base_name", ["v1", "main"])
@pytest.mark.parametrize("first", ["undone", "on a branch"])
def test_a_commit_that_the_head_lacks_is_no_base(frame, mine, put, rows, first, base_name):
    mine.dataset("d").commit(frame, branch="main" if first == "undone" else "b")
    if first == "undone":
        mine.undo("d")
    put(**THEIRS)

    mine.dataset("d").commit(frame, base=base_name)

    assert rows() == MERGED


def test_an_increment_compares_once_at_most(frame, mine, put, monkeypatch):
    for number in (4, 5, 6):
        put(id=[number], x=["d"], y=[0], options={"incremental": True})
    compared, differing_rows = [], stale_reads.differing_rows
    monkeypatch.setattr(
        stale_reads, "differing_rows", lambda *given: compared.append(1) or differing_rows(*given)
    )

    def deliver(number):
        mine.dataset("d").commit(pa.table({"id": [number], "x": ["z"], "y": [1]}), incremental=True)

    deliver(9)
    assert not compared
    deliver(1)
    assert len(compared) == 1
    with refused():
        deliver(4)


@pytest.mark.parametrize("fast_forward", [True, False])
def test_a_store_steps_over_its_own_merge(frame, mine, put, rows, fast_forward):
    put("b", id=[1, 2], x=list("ab"), y=[0, 0])
    put("b", **THEIRS)
    mine.merge("d@b", fast_forward=fast_forward)

    mine.undo("d")
    assert rows() == rows("d@v1")
    mine.redo("d")
    assert rows() == THEIRS


def test_a_store_undoes_its_own_pull(base, put, store, tmp_path):
    clone = odvs.open(tmp_path / "clone")
    for person in (store, clone):
        person.remote_add("origin", tmp_path / "remote")
    store.push("d")
    clone.pull("d")
    before = clone.read("d").to_arrow()
    put(**THEIRS)
    store.push("d")
    clone.pull("d")

    clone.undo("d")

    assert clone.read("d").to_arrow() == before


def test_an_unread_undo_of_others_is_not_stepped_over(mine, put, store):
    for y in (1, 2):
        put(id=[1], x=["a"], y=[y])
    mine.read("d").to_arrow()
    store.undo("d")

    for step in (mine.undo, mine.redo):
        with pytest.raises(odvs.RejectedError, match="has not read"):
            step("d")


@pytest.mark.parametrize(
    ("how", "command"), [("undo", "redo"), ("revert", "revert"), ("restore", "revert")]
)
@pytest.mark.parametrize("fast_forward", [True, False])
def test_a_merge_that_was_taken_back_names_the_way_forward(
    base, put, store, cli, rows, how, command, fast_forward
):
    put("b", **THEIRS)
    store.merge("d@b", fast_forward=fast_forward)
    getattr(store, how)("d@v1" if how == "restore" else "d")

    (warning,) = store.merge("d@b").warnings
    assert cli(command, re.search(rf"odvs {command} (\S+) does", warning)[1]).status == 0

    assert rows() == THEIRS
    assert not store.merge("d@b").warnings


def test_a_version_that_was_read_is_continued_on_a_branch_that_starts_there(frame, mine, put, rows):
    put(**THEIRS, options={"version": "v2"})
    put(id=[1, 2], x=list("ab"), y=[0, 0])
    edited = mine.read("d@v2").to_pandas().assign(y=MERGED["y"])
    mine.branch("d", "fix", start="v2")

    mine.dataset("d").commit(edited, branch="fix")

    assert rows("d@fix") == MERGED
