"""Explain how a row's prediction differs from a typical row's, by feature and by origin.

An estimate of the time that this takes chooses between exact and sampled Shapley values.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from core.data.encoding import Encoder
from core.explain.origins import switchboards, tree_origins
from core.explain.profile import Profile
from core.explain.rules import LeafRule, RuleFinder
from core.explain.shapley import differing, shapley
from core.numerics.arrays import Floats
from core.numerics.threads import chunks
from core.predictors.model import Model
from core.predictors.parts import Chain, Clip, Kernel, Linear, Part, Trees, within
from core.predictors.scores import Blank, Factors, Products
from core.predictors.sites import BySite
from core.predictors.splines import Splines
from core.trees.nodes import ABSENT, Nodes

MOST_ROWS = 1000
_MOST_WORK = 20e9  # nanoseconds, as `Cost` estimates them
_PER_NUMBER = 5000  # This is far more than writing a number takes, so it also limits the size of an answer.
_PER_TEST, _PER_CALL = 10_000, 20_000  # for each test in a rule, and each call of a part

_BUDGET = 20e6  # nanoseconds for one row
_MOST_EXACT = 12  # inputs that differ from the baseline
_FEWEST_PAIRS, _MOST_PAIRS = 2, 64
_BOARDS = 32  # rows whose switchboards are made together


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
        (board,) = switchboards(self._part, self._baseline, self._baseline[None], len(self._on))
        self._cost = Cost.of(self._merged, len(self.base))
        self._origin_pairs, self._origin_work = Cost.of(board, len(self.base)).plan(sources + 1, sources + 1)

    def affordable_rows(self, x: Floats) -> int:
        """Return how many of the first rows fit within the limit on work, which is at least one."""
        width = len(self._baseline)
        fixed = self._origin_work + 5 * (self._cost.row + _PER_CALL * len(list(within(self._part))))
        fixed += _PER_NUMBER * (width + len(self._on)) * len(self.base)
        fixed += _PER_TEST * sum(_nodes_visited(finder.grafted) for finder in self._finders.values())
        counts = differing(self._baseline, x[:MOST_ROWS]).sum(axis=1).tolist()
        work = np.cumsum([fixed + self._cost.plan(count, width)[1] for count in counts])
        return max(int(np.searchsorted(work, _MOST_WORK)), 1)

    def explain(self, x: Floats) -> list[Explanation]:
        """A row's explanation does not depend on the rows that come with it."""
        explanations, groups = [], chunks(len(x), _BOARDS)
        boards = (switchboards(self._part, self._baseline, x[some], len(self._on)) for some in groups)
        for row, outputs, board in zip(x, self._model.predict(x), chain.from_iterable(boards), strict=True):
            pairs, _ = self._cost.plan(int(differing(self._baseline, row).sum()), len(row))
            features, feature_error = shapley(self._merged, self._baseline, row, pairs)
            origins, origin_error = shapley(board, self._off, self._on, self._origin_pairs)
            rules = {origin: finder.follow(row) for origin, finder in self._finders.items()}
            error = max(feature_error, origin_error)
            explanations.append(Explanation(outputs, features, origins, error, rules))
        return explanations


class Cost(NamedTuple):
    """The time that a part takes, in rough nanoseconds.

    It is estimated from sizes and not measured, so that a request gets the same answer on any machine.
    """

    row: float = 0
    walk: float = 0
    step: float = 0  # for each step of a walk

    @classmethod
    def of(cls, part: Part, outputs: int) -> "Cost":
        costs = np.array([_own_cost(member, outputs) for member in within(part)])
        return cls(*(costs + cls(row=20 * outputs, step=20 * outputs)).sum(axis=0))

    def plan(self, inputs: int, width: int) -> tuple[int | None, float]:
        """Return how many pairs of orders to sample, or None to try every subset, and the time that it takes.

        The row has `width` columns, of which `inputs` differ from the baseline.
        """
        pair = 2 * (self.walk + (inputs + 1) * self.step + 10 * width)
        pairs = int(np.clip(_BUDGET // pair, _FEWEST_PAIRS, _MOST_PAIRS))
        exact = 2**inputs * (self.row + 2 * width + 10 * inputs) if inputs <= _MOST_EXACT else np.inf
        is_exact = inputs <= 1 or exact <= max(_BUDGET, pairs * pair)
        return (None, exact) if is_exact else (pairs, pairs * pair)


def _own_cost(part: Part, outputs: int) -> Cost:
    match part:
        case Encoder() | Factors() | Blank() | Clip():
            return Cost(row=20 * len(part.columns), walk=20 * len(part.columns))
        case Linear() | Splines():
            return Cost(row=part.weights.size / 2, walk=20 * part.weights.size, step=outputs**2 / 2)
        case Trees() if not len(part.widths):
            walked, sums = 8 * _nodes_visited(part.nodes), len(part.nodes.roots) * outputs
            return Cost(
                row=(len(part.values) / 100 if part.sweep else walked) + sums, walk=2 * walked + 20 * sums
            )
        # The rest are evaluated at every step.
        case Trees():
            row = 30 * _nodes_visited(part.nodes)
        case Products():
            row = 20 * len(part.starts)
        case BySite():
            row = 40 * part.slopes[0].size
        case Kernel():
            count, width = part.points.shape
            row = count * (1 + (width + outputs) / 16) + 5 * width
        case _:
            row = 0
    return Cost(row=row, step=row)


def _nodes_visited(nodes: Nodes) -> float:
    """Estimate how many nodes a row visits in all the trees. At an ABSENT split it takes both branches."""
    depths = np.add.reduceat(nodes.cover, nodes.roots) / nodes.cover[nodes.roots]
    return float(depths.sum() + 2 * (nodes.feature == ABSENT).sum())
