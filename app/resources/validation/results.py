"""A table's outcomes with each candidate's predictions, and the figures that follow from them."""

from dataclasses import dataclass
from typing import Any

from app.resources.validation.candidates import Candidate
from core.data.schema import Value
from core.evaluation.estimates import CONFIDENCE
from core.evaluation.operating_point import OperatingPoint
from core.evaluation.validation import ClassOutcomes, Outcomes, Predictions
from core.numerics.arrays import Ints


@dataclass(frozen=True)
class Entry:
    """One candidate's predictions, and the operating point that its cut was chosen for."""

    candidate: Candidate
    predictions: Predictions
    point: OperatingPoint | None

    def heading(self) -> dict[str, Any]:
        heading = {"model": self.candidate.name, "version": self.candidate.version}
        return heading | {"operating_point": self.point} if self.point else heading


@dataclass(frozen=True)
class Validation:
    """`entries` are the evaluated candidate, then `against` if `has_against`, then those `beside` it."""

    label: str
    outcomes: Outcomes
    entries: list[Entry]
    has_against: bool
    has_threshold: bool  # whether the request chose the cut
    by: str | None
    groups: list[tuple[Value | None, Ints]]
    clustered_by: str | None
    level: float
    left_out: int | None
    warnings: list[str]

    def answer(self) -> dict[str, Any]:
        """An `Evaluation` or a `QuantityEvaluation`."""
        answer = self.entries[0].heading() | self._measure(
            self.outcomes, [e.predictions for e in self.entries]
        )
        if isinstance(self.outcomes, ClassOutcomes):
            answer["classes"] = self.outcomes.classes
        else:
            answer["level"] = self.level
        if self.by is not None:
            answer["groups"] = [
                {"value": value}
                | self._measure(self.outcomes.take(rows), [e.predictions.take(rows) for e in self.entries])
                for value, rows in self.groups
            ]
        return answer | {"left_out": self.left_out, "warnings": self.warnings}

    def _measure(self, outcomes: Outcomes, predictions: list[Predictions]) -> dict[str, Any]:
        ours, *others = predictions
        results: dict[str, Any] = {"rows": len(outcomes.y), **outcomes.measure(ours)}
        if isinstance(outcomes, ClassOutcomes):
            results["positive"] = None if outcomes.positive is None else outcomes.classes[outcomes.positive]
        comparisons = [
            {
                **entry.heading(),
                **outcomes.measure(theirs),
                **outcomes.compare(ours, theirs),
                "confidence": CONFIDENCE,
            }
            for entry, theirs in zip(self.entries[1:], others, strict=True)
        ]
        if self.has_against:
            results["against"] = comparisons.pop(0)
        return results | {"beside": comparisons} if comparisons else results
