"""Score a model's predictions on the test rows, and check its evidence and intervals against them."""

import numpy as np

from core.data.rows import Rows
from core.data.target import move_outputs
from core.evaluation.evidence import Scores
from core.evaluation.metrics import auc_terms, squared_errors
from core.evaluation.operating_point import choose_operating_point
from core.methods.results import Trained
from core.numerics.arrays import Floats
from core.predictors.model import Model
from core.sources.model import SourceModel

LEVEL = 0.9  # of the intervals, and the sensitivity that is asked for
_LEAST_PROBABILITY = 1e-3  # in the log loss, since a forest often predicts 0
_FEWEST_CASES = 10

Figures = dict[str, float]


def predict(model: Model | SourceModel, test: Rows) -> Floats:
    predictions = model.predict(test.under(model.features).x)
    return move_outputs(predictions, model.target.match(test.target), test.target.width)


def judge(test: Rows, predictions: Floats) -> Figures:
    if not test.classes:
        return {"error": float(np.sqrt(np.mean((predictions[:, 0] - test.y) ** 2)))}
    right, confidence = predictions.argmax(axis=1) == test.y, predictions.max(axis=1)
    overconfidence = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - right)
    return {
        "auc": auc_terms(test.y, predictions)[0],
        "accuracy": float(right.mean()),
        "log_loss": float(-np.log(predictions[np.arange(len(test)), test.y].clip(_LEAST_PROBABILITY)).mean()),
        "calibration": float(np.abs(overconfidence).sum() / len(test)),
    }


def judge_claims(trained: Trained, test: Rows, alone: Floats) -> Figures:
    """A figure is left out where nothing was claimed. `alone` are the predictions with no source."""
    model, evidence, predictions, figures = trained.model, trained.evidence, predict(trained.model, test), {}
    if model.intervals:
        low, high = model.intervals(predictions[:, 0], LEVEL).T
        figures["covered"] = float(np.mean((low <= test.y) & (test.y <= high)))
    if evidence:
        figures["accused"] = bool(evidence.seen_by)
    if evidence and isinstance(evidence.model, Scores) and evidence.model.auc is not None:
        figures["overstated"] = evidence.model.auc - auc_terms(test.y, predictions)[0]
    if evidence and evidence.gain and evidence.sources_alone:
        truth = test.target.outputs(test.y)
        gain = float(np.mean(squared_errors(truth, alone) - squared_errors(truth, predictions)))
        figures["gain_held"] = evidence.gain.low <= gain <= evidence.gain.high
        figures[evidence.verdict] = (gain > 0) == (evidence.verdict == "helped")
    if trained.profile and (held_out := trained.profile.held_out) and len(model.classes) == 2:
        rarer = int(np.bincount(held_out.y).argmin())
        if (is_case := held_out.y == rarer).sum() >= _FEWEST_CASES:
            point, _ = choose_operating_point(is_case, held_out.predictions[:, rarer], "sensitivity", LEVEL)
            case = model.target.match(test.target)[rarer]
            figures["sensitivity"] = float(np.mean(predictions[test.y == case, case] >= point.threshold))
    return figures
