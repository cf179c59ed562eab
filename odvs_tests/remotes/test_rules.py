"""Keys, contracts, constraints and kept majors hold in every clone, and at each push and pull."""

import pyarrow as pa
import pytest

import odvs
from odvs.catalog import ConstraintError, Constraints
from odvs.remotes.gate import LinkedDatasets
from odvs_tests.registry.entries import commit, held_by_the_registry_alone
from odvs_tests.remotes.histories import files_under, read_index, write_index
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.histories import before_catalog_commit

TO_SHOPS = {"columns": ["shop"], "dataset": "shops", "references": ["id"]}


def put(store, quantities, **options):
    columns = {"id": list(quantities), "q": list(quantities.values())}
    return commit(store, "t", {"key": ["id"], **options}, **columns)


def column(store, revision="t", name="q"):
    return store.read(revision).to_arrow()[name].to_pylist()


def checks(store):
    return store.registry.info("t").constraints.checks


@pytest.fixture
def cloned(ann, bob):
    put(ann, {1: 1})
    ann.push("t")
    bob.pull("t")


@on_every_backend
def test_a_clone_keeps_the_constraints_until_they_are_dropped(ann, bob):
    put(ann, {1: 1})
    declared = ann.registry.constrain("t", primary_key=["id"], checks=["q > 0"]).constraints
    ann.push("t")
    bob.pull("t")
    assert bob.registry.info("t").constraints == declared
    with pytest.raises(ConstraintError, match="q > 0"):
        put(bob, {1: -5})
    ann.registry.constrain("t", drop=True, checks=["q > 0"])
    ann.push("t")
    bob.push("t")
    assert bob.pull("t").warnings == ["The remote has dropped constraints: check q > 0."]
    put(bob, {1: -5})
    bob.push("t")
    ann.pull("t")
    assert (column(ann), checks(ann)) == ([-5], ())


def test_a_push_passes_constraints_that_its_store_has_not_fetched(cloned, ann, bob, remote):
    ann.registry.constrain("t", checks=["q > 0"])
    ann.push("t")
    put(bob, {1: 1, 2: -5})
    put(bob, {1: 1, 3: -6}, branch="side")
    before = files_under(remote)
    for branch, row in ((None, "id="), ("main", 'id="2"'), ("side", 'id="3"')):
        with pytest.raises(ConstraintError, match=rf"(?s)q > 0.*{row}.*Nothing was pushed"):
            bob.push("t", branch=branch)
    assert files_under(remote) == before
    put(bob, {1: 1, 2: 5})
    bob.push("t", branch="main")
    ann.pull("t")
    assert column(ann) == [1, 5]


def test_a_pull_checks_what_it_brings_and_its_remedy_works(cloned, ann, bob, cli):
    put(ann, {1: 1, 2: -5})
    ann.push("t")
    bob.registry.constrain("t", checks=["q > 0"])
    with pytest.raises(odvs.RejectedError, match="First run odvs pull"):
        bob.push("t")
    outcome = cli("pull", "t")
    assert (outcome.status, 'the row with id="2"' in outcome.err) == (3, True)
    assert (column(bob), column(bob, "t@origin/main")) == ([1], [1, -5])
    with pytest.raises(ConstraintError):
        bob.push("t")
    assert "odvs branch t fix --from origin/main" in outcome.err
    assert cli("branch", "t", "fix", "--from", "origin/main").status == 0
    put(bob, {1: 1, 2: 5}, branch="fix")
    bob.merge("t@fix")
    bob.push("t")
    ann.pull("t")
    assert (column(ann), checks(ann)) == ([1, 5], ("q > 0",))


def test_a_branch_that_is_older_than_a_constraint_stops_no_transfer(cloned, ann, bob, laptop):
    ann.branch("t", "old")
    ann.push("t")
    bob.pull("t", branch="old")
    put(ann, {1: -1}, branch="old")
    put(ann, {1: 2})
    ann.registry.constrain("t", checks=["q > 0"])
    ann.push("t")
    assert 'Branch "old" stays where it is' in bob.pull("t").warnings[-1]
    assert (column(bob), column(bob, "t@old")) == ([2], [1])
    ann.branch("t", "copy", start="old")
    ann.push("t")
    (carl := laptop("carl")).pull("t")
    with pytest.raises(ConstraintError):
        carl.merge("t@old", prefer="theirs")


