"""The routes that predict, and that check a table for drift."""

import json
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response

from app.demo import examples
from app.platform.json import dump_json
from app.registry.model_loader import LoadedModel
from app.resources.inference.drift import check_drift
from app.resources.inference.predicting import Answer, as_csv
from app.resources.inference.schemas import (
    DECISIONS,
    Drift,
    Prediction,
    PredictRequest,
    QuantityPrediction,
    SourcePrediction,
    SourcePredictRequest,
)
from app.resources.inference.serving import Call, read_request, serve
from app.resources.inference.source_predictions import load_source_plan, predict_source
from app.resources.models.routes import ModelReference
from app.resources.sources.service import load_shared_source
from app.web.answers import Json
from app.web.bodies import CSV, JSON, Body
from app.web.context import REFERENCE, TheBody, TheCaller, TheService, reference_in_path
from app.web.openapi import accepts, path_parameter, query_parameters
from app.web.problems import declared
from app.web.uploads import TableUpload

SECTION = "Predictions"
router = APIRouter(prefix="/v1/models", tags=[SECTION])
source_router = APIRouter(prefix="/v1/sources", tags=[SECTION])

_MOST_HEADER_WARNINGS = 10
_OR_CSV: dict[int | str, Any] = {200: {"content": {CSV: {"schema": {"type": "string"}}}}}
_BODY = accepts(PredictRequest, examples.PREDICT, files=["data"], csv_example=examples.UNLABELLED_CSV)
_PARAMETERS = [
    path_parameter("name", examples.MODEL, REFERENCE),
    *query_parameters(PredictRequest, "margins", *DECISIONS),
]


@router.post(
    "/{name}/predict",
    name="predict",
    summary="Predict",
    response_model=Prediction | QuantityPrediction,
    responses=_OR_CSV,
    openapi_extra=_BODY | {"parameters": _PARAMETERS},
)
async def predict_route(request: Request) -> Response:
    """Columns are matched by name, and extra ones are ignored. With `Accept: text/csv` the answer is CSV."""
    served, body = await read_request(request, request.path_params["name"])
    return await serve(served, body, _parse)


@router.post(
    "/{name}/drift",
    summary="Compare a table with the task's rows",
    response_model=Drift,
    responses=declared(409),
    openapi_extra=accepts(TableUpload, examples.EVALUATE, files=["data"], csv_example=examples.LABELLED_CSV),
)
def check_for_drift(name: ModelReference, body: TheBody, service: TheService, caller: TheCaller) -> Response:
    """Find the columns that differ from those of the model's task. No label is needed, and no row is kept."""
    served = service.models.load(caller, name)
    return Json(check_drift(service, served, body.parse(TableUpload)))


@source_router.post(
    "/{name}/predict",
    summary="Predict with a source's own model",
    response_model=SourcePrediction,
    responses=_OR_CSV,
    openapi_extra=accepts(SourcePredictRequest, examples.PREDICT_SOURCE, files=["data"]),
)
def predict_with_source(
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE)],
    body: TheBody,
    service: TheService,
    caller: TheCaller,
) -> Response:
    """Use this to check an upload against the original. Send the column names and units that were stored."""
    source, request = load_shared_source(service, caller, name), body.parse(SourcePredictRequest)
    answer = predict_source(source, load_source_plan(service, source), request, service.settings)
    return _respond(body, answer)


def _parse(_served: LoadedModel, body: Body) -> Call:
    return Call(body.fields(), partial(_respond, body))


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
