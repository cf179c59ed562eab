"""Listing and downloading the files of a dataset on the Hugging Face Hub.

huggingface_hub finds the token and reads the card, but the requests are made here. `HfApi` and
`hf_hub_download` send telemetry unless a setting of the whole process forbids it. The library also
checks a plain download by its size alone, logs signed URLs, and sends the token to any host that a
listing names for its next page.
"""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import httpx
import yaml
from huggingface_hub import constants, errors, metadata_load
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import get_token_to_send, validate_repo_id

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, StorageError
from odvs.io.retry import TransientError
from odvs.names import listed, quoted
from odvs.progress import Advance
from odvs.settings import Settings
from odvs.sources.locations.cache import CachedFile, DownloadCache, named_path
from odvs.sources.locations.found import FetchedFile, narrow_files
from odvs.sources.locations.hive import Partition, partition_of
from odvs.sources.locations.http_client import check_status, http_client, requesting, save_body
from odvs.sources.locations.hub.layout import CONVERTED, HubLayout, refuse_partial, unreadable_card
from odvs.sources.locations.patterns import select
from odvs.sources.locations.transfer import fetch_all, retry_transfer
from odvs.sources.locations.uris import Uri, public_uri

_CARD = "README.md"
_ADDRESS = re.compile(
    r"(?P<datasets>datasets/)?(?P<repository>[\w.-]+/[\w.-]+)"
    r"(@(?P<revision>refs/(convert|pr)/[\w.-]+|[^/?]+))?"
    # A `?` is a wildcard unless `name=` follows.
    r"(/(?P<path>.*?))?(\?(?P<query>\w+=.*))?",
    re.S | re.A,
)
_OPTIONS = ("config", "split", "revision")
_FORM = "Write hf_hub://owner/name?config=NAME&split=NAME&revision=NAME."
_WHEN_REFUSED = "Set HF_TOKEN to a token that may read it, and accept its terms on the Hub."


def fetch_hub_files(
    uri: Uri, settings: Settings, workspace: Workspace, only: Collection[str] | None
) -> list[FetchedFile]:
    """Download the files that a Hub URI names, all from one commit of the dataset."""
    source, cache = HubSource.parse(uri), DownloadCache(settings, workspace)
    with http_client() as client:
        commit = HubCommit(source, client, cache, workspace)
        files, warnings = _choose_files(source, commit, uri.public)
        refuse_partial(source.repository, files, f"{source.split or ''}/{source.path}")
        wanted = list(narrow_files({commit.uri(path): path for path in files}, only).values())
        cache.keep_only(commit.cache_key(uri.public), map(commit.cache_key, files))
        size = sum(commit.files[path].size for path in wanted)
        saved = fetch_all(wanted, commit.fetch, size, workspace)
    return [
        FetchedFile(place, commit.uri(path), files[path], warnings)
        for place, path in zip(saved, wanted, strict=True)
    ]


@dataclass(frozen=True)
class HubSource:
    """The parts of a Hub URI: the repository, a path or glob in it, and its options."""

    repository: str
    path: str
    config: str | None = None
    split: str | None = None
    revision: str | None = None

    @classmethod
    def parse(cls, uri: Uri) -> "HubSource":
        """Take an `hf_hub://` or `hf://datasets/` URI apart, and refuse one that is malformed."""
        if uri.credentials is not None:
            raise InputError(
                f"{uri.public} is given with a token in the URI.", "Set HF_TOKEN instead."
            )
        parts = _ADDRESS.fullmatch(uri.address)
        if not parts or parts["repository"].startswith("datasets/"):
            raise InputError(f"{uri.public} names no dataset on the Hub.", _FORM)
        if uri.scheme == "hf" and not parts["datasets"]:
            raise InputError(
                f"{uri.public} names a model, not a dataset.", "Write hf://datasets/owner/name."
            )
        options = {"revision": unquote(parts["revision"])} if parts["revision"] else {}
        for item in filter(None, (parts["query"] or "").split("&")):
            name, _, value = item.partition("=")
            if name not in _OPTIONS:
                raise InputError(
                    f"A Hub source has no option {quoted(name)}.",
                    f"{_FORM} A token goes in HF_TOKEN.",
                )
            if not value or name in options:
                raise InputError(f"{uri.public} must give the {name} one value.", _FORM)
            options[name] = unquote(value)
        return cls(parts["repository"], parts["path"] or "", **options)


