"""Infer whether a new column holds numbers, dates or categories."""

import re
from collections import Counter

import numpy as np

from app.formats.tables.cells import Column, has_none, is_marker
from app.formats.tables.dates import holds_dates
from app.formats.tables.numbers import Amount, parse_amount
from app.formats.tables.rules import Kind, Rule
from core.data.schema import Value, is_numeric

_CODE = re.compile(r"[A-Z]{1,3}[0-9]{2,}(\.[0-9]+)?")  # V58.6
_PADDED = re.compile(r"^\s*0[0-9]")


def with_value_labels(column: Column, rule: Rule) -> Column:
    """Use a statistics file's value labels, unless the column holds amounts or the plan knows its codes."""
    if not (labels := column.value_labels) or (rule.mapping and all(map(is_numeric, rule.mapping))):
        return column
    if rule.kind is None:  # A scale with labels on only its ends stays a number.
        wanted = rule.categorical or all(value is None or value in labels for value in column.distinct.values)
    elif rule.kind == "category":
        wanted = rule.is_new or not all(map(is_numeric, rule.feature.categories))
    else:
        wanted = rule.kind == "event" and bool(rule.mapping)
    if not wanted:
        return column
    return column.with_cells([None if c in rule.missing.numbers else labels.get(c, c) for c in column.cells])


def infer_kind(column: Column, rule: Rule) -> Kind:
    """Choose "number" even for numbers with stray text among them, so that reading them names the cell."""
    is_mapped_to_text = not all(to is None or is_numeric(to) for to in rule.mapping.values())
    if rule.categorical or rule.role == "site" or is_mapped_to_text:
        return "category"
    if rule.date or (column.plain_numbers is None and column.iso_days is not None):
        return "date"
    is_plain = column.plain_numbers is not None and not np.isnan(column.plain_numbers).all()
    if is_plain and not column.matches(_PADDED.pattern).any():
        return "number"
    found, texts, amounts, numbers = rule.values(column), Counter[Value](), dict[Value, Amount](), 0
    for value, count in zip(found.values, found.counts().tolist(), strict=True):
        if value is None or is_marker(value):
            continue
        if not isinstance(value, bool) and (amount := parse_amount(value)):
            amounts[value], numbers = amount, numbers + count
        else:
            texts[value] += count
    symbols = {amount.symbol for amount in amounts.values()}
    is_mixed = len(symbols - {""}) > 1 or bool(texts and symbols and "" not in symbols)
    if is_mixed and not any(amount.is_unit for amount in amounts.values()):
        return "category"  # 1 low, 2 high; or 2 rooms, studio
    if not texts and not amounts:
        return "category" if has_none(found.values) else "number"
    if not texts:
        padded = {v: a.point for v, a in amounts.items() if _PADDED.match(str(v)) and not a.symbol}
        are_codes = not set(padded.values()).isdisjoint(
            a.point for v, a in amounts.items() if v not in padded
        )
        if padded:
            column.warn("padded_codes" if are_codes else "padded_numbers")
        return "category" if are_codes else "number"
    if texts.total() > numbers and holds_dates(list(texts)):
        return "date"
    # A scale such as 1, 2, 3, more has few values, and each text is far too common to be a typing error.
    is_scale = len(texts) + len(amounts) <= 6 and min(texts.values()) >= max(5, len(column) / 10)
    if texts.total() <= numbers and not is_scale and not all(_CODE.fullmatch(str(text)) for text in texts):
        return "number"
    if amounts:
        column.warn("numbers_and_text")
    return "category"
