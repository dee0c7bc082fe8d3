"""Choose the sources that `auto` reads, among those that passed screening."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core.data.rows import Rows
from core.data.schema import UNMATCHED
from core.methods.auto.outliers import fenced
from core.methods.auto.weighting import z_scores
from core.sources.alignment import AlignedSource
from core.sources.codecs import dump_source_model
from core.sources.source import Skipped

SHORTLIST = 16
"""The most sources that get weights of their own. The rows of the others are still pooled."""

_RANKING_ROWS = 500
_FEWEST_TO_JUDGE = 100  # a model of fewer rows is too noisy to say whether the rows are useful


class Selection(NamedTuple):
    used: tuple[AlignedSource, ...]
    weighed: tuple[int, ...]  # the places in `used` of the shortlist


def select(sources: Sequence[AlignedSource], rows: Rows) -> Selection:
    """Leave out the sources that clearly trail the best, and shortlist the rest. `rows` may be empty."""
    z = np.zeros(len(sources))
    if len(np.unique(rows.y)) > 1:
        rows = fenced(rows.sample(_RANKING_ROWS, seed=0))
        outputs, groups = rows.target.outputs(rows.y), len(np.unique(rows.group_numbers))
        count = groups * rows.target.information(outputs.mean(axis=0), groups)
        z = z_scores(np.array([_correlation(source, rows) for source in sources]), count)
    # A source trails if it is two standard errors short of half the best one's effect.
    trails = (z < z.max(initial=0) / 2 - 2) & (z.max(initial=0) > 2)
    merits = [(-z[j], -len(s.alignment.matched), -(s.model.rows or 0)) for j, s in enumerate(sources)]
    best = sorted(np.flatnonzero(~trails).tolist(), key=merits.__getitem__)[:SHORTLIST]
    target = rows.target.unite(sources[j].model.target for j in best)

    def is_pooled(j: int) -> bool:
        shared = sources[j].rows
        if shared is None or (trails[j] and len(shared) >= _FEWEST_TO_JUDGE):
            return False
        return UNMATCHED not in shared.target.match(target)

    used = [j for j in range(len(sources)) if j in best or is_pooled(j)]
    return Selection(tuple(sources[j] for j in used), tuple(sorted(map(used.index, best))))


def drop_duplicates(sources: Sequence[AlignedSource]) -> tuple[list[AlignedSource], list[Skipped]]:
    """A copy would count twice. The one that is kept is the first with rows, or else the first."""
    originals: dict[tuple[bytes, bytes], AlignedSource] = {}
    skipped: dict[AlignedSource, Skipped] = {}
    for source in sorted(sources, key=lambda source: source.rows is None):
        rows, model = source.rows, hashlib.sha256(dump_source_model(source.model)).digest()
        digest = b"" if rows is None else hashlib.sha256(rows.x.tobytes() + rows.y.tobytes()).digest()
        original = originals.setdefault((model, digest), source)
        originals.setdefault((model, b""), source)
        if original is not source:
            reason = f"it repeats {original.name}@{original.version}"
            skipped[source] = Skipped(source.name, source.version, reason)
    return [source for source in sources if source not in skipped], list(skipped.values())


def _correlation(source: AlignedSource, rows: Rows) -> float:
    """Of its predictions with the labels."""
    series = source.predictor(rows.x), rows.target.outputs(rows.y)
    a, b = (values - values[0] for values in series)  # so that a constant is exactly 0
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return float(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) or 1))
