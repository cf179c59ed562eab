from concurrent.futures import ThreadPoolExecutor

import botocore.client
import pytest
from botocore.retries.standard import ExponentialBackoff

import odvs
from odvs.sources.locations import transfer
from odvs.sources.locations.find import list_files
from odvs_tests.services import ACCESS_KEY, SECRET_KEY, free_port
from odvs_tests.sources.locations.servers import Reply, in_turn
from odvs_tests.sources.test_locations import CLUTTER


class Bucket:
    def __init__(self, minio):
        self.client, self.name = minio.client, minio.new_bucket()
        self.uri = f"s3://{self.name}"
        # The requests of every other client, and what to do before each download.
        self.calls, self.before_download = [], lambda key: None

    def put(self, key, number):
        self.client.put_object(Bucket=self.name, Key=key, Body=f"n\n{number}\n")

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def asked(self, operation, field):
        return sorted(arguments[field] for name, arguments in self.calls if name == operation)


@pytest.fixture
def bucket(minio, monkeypatch):
    bucket, call = Bucket(minio), botocore.client.BaseClient._make_api_call

    def watched(client, operation, arguments):
        if client is not bucket.client:
            bucket.calls.append((operation, arguments))
            if operation == "GetObject":
                bucket.before_download(arguments["Key"])
        return call(client, operation, arguments)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", watched)
    return bucket


@pytest.fixture
def store(minio):
    """Opened once the environment names MinIO."""
    return odvs.open()


def test_an_object_is_ingested_diffed_and_benchmarked_with_one_download(bucket, cli, ingest):
    bucket.put("in/a.csv", 1)
    uri = f"{bucket.uri}/in/a.csv"
    assert ingest(uri.replace("s3:", "s3a:"), "--json").json["sources"][0]["uri"] == uri
    assert ingest(uri.removeprefix("s3://"), "--source-type", "s3", "--json").json["added"] == 0
    assert cli("diff", "d", uri, "--json").json["added"] == 0
    assert cli("benchmark", "--source", uri, "--json").json["sample_rows"] == 1
    assert bucket.asked("GetObject", "Key") == ["in/a.csv"]
    assert bucket.asked("ListObjectsV2", "Prefix") == []


@pytest.mark.parametrize(
    ("pattern", "prefix"),
    [
        ("in/", "in/"),
        ("in", "in/"),
        ("", ""),
        ("in/*", "in/"),
        ("in/**", "in/"),
        ("in/a?.csv", "in/a"),
        ("in/[!b]*.csv", "in/"),
        ("in/**/a*.csv", "in/"),
        ("*/day=?/*.csv", ""),
        ("in/day=*/", "in/day="),
        ("in/*.tmp", "in/"),
    ],
)
def test_a_bucket_reads_as_the_same_files_on_disk_do(bucket, store, write, pattern, prefix):
    keys = ["a1.csv", "a22.csv", "b.csv", "day=1/a.csv", "day=2/a.csv", "day=2/x/a.csv", *CLUTTER]
    for number, key in enumerate([*(f"in/{key}" for key in keys), "inner/a.csv", "in/x.png.md5"]):
        bucket.put(key, number)
        write(f"disk/{key}", f"n\n{number}\n")
    bucket.client.put_object(Bucket=bucket.name, Key="in/folder/")
    remote, local = (
        store.ingest(f"{bucket.uri}/{pattern}", "a"),
        store.ingest(f"disk/{pattern}", "b"),
    )
    assert store.read("a").to_arrow() == store.read("b").to_arrow()
    assert (remote.warnings, len(remote.sources)) == (local.warnings, len(local.sources))
    assert bucket.asked("ListObjectsV2", "Prefix") == [prefix]
    listed = list_files(f"{bucket.uri}/{pattern}", store.settings)
    assert [file.uri for file in listed] == [file.uri for file in remote.sources]


def test_keys_may_hold_odd_characters(bucket, stored, store):
    names = ["a b+c", "a%20b", "a[1]", "a?x=1#y", "é表😀", "a&<b>'\"", "a\\b", "*", "a@b:c", "\n"]
    for number, name in enumerate(names):
        bucket.put(f"in/{name}.csv", number)
    for number, name in enumerate(names):
        assert stored(f"{bucket.uri}/in/{name}.csv") == {"n": [number]}
    in_order = sorted(range(len(names)), key=lambda at: f"{names[at]}.csv")
    assert stored(f"{bucket.uri}/in/") == {"n": in_order}


def test_more_than_a_thousand_keys_are_listed_and_read(bucket, store, stored):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: bucket.put(f"in/{number:04}.csv", number), range(1010)))
    assert len(list_files(f"{bucket.uri}/in/*.csv", store.settings)) == 1010
    assert stored(f"{bucket.uri}/in/*7.csv") == {"n": list(range(7, 1010, 10))}


def test_only_the_named_files_are_downloaded(bucket, store, stored):
    for day in [1, 2, 3]:
        bucket.put(f"in/day={day}/a b.csv", day * 10)
    pattern = f"s3a://{bucket.name}/in/*/*.csv"
    only = [list_files(pattern, store.settings)[1].uri]
    assert stored(pattern, only_files=only) == {"n": [20], "day": [2]}
    assert bucket.asked("GetObject", "Key") == ["in/day=2/a b.csv"]
    bucket.delete("in/day=2/a b.csv")
    with pytest.raises(odvs.InputError, match="moved or removed"):
        stored(pattern, only_files=only)


