"""The protocol's messages."""

import re
from typing import Annotated, Any, Literal, NotRequired

from pydantic import BaseModel, BeforeValidator, Field
from typing_extensions import TypedDict

from app.resources.inference.schemas import DECISIONS

_Integer = Literal["UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64"]
Datatype = Literal["BOOL", _Integer, "FP16", "FP32", "FP64", "BYTES"]
Parameters = dict[str, str | bool | int | float]
_Given = dict[str, str | bool | int | float | None]
# Parameters that tritonclient, KServe and MLServer may send, and that this server ignores.
_IGNORED = re.compile(
    "content_type|headers|priority|timeout|sequence_(id|start|end)|classification|(triton|shared_memory)_.+"
)


def _only(*known: str) -> BeforeValidator:
    """Refuse any other parameter. Clients write null for one that is not set."""

    def check(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        used = {name: v for name, v in given.items() if v is not None and not _IGNORED.fullmatch(name)}
        for name in used:
            if name not in known:
                raise ValueError(f"{name[:100]!r} is not known here. The known ones are {', '.join(known)}")
        return used

    return BeforeValidator(check)


class RequestInput(TypedDict):
    name: str
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(max_length=2)]
    datatype: Datatype
    parameters: NotRequired[Annotated[_Given | None, _only("binary_data_size")]]
    data: NotRequired[
        Annotated[list[Any] | None, Field(description="Flat or nested. Null and NaN are missing.")]
    ]


class RequestOutput(BaseModel):
    name: Literal["label", "probabilities", "value", "interval"]
    parameters: Annotated[_Given | None, _only("binary_data")] = None


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: Annotated[_Given | None, _only(*DECISIONS, "binary_data_output")] = Field(
        None, description=f"The options of a v1 prediction: {', '.join(DECISIONS)}."
    )
    inputs: list[RequestInput] = Field(min_length=1)
    outputs: list[RequestOutput] | None = Field(None, max_length=2)


class TensorMetadata(TypedDict):
    name: str
    datatype: Datatype
    shape: list[int]
    parameters: NotRequired[Parameters]


class ResponseOutput(TensorMetadata):
    data: NotRequired[list[Any]]


class InferenceResponse(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    parameters: NotRequired[Parameters]
    outputs: list[ResponseOutput]


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerState(TypedDict):
    live: bool
    ready: NotRequired[bool]


class ModelState(TypedDict):
    name: str
    ready: bool
