"""A source's trees, cut out of its stored file without decoding it, and many of them joined as one forest."""

import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import orjson

from core.numerics.arrays import Floats, Ints, compiled
from core.sources.ensemble import Precision
from core.trees.nodes import LEAF, Forest, Nodes, widen_thresholds

MOST_BYTES = 1 << 16
"""Of a file that is worth cutting up. Larger trees take longer to walk than to decode."""

_NODE_ARRAYS = ("roots", "feature", "threshold", "left", "right", "set_start", "set_codes", "counts")
_TYPES = ["I32", "I32", "F64", "I32", "I32", "I32", "I32", "F64", "F64"]
_WIDTHS = {"BOOL": 1, "U8": 1, "I32": 4, "U32": 4, "F64": 8}
_OWN_NUMBERS = re.compile(rb',"(?:min|max|rows)":[-+.0-9e]+')  # which play no part in a similarity


class StoredTrees(NamedTuple):
    """The bytes of each array. Sources of one `form` differ only in these, their ranges and their size."""

    form: bytes
    roots: bytes
    feature: bytes
    threshold: bytes
    left: bytes
    right: bytes
    set_start: bytes
    set_codes: bytes
    counts: bytes  # its rows sum to the cover
    values: bytes = b""  # empty if they are the shares of the counts


def cut_trees(content: bytes) -> StoredTrees | None:
    """From what `dump_source_model` wrote. None if it is damaged, or anything but a plain mean of trees."""
    try:
        header, arrays = _split(content)
        stated, checksum = arrays.pop("checksum", None), 0  # the earliest files have none
        for key in sorted(arrays):
            checksum = zlib.crc32(arrays[key], checksum)
        if stated and int.from_bytes(stated, "little") != checksum:
            return None
        if arrays.keys() != {"outline", *map(str, range(len(arrays) - 1))}:
            return None
        form, keys = _read_outline(_OWN_NUMBERS.sub(b"", arrays["outline"]))
        if not keys or [header[key]["dtype"] for key in keys] != _TYPES[: len(keys)]:
            return None
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return StoredTrees(form, *[arrays[key] for key in keys])


def _split(content: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    """A safetensors file's header, and each array's bytes. The library would take twice as long."""
    base = 8 + int.from_bytes(content[:8], "little")
    header, arrays, body, size = orjson.loads(content[8:base]), {}, content[base:], 0
    for key, entry in header.items():
        start, end = entry["data_offsets"]
        arrays[key] = body[start:end]
        if start != size or end - start != prod(entry["shape"]) * _WIDTHS[entry["dtype"]]:
            raise ValueError("An array is out of place.")
        size = end
    if size != len(body):
        raise ValueError("The file has the wrong length.")
    return header, arrays


@lru_cache(maxsize=256)
def _read_outline(outline: bytes) -> tuple[bytes, list[str]]:
    """Its digest, and the keys of the arrays. There are none unless the model is their plain mean."""
    content = json.loads(outline)["content"]
    fields, keys = content["fields"], []
    if content["kind"] == "Forest" or (content["kind"] == "TreeEnsemble" and _is_plain(fields)):
        keys = [fields["nodes"]["fields"][name]["array"] for name in _NODE_ARRAYS]
        keys += [fields["values"]["array"]] if "values" in fields else []
    return hashlib.blake2b(outline, digest_size=16).digest(), keys


def _is_plain(fields: dict[str, Any]) -> bool:
    """Whether `TreeEnsemble.forest`, if there is one, has the stored values whatever the arrays hold."""
    is_quantity = isinstance(fields["classes"], dict)
    is_mean = fields["combine"] == "mean" and fields["base"] is None
    return is_mean and (is_quantity or fields["counts"] is not None)


def join_trees(sources: Sequence[StoredTrees], precision: Precision) -> tuple[Forest, Ints]:
    """The trees of sources of one form, and how many each source has. They do not say where gaps go."""
    columns = dict(zip(StoredTrees._fields, zip(*sources, strict=True), strict=True))

    def joined(name: str, kind: type = np.int32) -> Any:
        return np.frombuffer(bytearray().join(columns[name]), kind)

    feature, threshold = joined("feature"), joined("threshold", np.float64)
    if precision == "float32":
        splits = np.flatnonzero(feature != LEAF)
        threshold[splits] = widen_thresholds(threshold[splits])
    counts = joined("counts", np.float64).reshape(len(feature), -1)
    trees, sizes = (np.fromiter(map(len, columns[name]), np.int32) // 4 for name in ("roots", "feature"))
    roots, left, right = joined("roots"), joined("left"), joined("right")
    set_start = _renumber(trees, sizes, roots, left, right, joined("set_start"))
    cover, missing_left = _into_shares(counts), np.zeros(len(feature), bool)
    values = joined("values", np.float64).reshape(len(feature), -1) if sources[0].values else counts
    nodes = Nodes(roots, feature, threshold, left, right, missing_left, set_start, joined("set_codes"), cover)
    return Forest(nodes, values), trees


@compiled
def _renumber(trees: Ints, sizes: Ints, roots: Ints, left: Ints, right: Ints, set_starts: Ints) -> Ints:
    """Count nodes from the first source's, in place. Returns one `set_start` for all."""
    set_start = np.zeros(len(left) + 1, np.int32)
    tree = first = 0
    for source, size in enumerate(sizes):
        for _ in range(trees[source]):
            roots[tree] += first
            tree += 1
        codes_before = set_start[first]
        for node in range(first, first + size):
            left[node] += first * (left[node] >= 0)
            right[node] += first * (right[node] >= 0)
            set_start[node + 1] = codes_before + set_starts[node + source + 1]
        first += size
    return set_start


@compiled
def _into_shares(counts: Floats) -> Floats:
    """Divide each row by its sum, in place. Returns the sums."""
    sums = np.zeros(len(counts))
    for node in range(len(counts)):
        for k in range(counts.shape[1]):
            sums[node] += counts[node, k]
        for k in range(counts.shape[1]):
            counts[node, k] /= sums[node]
    return sums
