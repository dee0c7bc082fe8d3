"""What held-out figures cannot say, when the labelled rows were chosen for being informative."""

from collections.abc import Iterable
from dataclasses import replace

from core.evaluation.evidence import Evidence
from core.evaluation.scores import QuantityScores, Scores
from core.notice import Notice, notice
from core.numerics.arrays import Flags

_HARMLESS_SHARE = 0.1


def chosen_rows_caveat(chosen: Flags) -> Notice | None:
    """`chosen` marks the labelled rows that were suggested. None if too few were to matter."""
    if chosen.sum() <= _HARMLESS_SHARE * len(chosen):
        return None
    return notice("suggested_labels", suggested=int(chosen.sum()), labelled=len(chosen))


def caveats_of(warnings: Iterable[Notice]) -> list[Notice]:
    """A model's warnings that apply to everything that is derived from its held-out rows."""
    return [warning for warning in warnings if warning.code == "suggested_labels"]


def without_site_figures(evidence: Evidence) -> Evidence:
    """The verdict stays, since both sides of it meet the same rows."""

    def withhold(scores: Scores | QuantityScores | None) -> Scores | QuantityScores | None:
        return replace(scores, auc=None, roc=[]) if isinstance(scores, Scores) else scores

    return replace(
        evidence,
        model=withhold(evidence.model),
        target_only=withhold(evidence.target_only),
        sources_alone=withhold(evidence.sources_alone),
        auc_difference=None,
    )
