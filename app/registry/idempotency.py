"""
Idempotency keys.

Writes that are safe to send again. A write with an `Idempotency-Key` leaves a receipt in its own
transaction, so whatever dies, there is either the change with its receipt or neither.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.errors import Conflict, Refusal
from app.platform.locks import lock_too
from app.registry.receipts import find_receipt, store_receipt
from app.registry.service import Service
from core.errors import InputError

Write = TypeVar("Write", bound=Callable[..., Any])
Result = TypeVar("Result")


def idempotent(write: Write) -> Write:
    """For a function of `(service, caller, ...)` that calls `remember`. A repeat returns what was stored."""

    @wraps(write)
    def once(service: Service, caller: Caller, *args: Any, **kwargs: Any) -> Any:
        if caller.attempt is None:
            return write(service, caller, *args, **kwargs)
        with service.db.read() as connection:
            receipt = find_receipt(connection, caller.name, caller.attempt)
        if receipt is None:
            try:
                return write(service, caller, *args, **kwargs)
            except (Refusal, InputError):
                # A twin of this request may have got in first.
                with service.db.read() as connection:
                    receipt = find_receipt(connection, caller.name, caller.attempt)
                if receipt is None:
                    raise
        if receipt.request != caller.attempt.request:
            raise InputError("This Idempotency-Key was used for another request. Give each its own.")
        return receipt.result

    return cast(Write, once)


def remember(connection: sa.Connection, caller: Caller, result: Result, *subjects: str) -> Result:
    """
    Call it inside the write. `result` is stored, so it must quote no source's rows. If it has more than
    names, give the `subjects` that it describes.
    """
    if attempt := caller.attempt:
        lock_too(connection, ("receipt", f"{caller.name} {attempt.key}"))
        if find_receipt(connection, caller.name, attempt):
            raise Conflict("Another request with this Idempotency-Key got in first.")
        store_receipt(connection, caller.name, attempt, result, subjects)
    return result
