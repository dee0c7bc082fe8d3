"""python -m benchmarks.accuracy.tuning DATA_FOLDER

Fit `auto`'s priors by stochastic gradient descent on the test rows of tasks from draws that are not reported.
The data sets are dealt into folds. Each search leaves one fold out and is scored on it, and the result is the
mean of the searches.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from benchmarks.accuracy.judging import ask, judge
from benchmarks.accuracy.sharing import SHUFFLED, forest, shared_sources
from benchmarks.accuracy.tasks import SUITES, Task, draw_tasks
from core.data.rows import Rows
from core.methods.auto.method import TREES, Fitter
from core.methods.auto.priors import PRIORS, Priors
from core.methods.auto.regression import Design
from core.methods.auto.stack import Stack
from core.methods.params import AutoParams
from core.methods.table import check
from core.numerics.arrays import Floats
from core.numerics.threads import limit_threads

_TRACKS = ("trees", "forests", "boosted", "linear", "rows", SHUFFLED)
_TEST_ROWS, _BATCH, _RATE, _LARGEST_CHANGE = 500, 40, 0.1, 0.05


@dataclass(frozen=True, eq=False)
class Trial:
    """All that does not depend on the priors, for one task and one kind of source."""

    dataset: str
    stack: Stack
    test: Rows
    design: Design  # on the test rows, as is `forest`
    forest: Floats
    reference: float  # the `_error` of a forest on the task's rows
    log_loss_weight: float

    def loss(self, priors: Priors) -> float:
        """The error, counted twice where it is worse than the reference's, and some log loss."""
        blend = self.stack.blend(priors)
        figures = judge(self.test, blend.link(blend.coefficients(self.design) + blend.forest * self.forest))
        error = _error(figures)
        return error + max(error - self.reference, 0) + self.log_loss_weight * figures.get("log_loss", 0)


def _error(figures: dict[str, float]) -> float:
    return 1 - figures["auc"] if "auc" in figures else float(np.log(figures["error"])) / 2


def trials(task: Task, tracks: Sequence[str], rare: bool) -> Iterator[Trial]:
    for track in tracks:
        sources = check("auto", task.target, shared_sources(task, track), AutoParams()).usable
        _, views, rows = Fitter(task.target, sources, seed=0).prepare(task.target)
        test = task.test.under(rows.features, rows.target).labelled().take(slice(_TEST_ROWS))
        if np.ptp(test.y):
            stack = Stack(views.predictors, views.design(rows.x), rows, TREES, seed=0)
            reference = _error(judge(test, ask(forest(rows), test)))
            yield Trial(
                task.dataset,
                stack,
                test,
                views.design(test.x),
                stack.forest(test.x),
                reference,
                0.5 if rare else 0.08,
            )


def search(among: Sequence[Trial], start: Floats, steps: int, rng: np.random.Generator) -> Floats:
    """Simultaneous perturbation (Spall): two evaluations of a trial estimate its whole gradient."""
    scale, point, path = 0.06 + 0.25 * np.abs(start), start, []
    for step in range(steps):
        gradient = np.zeros(len(start))
        for place in rng.integers(len(among), size=_BATCH).tolist():
            signs = rng.choice([-1.0, 1.0], len(start))
            up, down = (among[place].loss(as_priors(point + side * signs * scale)) for side in (0.5, -0.5))
            gradient += signs * np.clip(np.nan_to_num(up - down), -_LARGEST_CHANGE, _LARGEST_CHANGE)
        point = point - _RATE * (1 - step / steps / 2) * scale * gradient / (
            np.sqrt(np.mean(gradient**2)) or 1
        )
        path.append(point)
    return np.asarray(np.mean(path[steps // 2 :], axis=0))


def cross_fit(everything: Sequence[Trial], folds: int, steps: int) -> Priors:
    """Print how each search changes the loss on the data sets that it left out, and return their mean."""
    rng, start, found = np.random.default_rng(0), np.hstack(list(asdict(PRIORS).values())), []
    names = rng.permutation(sorted({trial.dataset for trial in everything})).tolist()
    for fold in range(folds):
        left_out = names[fold::folds]
        found.append(
            search([trial for trial in everything if trial.dataset not in left_out], start, steps, rng)
        )
        priors = as_priors(found[-1])
        changes = [
            trial.loss(priors) - trial.loss(PRIORS) for trial in everything if trial.dataset in left_out
        ]
        print(f"The loss changes by {np.mean(changes):+.4f} on {', '.join(sorted(left_out))}", flush=True)
    return as_priors(np.mean(found, axis=0).round(2))


def as_priors(point: Floats) -> Priors:
    numbers = iter(point.tolist())
    values: list[object] = [
        next(numbers) if field.type is float else (next(numbers), next(numbers)) for field in fields(Priors)
    ]
    return Priors(*values)  # type: ignore[arg-type]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.tuning")
    parser.add_argument("data", type=Path, help="a folder that holds domains/, uci/ and quantities/")
    parser.add_argument("--draws", nargs="+", type=int, default=[1], help="0 is reported, so tune on others")
    parser.add_argument("--sets", nargs="+", help="data sets (default: all)")
    parser.add_argument("--tracks", nargs="+", choices=_TRACKS, default=_TRACKS)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=200)
    given = parser.parse_args()

    limit_threads(1)
    everything = [
        trial
        for suite in SUITES
        for draw in given.draws
        for task in draw_tasks(given.data, suite, given.sets, draw)
        for trial in trials(task, given.tracks, rare=suite == "rare")
    ]
    print(cross_fit(everything, given.folds, given.steps))


if __name__ == "__main__":
    main()
