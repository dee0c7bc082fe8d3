"""Evaluate a part at every step of a walk, in which a start row becomes an end row one feature at a time.

Evaluating each step separately costs width² for a walk. But neighbouring steps differ in one feature, so a
linear map is a running sum, and a tree's leaf stays the same for long stretches.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import exprel

from core.data.encoding import Encoder
from core.numerics.arrays import Floats, Ints, compiled
from core.numerics.threads import chunks
from core.predictors.parts import Chain, Clip, Kernel, Linear, Link, Part, Sum, Trees
from core.predictors.scores import Blank, Factors
from core.predictors.splines import Splines
from core.trees.nodes import ABSENT, LEAF, Nodes
from core.trees.walk import goes_left, lists_category

CELLS_PER_CHUNK = 2_000_000


@dataclass(frozen=True, eq=False)
class Walks:
    """Walk j of row i has `start` in column c before step turns[i, j, c], and ends[i, c] from then on."""

    start: Floats  # (columns,)
    ends: Floats  # (rows, columns)
    turns: Ints  # (rows, walks, columns), int32 from 1 to steps − 1
    steps: int
    rough: bool = False  # whether a kernel may be approximated

    def evaluate(self, part: Part) -> Floats:
        """Return (rows · walks · steps, outputs), by writing out every step."""
        shape, outputs = (*self.turns.shape[:2], self.steps), []
        for some in chunks(int(np.prod(shape)), CELLS_PER_CHUNK // len(self.start) + 1):
            row, walk, step = np.unravel_index(np.arange(some.start, some.stop), shape)
            outputs.append(part(np.where(self.turns[row, walk] <= step[:, None], self.ends[row], self.start)))
        return np.concatenate(outputs)

    def running_sum(self, first: Floats, moves: Floats) -> Floats:
        """Return, for every step, `first` plus the `moves` (rows, columns, outputs) that have been made."""
        (rows, walks, _), sums = self.turns.shape, []
        places = (self.turns + self.steps * np.arange(rows * walks).reshape(rows, walks, 1)).ravel()
        for own in moves.transpose(2, 0, 1):
            changes = np.bincount(places, own.repeat(walks, axis=0).ravel(), rows * walks * self.steps)
            sums.append(changes.reshape(-1, self.steps).cumsum(axis=1).ravel())
        return np.asarray(np.column_stack(sums) + first)


def outputs_along(part: Part, walks: Walks) -> Floats:
    """Return `walks.evaluate(part)`. It is fastest for a part that has been merged."""
    start, ends = walks.start, walks.ends
    match part.parts if isinstance(part, Chain) else [part]:
        case [Chain() as first, *rest]:
            return outputs_along(Chain((*first.parts, *rest)), walks)
        case [Splines() as first, *rest]:
            steps = Clip(first.columns, first.low, first.high), Linear(first.weights, first.bias)
            return outputs_along(Chain((*steps, *rest)), walks)
        case [Encoder() | Factors() | Blank() | Clip() as first, *rest] if rest:
            encoded, turns = first(np.vstack([start, ends])), walks.turns.take(first.columns, axis=2)
            walks = replace(walks, start=encoded[0], ends=encoded[1:], turns=turns)
            return outputs_along(Chain(tuple(rest)), walks)
        case [Sum(parts=[_, *_]) as first, *rest]:
            terms = zip(first.weights, first.parts, strict=True)
            x = sum((weight * outputs_along(term, walks) for weight, term in terms), first.bias)
        case [Linear() as first, *rest]:
            x = walks.running_sum(first(start[None]), (ends - start)[..., None] * first.weights)
        case [Link(function="unit_length"), Linear() as then, *rest]:
            lengths = np.sqrt(walks.running_sum(start @ start, (ends**2 - start**2)[..., None]).clip(0))
            x = outputs_along(replace(then, bias=0 * then.bias), walks) / (lengths + 1e-12) + then.bias
        case [Trees() as first, *rest] if not len(first.widths):
            changes = np.zeros((*walks.turns.shape[:2], walks.steps + 1, first.values.shape[1]))
            for end, turns, own in zip(ends, walks.turns, changes, strict=True):
                _tree_changes(first.nodes, first.values, start, end, turns.T.copy(), own)
            x = changes[:, :, :-1].cumsum(axis=2).reshape(-1, first.values.shape[1])
        case [Kernel() as first, *rest] if walks.rough:
            x = walks.running_sum(*_kernel_moves(first, walks))
        case _:
            return walks.evaluate(part)
    return Chain(tuple(rest))(x)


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


@compiled
def _tree_changes(
    nodes: Nodes, values: Floats, start: Floats, end: Floats, turns: Ints, changes: Floats
) -> None:
    """Send all of one row's walks down the trees together. `turns` is (columns, walks).

    A node is reached by one stretch of each walk's steps, first[walk]:stop[walk]. The stretches are cut only
    at a split that sends the start to an `early` child, and the end to a `late` one. An ABSENT split
    divides their share instead.
    """
    roots, feature, threshold, left, right, missing_left, set_start, set_codes, cover = nodes
    walks, steps, most = changes.shape[0], changes.shape[1] - 1, len(feature) // 2 + 2
    waiting, shares = np.empty(most, np.int32), np.empty(most)  # a stack, with a share of 0 for no step
    first, stop = np.empty((most, walks), np.int32), np.empty((most, walks), np.int32)

    def is_left(node: int, value: float) -> bool:
        is_listed = lists_category(set_start, set_codes, node, value)
        return goes_left(value, threshold[node], missing_left[node], is_listed)

    for root in roots:
        top, waiting[0], shares[0] = 0, root, 1.0
        for walk in range(walks):
            first[0, walk], stop[0, walk] = 0, steps
        while top >= 0:
            node, share = waiting[top], shares[top]
            if not share or feature[node] == LEAF:
                for walk in range(walks if share else 0):
                    if first[top, walk] < stop[top, walk]:
                        for k in range(values.shape[1]):
                            changes[walk, first[top, walk], k] += share * values[node, k]
                            changes[walk, stop[top, walk], k] -= share * values[node, k]
                top -= 1
                continue
            column, is_cut = max(feature[node], 0), feature[node] != ABSENT
            early = left[node] if not is_cut or is_left(node, start[column]) else right[node]
            late = left[node] if is_cut and is_left(node, end[column]) else right[node]
            if early == late:
                waiting[top] = early
                continue
            has_early = has_late = False
            for walk in range(walks):
                turn, old_first, old_stop = turns[column, walk], first[top, walk], stop[top, walk]
                stop[top, walk] = min(old_stop, turn) if is_cut else old_stop
                first[top + 1, walk], stop[top + 1, walk] = max(old_first, turn * is_cut), old_stop
                has_early |= old_first < stop[top, walk]
                has_late |= first[top + 1, walk] < old_stop
            waiting[top], waiting[top + 1] = early, late
            shares[top] = share * (has_early if is_cut else cover[early] / cover[node])
            shares[top + 1], top = share * (has_late if is_cut else 1 - cover[early] / cover[node]), top + 1
