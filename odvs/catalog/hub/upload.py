"""Sending a built repository to the Hub."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, constants, errors
from huggingface_hub.utils import httpx as hub_httpx

from odvs.catalog.hub.features import SHARDS
from odvs.errors import InputError, StorageError
from odvs.io.retry import TransientError
from odvs.sources.locations.http import asked_wait
from odvs.sources.locations.hub.fetch import without_telemetry
from odvs.sources.locations.transfer import retry_transfer
from odvs.sources.locations.uris import public_uri


def upload(folder: Path, files: Sequence[str], repository: str, message: str, public: bool) -> str:
    """One commit, which also removes the shards of an earlier one. Returns its URL."""
    attempt = partial(_commit, folder, files, repository, message, public)
    return retry_transfer(attempt, f"hf_hub://{repository}", "updated")


def _commit(folder: Path, files: Sequence[str], repository: str, message: str, public: bool) -> str:
    # The library reads this variable only when it is imported.
    endpoint = (os.environ.get("HF_ENDPOINT") or constants.ENDPOINT).rstrip("/")
    hub, failed = HfApi(endpoint, library_name="odvs"), f"hf_hub://{repository} was not updated"
    try:
        with without_telemetry():
            hub.create_repo(repository, repo_type="dataset", private=not public, exist_ok=True)
            there = hub.list_repo_files(repository, repo_type="dataset")
            stale = [name for name in there if fnmatchcase(name, SHARDS) and name not in files]
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                *map(CommitOperationDelete, stale),
                *(CommitOperationAdd(name, folder / name) for name in files),
            ]
            made = hub.create_commit(
                repository, operations, commit_message=message, repo_type="dataset"
            )
    except errors.HFValidationError as error:
        raise InputError(f"hf_hub://{repository} is not a valid name: {error}") from None
    except errors.OfflineModeIsEnabled:
        raise StorageError(f"{failed}: the library is offline.", "Unset HF_HUB_OFFLINE.") from None
    except errors.HfHubHTTPError as error:
        # The library's own message may quote a signed URL.
        status = error.response.status_code
        if status == 429:
            # The Hub did nothing, so it is safe to ask again.
            wait = asked_wait(status, error.response.headers)
            raise TransientError("the Hub's rate limit is reached", wait) from None
        if status in (401, 403, 404):
            raise InputError(
                f"{failed}: the Hub refused it with HTTP status {status}.",
                "Set HF_TOKEN to a token that may write there.",
            ) from None
        raise StorageError(
            f"The Hub answered with HTTP status {status}.", "Run the command again."
        ) from None
    except (hub_httpx.HTTPError, RuntimeError, ConnectionError) as error:
        raise StorageError(
            f"The upload to {public_uri(endpoint)} broke off ({type(error).__name__}).",
            "Run the command again.",
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        if str(error).startswith("Invalid metadata"):
            raise InputError(f"{failed}. {error}", "Correct the licence or the tags.") from None
        raise StorageError(
            f"{public_uri(endpoint)} does not answer as the Hub does.",
            "Check HF_ENDPOINT and any proxy.",
        ) from None
    return public_uri(made.commit_url)