def test_a_stamp_follows_the_content_and_nothing_to_list_is_no_error(bucket, store, minio):
    def listed(uri):
        return list_files(uri, store.settings)

    assert (
        listed(f"{bucket.uri}/*.csv") == listed(f"{bucket.uri}/a.csv") == listed(bucket.uri) == []
    )
    with pytest.raises(odvs.InputError, match=r"The bucket of .* does not exist"):
        listed(f"s3://{minio.unused_bucket()}/*.csv")
    bucket.put("a.csv", 1)
    (before,) = listed(f"{bucket.uri}/*.csv")
    assert listed(f"{bucket.uri}/a.csv") == [before]
    bucket.put("a.csv", 2)
    (after,) = listed(f"{bucket.uri}/*.csv")
    assert (after.uri, after.size) == (before.uri, 4)
    assert after.stamp != before.stamp


def test_the_cache_follows_the_prefix_and_fetches_only_what_changed(bucket, stored, cached):
    for number, key in enumerate(["a.csv", "b.csv", "c.csv"]):
        bucket.put(key, number)
    stored(bucket.uri)
    bucket.calls.clear()
    bucket.put("b.csv", 7)
    bucket.delete("c.csv")
    assert stored(bucket.uri) == {"n": [0, 7]}
    assert bucket.asked("GetObject", "Key") == ["b.csv"]
    assert sorted(path.read_bytes() for path in cached()) == [b"n\n0\n", b"n\n7\n"]


@pytest.mark.parametrize(("change", "expected"), [("put", [10, 20]), ("delete", [10])])
def test_a_change_after_the_listing_gives_the_new_state_whole(
    bucket, stored, monkeypatch, change, expected
):
    def rewrite(key):
        if key == "b.csv":
            bucket.before_download = lambda key: None
            bucket.put("a.csv", 10)
            bucket.put("b.csv", 20) if change == "put" else bucket.delete("b.csv")

    monkeypatch.setattr(transfer, "THREADS", 1)
    bucket.put("a.csv", 1)
    bucket.put("b.csv", 2)
    bucket.before_download = rewrite
    assert stored(f"{bucket.uri}/*.csv") == {"n": expected}


def test_an_object_that_never_holds_still_is_an_error(bucket, ingest, cached):
    bucket.put("a.csv", 0)
    bucket.before_download = lambda key: bucket.put(key, len(bucket.calls))
    outcome = ingest(f"{bucket.uri}/a.csv")
    assert (outcome.status, cached()) == (1, [])
    assert "kept changing" in outcome.err


@pytest.mark.parametrize(
    ("source", "variables", "status", "message"),
    [
        ("{}/b.csv", {}, 2, "There is no object"),
        ("{}/*.json", {}, 2, "No object matches"),
        ("{}-absent/a.csv", {}, 2, "does not exist"),
        ("s3:///a.csv", {}, 2, "names no bucket"),
        ("s3://key:a/SECRET@bucket/a.csv", {}, 2, "keys in the URI"),
        ("{}/a.csv", {"AWS_SECRET_ACCESS_KEY": "SECRET"}, 2, "was refused"),
        ("{}/*.csv", {"AWS_ACCESS_KEY_ID": "nobody"}, 2, "was refused (InvalidAccessKeyId)"),
        ("{}/*.csv", {"AWS_SESSION_TOKEN": "SECRET"}, 2, "was refused"),
        ("{}/*.csv", {"AWS_SESSION_TOKEN": "SECRET\nx"}, 2, "line break"),
        ("{}/a.csv", {"S3_ENDPOINT_URL": "127.0.0.1"}, 2, "S3_ENDPOINT_URL is not valid"),
        ("{}/a.csv", {"S3_ENDPOINT_URL": "closed"}, 1, "could not be fetched from"),
    ],
)
def test_a_failure_has_its_status_and_no_secret(
    bucket, ingest, monkeypatch, traces, source, variables, status, message
):
    bucket.put("a.csv", 1)
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    for name, value in variables.items():
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}" if value == "closed" else value)
    outcome = ingest(source.format(bucket.uri))
    assert outcome.status == status
    assert message in outcome.err
    assert "SECRET" not in (outcome.err + traces()).replace("AWS_SECRET_ACCESS_KEY", "")


@pytest.mark.parametrize("place", [".env", "aws_shared_credentials_file"])
def test_keys_come_from_the_settings_or_else_from_awss_own_files(
    bucket, ingest, write, monkeypatch, traces, place
):
    bucket.put("a.csv", 1)
    keys = f"AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={SECRET_KEY}\n"
    write(place, keys if place == ".env" else f"[default]\n{keys}")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert ingest(f"{bucket.uri}/a.csv", "--json").json["rows"] == 1
    assert SECRET_KEY not in traces()


def test_a_truncated_object_is_tried_again_and_never_kept(minio, site, ingest, cached, monkeypatch):
    """MinIO cannot be made to break off, so a scripted server plays its part."""
    monkeypatch.setenv("S3_ENDPOINT_URL", site.url)
    headers = {"ETag": '"1"', "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    cut, whole = (Reply(b"n\n1\n2\n", headers=headers, missing=missing) for missing in (2, 0))
    site.pages["/bucket/a.csv"] = cut
    outcome = ingest("s3://bucket/a.csv")
    assert (outcome.status, cached()) == (1, [])
    assert "cut short" in outcome.err
    site.pages["/bucket/a.csv"] = in_turn(cut, cut, whole)
    assert ingest("s3://bucket/a.csv", "--json").json["rows"] == 2


@pytest.mark.parametrize("key", ["a.csv", "*.csv"])
def test_an_endpoint_that_is_not_s3_is_an_error(minio, site, ingest, monkeypatch, key):
    monkeypatch.setenv("S3_ENDPOINT_URL", site.url)
    site.pages = dict.fromkeys(["/bucket", "/bucket/a.csv"], Reply(b"<html><br>Console"))
    outcome = ingest(f"s3://bucket/{key}")
    assert outcome.status == 1
    assert "S3_ENDPOINT_URL" in outcome.err
