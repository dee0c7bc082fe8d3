"""python -m benchmarks.fleets: one model for many sites, beside CatBoost and GPBoost.

A fleet is up to 60 domains of one data set, each with 10 to 80 labels, and is tested on up to 300 other rows
of each. Draw 0 is the one that is reported. GPBoost is left out unless it is installed.
"""

import argparse
import importlib
import importlib.util
import itertools
import resource
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import read_training
from app.platform.limits import Limits
from benchmarks.accuracy.tasks import as_shown, dataset_name
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes, Quantity, move_outputs
from core.evaluation.folds import deal_folds
from core.evaluation.held_out import predict_under
from core.methods.params import AutoParams
from core.methods.table import train
from core.numerics.arrays import Flags, Floats, Ints
from core.numerics.progress import quietly
from core.predictors.model import Model

SITE, LEVEL = "domain", 0.9
_FEWEST_SITES, _MOST_SITES, _SITE_ROWS, _TEST_ROWS, _MOST_FEATURES = 5, 60, 60, 300, 150
_SIZES = {"no label": (0, 0), "1 to 20 labels": (1, 20), "21 to 40": (21, 40), "over 40": (41, np.inf)}

Learner = Callable[[Rows, Rows], Floats]
"""Learns from the first rows, and gives the outputs for the second."""


