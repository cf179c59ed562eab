"""The first digits of a snapshot id as a revision."""

from pathlib import Path

import pytest

import odvs
from odvs.storage.write import commit
from odvs.versions.revisions import resolve

IDS = (2024013112345678901, 5555555551111111111, 5555555552222222222)


@pytest.fixture(autouse=True)
def commits(store, monkeypatch):
    for at, number in enumerate(IDS):
        with monkeypatch.context() as patch:
            patch.setattr(commit.secrets, "randbelow", lambda _, number=number: number - 1)
            store.dataset("d").commit([{"a": at}])


def test_a_unique_prefix_names_its_commit_unless_a_version_has_that_name(store):
    assert store.info("d@202401311").snapshot_id == IDS[0]
    assert store.info("d@5555555552~1").snapshot_id == IDS[1]
    assert store.sql('SELECT a FROM "d@5555555551"').to_arrow()["a"].to_pylist() == [1]
    store.tag("d", "202401311")
    assert store.info("d@202401311").snapshot_id == IDS[2]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("555555555", f'"{IDS[1]}", "{IDS[2]}"'),
        ("2", "has no version"),
        ("2024", "has no version"),
        ("55555555", "at least 9 digits"),
        ("20240131", "is a date, and also the start"),
        # Python reads these digits as a time in the year 5012.
        ("5012031110505", "has no version"),
    ],
)
def test_digits_that_could_mean_something_else_read_no_commit(store, given, message):
    with pytest.raises(odvs.InputError, match=message):
        store.read(f"d@{given}")


def test_what_stores_a_revision_stores_the_whole_id(store):
    revision = "d@202401311"
    store.pin(revision)
    assert str(IDS[0]) in Path("odvs.lock").read_text()

    store.dataset("e").commit(store.sql(f'SELECT a FROM "{revision}"'))
    stored = resolve(store._backend.catalog, "e").commit_metadata.provenance["derivation"]
    assert (stored["inputs"][0]["snapshot_id"], list(stored["reads"])) == (str(IDS[0]), ["d"])

    definition = {
        "name": "p",
        "reads": {"old": revision},
        "requires": ["d@5555555552~1", "later@202401311"],
        "steps": [
            {"name": "copy", "parameters": {"sql": 'FROM old UNION ALL FROM "d@5555555551"'}}
        ],
        "publishes": ["f"],
    }
    saved = store.pipelines.create(definition).definition
    assert saved.reads["old"].revision == str(IDS[0])
    assert saved.reads["d@5555555551"].revision == str(IDS[1])
    assert [each.revision for each in saved.requires] == [f"{IDS[2]}~1", "202401311"]
