"""The pieces of `auto`, against slow and obvious references."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from core.data.target import Quantity
from core.methods.auto.bases import splines, standardizer, value_ranges
from core.methods.auto.priors import PRIORS
from core.methods.auto.regression import SHIFTS, Design, Regression
from core.methods.auto.smoothing import additive
from core.methods.auto.weighting import Predictors, weight_prior
from tests.core.builders import draw, source, three_bands

NO_SOURCE = Predictors((), np.empty(0), np.empty(0), 0.0)


def test_there_are_at_most_40_tuned_numbers():
    assert len(np.hstack(list(asdict(PRIORS).values()))) <= 40


@pytest.mark.parametrize("columns", [4, 30])
def test_the_ridge_is_scikit_learns(columns):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(12, columns)), rng.normal(size=(12, 1)), rng.uniform(0.2, 1, 12)
    design = Design(np.empty((0, 12, 1)), [x])
    variance = np.cov(x.T, aweights=weights, bias=True).trace()
    expected = Ridge(np.e * variance).fit(x, y[:, 0], weights).predict(x) - np.average(
        y[:, 0], weights=weights
    )
    assert Regression(NO_SOURCE, design, Quantity(), y, weights).ridge()(design)[:, 0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("columns", [4, 30])
@pytest.mark.parametrize("shift", SHIFTS[[0, 4, 6]])
def test_under_one_hypothesis_the_posterior_is_a_dense_gaussian_process(columns, shift):
    rng, count = np.random.default_rng(1), 12
    x, views = rng.normal(size=(count, columns)), rng.normal(size=(2, count, 1))
    y, design = views[0] + rng.normal(size=(count, 1)), Design(views, [x])
    predictors = Predictors(("tree",), np.ones(1), np.ones(1), 0.0)
    certain = {"shift_spread": 0.01, "shift_by_level": 0, "rescaled": -1e3, "unrelated": (-1e3, -1e3)}
    priors = replace(PRIORS, shift=(shift, shift), spread_by_shift=0, **certain)
    found = (
        Regression(predictors, design, Quantity(), y, np.ones(count)).posterior(priors).coefficients(design)
    )

    mean, covariance = weight_prior(predictors, np.ones(1), Quantity(), 1.0, priors)
    x, views, y = (values - values.mean(axis=0) for values in (x, views[..., 0].T, y[:, 0]))
    smooth, rest = np.exp(shift) * x @ x.T / x.var(axis=0).sum(), y - views @ mean
    noise = (rest @ np.linalg.solve(smooth + np.eye(count), rest) + y.var() / count) / count
    signal = smooth + views @ covariance @ views.T / noise
    expected = views @ mean + signal @ np.linalg.solve(signal + np.eye(count), rest)
    assert found[:, 0] - found.mean() == pytest.approx(expected, abs=1e-4)


def test_the_additive_view_is_a_sum_of_smooth_steps_at_its_knots():
    rows = draw(200, 0, three_bands)
    model, encoder = source("s", rows, learner="forest").model, standardizer(rows)
    (nodes, values), basis = model.forest, splines(encoder, value_ranges(encoder, rows.x))
    encoded_view = additive(model.forest, None, basis)
    clip, linear = encoded_view.parts[1:]
    knots = clip.low.reshape(len(rows.features), -1).T

    expected = np.zeros((len(knots), 3))
    for node in np.flatnonzero(nodes.feature >= 0):
        feature, root = nodes.feature[node], nodes.roots[nodes.roots <= node][-1]
        threshold = encoder(np.full((1, len(rows.features)), nodes.threshold[node]))[0, feature].clip(-2, 2)
        step = np.sin(np.pi / 2 * np.clip((threshold - knots[:, feature]) / 1.8, -1, 1)) / 2
        contrast = values[nodes.left[node]] - values[nodes.right[node]]
        expected += np.outer(step, contrast) * nodes.cover[node] / nodes.cover[root] / len(nodes.roots)
    found = linear(clip(knots))
    assert found - found[0] == pytest.approx(expected - expected[0])
