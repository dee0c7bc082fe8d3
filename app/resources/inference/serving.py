"""The path that every prediction over HTTP takes, whatever its protocol and options.

Options are validated and prepared once, and remembered with the model. A few rows with known options are then
answered on the event loop, which costs less than a thread, and requests that arrive together share one call
of the model.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from app.registry.model_loader import LoadedModel
from app.registry.validation import validate
from app.resources.inference.predicting import Answer, Prepared
from app.resources.inference.schemas import PredictRequest
from app.web.bodies import Body
from core.numerics.arrays import Floats

Item = TypeVar("Item")
Predict = Callable[[Floats], Answer]

SMALL_BODY, _FEW_ROWS = 32 * 1024, 8
_MOST_REMEMBERED = 32  # for each model
_MOST_TOGETHER = 64  # requests, which take about two milliseconds to read

_waiting: dict[Predict, list[tuple[Floats, asyncio.Future[Answer]]]] = {}


class Call(Protocol):
    """A request to predict. Each protocol's subclass parses it, and writes its response."""

    rows: Any  # With `data` and `options`, it makes a `PredictRequest`. None of them is validated yet.
    data: Any = None
    options: dict[str, Any]
    key: str  # equal for calls that can share one `Prepared`
    renamed: bool = False  # whether the columns already have the names of the model's features
    within: str | None = None  # the part of the request that holds the options, for error messages

    def respond(self, answer: Answer) -> Response: ...


def remember(served: LoadedModel, key: str | bytes, make: Callable[[], Item]) -> Item:
    """Return `make()`, cached for as long as the model is loaded. The result must not refer to `served`."""
    known = served.remembered
    item: Item = known.get(key) or make()
    if key not in known and len(key) < SMALL_BODY:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = item
    return item


async def serve(served: LoadedModel, body: Body, parse: Callable[[LoadedModel, Body], Call]) -> Response:
    if not body.is_smaller_than(SMALL_BODY):
        return await run_in_threadpool(lambda: _serve_alone(served, parse(served, body)))
    call = parse(served, body)
    rows, prepared = call.rows, served.remembered.get(call.key)
    if not (prepared and type(rows) is list and len(rows) <= _FEW_ROWS and call.data is None):
        return await run_in_threadpool(_serve_alone, served, call)
    batch = prepared.read(rows)
    return call.respond(prepared.answer(batch, await predict_together(prepared.predict, batch.x)))


def _serve_alone(served: LoadedModel, call: Call) -> Response:
    """This runs in a thread, since there may be many rows, and an operating point reads the database."""
    fields = call.options | {"rows": call.rows, "data": call.data}
    request = validate(PredictRequest, fields, within=call.within)
    prepared = remember(served, call.key, lambda: Prepared(served, request, renamed=call.renamed))
    return call.respond(prepared.run(request.table()))


def predict_together(predict: Predict, x: Floats) -> asyncio.Future[Answer]:
    """Schedule `predict(x)`, which returns columns, in one call with other requests' rows."""
    loop = asyncio.get_running_loop()
    if (requests := _waiting.get(predict)) is None:
        requests = _waiting[predict] = []
        loop.call_soon(_predict_waiting, predict, 0)
    requests.append((x, future := loop.create_future()))
    return future


def _predict_waiting(predict: Predict, last_count: int) -> None:
    """Predict once a turn of the event loop has brought no more requests. An idle turn takes microseconds."""
    if last_count < (count := len(_waiting[predict])) < _MOST_TOGETHER:
        asyncio.get_running_loop().call_soon(_predict_waiting, predict, count)
        return
    requests = [(x, future) for x, future in _waiting.pop(predict) if not future.cancelled()]
    try:
        columns, start = predict(np.concatenate([x for x, _ in requests])), 0
    except Exception as error:  # Otherwise the requests would wait for ever.
        for _, future in requests:
            future.set_exception(error)
        return
    for x, future in requests:
        rows = slice(start, start := start + len(x))
        future.set_result({name: column[rows] for name, column in columns.items()})
