"""From an input for each feature to the model's matrix, by `missing_values`, `value_map` and `units`."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from app.formats.onnx_export.graph import DOUBLE, ML, Graph, Tensor
from app.formats.tables import Plan
from app.formats.tables.categories import category_codes
from app.formats.tables.cells import MARKERS
from app.formats.tables.ranges import known_codes
from app.formats.tables.rules import Rule, rules_for
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, number_key

_GAP = -2


def describe_input(feature: Feature) -> onnx.ValueInfoProto:
    kind = DOUBLE if feature.type == "number" else TensorProto.STRING
    return helper.make_tensor_value_info(feature.name, kind, ["rows", 1])


def read_inputs(graph: Graph, features: Sequence[Feature], plan: Plan) -> Tensor:
    """(rows, features), as `Rows.x`."""
    columns = []
    for rule in rules_for(features, plan):
        given = Tensor(graph, rule.name)
        columns.append(_number(given, rule, plan) if rule.feature.type == "number" else _code(given, rule))
    return graph.op("Concat", *columns, axis=1)


def _number(given: Tensor, rule: Rule, plan: Plan) -> Tensor:
    keys = [number_key(key) for key in rule.mapping]
    codes = set(known_codes(rule, plan).tolist())
    special = sorted({*codes, *rule.missing.numbers, *(float(key) for key in keys if is_numeric(key))})
    value = given
    if special:
        meant = [
            float(new) if new is not None and new not in codes and is_numeric(number_key(new)) else np.nan
            for new in rule.replace(special)
        ]
        place = given.equals(special).cast(DOUBLE) @ np.arange(1.0, len(special) + 1)[:, None]  # 0 for none
        value = place.equals(0.0).where(given, place.cast(TensorProto.INT64).pick([0.0, *meant]))
    return value * float(rule.unit.times) + float(rule.unit.plus) if rule.unit else value


def _code(given: Tensor, rule: Rule) -> Tensor:
    """A graph can only look text up, so the table lists the usual ways to write each value that is known."""
    known = (*rule.feature.categories, *rule.mapping, *rule.missing.keys, *MARKERS)
    texts = sorted({text for value in known for text in _spellings(value)} - {""})
    meant = rule.replace(texts)
    codes = category_codes(meant, rule.feature.categories)
    table = {"": _GAP} | {
        text: _GAP if value is None or np.isnan(code) else int(code)
        for text, value, code in zip(texts, meant, codes, strict=True)
        if value is None or code != UNMATCHED
    }
    found = given.op(
        "LabelEncoder",
        domain=ML,
        keys_strings=list(table),
        values_int64s=list(table.values()),
        default_int64=UNMATCHED,
    )
    return found.equals(_GAP).where(np.nan, found.cast(DOUBLE))


def _spellings(value: Value) -> Iterator[str]:
    text, key = str(value), number_key(value)
    yield from (text, key, text.lower(), text.upper(), text.capitalize(), text.title())
    if is_numeric(key):
        yield str(float(key))
