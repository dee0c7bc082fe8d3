"""Evaluate PMML's fields and expressions, as columns if they depend on one input, or else as formulas."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from xml.etree.ElementTree import Element

from app.formats.models.pmml.functions import NUMERIC, apply, cast, compare, parse_cell, read_cell
from app.platform.limits import Limits
from treegraft_models import formulas, steps
from treegraft_models.columns import UNSEEN, Column, Invalid, inputs_of
from treegraft_models.documents import Cell, Input
from treegraft_models.errors import ModelError, unreadable
from treegraft_models.formulas import Formula
from treegraft_models.steps import choose, constant

Value = Column | Formula

# SAS defines these in its files, but not validly. Each cuts text to a width, and leaves a number as it is.
_SAS_TEXT = {
    "SAS-EM-String-Normalize": ("uppercase", "trimBlanks"),
    "SAS-FORMAT-$CHARw": (),
    "SAS-FORMAT-BESTw": (),
}


class File:
    """What the parts of one file share."""

    def __init__(self, root: Element, limits: Limits) -> None:
        self.limits = limits
        self.declared = {item.attrib["name"]: item for item in root.iterfind("DataDictionary/DataField")}
        self.functions = {item.attrib["name"]: item for item in root.iterfind("*/DefineFunction")}
        self.inputs: dict[str, Input] = {}
        self.unanswered: dict[str, None] = {}  # inputs for some values of which a tree has no answer
        self.shortened: list[tuple[Input, int]] = []  # text with unlisted values, and where it is cut


class Scope:
    """The names that one model, or one function, can use. Each is worked out when it is first asked for."""

    def __init__(self, file: File, outer: "Scope | None" = None) -> None:
        self.file, self.outer = file, outer
        self.known: dict[str, Value | ModelError | Callable[[], Value]] = {}

    def enter(self, model: Element, *derived: Element) -> "Scope":
        inner = Scope(self.file, self)
        for item in model.iterfind("MiningSchema/MiningField"):
            inner.known[item.attrib["name"]] = partial(self._treat, item)
        for item in (*derived, *model.iterfind("LocalTransformations/DerivedField")):
            inner.known[item.attrib["name"]] = partial(inner.derived, item)
        return inner

    def get(self, name: str) -> Value:
        found = self.known.get(name)
        if found is None and self.outer:
            return self.outer.get(name)
        if found is None:
            raise ModelError(f"The PMML model uses the field {name[:60]!r}, which it does not define.")
        if isinstance(found, ModelError):
            raise found
        if callable(found):
            self.known[name] = ModelError(f"The PMML field {name[:60]!r} is defined by itself.")
            found = self.known[name] = found()
        return found

    def column(self, name: str) -> Column:
        return _as_column(self.get(name))

    def derived(self, item: Element) -> Value:
        value = self.expression(parts(item)[0])
        return cast(value, item.get("dataType", value.type)) if isinstance(value, Column) else value

    def expression(self, item: Element) -> Value:
        value = self._expression(item)
        if "mapMissingTo" in item.attrib and item.tag in ("FieldRef", "NormDiscrete", "NormContinuous"):
            column = _as_column(value)
            return steps.fill(column, read_cell(column, item.attrib["mapMissingTo"]))
        return value

    def _expression(self, item: Element) -> Value:
        match item.tag:
            case "Constant":
                text = item.text or ""
                kind = item.get("dataType") or _type_of([text])
                return constant(None if item.get("missing") == "true" else parse_cell(text, kind), kind)
            case "FieldRef":
                return self.get(item.attrib["field"])
            case "NormDiscrete":
                column = self.column(item.attrib["field"])
                table = {read_cell(column, item.attrib["value"]): 1.0}
                return steps.lookup(column, table, 0.0, None, "double")
            case "NormContinuous":
                return _interpolate(self.column(item.attrib["field"]), item)
            case "Discretize":
                return _discretize(self.column(item.attrib["field"]), item)
            case "MapValues" if len(pairs := item.findall("FieldColumnPair")) == 1:
                return _map_values(self.column(pairs[0].attrib["field"]), pairs[0].attrib["column"], item)
            case "Apply":
                return self._apply(item)
        raise unreadable("the expression", item.tag)

    def _apply(self, item: Element) -> Value:
        name, inputs = item.attrib["function"], [self.expression(part) for part in parts(item)]
        if name in _SAS_TEXT:
            width, result = inputs
            if _as_column(result).type == "string":
                result = self.call("substring", result, constant(1), width)
                result = reduce(lambda text, function: self.call(function, text), _SAS_TEXT[name], result)
        elif name in self.file.functions:
            *parameters, body = parts(self.file.functions[name])
            inner = Scope(self.file)
            inner.known |= zip((parameter.attrib["name"] for parameter in parameters), inputs, strict=True)
            result = inner.expression(body)
        else:
            result = self.call(name, *inputs)
        if "mapMissingTo" in item.attrib:
            result = _as_column(result)
            stand_in = constant(read_cell(result, item.attrib["mapMissingTo"]), result.type)
            result = choose(apply("or", [steps.is_missing(_as_column(c)) for c in inputs]), stand_in, result)
        if "defaultValue" in item.attrib:
            result = _as_column(result)
            result = steps.fill(result, read_cell(result, item.attrib["defaultValue"]))
        return result

    def call(self, function: str, *inputs: Value) -> Value:
        plain = [value for value in inputs if isinstance(value, Column)]
        if function in ("sum", "product", "avg"):  # These skip a missing value.
            if function == "avg" and any(column.at(None) is None for column in plain):
                raise unreadable("a mean that skips missing values, in the function", function)
            neutral = float(function == "product")
            inputs = tuple(steps.fill(one, neutral) if isinstance(one, Column) else one for one in inputs)
        elif len(plain) == len(inputs) and len(inputs_of(plain)) < 2:
            if function == "substring" and plain[0].verbatim and plain[0].input:
                start, length = (int(column.value(None)) for column in plain[1:])
                self.file.shortened.append((plain[0].input, length if start == 1 else 0))
            return apply(function, plain)
        return formulas.calculate(function, [as_formula(value) for value in inputs])

    def _treat(self, item: Element) -> Value:
        """Apply a MiningField's treatments. Only the outermost model checks for invalid values."""
        name = item.attrib["name"]
        value = self.get(name) if self.outer else _raw(self.file, self.file.declared[name], item)
        if (outliers := item.get("outliers", "asIs")) != "asIs":
            value = _limit(_as_column(value), outliers, item.get("lowValue"), item.get("highValue"))
        if "missingValueReplacement" in item.attrib:
            value = _as_column(value)
            value = steps.fill(value, read_cell(value, item.attrib["missingValueReplacement"]))
        return value


