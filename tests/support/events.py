"""Made-up times to an event, whose true risks are known."""

import numpy as np

from tests.support.registry import add_source, add_task

HORIZON = 5
EVENT = {"label": "died", "target": "event", "time": "years"}


def log_hazard(rows, level=0.0):
    return np.array([level - 2.1 + 0.04 * (row["age"] - 60) + 0.7 * (row["stage"] == "late") for row in rows])


def true_risks(rows, level=0.0):
    return -np.expm1(-HORIZON * np.exp(log_hazard(rows, level)))


def make_patients(count, seed=0, level=0.0, longest=9.0):
    """Each is followed for a random time of up to `longest` years."""
    random = np.random.default_rng(seed)
    ages, stages = random.uniform(35, 85, count).round(1), random.choice(["early", "late"], count)
    rows = [{"age": age, "stage": stage} for age, stage in zip(ages.tolist(), stages.tolist(), strict=True)]
    event, end = random.exponential(np.exp(-log_hazard(rows, level))), random.uniform(0.5, longest, count)
    outcomes = zip(np.minimum(event, end).round(3).tolist(), (event <= end).tolist(), strict=True)
    return [
        row | {"years": years, "died": int(died)} for row, (years, died) in zip(rows, outcomes, strict=True)
    ]


def cox_document(per_year=1.0, **fields):
    """The true model at level 0, with times in a unit of which a year has `per_year`."""
    stage = {"name": "stage", "type": "category", "categories": ["early", "late"]}
    terms = [
        {"feature": "age", "center": 60, "coefficient": 0.04},
        {"feature": "stage", "category": "late", "coefficient": 0.7},
    ]
    return {
        "format": "treegraft/2",
        "target": "event",
        "features": [{"name": "age", "type": "number"}, stage],
        "linear": {"intercept": 0, "terms": terms},
        "baseline": [
            {"time": t * per_year, "survival": float(np.exp(-t * np.exp(-2.1)))} for t in (2, 5, 10)
        ],
    } | fields


def add_event_task(server, rows, **fields):
    return add_task(server, rows, **EVENT | {"horizon": HORIZON} | fields)


def add_event_source(server, rows, **fields):
    return add_source(server, rows=rows, **EVENT | fields)
