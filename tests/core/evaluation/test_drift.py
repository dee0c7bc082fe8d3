import numpy as np
import pytest
from scipy.stats import fisher_exact

from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Quantity
from core.evaluation.drift import count_columns, find_drift
from core.sources.overlap import fingerprints, known_rows
from tests.core.builders import table


def site(random, count, repeats=1):
    """Smooth, skewed with gaps, mostly zero, a few categories, and many."""
    columns, features = [], []
    for repeat in range(repeats):
        columns += [
            random.normal(size=count),
            np.where(random.random(count) < 0.2, np.nan, random.lognormal(size=count)),
            random.poisson(0.2, count),
            random.integers(3, size=count),
            random.integers(40, size=count),
        ]
        features += [Feature(f"{name}{repeat}", "number") for name in "abc"]
        features += [Feature(f"{name}{repeat}", "category", tuple(range(40))) for name in "de"]
    return Rows(tuple(features), Quantity(), np.column_stack(columns), np.zeros(count))


def changes(task, batch):
    task = task.trimmed()
    found = find_drift(task.features, count_columns(task), batch.under(task.features).x)
    return {feature.name: feature.change for feature in found if feature.drifted}


@pytest.mark.parametrize(("rows", "batch", "repeats"), [(15, 1000, 1), (100, 30, 1), (40, 100, 8)])
def test_false_alarms_are_rare(rows, batch, repeats):
    random = np.random.default_rng(0)
    alarms = [bool(changes(site(random, rows, repeats), site(random, batch, repeats))) for _ in range(100)]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize(
    ("column", "edit", "change"),
    [
        (0, lambda x: x + 1.5, "higher"),
        (1, lambda x: x / 10, "lower"),
        (1, lambda x: x * np.nan, "more gaps"),
        (2, lambda x: x + 1, "higher"),
        (3, lambda x: x * 0, "other categories"),
        (3, lambda x: x + 10, "other categories"),
    ],
)
def test_the_column_that_changed_is_named(column, edit, change):
    random = np.random.default_rng(1)
    task, batch = site(random, 40), site(random, 100)
    batch.x[:, column] = edit(batch.x[:, column])
    assert changes(task, batch) == {task.features[column].name: change}


def test_the_p_value_is_fishers_times_the_number_of_questions():
    def flags(ones, zeros):
        x = np.repeat([1.0, 0.0], [ones, zeros])[:, None]
        return Rows((Feature("flag", "category", (0, 1)),), Quantity(), x, x[:, 0])

    task = flags(6, 14)
    (found,) = find_drift(task.features, count_columns(task), flags(40, 10).x)
    # Whether it is empty, whether it is unseen, and for each category whether it is or is not that.
    assert found.p_value == pytest.approx(6 * fisher_exact([[40, 10], [6, 14]], "greater").pvalue)
    assert found.distance == pytest.approx(0.5)


def test_the_counts_hold_no_value_but_the_ends_and_no_row():
    random = np.random.default_rng(2)
    task = site(random, 23)
    counts = count_columns(task)
    assert set(counts.marks[0]) & set(task.x[:, 0]) == {task.x[:, 0].min(), task.x[:, 0].max()}
    shuffled = count_columns(Rows(task.features, task.target, random.permuted(task.x, axis=0), task.y))
    np.testing.assert_equal(vars(shuffled), vars(counts))


def test_training_rows_are_known_again_but_not_by_chance():
    rows = site(np.random.default_rng(3), 300)
    assert known_rows(fingerprints(rows.take(slice(30))), rows.take(slice(28, None))).sum() == 2
    coarse = rows.under(rows.features[2:4])
    assert known_rows(fingerprints(coarse.take(slice(100))), coarse.take(slice(100, None))).sum() == 0


@pytest.mark.parametrize("copies", [40, 8])
def test_copies_among_the_training_rows_do_not_hide_them(copies):
    rows = site(np.random.default_rng(3), 300)
    assert known_rows(fingerprints(rows.take(np.r_[:40, :copies])), rows).sum() == 40


def test_fingerprints_are_those_that_earlier_releases_stored():
    rows = table("ab", u=[0.1, -0.0], v=[None, 2])
    assert fingerprints(rows).tolist() == [1081395179542329909, 8561209033976588083]
