"""The calls on sources."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack, cast

from treegraft_client.answers import (
    Json,
    Sharing,
    Source,
    SourcePredictions,
    SourceSummary,
    Withdrawal,
)
from treegraft_client.calls.base import Calls, SourceOptions
from treegraft_client.connection import route
from treegraft_client.describing import read_exactly, surrogate_document
from treegraft_client.errors import BadArgument, ServiceError, UnsupportedModel
from treegraft_client.uploads import Table, TableOptions, body, is_file


class SourceCalls(Calls):
    def add_source(
        self,
        name: str,
        data: Table | None = None,
        *,
        label: str | None = None,
        model: Any = None,
        check: Table | None = None,
        sample: Any = None,
        **options: Unpack[SourceOptions],
    ) -> Source:
        """Add a `model`, a table with its `label` or `prediction`, a `score`, or a `task`'s labelled rows.

        `model` is a file, a model document or a fitted object. An object is read exactly where it can be, and
        checked on made-up rows. Otherwise it needs a `sample` of rows like those it was fitted on, and a
        surrogate is fitted on this machine. No row of the sample is sent.
        """

        def send(model: Any, check: Table | None) -> Source:
            request = body({"name": name, "label": label, **options}, data, model, check)
            return cast(Source, self._call("POST", "sources", **request))

        if model is None or is_file(model) or isinstance(model, Mapping):
            if sample is not None:
                raise BadArgument(
                    "`sample` is for a fitted object. For a file, see `check` and `prediction`."
                )
            return send(model, check)
        columns = options.get("columns") if is_file(data) else options.pop("columns", None)
        if columns is not None:
            others = (label, options.get("id"), *(options.get("ignore") or ()))
            columns = [column for column in columns if column not in others]
        try:
            document, rows = read_exactly(
                model, columns, options.get("missing_values"), checked=check is None
            )
            return send(document, check if check is not None else rows or None)
        except (UnsupportedModel, ServiceError) as error:
            # The service refuses a reading that fails its check, or is too large.
            refused = isinstance(error, UnsupportedModel) or (error.status in (413, 422) and check is None)
            if sample is None or not refused:
                raise
        return send(surrogate_document(model, sample, columns, options.get("classes")), None)

    def add_sources(
        self, name: str, data: Table, *, label: str, split_by: str, **options: Unpack[SourceOptions]
    ) -> list[Source]:
        """Add a source for each value of the column `split_by`."""
        request = body({"name": name, "label": label, "split_by": split_by, **options}, data)
        return cast(list[Source], self._call("POST", "sources", **request)["items"])

    def sources(
        self, *, tag: str | None = None, data: Literal["available", "withheld"] | None = None
    ) -> list[SourceSummary]:
        return self._list("sources", tag=tag, data=data)

    def source(self, name: str) -> Source:
        return cast(Source, self._call("GET", "sources", name))

    def source_versions(self, name: str) -> list[SourceSummary]:
        return self._list("sources", name, "versions")

    def source_document(self, name: str) -> Json:
        """The source's tree document."""
        return cast(Json, self._call("GET", "sources", name, "model"))

    def predict_source(self, source: str, data: Table, **options: Unpack[TableOptions]) -> SourcePredictions:
        """The source's own, unadapted predictions, to check against the model that was uploaded."""
        answer = self._call("POST", "sources", source, "predict", reads=True, **body(options, data))
        return cast(SourcePredictions, answer)

    def predict_source_csv(
        self, source: str, data: Table, **options: Unpack[TableOptions]
    ) -> tuple[bytes, list[str]]:
        return self._csv(route("sources", source, "predict"), body(options, data))

    def set_source_alias(self, name: str, alias: str, version: int) -> None:
        self._call("PUT", "sources", name, "aliases", alias, json={"version": version})

    def drop_source_alias(self, name: str, alias: str) -> None:
        self._call("DELETE", "sources", name, "aliases", alias)

    def share_source(
        self,
        name: str,
        *,
        use: Sequence[str] | None = None,
        rows: Sequence[str] = (),
        model: Sequence[str] = (),
    ) -> Sharing:
        """Name all who may `use` the source, who may train on its `rows`, and who may see its `model`.

        `use` stays as it is if it is not given.
        """
        lists = body({"use": use, "rows": rows, "model": model})
        return cast(Sharing, self._call("PUT", "sources", name, "sharing", **lists))

    def source_sharing(self, name: str) -> Sharing:
        return cast(Sharing, self._call("GET", "sources", name, "sharing"))

    def withdraw_source(self, name: str, *, models: bool | None = None) -> Withdrawal:
        """Erase the source's rows. If models were trained on them, `models` must say whether those go too."""
        return cast(Withdrawal, self._call("POST", "sources", name, "withdraw", query={"models": models}))

    def delete_source(self, name: str, *, force: bool = False) -> None:
        """A bare name deletes every version. One that an alias points at needs `force`."""
        self._call("DELETE", "sources", name, query={"force": force})
