"""Receipts: the stored answers of writes that had an `Idempotency-Key`.

A receipt names the subjects that its answer describes, such as "task clinic" or "source zurich@2", so that
it goes when one of them is deleted.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from app.access.caller import IdempotencyKey
from app.platform.database import Record, now
from app.platform.tables import receipt_subjects, receipts

_KEY = sa.tuple_(receipts.c.owner, receipts.c.key)


def find_receipt(connection: sa.Connection, owner: str, attempt: IdempotencyKey) -> Record | None:
    query = receipts.select().filter_by(owner=owner, key=attempt.key)
    return connection.execute(query.where(receipts.c.expires_at > now())).first()


def store_receipt(
    connection: sa.Connection, owner: str, attempt: IdempotencyKey, result: Any, subjects: Sequence[str]
) -> None:
    key = {"owner": owner, "key": attempt.key}
    # The expired ones go: this key's for certain, and the others unless another write is at them.
    connection.execute(receipts.delete().filter_by(**key))
    expired = sa.select(*_KEY.clauses).where(receipts.c.expires_at <= now()).with_for_update(skip_locked=True)
    connection.execute(receipts.delete().where(_KEY.in_(expired)))
    expires_at = now() + timedelta(seconds=attempt.seconds)
    connection.execute(
        receipts.insert(), key | {"request": attempt.request, "result": result, "expires_at": expires_at}
    )
    if subjects:
        connection.execute(receipt_subjects.insert(), [key | {"subject": subject} for subject in subjects])


def purge_receipts(connection: sa.Connection, subject: str) -> None:
    connection.execute(receipts.delete().where(_describes(subject)))


def rewrite_receipts(connection: sa.Connection, subject: str, result: Any) -> None:
    """Replace the answers, for a subject that lives on. Its writes still happen only once."""
    connection.execute(receipts.update().where(_describes(subject)), {"result": result})


def _describes(subject: str) -> sa.ColumnElement[bool]:
    return _KEY.in_(sa.select(receipt_subjects.c.owner, receipt_subjects.c.key).filter_by(subject=subject))
