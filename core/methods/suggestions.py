"""Which of a task's rows to label next.

What the model gets wrong is taken to vary smoothly with the features, and with what the sources say: a
Gaussian process. Each pick is the row whose label would remove the most of its variance, over all the rows,
of which those that the model is unsure of count most. The least certain rows alone are too alike.
"""

import numpy as np

from core.data.rows import Rows, sample_indices
from core.explain.origins import opinions
from core.methods.auto.bases import standardizer
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.model import Model

MOST_SUGGESTIONS = 500
_CANDIDATES, _LABELLED_ROWS = 1000, 500  # samples, since each pick costs the square of their number
_SHARPNESS = 0.5  # gamma · total variance
_NOISE = 1.0  # a label's variance, where that of the process is 1
_OPINION_SHARE = 0.5  # of the distance between rows


def suggest(model: Model, task: Rows, count: int) -> Ints:
    """The places of up to `count` unlabelled rows, the most useful first."""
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
    where = standardizer(Rows(model.features, model.target, x, model.target.unlabelled(len(x))))(x)
    said = np.hstack(opinions(model.predictor, x) or [model.predict(x)])
    distances = (1 - _OPINION_SHARE) * _distances(where) + _OPINION_SHARE * _distances(said)
    return np.asarray(np.exp(-_SHARPNESS * distances))


def _distances(points: Floats) -> Floats:
    """Squared, in units of the points' total variance."""
    points = points - points.mean(axis=0)
    products = points @ points.T
    norms = products.diagonal()
    return np.asarray((norms[:, None] + norms - 2 * products) / (norms.mean() or 1))


def _doubt(model: Model, x: Floats) -> Floats:
    """The variance that the model expects of each row's label, up to a factor."""
    said = model.predict(x)
    if model.intervals:
        return model.intervals.spread(said[:, 0], x) ** 2
    return np.asarray(1 - (said**2).sum(axis=1) + 1e-6)
