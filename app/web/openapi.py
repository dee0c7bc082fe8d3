"""The OpenAPI document. Routes read their own bodies, so they declare them with `accepts`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from app.access.policy import ROUTES
from app.demo.examples import Choice, as_csv
from app.formats.options import TableOptions
from app.web.bodies import CSV, FORM, JSON
from app.web.problems import PROBLEM_TYPE, Problem, ProtocolError, declared, is_v2

Document = dict[str, Any]

CLEAN_UP = "Clean up"
"""The section for deletes, which comes last so that the examples above it still have their objects."""

_SCHEMAS = "#/components/schemas/"
_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "From `treegraft keys create`. A service that has never had a key needs none.",
}
_FILES = {
    "data": "The table: CSV, TSV, Parquet or xlsx, gzipped or not.",
    "model": "A model document, or a skops, ONNX, PMML, XGBoost, LightGBM or CatBoost file.",
    "check": "A table of the model's inputs and its own predictions, which the source must agree with.",
}


@dataclass(frozen=True, eq=False)
class Accepts:
    """Marks a handler's parameter as the request body, which is JSON, or also a form if it takes `files`."""

    example: Any
    files: Sequence[str] = ()
    csv_example: str | None = None  # Give it if the whole body may be a CSV file.
    upload: Document | None = None  # An example for the form. Swagger UI then opens on the form.
    required: bool = True
    in_query: Sequence[str] = ()  # The fields to list as query parameters too.
    schema: type[BaseModel] | None = None  # Give it if the handler takes the raw `Body`.

    def describe(self, annotation: type[BaseModel]) -> Document:
        """Return the body's part of the route's OpenAPI operation."""
        schema = self.schema or annotation
        described = schema.model_json_schema(ref_template=_SCHEMAS + "{model}")
        definitions = described.pop("$defs", {}) | {schema.__name__: described}
        shown = {"examples" if isinstance(self.example, Choice) else "example": self.example}
        content: Document = {JSON: {"schema": {"$ref": _SCHEMAS + schema.__name__}, **shown}}
        if self.files:
            form = {FORM: {"schema": _as_form(described, self.upload or self.example, self.files)}}
            content = form | content if self.upload else content | form
        if self.csv_example:
            content[CSV] = {"schema": {"type": "string"}, "example": self.csv_example}
        operation = {"requestBody": {"required": self.required, "content": content}, "x-schemas": definitions}
        return operation | ({"parameters": query_parameters(schema, *self.in_query)} if self.in_query else {})


def accepts(schema: type[BaseModel], example: Any, **options: Any) -> Document:
    return Accepts(example, **options).describe(schema)


def path_parameter(name: str, example: str, description: str) -> Document:
    """For a route that reads its own parameters."""
    described = {"description": description, "schema": {"type": "string"}, "example": example}
    return {"name": name, "in": "path", "required": True, **described}


def query_parameters(schema: type[BaseModel], *names: str) -> list[Document]:
    """Fields of a body that may be given in the query instead, where nothing is null."""
    fields = schema.model_json_schema()["properties"]
    return [
        {
            "name": name,
            "in": "query",
            "description": fields[name]["description"],
            "schema": fields[name].get("anyOf", [fields[name]])[0],
        }
        for name in names
    ]


def _as_form(described: Document, example: Document, files: Sequence[str]) -> Document:
    """Every field is text. Swagger UI would fill one that has no example with the word "string"."""
    required = described.get("required", [])
    properties = described["properties"]
    order = sorted(properties, key=lambda name: (name not in required, name in TableOptions.model_fields))
    fields = {
        name: {
            "type": "string",
            "description": properties[name].get("description", ""),
            "examples": [example.get(name, "")],
        }
        for name in order
        if name not in ("rows", *files)
    }
    contents = {"data": as_csv(example["rows"])} if "rows" in example else {}
    uploads = {
        name: {
            "type": "string",
            "format": "binary",
            "description": _FILES[name],
            "examples": [contents.get(name, "")],
        }
        for name in files
    }
    return {"type": "object", "required": required, "properties": uploads | fields}


def describe(api: FastAPI) -> Document:
    if api.openapi_schema is None:
        document = get_openapi(
            title=api.title,
            version=api.version,
            description=api.description,
            routes=api.routes,
            tags=api.openapi_tags,
        )
        schemas = document["components"]["schemas"]
        del schemas["HTTPValidationError"], schemas["ValidationError"]
        schemas |= {kind.__name__: TypeAdapter(kind).json_schema() for kind in (Problem, ProtocolError)}
        document["components"]["securitySchemes"] = {"key": _KEY}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                schemas |= operation.pop("x-schemas", {})
                for parameter in operation.get("parameters", ()):
                    if "examples" in parameter:  # Swagger UI would fill in the default instead.
                        parameter["schema"].pop("default", None)
                _declare_roles(path, method, operation)
                _declare_errors(path, method, operation)
        # Tools that follow the paths rather than the sections also meet the deletes last.
        document["paths"] = dict(sorted(document["paths"].items(), key=lambda item: _cleans_up(item[1])))
        api.openapi_schema = document
    return api.openapi_schema


def _cleans_up(operations: Document) -> bool:
    return any(CLEAN_UP in operation["tags"] for operation in operations.values())


def _declare_roles(path: str, method: str, operation: Document) -> None:
    if (rule := ROUTES.get(f"{method.upper()} {path}")) and rule.roles:
        operation["security"] = [{"key": []}]
        roles = f"Roles: {', '.join(rule.roles)}."
        operation["description"] = f"{operation.get('description', '')}\n\n{roles}".lstrip()


def _declare_errors(path: str, method: str, operation: Document) -> None:
    """Add the errors that follow from the kind of route, and give every error its schema."""
    protocol, responses = is_v2(path), operation["responses"]
    responses.pop("422", None)  # FastAPI's own
    statuses = [403, 400 if protocol else 422]
    if method != "get":
        statuses += [413, 415]
    if "{" in path:
        statuses.append(404)
    if "security" in operation:
        statuses += [401, 429, 503]
    responses |= {str(status): response for status, response in declared(*statuses).items()}
    media_type, schema = (JSON, "ProtocolError") if protocol else (PROBLEM_TYPE, "Problem")
    for status, response in responses.items():
        if int(status) >= 400:
            response["content"] = {media_type: {"schema": {"$ref": _SCHEMAS + schema}}}
    operation["responses"] = dict(sorted(responses.items()))
