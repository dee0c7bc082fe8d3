"""Request and response schemas of the model routes."""

import functools
import operator
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field, PlainValidator
from typing_extensions import TypedDict

from app.formats.tree_document import DocumentFeature
from app.registry.names import Name, Reference
from app.registry.versions import VersionPaging
from app.resources.sources.schemas import Selection
from app.web.answers import Warnings
from core.data.schema import Value
from core.data.target import TargetKind
from core.evaluation.evidence import Evidence, Verdict
from core.methods.results import Rule, SolverState, SourceUse
from core.methods.table import METHODS
from core.sources.source import Skipped

_ANY_PARAMS = functools.reduce(operator.or_, [method.params for method in METHODS.values()])


class NewModel(Selection):
    name: Name = Field(description="The model's name. An existing name gets a new version.")
    task: Name = Field(description="The task to train for.")
    method: Literal[tuple(METHODS)] = Field("auto", description="How to train.")  # type: ignore[valid-type]
    params: Annotated[
        Any, PlainValidator(lambda params: params, json_schema_input_type=_ANY_PARAMS | None)
    ] = Field(None, description="The method's parameters. All are optional.")


class ModelFilter(VersionPaging):
    source: Reference | None = Field(
        None, description="List every model version that was built on this source, or this version of it."
    )
    task: Name | None = Field(None, description="Only models of this task.")
    method: Name | None = Field(None, description="Only models trained by this method.")


class ModelSummary(TypedDict):
    name: str
    version: int
    aliases: list[str]
    task: str
    method: str
    job: str
    params: Annotated[dict[str, Any], Field(description="The parameters that were used, after tuning.")]
    target: TargetKind
    horizon: NotRequired[Annotated[float, Field(description="Present if the target is an event.")]]
    classes: list[Value]
    positive: Annotated[Value | None, Field(description="The class that counts as a case, if there is one.")]
    verdict: Annotated[Verdict | None, Field(description="The verdict of `evidence`.")]
    owner: str
    created_at: datetime


class ModelInfo(ModelSummary):
    features: list[DocumentFeature]
    label: str | None
    options: Annotated[dict[str, Any], Field(description="The task's table options, used for predicting.")]
    sources: list[SourceUse]
    target_weight: Annotated[float, Field(description="How much the task's own rows count.")]
    skipped: list[Skipped]
    rule: Rule | None
    solver: SolverState | None
    evidence: Evidence | None
    warnings: Warnings
