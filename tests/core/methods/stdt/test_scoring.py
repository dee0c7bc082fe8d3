from dataclasses import replace

import numpy as np
import pytest

from core.errors import InputError
from core.methods.stdt.scoring import apply_rule, score
from core.sources.alignment import align
from core.sources.source import Source
from tests.core.builders import draw, fit, inverted, probabilities, random_forest, random_rows, source, table
from tests.core.tree_reference import predict, records

TASK = draw(40, 0)
GOOD, BAD = source("good", draw(200, 1)), source("bad", draw(200, 2, inverted))
WITHHELD = source("withheld", draw(200, 3), withheld=True)


@pytest.mark.parametrize(
    ("similarities", "theta", "top", "decision", "margin", "weights"),
    [
        ([0.9, 0.3, 0.3], 0.2, 10, "single", 0.4, [1, 0, 0]),
        ([0.5, 0.3, 0.2], 0.2, 10, "multi", 1 / 6, [0.5, 0.3, 0.2]),
        ([0.75, 0.25], 0.25, 10, "multi", 0.25, [0.75, 0.25]),  # the margin must exceed θ
        ([0.1, 0.1, 0.1], 0, 10, "multi", 0, [1 / 3] * 3),
        ([0.0, 0.0], 0.2, 10, "multi", 0, [0.5, 0.5]),
        ([0.0], 1, 10, "single", 0, [1]),
        ([0.6, 0.4, 0, 0], 0.2, 2, "multi", 0.1, [0.6, 0.4, 0, 0]),
        ([0.6, 0.4, 0, 0], 0.2, 4, "single", 0.35, [1, 0, 0, 0]),
    ],
)
def test_the_theta_rule(similarities, theta, top, decision, margin, weights):
    rule, found = apply_rule(similarities, theta, top)
    assert (rule.decision, rule.theta) == (decision, theta)
    assert (rule.margin, rule.mean) == pytest.approx((margin, similarities[0] - margin))
    assert found == pytest.approx(weights)


@pytest.mark.parametrize(
    ("similarities", "top", "barred", "margin", "weights"),
    [
        ([0.6, 0.5, 0.4], 10, {2}, 0.1, [6 / 11, 5 / 11, 0]),
        ([0.6, 0.5, 0.0], 10, {2}, 0.7 / 3, [1, 0, 0]),
        ([0.9, 0.3, 0.3], 10, {0}, 0.4, [0, 1, 0]),
        ([0.5, 0.4, 0.3], 2, {0, 1}, 0.05, [0, 0, 1]),
        ([0.5], 10, {0}, 0, [0]),
    ],
)
def test_a_barred_source_counts_in_the_mean_and_gets_no_weight(similarities, top, barred, margin, weights):
    rule, found = apply_rule(similarities, 0.2, top, barred)
    assert rule.margin == pytest.approx(margin)
    assert found == pytest.approx(weights)


@pytest.mark.parametrize(
    ("basis", "sources", "expected"),
    [
        ("auto", [GOOD, BAD], {"good": "constituent", "bad": "constituent"}),
        ("auto", [GOOD, WITHHELD], {"good": "path", "withheld": "path"}),
        ("path", [GOOD], {"good": "path"}),
        ("mixed", [GOOD, WITHHELD], {"good": "constituent", "withheld": "path"}),
        ("constituent", [GOOD, WITHHELD], {"good": "constituent"}),
    ],
)
def test_bases(basis, sources, expected):
    ranking = score(TASK, sources, basis=basis)
    assert {item.name: item.basis for item in ranking.sources} == expected
    assert len(ranking.skipped) == len(sources) - len(expected)
    for item in ranking.sources:
        assert item.similarity == getattr(item, f"{item.basis}_similarity")
        assert (item.constituent_similarity is None) == (item.name == "withheld")


def test_a_withheld_source_that_is_skipped_does_not_set_the_basis():
    stranger = source("stranger", table("ab" * 5, other=range(10)), withheld=True)
    assert score(TASK, [GOOD, stranger]).sources[0].basis == "constituent"


def test_ties_go_to_the_first_name():
    ranking = score(TASK, [replace(GOOD, name="z"), BAD, replace(GOOD, name="m")], theta=0)
    assert [(item.name, item.weight) for item in ranking.sources] == [("m", 1), ("z", 0), ("bad", 0)]


def test_no_source_changes_the_score_of_another():
    wide = source("wide", draw(200, 4, shift=3.0))
    together = {item.name: item for item in score(TASK, [GOOD, wide], theta=1).sources}
    (alone,) = score(TASK, [GOOD]).sources
    assert replace(together["good"], weight=1.0, source=alone.source) == alone


def test_inverted_labels_are_the_same_population_under_another_rule():
    good, bad = score(TASK, [BAD, GOOD]).sources
    assert bad.name == "bad"
    assert bad.similarity < good.similarity / 2
    assert bad.region_similarity > 0.7


@pytest.mark.parametrize(
    ("task", "sources", "message"),
    [
        (table([None], x0=[1]), [GOOD], "needs a labelled row"),
        (TASK, [], "no source"),
        (table("ab", other=[1, 2]), [GOOD], r"good@1 \(shares no feature"),
    ],
)
def test_what_cannot_be_scored(task, sources, message):
    with pytest.raises(InputError, match=message):
        score(task, sources)


@pytest.mark.parametrize("seed", range(20))
def test_the_model_is_the_weighted_mean_of_the_sources_leaves(seed):
    rng = np.random.default_rng(seed)
    task, sources = random_rows(rng, 30), {}
    while len(sources) < 3:
        candidate = Source(f"s{len(sources)}", 1, random_forest(rng, random_rows(rng, 30)))
        sources |= {
            item.name: item.source for item in align(task, [candidate])[0] if not item.alignment.mismatched
        }

    trained = fit("stdt", task, list(sources.values()), theta=1)

    model = trained.model
    rows = task.under(model.features, model.target)
    for column, feature in zip(rows.x.T, model.features, strict=True):
        if feature.categories:  # also those that only a source knows
            column[:10] = rng.integers(len(feature.categories), size=10)
    expected = np.zeros((len(rows), len(model.classes)))
    for use in trained.sources:
        forest = sources[use.name].model
        columns = [model.classes.index(label) for label in forest.classes]
        expected[:, columns] += use.weight * np.array([predict(forest, record) for record in records(rows)])
    np.testing.assert_allclose(probabilities(trained, rows), expected, atol=1e-12)
    np.testing.assert_allclose(expected.sum(axis=1), 1)


def test_sources_spread_over_threads_score_as_they_do_alone():
    sources = [source(f"site-{seed}", draw(30, seed, noise=0.2)) for seed in range(1, 70)]
    together = {item.name: item.similarity for item in score(TASK, sources).sources}
    assert together == {one.name: score(TASK, [one]).sources[0].similarity for one in sources}
