"""One attempt at a delivery: the check of its address, its signature, and the request."""

import asyncio
import base64
import hmac
import secrets
import ssl
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple

import httpx

from app.platform.settings import Settings
from core.errors import InputError

_SECRET_PREFIX = "whsec_"
_PORTS = {"http": 80, "https": 443}
_OVERLOADED = (429, 502, 504)  # Standard Webhooks says to throttle on these
_LONGEST_PAUSE = 86_400.0  # seconds, so that one wrong header cannot silence a webhook for good


class Outcome(NamedTuple):
    """How an attempt ended."""

    error: str | None = None
    pause: float | None = None  # the least seconds for which to send this receiver nothing
    is_gone: bool = False  # the receiver wants no more events


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def allowed_url(text: str, settings: Settings) -> httpx.URL:
    """It is parsed by the library that calls it, so the host that is checked is the host that is called."""
    try:
        url = httpx.URL(text)
        host = url.raw_host.decode()
        port = _PORTS.get(url.scheme, 0) if url.port is None else url.port
        sound = url.scheme in _PORTS and url.host and not url.userinfo and 0 < port < 2**16
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not sound:
        raise InputError("The 'url' must be an http or https address, with no user name or password.")
    bracketed = f"[{host}]" if ":" in host else host
    listed = {entry.lower() for entry in settings.webhook_hosts or ()}
    if listed.isdisjoint([bracketed, f"{bracketed}:{port}"]):
        raise InputError(f"The host {bracketed} is not listed in TREEGRAFT_WEBHOOK_HOSTS, for port {port}.")
    return url


def send(address: str, secret: str, message: str, body: bytes, settings: Settings) -> Outcome:
    """The address is checked again, since the list of hosts may have changed."""
    seconds = settings.webhook_timeout_seconds
    try:
        url = allowed_url(address, settings)
        return _outcome(asyncio.run(_post(url, _headers(secret, message, body), body, seconds)))
    except InputError as error:
        return Outcome(str(error))
    except TimeoutError:
        return Outcome(
            f"The receiver did not answer in {seconds:g} seconds (TREEGRAFT_WEBHOOK_TIMEOUT_SECONDS)."
        )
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
        return Outcome(error, min(_seconds_asked(response.headers.get("retry-after", "")), _LONGEST_PAUSE))
    return Outcome(error)


def _seconds_asked(retry_after: str) -> float:
    """The header has seconds or a date. Anything else asks for no pause."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).replace(tzinfo=UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0


def _headers(secret: str, message: str, body: bytes) -> dict[str, str]:
    """As https://www.standardwebhooks.com has them."""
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
    """Asynchronous for the sake of one limit on the whole exchange. The answer's body is never read."""
    async with (
        httpx.AsyncClient(verify=_tls(), trust_env=False, follow_redirects=False, timeout=None) as client,
        asyncio.timeout(seconds),
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities, or those in SSL_CERT_FILE, since receivers are often on a private network."""
    return ssl.create_default_context()
