"""For a process that has yet to load the library: a second core starts on the source meanwhile."""

from contextlib import AbstractContextManager, nullcontext

from odvs.settings import load_settings
from odvs.sources.csv.prefetch import parsing_ahead
from odvs.sources.locations.local import local_path

_SUFFIXES = (".csv", ".tsv")
_MIN_BYTES = 16 << 20
_MAX_BYTES = 256 << 20


def head_start(source: str) -> AbstractContextManager[None]:
    """Around an ingest. It changes no result."""
    try:
        path = local_path(source).absolute()
        worth_it = path.suffix.lower() in _SUFFIXES and path.stat().st_size >= _MIN_BYTES
    except (OSError, ValueError):
        worth_it = False
    if not worth_it:
        return nullcontext()
    return parsing_ahead(path, min(load_settings().memory_limit // 4, _MAX_BYTES))
