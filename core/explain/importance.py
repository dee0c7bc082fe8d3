"""Measure which features a model relies on, and the direction of each one's effect."""

import numpy as np

from core.explain.explainer import whole
from core.explain.profile import NO_CLASS, Importance
from core.explain.shapley import sample_values
from core.numerics.arrays import Floats, Ints
from core.predictors.model import Model

_FEWEST_ROWS, _MOST_ROWS = 12, 48
_MOST_VALUES = 32_000  # rows × features × outputs
# A feature leans to a class if this share of its effect on the class is in one direction, and this share of
# all the probability that it moves goes to or from that class.
_CONSISTENT, _DOMINANT = 0.8, 0.4


def pick_rows(x: Floats, count: int) -> Ints:
    """Choose at most `count` rows by a hash of their values, so that the table's order does not matter."""
    bits = np.ascontiguousarray(x).view(np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) | np.uint64(1)
    order = np.argsort((bits ^ (bits >> np.uint64(32))) @ factors).astype(np.int32)
    picked: Ints = order[np.linspace(0, len(x) - 1, min(count, len(x))).astype(int)]
    return picked


def measure_importance(model: Model, baseline: Floats, x: Floats) -> Importance:
    """Average the rough Shapley values of some rows of `x`."""
    count = int(np.clip(_MOST_VALUES // (len(baseline) * model.target.width), _FEWEST_ROWS, _MOST_ROWS))
    x = x[pick_rows(x, count)]
    values = sample_values(whole(model, merged=True), baseline, x, pairs=1, rough=True)[:, 0]
    if not model.classes:
        values = np.concatenate([-values, values], axis=2)  # FALLS and RISES
    moved = np.abs(values).sum(axis=2) / 2  # what one class gains, another loses

    # Each row's side of the baseline: above or below it, or in the category that has moved the most.
    sides, category = 1.0 * (x > baseline) - (x < baseline), np.full(len(baseline), NO_CLASS, np.int32)
    for column in [place for place, feature in enumerate(model.features) if feature.type == "category"]:
        present = x[:, column] >= 0
        if (by_code := np.bincount(x[present, column].astype(int), moved[present, column])).any():
            category[column] = by_code.argmax()
        sides[:, column] = present & (x[:, column] == category[column])
    rises, sizes = np.einsum("rf,rfk->fk", sides, values), np.einsum("rf,rfk->fk", abs(sides), abs(values))
    best = np.arange(len(baseline)), rises.argmax(axis=1)
    leans = rises[best] > np.maximum(_CONSISTENT * sizes[best], _DOMINANT * sizes.sum(axis=1) / 2)
    leaning = np.where(leans, best[1], NO_CLASS).astype(np.int32)
    error = moved.std(axis=0) / max(len(x) - 1, 1) ** 0.5
    return Importance(moved.mean(axis=0), leaning, category, error, len(x))
