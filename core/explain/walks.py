"""A part's output at every step of a walk, on which a start row becomes an end row one feature at a time.

Evaluating each step afresh costs width² a walk. Neighbouring steps differ in one feature, so a linear map
or a distance is a running sum, and a tree's leaf stays the same for long stretches.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from core.data.encoding import Encoder
from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.threads import chunks
from core.predictors.parts import Chain, Clip, Credit, Kernel, Linear, Link, Part, Sum, Trees
from core.predictors.scores import Blank, Factors
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import left_share, lists_category

NARROW = 128
"""Up to this many inputs, a kernel's vector code on every step is faster than a running sum."""

_CELLS_IN_CACHE = 1 << 16


@dataclass(frozen=True, eq=False)
class Walks:
    """Walk i has `start` in column c before step turns[i, c], and ends[i, c] from then on."""

    start: Floats  # (columns,)
    ends: Floats  # (walks, columns)
    turns: Ints  # (walks, columns), int32 from 1 to steps − 1
    steps: int
    rough: bool = False  # what is costly to follow step by step may be approximated

    def rows(self) -> Floats:
        turned = self.turns[:, None] <= np.arange(self.steps)[:, None]
        return np.where(turned, self.ends[:, None], self.start).reshape(-1, len(self.start))

    def running_sum(self, first: Floats, moves: Floats) -> Floats:
        """(walks · steps, outputs): `first`, plus the `moves` (walks, columns, outputs) so far."""
        count, _, outputs = moves.shape
        places = np.arange(count)[:, None] * self.steps + self.turns
        cells = places[..., None] * outputs + np.arange(outputs)
        changes = np.bincount(cells.ravel(), moves.ravel(), count * self.steps * outputs)
        sums: Floats = changes.reshape(count, self.steps, outputs).cumsum(axis=1) + first
        return sums.reshape(-1, outputs)

    def squared_lengths(self) -> Floats:
        """(walks, steps). It only adds, since subtracting would leave noise where a row is 0."""
        none = np.zeros(1)
        backward = replace(self, turns=self.steps - self.turns)
        turned = self.running_sum(none, self.ends[..., None] ** 2)
        waiting = backward.running_sum(none, np.broadcast_to(self.start[:, None] ** 2, (*self.ends.shape, 1)))
        return turned.reshape(-1, self.steps) + waiting.reshape(-1, self.steps)[:, ::-1]


@dataclass(frozen=True, eq=False)
class _Directions:
    """The rows of `walks`, each scaled to length 1."""

    walks: Walks

    def rows(self) -> Floats:
        return Link("unit_length")(self.walks.rows())


def outputs_along(part: Part, walks: Walks) -> Floats:
    """`part(walks.rows())`: a row for each step of each walk."""
    return _as_rows(_through(part, walks))


def _as_rows(x: Walks | _Directions | Floats) -> Floats:
    return x if isinstance(x, np.ndarray) else x.rows()


def _through(part: Part, x: Walks | _Directions | Floats) -> Walks | _Directions | Floats:
    """The output stays in the form of walks for as long as the parts allow."""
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
        case Trees(), Walks():
            changes = np.zeros((len(x.ends), x.steps + 1, part.values.shape[1]))
            _tree_changes(part.nodes, part.values, part.widths, x.start, x.ends, x.turns, changes)
            return changes[:, :-1].cumsum(axis=1).reshape(-1, part.values.shape[1])
        case Link(function="unit_length"), Walks(rough=True):
            start = part(x.start[None])[0]
            return replace(x, start=start, ends=np.where(x.ends == x.start, start, part(x.ends)))
        case Link(function="unit_length"), Walks() if len(x.start) > NARROW:
            return _Directions(x)
        case Kernel(), Walks(rough=True):
            return x.running_sum(*_kernel_moves(part, x))
        case Kernel(), Walks() if len(x.start) > NARROW:
            return _kernel_along(part, x, unit_length=False)
        case Kernel(), _Directions():
            return _kernel_along(part, x.walks, unit_length=True)
    return part(_as_rows(x))


def _kernel_moves(kernel: Kernel, walks: Walks) -> tuple[Floats, Floats]:
    """The first output, and each term's whole change, shared among the columns as its exponent's is.

    It takes matrix products in place of an exponential for each step and point.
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


def _kernel_along(kernel: Kernel, walks: Walks, *, unit_length: bool) -> Floats:
    """‖x − p‖² = ‖x‖² − 2 x·p + ‖p‖², where x·p is a running sum."""
    squares = walks.squared_lengths()
    scales = 1 / (np.sqrt(squares) + 1e-12) if unit_length else np.ones_like(squares)
    outputs = []
    for end, turns, square, scale in zip(walks.ends, walks.turns, squares, scales, strict=True):
        moving = np.flatnonzero(end != walks.start)
        moving = moving[np.argsort(turns[moving], kind="stable")]
        # Only the steps at which the row changes are worked out.
        turned = np.searchsorted(turns[moving], np.arange(walks.steps), "right")
        counts, steps, places = np.unique(turned, return_index=True, return_inverse=True)
        factor = 2 * kernel.gamma * np.where(square > 0, scale, 0)[steps]
        own = kernel.gamma * (square * scale**2)[steps]
        move, sums = (end - walks.start)[moving], np.tile(kernel.bias, (len(steps), 1))
        for group in chunks(len(kernel.points), max(_CELLS_IN_CACHE // len(end), 1)):
            points = kernel.points[group].astype(np.float64)
            products = np.column_stack([points @ walks.start, points.take(moving, axis=1) * move])
            exponents = products.cumsum(axis=1).take(counts, axis=1) * factor - own
            exponents -= kernel.gamma * np.einsum("ij,ij->i", points, points)[:, None]
            sums += (
                np.exp(exponents.clip(-100, 0, out=exponents), out=exponents).T @ kernel.coefficients[group]
            )
        outputs.append(sums[places])
    return np.concatenate(outputs)


@compiled
def _tree_changes(
    nodes: Nodes, values: Floats, widths: Floats, start: Floats, ends: Floats, turns: Ints, changes: Floats
) -> None:
    """Send stretches of steps down the trees. A stretch is cut where its two ends part ways."""
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes

    def share_at(node: int, value: float) -> float:
        if feature[node] == ABSENT:
            return float(cover[left[node]] / cover[node])
        is_listed, width = (
            lists_category(set_start, set_codes, node, value),
            widths[node] if len(widths) else 0.0,
        )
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
