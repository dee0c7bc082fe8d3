"""python -m benchmarks.refusals DATA_FOLDER: how often real batches and wrong units are refused."""

import argparse
import csv
import gzip
import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import RowReader, read_training
from app.platform.limits import Limits
from core.data.ranges import count_distinct
from core.errors import InputError

BATCHES = {1: 20, 5: 8, 20: 4, 1000: 1}
"""The most rows in a batch, and how many such batches are sent to each task."""

CHANGES = {
    "× 2.2, as kg to lb": (2.2046, None),
    "× 10": (10, None),
    "÷ 38.67, as cholesterol": (1 / 38.67, None),
    "× 1,000": (1000, None),
    "× 1,000 in one row": (1000, 1),
}
"""The factor by which one column is changed, and in how many rows. None means all."""

Site = list[list[str]]


def read_sites(path: Path) -> tuple[list[str], list[Site]]:
    """Return the features' names, and each site's cells as the file spells them."""
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    features = [index for index, name in enumerate(header) if name not in ("domain", "label")]
    sites = defaultdict(list)
    for row in rows:
        sites[row[header.index("domain")]].append([row[index] for index in features])
    return [header[index] for index in features], list(sites.values())


def as_csv(names: list[str], rows: Site) -> bytes:
    csv.writer(stream := io.StringIO()).writerows([names, *rows])
    return stream.getvalue().encode()


def trial(
    names: list[str], site: Site, size: int, random: np.random.Generator
) -> Iterator[tuple[str, int, bool]]:
    """Make a task of a site's rows. Yield each batch's kind and size, and whether it was refused."""
    rows = [site[index] for index in random.permutation(len(site))[: size + max(BATCHES)]]
    table = read_training(as_csv(names, rows[:size]), None, TableOptions(), Limits())
    features, others = table.rows.without_empty_columns().features, rows[size:]
    counts = zip(table.rows.features, count_distinct(table.rows.x).tolist(), strict=True)
    plan = table.options.with_findings(rows=size, distinct={feature.name: count for feature, count in counts})
    reader = RowReader(features, plan, Limits())

    def is_refused(batch: Site) -> bool:
        try:
            return len(reader.read(as_csv(names, batch)).x) != len(batch)
        except InputError:
            return True

    positive = [names.index(f.name) for f in features if f.min is not None and f.min > 0]
    for count, batches in BATCHES.items():
        for start in range(0, min(count * batches, len(others)), count):
            yield "None", count, is_refused(others[start : start + count])
        for kind, (factor, changed_rows) in CHANGES.items() if positive else ():
            column, batch = random.choice(positive), [list(row) for row in others[:count]]
            for row in batch[:changed_rows]:
                row[column] = row[column] and f"{float(row[column]) * factor:.6g}"
            yield kind, count, is_refused(batch)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.refusals")
    parser.add_argument("data", type=Path, help="a folder with domains/ and quantities/")
    parser.add_argument("--tasks", type=int, default=40, help="for each data set")
    parser.add_argument("--rows", type=int, default=15, help="in a task")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    random = np.random.default_rng(arguments.seed)
    outcomes: dict[str, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for folder in ("domains", "quantities"):
        for path in sorted((arguments.data / folder).glob("*.csv.gz")):
            names, sites = read_sites(path)
            sites = [site for site in sites if len(site) >= arguments.rows + 20]
            for _ in range(arguments.tasks if sites else 0):
                site = sites[random.integers(len(sites))]
                for kind, count, refused in trial(names, site, arguments.rows, random):
                    outcomes[kind][count].append(refused)
                    if refused and kind == "None":
                        print(f"Refused: {count:,} real rows of {path.name}")
    print("\n| Change to one column | 1 row | 5 rows | 20 rows | 1,000 rows |\n|---|---|---|---|---|")
    for kind, by_count in outcomes.items():
        cells = (f"{sum(found):,} of {len(found):,} ({np.mean(found):.2%})" for found in by_count.values())
        print(f"| {kind} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
