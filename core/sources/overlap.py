"""Find rows again by their hashes: a task's among a source's, and a model's training rows in a table."""

import hashlib
import math

import numpy as np

from core.data.copies import originals
from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled


def hash_rows(rows: Rows, columns: Ints) -> Ints:
    """Quickly hash each row's label, and its values in these columns."""
    return _hash_cells(np.ascontiguousarray(rows.x), rows.y.astype(np.float64), columns)


def hash_inputs(rows: Rows, columns: Ints) -> Ints:
    """Like `hash_rows`, without the labels."""
    return _hash_cells(np.ascontiguousarray(rows.x), np.zeros(len(rows)), columns)


@compiled
def _hash_cells(x: Floats, y: Floats, columns: Ints) -> Ints:
    """Numbers are taken in single precision, since a file's last digits change when it is saved again."""
    hashes = np.zeros(len(x), np.int64)
    for row in range(len(x)):
        for place in range(len(columns) + 1):
            value = x[row, columns[place]] if place < len(columns) else y[row]
            bits = np.float32(np.inf if np.isnan(value) else value + 0.0).view(np.int32)
            mixed = (np.int64(bits) + (place + 1) * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D
            hashes[row] += (mixed ^ (mixed >> 29)) * 0x14057B7EF767814F
    return hashes


def matches_beyond_chance(hashes: Ints, known: Ints) -> Flags:
    """Which of the rows' `hashes` are among the `known` ones. None is, if chance would give as many.

    By chance, a new row equals a known one about as often as a known one equals another. So `known` must
    have no copies, which would make every match look like chance.
    """
    found = np.isin(hashes, known)
    repeats = np.unique(known, return_counts=True)[1]
    chance = repeats[repeats > 1].sum() / max(len(known), 1)
    spread = math.sqrt(chance * (1 - chance) * (1 / len(hashes) + 2 / max(len(known), 1)))
    return np.asarray(found & (found.mean() > chance + 2 * spread))


def fingerprints(rows: Rows) -> Ints:
    """The sorted hashes of the rows, without their copies, in each form in turn."""
    kept = originals(rows)
    return np.concatenate([np.sort(hashes[kept]) for hashes in _forms(rows)])


def known_rows(known: Ints, rows: Rows) -> Flags:
    """Which rows have one of these fingerprints. None does, if chance would give as many matches."""
    forms = _forms(rows)
    return np.asarray(np.any(list(map(matches_beyond_chance, forms, np.split(known, len(forms)))), axis=0))


def _forms(rows: Rows) -> list[Ints]:
    """A row is known by its values and its label. Follow-up changes, so there the values alone also serve."""
    forms = [np.column_stack([rows.x, rows.y])] + [rows.x] * (rows.target.kind == "event")
    return list(map(_digests, forms))


def _digests(cells: Floats) -> Ints:
    """Every release has stored these with its models, so never change how they are made."""
    cells = (np.nan_to_num(cells, nan=np.inf) + 0.0).astype("<f8")
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in cells)
    return np.frombuffer(b"".join(digests), "<i8")
