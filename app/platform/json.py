"""JSON as the service writes it, in responses and in the database."""

from typing import Any, TypeVar

import orjson

Shown = TypeVar("Shown")

# SQLite returns times without their zone, which is always UTC.
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z


def dump_json(value: Any) -> bytes:
    return orjson.dumps(value, option=_OPTIONS)


def pick(schema: type[Shown], record: object, **given: Any) -> Shown:
    """Fill a `TypedDict`. Each field that is not given comes from the record's column of the same name."""
    fields = schema.__annotations__
    return schema(**{name: given[name] if name in given else getattr(record, name) for name in fields})
