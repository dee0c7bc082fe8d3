"""The path of every prediction over HTTP, whatever its protocol and options.

A model remembers the options that it was lately asked with, so they are checked and prepared only once. A few
rows with such options are then answered on the event loop, which costs less than handing them to a thread.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from app.registry.model_loader import LoadedModel
from app.registry.validation import validate
from app.resources.inference.batching import predict_together
from app.resources.inference.predicting import Answer, Prepared, prepare
from app.resources.inference.schemas import PredictRequest
from app.web.bodies import Body
from core.predictors.model import Model

_SMALL_BODY, _FEW_ROWS = 32 * 1024, 8
_MOST_REMEMBERED = 16  # for each model

_remembered: WeakKeyDictionary[Model, dict[str, Prepared]] = WeakKeyDictionary()


class Call(NamedTuple):
    """A request that its protocol has parsed."""

    fields: dict[str, Any]  # of a `PredictRequest`, not yet checked
    respond: Callable[[Answer], Response]
    renamed: bool = False  # Whether the columns have the names of the model's features already.
    within: str | None = None  # Where the protocol has the options, for an error message.

    @property
    def options_key(self) -> str:
        return repr((self.renamed, [item for item in self.fields.items() if item[0] not in ("rows", "data")]))


async def serve(served: LoadedModel, body: Body, parse: Callable[[LoadedModel, Body], Call]) -> Response:
    if not body.is_smaller_than(_SMALL_BODY):
        return await run_in_threadpool(lambda: _serve_alone(served, parse(served, body)))
    call = parse(served, body)
    rows, prepared = call.fields.get("rows"), _remembered.get(served.model, {}).get(call.options_key)
    if not (prepared and type(rows) is list and len(rows) <= _FEW_ROWS and "data" not in call.fields):
        return await run_in_threadpool(_serve_alone, served, call)
    batch = prepared.read(served, rows)
    columns = await predict_together(prepared, partial(prepared.predict, served), batch.x)
    return call.respond(prepared.answer(batch, columns))


def _serve_alone(served: LoadedModel, call: Call) -> Response:
    """This may read the database, for an operating point."""
    request = validate(PredictRequest, call.fields, within=call.within)
    known, key = _remembered.setdefault(served.model, {}), call.options_key
    prepared = known.get(key) or prepare(served, request, renamed=call.renamed)
    if key not in known and len(key) < _SMALL_BODY:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        known[key] = prepared
    batch = prepared.read(served, request.table())
    return call.respond(prepared.answer(batch, prepared.predict(served, batch.x)))
