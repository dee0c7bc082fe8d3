"""The data: standardised numeric columns, divided into four sources, a task and its held-out rows."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.data import read_domains
from core.data.rows import Rows
from core.data.schema import Feature, unite
from core.data.target import Classes
from core.numerics.arrays import Floats, Ints

SOURCES = 4
TASK_ROWS = 200
_JITTER = 0.1  # of a standard deviation


@dataclass(frozen=True)
class Domains:
    rows: Rows
    domain: Ints  # 0 is the target


@dataclass(frozen=True)
class Problem:
    sources: list[Rows]
    task: Rows
    held_out: Rows

    @property
    def size(self) -> int:
        return sum(map(len, self.sources))

    def pooled(self) -> Rows:
        return _join([*self.sources, self.task])

    def quality(self, scores: Floats) -> float:
        """AUC for two classes, and otherwise accuracy, from a column of scores for each class."""
        if len(self.task.classes) == 2:
            return float(roc_auc_score(self.held_out.y, scores.reshape(len(scores), -1)[:, -1]))
        return float((scores.argmax(axis=1) == self.held_out.y).mean())

    def compare(self, *qualities: float) -> str:
        measure = "AUC" if len(self.task.classes) == 2 else "accuracy"
        return f"{measure} {' against '.join(f'{quality:.4f}' for quality in qualities)}"


def read_numeric(folder: Path, name: str) -> Domains:
    """The domains are in order of name. A missing value becomes its column's mean."""
    domains = [rows for _, rows in sorted(read_domains(folder, name).items())]
    categorical = {f.name for rows in domains for f in rows.features if f.type == "category"}
    features = tuple(Feature(f.name, "number") for f in domains[0].features if f.name not in categorical)
    classes = unite(rows.classes for rows in domains)
    domains = [rows.under(features, Classes(classes)).labelled() for rows in domains]
    joined = _join(domains)
    x = np.nan_to_num((joined.x - np.nanmean(joined.x, axis=0)) / np.nanstd(joined.x, axis=0))
    return Domains(replace(joined, x=x), np.repeat(np.arange(len(domains)), list(map(len, domains))))


def draw(data: Domains, size: int, *, generated: bool = False) -> Problem:
    """At most `size` source rows or, if `generated`, that many drawn with replacement and jittered."""
    rng = np.random.default_rng(0)
    own, others = rng.permutation(np.flatnonzero(data.domain == 0)), np.flatnonzero(data.domain)
    chosen = rng.choice(others, size) if generated else rng.permutation(others)[:size]
    rows = data.rows.take(chosen)
    if generated:
        rows = replace(rows, x=rows.x + rng.normal(0, _JITTER, rows.x.shape))
    sources = [rows.take(data.domain[chosen] % SOURCES == source) for source in range(SOURCES)]
    return Problem(sources, data.rows.take(own[:TASK_ROWS]), data.rows.take(own[TASK_ROWS:]))


def names(rows: Rows) -> list[str]:
    return [feature.name for feature in rows.features]


def labels(rows: Rows) -> Ints:
    return np.array(rows.classes)[rows.y]


def as_parquet(rows: Rows) -> bytes:
    _frame(rows).write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_csv(rows: Rows) -> bytes:
    return _frame(rows).write_csv().encode()


def _frame(rows: Rows) -> pl.DataFrame:
    return pl.DataFrame(rows.x, names(rows), orient="row").with_columns(label=labels(rows))


def _join(parts: list[Rows]) -> Rows:
    return replace(parts[0], x=np.concatenate([p.x for p in parts]), y=np.concatenate([p.y for p in parts]))
