"""Each loop that predicts from trees, against the more general one that would otherwise do its work."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.run import Result, Run, faster, timed
from core.trees.grow import grow_forest
from core.trees.sweep import prepare_sweep
from core.trees.walk import sum_leaf_values

_TREES, _ROWS, _REPEATS = 100, 10_000, 5


def against_the_general_loop(run: Run) -> Iterator[Result]:
    x = run.weather.rows.sample(run.size(_ROWS), 1).x
    for training_rows in (600, 4000, 15_000):
        nodes, values = grow_forest(
            run.weather.rows.sample(run.size(training_rows), 0), 0, _TREES, leaf_rows=3
        )
        trees = f"{_TREES} trees of {len(values) // (2 * _TREES):,} splits"
        walk, divide = (partial(sum_leaf_values, nodes, values, widths=w) for w in (None, np.empty(0)))
        if sweep := prepare_sweep(nodes, values):
            ours, theirs = (
                timed(partial(sweep.__call__, x), _REPEATS)[0],
                timed(partial(walk, x), _REPEATS)[0],
            )
            yield faster(f"Sweeping {len(x):,} rows down {trees}", ours, "walking", theirs)
        ours, theirs = (timed(partial(loop, x[:16]), 99)[0] for loop in (walk, divide))
        yield faster(f"Walking 16 rows down {trees}", ours, "the general loop", theirs)
