"""The tests of aligned sources that read the task's labels.

Held-out evidence repeats them on each fold's training rows, so that no source is chosen by the labels on
which the model is then judged.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from core.data.rows import Rows
from core.data.schema import UNMATCHED, Value, listed, loose_key, name_key
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints
from core.sources.alignment import AlignedSource
from core.sources.bundles import bundle_sources
from core.sources.magnitudes import roughly
from core.sources.performance import Performance, measure_classes, measure_quantity
from core.sources.ranks import as_predictions
from core.sources.source import DEFAULT_REQUEST, Skipped, Source, SourceRequest

MOST_LABELS = 10_000
"""Beyond this many, sources are measured on a sample of the labelled rows."""

# Labels show something if a useless source would show as much this seldom. To contradict a source they must
# also show an effect of some size, in standard deviations or as a correlation: an AUC of about 0.4.
_SIGNIFICANCE = 0.02
# A request that is left with no source is refused, which must not happen to one useless source in fifty.
_SIGNIFICANCE_TO_REFUSE = 0.0005
_LEAST_REVERSAL, _LEAST_ANTICORRELATION = 0.35, 0.2
# Among many classes, a useful source may confuse two. It is kept, unless it takes each of them for the other.
_USEFUL_AUC, _SWAPPED_LEAD = 0.55, 0.1
# The few cases of a rare class say little of the order. So of two classes, it is enough that a source leans
# the wrong way, if it also gives the right class at most a quarter on average. That skipped no real source.
_WRONG_Z, _WRONG_LEAD, _MANY_LABELS = 0.5, 0.5, 10

# A quantity is in another unit if its size differs from the labels' by a factor of exp(3 · their
# coefficient of variation), which sites alone seldom cause. The factor is kept within these limits.
_UNIT_DEVIATIONS, _UNIT_FACTORS = 3.0, (2.0, 10.0)

_FEWEST_LABELS = 5  # to show another unit, or another name for a class

_FALLS = "its predictions fall where the task's labels rise; check what it predicts, or `exclude` it"
_CODE_WORDS = frozenset({"true", "false", "yes", "no", "positive", "negative", "pos", "neg"})


class _Finding(NamedTuple):
    """What the labels show of a source."""

    performance: Performance | None = None
    contradiction: str | None = None
    is_predictive: bool = False


def screen(
    rows: Rows,
    sources: Sequence[AlignedSource],
    request: SourceRequest = DEFAULT_REQUEST,
    rescales: bool = False,
) -> tuple[list[AlignedSource], list[Skipped]]:
    """Test the sources on some or all of the task's rows, which must be in the task's schema.

    Returns the sources with their `performance`, and those that are skipped. One that the labels contradict
    is among the first, with its `contradiction`, since the θ rule still counts it. A method that `rescales`
    can use a quantity in another unit, and learns to ignore a source that misleads. So it takes stronger
    evidence to leave it with no source at all.
    """
    predicting, kept, skipped = [], [], []
    for given in sources:
        # Trees predict as they are, and a registry may hold many thousands.
        result = given if given.source.small_forest else as_predictions(given, rows)
        if isinstance(result, str):
            skipped.append(Skipped(given.name, given.version, result))
        else:
            predicting.append(result)
    rows = rows.labelled().sample(MOST_LABELS, seed=0)
    findings = _test(predicting, rows, rescales, _SIGNIFICANCE)
    if rescales and all(finding.contradiction for finding in findings):
        findings = _test(predicting, rows, rescales, _SIGNIFICANCE_TO_REFUSE)
    for source, (performance, contradiction, is_predictive) in zip(predicting, findings, strict=True):
        is_accepted = is_predictive or request.names(source.source)
        if not is_accepted and may_predict_something_else(source.source, request):
            reason = (
                f"its label is {source.source.label!r} and not {request.label!r}, its classes are codes, "
                "and the task's labels do not show that it predicts them; name it in `sources` to use it"
            )
            skipped.append(Skipped(source.name, source.version, reason))
        else:
            kept.append(AlignedSource(source.source, source.pairing, performance, contradiction))
    if len(rows) or rows.target.kind != "classes":
        return kept, skipped
    kept, strangers = _with_common_classes(kept)
    return kept, skipped + strangers


def without_contradicted(sources: Sequence[AlignedSource]) -> tuple[list[AlignedSource], list[Skipped]]:
    skipped = [Skipped(s.name, s.version, s.contradiction) for s in sources if s.contradiction]
    return [source for source in sources if not source.contradiction], skipped


def merge_notices(sources: Sequence[AlignedSource]) -> list[Notice]:
    """The warnings of a model that is built on these sources: one of each kind, for all that it concerns."""
    if not sources:
        return [notice("no_usable_source")]
    merged: dict[str, Notice] = {}
    for source in sources:
        for one in source.notices:
            values = merged.setdefault(one.code, one).values
            for key, value in one.values.items():
                values[key] = (
                    list(dict.fromkeys(values[key] + value)) if key != "rows" else max(values[key], value)
                )
    return list(merged.values())


def may_predict_something_else(source: Source, request: SourceRequest) -> bool:
    """Whether its label has another name than the task's, and its classes do not say what they mean."""
    if source.label is None or request.label is None or name_key(source.label) == name_key(request.label):
        return False
    return bool(source.model.classes) and all(map(_is_code, source.model.classes))


