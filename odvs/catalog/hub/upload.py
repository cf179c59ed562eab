"""Sending a built repository to the Hub.

huggingface_hub sends telemetry unless a setting of the whole process forbids it. That setting
belongs to the program that imports ODVS, so the library runs in a child process.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx

from odvs.catalog.hub.features import SHARDS
from odvs.errors import InputError, StorageError
from odvs.io.retry import TransientError
from odvs.sources.locations.http_client import retry_after_seconds
from odvs.sources.locations.hub.fetch import hub_endpoint, not_the_hub
from odvs.sources.locations.transfer import retry_transfer
from odvs.sources.locations.uris import public_uri

_PROGRAM = Path(__file__).with_name("upload_process.py")
_AGAIN = "Run the command again."


def upload(folder: Path, files: Sequence[str], repository: str, message: str, public: bool) -> str:
    """Upload the files in one commit, which also removes earlier shards, and return its URL."""
    arguments = {
        "folder": str(folder),
        "files": list(files),
        "replaced": SHARDS,
        "repository": repository,
        "message": message,
        "public": public,
    }
    shown = f"hf_hub://{repository}"
    return retry_transfer(lambda: _commit_url(_run_upload(arguments), shown), shown, "updated")


def _run_upload(arguments: dict[str, object]) -> list[Any]:
    """Run the upload's process, and return the outcome that it prints."""
    child = subprocess.run(
        [sys.executable, "-P", _PROGRAM],
        input=json.dumps(arguments).encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"HF_ENDPOINT": hub_endpoint(), "HF_HUB_DISABLE_TELEMETRY": "1"},
    )
    if child.returncode or not child.stdout:
        return ["broke off", f"exit status {child.returncode}"]
    return json.loads(child.stdout.splitlines()[-1])


def _commit_url(outcome: list[Any], shown: str) -> str:
    """Return the URL of an upload that succeeded, or raise the error of one that failed."""
    failed = f"{shown} was not updated"
    match outcome:
        case ["committed", url]:
            return public_uri(url)
        case ["invalid name", reason]:
            raise InputError(f"{shown} is not a valid name: {reason}")
        case ["invalid metadata", reason]:
            raise InputError(f"{failed}. {reason}", "Correct the licence or the tags.")
        case ["offline"]:
            raise StorageError(f"{failed}: the library is offline.", "Unset HF_HUB_OFFLINE.")
        case ["status", 429, headers]:
            # The Hub did nothing, so it is safe to ask again.
            wait = retry_after_seconds(429, httpx.Headers(headers, encoding="utf-8"))
            raise TransientError("the Hub's rate limit is reached", wait)
        case ["status", 401 | 403 | 404 as status, _]:
            raise InputError(
                f"{failed}: the Hub refused it with HTTP status {status}.",
                "Set HF_TOKEN to a token that may write there.",
            )
        case ["status", status, _]:
            raise StorageError(f"The Hub answered with HTTP status {status}.", _AGAIN)
        case ["broke off", reason]:
            server = public_uri(hub_endpoint())
            raise StorageError(f"The upload to {server} broke off ({reason}).", _AGAIN)
    raise not_the_hub()