def test_what_two_stores_declare_at_once_all_holds(cloned, ann, bob):
    ann.registry.constrain("t", primary_key=["id"], checks=["q > 0"])
    ann.push("t")
    ann.registry.constrain("t", drop=True, checks=["q > 0"])
    bob.registry.constrain("t", primary_key=["q"], checks=["q > 0"])
    for store in (ann, bob):
        store.push("t")
    both = Constraints(primary_key=["id"], not_null=["q"], unique=[["q"]], checks=["q > 0"])
    for store in (ann, bob):
        store.fetch("t")
        assert store.registry.info("t").constraints == both
    ann.registry.constrain("t", drop=True, unique=[["q"]])
    put(ann, {1: 1, 2: 1})


def test_a_remote_that_has_lost_them_drops_none(cloned, ann, remote):
    ann.registry.constrain("t", checks=["q > 0"])
    ann.push("t")
    write_index(remote, read_index(remote) | {"constraints": {}})
    ann.pull("t")
    assert checks(ann) == ("q > 0",)


def test_those_of_a_released_registry_travel_and_a_sync_brings_them(cloned, ann, laptop):
    held_by_the_registry_alone(ann, "t", checks=["q > 0"])
    ann.pin("t")
    ann.push("t")
    (carl := laptop("carl")).sync()
    assert checks(carl) == ("q > 0",)
    ann.registry.constrain("t", drop=True, checks=["q > 0"])
    ann.push("t")
    carl.pull("t")
    put(carl, {1: -5})


@on_every_backend
def test_one_that_is_declared_during_a_pull_is_checked(cloned, ann, bob, backend):
    put(ann, {1: -5})
    ann.push("t")
    bob.fetch("t")
    declare = before_catalog_commit(backend, lambda: bob.registry.constrain("t", checks=["q > 0"]))
    with declare, pytest.raises(ConstraintError):
        bob.pull("t")
    assert column(bob) == [1]


@pytest.mark.parametrize(
    ("row", "complaint"), [({"id": [1], "q": [7]}, "key"), ({"id": [2], "q": [-5]}, "contract")]
)
def test_another_engines_rows_pass_the_key_and_contract(ann, bob, row, complaint, monkeypatch):
    put(ann, {1: 1}, contract={"columns": [{"name": "q", "allowed_values": [1, 7]}]})
    ann.push("t")
    bob.pull("t")
    stock_table(ann, "t").append(pa.table(row))
    ann.compact("t")
    ann.tag("t", "unchecked")
    with pytest.raises(odvs.RejectedError, match=complaint):
        ann.push("t")
    with monkeypatch.context() as released:
        released.setattr("odvs.remotes.push.check_push", lambda *_: None)
        ann.push("t")
    for bring in (
        lambda: bob.pull("t"),
        lambda: bob.merge("t@unchecked"),
        lambda: bob.restore("t@unchecked"),
    ):
        with pytest.raises(odvs.RejectedError, match=complaint):
            bring()
    assert column(bob) == [1]


@pytest.fixture
def linked(ann, bob):
    commit(ann, "shops", id=[1, 2])
    commit(ann, "t", shop=[1])
    ann.registry.constrain("t", foreign_keys=[TO_SHOPS])
    for name in ("shops", "t"):
        ann.push(name)
    for name in ("t", "shops"):
        bob.pull(name)


def test_a_pull_does_not_remove_a_row_that_is_referred_to_here(linked, ann, bob):
    commit(ann, "shops", id=[1])
    ann.push("shops")
    commit(bob, "t", shop=[1, 2])
    with pytest.raises(ConstraintError, match='the row of "t" with shop="2"'):
        bob.pull("shops")
    assert column(bob, "shops", "id") == [1, 2]


@pytest.mark.parametrize(("first", "second"), [("t", "shops"), ("shops", "t")])
def test_a_push_passes_the_other_end_of_a_foreign_key_at_the_remote(
    linked, ann, bob, first, second
):
    changes = {"t": {"shop": [1, 2]}, "shops": {"id": [1]}}
    commit(ann, first, **changes[first])
    commit(bob, second, **changes[second])
    ann.push(first)
    with pytest.raises(ConstraintError, match=r'the row (of "t" )?with shop="2"'):
        bob.push(second)
    bob.undo(second)
    assert bob.push(second).commits == 2


