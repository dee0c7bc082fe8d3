"""The one middleware: what happens to every request before and after it is routed.

Every prediction passes through here, so it works on ASGI's own messages and does as little as it can.
"""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.platform.logs import facts, request_id
from app.platform.metrics import request_seconds
from app.registry.service import Service
from app.web.admission import admit, refuse_cross_site
from app.web.problems import EXPECTED, answer_error, route_path

_USABLE_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_NEW_IDS = map(f"{secrets.token_hex(6)}-{{:x}}".format, itertools.count(1))
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
# Logging each success of these routes would cost more than the response, and bury every other line.
_FREQUENT = ("/predict", "/infer", "/live", "/ready", "/metrics")

log = logging.getLogger(__name__)


class Gateway:
    """
    Gives each request an id, times and logs it, and serves it under TREEGRAFT_PUBLIC_URL if that is set.

    It puts the `service` and a dictionary of `header_values` in the request's scope.

    The handlers of `fast_routes` are called directly, since FastAPI's routing costs more than a prediction.
    """

    def __init__(self, api: ASGIApp, service: Service, fast_routes: Sequence[APIRoute]) -> None:
        self._api = api
        self._service = service
        self._fast_routes = fast_routes
        self._fast_route = lru_cache(maxsize=256)(self._find_fast_route)
        self._url = urlsplit(service.settings.public_url) if service.settings.public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        began, method, url = time.perf_counter(), scope["method"], self._url
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        scope["service"], scope["header_values"] = self._service, headers
        given = headers.get("x-request-id")
        identifier = given if given and _USABLE_ID.fullmatch(given) else next(_NEW_IDS)
        request_id.set(identifier)  # It stays set, since the server logs an exception after this returns.
        if method == "HEAD":  # The server keeps the original scope, and so leaves out the body.
            scope = {**scope, "method": "GET"}
        if url:  # The proxy may or may not have stripped the prefix. No forwarded header is trusted.
            scope["root_path"] = url.path
            if not f"{scope['path']}/".startswith(f"{url.path}/"):
                scope["path"] = url.path + scope["path"]
        start: Message = {"status": 500, "headers": []}

        async def respond(message: Message) -> None:
            nonlocal start
            if message["type"] == "http.response.start":
                start = message
                start["headers"] = [*start.get("headers", ()), (b"x-request-id", identifier.encode())]
                if url and (location := (sent := MutableHeaders(scope=start)).get("location")):
                    # A handler gives a path from the service's root, and a redirect gives a whole URL.
                    moved = urlsplit(location)._replace(scheme=url.scheme, netloc=url.netloc).geturl()
                    sent["location"] = url.path + location if location.startswith("/") else moved
            await send(message)

        request = Request(scope, receive)
        try:
            await refuse_cross_site(self._service, method, headers)
            answer = self._api
            if method == "POST" and (found := self._fast_route(route_path(scope))):
                scope.update(found)
                await admit(request)
                answer = await found["route"].endpoint(request, **found["path_params"])
        except Exception as error:
            await (await answer_error(request, error))(scope, receive, respond)
            if not isinstance(error, EXPECTED):
                raise
        else:
            await answer(scope, receive, respond)
        finally:
            _record(method, scope, start, time.perf_counter() - began)

    def _find_fast_route(self, path: str) -> dict[str, Any] | None:
        """Return what FastAPI's router would add to the request's scope."""
        for route in self._fast_routes:
            if match := route.path_regex.match(path):
                return {"route": route, "path_params": match.groupdict()}
        return None


def _record(method: str, scope: Scope, start: Message, seconds: float) -> None:
    """The method and route come from fixed sets, so a caller cannot add a series or put text in the log."""
    method = method if method in _METHODS else "other"
    route, status = getattr(scope.get("route"), "path", "other"), start["status"]
    request_seconds(method, route, status).observe(seconds)
    level = logging.DEBUG if status < 400 and route.endswith(_FREQUENT) else logging.INFO
    if log.isEnabledFor(level):
        location = dict(start["headers"]).get(b"location", b"").decode("latin-1") or None
        details = facts(
            method=method, route=route, status=status, seconds=round(seconds, 4), location=location
        )
        log.log(level, "Request", extra=details)
