"""Shapley values against a baseline (Sundararajan and Najmi's "baseline Shapley").

Turn the baseline into the row one input at a time, and note how each step changes the output. An input's
value is its change, averaged over all orders. The changes of one order add up to the whole difference,
so an average over only some orders does too.
"""

from functools import cache

import numpy as np
from scipy.special import comb

from core.explain.walks import CELLS_PER_CHUNK, Walks, outputs_along
from core.numerics.arrays import Flags, Floats
from core.numerics.threads import chunks
from core.predictors.parts import Part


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
    moving = np.flatnonzero(differing(baseline, x).any(axis=0))
    ranks = np.random.default_rng(0).permuted(np.tile(np.arange(len(moving)), (len(x), pairs, 1)), axis=2)
    turns, steps = np.ones((len(x), 2 * pairs, len(baseline)), np.int32), max(len(moving), 1) + 1
    turns[..., moving] = np.hstack([ranks + 1, len(moving) - ranks])
    walks = Walks(baseline, x, turns, steps, rough)
    outputs = outputs_along(part, walks).reshape(len(x), 2 * pairs, steps, -1)
    if not rough:  # A walk rounds differently, and the values must add up to the prediction exactly.
        known = part(np.vstack([baseline, x]))
        outputs[:, :, 0], outputs[:, :, -1] = known[0], known[1:, None]
    values = np.zeros((*turns.shape, outputs.shape[3]))
    values[:, :, moving] = np.take_along_axis(np.diff(outputs, axis=2), turns[:, :, moving, None] - 1, axis=2)
    return (values[:, :pairs] + values[:, pairs:]) / 2


def _exact(part: Part, baseline: Floats, row: Floats) -> Floats:
    moving, outputs = np.flatnonzero(differing(baseline, row)), []
    subsets, weights = _subsets(len(moving))
    for group in chunks(len(subsets), CELLS_PER_CHUNK // len(row) + 1):
        x = np.tile(baseline, (len(subsets[group]), 1))
        x[:, moving] = np.where(subsets[group], row[moving], baseline[moving])
        outputs.append(part(x))
    output = np.concatenate(outputs)
    values = np.zeros((len(row), output.shape[1]))
    # Differences are taken first, so that an input that changes nothing gets exactly 0.
    for place, column in enumerate(moving.tolist()):
        without, including = output.reshape(-1, 2, 2**place * output.shape[1]).swapaxes(0, 1)
        values[column] = weights @ (including - without).reshape(len(weights), -1)
    return values


@cache
def _subsets(count: int) -> tuple[Flags, Floats]:
    """Return every subset, in binary order, and the share of orders in which each one precedes an input.

    Only the first half have a share: they are the subsets of the other inputs.
    """
    subsets = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    return subsets, 1 / (count * comb(count - 1, subsets[: len(subsets) // 2].sum(axis=1)))
