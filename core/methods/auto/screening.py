"""Which sources to listen to, and how much, before anything is fitted."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from core.data.rows import Rows
from core.methods.auto.hypotheses import information
from core.methods.auto.readings import SourceReader
from core.numerics.arrays import Floats
from core.sources.alignment import AlignedSource
from core.sources.codecs import dump_source_model
from core.sources.source import Skipped

SHORTLIST = 16
# Relevance is exp(−gap² / this), where gap is how far a z-score trails the best.
_TOLERANCE = {"classes": 6.0, "quantity": 12.0}
_LEAST_RELEVANCE = 0.08
_PLAIN_REGISTRY = 8  # sources: among more, some will agree with a few labels by luck


def drop_duplicates(sources: Sequence[AlignedSource]) -> tuple[list[AlignedSource], list[Skipped]]:
    """A copy would count twice. The one that is kept is the first with rows, or else the first."""
    originals: dict[tuple[bytes, bytes], AlignedSource] = {}
    skipped: dict[AlignedSource, Skipped] = {}
    for source in sorted(sources, key=lambda source: source.rows is None):
        rows, trees = source.rows, _digest(dump_source_model(source.model))
        original = originals.setdefault((trees, b"" if rows is None else _digest(rows.x, rows.y)), source)
        originals.setdefault((trees, b""), source)
        if original is not source:
            skipped[source] = Skipped(
                source.name, source.version, f"it repeats {original.name}@{original.version}"
            )
    return [source for source in sources if source not in skipped], list(skipped.values())


def _digest(*buffers: Any) -> bytes:
    digest = hashlib.sha256()
    for buffer in buffers:
        digest.update(buffer)
    return digest.digest()


class Screen:
    """Rates each source by how its predictions correlate with the labels of some of the task's rows."""

    def __init__(self, task: Rows, sources: Sequence[AlignedSource], reader: SourceReader) -> None:
        self._sources = sources
        glances = [reader.glance(source) for source in sources]
        self._views, self._levels = [view for view, _ in glances], np.array([level for _, level in glances])
        self._coverage = np.array([source.pairing.shared.sum() for source in sources])

    def shortlist(self, rows: Rows) -> dict[AlignedSource, float]:
        """The sources worth using, in their order, each with its relevance from 0 to 1."""
        if not self._sources:
            return {}
        z = self._agreement(rows)
        worth = information(rows.target, rows.target.outputs(rows.y)) if len(rows) else 1.0
        log_relevance = -worth * (z.max() - z) ** 2 / _TOLERANCE[rows.target.kind]
        if len(z) > _PLAIN_REGISTRY and z.any():
            log_relevance -= np.logaddexp(0, 2 * np.log(len(z) / _PLAIN_REGISTRY) - z * np.abs(z) / 2)
        if rows.classes:  # those that the labels never show count against a source, the more the more labels
            shown = self._levels[:, np.unique(rows.y)].sum(axis=1)
            log_relevance += np.sqrt(len(rows)) * np.log(shown.clip(0.01))
        relevance = np.exp(log_relevance - log_relevance.max())
        best = np.lexsort((-self._coverage, -z, -relevance))[:SHORTLIST]
        return {
            self._sources[i]: float(relevance[i]) for i in np.sort(best) if relevance[i] >= _LEAST_RELEVANCE
        }

    def _agreement(self, rows: Rows) -> Floats:
        """A z-score for each source's correlation with the labels."""
        if len(np.unique(rows.y)) < 2:
            return np.zeros(len(self._sources))
        labels = rows.target.outputs(rows.y)
        labels = labels if rows.classes else _without_outliers(labels)
        labels -= labels.mean(axis=0)
        labels /= np.linalg.norm(labels)
        correlations = np.empty(len(self._views))
        for index, view in enumerate(self._views):
            said = view(rows.x)
            said = said - said[0]  # so that a constant is exactly 0
            said -= said.mean(axis=0)
            correlations[index] = np.vdot(said, labels) / (float(np.linalg.norm(said)) or 1)
        return np.asarray(
            np.sign(correlations) * np.sqrt(-(len(rows) - 2) * np.log1p(-0.9 * correlations**2))
        )


def _without_outliers(labels: Floats) -> Floats:
    """Each drawn in to three interquartile ranges from the quartiles."""
    low, high = np.quantile(labels, [0.25, 0.75])
    return labels.clip(low - 3 * (high - low), high + 3 * (high - low)) if high > low else labels
