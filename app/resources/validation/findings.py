"""What a validation shows, as findings. The report's templates put them into words."""

from typing import Any, Literal

import numpy as np

from core.evaluation.estimates import Estimate, Interval
from core.evaluation.risks import Calibration
from core.numerics.arrays import Flags, Floats

# With this many cases, the 95% interval of observed over expected still reaches about 40% either way.
FEWEST_CASES = 25
# The usual advice for an external validation, at which that interval reaches about 20%.
ENOUGH_CASES = 100
# The conventional floor of useful discrimination.
USEFUL_AUC = 0.7
# A ratio that should be 1 is off if it is clearly not 1 and its estimate is beyond the first factor, so that
# a large table does not turn a trifle into a fault. It is confirmed if its interval is within the second.
TOLERANCE, CONFIRMED = 1.1, 1.25

Departure = Literal["above", "below", "close", "unclear"]


def count_scarcer(results: dict[str, Any]) -> int:
    """Precision depends on the cases or the non-cases, whichever are fewer; for a quantity, on the rows."""
    if "positive" not in results:
        return int(results["rows"])
    cases = round(results["observed"] * results["rows"])
    return int(min(cases, results["rows"] - cases))


def discrimination(auc: Interval | None) -> Literal["useful", "some", "unclear", "inverted"]:
    if auc is None or auc.low <= 0.5 <= auc.high:
        return "unclear"
    return "useful" if auc.low >= USEFUL_AUC else "some" if auc.low > 0.5 else "inverted"


def departure(ratio: Estimate | None) -> Departure:
    """How a figure that should be 1 compares with it."""
    if ratio is None:
        return "unclear"
    if ratio.low > 1 and ratio.estimate > TOLERANCE:
        return "above"
    if ratio.high < 1 and ratio.estimate < 1 / TOLERANCE:
        return "below"
    return "close" if 1 / CONFIRMED <= ratio.low <= ratio.high <= CONFIRMED else "unclear"


def level(results: dict[str, Any]) -> Departure:
    """Whether outcomes are above or below the predictions on average.

    A quantity may have no true zero, so its mean error is judged as a share of its RMSE.
    """
    calibration: Calibration = results["calibration"]
    if "positive" in results:
        return departure(calibration.observed_expected)
    if (error := calibration.intercept) is None:
        return "unclear"
    error = error.divided_by(results["rmse"] or 1)
    return departure(Estimate(*np.exp(np.clip([error.estimate, error.low, error.high], -9, 9)).tolist()))


def comparison(loss_difference: Estimate | None) -> Literal["better", "worse", "unclear"]:
    if loss_difference is None or loss_difference.low <= 0 <= loss_difference.high:
        return "unclear"
    return "better" if loss_difference.high < 0 else "worse"


def longest_run(thresholds: Floats, is_useful: Flags) -> tuple[float, float] | None:
    """The first and last thresholds of the widest unbroken range of useful ones."""
    starts, stops = np.flatnonzero(np.diff(is_useful, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return None
    widest = (stops - starts).argmax()
    return float(thresholds[starts[widest]]), float(thresholds[stops[widest] - 1])
