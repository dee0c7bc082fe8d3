"""The examples in Swagger UI, which work from top to bottom on an empty registry.

They use the Palmer penguins as a transfer task, in which each colony, a species on an island, is a site.
"""

import csv
from importlib.resources import files
from typing import Any

Birds = list[dict[str, Any]]


class Choice(dict[str, Any]):
    """Several examples of one body, by name, each with its `summary` and its `value`."""


# Loaded by POST /v1/examples/penguins.
CREDIT = "Palmer penguins, by Gorman, Horst and Hill (CC0)"
TASK, TAG, LABEL = "adelie-dream", "penguins", "sex"
MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")
OPEN_SOURCES = ("adelie-biscoe", "chinstrap-dream")
WITHHELD_SOURCES = ("adelie-torgersen", "gentoo-biscoe")
SOURCE = OPEN_SOURCES[0]

# Created by the examples, and deleted by the last ones.
OWN_SOURCE, OWN_TASK, MODEL = "rule-of-thumb", "my-colony", "penguin-sex"

OWNED_NAMES = (TASK, OWN_SOURCE, OWN_TASK, MODEL)
"""Swagger UI gives these names a random ending in each browser tab."""


def as_csv(birds: Birds) -> str:
    return "".join(",".join(map(str, line)) + "\n" for line in [birds[0], *(bird.values() for bird in birds)])


def _read_colonies() -> dict[str, Birds]:
    """The birds whose sex is known, in the order of the file."""
    found: dict[str, Birds] = {}
    for bird in csv.DictReader((files("app") / "examples/penguins.csv").read_text().splitlines()):
        if bird[LABEL] != "NA":
            row = {name: float(bird[name]) for name in MEASUREMENTS} | {LABEL: bird[LABEL]}
            found.setdefault(f"{bird['species']}-{bird['island']}".lower(), []).append(row)
    return found


COLONIES = _read_colonies()
TASK_ROWS, _BIRDS = COLONIES[TASK][:10], COLONIES[TASK][10:]
_RINGED = [{"ring": f"R{number}"} | bird for number, bird in enumerate(_BIRDS[:8], 1)]
_UNLABELLED = [{name: bird[name] for name in MEASUREMENTS} for bird in _BIRDS[:2]]

_SPLIT = {"feature": "body_mass_g", "threshold": 3700, "left": 1, "right": 2}
NEW_SOURCE = {
    "name": OWN_SOURCE,
    "label": LABEL,
    "description": "Heavy birds are male. The counts are made up.",
    "model": {
        "format": "treegraft/2",
        "features": [{"name": "body_mass_g", "type": "number", "min": 2800, "max": 4800}],
        "classes": ["female", "male"],
        "trees": [{"nodes": [_SPLIT, {"counts": [40, 10]}, {"counts": [10, 40]}]}],
    },
}
SOURCE_TABLE = {"name": OWN_SOURCE, "label": LABEL, "rows": _BIRDS[-20:]}
NEW_TASK = {"name": OWN_TASK, "label": LABEL, "id": "ring", "rows": _RINGED[:4]}
MORE_ROWS = {"rows": _RINGED[4:8]}
ROW = _RINGED[4]["ring"]
LABELS = {"labels": [{"id": ROW, "label": "female"}]}
SCORES = {"tags": [TAG]}
NEW_MODEL = Choice(
    {
        method: {
            "summary": f"{method}: {summary}",
            "value": {"name": MODEL, "task": TASK, "method": method, "sources": [*sources], "params": params},
        }
        for method, summary, sources, params in (
            ("auto", "weigh the sources, and correct them", WITHHELD_SOURCES, {"seed": 0}),
            ("recalibrate", "fit only an intercept and a slope", WITHHELD_SOURCES, {}),
            ("stdt", "use the most similar source, or a blend", WITHHELD_SOURCES, {"theta": 0.2}),
            ("cdv", "an SVM on everyone's rows", OPEN_SOURCES, {"kernel": "rbf", "C": 1}),
            ("cdv-cvm", "the same, for many rows", OPEN_SOURCES, {"max_core_set": 100}),
        )
    }
)
PREDICT = PREDICT_SOURCE = {"rows": _UNLABELLED}
EVALUATE = {"rows": _BIRDS[:6]}
VALIDATE = EVALUATE | {"positive": "male"}
INFER = {
    "inputs": [
        {"name": name, "datatype": "FP64", "shape": [2], "data": [bird[name] for bird in _UNLABELLED]}
        for name in MEASUREMENTS
    ]
}
LABELLED_CSV = as_csv(_RINGED[4:8])
UNLABELLED_CSV = as_csv(_UNLABELLED)
