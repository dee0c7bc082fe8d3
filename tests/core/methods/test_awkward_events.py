"""Times to an event that are few, one-sided or oddly scaled still give a risk."""

from dataclasses import replace

import numpy as np
import pytest

from core.data.follow_up import signed_times
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Events
from core.methods.table import METHODS, train
from core.numerics.progress import quietly
from core.sources.alignment import align
from core.sources.fitting import fit_source
from core.sources.source import Source


def patients(count, seed=0, effect=0.8, width=3, unit=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, width))
    event, end = random.exponential(np.exp(-effect * x[:, 0])), random.uniform(0.2, 3, count)
    features = tuple(Feature(f"x{column}", "number") for column in range(width))
    return Rows(features, Events(horizon=unit), x, signed_times(unit * np.minimum(event, end), event <= end))


def source_of(rows, name="source"):
    return Source(name, 1, fit_source(rows), rows)


def risks(method, task, sources, x):
    return train(method, task, sources, METHODS[method].params(), quietly).model.predict(x)[:, 1]


TASK, SOURCE, NEW = patients(24), source_of(patients(400, 1)), patients(200, 2).x
AWKWARD = {
    "one row": TASK.take(slice(1)),
    "no event": replace(TASK, y=-abs(TASK.y)),
    "no censoring": replace(TASK, y=abs(TASK.y)),
    "all at time zero": replace(TASK, y=signed_times(np.zeros(24), TASK.y > 0)),
    "all at the horizon": replace(TASK, y=np.sign(TASK.y)),
    "constant features": replace(TASK, x=np.ones((24, 3))),
    "one group": replace(TASK, groups=np.zeros(24, int)),
}


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
@pytest.mark.parametrize("case", AWKWARD)
def test_a_risk_is_given_and_keeps_the_sources_order(case, method):
    found = risks(method, AWKWARD[case], [replace(SOURCE, same_unit=("x0", "x1", "x2", "time"))], NEW)
    assert ((found >= 0) & (found <= 1)).all()
    assert found[NEW[:, 0] > 0.5].mean() >= found[NEW[:, 0] < -0.5].mean()


@pytest.mark.parametrize("unit", [1e-6, 86_400e3])
def test_the_unit_of_time_changes_nothing(unit):
    sources = [source_of(patients(400, 1, unit=unit))]
    expected = risks("auto", TASK, [SOURCE], NEW)
    np.testing.assert_allclose(risks("auto", patients(24, unit=unit), sources, NEW), expected, atol=0.02)


def test_a_source_whose_unit_of_time_is_in_doubt_gives_only_its_hazard_ratios():
    """Weeks for months is too small a change to be sure of, and too large to ignore."""
    truth, misses = -np.expm1(-np.exp(0.8 * NEW[:, 0])), []
    for unit in (4.35, 1 / 4.35):
        source = source_of(patients(400, 1, unit=unit))
        for seed in range(3, 11):
            aligned = align(task := patients(40, seed), [source])[0]
            if aligned and [one.code for one in aligned[0].notices] == ["source_without_baseline"]:
                assert "no times in the task's unit" in align(task, [source], need_rows=True)[1][0].reason
                misses.append((risks("stdt", task, [source], NEW) - truth).mean())
    assert len(misses) >= 4
    assert np.abs(misses).mean() < 0.08


def test_a_useless_source_gives_way_to_the_tasks_labels():
    useless = patients(400, 1)
    useless = source_of(replace(useless, x=useless.x[:, ::-1].copy()))
    truth = -np.expm1(-np.exp(0.8 * NEW[:, 0]))
    assert np.abs(risks("auto", patients(200, 3), [useless], NEW) - truth).mean() < 0.07
