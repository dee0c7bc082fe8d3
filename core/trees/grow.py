"""Extremely randomised trees (Geurts, Ernst and Wehenkel), grown in compiled code.

scikit-learn has them too, but on a few rows nearly all of its time is overhead.
"""

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled, inlined
from core.numerics.threads import spread
from core.trees.nodes import LEAF, Forest, Nodes, as_sets, join_forests
from core.trees.walk import goes_left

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
    # Centre the labels, or the squares of large ones would lose digits.
    mean = 0.0 if rows.classes else amounts.mean()

    def grow(first: int) -> Forest:
        count = min(_TREES_PER_TASK, trees - first)
        state = np.random.default_rng([seed, first]).integers(1, 2**62, 1)
        roots, feature, cut, left, missing_left, spans, sums = _grow(
            columns, is_category, y, amounts - mean, width, count, tried, leaf_rows, state
        )
        on_category, cover = np.append(is_category, False)[feature], np.diff(spans).astype(float)
        splits = feature, np.where(on_category, np.nan, cut), left, left + (left >= 0), missing_left
        nodes = Nodes(roots, *splits, *as_sets(np.where(on_category, cut, -1)), cover[:, 0])
        return Forest(nodes, sums / cover + mean)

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
) -> tuple[Ints, Ints, Floats, Ints, Flags, Ints, Floats]:
    """Return the roots, and each node's feature, cut, left child, side for missing values, rows and sums.

    A cut is a threshold or a category. A row's only nonzero output is `amounts[row]`, in column `y[row]`.
    """
    room = trees * (2 * len(y) // leaf_rows + 1)
    roots, feature, left = np.empty(trees, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)
    cuts, missing_left = np.zeros(room), np.zeros(room, np.bool_)
    sums, spans = np.zeros((room, width)), np.empty((room, 2), np.int32)  # `spans` index into `members`.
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
            best, valid, feature[node], left[node] = -1.0, 0, LEAF, -1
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
                    to_left = _passes(values[at], cut, is_category[f], sends_missing_left)
                    scratch[own_y[at]] += to_left * own_amounts[at]
                    count += to_left
                if not leaf_rows <= count <= len(here) - leaf_rows:
                    continue
                purity, rest = 0.0, len(here) - count  # Higher purity means a lower squared error.
                for k in range(width):
                    purity += scratch[k] ** 2 / count + (sums[node, k] - scratch[k]) ** 2 / rest
                if purity > best:
                    best, cuts[node], feature[node] = purity, cut, f
                    missing_left[node] = sends_missing_left if missing else count > rest
                valid += 1
                if valid >= tried:
                    break
            if best >= 0:
                f, middle = feature[node], 0
                for at in range(len(here)):
                    to_left = _passes(columns[f, here[at]], cuts[node], is_category[f], missing_left[node])
                    here[middle], here[at] = here[at], here[middle]
                    middle += to_left
                spans[size, 0], spans[size, 1] = start, start + middle
                spans[size + 1, 0], spans[size + 1, 1] = start + middle, end
                left[node], size = size, size + 2
            node += 1
    return roots, feature[:size], cuts[:size], left[:size], missing_left[:size], spans[:size], sums[:size]


@inlined
def _random_cut(values: Floats, count: int, low: float, high: float, is_category: bool, state: Ints) -> float:
    """Return a random row's category, or a uniform point between two values, which reveals neither.

    Half the time the two are random rows' values and not the extremes, which suits a long-tailed feature.
    """
    a, b = values[int(_uniform(state) * count)], values[int(_uniform(state) * count)]
    if is_category:
        return a if a >= 0 else max(high, 0.0)
    if low == high:
        return np.inf  # The split only separates the missing values.
    if not (a < b or b < a) or _uniform(state) < 0.5:
        a, b = low, high
    share = _uniform(state)
    return float(a * (1 - share) + b * share)


@inlined
def _uniform(state: Ints) -> float:
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11) & ((1 << 53) - 1)) / (1 << 53)


@inlined
def _passes(value: float, cut: float, is_category: bool, missing_left: bool) -> bool:
    return goes_left(value, np.nan if is_category else cut, missing_left, is_category & (value == cut))
