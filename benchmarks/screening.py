"""How often screening skips a real source, and how often it catches a faulty one, on the accuracy tasks.

python -m benchmarks.screening DATA
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy.sharing import shared_sources
from benchmarks.accuracy.tasks import Task, draw_tasks
from core.data.rows import Rows
from core.sources.alignment import align
from core.sources.importance import feature_importance
from core.sources.screening import screen
from core.sources.source import Source

_FACTORS = (2.2, 10, 38)  # pounds for kilograms, millimetres for centimetres, and cholesterol's two units
_USEFUL_AUC = 0.75


def is_skipped(task: Rows, source: Source, rescales: bool = False) -> bool:
    screened = screen(task, align(task, [source])[0], rescales=rescales)[0]
    return all(one.contradiction for one in screened)


def trials(task: Task, source: Source) -> Iterator[tuple[str, bool]]:
    """Each kind of trial that the source allows, and whether screening objected."""
    rows, model = task.target, source.model
    yield f"Real sources of {rows.target.kind}, skipped by auto", is_skipped(rows, source, rescales=True)
    if not rows.classes:
        yield "Real sources of quantity, skipped by stdt", is_skipped(rows, source)
        for factor in _FACTORS:
            yield f"Labels × {factor}, skipped by stdt", is_skipped(replace(rows, y=rows.y * factor), source)
    for aligned in align(rows, [source])[0]:
        yield "Real sources that lose a feature", bool(aligned.alignment.mismatched)
        if len(rows.classes) == 2:
            test = task.test.under(rows.features, rows.target)
            if (vars(screen(test, [aligned])[0][0].performance)["auc"] or 0) >= _USEFUL_AUC:
                inverted = replace(rows, y=1 - rows.y)
                yield f"Inverted useful sources, {len(rows):3} labels", is_skipped(inverted, source)
        # The feature that matters most, if it is a positive measurement.
        main = int(feature_importance(model, rows.under(model.features).x).argmax())
        values = rows.x[:, aligned.mapping.columns[main]]
        if aligned.mapping.columns[main] >= 0 and len(np.unique(values[values > 0])) > 0.5 * min(
            len(rows), 24
        ):
            for factor in _FACTORS:
                x = rows.x * np.where(np.arange(rows.x.shape[1]) == aligned.mapping.columns[main], factor, 1)
                kept = align(replace(rows, x=x), [source])[0]
                noticed = all(model.features[main].name in one.alignment.mismatched for one in kept)
                yield f"Main feature × {factor}, dropped or skipped", noticed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draw", type=int, default=0)
    arguments, results = parser.parse_args(), defaultdict(list)
    for suite in ("shifted", "quantities"):
        for task in draw_tasks(arguments.data, suite, draw=arguments.draw):
            for source in shared_sources(task, "mixed"):
                for name, objected in trials(task, source):
                    results[name].append(objected)
    for name, found in sorted(results.items()):
        print(f"{name:50} {np.mean(found):6.1%} of {len(found)}")


if __name__ == "__main__":
    main()
