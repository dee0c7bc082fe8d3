"""Scores, `stdt` and `auto` for a quantity, on made-up data."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError
from core.methods.stdt.scoring import score
from core.predictors.intervals import Intervals
from core.predictors.scores import Curve
from core.sources.fitting import fit_target
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.sources.source import Source
from core.storage import dump_model, load_model
from tests.core.builders import amounts, draw, fit, model_of, source

TEST = amounts(1000, 99)
GOOD = [source(f"good-{j}", amounts(300, j), withheld=True, learner="forest") for j in range(3)]


def error(trained, test=TEST):
    return np.sqrt(np.mean((trained.model.predict(test.x)[:, 0] - test.y) ** 2))


def moved(rows, times=1.0, plus=0.0):
    return replace(rows, y=rows.y * times + plus)


def line(name, slope):
    terms = ((Factor(0),), (Factor(1),))
    score = LinearScore(terms, np.full((2, 1), slope), np.zeros(1))
    return Source(name, 1, SourceModel.of(TEST.features, TEST.target, score))


@pytest.mark.parametrize("basis", ["path", "constituent"])
def test_similarity_is_one_for_an_equal_model_and_low_for_an_inverted_or_useless_one(basis):
    task, other = amounts(100, 10), amounts(300, 11)
    equal = Source("equal", 1, model_of(task, fit_target(task)), task)
    shuffled = replace(other, y=np.random.default_rng(0).permutation(other.y))
    sources = [equal, source("good", other), source("inverted", moved(other, -1)), source("noise", shuffled)]
    found = {item.name: item.similarity for item in score(task, sources, basis=basis).sources}
    assert found["equal"] == pytest.approx(1)
    assert found["good"] > 1.5 * max(found["inverted"], found["noise"])


def test_a_model_without_trees_is_compared_at_spread_points():
    found = score(amounts(100, 10), [line("right", 1.0), line("flat", 1e-9), line("inverted", -1.0)]).sources
    assert [item.name for item in found] == ["right", "flat", "inverted"]


def test_stdt_is_the_weighted_mean_of_its_sources():
    trained, by_name = fit("stdt", amounts(30, 10), GOOD), {item.name: item for item in GOOD}
    expected = sum(use.weight * by_name[use.name].model.predict(TEST.x) for use in trained.sources)
    assert trained.model.predict(TEST.x) == pytest.approx(expected)


@pytest.mark.parametrize(("times", "plus"), [(1, 0), (1, 1e6), (1000, 0), (1e-9, 5e-8), (1e20, 0)])
def test_auto_copes_with_any_level_and_scale(times, plus):
    trained = fit("auto", moved(amounts(15, 10), times, plus), GOOD)
    assert error(trained, moved(TEST, times, plus)) / times < 0.5


def test_a_source_in_another_unit_does_not_drown_the_rest():
    loud = source("loud", moved(amounts(300, 5), 1000), withheld=True, learner="forest")
    assert error(fit("auto", amounts(15, 10), [*GOOD, loud])) < 0.5


@pytest.mark.parametrize("outlier", [8, -100, 1e6])
def test_one_outlier_among_15_rows_costs_little(outlier):
    task = amounts(15, 10)
    spoiled = replace(task, y=np.append(outlier, task.y[1:]))
    assert error(fit("auto", spoiled, GOOD)) < 1.3 * error(fit("auto", task, GOOD))


def test_a_wild_label_spoils_no_draw_and_no_interval():
    for seed in range(10, 30):
        task = amounts(15, seed)
        clean, spoiled = (
            fit("auto", replace(task, y=np.append(y, task.y[1:])), GOOD) for y in (task.y[0], 9999)
        )
        assert error(spoiled) < 2 * error(clean)
        widths = [np.diff(each.model.intervals(np.zeros(1), 0.9)).item() for each in (spoiled, clean)]
        assert widths[0] < 5 * widths[1]


def test_useless_sources_do_no_harm():
    useless = [source(f"s{j}", amounts(300, j, lambda x: 3 * x[:, 2]), withheld=True) for j in range(3)]
    task = amounts(30, 10)
    assert error(fit("auto", task, useless)) < 1.1 * error(fit("auto", task, []))


@pytest.mark.parametrize("labels", [0, 1, 2, 3])
def test_hardly_any_label(labels):
    task = amounts(20, 10)
    trained = fit(
        "auto", replace(task, y=np.where(np.arange(20) < labels, task.y, np.nan)), GOOD, evaluate=True
    )
    assert error(trained) < 0.7
    assert "needs 9 held-out labels" in trained.model.intervals.shortfall(0.9)
    assert np.isnan(trained.model.intervals(np.zeros(1), 0.9)).all()


@pytest.mark.parametrize("value", [0.0, 7.0])
@pytest.mark.parametrize("method", ["auto", "stdt"])
def test_labels_that_are_all_equal(method, value):
    trained = fit(method, replace(amounts(12, 10), y=np.full(12, value)), GOOD, evaluate=True)
    assert np.isfinite(trained.model.intervals(trained.model.predict(TEST.x)[:, 0], 0.9)).all()


@pytest.mark.parametrize("method", ["auto", "stdt"])
def test_intervals_hold_at_their_level_and_widen_with_a_skewed_label(method):
    def skewed(count, seed):
        rows = amounts(count, seed)
        return replace(rows, y=np.exp(rows.y / 2))

    sources, test, covered = (
        [source("s", skewed(400, 0), withheld=True, learner="forest")],
        skewed(1000, 1),
        [],
    )
    growths = []
    for seed in range(2, 14):
        model = load_model(dump_model(fit(method, skewed(40, seed), sources).model))
        values = model.predict(test.x)[:, 0]
        ends = [model.intervals(values, level).T for level in (0.5, 0.9)]
        covered.append([((low <= test.y) & (test.y <= high)).mean() for low, high in ends])
        narrow, wide = np.diff(model.intervals(np.array([0.5, 3.0]), 0.9)).ravel()
        growths.append(wide / narrow)
    assert np.mean(covered, axis=0) == pytest.approx([0.5, 0.9], abs=0.05)
    assert np.median(growths) > 2


def test_a_level_needs_enough_errors():
    intervals = Intervals(np.arange(1.0, 10), Curve(np.zeros(1), np.ones(1)))
    assert (intervals.shortfall(0.9), intervals(np.zeros(1), 0.9).tolist()) == (None, [[-9, 9]])
    assert "needs 99" in intervals.shortfall(0.99)
    assert np.isnan(intervals(np.zeros(1), 0.99)).all()


@pytest.mark.parametrize("method", ["auto", "stdt"])
def test_a_count_is_never_negative_unless_a_source_is(method):
    def counts(count, seed):
        rows = amounts(count, seed)
        return replace(rows, y=np.random.default_rng(seed).poisson(np.exp(rows.y / 2 - 1)).astype(float))

    def lowest(sources):
        model = load_model(dump_model(fit(method, counts(40, 1), sources).model))
        values = model.predict(3 * TEST.x)[:, 0]
        return min(values.min(), model.intervals(values, 0.9).min())

    assert lowest([source("counts", counts(300, 2))]) == 0
    assert lowest([source("changes", moved(counts(300, 2), plus=-0.1))]) < 0


def test_rows_and_evidence():
    def crossed(count, seed):  # which 30 rows cannot learn alone
        return amounts(count, seed, lambda x: x[:, 0] + x[:, 1] + 3 * np.sign(x[:, 0] * x[:, 2]))

    trained = fit(
        "auto", crossed(30, 10), [source("rows", crossed(600, 1)), line("line", 1.0)], evaluate=True
    )
    assert trained.evidence.verdict == "helped"
    assert error(trained, test := crossed(1000, 99)) < 0.7 * error(fit("auto", crossed(30, 10), []), test)
    assert len(trained.profile.held_out.rows) == 30


def test_the_svms_and_sources_of_classes_are_refused_with_the_reason():
    with pytest.raises(InputError, match="Use one of auto, recalibrate, stdt"):
        fit("cdv", amounts(15, 10), [])
    (skipped,) = fit("auto", amounts(15, 10), [*GOOD, source("classes", draw(50, 0))]).skipped
    assert skipped.reason.startswith("it predicts classes, and the task's target is a quantity")


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
def test_a_log_link_does_not_blow_up_far_from_the_tasks_rows(method):
    score = LinearScore(((Factor(0),),), np.ones((1, 1)), np.zeros(1), link="exp")
    poisson = Source("poisson", 1, SourceModel.of(TEST.features, TEST.target, score))
    task = amounts(40, 1)
    task = replace(task, y=np.exp(task.x[:, 0]))
    model = fit(method, task, [poisson]).model
    assert model.predict(task.x)[:, 0] == pytest.approx(task.y, abs=0.1 * task.y.max())
    assert task.y.max() < model.predict(np.full_like(task.x[:1], 50))[0, 0] < 15 * task.y.max()
