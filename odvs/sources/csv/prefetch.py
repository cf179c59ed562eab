"""Parsing the start of a CSV file in the background, before it is known how to read it.

The guess is used only if the reader arrives at the same layout of the unchanged file.
"""

import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.progress import Advance
from odvs.sources.csv import blocks
from odvs.sources.csv.blocks import read_blocks
from odvs.sources.csv.delimiters import find_delimiter
from odvs.sources.csv.layout import Layout, find_layout, read_head
from odvs.sources.options import ReadOptions

# The parser needs the GIL briefly and often, and an import never lets go of it by itself.
_SWITCH_SECONDS = 0.0002


class _Ahead:
    def __init__(self, path: Path, most_bytes: int) -> None:
        self._stopped = False
        self._read: tuple[Layout, tuple[int, ...]] | None = None
        self._parsed: deque[pa.RecordBatch] = deque()
        self._rest: Iterator[pa.RecordBatch] = iter(())
        self._steps: deque[float] = deque()
        self.short: list[Indices] = []
        self._thread = threading.Thread(target=self._parse, args=(path, most_bytes))
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._thread.join()

    def has_read(self, layout: Layout) -> bool:
        return self._read == (layout, _stamp(layout.path))

    def blocks(self, advance: Advance) -> Iterator[pa.RecordBatch]:
        while self._parsed:
            yield self._parsed.popleft()
        for block in self._rest:
            while self._steps:
                advance(self._steps.popleft())
            yield block

    def _parse(self, path: Path, most_bytes: int) -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        # The reader meets any fault again, and reports it.
        with suppress(Exception):
            stamp, options = _stamp(path), ReadOptions()
            delimiter = find_delimiter(read_head(path, 0), path.name, options)
            layout, _ = find_layout(path, delimiter, options)
            self._rest = read_blocks(layout, self._steps.append, self.short)
            for block in self._rest:
                self._parsed.append(block)
                most_bytes -= block.nbytes
                if self._stopped or most_bytes < 0:
                    break
            self._read = layout, stamp
        sys.setswitchinterval(usual)


_ahead: ContextVar[list[_Ahead]] = ContextVar("ahead")


@contextmanager
def parsing_ahead(path: Path, most_bytes: int) -> Iterator[None]:
    token = _ahead.set(waiting := [_Ahead(path, most_bytes)])
    try:
        yield
    finally:
        _ahead.reset(token)
        for ahead in waiting:
            ahead.stop()


def blocks_of(layout: Layout, advance: Advance) -> tuple[Iterator[pa.RecordBatch], list[Indices]]:
    """`read_blocks`, going on from where `parsing_ahead` has come to if that guessed right."""
    # What is as short as a header must not use the guess up.
    if (waiting := _ahead.get(None)) and layout.stop - layout.start > blocks.BLOCK_BYTES:
        (ahead := waiting.pop()).stop()
        if ahead.has_read(layout):
            return ahead.blocks(advance), ahead.short
    short: list[Indices] = []
    return read_blocks(layout, advance, short), short


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
