import io

import pandas as pd
import pytest
from huggingface_hub import constants

from odvs.sources.locations import transfer
from odvs_tests.sources.locations.servers import Hub, Reply, in_turn, serve

REAL_SLEEP = transfer.sleep
REPOSITORY = "hf_hub://owner/name"
CARD = """---
license: mit
configs:
- config_name: en
  default: true
  data_files:
  - split: train
    path: [./en/b.csv, "en/a*"]
  - split: test
    path: "en/held/**.csv"
- config_name: 2024
  data_dir: year
- config_name: plain
  data_files: plain.csv
- config_name: lost
  data_files: absent.csv
---
# A dataset
"""
CARDED = ["en/a.csv", "en/b.csv", "en/held/x/c.csv", "year/train.csv", "year/dev.csv", "plain.csv"]


@pytest.fixture(autouse=True)
def hub(own_servers_only, other_site, monkeypatch, tmp_path):
    with serve(Hub) as hub:
        hub.store = other_site
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        # The library read its variables when it was imported.
        for name, value in {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
            "HF_TOKEN_PATH": str(tmp_path / "hf_home" / "token"),
            "HF_STORED_TOKENS_PATH": str(tmp_path / "hf_home" / "stored_tokens"),
        }.items():
            monkeypatch.setattr(constants, name, value)
        yield hub


def named(paths):
    """Files that each hold their own name."""
    return {path: f"file\n{path}\n" for path in paths}


def parquet(*numbers):
    pd.DataFrame({"n": numbers}).to_parquet(file := io.BytesIO())
    return file.getvalue()


def fetched(hub):
    return [r.path.split("/", 6)[6] for r in hub.requests if "/resolve/" in r.path]


def test_the_manifest_pins_the_commit_and_reads_back_after_main_has_moved(hub, cli, ingest, stored):
    first = hub.commit({"data/a b#1.parquet": parquet(1, 2), ".gitattributes": "x"})
    (source,) = ingest("owner/name", "--source-type", "hf_hub", "--json").json["sources"]
    assert source["uri"] == f"hf://datasets/owner/name@{first}/data/a b#1.parquet"
    hub.commit({"data/a b#1.parquet": parquet(1, 2, 3)})
    assert cli("diff", "d", REPOSITORY, "--json").json["added"] == 1
    assert cli("benchmark", "--source", REPOSITORY, "--json").json["sample_rows"] == 3
    assert stored(source["uri"]) == {"n": [1, 2]}


@pytest.mark.parametrize(
    ("paths", "splits"),
    [
        (["a.csv", "b/c.csv", "dataset_infos.json", "x.py"], {"train": [0, 1]}),
        (
            ["my_train_1.csv", "train2.csv", "eval.csv", "dev-x.csv", "contest.csv"],
            {"train": [0, 1], "test": [2], "validation": [3]},
        ),
        (["data/train/test.csv", "data/testing/a.csv"], {"train": [0], "test": [1]}),
        (
            ["data/odd-00000-of-00002.csv", "data/odd-00001-of-00002-f3.csv", "train.csv"],
            {"odd": [0, 1]},
        ),
    ],
)
def test_without_a_card_names_tell_the_splits(hub, stored, paths, splits):
    hub.commit(named(paths) | {"README.md": "# No configs"})
    for split, members in splits.items():
        assert stored(f"{REPOSITORY}?split={split}") == {"file": [paths[at] for at in members]}


@pytest.mark.parametrize(
    ("ending", "members"),
    [
        ("?config=en&split=train", [1, 0]),
        ("?split=test&config=en", [2]),
        ("?config=2024&split=validation", [4]),
        ("?config=plain", [5]),
        ("/en/?.csv", [0, 1]),
        ("/en/held", [2]),
        ("/**/[ac].csv?config=en&split=train", [0]),
    ],
)
def test_the_card_or_a_path_chooses_the_files(hub, store, ending, members):
    hub.commit(named(CARDED) | {"README.md": CARD})
    assert store.ingest(REPOSITORY + ending, "d").warnings == []
    expected = [CARDED[at] for at in members]
    assert store.read("d").to_arrow()["file"].to_pylist() == expected
    assert set(fetched(hub)) - {"README.md"} == set(expected)


@pytest.mark.parametrize("card", ["", "---\nconfigs: [\n---\n"])
def test_a_glob_across_splits_says_so(hub, store, card):
    hub.commit(named(["train.csv", "test.csv"]) | {"README.md": card})
    result = store.ingest(f"{REPOSITORY}/*.csv", "d")
    assert result.warnings == ['These files mix the splits "train", "test".']


@pytest.mark.parametrize(
    "form", [f"{REPOSITORY}?revision=refs/pr/1", "hf://datasets/owner/name@refs%2Fpr%2F1/a.csv"]
)
def test_a_revision_is_read(hub, stored, form):
    hub.commit({"a.csv": "n\n1\n"})
    hub.commit({"a.csv": "n\n2\n"}, "refs/pr/1")
    assert stored(form) == {"n": [2]}


