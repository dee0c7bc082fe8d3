"""The tuned numbers of `auto`, as `python -m benchmarks.accuracy.tuning` prints them. See docs/auto.md."""

from dataclasses import dataclass

from core.data.target import Target

Pair = tuple[float, float]
"""One number for classes, and one for a quantity."""


@dataclass(frozen=True)
class Priors:
    """Each is a logarithm or log odds. `a_by_b` is the slope of `a` on a clue that `weighting` defines."""

    # A source's share of the weight. The labels say more about it where the sites are far apart.
    share_by_size: float = 0.64
    share_by_distance: float = -0.24
    share_by_gap: float = -0.73
    share_by_z_score: float = 0.21
    z_score_by_distance: float = 0.67

    # The variance of a site's level around that of a lone source, and the trust in the sources' level.
    level_spread: float = -0.81
    level_trust: float = 0.46

    # The part of a source's share that goes to its smoothed view.
    smoothing: Pair = (-0.9, -1.2)
    smoothing_of_tree: float = 0.78
    smoothing_by_agreement: float = -0.98
    smoothing_by_distance: float = 0.46

    # The share of the task's own models, and the forest's part of that.
    own: float = -1.67
    own_if_unrelated: float = -0.89
    own_by_labels: float = 0.96
    own_by_agreement: float = -0.79
    own_by_distance: float = 0.63
    own_by_disparity: float = 1.86
    own_by_information: float = 1.37
    forest_by_linear_sources: float = 2.01

    # The variances of the weights around those shares.
    spread_by_shift: float = 0.64
    source_spread: float = -0.08
    own_spread: float = -1.29
    least_own_growth: float = -1.11

    # The mean of the shift, in its standard deviations.
    shift: float = -2.05
    shift_if_unrelated: Pair = (-2.73, 0.3)
    shift_by_features: Pair = (0.99, -0.4)
    shift_by_distance: float = 0.57
    shift_by_information: float = 1.67

    # The odds that the sources need rescaling, or are unrelated, against their applying as they are.
    rescaled: float = -2.72
    unrelated: float = -0.07
    unrelated_by_agreement: float = -1.07
    unrelated_by_distance: float = 0.39
    unrelated_by_information: float = 1.69
    tempering: float = -1.46  # the power of the marginal likelihood

    # From estimates to probabilities. Both fade as the shift falls below 0.
    knee: float = -0.65  # the part of a class's frequency below which its estimate is bent away from 0
    sharpening: float = 0.75  # the calibration slope
    fading: float = -1.06


PRIORS = Priors()


def for_target(pair: Pair, target: Target) -> float:
    return pair[target.kind == "quantity"]
