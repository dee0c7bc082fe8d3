"""From a target's rows to a fitted SVM: tune, solve, and write the solution as stored parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.data.rows import Rows
from core.errors import InputError
from core.methods.cdv.basis import affordable_core_set
from core.methods.cdv.blocks import solve_blocks
from core.methods.cdv.calibration import calibrate
from core.methods.cdv.core_set import find_core_set
from core.methods.cdv.domains import Domains, Setting
from core.methods.cdv.dual import NUMERICAL_FAILURE, Dual, Solution
from core.methods.cdv.qp import solve_qp
from core.methods.cdv.refit import refit
from core.methods.cdv.shares import domain_shares
from core.methods.cdv.tuning import Tuner
from core.methods.params import CdvParams, CvmParams
from core.methods.results import SolverState
from core.numerics.arrays import Floats, Ints
from core.numerics.progress import Progress, quietly, within
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Credit, Kernel, Linear, Part

_PROBES = 60
_FOLD_TOL = 0.02  # held-out rows are ranked as well by a solution this close
_MARGIN_SHORTFALL = 0.01  # of a row's optimality, beyond which a core set is refitted


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    setting: Setting
    solver: SolverState


@dataclass(frozen=True, eq=False)
class _Expansion:
    """f(x) = Σ_p coefficients[p] · k(x, x[rows[p]]) + bias, and the dual variables behind it."""

    rows: Ints | None  # None: the coefficients are a linear kernel's weights
    coefficients: Floats
    bias: Floats
    alpha: Floats
    solver: SolverState


class Fitter:
    """Fits any of one task's rows with the same sources, and keeps what does not depend on their labels."""

    def __init__(self, task: Rows, sources: Sequence[Rows], params: CdvParams | CvmParams) -> None:
        self._params = params
        self._domains = Domains(task, sources, params)
        self._tuner = Tuner(self._domains, params)
        self._probes = self._domains.encode(task.sample(_PROBES, seed=0).x)
        self._source_solutions: dict[Setting, Solution] = {}

    def fit(self, target: Rows, progress: Progress = quietly, *, for_fold: bool = False) -> Fitted:
        progress(0.0, "cross-validating on the task's rows")
        setting, labels, margins = self._tuner.tune(target)
        dual, params, solving = self._domains.dual(target, setting), self._params, within(progress, 0.15, 1)
        if isinstance(params, CvmParams):
            expansion = _by_core_set(dual, params, solving)
        elif _prefers_qp(params, len(dual)) and not (for_fold and params.standardize):
            solving(0.0, "solving")
            expansion = _from_dual(dual, solve_qp(dual), "qp")
        elif for_fold:
            start = self._warm_start(dual, setting, len(target))
            expansion = _from_dual(dual, solve_blocks(dual, max(params.tol, _FOLD_TOL), start), "blocks")
        else:
            expansion = _from_dual(dual, solve_blocks(dual, params.tol, progress=solving), "blocks")
        part = _as_part(dual, expansion)
        if not for_fold:
            shares = domain_shares(dual, expansion.alpha, self._probes, self._domains.count)
            part = Credit(part, (*range(len(shares) - 1), TARGET), tuple(shares.tolist()))
        predictor = Chain((self._domains.encoder, part))
        calibration = calibrate(labels, margins, len(target.classes), dual.squared)
        model = Model(target.features, target.target, predictor, calibration)
        return Fitted(model, setting, expansion.solver)

    def _warm_start(self, dual: Dual, setting: Setting, target_rows: int) -> tuple[Floats, Floats] | None:
        """The solution for the sources alone, which has seen none of the target's labels."""
        first = len(dual) - target_rows
        if not first:
            return None
        if setting not in self._source_solutions:
            self._source_solutions[setting] = solve_blocks(dual.take(slice(first)), _FOLD_TOL)
        alone = self._source_solutions[setting]
        support = np.flatnonzero(alone.alpha.any(axis=1))
        added = dual.outputs(support, alone.alpha[support] * dual.signs[support], np.arange(first, len(dual)))
        return np.concatenate([alone.alpha, np.zeros_like(added)]), np.concatenate([alone.outputs, added])


def _prefers_qp(params: CdvParams, rows: int) -> bool:
    """Coordinate descent is the faster, but crawls on a linear kernel over unscaled numbers."""
    badly_scaled = params.kernel == "linear" and not params.standardize
    return params.solver == "qp" or (params.solver == "auto" and badly_scaled and rows <= 1500)


def _from_dual(dual: Dual, solution: Solution, name: str) -> _Expansion:
    rows = np.flatnonzero(solution.alpha.any(axis=1))
    coefficients = solution.alpha[rows] * dual.signs[rows]
    gap = dual.relative_gap(solution.alpha, solution.outputs)
    state = SolverState(name, solution.iterations, gap, solution.converged, len(rows))
    return _Expansion(rows, coefficients, coefficients.sum(axis=0), solution.alpha, state)


def _by_core_set(dual: Dual, params: CvmParams, progress: Progress) -> _Expansion:
    most = affordable_core_set(dual, params.max_core_set)
    core = find_core_set(dual, params.epsilon, most, params.seed, within(progress, 0, 0.2))
    size = len(core.rows)
    alpha, coefficients = np.zeros(dual.signs.shape), core.alpha * dual.signs[core.rows]
    alpha[core.rows] = core.alpha
    outputs = dual.outputs(core.rows, coefficients)
    if dual.violations(alpha, outputs).max() <= _MARGIN_SHORTFALL:
        gap = dual.relative_gap(alpha, outputs)
        state = SolverState("core set", core.rounds, gap, True, size, size, not core.encloses, refitted=False)
        return _Expansion(core.rows, coefficients, coefficients.sum(axis=0), alpha, state)
    # On noisy data the farthest rows are the mislabelled ones: a good basis, but a bad training set.
    try:
        fit = refit(dual, core.rows, within(progress, 0.2, 1))
    except np.linalg.LinAlgError as error:
        raise InputError(NUMERICAL_FAILURE) from error
    steps = core.rounds + fit.steps
    state = SolverState(
        "core set", steps, fit.gap, fit.converged, size, size, not core.encloses, refitted=True
    )
    alpha = np.maximum(1 - dual.signs * fit.outputs, 0) / dual.ridge
    return _Expansion(None if fit.direct else core.rows, fit.coefficients, fit.bias, alpha, state)


def _as_part(dual: Dual, expansion: _Expansion) -> Part:
    if expansion.rows is None:
        return Linear(expansion.coefficients, expansion.bias)
    points = dual.x[expansion.rows]
    if dual.gamma is None or not len(points):
        return Linear(points.T @ expansion.coefficients, expansion.bias)
    return Kernel(points, expansion.coefficients, expansion.bias, dual.gamma)
