"""The tuned numbers of `auto`, as `python -m benchmarks.accuracy.tuning` prints them. See docs/auto.md."""

from dataclasses import dataclass

from core.data.target import Target

Pair = tuple[float, float]
"""One number for classes, and one for a quantity."""


@dataclass(frozen=True)
class Priors:
    """Each is a logarithm or log odds. `a_by_b` is the slope of `a` on a clue that `weighting` defines."""

    # A source's share of the weight, and the size at which its rows count as much alone as in the pool.
    share_by_size: float = 0.42
    share_by_z_score: float = 0.32
    share_by_gap: float = -0.86
    pooling: float = -0.01
    level_spread: float = -1.46  # the variance of a site's level around that of a lone source

    # The part of a source's share that goes to its smoothed view.
    smoothing: Pair = (0.0, -1.06)
    smoothing_of_tree: float = 0.92
    smoothing_by_agreement: float = -1.32
    smoothing_by_disparity: float = 0.86
    smoothing_by_information: float = 0.45

    # The share of the task's own models, and the forest's part of that.
    own: Pair = (-1.94, -1.43)
    own_by_labels: float = 0.65
    own_by_lead: float = 0.59
    own_by_agreement: float = -0.64
    own_by_disparity: float = 1.18
    forest_by_labels: float = 0.79
    forest_by_features: float = -0.52

    # The variances of the weights around those shares.
    spread_by_shift: float = 0.75
    source_spread: float = -0.74
    view_spread: Pair = (0.59, -1.16)
    own_spread: float = -1.7

    # The mean of the shift, in its standard deviations.
    shift: float = -0.99
    shift_if_unrelated: Pair = (-1.4, 0.33)
    shift_by_features: Pair = (0.74, 0.01)
    shift_by_information: float = 2.53

    # The odds that the sources need rescaling, or are unrelated, against their applying as they are.
    rescaled: float = -1.72
    unrelated: float = -1.35
    unrelated_by_agreement: Pair = (-0.43, -2.05)
    unrelated_by_information: float = 2.46
    unrelated_by_z_score: float = 0.78  # which makes up for the shares' having seen the labels
    tempering: float = -0.82  # the power of the marginal likelihood

    # From estimates to probabilities. Both fade as the shift falls below 0.
    knee: float = -0.84  # the part of a class's frequency below which its estimate is bent away from 0
    sharpening: float = 0.9  # the calibration slope
    fading: float = -1.05


PRIORS = Priors()


def for_target(pair: Pair, target: Target) -> float:
    return pair[target.kind == "quantity"]
