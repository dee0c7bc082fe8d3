"""The checks that a request must pass before its body is read: its site, its key, its rate and its query."""

import binascii
from contextlib import suppress
from urllib.parse import parse_qsl

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.types import Scope

from app.access.caller import Caller
from app.access.hosts import is_own_host
from app.access.policy import ROUTES, RoutePolicy
from app.platform.errors import Forbidden, TooMany, Unauthorized
from app.registry.service import Service
from app.web.bodies import FILE_FIELDS, FORM
from core.errors import InputError

_BEARER = 'Bearer realm="Treegraft"'
_BASIC = 'Basic realm="Treegraft: any user name, and your key as the password"'
_QUERY_NAMES: dict[str, tuple[set[str], set[str]]] = {}  # by route: see `_query_names`


async def refuse_cross_site(service: Service, method: str, headers: dict[str, str]) -> None:
    """Refuse the requests that a page on another site could make a browser send."""
    host = headers.get("host", "localhost").lower()
    if not is_own_host(service.settings, host) and await service.keyring.is_open():
        raise Forbidden(
            f"A service with no keys does not answer to the host {host[:200]} (TREEGRAFT_ALLOWED_HOSTS)."
        )
    if "origin" in headers and method not in ("GET", "HEAD", "OPTIONS"):
        origin = headers["origin"].lower()
        if origin not in (f"http://{host}", f"https://{host}", *service.settings.origins):
            raise Forbidden(f"A page at {origin[:200]} may not write here (TREEGRAFT_ALLOWED_ORIGINS).")


async def admit(request: Request) -> None:
    """Check the key and the query parameters, and put the authenticated caller in the request's scope."""
    scope = request.scope
    rule = ROUTES[f"{scope['method']} {scope['route'].path_format}"]
    if rule.roles:
        scope["caller"] = await _authenticate(scope, rule)
    if scope["query_string"]:
        _check_query(scope)


async def _authenticate(scope: Scope, rule: RoutePolicy) -> Caller:
    service: Service = scope["service"]
    key = _key(scope["header_values"].get("authorization", ""), rule)
    if (caller := await service.keyring.identify(key)) is None:
        missing = "This service needs a key. Send it as 'Authorization: Bearer KEY'."
        raise Unauthorized(
            "The key is unknown or revoked." if key else missing, _BASIC if rule.page else _BEARER
        )
    if not service.rate.admits(caller.key):
        limit = service.rate.per_second
        raise TooMany(
            f"This key sent more than {limit:,} requests a second (TREEGRAFT_MAX_REQUESTS_PER_SECOND)."
        )
    if caller.role not in rule.roles:
        raise Forbidden(
            f"This needs the role {' or '.join(rule.roles)}, but the key has the role {caller.role}."
        )
    return caller


def _key(authorization: str, rule: RoutePolicy) -> bytes:
    """Only pages accept Basic authentication, since a browser also sends it for other sites' pages."""
    scheme, _, credentials = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic" and rule.page:
        with suppress(binascii.Error):
            return binascii.a2b_base64(credentials).partition(b":")[2].strip()
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _check_query(scope: Scope) -> None:
    """Refuse an unknown parameter, and set aside those that are fields of the body for `read_body`."""
    route = scope["route"]
    if route.unique_id not in _QUERY_NAMES:
        _QUERY_NAMES[route.unique_id] = _query_names(route)
    parameters, fields = _QUERY_NAMES[route.unique_id]
    given = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    scope["query_fields"] = [(name, value) for name, value in given if name not in parameters]
    for name, _ in scope["query_fields"]:
        if name not in fields:
            known = ", ".join(sorted(parameters | fields))
            hint = f"The known ones are {known}." if known else "This route takes none."
            raise InputError(f"The query parameter {name[:100]!r} is not known here. {hint}")


def _query_names(route: APIRoute) -> tuple[set[str], set[str]]:
    """Return the handler's query parameters, and its form's text fields, which a CSV body has no room for."""
    parameters = {
        name
        for field in route.dependant.query_params
        for name in getattr(field.field_info.annotation, "model_fields", [field.alias])
    }
    form = (route.openapi_extra or {}).get("requestBody", {}).get("content", {}).get(FORM)
    return parameters, set(form["schema"]["properties"]).difference(FILE_FIELDS) if form else set()
