"""Sources that predict a time to an event: fit a Cox model to their rows, and check their unit of time."""

import numpy as np
from scipy.special import pdtr, pdtrc

from core.data.disclosure import is_sparse
from core.data.follow_up import INSTANT, Baseline, time_of
from core.data.rows import Rows
from core.errors import InputError
from core.numerics.arrays import Floats
from core.numerics.hazards import FollowUp, Prior, fit_hazards
from core.predictors.parts import Chain
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.trees.graft import identity_mapping

TIME = "time"
"""What `units` calls the times of a model's baseline."""

FAR_TIME = 11
"""A horizon this many times a baseline's times, or as much less, suggests months for years."""

_EFFECT_DEVIATION = 0.3  # the ridge prior, in log hazard for one standard deviation of a term
_MOST_INTERVALS, _INTERVAL_EVENTS, _MOST_TERMS = 20, 10, 1000
_SHORT, _LONG, _LONGEST = 1 / 3, 6, 100  # follow-up, in horizons
_LEAST_SHARE = 1 / 25  # of a baseline's whole hazard, by the horizon
_FAR_RATIO, _SIGNIFICANCE, _FEWEST_EVENTS = 4, 0.02, 3  # of observed to expected events


def fit_cox(rows: Rows) -> SourceModel:
    """A ridge Cox model. Its baseline has a point for every ten events or more, and no row's exact time."""
    event_times = rows.y[rows.y > INSTANT]  # An interval that ended at 0 would have an infinite hazard.
    if not len(event_times):
        raise InputError("A source needs some events after the time 0, and there is none.")
    count = min(max(len(event_times) // _INTERVAL_EVENTS, 1), _MOST_INTERVALS)
    ends = np.append(np.quantile(event_times, np.arange(1, count) / count), np.abs(rows.y).max())
    step = 10 ** (np.floor(np.log10(ends)) - 1)
    edges = np.unique(np.append(0, np.ceil(ends / step) * step))

    terms = tuple((factor,) for factor in _factors(rows))
    if not 0 < len(terms) <= _MOST_TERMS:
        raise InputError(
            f"A Cox model needs 1 to {_MOST_TERMS:,} numbers and categories, not {len(terms):,}."
        )
    empty = LinearScore(terms, np.zeros((len(terms), 1)), np.zeros(1))
    x = Chain(empty.scorer(rows.features, identity_mapping(rows.features), rows.x[0]).parts[:-1])(rows.x)
    centre, scale = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    follow_up = FollowUp.of(rows.y, edges)
    rate = np.log(len(event_times) / follow_up.exposure.sum())
    mean = np.append(np.zeros(len(terms)), np.full(len(edges) - 1, rate))
    deviations = np.append(np.full(len(terms), _EFFECT_DEVIATION), np.full(len(edges) - 1, 10))
    theta = fit_hazards((x - centre) / scale, follow_up, Prior(mean, np.diag(deviations**2)))[0]

    slopes, rates = theta[: len(terms), None] / scale[:, None], np.exp(theta[len(terms) :])
    score = LinearScore(terms, slopes, -centre @ slopes, link="cloglog")
    baseline = Baseline(edges[1:], np.cumsum(rates * np.diff(edges)))
    return SourceModel(rows.features, rows.target, (score,), len(rows), baseline=baseline)


def _factors(rows: Rows) -> list[Factor]:
    """Each category, and each number that enough rows have, with its mean standing in for a missing value."""
    factors = []
    for index, (feature, values) in enumerate(zip(rows.features, rows.x.T, strict=True)):
        if feature.type == "category":
            factors += [Factor(index, categories=(code,)) for code in range(len(feature.categories))]
        elif not is_sparse(values):
            mean = float(np.nanmean(values))
            factors.append(Factor(index, center=mean, missing=mean))
    return factors


def other_time_unit(baseline: Baseline, horizon: float, risks: Floats, y: Floats) -> str | None:
    """Why a source's times seem to be in another unit than the task's, given its risks for labelled rows.

    Where follow-up is unusual beside the horizon, the task's events must bear the suspicion out. Where the
    source can say next to nothing about the horizon, they must dispel it.
    """
    end, longest, hazard = baseline.times[-1], np.abs(y).max(initial=0), max(baseline(horizon), 1e-300)
    reach = end if horizon < end <= _LONGEST * horizon else horizon
    observed = int(((y > 0) & (y <= reach)).sum())
    expected = -np.log1p(-risks.clip(max=1 - 1e-12)) @ baseline(np.minimum(np.abs(y), reach)) / hazard
    # A source that counts in a smaller unit expects too few events, and one in a larger unit too many.
    too_few, too_many = observed > _FAR_RATIO * expected, expected > _FAR_RATIO * observed
    short, long = _SHORT * horizon, _LONG * horizon
    # A task's follow-up is often short for a good reason, so that suspicion needs more events.
    usual = expected if end >= long else _FAR_RATIO * expected
    is_smaller = too_few and (end >= long or longest <= short) and pdtrc(observed - 1, usual) < _SIGNIFICANCE
    is_larger = too_many and (end <= short or longest > max(long, end))
    is_larger = is_larger and pdtr(observed, expected) < _SIGNIFICANCE

    is_before = baseline.times[0] > FAR_TIME * horizon or hazard < _LEAST_SHARE * baseline.hazards[-1]
    is_unknown = horizon > FAR_TIME * end or end > _LONGEST * horizon or (end >= long and is_before)
    is_dispelled = observed >= _FEWEST_EVENTS and not (too_few if end > horizon else too_many)
    is_dispelled |= end > horizon and pdtr(observed, FAR_TIME * expected) < _SIGNIFICANCE
    if not (is_smaller or is_larger or (is_unknown and not is_dispelled)):
        return None
    counts = (
        f". The task's ends at {time_of(longest):g}, with {observed} events where it expects {expected:.3g}"
    )
    return (
        f"its times seem to be in another unit than the task's: the horizon is {horizon:g}, and its "
        f"follow-up ends at about {baseline.rough_end:g}{counts if len(y) else ''}; convert the times that "
        f'are not in the horizon\'s unit with `units`, as in {{"{TIME}": {{"times": 12}}}}, or give the '
        "source times=1 there if the unit is the same"
    )
