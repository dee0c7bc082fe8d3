"""
Empty the outbox.

An attempt first moves its event's `due_at` past the attempt's own end. That keeps other processes off it,
and if this one dies, the event simply falls due again.
"""

import logging
import threading
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from app.access.keys import has_valid_key
from app.platform.database import UNAVAILABLE, Database, Query, Record, now
from app.platform.logs import facts
from app.platform.settings import Settings
from app.platform.tables import deliveries, webhooks
from app.resources.webhooks.sending import Outcome, send

_LONGEST_BACKOFF_SECONDS = 3600
_MOST_ATTEMPTS = 180  # which take a week

log = logging.getLogger(__name__)


class Dispatcher:
    """A thread for each webhook that has events due, so that a slow receiver delays only itself."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._threads: dict[str, threading.Thread] = {}

    def dispatch(self) -> None:
        self._threads = {webhook: thread for webhook, thread in self._threads.items() if thread.is_alive()}
        with self._db.read() as connection:
            due = set(connection.scalars(_due(sa.select(webhooks.c.uuid).distinct())))
        for webhook in due - self._threads.keys():
            thread = threading.Thread(target=self._deliver, args=[webhook], name="webhook", daemon=True)
            thread.start()
            self._threads[webhook] = thread

    def _deliver(self, webhook: str) -> None:
        with suppress(*UNAVAILABLE):
            while event := self._claim(webhook):
                self._settle(event, send(event.url, event.secret, event.message, event.body, self._settings))

    def _claim(self, webhook: str) -> Record | None:
        query = _due(sa.select(deliveries, webhooks.c.uuid, webhooks.c.url, webhooks.c.secret))
        query = query.where(webhooks.c.uuid == webhook).order_by(deliveries.c.due_at, deliveries.c.id)
        with self._db.write(("webhook", webhook)) as connection:
            if event := connection.execute(query.limit(1)).first():
                _postpone(connection, event, self._settings.webhook_timeout_seconds + _backoff(event))
            return event

    def _settle(self, event: Record, outcome: Outcome) -> None:
        is_last = outcome.is_gone or event.attempts + 1 >= _MOST_ATTEMPTS
        if outcome.error:
            message = "An event was given up" if is_last else "A delivery failed"
            log.warning(
                message, extra=facts(webhook=event.uuid, event=event.message, attempt=event.attempts + 1)
            )
        webhook = webhooks.update().filter_by(id=event.webhook_id)
        with self._db.write(("webhook", event.uuid)) as connection:
            connection.execute(webhook, {"last_error": outcome.error})
            if outcome.pause is not None:
                connection.execute(webhook, {"paused_until": _after(max(outcome.pause, _backoff(event)))})
            if outcome.is_gone:
                connection.execute(webhook, {"disabled": True})
                connection.execute(deliveries.delete().filter_by(webhook_id=event.webhook_id))
            elif outcome.error and not is_last:
                _postpone(connection, event, _backoff(event))
            else:
                connection.execute(deliveries.delete().filter_by(id=event.id))


def _due(query: Query) -> Query:
    """Limit a query to the events that may be sent now."""
    return query.select_from(deliveries.join(webhooks)).where(
        deliveries.c.due_at <= now(),
        sa.or_(webhooks.c.paused_until.is_(None), webhooks.c.paused_until <= now()),
        ~webhooks.c.disabled,
        has_valid_key(webhooks.c.owner),
    )


def _backoff(event: Record) -> float:
    """The seconds until the next attempt, which double each time."""
    return float(min(2**event.attempts, _LONGEST_BACKOFF_SECONDS))


def _postpone(connection: sa.Connection, event: Record, seconds: float) -> None:
    values = {"attempts": event.attempts + 1, "due_at": _after(seconds)}
    connection.execute(deliveries.update().filter_by(id=event.id), values)


def _after(seconds: float) -> datetime:
    return now() + timedelta(seconds=seconds)
