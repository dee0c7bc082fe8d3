from collections import Counter

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from core.errors import InputError
from core.sources.fitting import fit_source, fit_target
from core.trees.nodes import LEAF
from tests.core.builders import draw, model_of, random_rows, table, three_bands
from tests.core.tree_reference import leaves_of, records


def target_tree(rows):
    return model_of(rows, fit_target(rows))


def predictions(forest, rows):
    return forest.predict(rows.under(forest.features, forest.target).x)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fit_source, DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5, random_state=0)),
        (target_tree, DecisionTreeClassifier(criterion="entropy", min_samples_leaf=3, random_state=0)),
        (
            lambda rows: fit_source(rows, "forest"),
            RandomForestClassifier(50, min_samples_leaf=5, random_state=0),
        ),
    ],
    ids=["tree", "target", "forest"],
)
def test_predictions_are_scikit_learns(ours, theirs):
    rows, new = draw(200, 0, three_bands, noise=0.2), draw(200, 1)
    rows.x[::7, 0] = new.x[::5, 0] = new.x[::9, 1] = np.nan
    np.testing.assert_allclose(predictions(ours(rows), new), theirs.fit(rows.x, rows.y).predict_proba(new.x))


@pytest.mark.parametrize("learner", ["tree", "forest"])
@pytest.mark.parametrize("count", [5, 12, 20, 60])
def test_every_leaf_rests_on_five_rows(learner, count):
    rows = random_rows(np.random.default_rng(count), count)
    forest = fit_source(rows, learner)
    nodes = forest.trees.nodes
    reached = Counter(
        leaf for row in records(rows) for root in nodes.roots for leaf in leaves_of(forest, root, row)
    )
    for leaf in np.flatnonzero(nodes.feature == LEAF):
        assert min(reached[leaf], forest.trees.counts[leaf].sum()) >= 5
        assert learner == "forest" or reached[leaf] == forest.trees.counts[leaf].sum()


def test_categories_are_split_on_and_rare_ones_are_not_named():
    rows = table("a" * 9 + "b" * 9, c=["p"] * 9 + ["q"] * 5 + ["rare"] * 4)
    forest = fit_source(rows)
    assert forest.features[0].categories == ("p", "q")
    assert predictions(forest, rows).argmax(axis=1).tolist() == rows.y.tolist()


def test_a_column_of_unique_text_gives_a_single_leaf():
    forest = fit_source(table("ab" * 10, name=[f"person {index}" for index in range(20)]))
    assert (forest.features[0].categories, forest.trees.counts.tolist()) == ((), [[10, 10]])


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([12.345, 87.654], (12, 88)),
        ([-1234.5, 0.3], (-1300, 100)),
        ([1_700_000_123, 1_700_054_321], (1_700_000_000, 1_700_055_000)),
        ([1.234e-200, 5.678e-200], (1.2e-200, 5.7e-200)),
        ([123.456, 123.456], (120, 130)),
        ([0, 0], (0, 0)),
        ([-1.79e308, 1.79e308], (np.finfo(float).min, np.finfo(float).max)),
    ],
)
def test_ranges_are_rounded_outward(values, declared):
    (feature,) = fit_source(table("ab" * 5, x=values * 5)).features
    assert (feature.min, feature.max) == declared


STEPS = np.arange(40.0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fit", [fit_source, target_tree])
@pytest.mark.parametrize(
    "values",
    [
        1.7e9 + STEPS,
        -1.7e15 + STEPS,
        1e-9 * STEPS,
        1e-300 * STEPS,
        1e-310 * STEPS,
        1e300 * STEPS,
        8e306 * (STEPS - 20),
        np.append(-3.4e38, STEPS[1:]),
        np.append(STEPS[:-1], 1e300),
        np.append(0, 1.7e9 + STEPS[1:]),
        np.append(-1.7e308, 1.7e308 - 1e300 * STEPS[:0:-1]),
    ],
    ids=lambda values: f"{values[0]:g} to {values[-1]:g}",
)
def test_numbers_of_any_size_keep_their_order(fit, values):
    rows = table("a" * 17 + "b" * 23, x=values)
    assert predictions(fit(rows), rows).tolist() == np.eye(2)[rows.y].tolist()


def test_unlabelled_rows_and_empty_columns_are_left_out():
    forest = fit_source(table([*"aaaab", None], x=[1, 1, 1, 1, 1, 500], empty=[None] * 5 + [1]))
    assert [(feature.name, feature.max) for feature in forest.features] == [("x", 1)]
    assert forest.trees.counts.tolist() == [[4, 1]]


@pytest.mark.parametrize(
    ("rows", "message"), [(table([None], x=[1]), "labelled rows"), (table("a", x=[None]), "needs a feature")]
)
def test_what_cannot_be_a_source(rows, message):
    with pytest.raises(InputError, match=message):
        fit_source(rows)
