"""numba's cache of machine code, made optional: a disk that is read-only or full only costs a compilation."""

from contextlib import suppress
from typing import Any

from numba.core import caching


class _Folders(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """numba only uses writable folders. Failing those, read the cache that an image was built with."""

    _locator_classes = (
        *caching.CompileResultCacheImpl._locator_classes,
        *(
            type("ReadOnlyLocator", (locator,), {"ensure_cache_path": lambda self: None})
            for locator in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator)
        ),
    )


class CodeCache(caching.FunctionCache):  # type: ignore[misc]
    """One function's cache. An entry that cannot be read counts as a miss."""

    _impl_class = _Folders

    def load_overload(self, *key: Any) -> Any:
        try:
            return super().load_overload(*key)
        except Exception:  # such as an index from an earlier release, which names classes that have moved
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *entry: Any) -> None:
        with suppress(Exception):
            super().save_overload(*entry)
