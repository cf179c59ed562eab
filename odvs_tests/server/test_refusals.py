"""What the server keeps out."""

import json
import logging
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from starlette.testclient import TestClient

import odvs
from odvs import access
from odvs.server.process import MaskingFormatter
from odvs_tests.server.conftest import TOKEN, ok, problem
from odvs_tests.services import free_port

ROOT = "http://localhost"
TELCO = {"name": "Telco", "source": "s3://raw-data/telco.csv"}


def test_every_route_but_health_and_docs_needs_the_token(open_api):
    api = open_api(api_token=TOKEN)
    paths = ok(api.get(f"{ROOT}/openapi.json"))["paths"]

    def status(method, path):
        return api.request(method, ROOT + re.sub(r"\{\w+\}", "1", path)).status_code

    open_to_all = [path for path in paths for method in paths[path] if status(method, path) != 401]
    assert (open_to_all, status("HEAD", "/healthz")) == (["/healthz"], 200)
    for given in (TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer", b"Bearer \xe9"):
        refused = api.get("/datasets", headers={"Authorization": given})
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    bearer = {"Authorization": f"Bearer {TOKEN}", "Host": "odvs.example.com"}
    assert api.get(f"{ROOT}/metrics", headers=bearer).status_code == 200


def test_a_cross_site_write_and_a_foreign_host_are_refused(api):
    for headers in [
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert "another site" in problem(api.post("/datasets", json=TELCO, headers=headers), 403)
    form = {"Content-Type": "text/plain"}
    problem(api.post("/datasets", content=json.dumps(TELCO), headers=form), 415)
    for host in ("example.com", "localhost.example.com:8000", "127.0.0.1.example.com", ""):
        assert "ODVS_API_TOKEN" in problem(api.get("/datasets", headers={"Host": host}), 403)
    # As under another ASGI server, which was told to listen on every address.
    remote = TestClient(api.app, ROOT, client=("192.0.2.1", 1))
    problem(remote.get("/api/v1/datasets"), 403)

    assert ok(api.get("/datasets", headers={"Host": "[::1]:8000"}))["total"] == 0
    ok(api.post("/datasets", json=TELCO, headers={"Origin": ROOT}), 201)
    ok(api.delete("/datasets/telco", headers={"Sec-Fetch-Site": "same-origin"}))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"description": "a\\u0000"}', "NUL"),
        (b'{"describe": {"\\ud800": "a"}}', "surrogate"),
        (b'{"description": "\xff"}', "UTF-8"),
        (b'{"sample_rows": [{"a": NaN}]}', "NaN"),
        (b'{"sample_rows": [{"a": 1e999}]}', "infinity"),
        (b"[" * 100_000, "nested"),
        (b"[" * 99 + b"]" * 99, "nested"),
        (b"{", "not JSON"),
        (b'{"name": "a", "tags": "postgres://u:hunter2@h"}', "body.tags"),
    ],
    ids=range(9),
)
def test_a_body_that_cannot_be_stored_is_refused(api, body, cause):
    refused = api.post("/datasets", content=body, headers={"Content-Type": "application/json"})

    assert cause in problem(refused, 422)
    assert "hunter2" not in refused.text


def test_storage_that_is_down_gives_503(open_api, closed_port):
    api = open_api(registry_uri=f"postgresql://odvs:hunter2@127.0.0.1:{closed_port}/odvs")

    for path in ("/datasets", "/pipelines", "/datasets/a/rows", f"{ROOT}/metrics"):
        said = problem(api.get(path), 503)
        assert str(closed_port) in said
        assert "hunter2" not in said
    assert str(closed_port) not in problem(api.get(f"{ROOT}/healthz"), 503)


def test_a_fault_is_logged_without_secrets(api, monkeypatch, caplog):
    def fail():
        raise ValueError(f"{TOKEN} at postgres://odvs:hun/ter2@host/db?password=hunter3")

    monkeypatch.setattr(api.app.state.store.registry, "stats", fail)
    with caplog.at_level(logging.ERROR):
        assert "unexpectedly" in problem(api.get("/stats"), 500)

    line = MaskingFormatter(access.Settings(api_token=TOKEN)).format(caplog.records[0])
    assert line.endswith("ValueError: *** at postgres://***@host/db?password=***")


