"""The table of commands. Most are one of the client's methods, and a view of its answer."""

import typer

from app.cli import calls, keys, local, views
from app.cli.builder import Command, add_commands
from treegraft_client import Client

RUNNING, _REGISTRY = "Run the service", "Registry"

_MAIN = {
    "fit": Command(local.fit, saves=True),
    "score": Command(Client.score, views.scores),
    "train": Command(calls.train),
    "predict": Command(calls.predict, saves=True),
    "evaluate": Command(calls.evaluating(Client.evaluate, Client.validation_report), views.evaluation),
    "explain": Command(Client.explain, saves=True),
    "drift": Command(Client.drift, views.drift),
}
_ACCESS = {"whoami": Command(Client.whoami, views.identity), "audit": Command(Client.audit, views.audit)}
_SOURCES = {
    "add": Command(calls.add_source, views.sources),
    "list": Command(Client.sources, views.sources),
    "show": Command(Client.source, views.source),
    "versions": Command(Client.source_versions, views.sources),
    "export": Command(Client.source_document, saves=True),
    "predict": Command(calls.predict_source, saves=True),
    "evaluate": Command(
        calls.evaluating(Client.evaluate_source, Client.source_validation_report), views.evaluation
    ),
    "alias": Command(Client.set_source_alias),
    "unalias": Command(Client.drop_source_alias),
    "share": Command(Client.share_source, views.sharing),
    "sharing": Command(Client.source_sharing, views.sharing),
    "withdraw": Command(Client.withdraw_source, views.withdrawal),
    "delete": Command(Client.delete_source),
}
_TASKS = {
    "add": Command(Client.add_task, views.task_summary),
    "add-rows": Command(Client.add_rows, views.task_summary),
    "replace-rows": Command(Client.replace_rows, views.task_summary),
    "rows": Command(Client.rows, views.rows),
    "label": Command(calls.label, views.task_summary),
    "erase-row": Command(Client.erase_row),
    "list": Command(Client.tasks, views.tasks),
    "show": Command(Client.task, views.task),
    "delete": Command(Client.delete_task),
}
_MODELS = {
    "list": Command(Client.models, views.models),
    "show": Command(Client.model, views.model),
    "versions": Command(Client.model_versions, views.models),
    "held-out": Command(calls.held_out),
    "sites": Command(Client.sites, views.sites),
    "export": Command(calls.export),
    "report": Command(Client.report, saves=True),
    "alias": Command(Client.set_model_alias),
    "unalias": Command(Client.drop_model_alias),
    "rollback": Command(calls.rollback, views.alias),
    "suggest": Command(calls.suggest, views.suggestions),
    "set-policy": Command(Client.set_policy, views.policy),
    "policy": Command(Client.policy, views.policy),
    "drop-policy": Command(Client.drop_policy),
    "delete": Command(Client.delete_model),
}
_JOBS = {
    "list": Command(Client.jobs, views.jobs),
    "show": Command(Client.job, views.job),
    "wait": Command(calls.follow, views.model),
    "cancel": Command(Client.cancel, views.jobs),
}
_WEBHOOKS = {
    "add": Command(calls.add_webhook, views.new_webhook),
    "list": Command(Client.webhooks, views.webhooks),
    "delete": Command(Client.delete_webhook),
}
_KEYS = {
    "create": Command(keys.create),
    "list": Command(keys.list_keys, views.keys),
    "revoke": Command(keys.revoke),
}
_GROUPS = [
    ("keys", "API keys. These commands work on the database itself.", _KEYS, RUNNING),
    ("sources", "Other sites' models and rows.", _SOURCES, _REGISTRY),
    ("tasks", "A new site's rows and labels.", _TASKS, _REGISTRY),
    ("models", "Trained models.", _MODELS, _REGISTRY),
    ("jobs", "Training jobs.", _JOBS, _REGISTRY),
    ("webhooks", "Addresses that are notified of events.", _WEBHOOKS, _REGISTRY),
]


def register(cli: typer.Typer) -> None:
    add_commands(cli, _MAIN, "From rows to predictions")
    add_commands(cli, _ACCESS, _REGISTRY)
    for name, about, commands, panel in _GROUPS:
        group = typer.Typer(name=name, help=about, no_args_is_help=True)
        cli.add_typer(add_commands(group, commands), rich_help_panel=panel)
