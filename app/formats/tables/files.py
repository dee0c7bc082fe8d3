"""Opens a table in whichever format its content shows."""

import gzip
import io
import re
import zlib
from typing import Any

from charset_normalizer import from_bytes

from app.formats.errors import UnknownFormat
from app.formats.json import parse_json
from app.formats.limits import Limits
from app.formats.tables.cells import Sheet, check_names
from app.formats.tables.delimited import open_delimited
from app.formats.tables.header import HEAD_ROWS, Expected
from app.formats.tables.parquet import open_parquet
from app.formats.tables.records import open_records
from app.formats.tables.workbook import open_workbook
from core.errors import InputError

Data = bytes | list[dict[str, Any]]
"""A file's bytes, or JSON rows that nobody has checked yet."""

_ADVICE = "Send CSV, TSV, JSON, xlsx or Parquet, gzipped or not."
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    rb"\x80[\x02-\x05]": "a pickle, which is never read",
    rb"%PDF": "a PDF",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "HTML or XML",
}
_BINARY = re.compile(r"[\x01-\x08\x0e-\x19]|^.?\0")
_FENCE = re.compile(r"\s*```[a-z]*\r?\n")
_JSON = re.compile(r'\s*(//.*\n\s*)?(\[\s*[{\]]|\{\s*")')
_NEXT_OBJECT = re.compile(r"\}[ \t\r]*\n\s*\{")
_UNICODE = ["utf_8", "utf_16", "utf_32"]


def open_table(data: Data, expected: Expected, limits: Limits) -> Sheet:
    sheet = _open_file(data, expected, limits) if isinstance(data, bytes) else open_records(data, limits)
    check_names(sheet.names)
    return sheet


def _open_file(data: bytes, expected: Expected, limits: Limits) -> Sheet:
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, limits)
    if data.startswith(b"PAR1\x15"):
        return open_parquet(data, limits)
    if data.startswith(b"PK\x03\x04"):
        return open_workbook(data, expected, limits)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise UnknownFormat(f"The file is {kind}. {_ADVICE}")
    return _open_text(data, expected, limits)


def _gunzip(data: bytes, limits: Limits) -> bytes:
    try:
        # Measured first, so that nothing is held of a file that is refused.
        with gzip.open(io.BytesIO(data)) as stream:
            while stream.read(1 << 20):
                limits.check("unpacked_bytes", stream.tell(), "The file")
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib.error):
        raise InputError("The gzip file is damaged or cut short.") from None


def _open_text(data: bytes, expected: Expected, limits: Limits) -> Sheet:
    named = expected.encoding or "cp1252"
    encodings = [named] if named.startswith("utf") else [*_UNICODE, named]
    # The first that decodes. No sample is judged, since a table's symbols look like damage beside prose.
    decoded = from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    if decoded is None or _BINARY.search(text := str(decoded), 0, 1024):
        raise UnknownFormat(f"The file is no table, or is text that needs `encoding`. {_ADVICE}")
    if fence := _FENCE.match(text):  # Copied from a README. Blank lines keep the lines' numbers.
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    sheet = _open_json(text, limits) if _JSON.match(text) else open_delimited(text, expected, limits)
    if expected.encoding or decoded.encoding in _UNICODE:
        return sheet
    return sheet._replace(
        warnings=["The file is not UTF-8, and was read as Windows-1252. `encoding` names another."]
    )


def _open_json(text: str, limits: Limits) -> Sheet:
    """A list of rows, an object with `rows`, or a row on each line."""
    limits.check("rows", (text.count("{") + text.count("[")) // 2 - HEAD_ROWS)  # Before any is built.
    limits.check("cells", text.count(",") // 2 - HEAD_ROWS)
    if not text.lstrip().startswith("{"):
        return open_records(parse_json(text.encode(), limits), limits)
    rows = parse_json(b"[%b]" % _NEXT_OBJECT.sub("},\n{", text).encode(), limits)
    wrapped = len(rows) == 1 and isinstance(rows[0].get("rows"), list)
    return open_records(rows[0]["rows"] if wrapped else rows, limits)
