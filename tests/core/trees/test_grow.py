import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from core.trees.grow import grow_forest
from core.trees.nodes import LEAF
from core.trees.walk import predict_forest
from tests.core.builders import draw, model_of, random_rows, table, three_bands
from tests.core.tree_reference import goes_left, records


def members(forest, rows, node, here):
    """(node, the rows that reach it), for the whole subtree."""
    yield node, here
    nodes = forest.trees.nodes
    if nodes.feature[node] != LEAF:
        name = forest.features[nodes.feature[node]].name
        left = np.array([goes_left(forest, node, row[name]) for row in rows])
        yield from members(forest, rows, nodes.left[node], here & left)
        yield from members(forest, rows, nodes.right[node], here & ~left)


def counts_of(forest):
    return np.round(forest.values * forest.nodes.cover[:, None], 9)


@pytest.mark.parametrize("seed", range(10))
def test_extra_trees_count_the_rows_that_reach_each_node(seed):
    rows = random_rows(np.random.default_rng(seed), 30)
    grown = grow_forest(rows, seed, 3, leaf_rows=2)
    nodes, counts = grown.nodes, counts_of(grown)
    forest = model_of(rows, grown)
    assert len(nodes.feature) > 3 * len(nodes.roots)
    for root in nodes.roots:
        for node, here in members(forest, records(rows), root, np.ones(30, bool)):
            assert counts[node].tolist() == np.bincount(rows.y[here], minlength=3).tolist()
            assert here.sum() >= 2


def test_it_predicts_as_scikit_learn_does():
    rows, new = draw(150, 0, three_bands, width=6, noise=0.1), draw(1000, 1, three_bands, width=6)
    ours = predict_forest(grow_forest(rows, 0, 200), new.x)
    theirs = ExtraTreesClassifier(200, random_state=0).fit(rows.x, rows.y).predict_proba(new.x)
    assert (ours.argmax(axis=1) == new.y).mean() > (theirs.argmax(axis=1) == new.y).mean() - 0.03
    assert np.abs(ours - theirs).mean() < 0.04


def test_it_learns_from_categories_and_from_gaps():
    rows = table("abcc" * 10, c=["p", "q", "r", "r"] * 10, x=[1, 1, None, None] * 10)
    assert predict_forest(grow_forest(rows, 0), rows.x).argmax(axis=1).tolist() == rows.y.tolist()


def test_no_threshold_is_a_rows_value_or_halfway_between_two():
    rows = draw(30, 0, noise=0.5)
    nodes = grow_forest(rows, 0, leaf_rows=3).nodes
    assert not np.isin(nodes.threshold[nodes.feature >= 0], rows.x[:, None] / 2 + rows.x / 2).any()


def test_the_seed_decides_the_forest():
    rows = draw(30, 0, noise=0.5)
    first, again, other = (predict_forest(grow_forest(rows, seed), rows.x / 2).tolist() for seed in (1, 1, 2))
    assert first == again != other
