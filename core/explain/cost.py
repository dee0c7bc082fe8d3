"""What evaluating a part costs, in units of about a nanosecond on one core.

It is worked out from sizes and never from a clock, so a request gets the same answer on any machine.
"""

from dataclasses import dataclass

import numpy as np

from core.data.encoding import Encoder
from core.explain.walks import NARROW
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Part, Sum, Trees
from core.predictors.scores import Blank, Factors, Products
from core.predictors.sites import BySite
from core.trees.nodes import ABSENT, Nodes

_CALL = 20_000


@dataclass(frozen=True)
class Cost:
    """Of a call, of each row, and of each walk: `walk`, and `step` for each of its steps."""

    call: float = 0
    row: float = 0
    walk: float = 0
    step: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.call + other.call, self.row + other.row, self.walk + other.walk, self.step + other.step
        )

    def of_walk(self, steps: int) -> float:
        return self.walk + steps * self.step


def cost_of(part: Part, outputs: int) -> Cost:
    handling = Cost(_CALL, row=10 * outputs, step=10 * outputs)
    match part:
        case Credit():
            return cost_of(part.part, outputs)
        case Chain() | Sum():
            return sum((cost_of(member, outputs) for member in part.parts), handling)
        case Encoder() | Factors() | Blank() | Clip():
            return handling + Cost(row=20 * len(part.columns), walk=20 * len(part.columns))
        case Products():
            return handling + Cost(row=5 * len(part.starts), step=20 * len(part.starts))
        case Linear():
            return handling + Cost(
                row=part.weights.size / 2, walk=20 * part.weights.size, step=outputs**2 / 2
            )
        case Trees():
            row = (
                nodes_visited(part.nodes) * (30 if len(part.widths) else 8) + len(part.nodes.roots) * outputs
            )
            return handling + Cost(row=row, walk=6 * row)
        case BySite():
            row = cost_of(part.basis, outputs).row + 2 * part.slopes[0].size
            return handling + Cost(_CALL, row=row, step=row)
        case Kernel():
            count, width = part.points.shape
            row = count * (1 + (width + outputs) / 16)
            if width <= NARROW:
                return handling + Cost(row=row, step=row + 3 * width)
            return handling + Cost(row=row, walk=count * width * (15 + outputs / 4))
    return handling + Cost(row=40 * outputs, step=40 * outputs)


def nodes_visited(nodes: Nodes) -> float:
    """By a training row in all the trees, on average. At an absent feature it takes both branches."""
    totals = nodes.cover
    return float(
        (np.add.reduceat(totals, nodes.roots) / totals[nodes.roots]).sum()
        + 2 * (nodes.feature == ABSENT).sum()
    )
