"""The calls that put a table to a model."""

from typing import Unpack, cast

from treegraft_client.answers import (
    Drift,
    Json,
    Predictions,
)
from treegraft_client.calls.base import Calls, Decisions
from treegraft_client.connection import route
from treegraft_client.uploads import Table, TableOptions, body


class PredictionCalls(Calls):
    def predict(
        self, model: str, data: Table, *, margins: bool = False, **options: Unpack[Decisions]
    ) -> Predictions:
        request = body(options, data) | {"query": {"margins": margins or None}}
        return cast(Predictions, self._call("POST", "models", model, "predict", reads=True, **request))

    def predict_csv(
        self, model: str, data: Table, *, margins: bool = False, **options: Unpack[Decisions]
    ) -> tuple[bytes, list[str]]:
        """The predictions as the content of a CSV file, and the warnings."""
        request = body(options, data) | {"query": {"margins": margins or None}}
        return self._csv(route("models", model, "predict"), request)

    def drift(self, model: str, data: Table, **options: Unpack[TableOptions]) -> Drift:
        """Which of the table's columns differ from those of the rows that the model was trained on."""
        return cast(Drift, self._call("POST", "models", model, "drift", reads=True, **body(options, data)))

    def explain(
        self, model: str, data: Table, *, top: int | None = None, **options: Unpack[TableOptions]
    ) -> Json:
        """For each row, what each source and each feature contributed. `top` lists only so many features."""
        request = body({"top": top, **options}, data)
        return cast(Json, self._call("POST", "models", model, "explain", reads=True, **request))
