"""Sources that predict a time to an event: fit a Cox model to their rows, and check their unit of time."""

import numpy as np
from scipy.special import logsumexp

from core.data.disclosure import is_sparse
from core.data.follow_up import INSTANT, Baseline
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

# How many of a source's units may make one of the task's: 1, or about 7, 12, 30, 365 and so on, either way.
_FACTORS = np.concatenate([[1], 7 * 2.0 ** np.arange(28), 1 / 7 / 2.0 ** np.arange(28)])
_LEVELS = np.linspace(-4, 4, 33)  # of the task's log hazard, above the source's
# The prior odds of each other unit, and the spreads of the level and of each side's log follow-up. They were
# chosen on draws of `benchmarks.events`, to skip no real source, and few if the horizon is a tenth as long.
_OTHER_UNIT, _LEVEL_SPREAD, _SOURCE_SPREAD, _TASK_SPREAD = 0.015, 0.6, 0.7, 1.0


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


def other_time_unit(
    baseline: Baseline, horizon: float, risks: Floats, y: Floats, least_odds: float = 1
) -> bool:
    """Whether the odds that a source's times are in another unit than the task's exceed `least_odds`.

    `risks` are its predictions for the rows with the signed times `y`. Each unit is weighed by how well it
    explains their number of events, and by how usual it makes the length of each side's follow-up.
    """
    end, longest, observed = baseline.times[-1], np.abs(y).max(initial=0), np.count_nonzero(y > 0)
    hazard_ratios = -np.log1p(-risks.clip(max=1 - 1e-12)) / max(baseline(horizon), 1e-300)
    expected = baseline(np.outer(_FACTORS, np.abs(y))) @ hazard_ratios
    means = np.outer(expected, np.exp(_LEVELS)).clip(1e-300)
    likelihood = logsumexp(observed * np.log(means) - means + _log_student(_LEVELS / _LEVEL_SPREAD), axis=1)

    def log_prior(theirs: Floats, ours: Floats) -> Floats:
        """Of these ends of follow-up, in horizons. A published model's only time is itself a horizon."""
        source = _log_student(np.log(theirs / min(len(baseline.times), 2)) / _SOURCE_SPREAD)
        return source + (_log_student(np.log(ours / np.sqrt(theirs)) / _TASK_SPREAD) if len(y) else 0)

    # Either the source's times are not in the horizon's unit, or the task's own are not.
    belief = log_prior(end / horizon / _FACTORS, longest / horizon)
    if len(y):
        belief[1:] = np.logaddexp(belief, log_prior(end / horizon, longest / horizon * _FACTORS))[1:]
    belief += likelihood
    return bool(logsumexp(belief[1:]) - belief[0] > np.log(least_odds / _OTHER_UNIT))


def _log_student(z: Floats) -> Floats:
    """The log density of Student's t with four degrees of freedom, up to a constant."""
    return np.asarray(-2.5 * np.log1p(z**2 / 4))
