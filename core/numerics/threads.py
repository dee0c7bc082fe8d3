"""One budget of threads for the process, shared by every compiled loop and matrix product."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_budget = usable_cores()
_this_thread = threading.local()
_pool_in_use = threading.Lock()


def limit_threads(count: int) -> None:
    """Use at most `count` threads. BLAS is limited to one, since its own spin while they wait for a core."""
    import scipy.linalg  # noqa: F401  (loads the second BLAS, so that the limit reaches it)

    global _budget
    _budget = max(1, count)
    threadpool_limits(1)


def thread_budget() -> int:
    """Return how many threads the caller may use: one, if it is itself working on a `spread`."""
    return 1 if getattr(_this_thread, "is_spread", False) else _budget


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, "core")


def spread(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map a function over the items in parallel. This is only faster if the function releases the GIL.

    The caller works too, so a short map does not wait for other threads to wake. If another caller is using
    the pool, it works alone, so that a small prediction never has to queue.
    """
    items = list(items)
    if len(items) < 2 or thread_budget() == 1 or not _pool_in_use.acquire(blocking=False):
        return [function(item) for item in items]
    results: list[Future[Result]] = [Future() for _ in items]
    waiting = iter(list(zip(items, results, strict=True)))

    def work() -> None:
        _this_thread.is_spread = True
        for item, result in waiting:
            try:
                result.set_result(function(item))
            except Exception as error:
                result.set_exception(error)

    try:
        for _ in range(min(_budget, len(items)) - 1):
            _pool(_budget - 1).submit(work)
        work()
        return [result.result() for result in results]
    finally:
        _this_thread.is_spread = False
        _pool_in_use.release()


def meanwhile(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start a function on another thread, if the budget has one. Call the returned value for its result."""
    return function if thread_budget() == 1 else ThreadPoolExecutor(1, "core").submit(function).result


def chunks(count: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` that cover range(count)."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
