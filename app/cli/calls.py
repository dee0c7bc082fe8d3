"""The commands that need more than one of the client's methods, or other arguments than it takes."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

from app.cli import local, output, views
from app.cli.builder import AsJson, Key, Url, from_json
from treegraft_client import BadArgument, Client, arguments
from treegraft_client.answers import Job, Json
from treegraft_client.client import JobId, Name, Reference, Timeout

Report = Annotated[Path | None, "Also save the validation report, in HTML, to this file."]


def add_source(
    client: Client,
    name: Name,
    data: bytes | None = None,
    *,
    model: Annotated[bytes | None, "A model document, or a skops, ONNX, PMML or booster file."] = None,
    check: Annotated[bytes | None, "A table with the model's own predictions, to check it against."] = None,
    split_by: Annotated[str | None, "Add a source for each value of this column."] = None,
    **options: Unpack[arguments.SourceOptions],
) -> Any:
    """Add a model, a table with its label or a model's predictions, a score, or a task's labelled rows."""
    if split_by is None:
        return client.add_source(name, data, model=model, check=check, **options)
    if data is None or model is not None or check is not None:
        raise BadArgument("--split-by takes a table and --label, and no --model.")
    return client.add_sources(name, data, split_by=split_by, **options)


def label(
    client: Client,
    task: Name,
    labels: Annotated[list[str], "Pairs of ID=LABEL. ID= removes a label."],
    *,
    time: Annotated[list[str] | None, "ID=TIME, for a time to an event. Repeatable."] = None,
    extrapolate: Annotated[bool | None, "Accept times that seem to be in another unit."] = None,
) -> Any:
    """Set or correct labels. If one is refused, none is changed."""

    def typed(text: str) -> str | int | None:
        """A whole number is a number, as it would be in a CSV file."""
        return int(text) if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) else text or None

    times = _pairs(time, "ID=TIME", from_json) if time else None
    return client.set_labels(task, _pairs(labels, "ID=LABEL", typed), times=times, extrapolate=extrapolate)


def train(
    client: Client,
    name: Name,
    *,
    task: Annotated[str, "The task to train for."],
    param: Annotated[list[str] | None, "One of the method's parameters, as NAME=VALUE. Repeatable."] = None,
    wait: Annotated[bool, "Wait for the job to end."] = True,
    timeout: Timeout = None,
    as_json: AsJson = False,
    **options: Unpack[arguments.TrainOptions],
) -> None:
    """Train a model for a task. Without --sources or --tags, it uses every source."""
    params = from_json(str(options.get("params", "{}")))
    if not isinstance(params, dict):
        raise BadArgument('--params must be a JSON object, such as {"theta": 0.1}.')
    options["params"] = params | _pairs(param or [], "NAME=VALUE", from_json)
    job = client.submit(name, task, **options)
    if wait:
        output.show(follow(client, job["id"], timeout=timeout), views.model, as_json)
    else:
        output.show(job, views.jobs, as_json)


def follow(client: Client, job: JobId, *, timeout: Timeout = None) -> Any:
    """Wait for a job to end, and show its model."""
    try:
        if not sys.stderr.isatty():
            return client.wait(job, timeout=timeout)
        from rich import console, progress

        stage = progress.TextColumn("{task.description}", markup=False)
        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), stage
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            line = bar.add_task("queued", total=1)

            def update(now: Job) -> None:
                bar.update(line, completed=now["progress"], description=output.text(now["stage"]))

            return client.wait(job, timeout=timeout, progress=update)
    except KeyboardInterrupt:
        output.remark("Interrupted", f"The job keeps running. To stop it: treegraft jobs cancel {job}")
        raise


def predict(
    model: Annotated[
        str, "NAME, NAME@3, NAME@ALIAS, or the path of an exported file, which needs no server."
    ],
    data: bytes,
    *,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
    **options: Unpack[arguments.PredictOptions],
) -> Any:
    """Write a label and probabilities, or a value and its interval, for each row of a table, as CSV."""
    if local.is_exported_file(model):
        return local.predict(Path(model), data, options, as_json)
    client = Client(url, key)
    if as_json:
        return client.predict(model, data, **options)
    return _csv(client.predict_csv(model, data, **options))


def predict_source(
    client: Client,
    source: Reference,
    data: bytes,
    *,
    as_json: AsJson = False,
    **options: Unpack[arguments.SourcePredictOptions],
) -> Any:
    """Write a source's own predictions for a table, as CSV."""
    if as_json:
        return client.predict_source(source, data, **options)
    return _csv(client.predict_source_csv(source, data, **options))


def evaluating(evaluate: Callable[..., Any], draw_report: Callable[..., str]) -> Callable[..., Any]:
    """Add --report to the client's method that evaluates a model, or a source."""

    def command(
        client: Client,
        name: Reference,
        data: bytes,
        *,
        report: Report = None,
        **options: Unpack[arguments.EvaluateOptions],
    ) -> Any:
        if report is not None:
            output.save(report, draw_report(client, name, data, **options))
        return evaluate(client, name, data, **options)

    command.__doc__ = evaluate.__doc__
    return command


def held_out(client: Client, model: Reference, *, as_json: AsJson = False) -> None:
    """List the cross-validated prediction for each labelled row of a model's task."""

    def view(rows: list[Json]) -> None:
        headings = [f"probability_{name}" for name in client.model(model)["classes"]] or ["value"]
        own = views.outcome_keys(rows)
        lines = ([*map(row.get, own), *(row.get("probabilities") or [row["value"]])] for row in rows)
        output.table([*own, *headings], lines)
        if not rows:
            output.warn(["There are none: the model was not evaluated, or its task's rows are gone."])

    output.show(client.held_out(model), view, as_json)


def suggest(client: Client, model: Reference, *, count: Annotated[int, "How many rows."] = 10) -> Json:
    """List the ids of the unlabelled rows that are most worth labelling next, one on each line."""
    ids = client.suggest(model, count)
    shortage = f"Only {len(ids):,} of the task's rows had no label. Add more to choose from."
    return {"ids": ids, "warnings": [shortage]} if len(ids) < count else {"ids": ids}


def rollback(client: Client, name: Name, alias: Name) -> Json:
    """Move an alias back to its previous version."""
    return {"name": name, "alias": alias, "version": client.rollback(name, alias)}


def export(
    client: Client,
    model: Reference,
    *,
    to: Annotated[Path, "The file to write. If its name ends in .onnx, that is the default format."],
    **options: Unpack[arguments.ExportOptions],
) -> None:
    """Write a model that holds no rows as a data-only file."""
    if to.suffix.lower() == ".onnx":
        options.setdefault("format", "onnx")
    output.save(to, client.export(model, **options))


def add_webhook(
    client: Client,
    address: Annotated[str, "The receiver's URL, on a host in TREEGRAFT_WEBHOOK_HOSTS."],
    *,
    events: Annotated[Sequence[str], "The events to send. The default is all of them."] = (),
) -> Any:
    """Add a webhook, and show its secret. The secret is not shown again."""
    return client.add_webhook(
        address, events or ["job.succeeded", "job.failed", "job.cancelled", "alias.moved"]
    )


def _csv(answer: tuple[bytes, list[str]]) -> bytes:
    content, warnings = answer
    output.warn(warnings)
    return content


def _pairs(pairs: list[str], form: str, read: Callable[[str], Any]) -> Json:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise BadArgument(f"{wrong[0]!r} is not {form}.")
    return {name: read(value) for name, value in (pair.split("=", 1) for pair in pairs)}
