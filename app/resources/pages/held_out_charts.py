"""The ROC and calibration charts of a model's held-out predictions."""

from dataclasses import dataclass

from app.resources.models.schemas import ModelInfo
from app.resources.pages.charts import Chart, Series, calibration_chart, roc_chart
from core.data.schema import Value
from core.evaluation.scores import Scores


@dataclass(frozen=True)
class Curves:
    """The charts for one class, or pooled over all of them if `case` is None."""

    case: Value | None
    roc: Chart | None
    calibration: Chart


def draw_curves(model: ModelInfo) -> list[Curves]:
    """Of two classes, draw the positive one, or both if neither is."""
    evidence, classes = model["evidence"], model["classes"]
    if evidence is None or not isinstance(evidence.model, Scores):
        return []
    compared = [("This model", "ours", evidence.model)]
    if model["sources"] and isinstance(evidence.target_only, Scores):
        compared.append(("This site’s rows alone", "own", evidence.target_only))
    if len(classes) != 2:
        return [_draw(evidence.positive, compared, mirrored=False)]
    stored = classes[1] if evidence.positive is None else evidence.positive
    cases = classes if model["positive"] is None else [model["positive"]]
    return [_draw(case, compared, mirrored=case != stored) for case in cases]


def _draw(case: Value | None, compared: list[tuple[str, str, Scores]], *, mirrored: bool) -> Curves:
    """One class's curves are the mirror image of the other's."""
    rocs, calibrations = [], []
    for title, style, scores in compared:
        roc, bins = scores.roc, scores.calibration
        if mirrored:
            roc = [(1 - true, 1 - false) for false, true in reversed(roc)]
            bins = [(1 - predicted, 1 - observed, rows) for predicted, observed, rows in reversed(bins)]
        rocs.append(Series(title, style, roc))
        calibrations.append((title, style, bins))
    return Curves(case, roc_chart(rocs) if rocs[0].line else None, calibration_chart(calibrations))
