"""Sources that have seen the task's labelled rows."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from core.evaluation.memorisation import MemorisationProbe
from core.evaluation.outcomes import Outcomes
from core.methods.params import AutoParams
from core.methods.screened import ScreenedSources
from core.methods.stdt.scoring import score
from core.methods.table import METHODS
from core.sources.fitting import fit_estimator
from core.sources.source import DEFAULT_REQUEST, Source
from tests.core.builders import amounts, draw, fit, numbers, source

POOLED, TEST = draw(300, 0, width=6, noise=0.7), draw(1000, 1, width=6, noise=0.7)
TASK = POOLED.take(slice(50))


def vendor(rows, name="vendor"):
    """Only the model of a forest that fits every row."""
    kind = RandomForestClassifier if rows.classes else RandomForestRegressor
    return Source(name, 1, fit_estimator(rows, kind(30, random_state=0)))


def codes(trained):
    return [warning.code for warning in trained.warnings]


def categories(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(3, size=(count, 10))
    return numbers(x, x[:, 0] + x[:, 1] + 2 * rng.normal(size=count) > 2)


@pytest.mark.parametrize("rows", [POOLED, amounts(300, 0, noise=1.0), categories(300, 0)])
def test_the_probe_tells_training_rows_from_new_ones(rows):
    model = vendor(rows.take(slice(150))).model
    seen, new = (MemorisationProbe(rows.take(part)) for part in (slice(60), slice(150, 210)))
    assert (seen.is_memorised_by(model.predict), new.is_memorised_by(model.predict)) == (True, False)


@pytest.mark.parametrize("rule", [lambda x: x[:, 0] > 0, lambda x: x[:, 0] + x[:, 1] > 0])
def test_a_model_that_is_simply_right_is_seldom_accused(rule):
    model = vendor(draw(1000, 0, rule)).model
    probes = [MemorisationProbe(draw(80, seed, rule)) for seed in range(1, 41)]
    assert np.mean([probe.is_memorised_by(model.predict) for probe in probes]) <= 0.05


@pytest.mark.parametrize("rows", [POOLED, amounts(300, 0, noise=1.0)])
def test_a_regression_on_just_these_rows_is_recognised(rows):
    fitted = (LogisticRegression() if rows.classes else Ridge()).fit(rows.x[:60], rows.y[:60])
    predict = fitted.predict_proba if rows.classes else lambda x: fitted.predict(x)[:, None]
    probes = [MemorisationProbe(rows.take(slice(first, first + 60))) for first in range(0, 300, 60)]
    assert [probe.is_regression_on(predict, rows.filled) for probe in probes] == [True] + [False] * 4


def test_auto_uses_a_leaking_source_but_gives_it_no_credit():
    trained, alone = (fit("auto", TASK, sources, evaluate=True) for sources in ([vendor(POOLED)], []))
    evidence = trained.evidence
    assert (evidence.verdict, evidence.seen_by, codes(trained)) == (
        "unclear",
        ["vendor"],
        ["leaking_sources"],
    )
    assert (evidence.model, evidence.sources_alone) == (alone.evidence.model, None)
    assert [(use.name, use.weight > 0, use.performance) for use in trained.sources] == [
        ("vendor", True, None)
    ]
    log_loss = Outcomes.of(TEST.target, TEST.y).log_loss
    ours, theirs = (log_loss(each.model.predict(TEST.x)) for each in (trained, alone))
    assert ours < theirs + 0.01


def test_the_intervals_of_a_quantity_still_hold():
    pooled, test = amounts(300, 0, noise=1.0), amounts(1000, 1, noise=1.0)
    model = fit("auto", pooled.take(slice(100)), [vendor(pooled)]).model
    low, high = model.intervals(model.predict(test.x)[:, 0], 0.9).T
    assert 0.85 < np.mean((low <= test.y) & (test.y <= high)) < 0.97


@pytest.mark.parametrize("method", ["stdt", "recalibrate"])
@pytest.mark.parametrize("pooled", [POOLED, amounts(300, 0, noise=1.0)])
def test_a_method_with_only_a_leaking_source_changes_and_claims_nothing(method, pooled):
    leaking = vendor(pooled)
    trained = fit(method, pooled.take(slice(50)), [leaking], evaluate=True)
    assert trained.model.predict(pooled.x) == pytest.approx(leaking.model.predict(pooled.x), abs=1e-3)
    assert (trained.evidence.verdict, trained.evidence.model, trained.hold_out()) == ("unclear", None, None)
    assert pooled.classes or not trained.model.intervals.can_estimate(0.5)


@pytest.mark.parametrize("method", ["stdt", "recalibrate"])
def test_such_a_method_prefers_an_honest_source(method):
    honest = vendor(POOLED.take(slice(50, None)), "honest")
    trained, alone = (fit(method, TASK, each, evaluate=True) for each in ([honest, vendor(POOLED)], [honest]))
    assert ([item.name for item in trained.skipped], trained.evidence.model) == (
        ["vendor"],
        alone.evidence.model,
    )


@pytest.mark.parametrize("method", METHODS)
def test_shared_rows_are_used_without_the_tasks(method):
    trained, honest = (
        fit(method, TASK, [source("s", rows)], evaluate=True)
        for rows in (POOLED, POOLED.take(slice(50, None)))
    )
    assert (trained.evidence, codes(trained)) == (honest.evidence, ["task_rows_left_out"])


def test_a_source_is_scored_without_the_tasks_rows():
    shared, honest = (
        score(TASK, [source("s", r)]).sources[0] for r in (POOLED, POOLED.take(slice(50, None)))
    )
    assert (shared.similarity, shared.source.performance) == (honest.similarity, honest.source.performance)
    assert (shared.rows_left_out, honest.rows_left_out) == (50, 0)


def test_a_source_with_the_same_settings_is_not_left_with_only_those_that_it_labels_otherwise():
    x = np.arange(100.0)[:, None]  # as in a designed experiment
    task = numbers(x, x[:, 0] > 50)
    model = fit("stdt", task, [source("s", numbers(x, x[:, 0] > 40))]).model
    assert np.mean(model.predict(x).argmax(axis=1) == task.y) == 0.9


@pytest.mark.parametrize(
    ("method", "sharing"),
    [
        ("cdv", {}),
        ("auto", {}),
        ("auto", {"withheld": True}),
        ("auto", {"withheld": True, "learner": "forest"}),
    ],
)
def test_a_source_from_the_same_file_is_skipped(method, sharing):
    task = draw(60, 3, width=6, noise=1.0)
    trained = fit(method, task, [source("copy", task, **sharing)], evaluate=True)
    assert (trained.sources, [item.name for item in trained.skipped]) == ([], ["copy"])
    assert (trained.evidence.verdict, trained.evidence.model.auc < 0.7) == ("unclear", True)


def test_rows_that_a_source_has_by_chance_are_kept():
    rng = np.random.default_rng(0)
    task, rows = (
        numbers(x := rng.integers(2, size=(n, 3)), x[:, 0] ^ (rng.random(n) < 0.2)) for n in (40, 200)
    )
    trained = fit("auto", task, [source("s", rows)], evaluate=True)
    assert (codes(trained), trained.evidence.seen_by) == ([], [])


@pytest.mark.parametrize(
    "rows",
    [TASK.take(np.r_[:50, :50]), TASK.take(np.r_[:50, :47, :9]), replace(TASK, x=TASK.x.round(12))],
    ids=["added twice", "oversampled", "saved again"],
)
def test_a_source_from_a_copy_of_the_file_is_skipped(rows):
    assert [item.name for item in fit("auto", TASK, [source("copy", rows)]).skipped] == ["copy"]


def test_copies_of_the_tasks_rows_do_not_contradict_a_source():
    sources = [source("s", amounts(200, 0), withheld=True)]
    for seed in range(1, 9):
        task = amounts(20, seed)
        task = replace(task, y=np.random.default_rng(seed).permutation(task.y))
        once, often = (
            ScreenedSources(METHODS["auto"], AutoParams(), rows, sources, DEFAULT_REQUEST)
            for rows in (task, task.take(np.tile(np.arange(20), 5)))
        )
        assert often.skipped == once.skipped
