"""The calls that validate a model or a source on a labelled table."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack, cast

from treegraft_client.answers import Evaluation
from treegraft_client.calls.base import Calls, Decisions
from treegraft_client.connection import route
from treegraft_client.uploads import Table, body


class Validating(Decisions, total=False):
    """`by` is a column of subgroups. `against_source` is a source to compare with, and `beside` has more."""

    by: str | None
    against_source: str | None
    beside: Sequence[str] | None


class ValidationCalls(Calls):
    """In each call, `against` names a model to compare with on the same rows."""

    def evaluate(
        self,
        model: str,
        data: Table,
        *,
        label: str | None = None,
        against: str | None = None,
        **options: Unpack[Validating],
    ) -> Evaluation:
        """Measure a model on a labelled table, less any rows that it was trained on."""
        request = body({"label": label, "against": against, **options}, data)
        return cast(Evaluation, self._call("POST", "models", model, "evaluate", reads=True, **request))

    def evaluate_source(
        self,
        source: str,
        data: Table,
        *,
        label: str | None = None,
        against: str | None = None,
        **options: Unpack[Validating],
    ) -> Evaluation:
        """Measure a source, as it is, on a labelled table."""
        request = body({"label": label, "against": against, **options}, data)
        return cast(Evaluation, self._call("POST", "sources", source, "evaluate", reads=True, **request))

    def validation_report(self, model: str, data: Table, **options: Any) -> str:
        """As `evaluate`, but return one page of HTML, to save in UTF-8."""
        return self._report(route("models", model, "evaluate"), data, options)

    def source_validation_report(self, source: str, data: Table, **options: Any) -> str:
        """As `evaluate_source`, but return one page of HTML, to save in UTF-8."""
        return self._report(route("sources", source, "evaluate"), data, options)

    def _report(self, path: str, data: Table, options: Mapping[str, Any]) -> str:
        headers = {"Accept": "text/html"}
        return self._connection.send("POST", path, reads=True, headers=headers, **body(options, data)).text
