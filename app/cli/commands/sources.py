"""`treegraft sources`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from app.cli.commands import output
from app.cli.commands.command import command
from app.cli.commands.options import (
    Answering,
    Data,
    DeleteModels,
    Force,
    Label,
    Learner,
    ModelFile,
    Name,
    OptionalData,
    Output,
    Prediction,
    Reading,
    Reference,
    Service,
    SourceClasses,
    Target,
    check_output,
    names,
    names_option,
    read,
)

cli = typer.Typer(name="sources", help="Other sites' trees and rows.", no_args_is_help=True)

_COLUMNS = ("name", "version", "aliases", "data", "rows", "trees", "target", "classes", "tags", "owner")

_Use = Annotated[list[str] | None, names_option("All who may see and train on it; * for everyone.")]
_Rows = Annotated[list[str] | None, names_option("All who may also train on its rows; * for everyone.")]
_Model = Annotated[list[str] | None, names_option("All who may also see its model; * for everyone.")]


@command(cli)
def add(
    service: Answering,
    reading: Reading,
    name: Name,
    data: OptionalData = None,
    label: Label = None,
    target: Target = None,
    model: ModelFile = None,
    check: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Rows with the model's own predictions, to compare."),
    ] = None,
    prediction: Prediction = None,
    score: Annotated[str | None, Option(help="A column of the task's rows, which is the prediction.")] = None,
    link: Annotated[
        Literal["identity", "logistic", "exp", "rank"] | None,
        Option(help="How --score becomes a prediction; rank if it only orders rows."),
    ] = None,
    classes: SourceClasses = None,
    task: Annotated[str | None, Option(help="One of your tasks, whose labelled rows are the table.")] = None,
    learner: Learner = "tree",
    keep_data: Annotated[bool, Option(help="Store the rows. They are sent either way; see `fit`.")] = True,
    split_by: Annotated[str | None, Option(help="Add a source for each value of this column.")] = None,
    description: Annotated[str | None, Option(help="Free text.")] = None,
    tags: Annotated[list[str] | None, names_option("Words by which to select the source.")] = None,
    use: _Use = None,
    share_rows: _Rows = None,
    share_model: _Model = None,
) -> None:
    """Add a model, a table with its label or a model's predictions, a score, or a task's labelled rows."""
    options = reading.given(
        target=target,
        task=task,
        prediction=prediction,
        score=score,
        link=link,
        learner=learner,
        keep_data=keep_data,
        description=description,
        tags=names(tags),
        use=names(use),
        share_rows=names(share_rows),
        share_model=names(share_model),
    )
    if split_by is None:
        table, trees = data and read(data), model and read(model)
        added = service.client.add_source(
            name, table, label=label, model=trees, check=check, classes=names(classes), **options
        )
        service.show(added, lambda source: _list([source]))
    elif data is None or label is None or model is not None:
        raise typer.BadParameter("it takes a table and --label, and no --model.", param_hint="--split-by")
    else:
        service.show(
            service.client.add_sources(name, read(data), label=label, split_by=split_by, **options), _list
        )


@command(cli, "list")
def list_sources(
    service: Answering,
    tag: Annotated[str | None, Option(help="Only those with this tag.")] = None,
    data: Annotated[
        Literal["available", "withheld"] | None, Option(help="Only those with or without rows.")
    ] = None,
) -> None:
    """List the latest version of each source."""
    service.show(service.client.sources(tag=tag, data=data), _list)


@command(cli)
def show(service: Answering, source: Reference) -> None:
    """Show a source and its features."""

    def describe(found: Mapping[str, Any]) -> None:
        output.details(
            found,
            "name",
            "version",
            "aliases",
            "description",
            "tags",
            "data",
            "rows",
            "kind",
            "checked",
            "surrogate",
            "trees",
            "target",
            "classes",
        )
        output.features(found["features"])

    service.show(service.client.source(source), describe)


@command(cli)
def versions(service: Answering, name: Name) -> None:
    """List a source's versions."""
    service.show(service.client.source_versions(name), _list)


@command(cli)
def export(service: Service, source: Reference, to: Output = None) -> None:
    """Write a source's tree document."""
    output.write(to, output.as_json(service.client.source_document(source)))


@command(cli)
def predict(service: Answering, reading: Reading, source: Reference, data: Data, to: Output = None) -> None:
    """Write a source's own predictions for a table, as CSV, to check them against the original's."""
    check_output(data, to)
    if service.as_json:
        output.write(to, output.as_json(service.client.predict_source(source, read(data), **reading.given())))
        return
    content, warnings = service.client.predict_source_csv(source, read(data), **reading.given())
    output.write(to, content)
    output.warn(warnings)


@command(cli)
def alias(service: Service, name: Name, alias: Name, version: int) -> None:
    """Make NAME@ALIAS mean a version."""
    service.client.set_source_alias(name, alias, version)


@command(cli)
def unalias(service: Service, name: Name, alias: Name) -> None:
    """Drop an alias."""
    service.client.drop_source_alias(name, alias)


@command(cli)
def share(service: Answering, name: Name, use: _Use = None, rows: _Rows = None, model: _Model = None) -> None:
    """Say who may use a source. This replaces `rows` and `model`, and `use` if it is given; '' is nobody."""
    lists = service.client.share_source(
        name, use=names(use), rows=names(rows) or [], model=names(model) or []
    )
    service.show(lists, _sharing)


@command(cli)
def sharing(service: Answering, name: Name) -> None:
    """Show who may use a source."""
    service.show(service.client.source_sharing(name), _sharing)


@command(cli)
def withdraw(service: Answering, source: Reference, models: DeleteModels = None) -> None:
    """Erase a source's rows, and keep its model."""

    def describe(answer: Mapping[str, Any]) -> None:
        output.say(f"The rows of {source} are erased.")
        if answer["models"]:
            output.say(
                "These models were deleted:" if models else "These may hold some; --models deletes them:"
            )
            output.listing(answer["models"], "name", "version", "owner")
        output.warn(f"The job {job} had been given the rows, and has failed." for job in answer["jobs"])

    service.show(service.client.withdraw_source(source, models=models), describe)


@command(cli)
def delete(service: Service, source: Reference, force: Force = False) -> None:
    """Delete a version or, given a bare name, every version."""
    service.client.delete_source(source, force=force)


def _sharing(answer: Mapping[str, Any]) -> None:
    output.details(answer, "use", "rows", "model")


def _list(sources: Sequence[Mapping[str, Any]]) -> None:
    output.listing(sources, *_COLUMNS, *["surrogate"] * any(source["surrogate"] for source in sources))
    output.warn(
        f"{source['name']}: {warning}" for source in sources for warning in source.get("warnings", ())
    )
