import gzip
import hashlib
import logging
import ssl
import subprocess
import zlib
from base64 import b64encode

import pyarrow as pa
import pytest

from odvs import InputError
from odvs.sources.locations import transfer
from odvs_tests.services import free_port, program
from odvs_tests.sources.locations.servers import Reply, in_turn, serve

CSV = b"n\n" + b"".join(b"%d\n" % number for number in range(5000))
ROWS = {"n": list(range(5000))}
PACKED = gzip.compress(CSV)


def moved(url):
    return Reply(status=302, headers={"Location": url})


def test_a_url_is_ingested_diffed_and_benchmarked_with_one_download(site, cli, ingest):
    site.pages["/a.csv"] = Reply(CSV, headers={"ETag": '"1"'})
    url = site.url.replace("//", "//me:pw@") + "/a.csv"
    assert (
        cli("benchmark", "--source", url, "--full-pipeline", "--json").json["sample_rows"] == 5000
    )
    (source,) = ingest(url, "--json").json["sources"]
    assert (source["uri"], source["sha256"]) == (
        f"{site.url}/a.csv",
        hashlib.sha256(CSV).hexdigest(),
    )
    assert cli("diff", "d", url, "--json").json["removed"] == 0
    assert site.downloads == ["/a.csv"]
    site.pages["/a.csv"] = Reply(b"n\n0\n", headers={"ETag": '"2"'})
    assert cli("diff", "d", url, "--json").json["removed"] == 4999


def test_credentials_follow_a_redirect_on_their_own_server_only(site, other_site, stored):
    site.pages = {"/a": moved("/b"), "/b": moved(f"{other_site.url}/c.csv")}
    other_site.pages["/c.csv"] = Reply(CSV)
    assert stored(site.url.replace("//", "//me:p%2Fw@%C3%A9@") + "/a") == ROWS
    basic = f"Basic {b64encode('me:p/w@é'.encode()).decode()}"
    sent = [request.headers["Authorization"] for request in site.requests + other_site.requests]
    assert sent == [basic, basic, None]


@pytest.mark.parametrize(
    "reply",
    [Reply(CSV, headers={"ETag": '"1"'}), Reply(b"n\n"), Reply(status=403), Reply(status=500)],
    ids=["data", "empty", "refused", "failing"],
)
def test_secrets_are_sent_but_leave_no_trace(site, cli, ingest, traces, caplog, reply):
    caplog.set_level(logging.DEBUG)
    site.pages = {"/a.csv": moved("/b?Signature=SECRET"), "/b": reply}
    url = site.url.replace("//", "//me:SECRET@") + "/a.csv?year=2024&api_key=SECRET"
    outcomes = [ingest(url, "--json"), cli("benchmark", "--source", url)]
    outcomes += [cli("diff", url, url), cli("diff", url, url, "--json")]
    said = "".join(outcome.out + outcome.err for outcome in outcomes)
    assert site.requests[0].query == {"year": ["2024"], "api_key": ["SECRET"]}
    assert f"{site.url}/a.csv?year=2024" in said
    assert "SECRET" not in said + traces()


def test_urls_that_differ_in_a_withheld_parameter_stay_apart(site, store, cli, ingest, traces):
    path = "/a.csv;jsessionid=SECRET"
    first, second = (f"{site.url}{path}?dl=1&rlkey=SECRET{n}" for n in (1, 2))
    for number, url in enumerate([first, second]):
        site.pages[path] = Reply(b"n\n%d\n" % number, headers={"ETag": '"same"'})
        store.registry.register(f"outside {number}", source=url)
        (source,) = ingest(url, "--json").json["sources"]
        assert site.requests[-1].query == {"dl": ["1"], "rlkey": [f"SECRET{number + 1}"]}
        assert store.read("d").to_arrow()["n"].to_pylist() == [number]
        assert f"registered as outside {number}" in store.registry.lineage("d").to_tree()
    shown = cli("registry", "card", "--dataset", "d").out
    assert "a.csv?dl=1" in shown
    assert "SECRET" not in shown + traces()
    asked, again = len(site.requests), ingest(source["uri"])
    assert (again.status, len(site.requests)) == (2, asked)
    assert "Give the whole URL" in again.err


