"""Running block-sized work on every core. Arrow, NumPy and DuckDB release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a block or two, so more of them would outgrow a small memory limit.
_MAX_WORKERS = 8


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order, never more than a few items ahead of the caller."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    workers = min(pa.cpu_count(), _MAX_WORKERS)
    # There is a thread to spare, because otherwise three long items on two cores would take as long
    # as four.
    pool = ThreadPoolExecutor(workers + 1)
    running: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            running.append(pool.submit(work, item))
            if len(running) > workers + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
