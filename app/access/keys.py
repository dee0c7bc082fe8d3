"""Bearer keys: create and revoke them, and identify callers by them.

Only a digest is stored. A revoked key keeps its record, so the service stays closed.
"""

import hashlib
import secrets
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from app.access import audit
from app.access.caller import LOCAL, OPERATOR, Caller, Role
from app.platform.database import UNAVAILABLE, Database, announce_change, generation_of, now
from app.platform.errors import NotFound
from app.platform.tables import keys

_PREFIX = "tg_"
_LOOKUPS_PER_SECOND = 20  # of unknown keys


def _digest(key: bytes) -> bytes:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).digest()


def create_key(connection: sa.Connection, owner: str, role: Role) -> str:
    public = secrets.token_hex(6)
    key = f"{_PREFIX}{public}_{secrets.token_hex(32)}"
    row = {"id": public, "owner": owner, "role": role, "digest": _digest(key.encode()), "created_at": now()}
    connection.execute(keys.insert(), row)
    audit.record(connection, OPERATOR, "create", "key", public, owner=owner, role=role)
    announce_change(connection)
    return key


def id_of(key: str) -> str:
    """Return the public part of a key. Given an id, return it unchanged."""
    return key.removeprefix(_PREFIX).partition("_")[0]


def revoke_keys(connection: sa.Connection, which: str) -> list[str]:
    """Revoke a key, given the key or its id, or all the keys of an owner. Return their ids."""
    meant = sa.or_(keys.c.id == id_of(which), keys.c.owner == which)
    found = connection.execute(keys.select().where(meant).order_by(keys.c.created_at)).all()
    if not found:
        raise NotFound("No key has that id or owner. See `treegraft keys list`.")
    for key in found:
        if key.revoked_at is None:
            connection.execute(keys.update().where(keys.c.id == key.id), {"revoked_at": now()})
            audit.record(connection, OPERATOR, "revoke", "key", key.id, owner=key.owner, role=key.role)
    announce_change(connection)
    return [key.id for key in found]


def list_keys(connection: sa.Connection) -> list[dict[str, Any]]:
    query = sa.select(keys.c.id, keys.c.owner, keys.c.role, keys.c.created_at, keys.c.revoked_at)
    found = connection.execute(query.order_by(keys.c.created_at)).mappings()
    return [{str(name): value for name, value in key.items()} for key in found]  # orjson needs plain keys.


def has_keys(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(keys.c.id).limit(1)) is not None


def has_valid_key(owner: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Whether anyone can still act for this owner. Otherwise its policies and webhooks are suspended."""
    acts_for = sa.or_(keys.c.owner == owner, sa.and_(owner == LOCAL.name, keys.c.role == "admin"))
    return sa.or_(~sa.exists().select_from(keys), sa.exists().where(keys.c.revoked_at.is_(None), acts_for))


def caller_for(connection: sa.Connection, owner: str) -> Caller:
    """Return the caller for an owner's background work. It is an admin only while the owner is one."""
    query = sa.select(keys.c.id).filter_by(owner=owner, role="admin", revoked_at=None)
    return Caller(owner, "admin" if owner == LOCAL.name or connection.scalar(query) else "train")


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
    """A cache of the keys, which is read again when the database changes. A known key costs no query."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lookups = RateLimit(_LOOKUPS_PER_SECOND)
        self._known = _Known(-1, False, {})
        self._refresh()

    async def is_open(self) -> bool:
        """Return whether no key is needed. Once a service has had a key, that never becomes true again."""
        return self._known.is_open and (await self._current()).is_open

    async def identify(self, key: bytes) -> Caller | None:
        known, hashed = await self._current(), _digest(key) if key else b""
        if key.startswith(_PREFIX.encode()) and hashed not in known.callers and self._lookups.admits():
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