@pytest.mark.parametrize("first", ["t", "shops"])
def test_both_ends_of_a_foreign_key_travel_together(linked, ann, bob, laptop, first):
    (carl := laptop("carl")).pull("t")
    commit(ann, "shops", id=[1, 3])
    commit(ann, "t", shop=[3])
    commit(ann, "shops", id=[3])
    assert "was pushed too" in ann.push(first).warnings[0]
    assert "was pulled too" in bob.pull(first).warnings[0]
    assert column(bob, "shops", "id") == column(bob, "t", "shop") == [3]
    carl.pull("t")
    assert (column(carl, "t", "shop"), carl.datasets()) == ([3], ["t"])
    with pytest.raises(ConstraintError, match='"shops" is not here'):
        commit(carl, "t", shop=[4])


def test_a_kept_major_is_kept_in_every_clone(cloned, ann, bob, laptop):
    commit(ann, "t", {"allow_breaking": True}, id=[1])
    ann.registry.keep_major("t@1.x", retires="2999-01-01")
    put(ann, {1: 2}, branch="schema-1")
    ann.push("t")
    bob.pull("t")
    with pytest.warns(odvs.RetirementWarning):
        assert column(bob, "t@1.x") == [2]
    with pytest.raises(odvs.RejectedError, match="would break it"):
        commit(bob, "t", {"allow_breaking": True, "branch": "schema-1"}, id=[1])
    put(bob, {1: 3}, branch="schema-1")
    ann.registry.end_major("t@1.x")
    ann.push("t")
    with pytest.raises(odvs.RejectedError, match="was retired"):
        bob.push("t")
    bob.push("t", branch="main")
    (carl := laptop("carl")).pull("t")
    with pytest.raises(odvs.RejectedError, match="was retired"):
        put(carl, {1: 4}, branch="schema-1")


def test_a_rename_in_one_clone_leaves_the_foreign_key_of_the_others(linked, ann, bob):
    bob.table.rename("shops", "my_shops")
    commit(bob, "t", shop=[1, 2])
    bob.push("t")
    assert ann.pull("t").warnings == []
    assert column(ann, name="shop") == [1, 2]
    commit(ann, "t", shop=[2])
    ann.push("t")
    bob.pull("t")
    for store, name in ((ann, "shops"), (bob, "my_shops")):
        assert [key.dataset for key in store.registry.info("t").constraints.foreign_keys] == [name]
        with pytest.raises(ConstraintError, match='the row of "t"'):
            commit(store, name, id=[1])


def test_rows_of_a_renamed_parent_are_not_the_remotes(linked, ann, bob):
    bob.table.rename("shops", "my_shops")
    commit(bob, "my_shops", id=[1, 2, 3])
    commit(bob, "t", shop=[3])
    with pytest.raises(ConstraintError, match="refers to shops, which is my_shops here"):
        bob.push("t")
    key = TO_SHOPS | {"dataset": "my_shops"}
    bob.push("my_shops")
    bob.registry.constrain("t", drop=True, foreign_keys=[key])
    bob.registry.constrain("t", foreign_keys=[key])
    bob.push("t")
    for name in ("t", "my_shops"):
        ann.pull(name)
    assert column(ann, name="shop") == [3]
    commit(ann, "t", shop=[2, 3])


def test_a_push_names_the_dataset_to_push_first(ann, bob, remote):
    def refused(name, first):
        before = files_under(remote)
        with pytest.raises(odvs.RejectedError, match=f"First run odvs push {first}"):
            ann.push(name)
        assert files_under(remote) == before
        for one in (first, name):
            ann.push(one)
            bob.pull(one)

    commit(ann, "shops", id=[1])
    commit(ann, "t", shop=[1])
    ann.registry.constrain("t", foreign_keys=[TO_SHOPS])
    refused("t", first="shops")
    commit(ann, "shops", id=[1, 2])
    commit(ann, "t", shop=[1, 2])
    refused("t", first="shops")
    commit(ann, "t", shop=[2])
    commit(ann, "shops", id=[2])
    refused("shops", first="t")
    assert column(bob, "shops", "id") == column(bob, "t", "shop") == [2]


