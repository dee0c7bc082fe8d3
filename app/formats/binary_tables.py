"""Unpack workbooks, Parquet, and SPSS, Stata and SAS files into plain data, in an isolated child.

Their readers are native code that allocates whatever a file declares: a workbook with cells in two far
corners is a dense range of 500 GB. This module is outside `tables/`, so that the child imports little.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from typing import Any
from xml.etree import ElementTree

from app.platform.errors import UnknownFormat
from app.platform.limits import Limits
from core.errors import InputError

WORKBOOK, PARQUET, STATISTICS = "The workbook", "The Parquet file", "The SPSS, Stata or SAS file"

Worksheet = tuple[str, list[Any], int]
"""A sheet's name, its rows, and the last line that has a cell merged across columns."""

_NO_RESULT = "#NO_RESULT!"
_RECALCULATE = "Open the workbook in a spreadsheet program and save it"
ERRORS: dict[Any, str] = {
    _NO_RESULT: f"is a formula that was never calculated. {_RECALCULATE}, or `ignore` the column.",
    **dict.fromkeys(
        ("#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"),
        "is a spreadsheet's error. Correct the formula, or list the error in `missing_values`.",
    ),
}
"""Cells that hold no value, with what to tell the caller."""

_FORMULA = re.compile(  # A cell's place, and the result that was saved with its formula.
    rb'<((?:\w+:)?)c( r="\w+")?[^<>]*>\s*<\1f\b[^<>]*?(?:/>|>[^<]*</\1f>)\s*(?:<\1v ?/>|<\1v>([^<]*)</\1v>)?'
)
_ROOT_LINKS = (
    '<Relationships><Relationship Id="r" Target="xl/workbook.xml" Type="http://schemas.openxmlformats.org'
    '/officeDocument/2006/relationships/officeDocument"/></Relationships>'
)
_RECALCULATES = re.compile(rb'fullCalcOnLoad="(1|true)"')
_ODS_FORMULA = re.compile(
    rb"<table:table-cell (?![^<>]*office:value-type=)[^<>]*table:formula=[^<>]*(/>|></)"
)


def unpack_parquet(data: bytes, limits: Limits) -> tuple[list[str], bytes]:
    """Return the column names, and an Arrow stream of the columns that are not nested, named by position."""
    import pyarrow as pa
    import pyarrow.parquet

    file = pa.parquet.ParquetFile(
        pa.BufferReader(data),
        coerce_int96_timestamp_unit="us",
        pre_buffer=False,
        page_checksum_verification=True,
    )
    footer, fields = file.metadata, list(file.schema_arrow)
    groups = range(footer.num_row_groups)
    check_shape(footer.num_rows, len(fields), limits, PARQUET)
    limits.check("unpacked_bytes", sum(footer.row_group(group).total_byte_size for group in groups), PARQUET)

    def plain(kind: Any) -> Any:
        if isinstance(kind, pa.BaseExtensionType):
            return plain(kind.storage_type)
        return plain(kind.value_type) if pa.types.is_dictionary(kind) else kind

    kinds = [plain(field.type) for field in fields]
    nested = {field.name for field, kind in zip(fields, kinds, strict=True) if pa.types.is_nested(kind)}
    leaves = [
        i for i, path in enumerate(file.reader.column_paths) if len(path) == 1 and path[0] not in nested
    ]
    schema = pa.schema([(str(i), kind) for i, kind in enumerate(kinds) if fields[i].name not in nested])
    options, size, rows = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False), 0, 0
    with pa.ipc.new_stream(sink := io.BytesIO(), schema, options=options) as stream:
        # A few rows at a time, since a long text that is stored once may be repeated in every row.
        for batch in file.reader.iter_batches(512, groups, leaves, use_threads=False):
            batch = batch.rename_columns(schema.names).cast(schema)
            size, rows = size + batch.get_total_buffer_size(), rows + len(batch)
            check_shape(rows, len(fields), limits, PARQUET)
            limits.check("unpacked_bytes", size, PARQUET)
            stream.write_batch(batch)
    return [field.name for field in fields], sink.getvalue()


