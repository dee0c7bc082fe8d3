"""`treegraft predict`, `evaluate`, `explain` and `drift`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer import Argument, Option

from app.cli.commands import exported, output
from app.cli.commands.options import (
    Answering,
    Data,
    Label,
    Output,
    Reading,
    Reference,
    Service,
    check_output,
    read,
)

_DECISIONS = "From outputs to answers"
_DIFFERENCES = {
    "accuracy_difference": "Lead in accuracy",
    "auc_difference": "Lead in AUC",
    "rmse_difference": "Difference in RMSE, where less is better",
    "mae_difference": "Difference in MAE, where less is better",
}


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


def evaluate(
    service: Answering,
    deciding: Deciding,
    reading: Reading,
    model: Reference,
    data: Data,
    label: Label = None,
    against: Annotated[str | None, Option(help="Another model, to compare with on the same rows.")] = None,
) -> None:
    """Measure a model on a labelled table."""
    options = reading.given(**vars(deciding))
    service.show(
        service.client.evaluate(model, read(data), label=label, against=against, **options), _measures
    )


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

    service.show(service.client.drift(model, read(data), **reading.given()), describe)


def _expectation(point: Mapping[str, Any]) -> str:
    if point["sensitivity"] is None:
        return f"The threshold is {point['threshold']:.4g}. Its sensitivity and specificity are unknown."
    rates = (
        f"a {name} of {point[name]['estimate']:.2f} ({point[name]['low']:.2f} to {point[name]['high']:.2f})"
        for name in ("sensitivity", "specificity")
    )
    return f"At the threshold {point['threshold']:.4g}, expect {' and '.join(rates)}."


def _measures(evaluation: Mapping[str, Any]) -> None:
    other = evaluation.get("against")
    figures = ("accuracy", "auc", "log_loss", "rmse", "mae", "r2", "level", "coverage", "width")
    output.listing(
        [evaluation, {**evaluation, **other}] if other else [evaluation],
        *("model", "version", "rows", *(figure for figure in figures if figure in evaluation)),
    )
    if "by_class" in evaluation:
        typer.echo()
        output.listing(evaluation["by_class"], "label", "rows", "precision", "recall", "average_precision")
    if point := evaluation.get("operating_point"):
        typer.echo()
        output.say(_expectation(point))
    if other:
        typer.echo()
        for key, name in _DIFFERENCES.items():
            if lead := other.get(key):
                output.say(
                    f"{name}: {lead['estimate']:+.3f} "
                    f"({other['confidence']:.0%} interval {lead['low']:+.3f} to {lead['high']:+.3f})"
                )
