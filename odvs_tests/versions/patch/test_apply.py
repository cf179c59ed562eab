import hashlib
import json
from pathlib import Path

import pyarrow as pa
import pytest

import odvs
from odvs.commit import gate
from odvs_tests.conftest import ROOT

FACTS = ["kind", "key", "column", "base", "ours", "theirs"]


@pytest.fixture
def patch(base, put, store):
    """From branch b: it edits row 1, removes row 2 and adds row 4."""
    put("b", id=[1, 3, 4], x=list("Acd"), y=[10, 30, 40])
    store.diff("d@v1", "d@b", output="p.patch")
    return Path("p.patch")


def conflicts(call, *arguments):
    with pytest.raises(odvs.ConflictError) as error:
        call(*arguments)
    return error.value.conflicts


def signed(lines):
    body = "".join(f"{line}\n" for line in lines).encode()
    return body + f"sha256 {hashlib.sha256(body).hexdigest()}\n".encode()


def test_the_file_is_as_documented(patch, store):
    *lines, _ = patch.read_text().splitlines()

    assert patch.read_bytes() == signed(lines)
    assert lines[0] == "odvs-patch 2"
    assert json.loads(lines[1].removeprefix("source "))["version"] == "v1"
    assert lines[3:5] == [
        'key ["id"]',
        'old {"name": "id", "label": "id", "type": "long", "becomes": "id"}',
    ]
    assert lines[10:] == [
        '< {"id":1,"x":"a","y":10}',
        '> {"x":"A"}',
        '- {"id":2,"x":"b","y":20}',
        '+ {"id":4,"x":"d","y":40}',
    ]


def test_other_edits_of_the_target_stay(patch, put, store, rows):
    put(id=[5, 3, 2, 1], x=list("eCba"), y=[50, 30, 20, 11], z=list("pqrs"))

    result = store.apply("d", patch)

    assert rows() == {
        "id": [5, 3, 1, 4],
        "x": list("eCAd"),
        "y": [50, 30, 11, 40],
        "z": [*"pqs", None],
    }
    assert (result.added, result.removed, result.changed) == (1, 1, 1)
    assert (store.log("d")[0].action, store.log("d")[0].message) == ("apply", "Apply p.patch")


def test_the_conflicts_are_those_of_the_merge_and_take_its_answers(patch, put, store, rows):
    before = put(id=[1, 2, 3, 4], x=list("zBcd"), y=[10, 20, 30, 41])

    found = conflicts(store.apply, "d", patch)

    assert found == conflicts(store.merge, "d@b")
    assert found["kind"].to_pylist() == ["cell", "new row", "removed row"]
    assert store.info("d").snapshot_id == before.snapshot_id
    store.apply("d", patch, resolutions={found["conflict"][0].as_py(): "ours"}, prefer="theirs")
    assert rows() == {"id": [1, 3, 4], "x": list("zcd"), "y": [10, 30, 40]}


def test_an_edited_row_that_the_target_lacks_can_be_taken_whole(patch, put, store, rows):
    put(id=[3], x=["c"], y=[30])

    assert conflicts(store.apply, "d", patch)["kind"].to_pylist() == ["removed row"]
    result = store.apply("d", patch, prefer="theirs")

    assert rows() == {"id": [3, 1, 4], "x": list("cAd"), "y": [30, 10, 40]}
    assert result.warnings == ["The dataset lacked 1 row that the patch removes."]


def test_dropping_a_column_checks_all_its_old_values(base, put, store):
    put("b", id=[1, 2, 3], x=list("abc"))
    store.diff("d@v1", "d@b", output="p.patch")
    put(id=[1, 2, 3], x=list("abc"), y=[10, 20, 31])

    assert conflicts(store.apply, "d", "p.patch")["kind"].to_pylist() == ["removed column"]


def test_a_column_that_the_target_has_renamed_takes_the_edits(patch, store, rows):
    store.table.alter("d", rename_columns={"x": "label"}, allow_breaking=True)

    store.apply("d", patch)

    assert rows() == {"id": [1, 3, 4], "label": list("Acd"), "y": [10, 30, 40]}


def test_columns_of_another_dataset_are_found_by_their_headers(patch, store, rows):
    store.dataset("e").commit(pa.table({"Y": [10, 20], "X": list("ab"), "ID": [1, 2]}))

    store.apply("e", patch)

    assert rows("e") == {"Y": [10, 40], "X": list("Ad"), "ID": [1, 4]}
    assert store.info("e").rules["key"] == []


def test_an_unrelated_dataset_is_refused(patch, store):
    store.dataset("e").commit(pa.table({"name": ["a"], "x": ["a"]}))

    with pytest.raises(odvs.RejectedError, match='finds its rows by "id"'):
        store.apply("e", patch)


