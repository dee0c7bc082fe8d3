"""Evaluate a part at every step of a walk, in which a start row becomes an end row one feature at a time.

Evaluating each step separately costs width² for a walk. But neighbouring steps differ in one feature, so a
linear map or a distance is a running sum, and a tree's leaf stays the same for long stretches.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from core.data.encoding import Encoder
from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.threads import chunks
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Link, Part, Sum, Trees
from core.predictors.scores import Blank, Factors
from core.predictors.splines import Splines
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import left_share, lists_category

NARROW = 128
"""Up to this many inputs, a kernel's vector code on every step is faster than a running sum."""

_CELLS_IN_CACHE = 1 << 18


@dataclass(frozen=True, eq=False)
class Walks:
    """Walk i has `start` in column c before step turns[i, c], and ends[i, c] from then on."""

    start: Floats  # (columns,)
    ends: Floats  # (walks, columns)
    turns: Ints  # (walks, columns), int32 from 1 to steps − 1
    steps: int
    rough: bool = False  # whether parts that are costly to follow step by step may be approximated

    def rows(self) -> Floats:
        turned = self.turns[:, None] <= np.arange(self.steps)[:, None]
        return np.where(turned, self.ends[:, None], self.start).reshape(-1, len(self.start))

    def running_sum(self, first: Floats, moves: Floats) -> Floats:
        """Return (walks · steps, outputs): `first`, plus the `moves` (walks, columns, outputs) so far."""
        count, _, outputs = moves.shape
        places = np.arange(count)[:, None] * self.steps + self.turns
        cells = places[..., None] * outputs + np.arange(outputs)
        changes = np.bincount(cells.ravel(), moves.ravel(), count * self.steps * outputs)
        sums: Floats = changes.reshape(count, self.steps, outputs).cumsum(axis=1) + first
        return sums.reshape(-1, outputs)


def sweeps_every_step(trees: Trees, width: int) -> bool:
    """In a narrow table, that is faster than following the stretches of a walk."""
    return width <= NARROW // 2 and trees.sweep is not None


def outputs_along(part: Part, walks: Walks) -> Floats:
    """Return `part(walks.rows())`, which has a row for each step of each walk."""
    outputs = _through(part, walks)
    return outputs.rows() if isinstance(outputs, Walks) else outputs


def _through(part: Part, x: Walks | Floats) -> Walks | Floats:
    """Apply a part. The output stays in the form of walks for as long as the parts allow."""
    match part, x:
        case Credit(), _:
            return _through(part.part, x)
        case Chain(), _:
            for link in part.parts:
                x = _through(link, x)
            return x
        case Sum(), Walks():
            total = np.tile(part.bias, (len(x.ends) * x.steps, 1))
            for weight, term in zip(part.weights, part.parts, strict=True):
                total += weight * outputs_along(term, x)
            return total
        case Encoder() | Factors() | Blank() | Clip(), Walks():
            encoded = part(np.vstack([x.start, x.ends]))
            return replace(x, start=encoded[0], ends=encoded[1:], turns=x.turns.take(part.columns, axis=1))
        case Linear(), Walks():
            return x.running_sum(part(x.start[None]), (x.ends - x.start)[..., None] * part.weights)
        case Splines(), Walks():
            clipped = _through(Clip(part.columns, part.low, part.high), x)
            return _through(Linear(part.weights, part.bias), clipped)
        case Trees(), Walks() if not sweeps_every_step(part, len(x.start)):
            changes = np.zeros((len(x.ends), x.steps + 1, part.values.shape[1]))
            _tree_changes(part.nodes, part.values, part.widths, x.start, x.ends, x.turns, changes)
            return changes[:, :-1].cumsum(axis=1).reshape(-1, part.values.shape[1])
        case Link(function="unit_length"), Walks(rough=True):
            start = part(x.start[None])[0]
            return replace(x, start=start, ends=np.where(x.ends == x.start, start, part(x.ends)))
        case Kernel(), Walks(rough=True):
            return x.running_sum(*_kernel_moves(part, x))
        case Kernel(), Walks() if len(x.start) > NARROW:
            return _kernel_along(part, x)
    return part(x.rows() if isinstance(x, Walks) else x)


