"""Run an experiment, and look up what it measured."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from sklearn import config_context

from benchmarks.papers.trial import Learner, Trial
from core.evaluation.metrics import auc_terms
from core.numerics.arrays import Floats

Measure = Literal["accuracy", "auc", "seconds"]


class Score(NamedTuple):
    """Accuracy is in per cent. The seconds are the process's CPU time, from rows to predictions."""

    case: str
    method: str
    seed: int
    accuracy: float
    auc: float
    seconds: float


class Results:
    def __init__(self, scores: Sequence[Score]) -> None:
        self.cases = list(dict.fromkeys(score.case for score in scores))
        self.methods = list(dict.fromkeys(score.method for score in scores))
        self._scores: dict[tuple[str, str], list[Score]] = {}
        for score in sorted(scores, key=lambda score: score.seed):
            self._scores.setdefault((score.method, score.case), []).append(score)

    def has(self, method: str, case: str) -> bool:
        return (method, case) in self._scores

    def of(self, measure: Measure, method: str, *cases: str) -> Floats:
        """One figure for each seed: the mean over the cases, or over all of them if none is named."""
        figures = [[getattr(s, measure) for s in self._scores[method, case]] for case in cases or self.cases]
        return np.asarray(np.mean(figures, axis=0))

    def lead(self, measure: Measure, method: str, other: str, *cases: str) -> Floats:
        return self.of(measure, method, *cases) - self.of(measure, other, *cases)

    def speedup(self, method: str, other: str, *cases: str) -> Floats:
        return self.of("seconds", other, *cases) / self.of("seconds", method, *cases)


@dataclass(frozen=True)
class Experiment:
    """`draw` makes a case's trial from the data folder and a seed. `report` gives Markdown, and plots."""

    cases: Sequence[str]
    repeats: int
    draw: Callable[[Path, str, int], Trial]
    learners: Mapping[str, Learner]
    report: Callable[[Results, Path], str]
    left_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a method's cases that cost too much


def run_trials(experiment: Experiment, folder: Path) -> Iterator[list[Score]]:
    """Yield the scores of each trial."""
    for case in experiment.cases:
        for seed in range(experiment.repeats):
            trial = experiment.draw(folder, case, seed)
            yield [
                Score(case, method, seed, *_measure(learner, trial))
                for method, learner in experiment.learners.items()
                if case not in experiment.left_out.get(method, ())
            ]


def _measure(learner: Learner, trial: Trial) -> tuple[float, float, float]:
    # Boosting makes many small fits, and should not be charged for having their arguments checked.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        start = time.process_time()
        scores = learner(trial.problem)
        seconds = time.process_time() - start
    accuracy = 100 * float((scores.argmax(axis=1) == trial.truth).mean())
    return accuracy, auc_terms(trial.truth, scores)[0], seconds
