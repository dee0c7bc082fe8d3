"""The figures of a validation, against statsmodels, dcurves and scikit-learn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, ndtri
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from core.data.target import Classes, Quantity
from core.evaluation import validation
from core.evaluation.operating_point import Cut, decide
from core.evaluation.outcomes import Outcomes
from core.evaluation.risks import calibrate, calibration_points, count_certain_errors, roc_points
from core.evaluation.validation import Predictions


def miscalibrated(rows, seed=0, intercept=-0.5, slope=0.7):
    random = np.random.default_rng(seed)
    log_odds = random.normal(-0.5, 2, rows)
    return random.random(rows) < expit(intercept + slope * log_odds), expit(log_odds)


def two_classes(is_case, clusters=None, positive=1):
    return Outcomes.of(Classes(("well", "ill")), is_case.astype(int), clusters, positive)


def measure(is_case, risks, clusters=None, positive=1, **fields):
    outcomes = replace(two_classes(is_case, clusters, positive), **fields)
    return validation.measure(outcomes, Predictions(np.column_stack([1 - risks, risks])))


def noisy_probabilities(random, y, classes, strength):
    scores = np.exp(random.normal(size=(len(y), classes)) + strength * np.eye(classes)[y])
    return Predictions(scores / scores.sum(axis=1, keepdims=True))


def ends(estimate):
    return estimate.estimate, estimate.low, estimate.high


def last(fit):
    return fit.params[-1], *fit.conf_int()[-1]


@pytest.mark.parametrize(
    ("rows", "intercept", "slope"), [(40, 0, 1), (500, -0.5, 0.7), (3000, -4, 2), (300, 1, -1)]
)
def test_calibration_matches_statsmodels(rows, intercept, slope):
    is_case, risks = miscalibrated(rows, 0, intercept, slope)
    found, y, family = measure(is_case, risks)["calibration"], is_case.astype(float), sm.families.Binomial()
    in_the_large = sm.GLM(y, np.ones(rows), family, offset=logit(risks)).fit(tol=1e-12)
    assert ends(found.intercept) == pytest.approx(last(in_the_large), abs=1e-5)
    assert ends(found.slope) == pytest.approx(
        last(sm.GLM(y, sm.add_constant(logit(risks)), family).fit(tol=1e-12)), abs=1e-5
    )
    observed = y.mean(), *proportion_confint(y.sum(), rows, method="wilson")
    assert ends(found.observed_expected) == pytest.approx(np.array(observed) / risks.mean())


def test_thresholds_match_dcurves():
    dcurves = pytest.importorskip("dcurves")
    is_case, risks = miscalibrated(400)
    risks = risks.round(2).clip(0.01, 0.95)  # so that many are exactly at a threshold, and none at the last
    table = measure(is_case, risks)["thresholds"]
    assert [row.threshold for row in table] == [step / 100 for step in range(1, 100)]
    data = pd.DataFrame({"ill": is_case.astype(int), "risk": risks})
    curve = dcurves.dca(data, "ill", ["risk"], thresholds=[row.threshold for row in table]).query(
        "model == 'risk'"
    )
    assert [row.net_benefit for row in table] == pytest.approx(curve["net_benefit"].tolist())
    assert [row.flagged for row in table] == pytest.approx(curve["test_pos_rate"].tolist())


def test_rates_match_a_count():
    is_case, risks = miscalibrated(200)
    for row in measure(is_case, risks.clip(0.1, 0.9))["thresholds"]:
        flagged = risks.clip(0.1, 0.9) >= row.threshold
        pairs = (flagged, is_case), (~flagged, ~is_case), (is_case, flagged), (~is_case, ~flagged)
        expected = [hits[among].mean() if among.any() else None for hits, among in pairs]
        assert [row.sensitivity, row.specificity, row.ppv, row.npv] == pytest.approx(expected)


def test_a_weight_counts_as_repeating_the_row():
    is_case, risks = miscalibrated(150)
    weights = np.random.default_rng(1).integers(1, 5, 150)
    weighted = measure(is_case, risks, weights=weights.astype(float))
    repeated = measure(is_case.repeat(weights), risks.repeat(weights))
    for key in ("accuracy", "auc", "brier", "log_loss", "observed"):
        assert weighted[key] == pytest.approx(repeated[key])
    for key in ("intercept", "slope"):
        ours, theirs = (getattr(found["calibration"], key).estimate for found in (weighted, repeated))
        assert ours == pytest.approx(theirs, abs=1e-6)
    # Weights stand in for unknown outcomes. Every risk is known, so figures of the risks alone ignore them.
    expected = vars(repeated["thresholds"][20]) | {"flagged": (risks >= 0.21).mean()}
    assert vars(weighted["thresholds"][20]) == pytest.approx(expected)
    assert weighted["predicted"] == pytest.approx(risks.mean())


def test_copies_in_a_cluster_do_not_narrow_the_intervals():
    is_case, risks = miscalibrated(200)
    once = measure(is_case, risks)
    copied = measure(is_case.repeat(4), risks.repeat(4), np.arange(200).repeat(4))
    assert vars(copied["auc_interval"]) == pytest.approx(vars(once["auc_interval"]), abs=1e-3)
    for key, value in vars(once["calibration"]).items():
        assert ends(getattr(copied["calibration"], key)) == pytest.approx(ends(value), abs=1e-5)


@pytest.mark.parametrize(("cases", "others", "auc"), [(10, 10, 0.85), (25, 100, 0.95), (100, 200, 0.7)])
def test_the_interval_of_the_auc_covers_it(cases, others, auc):
    random, y, covered = np.random.default_rng(0), np.repeat([1, 0], [cases, others]), []
    for _ in range(400):
        scores = random.normal(size=len(y)) + y * ndtri(auc) * 2**0.5
        interval = two_classes(y).auc(np.column_stack([-scores, scores]))[1]
        covered.append(interval.low <= auc <= interval.high)
    assert 0.91 < np.mean(covered) < 0.985


def test_figures_that_cannot_be_estimated_are_none():
    risks = np.array([0.1, 0.2, 0.7, 0.9])
    no_case = measure(np.zeros(4, bool), risks)
    assert [no_case["auc"], no_case["auc_interval"], no_case["thresholds"][0].sensitivity] == [None] * 3
    assert (no_case["calibration"].intercept, no_case["calibration"].observed_expected.estimate) == (None, 0)
    absent = no_case["by_class"][1]
    assert (absent.recall, absent.average_precision) == (None, None)

    separated = measure(risks > 0.5, risks)
    assert (separated["auc"], separated["calibration"].slope) == (1, None)
    assert separated["auc_interval"].low < 0.5
    assert measure(risks > 0.5, np.full(4, 0.3))["calibration"].slope is None
    assert measure(risks > 0.5, np.array([0.0, 1, 0, 1]))["calibration"].intercept is None

    no_positive = measure(risks > 0.5, risks, positive=None)
    assert [no_positive[key] for key in ("calibration", "thresholds", "observed", "predicted")] == [None] * 4
    assert no_positive["brier"] == pytest.approx(metrics.brier_score_loss(risks > 0.5, risks))


def test_a_few_risks_of_exactly_zero_do_not_ruin_the_slope():
    is_case, risks = miscalibrated(2000, intercept=0, slope=1)
    rounded = (risks * 20).round() / 20
    assert count_certain_errors(two_classes(is_case), rounded) > 0
    assert calibrate(two_classes(is_case), rounded).slope.estimate == pytest.approx(1, abs=0.15)


def test_the_points_of_the_charts():
    is_case, risks = miscalibrated(5000)
    false, true = np.array(roc_points(two_classes(is_case), risks)).T
    assert len(false) < 210
    assert np.trapezoid(true, false) == pytest.approx(metrics.roc_auc_score(is_case, risks), abs=0.002)
    tenths = np.argsort(risks).reshape(10, 500)
    found = [point[:2] for point in calibration_points(two_classes(is_case), risks)]
    assert np.allclose(found, np.column_stack([risks[tenths].mean(axis=1), is_case[tenths].mean(axis=1)]))
    assert [risk for risk, *_ in calibration_points(two_classes(is_case), risks.round())] == [0, 1]


def test_a_cut_chooses_the_positive_class_or_the_best_of_the_rest():
    probabilities = np.array([[0.5, 0.3, 0.2], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]])
    assert decide(probabilities).tolist() == [0, 1, 2]
    assert decide(probabilities, Cut(2, 0.2)).tolist() == [2, 1, 2]
    assert decide(probabilities, Cut(2, 0.9)).tolist() == [0, 1, 1]


def test_three_classes_match_scikit_learn():
    random = np.random.default_rng(0)
    y = random.choice(3, 300, p=[0.6, 0.3, 0.1])
    predictions = noisy_probabilities(random, y, 3, 1)
    probabilities, labels = predictions.outputs, predictions.outputs.argmax(axis=1)
    found = validation.measure(Outcomes.of(Classes(("a", "b", "c")), y, positive=2), predictions)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, labels))
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(y, probabilities, multi_class="ovr", average="weighted")
    )
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    assert found["brier"] == pytest.approx(
        sum(metrics.brier_score_loss(y == k, probabilities[:, k]) for k in range(3))
    )
    assert found["confusion"] == metrics.confusion_matrix(y, labels).tolist()
    for name in ("precision", "recall", "average_precision"):
        truth, guess = (np.eye(3)[y], probabilities) if name == "average_precision" else (y, labels)
        expected = getattr(metrics, f"{name}_score")(truth, guess, average=None)
        assert [getattr(one, name) for one in found["by_class"]] == pytest.approx(expected)
    assert found["calibration"] == measure(y == 2, probabilities[:, 2])["calibration"]


def test_differences_cover_equal_models_and_tell_unequal_ones_apart():
    random, y = np.random.default_rng(1), np.arange(200) % 2
    outcomes = Outcomes.of(Classes(("a", "b")), y)
    pairs = [
        validation.compare(outcomes, *(noisy_probabilities(random, y, 2, 1) for _ in "ab"))
        for _ in range(300)
    ]
    for key in pairs[0]:
        assert 0.91 < np.mean([pair[key].low <= 0 <= pair[key].high for pair in pairs]) < 0.99
    better = validation.compare(
        outcomes, noisy_probabilities(random, y, 2, 2), noisy_probabilities(random, y, 2, 0)
    )
    assert (
        min(better["accuracy_difference"].low, better["auc_difference"].low, -better["brier_difference"].high)
        > 0
    )


def test_a_quantity_matches_statsmodels():
    random = np.random.default_rng(0)
    values = random.uniform(10, 50, 200)
    y = 5 + 0.8 * values * random.normal(1, 0.1, 200)
    found = validation.measure(Outcomes.of(Quantity(), y), Predictions(values[:, None]))
    calibration = found["calibration"]
    assert ends(calibration.intercept) == pytest.approx(last(sm.OLS(y - values, np.ones(200)).fit()))
    robust = sm.OLS(y, sm.add_constant(values)).fit(cov_type="HC1", use_t=True)
    assert ends(calibration.slope) == pytest.approx(last(robust), abs=2e-4)
    assert calibration.observed_expected.estimate == pytest.approx(y.mean() / values.mean())
    assert found["rmse_interval"].low < found["rmse"] < found["rmse_interval"].high

    one_row = validation.measure(Outcomes.of(Quantity(), np.array([-1.0])), Predictions(np.ones((1, 1))))
    assert [one_row["r2"], one_row["rmse_interval"], *vars(one_row["calibration"]).values()] == [None] * 5
