"""STDT as a method: the sources' own predictions, mixed by the weights of the θ rule."""

from collections.abc import Sequence

import numpy as np

from core.data.rows import Rows
from core.evaluation.calibration import fit_intervals
from core.methods.params import StdtParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Ranking, score
from core.numerics.progress import Progress
from core.predictors.model import Model
from core.predictors.parts import Credit, Sum
from core.sources.lineup import Matcher, model_schema
from core.sources.source import Source

_ERROR_ROWS = 2000


def train_stdt(task: Rows, sources: Sequence[Source], params: StdtParams, progress: Progress) -> Trained:
    progress(0.0, "scoring the sources")
    by_id = {(source.name, source.version): source for source in sources}

    def rank(rows: Rows, among: Sequence[Source]) -> tuple[Ranking, dict[Source, float]]:
        ranking = score(rows, among, params.theta, params.basis, params.top, params.seed)
        return ranking, {by_id[item.name, item.version]: item.weight for item in ranking.sources}

    ranking, weights = rank(task, sources)
    usable, chosen = list(weights), [item for item in ranking.sources if item.weight > 0]

    def refit(rows: Rows) -> Model:
        if Matcher(rows).select(usable)[0]:
            return mixture(rows, rank(rows, usable)[1])
        # These rows lack every feature that a source uses.
        return Model(rows.features, rows.target, Sum((), (), rows.target.outputs(rows.y).mean(axis=0)))

    return Trained(
        mixture(task, weights),
        refit,
        params.model_dump(),
        [SourceUse(item.name, item.version, item.weight, False, item.similarity) for item in chosen],
        target_weight=0.0,
        skipped=ranking.skipped,
        warnings=Matcher(task).model_warnings(usable[: len(chosen)]),
        rule=ranking.rule,
        compared=ranking.best(params.top),
    )


def mixture(task: Rows, weights: dict[Source, float]) -> Model:
    """Σ weight · the source's own prediction, over the sources that have weight."""
    weights = {source: weight for source, weight in weights.items() if weight > 0}
    features, target = model_schema(task, list(weights))
    matcher = Matcher(task.under(features, target))
    parts = tuple(Credit(matcher.predictor(source), (origin,)) for origin, source in enumerate(weights))
    total = Sum(parts, tuple(weights.values()), np.zeros(target.width))
    if target.classes:
        return Model(features, target, total)
    # No source has seen the task's labels, so its errors on them are all but held out.
    rows = matcher.task.labelled().sample(_ERROR_ROWS, seed=0)
    return Model(features, target, total, intervals=fit_intervals(rows.y, total(rows.x)[:, 0]))


STDT = Method(
    StdtParams,
    train_stdt,
    lambda params: Needs(labels=True, a_source=True, source_rows=params.basis == "constituent"),
)
