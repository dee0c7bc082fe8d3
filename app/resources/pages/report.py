"""The figures of a model's report. Its words are in the templates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.registry.service import Service
from app.resources.inference.explain.subject import ExplainedModel, load_subject, pinned
from app.resources.models.held_out import HeldOutRow, list_held_out, list_sites
from app.resources.models.routes import get_model
from app.resources.pages.charts import Axis, scatter_chart
from app.resources.pages.held_out_charts import draw_curves
from app.resources.pages.score_table import tabulate_score
from app.resources.pages.task_columns import TaskColumns
from app.resources.pages.tree_drawing import draw_tree
from app.resources.pages.verdict import state_verdict
from app.resources.tasks.schemas import RowPaging
from core.data.schema import Value
from core.evaluation.suggested import caveats_of
from core.explain.profile import NO_CLASS, Similarity
from core.methods.profiling import SHOWN_SOURCES
from core.methods.results import SourceUse
from core.sources.performance import main_figure

_SHOWN_FEATURES = 10
_SHOWN_ROWS = 1000
_SHOWN_SITES = 100
_NEGLIGIBLE = 1e-6  # of the largest importance, or of a probability: no more than rounding
_ERRORS = 2  # standard errors, on either side of an importance


@dataclass(frozen=True)
class SourceBar:
    """One source in the picture of where a model came from."""

    name: str
    version: int
    weight: float
    similarity: Similarity | None
    use: SourceUse | None = None
    kind: str | None = None

    @property
    def performance(self) -> float | None:
        """Its own AUC, or RMSE, on the task's labels."""
        if self.use:
            return main_figure(self.use.performance)
        return self.similarity.performance if self.similarity else None


@dataclass(frozen=True)
class FeatureBar:
    """One feature in the picture of what a model looks at."""

    name: str
    importance: float
    margin: float  # by which other rows might have given another importance
    leaning: int | None  # a class, or for a quantity FALLS or RISES
    category: Value | None  # the one that has this leaning
    stands_out: bool  # from all the features that are not shown


def report_values(service: Service, caller: Caller, reference: str) -> dict[str, Any]:
    subject = load_subject(service, caller, reference)
    info, bars = subject.info, _source_bars(subject)
    held_out = [] if info["classes"] else _held_out(service, caller, pinned(info))
    skipped: dict[str, list[str]] = {}
    for source in info["skipped"]:
        skipped.setdefault(source.reason, []).append(source.name)
    verdict = state_verdict(info["evidence"], bool(info["sources"]))
    rivals = [verdict.own_rows, verdict.sources] if verdict else []
    return {
        "model": info,
        "latest": get_model(service, caller, info["name"])["version"],
        "evidence": info["evidence"],
        "verdict": verdict,
        "gain_axis": Axis.around_zero(rival.gain for rival in rivals if rival),
        "curves": draw_curves(info),
        "sources": bars[:SHOWN_SOURCES],
        "other_sources": bars[SHOWN_SOURCES:],
        "skipped": skipped,
        "features": _feature_bars(subject),
        **_sites(service, caller, subject),
        "sampled_rows": subject.profile.importance.rows,
        "dates": subject.dates,
        "weights_are_measured": subject.profile.importance.rows is not None,
        "caveat": " ".join(sentences(caveats_of(subject.notices))),
        "may_see_rows": held_out is not None,
        "scatter": held_out and scatter_chart([(row["value"], float(row["label"])) for row in held_out]),
        **_source_models(subject),
    }


def _held_out(service: Service, caller: Caller, reference: str) -> list[HeldOutRow] | None:
    """What the route for held-out predictions gives this caller, or None if it refuses."""
    try:
        return list_held_out(service, caller, reference, RowPaging(limit=_SHOWN_ROWS, cursor=None))["items"]
    except Forbidden:
        return None


def _sites(service: Service, caller: Caller, subject: ExplainedModel) -> dict[str, Any]:
    """For a fleet, what the route for sites gives this caller, which is None if it refuses."""
    if "site" not in subject.info["options"]:
        return {"is_fleet": False}
    try:
        page = list_sites(service, caller, pinned(subject.info), RowPaging(limit=_SHOWN_SITES, cursor=None))
    except Forbidden:
        return {"is_fleet": True, "sites": None}
    # A small site's interval may run far off the scale.
    largest = max((site.get("brier") or site.get("rmse") or 0 for site in page["items"]), default=0)
    return {"is_fleet": True, "sites": page, "site_axis": Axis.over("", (0, 1.5 * largest))}


def _source_bars(subject: ExplainedModel) -> list[SourceBar]:
    """The sources that count, most first, and then those that the θ rule passed over."""
    similar = {(item.name, item.version): item for item in subject.profile.similarities}
    bars = [
        SourceBar(use.name, use.version, use.weight, similar.pop((use.name, use.version), None), use, kind)
        for use, kind in zip(subject.info["sources"], subject.profile.kinds, strict=True)
    ]
    bars.sort(key=lambda bar: -bar.weight)
    return bars + [SourceBar(*source, 0.0, similarity) for source, similarity in similar.items()]


def _feature_bars(subject: ExplainedModel) -> list[FeatureBar]:
    importance, features = subject.profile.importance, subject.info["features"]
    mean, order = importance.mean, np.argsort(-importance.mean, kind="stable")
    margins = np.zeros(len(mean)) if importance.error is None else _ERRORS * importance.error
    least = _NEGLIGIBLE * (1 if subject.info["classes"] else mean.max())
    runner_up = mean[order[_SHOWN_FEATURES:]].max(initial=0)
    bars = []
    for column in order[:_SHOWN_FEATURES][mean[order[:_SHOWN_FEATURES]] > least]:
        feature, leaning = features[column], int(importance.leaning[column])
        category = None
        if leaning != NO_CLASS and feature.categories and importance.category is not None:
            category = feature.categories[importance.category[column]]
        is_ahead = importance.error is not None and mean[column] - margins[column] > runner_up
        leans = None if leaning == NO_CLASS else leaning
        bars.append(
            FeatureBar(
                feature.name, mean[column], margins[column], leans, category, is_ahead or runner_up <= least
            )
        )
    return bars


def _source_models(subject: ExplainedModel) -> dict[str, Any]:
    """The heaviest source's tree, of those that have one, and the linear scores among the heaviest."""
    uses, kinds, profile, task = (
        subject.info["sources"],
        subject.profile.kinds,
        subject.profile,
        TaskColumns(subject),
    )
    places = sorted(
        (place for place, use in enumerate(uses) if use.weight), key=lambda place: -uses[place].weight
    )
    with_trees = [
        place
        for place in places
        if place in profile.trees
        or (kinds[place] in ("tree", "forest") and uses[place].name in subject.hidden)
    ]
    tree = profile.trees.get(with_trees[0]) if with_trees else None
    scores = [
        (uses[place], profile.scores.get(place))
        for place in places[:SHOWN_SOURCES]
        if kinds[place] == "linear"
    ]
    return {
        "tree_source": uses[with_trees[0]] if with_trees else None,
        "tree": tree,
        "root": tree and draw_tree(tree, task),
        "scores": [
            (
                use,
                score,
                score
                and tabulate_score(score, task, subject.info["positive"], subject.info.get("horizon", 0)),
            )
            for use, score in scores
        ],
        "deleted": subject.deleted,
    }
