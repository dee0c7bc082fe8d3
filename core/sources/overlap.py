"""Find rows again by their hashes: a task's among a source's, and a model's training rows in a table."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from core.data.copies import originals
from core.data.rows import Rows
from core.numerics.arrays import Flags, Floats, Ints, compiled, inlined
from core.trees.graft import Mapping, map_schema


class Overlap(NamedTuple):
    task_rows: int  # how many of the task's labelled rows the source has
    is_shared: Flags  # for each of the source's rows


class RowIndex:
    """Hashes of the task's labelled rows over the `shared` features, for sources laid out `like` this one."""

    def __init__(self, task: Rows, like: Rows, shared: Flags) -> None:
        self._mapping = map_schema(like.features, task.features, shared)
        self._outputs = like.target.match(task.target)
        own = map_schema(task.features, task.features, shared)
        hashes = _hash_rows(task.x, *task.target.sparse_outputs(task.y), own, task.target.match(task.target))
        self._hashes = np.sort(hashes[task.target.known(task.y)])

    def find_in(self, rows: Rows) -> Overlap:
        """A row is found if it has the same values and the same label."""
        theirs = _hash_rows(rows.x, *rows.target.sparse_outputs(rows.y), self._mapping, self._outputs)
        if not _meet(self._hashes, theirs):
            return Overlap(0, np.zeros(len(rows), bool))
        found = self._hashes[matches_beyond_chance(self._hashes, theirs[originals(rows)])]
        return Overlap(len(found), np.isin(theirs, found))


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


@compiled
def _hash_rows(x: Floats, y: Ints, amounts: Floats, mapping: Mapping, outputs: Ints) -> Ints:
    """A sum over the cells, so that the order of the columns does not matter.

    Numbers are compared in single precision, since a file's last digits change when it is saved again.
    """
    columns, code_start, codes = mapping
    hashes = np.zeros(len(x), np.int64)
    for row in range(len(x)):
        total = (outputs[y[row]] if y[row] >= 0 else -1) + _bits(amounts[row]) * 0x2545F491
        for feature in range(len(columns)):
            value = x[row, feature]
            if columns[feature] < 0 or np.isnan(value):
                continue
            if code_start[feature + 1] > code_start[feature] and value >= 0:
                value = codes[code_start[feature] + int(value)]
            bits = _bits(value) + (columns[feature] + 1) * 0x2545F4914F6CDD1D
            bits = (bits ^ (bits >> 32)) * 0x5851F42D4C957F2D
            total += (bits ^ (bits >> 29)) * 0x14057B7EF767814F
        hashes[row] = total
    return hashes


@inlined
def _bits(value: float) -> np.int64:
    return np.int64(np.float32(value + 0.0).view(np.int32))


@compiled
def _meet(ours: Ints, theirs: Ints) -> bool:
    """Whether the two have a value in common. `ours` is sorted. Most of a registry's sources have none."""
    # One bit of most hashes is enough to rule a row out, with no search.
    possible = np.zeros(1 << 13, np.bool_)
    for value in ours:
        possible[(value >> 40) % (1 << 13)] = True
    for value in theirs:
        if possible[(value >> 40) % (1 << 13)]:
            position = np.searchsorted(ours, value)
            if position < len(ours) and ours[position] == value:
                return True
    return False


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
