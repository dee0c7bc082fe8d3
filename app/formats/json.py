"""Parse JSON strictly, within the limits on its size."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.errors import InputError

_NOT_FINITE = re.compile(r"[-+]?(NaN|Inf)|-?[0-9.]+[eE]\+?[0-9]{3}", re.IGNORECASE)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, dtype=np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_BLOCK = 1 << 20
_NODE_DEPTH = 5  # A model document's nodes lie at least this deep, whether it is alone or in a request.


def parse_json(body: bytes, limits: Limits) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    check_structure(body, limits)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if _NOT_FINITE.match(error.doc, error.pos):
            problem = f"The JSON has NaN or an infinite number at {place}."
            raise InputError(f"{problem} Send null for a missing value.") from None
        raise InputError(f"The JSON is not valid at {place}: {error.msg}.") from None


def check_structure(body: bytes, limits: Limits) -> None:
    """Check the size before parsing, since each few bytes of JSON take dozens once they are parsed."""
    is_short = len(body) < min(limits.max_nodes, limits.max_cells, _BLOCK)
    if is_short and body.count(b"[") + body.count(b"{") <= limits.max_nesting:
        return
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = body.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    is_large_model = len(brackets) > limits.max_nodes and b"treegraft/" in body
    # Each replacement takes off at most one level, and leaves next to nothing of rows or tensors.
    if is_large_model or len(brackets.replace(b"[]", b"").replace(b"{}", b"")) + 2 > limits.max_nesting:
        # Terms lie as deep as nodes.
        has_terms = is_large_model and (b'"linear"' in body or b'"mean"' in body)
        nodes, depth = -(2 * limits.max_terms + body.count(b'"nodes"')) if has_terms else 0, 0
        for block in _strings_blanked(brackets):
            depths = depth + np.cumsum(_STEPS[block], dtype=np.int32)
            nodes, depth = nodes + int(((block == ord("{")) & (depths >= _NODE_DEPTH)).sum()), int(depths[-1])
            limits.check("nesting", int(depths.max()), "The JSON")
            limits.check("nodes", nodes * is_large_model, "The model")
    model_parts = 2 * (limits.max_nodes + limits.max_columns)  # A request may hold a table and a model.
    _check_count(brackets, b"[{", limits.max_rows + model_parts, "objects and arrays", "ROWS")
    _check_count(body, b",", limits.max_cells + 3 * model_parts, "values", "CELLS")


def _check_count(text: bytes, marks: bytes, most: int, what: str, setting: str) -> None:
    if len(text) <= most or sum(map(text.count, marks)) <= most:
        return
    if sum(np.count_nonzero(block == mark) for block in _strings_blanked(text) for mark in marks) > most:
        raise TooLarge(
            f"The JSON has more than {most:,} {what} (TREEGRAFT_MAX_{setting}, TREEGRAFT_MAX_NODES)."
        )


def _strings_blanked(text: bytes) -> Iterator[NDArray[np.uint8]]:
    """Yield a block at a time, with zeros in place of strings. No quote in `text` may be escaped."""
    quoted = False
    for start in range(0, len(text), _BLOCK):
        block = np.frombuffer(text[start : start + _BLOCK], dtype=np.uint8)
        in_string = np.logical_xor.accumulate(block == ord('"')) ^ quoted
        yield block * ~in_string
        quoted = in_string[-1]
