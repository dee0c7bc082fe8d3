"""The shortlist, against scoring every source in full."""

from dataclasses import replace

import numpy as np
import pytest

from core.data.schema import Feature
from core.methods.stdt.scoring import score
from core.methods.stdt.shortlist import FEWEST_SOURCES, contenders, quick_similarities, store_trees
from core.sources.fitting import fit_source
from core.sources.source import Source, SourceRequest
from tests.core.builders import amounts, draw, forest_of, random_forest, random_rows, split, table

SEEDS = range(1, FEWEST_SOURCES + 1)
X = (Feature("x", "number"),)


def arguments(task, models):
    stored = [store_trees(Source("any", 1, model)) for model in models]
    return task, stored, lambda place: Source("first", 1, models[place])


def in_full(task, models):
    """NaN for those that are skipped."""
    ranking = score(task, [Source(str(place), 1, model) for place, model in enumerate(models)])
    found = {int(item.name): item.similarity for item in ranking.sources}
    return np.array([found.get(place, np.nan) for place in range(len(models))])


def test_random_forests_get_their_path_similarity_and_skipped_ones_none():
    screened = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        task, likes = random_rows(rng, 60), [random_rows(rng, 30) for _ in range(2)]
        models = [random_forest(rng, like) for _ in range(FEWEST_SOURCES) for like in likes]
        found, expected = quick_similarities(*arguments(task, models)), in_full(task, models)
        known = ~np.isnan(found)
        np.testing.assert_allclose(found[known], expected[known], atol=1e-13, rtol=0)
        screened += known.sum()
    assert screened > 0.8 * 12 * 2 * FEWEST_SOURCES


@pytest.mark.parametrize("make", [draw, amounts])
def test_fitted_trees_share_a_form_whatever_their_ranges_and_sizes(make):
    task, models = make(50, 0), [fit_source(make(40 + seed, seed)) for seed in SEEDS]
    np.testing.assert_allclose(
        quick_similarities(*arguments(task, models)), in_full(task, models), atol=1e-13, rtol=0
    )


def test_thresholds_are_met_in_the_models_precision():
    task = table("aaabbb", x=2.0**24 + np.arange(6))
    tree = split("x", 2.0**24, [9, 1], [1, 9])
    models = [forest_of(X, "ab", tree, precision=p) for p in ("float32", "float64") for _ in SEEDS]
    found = quick_similarities(*arguments(task, models))
    assert found == pytest.approx(in_full(task, models), abs=1e-13)
    assert abs(found[0] - found[-1]) > 0.01


def test_the_best_stay_with_their_ties_and_the_unscreened():
    task, models = draw(50, 0), [fit_source(draw(60, seed, noise=0.3)) for seed in SEEDS]
    best = np.argsort(-in_full(task, models))[:3].tolist()
    linked = models[0].map_members(lambda trees: replace(trees, link="logistic", is_forest=False), None)
    models += [models[best[-1]], linked, fit_source(draw(60, 1, width=4))]
    kept = contenders(quick_similarities(*arguments(task, models)), 3).tolist()
    assert kept == [*sorted(best), *range(len(SEEDS), len(models))]


def test_sources_that_need_aligning_are_not_screened():
    task = table("aaabbb", sex=["male"] * 3 + ["female"] * 3, x=range(6))
    tree = split("x", 2, split("sex_male", 0.5, [1, 9], [9, 1]), [1, 9])
    models = [forest_of((*X, Feature("sex_male", "number")), "ab", tree)] * len(SEEDS)
    assert np.isnan(quick_similarities(*arguments(task, models))).all()


def test_a_source_that_alignment_would_change_or_skip_is_left_to_it():
    task = table("aaabbb", x=range(10, 16), y=[1, 2, 3, 4, 5, 6])
    features = (*X, Feature("y", "number"), Feature("lacking", "number"))
    trees = [
        split("x", 12, [9, 1], [1, 9]),
        split("x", 1200, [9, 1], [1, 9]),
        split("x", 12, split("y", 300, [9, 1], [8, 2]), [1, 9]),
        split("lacking", 0, split("x", 12, [9, 1], [8, 2]), [1, 9]),
    ]
    models = [forest_of(features, "ab", tree) for tree in trees] * len(SEEDS)
    found = quick_similarities(*arguments(task, models), SourceRequest(named=()))
    assert np.isnan(found[:4]).tolist() == [False, True, True, True]
