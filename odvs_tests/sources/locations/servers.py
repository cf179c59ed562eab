"""Web servers on loopback that a test scripts, and one that speaks the Hub's protocol."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    chunked: bool = False
    # How many bytes of the body are never sent.
    missing: int = 0
    silent: bool = False


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    status: int = 0


class Site:
    """`pages` gives each path a reply, or a function from the request to one."""

    def __init__(self, url):
        self.url, self.pages, self.requests = url, {}, []
        self.closing = threading.Event()

    def reply(self, request):
        page = self.pages.get(request.path, Reply(status=404))
        reply = page(request) if callable(page) else page
        etag = reply.headers.get("ETag")
        return Reply(status=304) if etag and etag == request.headers["If-None-Match"] else reply

    @property
    def downloads(self):
        return [r.path for r in self.requests if (r.method, r.status) == ("GET", 200)]


def in_turn(*replies):
    """The last one repeats."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        request = Request(self.command, unquote(url.path), parse_qs(url.query), self.headers)
        reply = site.reply(request)
        request.status = reply.status
        site.requests.append(request)
        if reply.silent:
            site.closing.wait()
            return
        body = reply.body
        framing = {"Content-Length": len(body)}
        if reply.chunked:
            framing = {"Transfer-Encoding": "chunked"}
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in (framing | reply.headers | {"Connection": "close"}).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body[: len(body) - reply.missing])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(kind=Site, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.site = kind(f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.site
        finally:
            server.site.closing.set()
            server.shutdown()


class Hub(Site):
    """The dataset `owner/name`. Parquet files are large files, kept on the server `store`."""

    PAGE = 3

    def __init__(self, url):
        super().__init__(url)
        self.commits, self.refs, self.token, self.store = {}, {}, None, None

    def commit(self, files, ref="main"):
        files = {path: c.encode() if isinstance(c, str) else c for path, c in files.items()}
        self.refs[ref] = sha = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[sha] = files
        return sha

    def reply(self, request):
        if request.path in self.pages:
            return super().reply(request)
        _, known, rest = request.path.partition("/datasets/owner/name")
        if not known or (self.token and request.headers["Authorization"] != f"Bearer {self.token}"):
            return Reply(status=401, headers={"X-Error-Code": "RepoNotFound"})
        _, verb, rest = (rest or "/revision/main").split("/", 2)
        revision, _, path = rest.partition("/") if verb == "resolve" else (rest, "", "")
        if (sha := self.refs.get(revision, revision)) not in self.commits:
            return Reply(status=404, headers={"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            return Reply(json.dumps({"id": "owner/name", "sha": sha}).encode())
        return self._tree(sha, request) if verb == "tree" else self._file(sha, path)

    def _tree(self, sha, request):
        assert request.query["recursive"] == ["true"]
        entries = [{"type": "directory", "path": "data", "oid": "0" * 40, "size": 0}]
        entries += [_entry(*file) for file in self.commits[sha].items()]
        start = int(request.query.get("cursor", [0])[0])
        following = f"{self.url}{request.path}?recursive=true&cursor={start + self.PAGE}"
        link = {"Link": f'<{following}>; rel="next"'} if entries[start + self.PAGE :] else {}
        return Reply(json.dumps(entries[start : start + self.PAGE]).encode(), headers=link)

    def _file(self, sha, path):
        content = self.commits[sha][path]
        if not path.endswith(".parquet"):
            return Reply(content, headers={"X-Repo-Commit": sha})
        place = f"/{hashlib.sha256(content).hexdigest()}"
        self.store.pages[place] = Reply(content)
        return Reply(status=302, headers={"Location": f"{self.store.url}{place}?Signature=SECRET"})


def _entry(path, content):
    size = len(content)
    oid = hashlib.sha1(b"blob %d\0%s" % (size, content)).hexdigest()
    entry = {"type": "file", "path": path, "size": size, "oid": oid}
    large = {"oid": hashlib.sha256(content).hexdigest(), "size": size, "pointerSize": 130}
    return entry | {"oid": "1" * 40, "lfs": large} if path.endswith(".parquet") else entry
