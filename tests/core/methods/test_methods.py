"""What every method owes its user."""

from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError
from core.evaluation import evidence
from core.evaluation.folds import arrange
from core.methods.table import METHODS, check, train
from core.sources.source import SourceRequest
from core.storage import dump_model
from tests.core.builders import (
    accuracy,
    diagonal,
    draw,
    fit,
    inverted,
    margins,
    numbers,
    probabilities,
    source,
    table,
)

EVERY_METHOD = pytest.mark.parametrize("method", METHODS)
WITH_WEIGHTS = pytest.mark.parametrize("method", ["auto", "stdt"])
TASK, NEW = draw(20, 0), draw(300, 99)
GOOD = [source(f"good{seed}", draw(100, seed, noise=0.1)) for seed in (1, 2, 3)]


def weights(trained):
    return {use.name: use.weight for use in trained.sources}


@EVERY_METHOD
def test_it_learns_and_accounts_for_its_weight_and_progress(method):
    reports = []
    trained = train(method, TASK, GOOD, METHODS[method].params(), lambda done, stage: reports.append(done))
    assert accuracy(trained, NEW) > 0.85
    assert trained.target_weight + sum(weights(trained).values()) == pytest.approx(1)
    assert trained.evidence.rows == 20
    assert [0, *reports, 1] == sorted([0, *reports, 1])
    assert len(reports) > 1


@EVERY_METHOD
def test_a_row_alone_equals_the_row_in_a_batch(method):
    trained = fit(method, TASK, GOOD)
    alone = [probabilities(trained, NEW.take([row]))[0] for row in range(9)]
    np.testing.assert_allclose(alone, probabilities(trained, NEW)[:9], atol=1e-12)


@EVERY_METHOD
@pytest.mark.parametrize("seed", range(3))
def test_a_class_that_only_one_row_of_the_task_has(method, seed):
    trained = fit(method, numbers(draw(5, seed).x, "aabbc"), GOOD[:2], seed=seed, evaluate=True)
    assert trained.model.classes == ("a", "b", "c")
    assert probabilities(trained, NEW).shape == (300, 3)
    assert trained.evidence.verdict == "unclear"


@EVERY_METHOD
@pytest.mark.parametrize("labels", ["ab", "bbbbbb", [None] * 6], ids=["two rows", "one class", "no label"])
def test_a_site_that_has_hardly_begun(method, labels):
    task = numbers(np.linspace([-1] * 3 if "a" in labels else [0.1] * 3, [1] * 3, len(labels)), labels)
    if method == "stdt" and not task.classes:
        with pytest.raises(InputError, match="labelled row"):
            fit(method, task, GOOD)
        return
    trained = fit(method, task, GOOD, evaluate=True)
    assert (trained.model.classes, trained.evidence.verdict) == (("a", "b"), "unclear")
    assert accuracy(trained, NEW) > 0.7


@pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])
def test_a_billion_added_to_a_column(method):
    def run(shift):
        task, rows, new = (numbers(r.x + np.array([shift, 0, 0]), r.y) for r in (TASK, GOOD[0].rows, NEW))
        return margins(fit(method, task, [source("s", rows)], standardize=False), new)

    np.testing.assert_allclose(run(1e9), run(0), atol=0.005)


def test_withholding_rows_changes_no_weight():
    twins = [GOOD[0], replace(GOOD[0], name="withheld", rows=None)]
    assert weights(fit("stdt", TASK, twins)) == {"good1": 0.5, "withheld": 0.5}


@pytest.fixture(scope="module")
def unrelated():
    """Random labels, some with a class of their own; other columns; and other classes."""
    kinds = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(40, 3))
        kinds += [
            source("", numbers(x, rng.choice(["a", "b"], 40))),
            source("", numbers(x, rng.choice(["a", "b", f"class {seed}"], 40))),
            source("", table(diagonal(x), other=x[:, 0])),
            source("", numbers(x, rng.choice(["yes", "no"], 40))),
        ]
    return [replace(item, name=f"an unrelated {index}") for index, item in enumerate(kinds * 25)]