def _is_code(value: Value) -> bool:
    key = loose_key(value)
    return len(key) == 1 or key in _CODE_WORDS or not any(map(str.isalpha, key))


def _test(sources: Sequence[AlignedSource], rows: Rows, rescales: bool, level: float) -> list[_Finding]:
    """`level` is the significance level."""
    findings, y = [_Finding()] * len(sources), rows.imputed().y
    for bundle in bundle_sources(sources, len(rows)) if len(rows) else ():
        predictions, like = bundle.predict(rows.x), bundle.sources[0]
        performances: Sequence[Performance]
        if rows.classes:
            performances, z = measure_classes(predictions, like.outputs, rows)
            is_useful = np.array([(one.auc or 0) >= _USEFUL_AUC for one in performances])
            reasons = _other_names(predictions, like, y) | _reversals(predictions, like, y, is_useful, level)
        else:
            performances, correlations = measure_quantity(predictions, y)
            z = correlations * math.sqrt(len(y) - 1)
            falls = np.flatnonzero((correlations <= -_LEAST_ANTICORRELATION) & (z <= ndtri(level)))
            reasons = {} if rescales else _other_units(predictions, y)
            reasons |= dict.fromkeys(falls.tolist(), _FALLS)
        for own, is_predictive in enumerate((z >= -ndtri(level)).tolist()):
            findings[bundle.places[own]] = _Finding(performances[own], reasons.get(own), is_predictive)
    return findings


def _reversals(
    predictions: Floats, like: AlignedSource, y: Ints, is_useful: Flags, level: float
) -> dict[int, str]:
    """Find the sources that have two classes, a and b, the wrong way round. All have the classes of `like`.

    The lead p(a) − p(b) should be higher in the rows of a than in those of b. The `effect` is that
    difference in standard deviations, and z is under a permutation of the labels.
    """
    columns = np.flatnonzero((like.outputs[:, None] == y).any(axis=1))
    classes, names = like.outputs[columns], like.pairing.target.classes
    own, rows = np.nonzero(classes[:, None] == y)  # the rows of those classes, class by class
    counts, known = np.bincount(own), predictions.take(columns, 1).take(rows, 2)
    leads = known[:, own, np.arange(len(rows))][:, None] - known
    # At [b, a], over the rows of class a, the sums of p(a) − p(b) and of its square.
    sums, squares = (np.add.reduceat(terms, np.cumsum(counts) - counts, 2) for terms in (leads, leads**2))
    a, b = np.nonzero(classes[:, None] < classes)
    both, lead_a, lead_b = counts[a] + counts[b], sums[:, b, a] / counts[a], sums[:, a, b] / counts[b]
    variance = (squares[:, b, a] + squares[:, a, b]) / both - ((sums[:, b, a] - sums[:, a, b]) / both) ** 2
    effect = (lead_a + lead_b) / np.sqrt(np.where(variance > 1e-12, variance, np.inf))
    z = effect * np.sqrt(counts[a] * counts[b] * (both - 1)) / both

    is_reversed = (effect <= -_LEAST_REVERSAL) & (z <= ndtri(level / max(len(a), 1)))  # Bonferroni's level
    is_reversed &= ~is_useful[:, None] | (np.maximum(lead_a, lead_b) <= -_SWAPPED_LEAD)
    if len(like.outputs) == len(names) == 2 and len(y) >= _MANY_LABELS:
        is_reversed |= (sums[:, b, a] + sums[:, a, b] <= -_WRONG_LEAD * both) & (z <= -_WRONG_Z)
    reasons = {}
    for place in np.flatnonzero(is_reversed.any(axis=1)).tolist():
        worst = (z[place] * is_reversed[place]).argmin()
        pair = " and ".join(listed([names[classes[side[worst]]]]) for side in (a, b))
        reasons[place] = (
            f"the task's labels show that it has {pair} the other way round; use `label_map` to swap them"
        )
    return reasons


