"""Train STDT, whose model is the sources' own predictions, averaged with the weights of the θ rule."""

from collections.abc import Sequence

from core.data.rows import Rows
from core.methods.mixture import mixture
from core.methods.params import StdtParams
from core.methods.results import Method, Needs, SourceUse, Trained
from core.methods.stdt.scoring import Comparer, Ranking, rank
from core.numerics.progress import Progress
from core.sources.alignment import AlignedSource


def _train(task: Rows, sources: Sequence[AlignedSource], params: StdtParams, progress: Progress) -> Trained:
    def rank_by(rows: Rows) -> Ranking:
        return rank(Comparer(task, rows, params.seed), sources, params.theta, params.basis, params.top)

    progress(0.0, "scoring the sources")
    ranking = rank_by(task)
    used = [item for item in ranking.sources if item.weight > 0]
    return Trained(
        mixture(task, ranking.weights),
        lambda rows: mixture(task, rank_by(rows).weights),
        params.model_dump(),
        [SourceUse(s.name, s.source.version, s.weight, similarity=s.similarity) for s in used],
        target_weight=0.0,
        rule=ranking.rule,
        compared=ranking.similarities,
    )


def _needs(params: StdtParams) -> Needs:
    return Needs(labels=True, a_source=True, theta_rule=True, source_rows=params.basis == "constituent")


STDT = Method(StdtParams, _train, _needs)
