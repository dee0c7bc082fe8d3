"""Each loop that predicts from trees, against the more general one that would otherwise do its work."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.run import Result, Run, faster, timed
from core.numerics.arrays import Floats
from core.predictors.parts import Part, Trees
from core.trees.grow import grow_forest
from core.trees.nodes import ABSENT
from core.trees.sweep import prepare_sweep
from core.trees.walk import sum_leaf_values

_TREES, _ROWS = 100, 10_000


def against_the_general_loop(run: Run) -> Iterator[Result]:
    x = run.weather.rows.sample(run.size(_ROWS), 1).x
    for training_rows in (600, 4000, 15_000):
        rows = run.weather.rows.sample(run.size(training_rows), 0)
        nodes, values = grow_forest(rows, 0, _TREES, leaf_rows=3)
        trees = f"{_TREES} trees of {len(values) // (2 * _TREES):,} splits"
        walk, general = (partial(sum_leaf_values, nodes, values, widths=w) for w in (None, np.empty(0)))
        if sweep := prepare_sweep(nodes, values):
            yield _compare(f"Sweeping {len(x):,} rows down {trees}", sweep, "walking", walk, x)
        yield _compare(f"Walking 16 rows down {trees}", walk, "the general loop", general, x[:16])

        lacking = Trees(nodes._replace(feature=np.where(nodes.feature == 0, ABSENT, nodes.feature)), values)
        if lacking.undivided:
            general = partial(sum_leaf_values, lacking.nodes, values, widths=np.empty(0))
            work = f"{len(x):,} rows that lack a feature, down the unfolded form of {trees}"
            yield _compare(work, lacking, "the general loop", general, x)


def _compare(work: str, ours: Part, name: str, theirs: Part, x: Floats) -> Result:
    repeats = 5 if len(x) > 100 else 99
    return faster(work, timed(partial(ours, x), repeats)[0], name, timed(partial(theirs, x), repeats)[0])
