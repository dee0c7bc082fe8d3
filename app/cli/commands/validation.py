"""`treegraft evaluate` and `treegraft sources evaluate`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from app.cli.commands import output
from app.cli.commands.options import (
    Answering,
    Data,
    Label,
    Reading,
    Reference,
    check_output,
    names,
    names_option,
    read,
)
from app.cli.commands.predictions import Deciding

_FIGURES = ("accuracy", "auc", "brier", "log_loss", "rmse", "mae", "r2", "level", "coverage", "width")
_CALIBRATION = {
    "observed_expected": "Observed / expected",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
}
_DIFFERENCES = {
    "accuracy_difference": "Lead in accuracy",
    "auc_difference": "Lead in AUC",
    "brier_difference": "Difference in Brier score, where less is better",
    "rmse_difference": "Difference in RMSE, where less is better",
    "mae_difference": "Difference in MAE, where less is better",
}


@dataclass
class Validating:
    """The options that say what to measure, and what to compare with."""

    label: Label = None
    by: Annotated[str | None, Option(help="A column whose values are subgroups.")] = None
    against: Annotated[str | None, Option(help="A model to compare with, on the same rows.")] = None
    against_source: Annotated[str | None, Option(help="Or a source, as it is.")] = None
    beside: Annotated[list[str] | None, names_option("More sources to compare with.")] = None
    report: Annotated[Path | None, Option(dir_okay=False, help="Save the validation report, in HTML.")] = None


def evaluate(
    service: Answering,
    validating: Validating,
    deciding: Deciding,
    reading: Reading,
    model: Reference,
    data: Data,
) -> None:
    """Validate a model on a labelled table."""
    options = reading.given(**vars(deciding), **vars(validating))
    _validate(service, service.client.evaluate, service.client.validation_report, model, data, options)


def evaluate_source(
    service: Answering,
    validating: Validating,
    deciding: Deciding,
    reading: Reading,
    source: Reference,
    data: Data,
) -> None:
    """Validate a source, as it is, on a labelled table."""
    options, client = reading.given(**vars(deciding), **vars(validating)), service.client
    _validate(service, client.evaluate_source, client.source_validation_report, source, data, options)


def _validate(
    service: Answering,
    measure: Callable[..., Any],
    draw: Callable[..., str],
    name: str,
    data: Path,
    options: dict[str, Any],
) -> None:
    report, options["beside"] = options.pop("report"), names(options["beside"])
    check_output(data, report, "--report")
    table = read(data)
    if report is not None:
        output.write(report, draw(name, table, **options).encode())
    service.show(measure(name, table, **options), _describe)


def _describe(evaluation: Mapping[str, Any]) -> None:
    others = [*filter(None, [evaluation.get("against")]), *evaluation.get("beside", ())]
    figures = [figure for figure in _FIGURES if figure in evaluation]
    output.listing(
        [evaluation, *({**evaluation, **other} for other in others)], "model", "version", "rows", *figures
    )
    typer.echo()
    if interval := evaluation.get("auc_interval"):
        _show_estimate("AUC", interval | {"estimate": evaluation["auc"]})
    for key, title in _CALIBRATION.items():
        _show_estimate(title, (evaluation["calibration"] or {}).get(key))
    if "by_class" in evaluation:
        typer.echo()
        output.listing(evaluation["by_class"], "label", "rows", "precision", "recall", "average_precision")
    if groups := evaluation.get("groups"):
        typer.echo()
        shown = [figure for figure in ("auc", "brier", "rmse", "mae") if figure in evaluation]
        output.listing(groups, "value", "rows", "observed", "predicted", *shown)
    if point := evaluation.get("operating_point"):
        typer.echo()
        output.say(_expectation(point))
    for other in others:
        typer.echo()
        output.say(f"Against {other['model']}:")
        for key, title in _DIFFERENCES.items():
            _show_estimate(title, other.get(key), "+.3f")


def _show_estimate(title: str, figure: Mapping[str, float] | None, spec: str = ".3f") -> None:
    if figure:
        estimate, low, high = (format(figure[key], spec) for key in ("estimate", "low", "high"))
        output.say(f"{title}: {estimate} (95% interval {low} to {high})")


def _expectation(point: Mapping[str, Any]) -> str:
    if point["sensitivity"] is None:
        return f"The threshold is {point['threshold']:.4g}. Its sensitivity and specificity are unknown."
    rates = (
        f"a {name} of {point[name]['estimate']:.2f} ({point[name]['low']:.2f} to {point[name]['high']:.2f})"
        for name in ("sensitivity", "specificity")
    )
    return f"At the threshold {point['threshold']:.4g}, expect {' and '.join(rates)}."
