"""STDT as a method: the sources' own predictions, mixed by the weights of the θ rule."""

from collections.abc import Sequence

import numpy as np

from core.data.rows import Rows
from core.evaluation.calibration import fit_intervals
from core.methods.params import StdtParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Ranking, rank
from core.numerics.progress import Progress
from core.predictors.model import Model
from core.predictors.parts import Credit, Sum
from core.sources.alignment import AlignedSource, model_schema

_ERROR_ROWS = 2000


def train_stdt(
    task: Rows, sources: Sequence[AlignedSource], params: StdtParams, progress: Progress
) -> Trained:
    progress(0.0, "scoring the sources")

    def ranking_by(rows: Rows) -> Ranking:
        return rank(task, rows, sources, params.theta, params.basis, params.top, params.seed)

    ranking = ranking_by(task)
    return Trained(
        mixture(task, ranking.weights),
        lambda rows: mixture(task, ranking_by(rows).weights),
        params.model_dump(),
        [
            SourceUse(item.name, item.source.version, item.weight, False, item.similarity)
            for item in ranking.sources
            if item.weight > 0
        ],
        target_weight=0.0,
        skipped=[],
        warnings=[],
        rule=ranking.rule,
        compared=ranking.best(params.top),
    )


def mixture(task: Rows, weights: dict[AlignedSource, float]) -> Model:
    """Σ weight · the source's own prediction."""
    features, target = model_schema(task, weights)
    parts = [source.under(features, target).predictor for source in weights]
    credited = tuple(Credit(part, (origin,)) for origin, part in enumerate(parts))
    total = Sum(credited, tuple(weights.values()), np.zeros(target.width))
    if target.classes:
        return Model(features, target, total)
    # No source has seen the task's labels, so its errors on them are all but held out.
    rows = task.labelled().sample(_ERROR_ROWS, seed=0).under(features)
    return Model(features, target, total, intervals=fit_intervals(rows.y, total(rows.x)[:, 0]))


STDT = Method(
    StdtParams,
    train_stdt,
    lambda params: Needs(
        labels=True, a_source=True, theta_rule=True, source_rows=params.basis == "constituent"
    ),
)