def test_the_upgrade_takes_out_what_an_earlier_release_stored(store):
    url = "https://127.0.0.1/a.csv?code=SECRET"
    store.registry.register("outside", source=url, detect=False)
    with store._backend.registry.writing() as records:
        records.update(records.named("outside"), {"source": url, "source_key": "of the whole URL"})
        records.connection.exec_driver_sql("DROP TABLE odvs_receipts")
        records.connection.exec_driver_sql("UPDATE odvs_alembic_version SET version_num = '6'")
    assert "SECRET" not in str(store.registry.info("outside").to_dict())
    with store._backend.registry.reading() as records:
        assert records.with_source(url)["name"] == "outside"


def test_passing_failures_are_tried_again_after_the_wait_that_is_asked_for(site, stored, waits):
    site.pages["/a.csv"] = in_turn(
        Reply(status=429, headers={"Retry-After": "7"}),
        Reply(CSV, missing=9),
        Reply(status=503, headers={"Retry-After": "Thu, 01 Jan 1970 00:00:00 GMT"}),
        Reply(CSV),
    )
    assert stored(f"{site.url}/a.csv") == ROWS
    assert waits[0] == 7
    assert 1 <= waits[1] < waits[2] <= 3


@pytest.mark.parametrize(
    ("reply", "status", "requests", "message"),
    [
        (Reply(status=404), 2, 1, "There is nothing at"),
        (Reply(status=401), 2, 1, "was refused (401 Unauthorized)"),
        (Reply(status=400), 2, 1, "400 Bad Request"),
        (Reply(status=502), 1, 4, "in 4 attempts: the server answered 502"),
        (Reply(status=429, headers={"Retry-After": "3600"}), 1, 1, "in 3,600 seconds"),
        (Reply(status=503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), 1, 1, "asks"),
        (Reply(CSV[:20], status=206), 1, 1, "206 Partial Content"),
        (Reply(status=304), 1, 1, "sent no file"),
        (moved("/a.csv"), 1, 21, "redirects more than 20 times"),
        (moved("file:///a.csv"), 2, 1, "redirects to a file: address"),
        (Reply(b"\n<!DOCTYPE html>\n<p>a,b"), 2, 1, "is a web page"),
        (Reply(b"<div>Log in</div>", headers={"Content-Type": "text/html"}), 2, 1, "is a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_that_is_no_file_is_explained(site, ingest, reply, status, requests, message):
    site.pages["/a.csv"] = reply
    outcome = ingest(f"{site.url}/a.csv")
    assert (outcome.status, len(site.requests)) == (status, requests)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (CSV, {"missing": 5}),
        (CSV, {"missing": 12, "chunked": True}),
        (CSV, {"missing": 5, "chunked": True}),
        *(
            (body, {"headers": {"Content-Encoding": "gzip"}})
            for body in [PACKED[:-4], PACKED[: len(PACKED) // 2], PACKED + PACKED[:50], b""]
        ),
        (pa.compress(CSV, "zstd", asbytes=True)[:-9], {"headers": {"Content-Encoding": "zstd"}}),
    ],
    ids=range(8),
)
def test_a_truncated_download_is_an_error_and_is_not_kept(
    site, ingest, store, cached, body, options
):
    site.pages["/a.csv"] = reply = Reply(body, **options)
    reply.headers["ETag"] = '"1"'
    outcome = ingest(f"{site.url}/a.csv")
    assert (outcome.status, cached(), store.datasets()) == (1, [], [])
    assert "download" in outcome.err


def test_a_silent_or_absent_server_is_given_up_on(site, ingest, monkeypatch, waits):
    monkeypatch.setattr(transfer, "READ_SECONDS", 0.05)
    site.pages["/a.csv"] = Reply(silent=True)
    silent, absent = ingest(f"{site.url}/a.csv"), ingest(f"http://127.0.0.1:{free_port()}/a.csv")
    assert (silent.status, absent.status, len(waits)) == (1, 1, 6)
    assert "did not answer in time" in silent.err
    assert "refused" in absent.err


@pytest.mark.parametrize(
    ("name", "encoding", "body"),
    [
        ("a.csv", "gzip", PACKED),
        ("a.csv.gz", "x-gzip", PACKED),
        ("a.csv", "gzip", gzip.compress(CSV[:99]) + gzip.compress(CSV[99:])),
        ("a.csv", "deflate", zlib.compress(CSV)),
        ("a.csv", "gzip, zstd", pa.compress(PACKED, "zstd", asbytes=True)),
        ("a.csv", "br", pa.compress(CSV, "brotli", asbytes=True)),
        ("a.csv", "UTF-8", CSV),
    ],
    ids=range(7),
)
def test_a_content_encoding_is_undone(site, stored, name, encoding, body):
    site.pages[f"/{name}"] = Reply(body, headers={"Content-Encoding": encoding}, chunked=True)
    assert stored(f"{site.url}/{name}") == ROWS


def test_the_body_of_a_redirect_is_not_read(site, stored):
    site.pages["/a.csv"] = Reply(CSV, 302, {"Location": "/b.csv"}, missing=9)
    site.pages["/b.csv"] = Reply(CSV)
    assert stored(f"{site.url}/a.csv") == ROWS


def test_csv_that_is_labelled_html_is_read(site, stored):
    site.pages["/get.php"] = Reply(CSV, headers={"Content-Type": "text/html"})
    assert stored(f"{site.url}/get.php") == ROWS


@pytest.mark.parametrize(
    ("path", "disposition", "name"),
    [
        ("/my%20data.csv?x=1", "", "my data.csv"),
        ("/get", "", "last.csv"),
        ("/a.csv", 'attachment; filename="b; c.tsv"', "b; c.tsv"),
        ("/get", "attachment; filename*=UTF-8''caf%C3%A9.csv; filename=cafe.csv", "café.csv"),
        ("/get", 'attachment; filename="../../up.csv"', "up.csv"),
        ("/get", f"attachment; filename={'x' * 300}.csv", f"{'x' * 251}.csv"),
    ],
    ids=range(6),
)
def test_the_file_is_named_by_the_server_or_the_url(site, store, path, disposition, name):
    site.pages = dict.fromkeys(["/get", "/a.csv", "/my data.csv"], moved("/last.csv"))
    site.pages["/last.csv"] = Reply(headers={"Content-Disposition": disposition})
    with pytest.raises(InputError) as refusal:
        store.ingest(site.url + path, "d")
    assert refusal.value.cause == f"{name} is empty."


@pytest.mark.parametrize(
    "url", ["http://", "http://127.0.0.1:99999/a", "http://[::1/a", "http://me:SECRET/x@127.0.0.1/"]
)
def test_a_bad_url_is_wrong_usage(ingest, url):
    outcome = ingest(url)
    assert outcome.status == 2
    assert "SECRET" not in outcome.err


def test_https_needs_a_trusted_certificate(ingest, stored, monkeypatch, tmp_path, waits):
    options = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 1 -subj /CN=tests"
    command = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    with serve(tls=tls) as site:
        site.pages["/a.csv"] = Reply(CSV)
        outcome = ingest(f"{site.url}/a.csv")
        assert (outcome.status, waits) == (1, [])
        assert "is not trusted" in outcome.err
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert stored(site.url.removeprefix("https://") + "/a.csv", source_type="http") == ROWS


def test_a_source_type_that_contradicts_the_scheme_is_refused(site, ingest):
    outcome = ingest(f"{site.url}/a.csv", "--source-type", "s3")
    assert (outcome.status, site.requests) == (2, [])
    assert "is not a source of type s3" in outcome.err
