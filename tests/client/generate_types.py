"""Write the client's types from the OpenAPI document: `make client-types`.

A field is declared once, in the service's schema. From there it reaches the client's `arguments.py` and
`answers.py`, and through `arguments.py` the flags and help of the command line.
"""

import json
import re
import subprocess
import sys
import textwrap
from fnmatch import fnmatch
from pathlib import Path

from app.api import create_api

FOLDER = Path(__file__).parents[2] / "client" / "treegraft_client"

# Each class is listed with the places where it occurs. A place is an operation's id, or a field of another
# class, and may have wildcards. A class has every field of its places. Objects in other places are `Json`.
ARGUMENTS = {
    "TableOptions": "check_for_drift",
    "SourceOptions": "add_source",
    "TaskOptions": "add_task",
    "PredictOptions": "predict",
    "SourcePredictOptions": "predict_with_source",
    "EvaluateOptions": "evaluate_model evaluate_source",
    "ExplainOptions": "explain",
    "ScoreOptions": "score_task",
    "TrainOptions": "train_model",
    "PolicyOptions": "set_policy",
    "ExportOptions": "export_model",
    "SourceFilter": "list_sources",
    "ModelFilter": "list_models",
    "JobFilter": "list_jobs",
    "EventFilter": "list_events",
}
ANSWERS = {
    "SourceSummary": "list_sources",
    "Source": "get_source",
    "Feature": "Source.features Task.features Model.features",
    "Sharing": "get_sharing set_sharing",
    "Withdrawal": "withdraw_source",
    "Holder": "Withdrawal.models",
    "TaskSummary": "list_tasks",
    "Task": "get_task",
    "TaskRow": "list_rows",
    "Scores": "score_task",
    "Scored": "Scores.sources",
    "Skipped": "*.skipped",
    "Job": "get_job",
    "Version": "Job.model",
    "Promotion": "Job.promotion",
    "ModelSummary": "list_models",
    "Model": "get_model",
    "Weighted": "Model.sources",
    "HeldOutRow": "get_held_out",
    "Site": "get_sites",
    "SourcePredictions": "predict_with_source",
    "Predictions": "predict",
    "OperatingPoint": "*.operating_point",
    "Rate": "OperatingPoint.*",
    "Evaluation": "evaluate_model evaluate_source",
    "Comparison": "Evaluation.against Evaluation.beside",
    "Difference": "Comparison.*_difference",
    "ClassQuality": "*.by_class",
    "Drift": "check_for_drift",
    "ColumnDrift": "Drift.features",
    "Policy": "get_policy",
    "Webhook": "get_webhook add_webhook",
    "Identity": "whoami",
    "Event": "list_events",
}
# These classes have the fields that the listed ones share.
SHARED_ARGUMENTS = {
    "Decisions": ["PredictOptions", "EvaluateOptions"],
    "Selection": ["ScoreOptions", "TrainOptions"],
}
SHARED_ANSWERS = {
    "Performance": ["Evaluation", "Comparison"],
    "SourcePredictions": ["SourcePredictions", "Predictions"],
}
# Methods take these optional fields, and all required ones, as parameters of their own, or fill them in.
OWN_FIELDS = {"body": {"rows", "model", "check", "split_by"}, "query": {"limit", "cursor"}}

MOST_CHOICES = 8  # A longer list, such as the audit log's actions, grows with each release.
SCALARS = {"string": "str", "boolean": "bool", "integer": "int", "number": "float", "null": "None"}
NOTICE = "`make client-types` writes this file from the service's schemas, so do not edit it."
ARGUMENTS_HEAD = f'''"""The optional arguments of each call. With None, an argument has the service's default.

{NOTICE}
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from treegraft_client.answers import Value
'''
ANSWERS_HEAD = f'''"""The service's answers, which are plain dictionaries.

{NOTICE}
"""

from typing import Any, Literal, NotRequired, TypedDict

Value = str | bool | int | float
Json = dict[str, Any]
'''


