"""A model's held-out evidence as its report shows it: the verdict, and the ROC and calibration charts."""

from typing import Literal, NamedTuple

from app.resources.models.schemas import ModelInfo
from app.resources.pages.charts import Chart, Series, calibration_chart, roc_chart
from core.data.schema import Value
from core.evaluation.estimates import Estimate
from core.evaluation.evidence import FEWEST_FOR_VERDICT, Evidence
from core.evaluation.scores import QuantityScores, Scores

_SAME = 0.001  # of the rival's figure: a smaller difference would not show in the digits that are printed


class Comparison(NamedTuple):
    """A rival's figure, and the model's gain over it. `ahead` and `behind` could be chance."""

    figure: float
    gain: Estimate | None
    outcome: Literal["better", "worse", "ahead", "behind", "same"]


class Verdict(NamedTuple):
    """The model's held-out figure beside those of its rivals. A model with no source has no rivals."""

    measure: str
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
    """Return None if nothing was held out."""
    if evidence is None or evidence.model is None:
        return None
    measure, ours = _deciding_figure(evidence, evidence.model)

    def compare(scores: Scores | QuantityScores, gain: Estimate | None, is_clear: bool) -> Comparison:
        theirs = _deciding_figure(evidence, scores)[1]
        if gain and measure == "RMSE":  # The gain is in squared error, and a − b = (a² − b²) / (a + b).
            gain = gain.divided_by(ours + theirs or 1)
        lead = gain.estimate if gain else theirs - ours
        if is_clear:
            return Comparison(theirs, gain, "better" if lead > 0 else "worse")
        is_same = abs(lead) <= _SAME * theirs
        return Comparison(theirs, gain, "same" if is_same else "ahead" if lead > 0 else "behind")

    alone, gain = evidence.target_only, evidence.gain or evidence.auc_difference
    own_rows = compare(alone, gain, evidence.verdict != "unclear") if alone and has_sources else None
    sources, gain = evidence.sources_alone, evidence.gain_over_sources
    is_clear = gain is not None and not gain.low <= 0 <= gain.high and evidence.rows >= FEWEST_FOR_VERDICT[0]
    return Verdict(measure, ours, own_rows, compare(sources, gain, is_clear) if sources else None)


def _deciding_figure(evidence: Evidence, scores: Scores | QuantityScores) -> tuple[str, float]:
    """The evidence that release 0.1.0 stored has no gain, and was decided by the AUC."""
    if isinstance(scores, QuantityScores):
        return "RMSE", scores.rmse
    return ("Brier score", scores.brier or 0) if evidence.gain else ("AUC", scores.auc or 0)


def draw_curves(model: ModelInfo) -> list[tuple[Value | None, Chart | None, Chart]]:
    """Return the class, the ROC chart and the calibration chart for each class that is drawn.

    That is the positive class. Without one, two classes are both drawn, and more are pooled under None.
    """
    evidence, classes = model["evidence"], model["classes"]
    if evidence is None or not isinstance(evidence.model, Scores):
        return []
    compared = [("This model", "ours", evidence.model)]
    if model["sources"] and isinstance(evidence.target_only, Scores):
        compared.append(("This site’s rows alone", "own", evidence.target_only))
    stored, cases, drawn = evidence.positive, [evidence.positive], []
    if len(classes) == 2:
        stored = classes[1] if stored is None else stored
        cases = [*classes] if model["positive"] is None else [model["positive"]]
    for case in cases:
        rocs, bins = [], []
        for title, style, scores in compared:
            roc, points = scores.roc, scores.calibration
            if case != stored:  # One class's curves are the mirror image of the other's.
                roc = [(1 - true, 1 - false) for false, true in reversed(roc)]
                points = [(1 - risk, 1 - observed, rows) for risk, observed, rows in reversed(points)]
            rocs.append(Series(title, style, roc))
            bins.append((title, style, points))
        drawn.append((case, roc_chart(rocs) if rocs[0].line else None, calibration_chart(bins)))
    return drawn
