"""Recognise a model's training rows without keeping them."""

import hashlib

import numpy as np

from core.data.copies import originals
from core.data.rows import Rows
from core.numerics.arrays import Flags, Ints
from core.sources.overlap import matches_beyond_chance


def fingerprints(rows: Rows) -> Ints:
    """A hash of each row's values and label, sorted. Copies are left out."""
    return np.sort(_hashes(rows)[originals(rows)])


def known_rows(known: Ints, rows: Rows) -> Flags:
    """Which rows have one of these fingerprints. None does, if chance would give as many matches."""
    return matches_beyond_chance(_hashes(rows), known)


def _hashes(rows: Rows) -> Ints:
    """They are stored, so never change how they are made."""
    cells = np.nan_to_num(np.column_stack([rows.x, rows.y]), nan=np.inf) + 0.0
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in cells.astype("<f8"))
    return np.frombuffer(b"".join(digests), "<i8")
