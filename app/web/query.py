"""The rule on query parameters: a route takes those that it declares, and refuses any other."""

from urllib.parse import parse_qsl

from fastapi.routing import APIRoute
from starlette.types import Scope

from app.web.bodies import FILE_FIELDS, FORM
from core.errors import InputError

_DECLARED: dict[str, tuple[set[str], set[str]]] = {}


def check_query(scope: Scope) -> None:
    """Refuse an unknown parameter, and note those that are fields of the body, for `read_body`."""
    route = scope["route"]
    if route.unique_id not in _DECLARED:
        _DECLARED[route.unique_id] = _parameters(route), _form_fields(route)
    parameters, fields = _DECLARED[route.unique_id]
    given = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    scope["query_fields"] = [(name, value) for name, value in given if name not in parameters]
    for name, _ in scope["query_fields"]:
        if name not in fields:
            known = ", ".join(sorted(parameters | fields))
            hint = f"The known ones are {known}." if known else "This route takes none."
            raise InputError(f"The query parameter {name[:100]!r} is not known here. {hint}")


def _parameters(route: APIRoute) -> set[str]:
    """The query parameters in the handler's signature. A model stands for its fields."""
    return {
        name
        for field in route.dependant.query_params
        for name in getattr(field.field_info.annotation, "model_fields", [field.alias])
    }


def _form_fields(route: APIRoute) -> set[str]:
    """A body that is a table has no room for options, so the text fields of its form may go in the query."""
    form = (route.openapi_extra or {}).get("requestBody", {}).get("content", {}).get(FORM)
    return set(form["schema"]["properties"]).difference(FILE_FIELDS) if form else set()