def test_datasets_that_refer_to_each_other_reach_a_new_remote(ann, bob):
    commit(ann, "shops", id=[1, 2])
    commit(ann, "t", shop=[1, 2])
    ann.registry.constrain("t", foreign_keys=[TO_SHOPS])
    back = {"columns": ["id"], "dataset": "t", "references": ["shop"]}
    ann.registry.constrain("shops", foreign_keys=[back])
    assert '"shops" was pushed too' in ann.push("t").warnings[0]
    for name in ("t", "shops"):
        bob.pull(name)
    assert column(bob, "shops", "id") == column(bob, "t", "shop") == [1, 2]


@on_every_backend
def test_a_clone_of_the_parent_alone_cannot_push_away_a_row_that_is_referred_to(ann, bob):
    commit(ann, "shops", id=[1, 2, 3])
    commit(ann, "t", shop=[1])
    ann.registry.constrain("t", foreign_keys=[TO_SHOPS])
    for name in ("shops", "t"):
        ann.push(name)
    bob.pull("shops")
    commit(bob, "shops", id=[2, 3])
    with pytest.raises(ConstraintError, match='the row of "t" with shop="1"'):
        bob.push("shops")
    commit(bob, "shops", id=[1, 3])
    bob.push("shops")
    assert bob.datasets() == ["shops"]
    assert not any((bob.settings.home / "cache").rglob("*.parquet"))


@pytest.mark.parametrize(("slow", "fast"), [("t", "shops"), ("shops", "t")])
def test_of_two_pushes_at_the_ends_of_a_foreign_key_one_loses(
    linked, ann, bob, slow, fast, monkeypatch
):
    def overtaken(linked):
        monkeypatch.setattr(LinkedDatasets, "confirm", confirm)
        confirm(linked)
        ann.push(fast)

    changes, confirm = {"t": {"shop": [1, 2]}, "shops": {"id": [1]}}, LinkedDatasets.confirm
    commit(ann, fast, **changes[fast])
    commit(bob, slow, **changes[slow])
    monkeypatch.setattr(LinkedDatasets, "confirm", overtaken)
    with pytest.raises(ConstraintError, match='shop="2"'):
        bob.push(slow)


@pytest.mark.parametrize(("here", "arriving"), [("t", "shops"), ("shops", "t")])
def test_a_first_pull_is_checked_against_the_other_end_here(linked, ann, laptop, here, arriving):
    changes = {"t": {"shop": [1, 2]}, "shops": {"id": [1]}}
    (carl := laptop("carl")).pull(here)
    if here == "shops":
        commit(carl, here, **changes[here])
    else:
        commit(ann, here, **changes[here])
        ann.push(here)
        carl.pull(here)
        ann.undo(here)
        ann.push(here)
    commit(ann, arriving, **changes[arriving])
    ann.push(arriving)
    if here == "shops":
        with pytest.raises(ConstraintError, match=r'(?s)shop="2".*pull again'):
            carl.pull(arriving)
        with pytest.raises(odvs.NotFoundError):
            carl.read(arriving)
        carl.undo(here)
    carl.pull(arriving)
    assert set(column(carl, "t", "shop")) <= set(column(carl, "shops", "id"))


def test_a_restored_table_must_fit_the_other_end_of_its_foreign_key(linked, ann):
    ann.table.drop("t")
    commit(ann, "shops", id=[2])
    with pytest.raises(ConstraintError, match=r'(?s)shop="1".*fit this table'):
        ann.table.restore("t")
    ann.table.drop("shops")
    ann.table.restore("t")
    with pytest.raises(ConstraintError, match='the row of "t"'):
        ann.table.restore("shops")
    with pytest.raises(ConstraintError, match='the row of "t"'):
        commit(ann, "shops", id=[7])
    commit(ann, "other", id=[7])
    with pytest.raises(ConstraintError, match='the row of "t"'):
        ann.table.rename("other", "shops")
    ann.table.drop("t")
    ann.table.restore("shops")
    ann.undo("shops")
    ann.table.restore("t")
    assert ann.datasets() == ["other", "shops", "t"]
