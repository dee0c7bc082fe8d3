"""The conclusions of a validation. The report's templates put them into words."""

import math
from collections import defaultdict
from typing import Any, Literal, NamedTuple

import numpy as np

from core.evaluation.estimates import Estimate
from core.numerics.arrays import Flags, Floats

# With this many cases, the 95% interval of observed over expected still reaches about 40% either way.
FEWEST_CASES = 25
# The usual advice for an external validation. That interval then reaches about 20%.
ENOUGH_CASES = 100
# The conventional floor of useful discrimination.
_USEFUL_AUC = 0.7
# A ratio that should be 1 is off if it is clearly not 1 and its estimate is beyond the first factor, so that
# a large table does not report a negligible error. It is close if its interval is within the second.
_TOLERANCE, _CLOSE = 1.1, 1.25

Results = dict[str, Any]
"""The figures of all rows or of a subgroup, as the API gives them."""

Discrimination = Literal["useful", "some", "unclear", "inverted"]
Departure = Literal["above", "below", "close", "unclear"]


class Findings(NamedTuple):
    """`level` compares outcomes with predictions on average, and `spread` compares the slope with 1."""

    cases: int  # what precision depends on: the cases or the non-cases, whichever are fewer, or else the rows
    discrimination: Discrimination
    level: Departure
    spread: Departure


def judge(results: Results) -> Findings:
    calibration, rows = results["calibration"], results["rows"]
    spread = _departure(calibration.slope)
    if "positive" in results:
        cases, others = results["cases"], rows - results["cases"] - results.get("censored", 0)
        fewest = 0 if results["observed"] is None else min(cases, others)
        return Findings(fewest, _discrimination(results), _departure(calibration.observed_expected), spread)
    # A quantity may have no true zero, so its mean error is judged as a share of its RMSE.
    error = calibration.intercept and calibration.intercept.divided_by(results["rmse"] or 1)
    level = _departure(error and Estimate(*np.exp(np.clip([error.estimate, error.low, error.high], -9, 9))))
    # It beats the mean if the whole interval of its RMSE is below the labels' standard deviation.
    r2, interval = results["r2"] or 0, results["rmse_interval"]
    beats_mean = r2 > 0 and (not interval or interval.high * math.sqrt(1 - r2) < results["rmse"])
    return Findings(rows, "useful" if beats_mean else "unclear", level, spread)


def sort_subgroups(groups: list[Results]) -> dict[str, list[Any]]:
    """The subgroups' values, under each finding that applies. A clear bias shows even in a small one."""
    found: dict[str, list[Any]] = defaultdict(list)
    for group in groups:
        findings, value = judge(group), "(no value)" if group["value"] is None else group["value"]
        if findings.level in ("above", "below"):
            found[findings.level].append(value)
        elif findings.cases < FEWEST_CASES:
            found["small"].append(value)
        elif findings.discrimination in ("unclear", "inverted"):
            found["unranked"].append(value)
        else:
            found["sound"].append(value)
    return found


def sort_rivals(rivals: list[Results]) -> dict[str, list[str]]:
    """The rivals' names, by whether the evaluated model is better, worse, or not clearly either."""
    found = defaultdict(list)
    for rival in rivals:
        # A lower loss is better. Where a score only ranks rows there is none, and a higher AUC is.
        lead, sign = (rival["lead"], -1) if rival["lead"] else (rival.get("auc_difference"), 1)
        if lead is None or lead.low <= 0 <= lead.high:
            found["unclear"].append(rival["model"])
        else:
            found["better" if sign * lead.estimate > 0 else "worse"].append(rival["model"])
    return found


def longest_run(thresholds: Floats, is_useful: Flags) -> tuple[float, float] | None:
    """The first and last thresholds of the widest unbroken range of useful ones."""
    starts, stops = np.flatnonzero(np.diff(is_useful, prepend=False, append=False)).reshape(-1, 2).T
    if not len(starts):
        return None
    widest = (stops - starts).argmax()
    return float(thresholds[starts[widest]]), float(thresholds[stops[widest] - 1])


def _discrimination(results: Results) -> Discrimination:
    auc = results["auc_interval"]
    if auc is None or auc.low <= 0.5 <= auc.high:
        return "unclear"
    return "useful" if auc.low >= _USEFUL_AUC else "some" if auc.low > 0.5 else "inverted"


def _departure(ratio: Estimate | None) -> Departure:
    """How a figure that should be 1 compares with it."""
    if ratio is None:
        return "unclear"
    if ratio.low > 1 and ratio.estimate > _TOLERANCE:
        return "above"
    if ratio.high < 1 and ratio.estimate < 1 / _TOLERANCE:
        return "below"
    return "close" if 1 / _CLOSE <= ratio.low <= ratio.high <= _CLOSE else "unclear"
