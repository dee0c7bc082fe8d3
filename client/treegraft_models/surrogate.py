"""Fit a surrogate: a model that imitates another, from its predictions on some rows.

The surrogate is a linear score where that is close enough, and otherwise boosted trees.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from treegraft_models.columns import Column, inputs_of, raw
from treegraft_models.documents import Cell, Json, Score, Tree, write_model
from treegraft_models.errors import ModelError
from treegraft_models.readers.boosters import by_code
from treegraft_models.readers.scikit.estimators import score_on

Feature = tuple[str, Sequence[Cell] | None]
"""A name, and the categories whose codes its column holds, or None for numbers."""

_FEWEST_ROWS = 20
_CATEGORY_ROWS = 3  # A rarer category could identify someone, so it counts as missing.
_MOST_CATEGORIES = 250  # The booster takes no more.
_TRIAL_ROWS = 5000  # Enough for a linear score, and to choose the link of trees.

# These were chosen on SVMs, neural networks and bagged trees, fitted to three data sets.
_ROUNDS, _MOST_STAGES, _LEARNING_RATE, _LEAVES = 100, 6, 0.2, 63
_MOST_BOOSTERS = 60  # Each class has one in each stage. Beyond this many classes, trees are smaller.
_LEAST_PROBABILITY = 1e-3  # Where log-odds are cut off.
_LEAST_WEIGHT = 0.02  # Of a row whose probability is 0 or 1. One at a half has 0.25 more.
_LEAST_GAIN = 0.04  # The trees grow while another stage lowers the difference by this share.
_CLOSE_ENOUGH = 0.005  # Of a probability, or as a share of a quantity's spread.


class Examples(NamedTuple):
    """Rows, and the original's predictions: a column for each class, or one for a quantity."""

    x: Any
    y: Any

    def take(self, rows: Any) -> "Examples":
        return Examples(self.x[rows], self.y[rows])


class _Candidate(NamedTuple):
    predict: Callable[[Any], Any]
    score: Callable[[list[Column]], Score]

    def difference(self, examples: Examples) -> float:
        """For classes, this is the mean probability that would have to move from one to another."""
        errors = np.abs(self.predict(examples.x).reshape(examples.y.shape) - examples.y)
        return float(errors.sum(axis=1).mean() / min(examples.y.shape[1], 2))


