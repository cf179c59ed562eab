"""`RegistryClient`, which has a method for each of the main routes of the REST API."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

from odvs.client.connection import Connection
from odvs.client.results import RegisteredDataset
from odvs.errors import InputError
from odvs.settings import load_settings

Reference = str | UUID | RegisteredDataset
Source = str | os.PathLike[str]
Labels = str | Sequence[str] | None

_PAGE_SIZE = 1000


class RegistryClient:
    """A client for the registry and datasets of a running `odvs serve`.

    A `dataset` argument is a name, an id or an earlier result. `token` is by default
    ODVS_API_TOKEN. Failures raise the errors that the library raises.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8000", token: str | None = None, timeout: float = 120
    ) -> None:
        if token is None and (secret := load_settings().api_token):
            token = secret.get_secret_value()
        self._connection = Connection(url, token, timeout)
        self._request = self._connection.request

    def __repr__(self) -> str:
        return f"<RegistryClient {self._connection.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection to the server."""
        self._connection.close()

    def create_dataset(
        self,
        name: str,
        source: Source | None = None,
        description: str | None = None,
        tags: Labels = None,
        schema_fields: Sequence[Mapping[str, Any]] | None = None,
        **fields: Any,
    ) -> RegisteredDataset:
        """Register an external dataset. Its `warnings` say if the schema was not detected."""
        fields |= {"name": name, "source": source, "description": description}
        fields |= {"tags": tags, "schema_fields": schema_fields}
        return RegisteredDataset.of(self._request("POST", "/datasets", _body(fields)))

    def list_datasets(
        self, tag: Labels = None, *, external: bool | None = None
    ) -> list[RegisteredDataset]:
        """List all datasets, or those that have each given tag, in order of name."""
        return self.search(tag=tag, external=external, limit=None)

    def search(
        self,
        query: str | None = None,
        *,
        tag: Labels = None,
        column: Labels = None,
        term: Labels = None,
        external: bool | None = None,
        limit: int | None = 20,
        offset: int = 0,
    ) -> list[RegisteredDataset]:
        """Find the datasets that have every word, tag, column and term, the best match first."""
        asked: dict[str, Any] = {"query": query, "tag": tag, "column": column, "term": term}
        entries = self._fetch_pages("/search", "entries", limit, offset, external=external, **asked)
        return [RegisteredDataset.of(entry) for entry in entries]

    def get_dataset(self, dataset: Reference) -> RegisteredDataset:
        """Fetch a dataset's registry entry."""
        return RegisteredDataset.of(self._request("GET", _dataset_path(dataset)))

    def lookup_dataset(self, source: Source) -> RegisteredDataset:
        """Find the dataset that has this source, in any spelling."""
        # The source goes in the body, because proxies and httpx log a URL with its password.
        body = _body({"source": source})
        return RegisteredDataset.of(self._request("POST", "/datasets/lookup", body))

    def update_dataset(
        self, dataset: Reference, *, revision: int | None = None, **fields: Any
    ) -> RegisteredDataset:
        """Replace the given fields of a dataset's entry. None empties a field.

        Given an earlier result or a `revision`, it raises ConflictError if anyone edited since.
        """
        body = _body(fields) | {"revision": _expected_revision(dataset, revision)}
        return RegisteredDataset.of(self._request("PUT", _dataset_path(dataset), body))

    def delete_dataset(
        self,
        dataset: Reference | None = None,
        *,
        source: Source | None = None,
        revision: int | None = None,
    ) -> RegisteredDataset:
        """Remove the entry of a dataset or of a source, and return it. No version is touched."""
        if dataset is None and source is not None:
            dataset = self.lookup_dataset(source).id
        elif dataset is None or source is not None:
            raise InputError("Give either the dataset or its source.")
        expected = _expected_revision(dataset, revision)
        return RegisteredDataset.of(
            self._request("DELETE", _dataset_path(dataset), revision=expected)
        )

    def versions(
        self, dataset: Reference, at: str | None = None, *, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """List a dataset's commits up to `at`, newest first.

        `at` is what follows the @ of a revision, and by default the head of main.
        """
        return self._fetch_pages(f"{_dataset_path(dataset)}/versions", "versions", limit, 0, at=at)

    def pipelines(self, dataset: Reference) -> dict[str, Any]:
        """Fetch the pipelines that read or write a dataset."""
        return dict(self._request("GET", f"{_dataset_path(dataset)}/pipelines"))

    def lineage(
        self, dataset: Reference, at: str | None = None, *, depth: int = 10
    ) -> dict[str, Any]:
        """Fetch the graph of where a version came from and what was derived from it."""
        return dict(self._request("GET", f"{_dataset_path(dataset)}/lineage", at=at, depth=depth))

    def card(self, dataset: Reference, at: str | None = None, *, license: str | None = None) -> str:
        """Fetch a version's Hugging Face dataset card, as the text of its README.md."""
        return str(
            self._request("GET", f"{_dataset_path(dataset)}/card", at=at, license=license)[
                "content"
            ]
        )

    def rows(
        self,
        dataset: Reference,
        at: str | None = None,
        *,
        columns: Labels = None,
        limit: int = 100,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Fetch one page of a version's `rows`, with its `columns`, `total` and `snapshot_id`."""
        path = f"{_dataset_path(dataset)}/rows"
        return dict(self._request("GET", path, at=at, column=columns, limit=limit, offset=offset))

    def diff(
        self,
        dataset: Reference,
        old: str = "HEAD~1",
        new: str = "HEAD",
        *,
        key: Labels = None,
        merge_base: bool = False,
        stats: bool = False,
        limit: int = 100,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Compare two revisions of a dataset.

        The result has the counts, and one page of `added_rows`, `removed_rows` and changed `cells`.
        With `merge_base`, `new` is compared with the merge base of the two. `stats` adds each
        column's drift.
        """
        path = f"{_dataset_path(dataset)}/diff"
        asked: dict[str, Any] = {"key": key, "merge_base": merge_base, "stats": stats}
        return dict(
            self._request("GET", path, old=old, new=new, limit=limit, offset=offset, **asked)
        )

    def changes(
        self,
        dataset: Reference,
        old: str | int | None,
        new: str | int = "HEAD",
        *,
        net: bool = False,
        limit: int = _PAGE_SIZE,
    ) -> Iterator[dict[str, Any]]:
        """Yield the pages of the change feed from `old`, or with None from no rows, to `new`.

        Each has at most `limit` `rows`. There is always one, whose `snapshot_id` is the `old` of
        the next call.
        """
        path = f"{_dataset_path(dataset)}/changes"
        query: dict[str, Any] = {"old": old, "new": new, "net": net}
        while True:
            page = dict(self._request("GET", path, limit=limit, **query))
            query = {"page": page["next"]}
            yield page
            if query["page"] is None:
                return

    def _fetch_pages(
        self, path: str, field: str, limit: int | None, offset: int, **query: Any
    ) -> list[dict[str, Any]]:
        """Collect the items under `field` from page after page, up to `limit` or the last."""
        items: list[dict[str, Any]] = []
        while True:
            size = _PAGE_SIZE if limit is None else min(limit - len(items), _PAGE_SIZE)
            page = self._request("GET", path, limit=size, offset=offset + len(items), **query)[
                field
            ]
            items += page
            if len(page) < size or len(items) == limit:
                return items


def _dataset_path(dataset: Reference) -> str:
    """Return the URL path of a dataset's entry."""
    text = dataset.id if isinstance(dataset, RegisteredDataset) else str(dataset)
    if not text.strip():
        raise InputError("The dataset name is empty.", "Give a name or an id.")
    if "://" in text:
        # A source may hold a password, which must not get into a URL.
        raise InputError("A source is given for a name or an id.", "Use lookup_dataset(source).")
    # A slash, `lookup` or `..` would lead to another route. The registry reads a slash as a space
    # and ignores a space at the end, so these spellings name the same dataset.
    spelled = text.replace("/", " ") + (" " if text in ("lookup", ".", "..") else "")
    return f"/datasets/{quote(spelled, safe='', errors='surrogatepass')}"


def _expected_revision(dataset: Reference, given: int | None) -> int | None:
    """Return the revision that an edit must find: the given one, or that of an earlier result."""
    return dataset.revision if given is None and isinstance(dataset, RegisteredDataset) else given


def _body(fields: dict[str, Any]) -> dict[str, Any]:
    """Prepare an entry's fields for JSON: a path becomes text, and a single tag a list."""
    if isinstance(fields.get("source"), os.PathLike):
        fields["source"] = os.fspath(fields["source"])
    if isinstance(fields.get("tags"), str):
        fields["tags"] = [fields["tags"]]
    return fields
