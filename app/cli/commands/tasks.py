"""`treegraft tasks` and `treegraft score`."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from app.cli.commands import output
from app.cli.commands.command import command
from app.cli.commands.options import (
    Answering,
    Data,
    DeleteModels,
    Label,
    Name,
    OptionalData,
    Reading,
    Selection,
    Service,
    Target,
    read,
)

cli = typer.Typer(name="tasks", help="A new site's few labelled rows.", no_args_is_help=True)

_COLUMNS = ("name", "rows", "labelled", "label", "target", "classes")

Positive = Annotated[str | None, Option(help="The class that counts as a case, in every figure and picture.")]


@command(cli)
def add(
    service: Answering,
    reading: Reading,
    name: Name,
    data: OptionalData = None,
    label: Label = None,
    target: Target = None,
    positive: Positive = None,
) -> None:
    """Add a task. It may start with no row."""
    service.show(
        service.client.add_task(
            name, data and read(data), label=label, target=target, positive=positive, **reading.given()
        ),
        _summarise,
    )


@command(cli)
def add_rows(
    service: Answering,
    reading: Reading,
    task: Name,
    data: Data,
    label: Label = None,
    positive: Positive = None,
) -> None:
    """Add rows to a task."""
    service.show(
        service.client.add_rows(task, read(data), label=label, positive=positive, **reading.given()),
        _summarise,
    )


@command(cli)
def replace_rows(
    service: Answering,
    reading: Reading,
    task: Name,
    data: Data,
    label: Label = None,
    positive: Positive = None,
) -> None:
    """Replace a task's rows."""
    service.show(
        service.client.replace_rows(task, read(data), label=label, positive=positive, **reading.given()),
        _summarise,
    )


@command(cli)
def rows(
    service: Answering,
    task: Name,
    labelled: Annotated[bool | None, Option("--labelled/--unlabelled", help="Only such rows.")] = None,
) -> None:
    """List a task's rows, with their ids."""

    def draw(found: Sequence[Mapping[str, Any]]) -> None:
        header = ["id", "label", *(found[0]["values"] if found else ())]
        output.table(header, ([row["id"], row["label"], *row["values"].values()] for row in found))

    service.show(service.client.rows(task, labelled=labelled), draw)


@command(cli)
def label(
    service: Answering,
    task: Name,
    labels: Annotated[list[str], Argument(metavar="ID=LABEL...", help="ID= takes a label away.")],
) -> None:
    """Set or correct labels: all of them, or none."""
    if wrong := [pair for pair in labels if "=" not in pair]:
        raise typer.BadParameter(f"{wrong[0]!r} is not ID=LABEL.")
    given = {row_id: _typed(text) for row_id, text in (pair.split("=", 1) for pair in labels)}
    service.show(service.client.set_labels(task, given), _summarise)


@command(cli)
def erase_row(
    service: Service,
    task: Name,
    id: Annotated[str, Argument(help="The row's id.")],
    models: DeleteModels = None,
) -> None:
    """Erase a row."""
    service.client.erase_row(task, id, models=models)


@command(cli, "list")
def list_tasks(service: Answering) -> None:
    """List the tasks."""
    service.show(service.client.tasks(), lambda tasks: output.listing(tasks, *_COLUMNS))


@command(cli)
def show(service: Answering, task: Name) -> None:
    """Show a task and its features."""

    def describe(found: Mapping[str, Any]) -> None:
        output.details(found, *_COLUMNS)
        output.features(found["features"])

    service.show(service.client.task(task), describe)


@command(cli)
def delete(service: Service, task: Name) -> None:
    """Delete a task. Its models keep serving."""
    service.client.delete_task(task)


def score(
    service: Answering,
    selection: Selection,
    task: Name,
    theta: Annotated[
        float | None, Option(help="Use the best source alone if it leads the mean by more.")
    ] = None,
    basis: Annotated[
        Literal["auto", "constituent", "path", "mixed"], Option(help="How similarity is measured.")
    ] = "auto",
    top: Annotated[int | None, Option(help="How many of the best sources the θ rule looks at.")] = None,
    limit: Annotated[int | None, Option(help="Show at most this many.")] = None,
) -> None:
    """Rank the sources by how much they resemble a task."""
    scores = service.client.score(task, theta=theta, basis=basis, top=top, limit=limit, **selection.given())
    service.show(scores, _rank)


def _typed(label: str) -> str | int | None:
    """A whole number is a number, as it would be in a CSV file."""
    return int(label) if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", label) else label or None


def _summarise(task: Mapping[str, Any]) -> None:
    output.listing([task], *_COLUMNS)


def _rank(scores: Mapping[str, Any]) -> None:
    sources = [source | source["performance"] for source in scores["sources"]]
    measures = sources[0]["performance"] if sources else ()
    output.listing(sources, "name", "version", "basis", "similarity", "weight", *measures)
    typer.echo()
    output.say(
        f"Decision: {scores['decision']}. The best source leads the mean by {scores['margin']:.3f}, "
        f"and theta is {scores['theta']:g}."
    )
    for source in scores["sources"]:
        output.warn(f"{output.reference(source)}: {warning}" for warning in source["warnings"])
    output.skipped(scores["skipped"])
