import numpy as np
import pytest

from core.trees.graft import graft, map_schema
from core.trees.nodes import join_nodes, sum_leaves_upward, widen_thresholds
from core.trees.walk import sum_leaf_values
from tests.core.builders import forest_of, random_forest, random_rows, random_tree
from tests.core.tree_reference import predict, records


@pytest.mark.parametrize("seed", range(20))
def test_sharp_splits(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 40)
    forest = random_forest(rng, rows)
    np.testing.assert_allclose(forest.predict(rows.x), [predict(forest, row) for row in records(rows)])


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_a_tree_on_another_sites_rows(seed, soft):
    rng = np.random.default_rng(seed)
    forest, rows = random_forest(rng, random_rows(rng, 20)), random_rows(rng, 40)
    nodes = graft(forest.trees.exact_nodes, map_schema(forest.features, rows.features, rows.filled))
    widths = rng.uniform(0.1, 1, len(nodes.feature)) if soft else None
    values = forest.trees.values / len(nodes.roots)

    found = sum_leaf_values(nodes, values, rows.x, widths if soft else np.empty(0))

    np.testing.assert_allclose(found, [predict(forest, row, widths) for row in records(rows)], atol=1e-6)


@pytest.mark.parametrize("widths", [None, np.empty(0)], ids=["whole rows", "divisible rows"])
def test_a_long_batch_equals_its_rows(widths):
    rng = np.random.default_rng(0)
    rows = random_rows(rng, 50)
    nodes = random_forest(rng, rows).trees.nodes
    few, many = (
        sum_leaf_values(nodes, nodes.cover[:, None], np.tile(rows.x, (n, 1)), widths) for n in (1, 100)
    )
    np.testing.assert_array_equal(many, np.tile(few, (100, 1)))


@pytest.mark.parametrize("count", [0, 1, 3, 100, 257])
def test_walks_taken_together_equal_those_taken_in_turn(count):
    rng = np.random.default_rng(count)
    rows = random_rows(rng, 257)
    trees = [random_tree(rng, rows.features, 2, depth % 5) for depth in range(300)]
    nodes, x = forest_of(rows.features, "ab", *trees).trees.nodes, rows.x[:count]
    together, in_turn = (
        sum_leaf_values(nodes, nodes.cover[:, None], x, widths) for widths in (None, np.empty(0))
    )
    np.testing.assert_array_equal(together, in_turn)


def test_a_widened_threshold_is_the_last_value_that_float32_sends_left():
    rng = np.random.default_rng(0)
    spread = rng.normal(size=2000) * 10.0 ** rng.integers(-50, 38, 2000)
    largest = float(np.finfo(np.float32).max)
    thresholds = np.concatenate(
        [spread, spread.astype(np.float32), [0, 0.15, largest, -largest, 1e300, -1e300]]
    )
    widened = widen_thresholds(thresholds)
    with np.errstate(over="ignore"):
        assert (widened.astype(np.float32) <= thresholds).all()
        assert (np.nextafter(widened, np.inf).astype(np.float32) > thresholds).all()
    np.testing.assert_array_equal(widen_thresholds(np.array([np.inf, np.nan])), [np.inf, np.nan])


def test_joining_trees_and_summing_their_leaves():
    rng = np.random.default_rng(0)
    features = random_rows(rng, 20).features
    trees = [random_tree(rng, features, 2, depth) for depth in (0, 4, 0, 3)]
    expected = forest_of(features, "ab", *trees).trees.nodes

    joined = join_nodes([forest_of(features, "ab", tree).trees.nodes for tree in trees])
    joined.cover[joined.left >= 0] = 0
    sum_leaves_upward(joined.roots, joined.left, joined.right, joined.cover[:, None])

    for found, array in zip(joined, expected, strict=True):
        np.testing.assert_array_equal(found, array, strict=True)
