"""What a caller may say about a table."""

import csv
from typing import Annotated, Any, Literal

from charset_normalizer.constant import IANA_SUPPORTED
from charset_normalizer.utils import iana_name
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from app.formats.json import parse_json
from app.formats.limits import Limits
from app.formats.lists import split_list

ROLES = ("id", "group")
"""The options that name a column which is not a feature, and whose values a task keeps for each row."""

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Scalar = (
    StrictStr
    | StrictBool
    | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
    | Annotated[StrictFloat, Field(allow_inf_nan=False)]
)


def _blank_as_unset(value: Any) -> Any:
    return None if isinstance(value, str) and not value.strip() else value


def _from_json(value: Any) -> Any:
    """A form sends an object or a list as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        return parse_json(value.encode(errors="replace"), Limits())
    return _blank_as_unset(value)


def _from_list(value: Any) -> Any:
    """A form sends a list as JSON text or with commas, where an item that has a comma is quoted."""
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) and not value[0].strip():
        return None
    value = _from_json(value)
    if isinstance(value, str):
        try:
            return split_list(value)
        except csv.Error as error:
            raise ValueError(f"is not a comma-separated list: {error}") from None
    return [value] if isinstance(value, int | float) else value


def _known_encoding(name: str) -> str:
    if (standard := iana_name(name, strict=False)) not in IANA_SUPPORTED:
        raise ValueError("is not a known encoding, such as cp1251 or gbk")
    return standard


Names = Annotated[list[str] | None, BeforeValidator(_from_list)]
Values = Annotated[list[Scalar] | None, BeforeValidator(_from_list)]


class Unit(BaseModel):
    """A change of unit: value * times + plus."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    times: float = Field(default=1.0, gt=0)
    plus: float = 0.0


class TableOptions(BaseModel):
    categorical: Names = Field(default=None, description="Columns whose numbers are codes, not amounts.")
    ignore: Names = Field(default=None, description="Columns to leave out, such as ids.")
    id: Annotated[str | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None,
        description="The column that identifies rows. It is not a feature, and predictions echo it.",
    )
    group: Annotated[str | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None,
        description="A column, such as the patient, whose rows are held out together. It is not a feature.",
    )
    site: Annotated[str | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None,
        description="For a task of many sites, the column that names them. Rows to predict need it too.",
    )
    time: Annotated[str | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None,
        description="With `target=event`, the column of times to the event or to the end of follow-up.",
    )
    columns: Names = Field(default=None, description="The column names, for a file with no header.")
    rename: Annotated[dict[str, str] | None, BeforeValidator(_from_json)] = Field(
        default=None, description='New names for columns: `{"Alter": "age"}`.'
    )
    label_map: Annotated[dict[str, Scalar | None] | None, BeforeValidator(_from_json)] = Field(
        default=None, description='New values for labels: `{"0": "healthy"}`. Null means no label.'
    )
    value_map: Annotated[dict[str, dict[str, Scalar | None]] | None, BeforeValidator(_from_json)] = Field(
        default=None, description='New values for categories, by column: `{"sex": {"1": "male"}}`.'
    )
    missing_values: Annotated[list[Scalar] | dict[str, Values] | None, BeforeValidator(_from_list)] = Field(
        default=None,
        description='Values that mean missing: `[-999]` in every column, or by column: `{"chol": [0]}`.',
    )
    units: Annotated[dict[str, Unit] | None, BeforeValidator(_from_json)] = Field(
        default=None,
        description='Conversions of numbers, by column: `{"temp": {"times": 1.8, "plus": 32}}`.',
    )
    decimal: Annotated[DecimalMark | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None, description="The decimal mark, where the table leaves it open, as in 1,234."
    )
    date_order: Annotated[DateOrder | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None,
        description="Day first or month first, where the table leaves it open, as in 01/02/2024.",
    )
    dates: Names = Field(
        default=None,
        description="Columns of dates. Only those spelled as numbers, such as 20240131, need naming.",
    )
    sheet: Annotated[str | None, BeforeValidator(_blank_as_unset)] = Field(
        default=None, description="The worksheet to read, in a workbook that has several."
    )
    encoding: Annotated[
        Annotated[str, AfterValidator(_known_encoding)] | None, BeforeValidator(_blank_as_unset)
    ] = Field(
        default=None, description="The code page of a text file that is not Unicode, such as cp1251 or gbk."
    )

    @property
    def roles(self) -> dict[str, str]:
        """The column that each role names, if any."""
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    @property
    def left_out(self) -> list[str]:
        """The columns that are not features."""
        return [*(self.ignore or ()), *self.roles.values(), *([self.time] if self.time else ())]
