"""The REST API and the explorer admit and refuse the same requests. Both run in this process."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import odvs
from odvs.explorer.guard import ExplorerGuard
from odvs.server.guard import ApiGuard

HERE = "localhost:8000"
LINK = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
PROXIED = {"Origin": "https://odvs.example.com", "Sec-Fetch-Site": "same-origin"}
ALWAYS, WITH_TOKEN, NEVER = (True, True), (False, True), (False, False)
CASES = {
    "a script": ("POST", {}, ALWAYS),
    "its own page": ("POST", {"Origin": f"http://{HERE}", "Sec-Fetch-Site": "same-origin"}, ALWAYS),
    "a typed address": ("GET", {"Sec-Fetch-Site": "none"}, ALWAYS),
    "an SSH tunnel": ("POST", {"Host": "[::1]:9", "Origin": "http://[::1]:9"}, ALWAYS),
    "capitals": ("POST", {"Host": "LocalHost:8000", "Origin": f"http://{HERE}"}, ALWAYS),
    "a link": ("GET", LINK, ALWAYS),
    "a proxy that keeps Host": ("POST", PROXIED | {"Host": "odvs.example.com"}, WITH_TOKEN),
    "a proxy that rewrites Host": ("POST", PROXIED, WITH_TOKEN),
    "a name that starts alike": ("GET", {"Host": "localhost.example.com"}, WITH_TOKEN),
    "a Host with a user": ("GET", {"Host": "example.com@localhost"}, WITH_TOKEN),
    "an empty Host": ("GET", {"Host": ""}, WITH_TOKEN),
    "a form": ("POST", LINK, NEVER),
    "a frame": ("GET", LINK | {"Sec-Fetch-Dest": "iframe"}, NEVER),
    "an image": ("GET", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, NEVER),
    "a sibling site": ("GET", {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "cors"}, NEVER),
    "a read by another site": ("GET", {"Origin": "https://example.com"}, NEVER),
    "another port": ("POST", {"Origin": "http://localhost:3000"}, NEVER),
    "a sandboxed page": ("POST", {"Origin": "null"}, NEVER),
    "an unreadable Origin": ("POST", {"Origin": "http://["}, NEVER),
}


@pytest.fixture(params=[ApiGuard, ExplorerGuard], ids=["api", "explorer"])
def statuses(request):
    """The status of a request to a server without a token, and to one whose token it has."""

    def status(token, method, headers, peer):
        guard = request.param(PlainTextResponse("ok"), odvs.open(api_token=token).settings)
        client = TestClient(guard, f"http://{HERE}", client=(peer, 1))
        if token and request.param is ExplorerGuard:
            client.post("/datasets", data={"token": token})
            client.headers["Cookie"] = "; ".join(f"{c.name}={c.value}" for c in client.cookies.jar)
        elif token:
            client.headers["Authorization"] = f"Bearer {token}"
        return client.request(method, "/datasets", headers=headers).status_code

    return lambda *given: [status(token, *given) for token in (None, "secret")]


@pytest.mark.parametrize(("method", "headers", "admitted"), CASES.values(), ids=CASES)
def test_host_and_origin(statuses, method, headers, admitted):
    assert statuses(method, headers, "127.0.0.1") == [200 if each else 403 for each in admitted]


def test_another_machine_needs_the_token_whatever_host_it_names(statuses):
    assert statuses("GET", {}, "192.0.2.1") == [403, 200]
