"""The keys, types and ranges of a document. Pydantic checks them, and OpenAPI shows them. Null means absent.

Most are dictionaries, since a model object for each node would be too slow.
"""

from typing import Annotated, Any, Literal, Required, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    SkipValidation,
    Tag,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    with_config,
)
from typing_extensions import TypedDict

from core.data.schema import Value
from core.data.target import TargetKind
from core.predictors.scores import LinkName
from treegraft_models.documents import Json, stated
from treegraft_models.errors import ModelError, show

Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
Values = Items[SkipValidation[Value]]  # The builder checks these.
# These bounds only keep sums and squares from overflowing, so OpenAPI does not show them.
_PLAIN = WithJsonSchema({"type": "number"})
Number = Annotated[float, Field(ge=-1e50, le=1e50), _PLAIN]
Count = Annotated[float, Field(ge=0, le=1e18), _PLAIN]
Output = Number | Items[Number]
Side = Literal["left", "right"]

_STRICT = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def _about(text: str) -> Any:
    return Field(description=text)


class DocumentFeature(BaseModel):
    model_config = _STRICT

    name: str
    type: Literal["number", "category"]
    min: float | None = None
    max: float | None = None
    categories: Values | None = None
    typical: float | None = Field(None, description="Stands in for the feature in a linear score.")
    missing_value: float | None = Field(None, description="A number that counts as a missing value.")
    coded: bool | None = Field(None, description="A category whose codes the model reads as numbers.")


class DocumentTest(TypedDict, total=False):
    feature: Required[str]
    threshold: Annotated[float | None, _about("At most this goes left. Null: every value does.")]
    categories: Annotated[Values | None, _about("These go left, and any other goes right.")]


class DocumentSurrogate(DocumentTest):
    goes: Annotated[Side, _about("The side for a row that passes this test.")]


class DocumentSplit(DocumentTest, total=False):
    surrogates: Annotated[Items[DocumentSurrogate] | None, _about("Tried in order for a missing value.")]
    missing: Annotated[Side | None, _about("By default, the larger child.")]
    left: Required[int]
    right: Required[int]


class DocumentLeaf(TypedDict):
    counts: Annotated[Items[Count], _about("Training rows, in the order of `classes`.")]


class DocumentValueLeaf(TypedDict, total=False):
    value: Required[Output]
    cover: Annotated[Count | None, _about("The training weight that reached it, in any unit.")]


def _kind_of_node(node: Any) -> str:
    keys = node if isinstance(node, dict) else ()
    return "counted leaf" if "counts" in keys else "leaf" if "value" in keys else "split"


DocumentNode = Annotated[
    Annotated[DocumentSplit, Tag("split")]
    | Annotated[DocumentLeaf, Tag("counted leaf")]
    | Annotated[DocumentValueLeaf, Tag("leaf")],
    Discriminator(_kind_of_node),
]


class DocumentTree(TypedDict, total=False):
    nodes: Required[Annotated[Items[DocumentNode], _about("Node 0 is the root.")]]
    output: Annotated[int | None, _about("The one class that its leaves' numbers concern, from 0.")]


class DocumentFactor(TypedDict, total=False):
    """The feature's number after `offset`, `log`, `center` and `power`; or 1 or 0, by a test."""

    feature: Required[str]
    offset: Number | None
    log: bool | None
    center: Number | None
    power: Number | None
    category: Value | None
    categories: Values | None
    between: Annotated[
        Annotated[list[Number | None], Field(min_length=2, max_length=2)] | None,
        _about("Two ends, of which the lower is included."),
    ]
    is_missing: bool | None
    missing: Annotated[Number | str | bool | None, _about("The raw value that stands in for a missing one.")]
    if_missing: Annotated[Number | None, _about("The factor itself, where the value is missing.")]
    times: "DocumentFactor | None"


class DocumentTerm(DocumentFactor):
    coefficient: Output


class DocumentLinear(TypedDict, total=False):
    intercept: Output | None
    terms: Required[Items[DocumentTerm]]


class DocumentCurve(TypedDict):
    """A piecewise-linear map, flat past its ends."""

    x: Items[Number]
    y: Items[Number]


