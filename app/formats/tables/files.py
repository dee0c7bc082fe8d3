"""Open a table in whichever format its content shows."""

import gzip
import io
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import repeat
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from app.formats.binary_tables import check_shape
from app.formats.json import parse_json
from app.formats.tables.cells import Column, Sheet
from app.formats.tables.layout import HEAD_ROWS, FileHints, without_totals
from app.formats.tables.plan import Plan
from app.platform.errors import TooLarge, UnknownFormat
from app.platform.limits import Limits
from core.data.schema import name_key, quote
from core.errors import InputError
from core.notice import notice

Data = bytes | list[dict[str, Any]]
"""A file's bytes, or JSON rows that have not been checked yet."""

_ADVICE = "Send CSV, TSV, JSON, a workbook, Parquet, or an SPSS, Stata or SAS file, gzipped or not."
_BINARY_FORMATS = re.compile(
    rb"(?P<frame>\x89Treegraft frame 1\n)|(?P<parquet>PAR1\x15)|(?P<workbook>PK\x03\x04|\xd0\xcf\x11\xe0)"
    rb"|(?P<sav>\$FL[23])|(?P<dta><stata_dta>|[\x68-\x73][\x01\x02]\x01\x00)"
    rb"|(?P<sas7bdat>\x00{12}\xc2\xea\x81\x60)|(?P<xport>HEADER RECORD\*{7}LIB)"
)
_OTHER_FORMATS = {
    rb"\x80[\x02-\x05]": "a pickle, which is never read",
    rb"%PDF": "a PDF",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "HTML or XML",
}
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]|^.?\0")
_FENCE = re.compile(r"\s*```[a-z]*\r?\n")
_JSON = re.compile(r'\s*(//.*\n\s*)?(\[\s*[{\]]|\{\s*")')
_NEXT_OBJECT = re.compile(r"\}[ \t\r]*\n\s*\{")
# Other code pages have č, ę, ł, ń, ő, ř and so on in these places, so a file is read as Windows-1252 only if
# each character stands where a Western language has it. Libraries misread a tenth of short files or more.
_NOT_WESTERN = re.compile(
    r"""(?ix) (?=[^\0-\x7f]) (?!
        # Punctuation, and symbols that do not stand in for a letter.
        [€«»–—‘’“”„‚‹›†‡…•™‰\xa0\xad] | [°µ§©®±×÷·´²](?![¡-ÿ]) | (?-i:[¿¡][A-ZÀ-Ý])
      | (?<![a-z¡-ÿ])[£¥¢¼½¾](?![a-z¡-ÿ]) | (?<![a-lp-z¡-ÿ])[¹³ºª](?!\w)
        # Letters that may stand anywhere in a Latin word, and words of one letter.
      | (?: (?<=[a-z]) | (?<=[a-z]\w) | (?=\w\w?[a-z]) ) [àáâäåçéíîóôöúüßšž]
      | \b[àáåèéíóø][- ]\w | (?<=[a-z]\ )à
        # Portuguese and Spanish.
      | ã[eio] | (?<=lh|nh|rm|em|aç)ã | õe | (?<![^\Waeiouáéíóú])ñ[aeiouáéíóú]
        # French, Italian and Catalan.
      | œ[dius] | û[clnrt] | (?<=[aeiou])[ëï] | ê[lmnqv] | (?<![ijkwz])ê[crstuxz] | (?<=[bc])ê\b
      | (?<=[iouy])è(?:[b-df-hl-tvz]{1,2}e|s\b) | (?<=[ou])è\b | (?<=[dlrs])ì\b | (?<=[iorst])ù\b
      | (?<=[^\Waeiouy])(?!è[jk]|èn[^ce])[èò](?![aeiouáí]) | (?<=[iu])ò\b
        # Danish and Norwegian.
      | (?![æø]\w*[áíúšž]) (?: (?<![aouyáéí])[æø][b-df-hj-np-z] | (?<=[b-df-hj-np-z])[æø](?![aiu]|e[^nrs]) )
      | (?<=j)ø
    )"""
)
_ACCENTED_CELL = re.compile(r"(?<![^,;\t\n])[^,;\t\n\x80-\uffff]*+[\x80-\uffff][^,;\t\n]*")
_UNICODE = ["utf_8", "utf_16", "utf_32"]
_BLOCK, _LONGEST_LINE, _LONGEST_NAME = 1 << 20, 1 << 25, 1000


class NoRows(InputError):
    """The table has no rows, which is allowed only for a new task."""


def open_table(data: Data, hints: FileHints, limits: Limits) -> Sheet:
    """Return the table's rows of data, without any titles, repeated headers or totals."""
    sheet = _open_file(data, hints, limits) if isinstance(data, bytes) else _open_records(data, limits)
    check_names(sheet.names)
    sheet = without_totals(replace(sheet, fetch=cache(sheet.fetch)), hints)
    check_shape(sheet.rows, len(sheet.names), limits)
    return sheet


