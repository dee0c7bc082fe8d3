"""STDT as a method: the sources' own predictions, mixed by the weights of the θ rule."""

from collections.abc import Sequence

from core.data.rows import Rows
from core.methods.mixture import mixture
from core.methods.params import StdtParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Ranking, rank
from core.numerics.progress import Progress
from core.sources.alignment import AlignedSource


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
        compared=ranking.similarities,
    )


STDT = Method(
    StdtParams,
    train_stdt,
    lambda params: Needs(
        labels=True, a_source=True, theta_rule=True, source_rows=params.basis == "constituent"
    ),
)
