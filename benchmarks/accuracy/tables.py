"""The figures of many tasks, as Markdown tables."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.accuracy.contest import ALONE, Outcome

HARM_AUC, HARM_ERROR = 0.02, 1.05  # below, and as a multiple of, those of the forest on the target

Key = tuple[str, str]


def means(outcomes: Sequence[Outcome]) -> str:
    if "auc" in outcomes[0][ALONE]:
        header = ["AUC", "Accuracy", "Log loss", "Calibration error", "Harmed"]
        return table(["Sources share", "Method", *header], (_classes(outcomes, key) for key in outcomes[0]))
    header = ["Error", "Harmed", "Covered"]
    return table(["Sources share", "Method", *header], (_quantities(outcomes, key) for key in outcomes[0]))


def claims(outcomes: Sequence[Outcome]) -> str:
    """How often `auto`'s verdicts, the intervals of its gain and its operating points were borne out."""
    rows = []
    for key in (key for key in outcomes[0] if key[1] == "auto" and key[0] != ALONE[0]):
        helped, harmed, cost = (_all(outcomes, key, name) for name in ("helped", "harmed", "cost"))
        rates = [
            mean(_all(outcomes, key, name)) for name in ("gain_held", "accused", "overstated", "sensitivity")
        ]
        counts = [len(helped), sum(helped), len(harmed), sum(harmed)]
        rows.append([key[0], *counts, *rates, f"{np.median(cost):.1f}"])
    header = [
        "Verdict `helped`",
        "Right",
        "Verdict `harmed`",
        "Right",
        "Gain held",
        "Leak found",
        "AUC overstated",
    ]
    header += ["Sensitivity", "Median time"]
    return table(["Sources share", *header], rows)


def _classes(outcomes: Sequence[Outcome], key: Key) -> list[object]:
    figures = [mean(_all(outcomes, key, name)) for name in ("auc", "accuracy", "log_loss", "calibration")]
    return [*key, *figures, sum(o[key]["auc"] < o[ALONE]["auc"] - HARM_AUC for o in outcomes)]


def _quantities(outcomes: Sequence[Outcome], key: Key) -> list[object]:
    """The error is the geometric mean of its ratios to that of the forest on the target."""
    ratios = np.divide(_all(outcomes, key, "error"), _all(outcomes, ALONE, "error"))
    error = f"{np.exp(np.log(ratios).mean()):.3f}"
    return [*key, error, np.sum(ratios > HARM_ERROR), mean(_all(outcomes, key, "covered"))]


def _all(outcomes: Sequence[Outcome], key: Key, name: str) -> list[float]:
    return [outcome[key][name] for outcome in outcomes if name in outcome[key]]


def mean(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f}" if values else ""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
