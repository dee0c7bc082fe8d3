"""Each mechanism of `auto` at work, on made-up data."""

from dataclasses import replace

import numpy as np
import pytest

from core.evaluation.metrics import auc_terms
from core.methods.auto.selection import SHORTLIST
from core.storage import dump_model, load_model
from tests.core.builders import (
    accuracy,
    diagonal,
    draw,
    fit,
    inverted,
    numbers,
    probabilities,
    source,
)

TEST = draw(1500, 999)


def auc(trained, rows=TEST):
    return auc_terms(rows.y, probabilities(trained, rows))[0]


def weights(trained):
    return {use.name: use.weight for use in trained.sources}


def good_sources(count=3, **options):
    return [source(f"good-{j}", draw(300, 100 + j, noise=0.1), **options) for j in range(count)]


@pytest.mark.parametrize("withheld", [True, False])
@pytest.mark.parametrize("bad", [draw(300, 7, inverted), draw(300, 7, noise=1.0)], ids=["inverted", "noise"])
def test_a_bad_source_is_ignored(bad, withheld):
    task, good = draw(40, 1), good_sources(withheld=withheld)
    trained = fit("auto", task, [*good, source("bad", bad, withheld=withheld)])
    assert weights(trained).get("bad", 0) < 0.03
    assert auc(trained) > auc(fit("auto", task, good)) - 0.005


def test_when_every_source_is_wrong_the_task_speaks_for_itself():
    task = draw(60, 2)
    wrong = [
        source(f"wrong-{j}", draw(300, j, lambda x: diagonal(x[:, [2, 2]])), withheld=True) for j in range(3)
    ]
    trained = fit("auto", task, wrong)
    assert trained.target_weight > 0.7
    assert auc(trained) > auc(fit("auto", task, [])) - 0.01


def test_a_shifted_class_balance_is_corrected():
    def mostly_a(x):
        return np.where(x[:, 0] + x[:, 1] > 1.3, "b", "a")

    test, sources = draw(1500, 998, mostly_a), good_sources(withheld=True)
    trained = fit("auto", draw(40, 3, mostly_a), sources)
    mixed = fit("stdt", draw(40, 3, mostly_a), sources)
    assert probabilities(mixed, test)[:, 1].mean() > 0.45
    assert probabilities(trained, test)[:, 1].mean() == pytest.approx(test.y.mean(), abs=0.07)
    assert accuracy(trained, test) > accuracy(mixed, test) + 0.15


def test_labels_of_one_class_do_not_silence_the_other():
    rows = draw(60, 3)
    only_a = numbers(rows.x[rows.y == 0], ["a"] * int((rows.y == 0).sum()))
    trained = fit("auto", only_a, good_sources(withheld=True))
    assert accuracy(trained, TEST) > 0.85
    assert trained.target_weight == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_very_rare_class_is_still_learned(seed):
    def rare(x):
        return np.where(x[:, 0] > 3, "b", "a")

    trained = fit("auto", draw(4000, 11, rare, width=1), [], seed=seed)
    assert auc(trained, numbers([[0.0], [2.0], [3.6], [4.0]], "aabb")) == 1
    assert probabilities(trained, numbers([[4.0]], "b"))[0, 1] > 0.1


def test_one_row_of_a_rare_class_gives_no_figures():
    task = numbers(draw(20, 1).x, ["a"] * 19 + ["b"])
    evidence = fit("auto", task, good_sources(1, withheld=True), evaluate=True).evidence
    assert (evidence.verdict, evidence.model) == ("unclear", None)


def test_good_sources_are_trusted_over_a_few_noisy_rows():
    sources = good_sources(4, withheld=True, learner="forest")
    average = auc_terms(TEST.y, np.mean([s.model.predict(TEST.x) for s in sources], axis=0))[0]
    models = [fit("auto", draw(15, seed, noise=0.2), sources) for seed in range(5)]
    assert np.mean([auc(trained) for trained in models]) > average - 0.005
    assert np.median([trained.target_weight for trained in models]) < 0.15


def test_the_residual_learns_what_the_sources_miss():
    def with_an_island(x):
        return np.where((x[:, 0] + x[:, 1] > 0) | (np.hypot(x[:, 0] + 1, x[:, 1] + 1) < 0.9), "b", "a")

    task, test = draw(150, 4, with_an_island, width=2), draw(1500, 997, with_an_island, width=2)
    sources = [source(f"s{j}", draw(300, j, width=2), withheld=True) for j in range(3)]
    assert auc(fit("auto", task, sources), test) > auc(fit("stdt", task, sources), test) + 0.05


def test_the_additive_reading_adds_up_evidence_that_a_tree_keeps_on_separate_paths():
    def words(count, seed):
        rng = np.random.default_rng(seed)
        labels = rng.integers(2, size=count)
        rates = np.where((np.arange(40) % 2 == labels[:, None]), 0.2, 0.05)
        return numbers(1.0 * (rng.random((count, 40)) < rates), labels)

    sources, test = [source("s", words(600, 0), withheld=True)], words(1500, 1)
    task = words(10, 2)
    assert auc(fit("auto", task, sources), test) > auc(fit("stdt", task, sources), test) + 0.05


def test_a_copy_of_a_source_does_not_count_twice():
    task, sources = draw(30, 5), good_sources()
    copies = [replace(sources[0], name="a-copy", rows=None), replace(sources[1], name="z-copy")]
    trained = fit("auto", task, sources + copies)
    assert {(s.name, s.reason) for s in trained.skipped} == {
        ("a-copy", "it repeats good-0@1"),
        ("z-copy", "it repeats good-1@1"),
    }
    assert dump_model(trained.model) == dump_model(fit("auto", task, sources).model)


def test_rows_trees_and_forests_work_together_and_the_lineage_says_whose_rows_were_used():
    sources = [
        source("forest", draw(300, 1), withheld=True, learner="forest"),
        source("rows", draw(300, 2)),
        source("tree", draw(300, 3), withheld=True),
    ]
    trained = fit("auto", draw(20, 6), sources, evaluate=True)
    assert {use.name: use.uses_rows for use in trained.sources} == {
        "forest": False,
        "rows": True,
        "tree": False,
    }
    assert min(weights(trained).values()) > 0.1
    assert sum(weights(trained).values()) + trained.target_weight == pytest.approx(1)
    assert auc(trained) > 0.99
    reopened = replace(trained, model=load_model(dump_model(trained.model)))
    assert np.array_equal(probabilities(reopened, TEST), probabilities(trained, TEST))


def test_a_large_registry_is_shortlisted():
    sources = [source(f"s{j:03}", draw(60, j), withheld=True) for j in range(3 * SHORTLIST)]
    trained = fit("auto", draw(20, 500), sources)
    assert 3 <= len(trained.sources) <= SHORTLIST
    assert len(trained.sources) + len(trained.skipped) == len(sources)
    assert auc(trained) > 0.98


def test_thousands_of_labels_count():
    def stripes(x):
        return np.where(np.sin(12 * x[:, 0]) > 0, "b", "a")

    task, test, sources = draw(2000, 8, stripes), draw(1000, 9, stripes), good_sources(1, withheld=True)
    few = task.take(slice(500))
    assert accuracy(fit("auto", task, sources), test) > accuracy(fit("auto", few, sources), test) + 0.05
