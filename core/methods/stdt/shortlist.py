"""Compare thousands of small forests with a task from arrays stored at upload, without decoding them.

Only sources without rows are compared so, since theirs is the path similarity on any basis. The best are then
scored in the usual way, so a shortlist changes no result. The arrays hold each source's `magnitudes` and
`importance`. If those or the layout change, a migration must delete the arrays, which are then made again.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from core.data.rows import Rows
from core.methods.stdt.scoring import Comparer
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks, spread
from core.sources.alignment import Aligner
from core.sources.bundles import MOST_SOURCES
from core.sources.magnitudes import MAGNITUDES
from core.sources.screening import may_predict_something_else
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest
from core.trees.graft import graft
from core.trees.nodes import Forest, Nodes

FEWEST_SOURCES = 32
"""With fewer sources of one form, scoring them all in full is as fast."""

_ROUNDING = 1e-9  # Similarities this close may be ties.


class StoredTrees(NamedTuple):
    """The bytes of a source's arrays. Sources of one `form` have the same features, classes and label."""

    form: bytes
    nodes: bytes  # a record for each node, with its children as offsets from it
    set_codes: bytes
    features: bytes  # each feature's magnitudes and importance
    checksum: int

    @property
    def is_intact(self) -> bool:
        return self.checksum == zlib.crc32(b"".join(self[:-1]))


def store_trees(source: Source) -> StoredTrees | None:
    """Return the arrays for a source whose model is a small forest. Its rows play no part."""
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
    return StoredTrees(*fields, zlib.crc32(b"".join(fields)))


def contenders(similarities: Floats, count: int) -> Ints:
    """Return the positions of the `count` most similar sources, of any ties, and of all that are NaN."""
    known = np.sort(similarities[~np.isnan(similarities)])
    return np.flatnonzero(~(similarities < (known[-count] - _ROUNDING if len(known) > count else -np.inf)))


def quick_similarities(
    task: Rows,
    sources: Sequence[StoredTrees | None],
    decode: Callable[[int], Source | None],
    request: SourceRequest = DEFAULT_REQUEST,
) -> Floats:
    """Return each source's path similarity, or NaN if alignment may change or skip the source.

    `decode` returns the source at a position, if it is readable. It is called for one source of each form.
    """
    forms: dict[bytes, dict[int, StoredTrees]] = defaultdict(dict)
    for place, source in enumerate(sources):
        if source:
            forms[source.form][place] = source
    found = np.full(len(sources), np.nan)
    if not len(task.labelled()):
        return found
    aligner, comparer = Aligner(task, request), None
    for group in forms.values():
        like = decode(next(iter(group))) if len(group) >= FEWEST_SOURCES else None
        if like and not aligner.translator.may_change(like) and not may_predict_something_else(like, request):
            comparer, members = comparer or Comparer(task, task, seed=0), list(group.values())
            parts = [members[part] for part in chunks(len(members), MOST_SOURCES)]
            found[list(group)] = np.concatenate(spread(partial(_compare, aligner, comparer, like), parts))
    return found


def _compare(aligner: Aligner, comparer: Comparer, like: Source, sources: Sequence[StoredTrees]) -> Floats:
    _, node_bytes, code_bytes, feature_bytes, _ = zip(*sources, strict=True)
    records = np.frombuffer(b"".join(node_bytes), _node_type(like.model.target.width))
    places, roots = np.arange(len(records), dtype=np.int32), np.flatnonzero(records["is_root"])
    nodes = Nodes(
        roots.astype(np.int32),
        records["feature"].copy(),
        records["threshold"].copy(),
        records["left"] + places,
        records["right"] + places,
        np.zeros(len(records), bool),  # Missing values have no volume, so their branch does not matter.
        np.append(0, records["set_size"]).cumsum(dtype=np.int32),
        np.frombuffer(b"".join(code_bytes), "<i4").copy(),
        records["cover"].copy(),
    )
    ends = np.fromiter(map(len, node_bytes), np.intp).cumsum() // records.itemsize
    trees, pairing = np.diff(np.searchsorted(roots, ends), prepend=0), aligner.pairing(like)
    found = comparer.paths(Forest(graft(nodes, pairing.mapping), records["values"]), trees, pairing)
    features = np.frombuffer(b"".join(feature_bytes), "<f8").reshape(len(sources), -1, MAGNITUDES + 1)
    return np.where(aligner.sure_to_keep(like, features[..., :-1], features[..., -1]), found, np.nan)


def _node_type(outputs: int) -> np.dtype[Any]:
    integers = [(name, "<i4") for name in ("is_root", "feature", "left", "right", "set_size")]
    return np.dtype([*integers, ("threshold", "<f8"), ("cover", "<f8"), ("values", "<f8", (outputs,))])
