"""Blend the adapted sources with the task's own models, and calibrate, by held-out likelihood."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from core.data.rows import Rows
from core.evaluation.folds import deal_folds
from core.methods.auto.learners import forest
from core.methods.auto.priors import Priors, for_target
from core.methods.auto.regression import Coefficients, Design, Posterior, Regression
from core.methods.auto.weighting import Predictors
from core.numerics.arrays import Floats
from core.predictors.parts import Chain, Linear, Link, softmax

_HELD_OUT_ROWS = 1000  # enough to blend and calibrate by, so a large task needs only some of its folds
_FEW_LABELS = 15  # what a prior guess of a correlation is worth
_MOST_GAIN = 8
_LEAST_FREQUENCY = 0.02
_LEAST_KNEE = 0.1  # of a frequency, so that an estimate just below 0 is not taken to be impossible
_SCALING_ROUNDS = 4  # of iterative proportional fitting

# Posterior means are taken on grids: the log odds of the own models' share and of the forest's share of that,
# and the logarithm of the calibration slope.
_OWN, _FOREST = (axis.ravel() for axis in np.meshgrid(np.arange(-7.0, 5, 1.25), np.arange(-3.0, 4, 2)))
_SHARES = np.column_stack([expit(-_OWN), expit(_OWN) * expit(_FOREST), expit(_OWN) * expit(-_FOREST)])
_SLOPES = np.linspace(-3, 3, 7)


class Blend(NamedTuple):
    """The model is link(coefficients(design) + forest · the task's forest)."""

    coefficients: Coefficients
    forest: float
    link: Chain
    held_out: Floats  # its predictions for the rows `Stack.tested`


class Stack:
    """The fits to a task's labelled rows and to its folds, which do not depend on the priors."""

    def __init__(self, predictors: Predictors, design: Design, rows: Rows, trees: int, seed: int) -> None:
        target, outputs = rows.target, rows.target.outputs(rows.y)
        # The rows of a group count as one, so that a file that was added twice adds no confidence.
        weights = 1 / np.bincount(rows.group_numbers)[rows.group_numbers]
        self._whole = Regression(predictors, design, target, outputs, weights)
        self._mean, self.forest = outputs.mean(axis=0), forest(rows, trees, seed)

        folds, self._folds = deal_folds(rows, seed), []
        tested, own = [np.empty(0, np.intp)], [np.empty((3, 0, target.width))]
        for fold in range(folds.max() + 1 if folds.any() else 0):
            if sum(map(len, tested)) >= _HELD_OUT_ROWS:
                break
            seen, unseen = folds != fold, design.take(folds == fold)
            regression = Regression(predictors, design.take(seen), target, outputs[seen], weights[seen])
            by_trees = forest(rows.take(seen), trees // 3, seed + 1 + fold)(rows.x[~seen])
            mean = np.broadcast_to(outputs[seen].mean(axis=0), by_trees.shape)
            own.append(np.array([by_trees - mean, regression.ridge()(unseen), mean]))
            tested.append(np.flatnonzero(~seen))
            self._folds.append((regression, unseen))
        self.tested = np.concatenate(tested)
        self._departures, self._means = np.split(np.concatenate(own, axis=1), [2])
        self._target, self._y, self._weights = target, rows.y[self.tested], weights[self.tested]

    def blend(self, priors: Priors) -> Blend:
        posterior, gains = self._whole.posterior(priors), self._gains(priors)
        adapted = [regression.posterior(priors).coefficients(unseen) for regression, unseen in self._folds]
        own = self._means + gains[:, None, None] * self._departures
        held_out = np.array([np.vstack([own[0, :0], *adapted]), *own])

        candidates = self._link(posterior, priors, 0)(np.tensordot(_SHARES, held_out, 1))
        shares = self._average(_SHARES, candidates, self._log_prior(posterior, priors))
        blended = np.tensordot(shares, held_out, 1)
        candidates = np.array([self._link(posterior, priors, slope)(blended) for slope in _SLOPES])
        slope = float(self._average(_SLOPES, candidates, -(_SLOPES**2) / 2))
        link = self._link(posterior, priors, slope)
        if self._target.classes and len(blended):
            link = _keeping_the_mean(link, blended)

        sources, ridge = posterior.coefficients, self._whole.ridge()
        by_sources, (by_forest, by_ridge) = shares[0], shares[1:] * gains
        bases = [by_sources * a + by_ridge * b for a, b in zip(sources.bases, ridge.bases, strict=True)]
        bias = by_sources * sources.bias + by_ridge * ridge.bias
        bias += (1 - by_sources) * posterior.level - by_forest * self._mean
        return Blend(
            Coefficients(by_sources * sources.views, bases, bias), float(by_forest), link, link(blended)
        )

    def _average(self, grid: Floats, predictions: Floats, log_prior: Floats) -> Floats:
        """The posterior mean of `grid`, given the held-out predictions at each of its points."""
        return softmax(log_prior + self._target.log_likelihood(self._y, predictions, self._weights)) @ grid

    def _log_prior(self, posterior: Posterior, priors: Priors) -> Floats:
        """The more the sources need correcting, the more the task's own models are expected to add."""
        centre = for_target(priors.own, self._target) - priors.own_by_shift * posterior.closeness
        centre += priors.own_if_unrelated * posterior.unrelated
        centre += priors.own_by_labels * np.log((self._weights.sum() + 1) / _FEW_LABELS)
        return np.asarray(
            -((_OWN - centre) ** 2 + (_FOREST - priors.own_forest) ** 2) / (2 * priors.own_spread**2)
        )

    def _gains(self, priors: Priors) -> Floats:
        """How much to amplify the departures of the forest and of the ridge regression from the mean label.

        With many features and few rows, a model that ranks well still barely moves from the mean, and would
        be drowned in a blend. So it is scaled to the size that its correlation with the labels warrants.
        """
        labels = (self._target.outputs(self._y) - self._mean).ravel()
        departures, count = self._departures.reshape(2, len(labels)), self._weights.sum()
        sizes, wanted = np.linalg.norm(departures, axis=1), np.linalg.norm(labels)
        sizes = np.where(sizes > 1e-9 * wanted, sizes, np.inf)
        seen = departures @ labels / sizes
        usable = (count * seen + _FEW_LABELS * priors.correlation * self._whole.information * wanted) / (
            count + _FEW_LABELS
        )
        return np.asarray(np.clip(usable / sizes, 1, _MOST_GAIN))

    def _link(self, posterior: Posterior, priors: Priors, change: float) -> Chain:
        """From estimates of probabilities, which may stray outside 0 to 1, to probabilities.

        Well above its knee an estimate is kept. Its log odds then move away from those of the task's level,
        by a slope that is `change` prior deviations from the usual one. A quantity needs no link.
        """
        if not self._target.classes:
            return Chain(())
        fading, width = np.exp(-priors.fading * posterior.closeness), self._target.width
        level = posterior.level.clip(_LEAST_FREQUENCY / width)
        knee = (_LEAST_KNEE + abs(priors.knee) * fading) * level.clip(_LEAST_FREQUENCY, 1 / width)
        slope = np.exp(priors.sharpening * (fading + 2 * change))
        calibration = Linear(slope * np.eye(width), slope * np.log(knee / level) + np.log(level))
        return Chain(
            (Linear(np.diag(1 / knee), np.zeros(width)), Link("log_softplus"), calibration, Link("softmax"))
        )


def _keeping_the_mean(link: Chain, estimates: Floats) -> Chain:
    """Move the link's intercepts, so that it does not change the mean of these estimates."""
    *start, calibration, last = link.parts
    assert isinstance(calibration, Linear)
    scores, shift = Chain((*start, calibration))(estimates), np.zeros(estimates.shape[1])
    wanted = estimates.mean(axis=0).clip(0, 1) + _LEAST_FREQUENCY / len(shift)
    for _ in range(_SCALING_ROUNDS):
        shift += np.log(wanted / (softmax(scores + shift).mean(axis=0) + _LEAST_FREQUENCY / len(shift)))
    return Chain((*start, Linear(calibration.weights, calibration.bias + shift), last))
