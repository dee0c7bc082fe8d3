"""The path that every prediction over HTTP takes, whatever its protocol and options.

Options are validated and prepared once, and remembered with the model. A few rows with known options are then
answered on the event loop, which costs less than a thread, and those that arrive in the same turn of the loop
share one call of the model. No request waits for others to arrive.
"""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.registry.validation import validate
from app.resources.inference.predicting import Answer, Prepared
from app.resources.inference.schemas import PredictRequest
from app.web.bodies import Body, read_body
from core.numerics.arrays import Floats
from core.predictors.model import Model

Item = TypeVar("Item")

SMALL_BODY, _FEW_ROWS = 32 * 1024, 8
_MOST_REMEMBERED = 32  # for each model

_remembered: WeakKeyDictionary[Model, dict[str | bytes, Any]] = WeakKeyDictionary()
_waiting: dict[Hashable, list[tuple[Floats, asyncio.Future[Answer]]]] = {}


class Call(NamedTuple):
    """A request that its protocol has parsed."""

    fields: dict[str, Any]  # of a `PredictRequest`, not yet validated
    respond: Callable[[Answer], Response]
    renamed: bool = False  # whether the columns already have the names of the model's features
    within: str | None = None  # the part of the request that holds the options, for error messages

    @property
    def options_key(self) -> str:
        options = [item for item in self.fields.items() if item[0] not in ("rows", "data")]
        return repr((self.renamed, options))


def remember(served: LoadedModel, key: str | bytes, make: Callable[[], Item]) -> Item:
    """Return `make()`, cached for as long as the model is loaded. The result must not refer to the model."""
    known = _remembered.setdefault(served.model, {})
    item: Item = known.get(key) or make()
    if key not in known and len(key) < SMALL_BODY:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = item
    return item


async def read_request(request: Request, reference: str) -> tuple[LoadedModel, Body]:
    service: Service = request.scope["state"]["service"]
    body = await read_body(request, service.settings)
    return await service.models.get(request.scope["caller"], reference), body


async def serve(served: LoadedModel, body: Body, parse: Callable[[LoadedModel, Body], Call]) -> Response:
    if not body.is_smaller_than(SMALL_BODY):
        return await run_in_threadpool(lambda: _serve_alone(served, parse(served, body)))
    call = parse(served, body)
    rows, prepared = call.fields.get("rows"), _remembered.get(served.model, {}).get(call.options_key)
    if not (prepared and type(rows) is list and len(rows) <= _FEW_ROWS and "data" not in call.fields):
        return await run_in_threadpool(_serve_alone, served, call)
    batch = prepared.read(served, rows)
    columns = await predict_together(prepared, partial(prepared.predict, served), batch.x)
    return call.respond(prepared.answer(batch, columns))


def _serve_alone(served: LoadedModel, call: Call) -> Response:
    """This runs in a thread, since there may be many rows, and an operating point reads the database."""
    request = validate(PredictRequest, call.fields, within=call.within)
    prepared = remember(served, call.options_key, lambda: Prepared(served, request, renamed=call.renamed))
    return call.respond(prepared.run(served, request.table()))


def predict_together(
    kind: Hashable, predict: Callable[[Floats], Answer], x: Floats
) -> asyncio.Future[Answer]:
    """Schedule `predict(x)`, which returns columns. Requests of one `kind` must pass equivalent functions."""
    loop = asyncio.get_running_loop()
    if (key := (loop, kind)) not in _waiting:
        loop.call_soon(_predict_waiting, key, predict)
    _waiting.setdefault(key, []).append((x, future := loop.create_future()))
    return future


def _predict_waiting(key: Hashable, predict: Callable[[Floats], Answer]) -> None:
    requests = [(x, future) for x, future in _waiting.pop(key) if not future.cancelled()]
    try:
        columns, start = predict(np.concatenate([x for x, _ in requests])), 0
    except Exception as error:  # Otherwise the requests would wait for ever.
        for _, future in requests:
            future.set_exception(error)
        return
    for x, future in requests:
        rows = slice(start, start := start + len(x))
        future.set_result({name: column[rows] for name, column in columns.items()})
