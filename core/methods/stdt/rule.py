"""The θ rule: one source, or a blend weighted by similarity."""

import math
from collections.abc import Collection, Sequence

from core.methods.results import Rule


def apply_rule(
    similarities: Sequence[float], theta: float, top: int, barred: Collection[int] = ()
) -> tuple[Rule, list[float]]:
    """The decision and each source's weight, for similarities in falling order.

    The sources at the `barred` places count in the mean, but their weight goes to the others.
    """
    best = similarities[:top]
    margin = math.fsum(best[0] - similarity for similarity in best) / len(best)
    single = len(best) == 1 or margin > theta
    eligible = [place for place in range(len(similarities)) if place not in barred]
    chosen = eligible[:1] if single else [place for place in eligible if place < top] or eligible[:1]
    total, weights = math.fsum(similarities[place] for place in chosen), [0.0] * len(similarities)
    for place in chosen:
        weights[place] = similarities[place] / total if total else 1 / len(chosen)
    return Rule("single" if single else "multi", theta, margin, mean=math.fsum(best) / len(best)), weights
