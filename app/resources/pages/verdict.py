"""How a model compares with the site's own rows and with its sources, as a report states it."""

from dataclasses import dataclass
from typing import Literal

from core.evaluation.estimates import Estimate
from core.evaluation.evidence import FEWEST_FOR_VERDICT, Evidence
from core.evaluation.scores import QuantityScores, Scores

Outcome = Literal["better", "worse", "ahead", "behind", "same"]

_SAME = 0.001  # of the rival's figure: a smaller difference would not show in the digits that are printed


@dataclass(frozen=True)
class Comparison:
    """A rival's figure, and the model's gain over it in that figure's unit.

    The model is `better` or `worse` beyond chance, or else `ahead` or `behind` by what could be chance.
    """

    figure: float
    gain: Estimate | None
    outcome: Outcome


@dataclass(frozen=True)
class Verdict:
    """The model's held-out figure beside those of its rivals. A model with no source has no rivals."""

    measure: Literal["Brier score", "RMSE", "AUC"]
    figure: float
    own_rows: Comparison | None
    sources: Comparison | None

    @property
    def tone(self) -> str:
        """Good only if the sources helped, and adapting them lost nothing."""
        outcomes = [rival.outcome for rival in (self.own_rows, self.sources) if rival]
        if not outcomes or "worse" in outcomes:
            return "bad" if outcomes else ""
        return "good" if outcomes[0] == "better" and "behind" not in outcomes else "unclear"


def state_verdict(evidence: Evidence | None, has_sources: bool) -> Verdict | None:
    """None if nothing was held out."""
    if evidence is None or evidence.model is None or evidence.target_only is None:
        return None
    measure, ours = _figure(evidence, evidence.model)
    if not has_sources:
        return Verdict(measure, ours, None, None)

    def compare(scores: Scores | QuantityScores, gain: Estimate | None, is_clear: bool) -> Comparison:
        theirs = _figure(evidence, scores)[1]
        if gain and measure == "RMSE":  # The gain is in squared error, and a − b = (a² − b²) / (a + b).
            gain = gain.divided_by(ours + theirs or 1)
        lead = gain.estimate if gain else theirs - ours
        if is_clear:
            return Comparison(theirs, gain, "better" if lead > 0 else "worse")
        return Comparison(
            theirs, gain, "same" if abs(lead) <= _SAME * theirs else "ahead" if lead > 0 else "behind"
        )

    own_rows = compare(
        evidence.target_only, evidence.gain or evidence.auc_difference, evidence.verdict != "unclear"
    )
    if evidence.sources_alone is None:
        return Verdict(measure, ours, own_rows, None)
    gain = evidence.gain_over_sources
    is_clear = gain is not None and not gain.low <= 0 <= gain.high and evidence.rows >= FEWEST_FOR_VERDICT[0]
    return Verdict(measure, ours, own_rows, compare(evidence.sources_alone, gain, is_clear))


def _figure(
    evidence: Evidence, scores: Scores | QuantityScores
) -> tuple[Literal["Brier score", "RMSE", "AUC"], float]:
    """The figure that decided the verdict. In evidence that has no gain, that was the AUC."""
    if isinstance(scores, QuantityScores):
        return "RMSE", scores.rmse
    return ("Brier score", scores.brier or 0) if evidence.gain else ("AUC", scores.auc or 0)
