"""The pieces of `auto`, against slow and obvious references."""

from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from core.data.rows import Rows
from core.data.target import Quantity
from core.methods.auto.bases import make_bases, splines, standardizer, value_ranges
from core.methods.auto.learners import ridge
from core.methods.auto.priors import PRIORS
from core.methods.auto.regression import Design, Regression
from core.methods.auto.smoothing import Smoother, additive
from core.methods.auto.weighting import SHIFTS, Moments, Predictors
from core.sources.alignment import align
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.sources.source import Source
from tests.core.builders import amounts, draw, numbers, source, three_bands


def test_there_are_at_most_40_tuned_numbers():
    assert len(np.hstack(list(asdict(PRIORS).values()))) <= 40


@pytest.mark.parametrize("count", [8, 60])
def test_the_ridge_is_scikit_learns(count):
    rows = amounts(count, 0)
    basis = make_bases(rows)[1]
    x = basis(rows.x)
    expected = Ridge(0.3 * x.var(axis=0).sum()).fit(x, rows.y).predict(x) - rows.y.mean()
    assert ridge([rows], [basis])(rows.x)[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("columns", [4, 30])
def test_the_posterior_is_a_mixture_of_dense_gaussian_processes(columns):
    rng, count = np.random.default_rng(1), 12
    x, views = rng.normal(size=(count, columns)), rng.normal(size=(4, count, 1))
    y, design = views[0, :, 0] + rng.normal(size=count), Design(views, [x])
    predictors = Predictors(("tree",), np.ones(1), np.ones(1), np.zeros(1), 0.5, columns)
    found = Regression(predictors, design, Rows((), Quantity(), x, y)).posterior(PRIORS)(design)[:, 0]

    series = np.column_stack([views[..., 0].T, y])
    means = series.mean(axis=0)
    x, series = x - x.mean(axis=0), series - means
    prior = Moments(Quantity(), means[:, None], series.T @ series, count).hypotheses(predictors, PRIORS)
    views, y, fits, log_odds = series[:, :-1], series[:, -1], [], []
    for regime, place in np.ndindex(prior.log_odds.shape):
        signal = np.exp(SHIFTS[place]) * x @ x.T / x.var(axis=0).sum()
        signal += views @ prior.covariances[regime, place] @ views.T
        rest, covariance = y - views @ prior.means[regime], signal + np.eye(count)
        fits.append(y - np.linalg.solve(covariance, rest))
        misfit = rest @ np.linalg.solve(covariance, rest) + Quantity.least_noise * y.var()
        deviance = (count - 1) * np.log(misfit) + np.linalg.slogdet(covariance)[1]
        log_odds.append(prior.log_odds[regime, place] - np.exp(PRIORS.tempering) * deviance / 2)
    assert found == pytest.approx(prior.level + softmax(log_odds) @ fits, abs=1e-6)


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


@pytest.mark.parametrize("unit", [1, 0.01])
def test_many_sparse_counts_are_weighed_by_tf_idf_in_any_unit(unit):
    counts = np.random.default_rng(0).poisson(np.linspace(0.05, 0.5, 40), (30, 40))
    counts[0] = 1  # so that every word occurs
    rows = numbers(counts * float(unit), ["a", "b"] * 15)
    expected = np.arcsinh(counts) * (((counts > 0).sum(axis=0) + 1) / 30) ** -0.4
    assert make_bases(rows)[0](rows.x) == pytest.approx(normalize(expected))


def test_a_few_counts_are_standardised_like_any_number():
    rows = numbers(np.random.default_rng(0).poisson(0.5, (30, 5)) * 1.0, ["a", "b"] * 15)
    assert make_bases(rows)[0](rows.x) == pytest.approx(normalize(standardizer(rows)(rows.x)))


def test_the_smoothed_view_of_a_linear_score_follows_it_but_not_into_a_long_tail():
    task = amounts(200, 0)
    score = LinearScore(((Factor(0),), (Factor(1),)), np.ones((2, 1)), np.zeros(1))
    (aligned,), _ = align(task, [Source("s", 1, SourceModel.of(task.features, task.target, score))])
    view, wild = Smoother(standardizer(task), task, [aligned])(aligned), np.array([[1000.0, 0, 0]])
    assert np.corrcoef(view(task.x)[:, 0], aligned.predictor(task.x)[:, 0])[0, 1] > 0.97
    assert view(task.x).max() < view(wild)[0, 0] < 10
