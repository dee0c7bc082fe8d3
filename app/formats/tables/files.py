"""Open a table in whichever format its content shows."""

import gzip
import io
import re
import zlib
from collections import Counter
from dataclasses import replace
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from app.formats.errors import TooLarge, UnknownFormat
from app.formats.json import parse_json
from app.formats.limits import Limits
from app.formats.tables.cells import Sheet, check_names
from app.formats.tables.delimited import open_delimited
from app.formats.tables.frames import SIGNATURE, open_frame
from app.formats.tables.header import HEAD_ROWS, FileHints
from app.formats.tables.messages import quote
from app.formats.tables.packed import open_parquet, open_statistics, open_workbook
from app.formats.tables.records import open_records
from core.errors import InputError
from core.notice import notice

Data = bytes | list[dict[str, Any]]
"""A file's bytes, or JSON rows that nobody has checked yet."""

_ADVICE = "Send CSV, TSV, JSON, a workbook, Parquet, or an SPSS, Stata or SAS file, gzipped or not."
_BINARY_FORMATS = re.compile(
    rb"(?P<parquet>PAR1\x15)|(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)|(?P<sav>\$FL[23])"
    rb"|(?P<dta><stata_dta>|[\x68-\x73][\x01\x02]\x01\x00)|(?P<sas7bdat>\x00{12}\xc2\xea\x81\x60)"
    rb"|(?P<xport>HEADER RECORD\*{7}LIB)"
)
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which is never read",
    rb"%PDF": "a PDF",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "HTML or XML",
}
_BINARY = re.compile(r"[\x01-\x08\x0e-\x19]|^.?\0")
_FENCE = re.compile(r"\s*```[a-z]*\r?\n")
_JSON = re.compile(r'\s*(//.*\n\s*)?(\[\s*[{\]]|\{\s*")')
_NEXT_OBJECT = re.compile(r"\}[ \t\r]*\n\s*\{")
# Signs of another code page in text that was read as Windows-1252: a word of accented letters alone, as in
# Cyrillic or Chinese, or a symbol in place of a letter, as in Polish. A few one-letter words are real.
_NOT_WESTERN = re.compile(
    r"(?<![A-Za-z\x80-\xff])(?![àáåèéíóøÀÉØ] |[×÷])[\xa1-\xff]*[À-ÿ][\xa1-\xff]*(?![A-Za-z\x80-\xff])"
    r"|[£¥¯³¹¼¾][A-Za-zÀ-ÿ]{2}|[a-z][¹¿][a-z]|[¡-ÿ]{3}"
)
_UNICODE = ["utf_8", "utf_16", "utf_32"]
_BLOCK, _LONGEST_LINE = 1 << 20, 1 << 25


def open_table(data: Data, hints: FileHints, limits: Limits) -> Sheet:
    table = _open_file(data, hints, limits) if isinstance(data, bytes) else open_records(data, limits)
    check_names(table.names)
    return table


def _open_file(data: bytes, hints: FileHints, limits: Limits) -> Sheet:
    if data.startswith(SIGNATURE):
        return open_frame(data, limits)
    if data.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(io.BytesIO(data)) as stream:
                size = _measure(stream, limits, packed=True)
                stream.seek(0)
                data = stream.read(size)
        except (OSError, EOFError, zlib.error):
            raise InputError("The gzip file is damaged or cut short.") from None
    elif len(data) > min(2 * limits.max_rows, limits.max_cells):
        _measure(io.BytesIO(data), limits, packed=False)
    if binary := _BINARY_FORMATS.match(data):
        if binary.lastgroup == "workbook":
            return open_workbook(data, hints, limits)
        if binary.lastgroup == "parquet":
            return open_parquet(data, limits)
        return open_statistics(data, str(binary.lastgroup), hints, limits)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise UnknownFormat(f"The file is {kind}. {_ADVICE}")
    return _open_text(data, hints, limits)


