"""Keeping Dagster's assets up to date with the declarations, the datasets and the pipelines."""

import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

import odvs
from odvs.orchestration import entries
from odvs.terminal import say, warn

_ERROR_FRAGMENT = "... on PythonError { message errorChain { error { message } } }"
_LOCATIONS_QUERY = (
    "{ workspaceOrError { ... on Workspace { locationEntries { name locationOrLoadError { "
    + _ERROR_FRAGMENT
    + " } } } } }"
)
_PROBLEMS_QUERY = (
    '{ assetNodeOrError(assetKey: {path: ["odvs", "problems"]}) { ... on AssetNode { '
    "metadataEntries { ... on TextMetadataEntry { text } } } } }"
)
_INTERVAL_SECONDS = 2


class DagsterApi:
    """A client of Dagster's GraphQL API. A call that gets no answer raises `httpx.HTTPError`."""

    def __init__(self, address: str) -> None:
        # There is no timeout, because Dagster already limits how long the code may take to load.
        self._client = httpx.Client(base_url=address, timeout=None, trust_env=False)

    def reload(self) -> None:
        """Have Dagster reload all its code locations, and wait until it has."""
        self._query("mutation { reloadWorkspace { __typename } }")

    def asset_keys(self) -> set[str]:
        """Return the keys of Dagster's assets, with their parts joined by slashes."""
        nodes = self._query("{ assetNodes { assetKey { path } } }")["assetNodes"]
        return {"/".join(node["assetKey"]["path"]) for node in nodes}

    def load_errors(self) -> dict[str, str]:
        """Return the error message of each code location that failed to load, by its name."""
        entries = self._query(_LOCATIONS_QUERY)["workspaceOrError"].get("locationEntries", [])
        return {
            e["name"]: _error_message(error) for e in entries if (error := e["locationOrLoadError"])
        }

    def problems(self) -> str:
        """Return the mistakes that keep declarations and pipelines from running, as text."""
        entries = self._query(_PROBLEMS_QUERY)["assetNodeOrError"].get("metadataEntries", [])
        return "\n".join(entry["text"] for entry in entries if "text" in entry)

    def _query(self, query: str) -> Any:
        """Send a GraphQL query and return its data."""
        response = self._client.post("/graphql", json={"query": query}).raise_for_status()
        if errors := response.json().get("errors"):
            raise httpx.HTTPError(errors[0]["message"])
        return response.json()["data"]


def _error_message(error: dict[str, Any]) -> str:
    """Return ODVS's own message from a Dagster error's chain, or else the root cause's."""
    messages: list[str] = [error["message"], *(e["error"]["message"] for e in error["errorChain"])]
    for message in messages:
        kind, _, text = message.partition(": ")
        if kind.startswith(("odvs.", "odvs_assets.")):
            return text.strip()
    return messages[-1].strip()


class Reloader:
    """A loop that reloads Dagster's code when the declarations, datasets or pipelines change.

    It also says when a code location fails to load, whoever reloaded it.
    """

    def __init__(self, store: odvs.Store, address: str) -> None:
        self._store, self._dagster = store, DagsterApi(address)
        self._stopped = threading.Event()
        self._errors: dict[str, str] = {}
        self._catalog_is_down = False
        self._datasets: set[str] = set()
        self._pipelines: set[tuple[str, datetime]] = set()
        self._problems = ""
        self._files, (self._datasets, self._pipelines) = (
            self._read_declarations(),
            self._read_store(),
        )

    def run(self) -> None:
        """Poll for changes and load errors until `stop` is called."""
        while not self._stopped.is_set():
            # If the UI has ended, the supervisor says so. If not, the next round tries again.
            with suppress(httpx.HTTPError):
                self._report(self._dagster.load_errors())
                self._reload_if_changed()
            self._stopped.wait(_INTERVAL_SECONDS)

    def stop(self) -> None:
        """Make `run` return after its current round, and print nothing more."""
        self._stopped.set()

    def _reload_if_changed(self) -> None:
        """Reload Dagster if a declaration, a pipeline or the set of datasets has changed."""
        files, (datasets, pipelines) = self._read_declarations(), self._read_store()
        names = files.keys() | self._files.keys()
        changed = {path.name for path in names if files.get(path) != self._files.get(path)}
        changed |= self._datasets - datasets
        changed |= {f"the pipeline {key}" for key, _ in pipelines ^ self._pipelines}
        if new := datasets - self._datasets:
            # A declared dataset is an asset before its first commit.
            changed |= new - self._dagster.asset_keys()
        if changed:
            self._dagster.reload()
            # An edit that leaves a mistake as it was gets the message again.
            self._errors, self._problems = {}, ""
            self._report(self._dagster.load_errors())
            if not (self._errors or self._problems):
                self._say(f"Reloaded for {', '.join(sorted(changed))}.")
        self._files, self._datasets, self._pipelines = files, datasets, pipelines

    def _report(self, errors: dict[str, str]) -> None:
        """Print the load errors and mistakes that are new, and the locations that load again."""
        for location, reason in errors.items():
            if self._errors.get(location) != reason:
                self._say(f"Error: The code location {location} failed to load.\n{reason}")
        for location in self._errors.keys() - errors.keys():
            self._say(f"The code location {location} has loaded.")
        self._errors = errors
        if (problems := self._dagster.problems()) and problems != self._problems:
            self._say(f"Error: These have mistakes, and cannot run.\n{problems}")
        self._problems = problems

    def _say(self, text: str) -> None:
        if not self._stopped.is_set():
            say(text, error=True)

    def _read_declarations(self) -> dict[Path, bytes]:
        """Return the content of each declaration file."""
        files: dict[Path, bytes] = {}
        for path in self._store.settings.datasets.glob("[!.]*"):
            if path.suffix.lower() in (".yaml", ".yml"):
                files[path] = b"unreadable"
                with suppress(OSError):
                    files[path] = path.read_bytes()
        return files

    def _read_store(self) -> tuple[set[str], set[tuple[str, datetime]]]:
        """Return the datasets' names, and each pipeline's key and time of last change.

        While the store cannot be read, it warns once and returns what it last saw.
        """
        try:
            datasets = set(entries(self._store))
            pipelines = {(found.key, found.updated_at) for found in self._store.pipelines.list()}
        except odvs.StorageError as error:
            if not self._catalog_is_down:
                warn([str(error)])
            self._catalog_is_down = True
            return self._datasets, self._pipelines
        self._catalog_is_down = False
        return datasets, pipelines
