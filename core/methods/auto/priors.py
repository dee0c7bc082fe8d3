"""The tuned numbers of `auto`, as `python -m benchmarks.accuracy.tuning` prints them. See docs/auto.md."""

from dataclasses import dataclass

from core.data.target import Target

Pair = tuple[float, float]
"""One number for classes, and one for a quantity."""


@dataclass(frozen=True)
class Priors:
    """Each is a logarithm or log odds. `a_by_b` is the slope of `a` on a clue that `weighting` defines."""

    # A source's share of the weight. The labels say more about it where the sites are far apart.
    share_by_size: float = 0.62
    share_by_distance: float = -0.24
    share_by_gap: float = -0.59
    share_by_z_score: float = 0.26
    z_score_by_distance: float = 0.45

    # The variance of a site's level around that of a lone source, and the trust in the sources' level.
    level_spread: float = -0.91
    level_trust: float = 0.66

    # The part of a source's share that goes to its smoothed view.
    smoothing: Pair = (-0.74, -1.22)
    smoothing_of_tree: float = 0.73
    smoothing_by_agreement: float = -0.98
    smoothing_by_distance: float = 0.59

    # The share of the task's own models, and the forest's part of that.
    own: float = -1.75
    own_by_labels: float = 0.81
    own_by_agreement: float = -0.27
    own_by_distance: float = 0.37
    own_by_disparity: float = 1.15
    own_by_information: float = 1.41
    forest_by_classes: float = 0.57
    forest_by_linear_sources: float = 1.91

    # The variances of the weights around those shares.
    spread_by_shift: float = 0.81
    source_spread: float = 0.51
    own_spread: float = -1.35
    least_own_growth: float = -1.21

    # The mean of the shift, in its standard deviations.
    shift: float = -1.67
    shift_if_unrelated: Pair = (-2.36, 0.43)
    shift_by_features: Pair = (0.73, -0.08)
    shift_by_distance: float = 0.59
    shift_by_information: float = 1.76

    # The odds that the sources need rescaling, or are unrelated, against their applying as they are.
    rescaled: float = -2.42
    unrelated: float = -0.75
    unrelated_by_agreement: float = -1.35
    unrelated_by_z_score: float = 0.23  # which makes up for the shares' having seen the labels
    tempering: float = -1.3  # the power of the marginal likelihood

    # From estimates to probabilities. Both fade as the shift falls below 0.
    knee: float = -0.94  # the part of a class's frequency below which its estimate is bent away from 0
    sharpening: float = 0.74  # the calibration slope
    fading: float = -1.31


PRIORS = Priors()


def for_target(pair: Pair, target: Target) -> float:
    return pair[target.kind == "quantity"]
