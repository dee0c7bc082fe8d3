"""Sources that predict a time to an event: fit a Cox model to their rows, and check their unit of time."""

import numpy as np
from scipy.special import pdtr, pdtrc

from core.data.disclosure import is_sparse
from core.data.follow_up import Baseline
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

_EFFECT_DEVIATION = 0.3  # the ridge prior, in log hazard for one standard deviation of a term
_MOST_INTERVALS, _INTERVAL_EVENTS, _MOST_TERMS = 20, 10, 1000
# A source's follow-up, as a multiple of the horizon. Outside the first range, it is skipped if the task's
# events confirm another unit. Outside the second, it is skipped unless they rule that out.
_USUAL_SPAN, _POSSIBLE_SPAN = (1 / 3, 6), (1 / 11, 100)
_FAR_RATIO, _SIGNIFICANCE, _FEWEST_EVENTS = 4, 0.02, 3  # of observed to expected events


def fit_cox(rows: Rows) -> SourceModel:
    """A ridge Cox model. Its baseline has a point for every ten events or more, and no row's exact time."""
    event_times = rows.y[rows.y > 0]
    if not len(event_times):
        raise InputError("A source needs some events, and every row is censored.")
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
    """Why a source's times seem to be in another unit, given its risks for the task's labelled rows."""
    span = float(baseline.times[-1]) / horizon
    if _USUAL_SPAN[0] < span < _USUAL_SPAN[1]:
        return None
    observed = int(((y > 0) & (y <= horizon)).sum())
    shares = baseline(np.minimum(np.abs(y), horizon)) / max(float(baseline(horizon)), 1e-300)
    expected = float(-np.log1p(-risks.clip(max=1 - 1e-12)) @ shares)
    # A source that counts in a smaller unit expects too few events, and one in a larger unit too many.
    if span > 1:
        is_far, chance = observed > _FAR_RATIO * expected, pdtrc(max(observed - 1, 0), expected)
    else:
        is_far, chance = expected > _FAR_RATIO * observed, pdtr(observed, expected)
    is_ruled_out = not is_far and observed >= _FEWEST_EVENTS
    is_possible = _POSSIBLE_SPAN[0] < span < _POSSIBLE_SPAN[1]
    if is_ruled_out or (is_possible and not (is_far and chance < _SIGNIFICANCE)):
        return None
    counts = f". It expects {expected:.3g} events where the task has {observed}" if len(y) else ""
    return (
        f"its times seem to be in another unit: its follow-up ends at {baseline.times[-1]:g}, and the task's "
        f"horizon is {horizon:g}{counts}; convert them with `units`, as in "
        f'{{"{TIME}": {{"times": 12}}}}, or give times=1 there if the unit is the same'
    )
