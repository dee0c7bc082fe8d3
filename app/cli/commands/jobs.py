"""`treegraft jobs` and `treegraft train`."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from app.cli.commands import models, output
from app.cli.commands.command import command
from app.cli.commands.options import Answering, Name, Selection

cli = typer.Typer(name="jobs", help="Training, under way and done.", no_args_is_help=True)

JobId = Annotated[str, Argument(help="A job's id, or `latest`.")]
Timeout = Annotated[
    float | None, Option(min=0, help="Stop waiting after this many seconds. The job goes on.")
]
State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def train(
    service: Answering,
    selection: Selection,
    name: Name,
    task: Annotated[str, Option(help="The task to train for.")],
    method: Annotated[str, Option(help="auto, recalibrate, stdt, cdv or cdv-cvm.")] = "auto",
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="One of the method's parameters."),
    ] = None,
    wait: Annotated[bool, Option(help="Follow the job to its end.")] = True,
    timeout: Timeout = None,
) -> None:
    """Train a model for a task."""
    params = dict(map(_parameter, param or []))
    job = service.client.submit(name, task, method=method, params=params, **selection.given())
    if wait:
        follow(service, job["id"], timeout)
    else:
        service.show(job, lambda submitted: _list([submitted]))


@command(cli, "list")
def list_jobs(
    service: Answering,
    state: Annotated[State | None, Option(help="Only those in this state.")] = None,
    model: Annotated[str | None, Option(help="Only those that train this model.")] = None,
) -> None:
    """List the jobs, newest first."""
    service.show(service.client.jobs(state=state, model=model), _list)


@command(cli)
def show(service: Answering, job: JobId) -> None:
    """Show a job."""
    service.show(service.client.job(job), lambda found: output.details(_flat(found), *found))


@command(cli, "wait")
def follow(service: Answering, job: JobId, timeout: Timeout = None) -> None:
    """Follow a job to its end, and show its model."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
            line = bar.add_task("queued", total=1)
            model = service.client.wait(
                job,
                timeout=timeout,
                progress=lambda now: bar.update(
                    line, completed=now["progress"], description=output.text(now["stage"])
                ),
            )
    except KeyboardInterrupt:
        output.remark("Interrupted", f"The job goes on. To stop it: treegraft jobs cancel {job}")
        raise
    service.show(model, models.describe)


@command(cli)
def cancel(service: Answering, job: JobId) -> None:
    """Cancel a job, unless it has ended."""
    service.show(service.client.cancel(job), lambda found: _list([found]))


def _parameter(given: str) -> tuple[str, Any]:
    name, equals, value = given.partition("=")
    if not equals:
        raise typer.BadParameter(f"{given!r} is not NAME=VALUE.", param_hint="--param")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _flat(job: Mapping[str, Any]) -> dict[str, Any]:
    return {**job, "model": output.reference(job["model"]), "progress": f"{job['progress']:.0%}"}


def _list(jobs: Sequence[Mapping[str, Any]]) -> None:
    output.listing(map(_flat, jobs), "id", "state", "progress", "model", "method", "created_at")
