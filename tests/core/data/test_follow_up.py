"""Censored times, against lifelines and scikit-survival."""

import numpy as np
import pytest

from core.data.follow_up import censoring_weights, expected_outcomes, nelson_aalen, signed_times
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Events
from core.numerics.hazards import FollowUp, Prior, fit_hazards
from core.sources.fitting import fit_source


def draw(seed, count=400, whole_times=True):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 2))
    event, end = 6 * random.weibull(1.5, count) * np.exp(-x @ [0.5, -0.3]), random.uniform(0, 12, count)
    event, end = np.ceil([event, end]) if whole_times else (event, end)
    return x, np.minimum(event, end), event <= end


@pytest.mark.parametrize("seed", range(3))
def test_weighted_outcomes_give_the_kaplan_meier_risk_despite_ties(seed):
    lifelines = pytest.importorskip("lifelines")
    _, times, happened = draw(seed)
    y = signed_times(times, happened)
    for horizon in (1, 4.5, 5):
        risk = 1 - lifelines.KaplanMeierFitter().fit(times, happened).predict(horizon)
        weights = censoring_weights(y, horizon)
        assert weights.sum() == pytest.approx(len(y))
        assert np.average(happened & (times <= horizon), weights=weights) == pytest.approx(risk)
        assert expected_outcomes(y, horizon).mean() == pytest.approx(risk, abs=0.02)
    theirs = lifelines.NelsonAalenFitter(nelson_aalen_smoothing=False).fit(times, happened)
    np.testing.assert_allclose(nelson_aalen(y)(np.unique(times)), theirs.predict(np.unique(times)))


def test_nothing_has_weight_if_follow_up_ends_before_the_horizon():
    assert not censoring_weights(np.array([1.0, -2, 3, -4]), 5).any()
    assert not censoring_weights(np.array([1.0, -2, 3, 4]), 5).any()
    assert censoring_weights(np.array([1.0, -2, 3, -5]), 5) == pytest.approx([1, 0, 1.5, 1.5])
    assert censoring_weights(np.array([1.0, 2, 3]), 5) == pytest.approx([1, 1, 1])


def test_a_fitted_source_agrees_with_a_cox_model():
    linear_model = pytest.importorskip("sksurv.linear_model")
    x, times, happened = draw(0, 3000, whole_times=False)
    rows = Rows((Feature("u", "number"), Feature("v", "number")), Events(), x, signed_times(times, happened))
    theirs = linear_model.CoxPHSurvivalAnalysis().fit(x, np.rec.fromarrays([happened, times]))
    model = fit_source(rows)
    np.testing.assert_allclose(model.linear.coefficients[:, 0], theirs.coef_, atol=0.015)
    expected = [1 - curve(5) for curve in theirs.predict_survival_function(x[:50])]
    np.testing.assert_allclose(model.at(5).predict(x[:50])[:, 1], expected, atol=0.015)


def test_the_marginal_likelihood_is_close_to_its_integral():
    _, times, happened = draw(1, 40)
    follow_up = FollowUp.of(signed_times(times, happened), np.array([0, np.inf]))
    theta, found = fit_hazards(np.empty((40, 0)), follow_up, Prior(np.array([-1.0]), np.array([[0.25]])))
    levels = np.linspace(-5, 1, 6001)
    density = np.exp(happened.sum() * levels - times.sum() * np.exp(levels) - 2 * (levels + 1) ** 2)
    assert theta[0] == pytest.approx(levels[density.argmax()], abs=1e-3)
    assert found == pytest.approx(np.log(density.sum() * 0.001 / np.sqrt(0.5 * np.pi)), abs=0.01)
