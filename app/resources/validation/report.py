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
from core.evaluation.validation import ClassOutcomes, QuantityOutcomes
from core.numerics.arrays import Floats

_MOST_DOTS = 1000
_HISTOGRAM_BINS = 20
_ROUND_THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80]) / 100
_TABLED_THRESHOLDS = 10
_LEAST_BENEFIT = 0.01  # of the cases: a smaller lead over the best default is not worth claiming


def report_values(validation: Validation) -> dict[str, Any]:
    outcomes, by_class = validation.outcomes, None
    if isinstance(outcomes, ClassOutcomes):
        if outcomes.positive is None:
            classes = listed(outcomes.classes)
            raise InputError(f"The report needs 'positive', the class that counts as a case: {classes}.")
        if len(outcomes.classes) > 2:
            by_class = dict(outcomes.measure(validation.entries[0].predictions)).get("by_class")
        validation, outcomes = _against_the_rest(validation, outcomes)
        pictures = _risk_pictures(validation, outcomes)
    else:
        pictures = _quantity_pictures(outcomes, validation.entries[0].predictions.outputs[:, 0])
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
        predictions = replace(
            entry.predictions,
            outputs=np.column_stack([1 - risks, risks]),
            cut=cut and replace(cut, positive=1),
        )
        entries.append(replace(entry, predictions=predictions))
    two = ClassOutcomes(outcomes.is_case.astype(int), outcomes.sample, ("", outcomes.classes[positive]), 1)
    return replace(validation, outcomes=two, entries=entries), two


def _risk_pictures(validation: Validation, outcomes: ClassOutcomes) -> dict[str, Any]:
    is_case, sample = outcomes.is_case, outcomes.sample
    models = [
        (entry.candidate.name, f"rival-{place}" if place else "ours", entry.predictions.outputs[:, 1])
        for place, entry in enumerate(validation.entries)
    ]
    ours, prevalence, roc = models[0][2], sample.mean(is_case), None
    if 0 < prevalence < 1:
        roc = roc_chart(
            [Series(title, style, roc_points(is_case, risks, sample)) for title, style, risks in models]
        )
    if validation.entries[0].predictions.only_ranks:
        return {"roc": roc}
    models = [
        one for one, entry in zip(models, validation.entries, strict=True) if not entry.predictions.only_ranks
    ]
    # The axis leaves out the highest risks, where few rows lie, so that a rare outcome fills the picture.
    axis = Axis.of_shares("Threshold of risk", max(float(np.quantile(ours, 0.99)), min(2 * prevalence, 1)))
    grid = axis.ticks[-1] * np.arange(1, 100) / 100
    benefits = [
        np.array([row.net_benefit for row in tabulate_thresholds(is_case, risks, sample, grid)])
        for _, _, risks in models
    ]
    flag_all = prevalence - (1 - prevalence) * grid / (1 - grid)
    curves = [(title, style, benefit) for (title, style, _), benefit in zip(models, benefits, strict=True)]
    curves += [("Flag all", "every", flag_all), ("Flag none", "none", 0 * grid)]
    tabled = _ROUND_THRESHOLDS[axis.ticks[-1] > _ROUND_THRESHOLDS][-_TABLED_THRESHOLDS:]
    cut = validation.entries[0].predictions.cut
    chosen = [cut.threshold] if cut and validation.has_threshold and cut.threshold < 1 else []
    return {
        "roc": roc,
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
        "thresholds": tabulate_thresholds(is_case, ours, sample, np.union1d(tabled, chosen)),
        "chosen": chosen,
    }


def _distribution_chart(outcomes: ClassOutcomes, risks: Floats, axis: Axis) -> Chart:
    """Cases rise from the middle line, and non-cases hang from it."""
    cases, others = (
        _histogram(risks[rows], outcomes.sample.weights[rows], axis)
        for rows in (outcomes.is_case, ~outcomes.is_case)
    )
    others = [(left, right, -share) for left, right, share in others]
    heights = Axis.over("Share of cases, or of non-cases", (bar[2] for bar in cases + others), ".0%")
    series = [Series("Cases", "ours", bars=cases), Series("Non-cases", "others", bars=others)]
    return Chart(axis, replace(heights, signed=False), series, diagonal=False)


def _quantity_pictures(outcomes: QuantityOutcomes, values: Floats) -> dict[str, Chart]:
    shown, errors = sample_indices(len(values), _MOST_DOTS, seed=0), outcomes.y - values
    axis = Axis.over("Error", [0, *np.quantile(errors, [0.01, 0.99])])
    bars = _histogram(errors, outcomes.sample.weights, axis)
    heights = Axis.of_shares("Share of rows", max(bar[2] for bar in bars))
    return {
        "scatter": scatter_chart(np.column_stack([values, outcomes.y])[shown].tolist()),
        "errors": Chart(axis, heights, [Series("", "ours", bars=bars)], diagonal=False),
    }


def _histogram(values: Floats, weights: Floats, axis: Axis) -> list[tuple[float, float, float]]:
    """Each bar's two edges and its share of the values. Those off the axis count in the outer bars."""
    edges = np.linspace(axis.ticks[0], axis.ticks[-1], _HISTOGRAM_BINS + 1)
    counts = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)[0]
    return list(
        zip(edges.tolist(), edges[1:].tolist(), (counts / (counts.sum() or 1)).tolist(), strict=False)
    )


def _group_axes(groups: list[dict[str, Any]]) -> dict[str, Axis]:
    """The scales of the subgroups' intervals. That of a quantity covers all but the smallest groups."""
    errors: list[Estimate | None] = [
        group["calibration"].intercept for group in groups if group["rows"] >= findings.FEWEST_CASES
    ]
    return {"auc": Axis("", [0.4, 1]), "ratio": Axis("", [0, 2]), "error": Axis.around_zero(errors)}
