"""Train one model for many sites.

    score = a · auto's model + b · the mixed model's shared effects + c · the site's own effects
            + d · a forest on the mixed model's residuals, for a quantity

A score is a quantity, or the logarithm of a class's probability. `auto`'s model brings the sources and the
interactions, and the mixed model pools the sites. The weights are fitted to held-out scores.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from core.data.rows import Rows, sample_indices
from core.data.schema import Feature
from core.data.target import Target
from core.evaluation.folds import deal_folds
from core.evaluation.sites import split_by_site
from core.methods.auto.learners import forest
from core.methods.auto.method import MOST_LABELS, TREES, Fitter
from core.methods.auto.outliers import fences
from core.methods.auto.priors import for_target
from core.methods.auto.stack import fit_stack
from core.methods.fleet.effects import Fit, MixedModel
from core.numerics.arrays import Flags, Floats
from core.predictors.intervals import fit_intervals
from core.predictors.model import Model
from core.predictors.parts import TARGET, Chain, Credit, Link, Part, Sum, softmax
from core.predictors.sites import site_lookup
from core.sources.alignment import AlignedSource

# Up to this many sites, `auto` also reads the site as a category, so that its trees can treat one apart.
# Beyond, that would cost rows × sites, and `auto` fits a sample of the rows without their sites.
_FEW_SITES, _SAMPLE_ROWS = 64, 5000
# The weights' normal prior. It was chosen on other draws than `benchmarks.fleets` reports.
_MIXED_SHARE, _OWN_BESIDE_AUTO, _FOREST_SHARE = (0.4, 0.47), 0.48, 0.7
_SPREADS = np.array([0.1, 0.1, 0.15, 0.1])
# The labels at which the mixed model has half of that share. It has no source, so it needs more beside one.
_HALF_WAY, _HALF_WAY_WITH_SOURCES = 15, 300
_LOGARITHM = Link("log_softplus", 0.004)  # which levels off, so that a probability of 0 has a score
_LEAST_NOISE_SHARE = 0.2  # of the held-out errors' variance


class FleetFitter(Fitter):
    """A `Fitter` for a task that has a site."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], seed: int) -> None:
        super().__init__(task, sources, seed)
        assert task.site_column is not None
        self._site = task.features[task.site_column]
        self._has_few_sites = len(self._site.categories) <= _FEW_SITES

    def fit(self, rows: Rows, trees: int = TREES) -> tuple[tuple[AlignedSource, ...], Model]:
        rows = rows.under(self._task.features, self._task.target).labelled().sample(MOST_LABELS, self._seed)
        rows = rows.take(np.argsort(rows.sites, kind="stable"))
        chosen = sample_indices(len(rows), MOST_LABELS if self._has_few_sites else _SAMPLE_ROWS, self._seed)
        if min(len(np.unique(values[chosen])) for values in (rows.y, rows.group_numbers)) < 2:
            # No held-out row could weigh the scores.
            used, model = super().fit(rows, trees)
            return used, replace(model, features=self._with_site(model.features, self._site))
        used, views, sample = self.prepare(rows.take(chosen))
        rows = rows.under(self._with_site(sample.features, self._site), sample.target)
        column, labels = rows.features.index(self._site), rows.y

        centre, unit = 0.0, 1.0
        if not rows.classes:
            rows, centre, unit = _standardised(rows, _without_wild_labels(rows, column))
        mixed = MixedModel(rows, column)
        fit = mixed.fit()
        shared, own = mixed.parts(fit)
        if not rows.classes:
            known = 0 if self._has_few_sites else own(rows.x[chosen])[:, 0]
            sample = replace(sample, y=centre + unit * (rows.y[chosen] - known))
        auto, tested, predictions = fit_stack(views, sample, trees, self._seed)
        if rows.classes:
            auto, predictions = Chain((auto, _LOGARITHM)), _LOGARITHM(predictions)

        def forests(fit: Fit, seen: Flags, count: int) -> list[Part]:
            """For a quantity, one on what the mixed model leaves of the sample's rows that are `seen`."""
            if rows.classes:
                return []
            left = rows.y[chosen] - mixed.scores(mixed.design.take(chosen), fit).sum(axis=0)[:, 0]
            return [forest(replace(sample, y=left).take(seen[chosen]), count, self._seed + 1, 1000)]

        # The other scores of the rows that `auto` held out, from fits without their folds.
        parts = [shared, own, *forests(fit, np.ones(len(rows), bool), 2 * trees // 5)]
        folds, tested = deal_folds(sample, self._seed)[tested], chosen[tested]
        scores = np.tile((predictions - centre) / unit, (1 + len(parts), 1, 1))
        variances = np.zeros((2, len(tested)))
        for fold in np.unique(folds):
            which = tested[folds == fold]
            is_seen = ~np.isin(rows.group_numbers, rows.group_numbers[which])
            seen, unseen = mixed.design.take(is_seen), mixed.design.take(which)
            refit = mixed.refit(seen, fit)
            by_trees = [part(rows.x[which]) for part in forests(refit, is_seen, trees // 6)]
            scores[1:, folds == fold] = [*mixed.scores(unseen, refit), *by_trees]
            if not rows.classes:
                variances[:, folds == fold] = mixed.site_variances(seen, refit)[:, unseen.sites]

        prior = self._prior(mixed.design.weights.sum(), bool(used), rows.target)[: len(scores)]
        weights = _weigh(rows.target, rows.y[tested], scores, mixed.design.weights[tested], prior)
        total = Sum(
            (auto, *(Credit(part, (TARGET,)) for part in parts)),
            (float(weights[0]), *(unit * weights[1:]).tolist()),
            np.full(rows.target.width, centre * (1 - weights[0])),
        )
        if rows.classes:
            return used, Model(rows.features, rows.target, Chain((total, Link("softmax"))))
        # An error's variance is the doubt in its site's effects, plus what is left of the site's noise.
        held_out = weights @ scores[..., 0]
        error, (noise, doubt) = np.mean((rows.y[tested] - held_out) ** 2), variances.mean(axis=1)
        shares = np.array([max(error - doubt, _LEAST_NOISE_SHARE * error) / noise, 1])
        intervals = fit_intervals(labels[tested], centre + unit * held_out, np.sqrt(shares @ variances))
        scale = site_lookup(column, np.sqrt(shares @ mixed.site_variances(mixed.design, fit)))
        return used, Model(rows.features, rows.target, total, intervals=replace(intervals, scale=scale))

    def _schema(self, sources: Sequence[AlignedSource]) -> tuple[tuple[Feature, ...], Target]:
        """No source adds a site. To hide the site from `auto`, make it a number that is always missing."""
        features, target = super()._schema(sources)
        site = self._site if self._has_few_sites else Feature(self._site.name, "number")
        return self._with_site(features, site), target

    def _with_site(self, features: tuple[Feature, ...], site: Feature) -> tuple[Feature, ...]:
        return tuple(site if feature.name == site.name else feature for feature in features)

    def _prior(self, labels: float, has_sources: bool, target: Target) -> Floats:
        half_way = _HALF_WAY_WITH_SOURCES if has_sources else _HALF_WAY
        share = for_target(_MIXED_SHARE, target) * labels / (labels + half_way)
        own = _OWN_BESIDE_AUTO if self._has_few_sites else 1.0
        return np.array([1 - share, share, own, _FOREST_SHARE * share])


def _standardised(rows: Rows, y: Floats) -> tuple[Rows, float, float]:
    """The rows with the labels `y` standardised, and the mean and the deviation that undo that."""
    centre, unit = float(y.mean()), float(y.std()) or 1.0
    return replace(rows, y=(y - centre) / unit), centre, unit


def _without_wild_labels(rows: Rows, column: int) -> Floats:
    """Clip labels such as 9999. A label is not wild if its site or its features explain it."""
    members, usual = split_by_site(rows.sites, len(rows.features[column].categories)), np.median(rows.y)
    expected = np.array([np.median(rows.y[own]) if len(own) > 2 else usual for own in members])[rows.sites]
    low, high = fences(rows.y - expected)
    y = rows.y.clip(expected + low, expected + high)
    if (y == rows.y).all():
        return y
    standardised, centre, unit = _standardised(rows, y)
    mixed = MixedModel(standardised, column)
    fitted = centre + unit * mixed.scores(mixed.design, mixed.fit()).sum(axis=0)[:, 0]
    return np.asarray(rows.y.clip(np.minimum(expected, fitted) + low, np.maximum(expected, fitted) + high))


def _weigh(target: Target, y: Floats, scores: Floats, weights: Floats, prior: Floats) -> Floats:
    """The most probable weights of the `scores` (scores, rows, outputs), none of them negative."""
    if not target.classes:
        # In comparing squared errors a row is worth 1 if they are normal, and less if a few dominate.
        squares = (y - prior @ scores[..., 0]) ** 2
        weights = weights * min(2 * squares.mean() ** 2 / (squares.var() or 1), 1)

    def cost(candidate: Floats) -> float:
        total = np.tensordot(candidate, scores, 1)[None]
        likelihood = target.log_likelihood(y, softmax(total) if target.classes else total, weights)[0]
        return float(np.square((candidate - prior) / _SPREADS[: len(prior)]).sum() / 2 - likelihood)

    return np.asarray(minimize(cost, prior, bounds=[(0, None)] * len(prior)).x)
