"""The verdict, figures and charts of a model's report. Its words are in the templates."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from app.access.caller import Caller
from app.formats.warnings import sentences
from app.platform.errors import Forbidden
from app.registry.paging import Paging
from app.registry.service import Service
from app.resources.inference.explain.subject import ExplainedModel, load_subject, pinned
from app.resources.models.held_out import get_held_out, get_sites
from app.resources.models.routes import get_model
from app.resources.models.schemas import ModelInfo
from app.resources.pages.charts import Axis, Chart, Series, calibration_chart, roc_chart, scatter_chart
from app.resources.pages.source_models import draw_tree, tabulate_score
from core.data.schema import Value
from core.evaluation.estimates import Estimate
from core.evaluation.evidence import FEWEST_FOR_VERDICT, Evidence, QuantityScores, Scores
from core.evaluation.suggested import caveats_of
from core.explain.profile import NO_CLASS
from core.methods.profiling import SHOWN_SOURCES
from core.sources.performance import main_figure

_SHOWN_FEATURES, _SHOWN_ROWS, _SHOWN_SITES = 10, 1000, 100
_NEGLIGIBLE = 1e-6  # of the largest importance, or of a probability: no more than rounding
_ERRORS = 2  # standard errors, on either side of an importance

_SAME = 0.001  # of the rival's figure: a smaller difference would not show in the digits that are printed


def report_values(service: Service, caller: Caller, reference: str) -> dict[str, Any]:
    subject = load_subject(service, caller, reference)
    info, sources = subject.info, _source_bars(subject)
    verdict = state_verdict(info["evidence"], bool(info["sources"]))
    rivals = [verdict.own_rows, verdict.sources] if verdict else []
    return {
        "model": info,
        "subject": subject,
        "latest": get_model(service, caller, info["name"])["version"],
        "verdict": verdict,
        "gain_axis": Axis.around_zero(rival.gain for rival in rivals if rival),
        "curves": draw_curves(info),
        "sources": sources[:SHOWN_SOURCES],
        "other_sources": sources[SHOWN_SOURCES:],
        "features": _feature_bars(subject),
        "caveat": " ".join(sentences(caveats_of(subject.notices))),
        **_for_the_owner(service, caller, subject),
        **_source_models(subject),
    }


def _for_the_owner(service: Service, caller: Caller, subject: ExplainedModel) -> dict[str, Any]:
    """The parts that reveal labels: a quantity's scatter plot, and a fleet's sites. Others get neither."""
    model, values = (service, caller, pinned(subject.info)), dict[str, Any]()
    with suppress(Forbidden):
        if not subject.info["classes"]:
            rows = get_held_out(*model, Paging(limit=_SHOWN_ROWS, cursor=None))["items"]
            values["scatter"] = rows and scatter_chart([(row["value"], float(row["label"])) for row in rows])
        if "site" in subject.info["options"]:
            page = get_sites(*model, Paging(limit=_SHOWN_SITES, cursor=None))
            # The scale ignores the intervals, since a small site's may be very wide.
            largest = max((site.get("brier") or site.get("rmse") or 0 for site in page["items"]), default=0)
            values |= {"sites": page, "site_axis": Axis.over("", (0, 1.5 * largest))}
    return values


def _source_bars(subject: ExplainedModel) -> list[dict[str, Any]]:
    """The model's sources, heaviest first, and then those that the θ rule compared but did not use."""
    compared = {(item.name, item.version): item for item in subject.profile.similarities}
    bars: list[dict[str, Any]] = []
    for use, kind in zip(subject.info["sources"], subject.profile.kinds, strict=True):
        similarity, performance = compared.pop((use.name, use.version), None), main_figure(use.performance)
        bars.append(vars(use) | {"kind": kind, "similarity": similarity, "performance": performance})
    bars.sort(key=lambda bar: -bar["weight"])
    return bars + [
        one._asdict() | {"weight": 0, "kind": None, "similarity": one} for one in compared.values()
    ]


def _feature_bars(subject: ExplainedModel) -> list[dict[str, Any]]:
    """The most important features. One `is_stable` if, within its margin, it beats all that are not shown."""
    importance, bars = subject.profile.importance, []
    mean, order = importance.mean, np.argsort(-importance.mean, kind="stable")
    least = _NEGLIGIBLE * (1 if subject.info["classes"] else mean.max())
    shown, runner_up = order[:_SHOWN_FEATURES], mean[order[_SHOWN_FEATURES:]].max(initial=0)
    for column in shown[mean[shown] > least]:
        feature, leaning = subject.info["features"][column], int(importance.leaning[column])
        margin = 0 if importance.error is None else _ERRORS * importance.error[column]
        is_stable = runner_up <= least or (importance.error is not None and mean[column] - margin > runner_up)
        bar = {"name": feature.name, "importance": mean[column], "margin": margin, "is_stable": is_stable}
        if leaning != NO_CLASS:
            bar["leaning"] = leaning
            if feature.categories and importance.category is not None:
                bar["category"] = feature.categories[importance.category[column]]
        bars.append(bar)
    return bars


