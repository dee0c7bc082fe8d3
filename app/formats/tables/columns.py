"""Infer the type of a column, and read the columns of numbers and dates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from math import inf, isnan, nan

import numpy as np

from app.formats.tables.ambiguity import Readings, shown_by_all
from app.formats.tables.cells import Column, is_marker, parse_in_parallel, says_none
from app.formats.tables.dates import Day, day_from_number, iso_days, parse_date
from app.formats.tables.messages import Warnings, quote
from app.formats.tables.numbers import CURRENCIES, Amount, parse_amount, plain_readings
from app.formats.tables.plan import Plan
from app.formats.tables.rules import Kind, Rule, is_empty
from core.data.schema import DAY_ZERO, Value, is_numeric
from core.errors import InputError
from core.numerics.arrays import Flags, Floats

_BAD_CELL = (
    "Correct it, replace it with `value_map`, list it in `missing_values`, "
    "or name the column in `categorical` or `ignore`."
)
_BAD_LABEL = "Correct it, or use `label_map` or `missing_values`. For classes, leave out `target=quantity`."
_CODE = re.compile(r"[A-Z]{1,3}[0-9]{2,}(\.[0-9]+)?")  # V58.6
_PADDED = re.compile(r"^\s*0[0-9]")
_BIRTH = re.compile(r"(?i)birth|born|(?<![a-z])dob(?![a-z])|geburt|geboren|naissance|nacimiento")
_BOOLEANS = {"true": Amount(1, 1), "false": Amount(0, 0)}
_POINT_FORMATS = (None, ",", "")  # JSON, binary formats, comma-separated files, and files of one column.
_YEARS_AND_CODES = 10_000  # A number below this, such as 2023 or -999, is not a day among later ones.
_SAMPLE = 200


def with_value_labels(column: Column, rule: Rule) -> Column:
    """Use a statistics file's value labels, unless the column holds amounts or the plan knows its codes."""
    if not (labels := column.value_labels):
        return column
    if rule.kind is None:  # A scale with labels on only its ends stays a number.
        wanted = rule.categorical or all(value is None or value in labels for value in column.distinct.values)
    else:
        known = rule.feature.categories
        wanted = rule.kind == "category" and not (known and all(map(is_numeric, known)))
    if not wanted or (rule.mapping and all(map(is_numeric, rule.mapping))):
        return column
    cells = [None if cell in rule.missing.numbers else labels.get(cell, cell) for cell in column.cells]
    return replace(column, cells=cells)


def infer_kind(column: Column, rule: Rule, warnings: Warnings) -> Kind:
    """Choose "number" even for numbers with stray text among them, so that reading them names the cell."""
    if rule.categorical or rule.site or not all(to is None or is_numeric(to) for to in rule.mapping.values()):
        return "category"
    if rule.date or (column.plain_numbers is None and iso_days(column) is not None):
        return "date"
    is_plain = column.plain_numbers is not None and not np.isnan(column.plain_numbers).all()
    if is_plain and not (column.is_text and column.matches(_PADDED.pattern).any()):
        return "number"
    values = rule.values(column)
    texts: dict[Value, int] = {}
    amounts: list[tuple[Value, Amount]] = []
    numbers = 0
    for value, count in zip(values.values, values.counts().tolist(), strict=True):
        if value is None or is_marker(value):
            continue
        if not isinstance(value, bool) and (amount := parse_amount(value)):
            amounts.append((value, amount))
            numbers += count
        else:
            texts[value] = texts.get(value, 0) + count
    symbols = {amount.symbol for _, amount in amounts}
    is_mixed = len(symbols - {""}) > 1 or bool(texts and symbols and "" not in symbols)
    if is_mixed and not any(amount.is_unit for _, amount in amounts):  # 1 low, 2 high; or 2 rooms, studio
        return "category"
    if not texts and not amounts:
        return "category" if says_none(values.values) else "number"
    if not texts:
        return _infer_padded(rule, amounts, warnings)
    if sum(texts.values()) > numbers and holds_dates(list(texts)):
        return "date"
    # A scale such as 1, 2, 3, more has few values, and each text is far too common to be a slip.
    is_scale = len(texts) + len(amounts) <= 6 and min(texts.values()) >= max(5, len(column) / 10)
    if sum(texts.values()) <= numbers and not is_scale and not all(_CODE.fullmatch(str(t)) for t in texts):
        return "number"
    if amounts:
        warnings.about(rule.name, "numbers_and_text")
    return "category"


