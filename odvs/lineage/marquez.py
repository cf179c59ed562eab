"""Asking Marquez which jobs read or write a dataset: `GET /api/v1/lineage`."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import httpx
from pydantic import BaseModel, Field, ValidationError

from odvs.errors import StorageError
from odvs.lineage.destination import backend_url
from odvs.lineage.naming import Identity
from odvs.sources.locations.uris import public_uri

TIMEOUT_SECONDS = 5.0
_MAX_BYTES = 32 << 20
# Marquez starts from one job of the dataset, and each level adds the jobs that share a dataset.
_DEPTH = 2


class MarquezJob(NamedTuple):
    """A job that Marquez knows to read or write a dataset."""

    namespace: str
    name: str
    role: Literal["read", "write"]


class _Edge(BaseModel):
    """An edge of Marquez's lineage graph, between the ids of two nodes."""

    origin: str
    destination: str


class _Node(BaseModel):
    """A job or a dataset in Marquez's lineage graph."""

    type: str
    data: dict[str, Any] | None = None
    in_edges: list[_Edge] = Field(default=[], alias="inEdges")
    out_edges: list[_Edge] = Field(default=[], alias="outEdges")


class _Graph(BaseModel):
    """Marquez's answer to a request for lineage."""

    graph: list[_Node]


def jobs_of(url: str, identities: Sequence[Identity]) -> list[MarquezJob]:
    """Ask Marquez for the jobs that read or write a dataset.

    Raises StorageError. The request names the dataset by its first identity, and the answer may use
    any of them.
    """
    ids = [identity.node_id for identity in identities]
    try:
        body = _get(url, ids[0])
        nodes = [] if body is None else _Graph.model_validate_json(body).graph
        return sorted({job for node in nodes if node.type == "JOB" for job in _jobs(node, ids)})
    except httpx.HTTPStatusError as error:
        trouble = f"answered with HTTP status {error.response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        trouble = f"did not answer ({type(error).__name__})"
    except (ValidationError, KeyError):
        trouble = "did not answer with a lineage graph"
    raise StorageError(f"Marquez at {public_uri(url)} {trouble}, so its jobs are not listed.")


def _jobs(node: _Node, ids: Sequence[str]) -> list[MarquezJob]:
    """List the reads and writes that a job's node makes of the dataset with these ids."""
    # The node's id cannot be taken apart, since a namespace and a name may both hold colons.
    data = node.data or {}
    namespace, name = str(data["namespace"]), str(data["name"])
    reads = [MarquezJob(namespace, name, "read") for edge in node.in_edges if edge.origin in ids]
    return reads + [
        MarquezJob(namespace, name, "write") for e in node.out_edges if e.destination in ids
    ]


def _get(url: str, node: str) -> bytes | None:
    """Download the lineage graph around a node, or return None if Marquez does not know it."""
    # The key belongs to the back end that takes the events, which may be another server.
    key = os.environ.get("OPENLINEAGE_API_KEY") if backend_url() == url else None
    deadline, body = time.monotonic() + 2 * TIMEOUT_SECONDS, bytearray()
    with httpx.stream(
        "GET",
        f"{url.rstrip('/')}/api/v1/lineage",
        params={"nodeId": node, "depth": _DEPTH},
        headers={"Authorization": f"Bearer {key}"} if key else None,
        timeout=TIMEOUT_SECONDS,
    ) as response:
        if response.status_code == httpx.codes.NOT_FOUND:
            return None
        response.raise_for_status()
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > _MAX_BYTES or time.monotonic() > deadline:
                raise httpx.ReadTimeout("the answer does not end")
    return bytes(body)
