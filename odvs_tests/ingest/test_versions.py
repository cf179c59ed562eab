import pytest

from odvs import ContractError, InputError, RejectedError

ROWS = "id,n\n1,10\n2,20\n"


def data_files(store):
    return sorted(store.settings.home.rglob("*.parquet"))


def test_the_same_content_again_writes_nothing_and_a_new_tag_names_it(store, deliver, stored):
    first = deliver(ROWS, version="v1")
    files = data_files(store)
    for version in (None, "v1", "v2"):
        again = deliver("id;n\r\n1; 10\r\n2;20\r\n2;20", version=version)
        assert (again.status, again.snapshot_id) == ("unchanged", first.snapshot_id)
    assert (data_files(store), len(store.log("d"))) == (files, 1)
    assert stored("d@v2") == [(1, 10), (2, 20)]


@pytest.mark.parametrize("other", ["id,n\n1,10\n", "id,n\n2,20\n1,10\n", "id,n\n1,x\n", "id\n1\n"])
def test_a_taken_version_name_with_other_content_is_refused(store, deliver, other):
    deliver(ROWS, version="v1")
    with pytest.raises(RejectedError, match='Version "v1" of "d" exists'):
        deliver(other, version="v1")
    assert len(store.log("d")) == 1


@pytest.mark.parametrize("keep_duplicates", [False, True])
def test_an_old_delivery_run_again_leaves_the_head_alone(deliver, stored, keep_duplicates):
    options = {"incremental": True, "keep_duplicates": keep_duplicates}
    first = deliver(ROWS, version="v1", **options)
    deliver("id,n\n3,30\n", version="v2", **options)
    assert deliver(ROWS, version="v1", **options).snapshot_id == first.snapshot_id
    assert stored() == [(1, 10), (2, 20), (3, 30)]


def test_a_dataset_remembers_its_rules(deliver, stored):
    deliver(
        "ID:n\n1:?\n",
        key="ID",
        delimiter=":",
        null_values=["?"],
        transform=False,
        keep_duplicates=True,
        contract={"min_rows": 1},
    )
    assert deliver("ID:n\n1: a\n2:?\n2:?\n").changed == 1
    assert stored() == [(1, " a"), (2, None), (2, None)]
    with pytest.raises(ContractError, match="min_rows"):
        deliver("ID:n\n")


def test_an_empty_value_clears_a_remembered_rule(deliver):
    deliver(ROWS, key="id", newest_by="n", contract={"min_rows": 2}, null_values=["1"])
    deliver("id,n\n2,1\n2,2\n", key=[], contract="", null_values=[])
    assert deliver("id,n\n1,1\n").rows_kept == 1


def test_a_source_without_the_remembered_key_is_refused(deliver):
    deliver(ROWS, key="id")
    with pytest.raises(RejectedError, match='lacks "id", which the dataset remembers for --key'):
        deliver("n\n10\n", allow_breaking=True)


def test_a_dry_run_reports_the_changes_and_commits_nothing(store, deliver):
    assert deliver(ROWS, dry_run=True).added == 2
    assert store.datasets() == []
    deliver(ROWS, key="id")
    files, later = data_files(store), "id,n,more\n2,21,x\n3,30,y\n"
    dry = deliver(later, version="v2", dry_run=True)
    assert (dry.status, data_files(store), len(store.log("d"))) == ("dry_run", files, 1)
    for result in (dry, deliver(later, version="v2")):
        assert (result.added, result.removed, result.changed) == (1, 1, 1)
        assert result.schema_version == "1.1"


def test_the_schema_number_follows_the_kind_of_change(deliver):
    assert deliver("a,b\n1,\n").schema_version == "1.0"
    for text, number in [
        ("b,a\n,2\n", "1.0"),
        ("a,b\n1,5\n", "1.1"),
        ("a,b\n1.5,5\n", "1.2"),
        ("a,b,c\n1,5,x\n", "1.3"),
        ("a,b,c\n,,x\n", "1.3"),
    ]:
        assert deliver(text).schema_version == number
    for text, number in [("a,b\n1,5\n", "2.0"), ("a,z\n1,5\n", "3.0"), ("a,z\nx,5\n", "4.0")]:
        with pytest.raises(RejectedError, match="--allow-breaking"):
            deliver(text)
        assert deliver(text, allow_breaking=True).schema_version == number


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["id"]}, 'Did you mean "key"'),
        ({"compression": "lzma"}, "compression is not valid"),
        ({"version": "a@b"}, "cannot name a version"),
        ({"contract": 5}, "path of a file, or a mapping"),
    ],
)
def test_a_wrong_option_is_refused(deliver, options, message):
    with pytest.raises(InputError, match=message):
        deliver(ROWS, **options)


@pytest.mark.parametrize("branch", ["main", "new"])
def test_a_version_of_one_branch_is_not_reported_as_landed_on_another(store, write, branch):
    store.ingest(write("a.csv", "a\n1\n"), "d")
    store.ingest(write("b.csv", "a\n2\n"), "d", branch="trial", version="v2")
    with pytest.raises(RejectedError, match="no part of branch"):
        store.ingest("b.csv", "d", branch=branch, version="v2")


def test_a_revision_is_not_taken_for_the_name_of_a_new_dataset(store, write):
    store.ingest(write("a.csv", "a\n1\n"), "d")
    with pytest.raises(InputError, match="--branch"):
        store.ingest("a.csv", "d@trial")
    assert store.datasets() == ["d"]
