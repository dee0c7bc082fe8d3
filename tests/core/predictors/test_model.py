from dataclasses import replace

import numpy as np
import pytest

from core.methods.table import METHODS
from core.predictors import model as model_module
from tests.core.builders import draw, fit, source


@pytest.mark.parametrize("method", METHODS)
def test_any_batch_of_rows(method, monkeypatch):
    model, x = fit(method, draw(20, 0), [source("s", draw(60, 1))]).model, draw(50, 2).x
    whole, model = model.predict(x), replace(model)  # A copy forgets its size of chunk.
    monkeypatch.setattr(model_module, "_CELLS_PER_CHUNK", 21)
    np.testing.assert_allclose(model.predict(np.asfortranarray(x)), whole, atol=1e-12)
    assert model.predict(x[:0]).shape == (0, 2)
