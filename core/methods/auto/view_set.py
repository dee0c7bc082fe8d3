"""All the views of a set of sources, and the prior over their weights. Neither rests on the task's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from core.data.encoding import fit_encoder
from core.data.rows import Rows
from core.methods.auto import pooled
from core.methods.auto.hypotheses import Prior
from core.methods.auto.readings import Reading, SourceReader, View
from core.methods.auto.recipe import Recipe
from core.methods.auto.residual import kernel_spaces
from core.methods.auto.views import Spreads
from core.numerics.arrays import Floats
from core.numerics.threads import spread
from core.predictors.parts import Credit, Part, Sum
from core.sources.alignment import AlignedSource

_POOLED_TREES_TRUST, _POOLED_KERNEL_TRUST = 0.25, {"classes": 0.4, "quantity": 0.3}
# The deviations of the weights as they move all together, by source, by kind of view, and one by one.
_TOGETHER, _BY_SOURCE, _BY_KIND, _ALONE = 0.2, 0.15, {"classes": 0.15, "quantity": 0.3}, 0.05
_AGREEMENT = (0.3, 0.6)  # between these correlations, sources go from noisy to fit to be read as they are
_CHANCE = 3  # levels are alike if they scatter less than this many times what sampling explains
_SAME_SCALE = 2.0  # sources whose predictions spread within this factor are taken to share a unit


@dataclass(frozen=True, eq=False)
class ViewSet:
    """Each view, credited to its sources by their places in the lineage."""

    parts: list[Credit]
    prior: Prior
    spaces: list[tuple[Part, float]]  # for the kernels that learn what the views miss


class ViewBuilder:
    """Makes view sets under the task's schema. The folds of the evidence share most of the work."""

    def __init__(self, task: Rows, recipe: Recipe, seed: int) -> None:
        self.task, self._recipe, self._seed = task, recipe, seed
        encoder = fit_encoder(task.features, task.x, standardize=True)
        self._spaces = kernel_spaces(task, encoder)
        self.reader = SourceReader(task, Spreads(encoder, len(task.features)), recipe, seed)
        self._readings: dict[AlignedSource, Reading] = {}
        self._pools: dict[tuple[Reading, ...], list[View]] = {}

    def build(self, relevance: dict[AlignedSource, float]) -> ViewSet:
        width = self.task.target.width
        if not relevance:
            level = np.full(width, 1 / width if self.task.classes else 0.0)
            prior = Prior(np.empty((2, 0)), np.empty((0, 0)), np.empty(0), level, 0.0, 0.0, None)
            return ViewSet([], prior, self._spaces)
        new = [source for source in relevance if source not in self._readings]
        self._readings |= zip(new, spread(self.reader.read, new), strict=True)
        readings = [self._readings[source] for source in relevance]
        shares = np.array(list(relevance.values())) / sum(relevance.values())
        exact = float(np.interp(_agreement(readings), _AGREEMENT, (0, 1)))
        found = [(j, view.toward_shifted(1 - exact)) for j, r in enumerate(readings) for view in r.views]
        views = [view for _, view in found if any(view.trust)]
        parts = [Credit(view.part, (j,)) for j, view in found if any(view.trust)]
        if places := [j for j, reading in enumerate(readings) if reading.rows is not None]:
            sharers = tuple(readings[j] for j in places)
            if sharers not in self._pools:
                self._pools[sharers] = self._pool([r.rows for r in sharers if r.rows is not None])
            together = tuple((shares[places] / shares[places].sum()).tolist())
            views += self._pools[sharers]
            parts += [Credit(view.part, tuple(places), together) for view in self._pools[sharers]]

        levels, spreads = np.array([r.level for r in readings]), np.array([r.shifts.var() for r in readings])
        scatter = float(((levels - shares @ levels) ** 2).sum())
        prior = Prior(
            *_weight_prior(views, parts, shares, _BY_KIND[self.task.target.kind]),
            unit_changes=_unit_changes(parts, np.sqrt(spreads)),
            level=shares @ levels,
            scatter=scatter / len(readings),
            spread=float(shares @ spreads),
            alike=_are_alike(readings) if self.task.classes else None,
            sources=len(readings),
        )
        return ViewSet(parts, prior, self._spaces)

    def _pool(self, sources: Sequence[Rows]) -> list[View]:
        task = self.task
        views: list[tuple[str, Part, float]] = []
        if self._recipe.pooled_trees:
            views.append(("pooled trees", pooled.pooled_trees(sources, self._seed), _POOLED_TREES_TRUST))
        if self._recipe.pooled_kernel:
            ridge = pooled.kernel_ridge(sources, task, self._seed)
            views.append(("pooled kernel", ridge, _POOLED_KERNEL_TRUST[task.target.kind]))
        return [
            View(
                kind,
                part if task.classes else Sum((part,), (1.0,), -part(task.x).mean(axis=0)),
                (trust, trust),
            )
            for kind, part, trust in views
        ]


def _weight_prior(
    views: Sequence[View], parts: Sequence[Credit], shares: Floats, by_kind: float
) -> tuple[Floats, Floats]:
    """The views' expected weights (2, views), and their covariance."""
    portion = np.array([shares[list(part.origins)].sum() for part in parts])
    means = portion * np.transpose([view.trust for view in views])
    kinds = np.array([view.kind for view in views])
    own = np.array(
        [-1 if kind.startswith("pooled") else p.origins[0] for kind, p in zip(kinds, parts, strict=True)]
    )
    same_source = (own[:, None] == own) & (own >= 0)
    covariance = np.outer(means[1], means[1]) * (_TOGETHER**2 + _BY_SOURCE**2 / portion * same_source)
    covariance += by_kind**2 * np.outer(portion, portion) * (kinds[:, None] == kinds)
    return means, covariance + _ALONE**2 * np.diag(portion)


def _unit_changes(parts: Sequence[Credit], deviations: Floats) -> Floats:
    """For each view, the factor that brings it near the scale of the middle source."""
    moving = deviations > 0
    ratios = np.ones(len(deviations))
    if moving.any():
        ratios[moving] = np.quantile(deviations[moving], 0.5, method="lower") / deviations[moving]
    factors = ratios / ratios.clip(1 / _SAME_SCALE, _SAME_SCALE)
    return np.array([factors[list(part.origins)].min() for part in parts])


def _agreement(readings: Sequence[Reading]) -> float:
    """The share of the sources' variance over the task's rows that they have in common."""
    shifts = np.array([reading.shifts - reading.shifts.mean(axis=0) for reading in readings])
    if len(readings) < 2 or not (total := float((shifts**2).mean(axis=0).sum())):
        return 1.0
    return 1 - float(shifts.var(axis=0, ddof=1).sum()) / total


def _are_alike(readings: Sequence[Reading]) -> bool | None:
    """Whether the sources' class balances differ only by chance. None with fewer than two."""
    if len(readings) < 2:
        return None
    levels, shifts = np.array([r.level for r in readings]), np.array([r.shifts for r in readings])
    balance, rows = levels.mean(axis=0), shifts.shape[1]
    chance = (1 - float(balance @ balance)) * np.mean([1 / max(r.size, 1) for r in readings])
    # A level that was taken on the task's rows also has the noise of the model on each.
    shifts = shifts - shifts.mean(axis=1, keepdims=True)
    noise = shifts.var(axis=0, ddof=1).sum() / max(rows - 1, 1) / rows
    chance += noise * np.mean([r.level_is_sampled for r in readings])
    return bool(levels.var(axis=0, ddof=1).sum() <= _CHANCE * chance)