def parts(element: Element) -> list[Element]:
    """The children that bear on a prediction."""
    return [child for child in element if child.tag not in ("Extension", "Decisions")]


def as_formula(value: Value) -> Formula:
    return value.formula if isinstance(value, Column) else value


def _as_column(value: Value) -> Column:
    if not isinstance(value, Column):
        raise unreadable("a test or a default on a value that comes from several fields, or from a model")
    return value


def _raw(file: File, declared: Element, use: Element) -> Column:
    name, kind = declared.attrib["name"], declared.get("dataType", "double")
    if kind not in (*NUMERIC, "string", "boolean"):
        raise unreadable(f"the field {name[:60]!r} of the type", kind)
    listed: dict[str, list[str]] = {"valid": [], "invalid": [], "missing": []}
    for item in declared.iterfind("Value"):
        if kind not in NUMERIC or _type_of([item.attrib["value"]]) != "string":
            listed[item.get("property", "valid")].append(item.attrib["value"])
    own = "double" if kind == "float" else kind
    valid, invalid, missing = ({parse_cell(t, own): None for t in texts} for texts in listed.values())
    treatment = use.get("invalidValueTreatment", "returnInvalid")
    stand_in = parse_cell(use.attrib["invalidValueReplacement"], own) if treatment == "asValue" else None
    source = file.inputs[name] = Input(name, used=True)

    if kind in NUMERIC and (not valid or use.get("optype", declared.get("optype")) == "continuous"):
        column = Column(source, lambda c: c, own, line=lambda _: formulas.term(feature=name), verbatim=True)
        if len(missing) > 1 or (invalid and treatment in ("asMissing", "asValue")):
            raise unreadable("several numbers that stand for a missing value in", name)
        for number in missing:
            column = steps.number_missing(column, number)
        intervals = declared.findall("Interval")
        for end, key in (("min", "leftMargin"), ("max", "rightMargin")):
            if len(intervals) == 1 and math.isfinite(margin := float(intervals[0].get(key, "inf"))):
                source.facts[end] = margin
        column = cast(column, "float" if kind == "float" else own)
        if intervals and treatment in ("asMissing", "asValue"):
            within = apply("or", [_within(column, interval) for interval in intervals])
            return choose(within, column, constant(stand_in))
        return column

    def value(cell: Cell) -> Cell:
        if cell is None or cell in missing:
            return None
        if treatment == "asIs" or not (cell in invalid or (valid and cell not in valid)):
            if cell is UNSEEN and kind == "boolean":
                raise Invalid
            return cell
        if treatment == "returnInvalid":
            raise Invalid
        return stand_in

    named = [False, True] if kind == "boolean" else [*valid, *invalid, *missing]
    source.categories = {category: None for category in named if category != ""}
    return cast(Column(source, value, own, verbatim=not valid or treatment == "asIs"), kind)


