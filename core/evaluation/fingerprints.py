"""Recognise a model's training rows without keeping them."""

import hashlib
import math

import numpy as np

from core.data.rows import Rows
from core.numerics.arrays import Flags, Ints


def fingerprints(rows: Rows) -> Ints:
    """A hash of each row's values and label, sorted."""
    return np.sort(_hashes(rows))


def known_rows(known: Ints, rows: Rows) -> Flags:
    """Which rows have one of these fingerprints. None does, if chance would give as many matches.

    By chance, a new row equals a known one about as often as a known one equals another.
    """
    found = np.isin(_hashes(rows), known)
    repeats = np.unique(known, return_counts=True)[1]
    chance = repeats[repeats > 1].sum() / max(len(known), 1)
    spread = math.sqrt(chance * (1 - chance) * (1 / len(rows) + 2 / max(len(known), 1)))
    return np.asarray(found & (found.mean() > chance + 2 * spread))


def _hashes(rows: Rows) -> Ints:
    """They are stored, so never change how they are made."""
    cells = np.nan_to_num(np.column_stack([rows.x, rows.y]), nan=np.inf) + 0.0
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in cells.astype("<f8"))
    return np.frombuffer(b"".join(digests), "<i8")
