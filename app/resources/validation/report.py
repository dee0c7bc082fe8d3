"""The figures and charts of a validation report. Its words are in the templates."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.platform.database import now
from app.resources.pages.charts import Axis, Chart, Series, calibration_chart, roc_chart, scatter_chart
from app.resources.validation import findings
from app.resources.validation.service import Validation
from core.data.rows import sample_indices
from core.data.schema import listed
from core.data.target import Classes
from core.errors import InputError
from core.evaluation.outcomes import Outcomes
from core.evaluation.risks import calibration_points, roc_points, tabulate_thresholds
from core.evaluation.validation import measure
from core.numerics.arrays import Floats

_MOST_DOTS = 1000
_HISTOGRAM_BINS = 20
_ROUND_THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30, 40, 50, 60, 70, 80]) / 100
_TABLED_THRESHOLDS = 10
_LEAST_BENEFIT = 0.01  # of the cases: a smaller lead over the best default is not worth claiming


def report_values(validation: Validation) -> dict[str, Any]:
    outcomes, ours, by_class = validation.outcomes, validation.entries[0].predictions, None
    if outcomes.target.classes and outcomes.positive is None:
        classes = listed(outcomes.target.classes)
        raise InputError(f"The report needs 'positive', the class that counts as a case: {classes}.")
    if outcomes.target.width > 2:
        by_class, validation = dict(measure(outcomes, ours)).get("by_class"), _against_the_rest(validation)
    results = validation.answer()
    rivals = [*([results["against"]] if validation.has_against else []), *results.get("beside", [])]
    for rival in rivals:
        rival["lead"] = rival.get("brier_difference", rival.get("rmse_difference"))
    # The scale of a quantity's errors covers all but the smallest subgroups.
    groups = [one for one in [results, *results.get("groups", [])] if one["rows"] >= findings.FEWEST_CASES]
    return {
        "request": validation.request,
        "entries": validation.entries,
        "results": results,
        "rivals": rivals,
        "axes": {
            "lead": Axis.around_zero(rival["lead"] for rival in rivals),
            "error": Axis.around_zero(group["calibration"].intercept for group in groups),
            "auc": Axis("", [0.4, 1]),
            "ratio": Axis("", [0, 2]),
        },
        "by_class": by_class,
        "findings": findings,
        "made_at": now(),
        **(_risk_pictures if outcomes.target.classes else _quantity_pictures)(validation),
    }


def _against_the_rest(validation: Validation) -> Validation:
    """The same validation with two classes: the rest, and the positive one."""
    outcomes, positive, entries = validation.outcomes, validation.outcomes.positive, []
    assert positive is not None
    for entry in validation.entries:
        risks, cut = entry.predictions.outputs[:, positive], entry.predictions.cut
        outputs, cut = np.column_stack([1 - risks, risks]), cut and replace(cut, positive=1)
        entries.append(entry._replace(predictions=replace(entry.predictions, outputs=outputs, cut=cut)))
    target = Classes(("", outcomes.target.classes[positive]))
    two = Outcomes.of(target, outcomes.is_case.astype(int), outcomes.clusters, positive=1)
    return replace(validation, outcomes=two, entries=entries)


def _risk_pictures(validation: Validation) -> dict[str, Any]:
    outcomes, entries, rocs, models = validation.outcomes, validation.entries, [], []
    for place, (candidate, predictions, *_) in enumerate(entries):
        style, risks = f"rival-{place}" if place else "ours", predictions.outputs[:, outcomes.positive]
        if outcomes.minority:
            rocs.append(Series(candidate.name, style, roc_points(outcomes, risks)))
        if not predictions.only_ranks:
            models.append((candidate.name, style, risks))
    pictures: dict[str, Any] = {"roc": rocs and roc_chart(rocs)}
    if entries[0].predictions.only_ranks:
        return pictures
    ours, prevalence = models[0][2], outcomes.mean(outcomes.is_case)
    # The axis leaves out the highest risks, where few rows lie, so that a rare outcome fills the picture.
    axis = Axis.of_shares("Threshold of risk", max(float(np.quantile(ours, 0.99)), min(2 * prevalence, 1)))
    grid = axis.ticks[-1] * np.arange(1, 100) / 100
    benefits = [
        (title, style, np.array([row.net_benefit for row in tabulate_thresholds(outcomes, risks, grid)]))
        for title, style, risks in models
    ]
    flag_all = prevalence - (1 - prevalence) * grid / (1 - grid)
    benefits += [("Flag all", "every", flag_all), ("Flag none", "none", 0 * grid)]
    curves = [Series(title, style, np.column_stack([grid, 100 * y]).tolist()) for title, style, y in benefits]
    heights = Axis.over("Net benefit per 100 rows", (-10 * prevalence, 100 * prevalence))
    tabled = _ROUND_THRESHOLDS[axis.ticks[-1] > _ROUND_THRESHOLDS][-_TABLED_THRESHOLDS:]
    threshold = entries[0].point.threshold if entries[0].point else validation.request.threshold
    chosen = [threshold] if threshold is not None and threshold < 1 else []
    binned = [(title, style, calibration_points(outcomes, risks)) for title, style, risks in models]
    return pictures | {
        "calibration": calibration_chart(binned[: 1 + validation.has_against]),
        "distribution": _distribution_chart(outcomes, ours, replace(axis, title="Predicted risk")),
        "decision": Chart(axis, heights, curves, diagonal=False),
        "useful": findings.longest_run(grid, benefits[0][2] > flag_all.clip(0) + _LEAST_BENEFIT * prevalence),
        "thresholds": tabulate_thresholds(outcomes, ours, np.union1d(tabled, chosen)),
        "chosen": chosen,
    }


def _distribution_chart(outcomes: Outcomes, risks: Floats, axis: Axis) -> Chart:
    """Cases rise from the middle line, and non-cases hang from it."""
    cases, others = (
        _histogram(risks[rows], outcomes.weights[rows], axis)
        for rows in (outcomes.is_case, ~outcomes.is_case)
    )
    others = [(left, right, -share) for left, right, share in others]
    heights = Axis.over("Share of cases, or of non-cases", (bar[2] for bar in cases + others), ".0%")
    series = [Series("Cases", "ours", bars=cases), Series("Non-cases", "others", bars=others)]
    return Chart(axis, replace(heights, signed=False), series, diagonal=False)


def _quantity_pictures(validation: Validation) -> dict[str, Any]:
    outcomes, values = validation.outcomes, validation.entries[0].predictions.outputs[:, 0]
    shown, errors = sample_indices(len(values), _MOST_DOTS, seed=0), outcomes.y - values
    axis = Axis.over("Error", [0, *np.quantile(errors, [0.01, 0.99])])
    bars = _histogram(errors, outcomes.weights, axis)
    heights = Axis.of_shares("Share of rows", max(bar[2] for bar in bars))
    return {
        "scatter": scatter_chart(np.column_stack([values, outcomes.y])[shown].tolist()),
        "errors": Chart(axis, heights, [Series("", "ours", bars=bars)], diagonal=False),
    }


def _histogram(values: Floats, weights: Floats, axis: Axis) -> list[tuple[float, float, float]]:
    """Each bar's two edges and its share of the values. Those off the axis count in the outer bars."""
    edges = np.linspace(axis.ticks[0], axis.ticks[-1], _HISTOGRAM_BINS + 1)
    counts = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=weights)[0]
    return list(zip(edges[:-1], edges[1:], counts / (counts.sum() or 1), strict=True))
