"""An LRU cache with a limit on its memory."""

import threading
from collections.abc import Hashable, Iterable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

from core.data.schema import Feature

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class SizedCache(Generic[Key, Item]):
    """A thread-safe LRU cache of items with known sizes. It keeps its newest item however large."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._items: LRUCache[Key, tuple[Item, int]] = LRUCache(max_bytes, getsizeof=itemgetter(1))
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> float:
        return self._items.currsize

    def get(self, key: Key) -> Item | None:
        with self._lock:
            try:
                return self._items[key][0]
            except KeyError:
                return None

    def put(self, key: Key, item: Item, nbytes: int) -> None:
        with self._lock:
            self._items[key] = item, min(nbytes, self.max_bytes)

    def keep_only(self, keys: Iterable[Key]) -> None:
        kept = set(keys)
        with self._lock:
            for key in self._items.keys() - kept:
                del self._items[key]


def schema_bytes(features: Iterable[Feature]) -> int:
    """Estimate the memory of the Python objects that describe these features."""
    return 2048 + sum(200 + 80 * len(feature.categories) for feature in features)
