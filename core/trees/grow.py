"""Extremely randomised trees (Geurts, Ernst and Wehenkel), grown in compiled code.

On a few rows, scikit-learn's time is nearly all overhead.
"""

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled, inlined
from core.numerics.threads import spread
from core.trees.nodes import LEAF, Forest, Nodes, join_forests

_TREES_PER_TASK = 25


def grow_forest(
    rows: Rows, seed: int, trees: int = 100, *, leaf_rows: int = 1, tried: int | None = None
) -> Forest:
    """Fit labelled rows. Each split is the best of `tried` random ones, by default the root of the features.

    Splits lower the squared error of the target's outputs, which for classes is the Gini impurity.
    """
    columns = np.ascontiguousarray(rows.x.T)
    is_category = np.array([feature.type == "category" for feature in rows.features], bool)
    tried = tried or max(int(np.sqrt(len(columns))), 1)
    (y, amounts), width = rows.target.sparse_outputs(rows.y), rows.target.width
    # Without their mean, the squares of large labels keep their digits.
    mean = 0.0 if rows.classes else amounts.mean()

    def grow(first: int) -> Forest:
        count, state = (
            min(_TREES_PER_TASK, trees - first),
            np.random.default_rng([seed, first]).integers(1, 2**62, 1),
        )
        nodes, sums = _grow(columns, is_category, y, amounts - mean, width, count, tried, leaf_rows, state)
        return Forest(nodes, sums / nodes.cover[:, None] + mean)

    return join_forests(spread(grow, range(0, trees, _TREES_PER_TASK)))


@compiled
def _grow(
    columns: Floats,
    is_category: Flags,
    y: Ints,
    amounts: Floats,
    width: int,
    trees: int,
    tried: int,
    leaf_rows: int,
    state: Ints,
) -> tuple[Nodes, Floats]:
    """Return the nodes, and the sums of their outputs. A row's one output is `amounts[row]`, at `y[row]`."""
    room = trees * (2 * len(y) // leaf_rows + 1)
    roots, feature = np.empty(trees, np.int32), np.full(room, LEAF, np.int32)
    left, right = np.full(room, -1, np.int32), np.full(room, -1, np.int32)
    threshold, missing_left = np.zeros(room), np.zeros(room, np.bool_)
    set_start, set_codes = np.zeros(room + 1, np.int32), np.empty(room, np.int32)
    sums, spans = np.zeros((room, width)), np.empty((room, 2), np.int32)
    candidates, members = np.arange(len(columns)), np.arange(len(y))
    values, own_y, own_amounts, scratch = np.empty(len(y)), y.copy(), amounts.copy(), np.empty(width)
    node = size = 0
    for tree in range(trees):
        roots[tree], spans[size, 0], spans[size, 1] = size, 0, len(y)
        size += 1
        while node < size:
            start, end = spans[node, 0], spans[node, 1]
            here, mixed = members[start:end], False
            for at, row in enumerate(here):
                own_y[at], own_amounts[at] = y[row], amounts[row]
                sums[node, y[row]] += amounts[row]
                mixed |= y[row] != own_y[0] or amounts[row] != own_amounts[0]
            best, best_cut, best_missing_left, valid = -1.0, 0.0, False, 0
            for position in range(len(columns) if mixed and len(here) >= 2 * leaf_rows else 0):
                swap = position + int(_uniform(state) * (len(columns) - position))
                candidates[position], candidates[swap] = candidates[swap], candidates[position]
                f, low, high, missing = candidates[position], np.inf, -np.inf, 0
                for at in range(len(here)):
                    value = values[at] = columns[f, here[at]]
                    missing += np.isnan(value)
                    low, high = (value if value < low else low), (value if value > high else high)
                if not (low < high or (missing and low == high)):
                    continue
                cut = _random_cut(values, len(here), low, high, is_category[f], state)
                sends_missing_left = missing > 0 and low < high and _uniform(state) < 0.5
                scratch[:], count = 0, 0
                for at in range(len(here)):
                    goes_left = _goes_left(values[at], cut, is_category[f], sends_missing_left)
                    scratch[own_y[at]] += goes_left * own_amounts[at]
                    count += goes_left
                if not leaf_rows <= count <= len(here) - leaf_rows:
                    continue
                purity = 0.0  # the larger, the lower the children's squared error
                for k in range(width):
                    purity += scratch[k] ** 2 / count + (sums[node, k] - scratch[k]) ** 2 / (
                        len(here) - count
                    )
                if purity > best:
                    best, best_cut, feature[node] = purity, cut, f
                    best_missing_left = sends_missing_left if missing else 2 * count > len(here)
                valid += 1
                if valid >= tried:
                    break
            set_start[node + 1] = set_start[node]
            if best >= 0:
                f, middle = feature[node], 0
                for at in range(len(here)):
                    goes_left = _goes_left(columns[f, here[at]], best_cut, is_category[f], best_missing_left)
                    here[middle], here[at] = here[at], here[middle]
                    middle += goes_left
                missing_left[node], threshold[node] = (
                    best_missing_left,
                    np.nan if is_category[f] else best_cut,
                )
                if is_category[f]:
                    set_codes[set_start[node]] = best_cut
                    set_start[node + 1] += 1
                left[node], right[node] = size, size + 1
                spans[size, 0], spans[size, 1] = start, start + middle
                spans[size + 1, 0], spans[size + 1, 1] = start + middle, end
                size += 2
            node += 1
    splits = feature[:size], threshold[:size], left[:size], right[:size], missing_left[:size]
    cover = (spans[:size, 1] - spans[:size, 0]).astype(np.float64)
    return Nodes(roots, *splits, set_start[: size + 1], set_codes[: set_start[size]], cover), sums[:size]


@inlined
def _random_cut(values: Floats, count: int, low: float, high: float, is_category: bool, state: Ints) -> float:
    """A random row's category, or a uniform point between two values, and so never a row's own.

    Half the time those are two random rows' and not the extremes, which suits a feature with a long tail.
    """
    a, b = values[int(_uniform(state) * count)], values[int(_uniform(state) * count)]
    if is_category:
        return a if a >= 0 else max(high, 0.0)
    if low == high:
        return np.inf  # it only splits off the missing values
    if not (a < b or b < a) or _uniform(state) < 0.5:
        a, b = low, high
    share = _uniform(state)
    return float(a * (1 - share) + b * share)


@inlined
def _uniform(state: Ints) -> float:
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11) & ((1 << 53) - 1)) / (1 << 53)


@inlined
def _goes_left(value: float, cut: float, is_category: bool, missing_left: bool) -> bool:
    return missing_left if np.isnan(value) else (value == cut if is_category else value <= cut)