class Generator:
    """Each method that finds a class's fields returns their annotations, as text, by name."""

    def __init__(self, document):
        self.schemas = document["components"]["schemas"]
        self.operations = {
            one["operationId"]: one for at in document["paths"].values() for one in at.values()
        }
        self.found = {}  # the schemas that were met in the places of each nested class

    def variants(self, *schemas):
        """The alternatives that the schemas allow, with references followed."""
        for schema in schemas:
            if "$ref" in schema:
                yield from self.variants(self.schemas[schema["$ref"].rpartition("/")[2]])
            elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
                yield from self.variants(*alternatives)
            else:
                yield schema

    def annotation(self, schemas, place=None):
        """`place` is that of an answer's field. An argument has none, and takes any sequence or mapping."""
        members = {self.member(variant, place) for variant in self.variants(*schemas)}
        if members >= (value := {"str", "bool", "int", "float"}):
            members = members - value | {"Value"}
        return " | ".join(sorted(members, key=lambda member: (member == "None", member)))

    def member(self, schema, place):
        if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
            return f"Literal{json.dumps(choices)}" if len(choices) <= MOST_CHOICES else "str"
        if schema.get("type") == "array":
            items = self.annotation(schema.get("prefixItems") or [schema["items"]], place)
            return f"list[{items}]" if place else f"Sequence[{items}]"
        if schema.get("type") != "object":
            return SCALARS.get(schema.get("type"), "Any")
        if isinstance(values := schema.get("additionalProperties"), dict):
            values = self.annotation([values], place)
            return f"dict[str, {values}]" if place else f"Mapping[Any, {values}]"
        for name, places in ANSWERS.items():
            if place and any(fnmatch(place, pattern) for pattern in places.split()):
                self.found.setdefault(name, []).append(schema)
                return name
        return "Json" if place else "Mapping[str, Any]"

    def answer(self, name):
        objects = list(self.found.get(name, ()))
        for operation in (self.operations[place] for place in ANSWERS[name].split() if "." not in place):
            success = next(one for status, one in operation["responses"].items() if status.startswith("2"))
            for schema in self.variants(success["content"]["application/json"]["schema"]):
                is_page = "next" in schema["properties"]
                objects += self.variants(schema["properties"]["items"]["items"]) if is_page else [schema]
        assert objects, f"No schema is in the places of {name}."
        fields = {}
        for key in dict.fromkeys(key for one in objects for key in one["properties"]):
            schemas = [one["properties"][key] for one in objects if key in one["properties"]]
            kind = self.annotation(schemas, f"{name}.{key}")
            is_required = all(key in one.get("required", ()) for one in objects)
            fields[key] = kind if is_required else f"NotRequired[{kind}]"
        return fields

    def arguments(self, name):
        schemas = {}
        for operation in map(self.operations.get, ARGUMENTS[name].split()):
            if "requestBody" in operation:
                (body,) = self.variants(operation["requestBody"]["content"]["application/json"]["schema"])
                own = {*body.get("required", ()), *OWN_FIELDS["body"]}
                schemas |= {key: schema for key, schema in body["properties"].items() if key not in own}
                continue
            for one in operation["parameters"]:
                if one["in"] == "query" and one["name"] not in OWN_FIELDS["query"]:
                    schemas[one["name"]] = one["schema"] | {"description": one.get("description", "")}
        return {key: self.described(schema) for key, schema in schemas.items()}

    def described(self, schema):
        kind, description = self.annotation([schema, {"type": "null"}]), schema.get("description", "")
        if schema.get("default"):
            description += f" The default is {str(schema['default']).lower()}."
        lines = textwrap.wrap(description.strip(), 96, drop_whitespace=False, break_on_hyphens=False)
        return f"Annotated[{kind}, {' '.join(map(repr, lines))}]" if lines else kind


def write_module(head, classes, shared, keywords=""):
    """A class inherits from the largest one whose fields it has, and follows the classes that it names."""
    for name, (first, *others) in shared.items():
        common = set(classes[first].items()).intersection(*(classes[other].items() for other in others))
        classes[name] = {key: kind for key, kind in classes[first].items() if (key, kind) in common}
    by_size, written = sorted(classes, key=lambda name: len(classes[name])), {}

    def is_base(name, fields):
        """Fields that the service's own classes inherit come first, so other overlaps are by chance."""
        theirs = list(classes[name].items())
        return set(theirs) <= fields.items() and (
            name in shared or theirs == [*fields.items()][: len(theirs)]
        )

    def write(name):
        fields = classes[name]
        bases = [one for one in by_size[: by_size.index(name)] if is_base(one, fields)]
        own = [f"{key}: {kind}" for key, kind in fields.items() if not bases or key not in classes[bases[-1]]]
        types = " ".join(kind.partition(', "')[0].partition(", '")[0] for kind in own)
        for needed in [*bases[-1:], *(one for one in classes if re.search(rf"\b{one}\b", types))]:
            if needed not in written:
                write(needed)
        body = textwrap.indent("\n".join(own or ["pass"]), "    ")
        written[name] = f"class {name}({bases[-1] if bases else 'TypedDict'}{keywords}):\n{body}\n"

    for name in classes:
        if name not in written:
            write(name)
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", FOLDER / "types.py"]
    return subprocess.check_output(command, input="\n".join([head, *written.values()]), encoding="utf-8")


def generate():
    """The text of each file, by path."""
    generator = Generator(create_api().openapi())
    arguments = {name: generator.arguments(name) for name in ARGUMENTS}
    answers = {name: generator.answer(name) for name in ANSWERS}
    return {
        FOLDER / "arguments.py": write_module(ARGUMENTS_HEAD, arguments, SHARED_ARGUMENTS, ", total=False"),
        FOLDER / "answers.py": write_module(ANSWERS_HEAD, answers, SHARED_ANSWERS),
    }


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text, encoding="utf-8")
