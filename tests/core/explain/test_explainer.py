"""Trained models, and the profiles that they keep."""

from contextlib import suppress

import numpy as np
import pytest

from core.errors import InputError
from core.explain.explainer import MOST_ROWS, Explainer
from core.methods.profiling import baseline_row
from core.methods.stdt.scoring import score
from core.methods.table import METHODS
from core.sources.source import Source
from core.storage import dump_profile, load_profile
from tests.core.builders import (
    diagonal,
    draw,
    fit,
    inverted,
    random_forest,
    random_rows,
    source,
    table,
    three_bands,
)


def explainer(trained):
    return Explainer(trained.model, load_profile(dump_profile(trained.profile)), len(trained.sources))


def assert_adds_up(trained, x):
    explaining = explainer(trained)
    explanations = explaining.explain(x)
    for explanation, expected in zip(explanations, trained.model.predict(x), strict=True):
        for breakdown in (explanation.features, explanation.origins):
            np.testing.assert_allclose(explaining.base + breakdown.sum(axis=0), expected, rtol=0, atol=1e-12)
    return explanations


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rule", "width"), [(diagonal, 3), (three_bands, 16)])
def test_every_method(method, rule, width):
    sources = [source(f"s{i}", draw(150, i, rule, width=width), withheld=i == 2) for i in range(3)]
    trained = fit(method, draw(24, 9, rule, width=width), sources)
    x = draw(5, 10, width=width).x
    x[3, 0], x[4, 1] = np.nan, 1e300
    explanations = assert_adds_up(trained, x)

    (alone,) = explainer(trained).explain(x[2:3])
    np.testing.assert_allclose(alone.features, explanations[2].features, atol=1e-12)
    assert bool(alone.rules) == (method in ("auto", "recalibrate", "stdt"))
    assert (alone.error > 0) <= (width > 12)
    assert set(np.argsort(-trained.profile.importance.mean)[:2]) == {0, 1}
    if rule is diagonal:
        assert trained.profile.importance.leaning[:2].tolist() == [1, 1]


@pytest.mark.parametrize("method", METHODS)
def test_tiny_tasks_and_sources_that_fit_them_badly(method):
    rng, explained = np.random.default_rng(0), 0
    for count in (1, 1, 2, 2, 3, 5, 9, 9):
        task, theirs = random_rows(rng, count), [random_rows(rng, 20) for _ in range(2)]
        sources = [Source(f"s{i}", 1, random_forest(rng, rows), rows) for i, rows in enumerate(theirs)]
        with suppress(InputError):
            trained = fit(method, task, sources)
            assert_adds_up(trained, random_rows(rng, 3).under(trained.model.features).x)
            assert np.isfinite(trained.profile.importance.mean).all()
            explained += 1
    assert explained >= 5


@pytest.mark.parametrize("method", ["auto", "cdv"])
def test_two_thousand_features(method):
    trained = fit(method, draw(12, 0, width=2000), [source("wide", draw(60, 1, width=2000))])
    x = draw(MOST_ROWS, 2, width=2000).x
    assert_adds_up(trained, x[:1])
    assert 20 < explainer(trained).affordable_rows(x) < MOST_ROWS


def test_a_tree_gives_its_weight_times_its_change():
    sources = [source(name, draw(80, seed), withheld=True) for seed, name in enumerate("ab")]
    trained = fit("stdt", draw(20, 5), sources, theta=1)
    ends = np.array([trained.profile.baseline, [-2, -2, 0]])
    mixture, (explanation,) = trained.model.predictor, assert_adds_up(trained, ends[1:])
    moves = [
        w * np.diff(tree(ends), axis=0)[0] for w, tree in zip(mixture.weights, mixture.parts, strict=True)
    ]
    np.testing.assert_allclose(explanation.origins, [*moves, [0, 0]], atol=1e-12)


def test_a_typical_row():
    rows = table("aabb", size=[1, 900, 3, 2], colour=["red", "blue", "red", None], rare=[None, None, None, 1])
    np.testing.assert_array_equal(baseline_row(rows.features, rows.x), [2, 1, np.nan])


@pytest.mark.parametrize("method", ["stdt", "cdv"])
def test_the_sources_that_the_rule_passed_over_keep_their_similarities(method):
    task, sources = draw(30, 9), [source("good", draw(200, 1)), source("bad", draw(200, 2, inverted))]
    trained = fit(method, task, sources, theta=0.01)
    assert [use.name for use in trained.sources] == ["good"]
    scored = score(task, sources).sources
    expected = [(s.name, 1, s.similarity, "constituent", s.source.performance.auc) for s in scored]
    assert trained.profile.similarities == expected


@pytest.mark.parametrize("method", ["auto", "cdv", "cdv-cvm"])
def test_measured_weights_are_the_shares_of_the_explanations_of_the_tasks_rows(method):
    task = draw(30, 9)
    trained = fit(method, task, [source("good", draw(200, 1)), source("bad", draw(200, 2, inverted))])
    sizes = sum(np.abs(one.origins).sum(axis=1) for one in explainer(trained).explain(task.x))
    weights = [*(use.weight for use in trained.sources), trained.target_weight]
    assert weights == pytest.approx(sizes / sizes.sum())


def test_of_a_forest_only_the_first_tree_is_kept():
    trained = fit("stdt", draw(20, 0), [source("forest", draw(100, 1), learner="forest")])
    (tree,) = trained.profile.trees.values()
    assert (len(tree.ensemble.nodes.roots), tree.out_of) == (1, 50)
    assert assert_adds_up(trained, np.zeros((1, 3)))[0].rules[0].trees == 50
