"""Estimate the time that explaining takes, to choose between exact and sampled Shapley values."""

from typing import NamedTuple

import numpy as np

from core.data.encoding import Encoder
from core.explain.walks import NARROW, sweeps_every_step
from core.predictors.parts import Clip, Credit, Kernel, Linear, Part, Trees, within
from core.predictors.scores import Blank, Factors, Products
from core.predictors.sites import BySite
from core.predictors.splines import Splines
from core.trees.nodes import ABSENT, Nodes

_BUDGET = 20e6  # nanoseconds for one row
_MOST_EXACT = 12  # inputs that differ from the baseline
_FEWEST_PAIRS, _MOST_PAIRS = 2, 64


class Cost(NamedTuple):
    """The time that a part takes, in rough nanoseconds.

    It is estimated from sizes and not measured, so that a request gets the same answer on any machine.
    """

    call: float = 0
    row: float = 0
    walk: float = 0
    step: float = 0  # for each step of a walk

    def plan(self, inputs: int, width: int) -> tuple[int | None, float]:
        """Return how many pairs of orders to sample, or None to try every subset, and the time that it takes.

        The row has `width` columns, of which `inputs` differ from the baseline.
        """
        pair = 2 * (self.walk + (inputs + 1) * self.step + 10 * width)
        pairs = int(np.clip(_BUDGET // pair, _FEWEST_PAIRS, _MOST_PAIRS))
        exact = 2**inputs * (self.row + 2 * width + 10 * inputs) if inputs <= _MOST_EXACT else np.inf
        if inputs <= 1 or exact <= max(_BUDGET, pairs * pair):
            return None, self.call + exact
        return pairs, self.call + pairs * pair


def cost_of(part: Part, width: int, outputs: int) -> Cost:
    parts = [member for member in within(part) if not isinstance(member, Credit)]
    overhead = Cost(call=20_000, row=20 * outputs, step=20 * outputs)
    return Cost(*np.sum([np.add(overhead, _own_cost(member, width, outputs)) for member in parts], axis=0))


def _own_cost(part: Part, width: int, outputs: int) -> Cost:
    match part:
        case Encoder() | Factors() | Blank() | Clip():
            return Cost(row=20 * len(part.columns), walk=20 * len(part.columns))
        case Products():
            return Cost(row=5 * len(part.starts), step=20 * len(part.starts))
        case Linear() | Splines():
            return Cost(row=part.weights.size / 2, walk=20 * part.weights.size, step=outputs**2 / 2)
        case Trees() if sweeps_every_step(part, width):
            row = len(part.values) / 100 + len(part.nodes.roots) * outputs
            return Cost(row=row, step=row)
        case Trees():
            row = (
                nodes_visited(part.nodes) * (30 if len(part.widths) else 8) + len(part.nodes.roots) * outputs
            )
            return Cost(row=row, walk=6 * row)
        case BySite():
            return Cost(row=40 * part.slopes[0].size, step=40 * part.slopes[0].size)
        case Kernel():
            count, width = part.points.shape  # once encoded
            row = count * (1 + (width + outputs) / 16)
            return Cost(row=row, step=row) if width <= NARROW else Cost(row=row, walk=20 * count * width)
    return Cost()


def nodes_visited(nodes: Nodes) -> float:
    """Estimate how many nodes a row visits in all the trees. At an ABSENT split it takes both branches."""
    depths = np.add.reduceat(nodes.cover, nodes.roots) / nodes.cover[nodes.roots]
    return float(depths.sum() + 2 * (nodes.feature == ABSENT).sum())
