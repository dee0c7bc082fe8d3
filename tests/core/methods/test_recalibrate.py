from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, softmax
from statsmodels.discrete.conditional_models import ConditionalLogit

from tests.core.builders import amounts, draw, fit, numbers, source, three_bands

FORESTS = [source(f"s{j}", draw(200, j, noise=0.5), withheld=True, learner="forest") for j in range(2)]
AMOUNTS = [source("s", amounts(300, 0), withheld=True, learner="forest")]


def averaged(sources, x):
    return np.mean([item.model.predict(x) for item in sources], axis=0)


def shifted_site(count, seed=5):
    """The site's log-odds are −1 + 1.6 times the sources'."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    log_odds = logit(averaged(FORESTS, x)[:, 1])
    return numbers(x, np.where(rng.random(count) < expit(1.6 * log_odds - 1), "b", "a")), log_odds


def line(trained):
    return trained.params["intercept"], trained.params["slope"]


def test_many_labels_give_the_logistic_regression_and_the_model_is_its_formula():
    task, log_odds = shifted_site(5000)
    trained = fit("recalibrate", task, FORESTS)
    intercept, slope = line(trained)
    assert (intercept, slope) == pytest.approx(
        sm.Logit(task.y, sm.add_constant(log_odds)).fit().params, abs=0.02
    )
    assert trained.model.predict(task.x)[:, 1] == pytest.approx(expit(intercept + slope * log_odds))
    assert ([use.weight for use in trained.sources], trained.target_weight) == ([0.5, 0.5], 0)


def test_a_fixed_slope_updates_only_the_intercept():
    task, log_odds = shifted_site(2000)
    reference = sm.GLM(task.y, np.ones(len(task)), sm.families.Binomial(), offset=log_odds).fit()
    assert line(fit("recalibrate", task, FORESTS, slope=1)) == pytest.approx((*reference.params, 1), abs=0.01)


def test_the_intercept_is_that_of_the_positive_class():
    task = shifted_site(200)[0]
    intercept, slope = line(fit("recalibrate", task, FORESTS))
    assert line(fit("recalibrate", replace(task, positive="a"), FORESTS)) == pytest.approx(
        (-intercept, slope)
    )


def test_few_labels_are_pulled_toward_no_change():
    sites = [shifted_site(40, seed) for seed in range(10, 16)]
    ours = [fit("recalibrate", task, FORESTS).params["slope"] for task, _ in sites]
    free = [sm.Logit(task.y, sm.add_constant(log_odds)).fit().params[1] for task, log_odds in sites]
    assert 1 < np.mean(ours) < np.mean(free)
    assert np.std(ours) < np.std(free)


def test_copies_of_rows_add_no_confidence():
    task = shifted_site(25)[0]
    once, thrice = (fit("recalibrate", task.take(np.tile(np.arange(25), n)), FORESTS) for n in (1, 3))
    assert line(thrice) == pytest.approx(line(once), abs=1e-4)


def test_no_label_changes_nothing():
    task = draw(20, 5)
    trained = fit("recalibrate", replace(task, y=task.target.unlabelled(20)), FORESTS)
    assert line(trained) == (0, 1)
    assert trained.model.predict(task.x) == pytest.approx(averaged(FORESTS, task.x))


def test_more_classes_give_the_conditional_logit():
    sources = [source("s", draw(300, 0, three_bands, noise=0.6), withheld=True, learner="forest")]
    task = draw(1500, 1, three_bands, noise=0.4, shift=0.3)
    logs = np.log(averaged(sources, task.x))
    design = np.column_stack([np.tile(np.eye(3)[:, 1:], (len(task), 1)), logs.ravel()])
    rows = np.repeat(np.arange(len(task)), 3)
    *offsets, free_slope = ConditionalLogit(np.eye(3)[task.y].ravel(), design, groups=rows).fit().params
    trained = fit("recalibrate", task, sources)
    intercepts, slope = line(trained)
    assert (*np.subtract(intercepts[1:], intercepts[0]), slope) == pytest.approx(
        (*offsets, free_slope), abs=0.03
    )
    assert trained.model.predict(task.x) == pytest.approx(softmax(intercepts + slope * logs, axis=1))


@pytest.mark.parametrize(("times", "plus"), [(1.5, 2), (1000, 5e4), (1e-3, 0)])
def test_a_quantity_gives_least_squares_in_any_unit_with_intervals_that_hold(times, plus):
    task, test = (replace(rows, y=rows.y * times + plus) for rows in (amounts(600, 1), amounts(2000, 2)))
    trained = fit("recalibrate", task, AMOUNTS)
    reference = sm.OLS(task.y, sm.add_constant(averaged(AMOUNTS, task.x))).fit()
    assert line(trained) == pytest.approx(reference.params, abs=0.01 * times)
    low, high = trained.model.intervals(trained.model.predict(test.x)[:, 0], 0.9).T
    assert np.mean((low <= test.y) & (test.y <= high)) == pytest.approx(0.9, abs=0.03)
