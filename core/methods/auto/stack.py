"""Blend the adapted sources with the task's own models, and calibrate, on held-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from core.data.rows import Rows
from core.evaluation.folds import deal_folds
from core.methods.auto.learners import forest
from core.methods.auto.priors import Priors, for_target
from core.methods.auto.regression import Coefficients, Design, Regression
from core.methods.auto.weighting import Predictors
from core.numerics.arrays import Floats
from core.predictors.parts import Chain, Linear, Link, softmax

_HELD_OUT_ROWS = 1000  # enough to blend and calibrate by, so a large task needs only some of its folds
_NODES = np.linspace(-3, 3, 9)  # for averaging over a normal prior
_FOREST_SHARES = np.array([0.1, 0.5, 0.9])
_PRIOR_ROWS, _MOST_GAIN = 15, 8
_SLOPE_SPREAD = 0.3


class Blend(NamedTuple):
    """The model is link(coefficients(design) + forest · the task's forest)."""

    coefficients: Coefficients
    forest: float
    link: Chain
    held_out: Floats  # its predictions for `Stack.tested`


class Stack:
    """The fits to a task's labelled rows, and to its folds, which do not depend on the priors."""

    def __init__(self, predictors: Predictors, design: Design, rows: Rows, trees: int, seed: int) -> None:
        self._rows, outputs = rows, rows.target.outputs(rows.y)
        # The rows of a group count as one, so that a file that was added twice adds no confidence.
        weights = 1 / np.bincount(rows.group_numbers)[rows.group_numbers]
        self._whole = Regression(predictors, design, rows.target, outputs, weights)
        self._ridge, self.forest = self._whole.ridge(), forest(rows, trees, seed)
        self._mean, self._count = outputs.mean(axis=0), float(weights.sum())

        folds, self._folds = deal_folds(rows, seed), []
        tested, own = [np.empty(0, np.intp)], [np.empty((3, 0, rows.target.width))]
        for fold in range(folds.max() + 1 if folds.any() else 0):
            if sum(map(len, tested)) >= _HELD_OUT_ROWS:
                break
            seen, unseen, mean = (
                folds != fold,
                design.take(folds == fold),
                outputs[folds != fold].mean(axis=0),
            )
            regression = Regression(predictors, design.take(seen), rows.target, outputs[seen], weights[seen])
            trees_say = forest(rows.take(seen), trees // 3, seed + 1 + fold)(rows.x[~seen]) - mean
            own.append(np.array([trees_say, regression.ridge()(unseen), mean + 0 * trees_say]))
            tested.append(np.flatnonzero(~seen))
            self._folds.append((regression, unseen))
        self.tested = np.concatenate(tested)
        self._own, self._weights = np.concatenate(own, axis=1), weights[self.tested]

    def blend(self, priors: Priors) -> Blend:
        target, y = self._rows.target, self._rows.y[self.tested]
        posterior = self._whole.posterior(priors)
        adapted = [fit.posterior(priors).coefficients(unseen) for fit, unseen in self._folds]
        gains = np.array([self._gain(shifts, priors) for shifts in self._own[:2]])
        held_out = np.array(
            [np.vstack([self._own[0, :0], *adapted]), *(self._own[2] + gains[:, None, None] * self._own[:2])]
        )

        # The more the sources need correcting, the more the task's own models are expected to add.
        centre = for_target(priors.own, target) - priors.own_by_shift * posterior.closeness
        centre += priors.own_if_unrelated * posterior.unrelated + priors.own_by_labels * np.log(
            min(self._count, 300) / 40
        )
        own = np.repeat(expit(centre + priors.own_spread * _NODES), len(_FOREST_SHARES))
        trees = np.tile(_FOREST_SHARES, len(_NODES))
        candidates = np.column_stack([1 - own, own * trees, own * (1 - trees)])
        fading = np.exp(-priors.fading * posterior.closeness)
        knee = priors.knee * fading * posterior.level.clip(0.02, 1 / target.width)
        slope = priors.sharpening * fading

        def link(change: float) -> Chain:
            return probability_link(knee, np.exp(slope + change)) if target.classes else Chain(())

        fits = target.log_likelihood(y, link(0)(np.tensordot(candidates, held_out, 1)), self._weights)
        shares = softmax(fits - np.repeat(_NODES**2 / 2, len(_FOREST_SHARES))) @ candidates
        blended = np.tensordot(shares, held_out, 1)
        fits = target.log_likelihood(
            y, np.array([link(_SLOPE_SPREAD * node)(blended) for node in _NODES]), self._weights
        )
        calibrated = link(_SLOPE_SPREAD * float(softmax(fits - _NODES**2 / 2) @ _NODES))

        (views, bases, bias), (forest_weight, ridge_weight) = posterior.coefficients, shares[1:] * gains
        coefficients = Coefficients(
            shares[0] * views,
            [shares[0] * a + ridge_weight * b for a, b in zip(bases, self._ridge.bases, strict=True)],
            shares[0] * bias
            + (1 - shares[0]) * posterior.level
            + ridge_weight * self._ridge.bias
            - forest_weight * self._mean,
        )
        return Blend(coefficients, float(forest_weight), calibrated, calibrated(blended))

    def _gain(self, shifts: Floats, priors: Priors) -> float:
        """How much to amplify a model, given its held-out shifts from the mean label.

        With many features and few rows, a model that ranks well still barely moves from the mean, and would
        be drowned in a blend. So it is scaled to the size that its correlation with the labels warrants.
        """
        labels = self._rows.target.outputs(self._rows.y[self.tested]) - self._mean
        size, wanted = float(np.linalg.norm(shifts)), float(np.linalg.norm(labels))
        if not size or not wanted:
            return 1.0
        count, seen = self._weights.sum(), np.vdot(shifts, labels) / size / wanted
        correlation = (count * seen + _PRIOR_ROWS * priors.correlation) / (count + _PRIOR_ROWS)
        return float(np.clip(correlation * wanted / size, 1, _MOST_GAIN))


def probability_link(knee: Floats, slope: float) -> Chain:
    """From estimates of probabilities, which may stray outside 0 to 1, to probabilities.

    Well above its `knee` an estimate is kept, and then raised to the power `slope`.
    """
    scale = Linear(np.diag(1 / knee), np.zeros(len(knee)))
    sharpen = Linear(slope * np.eye(len(knee)), slope * np.log(knee))
    return Chain((scale, Link("log_softplus"), sharpen, Link("softmax")))
