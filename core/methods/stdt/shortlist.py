"""Discard, without decoding them, the sources that cannot be among the most similar to a task.

This is done only for sources without rows, since on any basis theirs is the path similarity. Whatever is left
is scored in the usual way, so a shortlist changes no figure.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from core.data.rows import Rows
from core.methods.stdt.path import space_of
from core.methods.stdt.scoring import Comparer
from core.methods.stdt.stored_trees import StoredTrees, join_trees, store_trees
from core.numerics.arrays import Floats, Ints
from core.numerics.threads import chunks, spread
from core.sources.alignment import Aligner
from core.sources.bundles import MOST_SOURCES
from core.sources.screening import may_predict_something_else
from core.sources.source import DEFAULT_REQUEST, Source, SourceRequest
from core.trees.graft import graft
from core.trees.nodes import Forest

FEWEST_SOURCES = 32
"""Of one form. Fewer are as soon scored in full."""

_MOST_LABELS = 5000  # beyond which the task's tree has too many boxes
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
    found, labelled = np.full(len(sources), np.nan), task.imputed()
    if not 0 < len(labelled) <= _MOST_LABELS:
        return found
    aligner, comparer = Aligner(task, request), None
    for group in forms.values():
        like = decode(next(iter(group))) if len(group) >= FEWEST_SOURCES else None
        if like is None or aligner.may_translate(like) or may_predict_something_else(like, request):
            continue
        comparer = comparer or Comparer(labelled, space_of(task), seed=0)
        compare = partial(_similarities, aligner, comparer, like)
        members = list(group.values())
        parts = [members[part] for part in chunks(len(members), MOST_SOURCES)]
        found[list(group)] = np.concatenate(spread(compare, parts))
    return found


def warm_shortlist(task: Rows, source: Source) -> None:
    """Compile the loops, with a small tree that suits the task."""
    quick_similarities(task, [store_trees(source)] * FEWEST_SOURCES, lambda _: source)


def _similarities(
    aligner: Aligner, comparer: Comparer, like: Source, sources: Sequence[StoredTrees]
) -> Floats:
    (nodes, values), trees, magnitudes, importance = join_trees(sources, like.model.target.width)
    pairing = aligner.pairing(like)
    found = comparer.compare_small(Forest(graft(nodes, pairing.mapping), values), trees, pairing)
    return np.where(aligner.takes_trees(like, magnitudes, importance), found, np.nan)
