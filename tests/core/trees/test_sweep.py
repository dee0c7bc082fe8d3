"""A sweep gives exactly what walking does."""

import numpy as np
import pytest

from core.trees.nodes import LEAF, Nodes, join_nodes
from core.trees.sweep import prepare_sweep
from core.trees.walk import sum_leaf_values

GRID = np.append(np.linspace(-3, 3, 700), np.inf)


def tree(rng, splits, level_by_level=False):
    """Leaves are split at random, or else in order and with one test for each level."""
    size = 2 * splits + 1
    left, leaves = np.full(size, -1, np.int32), [0]
    for child in range(1, size, 2):
        left[leaves.pop(0 if level_by_level else rng.integers(len(leaves)))] = child
        leaves += child, child + 1
    test = np.log2(np.arange(1, size + 1)).astype(int) if level_by_level else np.arange(size)
    feature = np.where(left < 0, LEAF, rng.integers(2, size=size)[test]).astype(np.int32)
    threshold, gaps = rng.choice(GRID, size)[test], (rng.random(size) < 0.5)[test]
    no_sets = np.zeros(size + 1, np.int32), np.zeros(0, np.int32)
    right = left + (left > 0)
    return Nodes(np.zeros(1, np.int32), feature, threshold, left, right, gaps, *no_sets, np.ones(size))


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_sweep_equals_a_walk(outputs):
    rng = np.random.default_rng(outputs)
    trees = [tree(rng, splits) for splits in [0, 1, 2, 900, *rng.integers(128, size=40)]]
    nodes = join_nodes(trees + [tree(rng, 2**depth - 1, True) for depth in range(9)])
    values = rng.normal(size=(len(nodes.left), outputs))
    x = rng.choice([*GRID, *np.nextafter(GRID, np.inf), *[np.nan] * 99, -np.inf], (1100, 2))
    sweep, expected = prepare_sweep(nodes, values), sum_leaf_values(nodes, values, x, None)
    for rows in (0, 1, 7, 256, len(x)):
        np.testing.assert_array_equal(sweep(x[:rows]), expected[:rows])


@pytest.mark.parametrize("seed", range(5))
def test_splits_on_categories(seed):
    """Lists of any length, beside splits that ask only whether the category is missing."""
    rng = np.random.default_rng(seed)
    nodes = join_nodes([tree(rng, splits, splits % 2) for splits in [1, 1, 3, 7, *rng.integers(30, size=9)]])
    on_categories = nodes.feature == 1
    nodes.threshold[on_categories] = rng.choice([np.nan, np.nan, np.inf], on_categories.sum())
    sizes = np.isnan(nodes.threshold) * rng.choice([0, 1, 2, 70], len(nodes.left))
    codes = rng.integers(-2, 90, sizes.sum(), np.int32)
    nodes = nodes._replace(set_start=np.append(0, sizes).cumsum(dtype=np.int32), set_codes=codes)
    values = rng.normal(size=(len(nodes.left), 2))
    x = np.column_stack([rng.choice(GRID, 600), rng.choice([*range(-1, 95), *[np.nan] * 9], 600)])
    np.testing.assert_array_equal(prepare_sweep(nodes, values)(x), sum_leaf_values(nodes, values, x, None))


def test_large_trees_and_more_thresholds_than_a_rank_can_count_are_left_to_the_walk():
    rng = np.random.default_rng(0)
    large, many = tree(rng, 1500), join_nodes([tree(rng, 500)] * 300)
    many.threshold[:] = np.arange(len(many.left))
    assert prepare_sweep(large, large.cover[:, None]) is None
    assert prepare_sweep(many, many.cover[:, None]) is None
