"""Recognise a model's training rows without keeping them."""

import hashlib

import numpy as np

from core.data.copies import originals
from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints
from core.sources.overlap import matches_beyond_chance


def fingerprints(rows: Rows) -> Ints:
    """The sorted hashes of the rows, without their copies, in each form in turn."""
    kept = originals(rows)
    return np.concatenate([np.sort(_hashes(cells)[kept]) for cells in _forms(rows)])


def known_rows(known: Ints, rows: Rows) -> Flags:
    """Which rows have one of these fingerprints. None does, if chance would give as many matches."""
    forms = _forms(rows)
    matches = map(matches_beyond_chance, map(_hashes, forms), np.split(known, len(forms)))
    return np.asarray(np.any(list(matches), axis=0))


def _forms(rows: Rows) -> list[Floats]:
    """A row is known by its values and its label. Follow-up changes, so there the values alone also serve."""
    return [np.column_stack([rows.x, rows.y])] + [rows.x] * (rows.target.kind == "event")


def _hashes(cells: Floats) -> Ints:
    """They are stored, so never change how they are made."""
    cells = (np.nan_to_num(cells, nan=np.inf) + 0.0).astype("<f8")
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in cells)
    return np.frombuffer(b"".join(digests), "<i8")
