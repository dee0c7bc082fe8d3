"""Array types, and the ways to run a loop over arrays quickly: compiled, and in parallel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from core.numerics.code_cache import CodeCache
from core.numerics.threads import chunks, spread

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])

ROWS_PER_CHUNK = 2048  # What a model computes from this many rows stays in a core's cache.


def compiled(function: Function, **options: bool) -> Function:
    """Compile on first use, keep the machine code on disk, and release the GIL while it runs.

    Keep the function to scalar code. Sorting, or assigning to a slice, takes a second or two to compile.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = CodeCache(function)  # `cache=True` sets this to numba's own class.
    return cast(Function, dispatcher)


def vectorised(function: Function) -> Function:
    """Like `compiled`, but free to reorder sums. The arguments must contain no NaN or infinity."""
    return compiled(function, fastmath=True)


def without_allocation(function: Function) -> Function:
    """Like `compiled`, for a loop that makes no array. It can pass arrays on without counting references.

    numba does not document this option. It makes the comparison of rows five to nine times as fast.
    """
    return compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """Compile a small step into each loop that calls it, where a call would cost more than the work."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def map_rows(function: Callable[[Floats], Floats], x: Floats, size: int = ROWS_PER_CHUNK) -> Floats:
    """Return `function(x)`, computed in parallel on chunks of rows."""
    if len(x) <= size:
        return function(x)
    return np.concatenate(spread(function, (x[rows] for rows in chunks(len(x), size))))
