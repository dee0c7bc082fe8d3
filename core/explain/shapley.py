"""Shapley values against a baseline (Sundararajan and Najmi's "baseline Shapley").

Turn the baseline into the row one input at a time, and note how each step changes the output. An input's
value is its change, averaged over all orders. The changes of one order add up to the whole difference,
so an average over only some orders does too.
"""

from functools import cache

import numpy as np
from scipy.special import comb

from core.explain.walks import NARROW, Walks, outputs_along
from core.numerics.arrays import Flags, Floats
from core.numerics.threads import chunks
from core.predictors.parts import Part

_CELLS_PER_CHUNK = 2_000_000


def differing(baseline: Floats, x: Floats) -> Flags:
    return np.asarray((x != baseline) & ~(np.isnan(x) & np.isnan(baseline)))


def shapley(part: Part, baseline: Floats, row: Floats, pairs: int | None) -> tuple[Floats, float]:
    """Return the values, (columns, outputs), and the largest standard error among them."""
    if pairs is None:
        return _exact(part, baseline, row), 0.0
    samples = sample_values(part, baseline, row[None], pairs)[0]
    return samples.mean(axis=0), float(samples.std(axis=0, ddof=1).max() / np.sqrt(pairs))


def sample_values(part: Part, baseline: Floats, x: Floats, pairs: int, *, rough: bool = False) -> Floats:
    """Return (rows, pairs, columns, outputs): the mean changes along a seeded random order and its reverse.

    The reverse order cancels the sampling error from interactions of two inputs.
    """
    differs = differing(baseline, x)
    moving = np.flatnonzero(differs.any(axis=0))
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(len(moving)), (len(x) * pairs, 1)), axis=1)
    turns = np.ones((2 * len(ranks), len(baseline)), np.int32)
    turns[0::2, moving], turns[1::2, moving] = ranks + 1, len(moving) - ranks
    owners, steps = np.arange(len(turns)) // (2 * pairs), max(len(moving), 1) + 1

    known = part(np.vstack([baseline, x]))
    values = np.zeros((*turns.shape, known.shape[1]))
    for group in chunks(len(turns), max(_CELLS_PER_CHUNK // (steps * max(NARROW, known.shape[1])), 1)):
        walks = Walks(baseline, x[owners[group]], turns[group], steps, rough)
        outputs = outputs_along(part, walks).reshape(len(walks.ends), steps, -1)
        if not rough:  # A walk rounds differently, and the values must add up to the prediction exactly.
            outputs[:, 0], outputs[:, -1] = known[0], known[1 + owners[group]]
        changes = np.diff(outputs, axis=1)
        values[group, moving] = np.take_along_axis(changes, turns[group, moving, None] - 1, axis=1)
    return np.asarray(values.reshape(len(x), pairs, 2, *values.shape[1:]).mean(axis=2))


def _exact(part: Part, baseline: Floats, row: Floats) -> Floats:
    moving = np.flatnonzero(differing(baseline, row))
    subsets, weights = _subsets(len(moving))
    outputs = []
    for group in chunks(len(subsets), max(_CELLS_PER_CHUNK // len(row), 1)):
        x = np.tile(baseline, (len(subsets[group]), 1))
        x[:, moving] = np.where(subsets[group], row[moving], baseline[moving])
        outputs.append(part(x))
    output = np.concatenate(outputs)
    values = np.zeros((len(row), output.shape[1]))
    # Differences are taken first, so that an input that changes nothing gets exactly 0.
    for place, column in enumerate(moving.tolist()):
        without, including = np.flatnonzero(~subsets[:, place]), np.flatnonzero(subsets[:, place])
        values[column] = weights[without] @ (output[including] - output[without])
    return values


@cache
def _subsets(count: int) -> tuple[Flags, Floats]:
    """Return every subset, and the share of orders in which exactly its members precede a given input."""
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    return subsets, 1 / np.maximum(count * comb(count - 1, subsets.sum(axis=1)), 1)
