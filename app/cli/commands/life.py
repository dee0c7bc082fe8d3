"""The commands of a model in use: suggestions, its policy, rollback, and `treegraft webhooks`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer
from typer import Argument, Option

from app.cli.commands import models, output
from app.cli.commands.command import command
from app.cli.commands.options import Answering, Name, Reference, Service, names, names_option

webhooks = typer.Typer(name="webhooks", help="Addresses that are told of events.", no_args_is_help=True)

_EVENTS = ["job.succeeded", "job.failed", "job.cancelled", "alias.moved"]


@command(models.cli)
def suggest(
    service: Answering,
    model: Reference,
    count: Annotated[int, Option(min=1, help="How many rows.")] = 10,
) -> None:
    """List the ids of the unlabelled rows that are most worth labelling next, one a line."""

    def show(answer: Mapping[str, Any]) -> None:
        for row_id in answer["ids"]:
            output.say(str(row_id))
        if (found := len(answer["ids"])) < count:
            output.warn([f"Only {found:,} of the task's rows had no label. Add more to choose from."])

    service.show({"ids": service.client.suggest(model, count)}, show)


@command(models.cli)
def set_policy(
    service: Answering,
    name: Name,
    retrain_after: Annotated[int, Option(min=1, help="Retrain once this many labels are new or changed.")],
    alias: Annotated[
        str, Option(help="Moved to each new version, if a comparison allows it.")
    ] = "production",
    keep: Annotated[
        int | None,
        Option(min=1, help="How many of its versions to retain, besides those that an alias needs."),
    ] = None,
) -> None:
    """Retrain a model as labels arrive."""
    stored = service.client.set_policy(name, retrain_after=retrain_after, alias=alias, keep=keep)
    service.show(stored, _describe_policy)


@command(models.cli)
def policy(service: Answering, name: Name) -> None:
    """Show a model's policy, and how many labels are new."""
    service.show(service.client.policy(name), _describe_policy)


@command(models.cli)
def drop_policy(service: Service, name: Name) -> None:
    """Stop retraining a model."""
    service.client.drop_policy(name)


@command(models.cli)
def rollback(service: Answering, name: Name, alias: Name) -> None:
    """Move an alias back to where it last was."""
    moved = {"name": name, "alias": alias, "version": service.client.rollback(name, alias)}
    service.show(moved, lambda answer: output.details(answer, *answer))


@command(webhooks)
def add(
    service: Answering,
    address: Annotated[str, Argument(help="The receiver's URL, on a host in TREEGRAFT_WEBHOOK_HOSTS.")],
    events: Annotated[list[str] | None, names_option(f"Of {', '.join(_EVENTS)}. By default, all.")] = None,
) -> None:
    """Add a webhook, and show its secret, this once."""
    added = service.client.add_webhook(address, names(events) or _EVENTS)
    service.show(added, lambda answer: output.details(answer, "id", "url", "events", "secret"))


@command(webhooks, "list")
def list_webhooks(service: Answering) -> None:
    """List the webhooks, and how their deliveries go."""
    keys = "id", "url", "events", "state", "pending", "last_error"
    service.show(service.client.webhooks(), lambda items: output.listing(items, *keys))


@command(webhooks)
def delete(service: Service, id: Annotated[str, Argument(help="The webhook's id.")]) -> None:
    """Delete a webhook and its pending events."""
    service.client.delete_webhook(id)


def _describe_policy(answer: Mapping[str, Any]) -> None:
    keys = "name", "task", "owners", "retrain_after", "new_labels", "alias", "keep", "suspended"
    output.details(answer, *keys)