class HubCommit:
    """One commit of a dataset on the Hub: its hash, the list of its files, and their download."""

    def __init__(
        self, source: HubSource, client: httpx.Client, cache: DownloadCache, workspace: Workspace
    ) -> None:
        self._repository, self._revision = source.repository, source.revision
        self._client, self._cache, self._workspace = client, cache, workspace
        self._endpoint, self._shown = hub_endpoint(), f"hf_hub://{source.repository}"
        try:
            validate_repo_id(source.repository)
        except errors.HFValidationError as error:
            raise InputError(f"{self._shown} is not a valid name: {error}") from None
        if constants.HF_HUB_OFFLINE:
            raise StorageError(f"{self._shown} cannot be fetched.", "Unset HF_HUB_OFFLINE.")
        token = get_token_to_send(None)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            self.hash = self._resolve()
            self.files = self._list()
        except (ValueError, KeyError, TypeError, httpx.DecodingError, httpx.InvalidURL):
            raise not_the_hub() from None

    def uri(self, path: str) -> str:
        """Return the `hf://` URI of a file at this commit."""
        return f"hf://datasets/{self._repository}@{self.hash}/{path}"

    def cache_key(self, path: str) -> str:
        """Return the key of a path in the download cache, which is the same at every commit."""
        return f"{public_uri(self._endpoint)} {self._shown}/{path}"

    def fetch(self, path: str, advance: Advance) -> Path:
        """Download one file of the commit, unless the cache has the same content already."""
        file = self.files[path]
        version = {"content": file.lfs.sha256 if file.lfs else file.blob_id}
        if copy := self._cache.get(self.cache_key(path), version):
            advance(file.size)
            return copy.path
        saved = retry_transfer(partial(self._download, file, advance), self.uri(path))
        self._cache.put(self.cache_key(path), CachedFile(saved, version))
        return saved

    def _resolve(self) -> str:
        """Return the hash of the commit that the revision names."""
        route = f"/revision/{quote(self._revision, safe='')}" if self._revision else ""
        if not (sha := self._ask(route, "fetched").json()["sha"]):
            raise not_the_hub()
        return sha

    def _list(self) -> dict[str, RepoFile]:
        """List the commit's files, page by page."""
        files, query = [], "recursive=true"
        while query:
            page = self._ask(f"/tree/{self.hash}?{query}", "listed")
            files += [RepoFile(**entry) for entry in page.json() if entry["type"] == "file"]
            # Only the link's query is used, so that the token stays with the configured server.
            query = httpx.URL(page.links.get("next", {}).get("url", "")).query.decode()
        return {file.path: file for file in files}

    def _ask(self, route: str, verb: str) -> httpx.Response:
        """Return the whole answer of the Hub's API about this dataset."""
        url = f"{self._endpoint}/api/datasets/{self._repository}{route}"

        def attempt() -> httpx.Response:
            request = self._client.build_request("GET", url, headers=self._headers)
            with requesting(self._client, request, self._shown) as response:
                self._check_answer(response)
                response.read()
            return response

        return retry_transfer(attempt, f"{self._shown} at {public_uri(self._endpoint)}", verb)

    def _check_answer(self, response: httpx.Response) -> None:
        """Raise the error that an answer of the Hub's API stands for, if any."""
        shown, status, headers = self._shown, response.status_code, response.headers
        code = headers.get("X-Error-Code")
        if code == "RevisionNotFound":
            raise InputError(
                f"{shown} has no revision {quoted(self._revision)}.",
                "Name a branch, a tag or a commit.",
            )
        if code == "GatedRepo":
            raise InputError(f"{shown} is gated.", _WHEN_REFUSED)
        # Without a token, the Hub answers 401 for a missing dataset as for a private one.
        is_bad_token = headers.get("X-Error-Message", "").startswith("Invalid credentials")
        if code == "RepoNotFound" or (status == 401 and not is_bad_token):
            raise InputError(
                f"There is no dataset {shown}, or it is private.",
                "Check the name. For a private dataset, set HF_TOKEN.",
            )
        check_status(status, headers, shown, _WHEN_REFUSED)

    def _download(self, file: RepoFile, advance: Advance) -> Path:
        """Download one file in a single attempt, and check it against the Hub's hash."""
        url = f"{self._endpoint}/datasets/{self._repository}/resolve/{self.hash}/{quote(file.path)}"
        shown = self.uri(file.path)
        headers = self._headers | {"Accept-Encoding": "identity"}
        request = self._client.build_request("GET", url, headers=headers)
        with requesting(self._client, request, shown) as response:
            check_status(response.status_code, response.headers, shown, _WHEN_REFUSED)
            name = file.path.rpartition("/")[2]
            path = save_body(response, named_path(name, self._workspace), advance)
        if not _is_whole(path, file):
            raise TransientError("the download was cut short or damaged: its hash is not the Hub's")
        return path