def _kernel_moves(kernel: Kernel, walks: Walks) -> tuple[Floats, Floats]:
    """Return the first output, and each term's total change, shared among the columns as its exponent's is.

    This takes a few matrix products, in place of an exponential for each step and point.
    """
    rows, points = np.vstack([walks.start, walks.ends]), kernel.points
    distances = (rows**2).sum(axis=1)[:, None] + np.einsum("ij,ij->i", points, points)
    exponents = np.minimum(kernel.gamma * (2 * (rows.astype(np.float32) @ points.T) - distances), 0)
    slopes = np.exp(np.maximum(exponents[0], exponents[1:])) * exprel(-np.abs(exponents[1:] - exponents[0]))
    move, twice_middle = kernel.gamma * (walks.ends - walks.start), walks.ends + walks.start
    moves = [
        move * (2 * (terms.astype(np.float32) @ points) - terms.sum(axis=1, keepdims=True) * twice_middle)
        for terms in (slopes * coefficients for coefficients in kernel.coefficients.T)
    ]
    return np.exp(exponents[0]) @ kernel.coefficients + kernel.bias, np.stack(moves, axis=2)


def _kernel_along(kernel: Kernel, walks: Walks) -> Floats:
    """The squared distance to each point is a running sum."""
    outputs = np.tile(kernel.bias, (len(walks.ends) * walks.steps, 1))
    move, twice_middle = (walks.ends - walks.start)[..., None], (walks.ends + walks.start)[..., None]
    for group in chunks(len(kernel.points), _CELLS_IN_CACHE // walks.ends.size + 1):
        points = kernel.points[group].T
        first = np.square(walks.start[:, None] - points).sum(axis=0)
        distances = walks.running_sum(first, move * (twice_middle - 2 * points))
        outputs += np.exp((-kernel.gamma * distances).clip(-100, 0)) @ kernel.coefficients[group]
    return outputs


@compiled
def _tree_changes(
    nodes: Nodes, values: Floats, widths: Floats, start: Floats, ends: Floats, turns: Ints, changes: Floats
) -> None:
    """Send stretches of steps down the trees. A stretch is cut where its start and end go different ways."""
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes

    def share_at(node: int, value: float) -> float:
        if feature[node] == ABSENT:
            return float(cover[left[node]] / cover[node])
        is_listed = lists_category(set_start, set_codes, node, value)
        width = widths[node] if len(widths) else 0.0
        return left_share(value, threshold[node], missing_left[node], is_listed, width)

    # At most two stretches wait at each split of a path.
    waiting, waiting_shares = np.empty((len(feature), 3), np.int64), np.empty(len(feature))
    for root in roots:
        for walk in range(len(ends)):
            waiting[0, 0], waiting[0, 1], waiting[0, 2] = root, 0, changes.shape[1] - 1
            waiting_shares[0], depth = 1.0, 1
            while depth > 0:
                depth -= 1
                node, first, stop = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
                share = waiting_shares[depth]
                while feature[node] != LEAF:
                    column = max(feature[node], 0)
                    turn, end = turns[walk, column], ends[walk, column]
                    goes_left = share_at(node, end if turn <= first else start[column])
                    if first < turn < stop and goes_left != share_at(node, end):
                        waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = node, turn, stop
                        waiting_shares[depth], stop = share, turn
                        depth += 1
                    if 0 < goes_left < 1:
                        waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = right[node], first, stop
                        waiting_shares[depth] = share * (1 - goes_left)
                        depth += 1
                        share *= goes_left
                    node = left[node] if goes_left > 0 else right[node]
                for k in range(values.shape[1]):
                    changes[walk, first, k] += share * values[node, k]
                    changes[walk, stop, k] -= share * values[node, k]
