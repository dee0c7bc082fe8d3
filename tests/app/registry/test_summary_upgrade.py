"""The migration that summarises a first release's task has its own code, which must match the product's."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import safetensors.numpy

from app.registry.task_summary import dump_summary, summarise
from core.predictors.model import Model
from core.predictors.parts import Linear
from core.storage import dump_model, dump_rows
from tests.core.builders import random_rows

MIGRATION = import_module("migrations.versions.0003_complete_records")


@pytest.mark.parametrize("count", [1, 4, 12, 80])
def test_the_summary_is_the_one_that_training_stores(count):
    random = np.random.default_rng(count)
    rows = random_rows(random, count)
    rows = replace(rows, y=np.where(np.arange(count) % 3 == 1, -1, rows.y))
    for trained_on in (rows, random_rows(random, 5)):  # The task may have been replaced since.
        model = Model(trained_on.features, trained_on.target, Linear(np.zeros((1, 1)), np.zeros(1)))
        found = MIGRATION._summarise(dump_rows(rows), dump_model(model))
        expected = dump_summary(summarise(rows, model))
        np.testing.assert_equal(safetensors.numpy.load(found), safetensors.numpy.load(expected))