@pytest.mark.parametrize("method", ["auto", "stdt", "cdv", "cdv-cvm"])
def test_good_sources_among_500_unrelated_ones(method, unrelated):
    # The SVMs choose among their sources only when they are given a θ.
    params = {"theta": 0.2} if METHODS[method].default_needs.source_rows else {}
    trained = fit(method, draw(40, 0), [*unrelated, *GOOD], **params)
    if method in ("auto", "stdt"):
        found = weights(trained)
        assert set(sorted(found, key=found.get)[-3:]) == {item.name for item in GOOD}
    assert {item.name for item in GOOD} <= set(weights(trained))
    assert trained.model.classes == ("a", "b")


@EVERY_METHOD
def test_random_labels_are_predicted_at_chance(method):
    found = [fit(method, draw(40, seed, noise=1.0), GOOD[:1], evaluate=True).evidence for seed in range(4)]
    assert np.mean([item.model.accuracy for item in found]) == pytest.approx(0.5, abs=0.12)


def test_auto_is_not_harmed_by_inverted_labels():
    bad = source("bad", draw(100, 4, inverted))
    assert accuracy(fit("auto", TASK, [*GOOD, bad]), NEW) > accuracy(fit("auto", TASK, GOOD), NEW) - 0.03
    assert accuracy(fit("auto", TASK, [bad]), NEW) > accuracy(fit("auto", TASK, []), NEW) - 0.05


@WITH_WEIGHTS
@pytest.mark.parametrize("withheld", [False, True])
def test_noise_weighs_less_than_sources_that_are_right_on_half_the_space(method, withheld):
    def site(name, seed, right_on):
        rows = draw(300, seed)
        guesses = np.random.default_rng(seed).choice(["a", "b"], 300)
        labels = np.where(right_on * rows.x[:, 2] > 0, diagonal(rows.x), guesses)
        return source(name, numbers(rows.x, labels), withheld=withheld)

    found = weights(fit(method, draw(60, 0), [site("up", 1, 1), site("down", 2, -1), site("noise", 3, 0)]))
    assert found.get("noise", 0) < min(found["up"], found["down"])


@EVERY_METHOD
def test_the_order_of_the_sources_does_not_matter(method):
    first, second = (fit(method, TASK, sources) for sources in (GOOD, GOOD[::-1]))
    assert dump_model(first.model) == dump_model(second.model)
    assert first.sources == second.sources


@pytest.mark.parametrize(("method", "params"), [*((name, {}) for name in METHODS), ("cdv", {"theta": 0})])
def test_a_folds_predictions_do_not_depend_on_its_labels(method, params, monkeypatch):
    folds, predictions, held_out = np.arange(20) % 5, [], evidence.cross_predict

    def recording(*arguments):
        predictions.append(held_out(*arguments))
        return predictions[-1]

    monkeypatch.setattr(evidence, "deal_folds", lambda *_: folds)
    monkeypatch.setattr(evidence, "cross_predict", recording)
    given = replace(arrange(TASK)[0], groups=None)  # in the order in which the folds are dealt
    flipped = replace(given, y=np.where(folds == 4, 1 - given.y, given.y))
    # A choice of sources that saw every label would favour the near copy of its own task. An exact copy would
    # be recognised, and left out.
    near = given.x[np.arange(100) % 20] + np.random.default_rng(0).normal(0, 0.01, (100, given.x.shape[1]))
    copies = [
        source(name, replace(rows.take(np.arange(100) % 20), x=near))
        for name, rows in [("p", given), ("q", flipped)]
    ]
    for task in (given, flipped):
        fit(method, task, [GOOD[0], *copies], evaluate=True, **params)

    model, alone, model_after, alone_after = predictions
    for before, after in [(model, model_after), (alone, alone_after)]:
        np.testing.assert_array_equal(before[folds == 4], after[folds == 4])
        assert not np.array_equal(before, after)


@EVERY_METHOD
def test_named_sources_are_not_silently_dropped(method):
    stranger = source("stranger", table("ab" * 5, other=range(10)))
    with pytest.raises(InputError, match="stranger@1"):
        check(method, TASK, [stranger], METHODS[method].params(), SourceRequest(requires_source=True))


@pytest.mark.parametrize(
    ("method", "params"),
    [("cdv", {}), ("cdv", {"kernel": "linear"}), ("cdv-cvm", {}), ("cdv-cvm", {"kernel": "linear"})],
)
def test_a_source_gains_no_weight_by_being_hard_to_fit(method, params):
    found = weights(fit(method, TASK, [*GOOD, source("noise", draw(300, 4, noise=1.0))], **params))
    assert found.pop("noise") <= min(found.values())
