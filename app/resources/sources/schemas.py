"""Request and response schemas of the source routes."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

import pydantic
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    TypeAdapter,
    model_validator,
)
from typing_extensions import TypedDict

from app.access.policy import Part
from app.formats.options import Names, Scalar, Unit, Values
from app.formats.tree_document import DocumentFeature, Surrogate, TreeDocument
from app.registry.names import Name, Reference, Tag
from app.registry.sharing import Grantees, Lists
from app.registry.versions import VersionPaging
from app.web.answers import Warnings
from app.web.uploads import TableUpload
from core.data.schema import Value
from core.data.target import TargetKind
from core.sources.model import ModelKind

Availability = Literal["available", "withheld"]

TARGET = "`quantity` for regression, or `event` for a time to an event, whose label is 1 or 0 (censored)."

_TAGS = TypeAdapter(Annotated[list[Tag], Field(max_length=100)] | None)
_Owners = Annotated[Names, AfterValidator(TypeAdapter(Grantees | None).validate_python)]


def _as_table(table: Any) -> Any:
    if not isinstance(table, bytes | list | None):
        raise ValueError("Give a file, or a list of objects, one for each row")
    return table


class NewSource(TableUpload):
    name: Name
    description: str | None = Field(
        None, max_length=10_000, description="Free text. By default, that of the last version."
    )
    tags: Annotated[Names, AfterValidator(_TAGS.validate_python)] = Field(
        None, description="Words by which to select the source. By default, those of the last version."
    )
    label: str | None = Field(None, description="The table's column of labels.")
    target: TargetKind | None = Field(None, description=f"{TARGET} A `model` has its own.")
    model: Annotated[Any, PlainValidator(lambda model: model, json_schema_input_type=TreeDocument | None)] = (
        Field(None, description="Your own model. Without it, a tree is fitted to the table.")
    )
    check: Annotated[
        Any, PlainValidator(_as_table, json_schema_input_type=list[dict[str, Value | None]] | None)
    ] = Field(
        None,
        description="Rows of the `model`'s inputs, with its own `prediction` or `probability_CLASS` columns. "
        "The upload is refused unless the source agrees with them. They are not stored.",
    )
    prediction: str | None = Field(
        None,
        description="The table's column of another model's predictions, to which a surrogate is fitted. With "
        "two `classes` it is the probability of the second. With more, list a column for each.",
    )
    score: str | None = Field(
        None, description="A column of the task's own rows, which is this source's prediction."
    )
    link: Literal["identity", "logistic", "exp", "rank"] | None = Field(
        None,
        description="How a `score` becomes a prediction: `logistic` for log-odds, `rank` if it only orders "
        "rows. By default it is one already.",
    )
    classes: Values = Field(
        None,
        description="Names for the model's classes 0, 1 and so on, or those of a `prediction` or `score`.",
    )
    task: Name | None = Field(None, description="One of your tasks, whose labelled rows are the table.")
    learner: Literal["tree", "forest"] = Field("tree", description="What to fit: `tree` or `forest`.")
    keep_data: bool = Field(True, description="With `false`, no row is stored.")
    split_by: str | None = Field(
        None, description="Make a source for each value of this column, named NAME-VALUE and tagged NAME."
    )
    use: _Owners = Field(
        None, description="Who may use the source, or `*`. A sharing list that is left out stays as it is."
    )
    share_rows: _Owners = Field(None, description="Who may use its rows. Names under `rows` mean the same.")
    share_model: _Owners = Field(
        None, description="Who may see its model. Names under `model` mean the same."
    )

    @model_validator(mode="before")
    @classmethod
    def _find_sharing(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """`rows` and `model` are sharing lists where they hold names, and not a table or a model."""
        fields = dict(fields)
        for part in ("rows", "model"):
            if _is_names(fields.get(part)) and f"share_{part}" not in fields:
                fields[f"share_{part}"] = fields.pop(part)
        return fields

    @property
    def sharing(self) -> Lists:
        """The lists that the upload gives."""
        lists: dict[Part, Any] = {"use": self.use, "rows": self.share_rows, "model": self.share_model}
        return {part: owners for part, owners in lists.items() if owners is not None}


def _is_names(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str) and not re.search(r"[{\n]", value)


_End = Annotated[float, Field(strict=True)] | None


class SourceMapping(BaseModel):
    """A source, and how to put it in the task's terms for this request, by the options of an upload."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: Reference
    columns: list[str] | None = Field(None, description="Names for the model's inputs, in order.")
    classes: list[Scalar] | None = Field(None, description="Names for the model's classes 0, 1 and so on.")
    rename: dict[str, str] | None = Field(None, description="The task's names for the source's features.")
    label_map: dict[str, Scalar | None] | None = Field(
        None, description="The task's classes for the source's."
    )
    value_map: dict[str, dict[str, Scalar | tuple[_End, _End] | None]] | None = Field(
        None,
        description="By feature, the task's categories for the source's. Where the task has a number, each "
        "is a range `[above, up to and including]`, with null for an open end.",
    )
    units: dict[str, Unit] | None = Field(
        None, description="By feature or label, what converts the source's numbers to the task's."
    )
    categorical: list[str] | None = Field(None, description="The source's features whose numbers are codes.")
    missing_values: list[Scalar] | dict[str, list[Scalar]] | None = Field(
        None, description="The number that the source takes for missing, in every feature or by feature."
    )