def hub_endpoint() -> str:
    """Return the Hub's URL. The library reads HF_ENDPOINT only when it is imported."""
    return (os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).rstrip("/")


def not_the_hub() -> StorageError:
    """Build the error for a server whose answers are not those of the Hub's API."""
    return StorageError(
        f"{public_uri(hub_endpoint())} does not answer as the Hub does.",
        "Check HF_ENDPOINT and any proxy.",
    )


def _choose_files(
    source: HubSource, commit: HubCommit, shown: str
) -> tuple[dict[str, Partition], tuple[str, ...]]:
    """Return the files that a source's path, config and split select, and warnings about them."""
    if not source.path:
        paths = _layout(source, commit).files(source.config, source.split)
        return {path: partition_of(path.split("/")[:-1]) for path in paths}, ()
    selection = select(source.path, commit.files)
    selection.require(shown, f"No file matches {shown}.", "Check the path and the revision.")
    files, warnings = selection.files, selection.warnings
    if source.config or source.split:
        members = set(_layout(source, commit).files(source.config, source.split))
        if not (files := {path: files[path] for path in files if path in members}):
            raise InputError(f"No file of that split matches {shown}.", "Leave out one of the two.")
    elif len(files) > 1 and (mixed := _mixed_splits(source, commit, files)):
        warnings += (f"These files mix the splits {listed(mixed)}.",)
    return files, warnings


def _mixed_splits(source: HubSource, commit: HubCommit, files: Collection[str]) -> list[str]:
    """Return the splits that these files come from, or nothing if one split has them all."""
    try:
        return _layout(source, commit).mixed(files)
    except InputError:
        # Naming the files is the way round a broken card, so their names must do.
        return HubLayout(source.repository, {}, files, converted=False).mixed(files)


def _layout(source: HubSource, commit: HubCommit) -> HubLayout:
    """Read a dataset's card, if it has one, and return its configs and splits."""
    card: dict[str, Any] = {}
    if _CARD in commit.files:
        try:
            card = metadata_load(commit.fetch(_CARD, lambda amount: None)) or {}
        except (yaml.YAMLError, ValueError):
            raise unreadable_card(source.repository) from None
    return HubLayout(source.repository, card, commit.files, source.revision == CONVERTED)


def _is_whole(path: Path, file: RepoFile) -> bool:
    """Tell whether a download has the Hub's hash: a large file's SHA-256, or else its id in Git."""
    wanted = file.lfs.sha256 if file.lfs else file.blob_id
    lead = b"" if file.lfs else b"blob %d\0" % file.size
    digest = hashlib.new("sha256" if len(wanted) == 64 else "sha1", lead)
    with path.open("rb") as content:
        return hashlib.file_digest(content, lambda: digest).hexdigest() == wanted
