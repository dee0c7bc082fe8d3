"""The demo's tour: four hospitals through the whole flow, over HTTP, as any client would do it."""

import numpy as np
from numpy.typing import ArrayLike
from rich import box
from rich.console import Console
from rich.table import Table
from sklearn.metrics import roc_auc_score

from app.cli.hospitals import CREDIT, LABEL, PARTNERS, as_matrix, fit_at_home, read_patients, split_budapest
from treegraft_client import Client

_TASK, _MODEL, _ALONE = "budapest", "budapest", "budapest-alone"


def take_tour(url: str, console: Console) -> None:
    labelled, others = split_budapest()
    console.print(
        f"\n[bold]A hospital in Budapest wants a model of coronary disease.[/]\n"
        f"Only {len(labelled)} of its patients have a diagnosis: every tenth in its file, a draw\n"
        f"that was fixed before its result was seen. Three partners each lend a model,\n"
        f"and no rows.\nData: {CREDIT}.\n",
        soft_wrap=True,
    )
    with Client(url) as client, console.status("Training"):
        fitted, predictions = {}, {}
        for name, (hospital, kind, estimator) in PARTNERS.items():
            patients = read_patients(hospital)
            fitted[name], (pipeline, columns) = len(patients), fit_at_home(patients, estimator)
            client.add_source(name, model=pipeline, columns=columns, description=f"It lends {kind}. {CREDIT}")
            predictions[f"{name}'s model, as it is"] = pipeline.predict_proba(as_matrix(others, columns))
        predictions["Their average"] = np.mean(list(predictions.values()), axis=0)
        client.add_task(_TASK, labelled, label=LABEL)
        client.train(_ALONE, _TASK, sources=[])
        model = client.train(_MODEL, _TASK, sources=list(PARTNERS))
        for title, name in (("Budapest alone", _ALONE), ("Budapest with its partners", _MODEL)):
            predictions[title] = client.predict(name, others)["probabilities"]
        comparison = client.evaluate(_MODEL, others, against=_ALONE)["against"]

    partners = _table("Where the model comes from", "Hospital", "Lends", "Fitted on", "Weight in the model")
    weights = {use["name"]: use["weight"] for use in model["sources"]}
    for name, (_, kind, _) in PARTNERS.items():
        partners.add_row(name, kind, f"{fitted[name]} patients", f"{weights.get(name, 0):.0%}")
    partners.add_row(_TASK, "(its own labels)", f"{len(labelled)} patients", f"{model['target_weight']:.0%}")
    console.print(partners)
    assert model["evidence"] is not None
    console.print(f"[bold]What Budapest can tell from its own labels[/]\n{model['evidence']['summary']}\n")

    results = _table(f"On Budapest's other {len(others)} patients", "Model", "Accuracy", "AUC", "Brier score")
    results.caption, results.caption_justify = "A lower Brier score is better.", "left"
    for title, probabilities in predictions.items():
        results.add_row(
            title, *_measure([str(row[LABEL]) for row in others], model["classes"], probabilities)
        )
    console.print(results)
    if lead := comparison["auc_difference"]:
        console.print(
            f"The partners change the AUC by {lead['estimate']:+.3f} "
            f"({comparison['confidence']:.0%} interval {lead['low']:+.3f} to {lead['high']:+.3f}).\n"
        )
    console.print(f"The model's report:     {url}/v1/models/{_MODEL}/report", soft_wrap=True)
    console.print(f"Every model and source: {url}/", soft_wrap=True)
    console.print(f"Try every route:        {url}/docs", soft_wrap=True)


def _table(title: str, *headers: str) -> Table:
    return Table(*headers, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)


def _measure(labels: ArrayLike, classes: ArrayLike, probabilities: ArrayLike) -> tuple[str, str, str]:
    """Accuracy, AUC, and the Brier score summed over both classes, as the service gives it."""
    truth, said = np.asarray(labels)[:, None] == np.asarray(classes), np.asarray(probabilities)
    accuracy = (said.argmax(axis=1) == truth.argmax(axis=1)).mean()
    brier = ((said - truth) ** 2).sum(axis=1).mean()
    return f"{accuracy:.1%}", f"{roc_auc_score(truth[:, 0], said[:, 0]):.3f}", f"{brier:.3f}"