_SourceEntry = Annotated[
    Annotated[Reference, pydantic.Tag("name")] | Annotated[SourceMapping, pydantic.Tag("mapping")],
    Discriminator(lambda entry: "mapping" if isinstance(entry, dict | SourceMapping) else "name"),
]


class Selection(BaseModel):
    """With neither `sources` nor `tags`, the latest version of every source that you may use."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    sources: Annotated[list[_SourceEntry], Field(fail_fast=True)] | None = Field(
        None,
        description="Names, each with an optional @version or @alias, or objects that also map the source.",
    )
    tags: list[Tag] | None = Field(
        None, max_length=500, description="Also the sources with any of these tags."
    )
    exclude: Annotated[list[Reference], Field(fail_fast=True)] | None = Field(
        None, description="Sources to leave out."
    )

    @property
    def references(self) -> list[str]:
        return [entry if isinstance(entry, str) else entry.name for entry in self.sources or ()]

    def as_stored(self) -> dict[str, Any]:
        given = self.model_dump(mode="json", exclude_none=True)
        return {key: given.get(key) for key in Selection.model_fields}


class SourceFilter(VersionPaging):
    tag: Tag | None = Field(None, description="Only sources with this tag.")
    data: Availability | None = Field(None, description="Only sources with, or without, their rows.")


class Checked(TypedDict):
    rows: int
    largest_difference: Annotated[float, Field(description="It is relative for predictions above 1.")]


class SourceSummary(TypedDict):
    name: str
    version: int
    aliases: list[str]
    data: Annotated[Availability, Field(description="Whether you may use its rows.")]
    description: str
    tags: list[str]
    kind: Annotated[ModelKind, Field(description="What its model is.")]
    target: TargetKind
    classes: list[Value]
    checked: Annotated[Checked | None, Field(description="Set if it agreed with the original's predictions.")]
    surrogate: Annotated[Surrogate | None, Field(description="Set if it only imitates the original.")]
    trees: int
    nodes: int
    rows: Annotated[int | None, Field(description="How many rows are stored, if you may use them.")]
    group: NotRequired[Annotated[str, Field(description="The value of `split_by` that made this source.")]]
    owner: str
    created_at: datetime


class SourceInfo(SourceSummary):
    features: list[DocumentFeature]
    label: str | None
    options: Annotated[
        dict[str, Any], Field(description="How the upload was read. Only its owner sees them.")
    ]
    warnings: Warnings
