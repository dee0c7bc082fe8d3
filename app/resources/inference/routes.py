"""The routes that predict, with a model or with a source."""

import json
from typing import Annotated

from fastapi import Response

from app.access.caller import Caller
from app.access.policy import PREDICT, UPLOAD
from app.demo import examples
from app.platform.json import dump_json
from app.registry.model_loader import LoadedModel
from app.registry.service import Service
from app.resources.inference import schemas
from app.resources.inference.predicting import Answer, as_csv
from app.resources.inference.serving import Call, serve
from app.resources.inference.source_predictions import load_source_plan, predict_source
from app.resources.sources.storing import load_shared_source
from app.web.answers import Json
from app.web.bodies import CSV, JSON, Body
from app.web.openapi import Accepts
from app.web.parameters import UncheckedModelReference, reference_in_path
from app.web.routing import Router

router = Router("/v1", "Predictions", PREDICT)

_MOST_HEADER_WARNINGS = 10
_OR_CSV = {200: {"content": {CSV: {"schema": {"type": "string"}}}}}
_ROWS = Accepts(
    examples.PREDICT,
    files=["data"],
    csv_example=examples.UNLABELLED_CSV,
    in_query=["margins", *schemas.DECISIONS],
    schema=schemas.PredictRequest,
)


@router.post(
    "/models/{name}/predict",
    fast=True,
    response_model=schemas.Prediction | schemas.QuantityPrediction,
    responses=_OR_CSV,
)
async def predict(
    service: Service, caller: Caller, name: UncheckedModelReference, body: Annotated[Body, _ROWS]
) -> Response:
    """Predict.

    Columns are matched by name, and extra ones are ignored. With `Accept: text/csv` the answer is CSV.
    """
    return await serve(await service.models.get(caller, name), body, _Call)


class _Call(Call):
    def __init__(self, served: LoadedModel, body: Body) -> None:
        self._body, self.options = body, body.fields()
        self.rows, self.data = self.options.pop("rows", None), self.options.pop("data", None)
        self.key = repr(self.options)

    def respond(self, answer: Answer) -> Response:
        return _respond(self._body, answer)


@router.post(
    "/sources/{name}/predict", roles=UPLOAD, response_model=schemas.SourcePrediction, responses=_OR_CSV
)
def predict_with_source(
    service: Service,
    caller: Caller,
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE)],
    body: Annotated[
        Body, Accepts(examples.PREDICT_SOURCE, files=["data"], schema=schemas.SourcePredictRequest)
    ],
) -> Response:
    """Predict with a source's own model.

    Use this to check an upload against the original. Send the column names and units that were stored.
    """
    source, request = load_shared_source(service, caller, name), body.parse(schemas.SourcePredictRequest)
    return _respond(
        body, predict_source(source, load_source_plan(service, source), request, service.settings)
    )


def _respond(body: Body, answer: Answer) -> Response:
    """Answer in JSON or CSV, whichever `Accept` lists first. With CSV, the other fields go in headers."""
    if CSV not in body.headers.get("accept", "").partition(JSON)[0]:
        return Json(answer)
    headers = {"Treegraft-Model": f"{answer['model']}@{answer['version']}"}
    if point := answer.get("operating_point"):
        headers["Treegraft-Operating-Point"] = dump_json(point).decode()
    if warnings := answer["warnings"]:
        shown = [warning[:200] for warning in warnings[:_MOST_HEADER_WARNINGS]]
        headers["Treegraft-Warnings"] = json.dumps(shown)
    return Response(as_csv(answer), 200, headers, CSV)
