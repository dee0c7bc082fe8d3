"""The tests of a source that read the task's labels, and its performance on them."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score, root_mean_squared_error

from core.data.target import Classes
from core.errors import InputError
from core.methods.stdt.scoring import score
from core.methods.table import METHODS, check
from core.sources.alignment import align
from core.sources.performance import main_figure
from core.sources.screening import screen
from core.sources.source import SourceRequest
from tests.core.builders import amounts, diagonal, draw, fit, inverted, numbers, source, table, three_bands

TASK = draw(40, 0)
GOOD, BAD = source("good", draw(200, 1)), source("bad", draw(200, 2, inverted))


def screened(task, sources, request=None, **options):
    request = request or SourceRequest()
    return screen(task, align(task, sources, request)[0], request, **options)


def only(task, one, **options):
    (found,), _ = screened(task, [one], **options)
    return found


def with_classes(rows, *classes):
    return replace(rows, target=Classes(classes))


@pytest.mark.parametrize("learner", ["tree", "forest"])
def test_performance_is_scikit_learns(learner):
    task, one = draw(60, 0, noise=0.3), source("s", draw(200, 1, noise=0.3), learner=learner)
    found, risks = only(task, one).performance, one.model.predict(task.x)[:, 1]
    assert (found.auc, found.brier) == pytest.approx(
        (roc_auc_score(task.y, risks), brier_score_loss(task.y, risks))
    )

    task, one = draw(60, 0, three_bands, noise=0.3), source("s", draw(200, 1, three_bands), learner=learner)
    found, predictions = only(task, one).performance, one.model.predict(task.x)
    assert found.auc == pytest.approx(
        roc_auc_score(task.y, predictions, multi_class="ovr", average="weighted")
    )
    assert found.brier == pytest.approx(((predictions - np.eye(3)[task.y]) ** 2).sum(axis=1).mean())

    task, one = amounts(60, 0), source("s", amounts(200, 1), learner=learner)
    expected = root_mean_squared_error(task.y, one.model.predict(task.x))
    assert only(task, one).performance.rmse == pytest.approx(expected)


def test_labels_of_one_class_give_a_brier_score_and_no_auc():
    task = numbers(TASK.x, ["b"] * len(TASK))
    found = only(task, GOOD).performance
    assert (found.auc, found.brier) == (None, pytest.approx((GOOD.model.predict(task.x)[:, 0] ** 2).mean()))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_skips_an_inverted_source(method):
    trained = fit(method, TASK, [BAD, GOOD])
    assert [use.name for use in trained.sources] == ["good"]
    assert [(one.name, "`label_map`" in one.reason) for one in trained.skipped] == [("bad", True)]
    with pytest.raises(InputError, match=r"bad@1 .*`label_map`"):
        check(method, TASK, [BAD], METHODS[method].params(), SourceRequest(requires_source=True))


def test_an_inverted_source_counts_in_the_mean_and_gets_no_weight():
    ranking = score(TASK, [BAD, GOOD], theta=1, basis="path")
    good, bad = ranking.sources
    assert (good.weight, bad.weight, bad.similarity > 0) == (1, 0, True)
    assert ranking.rule.mean == pytest.approx((good.similarity + bad.similarity) / 2)
    assert fit("stdt", TASK, [BAD, GOOD], theta=1, basis="path").rule == ranking.rule


@pytest.mark.parametrize("classes", ["bac", "acb", "bca"])
def test_any_exchange_among_three_classes_is_found(classes):
    rows = with_classes(draw(300, 1, three_bands), *classes)
    assert "`label_map`" in only(draw(45, 0, three_bands), source("s", rows)).contradiction


@pytest.mark.parametrize(
    ("rule", "theirs", "ours", "is_misnamed"),
    [
        (diagonal, (1, 2), (0, 1), True),
        (diagonal, ("healthy", "ill"), ("well", "ill"), True),
        (three_bands, "abd", "abc", True),
        (three_bands, "abc", "abc", False),
    ],
)
def test_a_class_that_has_another_name(rule, theirs, ours, is_misnamed):
    one = source("s", with_classes(draw(200, 1, rule), *theirs))
    reason = only(with_classes(draw(40, 0, rule), *ours), one).contradiction
    assert "use `label_map` to pair them" in reason if is_misnamed else reason is None


def test_each_side_may_have_a_class_that_the_other_has_not_seen():
    rows, task = with_classes(draw(200, 1, three_bands), *"abd"), draw(60, 0, three_bands)
    task = task.take(task.y < 2)
    task = replace(task, y=np.where(task.x[:, 2] > 0.5, 2, task.y).astype(np.int32))
    assert (task.y == 2).sum() >= 5
    assert only(task, source("s", rows)).contradiction is None


@pytest.mark.parametrize("make", [draw, amounts])
@pytest.mark.parametrize("labels", [30, 400])
def test_sources_are_measured_together_as_they_are_alone(make, labels):
    task = make(labels, 0, noise=0.3)
    sources = [source(f"s{seed}", make(60, seed, noise=0.3, width=3 + seed % 2)) for seed in range(1, 7)]
    sources.append(source("t", make(20, 9), learner="forest"))
    for one in screened(task, sources)[0]:
        assert one.performance == only(task, one.source).performance
        predictions = one.predictor(task.x)[:, -1]
        expected = (roc_auc_score if task.classes else root_mean_squared_error)(task.y, predictions)
        assert main_figure(one.performance) == pytest.approx(expected, abs=1e-3)


def test_an_inverted_source_is_found_when_one_class_is_rare():
    def rare(x):
        return np.where(x[:, 0] + x[:, 1] > 1.4, "b", "a")

    one = source("s", with_classes(draw(300, 1, rare, noise=0.3), "b", "a"))
    found = [only(draw(40, seed, rare, noise=0.3), one).contradiction for seed in range(2, 42)]
    assert found.count(None) <= 3


def test_three_labels_contradict_nothing_and_useless_sources_seldom_seem_inverted():
    assert only(numbers([[-2, -2, 0], [2, 2, 0], [3, 3, 0]], "abb"), BAD).contradiction is None
    useless = [source(f"s{seed}", draw(60, seed, noise=1)) for seed in range(1, 151)]
    assert np.mean([bool(one.contradiction) for one in screened(draw(40, 0, noise=1), useless)[0]]) < 0.05


@pytest.mark.parametrize(
    ("times", "labels", "problem"),
    [(1, 15, None), (1.3, 15, None), (2.2, 15, "`units`"), (1e-3, 15, "`units`"), (24, 3, None)],
)
def test_a_quantity_in_another_unit_serves_only_a_method_that_rescales(times, labels, problem):
    task, rows = (amounts(count, count, lambda x: 10 + x[:, 0]) for count in (labels, 100))
    one = source("s", replace(rows, y=rows.y * times))
    reason = only(task, one).contradiction
    assert problem in reason if problem else reason is None
    assert only(task, one, rescales=True).contradiction is None


def test_a_quantity_that_runs_the_other_way_is_contradicted():
    one = source("s", amounts(100, 1, lambda x: -x[:, 0] - x[:, 1]))
    assert "fall where" in only(amounts(20, 0), one, rescales=True).contradiction


@pytest.mark.parametrize(
    ("classes", "label", "noise", "named", "is_used"),
    [
        ((0, 1), "cancer", 1, (), False),
        (("no", "yes"), "cancer", 1, (), False),
        ((0, 1), "cancer", 0, (), True),
        ((0, 1), "cancer", 1, ("s",), True),
        ((0, 1), "Default", 1, (), True),
        ((0, 1), None, 1, (), True),
        (("paid", "unpaid"), "cancer", 1, (), True),
    ],
)
def test_codes_under_another_label_must_prove_themselves(classes, label, noise, named, is_used):
    one = replace(source("s", with_classes(draw(200, 3, noise=noise), *classes)), label=label)
    kept, skipped = screened(with_classes(TASK, *classes), [one], SourceRequest("default", named=named))
    assert bool(kept) == is_used
    assert is_used or "name it in `sources`" in skipped[0].reason


@pytest.mark.parametrize(
    ("classes", "kept"),
    [
        (["ab", "01"], []),
        (["ab", "01", "ab"], [0, 2]),
        (["ab", "cd", "bc"], [0, 1, 2]),
        (["ab", "ab", "01", "01"], []),
        (["01", "12", "10"], [0, 2]),
    ],
)
def test_without_a_label_the_sources_must_agree_on_the_classes(classes, kept):
    sources = [source(str(place), with_classes(draw(50, place), *own)) for place, own in enumerate(classes)]
    task = numbers(TASK.x, [None] * len(TASK))
    found, skipped = screened(task, sources)
    assert [int(one.name) for one in found] == kept
    assert all("`label_map`" in one.reason for one in skipped)
    if not kept:
        with pytest.raises(InputError, match="nothing in common"):
            fit("auto", task, sources)


def test_a_refit_screens_on_its_own_rows():
    """Otherwise the held-out rows would have helped to choose the sources."""
    trained, relabelled = fit("stdt", TASK, [BAD, GOOD]), replace(TASK, y=1 - TASK.y)
    for rows, expected in ((TASK, GOOD), (relabelled, BAD)):
        assert trained.refit(rows).predict(TASK.x) == pytest.approx(expected.model.predict(TASK.x))
    alone = fit("stdt", TASK, [GOOD]).refit(relabelled).predict(TASK.x)
    assert alone == pytest.approx(np.tile(np.bincount(relabelled.y) / len(TASK), (len(TASK), 1)))


def test_a_model_has_one_warning_of_each_kind():
    x = np.arange(40.0)
    task = table("a" * 20 + "b" * 19 + "c", x=x + 0.5)
    sources = [
        source(f"s{n}", table("a" * (18 + n) + "b" * (22 - n), x=x, **{f"own{n}": x % 2})) for n in range(5)
    ]
    (warning,) = fit("stdt", task, sources).warnings
    assert (warning.code, warning.values["names"]) == ("source_unknown_classes", ["c"])
    assert sorted(warning.values["sources"]) == [one.name for one in sources]


def test_auto_is_not_left_without_its_only_source_by_chance():
    """A source of noise seems reversed on one task in fifty, and the request would then be refused."""
    rows, rng = draw(200, 1), np.random.default_rng(0)
    noise = source("noise", replace(rows, y=rng.permutation(rows.y)), learner="forest")
    tasks = [replace(TASK, y=rng.permutation(TASK.y)) for _ in range(300)]
    unlucky = [task for task in tasks if only(task, noise).contradiction]
    assert unlucky
    assert not any(only(task, noise, rescales=True).contradiction for task in unlucky)
    assert only(TASK, BAD, rescales=True).contradiction
