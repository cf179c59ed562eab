"""The Hub repository, opened by the real `datasets`, and uploaded to a stand-in."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pytest
from huggingface_hub import DatasetCard

import odvs
from odvs.catalog.hub import repository
from odvs_tests.versions.awkward import awkward


@pytest.fixture
def load(load_dataset):
    return lambda path: load_dataset(path).data.table


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def test_datasets_loads_equal_rows_of_every_type(store, cli, load, tmp_path):
    deep = pa.list_(pa.list_(pa.map_(pa.string(), pa.struct({"b": pa.binary(1)}))))
    nested = pa.array([[[[("k", {"b": b"x"}), ("l", None)], None], None], None, []] * 3, deep)
    table = awkward().append_column("deep", nested)
    store.dataset("t").commit(table)

    assert cli("publish", "t", "--output", "hub", "--json").json["rows"] == len(table)

    from datasets.info import DatasetInfosDict

    card = DatasetCard.load(tmp_path / "hub" / "README.md")
    info = DatasetInfosDict.from_dataset_card_data(card.data)["default"]
    assert info.splits["train"].num_examples == len(table)
    assert list(info.features) == table.column_names

    def plain(value):
        if isinstance(value, tuple):
            value = {"key": value[0], "value": value[1]}
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        return list(map(plain, value)) if isinstance(value, list) else value

    # As text, which tells -0.0 from 0.0 and holds NaN equal to itself.
    assert repr(load(tmp_path / "hub").to_pylist()) == repr(plain(table.to_pylist()))


def test_shards_keep_the_order_and_a_rebuild_leaves_none_behind(store, commit, load, tmp_path):
    numbers = np.random.default_rng(1).integers(0, 2**62, 20_000)
    commit("t", {"n": numbers})

    many = store.publish("t", "hub", shard_size="30kB")

    assert len(many.files) > 4
    assert load(many.output)["n"].to_pylist() == numbers.tolist()
    (tmp_path / "hub" / ".gitattributes").write_text("kept")
    store.publish("t", "hub")
    assert sorted(contents(tmp_path / "hub")) == [
        ".gitattributes",
        ".odvs-publish.json",
        "README.md",
        "data/train-00000-of-00001.parquet",
    ]


def test_nothing_of_the_users_is_clobbered(store, commit, write, cli, tmp_path, monkeypatch):
    commit("t", {"n": [1]})
    for name in ("edited", "added", "intact"):
        store.publish("t", f"out/{name}")
    for path in ("other/README.md", "edited/README.md", "added/data/notes.txt", "file"):
        write(f"out/{path}", "mine")
    before = contents(tmp_path / "out")

    for name in ("other", "edited", "added", "file"):
        assert cli("publish", "t", "--output", f"out/{name}").status == 2

    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(repository, "_write_shards", fail)
    for name in ("intact", "new"):
        assert "No space left" in cli("publish", "t", "--output", f"out/{name}").err
    assert contents(tmp_path / "out") == before
    assert not (tmp_path / "out" / "new").exists()


def test_bad_options_are_refused_before_anything_is_written(cli, commit, tmp_path):
    commit("t", {"n": [1]})
    assert "nowhere" in cli("publish", "t").err
    for more in (["--to", "s3://a/b"], ["--to", "hf_hub://a/b/c"], ["--shard-size", "big"]):
        assert cli("publish", "t", "--output", "hub", *more).status == 2
    assert not (tmp_path / "hub").exists()


class StandIn(BaseHTTPRequestHandler):
    """The routes of the Hub that one commit needs, with Parquet files through Git LFS."""

    def do_GET(self):
        if "/tree/" not in self.path:
            return self.send({"id": "team/sales"})
        return self.send(
            [{"type": "file", "path": p, "size": 1, "oid": "0"} for p in self.server.files]
        )

    def do_PUT(self):
        self.server.large[self.path[1:]] = self.body()
        self.send({})

    def do_POST(self):
        hub, body = self.server, self.body()
        if self.headers["Authorization"] != "Bearer hf_right":
            self.send({"error": "Invalid credentials"}, 401)
        elif self.path == "/api/repos/create":
            hub.created = json.loads(body)
            # An older huggingface_hub says it in the API's other way.
            if "private" in hub.created:
                hub.created["visibility"] = "private" if hub.created["private"] else "public"
            self.send({"url": f"{hub.url}/datasets/team/sales"})
        elif "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
            self.send(
                {
                    "files": [
                        {"path": p, "uploadMode": m, "shouldIgnore": False}
                        for p, m in modes.items()
                    ]
                }
            )
        elif self.path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            for one in objects:
                one["actions"] = {"upload": {"href": f"{hub.url}/{one['oid']}"}}
            self.send({"objects": objects})
        elif self.path == "/api/datasets/team/sales/commit/main":
            for line in map(json.loads, body.splitlines()):
                self.apply(line["key"], line["value"])
            self.send(
                {
                    "commitUrl": f"{hub.url}/datasets/team/sales/commit/{'a' * 40}",
                    "commitOid": "a" * 40,
                }
            )
        else:
            self.send({}, 200 if self.path == "/api/validate-yaml" else 404)

    def apply(self, key, value):
        files = self.server.files
        if key == "file":
            files[value["path"]] = base64.b64decode(value["content"])
        elif key == "lfsFile":
            files[value["path"]] = self.server.large[value["oid"]]
        elif key == "deletedFile":
            del files[value["path"]]

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def send(self, value, status=200):
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.url, server.large = f"http://127.0.0.1:{server.server_port}", {}
        server.files = {"LICENSE": b"theirs", "data/train-00007-of-00008.parquet": b"stale"}
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", "hf_right")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_HUB_DISABLE_XET", "1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("route", ["/api/repos/create", "/commit/"])
def test_an_upload_waits_out_a_rate_limit(store, commit, hub, monkeypatch, route):
    waits, real = [], StandIn.do_POST

    def limited_once(handler):
        if waits or route not in handler.path:
            return real(handler)
        handler.body()
        handler.send_response(429)
        handler.send_header("RateLimit", '"api";r=0;t=240')
        return handler.end_headers()

    monkeypatch.setattr(StandIn, "do_POST", limited_once)
    monkeypatch.setattr("odvs.sources.locations.transfer.sleep", waits.append)
    commit("t", {"n": [1]})
    store.publish("t", to="hf_hub://team/sales")
    assert (waits, "README.md" in hub.files) == ([241], True)


def test_an_upload_sends_the_folder_and_removes_only_old_shards(store, commit, hub, tmp_path):
    commit("t", {"n": [1]})

    done = store.publish("t", "hub", to="hf_hub://team/sales")

    built = contents(tmp_path / "hub")
    assert hub.files == {name: built[name] for name in done.files} | {"LICENSE": b"theirs"}
    assert b'load_dataset("team/sales"' in hub.files["README.md"]
    assert (hub.created["visibility"], done.url[-41:]) == ("private", "/" + "a" * 40)
    assert store.publish("t", to="hf_hub://team/sales", public=True).output is None
    assert hub.created["visibility"] == "public"


def test_an_upload_sends_no_telemetry(store, commit, hub, monkeypatch):
    asked, real = [], StandIn.do_GET

    def noted(handler):
        asked.append(handler.path)
        return real(handler)

    monkeypatch.setattr(StandIn, "do_GET", noted)
    for name in ("HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        monkeypatch.delenv(name, raising=False)
    commit("t", {"n": [1]})
    store.publish("t", to="hf_hub://team/sales")
    assert asked and all(path.startswith("/api/datasets/team/sales/") for path in asked)


def test_a_refused_token_is_a_clear_error(store, commit, hub, monkeypatch):
    commit("t", {"n": [1]})
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    monkeypatch.setattr(StandIn, "do_GET", lambda self: self.send({"error": "No"}, 401))

    with pytest.raises(odvs.InputError, match="Set HF_TOKEN") as refusal:
        store.publish("t", to="hf_hub://team/sales")

    assert "hf_wrong" not in str(refusal.value)