def unpack_statistics(
    data: bytes, kind: str, encoding: str | None, limits: Limits
) -> tuple[dict[str, list[Any]], dict[str, dict[Any, str]]]:
    """Return the columns, with the file's missing codes as missing values, and their value labels."""
    import pyreadstat

    read, options = getattr(pyreadstat, f"read_{kind}"), {"output_format": "dict", "encoding": encoding}
    _, about = read(io.BytesIO(data), metadataonly=True, **options)
    check_shape(about.number_rows or 0, about.number_columns, limits, STATISTICS)
    most = min(limits.max_rows, limits.max_cells // about.number_columns) + 1  # Not every format has a count.
    columns, about = read(io.BytesIO(data), row_limit=most, **options)
    check_shape(about.number_rows, about.number_columns, limits, STATISTICS)
    plain = {}
    for name, cells in columns.items():
        is_single = about.readstat_variable_types[name] == "float"
        plain[name] = [_shortest(cell) if is_single else cell for cell in map(_plain_cell, cells)]
    return plain, about.variable_value_labels


def _shortest(cell: Any) -> Any:
    """Stata stores 5.7 in 32 bits, as 5.6999998."""
    import numpy as np

    return float(str(np.float32(cell))) if isinstance(cell, float) else cell


def check_shape(rows: int, columns: int, limits: Limits, subject: str = "The table") -> None:
    limits.check("rows", rows, subject)
    limits.check("columns", columns, subject)
    limits.check("cells", rows * columns, subject)


def unpack_workbook(data: bytes, wanted: str, limits: Limits) -> tuple[list[str], list[Worksheet]]:
    """Return the sheets' names, and the wanted sheet or else each visible one."""
    import python_calamine as calamine

    try:
        is_zip = data.startswith(b"PK")
        is_ods = is_zip and "content.xml" in zipfile.ZipFile(io.BytesIO(data)).namelist()
        package = _standard_package(data, limits) if is_zip else data
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(package))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        named = [sheet.name for sheet in sheets if sheet_key(sheet.name) == sheet_key(wanted)]
        visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
        return [sheet.name for sheet in sheets], list(_read_sheets(book, named or visible, is_ods, limits))
    except calamine.CalamineError as error:
        if isinstance(error, calamine.PasswordError) or "EncryptedPackage".encode("utf-16-le") in data:
            raise UnknownFormat("The workbook has a password. Save it without one.") from None
        limits.check("cells", limits.max_cells + ("Cell limit exceeded" in str(error)), WORKBOOK)
        raise


