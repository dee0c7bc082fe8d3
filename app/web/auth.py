"""Authentication, and the guard against cross-site requests. Every prediction passes here, so it is light."""

import binascii
from collections.abc import Iterable
from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from app.access.caller import Caller
from app.access.hosts import is_own_host
from app.access.policy import ROUTES, RoutePolicy
from app.platform.database import UNAVAILABLE
from app.platform.errors import Forbidden, TooMany, Unauthorized
from app.registry.service import Service
from app.web.problems import answer_error
from app.web.query import check_query

_BEARER = 'Bearer realm="Treegraft"'
_BASIC = 'Basic realm="Treegraft: any user name, and your key as the password"'


@dataclass(frozen=True)
class CrossSiteGuard:
    """Middleware that refuses what a page of another site could make a browser send."""

    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                await self._check(scope)
            except (Forbidden, *UNAVAILABLE) as error:
                return await (await answer_error(Request(scope), error))(scope, receive, send)
        return await self.app(scope, receive, send)

    async def _check(self, scope: Scope) -> None:
        settings, headers = self.service.settings, dict(scope["headers"])
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if not is_own_host(settings, host) and await self.service.keyring.is_open():
            raise Forbidden(
                f"A service with no keys does not answer to the host {host[:200]} (TREEGRAFT_ALLOWED_HOSTS)."
            )
        if b"origin" in headers and scope["method"] not in ("GET", "HEAD", "OPTIONS"):
            origin = headers[b"origin"].decode("latin-1").lower()
            if origin not in (f"http://{host}", f"https://{host}", *settings.origins):
                raise Forbidden(f"A page at {origin[:200]} may not write here (TREEGRAFT_ALLOWED_ORIGINS).")


async def admit(request: Request) -> None:
    """Check the key and the query, before the body is read, and note the caller for `caller_of`."""
    scope = request.scope
    route = f"{scope['method']} {scope['route'].path_format}"
    rule = ROUTES.get(route)
    if rule is None:
        raise Forbidden(f"{route} has no rule in app.access.policy.")
    if rule.roles:
        scope["caller"] = await _authenticate(scope, rule)
    if scope["query_string"]:
        check_query(scope)


async def _authenticate(scope: Scope, rule: RoutePolicy) -> Caller:
    service: Service = scope["state"]["service"]
    key = _key(scope["headers"], rule)
    caller = await service.keyring.identify(key)
    if caller is None:
        missing = "This service needs a key. Send it as 'Authorization: Bearer KEY'."
        cause = "The key is unknown or revoked." if key else missing
        raise Unauthorized(cause, _BASIC if rule.page else _BEARER)
    if not service.rate.admits(caller.key):
        raise TooMany(
            f"More than {service.rate.per_second:,} requests a second (TREEGRAFT_MAX_REQUESTS_PER_SECOND)."
        )
    if caller.role not in rule.roles:
        raise Forbidden(f"This needs the role {' or '.join(rule.roles)}, and the key's is {caller.role}.")
    return caller


def _key(headers: Iterable[tuple[bytes, bytes]], rule: RoutePolicy) -> bytes:
    """A browser sends a Basic password unasked, even for another site's page, so only pages take one."""
    for name, value in headers:
        if name == b"authorization":
            scheme, _, credentials = value.partition(b" ")
            if scheme.lower() == b"bearer":
                return credentials.strip()
            if scheme.lower() == b"basic" and rule.page:
                try:
                    return binascii.a2b_base64(credentials).partition(b":")[2].strip()
                except binascii.Error:
                    break
    return b""