def hold_out(count: int) -> tuple[Any, Any]:
    """Split rows into those to learn from, and a fifth to measure the surrogate on."""
    if count < _FEWEST_ROWS:
        raise ModelError(f"A surrogate needs at least {_FEWEST_ROWS} rows, and there are {count}.")
    order = np.random.default_rng(0).permutation(count)
    return order[count // 5 :], order[: count // 5]


def common_categories(codes: Any) -> Any:
    """The codes of the categories that are common enough for a surrogate to name."""
    found, counts = np.unique(codes[codes >= 0], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return np.sort(found[commonest[counts[commonest] >= _CATEGORY_ROWS]]).astype(int)


def fit_surrogate(
    features: Sequence[Feature],
    classes: Sequence[Cell] | None,
    training: Examples,
    tuning: Examples,
    held_out: Examples,
    rows: int,
    ranks: bool = False,
) -> Json:
    """`tuning` chooses among surrogates, and `held_out` measures the chosen one.

    `rows` is how many real rows there are, which stands in for the size of the original's training set.
    With `ranks`, the predictions are a survival model's risk scores, of which only the order is kept.
    """
    features, (training, tuning, held_out) = _trimmed(features, training, tuning, held_out)
    categorical = np.array([categories is not None for _, categories in features])
    enough = _CLOSE_ENOUGH * (1 if classes else np.abs(training.y - training.y.mean()).mean())

    def difference(candidate: _Candidate) -> float:
        return candidate.difference(tuning)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A fit that has not converged shows in its difference.
        trial = training.take(slice(_TRIAL_ROWS))
        best = min(_linear(trial, categorical), key=difference)
        if difference(best) > enough:
            links = ["identity", "logistic"] if classes else ["identity", "exp"][: 1 + (training.y.min() > 0)]
            link = min(links, key=lambda link: difference(next(_boosted(trial, categorical, link))))
            stages = _boosted(training, categorical, link)
            trees = next(stages)
            for _ in range(min(_MOST_STAGES, _MOST_BOOSTERS // training.y.shape[1]) - 1):
                found = difference(trees)
                if found <= enough or difference(grown := next(stages)) > found * (1 - _LEAST_GAIN):
                    break
                trees = grown
            best = min(best, trees, key=difference)
        measured = best.difference(held_out)

    columns = [raw(name) if listed is None else by_code(raw(name), listed, None) for name, listed in features]
    header = {"rows": rows, "surrogate": {"mean_difference": float(f"{measured:.3g}")}}
    score = replace(best.score(columns), header=header)
    return write_model(inputs_of(columns), classes, [score.linked("rank") if ranks else score]).document


def _trimmed(features: Sequence[Feature], *parts: Examples) -> tuple[list[Feature], list[Examples]]:
    """Leave out rare categories, and the features that do not vary in the first part."""
    kept, columns = list[Feature](), []
    for place, (name, categories) in enumerate(features):
        values = [part.x[:, place] for part in parts]
        if categories is not None:
            common, codes = common_categories(values[0]), np.full(len(categories) + 1, np.nan)
            codes[common], categories = np.arange(len(common)), [categories[code] for code in common]
            values = [codes[np.nan_to_num(own, nan=-1).astype(int)] for own in values]
        if len(np.unique(values[0])) > 1:
            kept.append((name, categories))
            columns.append(values)
    if not kept:
        raise ModelError("A surrogate needs rows that differ in some feature.")
    return kept, [Examples(np.column_stack(own), part.y) for *own, part in zip(*columns, parts, strict=True)]


def _linear(examples: Examples, categorical: Any) -> list[_Candidate]:
    """Fit linear candidates. They are hardly penalised, since predictions have no noise."""
    x, y = examples.take(slice(max(10 * _TRIAL_ROWS // examples.y.shape[1], _FEWEST_ROWS)))
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ~categorical),
        (OneHotEncoder(handle_unknown="ignore"), categorical),
    )
    design, outputs = encoder.fit_transform(x), y.shape[1]
    if outputs > 1:  # Each row stands once for each class, weighted by its probability.
        rows = np.repeat(np.arange(len(x)), outputs)
        labels = np.tile(range(outputs), len(x))
        fitted = [LogisticRegression(C=1e4, tol=1e-7, max_iter=300).fit(design[rows], labels, y.ravel())]
    else:
        regressors = [Ridge(1e-6, tol=1e-9), PoissonRegressor(alpha=1e-9, tol=1e-9, max_iter=300)]
        fitted = [regressor.fit(design, y[:, 0]) for regressor in regressors[: 1 + (y.min() > 0)]]
    method = "predict_proba" if outputs > 1 else "predict"
    pipelines = [make_pipeline(encoder, one) for one in fitted]
    return [_Candidate(getattr(one, method), partial(score_on, one)) for one in pipelines]


def _boosted(examples: Examples, categorical: Any, link: str) -> Iterator[_Candidate]:
    """Least-squares boosting on the scale of a link. Yields the model after each stage."""
    x, outputs = examples.x, examples.y.shape[1]
    y = examples.y[:, 1:] if outputs == 2 else examples.y
    # Each row is weighted by how far its prediction moves with its score.
    residuals, weights = y.copy(), np.ones_like(y)
    if link == "logistic":
        residuals = logit(y.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        weights = y * (1 - y) + _LEAST_WEIGHT
    elif link == "exp":
        residuals, weights = np.log(y), y / y.mean()
    # Thresholds fall on values of the rows, so round those to a thousandth of their spread or finer.
    unit = 10 ** np.floor(np.log10(np.fmax(np.nan_to_num(np.nanstd(x, axis=0)), 1e-300)) - 3)
    x = np.where(categorical, x, np.round(x / unit) * unit)
    booster = HistGradientBoostingRegressor(
        max_iter=_ROUNDS,
        learning_rate=_LEARNING_RATE,
        max_leaf_nodes=min(_LEAVES, _LEAVES * _MOST_BOOSTERS // outputs + 2),
        min_samples_leaf=min(max(len(x) // 500, 5), 20),
        categorical_features=categorical,
        early_stopping=False,
        random_state=0,
    )
    stages: list[list[Any]] = []
    while True:
        stage = [clone(booster).fit(x, *pair) for pair in zip(residuals.T, weights.T, strict=True)]
        residuals -= np.transpose([fitted.predict(x) for fitted in stage])
        stages = [*stages, stage]
        yield _Candidate(partial(_predict, stages, link, outputs), partial(_score, stages, link))


def _predict(stages: list[list[Any]], link: str, outputs: int, x: Any) -> Any:
    sums = np.sum([[booster.predict(x) for booster in stage] for stage in stages], axis=0).T
    found = {"identity": np.asarray, "logistic": expit, "exp": np.exp}[link](sums)
    if outputs == 1:
        return found
    found = (np.column_stack([1 - found, found]) if outputs == 2 else found).clip(1e-12, None)
    return found / found.sum(axis=1, keepdims=True)


def _score(stages: list[list[Any]], link: str, columns: list[Column]) -> Score:
    scores = [[score_on(booster, columns) for booster in stage] for stage in stages]
    trees = [Tree(tree.nodes, k) for stage in scores for k, one in enumerate(stage) for tree in one.trees]
    base = np.sum([[score.base[0] for score in stage] for stage in scores], axis=0)
    return Score(base.tolist(), trees, link=link)
