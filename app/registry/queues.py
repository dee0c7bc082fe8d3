"""Queues in which requests wait on the event loop, where they take no thread from reads or predictions."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

Result = TypeVar("Result")

_THREADS = 8  # of the 40 that all requests share


class Queues:
    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._threads = asyncio.Semaphore(_THREADS)

    async def run(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Run the work in a thread, after all earlier work with the same key."""
        async with self._queues.setdefault(key, asyncio.Lock()), self._threads:
            return await run_in_threadpool(work)
