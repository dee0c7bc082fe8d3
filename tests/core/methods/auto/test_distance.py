"""How far a task lies from a source, by whatever the source shares."""

from dataclasses import replace

import numpy as np
import pytest

from core.methods.auto.distance import USUAL_DISTANCE, DistanceFromTask
from core.sources.alignment import align
from core.sources.linear import Factor, LinearScore
from core.sources.model import SourceModel
from core.sources.source import Source
from tests.core.builders import diagonal, draw, fit, source


def site(count, seed, shift):
    return draw(count, seed, lambda x: diagonal(x - shift), shift=shift)


def linear_source(rows, *, states_means=True):
    terms = [
        (Factor(j, missing=mean if states_means else None),) for j, mean in enumerate(rows.x.mean(axis=0))
    ]
    score = LinearScore(tuple(terms), np.array([[1.0], [1], [0.1]]), np.zeros(1), link="logistic")
    return Source("s", 1, SourceModel.of(rows.features, rows.target, score))


def distance(task, rows, shares):
    if shares == "rows":
        return DistanceFromTask(task).to_rows(rows)
    shared = linear_source(rows) if shares == "linear" else source("s", rows, withheld=True, learner=shares)
    return DistanceFromTask(task).to_model(align(task, [shared])[0][0])


@pytest.mark.parametrize("shares", ["rows", "tree", "forest", "linear"])
def test_it_is_about_zero_within_a_population_and_grows_with_the_shift(shares):
    same, near, far = (
        np.mean([distance(site(30, seed, 0), site(300, 50 + seed, shift), shares) for seed in range(8)])
        for shift in (0, 0.5, 1.5)
    )
    assert same == pytest.approx(0, abs=0.02)
    assert same + 0.05 < near < far - 0.05


def test_between_rows_it_is_the_share_of_the_variance_that_lies_between_the_means():
    task, rows = site(40, 0, 0), site(200, 1, 1)
    shares = [
        (a.mean() - b.mean()) ** 2 / np.mean((a - b.mean()) ** 2)
        for a, b in zip(task.x.T, rows.x.T, strict=True)
    ]
    assert DistanceFromTask(task).to_rows(rows) == pytest.approx(np.mean(shares) - 1 / 40 - 1 / 200)


def test_a_score_that_states_no_typical_value_is_at_the_usual_distance():
    task = site(30, 0, 0)
    (aligned,), _ = align(task, [linear_source(site(300, 1, 1), states_means=False)])
    assert DistanceFromTask(task).to_model(aligned) == USUAL_DISTANCE


def test_without_labels_the_nearer_source_counts_for_more():
    task = site(50, 0, 0)
    task = replace(task, y=task.target.unlabelled(50))
    sources = [source(name, site(300, 1, shift), withheld=True) for name, shift in (("far", 1), ("near", 0))]
    far, near = fit("auto", task, sources).sources
    assert near.weight > 1.2 * far.weight
