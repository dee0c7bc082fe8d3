"""After warming, a new process trains and predicts without compiling or loading any other loop."""

import subprocess
import sys

import pytest

PROGRAM = """
import gc
from numba.core.registry import CPUDispatcher
from core import warm
from tests.core.builders import draw, fit, source

def loops():
    gc.unfreeze()
    found = [one for one in gc.get_objects() if type(one) is CPUDispatcher and one.__module__[:5] == "core."]
    return {(one.__name__, signature) for one in found for signature in one.signatures}

warm.warm_serving()
assert loops()
warm.warm_training()
ready = loops()
sources = [source("rows", draw(80, 1)), source("tree", draw(80, 2), withheld=True)]
for method in warm.METHODS:
    model = fit(method, draw(20, 0), sources).model
    for rows in (1, 1000):
        model.predict(draw(rows, 3).x)
assert loops() == ready, loops() - ready
"""


@pytest.mark.slow
def test_training_and_predicting_need_no_loop_that_warming_left_out():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
