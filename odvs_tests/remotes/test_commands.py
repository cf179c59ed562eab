import gzip
import io
import re
import shlex
import shutil
import sys

import pytest

import odvs
from odvs import progress
from odvs_tests.conftest import ROOT
from odvs_tests.remotes.histories import FIRST, SECOND, commit, files_under, two_versions
from odvs_tests.services import SECRET_KEY, on_every_backend


def test_the_example_of_the_docs_runs(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (script,) = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/reference/remotes.md").read_text("utf-8"), re.S
    )
    for words in filter(None, (shlex.split(line, comments=True) for line in script.splitlines())):
        if words[0] == "export":
            monkeypatch.setenv(*words[1].split("="))
        else:
            outcome = cli(*words[1:])
            assert outcome.status == 0, outcome.err
    logs = [odvs.open(home).log("cafe_sales") for home in ("ann", "bob")]
    assert logs[0] == logs[1]
    assert len(logs[0]) == 2


@on_every_backend
def test_remotes_are_added_listed_and_removed(backend, cli, tmp_path):
    assert cli("remote", "list", "--json").json == []
    folder = {"name": "origin", "uri": str(tmp_path / "a folder #1")}
    assert cli("remote", "add", "origin", "a folder #1", "--json").json == folder
    assert cli("remote", "add", "origin", (tmp_path / "a folder #1").as_uri()).status == 0
    assert cli("remote", "add", "origin", "elsewhere").status == 3
    cli("remote", "add", "cloud", "s3://bucket/a/b/")
    assert cli("remote", "list").out.split()[:2] == ["cloud", "s3://bucket/a/b"]
    assert cli("remote", "remove", "cloud").status == 0
    assert cli("remote", "remove", "cloud").status == 2
    assert cli("remote", "list", "--json").json == [folder]


@pytest.mark.parametrize(
    "uri",
    [
        "s3://KEY:hunter2@bucket/prefix",
        "s3:/KEY:hunter2@bucket/prefix",
        "s3://bucket/prefix?secret=hunter2",
        "https://user:hunter2@host/path",
        "user:hunter2@host/path",
        "git@host:hunter2",
        "s3://bucket/../other",
        "s3://",
        "",
    ],
)
def test_a_uri_that_is_no_folder_or_prefix_is_refused_and_not_shown(cli, tmp_path, uri):
    for arguments in (["origin", uri], [uri, "origin"]):
        outcome = cli("remote", "add", *arguments)
        assert outcome.status == 2
        assert "hunter2" not in outcome.err
    assert files_under(tmp_path) == {}


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_no_key_is_stored_in_a_home_or_at_the_remote(ann, bob, remote, minio, tmp_path):
    two_versions(ann)
    ann.push("t")
    bob.pull("t")
    bucket = remote.split("/")[2]
    assert all(key.startswith("team/data/t/") for key in minio.sizes(bucket))
    stored = [
        minio.client.get_object(Bucket=bucket, Key=k)["Body"].read() for k in minio.sizes(bucket)
    ]
    texts = [
        gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content for content in stored
    ]
    assert not any(
        SECRET_KEY.encode() in text for text in [*texts, *files_under(tmp_path).values()]
    )


def test_the_remote_is_origin_or_the_only_one(cli, store):
    commit(store, FIRST)
    assert "odvs remote add" in cli("push", "t").err
    store.remote_add("a", "a")
    assert cli("push", "t", "--json").json["remote"] == "a"
    store.remote_add("b", "b")
    assert (cli("push", "t").status, cli("push", "t", "--remote", "b").status) == (2, 0)
    store.remote_add("origin", "c")
    assert cli("push", "t", "--json").json["remote"] == "origin"


def test_the_commands_report_in_text_and_json_with_their_exit_statuses(cli, ann, bob):
    assert (cli("pull", "t").status, cli("push", "t").status) == (2, 2)
    number = commit(ann, FIRST, "v1")
    ann.push("t")
    assert "main: only at the remote" in cli("fetch", "t", "--dry-run").out
    pulled = cli("pull", "t", "--json").json
    assert (pulled["commits"], pulled["versions"]) == (1, ["v1"])
    assert pulled["branches"][0]["local"] == pulled["branches"][0]["remote"] == str(number)
    commit(ann, SECOND, "v2")
    ann.push("t")
    assert re.search(r"Versions +v2\n.*main: 1 commit to pull", cli("fetch", "t").out)
    commit(bob, FIRST[1:])
    refused = cli("push", "t")
    assert (refused.status, refused.out) == (3, "")
    assert "odvs pull t" in refused.err
    assert "diverged, with 1 commit only here" in cli("fetch", "t").out
    assert cli("pull", "t", "--ours", "--theirs").status == 2


@pytest.mark.parametrize("name", ["販売 データ", "é" * 150, "../up"])
def test_any_dataset_name_stays_within_the_remote(ann, bob, remote, tmp_path, name):
    ann.dataset(name).commit(FIRST)
    ann.push(name)
    assert bob.pull(name).dataset == name
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ann", "home", "remote"]


def test_a_terminal_shows_progress(ann, bob, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    two_versions(ann)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    ann.push("t")
    bob.pull("t")
    assert re.search(r"Sending.*100%.*Receiving.*100%", terminal.getvalue(), re.S)