def _type_of(texts: list[str]) -> str:
    """Infer the type of values for which the file states none."""
    try:
        finite = all(math.isfinite(float(text)) for text in texts)
    except ValueError:
        finite = False
    return "string" if not finite else "integer" if all(t.lstrip("-").isdigit() for t in texts) else "double"


def _within(column: Column, interval: Element) -> Column:
    closure = interval.attrib["closure"]
    above = "greaterOrEqual" if closure.startswith("closed") else "greaterThan"
    below = "lessOrEqual" if closure.endswith("Closed") else "lessThan"
    ends = (above, interval.get("leftMargin", "-inf")), (below, interval.get("rightMargin", "inf"))
    return apply("and", [compare(column, *end) for end in ends])


def _limit(column: Column, outliers: str, low: str | None, high: str | None) -> Column:
    limited = column
    for function, end in (("lessThan", low), ("greaterThan", high)):
        if end is not None:
            stand_in = {"asExtremeValues": read_cell(column, end), "asMissingValues": None}[outliers]
            limited = choose(compare(column, function, end), constant(stand_in, column.type), limited)
    return limited


def _interpolate(column: Column, item: Element) -> Column:
    points = [(float(p.attrib["orig"]), float(p.attrib["norm"])) for p in item.iterfind("LinearNorm")]
    if (outliers := item.get("outliers", "asIs")) != "asIs":
        column = _limit(column, outliers, str(points[0][0]), str(points[-1][0]))
    lines = []
    for (x, y), (next_x, next_y) in pairwise(points):
        steps = ("-", x), ("/", next_x - x), ("*", next_y - y), ("+", y)
        lines.append((next_x, reduce(lambda c, s: apply(s[0], [c, constant(s[1])]), steps, column)))
    _, result = lines.pop()
    for end, line in reversed(lines):
        result = choose(compare(column, "lessOrEqual", str(end)), line, result)
    return result


def _outcomes(item: Element, texts: list[str]) -> tuple[str, list[Cell], Cell, Cell]:
    """The type of a Discretize or a MapValues, and what it gives: as listed, by default, and if missing."""
    others = [item.get("defaultValue"), item.get("mapMissingTo")]
    kind = item.get("dataType") or "string"
    *cells, default, if_missing = (None if t is None else parse_cell(t, kind) for t in (*texts, *others))
    return kind, cells, default, if_missing


def _discretize(column: Column, item: Element) -> Column:
    bins = item.findall("DiscretizeBin")
    kind, cells, default, if_missing = _outcomes(item, [one.attrib["binValue"] for one in bins])
    tests = [_within(column, parts(one)[0]) for one in bins]

    def value(cell: Cell) -> Cell:
        if column.value(cell) is None:
            return if_missing
        return next((found for found, test in zip(cells, tests, strict=True) if test.value(cell)), default)

    return steps.derive([column], value, kind, [cut for test in tests for cut in test.cuts])


def _map_values(column: Column, key: str, item: Element) -> Column:
    if item.find("InlineTable") is None:
        raise unreadable("a MapValues whose table is not in the file")
    key, output = (name.rpartition(":")[2] for name in (key, item.attrib["outputColumn"]))
    rows = [{cell.tag: cell.text or "" for cell in row} for row in item.iterfind("InlineTable/row")]
    kind, cells, default, if_missing = _outcomes(item, [row[output] for row in rows])
    table = dict(zip((read_cell(column, row[key]) for row in rows), cells, strict=True))
    return steps.lookup(column, table, default, if_missing, kind)
