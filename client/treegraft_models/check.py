"""Make the `check` table of a model that was read exactly: made-up rows, with the original's predictions.

The rows come from the model's own thresholds and categories, so they reveal nothing that it does not.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from treegraft_models.documents import Cell, Input, Json, Model, as_list
from treegraft_models.fitted import as_table, predict
from treegraft_models.floats import widen

_ROWS, _FEWEST_ROWS, _MOST_CELLS = 300, 30, 300_000
# The object is asked about groups of rows. Only some have missing values, in case it rejects those.
_GROUPS, _COMPLETE_GROUPS = 30, 15
_FAR = 1e30


def check_rows(fitted: Any, model: Model, missing: Sequence[Cell] = ()) -> list[Json]:
    """Rows that the object rejects are left out, so there may be none.

    No row has a value in `missing`, since only the source would treat it as missing.
    """
    random, inputs, document = np.random.default_rng(0), model.inputs, model.document
    times = [point["time"] for point in document.get("baseline", ())]
    horizons = np.quantile(times, [0.1, 0.3, 0.5, 0.7, 1], method="lower").tolist() if times else []
    size = min(max(_MOST_CELLS // len(inputs), _FEWEST_ROWS), _ROWS) // _GROUPS * _GROUPS
    groups = np.arange(size).reshape(_GROUPS, -1)
    cells = dict(zip(inputs, _made_up(model, size, random), strict=True))
    for column, value in product(cells.values(), missing):
        column[column == value] = None
    used = [source for source in inputs if source.used]
    for place in range(max(len(used), _GROUPS - _COMPLETE_GROUPS)):
        group = groups[_COMPLETE_GROUPS + place % (_GROUPS - _COMPLETE_GROUPS)]
        cells[used[place % len(used)]][random.choice(group, math.ceil(len(group) / 2))] = None

    def ask(rows: Any) -> Any:
        columns = {source.original or source.name: _column(source, cells[source][rows]) for source in inputs}
        framed = any(source.original or source.pandas_categories for source in inputs)
        return predict(fitted, as_table(columns, framed), horizons)

    answered = [pair for pair in _accepted(ask, groups) if np.isfinite(pair[1]).all()]
    if "classes" not in document and not horizons and answered:
        # Libraries add in float32, so a sum that nearly cancels is noise at the precision of the check.
        floor = np.median([abs(answer[0]) for _, answer in answered]) / 20
        answered = [pair for pair in answered if abs(pair[1][0]) >= floor]
    names = [f"probability_{_text(value)}" for value in document.get("classes", ())] or ["prediction"]

    def outputs(row: int, answer: list[float]) -> Json:
        if horizons:  # Each row is given the next horizon in turn.
            turn = row % len(horizons)
            return {"prediction_horizon": horizons[turn], "probability_true": answer[turn]}
        return dict(zip(names[::-1], answer[::-1], strict=False))

    return [{source.name: cells[source][row] for source in used} | outputs(row, one) for row, one in answered]


def _text(value: Cell) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _accepted(ask: Callable[[Any], Any], groups: Any) -> Iterator[tuple[int, list[float]]]:
    """Each row with its answer, halving the groups until those that raise an error are found."""
    try:
        yield from zip(groups.ravel().tolist(), ask(groups.ravel()).tolist(), strict=True)
    except Exception:
        if len(groups) > 1:
            yield from _accepted(ask, groups[: len(groups) // 2])
            yield from _accepted(ask, groups[len(groups) // 2 :])


def _column(source: Input, cells: Any) -> Any:
    """The cells as the original takes them."""
    values = [source.blank if cell is None else cell for cell in cells]
    if source.pandas_categories is not None:
        import pandas as pd

        return pd.Categorical(values, source.pandas_categories)
    plain = set(map(type, values)) <= {int, float} or set(map(type, values)) == {bool}
    return np.array(values, None if plain else object)


def _made_up(model: Model, size: int, random: np.random.Generator) -> Iterator[Any]:
    """A column of cells for each input."""
    edges: defaultdict[str, set[float]] = defaultdict(set)
    slopes: defaultdict[str, float] = defaultdict(float)
    lows: defaultdict[str, float] = defaultdict(float)  # Above these, logarithms and roots are defined.
    for body in model.document.get("mean", [model.document]):
        for node in (node for tree in body.get("trees", ()) for node in tree["nodes"]):
            if node.get("threshold") is not None:
                edges[node["feature"]].add(node["threshold"])
        for term in body.get("linear", {}).get("terms", ()):
            edges[term["feature"]].update(end for end in term.get("between", ()) if end is not None)
            slopes[term["feature"]] += max(map(abs, as_list(term["coefficient"]))) * (
                "is_missing" not in term
            )
            lows[term["feature"]] = max(lows[term["feature"]], term.get("center", 0) - term.get("offset", 0))
    for source in model.inputs:
        if source.categories:
            pool: Sequence[Cell] = list(source.categories)
        elif ends := sorted(end for end in edges[source.name] if 1 / _FAR < abs(end) < _FAR or not end):
            pool = _around(random.choice(ends, min(len(ends), size)).tolist(), source.facts)
        else:  # Move a linear score by about 1 in all, so that its link does not hide a difference.
            spread = 1 / ((slopes[source.name] or 1) * math.sqrt(len(model.inputs)))
            steps = random.normal(size=size) if "typical" in source.facts else random.exponential(size=size)
            pool = (source.facts.get("typical", lows[source.name]) + source.used * spread * steps).tolist()
        yield np.array([pool[place] for place in random.integers(len(pool), size=size)], object)


def _around(thresholds: list[float], facts: Json) -> list[float]:
    """Each threshold, the numbers on both sides of it in either precision, and some that are well clear."""
    pool = [float(facts.get("missing_value", 0))] * (1 + len(thresholds) // 2)
    for threshold in thresholds:
        pool += [threshold - abs(threshold) / 50, threshold + abs(threshold) / 50 + 1e-3]
        pool += [n for end in (threshold, widen(threshold)) for n in (end, math.nextafter(end, math.inf))]
    return [number if abs(number) > 1 / _FAR else 0.0 for number in pool]
