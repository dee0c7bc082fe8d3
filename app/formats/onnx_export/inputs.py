"""Turn an input for each feature into the model's matrix, as the service would read each row by itself.

On the way, infinity marks a cell that the service would refuse, or that a graph cannot read with certainty.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from app.formats.binary_tables import ERRORS
from app.formats.onnx_export.functions import day_from_number
from app.formats.onnx_export.graph import DOUBLE, INT, ML, Graph, Tensor
from app.formats.onnx_export.spellings import find_spellings
from app.formats.tables import Plan, RowReader
from app.formats.tables.categories import ANSWERS
from app.formats.tables.cells import ALWAYS_MISSING, MARKERS
from app.formats.tables.checks import earliest_usual_day, known_codes, size_bounds
from app.formats.tables.dates import earliest_day_number
from app.formats.tables.plan import Rule, rules_for
from app.platform.limits import Limits
from core.data.ranges import SizeBounds
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, number_key
from core.errors import InputError
from core.numerics.arrays import Floats

_MISSING, _UNLISTED = -2, -3


def describe_input(feature: Feature) -> onnx.ValueInfoProto:
    kind = DOUBLE if feature.type == "number" else TensorProto.STRING
    return helper.make_tensor_value_info(feature.name, kind, ["rows", 1])


def read_inputs(
    graph: Graph, features: Sequence[Feature], plan: Plan, *, extrapolate: bool
) -> tuple[Tensor, Tensor]:
    """Return the matrix, as `Rows.x`, and a column that marks the rows which must get no answer."""
    rules, columns = rules_for(features, plan), []
    for rule in rules:
        given = Tensor(graph, rule.name)
        is_number = rule.feature.type == "number"
        columns.append(_number(given, rule, plan, extrapolate) if is_number else _code(given, rule, plan))
    x = graph.op("Concat", *columns, axis=1)
    unread = x.op("Abs").equals(np.inf)
    refused = unread if extrapolate else unread | _in_another_unit(x, size_bounds(rules))
    return unread.where(np.nan, x), refused.count() > 0.0


def _read(values: Sequence[Value], rule: Rule, plan: Plan) -> list[float]:
    """Read the values with the service's own reader. All are infinite if it refuses them."""
    reader = RowReader([rule.feature], plan, Limits(max_rows=len(values)), renamed=True)
    try:
        return list(reader.read([{rule.name: value} for value in values], extrapolate=True).x[:, 0])
    except InputError:
        return [np.inf] * len(values)


def _number(given: Tensor, rule: Rule, plan: Plan, extrapolate: bool) -> Tensor:
    value = given
    if rule.kind == "date":
        value = (given < earliest_day_number(rule)).where(np.inf, day_from_number(given))
    elif (largest := rule.largest_fraction) < np.inf:
        value = (given.op("Abs") > largest).where(np.inf, given)
    if rule.unit:
        value = value * float(rule.unit.times) + float(rule.unit.plus)
    if rule.kind == "date" and not extrapolate:
        value = ((value < earliest_usual_day(rule)) & (given.op("Abs") < 1e5)).where(np.inf, value)
    mapped = [float(key) for key in map(number_key, rule.mapping) if is_numeric(key)]
    codes = known_codes(rule).tolist()
    if rule.kind == "date" and codes:  # These are days, however the input writes them.
        value, codes = (value.equals(codes).count() > 0.0).where(np.nan, value), []
    special = dict.fromkeys([*codes, *sorted(rule.missing.numbers)], np.nan)
    special |= {number: _read([number], rule, plan)[0] for number in mapped}
    if not special:
        return value
    place = given.equals(list(special)).cast(DOUBLE) @ np.arange(1.0, len(special) + 1)[:, None]  # 0 for none
    return place.equals(0.0).where(value, place.cast(INT).pick([0.0, *special.values()]))


def _in_another_unit(x: Tensor, bounds: SizeBounds) -> Tensor:
    """Like `SizeBounds.find_outliers`, for a table of one row."""
    sizes = x.op("Abs")

    def outside(ends: Floats) -> Tensor:
        return ((sizes < ends[:, 0]) | (sizes > ends[:, 1])) & (sizes > 0.0)

    unusual, far = outside(bounds.usual), outside(bounds.single)
    return far & ((unusual & ~far).count() < 2.0)


def _code(given: Tensor, rule: Rule, plan: Plan) -> Tensor:
    usual = sorted({*MARKERS, *ANSWERS})
    markers = [text for text, code in zip(usual, _read(usual, rule, plan), strict=True) if code != UNMATCHED]
    known = (*rule.feature.categories, *rule.mapping, *rule.missing.keys, *markers, *ALWAYS_MISSING, *ERRORS)
    listed, bounds = find_spellings(known)
    texts = [text for text in listed if text.strip() not in ERRORS]
    codes = np.nan_to_num(_read(texts, rule, plan), nan=_MISSING, posinf=_UNLISTED).astype(np.int64)
    found = given.op(
        "LabelEncoder", domain=ML, keys_strings=texts, values_int64s=codes, default_int64=_UNLISTED
    )
    unlisted = found.equals(_UNLISTED)
    # Sorting is slow, so the bounds are left out unless some text needs them.
    needed = unlisted.cast(INT).op("ReduceSum").op("Reshape", [1]) * len(bounds) + 1
    passed = _count_at_or_before(given.graph.op("Slice", np.array(bounds, object), [0], needed), given)
    other = passed.op("Mod", 2).equals(1).where(np.inf, float(UNMATCHED))
    return unlisted.where(other, found.equals(_MISSING).where(np.nan, found.cast(DOUBLE)))


def _count_at_or_before(bounds: Tensor, texts: Tensor) -> Tensor:
    """Count the bounds that sort at or before each text. `Unique` is the only operator that sorts text."""
    together = bounds.op("Concat", texts.op("Reshape", [-1]), axis=0)
    _, first_places, ranks = texts.graph.outputs("Unique", [together], 3, sorted=1)
    counts = (first_places < bounds.rows()).cast(INT).op("CumSum", 0)
    return ranks.op("Slice", bounds.rows(), together.rows()).pick(counts).op("Reshape", [-1, 1])