def test_the_contract_of_the_target_holds(patch, put, store):
    contract = {"columns": [{"name": "y", "max_value": 35}]}
    before = put(id=[1, 2, 3], x=list("abc"), y=[10, 20, 30], options={"contract": contract})

    with pytest.raises(odvs.ContractError, match='id="4"'):
        store.apply("d", patch)
    assert store.info("d").snapshot_id == before.snapshot_id


def test_a_patch_from_a_file_names_no_path_and_needs_leave_to_break(base, store, write, rows):
    store.diff("d", write("private/new.csv", "id,x\n1,a\n2,b\n3,c\n"), output="p.patch")

    assert "private" not in Path("p.patch").read_text()
    assert "new.csv" not in Path("p.patch").read_text()
    with pytest.raises(odvs.RejectedError, match="--allow-breaking"):
        store.apply("d", "p.patch")
    store.apply("d", "p.patch", allow_breaking=True)
    assert list(rows()) == ["id", "x"]


def test_a_partition_column_keeps_its_type_on_a_branch(put, store):
    put(id=[1], n=[1], options={"partition_columns": ["n"], "version": "v1"})
    store.branch("d", "b")
    put(id=[1], n=["one"])
    store.diff("d@v1", "d", output="p.patch")

    with pytest.raises(odvs.InputError, match="on main alone"):
        store.apply("d@b", "p.patch")


def test_a_target_that_moves_meanwhile_is_checked_again(patch, put, store, monkeypatch):
    check, moves = gate.check_version, [list("zbc")]

    def interrupted(*arguments):
        if moves:
            put(id=[1, 2, 3], x=moves.pop(), y=[10, 20, 30])
        return check(*arguments)

    monkeypatch.setattr(gate, "check_version", interrupted)

    assert conflicts(store.apply, "d", patch)["ours"].to_pylist() == ["z"]


def test_every_cut_and_every_flipped_byte_is_refused(patch, store):
    whole = patch.read_bytes()
    cuts = [whole[:at] for at in range(len(whole) - 1)]
    flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [*cuts, *flips, whole + whole]:
        patch.write_bytes(content)
        with pytest.raises(odvs.InputError):
            store.apply("d", patch)
    assert len(store.log("d")) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('> {"x":"A"}', '+ {"x":"A"}'),
        ('> {"x":"A"}', '> {"y":"A"}'),
        ('> {"x":"A"}', '> {"z":1}'),
        ('> {"x":"A"}', '> {"x":"A","x":"B"}'),
        ('> {"x":"A"}', "> [1]"),
        ('> {"x":"A"}', '> {"x":'),
        (',"y":40', ""),
        ("- {", "? {"),
        ("- {", "=0 {"),
        ('key ["id"]', 'key ["other"]'),
        ('key ["id"]', "key"),
        ('key ["id"]', 'key ["id"]\nsurprise 1'),
        ('"type": "string"}', '"type": {"list": []}}'),
        ('"type": "string"}', '"type": "decimal(99, 1)"}'),
    ],
)
def test_a_faulty_patch_with_a_true_checksum_is_refused(patch, store, old, new):
    patch.write_bytes(signed(patch.read_text().replace(old, new).splitlines()[:-1]))

    with pytest.raises(odvs.InputError, match="is damaged"):
        store.apply("d", patch)


def test_a_later_format_asks_for_an_upgrade(patch, store):
    patch.write_bytes(signed(["odvs-patch 3"]))

    with pytest.raises(odvs.InputError, match="Upgrade"):
        store.apply("d", patch)


def test_windows_line_ends_do_no_harm(patch, store, rows):
    patch.write_bytes(b"\xef\xbb\xbf" + patch.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")

    store.apply("d", patch)

    assert rows() == rows("d@b")


def test_a_patch_of_no_change_changes_nothing(base, store):
    store.diff("d", "d@b", output="p.patch")

    assert store.apply("d", "p.patch").status == "unchanged"


def test_a_patch_replaces_only_a_patch(patch, store, write):
    data = write("data.csv", "id\n1\n")

    with pytest.raises(odvs.InputError, match="is not a patch"):
        store.diff("d", "d@b", output=data)
    store.diff("d@b", "d", output=patch)

    assert data.read_text() == "id\n1\n"
    assert '> {"x":"a"}' in patch.read_text()


def test_the_manuals_example_applies(put, store, rows, write):
    put(id=[7, 8], label=["cat", ""])
    blocks = (ROOT / "docs/reference/patches.md").read_text("utf-8").split("```\n")

    store.apply("d", write("p.patch", next(b for b in blocks if b.startswith("odvs-patch"))))

    assert rows() == {"id": [7, 9], "label": ["lynx", None]}


@pytest.mark.parametrize(("copies", "left"), [(6, 4), (5, 3), (4, 3), (2, 2)])
def test_without_a_key_only_the_copies_that_the_patch_saw_go(put, store, rows, copies, left):
    put(x=["a"] * 5)
    put(x=["a"] * 3)
    store.diff("d@HEAD~1", "d", output="p.patch")
    put(x=["a"] * copies)

    store.apply("d", "p.patch")

    assert len(rows()["x"]) == left
