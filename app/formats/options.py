"""The options that a caller may send with a table."""

import csv
from typing import Annotated, Any, Literal

from charset_normalizer.constant import IANA_SUPPORTED
from charset_normalizer.utils import iana_name
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, Strict, StrictBool, StrictStr

from app.formats.json import parse_json
from app.formats.lists import split_list
from app.platform.limits import Limits

ROLES = ("id", "group")
"""The options that name a column which is not a feature, and whose values a task keeps for each row."""

Scalar = (
    StrictStr
    | StrictBool
    | Annotated[int, Strict(), Field(ge=-(2**63), lt=2**63)]
    | Annotated[float, Strict(), Field(allow_inf_nan=False)]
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
    if isinstance(value := _from_json(value), str):
        try:
            return split_list(value)
        except csv.Error as error:
            raise ValueError(f"is not a comma-separated list: {error}") from None
    return [value] if isinstance(value, int | float) else value


def _known_encoding(name: str | None) -> str | None:
    if name is not None and (name := iana_name(name, strict=False)) not in IANA_SUPPORTED:
        raise ValueError("is not a known encoding, such as cp1251 or gbk")
    return name


_TEXT, _JSON, _LIST = map(BeforeValidator, (_blank_as_unset, _from_json, _from_list))
Text = Annotated[str | None, _TEXT]
Names = Annotated[list[str] | None, _LIST]
Values = Annotated[list[Scalar] | None, _LIST]


class Unit(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """A change of unit: value * times + plus."""

    times: float = Field(default=1.0, gt=0)
    plus: float = 0.0


def _option(description: str) -> Any:
    return Field(default=None, description=description)


class TableOptions(BaseModel):
    categorical: Names = _option("Columns whose numbers are codes, not amounts.")
    ignore: Names = _option("Columns to leave out, such as names.")
    id: Text = _option("The column that identifies rows. It is not a feature, and predictions repeat it.")
    group: Text = _option("A column, such as the patient, whose rows are held out together. Not a feature.")
    site: Text = _option("For a task with many sites, the site column. Rows to predict need it too.")
    time: Text = _option("With `target=event`, the column of times to the event or to the end of follow-up.")
    columns: Names = _option("The column names, for a file with no header.")
    rename: Annotated[dict[str, str] | None, _JSON] = _option('New names for columns: `{"Alter": "age"}`.')
    label_map: Annotated[dict[str, Scalar | None] | None, _JSON] = _option(
        'New values for labels: `{"0": "healthy"}`. Null means no label.'
    )
    value_map: Annotated[dict[str, dict[str, Scalar | None]] | None, _JSON] = _option(
        'New values for categories, by column: `{"sex": {"1": "male"}}`.'
    )
    missing_values: Annotated[list[Scalar] | dict[str, Values] | None, _LIST] = _option(
        'Values that mean missing: `[-999]` in every column, or by column: `{"chol": [0]}`.'
    )
    units: Annotated[dict[str, Unit] | None, _JSON] = _option(
        'Unit conversions, by column: `{"temp": {"times": 1.8, "plus": 32}}`.'
    )
    decimal: Annotated[Literal[".", ","] | None, _TEXT] = _option("The decimal mark, if 1,234 is ambiguous.")
    date_order: Annotated[Literal["dmy", "mdy"] | None, _TEXT] = _option(
        "Whether the day or the month comes first, if 01/02/2024 is ambiguous."
    )
    dates: Names = _option("Columns of dates that are written as numbers, such as 20240131.")
    sheet: Text = _option("The worksheet to read, in a workbook that has several.")
    encoding: Annotated[Text, AfterValidator(_known_encoding)] = _option(
        "The code page of a text file that is not Unicode, such as cp1251 or gbk."
    )

    @property
    def roles(self) -> dict[str, str]:
        """The column that each role names, if any."""
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    @property
    def left_out(self) -> list[str]:
        """The columns that are not features."""
        return [*(self.ignore or ()), *self.roles.values(), *([self.time] if self.time else ())]
