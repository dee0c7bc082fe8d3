"""The Palmer penguins as a transfer task: each colony, a species on an island, is a site."""

import csv
from functools import cache
from importlib.resources import files
from typing import Any

CREDIT = "Palmer penguins, by Gorman, Horst and Hill (CC0)"
TAG = "penguins"
LABEL = "sex"
MEASUREMENTS = ("bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g")

TASK = "adelie-dream"
OPEN_SOURCES = ("adelie-biscoe", "chinstrap-dream")
WITHHELD_SOURCES = ("adelie-torgersen", "gentoo-biscoe")
_TASK_BIRDS = 10

Birds = list[dict[str, Any]]


@cache
def colonies() -> dict[str, Birds]:
    """The birds whose sex is known, in the order of the file."""
    found: dict[str, Birds] = {}
    for bird in csv.DictReader((files("app") / "examples/penguins.csv").read_text().splitlines()):
        if bird[LABEL] != "NA":
            row = {name: float(bird[name]) for name in MEASUREMENTS} | {LABEL: bird[LABEL]}
            found.setdefault(f"{bird['species']}-{bird['island']}".lower(), []).append(row)
    return found


def labelled_birds() -> Birds:
    return colonies()[TASK][:_TASK_BIRDS]


def remaining_birds() -> Birds:
    return colonies()[TASK][_TASK_BIRDS:]
