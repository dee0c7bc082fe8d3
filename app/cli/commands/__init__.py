"""The commands that call a service, and `fit`, which needs none.

What is slow to import is imported where it is used, so that `--help` answers at once.
"""

import typer

from app.cli.commands import access, jobs, life, local, models, predictions, sources, tasks, validation
from app.cli.commands.command import command

_GROUPS, _FLOW = "Registry", "From rows to predictions"


def register(cli: typer.Typer) -> None:
    for function in (
        local.fit,
        tasks.score,
        jobs.train,
        predictions.predict,
        validation.evaluate,
        predictions.explain,
        predictions.drift,
    ):
        command(cli, panel=_FLOW)(function)
    command(sources.cli, "evaluate")(validation.evaluate_source)
    command(cli, panel=_GROUPS)(access.whoami)
    command(cli, panel=_GROUPS)(access.audit)
    for group in (sources.cli, tasks.cli, models.cli, jobs.cli, life.webhooks):
        cli.add_typer(group, rich_help_panel=_GROUPS)
