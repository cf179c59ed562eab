"""A team's own catalog, made by pyiceberg alone, and a relay that can change a server's answers."""

import http.client
import json
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog


def rows(*ids):
    return pa.table({"id": pa.array(ids, pa.int64())})


def ids(version):
    return sorted(version.to_arrow()["id"].to_pylist())


def add_table(catalog, identifier, *numbers):
    catalog.create_namespace_if_not_exists(identifier[:-1])
    table = catalog.create_table(identifier, rows().schema)
    table.append(rows(*numbers))
    return table


def spoil(table):
    """Give it a column of a type that pyiceberg cannot load."""
    path = Path(table.metadata_location.removeprefix("file://"))
    path.write_text(path.read_text().replace('"long"', '"variant"'))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def configure(monkeypatch, **properties):
    """Describe the catalog `prod` in pyiceberg's variables, and name it to ODVS."""
    monkeypatch.setenv("ODVS_CATALOG_NAME", "prod")
    for name, value in properties.items():
        monkeypatch.setenv(f"PYICEBERG_CATALOG__PROD__{name.upper()}", value)


@pytest.fixture
def lake(tmp_path):
    (folder := tmp_path / "lake").mkdir()
    return folder


@pytest.fixture
def team(lake, monkeypatch):
    """The SQL catalog `prod`, with the table `sales.orders`. ODVS knows its URI and name alone."""
    uri = f"sqlite:///{lake}/catalog.db"
    monkeypatch.setenv("ODVS_CATALOG_URI", uri)
    monkeypatch.setenv("ODVS_CATALOG_NAME", "prod")
    with SqlCatalog("prod", uri=uri, warehouse=f"file://{lake}/tables") as catalog:
        add_table(catalog, ("sales", "orders"), 1, 2)
        yield catalog


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    server: str

    def pass_on(self):
        """The server's status, headers and body."""
        with closing(http.client.HTTPConnection(self.server)) as connection:
            connection.request(self.method, self.path, self.body, self.headers)
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()


def as_json(status, value):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items() if name != "Expect"}
        request = Request(self.command, self.path, headers, body, self.server.target)
        status, headers, body = self.server.answer(request)
        headers = {name.lower(): value for name, value in headers.items()} | {"connection": "close"}
        headers.pop("transfer-encoding", None)
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


@pytest.fixture
def relay():
    """Start a server before `url` that answers each request by a function. Returns its URL."""
    with ExitStack() as stack:

        def start(url, answer):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
            server.target, server.answer = url.removeprefix("http://"), answer
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield start
