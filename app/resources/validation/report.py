"""The figures and charts of a validation report. Its words are in the templates."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.platform.database import now
from app.resources.pages.charts import (
    Axis,
    Chart,
    Series,
    calibration_chart,
    calibration_series,
    roc_chart,
    scatter_chart,
)
from app.resources.validation import findings
from app.resources.validation.results import Validation
from core.data.rows import sample_indices
from core.data.schema import listed
from core.errors import InputError
from core.evaluation.estimates import Estimate
from core.evaluation.risks import bin_by_risk, roc_points, tabulate_thresholds
from core.evaluation.validation import ClassOutcomes, Predictions
from core.numerics.arrays import Floats

_MOST_DOTS = 1000
_HISTOGRAM_BINS = 20
_LEAST_BENEFIT = 0.01  # of the cases: a smaller lead over the best default is not worth claiming


def report_values(validation: Validation) -> dict[str, Any]:
    outcomes, by_class = validation.outcomes, None
    if isinstance(outcomes, ClassOutcomes):
        if outcomes.positive is None:
            classes = listed(outcomes.classes)
            raise InputError(f"The report needs 'positive', the class that counts as a case: {classes}.")
        if len(outcomes.classes) > 2:
            by_class = outcomes.measure(validation.entries[0].predictions)["by_class"]
        validation, outcomes = _against_the_rest(validation, outcomes)
        pictures = _risk_pictures(validation, outcomes)
    else:
        shown = sample_indices(len(outcomes.y), _MOST_DOTS, seed=0)
        points = np.column_stack([validation.entries[0].predictions.outputs[shown, 0], outcomes.y[shown]])
        pictures = {"scatter": scatter_chart(points.tolist())}
    results = validation.answer()
    rivals = [results["against"]] if "against" in results else []
    rivals = [
        rival
        | {"candidate": entry.candidate, "lead": rival.get("brier_difference", rival.get("rmse_difference"))}
        for rival, entry in zip(rivals + results.get("beside", []), validation.entries[1:], strict=True)
    ]
    return {
        "validation": validation,
        "subject": validation.entries[0].candidate,
        "results": results,
        "rivals": rivals,
        "lead_axis": Axis.around_zero([rival["lead"] for rival in rivals]),
        "group_axes": _group_axes([results, *results.get("groups", [])]),
        "by_class": by_class,
        "findings": findings,
        "made_at": now(),
        **pictures,
    }


def _against_the_rest(validation: Validation, outcomes: ClassOutcomes) -> tuple[Validation, ClassOutcomes]:
    """The same validation with two classes: the rest, and the positive one."""
    assert outcomes.positive is not None
    positive, entries = outcomes.positive, []
    for entry in validation.entries:
        risks, cut = entry.predictions.outputs[:, positive], entry.predictions.cut
        predictions = Predictions(np.column_stack([1 - risks, risks]), cut and replace(cut, positive=1))
        entries.append(replace(entry, predictions=predictions))
    two = ClassOutcomes(outcomes.is_case.astype(int), outcomes.sample, ("", outcomes.classes[positive]), 1)
    return replace(validation, outcomes=two, entries=entries), two


def _risk_pictures(validation: Validation, outcomes: ClassOutcomes) -> dict[str, Any]:
    is_case, sample = outcomes.is_case, outcomes.sample
    models = [
        (entry.candidate.name, f"rival-{place}" if place else "ours", entry.predictions.outputs[:, 1])
        for place, entry in enumerate(validation.entries)
    ]
    ours, prevalence = models[0][2], sample.mean(is_case)
    # The axis leaves out the highest risks, where few rows lie, so that a rare outcome fills the picture.
    axis = Axis.of_shares("Threshold of risk", max(float(np.quantile(ours, 0.99)), min(2 * prevalence, 1)))
    grid = axis.ticks[-1] * np.arange(1, 100) / 100
    benefits = [
        np.array([row.net_benefit for row in tabulate_thresholds(is_case, risks, sample, grid)])
        for _, _, risks in models
    ]
    flag_all = prevalence - (1 - prevalence) * grid / (1 - grid)
    curves = [(title, style, benefit) for (title, style, _), benefit in zip(models, benefits, strict=True)]
    curves += [("Flag every row", "every", flag_all), ("Flag none", "none", 0 * grid)]
    cut = validation.entries[0].predictions.cut
    chosen = [cut.threshold] if cut and validation.has_threshold and cut.threshold < 1 else []
    return {
        "roc": roc_chart(
            [Series(title, style, roc_points(is_case, risks, sample)) for title, style, risks in models]
        )
        if 0 < prevalence < 1
        else None,
        "calibration": calibration_chart(
            [
                calibration_series(title, style, bin_by_risk(is_case, risks, sample))
                for title, style, risks in models[: 1 + validation.has_against]
            ]
        ),
        "distribution": _distribution_chart(outcomes, ours, replace(axis, title="Predicted risk")),
        "decision": Chart(
            axis,
            Axis.over("Net benefit per 100 rows", (-10 * prevalence, 100 * prevalence)),
            [Series(title, style, np.column_stack([grid, 100 * y]).tolist()) for title, style, y in curves],
            diagonal=False,
        ),
        "useful": findings.longest_run(grid, benefits[0] > flag_all.clip(0) + _LEAST_BENEFIT * prevalence),
        "thresholds": tabulate_thresholds(
            is_case, ours, sample, np.union1d(grid[[4, *range(9, 89, 10)]].round(6), chosen)
        ),
        "chosen": chosen,
    }


def _distribution_chart(outcomes: ClassOutcomes, risks: Floats, axis: Axis) -> Chart:
    """Cases rise from the middle line and the other rows hang from it, each as shares of its own kind."""
    edges, series = np.linspace(0, axis.ticks[-1], _HISTOGRAM_BINS + 1), []
    for title, style, rows, side in (
        ("Cases", "ours", outcomes.is_case, 1),
        ("Other rows", "others", ~outcomes.is_case, -1),
    ):
        counts = np.histogram(risks[rows].clip(0, edges[-1]), edges, weights=outcomes.sample.weights[rows])[0]
        shares = side * counts / (counts.sum() or 1)
        series.append(Series(title, style, bars=np.column_stack([edges[:-1], edges[1:], shares]).tolist()))
    heights = Axis.over("Share of their kind", (bar[2] for one in series for bar in one.bars), ".0%")
    return Chart(axis, replace(heights, signed=False), series, diagonal=False)


def _group_axes(groups: list[dict[str, Any]]) -> dict[str, Axis]:
    """The scales of the subgroups' intervals. That of a quantity covers all but the smallest groups."""
    errors: list[Estimate | None] = [
        group["calibration"].intercept for group in groups if group["rows"] >= findings.FEWEST_CASES
    ]
    return {"auc": Axis("", [0.4, 1]), "ratio": Axis("", [0, 2]), "error": Axis.around_zero(errors)}
