"""The program that uploads a folder with huggingface_hub, in a process of its own.

It reads the arguments of `commit_files` as JSON from standard input, and prints the outcome as one
line of JSON. It imports nothing of ODVS, so that it starts quickly.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, errors


def commit_files(
    folder: str, files: Sequence[str], replaced: str, repository: str, message: str, public: bool
) -> str:
    """Commit the files, delete any others that match the glob `replaced`, and return the URL."""
    hub = HfApi(library_name="odvs")
    hub.create_repo(repository, repo_type="dataset", private=not public, exist_ok=True)
    there = hub.list_repo_files(repository, repo_type="dataset")
    stale = [name for name in there if fnmatchcase(name, replaced) and name not in files]
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *map(CommitOperationDelete, stale),
        *(CommitOperationAdd(name, Path(folder, name)) for name in files),
    ]
    made = hub.create_commit(repository, operations, commit_message=message, repo_type="dataset")
    return made.commit_url


def _outcome(arguments: dict[str, Any]) -> list[object]:
    """Make the commit, and return the kind of its outcome, followed by the details."""
    try:
        return ["committed", commit_files(**arguments)]
    except errors.HFValidationError as error:
        return ["invalid name", str(error)]
    except errors.OfflineModeIsEnabled:
        return ["offline"]
    except errors.HfHubHTTPError as error:
        # The library's own message may quote a signed URL.
        return ["status", error.response.status_code, dict(error.response.headers)]
    except (ValueError, KeyError, TypeError) as error:
        if str(error).startswith("Invalid metadata"):
            return ["invalid metadata", str(error)]
        return ["not the Hub"]
    # Each major release of the library has another HTTP client, with errors of its own.
    except Exception as error:
        return ["broke off", type(error).__name__]


if __name__ == "__main__":
    # Ctrl-C reaches the parent too, which reports it.
    with suppress(KeyboardInterrupt):
        print(json.dumps(_outcome(json.load(sys.stdin))))