def draw_fleets(data: Path, folder: str, draw: int) -> Iterator[tuple[str, Rows, Rows]]:
    """Each data set's name, its labelled rows and its test rows."""
    for path in sorted((data / folder).glob("*.csv.gz")):
        target: Any = "quantity" if folder == "quantities" else "classes"
        rows = read_training(
            path.read_bytes(), "label", TableOptions(site=SITE), Limits(), target=target
        ).rows
        rows, random = replace(rows, site=SITE), np.random.default_rng([draw, zlib.crc32(path.name.encode())])
        rows = rows.take(random.permutation(len(rows)))
        sites = [np.flatnonzero(rows.sites == site) for site in random.permutation(rows.sites.max() + 1)]
        sites = [site for site in sites if len(site) >= _SITE_ROWS][:_MOST_SITES]
        if len(sites) >= _FEWEST_SITES and len(rows.features) <= _MOST_FEATURES:
            parts = [np.split(site, [min(int(10 * 8 ** random.random()), len(site) // 2)]) for site in sites]
            labelled, test = zip(*((first, rest[:_TEST_ROWS]) for first, rest in parts), strict=True)
            yield dataset_name(path), rows.take(np.concatenate(labelled)), rows.take(np.concatenate(test))


def simulate(sites: int, labels: int, *, classes: bool, width: int = 20) -> tuple[Rows, Rows]:
    """Sites that share a curve and an interaction, and differ in their level and in two slopes."""
    random = np.random.default_rng(0)
    site = np.tile(np.arange(sites), labels + 20)
    x, own = random.normal(size=(len(site), width)), random.normal(size=(sites, 3))[site]
    score = x[:, :6] @ np.linspace(0.8, 0.2, 6) + np.sin(2 * x[:, 6]) + 0.7 * x[:, 0] * x[:, 7]
    score += own[:, 0] + 0.4 * (own[:, 1:] * x[:, :2]).sum(axis=1) + random.logistic(size=len(site))
    features = (
        *(Feature(f"x{j}", "number") for j in range(width)),
        Feature(SITE, "category", (*range(sites),)),
    )
    target, y = (Classes((0, 1)), (score > 0).astype(np.int32)) if classes else (Quantity(), score)
    rows = Rows(features, target, np.column_stack([x, site]), y, site=SITE)
    return rows.take(slice(sites * labels)), rows.take(slice(sites * labels, None))


def loss(test: Rows, outputs: Floats) -> float:
    """The log loss, or the root mean squared error."""
    if test.classes:
        return float(-np.log(outputs[np.arange(len(test)), test.y].clip(1e-3)).mean())
    return float(np.sqrt(np.mean((outputs[:, 0] - test.y) ** 2)))


def fit_treegraft(rows: Rows, *, evaluate: bool = False) -> Model:
    return train("auto", as_shown(rows), [], AutoParams(evaluate=evaluate), quietly).model


def treegraft(rows: Rows, test: Rows, *, evaluate: bool = False) -> Floats:
    return predict_under(fit_treegraft(rows, evaluate=evaluate), test)


def catboost(rows: Rows, test: Rows) -> Floats:
    """With its defaults, and the site as a category."""
    library = importlib.import_module("catboost")
    categories = [place for place, feature in enumerate(rows.features) if feature.type == "category"]
    x = np.vstack([rows.x, test.x]).astype(object)
    x[:, categories] = x[:, categories].astype(str)
    kind = library.CatBoostClassifier if rows.classes else library.CatBoostRegressor
    model = kind(cat_features=categories, verbose=0, allow_writing_files=False).fit(x[: len(rows)], rows.y)
    if not rows.classes:
        return np.asarray(model.predict(x[len(rows) :]))[:, None]
    return move_outputs(model.predict_proba(x[len(rows) :]), model.classes_, rows.target.width)


def gpboost(rows: Rows, test: Rows) -> Floats:
    """Boosting with a random intercept. It has no model of several classes, so each faces the rest."""
    if not rows.classes:  # Its steps depend on the label's unit.
        mean, unit = rows.y.mean(), rows.y.std()
        return np.asarray(mean + unit * _tuned_gpboost(rows, (rows.y - mean) / unit, test)[:, None])
    outputs = rows.target.outputs(rows.y).T
    if len(rows.classes) == 2:
        return np.column_stack([1 - (second := _tuned_gpboost(rows, outputs[1], test)), second])
    found = np.column_stack([_tuned_gpboost(rows, y, test) for y in outputs])
    return np.asarray(found / found.sum(axis=1, keepdims=True))


def _tuned_gpboost(rows: Rows, y: Floats, test: Rows) -> Floats:
    """Choose the size of the trees and of their leaves, and their number, by five-fold cross-validation."""
    library, folds = importlib.import_module("gpboost"), deal_folds(rows, 0)
    x, test_x = (np.delete(each.x, rows.site_column or 0, axis=1) for each in (rows, test))
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]

    def inputs() -> dict[str, Any]:
        likelihood = "bernoulli_logit" if rows.classes else "gaussian"
        effects = library.GPModel(group_data=rows.sites, likelihood=likelihood)
        return {"train_set": library.Dataset(x, y), "gp_model": effects}

    tried = []
    for leaves, leaf_rows in itertools.product((2, 8, 32), (5, 20)):
        params: dict[str, Any] = {
            "num_leaves": leaves,
            "min_data_in_leaf": leaf_rows,
            "learning_rate": 0.1 if rows.classes else 0.02,
            "verbose": -1,
        }
        params |= {"metric": "binary_logloss" if rows.classes else "l2"}
        found = library.cv(params, num_boost_round=500, folds=splits, early_stopping_rounds=20, **inputs())
        losses = next(iter(found.values()))
        tried.append((min(losses), int(np.argmin(losses)) + 1, params))
    _, rounds, params = min(tried, key=lambda result: result[0])
    model = library.train(params, num_boost_round=rounds, **inputs())
    return np.asarray(model.predict(test_x, group_data_pred=test.sites, pred_latent=False)["response_mean"])


def coverage(rows: Rows, test: Rows) -> tuple[Flags, Ints]:
    """Whether each test row's interval holds, and its site's labels. Every fourth site loses its labels."""
    rows = rows.take(~np.isin(rows.sites, np.unique(rows.sites)[::4]))
    model = fit_treegraft(rows)
    assert model.intervals
    x = test.under(model.features).x
    low, high = model.intervals(model.predict(x)[:, 0], LEVEL, x).T
    labels = np.bincount(rows.sites, minlength=test.sites.max() + 1)[test.sites]
    return (low <= test.y) & (test.y <= high), labels


def report_accuracy(data: Path, draw: int) -> None:
    learners: dict[str, Learner] = {"CatBoost": catboost, "Treegraft": treegraft}
    if importlib.util.find_spec("gpboost"):
        learners["GPBoost, tuned"] = gpboost
    for folder in ("domains", "quantities"):
        print(f"\n| Loss, as a ratio | {' | '.join(learners)} |\n|---{'|---' * len(learners)}|")
        ratios = []
        for name, rows, test in draw_fleets(data, folder, draw):
            losses = np.array([loss(test, learner(rows, test)) for learner in learners.values()])
            ratios.append(losses / losses[0])
            _print_row(name, ratios[-1], ".3f")
        _print_row("Geometric mean", np.exp(np.log(ratios).mean(axis=0)), ".3f")


def report_coverage(data: Path, draw: int) -> None:
    found = [
        coverage(*fleet[1:]) for more in range(5) for fleet in draw_fleets(data, "quantities", draw + more)
    ]
    holds, labels = map(np.concatenate, zip(*found, strict=True))
    print(f"| Site | Rows within their {LEVEL:.0%} interval |\n|---|---|")
    for name, (fewest, most) in _SIZES.items():
        _print_row(name, np.array([holds[(fewest <= labels) & (labels <= most)].mean()]), ".1%")


def report_speed(sites: int) -> None:
    """Treegraft runs first, so that the process's peak memory is its own."""
    learners: dict[str, Learner] = {
        "Treegraft, with evidence": lambda rows, test: treegraft(rows, test, evaluate=True),
        "CatBoost": catboost,
    }
    treegraft(*simulate(10, 20, classes=True))  # Load the compiled code.
    print(f"| {sites:,} sites of 50 labels | Seconds | CPU seconds | Peak GB so far | Loss |\n{'|---' * 5}|")
    for (name, learner), classes in itertools.product(learners.items(), (True, False)):
        rows, test = simulate(sites, 50, classes=classes)
        start = np.array([time.perf_counter(), time.process_time()])
        outputs = learner(rows, test)
        seconds = np.array([time.perf_counter(), time.process_time()]) - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        _print_row(f"{name}, {rows.target.kind}", np.append(seconds, [peak, loss(test, outputs)]), ".3g")


def _print_row(name: str, figures: Floats, spec: str) -> None:
    print(f"| {name} | {' | '.join(format(figure, spec) for figure in figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fleets", description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "coverage", "speed"])
    parser.add_argument("data", type=Path, nargs="?", help="a folder with domains/ and quantities/")
    parser.add_argument("--draw", type=int, default=0)
    parser.add_argument("--sites", type=int, default=1000, help="in the simulated fleet that is timed")
    arguments = parser.parse_args()
    if arguments.measure == "speed":
        report_speed(arguments.sites)
    elif arguments.data is None:
        parser.error(f"{arguments.measure} needs the folder of data")
    else:
        report = report_accuracy if arguments.measure == "accuracy" else report_coverage
        report(arguments.data, arguments.draw)


if __name__ == "__main__":
    main()
