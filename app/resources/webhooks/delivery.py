"""
Deliver the events in the outbox, signed as https://www.standardwebhooks.com specifies.

An attempt first moves its event's `due_at` past the attempt's own deadline. That keeps other processes from
sending it too, and if this process dies, the event simply becomes due again.
"""

import asyncio
import base64
import hmac
import logging
import secrets
import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple

import httpx
import sqlalchemy as sa

from app.access.keys import has_valid_key
from app.platform.database import UNAVAILABLE, Database, Query, Record, now
from app.platform.logs import facts
from app.platform.settings import Settings
from app.platform.tables import deliveries, webhooks
from core.errors import InputError

_SECRET_PREFIX = "whsec_"
_PORTS = {"http": 80, "https": 443}
_OVERLOADED = (429, 502, 504)  # Standard Webhooks says to throttle on these
_MAX_PAUSE = 86_400.0  # seconds, so that one wrong header cannot silence a webhook for good
_MAX_BACKOFF_SECONDS = 3600
_MAX_ATTEMPTS = 180  # which take a week

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """How an attempt ended."""

    error: str | None = None
    pause: float | None = None  # Send this receiver nothing for at least this many seconds.
    is_gone: bool = False  # The receiver wants no more events.


class Dispatcher:
    """Runs a thread for each webhook that has events due, so that a slow receiver delays only itself."""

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
        is_last = outcome.is_gone or event.attempts + 1 >= _MAX_ATTEMPTS
        if outcome.error:
            details = facts(webhook=event.uuid, event=event.message, attempt=event.attempts + 1)
            log.warning("An event was given up" if is_last else "A delivery failed", extra=details)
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
    """Return the seconds until the next attempt, which double each time."""
    return float(min(2**event.attempts, _MAX_BACKOFF_SECONDS))


def _postpone(connection: sa.Connection, event: Record, seconds: float) -> None:
    values = {"attempts": event.attempts + 1, "due_at": _after(seconds)}
    connection.execute(deliveries.update().filter_by(id=event.id), values)


def _after(seconds: float) -> datetime:
    return now() + timedelta(seconds=seconds)


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def allowed_url(text: str, settings: Settings) -> httpx.URL:
    """httpx both parses and calls the URL, so the host that is checked is the host that is called."""
    try:
        url = httpx.URL(text)
        host = url.raw_host.decode()
        port = _PORTS.get(url.scheme, 0) if url.port is None else url.port
        is_valid = url.scheme in _PORTS and url.host and not url.userinfo and 0 < port < 2**16
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError("The 'url' must be an http or https address, with no user name or password.")
    bracketed = f"[{host}]" if ":" in host else host
    listed = {entry.lower() for entry in settings.webhook_hosts or ()}
    if listed.isdisjoint([bracketed, f"{bracketed}:{port}"]):
        raise InputError(f"The host {bracketed} is not listed in TREEGRAFT_WEBHOOK_HOSTS, for port {port}.")
    return url


def send(address: str, secret: str, message: str, body: bytes, settings: Settings) -> Outcome:
    """Make one attempt. The URL is checked again, since the list of allowed hosts may have changed."""
    seconds = settings.webhook_timeout_seconds
    try:
        url = allowed_url(address, settings)
        return _outcome(asyncio.run(_post(url, _headers(secret, message, body), body, seconds)))
    except InputError as error:
        return Outcome(str(error))
    except TimeoutError:
        return Outcome(f"The receiver did not answer in {seconds:g} s (TREEGRAFT_WEBHOOK_TIMEOUT_SECONDS).")
    except (httpx.ConnectError, OSError) as error:
        return Outcome(f"No connection to the receiver: {error}")
    except httpx.HTTPError as error:  # its message could quote what the receiver sent
        return Outcome(f"The receiver gave no valid answer ({type(error).__name__}).")


def _outcome(response: httpx.Response) -> Outcome:
    if response.is_success:
        return Outcome()
    error = f"The receiver answered {response.status_code}."
    if response.status_code == httpx.codes.GONE:
        return Outcome(f"{error} The webhook is disabled: delete it, and add it again.", is_gone=True)
    if response.is_redirect:
        return Outcome(f"{error} Redirects are not followed.")
    if response.status_code in _OVERLOADED or "retry-after" in response.headers:
        return Outcome(error, min(_seconds_asked(response.headers.get("retry-after", "")), _MAX_PAUSE))
    return Outcome(error)


def _seconds_asked(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else means no pause."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).replace(tzinfo=UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _headers(secret: str, message: str, body: bytes) -> dict[str, str]:
    key, timestamp = base64.b64decode(secret.removeprefix(_SECRET_PREFIX)), int(time.time())
    signature = hmac.digest(key, f"{message}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "user-agent": "Treegraft",
        "webhook-id": message,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


async def _post(url: httpx.URL, headers: dict[str, str], body: bytes, seconds: float) -> httpx.Response:
    """This is asynchronous so that one timeout covers the whole exchange. The body is never read."""
    async with (
        httpx.AsyncClient(verify=_tls(), trust_env=False, follow_redirects=False, timeout=None) as client,
        asyncio.timeout(seconds),
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response


@cache
def _tls() -> ssl.SSLContext:
    """Trust the system's authorities or SSL_CERT_FILE, since receivers are often on a private network."""
    return ssl.create_default_context()
