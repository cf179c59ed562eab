"""A server that is down, refuses or falls silent gives one clear error, and nothing is lost."""

import os
import traceback
from itertools import count

import psycopg
import pytest
from botocore.httpsession import URLLib3Session
from pyiceberg.catalog.rest import RestCatalog

import odvs
from odvs.io.s3 import s3_properties
from odvs.storage.files.s3_files import S3Files
from odvs_tests.services import PASSWORD, SECRET_KEY, TOKEN, on
from odvs_tests.sources.locations.servers import Reply, in_turn, serve
from odvs_tests.stock_readers import create_namespace
from odvs_tests.storage.test_failures import commit_second, visible
from odvs_tests.storage.warehouse import FIRST, SECOND, read, stored_files

DOWN = "127.0.0.1:{port}"


@pytest.mark.parametrize(
    ("backend", "name", "value", "message"),
    [
        ("stack", "AWS_SECRET_ACCESS_KEY", "xq7-wrong", "SignatureDoesNotMatch.*\n.*AWS_SECRET"),
        ("stack", "S3_ENDPOINT_URL", f"http://{DOWN}", "refused\n.*S3_ENDPOINT_URL"),
        ("stack", "ODVS_CATALOG_URI", f"postgres://me:xq7@{DOWN}/db", "refused\n.*CATALOG_URI"),
        ("stack", "ODVS_CATALOG_URI", "{old}?password=xq7&user=you", "authentication failed"),
        ("stack", "ODVS_CATALOG_URI", "{old}_absent", "does not exist\n.*createdb"),
        ("stack", "ODVS_REGISTRY_URI", "{old}_absent", "registry .*\n.*ODVS_REGISTRY_URI"),
        ("rest", "ODVS_CATALOG_URI", f"http://{DOWN}", "refused\n.*ODVS_CATALOG_URI"),
        ("rest", "ODVS_CATALOG_URI", "{old}/elsewhere", "No route.*\n.*ODVS_CATALOG_URI"),
        ("rest", "ODVS_CATALOG_TOKEN", "xq7-wrong", "Unauthorized\n.*ODVS_CATALOG_TOKEN"),
        ("rest", "ODVS_CATALOG_CREDENTIAL", "you:xq7", "Unauthorized\n.*CATALOG_CREDENTIAL"),
    ],
    indirect=["backend"],
)
def test_a_wrong_setting_is_named_and_no_password_is_shown(
    store, monkeypatch, closed_port, name, value, message
):
    store.dataset("t").commit(FIRST)
    monkeypatch.setenv(name, value.format(old=os.environ.get(name), port=closed_port))
    with pytest.raises(odvs.StorageError, match=message) as failure:
        odvs.open().info("t")
    # With its causes, as Dagster logs it.
    shown = "".join(traceback.format_exception(failure.value))
    assert [secret for secret in ("xq7", PASSWORD, SECRET_KEY, TOKEN) if secret in shown] == []
    assert "damaged" not in str(failure.value)


@on("stack")
def test_one_key_without_the_other_is_wrong_usage(store, monkeypatch, cli, write):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    outcome = cli("ingest", "--source", write("a.csv", "id\n1\n"), "--dataset-name", "t")
    assert (outcome.status, "Set both" in outcome.err) == (2, True)


@on("stack", "rest")
def test_a_refusal_of_any_upload_leaves_no_object(prepared, monkeypatch):
    before, files, real = visible(prepared), stored_files(prepared), URLLib3Session.send

    def spoiling(number):
        uploads = count()

        def send(session, request):
            if request.method == "PUT" and next(uploads) == number:
                request.headers["Authorization"] = request.headers["Authorization"][:-4] + b"0000"
            return real(session, request)

        return send

    for number in count():
        with monkeypatch.context() as patch:
            patch.setattr(URLLib3Session, "send", spoiling(number))
            try:
                commit_second(prepared)
                break
            except odvs.StorageError as error:
                assert "SignatureDoesNotMatch" in str(error)
        assert (visible(prepared), stored_files(prepared)) == (before, files)
    assert number >= 5
    assert read(prepared, "v2").equals(SECOND)


def test_an_object_of_the_warehouse_that_breaks_off_is_read_again_or_is_an_error():
    cut, whole = Reply(b"content", missing=2), Reply(b"content")
    with serve() as site:
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
        files = S3Files(s3_properties(odvs.open(s3_endpoint_url=site.url, **keys).settings))
        site.pages = {"/bucket/a": in_turn(cut, cut, whole), "/bucket/b": cut}
        assert files.get("s3://bucket/a") == b"content"
        with pytest.raises(odvs.StorageError, match=r"The bucket bucket .* cut short"):
            files.get("s3://bucket/b")


def on_each_write(store, statement):
    with psycopg.connect(store.settings.catalog_uri) as connection:
        connection.execute(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$BEGIN {statement}; END$$;"
            "CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON iceberg_tables EXECUTE FUNCTION fail()"
        )


@on("stack")
def test_a_commit_that_postgresql_refuses_leaves_no_object(prepared):
    before, files = visible(prepared), stored_files(prepared)
    on_each_write(prepared, "RAISE 'read only today'")
    with pytest.raises(odvs.StorageError, match="read only today"):
        commit_second(prepared)
    assert (visible(prepared), stored_files(prepared)) == (before, files)


@on("stack")
def test_files_stay_when_postgresql_hangs_up_during_the_commit(store):
    create_namespace(store)
    on_each_write(store, "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(30)")
    with pytest.raises(odvs.CommitOutcomeUnknownError):
        commit_second(store)
    assert len(stored_files(store)) == 6


@on("rest")
def test_a_commit_that_lands_after_its_timeout_finds_its_files(prepared, monkeypatch):
    real, pending = RestCatalog.commit_table, []

    def time_out(*given):
        pending.extend(given)
        raise TimeoutError("timed out")

    monkeypatch.setattr(RestCatalog, "commit_table", time_out)
    with pytest.raises(odvs.CommitOutcomeUnknownError, match="timed out"):
        commit_second(prepared)
    real(*pending)
    assert read(prepared, "v2").equals(SECOND)
