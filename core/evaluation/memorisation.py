"""Tell from a model's predictions alone whether it was trained on some labelled rows.

A flexible model has a spike at each of its training rows, where it fits that row's noise. So its median
prediction over close neighbours of those rows is clearly worse than its prediction at the rows themselves.
On new rows the two are about equally good. A median removes spikes, but unlike a mean it keeps a sharp
boundary, so a model that is simply right is not flagged.
"""

from functools import cached_property

import numpy as np
from scipy.special import chdtr

from core.data.rows import Rows
from core.evaluation.estimates import Sample
from core.evaluation.metrics import squared_errors
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.parts import Part

_MOST_ROWS, _FEWEST_ROWS, _NEIGHBOURS = 300, 8, 16
# These were chosen on a grid, to find the most boosters and forests that had seen a task's rows while
# flagging about 1% of honest models, on tuning draws of the accuracy benchmark and on noise-free rules.
_JITTER = 0.06  # the standard deviation of a number's move, in quantiles of its column
_FEW_VALUES, _SWAP_CHANCE = 5, 0.25  # a column of so few values is swapped with a row of a similar label
_LOSS_RATIO, _LEAST_T = 0.9, 1.5  # of the rows' loss to their neighbours', and its paired t statistic
_LOSS_FLOOR = 0.02  # of the labels' variance: added to both losses, so that a negligible one shows nothing
# A model that was fitted to just these rows has a mean residual near 0, and is not overconfident on them.
# The limit, in standard errors, admits 19 in 20 such forests, and 1 in 10 honest ones of the same size.
_SAME_SIZE, _MEAN_RESIDUAL, _LEAST_SLOPE = 0.05, 0.4, 0.99
_NEAR_PERFECT = 0.15  # of the labels' variance. So small a loss means an easy task, or else spikes
_ORTHOGONAL_CHANCE = 1e-3  # how often an honest linear model's residuals may be taken for a fit's


class MemorisationProbe:
    """Tests models on one task's labelled rows."""

    def __init__(self, task: Rows) -> None:
        self._all = task.labelled()
        self._rows = self._all.sample(_MOST_ROWS, seed=0)

    def is_memorised_by(self, predictor: Part) -> bool:
        rows = self._rows
        if len(rows) < _FEWEST_ROWS:
            return False
        truth, predictions = rows.target.outputs(rows.y), predictor(rows.x)
        loss, variance = squared_errors(truth, predictions), squared_errors(truth, truth.mean(axis=0)).mean()
        if loss.mean() >= variance:
            return False
        nearby = predictor(self._neighbours).reshape(_NEIGHBOURS, *truth.shape)
        smoothed = squared_errors(truth, np.median([predictions, *nearby], axis=0))
        floor, gains = _LOSS_FLOOR * variance, np.sqrt(smoothed) - np.sqrt(loss)
        is_large = loss.mean() + floor < _LOSS_RATIO * (smoothed.mean() + floor)
        size = Sample(np.ones(len(rows)), rows.group_numbers).effective_size(gains)
        return bool(is_large and gains.mean() > _LEAST_T * gains.std() / np.sqrt(size))

    def is_training_set_of(self, predictor: Part, training_rows: float | None) -> bool:
        """Whether the model was fitted to just these rows. This also finds one too simple to have spikes."""
        rows = self._all
        if training_rows is None or abs(training_rows - len(rows)) > _SAME_SIZE * len(rows):
            return False
        truth, predictions = rows.target.outputs(rows.y), predictor(rows.x)
        residuals, centred = truth - predictions, predictions - predictions.mean(axis=0)
        loss = np.square(residuals).sum()
        if loss < _NEAR_PERFECT * np.square(truth - truth.mean(axis=0)).sum():
            return False
        is_unbiased = np.square(residuals.sum(axis=0)).sum() < _MEAN_RESIDUAL**2 * loss
        return bool(is_unbiased and (truth * centred).sum() > _LEAST_SLOPE * np.square(centred).sum())

    def is_regression_on(self, predictor: Part, columns: Flags) -> bool:
        """Whether a linear model was fitted to just these rows: its residuals are orthogonal to `columns`."""
        rows = self._all
        residuals, x = rows.target.outputs(rows.y)[:, -1] - predictor(rows.x)[:, -1], rows.x[:, columns]
        x = x[:, np.isfinite(x).all(axis=0)]
        if len(rows) < _FEWEST_ROWS or not residuals.any():
            return False
        design = np.column_stack([np.ones(len(x)), (x - x[0]) / np.maximum(np.ptp(x, axis=0), 1e-300)])
        slopes, _, rank, _ = np.linalg.lstsq(design, residuals)
        explained = np.square(design @ slopes).sum() / np.square(residuals).mean()
        return bool(rank > 1 and chdtr(rank, explained) < _ORTHOGONAL_CHANCE)

    @cached_property
    def _neighbours(self) -> Floats:
        """(neighbours × rows, features). Numbers move in opposite pairs, so a trend cancels in the median."""
        rows, random = self._rows, np.random.default_rng(0)
        neighbours = np.repeat(rows.x[None], _NEIGHBOURS, axis=0)
        for index, (feature, column) in enumerate(zip(rows.features, rows.x.T, strict=True)):
            present = ~np.isnan(column)
            ordered, cells = np.sort(column[present]), neighbours[:, :, index]
            if feature.type == "category" or len(np.unique(ordered)) <= _FEW_VALUES:
                swapped = random.random(cells.shape) < _SWAP_CHANCE
                cells[swapped] = column[self._similar_rows(random)][swapped]
                continue
            ranks = sum(np.searchsorted(ordered, column[present], side) for side in ("left", "right"))
            moves = random.normal(0, _JITTER * len(ordered), (_NEIGHBOURS // 2, len(ordered)))
            ends = np.interp((ranks - 1) / 2 + np.array([moves, -moves]), np.arange(len(ordered)), ordered)
            cells[:, present] += np.concatenate(ends - ends[::-1]) / 2
        return neighbours.reshape(-1, len(rows.features))

    def _similar_rows(self, random: np.random.Generator) -> Ints:
        """(neighbours, rows): a random row of the same class, or from the same fifth of the quantities."""
        y = self._rows.y
        bands = y if self._rows.classes else np.searchsorted(np.quantile(y, [0.2, 0.4, 0.6, 0.8]), y)
        order = np.argsort(bands, kind="stable")
        first, last = (np.searchsorted(bands[order], bands, side) for side in ("left", "right"))
        return order[random.integers(first, last, (_NEIGHBOURS, len(y)))]
