"""A job as the API shows it."""

from datetime import datetime
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from app.platform.database import Record
from app.platform.json import pick
from app.platform.tables import JobState
from app.resources.policies.promotion import Promotion


class ModelVersion(TypedDict):
    name: str
    version: int


class Job(TypedDict):
    id: str
    state: JobState
    progress: Annotated[float, Field(ge=0, le=1)]
    stage: str
    error: Annotated[str | None, Field(description="Why the job failed.")]
    model: Annotated[ModelVersion, Field(description="The model version that the job will produce.")]
    task: str
    method: str
    owner: str
    promotion: Annotated[Promotion | None, Field(description="Set when a policy's job has succeeded.")]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def show_job(record: Record) -> Job:
    model = ModelVersion(name=record.model_name, version=record.model_version)
    return pick(Job, record, id=record.uuid, model=model)
