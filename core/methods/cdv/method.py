"""Train CDV or CDV-CVM: choose the sources, tune, solve, and turn the solution into a model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache

import numpy as np

from core.data.rows import Rows
from core.errors import InputError
from core.methods.cdv.blocks import solve_blocks
from core.methods.cdv.core_set import find_core_set
from core.methods.cdv.dual import NUMERICAL_FAILURE, Dual, Matrix, Solution, domain_runs, solve_qp, with_bias
from core.methods.cdv.refit import Basis, affordable_core_set, refit
from core.methods.cdv.tuning import Setting, Tuner
from core.methods.params import CdvParams, CvmParams
from core.methods.results import Method, Needs, SolverState, SourceUse, Trained
from core.methods.stdt.scoring import Comparer, Ranking, rank
from core.notice import notice
from core.numerics.arrays import Floats, Ints
from core.numerics.progress import Progress, quietly, within
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Credit, Part
from core.sources.alignment import AlignedSource, model_schema
from core.sources.source import Skipped

_MAX_QP_ROWS, _QP_ROWS_BY_DEFAULT = 5000, 1500
_TOLERABLE_GAP = 0.01  # In trials, at most 1% of labels then differed from the optimum's; at 0.04, 3% did.
_FOLD_TOL = 0.02  # A solution this rough ranks held-out rows as well as an exact one.
_CORE_SET_TOL, _REFIT_GAP = 0.01, 1e-4  # A core set that leaves a larger violation is refitted to this gap.

_Solved = tuple[Part, Floats, SolverState]  # the decision function of encoded rows, and α


def train_svm(
    task: Rows, sources: Sequence[AlignedSource], params: CdvParams | CvmParams, progress: Progress
) -> Trained:
    def choose(rows: Rows) -> tuple[tuple[AlignedSource, ...], Ranking | None]:
        if params.theta is None or not sources:
            return tuple(sources), None
        weights = (ranking := rank(Comparer(task, rows, params.seed), sources, params.theta)).weights
        return tuple(source for source in sources if source in weights), ranking

    progress(0.0, "preparing the rows")
    fitter_for = cache(lambda chosen: _Fitter(task, chosen, params))
    chosen, ranking = choose(task)
    model, setting, solver = fitter_for(chosen).fit(task, within(progress, 0.02, 1), for_fold=False)
    if not solver.converged and solver.duality_gap > _TOLERABLE_GAP:
        raise InputError(
            "The solver reached its iteration limit far from the optimum, with a duality gap of "
            f"{solver.duality_gap:.2g}. Set `standardize`, or a smaller `C`."
        )
    similarities = {item.source: item.similarity for item in ranking.sources} if ranking else {}
    resolved = {"solver": solver.name} if isinstance(params, CdvParams) else {}
    reason = "the θ rule gave it no weight; raise `theta` to use more sources"
    return Trained(
        model,
        lambda rows: fitter_for(choose(rows)[0]).fit(rows, quietly, for_fold=True)[0],
        params.model_dump() | asdict(setting) | resolved,
        [SourceUse(s.name, s.version, 0.0, uses_rows=True, similarity=similarities.get(s)) for s in chosen],
        [Skipped(s.name, s.version, reason) for s in sources if s not in chosen and not s.contradiction],
        [] if solver.converged else [notice("solver_stopped", duality_gap=solver.duality_gap)],
        rule=ranking.rule if ranking else None,
        compared=ranking.similarities if ranking else None,
        solver=solver,
    )


class _Fitter:
    """Fits an SVM to any of a task's rows, with one set of sources."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], params: CdvParams | CvmParams) -> None:
        self._task, self._params = task.under(*model_schema(task, sources)), params
        self._origins = (*range(len(sources)), TARGET)
        self._tuner = Tuner(self._task, [one.rows for one in sources if one.rows is not None], params)
        self._source_solutions: dict[Setting, Solution] = {}

    def fit(self, rows: Rows, progress: Progress, *, for_fold: bool) -> tuple[Model, Setting, SolverState]:
        progress(0.0, "cross-validating on the task's rows")
        rows, encoder = rows.labelled().under(self._task.features, self._task.target), self._tuner.encoder
        setting, calibration = self._tuner.tune(rows)
        dual = self._tuner.dual(rows, setting)
        function, alpha, state = self._solve(dual, setting, within(progress, 0.15, 1), for_fold)
        if not for_fold:
            probes = encoder(self._task.sample(60, seed=0).x).astype(dual.x.dtype)
            shares = _domain_shares(dual, alpha, probes, len(self._origins))
            function = Credit(function, self._origins, tuple(shares.tolist()))
        return Model(rows.features, rows.target, Chain((encoder, function)), calibration), setting, state

    def _solve(self, dual: Dual, setting: Setting, progress: Progress, for_fold: bool) -> _Solved:
        if isinstance(params := self._params, CvmParams):
            return _solve_by_core_set(dual, params, progress)
        # The blocks are faster, except with a linear kernel on unscaled numbers.
        is_hard = params.kernel == "linear" and not params.standardize and len(dual) <= _QP_ROWS_BY_DEFAULT
        wants_qp = params.solver == "qp" or (params.solver == "auto" and is_hard)
        if wants_qp and not (for_fold and params.standardize):
            progress(0.0, "solving")
            return _from_dual(dual, solve_qp(dual), "qp")
        tol, start = (_FOLD_TOL, self._warm_start(dual, setting)) if for_fold else (0, None)
        return _from_dual(dual, solve_blocks(dual, max(params.tol, tol), start, progress), "blocks")

    def _warm_start(self, dual: Dual, setting: Setting) -> tuple[Floats, Floats] | None:
        """Start from the solution for the sources alone, which has seen none of the task's labels."""
        if not (first := int((dual.domain != TARGET).sum())):
            return None
        if setting not in self._source_solutions:
            self._source_solutions[setting] = solve_blocks(dual.take(slice(first)), _FOLD_TOL)
        alpha, outputs, *_ = self._source_solutions[setting]
        support = np.flatnonzero(alpha.any(axis=1))
        added = dual.outputs(support, alpha[support] * dual.signs[support], slice(first, None))
        return np.concatenate([alpha, np.zeros_like(added)]), np.concatenate([outputs, added])


