"""Request bodies: read within the limit, kept in memory, and parsed as JSON, a form or a CSV file."""

import hashlib
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, cast

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header
from starlette.requests import ClientDisconnect, Request

from app.formats.json import parse_json
from app.platform.errors import TooLarge, UnknownFormat
from app.platform.settings import Settings
from app.registry.names import OWNERS_TEXT
from app.registry.validation import Schema, validate
from core.errors import InputError

JSON, FORM, CSV = "application/json", "multipart/form-data", "text/csv"
FILE_FIELDS = ("data", "model", "check")

_URL_ENCODED = "application/x-www-form-urlencoded"
_TABLE_TYPES = (CSV, "text/tab-separated-values")
_MAX_PARTS = 1000
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_STEP_BYTES = 4096  # which unpack to 4 MB at most


@dataclass(slots=True)
class Body:
    """A request's body as it was sent, which is unpacked and parsed on demand."""

    sent: bytes
    headers: dict[str, str]  # by name in lower case
    settings: Settings
    query: Sequence[tuple[str, str]] = ()  # the fields that were given in the query instead

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", JSON).partition(";")[0].strip().lower()

    def is_smaller_than(self, size: int) -> bool:
        """Return False for a compressed body, whose size is not yet known."""
        return len(self.sent) < size and "content-encoding" not in self.headers

    def content(self) -> bytes:
        encoding = self.headers.get("content-encoding", "identity").lower()
        return self.sent if encoding == "identity" else _decompress(self.sent, encoding, self.settings)

    def digest(self, context: str) -> bytes:
        """Hash the body, ignoring its compression and form boundary, which may differ in a retry."""
        content = self.content()
        if boundary := parse_options_header(self.headers.get("content-type"))[1].get(b"boundary"):
            content = content.replace(b"--" + boundary, b"--")
        hashed = hashlib.sha256(ascii((context, self.media_type)).encode())
        hashed.update(content)
        return hashed.digest()

    def parse(self, schema: type[Schema]) -> Schema:
        return validate(schema, self.fields())

    def fields(self) -> dict[str, Any]:
        """Return the body's fields, which override the query's. A CSV body becomes the field `data`."""
        fields = self._own_fields()
        return _gather(self.query) | fields if self.query else fields

    def _own_fields(self) -> dict[str, Any]:
        content, kind = self.content(), self.media_type
        if not content:
            return {}
        # `curl -d` labels any body as a form, even JSON.
        if kind == JSON or kind.endswith("+json") or (kind == _URL_ENCODED and content.lstrip()[:1] == b"{"):
            fields = parse_json(content, self.settings)
            if not isinstance(fields, dict):
                raise InputError('The JSON must be an object, such as {"rows": [...]}.')
            return fields
        if kind == FORM:
            return _gather(_read_multipart(content, self.headers["content-type"]))
        if kind in _TABLE_TYPES:
            return {"data": content}
        raise UnknownFormat(f"The Content-Type {kind[:100]!r} is unsupported. Send {JSON}, {FORM} or {CSV}.")


async def read_body(request: Request) -> Body:
    """Read ASGI's messages directly, since Starlette's wrappers take longer than a small prediction."""
    scope = request.scope
    headers, settings = scope["header_values"], scope["service"].settings
    _check_size(int(headers.get("content-length", 0)), settings)
    chunks, size, more = [], 0, True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        _check_size(size, settings)
    return Body(b"".join(chunks), headers, settings, scope.get("query_fields", ()))


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body_bytes:
        raise TooLarge(f"The body exceeds {settings.max_body_bytes:,} bytes (TREEGRAFT_MAX_BODY_BYTES).")


def _decompress(sent: bytes, encoding: str, settings: Settings) -> bytes:
    if encoding not in ("gzip", "deflate"):
        raise UnknownFormat(f"The Content-Encoding {encoding[:100]!r} is unsupported. Use gzip or deflate.")
    # A first pass only measures, in small steps, so that a body past the limit is never held.
    stream, size = zlib.decompressobj(_GZIP_OR_ZLIB), 0
    try:
        for start in range(0, len(sent), _STEP_BYTES):
            size += len(stream.decompress(sent[start : start + _STEP_BYTES]))
            _check_size(size, settings)
            if stream.unused_data:
                break
    except zlib.error as error:
        raise InputError(f"The body is not valid {encoding}: {error}.") from None
    if not stream.eof or stream.unused_data:
        raise InputError(f"The body is not one whole {encoding} stream.")
    return zlib.decompress(sent, _GZIP_OR_ZLIB, size + 1)


def _read_multipart(content: bytes, content_type: str) -> list[tuple[str, str | bytes]]:
    parts: list[tuple[str, str | bytes]] = []
    ended: list[bool] = []

    def keep(part: Field | File) -> None:
        if len(parts) == _MAX_PARTS:
            raise TooLarge(f"The form has more than {_MAX_PARTS:,} fields. Separate a list with commas.")
        name = (part.field_name or b"").decode(errors="replace")
        value = cast(BytesIO, part.file_object).getvalue() if isinstance(part, File) else part.value or b""
        if name == "model" and isinstance(part, Field) and OWNERS_TEXT.fullmatch(value):
            name = "share_model"  # a source's upload has a file and a sharing list of that name
        if name in FILE_FIELDS:
            # A file input that was left blank has no file name. An empty file has one.
            if value or (isinstance(part, File) and part.file_name):
                parts.append((name, value))
            return
        try:
            parts.append((name, value.decode()))
        except UnicodeDecodeError:
            raise InputError(f"The field {name[:100]!r} is not UTF-8 text. A table goes in 'data'.") from None

    boundary = parse_options_header(content_type)[1].get(b"boundary")
    try:
        # By default large files are spooled to disk, where rows must never go.
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(content)}
        parser = FormParser(FORM, keep, keep, lambda: ended.append(True), boundary, config=in_memory)
        parser.write(content)
        parser.finalize()
    except FormParserError as error:
        raise InputError(f"The form is not valid {FORM}: {error}.") from None
    if not ended:
        raise InputError("The form is cut short: its last boundary is missing.")
    return parts


def _gather(pairs: Iterable[tuple[str, str | bytes]]) -> dict[str, Any]:
    """A blank field counts as left out, and a repeated one as a list."""
    values: dict[str, list[str | bytes]] = {}
    for name, value in pairs:
        if value != "":
            values.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in values.items()}
