"""CDV and CDV-CVM as methods."""

from collections.abc import Sequence
from dataclasses import asdict

from core.data.rows import Rows
from core.errors import InputError
from core.methods.cdv.fitting import Fitter
from core.methods.cdv.qp import MAX_QP_ROWS
from core.methods.params import CdvParams, CvmParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Ranking, rank
from core.notice import notice
from core.numerics.progress import Progress, within
from core.predictors.model import Model
from core.sources.alignment import AlignedSource, model_schema
from core.sources.source import Skipped

_TOLERABLE_GAP = 0.1  # the objective is then within a tenth of its least value


def train_svm(
    task: Rows, sources: Sequence[AlignedSource], params: CdvParams | CvmParams, progress: Progress
) -> Trained:
    progress(0.0, "preparing the rows")
    chosen, ranking = _choose(task, task, sources, params)
    passed_over = [
        Skipped(s.name, s.version, "the θ rule gave it no weight; raise `theta` to use more sources")
        for s in sources
        if s not in chosen and not s.contradiction
    ]

    target = task.under(*model_schema(task, chosen))
    fitter = _fitter(target, chosen, params)
    fitted = fitter.fit(target.labelled(), within(progress, 0.02, 1))
    if not (solver := fitted.solver).converged and solver.duality_gap > _TOLERABLE_GAP:
        raise InputError(
            "The solver reached its iteration limit far from the optimum, with a duality gap of "
            f"{solver.duality_gap:.2g}. Set `standardize`, or a smaller `C`."
        )
    fitters = {chosen: (target, fitter)}

    def refit(rows: Rows) -> Model:
        choice, _ = _choose(task, rows, sources, params)
        if choice not in fitters:
            like = task.under(*model_schema(task, choice))
            fitters[choice] = like, _fitter(like, choice, params)
        like, fold_fitter = fitters[choice]
        return fold_fitter.fit(rows.under(like.features, like.target), for_fold=True).model

    similarities = {item.source: item.similarity for item in ranking.sources} if ranking else {}
    used = {"solver": solver.name} if isinstance(params, CdvParams) else {}
    return Trained(
        fitted.model,
        refit,
        params.model_dump() | asdict(fitted.setting) | used,
        [SourceUse(s.name, s.version, 0.0, uses_rows=True, similarity=similarities.get(s)) for s in chosen],
        skipped=passed_over,
        warnings=[] if solver.converged else [notice("solver_stopped", duality_gap=solver.duality_gap)],
        rule=ranking.rule if ranking else None,
        compared=ranking.similarities if ranking else None,
        solver=solver,
    )


def _choose(
    task: Rows, rows: Rows, sources: Sequence[AlignedSource], params: CdvParams | CvmParams
) -> tuple[tuple[AlignedSource, ...], Ranking | None]:
    """All the sources or, given a `theta`, those to which the θ rule gives weight."""
    if params.theta is None or not sources:
        return tuple(sources), None
    ranking = rank(task, rows, sources, params.theta, seed=params.seed)
    weights = ranking.weights
    return tuple(source for source in sources if source in weights), ranking


def _fitter(task: Rows, sources: Sequence[AlignedSource], params: CdvParams | CvmParams) -> Fitter:
    return Fitter(task, [source.rows for source in sources if source.rows is not None], params)


def _needs(params: CdvParams | CvmParams) -> Needs:
    whole = isinstance(params, CdvParams) and params.solver == "qp"
    return Needs(
        classes=True,
        labels=params.theta is not None,
        source_rows=True,
        source_models=False,
        theta_rule=params.theta is not None,
        check_size=_check_qp if whole else None,
    )


def _check_qp(rows: int) -> None:
    if rows > MAX_QP_ROWS:
        raise InputError(
            f"solver: qp takes at most {MAX_QP_ROWS:,} rows, and there are {rows:,}. Use blocks."
        )


CDV = Method(CdvParams, train_svm, _needs)
CDV_CVM = Method(CvmParams, train_svm, _needs)
