"""
Idempotency keys, which make a write safe to retry.

A write with an `Idempotency-Key` stores its response, a receipt, in its own transaction. So after a crash
there is either the change with its receipt, or neither. A receipt lists the subjects that it describes, such
as "task clinic" or "source zurich@2", so that it can be deleted along with them.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.database import Record, lock_too, now
from app.platform.errors import Conflict, Refusal
from app.platform.tables import receipt_subjects, receipts
from core.errors import InputError

Write = TypeVar("Write", bound=Callable[..., Any])
Result = TypeVar("Result")

_KEY = sa.tuple_(receipts.c.owner, receipts.c.key)


def idempotent(write: Write) -> Write:
    """For a function of `(service, caller, ...)` that calls `remember`. A repeat returns what was stored."""

    @wraps(write)
    def once(service: Any, caller: Caller, *args: Any, **kwargs: Any) -> Any:
        if (idempotency := caller.idempotency) is None:
            return write(service, caller, *args, **kwargs)
        with service.db.read() as connection:
            receipt = _find(connection, caller.name, idempotency.key)
        if receipt is None:
            try:
                return write(service, caller, *args, **kwargs)
            except (Refusal, InputError):  # A concurrent copy of this request may have finished first.
                with service.db.read() as connection:
                    if (receipt := _find(connection, caller.name, idempotency.key)) is None:
                        raise
        if receipt.request != idempotency.request:
            raise InputError("This Idempotency-Key was used for another request. Use a new key for each one.")
        return receipt.result

    return cast(Write, once)


def remember(connection: sa.Connection, caller: Caller, result: Result, *subjects: str) -> Result:
    """
    Store the receipt, inside the write's transaction. `result` must not quote a source's rows. If it holds
    more than names, list the `subjects` that it describes.
    """
    if idempotency := caller.idempotency:
        lock_too(connection, ("receipt", f"{caller.name} {idempotency.key}"))
        if _find(connection, caller.name, idempotency.key):
            raise Conflict("Another request with this Idempotency-Key finished first.")
        # Delete expired receipts: this key's, and any other that no concurrent write is deleting.
        key = {"owner": caller.name, "key": idempotency.key}
        connection.execute(receipts.delete().filter_by(**key))
        expired = sa.select(*_KEY.clauses).where(receipts.c.expires_at <= now())
        connection.execute(receipts.delete().where(_KEY.in_(expired.with_for_update(skip_locked=True))))
        expiry = now() + timedelta(seconds=idempotency.seconds)
        row = key | {"request": idempotency.request, "result": result, "expires_at": expiry}
        connection.execute(receipts.insert(), row)
        if subjects:
            connection.execute(receipt_subjects.insert(), [key | {"subject": one} for one in subjects])
    return result


def purge_receipts(connection: sa.Connection, subject: str) -> None:
    connection.execute(receipts.delete().where(_describes(subject)))


def rewrite_receipts(connection: sa.Connection, subject: str, result: Any) -> None:
    """Replace the stored responses about a subject that still exists. Its writes still happen only once."""
    connection.execute(receipts.update().where(_describes(subject)), {"result": result})


def _find(connection: sa.Connection, owner: str, key: str) -> Record | None:
    query = receipts.select().filter_by(owner=owner, key=key).where(receipts.c.expires_at > now())
    return connection.execute(query).first()


def _describes(subject: str) -> sa.ColumnElement[bool]:
    return _KEY.in_(sa.select(receipt_subjects.c.owner, receipt_subjects.c.key).filter_by(subject=subject))
