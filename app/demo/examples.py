"""The examples in Swagger UI. From top to bottom they work on an empty registry."""

from typing import Any

from app.demo import penguins


class Choice(dict[str, Any]):
    """Several examples of one body, by name, each with its `summary` and its `value`."""


# Loaded by POST /v1/examples/penguins.
SOURCE = penguins.OPEN_SOURCES[0]
TASK = penguins.TASK

# Created by the examples, and deleted by the last ones.
OWN_SOURCE = "rule-of-thumb"
OWN_TASK = "my-colony"
MODEL = "penguin-sex"

OWNED_NAMES = (TASK, OWN_SOURCE, OWN_TASK, MODEL)
"""The names that only one owner can use."""


def as_csv(birds: penguins.Birds) -> str:
    return "".join(",".join(map(str, line)) + "\n" for line in [birds[0], *(bird.values() for bird in birds)])


_BIRDS = penguins.remaining_birds()
_RINGED = [{"ring": f"R{number}"} | bird for number, bird in enumerate(_BIRDS[:8], 1)]
_UNLABELLED = [{name: bird[name] for name in penguins.MEASUREMENTS} for bird in _BIRDS[:2]]

NEW_SOURCE = {
    "name": OWN_SOURCE,
    "description": "Heavy birds are male. The counts are made up.",
    "model": {
        "format": "treegraft/2",
        "features": [{"name": "body_mass_g", "type": "number", "min": 2800, "max": 4800}],
        "classes": ["female", "male"],
        "trees": [
            {
                "nodes": [
                    {"feature": "body_mass_g", "threshold": 3700, "left": 1, "right": 2},
                    {"counts": [40, 10]},
                    {"counts": [10, 40]},
                ]
            }
        ],
    },
}
SOURCE_TABLE = {"name": OWN_SOURCE, "label": penguins.LABEL, "rows": _BIRDS[-20:]}
NEW_TASK = {"name": OWN_TASK, "label": penguins.LABEL, "id": "ring", "rows": _RINGED[:4]}
MORE_ROWS = {"rows": _RINGED[4:8]}
ROW = _RINGED[4]["ring"]
LABELS = {"labels": [{"id": ROW, "label": "female"}]}
SCORES = {"tags": [penguins.TAG]}
NEW_MODEL = Choice(
    {
        method: {
            "summary": f"{method}: {summary}",
            "value": {"name": MODEL, "task": TASK, "method": method, "sources": [*sources], "params": params},
        }
        for method, summary, sources, params in (
            ("auto", "weigh the sources, and correct them", penguins.WITHHELD_SOURCES, {"seed": 0}),
            ("recalibrate", "fit only an intercept and a slope", penguins.WITHHELD_SOURCES, {}),
            ("stdt", "use the most similar source, or a blend", penguins.WITHHELD_SOURCES, {"theta": 0.2}),
            ("cdv", "an SVM on everyone's rows", penguins.OPEN_SOURCES, {"kernel": "rbf", "C": 1}),
            ("cdv-cvm", "the same, for many rows", penguins.OPEN_SOURCES, {"max_core_set": 100}),
        )
    }
)
PREDICT = PREDICT_SOURCE = {"rows": _UNLABELLED}
EVALUATE = {"rows": _BIRDS[:6]}
VALIDATE = EVALUATE | {"positive": "male"}
INFER = {
    "inputs": [
        {"name": name, "datatype": "FP64", "shape": [2], "data": [bird[name] for bird in _UNLABELLED]}
        for name in penguins.MEASUREMENTS
    ]
}
LABELLED_CSV = as_csv(_RINGED[4:8])
UNLABELLED_CSV = as_csv(_UNLABELLED)
