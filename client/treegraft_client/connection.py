"""Sending requests: the address, the key, errors and retries.

httpx is imported on first use, because that takes as long as all the rest of `treegraft --help`.
"""

import os
import random
import re
import time
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from treegraft_client.errors import BadArgument, ServiceError, Unreachable

if TYPE_CHECKING:
    from httpx import Response

DEFAULT_URL = "http://127.0.0.1:8000"
RETRY_STATUSES = (429, 502, 503, 504)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]*")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0


def route(*parts: str) -> str:
    """Build a path under /v1. A name such as ".." or "a/b" would reach another route, so it is refused."""
    for part in parts:
        if not _NAME.fullmatch(part):
            raise BadArgument(
                f"{part!r} is not a name. Names start with a letter or digit, "
                "and have only letters, digits, '.', '_' and '-'."
            )
    return "/".join(["/v1", *parts])


class Connection:
    def __init__(self, url: str | None, key: str | None, timeout: float, retries: int) -> None:
        import httpx

        try:
            address = httpx.URL(url or os.environ.get("TREEGRAFT_URL") or DEFAULT_URL)
        except httpx.InvalidURL as error:
            raise BadArgument(f"The service's address is not valid: {error}.") from None
        if address.scheme not in ("http", "https") or not address.host:
            raise BadArgument(f"The address must start with http:// or https://, as in {DEFAULT_URL}.")
        key = (key or os.environ.get("TREEGRAFT_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise BadArgument("The key contains invalid characters. Copy it again.")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self.timeout = timeout
        self.retries = retries
        self.http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            # Close an idle connection before the server does, or a request could be sent on a closing one.
            limits=httpx.Limits(keepalive_expiry=2),
            # Requests for this machine must not go to a proxy.
            trust_env=address.host not in ("127.0.0.1", "::1", "localhost"),
            # Loading the certificates is slow. Plain HTTP has no use for them, as no redirect is followed.
            verify=address.scheme == "https",
        )

    def json(self, method: str, path: str, **request: Any) -> Any:
        response = self.send(method, path, **request)
        try:
            return response.json() if response.content else {}
        except ValueError:
            raise Unreachable(f"The answer from {self.url} is not JSON. Check the address.") from None

    def send(
        self, method: str, path: str, *, query: Mapping[str, Any] = {}, reads: bool = False, **body: Any
    ) -> "Response":
        """`reads` marks a POST that changes nothing. An Idempotency-Key makes a write safe to retry."""
        import httpx

        writes = method != "GET" and not reads
        given = {name: value for name, value in query.items() if value is not None}
        request = self.http.build_request(method, path, params=given, **body)
        if writes:
            request.headers["Idempotency-Key"] = str(uuid.uuid4())

        attempt, may_have_arrived = 0, False
        while True:
            last = attempt >= self.retries
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1.25)
            try:
                response = self.http.send(request)
            except httpx.RequestError as error:
                sent = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
                may_have_arrived |= sent
                if last or (sent and not isinstance(error, httpx.NetworkError | httpx.RemoteProtocolError)):
                    doubt = " The change may have been made anyway." if may_have_arrived and writes else ""
                    cause = str(error).rstrip(".") or type(error).__name__
                    raise Unreachable(f"No answer from {self.url}: {cause}.{doubt}") from error
            else:
                if response.is_success:
                    return response
                if last or response.status_code not in RETRY_STATUSES:
                    raise ServiceError(_detail(response), response.status_code)
                may_have_arrived |= response.status_code != 429
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1


def _detail(response: "Response") -> str:
    """Return the service's error message, or describe what a proxy answered in its place."""
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        moved = f" It points to {response.headers['Location']}." if response.has_redirect_location else ""
        return f"The answer was {response.status_code} {response.reason_phrase}.{moved}"
