"""Choose which of a task's rows to label next.

The model's errors are treated as a Gaussian process over the features and the sources' predictions. Each pick
is the row whose label would remove the most variance over all rows, weighted by how unsure the model is of
them. Picking the least certain rows instead would give rows that are too alike.
"""

import numpy as np

from core.data.rows import Rows, sample_indices
from core.explain.origins import source_contributions
from core.methods.auto.bases import standardizer
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.model import Model

MOST_SUGGESTIONS = 500
_CANDIDATES, _LABELLED_ROWS = 1000, 500  # Each pick costs the square of these sample sizes.
_SHARPNESS = 0.5  # gamma · total variance
_NOISE = 1.0  # a label's variance, where that of the process is 1


def suggest(model: Model, task: Rows, count: int) -> Ints:
    """Return the positions of up to `count` unlabelled rows, the most useful first."""
    known = task.target.known(task.y)
    pool, labelled = _sample(~known, _CANDIDATES), _sample(known, _LABELLED_ROWS)
    if not len(pool):
        return pool
    x = task.take(np.append(pool, labelled)).under(model.features).x
    kernel, size = _kernel(model, x), len(pool)
    seen = kernel[size:, size:] + _NOISE * np.eye(len(labelled))
    covariance = kernel[:size, :size] - kernel[:size, size:] @ np.linalg.solve(seen, kernel[size:, :size])
    doubt = _doubt(model, x[:size])
    picks: list[int] = []
    for _ in range(min(count, size)):
        variances = covariance.diagonal() + _NOISE
        removed = doubt @ covariance**2 / variances
        removed[picks] = -1
        picks.append(best := int(removed.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return pool[picks]


def _sample(among: Flags, most: int) -> Ints:
    places = np.flatnonzero(among)
    return places[sample_indices(len(places), most, seed=0)]


def _kernel(model: Model, x: Floats) -> Floats:
    encoded = standardizer(Rows(model.features, model.target, x, model.target.unlabelled(len(x))))(x)
    predicted = np.hstack(source_contributions(model.predictor, x) or [model.predict(x)])
    distances = (_distances(encoded) + _distances(predicted)) / 2
    return np.asarray(np.exp(-_SHARPNESS * distances))


def _distances(points: Floats) -> Floats:
    """Return the squared distances, in units of the points' total variance."""
    points = points - points.mean(axis=0)
    products = points @ points.T
    norms = products.diagonal()
    return np.asarray((norms[:, None] + norms - 2 * products) / (norms.mean() or 1))


def _doubt(model: Model, x: Floats) -> Floats:
    """Return the variance that the model expects of each row's label, up to a factor."""
    predicted = model.predict(x)
    if model.intervals:
        return model.intervals.spread(predicted[:, 0], x) ** 2
    return np.asarray(1 - (predicted**2).sum(axis=1) + 1e-6)
