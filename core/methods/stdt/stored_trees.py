"""The arrays that are stored beside a small forest, so that thousands can be compared without decoding them.

They hold results of `model_magnitudes` and `feature_importance`. If either changes, or a record's layout
does, a migration must delete the stored arrays; they are then made again from the models.
"""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from core.numerics.arrays import Floats, Ints
from core.sources.magnitudes import MAGNITUDES
from core.sources.source import Source
from core.trees.nodes import Forest, Nodes


class StoredTrees(NamedTuple):
    """Sources of one `form` differ only in the other fields, each of which is the bytes of an array."""

    form: bytes
    nodes: bytes  # a record for each node, with its children as distances from it
    set_codes: bytes
    features: bytes  # for each feature, its magnitudes and its importance
    checksum: int

    @property
    def is_intact(self) -> bool:
        return self.checksum == _checksum(*self[:-1])


class JoinedTrees(NamedTuple):
    """Sources of one form, one after another. The trees do not say where missing values go."""

    forest: Forest
    trees: Ints  # how many each source has
    magnitudes: Floats  # (sources, features, MAGNITUDES)
    importance: Floats  # (sources, features)


def _checksum(*fields: bytes) -> int:
    return zlib.crc32(b"".join(fields))


def _node_type(outputs: int) -> np.dtype[Any]:
    integers = [(name, "<i4") for name in ("is_root", "feature", "left", "right", "set_size")]
    return np.dtype([*integers, ("threshold", "<f8"), ("cover", "<f8"), ("values", "<f8", (outputs,))])


def store_trees(source: Source) -> StoredTrees | None:
    """None unless its model is a small forest, or one tree. Its rows play no part."""
    if (forest := source.small_forest) is None:
        return None
    source = source if source.rows is None else replace(source, rows=None)
    nodes, places = forest.nodes, np.arange(len(forest.values))
    records = np.zeros(len(places), _node_type(forest.values.shape[1]))
    records["is_root"][nodes.roots] = 1
    records["left"], records["right"] = nodes.left - places, nodes.right - places
    records["feature"], records["set_size"] = nodes.feature, np.diff(nodes.set_start)
    records["threshold"], records["cover"], records["values"] = nodes.threshold, nodes.cover, forest.values
    assert source.importance is not None
    features = np.column_stack([source.magnitudes, source.importance]).astype("<f8")
    form = hashlib.blake2b(repr((source.layout, source.label, source.task_id)).encode(), digest_size=16)
    fields = form.digest(), records.tobytes(), nodes.set_codes.astype("<i4").tobytes(), features.tobytes()
    return StoredTrees(*fields, _checksum(*fields))


def join_trees(sources: Sequence[StoredTrees], outputs: int) -> JoinedTrees:
    _, node_bytes, code_bytes, feature_bytes, _ = zip(*sources, strict=True)
    records = np.frombuffer(b"".join(node_bytes), _node_type(outputs))
    places, roots = np.arange(len(records), dtype=np.int32), np.flatnonzero(records["is_root"])
    is_leaf = records["feature"] < 0
    nodes = Nodes(
        roots.astype(np.int32),
        records["feature"].copy(),
        records["threshold"].copy(),
        np.where(is_leaf, -1, records["left"] + places),
        np.where(is_leaf, -1, records["right"] + places),
        np.zeros(len(records), bool),
        np.append(0, records["set_size"]).cumsum(dtype=np.int32),
        np.frombuffer(b"".join(code_bytes), "<i4").copy(),
        records["cover"].copy(),
    )
    sizes = np.fromiter(map(len, node_bytes), np.intp) // records.itemsize
    trees = np.diff(np.searchsorted(roots, np.cumsum(sizes)), prepend=0)
    features = np.frombuffer(b"".join(feature_bytes), "<f8").reshape(len(sources), -1, MAGNITUDES + 1)
    return JoinedTrees(Forest(nodes, records["values"].copy()), trees, features[..., :-1], features[..., -1])
