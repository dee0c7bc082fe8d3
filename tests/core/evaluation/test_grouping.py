from dataclasses import replace

import numpy as np
import pytest

from core.evaluation.folds import arrange, deal_folds
from tests.core.builders import amounts, draw, fit, numbers, source


def binary(count, width, seed):
    rng = np.random.default_rng(seed)
    return numbers(rng.integers(2, size=(count, width)), rng.integers(2, size=count))


def group_count(rows):
    return len(np.unique(arrange(rows)[0].groups))


def test_folds_keep_groups_whole_and_stay_stratified():
    visits = np.repeat(np.arange(20), 4)
    task = replace(numbers(np.arange(80.0)[:, None], visits % 2), groups=visits * 7)
    folds = deal_folds(task, 0)
    assert (folds.reshape(20, 4) == folds[::4, None]).all()
    assert np.bincount(folds, task.y).tolist() == [8] * 5


@pytest.mark.parametrize(
    "rows", [draw(60, 0, noise=1.0), amounts(60, 0), numbers(np.c_[:60], "ab" * 30), binary(60, 8, 0)]
)
@pytest.mark.parametrize("times", [2, 3])
def test_a_file_that_is_added_again_adds_no_group(rows, times):
    assert group_count(rows.take(np.tile(np.arange(60), times))) <= 60


def test_a_few_copies_of_rare_rows_are_grouped():
    assert group_count(draw(60, 0).take(np.r_[:60, 3, 3, 17])) == 60


@pytest.mark.parametrize(("count", "width"), [(20, 2), (60, 3), (200, 6), (60, 8)])
def test_rows_that_are_identical_by_chance_stay_apart(count, width):
    assert [group_count(binary(count, width, seed)) for seed in range(20)] == [count] * 20


def test_a_copy_joins_the_groups_that_it_is_in():
    rows = replace(draw(40, 0).take(np.r_[:40, 0]), groups=np.arange(41) // 4)
    assert group_count(rows) == 10


@pytest.mark.parametrize("seed", range(5))
def test_the_arrangement_does_not_depend_on_the_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    rows = replace(binary(50, 2, seed), groups=rng.integers(20, size=50))
    rows.x[::7, 0], rows.y[::9] = np.nan, -1
    shuffled = rows.take(rng.permutation(50))
    (ours, positions), (theirs, _) = arrange(rows), arrange(shuffled)
    for field in ("x", "y", "group_numbers"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
    np.testing.assert_array_equal(rows.x[positions], ours.x)


@pytest.mark.parametrize("method", ["auto", "stdt", "cdv"])
def test_rows_in_reverse_order_give_the_same_evidence(method):
    task, sources = draw(30, 0, noise=0.5), [source("s", draw(80, 1))]
    ours, theirs = (fit(method, rows, sources, evaluate=True) for rows in (task, task.take(np.s_[::-1])))
    assert ours.evidence == theirs.evidence
    assert ours.profile.held_out.y.tolist() == task.y.tolist()
    np.testing.assert_array_equal(
        ours.profile.held_out.predictions, theirs.profile.held_out.predictions[::-1]
    )


@pytest.mark.parametrize("method", ["auto", "cdv"])
def test_copies_and_visits_do_not_make_random_labels_predictable(method):
    copies = draw(50, 0, width=8, noise=1.0).take(np.tile(np.arange(50), 4))
    jitter = np.random.default_rng(0).normal(0, 0.02, copies.x.shape)
    visits = replace(copies, x=copies.x + jitter, groups=np.tile(np.arange(50), 4))
    for task in (copies, visits):
        assert 0.3 < fit(method, task, [], evaluate=True).evidence.model.auc < 0.7
