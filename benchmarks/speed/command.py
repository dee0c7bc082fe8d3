"""Run the speed benchmarks, and print their table."""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from benchmarks.papers.tables import markdown
from benchmarks.speed import boosted, default_model, kernel, scoring, serving, training, trees
from benchmarks.speed.run import HEADER, Run, say
from core.numerics.threads import limit_threads, thread_budget

PARTS = {
    "svm": training.against_svc,
    "tasks": training.over_several_tasks,
    "wide": training.on_wide_data,
    "wide-generated": training.on_more_wide_data,
    "million": training.on_a_million_rows,
    "scoring": scoring.against_fitting,
    "registry": scoring.in_a_large_registry,
    "boosted": boosted.against_their_libraries,
    "serving": serving.against_mlserver,
    "auto": default_model.against_its_forests,
    "one-row": default_model.one_row_at_a_time,
    "many-models": default_model.among_many_models,
    "trees": trees.against_the_general_loop,
    "busy": serving.beside_a_job,
    "kernel": kernel.against_matrix_product,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds domains/weather_aus.csv.gz and gas_drift.csv.gz")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run these parts alone")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="has MLServer and scikit-learn-intelex")
    parser.add_argument("--bentoml", type=Path, metavar="PYTHON", help="has BentoML")
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the work, to try the command out")
    arguments = parser.parse_args()
    if {"serving", "one-row", "busy"} & set(arguments.only) and not shutil.which("wrk"):
        sys.exit("The parts serving, one-row and busy need wrk. Install it, or leave them out with --only.")
    if arguments.peers is None:
        say("Without --peers, MLServer and scikit-learn-intelex are left out.")
    if arguments.bentoml is None:
        say("Without --bentoml, BentoML is left out.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    limit_threads(thread_budget())
    run, lines = Run(arguments.folder, arguments.peers, arguments.scale, arguments.bentoml), []
    try:
        for number, name in enumerate(arguments.only, 1):
            say(f"Part {number} of {len(arguments.only)}: {name}")
            for result in PARTS[name](run):
                lines.append(result.cells())
                say(" | ".join(lines[-1]))
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing. docs/speed.md lists what is needed.")
    print(markdown(HEADER, lines), end="")
