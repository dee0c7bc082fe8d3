"""The arguments and results of every part of the benchmark, and how it times and reports them."""

import gc
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from benchmarks.speed.problems import Domains, read_numeric

HEADER = ["Work", "Treegraft", "Compared with", "Ratio", "Accuracy and notes"]

Value = TypeVar("Value")


@dataclass(frozen=True)
class Run:
    folder: Path
    peers: Path | None  # a Python that has MLServer and scikit-learn-intelex
    scale: float
    bentoml: Path | None = None  # a Python that has BentoML

    def size(self, full: int) -> int:
        return math.ceil(full * self.scale)

    @cached_property
    def weather(self) -> Domains:
        return read_numeric(self.folder, "weather_aus")


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    peer: str
    ratio: float
    notes: str = ""

    def cells(self) -> list[str]:
        return [self.work, self.ours, self.peer, f"{self.ratio:.3g}×", self.notes]


def faster(work: str, ours: float, peer: str, theirs: float, notes: str = "") -> Result:
    """Report how many times as fast as the peer we are."""
    return Result(work, duration(ours), f"{peer}: {duration(theirs)}", theirs / ours, notes)


def costlier(work: str, ours: float, base: str, theirs: float, notes: str = "") -> Result:
    """Report how many times as long as the baseline we take."""
    return Result(work, duration(ours), f"{base}: {duration(theirs)}", ours / theirs, notes)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def timed(work: Callable[[], Value], repeats: int = 1) -> tuple[float, Value]:
    """Return the median wall-clock time in seconds, and the last value."""
    gc.freeze()  # Otherwise every other run pays for a garbage collection of all the benchmark's data.
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        value = work()
        seconds.append(time.perf_counter() - began)
    gc.unfreeze()
    return statistics.median(seconds), value


def say(text: str) -> None:
    """Print progress as a plain line, since a progress bar would take time from what is measured."""
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
