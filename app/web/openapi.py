"""The OpenAPI document. FastAPI does not read our bodies or write our errors, so they are added here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import FastAPI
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
    "data": "The table: CSV, TSV, Parquet, a workbook, or an SPSS, Stata or SAS file. It may be gzipped.",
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
    query_example: Document | None = None  # The values of those that `csv_example` needs.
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
        query = [_in_query(name, described["properties"][name], self.query_example) for name in self.in_query]
        operation = {"requestBody": {"required": self.required, "content": content}, "x-schemas": definitions}
        return operation | ({"parameters": query} if query else {})


def _in_query(name: str, field: Document, example: Document | None) -> Document:
    """Describe a field of the body as a query parameter, which cannot be null."""
    schema = field.get("anyOf", [field])[0]
    shown = {"example": example[name]} if example and name in example else {}
    return {"name": name, "in": "query", "description": field["description"], "schema": schema, **shown}


def _as_form(described: Document, example: Document, files: Sequence[str]) -> Document:
    """Every field is text, and has an example, or Swagger UI would fill it with the word "string"."""
    required, fields = described.get("required", []), described["properties"]
    order = sorted(fields, key=lambda name: (name not in required, name in TableOptions.model_fields))
    properties: Document = {}
    for name in files:
        content = as_csv(example["rows"]) if name == "data" and "rows" in example else ""
        properties[name] = {"format": "binary", "description": _FILES[name], "examples": [content]}
    for name in order:
        if name not in ("rows", *files):
            description = fields[name].get("description", "")
            properties[name] = {"description": description, "examples": [example.get(name, "")]}
    properties = {name: {"type": "string", **field} for name, field in properties.items()}
    return {"type": "object", "required": required, "properties": properties}


def describe(api: FastAPI) -> Document:
    """Complete FastAPI's own document. Call this only once."""
    document = FastAPI.openapi(api)
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= {kind.__name__: TypeAdapter(kind).json_schema() for kind in (Problem, ProtocolError)}
    document["components"]["securitySchemes"] = {"key": _KEY}
    for path, operations in list(document["paths"].items()):
        for method, operation in operations.items():
            schemas |= operation.pop("x-schemas", {})
            for parameter in operation.get("parameters", ()):
                if "examples" in parameter:  # Swagger UI would fill in the default instead.
                    parameter["schema"].pop("default", None)
            if roles := ", ".join(ROUTES[f"{method.upper()} {path}"].roles):
                operation["security"] = [{"key": []}]
                operation["description"] = f"{operation.get('description', '')}\n\nRoles: {roles}.".lstrip()
            _declare_errors(path, method, operation)
            if CLEAN_UP in operation["tags"]:  # Tools that follow the paths also reach the deletes last.
                document["paths"][path] = document["paths"].pop(path)
    return document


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
