"""Judge envelopes in several processes, and give the verdicts back in order."""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from trustlayer.reader import Found

T = TypeVar("T")
Item = tuple[str, Found, int | None]  # a source, what is in it, and its position in the export

_BATCH_ITEMS = 200
_BATCH_BYTES = 1 << 20

_judge: Callable[..., Any]  # in a worker


def judged(judge: Callable[..., T], items: Iterable[Item], jobs: int) -> Iterator[T]:
    """Workers are forked, so they share the judge and all that it has learned."""
    if "fork" not in multiprocessing.get_all_start_methods():
        yield from (judge(*item) for item in items)
        return
    sys.stdout.flush()  # or each worker would write what is buffered again
    waiting: deque[Future[list[T]]] = deque()
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start, (judge,))
    try:
        for batch in _batches(items):
            waiting.append(pool.submit(_work, batch))
            if len(waiting) > 3 * jobs:  # so that memory does not grow with the input
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    except BrokenProcessPool:
        raise ChildProcessError("a worker process died; try again with fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item[1].data) if isinstance(item[1].data, bytes) else 0
        if len(batch) == _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _start(judge: Callable[..., Any]) -> None:
    global _judge
    _judge = judge
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent says so, once


def _work(batch: list[Item]) -> list[Any]:
    return [_judge(*item) for item in batch]
