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

_HELP = """parts:
  svm             cdv and cdv-cvm jobs against SVC (cache_size=2000) and intelex, on a task of 200 rows and
                  four sources. The gap is the relative duality gap, and memory the training process's peak
  tasks           the same two methods in process, with every tenth station as the task
  wide            the same jobs on all of gas_drift
  wide-generated  and on its rows resampled, with noise of 0.1 standard deviations
  million         cdv-cvm on rows of weather_aus that are resampled likewise
  scoring         scoring new tasks against 2,000 trees of 600 rows, against fitting those trees
  registry        the same with up to 100,000 trees and a limit, and uploading beside them
  boosted         uploading 1,000 boosted trees and predicting with them, against their libraries
  serving         single rows to a forest of 100 trees, served as stdt, against MLServer; with a key too
  auto            50,000 rows to a default model: as CSV, as a data frame and in onnxruntime
  one-row         single rows to that model: plain, with options and over V2, and against the peers
  many-models     one row to each of 200 such models in turn, against as many to two of them
  trees           each loop that predicts from trees, against the one that would otherwise do its work
  busy            the latency of single rows on one connection, while cdv jobs run
  kernel          the Gaussian kernel's loop against NumPy's float32 matrix product, on one thread

Every service is a new `treegraft serve` on SQLite that keeps its training process ready. The peers run in
one process, with no request log, metrics or gzip."""


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.speed",
        None,
        __doc__,
        _HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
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
