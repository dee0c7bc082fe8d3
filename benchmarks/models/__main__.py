"""Fit each kind of model on two thirds of the heart patients, upload it, and compare it on the rest."""

import argparse
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import app
from benchmarks.models.kinds import CATEGORIES, NUMBERS, Kind, kinds
from benchmarks.speed.servers import run_treegraft
from treegraft_client import Client

_COLUMNS = {0: "age", 1: "sex", 2: "chest_pain", 3: "blood_pressure", 4: "cholesterol", 6: "ecg"}
_COLUMNS |= {7: "heart_rate", 8: "angina", 9: "st_depression", 13: "severity"}


def patients() -> Any:
    files = sorted((Path(app.__file__).parent / "examples" / "heart").glob("*.data"))
    rows = pd.concat(pd.read_csv(file, header=None, na_values="?") for file in files)
    rows = rows[list(_COLUMNS)].rename(columns=_COLUMNS).dropna(subset="heart_rate").astype(float)
    for name in CATEGORIES:
        rows[name] = rows[name].map(lambda code, name=name: f"{name} {code:g}", na_action="ignore")
    rows["disease"], rows["severity"] = (rows.severity > 0).astype(int), rows.severity.clip(0, 2).astype(int)
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def compare(client: Client, kind: Kind, rows: Any) -> None:
    """Print the largest difference of an exact reading, or the mean difference of a surrogate."""
    x = kind.prepare(rows[NUMBERS + CATEGORIES])
    seen, new = x[: 2 * len(x) // 3], x[2 * len(x) // 3 :]
    model = kind.fit(seen, rows[kind.label][seen.index])
    classes = [0, 1] if kind.label == "disease" and not hasattr(model, "classes_") else None
    started = time.perf_counter()
    source = client.add_source("model", model=model, sample=seen, classes=classes)
    seconds = time.perf_counter() - started

    answer = client.predict_source("model", new, extrapolate=True)
    expected = np.asarray(getattr(model, "predict_proba", model.predict)(new))
    if "values" in answer:  # As a share of the prediction if it is exact, or else of the label's spread.
        scale = rows[kind.label].std() if source["surrogate"] else np.maximum(np.abs(expected), 1)
        differences = np.abs(answer["values"] - expected) / scale
    else:
        expected = np.column_stack([1 - expected, expected]) if expected.ndim == 1 else expected
        differences = np.abs(answer["probabilities"] - expected).sum(axis=1) / 2
    if source["surrogate"]:
        found = differences.mean()
        way = f"as a {source['kind']} surrogate, which reports {source['surrogate']['mean_difference']:.3f}"
    else:
        found = differences.max()
        way = f"exactly, checked on {source['checked']['rows'] if source['checked'] else 0} rows"
    print(f"| {kind.name} | {way} | {found:.2g} | {seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Only the kinds whose names have one of these.")
    words, rows = parser.parse_args().words or [""], patients()
    warnings.simplefilter("ignore")
    np.random.seed(0)
    print("| Model | Goes in | Difference | Seconds |\n|---|---|---|---|")
    with run_treegraft("--no-worker") as server:
        for kind in kinds():
            if any(word in kind.name for word in words):
                compare(server.client, kind, rows)


if __name__ == "__main__":
    main()
