"""Identify callers by their keys, and limit their rates. A known key costs one hash and no query."""

from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from app.access.caller import LOCAL, Caller
from app.access.keys import PREFIX, digest
from app.platform.database import UNAVAILABLE, Database, generation_of
from app.platform.tables import keys

_LOOKUPS_PER_SECOND = 20


class RateLimit:
    """A token bucket for each name, which holds one second's worth. Use it only in the event loop."""

    def __init__(self, per_second: int) -> None:
        self.per_second = per_second
        self._buckets: dict[str | None, tuple[float, float]] = {}

    def admits(self, name: str | None = None) -> bool:
        moment, rate = monotonic(), self.per_second
        tokens, then = self._buckets.get(name) or (rate, moment)
        tokens = min(tokens + (moment - then) * rate, rate)
        admitted = tokens >= 1
        self._buckets[name] = tokens - admitted, moment
        return admitted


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
        """Return whether no key is needed. Once a service has had a key, that never becomes true again."""
        return self._known.is_open and (await self._current()).is_open

    async def identify(self, key: bytes) -> Caller | None:
        known, hashed = await self._current(), key and digest(key)
        if key.startswith(PREFIX.encode()) and hashed not in known.callers and self._lookups.admits():
            # It may have been created a moment ago.
            await run_in_threadpool(self._db.refresh)
            known = await self._current()
        return LOCAL if known.is_open else known.callers.get(hashed)

    def sweep(self, connection: sa.Connection) -> None:
        """Read the keys again."""
        stored = connection.execute(keys.select()).all()
        callers = {key.digest: Caller(key.owner, key.role, key.id) for key in stored if not key.revoked_at}
        known = _Known(generation_of(connection), not stored, callers)
        self._known = max(known, self._known, key=lambda one: one.generation)

    async def _current(self) -> _Known:
        """While the database is unreachable, use the keys that were last read."""
        if self._known.generation != self._db.generation:
            with suppress(*UNAVAILABLE):
                await run_in_threadpool(self._refresh)
        return self._known

    def _refresh(self) -> None:
        with self._db.read() as connection:
            self.sweep(connection)
