"""`auto` uses all that is shared, and keeps none of the rows."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from core.evaluation.metrics import auc_terms
from core.predictors.parts import Trees, within
from core.storage import dump_model
from tests.core.builders import amounts, draw, fit, probabilities, source


def checkers(x):
    return np.where(x[:, 0] * x[:, 1] > 0, "b", "a")


def auc(trained, rows):
    return auc_terms(rows.y, probabilities(trained, rows))[0]


@pytest.mark.parametrize("labels", [1, 15, 41])
@pytest.mark.parametrize("make", [draw, amounts])
def test_no_value_of_any_row_is_in_the_model_and_every_leaf_has_several_rows(make, labels):
    task, shared = make(labels, 1), make(101, 2)
    model = fit("auto", task, [source("rows", shared)]).model
    stored = np.concatenate([array.ravel() for array in safetensors.numpy.load(dump_model(model)).values()])
    values = np.concatenate([task.x.ravel(), shared.x.ravel(), [] if task.classes else shared.y])
    assert not np.isin(values, stored).any()
    assert not model.contains_rows
    for part in within(model.predictor):
        if isinstance(part, Trees):
            assert np.delete(part.nodes.cover, part.nodes.roots).min(initial=2) >= 2


def test_a_few_attached_rows_do_not_replace_a_strong_model():
    rows, task, test = draw(2000, 1, checkers), draw(15, 2, checkers), draw(1000, 3, checkers)
    alone = source("model", rows, withheld=True, learner="forest")
    with_rows = fit("auto", task, [replace(alone, rows=rows.take(slice(40)))])
    assert with_rows.sources[0].uses_rows
    assert auc(with_rows, test) > max(auc(fit("auto", task, [alone]), test) - 0.002, 0.97)


def test_the_rows_of_many_small_sources_are_all_pooled():
    sources = [source(f"s{j:02}", draw(15, j, checkers)) for j in range(60)]
    task, test = draw(15, 100, checkers), draw(1000, 101, checkers)
    trained = fit("auto", task, sources)
    assert all("the other way round" in skipped.reason for skipped in trained.skipped)
    assert len(trained.sources) > 55
    assert auc(trained, test) > auc(fit("auto", task, sources[:16]), test) + 0.01


def test_sources_of_shuffled_labels_do_little_harm():
    noise = [source(f"s{j}", draw(200, j, noise=1.0), withheld=True, learner="forest") for j in range(5)]
    test, tasks = draw(500, 9), [draw(20, seed, noise=0.2) for seed in range(10, 16)]
    changes = [auc(fit("auto", task, noise), test) - auc(fit("auto", task, []), test) for task in tasks]
    assert np.mean(changes) > -0.015