def _measure(stream: IO[bytes] | gzip.GzipFile, limits: Limits, *, packed: bool) -> int:
    """Return the size, refusing text with too many rows or cells while only a block of it is in memory."""
    counts: Counter[str] = Counter()
    quoted, start, line = False, b"", 0
    while block := stream.read(_BLOCK):
        limits.check("unpacked_bytes", stream.tell() * packed, "The file")
        start = start or block[:256]
        if _BINARY_FORMATS.match(start):
            continue
        text = np.frombuffer(block.replace(b"\0", b""), dtype=np.uint8)  # UTF-16 and UTF-32 have the zeros.
        if len(text) and (quoted or b'"' in block):
            inside = np.logical_xor.accumulate(text == ord('"')) ^ quoted
            text, quoted = text[~inside], inside[-1]
        ends = (text == ord("\n")) | (text == ord("\r"))
        counts.update({mark: int(np.count_nonzero(text == ord(mark))) for mark in ",;\t|{["})
        counts.update(rows=int(np.count_nonzero(ends[1:] > ends[:-1])), ends=int(np.count_nonzero(ends)))
        if _JSON.match(start.decode("ascii", "ignore").replace("\0", "")):
            rows, cells = counts["{"] + counts["["] // 2, counts[","]
        else:
            rows = max(counts["rows"], counts["ends"] // 4)
            cells = max(counts[mark] for mark in ",;\t|") + counts["rows"]
            line = 0 if b"\n" in block or b"\r" in block else line + len(block)
            if not counts["ends"]:
                limits.check("columns", cells // 10)  # With room for separators within names.
        limits.check("rows", rows - HEAD_ROWS)  # With room for titles. Rows are counted exactly later.
        limits.check("cells", cells - min(HEAD_ROWS * limits.max_columns, limits.max_cells + 10_000))
        if line > _LONGEST_LINE:
            raise TooLarge(f"The file has a line of more than {_LONGEST_LINE:,} bytes.")
    return stream.tell()


def _open_text(data: bytes, hints: FileHints, limits: Limits) -> Sheet:
    named = hints.encoding or "cp1252"
    encodings = [named] if "encoding" in hints.requested else [*_UNICODE, named]
    # A table's symbols look like damage beside prose, so a sample is judged only among Unicode's forms.
    sample = 512 if named.startswith("utf") else 0
    decoded = from_bytes(
        data, steps=1, chunk_size=sample, threshold=np.inf, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    text = data[:1024].decode("latin-1") if decoded is None else str(decoded)
    if _BINARY.search(text, 0, 1024):
        raise UnknownFormat(f"The file is not a table, or is text that needs another `encoding`. {_ADVICE}")
    if decoded is None:
        raise InputError(f"The file is neither Unicode nor {named}. Name its code page in `encoding`.")
    if fence := _FENCE.match(text):  # Copied from a README. Blank lines keep the lines' numbers.
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    is_guess = not hints.encoding and decoded.encoding not in _UNICODE
    if is_guess and (garbled := _NOT_WESTERN.search(text)):
        raise InputError(
            f"The file is not UTF-8, and as Windows-1252 it has {quote(garbled[0], 24)}. "
            "Name its code page in `encoding`, such as cp1251, cp1250, gbk or cp1252."
        )
    sheet = _open_json(text, limits) if _JSON.match(text) else open_delimited(text, hints, limits)
    return replace(sheet, warnings=[notice("windows_1252"), *sheet.warnings]) if is_guess else sheet


def _open_json(text: str, limits: Limits) -> Sheet:
    """Read a list of rows, an object with `rows`, or a row on each line."""
    if not text.lstrip().startswith("{"):
        return open_records(parse_json(text.encode(), limits), limits)
    rows = parse_json(b"[%b]" % _NEXT_OBJECT.sub("},\n{", text).encode(), limits)
    wrapped = len(rows) == 1 and isinstance(rows[0].get("rows"), list)
    return open_records(rows[0]["rows"] if wrapped else rows, limits)
