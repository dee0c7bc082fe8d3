"""Queue work in the event loop, where waiting takes no thread from reads, probes or predictions."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

Result = TypeVar("Result")

_MOST_THREADS = 8  # of the 40 that all requests share


class Turns:
    """A queue for each key, within one process."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._threads = asyncio.Semaphore(_MOST_THREADS)

    async def run(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Do the work in a thread, once all that came earlier under this key is done."""
        async with self._queues.setdefault(key, asyncio.Lock()), self._threads:
            return await run_in_threadpool(work)
