"""Strict JSON."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.formats.errors import TooLarge
from app.formats.limits import Limits
from core.errors import InputError

_NOT_FINITE = re.compile(r"[-+]?(NaN|Inf)|-?[0-9.]+[eE]\+?[0-9]{3}", re.IGNORECASE)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, dtype=np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_BLOCK = 1 << 20
_NODE_DEPTH = 5


def parse_json(body: bytes, limits: Limits) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    check_structure(body, limits)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if _NOT_FINITE.match(error.doc, error.pos):
            raise InputError(
                f"The JSON has NaN or an infinite number at {place}. Send null for a missing value."
            ) from None
        raise InputError(f"The JSON is not valid at {place}: {error.msg}.") from None


def check_structure(body: bytes, limits: Limits) -> None:
    """Before anything is built: parsed, a few bytes of JSON take dozens."""
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    _check_nesting(body, limits)
    if len(body) > limits.max_nodes and body.count(b"{") > limits.max_nodes and b"treegraft/" in body:
        _check_nodes(body, limits)
    # What the largest table and the largest model need between them.
    model_parts = 2 * (limits.max_nodes + limits.max_columns)
    _check_count(body, b"[{", limits.max_rows + model_parts, "objects and arrays", "ROWS")
    _check_count(body, b",", limits.max_cells + 3 * model_parts, "values", "CELLS")


def _check_nesting(body: bytes, limits: Limits) -> None:
    marks = body.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    # Each replacement takes off at most one level, and leaves next to nothing of rows or tensors.
    if len(marks.replace(b"[]", b"").replace(b"{}", b"")) + 2 <= limits.max_nesting:
        return
    depth = 0
    for block in _strings_blanked(marks):
        depths = depth + np.cumsum(_STEPS[block])
        limits.check("nesting", int(depths.max()), "The JSON")
        depth = int(depths[-1])


def _check_nodes(body: bytes, limits: Limits) -> None:
    """A model document's nodes are its deepest objects, whether it stands alone or in a request."""
    count = depth = 0
    if b'"linear"' in body or b'"mean"' in body:  # then terms, curves and trees may lie as deep
        count -= 2 * limits.max_terms + body.count(b'"nodes"')
    for block in _strings_blanked(body):
        depths = depth + np.cumsum(_STEPS[block], dtype=np.int32)
        count += int(np.count_nonzero((block == ord("{")) & (depths >= _NODE_DEPTH)))
        limits.check("nodes", count, "The model")
        depth = int(depths[-1])


def _check_count(body: bytes, marks: bytes, most: int, what: str, setting: str) -> None:
    if len(body) <= most or sum(map(body.count, marks)) <= most:
        return
    count = 0
    for block in _strings_blanked(body):
        count += sum(int(np.count_nonzero(block == mark)) for mark in marks)
        if count > most:
            raise TooLarge(
                f"The JSON has more than {most:,} {what} (TREEGRAFT_MAX_{setting}, TREEGRAFT_MAX_NODES)."
            )


def _strings_blanked(text: bytes) -> Iterator[NDArray[np.uint8]]:
    """A block at a time, with zeros in place of strings. No quote in `text` may be escaped."""
    quoted = False
    for start in range(0, len(text), _BLOCK):
        block = np.frombuffer(text[start : start + _BLOCK], dtype=np.uint8)
        in_string = np.logical_xor.accumulate(block == ord('"')) ^ quoted
        yield block * ~in_string
        quoted = in_string[-1]
