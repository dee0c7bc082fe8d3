"""The shared state of an API process."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool

from app.access.keyring import Keyring, RateLimit
from app.platform.database import Database
from app.platform.queue import Queue
from app.platform.settings import Settings
from app.registry.model_loader import ModelLoader
from app.registry.source_loader import SourceLoader

Result = TypeVar("Result")

_EDIT_THREADS = 8  # of the 40 that all requests share


class Service:
    """An API process's settings, database, queue and caches, which every handler takes."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.keyring = Keyring(db)
        self.rate = RateLimit(settings.max_requests_per_second)
        self.queue = Queue(db)
        self.edits = EditQueues()
        self.sources = SourceLoader(settings.source_cache_bytes)
        self.models = ModelLoader(db, settings)


class EditQueues:
    """Edits of a task wait in the event loop, where they take no thread from reads or predictions."""

    def __init__(self) -> None:
        self._queues: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        self._threads = asyncio.Semaphore(_EDIT_THREADS)

    async def run(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Run the work in a thread, after all earlier work with the same key."""
        async with self._queues.setdefault(key, asyncio.Lock()), self._threads:
            return await run_in_threadpool(work)
