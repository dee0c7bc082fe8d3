"""Small requests of one kind that arrive in one turn of the event loop share one prediction.

None waits for others to arrive. Most of what a row costs is in calling the model's parts, which is done once.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from core.numerics.arrays import Floats

Columns = dict[str, Any]
"""Lists or arrays, each with an item for every row."""

_waiting: dict[tuple[asyncio.AbstractEventLoop, Hashable], list[tuple[Floats, asyncio.Future[Columns]]]] = {}


def predict_together(
    kind: Hashable, predict: Callable[[Floats], Columns], x: Floats
) -> asyncio.Future[Columns]:
    """What `predict(x)` gives. Requests of one `kind` must bring equivalent functions."""
    loop = asyncio.get_running_loop()
    if (loop, kind) not in _waiting:
        loop.call_soon(_predict, loop, kind, predict)
    future = loop.create_future()
    _waiting.setdefault((loop, kind), []).append((x, future))
    return future


def _predict(loop: asyncio.AbstractEventLoop, kind: Hashable, predict: Callable[[Floats], Columns]) -> None:
    requests = [(x, future) for x, future in _waiting.pop((loop, kind)) if not future.cancelled()]
    try:
        columns, start = predict(np.concatenate([x for x, _ in requests])), 0
    except Exception as error:  # else the requests would wait for ever
        for _, future in requests:
            future.set_exception(error)
        return
    for x, future in requests:
        rows = slice(start, start := start + len(x))
        future.set_result({name: column[rows] for name, column in columns.items()})
