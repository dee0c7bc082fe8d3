"""Encode the rows of an SVM, and choose C, the coupling and the kernel's width by cross-validation.

A few rows cannot rank a grid. So the search starts from sound defaults, and moves one parameter at a time,
only on clear evidence. The sources' rows may first sharpen the kernel. Then the task's rows judge every
parameter by the Brier score, which shows a gain on far fewer rows than AUC does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar

from core.data.encoding import fit_encoder
from core.data.rows import Rows, sample_indices
from core.evaluation.folds import deal_folds, deal_labels
from core.evaluation.metrics import auc_terms
from core.evaluation.outcomes import Outcomes
from core.methods.cdv.descent import descend
from core.methods.cdv.dual import Dual, Matrix
from core.methods.params import CvmParams, SvmParams
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks, spread
from core.predictors.parts import TARGET, Chain, Linear, Link, softmax

DEFAULT_C, DEFAULT_COUPLING = 1.0, 5.0

_FACTORS = {"C": 8.0, "coupling": 10.0, "kernel_gamma": 5.0}  # by which one move changes a parameter
_MOVES, _CONFIDENCE = 4, 0.8
_SOURCE_ROWS, _TASK_ROWS, _TOL = 1000, 400, 0.03  # Cross-validation solves samples, and only roughly.
_SCALING_CELLS, _SCALING_ROWS = 300_000, 5000  # The columns are scaled on a sample of the larger size.
_HINGE_SLOPE, _SQUARED_SLOPE, _LOG_SLOPE_SPREAD = 1.5, 2.4, 0.6  # the prior for the calibration's slope


@dataclass(frozen=True)
class Setting:
    C: float
    coupling: float
    kernel_gamma: float | None  # None for the linear kernel

    def moved(self, name: str, direction: int) -> "Setting":
        return replace(self, **{name: getattr(self, name) * _FACTORS[name] ** direction})


class Tuner:
    """Holds the sources' encoded rows, and all else that does not depend on the task's labels."""

    def __init__(self, task: Rows, sources: Sequence[Rows], params: SvmParams) -> None:
        self._task, self._params, is_rbf = task, params, params.kernel == "rbf"
        self._domain_count, self._squared = len(sources) + 1, isinstance(params, CvmParams)
        self._to_classes = np.array([[-0.5, 0.5]]) if len(task.classes) == 2 else np.eye(len(task.classes))
        self._usual_slope = _SQUARED_SLOPE if self._squared else _HINGE_SLOPE
        self._usual_slope *= 1 if len(task.classes) == 2 else 1.5

        sizes = [len(rows) for rows in sources]
        stride = (len(task) + sum(sizes)) // max(_SCALING_CELLS // len(task.features), _SCALING_ROWS) + 1
        thinned = [rows.take(slice(None, None, stride)).under(task.features).x for rows in sources]
        sample = np.concatenate([task.x, *thinned])
        self.encoder = fit_encoder(task.features, sample, standardize=params.standardize, centre=is_rbf)
        self._domain = np.repeat(np.arange(len(sources), dtype=np.int32), sizes)
        self._x: Matrix = np.empty((sum(sizes), len(self.encoder.columns)), np.float32 if is_rbf else float)
        self._y = np.empty(sum(sizes), np.int32)
        for rows, end in zip(sources, np.cumsum(sizes), strict=True):
            spread(partial(self._encode, rows, end - len(rows)), chunks(len(rows), 1024))

        variance = float(np.concatenate([self.encoder(task.x), self._x[::stride]]).var(axis=0).sum())
        gamma = params.kernel_gamma or (0.5 / variance if variance > 1e-12 else 1.0)
        cost, coupling = params.C or DEFAULT_C, params.coupling or DEFAULT_COUPLING
        self._start = Setting(cost, coupling, gamma if is_rbf else None)
        relevant = {"C": True, "coupling": bool(sources), "kernel_gamma": is_rbf}
        self._tuned = [name for name in _FACTORS if relevant[name] and getattr(params, name) is None]
        self._sample = sample_indices(len(self._y), _SOURCE_ROWS, params.seed)
        self._source_solutions: dict[Setting, Floats] = {}
        if "kernel_gamma" in self._tuned and len(np.unique(self._y[self._sample])) > 1:
            self._sharpen()

    def _encode(self, source: Rows, first: int, chunk: slice) -> None:
        rows = source.take(chunk).under(self._task.features, self._task.target)
        self._x[first:][chunk], self._y[first:][chunk] = self.encoder(rows.x), rows.y

    def dual(self, rows: Rows, setting: Setting, source_rows: Ints | slice = slice(None)) -> Dual:
        """Return the dual for the sources' rows followed by some of the task's."""
        y, outputs = np.concatenate([self._y[source_rows], rows.y]), len(self._to_classes)
        return Dual(
            np.concatenate([self._x[source_rows], self.encoder(rows.x)], dtype=self._x.dtype),
            np.concatenate([self._domain[source_rows], np.full(len(rows), TARGET, np.int32)]),
            # Two classes need one output, which is positive for the second.
            np.where(y[:, None] == np.arange(len(rows.classes))[-outputs:], 1.0, -1.0),
            setting.kernel_gamma,
            boost=self._domain_count / setting.coupling,
            cost=setting.C,
            squared=self._squared,
        )

    def tune(self, rows: Rows) -> tuple[Setting, Chain]:
        """Return the best setting for some of the task's labelled rows, and the calibration for it."""
        rows, best = rows.sample(_TASK_ROWS, self._params.seed), self._start
        held_out = partial(self.held_out_scores, rows, deal_folds(rows, self._params.seed))
        scores = {best: held_out(best)}
        for _ in range(_MOVES if len(np.unique(rows.y)) > 1 else 0):
            neighbours = [best.moved(name, direction) for name in self._tuned for direction in (-1, 1)]
            untried = [setting for setting in neighbours if setting not in scores]
            scores |= zip(untried, spread(held_out, untried), strict=True)
            gains = [self._sure_gain(rows.y, scores[setting], scores[best]) for setting in untried]
            if max(gains, default=0) <= 0:
                break
            best = untried[int(np.argmax(gains))]
        return best, self.calibrate(rows.y, scores[best])

    def calibrate(self, y: Ints, scores: Floats) -> Chain:
        """Return softmax(slope · scores) as a function of the margins, with the most probable slope.

        The prior is log-normal around the usual slope, and there may be no held-out `scores` at all.
        Platt scaling's intercept and signed slope would often shift or reverse the decision on a few rows.
        """
        leads = scores - scores.max(axis=1, keepdims=True)
        true_lead = leads[np.arange(len(y)), y].sum()

        def cost(shift: float) -> float:
            slope = self._usual_slope * np.exp(shift)
            loss = np.log(np.exp(slope * leads).sum(axis=1)).sum() - slope * true_lead
            return float(loss + (shift / _LOG_SLOPE_SPREAD) ** 2 / 2)

        slope = self._usual_slope * np.exp(minimize_scalar(cost, bounds=(-4, 3), options={"xatol": 1e-3}).x)
        return Chain((Linear(slope * self._to_classes, np.zeros(scores.shape[1])), Link("softmax")))

    def held_out_scores(self, rows: Rows, folds: Ints, setting: Setting) -> Floats:
        """Return each class's score for the task's `rows`, with the sources always in training."""
        if not len(rows):
            return np.empty((0, len(rows.classes)))
        dual, first = self.dual(rows, setting, self._sample), len(self._sample)
        block, start = dual.block(), np.zeros(dual.signs.shape)
        # Every fold starts from the solution for the sources alone, which has seen none of the labels.
        if setting not in self._source_solutions:
            alone = block[:first, :first].copy(), dual.signs[:first], start[:first], start[:first]
            self._source_solutions[setting] = descend(dual, *alone, _TOL)
        start[:first] = self._source_solutions[setting]
        return self._cross_validate(dual, block, start, folds)

    def _cross_validate(self, dual: Dual, block: Matrix, start: Floats, folds: Ints) -> Floats:
        """Hold out the dual's last rows, fold by fold, and score them by the task's decision function."""
        first, scores = len(dual) - len(folds), np.empty((len(folds), len(self._task.classes)))
        outputs = (block @ (start * dual.signs).astype(block.dtype)).astype(np.float64)
        kernel = dual.kernel_to(dual.x)(dual.x[first:]) + 1
        for fold in np.unique(folds):
            held, signs = folds == fold, dual.signs.copy()
            signs[first:][held] = 0
            coefficients = descend(dual, block, signs, start, outputs, _TOL) * signs
            scores[held] = kernel[held] @ coefficients @ self._to_classes
        return scores

    def _sure_gain(self, y: Ints, new: Floats, old: Floats) -> float:
        """Return a lower bound on the gain in Brier score, or 0 if it comes with a lower AUC."""
        if auc_terms(y, new)[0] < auc_terms(y, old)[0]:
            return 0.0
        ours, theirs = softmax(self._usual_slope * new), softmax(self._usual_slope * old)
        return Outcomes.of(self._task.target, y).gain(ours, theirs, _CONFIDENCE).low

    def _sharpen(self) -> None:
        """Never widen the kernel: a noisy source favours that, whatever the task's boundary is like."""
        y = self._y[self._sample]
        folds = deal_labels(y, self._params.seed)

        def held_out(setting: Setting) -> Floats:
            dual = self.dual(self._task.take(slice(0)), setting, self._sample)
            return self._cross_validate(dual, dual.block(), np.zeros(dual.signs.shape), folds)

        scores = held_out(self._start)
        for _ in range(_MOVES):
            sharper_scores = held_out(sharper := self._start.moved("kernel_gamma", 1))
            if Outcomes.of(self._task.target, y).auc_difference(sharper_scores, scores, _CONFIDENCE).low <= 0:
                break
            self._start, scores = sharper, sharper_scores
