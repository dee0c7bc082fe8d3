"""The fast loops and the merged predictor, against the slow ways."""

from dataclasses import replace

import numpy as np
import pytest

from core.data.encoding import Encoder
from core.data.schema import Feature
from core.predictors.merging import merged
from core.predictors.parts import Chain, Clip, Kernel, Linear, Sum, Trees, within
from core.predictors.splines import Splines
from core.trees.graft import graft, map_schema
from core.trees.grow import grow_forest
from core.trees.walk import sum_leaf_values
from tests.core.builders import amounts, draw, fit, forest_of, random_forest, random_rows, source, split


@pytest.mark.parametrize("seed", range(30))
def test_every_loop_gives_what_dividing_each_row_does(seed):
    """With missing values, unseen categories, values on thresholds, and absent features."""
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 300)
    nodes = random_forest(rng, rows).trees.exact_nodes if seed % 2 else grow_forest(rows, seed, 4).nodes
    x = np.where(rng.random(rows.x.shape) < 0.1, rng.choice([-1, -0.0], rows.x.shape), rows.x)
    mapping = map_schema(rows.features, rows.features, rng.random(len(rows.features)) < 0.8)
    nodes, values = graft(nodes, mapping), rng.normal(size=(len(nodes.left), seed % 3 + 1))
    for widths in (np.empty(0), rng.choice([0, 0.3], len(values))):
        part = Trees(nodes, values, widths)
        np.testing.assert_allclose(part(x), sum_leaf_values(nodes, values, x, widths), rtol=0, atol=1e-13)
        for count in (100, 1, 0):
            np.testing.assert_array_equal(part(x[:count]), part(x)[:count])


def test_a_long_chain_with_absent_splits_is_not_unfolded():
    features, tree = [Feature("a", "number"), Feature("b", "number")], [1, 2]
    for level in range(200):
        tree = split("ab"[level % 2], level, tree, [level % 7, 1])
    nodes, values = forest_of(features, "ab", tree).forest
    part = Trees(graft(nodes, map_schema(features, features, np.array([True, False]))), values)
    assert part.undivided is None
    np.testing.assert_allclose(part(np.arange(600.0).reshape(-1, 2)).sum(axis=1), 1)


@pytest.mark.parametrize("rows", [draw, amounts])
def test_a_merged_predictor_has_fewer_parts_and_the_same_answers(rows):
    sources = [source(kind, rows(200, 1), withheld=True, learner=kind) for kind in ("tree", "forest")]
    sources += [source("rows", rows(200, 2)), source("wider", rows(200, 3, width=4), withheld=True)]
    whole, x = fit("auto", rows(30, 0), sources).model.predictor, rows(600, 4).x
    assert len(list(within(merged(whole)))) < len(list(within(whole))) * 2 / 3
    np.testing.assert_allclose(merged(whole)(x), whole(x), atol=1e-12)


def test_clips_and_linear_maps_merge_into_one_spline_with_each_piece_once():
    rng = np.random.default_rng(0)
    low, x = rng.normal(size=9), np.append(rng.normal(size=897), [np.nan, np.inf, 1]).reshape(-1, 3)
    clips = [Clip(rng.integers(3, size=9, dtype=np.int32), low, low + 1) for _ in range(2)]
    terms = [Chain((clip, Linear(rng.normal(size=(9, 2)), rng.normal(size=2)))) for clip in clips * 2]
    whole = Sum(tuple(terms), (0.5, -1, 2, 3), np.zeros(2))
    spline = merged(whole)
    assert isinstance(spline, Splines)
    assert len(spline.columns) <= 18
    np.testing.assert_allclose(spline(x), whole(x), atol=1e-12)


def test_a_kernel_works_in_the_precision_of_its_points():
    x, points, weights = np.random.default_rng(0).normal(size=(3, 400, 2))
    kernel = Kernel(points, weights, np.ones(2), 0.3)
    expected = np.exp(-0.3 * ((x[:, None] - points) ** 2).sum(axis=2)) @ weights + 1
    np.testing.assert_allclose(kernel(x), expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(replace(kernel, points=points.astype(np.float32))(x), expected, atol=1e-4)
    assert kernel(x[:0]).shape == (0, 2)


def test_the_encoder_bends_as_asinh_does():
    sizes = np.geomspace(1e-300, 1e300, 6001)
    x, one = np.concatenate([sizes, -sizes, [0]])[:, None], np.ones(1)
    encoder = Encoder(np.zeros(1, np.int32), np.full(1, -1, np.int32), 0 * one, one, one, 0 * one, one)
    np.testing.assert_allclose(encoder(x), np.arcsinh(x), rtol=1e-13)
