"""Find a task's rows by their ids, through a hash table whose buckets are blocks."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.registry.row_index import RowIndex, id_key
from app.registry.task_blocks import Blocks
from core.data.schema import Value
from core.numerics.arrays import Ints

_ENTRY = np.dtype([("hash", "<u4"), ("number", "<i8")])
_BUCKETS = 1024  # For a million rows, each is about as large as a block of ids. Stored tasks rely on it.


def find_numbers(blocks: Blocks, ids: Sequence[Value | None]) -> Ints:
    """Return the numbers of the rows that have these ids, and of the few whose ids have the same hashes."""
    hashes = _hashes(ids)
    entries = _read(blocks, np.unique(hashes % _BUCKETS).tolist())
    return entries["number"][np.isin(entries["hash"], hashes)]


def update_lookup(blocks: Blocks, old: RowIndex, new: RowIndex) -> None:
    """Forget the rows that only `old` has, and enter those that only `new` has."""
    gone, added = _entries(old, new), _entries(new, old)
    buckets = np.unique(np.append(gone["hash"], added["hash"]) % _BUCKETS).tolist()
    entries = _read(blocks, buckets)
    entries = np.append(entries[~np.isin(entries["number"], gone["number"])], added)
    homes = (entries["hash"] % _BUCKETS).astype(np.uint16)
    parts = np.split(entries[homes.argsort(kind="stable")], np.bincount(homes).cumsum())
    blocks.remove(["lookup"], buckets)
    filled = {number: part.tobytes() for number, part in enumerate(parts) if len(part)}
    # These blocks hold no cells, so they need no padding, which would make a small task's 100 times as large.
    blocks.add("lookup", [{"number": key, "content": part, "padding": b""} for key, part in filled.items()])


def _entries(index: RowIndex, other: RowIndex) -> NDArray[np.void]:
    """Return the entries of the rows that are not in `other`, if the rows have ids."""
    if "id" not in index.roles:
        return np.empty(0, _ENTRY)
    places = np.flatnonzero(~np.isin(index.state["number"], other.state["number"]))
    entries = np.empty(len(places), _ENTRY)
    entries["hash"], entries["number"] = _hashes(index.ids(places)), index.state["number"][places]
    return entries


def _hashes(ids: Sequence[Value | None]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, map(id_key, ids))), np.uint32, len(ids))


def _read(blocks: Blocks, buckets: Sequence[int]) -> NDArray[np.void]:
    return np.frombuffer(b"".join(blocks.read("lookup", buckets)), _ENTRY)