def _read_sheets(book: Any, names: list[str], is_ods: bool, limits: Limits) -> Iterator[Worksheet]:
    cells = size = 0
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        if sheet.start is None or sheet.end is None:
            continue
        merged = [] if is_ods else sheet.merged_cell_ranges
        cells += (sheet.end[0] + 1) * (sheet.end[1] + 1) + sum(end[0] - start[0] for start, end in merged)
        limits.check("cells", cells // 2, WORKBOOK)  # With room for titles. Rows are counted exactly later.
        rows = []
        for row in _filled_down(sheet.iter_rows(preserve_errors=True), merged, sheet.start[1]):
            rows.append(list(map(_plain_cell, row)))
            size += sum(len(cell) for cell in row if type(cell) is str)
            limits.check("unpacked_bytes", size, WORKBOOK)
        yield name, rows, max((end[0] + 1 for start, end in merged if end[1] > start[1]), default=0)


def sheet_key(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").split())


def _plain_cell(cell: Any) -> Any:
    """Write dates, times and a spreadsheet's errors as text."""
    if cell is None or isinstance(cell, str | float | int):
        return cell
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.isoformat() if isinstance(cell, date | time) else cell.value


def _filled_down(rows: Iterator[list[Any]], merged: list[Any], indent: int) -> Iterator[list[Any]]:
    """Repeat a merged cell's value in each of its rows."""
    below: dict[int, list[int]] = {}
    for (top, column), (bottom, _) in merged:
        for line in range(top + 1, bottom + 1):
            below.setdefault(line, []).append(column)
    above: list[Any] = []
    for line, row in enumerate(rows):
        row = [""] * indent + row
        for column in below.get(line, ()):
            row[column : column + 1] = above[column : column + 1]
        yield (above := row)


def _standard_package(data: bytes, limits: Limits) -> bytes:
    """Return an xlsx file with its parts where calamine looks for them, and its formulas checked."""
    source = zipfile.ZipFile(io.BytesIO(data))
    # zipfile unpacks no more than a part declares.
    limits.check("unpacked_bytes", sum(part.file_size for part in source.infolist()), WORKBOOK)
    names = {name.lower().replace("\\", "/"): name for name in source.namelist()}

    def links(path: str) -> Iterator[tuple[str, str, Any]]:
        """Yield the kind, the path and the element of each link from a part to another."""
        folder, name = posixpath.split(path)
        listing = names.get(posixpath.join(folder, "_rels", f"{name}.rels"))
        for link in ElementTree.fromstring(source.read(listing)) if listing else ():
            target = posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"]))
            if (target := target.lstrip("/").lower()) in names:
                yield link.attrib["Type"].rpartition("/")[2], target, link

    if "content.xml" in names:
        _check_ods(source.read(names["content.xml"]))
        return data
    main = next((path for kind, path, _ in links("") if kind == "officeDocument"), "xl/workbook.xml")
    if main.endswith(".bin"):
        return data
    if main not in names or b"sheets" not in (workbook := source.read(names[main])):
        raise UnknownFormat("The file is a zip archive, but not a workbook. Send the table itself.")
    listing, size = ElementTree.Element("Relationships"), 0
    with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        for number, (kind, path, link) in enumerate(links(main)):
            target = f"{kind}s/{number}.xml" if kind.endswith("sheet") else f"{kind}.xml"
            ElementTree.SubElement(listing, "Relationship", link.attrib, Target=target)
            if kind in ("worksheet", "styles", "sharedStrings"):
                part = _mark_uncalculated(source.read(names[path]), bool(_RECALCULATES.search(workbook)))
                limits.check("unpacked_bytes", size := size + len(part), WORKBOOK)
                package.writestr(f"xl/{target}", part)
        package.writestr("xl/workbook.xml", workbook)
        package.writestr("xl/_rels/workbook.xml.rels", ElementTree.tostring(listing))
        package.writestr("_rels/.rels", _ROOT_LINKS)
    return copy.getvalue()


def _check_ods(content: bytes) -> None:
    """Calamine reports neither merged cells nor formulas of an ods file."""
    if re.search(rb'number-rows-spanned="(?!1")', content):
        raise InputError("The ods workbook has cells merged over rows. Unmerge them, or save it as xlsx.")
    if _ODS_FORMULA.search(content):
        raise InputError(f"The workbook has a formula that was never calculated. {_RECALCULATE}.")


def _mark_uncalculated(sheet: bytes, recalculates: bool) -> bytes:
    """Calamine would read a formula with no result as an empty cell, and a placeholder 0 as a result."""
    results = {formula[3] for formula in _FORMULA.finditer(sheet) if formula[3]}
    are_placeholders = recalculates and results == {b"0"}

    def marked(formula: re.Match[bytes]) -> bytes:
        if (formula[3] or b't="str"' in formula[0]) and not are_placeholders:
            return formula[0]
        return formula.expand(rb'<\1c\2 t="str"><\1v>%b</\1v>' % _NO_RESULT.encode())

    return _FORMULA.sub(marked, sheet)
