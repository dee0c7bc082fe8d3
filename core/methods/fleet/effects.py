"""The effects that a fleet's sites share, and each site's own, as a mixed model for each output."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from core.data.encoding import Encoder
from core.data.rows import Rows
from core.methods.auto.bases import Basis, amounts, splines, standardizer, value_ranges
from core.methods.auto.regression import row_weights
from core.methods.fleet.mixed import Effects, Prior, Variances, pooled_noise, solve
from core.numerics.arrays import Flags, Floats, Ints
from core.predictors.parts import Chain, Clip, Part, Sum
from core.predictors.sites import BySite

SLOPE_ROWS = 5
"""The fewest rows that give a site slopes of its own. From fewer, the slopes would show a row."""

# These bound the time to fit, and the size of the model.
_MOST_COLUMNS, _MOST_PIECES = 160, 8  # of each basis, and of one number's spline
_MOST_SLOPES = 40_000  # for all sites and scores together
_ROUNDS, _STEPS, _REFIT_STEPS = 10, 4, 2  # of estimating the variances, and of Newton's method
_SAMPLE_ROWS, _SAMPLE_ROWS_EACH = 4000, 60  # enough to estimate the variances from, in all and at a site
_LEAST_CURVATURE, _LEAST_NOISE = 1e-3, 1e-6
# What the level, the linear basis and the splines add to a score's variance, before any label is seen.
# A quantity's labels have a variance of 1.
_SHARED_START, _OWN_START = np.array([100, 1, 0.1]), np.array([0.2, 0.04])


class Design(NamedTuple):
    """Labelled rows in the order of their sites. Those with no site come first, and have -1."""

    columns: Floats  # a constant and the centred bases
    sites: Ints
    outputs: Floats  # one-hot classes, or a standardised quantity
    weights: Floats
    precisions: Floats  # the usual noise over that of the row's site

    def take(self, which: Ints | Flags) -> "Design":
        return Design._make(values[which] for values in self)


class Fit(NamedTuple):
    """The variances and the effects of each score."""

    variances: list[Variances]
    effects: list[Effects]


class MixedModel:
    """Fits any of a fleet's rows. A site has a level of its own, and slopes on the linear basis."""

    def __init__(self, rows: Rows, column: int) -> None:
        """`rows` are in the order of their sites, which are in `column`. A quantity is standardised."""
        self._target, self._column, self._sites = rows.target, column, len(rows.features[column].categories)
        self._scored = [1] if rows.target.width == 2 else list(range(rows.target.width))
        self._bases = _bases(rows.sample(_SAMPLE_ROWS, seed=0), column)
        widths = [len(basis.scale) for basis in self._bases]
        self._own_width = 1 + min(widths[0], _MOST_SLOPES // (self._sites * len(self._scored)))

        columns = np.hstack([np.ones((len(rows), 1)), *(basis(rows.x) for basis in self._bases)])
        self._centres = np.append(0, columns[:, 1:].mean(axis=0))
        columns -= self._centres
        outputs, weights = rows.target.outputs(rows.y), row_weights(rows)
        self.design = Design(columns, rows.sites, outputs, weights, np.ones(len(rows)))

        families = np.repeat(np.arange(len(widths) + 1), [1, *widths])
        features = np.concatenate([[0], *(basis.features for basis in self._bases)])
        self._start = Variances(
            _prior(_SHARED_START, families, features),
            _prior(_OWN_START, families[: self._own_width], features[: self._own_width]),
            1.0 if rows.classes else 0.5,
        )

    def fit(self) -> Fit:
        """A quantity is fitted twice, so that the second time a noisy site's rows can count for less."""
        fit = self._estimate(Fit([self._start] * len(self._scored), []))
        if self._target.classes:
            return fit
        precisions = fit.variances[0].noise / self.site_variances(self.design, fit)[0]
        self.design = self.design._replace(precisions=precisions[self.design.sites])
        return self._estimate(fit)

    def _estimate(self, start: Fit) -> Fit:
        """Estimate the variances, from a sample if the rows are many, and then the effects."""
        estimated = self._iterate(self.design.take(_sample(self.design.sites)), start, _ROUNDS, estimate=True)
        return self.refit(self.design, estimated, _STEPS)

    def refit(self, design: Design, start: Fit, steps: int = _REFIT_STEPS) -> Fit:
        """Fit other rows, with the variances of `start`."""
        return self._iterate(design, start, steps if self._target.classes else 1, estimate=False)

    def scores(self, design: Design, fit: Fit) -> Floats:
        """(2, rows, outputs): the shared part of the scores, and the sites' part."""
        scores = np.zeros((2, len(design.sites), self._target.width))
        for output, effects in zip(self._scored, fit.effects, strict=False):
            scores[..., output] = self._score(design, effects)
        return scores

    def site_variances(self, design: Design, fit: Fit) -> Floats:
        """(2, sites + 1): a quantity's noise at each site and at any other, and the doubt in its effects."""
        (variances,), (effects,) = fit
        errors = (design.outputs - self.scores(design, fit).sum(axis=0))[:, 0]
        sums = [np.bincount(design.sites + 1, design.weights * v, self._sites + 2) for v in (1, errors**2)]
        rows, squares = np.array(sums, float)[:, 1:]
        own = design.columns[:, : self._own_width]
        covariances = np.concatenate([effects.own_covariance, [np.diag(variances.own.variances)]])
        doubt = np.tensordot(covariances, own.T @ own / len(own), 2)
        # A few sites say little of the next one. This is about the variance of Student's prediction interval.
        seen = int(np.count_nonzero(rows))
        doubt[rows == 0] *= (seen + 1) / max(seen - 2, 1)
        freedom = (rows - np.append(effects.own_freedom.sum(axis=1), 0)).clip(0)
        return np.array([pooled_noise(squares, freedom, variances.noise), doubt])

    def parts(self, fit: Fit) -> tuple[Part, Part]:
        """The two functions of a row that `scores` evaluates."""
        shared = np.zeros((len(self._centres), self._target.width))
        own = np.zeros((self._sites + 1, self._own_width, self._target.width))
        for output, effects in zip(self._scored, fit.effects, strict=True):
            shared[:, output], own[:-1, :, output] = effects.shared, effects.own
        slopes = np.split(shared[1:], [len(self._bases[0].scale)])
        terms = tuple(basis.linear(each) for basis, each in zip(self._bases, slopes, strict=False))
        line = _only(self._bases[0], np.arange(self._own_width - 1))
        levels = own[:, 0] - self._centres[: self._own_width] @ own
        return (
            Sum(terms, (1.0,) * len(terms), shared[0] - self._centres @ shared),
            BySite(self._column, line.part, own[:, 1:] * line.scale[:, None], levels),
        )

    def _score(self, design: Design, effects: Effects) -> Floats:
        own = np.einsum("ij,ij->i", design.columns[:, : self._own_width], effects.own[design.sites])
        return np.array([design.columns @ effects.shared, own * (design.sites >= 0)])

    def _iterate(self, design: Design, start: Fit, rounds: int, *, estimate: bool) -> Fit:
        """With several classes, each score takes its Newton step in turn."""
        scores = self.scores(design, start).sum(axis=0)
        variances, effects = list(start.variances), start.effects
        starts = np.searchsorted(design.sites, np.arange(self._sites + 1))
        own = design.columns[:, : self._own_width].copy()
        own[np.bincount(design.sites + 1, design.weights)[design.sites + 1] < SLOPE_ROWS - 1e-6, 1:] = 0
        for _ in range(rounds):
            effects = []
            for place, output in enumerate(self._scored):
                response, curvature = self._linearised(design.outputs[:, output], scores, output)
                weights = design.weights * design.precisions * curvature
                found = solve(design.columns, own, starts, response, weights, variances[place], reml=estimate)
                effects.append(found)
                scores[:, output] = self._score(design, found).sum(axis=0)
                if estimate:
                    variances[place] = Variances(
                        variances[place].shared.updated(found.shared**2, found.shared_freedom),
                        variances[place].own.updated(
                            (found.own**2).sum(axis=0), found.own_freedom.sum(axis=0)
                        ),
                        1.0 if self._target.classes else _noise(design, scores, found),
                    )
        return Fit(variances, effects)

    def _linearised(self, y: Floats, scores: Floats, output: int) -> tuple[Floats, Floats]:
        """The working response and the weights of a Newton step for one score."""
        if not self._target.classes:
            return y, np.ones(len(y))
        chance = expit(scores[:, output] - np.logaddexp.reduce(np.delete(scores, output, axis=1), axis=1))
        curvature = (chance * (1 - chance)).clip(_LEAST_CURVATURE)
        return scores[:, output] + (y - chance) / curvature, curvature


def _noise(design: Design, scores: Floats, effects: Effects) -> float:
    freedom = design.weights.sum() - effects.shared_freedom.sum() - effects.own_freedom.sum()
    squares = (design.weights * design.precisions) @ (design.outputs - scores)[:, 0] ** 2
    return max(float(squares / max(freedom, 1)), _LEAST_NOISE)


def _prior(by_family: Floats, families: Ints, features: Ints) -> Prior:
    """A feature's columns in one family are a term."""
    keys = families * (features.max() + 1) + features
    _, first, terms = np.unique(keys, return_index=True, return_inverse=True)
    start = by_family[families] / np.bincount(families[first])[families]
    return Prior(start, start, terms, families)


def _bases(rows: Rows, site_column: int) -> list[Basis]:
    """A linear basis and, if there is room, splines. No label is read."""
    encoder = standardizer(rows)
    ends = value_ranges(encoder, rows.x)
    line = splines(encoder, ends, 1) if rows.classes else amounts(rows)
    # Of too many columns, keep those that leave their usual value most often.
    values = line(rows.x)
    varied = (values != np.median(values, axis=0)).mean(axis=0) * (line.features != site_column)
    kept = np.argsort(-varied, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(varied))]
    distinct = (np.diff(np.sort(values[:, kept], axis=0), axis=0) > 0).sum(axis=0) + 1
    numbers = line.features[kept[distinct > 2]]
    pieces = min(_MOST_COLUMNS // max(len(numbers), 1), _MOST_PIECES)
    if pieces < 2 or not len(numbers):
        return [_only(line, kept)]
    curves = splines(encoder, ends, pieces)
    return [_only(line, kept), _only(curves, np.flatnonzero(np.isin(curves.features, numbers)))]


def _only(basis: Basis, columns: Ints) -> Basis:
    """The basis with only these columns. Its encoder loses the others too, such as those of the sites."""
    encoder, clip = basis.part.parts
    assert isinstance(clip, Clip)
    read, places = np.unique(clip.columns[columns], return_inverse=True)
    encoder = Encoder(**{name: values[read] for name, values in vars(encoder).items()})
    part = Chain((encoder, Clip(places.astype(np.int32), clip.low[columns], clip.high[columns])))
    return Basis(part, basis.features[columns], basis.scale[columns])


def _sample(sites: Ints) -> Ints:
    """The first rows of some sites. Within a site, the rows are in random order."""
    if len(sites) <= _SAMPLE_ROWS:
        return np.arange(len(sites))
    each = max(_SAMPLE_ROWS // len(np.unique(sites)), _SAMPLE_ROWS_EACH)
    first = np.flatnonzero(np.arange(len(sites)) - np.searchsorted(sites, sites) < each)
    turn = np.random.default_rng(0).permutation(sites.max() + 2)[sites[first]]
    return np.sort(first[np.argsort(turn, kind="stable")[:_SAMPLE_ROWS]])