def test_serving_needs_a_token_off_loopback_and_in_production(cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Address already in use.\nChoose another" in cli("serve", "--port", port).err
        refused = cli("serve", "--host", "0.0.0.0", "--port", port)
        assert (refused.status, "ODVS_API_TOKEN" in refused.err) == (2, True)
    monkeypatch.setenv("ODVS_ENV", "production")
    for command in ("serve", "up"):
        assert "needs a token" in cli(command, "--port", free_port()).err
    access.check_binding(access.Settings(api_token=TOKEN), "0.0.0.0")
    assert not access.token_matches(access.Settings(), "")


ROOTS = (
    "s3://lake/raw, https://example.com/data/, postgres://db.example.com/shop, postgres://[::1]:6"
)


@pytest.mark.parametrize(
    ("allowed", "sources"),
    [
        (True, "s3://lake/raw/a.csv s3a://lake/raw/*/b s3://lake/raw/"),
        (False, "s3://lake/raw2/a s3://lake/raw* s3://lake/ s3://lake2/raw/a s3://lake/raw/../a"),
        (True, "https://EXAMPLE.com:443/data/a.csv?x=1 https://u:p@example.com/data/a%20b"),
        (False, "http://example.com/data/a https://example.com:8443/data/a hf_hub://a/b"),
        (False, "https://example.com@example.org/data/a https://example.org/@example.com/data/"),
        (False, "https://example.com.example.org/data/a https://example.com/database"),
        (False, "https://example.com/data/../a https://example.com/data/%2e%2E/a"),
        (False, "https://example.com/data/%252e%252e%2fa https://example.com/data/..\\a"),
        (False, "https://example.com/data/..;/a https://example.com?/data/a"),
        (True, "postgres://u:p@db.example.com:5432/shop.public.a postgres://[::1]:6/any.a"),
        (True, "jdbc:postgresql://db.example.com/shop.a?sslmode=require"),
        (False, "postgres://db.example.com/shops.a postgres://db.example.com:1/shop.a"),
        (False, "postgres://db.example.com,example.org/shop.a postgres:///shop.a"),
        (False, "postgres://db.example.com/shop.a?host=example.org"),
        (False, "postgres://db.example.com/shop.a?dbname=hr postgres://[::1]:6/a.b?passfile=x"),
    ],
)
def test_remote_sources_against_the_roots(allowed, sources):
    """Vetting is by spelling, and contacts nothing."""
    assert [s for s in sources.split() if is_allowed(ROOTS, s) != allowed] == []


def is_allowed(roots, source):
    try:
        access.vet_source(access.Settings(allowed_sources=roots), source)
    except access.ForbiddenSourceError:
        return False
    return True


@pytest.mark.parametrize("root", ["data", "s3://", "s3://lake/*", "ftp://example.com", "https://"])
def test_a_root_that_is_no_place_stops_the_server(root):
    with pytest.raises(odvs.InputError, match="cannot be a root"):
        access.check_binding(access.Settings(allowed_sources=root), "localhost")


def test_files_outside_the_roots_are_not_read(open_api, write, tmp_path):
    secret, root = write("in-private/secret.csv", "hunter2\n1\n"), tmp_path / "in"
    write("in/plain/a.csv", "id\n1\n")
    write("in/mixed/a.csv", "id\n1\n")
    (root / "mixed/z.csv").symlink_to(secret)
    (root / "away").symlink_to(secret.parent)
    (root / "inner.csv").symlink_to(root / "plain/a.csv")
    api = open_api(allowed_sources=str(root))

    def register(source, **more):
        return api.post("/datasets", json={"name": source[-40:], "source": source, **more})

    within = ["../in-private/secret.csv", "mixed/z.csv", "mixed", "mixed/*.csv", "away", "**/*.csv"]
    within += ["away/secret.csv", "away/../in-private/secret.csv", "pl*/../../in-private/*"]
    outside = [f"{root}*/secret.csv", f"file://{root}/%2e%2e/in-private/secret.csv", str(secret)]
    for source in [*(f"{root}/{name}" for name in within), *outside, "none.csv", TELCO["source"]]:
        said = problem(register(source), 403)
        assert "ODVS_ALLOWED_SOURCES" in said
        assert "private" not in said
    assert ok(api.get("/datasets"))["total"] == 0

    for source in (f"{root}/plain", f"file://{root}/inner.csv"):
        assert ok(register(source), 201)["schema_fields"][0]["name"] == "id"
    assert ok(register(str(secret), detect=False), 201)["schema_fields"] == []
    ok(register(TELCO["source"], schema_fields=[{"name": "id"}]), 201)


@pytest.fixture
def web():
    """Its address, and the paths asked for. `?TARGET` redirects."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, target = self.path.partition("?")
            asked.append(path)
            self.send_response(302 if target else 200)
            self.send_header("Location", target)
            self.end_headers()
            self.wfile.write(b"id\n1\n")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_redirect_out_of_the_roots_is_not_followed(open_api, web):
    address, asked = web

    def register(api, name, path):
        return api.post("/datasets", json={"name": name, "source": address + path})

    assert ok(register(open_api(), "unread", "/data/unread.csv"), 201)["warnings"]
    api = open_api(allowed_sources=f"{address}/data")
    problem(register(api, "out", "/data/a?/private/a.csv"), 403)
    problem(register(api, "up", "/data/a?/data/%2e%2e/private/a.csv"), 403)
    assert asked == ["/data/a"] * 2
    assert ok(register(api, "in", "/data/a?/data/b.csv"), 201)["schema_fields"][0]["name"] == "id"
