"""python -m benchmarks.accuracy.tuning DATA_FOLDER

Fit `auto`'s priors to the test rows of many tasks. The data sets are dealt into folds. Each fit leaves
out one fold, and is scored on it. The result is the mean of the fits.
"""

import argparse
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy.trials import KINDS, Trial, draw_trials
from core.methods.auto.priors import PRIORS, Priors
from core.numerics.arrays import Floats
from core.numerics.threads import limit_threads

_BATCH, _DIFFERENCE = 128, 0.2
_RATE, _LONGEST_STEP, _DAMPING = 0.5, 0.5, 3e-4
_PULL_TO_ZEROS, _PULL_TO_EARLIER_FIT = 2e-5, 1e-3  # ridge penalties on the distance from the start
_LARGEST_SLOPE = 0.1  # of one trial's loss, so that no trial decides a step


def as_point(priors: Priors) -> Floats:
    return np.hstack(astuple(priors))


def as_priors(point: Floats) -> Priors:
    numbers = iter(point.tolist())
    values: list[Any] = [
        next(numbers) if f.type is float else (next(numbers), next(numbers)) for f in fields(Priors)
    ]
    return Priors(*values)


def derivatives(trial: Trial, point: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The gradient of the trial's loss, by finite differences, and its Gauss-Newton curvature."""
    steps, here = _DIFFERENCE * rng.choice([-1, 1], len(point)), trial.predict(as_priors(point))
    moved = np.array([trial.predict(as_priors(point + step)) for step in np.diag(steps)])
    gradient = (np.array(list(map(trial.loss, moved))) - trial.loss(here)) / steps
    variances = here + 1e-3 if trial.test.classes else np.mean((here[:, 0] - trial.test.y) ** 2)
    jacobian = ((moved - here) / np.sqrt(variances)).reshape(len(point), -1) / steps[:, None]
    return gradient.clip(-_LARGEST_SLOPE, _LARGEST_SLOPE), jacobian @ jacobian.T / (2 * len(here))


def fit(trials: Sequence[Trial], start: Floats, steps: int, rng: np.random.Generator) -> Floats:
    """Stochastic Gauss-Newton steps. The result is the mean of the second half of the path."""
    order, path = np.resize(rng.permutation(len(trials)), (steps, _BATCH)), []
    point, curvature = start, np.zeros((len(start), len(start)))
    pull = _PULL_TO_EARLIER_FIT if start.any() else _PULL_TO_ZEROS
    for number, batch in enumerate(order):
        gradients, curvatures = zip(*(derivatives(trials[place], point, rng) for place in batch), strict=True)
        curvature += (np.mean(curvatures, axis=0) - curvature) / min(number + 1, 5)
        gradient = np.mean(gradients, axis=0) + pull * (point - start)
        step = _RATE * np.linalg.solve(curvature + (_DAMPING + pull) * np.eye(len(point)), gradient)
        point = point - step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        path.append(point)
    return np.asarray(np.mean(path[steps // 2 :], axis=0))


def mean_loss(trials: Sequence[Trial], point: Floats) -> float:
    return float(np.mean([trial.loss(trial.predict(as_priors(point))) for trial in trials]))


def cross_validate(trials: Sequence[Trial], start: Floats, folds: int, steps: int) -> Priors:
    """Print how each fit changes the loss on the data sets that it left out, and return the fits' mean."""
    rng, fits = np.random.default_rng(0), []
    names = rng.permutation(sorted({trial.dataset for trial in trials})).tolist()
    for fold in range(folds):
        left_out = sorted(names[fold::folds])
        fits.append(fit([trial for trial in trials if trial.dataset not in left_out], start, steps, rng))
        unseen = [trial for trial in trials if trial.dataset in left_out]
        change = mean_loss(unseen, fits[-1]) - mean_loss(unseen, start)
        print(f"The loss changes by {change:+.4f} on {', '.join(left_out)}", flush=True)
    return as_priors(np.mean(fits, axis=0).round(2))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy.tuning")
    parser.add_argument("data", type=Path, help="a folder that holds domains/, uci/ and quantities/")
    parser.add_argument("--draws", nargs="+", type=int, default=[1, 2], help="the seeds of the tasks")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="what the sources share")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--resume", action="store_true", help="refine today's priors, instead of zeros")
    given = parser.parse_args(arguments)

    trials = [trial for draw in given.draws for trial in draw_trials(given.data, draw, given.kinds)]
    print(cross_validate(trials, as_point(PRIORS) * given.resume, given.folds, given.steps))


if __name__ == "__main__":
    limit_threads(1)
    main()
