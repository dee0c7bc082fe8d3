import numpy as np
import pytest

from core.evaluation.folds import deal_folds
from core.methods.cdv.tuning import Setting, Tuner
from core.methods.params import CdvParams, CvmParams
from tests.core.builders import accuracy, draw, fit, source
from tests.core.methods.cdv.reference import decision_values


def stripes(x):
    return np.where(np.sin(6 * x[:, 0]) > 0, "a", "b")


@pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])
def test_a_width_that_is_clearly_wrong_is_left(method):
    task, rows, new = (draw(count, count, stripes, width=2) for count in (60, 300, 500))
    trained = fit(method, task, [source("s", rows)], C=1, coupling=5)
    assert trained.params["kernel_gamma"] > 1  # the default is 0.25
    assert (trained.params["C"], trained.params["coupling"]) == (1, 5)
    assert accuracy(trained, new) > 0.75


@pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])
def test_the_sources_sharpen_a_kernel_that_a_few_labels_cannot(method):
    task, rows, new = (draw(count, count, stripes, width=2) for count in (4, 400, 500))
    trained = fit(method, task, [source("s", rows)])
    assert trained.params["kernel_gamma"] > 1
    assert accuracy(trained, new) > 0.75
    assert fit(method, task, [source("s", rows)], kernel_gamma=0.25).params["kernel_gamma"] == 0.25


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_tuning_on_a_few_rows_costs_little_where_the_defaults_are_right(noise):
    sources, new = [source("s", draw(100, 100, noise=0.2))], draw(500, 101)
    tuned, fixed = (
        np.mean(
            [accuracy(fit("cdv", draw(15, seed, noise=noise), sources, **params), new) for seed in range(12)]
        )
        for params in ({}, {"C": 1, "coupling": 5, "kernel_gamma": 1 / 6})
    )
    assert tuned > fixed - 0.015


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_defaults_stay_without_evidence(noise):
    one_class = draw(15, 0, lambda x: np.full(len(x), "a"))
    params = fit("cdv", one_class, [source("s", draw(100, 100, noise=noise))]).params
    assert (params["C"], params["coupling"], params["kernel_gamma"]) == pytest.approx((1, 5, 1 / 6))


@pytest.mark.parametrize("kind", [CdvParams, CvmParams])
def test_the_margins_that_tuning_sees_are_held_out(kind):
    task, other = draw(15, 0, noise=0.5), source("s", draw(50, 1))
    setting = {"C": 1.0, "coupling": 2.0, "kernel_gamma": 1.0}
    params = kind(standardize=False, **setting)

    folds = deal_folds(task, 0)
    scores = Tuner(task, [other.rows], params).held_out_scores(task, folds, Setting(**setting))

    found = np.diff(scores)
    for fold in range(5):
        rest, held = task.take(folds != fold), folds == fold
        expected = decision_values(rest, [other], task.x[held], squared=kind is CvmParams, **setting)
        np.testing.assert_allclose(found[held], expected, atol=0.1)


def calibrate(y, margins):
    return Tuner(draw(10, 0), [], CdvParams()).calibrate(y, margins * [-0.5, 0.5])


@pytest.mark.parametrize("slope", [0.4, 4.0])
def test_calibration_finds_the_slope_of_many_rows(slope):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(3000, 1))
    truth = 1 / (1 + np.exp(-slope * margins[:, 0]))
    calibration = calibrate((rng.random(3000) < truth).astype(int), margins)
    np.testing.assert_allclose(calibration(margins)[:, 1], truth, atol=0.04)


def test_calibration_doubts_margins_that_are_wrong_but_does_not_reverse_them():
    margins = np.array([[-1.0], [1.0]] * 20)
    assert 0.5 < calibrate(np.array([1, 0] * 20), margins)(margins)[1, 1] < 0.56