def holds_dates(values: Sequence[Value | None]) -> bool:
    texts = [value for value in values if isinstance(value, str) and not is_marker(value)]
    texts = texts[:: len(texts) // _SAMPLE + 1]
    return 0 < 2 * sum(parse_date(text) is not None for text in texts) >= len(texts)


def _infer_padded(rule: Rule, amounts: list[tuple[Value, Amount]], warnings: Warnings) -> Kind:
    padded, others = set[float](), set[float]()
    for value, amount in amounts:
        (padded if _PADDED.match(str(value)) and not amount.symbol else others).add(amount.point)
    if padded:
        warnings.about(rule.name, "padded_codes" if padded & others else "padded_numbers")
    return "category" if padded & others else "number"


def read_numbers(
    columns: Sequence[Column], rules: Sequence[Rule], plan: Plan, warnings: Warnings
) -> tuple[dict[int, Floats], Plan]:
    """Return the columns of numbers and dates by position, and the plan with what they have shown."""
    parsed, found, symbols = {}, plan.findings, dict(plan.findings.symbols or {})
    of_numbers = [column for column, rule in zip(columns, rules, strict=True) if rule.kind == "number"]
    parse_in_parallel(of_numbers)
    # Without a quoted cell, a comma-separated file cannot have a decimal comma.
    points_only = plan.requested.get("decimal") != "," and not any(
        column.separator != "," or column.holds(",") for column in of_numbers
    )
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if rule.kind == "date":
            parsed[index] = _parse_dates(column, rule, plan, warnings)
        elif rule.kind == "number":
            parsed[index], symbol = _parse_numbers(column, rule, plan, points_only)
            if symbol and is_empty(rule.feature):
                symbols[rule.name] = symbol
                warnings.about(rule.name, "percentages" if symbol == "%" else "units_dropped")
        elif rule.unit:
            raise InputError(f"`units` names {quote(rule.name)}, which holds no numbers.")
    mark, order = shown_by_all(parsed.values(), "decimal"), shown_by_all(parsed.values(), "date_order")
    numbers, marks, orders = {}, dict(found.decimals), dict(found.date_orders)
    for index, readings in parsed.items():
        column, rule = columns[index], rules[index]
        if rule.kind == "date":
            stored, likely = orders, iter((order, found.inferred.get("date_order")))
        else:  # A file with another separator may well have another decimal mark.
            stored = marks if column.separator == found.separator else {}
            likely = _likely_marks(readings, rule, plan, mark)
        stated = plan.date_order if rule.kind == "date" else _stated_mark(readings, plan)
        choice = readings.choose(stated, stored.get(rule.name), likely)
        if choice and not plan.requested.get(readings.option):
            stored.setdefault(rule.name, choice)
        numbers[index] = _converted(column, rule, readings.under(choice))
    shown = {"decimal": mark if mark == "," else None, "date_order": order}
    inferred = found.inferred | {option: choice for option, choice in shown.items() if choice}
    plan = plan.with_findings(decimals=marks, date_orders=orders, inferred=inferred)
    return numbers, plan if found.symbols is None else plan.with_findings(symbols=symbols)


def _parse_numbers(column: Column, rule: Rule, plan: Plan, points_only: bool) -> tuple[Readings, str]:
    """Return the column's readings, and the symbol or unit that its numbers are written with."""
    if not rule.mapping and (numbers := column.plain_numbers) is not None:
        point, comma = (numbers, numbers) if points_only else plain_readings(column, numbers)
        _check_symbols(column, rule, plan, point, {})
        return Readings(column, "decimal", {".": point, ",": comma}), ""
    values, codes = rule.values(column)
    amounts = [
        Amount(nan, nan)
        if value is None or is_marker(value)
        else parse_amount(value) or _BOOLEANS.get(str(value).lower())
        for value in values
    ]
    if None in amounts:
        wrong = np.array([amount is None for amount in amounts])[codes]
        advice = _BAD_LABEL if rule.label else _BAD_CELL
        if wrong[0] and not column.typed:
            advice += " If the row holds units or a second header, remove it."
        raise column.refuse(wrong, f"is not a finite number. {advice}")
    point, comma, symbols, _ = (np.array(part) for part in zip(*filter(None, amounts), strict=True))
    written = {str(symbol): (symbols == symbol)[codes] for symbol in np.unique(symbols)[:20] if symbol}
    symbol = _check_symbols(column, rule, plan, np.fmin(point, comma)[codes], written)
    return Readings(column, "decimal", {".": point[codes], ",": comma[codes]}), symbol


def _check_symbols(column: Column, rule: Rule, plan: Plan, numbers: Floats, written: dict[str, Flags]) -> str:
    """A column has one unit. Later rows may leave it out, but may change it only with `units`."""
    recorded, is_new = plan.findings.symbols, is_empty(rule.feature)
    expected = (recorded or {}).get(rule.name, "")
    if not written and expected != "%":
        return ""
    bare = (abs(numbers) > 0) & ~np.logical_or.reduce([*written.values(), np.zeros(len(numbers), bool)])
    symbol = max(written, key=lambda symbol: int(written[symbol].sum()), default="")
    if is_new and bare.sum() > written.get(symbol, bare).sum():
        symbol = ""
    odd = [where for other, where in written.items() if other != symbol] + [bare] * (is_new and bool(symbol))
    for where in filter(np.any, odd):
        raise column.refuse(where, f"does not have the unit that the rest of its column has. {_BAD_CELL}")
    if is_new or ("units" in plan.requested and rule.unit in plan.requested["units"].values()):
        return symbol
    if symbol and symbol != expected and not (recorded is None and symbol in f"%{CURRENCIES}"):
        problem = f"has a unit, but earlier rows have {expected or 'none'}. Convert it with `units`."
        raise column.refuse(written[symbol], problem)
    if (wrong := bare & (abs(numbers) > largest_fraction(rule, plan))).any():
        raise column.refuse(wrong, "has no % sign, but earlier rows have. Add it, or send a fraction.")
    return symbol


def largest_fraction(rule: Rule, plan: Plan) -> float:
    """Return the size above which a number must have a % sign, in a column whose earlier rows had one."""
    if (plan.findings.symbols or {}).get(rule.name) != "%":
        return inf
    return float(2 * max(rule.unconverted(rule.feature.max or 0), 0.5))


def _has_ambiguous_point(readings: Readings) -> bool:
    """Whether the ambiguous cells include one such as 1.234, rather than only ones such as 1,234."""
    return bool((abs(readings.by_choice["."]) < abs(readings.by_choice[","])).any())


def _stated_mark(readings: Readings, plan: Plan) -> str | None:
    """A format whose own decimal mark is the point keeps it, unless `decimal` comes with this very table."""
    if readings.column.separator not in _POINT_FORMATS:
        return plan.decimal
    if readings.shown or readings.ambiguous is None:
        return None
    return plan.decimal if "decimal" in plan.requested or not _has_ambiguous_point(readings) else None


def _likely_marks(readings: Readings, rule: Rule, plan: Plan, of_table: str | None) -> Iterator[str | None]:
    """Yield the evidence on ambiguous numbers that their own column does not give, the best first."""
    separator, is_point = readings.column.separator, _has_ambiguous_point(readings)
    ambiguous = np.asarray(readings.ambiguous)
    if is_point and separator in _POINT_FORMATS and of_table != ",":
        yield "."
    if rule.feature.min is not None and rule.feature.max is not None:
        # The two readings differ by a factor of 1,000, so usually only one is near the known range.
        low, high = rule.unconverted(rule.feature.min), rule.unconverted(rule.feature.max)
        least, most = max(low, -high, 0) / 10, max(-low, high) * 10
        sizes = {mark: abs(numbers[ambiguous]) for mark, numbers in readings.by_choice.items()}
        near = [mark for mark, size in sizes.items() if ((least <= size) & (size <= most)).all()]
        yield near[0] if len(near) == 1 else None
    yield of_table
    yield plan.decimal or plan.findings.inferred.get("decimal")
    # Semicolons go with decimal commas, and 1.250 beside 950 suggests that the point groups thousands.
    if is_point and separator != ";" and not (abs(readings.by_choice["."][~ambiguous]) >= 100).any():
        yield "."


def _converted(column: Column, rule: Rule, numbers: Floats) -> Floats:
    if not rule.mapping:  # -999,0 has become -999 only now.
        numbers = rule.missing.cleared(numbers)
    if rule.unit:
        with np.errstate(over="ignore"):
            numbers = rule.converted(numbers)
        if np.isinf(numbers).any():
            raise column.refuse(np.isinf(numbers), "is too large for `units`.")
    return numbers


def _parse_dates(column: Column, rule: Rule, plan: Plan, warnings: Warnings) -> Readings:
    names_dates = rule.mapping or len(rule.missing.keys) > len(rule.missing.numbers)
    if not names_dates and (days := iso_days(column)) is not None:
        return Readings(column, "date_order", {"dmy": days, "mdy": days})
    values, codes = rule.values(column)
    texts = [value for value in values if isinstance(value, str)]
    dates = dict(zip(texts, map(parse_date, texts), strict=True))
    if short := {text: day.short_year for text, day in dates.items() if day and day.short_year}:
        last_year = _last_year(rule, max(short.values()))
        dates |= {text: parse_date(text, last_year) for text in short}
        warnings.add("short_years", column=rule.name, first=last_year - 99, last=last_year)
    earliest = earliest_day_number(rule, has_dates=any(dates.values()))
    dotted_order = plan.date_order or "dmy"

    def read(value: Value | None) -> Day | None:
        if value is None or is_marker(value):
            return Day(nan, nan)
        if day := dates.get(value) if isinstance(value, str) else None:
            if day.dotted:
                day = Day(getattr(day, dotted_order), getattr(day, dotted_order))
            return None if isnan(day.dmy) and isnan(day.mdy) else day
        if isinstance(value, bool) or not (amount := parse_amount(value)) or amount.symbol:
            return None
        number = float(np.fmin(amount.point, amount.comma))
        counted = nan if number < earliest else day_from_number(number)
        return None if isnan(counted) else Day(counted, counted)

    found = list(map(read, values))
    if None in found:
        raise column.refuse(np.array([day is None for day in found])[codes], f"is not a date. {_BAD_CELL}")
    dmy, mdy = np.array([day[:2] for day in found if day]).T
    return Readings(column, "date_order", {"dmy": dmy[codes], "mdy": mdy[codes]})


def earliest_day_number(rule: Rule, *, has_dates: bool = False) -> float:
    """Return the least number that can be a date, going by earlier rows or else by the written dates."""
    is_recent = has_dates if rule.feature.min is None else rule.feature.min >= _YEARS_AND_CODES
    return float(_YEARS_AND_CODES) if is_recent else -inf


def _last_year(rule: Rule, latest: int) -> int:
    """Return the last year that two digits can mean: this one for birth dates, or ten years on for others.

    `latest` is the column's latest year, if all of its years were in this century.
    """
    now = date.today().year
    if rule.feature.min is None or rule.feature.max is None:
        return now if latest > now + 10 or _BIRTH.search(rule.name) else now + 10
    first, last = (int(DAY_ZERO.year + 1 + days / 365.25) for days in (rule.feature.min, rule.feature.max))
    return max(now, last) if first + last < 2 * (now - 20) else min(max(now, last) + 10, 9999)