def _from_dual(dual: Dual, solution: Solution, solver: str, rows: Ints | None = None) -> _Solved:
    """The function is centred on `rows`, which by default are the support vectors."""
    alpha, outputs, iterations, converged = solution
    rows = np.flatnonzero(alpha.any(axis=1)) if rows is None else rows
    state = SolverState(solver, iterations, dual.relative_gap(alpha, outputs), converged, len(rows))
    return dual.as_part(dual.x[rows], with_bias(alpha[rows] * dual.signs[rows])), alpha, state


def _solve_by_core_set(dual: Dual, params: CvmParams, progress: Progress) -> _Solved:
    capacity = affordable_core_set(dual, params.max_core_set)
    core = find_core_set(dual, params.epsilon, capacity, params.seed, within(progress, 0, 0.2))
    alpha, outputs = core.alpha, dual.outputs(core.rows, (core.alpha * dual.signs)[core.rows])
    function, _, state = _from_dual(dual, Solution(alpha, outputs, core.rounds, True), "core set", core.rows)
    state = replace(state, core_set_size=len(core.rows), core_set_full=not core.encloses, refitted=False)
    if dual.violations(alpha, outputs).max() <= _CORE_SET_TOL:
        return function, alpha, state
    # On noisy data the farthest rows are the mislabelled ones: a good basis, but a bad training set.
    try:
        basis = Basis(dual, core.rows)
        weights, outputs, steps, gap = refit(basis, _REFIT_GAP, within(progress, 0.2, 1))
    except np.linalg.LinAlgError as error:
        raise InputError(NUMERICAL_FAILURE) from error
    steps += core.rounds
    state = replace(state, iterations=steps, duality_gap=gap, converged=gap <= _REFIT_GAP, refitted=True)
    alpha = np.maximum(1 - dual.signs * outputs, 0) / dual.ridge
    return dual.as_part(basis.points, weights[: basis.width]), alpha, state


def _domain_shares(dual: Dual, alpha: Floats, probes: Matrix, domains: int) -> Floats:
    """Return each domain's share of the decision function at the rows `probes`, with the task's last.

    The function is a sum of one term for each domain. A source with random labels has a large term that pulls
    against the others, so a term counts only where it has the same sign as the whole.
    """
    terms, kernel = np.zeros((domains, len(probes), alpha.shape[1])), dual.kernel_to(probes)
    for run in domain_runs(dual.domain, 20_000):
        terms[dual.domain[run.start]] += kernel(dual.x[run]).T @ (alpha[run] * dual.signs[run])
    terms -= terms.mean(axis=1, keepdims=True)
    agreeing = np.maximum(terms * np.sign(terms.sum(axis=0)), 0).sum(axis=(1, 2))
    return agreeing / agreeing.sum() if agreeing.any() else np.full(domains, 1 / domains)


def _needs(params: CdvParams | CvmParams) -> Needs:
    ranks = params.theta is not None
    needs = Needs(classes=True, labels=ranks, source_rows=True, source_models=False, theta_rule=ranks)
    return replace(needs, most_rows=_MAX_QP_ROWS) if getattr(params, "solver", None) == "qp" else needs


CDV = Method(CdvParams, train_svm, _needs)
CDV_CVM = Method(CvmParams, train_svm, _needs)
