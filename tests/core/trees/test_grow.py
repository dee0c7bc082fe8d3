import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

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


def gini(*sides):
    return sum(counts.sum() - (counts**2).sum() / counts.sum() for counts in sides)


@pytest.mark.parametrize("leaf_rows", [1, 3])
@pytest.mark.parametrize("seed", range(6))
def test_every_split_is_the_best_one(seed, leaf_rows):
    rng = np.random.default_rng(seed)
    rows = draw(40, seed, three_bands, noise=0.5)
    rows.x[:] = np.where(rng.random(rows.x.shape) < [0, 0.2, 0.5], np.nan, rows.x.round(1))
    # With a class for each row, the root counts how often this seed draws each row.
    drawn = counts_of(grow_forest(table(range(40), x=[0] * 40), seed, 1))[0]
    grown = grow_forest(rows, seed, 1, leaf_rows=leaf_rows, tried=3)
    nodes, counts = grown.nodes, counts_of(grown)
    mass = np.eye(3)[rows.y] * drawn[:, None]

    for node, here in members(model_of(rows, grown), records(rows), 0, drawn > 0):
        np.testing.assert_allclose(counts[node], mass[here].sum(axis=0))
        sides = [
            (column <= cut) | (np.isnan(column) & gaps_left)
            for column in rows.x.T
            for cut in column[here & ~np.isnan(column)]
            for gaps_left in (False, True)
        ]
        impurities = [
            gini(mass[here & left].sum(axis=0), mass[here & ~left].sum(axis=0))
            for left in sides
            if min((here & left).sum(), (here & ~left).sum()) >= leaf_rows
        ]
        if nodes.feature[node] == LEAF:
            assert not impurities or len(set(rows.y[here])) == 1
        else:
            found = gini(counts[nodes.left[node]], counts[nodes.right[node]])
            assert found == pytest.approx(min(impurities))


@pytest.mark.parametrize("seed", range(10))
def test_extra_trees_count_the_rows_that_reach_each_node(seed):
    rows = random_rows(np.random.default_rng(seed), 30)
    grown = grow_forest(rows, seed, 3, extra=True, leaf_rows=2)
    nodes, counts = grown.nodes, counts_of(grown)
    forest = model_of(rows, grown)
    assert len(nodes.feature) > 3 * len(nodes.roots)
    for root in nodes.roots:
        for node, here in members(forest, records(rows), root, np.ones(30, bool)):
            assert counts[node].tolist() == np.bincount(rows.y[here], minlength=3).tolist()
            assert here.sum() >= 2


@pytest.mark.parametrize(
    ("extra", "reference"), [(False, RandomForestClassifier), (True, ExtraTreesClassifier)]
)
def test_it_predicts_as_scikit_learn_does(extra, reference):
    rows, new = draw(150, 0, three_bands, width=6, noise=0.1), draw(1000, 1, three_bands, width=6)
    ours = predict_forest(grow_forest(rows, 0, 200, extra=extra), new.x)
    theirs = reference(200, random_state=0).fit(rows.x, rows.y).predict_proba(new.x)
    assert (ours.argmax(axis=1) == new.y).mean() > (theirs.argmax(axis=1) == new.y).mean() - 0.03
    assert np.abs(ours - theirs).mean() < 0.04


def test_it_learns_from_categories_and_from_gaps():
    rows = table("abcc" * 10, c=["p", "q", "r", "r"] * 10, x=[1, 1, None, None] * 10)
    assert predict_forest(grow_forest(rows, 0), rows.x).argmax(axis=1).tolist() == rows.y.tolist()


def test_the_seed_decides_the_forest():
    rows = draw(30, 0, noise=0.5)
    first, again, other = (predict_forest(grow_forest(rows, seed), rows.x).tolist() for seed in (1, 1, 2))
    assert first == again != other
