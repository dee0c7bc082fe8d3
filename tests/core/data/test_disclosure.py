from dataclasses import replace

import numpy as np
import pytest

from core.data.schema import Feature
from core.evaluation.drift import count_columns
from core.storage import dump_model
from tests.core.builders import amounts, draw, fit, source


@pytest.mark.parametrize("make", [draw, amounts])
@pytest.mark.parametrize("count", [1, 2])
def test_a_model_of_one_or_two_rows_does_not_hold_them(make, count):
    task = make(count, 1)
    ends = zip(task.features, task.x.min(axis=0).tolist(), task.x.max(axis=0).tolist(), strict=True)
    task = replace(task, features=tuple(Feature(f.name, "number", (), low, high) for f, low, high in ends))
    trained = fit("auto", task, [source("s", make(100, 0), withheld=True)])
    stored = dump_model(trained.model)
    for cell in task.x.ravel():
        assert cell.tobytes() not in stored
        assert str(cell)[:8].encode() not in stored
    assert np.isnan(trained.profile.baseline).all()
    assert np.isnan(count_columns(task).marks).all()
    for feature, column in zip(trained.model.features, task.x.T, strict=True):
        assert feature.min < column.min() <= column.max() < feature.max
