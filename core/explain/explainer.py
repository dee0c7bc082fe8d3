"""Explain how a row's prediction differs from a typical row's, by feature and by origin."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from core.explain.cost import cost_of, nodes_visited
from core.explain.origins import switchboard, tree_origins
from core.explain.profile import Profile
from core.explain.rules import LeafRule, RuleFinder
from core.explain.shapley import differing, shapley
from core.numerics.arrays import Floats
from core.predictors.model import Model
from core.predictors.parts import Chain, Part

MOST_ROWS = 1000
_MOST_WORK = 20e9  # nanoseconds, as `Cost` estimates them
_PER_NUMBER = 5000  # This is far more than writing a number takes, so it also limits the size of an answer.
_PER_TEST = 10_000  # for each test in a rule


@dataclass(frozen=True, eq=False)
class Explanation:
    """`outputs` is the base plus the sum of `features`, or of `origins`."""

    outputs: Floats  # the probabilities, or one value
    features: Floats  # (features, outputs)
    origins: Floats  # (sources + 1, outputs), with the task's own rows last
    error: float  # the largest standard error from sampling
    rules: dict[int, LeafRule]  # by the source's index in the lineage


def whole(model: Model, *, merged: bool = False) -> Part:
    """Return the predictor followed by its calibration, if any."""
    predictor = model.merged if merged else model.predictor
    return predictor if model.calibration is None else Chain((predictor, model.calibration))


class Explainer:
    """Explains a model with this many `sources`, with a rule from each source's tree that the profile has."""

    def __init__(self, model: Model, profile: Profile, sources: int, dates: Collection[str] = ()) -> None:
        self._model, self._part, self._baseline = model, whole(model), profile.baseline
        self._merged = whole(model, merged=True)
        self._off, self._on = np.zeros(sources + 1), np.ones(sources + 1)
        self._finders = {
            origin: RuleFinder(profile.trees[origin], model.features, dates)
            for origin in tree_origins(model.predictor) & profile.trees.keys()
        }
        self.base = model.predict(self._baseline[None])[0]
        self._cost = cost_of(self._merged, len(self._baseline), len(self.base))
        board = switchboard(self._part, self._baseline, self._baseline, len(self._on))
        self._origin_pairs, self._origin_work = cost_of(board, sources + 1, len(self.base)).plan(
            sources + 1, sources + 1
        )

    def affordable_rows(self, x: Floats) -> int:
        """Return how many of the first rows fit within the limit on work, which is at least one."""
        width = len(self._baseline)
        fixed = self._origin_work + 3 * cost_of(self._part, width, len(self.base)).call + 5 * self._cost.row
        fixed += _PER_NUMBER * (width + len(self._on)) * len(self.base)
        fixed += _PER_TEST * sum(nodes_visited(finder.grafted) for finder in self._finders.values())
        counts = differing(self._baseline, x[:MOST_ROWS]).sum(axis=1).tolist()
        work = np.cumsum([fixed + self._cost.plan(count, width)[1] for count in counts])
        return max(int(np.searchsorted(work, _MOST_WORK)), 1)

    def explain(self, x: Floats) -> list[Explanation]:
        """A row's explanation does not depend on the rows that come with it."""
        rules = {origin: finder.follow(x) for origin, finder in self._finders.items()}
        explanations = []
        for index, (row, outputs) in enumerate(zip(x, self._model.predict(x), strict=True)):
            pairs, _ = self._cost.plan(int(differing(self._baseline, row).sum()), len(row))
            features, feature_error = shapley(self._merged, self._baseline, row, pairs)
            board = switchboard(self._part, self._baseline, row, len(self._on))
            origins, origin_error = shapley(board, self._off, self._on, self._origin_pairs)
            followed = {origin: found[index] for origin, found in rules.items()}
            error = max(feature_error, origin_error)
            explanations.append(Explanation(outputs, features, origins, error, followed))
        return explanations
