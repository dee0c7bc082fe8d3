"""Shapley values beside their definition, and walks beside evaluating every step."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from app.formats.tree_document import read_document
from app.platform.limits import Limits
from core.data.encoding import fit_encoder
from core.explain.origins import switchboards
from core.explain.shapley import sample_values, shapley
from core.explain.walks import Walks, outputs_along
from core.predictors.merging import merged
from core.predictors.parts import TARGET, Chain, Credit, Kernel, Linear, Link, Sum, Trees
from core.trees.graft import map_schema
from core.trees.nodes import ABSENT
from tests.core.builders import draw, fit, random_forest, random_rows, source
from tests.support.documents import DOCUMENTS, matrix, some_rows


def by_definition(value, players):
    """The mean change over every order. `value` takes a flag for each player."""
    orders = list(permutations(range(players)))
    total = np.zeros((players, len(value(np.zeros(players, bool)))))
    for order in orders:
        joined = np.zeros(players, bool)
        for player in order:
            before = value(joined)
            joined[player] = True
            total[player] += value(joined) - before
    return total / len(orders)


def every_step(walks):
    return np.array(
        [
            np.where(turns <= step, end, walks.start)
            for end, own in zip(walks.ends, walks.turns, strict=True)
            for turns in own
            for step in range(walks.steps)
        ]
    )


def random_trees(rng, rows, is_soft):
    """With splits on a feature that is absent."""
    nodes = random_forest(rng, rows).trees.nodes
    absent = (nodes.feature >= 0) & (rng.random(len(nodes.feature)) < 0.15)
    nodes = nodes._replace(feature=np.where(absent, ABSENT, nodes.feature).astype(np.int32))
    return Trees(nodes, rng.normal(size=(len(absent), 3)), rng.choice([0, 0.3], len(absent) * is_soft))


def random_kernel(rng, rows, *links):
    encoder = Chain((fit_encoder(rows.features, rows.x, standardize=True), *links))
    points = encoder(rows.x).astype(np.float32)
    gamma = 1 / points.var(axis=0).sum()
    return Chain((encoder, Kernel(points, rng.normal(size=(len(points), 3)), rng.normal(size=3), gamma)))


def random_model(rng, rows):
    encoder = fit_encoder(rows.features, rows.x, standardize=True)
    linear = Chain((encoder, Linear(rng.normal(size=(len(encoder.columns), 3)) / 9, rng.normal(size=3))))
    terms = (
        Credit(random_trees(rng, rows, True), (0,)),
        Credit(random_trees(rng, rows, False), (1,)),
        Credit(Chain((encoder, Link("unit_length"), linear.parts[1])), (2,)),
        Credit(random_kernel(rng, rows), (TARGET,)),
        Credit(random_kernel(rng, rows, Link("unit_length")), (1,)),
        Credit(linear, (0, 2), (0.25, 0.75)),
    )
    return Chain((Sum(terms, (0.7, 0.5, -2, 0.4, -0.3, 1.0), np.ones(3)), Link("softmax")))


@pytest.mark.parametrize("seed", range(6))
def test_features_get_their_shapley_values(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 12)
    model, (baseline, row) = merged(random_model(rng, rows)), rows.x[:2]
    expected = by_definition(lambda joined: model(np.where(joined, row, baseline)[None])[0], len(row))

    exact, error = shapley(model, baseline, row, None)
    assert error == 0
    np.testing.assert_allclose(exact, expected, atol=1e-12)
    sampled, error = shapley(model, baseline, row, 400)
    assert np.abs(sampled - expected).max() <= 4 * error + 1e-6 < 0.03
    few = shapley(model, baseline, row, 2)[0]
    np.testing.assert_allclose(few.sum(axis=0), expected.sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_origins_get_their_shapley_values(seed):
    rng = np.random.default_rng(seed)
    rows = random_rows(rng, 12)
    model, ends = random_model(rng, rows), rows.x[:2]
    total, link = model.parts

    def value(joined):
        scores = total.bias.copy()
        for weight, credit in zip(total.weights, total.parts, strict=True):
            for origin, share in zip(credit.origins, credit.shares, strict=True):
                scores += weight * share * credit(ends)[int(joined[origin])]
        return link(scores)

    found = shapley(switchboards(model, ends[0], ends[1:], 5)[0], np.zeros(5), np.ones(5), None)[0]
    np.testing.assert_allclose(found, by_definition(value, 5), atol=1e-12)
    assert not found[3].any()


def test_origins_behind_links_of_their_own():
    ends = np.array([[0.0], [1.0]])
    terms = [
        Chain((Credit(Linear(np.array([[k, 0.0]]), np.zeros(2)), (k,)), Link("softmax"))) for k in (0, 1)
    ]
    model = Sum(tuple(terms), (0.5, 0.5), np.zeros(2))
    found = shapley(switchboards(model, ends[0], ends[1:], 3)[0], np.zeros(3), np.ones(3), None)[0]
    np.testing.assert_allclose(found[:, 0], [0, (1 / (1 + np.exp(-1)) - 0.5) / 2, 0], atol=1e-12)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_a_walk_gives_the_output_of_every_step(seed, wide):
    rng = np.random.default_rng(seed)
    rows = draw(12, seed, width=100) if wide else random_rows(rng, 12)
    if wide:
        rows = replace(rows, x=rows.x * (rng.random(rows.x.shape) < 0.2))
    model, (count, width) = random_model(rng, rows), rows.x.shape
    start = np.zeros(width) if wide and seed % 2 else rows.x[0]
    walks = Walks(start, rows.x, rng.integers(1, 9, (count, 3, width), np.int32), 9)
    np.testing.assert_allclose(outputs_along(merged(model), walks), model(every_step(walks)), atol=1e-5)


def test_a_walk_through_surrogate_splits_whose_features_may_be_absent():
    model = read_document(DOCUMENTS["surrogates"], Limits())
    x, rng = matrix(model.features, some_rows(12)), np.random.default_rng(0)
    for usable in ~np.eye(x.shape[1], dtype=bool):
        part = model.predictor(map_schema(model.features, model.features, usable), x[0])
        walks = Walks(x[0], x, rng.integers(1, 9, (12, 3, x.shape[1]), np.int32), 9)
        np.testing.assert_allclose(outputs_along(part, walks), part(every_step(walks)), atol=1e-12)


@pytest.mark.parametrize("width", [5, 100])
def test_a_walk_through_a_merged_predictor(width):
    rows = draw(12, 0, width=width)
    model = fit("auto", rows, [source("s", draw(60, 1, width=width))], evaluate=False).model
    walks = Walks(rows.x[0], rows.x, np.random.default_rng(0).integers(1, 9, (12, 2, width), np.int32), 9)
    np.testing.assert_allclose(
        outputs_along(model.merged, walks), model.predictor(every_step(walks)), atol=1e-9
    )


def test_rough_values_follow_the_careful_ones():
    rng, rows = np.random.default_rng(0), draw(30, 0, width=40)
    kernel, baseline = random_kernel(rng, rows), np.zeros(40)
    rough = sample_values(kernel, baseline, rows.x[:3], 1, rough=True)[:, 0]
    careful = sample_values(kernel, baseline, rows.x[:3], 200).mean(axis=1)
    assert np.abs(rough - careful).sum() < 0.1 * np.abs(careful).sum()
    np.testing.assert_allclose(rough.sum(axis=1), careful.sum(axis=1), atol=1e-4)
