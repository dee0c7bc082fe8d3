"""Discard, without decoding them, the sources that cannot be among the most similar to a task.

This is done only for sources without rows, since on any basis theirs is the path similarity. Whatever is left
is scored in the usual way, so a shortlist changes no figure.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from core.data.rows import Rows
from core.methods.stdt.affinity import bandwidth_of
from core.methods.stdt.boxes import Boxes, box_similarities, boxes_of
from core.methods.stdt.path import space_of
from core.methods.stdt.stored_trees import StoredTrees, join_trees, store_trees
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks, spread
from core.sources.alignment import Aligner
from core.sources.fitting import fit_target
from core.sources.screening import may_predict_something_else
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest
from core.trees.graft import graft, map_schema
from core.trees.nodes import Forest

FEWEST_SOURCES = 32
"""Of one form. Fewer are as soon scored in full."""

_MOST_LABELS = 5000  # beyond which the task's tree has too many boxes
_SOURCES_PER_CHUNK = 256
_ROUNDING = 1e-9  # far more than the two ways to sum a similarity differ by

Decode = Callable[[int], Source | None]
"""Gives the source at a place, if it can be read. It is asked for one of each form."""


def contenders(similarities: Floats, count: int) -> Ints:
    """The places of the `count` most similar sources, of any that tie with them, and of all that are NaN."""
    known = np.sort(similarities[~np.isnan(similarities)])
    least = known[-count] - _ROUNDING if len(known) > count else -np.inf
    return np.flatnonzero(~(similarities < least))


def quick_similarities(
    task: Rows,
    sources: Sequence[StoredTrees | None],
    decode: Decode,
    request: SourceRequest = DEFAULT_REQUEST,
) -> Floats:
    """Each source's path similarity, up to rounding. NaN for one that alignment may change or skip."""
    forms: dict[bytes, dict[int, StoredTrees]] = defaultdict(dict)
    for place, source in enumerate(sources):
        if source:
            forms[source.form][place] = source
    found, labelled = np.full(len(sources), np.nan), task.labelled()
    if not 0 < len(labelled) <= _MOST_LABELS:
        return found
    aligner, tree = Aligner(task, request), None
    for group in forms.values():
        like = decode(next(iter(group))) if len(group) >= FEWEST_SOURCES else None
        if like is None or not aligner.takes_layout(like) or may_predict_something_else(like, request):
            continue
        tree = tree or fit_target(labelled)
        nodes = graft(tree.nodes, map_schema(task.features, task.features, aligner.pairing(like).shared))
        boxes = boxes_of(Forest(nodes, tree.values), space_of(task))
        compare = partial(_similarities, aligner, like, boxes, bandwidth_of(labelled))
        members = list(group.values())
        parts = [members[part] for part in chunks(len(members), _SOURCES_PER_CHUNK)]
        found[list(group)] = np.concatenate(spread(compare, parts))
    return found


def warm_shortlist(task: Rows, source: Source) -> None:
    """Compile the loops, with a small tree that suits the task."""
    quick_similarities(task, [store_trees(source)] * FEWEST_SOURCES, lambda _: source)


def _similarities(
    aligner: Aligner, like: Source, boxes: Boxes, bandwidth: float, sources: Sequence[StoredTrees]
) -> Floats:
    (nodes, values), first_trees, magnitudes, importance = join_trees(sources, like.model.target.width)
    pairing = aligner.pairing(like)
    by_tree = box_similarities(graft(nodes, pairing.mapping), values, pairing.outputs, boxes, bandwidth)
    means = np.add.reduceat(by_tree, first_trees) / np.diff(first_trees, append=len(by_tree))
    return np.where(aligner.takes_trees(like, magnitudes, importance), np.minimum(means, 1.0), np.nan)