def test_the_text_of_a_csv_file_is_not_trimmed(hub, stored):
    hub.commit({"a.csv": "n,text\n 1, blue\n2,e\u0301\n"})
    assert stored(REPOSITORY) == {"n": [1, 2], "text": [" blue", "e\u0301"]}


def test_the_hubs_parquet_copy_keeps_its_configs_apart(hub, stored, ingest):
    hub.commit({"a.avro": "x"})
    assert "add ?revision=refs/convert/parquet" in ingest(REPOSITORY).err
    files = {"en/train/0000.parquet": parquet(1), "fr/train/0000.parquet": parquet(2)}
    hub.commit(files, "refs/convert/parquet")
    assert 'several configs: "en", "fr"' in ingest(f"{REPOSITORY}@refs/convert/parquet").err
    assert stored(f"{REPOSITORY}@refs/convert/parquet?config=fr") == {"n": [2]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (REPOSITORY, 'several configs: "en", "2024", "plain", "lost"'),
        (f"{REPOSITORY}?config=en", 'several splits: "train", "test"'),
        (f"{REPOSITORY}?config=en&split=trian", 'Did you mean "train"?'),
        (f"{REPOSITORY}?config=de", 'no config "de"'),
        (f"{REPOSITORY}?config=lost", "names no existing data file"),
        (f"{REPOSITORY}/plain.csv?config=en&split=test", "No file of that split"),
        (f"{REPOSITORY}/*.json", "No file matches"),
        (f"{REPOSITORY}?revision=v9", 'no revision "v9"'),
        (f"{REPOSITORY}@main?revision=v9", "one value"),
        (f"{REPOSITORY}?token=SECRET", "A token goes in HF_TOKEN"),
        ("hf_hub://SECRET@owner/name", "Set HF_TOKEN"),
        ("hf_hub://owner/other", "or it is private"),
        ("hf_hub://owner/a--b", "not a valid name"),
        ("hf_hub://name", "names no dataset"),
        ("hf://owner/name", "names a model"),
    ],
)
def test_an_unclear_or_wrong_request_is_refused_with_the_choices(hub, ingest, source, message):
    hub.commit(named(CARDED) | {"README.md": CARD})
    outcome = ingest(source)
    assert outcome.status == 2
    assert message in outcome.err
    assert "SECRET" not in outcome.err


def test_a_new_commit_fetches_only_what_changed_and_leaves_no_old_copy(hub, stored, cached):
    hub.commit({"a.parquet": parquet(1), "b.parquet": parquet(2), "c.parquet": parquet(3)})
    stored(REPOSITORY)
    hub.requests.clear()
    hub.commit({"a.parquet": parquet(1), "b.parquet": parquet(4)})
    assert stored(REPOSITORY) == {"n": [1, 4]}
    assert (fetched(hub), len(cached())) == (["b.parquet"], 2)


def test_the_token_goes_to_the_hub_alone(hub, ingest, monkeypatch, traces):
    hub.commit({"a.parquet": parquet(1)})
    hub.token = "hf_SECRET"
    assert ingest(REPOSITORY).status == 2
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert ingest(REPOSITORY).status == 0
    assert [request.headers["Authorization"] for request in hub.store.requests] == [None]
    assert "SECRET" not in traces()


@pytest.mark.parametrize(
    ("reply", "status", "message"),
    [
        (Reply(b"n\n1\n"), 1, "its hash is not the Hub's"),
        (Reply(b"n\n1\n2\n", missing=2), 1, "cut short"),
        (Reply(status=403, headers={"X-Error-Code": "GatedRepo"}), 2, "accept its terms"),
    ],
)
def test_a_file_that_does_not_come_whole_is_an_error(hub, ingest, cached, reply, status, message):
    sha = hub.commit({"a.csv": "n\n1\n2\n"})
    hub.pages[f"/datasets/owner/name/resolve/{sha}/a.csv"] = reply
    outcome = ingest(REPOSITORY)
    assert (outcome.status, cached()) == (status, [])
    assert message in outcome.err


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(status=500), "answered 500"),
        (Reply(silent=True), "did not answer"),
        (Reply(b"<html>"), "does not answer as the Hub does"),
    ],
)
def test_a_failing_hub_is_a_failure_of_the_environment(hub, ingest, monkeypatch, reply, message):
    if reply.silent:
        monkeypatch.setattr(transfer, "READ_SECONDS", 0.05)
    hub.pages["/api/datasets/owner/name"] = reply
    outcome = ingest(REPOSITORY)
    assert outcome.status == 1
    assert message in outcome.err


def test_the_next_page_of_a_listing_is_asked_of_the_same_server(hub, stored, monkeypatch):
    hub.commit(named(paths := [f"{n}.csv" for n in range(7)]))
    # As a mirror does that passes on the links of its origin.
    monkeypatch.setattr(hub, "url", hub.store.url)
    assert (stored(REPOSITORY), hub.store.requests) == ({"file": paths}, [])


