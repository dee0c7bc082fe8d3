"""The tests of aligned sources that read the task's labels.

Held-out evidence repeats them on each fold's training rows, so that no source is chosen by the labels on
which the model is then judged.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtri

from core.data.rows import Rows
from core.data.schema import Value, listed, loose_key, name_key
from core.notice import Notice, notice
from core.numerics.arrays import Floats, compiled
from core.sources.alignment import AlignedSource
from core.sources.magnitudes import roughly
from core.sources.performance import (
    ClassPerformance,
    Performance,
    QuantityPerformance,
    Reversal,
    find_reversal,
    measure_classes,
    measure_quantity,
)
from core.sources.ranks import as_predictions
from core.sources.source import DEFAULT_REQUEST, Skipped, Source, SourceRequest
from core.trees.graft import Mapping, graft
from core.trees.nodes import ABSENT, Nodes
from core.trees.walk import ROWS_PER_REACH, reach_leaves, reach_whole

MOST_LABELS = 10_000
"""Beyond this many, sources are measured on a sample of the labelled rows."""

# Labels show something if a useless source would show as much this seldom. To contradict a source they must
# also show an effect of some size, in standard deviations or as a correlation: an AUC of about 0.4.
_SIGNIFICANCE = 0.02
_LEAST_REVERSAL, _LEAST_ANTICORRELATION = 0.35, 0.2
# Among many classes, a useful source may confuse two. It is kept, unless it takes each of them for the other.
_USEFUL_AUC, _SWAPPED_LEAD = 0.55, 0.1

# A quantity is in another unit if its size differs from the labels' by a factor of exp(3 · their
# coefficient of variation), which sites alone seldom cause. The factor is kept within these limits.
_UNIT_DEVIATIONS, _UNIT_FACTORS = 3.0, (2.0, 10.0)
_FEWEST_QUANTITIES = 5

_CODE_WORDS = frozenset({"true", "false", "yes", "no", "positive", "negative", "pos", "neg"})


def screen(
    rows: Rows,
    sources: Sequence[AlignedSource],
    request: SourceRequest = DEFAULT_REQUEST,
    rescales: bool = False,
) -> tuple[list[AlignedSource], list[Skipped]]:
    """Test the sources on some or all of the task's rows, which must be in the task's schema.

    Returns the sources with their `performance`, and those that are skipped. One that the labels contradict
    is among the first, with its `contradiction`, since the θ rule still counts it. A method that `rescales`
    can use a quantity in another unit.
    """
    task, rows, kept, skipped = rows, rows.labelled().sample(MOST_LABELS, seed=0), [], []
    for given in sources:
        if isinstance(source := as_predictions(given, task), str):
            skipped.append(Skipped(given.name, given.version, source))
            continue
        performance, contradiction, z = _test(source, rows, rescales) if len(rows) else (None, None, 0.0)
        unproven = z < _critical_z(1) and not request.names(source.source)
        if unproven and may_predict_something_else(source.source, request):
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


def _test(source: AlignedSource, rows: Rows, rescales: bool) -> tuple[Performance, str | None, float]:
    """Its performance, how the labels contradict it if they do, and the z-score of its agreement."""
    predictions = _predict(source, rows.x)
    if not rows.classes:
        rmse, correlation, size = measure_quantity(np.ascontiguousarray(predictions[:, 0]), rows.y)
        z = correlation * math.sqrt(len(rows) - 1)
        reason = None if rescales else _other_unit(size, rows.y)
        if correlation <= -_LEAST_ANTICORRELATION and z <= -_critical_z(1):
            reason = (
                "its predictions fall where the task's labels rise; check what it predicts, or `exclude` it"
            )
        return QuantityPerformance(rmse), reason, z
    measured = predictions, source.outputs, rows.y, rows.target.width
    auc, z, brier = measure_classes(*measured)
    pair, reason = Reversal(*find_reversal(*measured)), None
    is_clear = pair.effect <= -_LEAST_REVERSAL and pair.z <= -_critical_z(pair.pairs)
    if is_clear and (auc < _USEFUL_AUC or pair.lead <= -_SWAPPED_LEAD):
        classes = " and ".join(listed([rows.classes[k]]) for k in (pair.a, pair.b))
        reason = f"the task's labels show that it has {classes} the other way round; `label_map` swaps them"
    return ClassPerformance(None if math.isnan(auc) else auc, brier), reason, z


@cache
def _critical_z(tests: int) -> float:
    """One-sided, with Bonferroni's correction."""
    return -float(ndtri(_SIGNIFICANCE / tests))


def _other_unit(size: float, y: Floats) -> str | None:
    """`size` is the mean absolute prediction."""
    ours = float(np.abs(y).mean())
    if len(y) < _FEWEST_QUANTITIES or not np.ptp(y) or not size:
        return None
    least = np.clip(_UNIT_DEVIATIONS * float((y / ours).std()), *np.log(_UNIT_FACTORS))
    if abs(math.log(ours) - math.log(size)) < least:
        return None
    return (
        f"it seems to predict in another unit, as the task's labels are about {roughly(ours / size)} "
        "times its predictions; convert its label with `units`, or use auto, which rescales"
    )


def _with_common_classes(sources: list[AlignedSource]) -> tuple[list[AlignedSource], list[Skipped]]:
    """With no label to decide, keep the group of sources that share classes, if most of them are in one."""
    groups: list[set[str]] = []
    keys = {source.pairing: set(map(loose_key, source.model.classes)) for source in sources}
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


def _predict(source: AlignedSource, x: Floats) -> Floats:
    """Of the source's own classes. For one tree, building a predictor would take longer than the walk."""
    model = source.source.model
    if tree := model.plain_tree:
        return _predict_tree(*tree, source.pairing.mapping, x)
    return np.ascontiguousarray(model.predictor(source.mapping, source.typical)(x))


@compiled
def _predict_tree(nodes: Nodes, values: Floats, mapping: Mapping, x: Floats) -> Floats:
    nodes, predictions = graft(nodes, mapping), np.zeros((len(x), values.shape[1]))
    root, divides = nodes.roots[0], (nodes.feature == ABSENT).any()
    for first in range(0, len(x), ROWS_PER_REACH):
        part = x[first : first + ROWS_PER_REACH]
        start, leaves, shares = (
            reach_leaves(nodes, root, part, np.empty(0)) if divides else reach_whole(nodes, root, part)
        )
        for row in range(len(start) - 1):
            for position in range(start[row], start[row + 1]):
                for k in range(values.shape[1]):
                    predictions[first + row, k] += shares[position] * values[leaves[position], k]
    return predictions
