"""Choosing C, the coupling and the kernel's width by cross-validation.

A few rows cannot rank a grid. So the search starts from sound defaults, and moves one parameter at a time,
only on clear evidence. The sources' rows may first sharpen the kernel. Then the target's rows judge every
parameter, by the Brier score, which shows a gain on far fewer rows than AUC does. Large sources are
represented by a sample.
"""

from dataclasses import replace

import numpy as np

from core.data.rows import Rows, sample_indices
from core.evaluation.folds import deal_folds, deal_labels
from core.evaluation.metrics import auc_difference, auc_terms, loss_gain
from core.methods.cdv.calibration import class_scores, usual_probabilities
from core.methods.cdv.descent import descend
from core.methods.cdv.domains import Domains, Setting
from core.methods.params import SvmParams
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import spread

DEFAULT_C = 1.0
DEFAULT_COUPLING = 5.0

_FACTORS = {"C": 8.0, "coupling": 10.0, "kernel_gamma": 5.0}
_MOVES = 4
_CONFIDENCE = 0.8
_SOURCE_ROWS = 1000
_TARGET_ROWS = 400
_TOL = 0.05


class Tuner:
    def __init__(self, domains: Domains, params: SvmParams) -> None:
        self._domains, self._seed = domains, params.seed
        gamma = (params.kernel_gamma or domains.default_gamma) if params.kernel == "rbf" else None
        relevant = {"C": True, "coupling": domains.count > 1, "kernel_gamma": gamma is not None}
        self._tuned = [name for name in _FACTORS if relevant[name] and getattr(params, name) is None]
        self._sample = sample_indices(len(domains.y), _SOURCE_ROWS, params.seed)
        self._source_solutions: dict[Setting, Floats] = {}
        self._start = Setting(params.C or DEFAULT_C, params.coupling or DEFAULT_COUPLING, gamma)
        if "kernel_gamma" in self._tuned:
            self._start = self._sharpened(self._start)

    def tune(self, target: Rows) -> tuple[Setting, Ints, Floats]:
        """The setting, and the labels and held-out margins of the rows that it was chosen on."""
        target = target.sample(_TARGET_ROWS, self._seed)
        folds, best = deal_folds(target, self._seed), self._start
        margins = {best: self._held_out_margins(target, folds, best)}
        for _ in range(_MOVES if len(np.unique(target.y)) > 1 else 0):
            fresh = [setting for setting in self._neighbours(best) if setting not in margins]
            margins |= zip(
                fresh, spread(lambda s: self._held_out_margins(target, folds, s), fresh), strict=True
            )
            gains = [self._sure_gain(target.y, margins[setting], margins[best]) for setting in fresh]
            if max(gains, default=0) <= 0:
                break
            best = fresh[int(np.argmax(gains))]
        return best, target.y, margins[best]

    def _sure_gain(self, y: Ints, margins: Floats, current: Floats) -> float:
        """In Brier score. Mere confidence can improve that, so it counts only if the AUC is no lower."""
        count, squared = self._domains.class_count, self._domains.squared
        if auc_terms(y, class_scores(margins, count))[0] < auc_terms(y, class_scores(current, count))[0]:
            return 0.0
        ours, theirs = (usual_probabilities(each, count, squared) for each in (margins, current))
        return loss_gain(np.eye(count)[y], ours, theirs, _CONFIDENCE).low

    def _sharpened(self, setting: Setting) -> Setting:
        """Never wider: a noisy source favours a wide kernel, whatever the target's boundary is like."""
        y = self._domains.y[self._sample]
        if len(np.unique(y)) < 2:
            return setting
        scores = self._held_out_source_scores(setting)
        for _ in range(_MOVES):
            sharper = _moved(setting, "kernel_gamma", _FACTORS["kernel_gamma"])
            sharper_scores = self._held_out_source_scores(sharper)
            if auc_difference(y, sharper_scores, scores, _CONFIDENCE).low <= 0:
                break
            setting, scores = sharper, sharper_scores
        return setting

    def _held_out_source_scores(self, setting: Setting) -> Floats:
        """By the common function, which is the one that the target gets."""
        dual = self._domains.dual(self._domains.no_target, setting, self._sample)
        block, zeros = dual.block(np.arange(len(dual))), np.zeros(dual.signs.shape)
        folds, margins = deal_labels(self._domains.y[self._sample], self._seed), zeros.copy()
        for fold in np.unique(folds):
            held = folds == fold
            signs = dual.signs * ~held[:, None]
            coefficients = descend(dual, block, signs, zeros, zeros, _TOL) * signs
            margins[held] = (dual.kernel(dual.x[held], dual.x) + 1) @ coefficients
        return class_scores(margins, self._domains.class_count)

    def _neighbours(self, setting: Setting) -> list[Setting]:
        return [
            _moved(setting, name, factor)
            for name in self._tuned
            for factor in (1 / _FACTORS[name], _FACTORS[name])
        ]

    def _held_out_margins(self, target: Rows, folds: Ints, setting: Setting) -> Floats:
        dual, first = self._domains.dual(target, setting, self._sample), len(self._sample)
        margins = np.zeros((len(target), dual.signs.shape[1]))
        if not len(target):
            return margins
        block, start = dual.block(np.arange(len(dual))), np.zeros(dual.signs.shape)
        # Every fold starts from the solution for the sources alone, which has seen none of the labels.
        if setting not in self._source_solutions:
            alone = block[:first, :first].copy(), dual.signs[:first], start[:first], start[:first]
            self._source_solutions[setting] = descend(dual, *alone, _TOL)
        start[:first] = self._source_solutions[setting]
        outputs = (block @ (start * dual.signs).astype(block.dtype)).astype(np.float64)
        for fold in np.unique(folds):
            held, signs = first + np.flatnonzero(folds == fold), dual.signs.copy()
            signs[held] = 0
            margins[held - first] = block[held] @ (descend(dual, block, signs, start, outputs, _TOL) * signs)
        return margins


def _moved(setting: Setting, name: str, factor: float) -> Setting:
    return replace(setting, **{name: getattr(setting, name) * factor})