def _source_models(subject: ExplainedModel) -> dict[str, Any]:
    """The tree of the heaviest source that has one, and the linear scores among the heaviest sources."""
    uses, profile, values = subject.info["sources"], subject.profile, dict[str, Any](scores=[])
    heaviest = sorted(range(len(uses)), key=lambda place: -uses[place].weight)
    for rank, place in enumerate(place for place in heaviest if uses[place].weight):
        use, tree, score = uses[place], profile.trees.get(place), profile.scores.get(place)
        has_tree = tree or (profile.kinds[place] in ("tree", "forest") and use.name in subject.hidden)
        if has_tree and "tree" not in values:
            values |= {"tree_source": use, "tree": tree, "boxes": tree and draw_tree(subject, tree)}
        if profile.kinds[place] == "linear" and rank < SHOWN_SOURCES:
            values["scores"].append((use, score, score and tabulate_score(subject, score)))
    return values


class Comparison(NamedTuple):
    """A rival's figure, and the model's gain over it. `ahead` and `behind` could be chance."""

    figure: float
    gain: Estimate | None
    outcome: Literal["better", "worse", "ahead", "behind", "same"]


class Verdict(NamedTuple):
    """The model's held-out figure beside those of its rivals. A model with no source has no rivals."""

    measure: str
    figure: float
    own_rows: Comparison | None
    sources: Comparison | None

    @property
    def tone(self) -> str:
        """Good only if the sources helped, and adapting them lost nothing."""
        outcomes = [rival.outcome for rival in (self.own_rows, self.sources) if rival]
        if not outcomes or "worse" in outcomes:
            return "bad" if outcomes else ""
        return "good" if outcomes[0] == "better" and "behind" not in outcomes else "unclear"


def state_verdict(evidence: Evidence | None, has_sources: bool) -> Verdict | None:
    """Return None if nothing was held out."""
    if evidence is None or evidence.model is None:
        return None
    measure, ours = _deciding_figure(evidence, evidence.model)

    def compare(scores: Scores | QuantityScores, gain: Estimate | None, is_clear: bool) -> Comparison:
        theirs = _deciding_figure(evidence, scores)[1]
        if gain and measure == "RMSE":  # The gain is in squared error, and a − b = (a² − b²) / (a + b).
            gain = gain.divided_by(ours + theirs or 1)
        lead = gain.estimate if gain else theirs - ours
        if is_clear:
            return Comparison(theirs, gain, "better" if lead > 0 else "worse")
        is_same = abs(lead) <= _SAME * theirs
        return Comparison(theirs, gain, "same" if is_same else "ahead" if lead > 0 else "behind")

    alone, gain = evidence.target_only, evidence.gain or evidence.auc_difference
    own_rows = compare(alone, gain, evidence.verdict != "unclear") if alone and has_sources else None
    sources, gain = evidence.sources_alone, evidence.gain_over_sources
    is_clear = gain is not None and not gain.low <= 0 <= gain.high and evidence.rows >= FEWEST_FOR_VERDICT[0]
    return Verdict(measure, ours, own_rows, compare(sources, gain, is_clear) if sources else None)


def _deciding_figure(evidence: Evidence, scores: Scores | QuantityScores) -> tuple[str, float]:
    """The evidence that release 0.1.0 stored has no gain, and was decided by the AUC."""
    if isinstance(scores, QuantityScores):
        return "RMSE", scores.rmse
    return ("Brier score", scores.brier or 0) if evidence.gain else ("AUC", scores.auc or 0)


def draw_curves(model: ModelInfo) -> list[tuple[Value | None, Chart | None, Chart]]:
    """Return the class, the ROC chart and the calibration chart for each class that is drawn.

    That is the positive class. Without one, two classes are both drawn, and more are pooled under None.
    """
    evidence, classes = model["evidence"], model["classes"]
    if evidence is None or not isinstance(evidence.model, Scores):
        return []
    compared = [("This model", "ours", evidence.model)]
    if model["sources"] and isinstance(evidence.target_only, Scores):
        compared.append(("This site’s rows alone", "own", evidence.target_only))
    stored, cases, drawn = evidence.positive, [evidence.positive], []
    if len(classes) == 2:
        stored = classes[1] if stored is None else stored
        cases = [*classes] if model["positive"] is None else [model["positive"]]
    for case in cases:
        rocs, bins = [], []
        for title, style, scores in compared:
            roc, points = scores.roc, scores.calibration
            if case != stored:  # One class's curves are the mirror image of the other's.
                roc = [(1 - true, 1 - false) for false, true in reversed(roc)]
                points = [(1 - risk, 1 - observed, rows) for risk, observed, rows in reversed(points)]
            rocs.append(Series(title, style, roc))
            bins.append((title, style, points))
        drawn.append((case, roc_chart(rocs) if rocs[0].line else None, calibration_chart(bins)))
    return drawn