def test_no_telemetry_is_sent_though_the_library_may_send_it(hub, stored, monkeypatch):
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    hub.commit({"a.csv": "n\n1\n"})
    assert stored(REPOSITORY) == {"n": [1]}
    assert all("/datasets/owner/name" in request.path for request in hub.requests)
    assert {request.headers["User-Agent"] for request in hub.requests} == {"odvs"}


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({}, "or it is private"),
        ({"X-Error-Code": "GatedRepo"}, "is gated"),
        ({"X-Error-Message": "Invalid credentials in Authorization header"}, "was refused"),
    ],
)
def test_the_hubs_refusals_are_told_apart(hub, ingest, headers, message):
    hub.pages["/api/datasets/owner/name"] = Reply(status=401, headers=headers)
    outcome = ingest(REPOSITORY)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_offline_mode_asks_nothing(hub, ingest, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    outcome = ingest(REPOSITORY)
    assert (outcome.status, "HF_HUB_OFFLINE" in outcome.err, hub.requests) == (1, True, [])


def test_a_busy_hub_is_asked_again(hub, stored, waits):
    sha = hub.commit({"a.csv": "n\n1\n"})
    hub.pages["/api/datasets/owner/name"] = in_turn(
        Reply(status=429, headers={"Retry-After": "9"}),
        Reply(b'{"id": "owner/name", "sha": "%s"}' % sha.encode()),
    )
    assert (stored(REPOSITORY), waits) == ({"n": [1]}, [9])


def test_a_listing_that_keeps_failing_is_an_error(hub, ingest):
    sha = hub.commit({"a.csv": "n\n1\n"})
    hub.pages[f"/api/datasets/owner/name/tree/{sha}"] = Reply(status=503)
    outcome = ingest(REPOSITORY)
    assert outcome.status == 1
    assert "could not be listed in 4 attempts: the server answered 503" in outcome.err


def test_a_saved_dataset_on_the_hub_gives_the_split_asked_for(hub, stored, tmp_path):
    from datasets import Dataset, DatasetDict

    splits = {"train": Dataset.from_dict({"n": [1]}), "test": Dataset.from_dict({"n": [2]})}
    DatasetDict(splits).save_to_disk(folder := tmp_path / "saved")
    hub.commit({p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")})
    assert stored(f"{REPOSITORY}?split=test") == {"n": [2]}


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "{hash}"])
def test_the_first_part_of_a_split_is_read_only_by_its_own_name(hub, ingest, stored, revision):
    files = {
        "default/partial-train-part0/0000.parquet": parquet(1),
        "default/partial-train-part1/0000.parquet": parquet(2),
    }
    source = f"{REPOSITORY}@{revision.format(hash=hub.commit(files, 'refs/convert/parquet'))}"
    for rest in ("", "?split=train", "/default", "/**/*.parquet", "/default/*train*/*"):
        outcome = ingest(source + rest)
        assert outcome.status == 2
        assert 'first part of the split "train"' in outcome.err
        assert "split=partial-train." in outcome.err
    assert fetched(hub) == []
    for rest in ("?split=partial-train", "/default/partial-train-*/*"):
        assert stored(source + rest) == {"n": [1, 2]}


def test_a_whole_split_beside_a_partial_one_is_read(hub, stored):
    files = {"en/partial-train/0000.parquet": parquet(1), "en/test/0000.parquet": parquet(2)}
    hub.commit(files, "refs/convert/parquet")
    assert stored(f"{REPOSITORY}@refs/convert/parquet?split=test") == {"n": [2]}


@pytest.mark.parametrize(
    ("path", "quota", "wait"),
    [
        ("/api/datasets/owner/name", '"api";r=0;t=299', 300),
        ("/api/datasets/owner/name/tree/{hash}", '"api";r=0;t=299', 300),
        ("/datasets/owner/name/resolve/{hash}/a.csv", '"day";r=7;t=9000, "resolvers";r=0;t=55', 56),
    ],
)
def test_a_rate_limit_is_waited_out(hub, stored, waits, path, quota, wait):
    path = path.format(hash=hub.commit({"a.csv": "n\n1\n"}))

    def limited_once(request):
        del hub.pages[path]
        return Reply(status=429, headers={"RateLimit": quota})

    hub.pages[path] = limited_once
    assert stored(REPOSITORY) == {"n": [1]}
    assert waits == [wait]


def test_a_failed_download_calls_off_the_wait_of_another(hub, ingest, monkeypatch):
    monkeypatch.setattr(transfer, "sleep", REAL_SLEEP)
    folder = f"/datasets/owner/name/resolve/{hub.commit(named(['a.csv', 'b.csv']))}"
    hub.pages[f"{folder}/a.csv"] = Reply(status=429, headers={"RateLimit": '"api";r=0;t=299'})
    hub.pages[f"{folder}/b.csv"] = Reply(status=404)
    assert "There is nothing at" in ingest(REPOSITORY).err
    assert fetched(hub).count("a.csv") == 1
