"""Who may reach the explorer's server."""

import socket

import pyarrow as pa
import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

import odvs
from odvs.explorer import downloads
from odvs.explorer.guard import ExplorerGuard

HERE = "127.0.0.1:8501"
CSV = "/download?revision=t&format=csv"


@pytest.fixture
def client(store):
    """In process. The daemon's walk tries the real server's websocket."""
    store.dataset("t").commit(pa.table({"a": [1]}))

    async def stream(websocket):
        await websocket.accept()
        await websocket.close()

    def client(**settings):
        routes = [Route(downloads.PATH, downloads.endpoint(store)), WebSocketRoute("/ws", stream)]
        guard = Middleware(ExplorerGuard, odvs.open(**settings).settings)
        app = Starlette(routes=routes, middleware=[guard])
        return TestClient(app, f"http://{HERE}", client=("127.0.0.1", 1))

    return client


def gets_in(client, **headers):
    try:
        with client.websocket_connect(f"ws://{HERE}/ws", headers=dict(headers)):
            opened = True
    except WebSocketDisconnect:
        opened = False
    assert client.get(CSV, headers=headers).is_success == opened
    return opened


def test_a_foreign_origin_or_host_is_refused(client):
    plain = client()
    assert gets_in(plain) and gets_in(plain, origin=f"http://{HERE}")
    assert gets_in(plain, host="[::1]:1", origin="http://[::1]:1")
    for origin in ("http://example.com", "http://127.0.0.1:1", "null", "http://["):
        assert not gets_in(plain, origin=origin), origin
    assert not gets_in(plain, host="example.com", origin="http://example.com")
    assert not gets_in(plain, **{"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"})
    assert gets_in(plain, **{"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"})


def test_with_a_token_nothing_is_served_before_it(client):
    guarded = client(api_token="secret")
    assert not gets_in(guarded) and not gets_in(guarded, cookie="odvs_explorer_8501=secret")
    for wrong in ({}, {"token": "secre"}, {"token": "é" * 9000}):
        assert guarded.post(CSV, data=wrong).status_code == 401
    assert guarded.post(CSV, data={"token": "secret"}).text.split() == ["a", "1"]
    assert gets_in(guarded) and not gets_in(guarded, origin="http://example.com")
    there = guarded.post(
        f"http://{HERE}//example.com",
        data={"token": "secret"},
        headers={"cookie": ""},
        follow_redirects=False,
    )
    assert there.headers["location"] == "/example.com"


def test_csv_comes_safe_for_spreadsheets_or_exact(client, store):
    store.dataset("text").commit(pa.table({"a": ["-12.50", "-", "=A1"]}))
    safe, exact = (client().get(downloads.download_url("text", k)) for k in ("csv", "exact.csv"))
    assert safe.text.split() == ["a", "-12.50", "-", "'=A1"]
    assert exact.text.split() == ["a", "-12.50", "-", "=A1"]
    assert exact.headers["content-disposition"].endswith('.exact.csv"')


def test_a_download_takes_no_path(client, write, cli):
    write("a.csv", "hidden\n1\n")
    answer = client().get("/download?revision=a.csv&format=csv")
    assert (answer.status_code, answer.text) == (400, cli("info", "a.csv").err.strip())
    assert client().get("/download?revision=t&format=csv/../../a.csv").status_code == 400


def test_it_does_not_start_off_loopback_without_a_token_nor_on_a_taken_port(cli):
    outcome = cli("explore", "--host", "0.0.0.0")
    assert (outcome.status, "ODVS_API_TOKEN" in outcome.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("explore", "--port", taken.getsockname()[1])
    assert (outcome.status, "--port" in outcome.err) == (1, True)
