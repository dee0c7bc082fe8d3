"""Open CSV and similar files. Arrow splits a regular file, and the csv module repairs any other first."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from app.formats.tables.arrow import ArrowColumn
from app.formats.tables.cells import PADDING, Column, Sheet
from app.formats.tables.layout import HEAD_ROWS, FileHints, Header, data_rows, find_header
from app.platform.limits import Limits
from core.errors import InputError
from core.numerics.threads import thread_budget

# In order of preference: a comma is the likeliest to be part of a cell.
_SEPARATORS = "\t;|, "
_SEP_LINE = re.compile(r'"?sep=([,;:|^~\t ])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANK_LINE = re.compile(r"(?m)^[ \t]+(?=\r?$)")
_QUOTED = r'"(?:[^"]++|"")*+"'
_BARE_WORD = re.compile(r"\b(?!(?:NA|NaN|Inf|TRUE|FALSE)\b)[^\W\d_]\w*")
_HEAD_CHARACTERS, _THREAD_BYTES, _BLOCK_BYTES = 1 << 15, 1 << 20, 1 << 26


def open_delimited(text: str, hints: FileHints, limits: Limits) -> Sheet:
    separators = _SEPARATORS
    if declared := _SEP_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    lines: list[str] = []
    for line in islice(_LINE.finditer(text), HEAD_ROWS):
        limits.check("columns", max(map(line[0].count, separators)) // 10)  # Before a huge line is split.
        lines.append(line[0])
        if len(lines) > 5 and line.end() > _HEAD_CHARACTERS:
            break
    separator, header, skipped = _find_dialect(lines, separators, hints)
    if not header.names:
        blank = not text.strip(PADDING + _SEPARATORS + '"')
        raise InputError("The file is empty." if blank else "The file has no header that can be read.")
    limits.check("columns", width := len(header.names))
    body = text[sum(map(len, lines[:skipped])) :]
    if width == 1:
        body = _BLANK_LINE.sub("", body)
    if quoted := '"' in body:
        _check_quotes(body, separator, skipped)
    if _quotes_its_text("".join(lines[:skipped]), "".join(lines[skipped:]), separator) and "NA" in body:
        edge = rf"[^{re.escape(separator)}\r\n]"
        body = re.sub(rf"(?<!{edge})NA(?!{edge})|((?<!{edge}){_QUOTED})", lambda cell: cell[1] or '""', body)

    def records() -> Iterator[tuple[int, list[str]]]:
        return _records(body, separator, skipped, width)

    table = None
    is_padded = quoted and ' "' in body and re.search(rf'(?m)(^|{re.escape(separator)}) +"', body)
    if separator != " " and not is_padded:
        with suppress(pa.ArrowInvalid):
            table = _split(body, separator, width, min(thread_budget(), len(body) // _THREAD_BYTES))
    if table is None:
        table = _split(_regular(records(), header, limits), ",", width)
    mark = separator if width > 1 else ""
    columns: list[Column] = [
        ArrowColumn(c.combine_chunks(), typed=False, separator=mark) for c in table.columns
    ]
    return data_rows(columns, header, lambda row: next(islice(records(), row, None))[0], hints)


def _split(text: str, separator: str, width: int, threads: int = 1) -> Any:
    """Return an Arrow table of text. Raises ArrowInvalid if a row has another width."""
    names, data = list(map(str, range(width))), text.encode() or b"\n"
    block = min(len(data) // threads + 1, _BLOCK_BYTES) if threads > 1 else _BLOCK_BYTES
    return pa.csv.read_csv(
        pa.BufferReader(data),
        pa.csv.ReadOptions(column_names=names, use_threads=threads > 1, block_size=block),
        pa.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _records(text: str, separator: str, skipped: int, width: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the line on which it starts. A blank line is not a row."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = skipped + 1
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and (width == 1 or cells[0].strip(PADDING))):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(f"Line {line} has a cell of over {csv.field_size_limit():,} characters.") from None


def _regular(records: Iterator[tuple[int, list[str]]], header: Header, limits: Limits) -> str:
    """Write the rows again as standard CSV, all of one width."""
    writer = csv.writer(stream := io.StringIO())
    for row, cells in enumerate(header.fitted(records), start=1):
        if not row % 100:  # Padding must not turn a small file into a huge one.
            limits.check("cells", row * len(header.names) // 2)
        writer.writerow(cells)
    return stream.getvalue()


def _quotes_its_text(header: str, body: str, separator: str) -> bool:
    """Whether the first lines quote text that needs no quotes, as R does. There, a bare NA is missing."""
    plain_text = re.compile(rf'"[^"\n{re.escape(separator)}]+"')
    needless = list(filter(plain_text.fullmatch, re.findall(_QUOTED, body)))
    bare = _BARE_WORD.findall(re.sub(_QUOTED, "", body))
    return (bool(needless) or '"' in header) and len(needless) >= len(bare)


def _find_dialect(lines: list[str], separators: str, hints: FileHints) -> tuple[str, Header, int]:
    """Return the separator that best gives a header and rows of its width, the header, and its last line."""
    candidates = []
    present = [mark for mark in separators if any(mark in line for line in lines)]
    # A separator that is absent stands for a file of one column.
    for separator in present + [mark for mark in separators if mark not in present][:1]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, ends = [], [0]
        with suppress(csv.Error):  # Reported with its line when the rows are read.
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        header = find_header(rows, hints)
        if separator != "," and _has_row_names(header, rows):
            header = header._replace(names=["", *header.names])
        width = len(header.names)
        fits = [len(row) == width for row in rows[header.start :] if any(row)]
        share = sum(fits) / max(len(fits), 1)
        if separator == " " and len(separators) > 1 and not (header.hits or (hints.layouts and share)):
            continue
        several = any(len(row) > 1 for row in rows[max(header.start - 1, 0) :]) and width > 1
        # In a tie, prefer the one that takes fewer rows for titles: the other may be a mark within cells.
        score = (header.hits, bool(hints.layouts) and share > 0.5, several, share, -header.start)
        candidates.append((score, separator, header, ends[header.start]))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _has_row_names(header: Header, rows: list[list[str]]) -> bool:
    """R's write.table numbers the rows, and gives those numbers no place in the header."""
    below = [row for row in rows[header.start :] if row]
    counted_from_one = all(row[0] == str(number) for number, row in enumerate(below, start=1))
    longer = all(len(row) == len(header.names) + 1 for row in below)
    return len(below) > 1 and counted_from_one and longer and any(row[-1] for row in below)


def _check_quotes(text: str, separator: str, line: int) -> None:
    """Only spaces may follow a cell's closing quote. Neither CSV library has a check for exactly that."""
    mark = re.escape(separator)
    after = "" if separator == " " else " *+"
    cell = rf' *+(?:"(?:[^"]++|"")*+"{after}|(?!")[^{mark}\r\n]*+)(?:[{mark}\r\n]|\Z)'
    end = next(re.compile(f"(?:{cell})*+").finditer(text)).end()
    if end < len(text):
        line += 1 + (text.count("\n", 0, end) or text.count("\r", 0, end))
        raise InputError(f"Line {line} has a quotation mark that is not closed where its cell ends.")