def _other_names(predictions: Floats, like: AlignedSource, y: Ints) -> dict[int, str]:
    """Find the sources that have one of the task's classes under another name.

    Each side then has a class that the other lacks. With more than two, the source must also predict it.
    """
    theirs, ours, is_spare = like.model.classes, like.pairing.target.classes, like.outputs == UNMATCHED
    chances = predictions[:, is_spare].sum(axis=1)[:, ~np.isin(y, like.outputs)]
    is_misnamed = (chances.shape[1] >= _FEWEST_LABELS) & (2 * chances.sum(axis=1) > chances.shape[1])
    is_misnamed |= len(theirs) == len(ours) == 2 and is_spare.any()
    reason = (
        f"its classes are {listed(theirs)}, and the task's labels are {listed(ours)}; "
        "use `label_map` to pair them"
    )
    return dict.fromkeys(np.flatnonzero(is_misnamed).tolist(), reason)


def _other_units(predictions: Floats, y: Floats) -> dict[int, str]:
    """Find the sources whose predictions of a quantity have another size than the labels."""
    if len(y) < _FEWEST_LABELS or not np.ptp(y):
        return {}
    ours, sizes = float(np.abs(y).mean()), np.abs(predictions / len(y)).sum(axis=(1, 2))
    least = float(np.clip(_UNIT_DEVIATIONS * (y / ours).std(), *np.log(_UNIT_FACTORS)))
    return {
        place: f"it seems to predict in another unit, as the task's labels are about {roughly(ours / size)} "
        "times its predictions; convert its label with `units`, or use auto, which rescales"
        for place, size in enumerate(sizes.tolist())
        if size and abs(math.log(ours) - math.log(size)) >= least
    }


def _with_common_classes(sources: list[AlignedSource]) -> tuple[list[AlignedSource], list[Skipped]]:
    """With no label to decide, keep the group of sources that share classes, if most of them are in one."""
    groups: list[set[str]] = []
    keys = {source.pairing: set(map(loose_key, source.model.classes)) for source in sources}
    if all(len(own) == 2 and all(map(str.isdigit, own)) for own in keys.values()):
        # The 1 of a source that counts 0 and 1 is not the 1 of one that counts 1 and 2.
        keys = {pairing: {"/".join(sorted(own))} for pairing, own in keys.items()}
    for own in keys.values():
        groups = [own.union(*(g for g in groups if g & own)), *(g for g in groups if not g & own)]
    places = {pairing: next(i for i, g in enumerate(groups) if g & own) for pairing, own in keys.items()}
    sizes = Counter(places[source.pairing] for source in sources)
    kept, skipped = [], []
    for source in sources:
        if 2 * sizes[place := places[source.pairing]] > len(sources):
            kept.append(source)
            continue
        others = sorted(key for group in groups if group is not groups[place] for key in group)
        reason = (
            f"its classes ({listed(source.model.classes)}) have nothing in common with other sources' "
            f"({listed(others)}), and the task has no label to decide; use `label_map`, or label a row"
        )
        skipped.append(Skipped(source.name, source.version, reason))
    return kept, skipped
