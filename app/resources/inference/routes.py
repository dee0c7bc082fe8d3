import json
from functools import partial
from typing import Annotated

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
)
from app.resources.inference.serving import Call, serve
from app.resources.inference.source_predictions import SourcePredictRequest, load_source_plan, predict_source
from app.resources.models.routes import ModelReference
from app.resources.sources.service import load_shared_source
from app.web.answers import Json
from app.web.bodies import CSV, JSON, Body, read_body
from app.web.context import (
    REFERENCE,
    TheBody,
    TheCaller,
    TheService,
    caller_of,
    reference_in_path,
    service_of,
)
from app.web.openapi import accepts, path_parameter, query_parameters
from app.web.problems import declared
from app.web.uploads import TableUpload

SECTION = "Predictions"
router = APIRouter(prefix="/v1/models", tags=[SECTION])
source_router = APIRouter(prefix="/v1/sources", tags=[SECTION])

_MOST_HEADER_WARNINGS = 10


@router.post(
    "/{name}/predict",
    name="predict",
    summary="Predict",
    response_model=Prediction | QuantityPrediction,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=accepts(
        PredictRequest, examples.PREDICT, files=["data"], csv_example=examples.UNLABELLED_CSV
    )
    | {
        "parameters": [
            path_parameter("name", examples.MODEL, REFERENCE),
            *query_parameters(PredictRequest, "margins", *DECISIONS),
        ]
    },
)
async def predict_route(request: Request) -> Response:
    """
    Columns match by name, and extra ones are ignored. Every field but the table may also go in the
    query. With `Accept: text/csv` the answer is CSV.
    """
    service = await service_of(request)
    body = await read_body(request, service.settings)
    served = await service.models.get(await caller_of(request), request.path_params["name"])
    return await serve(served, body, _parse)


@router.post(
    "/{name}/drift",
    summary="Compare a table with the task's rows",
    response_model=Drift,
    responses=declared(409),
    openapi_extra=accepts(TableUpload, examples.EVALUATE, files=["data"], csv_example=examples.LABELLED_CSV),
)
def check_for_drift(name: ModelReference, body: TheBody, service: TheService, caller: TheCaller) -> Response:
    """Which columns differ from those of the model's task. It needs no label, and keeps no row."""
    served = service.models.load(caller, name)
    return Json(check_drift(service, served, body.parse(TableUpload)))


@source_router.post(
    "/{name}/predict",
    summary="Predict with a source's own model",
    response_model=SourcePrediction,
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
    openapi_extra=accepts(SourcePredictRequest, examples.PREDICT_SOURCE, files=["data"]),
)
def predict_with_source(
    name: Annotated[str, reference_in_path(examples.OWN_SOURCE)],
    body: TheBody,
    service: TheService,
    caller: TheCaller,
) -> Response:
    """Unadapted, to check an upload against the original. The rows have the registry's names and units."""
    source = load_shared_source(service, caller, name)
    answer = predict_source(
        source, load_source_plan(service, source), body.parse(SourcePredictRequest), service.settings
    )
    return _respond(answer, body.headers.get("accept", ""))


def _parse(_served: LoadedModel, body: Body) -> Call:
    return Call(body.fields(), partial(_respond, accept=body.headers.get("accept", "")))


def _respond(answer: Answer, accept: str) -> Response:
    """In JSON or CSV, whichever is listed first. What has no place in a table goes in headers, in ASCII."""
    if CSV not in accept.partition(JSON)[0]:
        return Json(answer)
    headers = {"Treegraft-Model": f"{answer['model']}@{answer['version']}"}
    if point := answer.get("operating_point"):
        headers["Treegraft-Operating-Point"] = dump_json(point).decode()
    if warnings := answer["warnings"]:
        shown = [warning[:200] for warning in warnings[:_MOST_HEADER_WARNINGS]]
        headers["Treegraft-Warnings"] = json.dumps(shown)
    return Response(as_csv(answer), 200, headers, CSV)