class DocumentBody(TypedDict, total=False):
    trees: Items[DocumentTree] | None
    combine: Annotated[Literal["mean", "sum"] | None, _about("Of the trees. By default, `mean`.")]
    base: Annotated[Output | None, _about("Added to what the trees give.")]
    linear: DocumentLinear | None
    link: Annotated[LinkName | None, _about("Turns the sum into a prediction.")]
    calibration: Annotated[Items[DocumentCurve] | None, _about("For each output, after the link.")]


class DocumentMember(DocumentBody, total=False):
    weight: Annotated[Count, Field(default=1)]


@with_config(_STRICT)
class Surrogate(TypedDict):
    """The model is not the original, but was fitted to the original's predictions."""

    mean_difference: Annotated[float, Field(ge=0, description="From the original, on held-out rows.")]


class DocumentSurvival(TypedDict):
    """The chance of no event by this time, for a row whose sum is 0."""

    time: Annotated[float, Field(gt=0, le=1e50)]
    survival: Annotated[float, Field(gt=0, le=1)]


@with_config(_STRICT)  # The dictionaries inside it inherit this.
class TreeDocument(DocumentBody, total=False):
    """A model: `trees`, a `linear` score, or the `mean` of several.

    An output is one number for a quantity or for the second of two classes, and otherwise one for each class.
    """

    format: Required[Annotated[Literal["treegraft/2", "treegraft/1"], _about("The first is written.")]]
    precision: Annotated[
        Literal["float32", "float64"],
        Field(default="float64", description="Values are rounded to this before they meet a threshold."),
    ]
    features: Required[Items[DocumentFeature]]
    classes: Values | None
    outputs: Annotated[
        Items[SkipValidation[Value | None]] | None,
        _about("Where classes are merged: the class that each of the model's own is added to, or null."),
    ]
    target: Annotated[TargetKind, Field(default="classes")]
    baseline: Annotated[
        Items[DocumentSurvival] | None,
        _about(
            "For a Cox model, whose sum is the log of the relative hazard. Without it, the model only ranks."
        ),
    ]
    rows: Annotated[Annotated[float, Field(ge=1, le=1e18), _PLAIN] | None, _about("The training set's size.")]
    surrogate: Surrogate | None
    mean: Items[DocumentMember] | None


_DOCUMENT = TypeAdapter(TreeDocument)
_PLACES = {"mean": "Model {} of the mean:", "trees": "Tree {},", "nodes": "node {}:", "terms": "Term {}:"}
_PLACES |= {"features": "Feature {}:", "baseline": "Point {} of the baseline:"}
_BOUNDS = {"gt": "above", "ge": "at least", "le": "at most"}


def validate(document: Any) -> Json:
    """Return the document with its defaults, or raise an error that names the tree and node, or the term."""
    try:
        return dict(_DOCUMENT.validate_python(stated(document) if isinstance(document, dict) else document))
    except ValidationError as failure:
        # Where a key may have several types, explain the one that it has.
        error = min(failure.errors(), key=lambda one: (one["type"].endswith("_type"), -len(one["loc"])))
    places, key, part = [], "model", document
    for step in error["loc"]:
        if isinstance(step, int) and key in _PLACES:
            places.append(_PLACES[key].format(step))
        if isinstance(part, dict) and (step in part or step is error["loc"][-1]):
            key, part = str(step), part.get(step)
        elif isinstance(part, list) and isinstance(step, int):
            part = part[step]
    bounds = [f"should be {_BOUNDS[k]} {n:g}" for k, n in error.get("ctx", {}).items() if k in _BOUNDS]
    rule = bounds[0] if bounds else error["msg"].removeprefix("Input ")
    problem = {
        "recursion_loop": f'"{key}" is nested too deeply',
        "extra_forbidden": f"it cannot have {show(key)}",
        "missing": f'it needs "{key}"',
    }.get(error["type"], f'"{key[:60]}" {rule}, not {show(error["input"])}')
    raise ModelError(f"{' '.join(places).rstrip(',:') or 'The model document'}: {problem}.")
