"""An API process's cache of the keys. A valid key costs a hash and no query."""

from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from app.access.caller import LOCAL, Caller
from app.access.keys import PREFIX, callers_by_digest, digest, has_keys
from app.access.rate_limit import RateLimit
from app.platform.database import UNAVAILABLE, Database, generation_of

_LOOKUPS_PER_SECOND = 20


class _Known(NamedTuple):
    """The keys at one generation of the database."""

    generation: int
    is_open: bool
    callers: dict[bytes, Caller]


class Keyring:
    """A cache of the keys, which is read again whenever the database has changed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lookups = RateLimit(_LOOKUPS_PER_SECOND)
        self._known = _Known(-1, False, {})
        self._refresh()

    async def is_open(self) -> bool:
        """A service that has had a key never reopens, so that answer needs no second look."""
        return self._known.is_open and (await self._current()).is_open

    async def identify(self, key: bytes) -> Caller | None:
        known, hashed = await self._current(), digest(key)
        if hashed not in known.callers and key.startswith(PREFIX.encode()) and self._lookups.admits():
            # It may have been created a moment ago.
            await run_in_threadpool(self._db.refresh)
            known = await self._current()
        return LOCAL if known.is_open else known.callers.get(hashed)

    def sweep(self, connection: sa.Connection) -> None:
        """Read the keys again."""
        known = _Known(generation_of(connection), not has_keys(connection), callers_by_digest(connection))
        self._known = max(known, self._known, key=lambda one: one.generation)

    async def _current(self) -> _Known:
        """While the database is away, the keys are those that were last read."""
        if self._known.generation != self._db.generation:
            with suppress(*UNAVAILABLE):
                await run_in_threadpool(self._refresh)
        return self._known

    def _refresh(self) -> None:
        with self._db.read() as connection:
            self.sweep(connection)
