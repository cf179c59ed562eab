"""What other REST catalogs do, added by a relay to the answers of Iceberg's own server."""

import json
import os
import pickle
import time

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

import odvs
from odvs_tests.services import ACCESS_KEY, REGION, SECRET_KEY, TOKEN
from odvs_tests.storage.catalog.conftest import as_json, configure, ids, rows


def changed(request, change):
    request.headers.pop("accept-encoding", None)
    status, headers, body = request.pass_on()
    if status != 200 or not body:
        return status, headers, body
    change(answer := json.loads(body))
    return as_json(status, answer)


class Vendor:
    """Hands out MinIO's temporary keys. Each is refused after `uses` requests."""

    def __init__(self, minio, has_endpoint, uses, seconds):
        self.has_endpoint, self.uses, self.seconds = has_endpoint, uses, seconds
        self.left, self.refused, self.asked = {}, 0, 0
        keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
        self.sts = boto3.client("sts", endpoint_url=minio.endpoint, region_name=REGION, **keys)

    def keys(self):
        role = {"RoleArn": "arn:aws:iam::123456789012:role/any", "RoleSessionName": "tests"}
        keys = self.sts.assume_role(**role)["Credentials"]
        self.left[keys["SessionToken"]] = self.uses
        config = {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
        }
        if self.seconds:
            config["s3.session-token-expires-at-ms"] = str(int(time.time() + self.seconds) * 1000)
        return {"storage-credentials": [{"prefix": "s3://", "config": config}]}

    def as_catalog(self, request):
        def add(answer):
            if "metadata" in answer:
                answer |= self.keys()
                # pyiceberg matches the prefix to the metadata file, which a staged table lacks.
                answer["config"] = answer["storage-credentials"][0]["config"]
            if "endpoints" in answer:
                own = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials"
                answer["endpoints"] = [e for e in answer["endpoints"] if e != own]
                answer["endpoints"] += [own] * self.has_endpoint

        if request.path.endswith("/credentials"):
            self.asked += 1
            return as_json(200, self.keys())
        return changed(request, add)

    def as_s3(self, request):
        self.left[token := request.headers["x-amz-security-token"]] -= 1
        if self.left[token] >= 0:
            return request.pass_on()
        self.refused += 1
        return 400, {}, b"<Error><Code>ExpiredToken</Code></Error>" * (request.method != "HEAD")


@pytest.fixture
def vend(rest, minio, relay, monkeypatch):
    def vend(has_endpoint, uses, seconds=None):
        vendor = Vendor(minio, has_endpoint, uses, seconds)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "ODVS_S3_BUCKET"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("ODVS_CATALOG_URI", relay(rest.uri, vendor.as_catalog))
        monkeypatch.setenv("S3_ENDPOINT_URL", relay(minio.endpoint, vendor.as_s3))
        return vendor

    return vend


@pytest.mark.parametrize("has_endpoint", [True, False])
def test_keys_that_expire_during_a_commit_or_a_read_are_renewed(vend, has_endpoint):
    vendor, store = vend(has_endpoint, uses=3), odvs.open()
    store.dataset("t").commit(rows(1))
    assert vendor.refused
    version = store.read("t")
    files = pickle.loads(pickle.dumps(store._backend.catalog.load("t").files))
    vendor.left, vendor.refused = dict.fromkeys(vendor.left, 0), 0
    assert ids(version) == [1]
    # As one of Spark's executors has them.
    assert files.read(files.relative(store.table.info("t").metadata_location))
    assert vendor.refused and bool(vendor.asked) == has_endpoint


def test_keys_are_renewed_before_the_time_that_they_name(vend, monkeypatch):
    vendor, store = vend(True, uses=1000, seconds=3600), odvs.open()
    store.dataset("t").commit(rows(1))
    version, now = store.read("t"), time.time
    assert vendor.asked == 0
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    assert (ids(version), vendor.asked, vendor.refused) == ([1], 1, 0)


def test_keys_that_are_always_refused_give_an_error(vend):
    vend(True, uses=0)
    with pytest.raises(odvs.StorageError, match="ExpiredToken"):
        odvs.open().dataset("t").commit(rows(1))


def test_nessie_is_read_and_never_changed(rest, minio, relay):
    odvs.open().dataset("t").commit(rows(1))
    methods, before = set(), minio.sizes(os.environ["ODVS_S3_BUCKET"])

    def as_nessie(request):
        methods.add(request.method)
        marker = {"nessie.is-nessie-catalog": "true"}
        return changed(request, lambda answer: answer.get("overrides", {}).update(marker))

    store = odvs.open(catalog_uri=relay(rest.uri, as_nessie))
    assert ids(store.read("t")) == [1]
    for change in (
        lambda: store.tag("t", "v1"),
        lambda: store.dataset("t").commit(rows(1, 2)),
        lambda: store.dataset("new").commit(rows(1)),
        lambda: store.table.drop("t", purge=True),
        store.gc,
    ):
        with pytest.raises(odvs.StorageError, match="is Nessie"):
            change()
    assert (methods, minio.sizes(os.environ["ODVS_S3_BUCKET"])) == ({"GET"}, before)


def test_pyiceberg_s_configuration_can_ask_for_sigv4(rest, relay, monkeypatch):
    def checking(request):
        names = request.headers["authorization"].split("SignedHeaders=")[1].split(",")[0]
        signed = {name: request.headers[name] for name in names.split(";")}
        url = f"http://{request.headers['host']}{request.path}"
        copy = AWSRequest(request.method, url, signed, request.body or None)
        copy.context["timestamp"] = request.headers["x-amz-date"]
        signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "glue", "eu-west-1")
        text = signer.string_to_sign(copy, signer.canonical_request(copy))
        assert request.headers["authorization"].endswith(signer.signature(text, copy))
        request.headers["authorization"] = f"Bearer {TOKEN}"
        return request.pass_on()

    for name in ("ODVS_CATALOG_URI", "ODVS_CATALOG_TOKEN", "ODVS_S3_BUCKET"):
        monkeypatch.delenv(name)
    signing = {"rest__signing_name": "glue", "rest__signing_region": "eu-west-1"}
    configure(monkeypatch, uri=relay(rest.uri, checking), rest__sigv4_enabled="true", **signing)
    (store := odvs.open()).dataset("t").commit(rows(1), version="v1")
    elsewhere = odvs.open(iceberg_db="absent")
    assert ids(elsewhere.read(f"{store.settings.iceberg_db}.t@v1")) == [1]
    with pytest.raises(odvs.InputError, match="in Spark: its login needs rest"):
        store.spark()
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(odvs.StorageError, match="no AWS keys"):
        odvs.open().datasets()


def test_a_table_that_cannot_be_loaded_is_not_the_server_s_fault(rest, relay):
    for name in ("good", "odd"):
        odvs.open().dataset(name).commit(rows(1))

    def with_variant(answer):
        if "/odd-" in answer.get("metadata-location", ""):
            answer["metadata"]["schemas"][0]["fields"][0]["type"] = "variant"

    store = odvs.open(catalog_uri=relay(rest.uri, lambda request: changed(request, with_variant)))
    good, odd = store.table.list()
    assert (good.rows, "variant" in odd.error) == (1, True)
