"""Files that a user uploads. An upload's name is a label, and never a place to read from."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from odvs.errors import storage_errors
from odvs.settings import Settings

# File systems take 255 bytes. The end is kept, since it tells the format.
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Upload:
    """An uploaded file that serves as a source. A commit records `name`, and nothing of `path`."""

    name: str
    path: Path


def upload_name(given: str) -> str:
    """Make an uploaded file's name safe: short, and without folders or control characters."""
    last = "".join(filter(str.isprintable, re.split(r"[/\\]", given)[-1])).strip()
    name = last.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return name if name.strip(".") else "upload"


@contextmanager
def received(settings: Settings, name: str, content: IO[bytes]) -> Iterator[Upload]:
    """Save an uploaded file in a folder that only this user can open, until the block ends."""
    with private_folder(settings) as folder:
        path = folder / upload_name(name)
        with storage_errors(), path.open("xb") as file:
            shutil.copyfileobj(content, file)
        yield Upload(path.name, path)


@contextmanager
def private_folder(settings: Settings) -> Iterator[Path]:
    """Yield a temporary folder in the ODVS home that only this user can open."""
    settings.make_home()
    parent = settings.home / "cache" / "scratch"
    with storage_errors():
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="transfer-", dir=parent)
    with folder as name:
        yield Path(name)
