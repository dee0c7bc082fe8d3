"""Request and response schemas of the policy routes."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.registry.names import Name
from app.web.answers import Warnings


class NewPolicy(BaseModel):
    model_config = ConfigDict(extra="forbid")

    retrain_after: int = Field(
        ge=1, le=10**9, strict=True, description="Retrain once this many labels are new or changed."
    )
    alias: Name = Field(
        "production", description="Moved to each new version that is compared and is not clearly worse."
    )
    keep: int | None = Field(
        None,
        ge=1,
        le=10**9,
        strict=True,
        description="How many of the policy's versions to retain, besides those that an alias points at or "
        "would roll back to. The default keeps all.",
    )


class Policy(TypedDict):
    name: str
    retrain_after: int
    alias: str
    keep: int | None
    task: str
    request: Annotated[dict[str, Any], Field(description="The method, params and sources that it repeats.")]
    owners: Annotated[list[str], Field(description="The owners whose new sources it admits.")]
    new_labels: Annotated[int, Field(description="Those new or changed since its task was last trained on.")]
    suspended: Annotated[bool, Field(description="True while the model's owner has no valid key.")]
    warnings: Warnings


class Promotion(TypedDict):
    promoted: Annotated[bool, Field(description="Whether the policy's alias moved to this version.")]
    reason: str
