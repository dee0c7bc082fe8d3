"""The base schema of every request that carries a table."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, PlainValidator, StrictBytes
from pydantic.json_schema import SkipJsonSchema

from app.formats.options import TableOptions
from app.formats.tables import Plan
from core.data.schema import Value
from core.errors import InputError

JsonRows = list[dict[str, Any]]
Horizon = Annotated[float, Field(gt=0, le=1e15)] | None


def _as_rows(rows: Any) -> Any:
    """Cells are validated later, as they are read, so that pydantic does not copy each one."""
    if rows is not None and not isinstance(rows, list):
        raise ValueError("Give a list of objects, one for each row")
    return rows


class TableUpload(TableOptions):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rows: Annotated[
        JsonRows | None, PlainValidator(_as_rows, json_schema_input_type=list[dict[str, Value | None]] | None)
    ] = Field(None, description="The table, with an object for each row. Null is a missing value.")
    data: SkipJsonSchema[StrictBytes | None] = None
    extrapolate: bool = Field(
        False, description="Accept values that look like another unit, epoch or coding than earlier rows."
    )

    @property
    def has_table(self) -> bool:
        return self.rows is not None or self.data is not None

    def table(self) -> bytes | JsonRows:
        if self.rows is not None and self.data is not None:
            raise InputError("Send the table once: as 'rows' or as the file 'data'.")
        table = self.data if self.rows is None else self.rows
        if table is None:
            raise InputError("The request has no table. Send 'rows' in JSON, or the file 'data' in a form.")
        return table

    def options(self, stored: Plan | None = None) -> Plan:
        """Return the options that came with this table, merged with the `stored` ones."""
        return Plan.of(self) if stored is None else stored.with_request(self)
