import numpy as np
import pytest

from core.data.schema import Feature
from core.explain.profile import SourceTree
from core.explain.rules import RuleFinder
from tests.core.builders import forest_of, random_rows, random_tree, split

AGE, PAIN = Feature("age", "number"), Feature("pain", "category", ("mild", "none", "severe"))


def finder(forest, features):
    return RuleFinder(SourceTree(forest, np.ones(len(forest.features), bool), 1), features)


def holds(condition, rows, row):
    column = [feature.name for feature in rows.features].index(condition.feature)
    if np.isnan(value := row[column]) or condition.missing:
        return np.isnan(value) and condition.missing
    if categories := rows.features[column].categories:
        value = categories[int(value)]
        allowed = categories if condition.one_of is None else condition.one_of
        return value in allowed and value not in (condition.none_of or ())
    return (condition.above is None or value > condition.above) and (
        condition.at_most is None or value <= condition.at_most
    )


@pytest.mark.parametrize("seed", range(15))
def test_a_row_meets_its_rule_and_all_that_meet_it_share_its_leaf(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 30)
    forest = forest_of(rows.features, rows.classes, random_tree(rng, rows.features, len(rows.classes), 5))
    said = forest.predict(rows.x)
    for index, rule in enumerate(map(finder(forest, rows.features).follow, rows.x)):
        meets = np.array([all(holds(test, rows, row) for test in rule.conditions) for row in rows.x])
        assert meets[index]
        assert (said[meets] == said[index]).all()
        assert (rule.label, rule.agreeing) == (rows.classes[said[index].argmax()], said[index].max())


def test_rules_in_words():
    older = split("age", 70.0, split("pain", {"mild", "severe"}, [9, 1], [2, 3]), [1, 0])
    forest = forest_of((AGE, PAIN), ("ill", "well"), split("age", 54.5, [1, 7], older, missing_left=True))
    x = np.array([[30, 0], [60, 2], [60, -1], [np.nan, 0], [80, 0]])
    assert [rule.text for rule in map(finder(forest, (AGE, PAIN)).follow, x)] == [
        "age ≤ 54.5",
        "54.5 < age ≤ 70 and pain is mild or severe",
        "54.5 < age ≤ 70 and pain is not mild or severe",
        "age is missing",
        "age > 70",
    ]
    rule = finder(forest, (AGE,)).follow(np.array([60.0]))
    assert rule.text == "54.5 < age ≤ 70 and pain is mild or severe (assumed)"
    assert (rule.label, rule.agreeing, rule.rows) == ("ill", 0.9, 10)


def test_a_deep_chain_gives_a_short_rule():
    tree = [1, 0]
    for threshold in range(5000, 0, -1):
        tree = split("age", float(threshold), [0, 1], tree)
    rule = finder(forest_of((AGE,), (0, 1), tree), (AGE,)).follow(np.array([4000.5]))
    assert rule.text == "4000 < age ≤ 4001"
