"""Every tuned number of `auto`. `python -m benchmarks.accuracy.tuning` fits them: see docs/auto.md."""

from dataclasses import dataclass

from core.data.target import Target

Pair = tuple[float, float]
"""One number for classes, and one for a quantity."""


@dataclass(frozen=True)
class Priors:
    """What to expect of a task before its labels are seen."""

    # A source's log share rises by these, for each unit of:
    share_by_z_score: float = 0.56  # its correlation with the labels
    share_by_size: float = 0.35  # the logarithm of its training rows
    share_by_level: float = -0.74  # the logarithm of its mean's distance from the labels'
    pooling_rows: float = 360.19  # with this many, a source's rows count as much by themselves as in the pool

    # The part of a source's share that goes to its smoothed view.
    tree_smoothing: Pair = (0.92, 0.45)
    model_smoothing: Pair = (0.46, 0.0)
    rows_smoothing: Pair = (0.54, 0.26)

    # Standard deviations of the weights, as they move all together, by source and by kind of view.
    spread_together: float = 0.17
    spread_by_source: float = 0.36
    spread_by_view: float = 0.25
    spread_by_shift: float = 0.25  # their logarithms fall by this for each unit of negative shift

    # The shift is the log variance of what the sources miss, relative to the noise. It is normal.
    shift: Pair = (-2.9, -2.09)
    shift_if_unrelated: Pair = (0.32, 2.18)
    shift_by_level: float = 0.67  # for the logarithm of the variance of the task's level
    shift_by_information: float = 5.0  # for the logarithm of `Target.information`
    shift_spread: float = 2.96

    # Log odds against the sources applying as they are.
    rescaled: float = -3.41
    unrelated: Pair = (1.2, 4.0)
    unrelated_by_agreement: float = -10.5  # for the sources' mean correlation with one another
    tempering: float = 0.58  # the power of the marginal likelihood

    level_spread: float = 0.19
    level_surprise: float = 1.78  # a level's squared z-score beyond this is taken to be a real difference
    level_by_information: float = 1.11  # the power of `Target.information` in the level's prior variance
    correlation: float = 0.65  # of a useful model's predictions with the labels

    # The log odds of the share of the task's own models are normal.
    own: Pair = (0.36, -3.4)
    own_by_shift: float = 0.55
    own_if_unrelated: float = 0.96
    own_by_labels: float = 0.77  # for the logarithm of their number
    own_forest: float = -0.54  # the log odds of the forest against the ridge regression
    own_spread: float = 1.52

    # From estimates to probabilities. Both fade where the sources need no correction.
    knee: float = 0.51  # the share of a class's frequency below which its estimate is bent away from 0
    sharpening: float = 0.26  # the logarithm of the calibration slope
    fading: float = 0.29  # their logarithms fall by this for each unit of negative shift


PRIORS = Priors()


def for_target(pair: Pair, target: Target) -> float:
    return pair[target.kind == "quantity"]
