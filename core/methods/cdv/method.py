"""CDV and CDV-CVM as methods."""

from collections.abc import Sequence
from dataclasses import asdict

from core.data.rows import Rows
from core.errors import InputError
from core.methods.cdv.fitting import Fitter
from core.methods.cdv.qp import MAX_QP_ROWS
from core.methods.params import DEFAULT_TOP, CdvParams, CvmParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Ranking, score
from core.notice import notice
from core.numerics.progress import Progress, within
from core.predictors.model import Model
from core.sources.lineup import Matcher, model_schema
from core.sources.source import Skipped, Source


def train_svm(
    task: Rows, sources: Sequence[Source], params: CdvParams | CvmParams, progress: Progress
) -> Trained:
    progress(0.0, "preparing the rows")
    matcher = Matcher(task)
    usable, skipped = matcher.select(sources, need_rows=True)
    chosen, ranking = _choose(task, usable, params)
    passed_over = [
        Skipped(s.name, s.version, "the θ rule gave it no weight") for s in usable if s not in chosen
    ]

    target = task.under(*model_schema(task, chosen))
    fitter = _fitter(target, chosen, params)
    fitted = fitter.fit(target.labelled(), within(progress, 0.02, 1))
    fitters = {chosen: (target, fitter)}

    def refit(rows: Rows) -> Model:
        choice, _ = _choose(rows, usable, params)
        if choice not in fitters:
            like = task.under(*model_schema(task, choice))
            fitters[choice] = like, _fitter(like, choice, params)
        like, fold_fitter = fitters[choice]
        return fold_fitter.fit(rows.under(like.features, like.target), for_fold=True).model

    warnings = [*matcher.model_warnings(chosen), *fitted.warnings]
    if not fitted.solver.converged:
        warnings.append(notice("solver_stopped", duality_gap=fitted.solver.duality_gap))
    similarities = {(item.name, item.version): item.similarity for item in ranking.sources} if ranking else {}
    used = {"solver": fitted.solver.name} if isinstance(params, CdvParams) else {}
    return Trained(
        fitted.model,
        refit,
        params.model_dump() | asdict(fitted.setting) | used,
        [
            SourceUse(
                s.name, s.version, 0.0, uses_rows=True, similarity=similarities.get((s.name, s.version))
            )
            for s in chosen
        ],
        skipped=skipped + passed_over,
        warnings=warnings,
        rule=ranking.rule if ranking else None,
        compared=ranking.best(DEFAULT_TOP) if ranking else None,
        solver=fitted.solver,
    )


def _choose(
    task: Rows, usable: list[Source], params: CdvParams | CvmParams
) -> tuple[tuple[Source, ...], Ranking | None]:
    """All the sources or, given a `theta`, those to which the θ rule gives weight."""
    if params.theta is None or not Matcher(task).select(usable)[0]:
        return tuple(usable), None
    ranking = score(task, usable, params.theta, seed=params.seed)
    weighted = {(item.name, item.version) for item in ranking.sources if item.weight > 0}
    return tuple(source for source in usable if (source.name, source.version) in weighted), ranking


def _fitter(task: Rows, sources: Sequence[Source], params: CdvParams | CvmParams) -> Fitter:
    return Fitter(task, [source.rows for source in sources if source.rows is not None], params)


def _needs(params: CdvParams | CvmParams) -> Needs:
    whole = isinstance(params, CdvParams) and params.solver == "qp"
    return Needs(
        classes=True,
        labels=params.theta is not None,
        source_rows=True,
        check_size=_check_qp if whole else None,
    )


def _check_qp(rows: int) -> None:
    if rows > MAX_QP_ROWS:
        raise InputError(
            f"solver: qp takes at most {MAX_QP_ROWS:,} rows, and there are {rows:,}. Use blocks."
        )


CDV = Method(CdvParams, train_svm, _needs)
CDV_CVM = Method(CvmParams, train_svm, _needs)
