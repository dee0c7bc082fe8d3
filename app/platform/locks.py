"""
Write locks.

A write names its scopes, which are the things that it changes, and runs concurrently with writes that share
none of them. A write with no scopes runs alone, as does every write on SQLite.

To avoid deadlocks, locks are always taken in this order: the scopes, rows of `sources`, rows of `jobs`, an
owner's chunks, the receipt, and the change counter.
"""

import hashlib
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal
from weakref import WeakValueDictionary

import sqlalchemy as sa

Scope = tuple[
    Literal["source", "task", "model", "job", "queue", "webhook", "workers", "chunks", "receipt"], str
]
"""A kind and a name, or a reference. A name stands for all its versions, and for their aliases, sharing,
policy and new jobs."""

_EVERYTHING = int.from_bytes(b"treegrft")
_MAX_SCOPES = 200  # PostgreSQL has room for some thousands of locks in all
_MAX_WRITERS = 8  # of a process's 20 connections
# A process that freezes or is cut off during a write must not block the others for good.
_TIMEOUT = "set_config('idle_in_transaction_session_timeout', '30s', true)"


class WriteLocks:
    """A process's threads queue here first, so that those which wait hold no connection."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._queues: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()
        self._finding = threading.Lock()
        self._writers = threading.Semaphore(_MAX_WRITERS)

    @contextmanager
    def transaction(self, scopes: Collection[Scope]) -> Iterator[sa.Connection]:
        is_sqlite = self._engine.dialect.name == "sqlite"
        alone = is_sqlite or not 0 < len(scopes) <= _MAX_SCOPES
        keys = [_EVERYTHING] if alone else sorted(set(map(_key, scopes)))
        with self._finding:
            queues = [self._queues.setdefault(key, threading.Lock()) for key in keys]
        with ExitStack() as stack:
            for queue in queues:
                stack.enter_context(queue)
            stack.enter_context(self._writers)
            connection = stack.enter_context(self._engine.begin())
            locks = [_TIMEOUT] if alone else [_TIMEOUT, f"pg_advisory_xact_lock_shared({_EVERYTHING})"]
            locks += [f"pg_advisory_xact_lock({key})" for key in keys]
            connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT {', '.join(locks)}")
            yield connection


def lock_too(connection: sa.Connection, scope: Scope) -> None:
    """Lock one more scope, inside a write."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_key(scope)})")


def _key(scope: Scope) -> int:
    kind, name = scope
    return int.from_bytes(hashlib.sha256(f"{kind} {name.partition('@')[0]}".encode()).digest()[:7])
