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

# The greatest difference of an exact reading, and the mean difference of a surrogate.
_EXACT, _SURROGATE, _UNPRUNED = 1e-5, 0.03, 0.06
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


def compare(client: Client, kind: Kind, rows: Any) -> bool:
    """Print how the kind went in, and return whether that is close enough."""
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
        found, most = differences.mean(), _UNPRUNED if kind.unpruned else _SURROGATE
        way = f"{source['kind']} surrogate, said {source['surrogate']['mean_difference']:.3f}"
    else:
        found, most = differences.max(), _EXACT
        way = f"exactly, checked on {source['checked']['rows'] if source['checked'] else 0} rows"
    print(
        f"| {kind.name} | {way} | {found:.2g} | {seconds:.1f} | {'yes' if found <= most else 'NO'} |",
        flush=True,
    )
    return bool(found <= most)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Only the kinds whose names have one of these.")
    words, rows = parser.parse_args().words or [""], patients()
    warnings.simplefilter("ignore")
    np.random.seed(0)
    print("| Model | Goes in | Difference | Seconds | Close enough |\n|---|---|---|---|---|")
    with run_treegraft("--no-worker") as server:
        passed = [
            compare(server.client, kind, rows) for kind in kinds() if any(w in kind.name for w in words)
        ]
    print(f"\n{sum(passed)} of {len(passed)} are close enough.")


if __name__ == "__main__":
    main()