def check_names(names: Iterable[str]) -> None:
    if len(longest := max(names, key=len, default="")) > _LONGEST_NAME:
        raise InputError(f"The column name {quote(longest, 24)} has more than {_LONGEST_NAME:,} characters.")


def _open_file(data: bytes, hints: FileHints, limits: Limits) -> Sheet:
    from app.formats.tables import binary, delimited  # They import pyarrow.

    if data.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(io.BytesIO(data)) as stream:
                _check_size(stream, limits, is_packed=True)
                size = stream.tell()
                stream.seek(0)
                data = stream.read(size)
        except (OSError, EOFError, zlib.error):
            raise InputError("The gzip file is damaged or cut short.") from None
    elif len(data) > min(2 * limits.max_rows, limits.max_cells):
        _check_size(io.BytesIO(data), limits, is_packed=False)
    if found := _BINARY_FORMATS.match(data):
        return binary.open_binary(data, str(found.lastgroup), hints, limits)
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, data):
            raise UnknownFormat(f"The file is {kind}. {_ADVICE}")
    text, is_guess = _decode(data, hints.plan)
    if fence := _FENCE.match(text):  # Copied from Markdown. Blank lines keep the line numbers right.
        text = "\n" * fence[0].count("\n") + text[fence.end() :].rstrip().removesuffix("```")
    sheet = _open_json(text, limits) if _JSON.match(text) else delimited.open_delimited(text, hints, limits)
    return replace(sheet, warnings=[notice("windows_1252"), *sheet.warnings]) if is_guess else sheet


def _check_size(stream: IO[bytes] | gzip.GzipFile, limits: Limits, *, is_packed: bool) -> None:
    """Refuse text with far too many rows or cells, while only one block of it is in memory."""
    counts: Counter[str] = Counter()
    quoted, start, line = False, b"", 0
    while block := stream.read(_BLOCK):
        limits.check("unpacked_bytes", stream.tell() * is_packed, "The file")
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


def _decode(data: bytes, plan: Plan) -> tuple[str, bool]:
    """Return the text, and whether Windows-1252 was assumed."""
    named = plan.encoding or "cp1252"
    encodings = [named] if "encoding" in plan.requested else [*_UNICODE, named]
    # The library takes a table's symbols for damage, so it judges a sample only among the forms of Unicode.
    sample = 512 if named.startswith("utf") else 0
    decoded = from_bytes(
        data, steps=1, chunk_size=sample, threshold=np.inf, cp_isolation=encodings, preemptive_behaviour=False
    ).best()
    text = data[:1024].decode("latin-1") if decoded is None else str(decoded)
    if _CONTROL.search(text, 0, 1024):
        raise UnknownFormat(f"The file is not a table, or is text that needs another `encoding`. {_ADVICE}")
    if decoded is None:
        raise InputError(f"The file is neither Unicode nor {named}. Name its code page in `encoding`.")
    is_guess = not plan.encoding and decoded.encoding not in _UNICODE
    cells = dict.fromkeys(_ACCENTED_CELL.findall(text) if is_guess else ())
    if garbled := next(filter(_NOT_WESTERN.search, cells), None):
        raise InputError(
            f"The file is not UTF-8, and as Windows-1252 it has {quote(garbled, 24)}. "
            "Name its code page in `encoding`, such as cp1250, cp1251, gbk or cp1252."
        )
    return text, is_guess


def _open_json(text: str, limits: Limits) -> Sheet:
    """Read a list of rows, an object with `rows`, or a row on each line."""
    if not text.lstrip().startswith("{"):
        return _open_records(parse_json(text.encode(), limits), limits)
    rows = parse_json(b"[%b]" % _NEXT_OBJECT.sub("},\n{", text).encode(), limits)
    is_wrapped = len(rows) == 1 and isinstance(rows[0].get("rows"), list)
    return _open_records(rows[0]["rows"] if is_wrapped else rows, limits)


def _open_records(rows: Any, limits: Limits) -> Sheet:
    if not isinstance(rows, list):
        raise InputError('`rows` must be a list of objects, such as [{"age": 63}].')
    if not rows:
        raise NoRows("The table has no rows.")
    keys: dict[str, Any] = {}
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f'Row {number} must be an object of names and values, such as {{"age": 63}}.')
        keys.update(row)
        if len(keys) > limits.max_columns:
            break
    check_shape(len(rows), len(keys), limits)
    check_names(keys)
    # `Age` in some rows and `age` in others are one column, unless a row has both.
    alike, respelled = defaultdict(list), dict[str, str]()
    for key in keys if any(len(row) < len(keys) for row in rows) else ():
        alike[name_key(key)].append(key)
    for first, *others in alike.values():
        if others and all(len(row.keys() & {first, *others}) < 2 for row in rows):
            respelled |= dict.fromkeys(others, first)
    if respelled:
        rows = [{respelled.get(key, key): value for key, value in row.items()} for row in rows]
    names = [key for key in keys if key not in respelled]
    return Sheet(names, len(rows), lambda index: Column(list(map(dict.get, rows, repeat(names[index])))))
