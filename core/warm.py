"""Compile loops ahead of the first request that needs them, or load them from the cache on disk.

Any other loop is compiled on first use.
"""

import gc
from collections.abc import Iterable

import numpy as np

from core.data.encoding import fit_encoder
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes
from core.methods.table import METHODS, train
from core.numerics.progress import quietly
from core.sources.fitting import fit_source
from core.sources.source import Source

_FEATURES = tuple(Feature(name, "number") for name in "uvw")


def warm_serving() -> None:
    """Start numba, which takes much longer than loading any one loop afterwards."""
    fit_encoder(_FEATURES, np.eye(3), standardize=True)(np.eye(3))


def warm_training(methods: Iterable[str] = METHODS) -> None:
    """Train small models from a source with rows and one without, and predict many rows with them."""
    x = np.random.default_rng(0).normal(size=(300, 3))
    rows = Rows(_FEATURES, Classes((0, 1)), x, (x[:, 0] > 0).astype(np.int32))
    shared, withheld = rows.take(np.arange(20, 80)), rows.take(np.arange(80, 140))
    sources = [Source("rows", 1, fit_source(shared), shared), Source("tree", 1, fit_source(withheld))]
    gc.freeze()  # Compiling sets off many collections, which need not visit all that was imported.
    for method in methods:
        train(method, rows.take(np.arange(8)), sources, METHODS[method].params(), quietly).model.predict(x)
