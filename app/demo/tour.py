"""The demo: upload three hospitals' models, adapt them to a fourth and validate the result, all over HTTP."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from app.demo.hospitals import CASE, CREDIT, LABEL, PARTNERS, fit_pipeline, read_patients, split_budapest
from treegraft_client import Client
from treegraft_client.answers import Json

_TASK, _MODEL, _ALONE = "budapest", "budapest", "budapest-alone"


def take_tour(url: str, console: Console, report: Path | None, *, keeps_serving: bool) -> None:
    """Train Budapest's model, and validate it. Print only links that will work afterwards."""
    labelled, others = split_budapest()
    console.print(
        f"\n[bold]A hospital in Budapest wants a model of coronary disease.[/]\n"
        f"Only {len(labelled)} of its patients have a diagnosis: every tenth in its file, a draw\n"
        f"that was fixed before its result was seen. Three partners each share a model,\n"
        f"and no rows.\nData: {CREDIT}.\n",
        soft_wrap=True,
    )
    with Client(url) as client, console.status("Training"):
        for name, (hospital, kind, estimator) in PARTNERS.items():
            pipeline, columns = fit_pipeline(read_patients(hospital), estimator)
            client.add_source(name, model=pipeline, columns=columns, description=f"It shares {kind}.")
        client.add_task(_TASK, labelled, label=LABEL, positive=CASE)
        client.train(_ALONE, _TASK, sources=[])
        model = client.train(_MODEL, _TASK, sources=list(PARTNERS))
        options: Json = {"by": "sex", "against": _ALONE, "beside": list(PARTNERS)}
        evaluation: Any = client.evaluate(_MODEL, others, **options)
        if report:
            report.write_text(client.validation_report(_MODEL, others, **options), encoding="utf-8")

    origins = _table("Where the model comes from", "Hospital", "Shares", "Fitted on", "Weight in the model")
    weights = {use["name"]: use["weight"] for use in model["sources"]}
    for name, (hospital, kind, _) in PARTNERS.items():
        origins.add_row(name, kind, f"{len(read_patients(hospital))} patients", f"{weights.get(name, 0):.0%}")
    origins.add_row(_TASK, "(its own labels)", f"{len(labelled)} patients", f"{model['target_weight']:.0%}")
    console.print(origins)
    assert model["evidence"] is not None
    console.print(f"[bold]What Budapest can tell from its own labels[/]\n{model['evidence']['summary']}\n")

    title = f"On Budapest's other {evaluation['rows']} patients"
    results = _table(title, "Model", "AUC", "Brier score", "Observed / expected")
    compared = {f"{partner['model']}'s model, as it is": partner for partner in evaluation["beside"]}
    compared |= {"Budapest alone": evaluation["against"], "Budapest with its partners": evaluation}
    for name, found in compared.items():
        ratio = found["calibration"]["observed_expected"]["estimate"]
        results.add_row(name, f"{found['auc']:.3f}", f"{found['brier']:.3f}", f"{ratio:.2f}")
    console.print(results, "A higher AUC and a lower Brier score are better. The last figure should be 1.\n")
    console.print(
        "[bold]How the model with partners did[/] (95% intervals)", *_findings(evaluation), sep="\n"
    )
    if keeps_serving:
        console.print(f"Try every route:        {url}/docs", soft_wrap=True)
        console.print(f"Every model and source: {url}/", soft_wrap=True)
        console.print(f"The model's report:     {url}/v1/models/{_MODEL}/report", soft_wrap=True)
    if report:
        console.print(f"[bold]The validation report:[/]  {report.resolve().as_uri()}", soft_wrap=True)


def _findings(evaluation: Json) -> Iterator[str]:
    """Say what the intervals support, whether or not it favours the model."""
    best = min(evaluation["beside"], key=lambda partner: partner["brier"])
    for name, rival in (("Budapest alone", evaluation["against"]), (f"{best['model']}'s model", best)):
        yield f"Against {name}:"
        for title, key, sign in (("AUC", "auc_difference", 1), ("Brier score", "brier_difference", -1)):
            low, high = rival[key]["low"], rival[key]["high"]
            verdict = "not clearly different" if low <= 0 <= high else "better" if sign * low > 0 else "worse"
            yield f"  its {title} is {verdict} (by {low:+.3f} to {high:+.3f})."
    ratio = evaluation["calibration"]["observed_expected"]
    level = "too high" if ratio["high"] < 1 else "too low" if ratio["low"] > 1 else "not clearly off"
    yield f"On average its risks are {level} (observed / expected {ratio['low']:.2f} to {ratio['high']:.2f})."
    yield "This is one draw of one task. docs/auto.md has the averages over many.\n"


def _table(title: str, *headers: str) -> Table:
    return Table(*headers, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
