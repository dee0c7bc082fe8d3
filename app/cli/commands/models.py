"""`treegraft models`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from app.cli.commands import output
from app.cli.commands.command import command
from app.cli.commands.options import Answering, Force, Name, Output, Reference, Service

cli = typer.Typer(name="models", help="Trained models.", no_args_is_help=True)


@command(cli, "list")
def list_models(
    service: Answering,
    source: Annotated[str | None, Option(help="Only those built on this source.")] = None,
    task: Annotated[str | None, Option(help="Only those of this task.")] = None,
) -> None:
    """List the latest version of each model."""
    service.show(service.client.models(source=source, task=task), _list)


@command(cli)
def show(service: Answering, model: Reference) -> None:
    """Show a model, its sources, and whether they helped."""
    service.show(service.client.model(model), describe)


@command(cli)
def versions(service: Answering, name: Name) -> None:
    """List a model's versions."""
    service.show(service.client.model_versions(name), _list)


@command(cli)
def held_out(service: Answering, model: Reference) -> None:
    """List each labelled row of a model's task, as predicted without it."""

    def draw(rows: Sequence[Mapping[str, Any]]) -> None:
        headings = [f"probability_{name}" for name in service.client.model(model)["classes"]] or ["value"]
        lines = ([row["id"], row["label"], *(row.get("probabilities") or [row["value"]])] for row in rows)
        output.table(["id", "label", *headings], lines)
        if not rows:
            output.warn(["There are none: the model was not evaluated, or its task's rows are gone."])

    service.show(service.client.held_out(model), draw)


@command(cli)
def sites(service: Answering, model: Reference) -> None:
    """List a fleet's sites with the model's held-out figures at each, the worst first."""

    def draw(found: Sequence[Mapping[str, Any]]) -> None:
        if found:
            output.listing(found, *found[0])
        else:
            output.warn(["There are none: the model's task has no `site`, or the model was not evaluated."])

    service.show(service.client.sites(model), draw)


@command(cli)
def export(
    service: Service,
    model: Reference,
    to: Annotated[Path, Option("--output", "-o", dir_okay=False, help="The file to write.")],
    format: Annotated[
        Literal["safetensors", "onnx"] | None, Option(help="By default, onnx if the file's name ends so.")
    ] = None,
    level: Annotated[float | None, Option(help="Of a quantity's intervals in an ONNX file: 0.9.")] = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Let an ONNX file answer for values that look like another unit.")
    ] = False,
) -> None:
    """Write a model that holds no source rows as a data-only file."""
    format = format or ("onnx" if to.suffix.lower() == ".onnx" else None)
    output.write(to, service.client.export(model, format=format, level=level, extrapolate=extrapolate))


@command(cli)
def report(service: Service, model: Reference, to: Output = None) -> None:
    """Write a model's report, a page of HTML."""
    output.write(to, service.client.report(model).encode())


@command(cli)
def alias(service: Service, name: Name, alias: Name, version: int) -> None:
    """Make NAME@ALIAS mean a version."""
    service.client.set_model_alias(name, alias, version)


@command(cli)
def unalias(service: Service, name: Name, alias: Name) -> None:
    """Drop an alias."""
    service.client.drop_model_alias(name, alias)


@command(cli)
def delete(service: Service, model: Reference, force: Force = False) -> None:
    """Delete a version or, given a bare name, every version."""
    service.client.delete_model(model, force=force)


def describe(model: Mapping[str, Any]) -> None:
    evidence = model["evidence"] and model["evidence"]["summary"]
    keys = [
        "name",
        "version",
        "aliases",
        "task",
        "method",
        "params",
        "target",
        "classes",
        "positive",
        "verdict",
        "evidence",
    ]
    output.details({**model, "evidence": evidence}, *keys, *(["solver"] if model["solver"] else []))
    typer.echo()
    weights = [[output.reference(source), source["weight"]] for source in model["sources"]]
    output.table(["source", "weight"], [*weights, ["(the task's rows)", model["target_weight"]]])
    output.evidence(model["evidence"])
    output.skipped(model["skipped"])


def _list(models: Sequence[Mapping[str, Any]]) -> None:
    output.listing(models, "name", "version", "aliases", "task", "method", "target", "classes", "verdict")
