"""The transfer tasks. A draw is seeded by its number and the data set's name, so that it never changes.

Draw 0 is the one that is reported. Tune on others.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import read_training
from app.platform.limits import Limits
from benchmarks.data import read_uci
from core.data.rows import Rows
from core.data.schema import Feature
from core.data.target import Classes, Quantity
from core.numerics.arrays import Ints

SIZES = (15, 30, 100)
_SOURCES, _SOURCE_ROWS, _TEST_ROWS = 5, 600, 1000
_SPARE_ROWS, _CLASS_ROWS = 80, 12  # a target domain has this many rows to test on, and two classes this large
_SMALLEST_TO_SPLIT = 250
_CATEGORICAL = {"car": ["doors"]}  # whose values are 2, 3, 4 and 5more
_RARE_SHARE, _RARE_SITES, _RARE_ROWS, _MOST_RARE_FEATURES = 0.07, 6, (2000, 6000), 100


@dataclass(frozen=True, eq=False)
class Task:
    dataset: str
    target: Rows
    test: Rows
    sources: list[Rows]


def shifted_tasks(path: Path, rng: np.random.RandomState) -> Iterator[Task]:
    """Six tasks. In each, one domain is the target and up to five others are the sources."""
    return _site_tasks(path, domains(path), rng)


def rare_tasks(path: Path, rng: np.random.RandomState) -> Iterator[Task]:
    """Likewise, where a set of two classes is thinned until one is rare, and dealt at random to six sites."""
    if sites := rare_sites(read(path)[0], rng):
        yield from _site_tasks(path, sites, rng)


def domains(path: Path) -> dict[str, Rows]:
    rows, domain = read(path)
    return {name: rows.take(domain == name) for name in np.unique(domain).tolist()}


def rare_sites(rows: Rows, rng: np.random.RandomState) -> dict[str, Rows]:
    """Sites that are alike, with 7% of cases. There are none if the table does not suit."""
    rows = shuffled(rows, rng)
    common = rows.y == np.bincount(rows.y).argmax()
    kept = common | (np.cumsum(~common) <= common.sum() * _RARE_SHARE / (1 - _RARE_SHARE))
    if len(rows.classes) != 2 or kept.sum() < _RARE_ROWS[0] or len(rows.features) > _MOST_RARE_FEATURES:
        return {}
    return deal(shuffled(rows.take(kept), rng).take(slice(_RARE_ROWS[1])), _RARE_SITES)


def deal(rows: Rows, sites: int) -> dict[str, Rows]:
    return {str(site): rows.take(slice(site, None, sites)) for site in range(sites)}


def same_tasks(path: Path, rng: np.random.RandomState) -> Iterator[Task]:
    """Three tasks whose four sources fit the target exactly: all are random parts of one table."""
    rows = read_one_site(path)
    for size in SIZES if len(rows) >= _SMALLEST_TO_SPLIT else ():
        target, rest = reveal(rows, size, rng)
        test = min(len(rest) // 3, _TEST_ROWS)
        parts = [rest.take(part[:_SOURCE_ROWS]) for part in np.array_split(np.arange(test, len(rest)), 4)]
        yield Task(dataset_name(path), as_shown(target), rest.take(slice(test)), list(map(as_shown, parts)))


SUITES: dict[str, tuple[str, Callable[[Path, np.random.RandomState], Iterator[Task]]]] = {
    "shifted": ("domains", shifted_tasks),
    "rare": ("domains", rare_tasks),
    "same": ("uci", same_tasks),
    "quantities": ("quantities", shifted_tasks),
}
"""Each suite's folder, and how it makes tasks of a file there."""


def draw_tasks(data: Path, suite: str, sets: list[str] | None = None, draw: int = 0) -> Iterator[Task]:
    folder, make = SUITES[suite]
    for path in sorted((data / folder).glob("*.csv.gz")):
        if not sets or dataset_name(path) in sets:
            yield from make(path, np.random.RandomState(zlib.crc32(dataset_name(path).encode(), draw)))


def dataset_name(path: Path) -> str:
    return path.name.removesuffix(".csv.gz")


def _site_tasks(path: Path, sites: dict[str, Rows], rng: np.random.RandomState) -> Iterator[Task]:
    turn = rng.permutation(sorted(sites)).tolist()
    for number, size in enumerate(2 * SIZES):
        eligible = [site for site in turn if can_be_target(sites[site], size)]
        own = eligible[number % len(eligible)]
        target, rest = reveal(sites[own], size, rng)
        others = rng.permutation([site for site in turn if site != own and np.ptp(sites[site].y)])
        sources = [shuffled(sites[site], rng).take(slice(_SOURCE_ROWS)) for site in others[:_SOURCES]]
        test = rest.take(slice(_TEST_ROWS))
        yield Task(dataset_name(path), as_shown(target), test, list(map(as_shown, sources)))


def can_be_target(rows: Rows, size: int) -> bool:
    varied = not rows.classes or (np.bincount(rows.y) >= _CLASS_ROWS).sum() > 1
    return bool(len(rows) >= size + _SPARE_ROWS and varied)


def read(path: Path) -> tuple[Rows, np.typing.NDArray[np.str_]]:
    """The rows in the file's order, and each one's domain. In the folder `quantities`, the label is one."""
    content, options = path.read_bytes(), TableOptions(categorical=["domain"])
    quantity = path.parent.name == "quantities"
    rows = read_training(content, None if quantity else "label", options, Limits()).rows
    names = [feature.name for feature in rows.features]
    domain = np.array(rows.features[names.index("domain")].categories, str)
    domain = domain[rows.x[:, names.index("domain")].astype(int)]
    if quantity:
        rows = replace(rows, target=Quantity(), y=rows.x[:, names.index("label")])
    return rows.under(tuple(f for f in rows.features if f.name not in ("domain", "label"))), domain


def read_one_site(path: Path) -> Rows:
    return read_uci(path.parent.parent, dataset_name(path), _CATEGORICAL.get(dataset_name(path), ()))


def shuffled(rows: Rows, rng: np.random.RandomState) -> Rows:
    return rows.take(rng.permutation(len(rows)))


def reveal(rows: Rows, size: int, rng: np.random.RandomState) -> tuple[Rows, Rows]:
    """`size` rows and the rest, drawn again until both show two labels."""
    while True:
        drawn = shuffled(rows, rng)
        if np.ptp(drawn.y[:size]) and np.ptp(drawn.y[size : size + _TEST_ROWS]):
            return drawn.take(slice(size)), drawn.take(slice(size, None))


def as_shown(rows: Rows) -> Rows:
    """As the service would read them: they know no category or class that they do not show."""

    def shown(codes: Ints) -> list[int]:
        return list(np.unique(codes[codes >= 0]).astype(int))

    features: list[Feature] = [
        replace(feature, categories=tuple(feature.categories[code] for code in shown(column)))
        if feature.type == "category"
        else feature
        for feature, column in zip(rows.features, rows.x.T, strict=True)
    ]
    target = Classes(tuple(rows.classes[code] for code in shown(rows.y))) if rows.classes else rows.target
    return rows.under(tuple(features), target)
