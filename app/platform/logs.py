"""
Logging that never includes anyone's rows.

An exception's or a warning's message may quote the value that caused it, so only its type and
its place in the code are written.
"""

import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson
import sqlalchemy as sa

from app.platform.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

log = logging.getLogger(__name__)


def facts(**named: Any) -> dict[str, Any]:
    """Pass the result as a log call's `extra`. Each item becomes a field of the line."""
    return {"facts": named}


def set_up_logging(settings: Settings) -> None:
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_text=as_text))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.raiseExceptions = False  # a failed log call would print its arguments
    logging.getLogger("app").setLevel(settings.log_level.upper())
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds a handler of its own
    # It logs what it cannot parse, which may be someone's rows. The caller gets the error.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)

    sys.excepthook = lambda _kind, error, _frames: _log_uncaught(error)
    threading.excepthook = lambda caught: _log_uncaught(caught.exc_value)
    sys.unraisablehook = lambda caught: _log_uncaught(caught.exc_value)
    warnings.showwarning = _log_warning


def _log_uncaught(error: BaseException | None) -> None:
    log.error("Uncaught exception", exc_info=error)


def _log_warning(*warning: Any, **_: Any) -> None:
    _message, category, filename, lineno = warning[:4]
    log.warning("%s at %s, line %s", category.__name__, filename, lineno)


class _Formatter(logging.Formatter):
    def __init__(self, *, as_text: bool) -> None:
        self._as_text = as_text

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        head = {"time": time, "level": record.levelname.lower(), "message": _message(record)}
        named = {"request_id": request_id.get(), **getattr(record, "facts", {})}
        named = {name: value for name, value in named.items() if value is not None}
        frames = list(_traceback(error, set())) if record.exc_info and (error := record.exc_info[1]) else []
        if self._as_text:
            words = [*head.values(), *(f"{name}={value!r}" for name, value in named.items())]
            return "\n".join([" ".join(words), *frames])
        fields = head | {"logger": record.name, "process": record.process} | named
        return orjson.dumps(fields | ({"traceback": frames} if frames else {}), default=str).decode()


def _message(record: logging.LogRecord) -> str:
    """Keep only the first line, since libraries go on to print the objects concerned."""
    arguments = record.args
    if isinstance(arguments, tuple):
        arguments = tuple(map(_shown, arguments))
    text = str(_shown(record.msg))
    return (text % arguments if arguments else text).strip().partition("\n")[0]


def _shown(thing: object) -> object:
    """Replace an exception by its type, unless it says why the database is unreachable."""
    if isinstance(thing, sa.exc.OperationalError):
        return str(thing.orig).partition("\n")[0]
    return type(thing).__name__ if isinstance(thing, BaseException) else thing


def _traceback(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Yield the exception's frames and type, after those of its causes."""
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__ or error.__context__, *members):
        if cause is not None and id(cause) not in seen:
            yield from _traceback(cause, seen)
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f"  {frame.f_code.co_filename}:{line} in {frame.f_code.co_qualname}"
    yield f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
