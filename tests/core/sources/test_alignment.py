"""The tests of a source that read no label."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from core.data.schema import Feature, listed
from core.data.target import Classes, Quantity
from core.sources.alignment import align, model_schema
from core.sources.fitting import fit_estimator
from core.sources.importance import feature_importance
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.sources.pairing import Alignment
from core.sources.source import Source, SourceRequest
from tests.core.builders import amounts, fit, forest_of, probabilities, source, split, table

LABELS = "a" * 10 + "b" * 10
X = np.arange(20.0)
TASK = table("aabb", x=[0.5, 1.5, 15.5, 16.5])
FROM_THE_REGISTRY = SourceRequest(named=())


def aligned(task, one, *request):
    (found,), _ = align(task, [one], *request)
    return found


def reason(task, one, *request):
    _, (skipped,) = align(task, [one], *request)
    return skipped.reason


def notices(task, one):
    return {n.code: n.values.get("names", n.values.get("rows")) for n in aligned(task, one).notices}


def linear(*features, coefficients, factors=None):
    terms = tuple((factor,) for factor in factors or map(Factor, range(len(features))))
    score = LinearScore(terms, np.array(coefficients, float)[:, None], np.zeros(1))
    return Source("s", 1, SourceModel.of(features, Quantity(), score))


def quantities(**columns):
    rows = table([None] * len(next(iter(columns.values()))), **columns)
    return replace(rows, target=Quantity(), y=np.full(len(rows), np.nan))


@pytest.mark.parametrize(
    ("task", "rows", "expected"),
    [
        (
            TASK,
            table(LABELS, other=X),
            "shares no feature with the task: the task has no other .use `rename`",
        ),
        (TASK, table(LABELS, x=[None] * 20, other=X), "shares no feature with the task"),
        (table("ab", x=[None, None], y=[1, 2]), table(LABELS, x=X), "shares no feature with the task"),
        (TASK, table(LABELS, x=list(LABELS)), "has x with other categories, or as a number.*`value_map`"),
        (table("ab", sex=["M", "F"]), table(LABELS, sex=["male"] * 10 + ["female"] * 10), "sex.*`value_map`"),
        (table("ab", sex=["man", "F"]), table(LABELS, sex=["M"] * 10 + ["F"] * 10), "sex.*`value_map`"),
        (table("ab", x1=[1, 9], x2=[1, 9]), table(LABELS, x0=X % 2, x1=X), "x1 may be its x0.*`columns`"),
        (TASK, table(LABELS, x=[1] * 20, other=X), "no feature that it uses with the task: .* no other"),
        (
            table(["yes", "no"], x=[1, 2]),
            table([0, 1] * 10, x=X),
            "0, 1, and the task has no, yes; use `label_map`",
        ),
        (TASK, table(LABELS, x=1000 * X), "x in another unit.*`units`"),
        (TASK, table(LABELS, x=X / 1000), "x in another unit.*`units`"),
    ],
)
@pytest.mark.parametrize("withheld", [False, True])
def test_each_reason_names_its_remedy(task, rows, expected, withheld):
    assert re.search(expected, reason(task, source("s", rows, withheld=withheld)))


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        (table([None], x=[1]), table(LABELS, x=X)),
        (TASK, table("a" * 20, x=X)),
        (TASK, table(LABELS.upper(), X=X)),
        (table(["1", "0"], x=[1, 2]), table([1.0, 0.0] * 10, x=X)),
        (table("ab", site=["new", "new"]), table(LABELS, site=list(LABELS))),
    ],
    ids=["no label yet", "a single leaf", "another case", "numbers as text", "a new site"],
)
def test_usable_sources(task, rows):
    only = source("s", rows)
    assert aligned(task, only).source is only


def test_withheld_rows_matter_only_where_rows_are_needed():
    only = source("s", table(LABELS, x=X), withheld=True)
    assert aligned(TASK, only).rows is None
    assert "withheld" in align(TASK, [only], need_rows=True)[1][0].reason


def test_a_source_that_was_made_from_the_task_serves_only_others():
    own = replace(source("s", table(LABELS, x=X)), task_id=7)
    assert "made from this task" in reason(TASK, own, SourceRequest(task_id=7))
    assert aligned(TASK, own, SourceRequest(task_id=8))


def two_splits(minor, cut):
    """`x` explains nine tenths of the variance."""
    tree = split("x", 9, split(minor.name, cut, [10, 0], [6, 4]), [1, 19])
    return forest_of((Feature("x", "number"), minor, Feature("unused", "number")), "ab", tree)


@pytest.mark.parametrize(
    ("minor", "cut", "values", "code"),
    [
        (Feature("y", "number"), 5.2, [180, 200, 220, 240], "source_other_unit"),
        (Feature("y", "number"), 5.2, list("pqrs"), "source_other_coding"),
        (Feature("y", "category", ("M", "F")), {"M"}, ["male", "female"] * 2, "source_other_coding"),
    ],
)
def test_a_minor_feature_that_does_not_match_is_dropped(minor, cut, values, code):
    task = table("aabb", x=TASK.x[:, 0], y=values)
    own = table("ab", x=[1, 20], y=[5, 6] if minor.type == "number" else ["M", "F"])
    one = Source("s", 1, two_splits(minor, cut), own)
    found = aligned(task, one)
    assert found.alignment == Alignment(matched=["x"], missing=["unused"], mismatched=["y"])
    assert notices(task, one) == {code: ["y"]}
    assert [feature.name for feature in found.rows.features] == ["x"]
    assert model_schema(task, [found])[0] == task.features
    for one in (found, found.under(task.features, task.target)):
        assert one.predictor(task.x)[:, 1] == pytest.approx([0.2, 0.2, 0.95, 0.95])
    assert probabilities(fit("stdt", task, [found.source]), task)[:, 1] == pytest.approx(
        [0.2, 0.2, 0.95, 0.95]
    )


def test_only_a_source_that_was_not_named_is_skipped_for_missing_most_of_what_it_relies_on():
    one = Source("s", 1, two_splits(Feature("y", "number"), 5))
    has_minor, has_major = table("ab", y=[4, 6]), table("ab", x=[8, 10])
    assert aligned(has_minor, one).alignment.missing == ["x", "unused"]
    assert re.search("relies mostly.*`sources`.*has no x ", reason(has_minor, one, FROM_THE_REGISTRY))
    assert aligned(has_major, one, FROM_THE_REGISTRY)


def test_the_importance_of_a_tree_is_scikit_learns():
    rows, tree = amounts(200, 0), DecisionTreeRegressor(max_depth=4, random_state=0)
    found = feature_importance(fit_estimator(rows, tree))
    assert found == pytest.approx(tree.fit(rows.x, rows.y).feature_importances_, abs=1e-6)


@pytest.mark.parametrize(("coefficient", "is_skipped"), [(1, False), (20, True)])
def test_a_linear_score_is_weighed_in_its_own_units(coefficient, is_skipped):
    features = Feature("age", "number", typical=50), Feature("chol", "number", typical=5)
    task = quantities(age=[30, 45, 55, 70], chol=[155, 240, 180, 200])
    found, skipped = align(task, [linear(*features, coefficients=[1, coefficient])])
    assert bool(skipped) == is_skipped
    assert is_skipped or found[0].predictor(task.x)[:, 0].tolist() == [35, 50, 60, 75]


@pytest.mark.parametrize(
    ("age", "factor", "expected"),
    [
        (Feature("age", "number"), Factor(1), None),
        (Feature("age", "number"), Factor(1, between=(65, None)), None),
        (Feature("age", "number", typical=50), Factor(1), 51),
        (Feature("age", "number", min=20, max=80), Factor(1), 51),
        (Feature("age", "number"), Factor(1, missing=50), 51),
        (Feature("age", "number"), Factor(1, center=50), 1),
    ],
)
def test_a_linear_score_needs_a_stand_in_for_a_feature_that_the_task_lacks(age, factor, expected):
    task = quantities(x=[1], age_years=[60])
    one = linear(Feature("x", "number"), age, coefficients=[1, 1], factors=[Factor(0), factor])
    if expected is None:
        assert re.search("linear score.*has no age .use `rename`", reason(task, one))
    else:
        assert aligned(task, one).predictor(task.x).item() == expected
        assert notices(task, one) == {"source_similar_names": ["age"]}


@pytest.mark.parametrize(
    ("per_unit", "factor", "intercept", "times", "is_skipped"),
    [
        (2.1, Factor(0), -13, 1, False),
        (2.1, Factor(0), -13, 38.67, True),
        (0.055, Factor(0), -13, 1, True),
        (12, Factor(0, log=True), -22, 38.67, True),
        (100, Factor(0), -620, 1, False),  # certain, but of both classes
        (0.3, Factor(0), -9, 1, False),  # of a rare disease
    ],
)
def test_a_score_with_no_sizes_shows_another_unit_by_its_certainty(
    per_unit, factor, intercept, times, is_skipped
):
    score = LinearScore(
        ((factor,),), np.array([[float(per_unit)]]), np.array([float(intercept)]), link="logistic"
    )
    one = Source("s", 1, SourceModel.of((Feature("chol", "number"),), Classes(("a", "b")), score))
    task = table([None] * 20, chol=np.linspace(4, 8.5, 20) * times)
    reasons = [skipped.reason for skipped in align(task, [one])[1]]
    assert ["chol in another unit" in reason for reason in reasons] == [True] * is_skipped
    assert not align(task, [replace(one, same_unit=("chol",))])[1]


@pytest.mark.parametrize(("least", "value", "is_other"), [(0, 25, False), (0, 3, True), (60, 25, True)])
def test_a_range_that_starts_at_zero_excuses_only_a_small_ratio(least, value, is_other):
    one = linear(Feature("x", "number", min=least, max=250, typical=130), coefficients=[1])
    task = quantities(x=value * np.linspace(0.9, 1.1, 20))
    assert bool(align(task, [one])[1]) == is_other


def test_zeros_that_stand_for_missing_values_hide_no_unit():
    one = linear(Feature("chol", "number", typical=6.2), coefficients=[1])
    assert "chol in another unit" in reason(quantities(chol=[0] * 6 + list(range(180, 320, 10))), one)


def test_a_column_that_is_nearly_all_one_code_shows_no_unit():
    one = linear(Feature("days", "number", typical=47), coefficients=[1])
    assert not align(quantities(days=[-1] * 28 + [90, 200]), [one])[1]


def test_the_tasks_typical_value_stands_in_for_a_missing_value():
    task = quantities(x=[1, 2, 3, 4], z=[5, 6, 7, None])
    one = linear(Feature("x", "number"), Feature("z", "number"), coefficients=[1, 100])
    assert aligned(task, one).predictor(task.x)[:, 0].tolist() == [501, 602, 703, 604]


@pytest.mark.parametrize(
    ("task", "rows", "expected"),
    [
        (table("ab", x=[0.5, 9.5], y=[1, 2]), table(LABELS, x=X, z=X % 2), {}),
        (table("aa", x=[0.5, 9.5], c=["p", "p"]), table(LABELS, x=X, c=["P", "r"] * 10), {}),
        (table("ab" * 4, c=list("pqruvwxy")), table("aab" * 10 + "b" * 10, c=sorted("pqrst" * 8)), {}),
        (table("ac", x=[0.5, 9.5]), table(LABELS, x=X), {"source_unknown_classes": ["c"]}),
        (
            table("aba", c=["p", "q", "s"]),
            table(LABELS, c=["P"] * 10 + ["r"] * 10),
            {"source_unknown_categories": ["c"]},
        ),
    ],
)
def test_routine_differences_give_no_warning(task, rows, expected):
    assert notices(task, source("s", rows)) == expected


@pytest.mark.parametrize("withheld", [False, True])
def test_one_category_of_three_under_another_name(withheld):
    rows = table("a" * 20 + "b" * 10, smoking=["never"] * 10 + ["former"] * 10 + ["current"] * 10)
    one = source("s", rows, withheld=withheld)
    assert "`value_map`" in reason(table("aab" * 3, smoking=["never", "former", "smoker"] * 3), one)
    # A category is new if the task has all of the source's too, and may well be if it is rare.
    for cells in (["never", "former", "current", "pipe"] * 3, ["never", "former"] * 5 + ["never", "pipe"]):
        assert aligned(table("ab" * 6, smoking=cells), one).alignment.matched == ["smoking"]


def test_a_rare_category_is_named_nowhere():
    task, rows = table("ab", c=["p", "q"]), table(LABELS, c=["p"] * 10 + ["q"] * 9 + ["secret"])
    found = aligned(task, source("s", rows))
    assert "secret" not in repr((found.notices, found.alignment, model_schema(task, [found])))


def test_rows_that_the_task_shares_with_a_source_are_counted():
    rows = table(LABELS, c=["q", "p"] * 10, x=[-0.0, None, *X[2:]])
    # Found: the first twice over, and the one with a gap. The rest differ in label, category or number.
    task = table(
        ["a", "a", "a", "b", "a", "a", None],
        x=[0, 0, None, 2, 2, 2.5, 4],
        c=["q", "q", "p", "q", "p", "q", "q"],
    )
    assert notices(task, source("s", rows)) == {"source_shares_rows": 3}
    assert notices(task, source("s", rows, withheld=True)) == {}


def test_sources_of_one_layout_keep_their_own_units_and_splits():
    features = Feature("x", "number"), Feature("y", "number")
    splits = {"far": ("x", 9000), "near": ("x", 9), "on_y": ("y", 9)}
    sources = [Source(n, 1, forest_of(features, "ab", split(*s, [1, 0], [0, 1]))) for n, s in splits.items()]
    assert [one.name for one in align(TASK, sources)[0]] == ["near"]


def test_a_models_schema():
    task = table("cb", empty=[None, None], c=["q", "q"], x=[1, 2])
    one = aligned(task, source("s", table(LABELS, x=X, c=["p", "Q"] * 10, other=X % 2)))
    features, classes = model_schema(task, [one])
    assert [(feature.name, feature.categories) for feature in features] == [("c", ("p", "q")), ("x", ())]
    assert classes.classes == ("a", "b", "c")


def test_long_lists_are_cut_short():
    assert listed([True, *range(9)]) == "true, 0, 1, 2, 3, 4, 5, 6 and 2 more"


@pytest.mark.parametrize(
    ("thresholds", "values", "is_other"),
    [
        ((14.7, 18.7), [95, 130, 180], True),  # kPa, and mmHg
        ((110, 140), [12.7, 17, 24], True),
        ((110, 140), [145, 160, 180], False),
        ((30.5,), [0, 0, 1, 2], False),  # a count that is seldom high
        ((0,), [95, 130, 180], False),
    ],
)
def test_thresholds_show_the_unit(thresholds, values, is_other):
    trees = (split("x", threshold, [9, 1], [1, 9]) for threshold in thresholds)
    one = Source("s", 1, forest_of((Feature("x", "number"),), "ab", *trees))
    task = table([None] * len(values), x=values)
    assert bool(align(task, [one])[1]) == is_other
    assert aligned(task, replace(one, same_unit=("x",)))


def test_shares_are_not_taken_for_counts_of_rows():
    task = table([None] * 4, x=[1, 2, 8, 9])
    for scale, rows in ((1, None), (100, 200)):
        leaves = (np.array([[0.95, 0.05], [0.05, 0.95]]) * scale).tolist()
        model = forest_of((Feature("x", "number"),), "ab", split("x", 5, *leaves))
        assert model.rows == rows
        found = probabilities(fit("auto", task, [Source("s", 1, model)]), task)
        assert found[:, 1] == pytest.approx([0.05, 0.05, 0.95, 0.95], abs=0.05)
