"""`auto` and `recalibrate` for a time to an event, by the censored likelihood.

    log hazard(x, t) = log shape(t) + level(t) + Σ_v w_v · view_v(x) + φ(x) · β + site(x)

A view is the logarithm of a source's cumulative hazard at the horizon, and the shape is the sources' mean
baseline. The weights w are normal around the sources' average. The level is free in each of a few intervals
of time, and φ · β learns what the sources miss. A few events cannot tell how far the site departs from its
sources, so several priors are averaged by their marginal likelihood. `recalibrate` has one view, and no φ.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy.linalg import block_diag

from core.data.follow_up import Baseline
from core.data.rows import Rows
from core.data.target import Events
from core.methods.auto.bases import splines, standardizer, value_ranges
from core.methods.auto.method import MOST_LABELS, TREES, Fitter
from core.methods.auto.regression import row_weights
from core.methods.auto.selection import select
from core.methods.mixture import average
from core.methods.params import RecalibrateParams
from core.numerics.arrays import Floats
from core.numerics.hazards import FollowUp, Prior, fit_hazards, fit_with_levels
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Clip, Credit, Linear, Link, Part, Sum, softmax
from core.predictors.scores import InverseLink
from core.predictors.sites import site_lookup
from core.sources.alignment import AlignedSource

# The priors, as standard deviations of a log hazard, each with its probability. They were chosen by the Brier
# score on tuning draws of `benchmarks.events`.
_LEVELS = {0.05: 0.9, 0.7: 0.1}  # of the site's level, beyond what the sources' disagreement suggests
_LONE_LEVEL = 0.3  # stands in for that disagreement where there is one view, and fades with more
_CORRECTIONS = {0.1: 0.8, 0.3: 0.17, 0.8: 0.03}  # of φ · β, where the sources apply
_UNRELATED = {0.3: 0.002, 0.8: 0.002}  # and where they do not
_SLOPE, _WEIGHT, _INTERVAL = 0.1, 0.2, 0.2  # of the weights together and apart, and of one interval's level
_POOL_EFFECTS = 1.0  # of φ · β in the model of the sources' pooled rows
_POOLING_ROWS = 500  # Sources of this size count as much by themselves as in the pool.
_UNKNOWN_LEVEL = 3.0
_NEGLIGIBLE = 0.01  # of the likeliest prior's probability

_EDGES = np.array([0, 0.125, 0.25, 0.5, 0.75, 1, 1.5, 3])  # in horizons. Later follow-up is left out
_STEADY_SHARE = 0.1  # of the shape, so that an event is possible where no source has had one
_LEAST_RISK = 1e-4
_LOGARITHM = Link("log_softplus", knee=_LEAST_RISK / 50)  # exact this far above its knee
_SAMPLE_ROWS, _MOST_DIRECTIONS = 2000, 200


class HazardFitter(Fitter):
    """A `Fitter` for a time to an event, at one site or many."""

    def fit(self, rows: Rows, trees: int = TREES) -> tuple[tuple[AlignedSource, ...], Model]:
        rows = rows.under(self._task.features, self._task.target).labelled().sample(MOST_LABELS, self._seed)
        used, weighed = select(self._sources, rows)
        features, target = self._schema(used)
        sources = [source.under(features, target) for source in used]
        task, rows = self._task.sample(_SAMPLE_ROWS, self._seed).under(features), rows.under(features)

        views = [Credit(_log_hazard(sources[place].predictor), (place,)) for place in weighed]
        sizes = np.sqrt([sources[place].model.rows or 500 for place in weighed])
        shares, shape = sizes / sizes.sum(), _shape(sources, task)
        if shared := {i: s.rows.under(features, target) for i, s in enumerate(sources) if s.rows}:
            usual = np.median([len(some) for some in shared.values()])
            pooled = len(shared) / len(sources) * _POOLING_ROWS / (_POOLING_ROWS + usual)
            views.append(_pooled(shared, shape, self._seed))
            shares = np.append((1 - pooled) * shares, pooled)
        return used, _update(task, rows, views, shares, shape, _Basis(task))


class _Basis:
    """Lines and splines of every feature but the site, as their leading principal components.

    A combination with standard normal coefficients has a variance of 1 over the `reference` rows.
    """

    def __init__(self, reference: Rows) -> None:
        encoder = standardizer(reference)
        ends = value_ranges(encoder, reference.x)
        self._bases = [splines(encoder, ends, 1), splines(encoder, ends)]
        self._is_used = np.concatenate([basis.features != reference.site_column for basis in self._bases])
        x = self._columns(reference.x)
        self._centre = x.mean(axis=0)
        _, values, directions = np.linalg.svd((x - self._centre) / np.sqrt(len(x)), full_matrices=False)
        self._directions = directions[:_MOST_DIRECTIONS].T / (np.linalg.norm(values) or 1)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray((self._columns(x) - self._centre) @ self._directions)

    def linear(self, coefficients: Floats) -> Part:
        """The function self(x) · coefficients."""
        slopes = self._directions @ coefficients[:, None]
        each = np.split(slopes * self._is_used[:, None], [len(self._bases[0].scale)])
        parts = tuple(basis.linear(own) for basis, own in zip(self._bases, each, strict=True))
        return Sum(parts, (1.0, 1.0), -self._centre @ slopes)

    def _columns(self, x: Floats) -> Floats:
        return np.asarray(np.hstack([basis(x) for basis in self._bases]) * self._is_used)


def _log_hazard(predictor: Part) -> Part:
    """Turn a predictor of probabilities into one of log(−log(1 − risk))."""
    survival = Clip(np.zeros(1, np.int32), np.full(1, _LEAST_RISK), np.full(1, 1 - _LEAST_RISK))
    return Chain((predictor, survival, _LOGARITHM, Linear(-np.ones((1, 1)), np.zeros(1)), _LOGARITHM))


def _shape(sources: Sequence[AlignedSource], task: Rows) -> Baseline:
    """The sources' mean cumulative hazard, as a share of that at the horizon."""
    assert isinstance(task.target, Events)
    horizon = task.target.horizon
    times = horizon * np.union1d(_EDGES[1:], np.geomspace(0.01, _EDGES[-1], 50))
    baselines = [baseline for source in sources if (baseline := source.model.baseline) and baseline(horizon)]
    shapes = [baseline(times) / baseline(horizon) for baseline in baselines]
    mean = np.mean(shapes or [times / horizon], axis=0)
    return Baseline(times, (1 - _STEADY_SHARE) * mean + _STEADY_SHARE * times / horizon)


