"""`treegraft predict`, `explain` and `drift`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer import Argument, Option

from app.cli.commands import exported, output
from app.cli.commands.options import (
    Answering,
    Data,
    Output,
    Reading,
    Reference,
    Service,
    check_output,
    read,
)

_DECISIONS = "From outputs to answers"


def _decision(help: str) -> Any:
    return Option(help=help, rich_help_panel=_DECISIONS)


@dataclass
class Deciding:
    """The options that say when a class is said, or how wide an interval is."""

    positive: Annotated[str | None, _decision("A class to say whenever it reaches --threshold.")] = None
    threshold: Annotated[float | None, _decision("The probability at which --positive is said.")] = None
    sensitivity: Annotated[float | None, _decision("Or the share of --positive rows to find.")] = None
    specificity: Annotated[float | None, _decision("Or the share of the other rows to clear.")] = None
    level: Annotated[float | None, _decision("How often a quantity's intervals should hold: 0.9.")] = None


def predict(
    service: Answering,
    deciding: Deciding,
    reading: Reading,
    model: Annotated[
        str,
        Argument(help="NAME, NAME@3, NAME@ALIAS, or the path of an exported file, which needs no server."),
    ],
    data: Data,
    to: Output = None,
    margins: Annotated[bool, Option("--margins", help="Add the decision values of cdv or cdv-cvm.")] = False,
) -> None:
    """Write a label and probabilities, or a value and its interval, for each row of a table, as CSV."""
    check_output(data, to)
    options = reading.given(**vars(deciding), margins=margins)
    client = exported.client_for(model, service)
    if service.as_json:
        output.write(to, output.as_json(client.predict(model, read(data), **options)))
        return
    content, warnings = client.predict_csv(model, read(data), **options)
    output.write(to, content)
    output.warn(warnings)


def explain(
    service: Service,
    reading: Reading,
    model: Reference,
    data: Data,
    to: Output = None,
    top: Annotated[int | None, Option(help="List only this many features for each row.")] = None,
) -> None:
    """Write what each source and feature contributed to each row, as JSON."""
    check_output(data, to)
    output.write(to, output.as_json(service.client.explain(model, read(data), top=top, **reading.given())))


def drift(service: Answering, reading: Reading, model: Reference, data: Data) -> None:
    """Say which of a table's columns differ from those that a model was trained on."""

    def describe(found: Mapping[str, Any]) -> None:
        columns = "name", "change", "p_value", "distance", "out_of_range", "missing", "unseen"
        output.listing(sorted(found["features"], key=lambda feature: feature["p_value"]), *columns)
        typer.echo()
        output.say(f"Drifted: {', '.join(found['drifted'])}" if found["drifted"] else "No drift was found.")
        for site in found.get("sites", ()):
            if site["drifted"]:
                output.say(f"Drifted at {output.text(site['site'])}: {', '.join(site['drifted'])}")

    service.show(service.client.drift(model, read(data), **reading.given()), describe)
