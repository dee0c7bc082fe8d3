"""What held-out figures cannot say, when a source holds the rows that were held out."""

from collections.abc import Sequence
from dataclasses import replace

from core.data.rows import Rows
from core.evaluation.evidence import Evidence
from core.evaluation.fingerprints import fingerprints, known_rows
from core.notice import Notice, notice
from core.sources.alignment import AlignedSource

_HARMLESS_SHARE = 0.1


def without_flattery(
    evidence: Evidence, task: Rows, sources: Sequence[AlignedSource]
) -> tuple[Evidence, list[Notice]]:
    """Takes `helped` back if one of the sources has more of the task's rows than chance would give it."""
    if evidence.verdict != "helped":
        return evidence, []
    labelled = task.labelled()
    harmless = _HARMLESS_SHARE * len(labelled)
    for source in sources:
        if source.rows is None or source.shared_rows <= harmless:
            continue  # the quick count, which does not allow for chance
        count = int(known_rows(fingerprints(source.rows.under(task.features, task.target)), labelled).sum())
        if count > harmless:
            summary = (
                f"It is unclear whether transfer helped: {source.name} holds {count:,} of the task's "
                f"{len(labelled):,} labelled rows, so the figures are too good. Train without it."
            )
            leak = notice("source_has_task_rows", source=source.name, rows=count, labelled=len(labelled))
            return replace(evidence, verdict="unclear", summary=summary), [leak]
    return evidence, []