def _follow_up(rows: Rows, shape: Baseline) -> tuple[FollowUp, Floats]:
    """The rows' follow-up, and each interval's share of the hazard up to the horizon."""
    edges = _EDGES / _EDGES[-1] * shape.times[-1]
    weights = row_weights(rows)
    portions = np.diff(shape(edges)) * (_EDGES[1:] <= 1)
    return FollowUp.of(rows.y, edges, shape).scaled(weights, weights), portions


def _level_prior(level: float, deviation: float) -> Prior:
    """The prior of the intervals' levels, in which neighbouring intervals are correlated."""
    places = np.arange(len(_EDGES) - 1)
    nearness = np.exp(-np.abs(places[:, None] - places) / 2)
    return Prior(np.full(len(places), level), deviation**2 + _INTERVAL**2 * nearness)


def _crude_level(follow_up: FollowUp) -> float:
    return float(np.log((follow_up.events.sum() + 0.5) / (follow_up.exposure.sum() + 1)))


def _joined(*priors: Prior) -> Prior:
    return Prior(np.concatenate([p.mean for p in priors]), block_diag(*(p.covariance for p in priors)))


def _ridge(width: int, deviation: float) -> Prior:
    return Prior(np.zeros(width), deviation**2 * np.eye(width))


def _pooled(shared: dict[int, Rows], shape: Baseline, seed: int) -> Credit:
    """A view from one model of all the sources' rows, in which each source has a level of its own."""
    parts = [rows.sample(-(-MOST_LABELS // len(shared)), seed) for rows in shared.values()]
    sizes = np.array([len(part) for part in parts])
    rows = Rows(
        parts[0].features, parts[0].target, np.vstack([p.x for p in parts]), np.hstack([p.y for p in parts])
    )
    basis, (follow_up, portions) = _Basis(rows.sample(_SAMPLE_ROWS, seed)), _follow_up(rows, shape)
    x = basis(rows.x)
    prior = _joined(_ridge(x.shape[1], _POOL_EFFECTS), _level_prior(_crude_level(follow_up), _UNKNOWN_LEVEL))
    theta = fit_with_levels(x, follow_up, prior, np.repeat(np.arange(len(parts)), sizes), len(parts))[0]
    slopes, levels = np.split(theta, [x.shape[1]])
    view = Sum((basis.linear(slopes),), (1.0,), np.log([portions @ np.exp(levels)]))
    return Credit(view, tuple(shared), tuple((sizes / sizes.sum()).tolist()))


def _update(
    task: Rows,
    rows: Rows,
    views: Sequence[Part],
    shares: Floats,
    shape: Baseline,
    basis: _Basis | None,
    slope: float | None = None,
) -> Model:
    """Fit the labelled `rows`. The views are centred on the rows of `task`, and `slope` fixes their sum."""

    def columns(some: Rows) -> Floats:
        found = [view(some.x) - mean for view, mean in zip(views, means, strict=True)]
        return np.hstack(found + ([basis(some.x)] if basis else []))

    means = np.array([view(task.x).mean() for view in views])
    sample = rows.sample(_SAMPLE_ROWS, seed=0)
    priors, beliefs = _likely_priors(columns(sample), _follow_up(sample, shape)[0], means, shares, slope)
    x, (follow_up, portions) = columns(rows), _follow_up(rows, shape)
    own: list[Part] = []
    if (column := rows.site_column) is None:
        theta = beliefs @ np.array([fit_hazards(x, follow_up, prior)[0] for prior in priors])
    else:
        count = len(rows.features[column].categories)
        theta, ratios = fit_with_levels(x, follow_up, priors[beliefs.argmax()], rows.sites, count)
        own.append(site_lookup(column, ratios))
    weights, slopes, levels = np.split(theta, [len(views), x.shape[1]])
    own += [basis.linear(slopes)] if basis else []
    level = np.log([portions @ np.exp(levels)]) - weights @ means
    if not len(rows):
        own = []
    parts = (*views, *(Credit(part, (TARGET,)) for part in own))
    total = Sum(parts, (*weights.tolist(), *[1.0] * len(own)), level)
    return Model(task.features, task.target, Chain((total, InverseLink("cloglog", 2))))


def _likely_priors(
    x: Floats, follow_up: FollowUp, means: Floats, shares: Floats, slope: float | None
) -> tuple[list[Prior], Floats]:
    """The priors that the labels leave likely, and their probabilities. `means` are the views' means."""
    count, width = len(shares), x.shape[1] - len(shares)
    unknown = _level_prior(_crude_level(follow_up), _UNKNOWN_LEVEL)
    candidates = [
        (_joined(_ridge(count, 0), _ridge(width, size), unknown), chance)
        for size, chance in _UNRELATED.items()
        if width and len(x)
    ]
    if count:
        together = np.outer(shares, shares)
        spread = _SLOPE**2 * together + _WEIGHT**2 * (np.diag(shares) - together)
        weights = Prior(shares, spread) if slope is None else Prior(slope * shares, 0 * spread)
        level = float(shares @ means)
        disagreement = float(shares @ (means - level) ** 2) + (_LONE_LEVEL / count) ** 2
        for (deviation, first), (size, second) in product(_LEVELS.items(), _CORRECTIONS.items()):
            levels = _level_prior(level, np.sqrt(deviation**2 + disagreement))
            candidates.append((_joined(weights, _ridge(width, size), levels), first * second))
    belief = softmax(np.array([fit_hazards(x, follow_up, prior)[1] + np.log(p) for prior, p in candidates]))
    kept = np.flatnonzero(belief >= _NEGLIGIBLE * belief.max())
    return [candidates[place][0] for place in kept], belief[kept] / belief[kept].sum()


def recalibrate_hazards(
    task: Rows, sources: Sequence[AlignedSource], params: RecalibrateParams
) -> tuple[Model, Callable[[Rows], Model], float, float]:
    """Return the model, a function that fits it to other rows, and its intercept and slope."""
    base, shape = average(task, sources), _shape(sources, task)
    sample, views = task.sample(_SAMPLE_ROWS, seed=0).under(base.features), [_log_hazard(base.predictor)]

    def fit(rows: Rows) -> Model:
        rows = rows.labelled().under(base.features)
        return _update(sample, rows, views, np.ones(1), shape, None, params.slope)

    model = fit(task)
    assert isinstance(model.predictor, Chain)
    line = model.predictor.parts[0]
    assert isinstance(line, Sum)
    return model, fit, float(line.bias[0]), line.weights[0]
