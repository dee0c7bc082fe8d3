"""python -m benchmarks.accuracy DATA_FOLDER"""

import argparse
import sys
from pathlib import Path
from typing import Any

from benchmarks.accuracy import labelling, tables
from benchmarks.accuracy.contest import contest
from benchmarks.accuracy.sharing import LEAKED, SHUFFLED, TRACKS, VENDOR
from benchmarks.accuracy.tasks import SUITES, draw_tasks
from core.methods.table import METHODS
from core.numerics.threads import limit_threads
from core.warm import warm_training


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy")
    parser.add_argument("data", type=Path, help="a folder that holds domains/, uci/ and quantities/")
    parser.add_argument("--suite", choices=list(SUITES), default="shifted")
    parser.add_argument("--sets", nargs="+", help="data sets (default: all)")
    parser.add_argument("--draw", type=int, default=0, help="0 is reported, so tune on others")
    parser.add_argument("--tracks", nargs="+", choices=[*TRACKS, SHUFFLED, VENDOR, LEAKED], default=TRACKS)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--labelling", choices=TRACKS, help="instead, try suggested labels on this track")
    given = parser.parse_args()

    limit_threads(1)
    warm_training()
    outcomes: list[Any] = []
    for task in draw_tasks(given.data, given.suite, given.sets, given.draw):
        print(task.dataset, file=sys.stderr, flush=True)
        if given.labelling:
            outcomes += filter(None, [labelling.label(task, given.labelling)])
        else:
            outcomes.append(contest(task, given.tracks, given.methods))
    if not outcomes:
        sys.exit(f"{given.data} holds no data set for this suite.")
    reports = [labelling.report] if given.labelling else [tables.means, tables.claims]
    print(f"{len(outcomes)} tasks", *(report(outcomes) for report in reports), sep="\n\n")


if __name__ == "__main__":
    main()
