"""The `treegraft` program, and its commands that run the service.

Each of these imports what it needs, so that the other commands start quickly.
"""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.commands import RUNNING, register
from app.platform.errors import SetupError

if TYPE_CHECKING:
    from app.platform.settings import Settings

cli = typer.Typer(
    help="Train a model from a few labelled rows and other sites' models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Attached = Annotated[int | None, typer.Option(hidden=True)]  # a socket from the server that started this one


@cli.command(rich_help_panel=RUNNING)
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    worker: Annotated[bool, typer.Option(help="Run a worker, which ends with the server.")] = True,
    processes: Annotated[int, typer.Option(min=1, help="API processes that share the port.")] = 1,
    attached: Attached = None,
) -> None:
    """Migrate the database and serve the API."""
    from app.server import Server, serve_attached

    if attached is None:
        Server(_start_logging(), host, port).run(with_worker=worker, processes=processes)
    else:
        serve_attached(_start_logging(), attached)


@cli.command(rich_help_panel=RUNNING)
def worker(attached: Attached = None) -> None:
    """Run training jobs."""
    from app.worker.loop import run_worker

    run_worker(_start_logging(), attached)


@cli.command(rich_help_panel=RUNNING)
def migrate() -> None:
    """Create the database, or bring it up to this release."""
    from app.platform.migrate import open_database

    typer.echo(f"{open_database(_start_logging()).address} is up to date.")


@cli.command(rich_help_panel=RUNNING)
def backup(file: Annotated[Path, typer.Argument(help="Where to write. It must not exist.")]) -> None:
    """Copy the SQLite database, even while it is in use."""
    from app.platform.backup import back_up
    from app.platform.database import Database
    from app.platform.settings import load_settings

    back_up(Database(load_settings().database_url), file)
    typer.echo(f"Wrote {file}. It holds every stored row, so guard it as you do the database.")


@cli.command(rich_help_panel=RUNNING)
def demo(
    port: Port = 8000,
    once: Annotated[bool, typer.Option("--once", help="Exit after the tour.")] = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Where to keep the validation report.")
    ] = None,
) -> None:
    """Take a real example through the whole flow, on a scratch registry."""
    from app.cli.scratch import run_demo

    run_demo(port, report, once=once)


@cli.command(hidden=True)
def private(parent: int) -> None:
    """Run the service that the client's `local()` starts, until the process PARENT ends."""
    from app.cli.scratch import serve_privately

    serve_privately(parent)


register(cli)


def _start_logging() -> "Settings":
    from app.platform.logs import set_up_logging
    from app.platform.settings import load_settings

    settings = load_settings()
    set_up_logging(settings)
    return settings


def main() -> None:
    # httpx would import its own command line, with click and pygments, which takes longer than most requests.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.freeze()  # Collections, including the last one at exit, can skip the modules that are loaded by now.
    try:
        cli(prog_name="treegraft")
    except SetupError as error:
        sys.exit(f"treegraft: {error}")
