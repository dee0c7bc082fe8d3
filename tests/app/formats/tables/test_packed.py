"""Workbooks, Parquet and statistics files, as several libraries write them."""

import io
import struct
import zipfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import accumulate

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from odf.text import P

from app.platform.errors import TooLarge, UnknownFormat
from app.platform.limits import Limits
from core.errors import InputError
from tests.app.formats.tables.reading import columns, labels, plain, reader, train, workbook

ROWS = [["x", "city", "y"], [1.234, "Köln", True], [2, "two\nlines", False]]


def xlsx(rows, finish=lambda sheet: None):
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
        finish(sheet)
    return stream.getvalue()


def xls(rows):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for line, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(line, column, cell)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def ods(rows, **row_attributes):
    (book := OpenDocumentSpreadsheet()).spreadsheet.addElement(table := Table(name="data"))
    for row in rows:
        table.addElement(line := TableRow(**row_attributes))
        for value in row:
            kinds = {str: {"valuetype": "string"}, bool: {"valuetype": "boolean", "booleanvalue": value}}
            line.addElement(
                cell := TableCell(**kinds.get(type(value), {"valuetype": "float", "value": value}))
            )
            for text in str(value).split("\n"):
                cell.addElement(P(text=text))
    book.write(stream := io.BytesIO())
    return stream.getvalue()


def respelled(data, replacements):
    """A zip archive with other text in its parts and in their names."""
    source = zipfile.ZipFile(io.BytesIO(data))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            content = source.read(name).decode()
            for old, new in replacements.items():
                name, content = name.replace(old, new), content.replace(old, new)
            copy.writestr(name, content)
    return stream.getvalue()


STRICT = {
    "schemas.openxmlformats.org/spreadsheetml/2006": "purl.oclc.org/ooxml/spreadsheetml",
    "schemas.openxmlformats.org/officeDocument/2006": "purl.oclc.org/ooxml/officeDocument",
}
MOVED = {"xl/worksheets/": "pages/", '"worksheets/': '"../pages/', "xl/": "book/", "sharedStrings.": "words."}
WRITERS = {
    "xls": xls,
    "ods": ods,
    "strict": lambda rows: respelled(xlsx(rows), STRICT),
    "parts elsewhere": lambda rows: respelled(xlsx(rows), MOVED),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_other_writers(writer):
    table = train(WRITERS[writer](ROWS), decimal=",")
    assert columns(table.rows) == {"x": [1.234, 2], "city": ["Köln", "two\nlines"]}
    assert repr(labels(table.rows)) == "[True, False]"


def test_merged_cells():
    def merge(sheet):
        sheet.merge_range("A1:C1", "Visits")
        sheet.merge_range("A3:A14", "north")

    rows = [[], ["ward", "x", "y"], *([None, n % 3, "a"] for n in range(12))]
    table = train(xlsx(rows, merge))
    assert (columns(table.rows)["ward"], table.warnings) == (["north"] * 12, [])
    with pytest.raises(InputError, match="Line 4 has a cell that is merged"):
        train(xlsx(rows, lambda sheet: sheet.merge_range("A4:B4", 1)))
    with pytest.raises(InputError, match="merged over rows"):
        train(respelled(ods(ROWS), {'office:value="2"': 'office:value="2" table:number-rows-spanned="2"'}))


def test_formulas():
    rows = [["x", "twice", "y"], [1, "=2*A2", "a"], [2, "=2*A3", "b"]]
    for data in (xlsx(rows), workbook(data=rows)):
        with pytest.raises(InputError, match=r"'twice', row 1.*never calculated"):
            train(data)
        assert columns(train(data, ignore="twice").rows) == {"x": [1, 2]}

    def results(*values):
        return lambda sheet: [sheet.write_formula(n + 1, 1, "=A2", None, v) for n, v in enumerate(values)]

    assert columns(train(xlsx(rows, results(0, 4))).rows)["twice"] == [0, 4]
    with pytest.raises(InputError, match=r"'twice', row 2.*#DIV/0!"):
        train(xlsx(rows, results(2, "#DIV/0!")))


def test_names_for_a_sheet_with_no_header():
    with pytest.raises(InputError, match="has 2 cells, where 3 are named"):
        train(xlsx([[1, "a"], [2, "b"]]), columns="x,z,y")
    assert columns(train(xlsx([[None, 1, "a"]]), columns="x,z,y").rows) == {"x": [None], "z": [1]}


def test_sheets():
    data = workbook(old=[["x", "y"], [1, "a"]], new=[["x", "y"], [datetime(2024, 1, 31, 12), "a"]])
    with pytest.raises(InputError, match=r"'old', 'new'.*`sheet`"):
        train(data)
    table = train(data, sheet="New")
    assert columns(table.rows) == {"x": [45322.5]}
    assert plain(reader(table).read(workbook(other=[["x"], ["2024-02-01"]]))[0]) == [[45323]]
    with pytest.raises(InputError, match="no sheet 'newer', only 'old', 'new'"):
        reader(table, sheet="newer").read(data)


def test_another_zip_archive():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", "x,y\n1,a\n")
    with pytest.raises(UnknownFormat, match="zip archive"):
        train(stream.getvalue())


def parquet(columns, **options):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), **options)
    return stream.getvalue()


def test_parquet_types():
    india = timezone(timedelta(hours=5, minutes=30))
    data = {
        "local": pa.array([datetime(2024, 1, 31, 5, 30, tzinfo=india)], pa.timestamp("ms", "+05:30")),
        "nested": [{"a": [1], "b": 2}],
        "price": pa.array([Decimal("12.34")], pa.decimal128(20, 2)),
        "small": pa.array([0.1], pa.float32()),
        "half": pa.array([0.5], pa.float32()).cast(pa.float16()),
        "code": [2**60 + 1],
        "city": pa.array(["Köln"]).dictionary_encode(),
        "nothing": [None],
        "blob": [b"\xff"],
        "y": [True],
    }
    file = parquet(data, use_dictionary=False, column_encoding={"price": "DELTA_BYTE_ARRAY"})
    rows = train(file, categorical="code", ignore="nested,blob").rows
    assert [cells[0] for cells in columns(rows).values()] == [45322, 12.34, 0.1, 0.5, 2**60 + 1, "Köln", None]
    assert repr(rows.classes) == "(True,)"
    for ignored, message in [("blob", "'nested' holds lists"), ("nested", "'blob' holds binary data")]:
        with pytest.raises(InputError, match=message):
            train(file, ignore=ignored)


def test_the_year_9999_as_int96():
    file = parquet({"x": [datetime(9999, 12, 31)], "y": [1]}, use_deprecated_int96_timestamps=True)
    assert columns(train(file).rows) == {"x": [2_958_465]}


def test_a_parquet_page_that_fails_its_checksum():
    options = {
        "write_page_checksum": True,
        "compression": None,
        "use_dictionary": False,
        "write_statistics": False,
    }
    file = parquet({"x": [72.5], "y": [1]}, **options)
    assert columns(train(file).rows) == {"x": [72.5]}
    with pytest.raises(InputError, match="damaged"):
        train(file.replace(struct.pack("<d", 72.5), struct.pack("<d", 145)))


SURVEY = pd.DataFrame(
    {
        "age": [31, 77, None],
        "sex": [1, 2, 1],
        "mood": [1, 3, 5],
        "seen": [date(2024, 1, 31)] * 3,
        "y": [0, 1, 1],
    }
)
VALUE_LABELS = {"sex": {1: "f", 2: "m"}, "mood": {1: "low", 5: "high"}, "y": {0: "well", 1: "ill"}}


def written(path, write, frame, **options):
    write(frame, str(path), **options)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("write", "options", "age"),
    [
        (pyreadstat.write_sav, {"missing_ranges": {"age": [77]}}, None),
        (pyreadstat.write_sav, {"compress": True}, 77),
        (pyreadstat.write_dta, {}, 77),
        (pyreadstat.write_dta, {"version": 12}, 77),
    ],
)
def test_spss_and_stata_with_their_value_labels(tmp_path, write, options, age):
    options = options | {"variable_value_labels": VALUE_LABELS}
    table = train(written(tmp_path / "all", write, SURVEY, **options))
    expected = {"age": [31, age, None], "sex": ["f", "m", "f"], "mood": [1, 3, 5], "seen": [45322] * 3}
    assert (columns(table.rows), labels(table.rows)) == (expected, ["well", "ill", "ill"])
    one_row = written(tmp_path / "one", write, SURVEY[:1], **options)
    assert plain(reader(table).read(one_row)[0]) == plain(table.rows.x[:1])


def test_statas_short_floats_read_as_they_were_typed():
    frame = pd.DataFrame({"x": [5.7, 0.1], "y": [0, 1]}).astype({"x": "float32"})
    frame.to_stata(stream := io.BytesIO(), write_index=False)
    assert columns(train(stream.getvalue()).rows) == {"x": [5.7, 0.1]}


def test_sas_transport(tmp_path):
    file = written(tmp_path / "table", pyreadstat.write_xport, SURVEY)
    assert columns(train(file, ignore="sex,mood").rows) == {"age": [31, 77, None], "seen": [45322] * 3}
    with pytest.raises(TooLarge, match="MAX_ROWS"):
        train(file, limits=Limits(max_rows=2))
    with pytest.raises(InputError, match="SAS file is damaged"):
        train(file[:300])


def sas7bdat(rows):
    """A 32-bit SAS data set of (age, city, seen) rows. No library at hand writes this format."""

    def subheader(signature, body):
        return struct.pack("<IH6x", signature, len(body) + 8) + body + bytes(8)

    def text(word):  # Its block, its offset there, and its length.
        return struct.pack("<3H", 0, 8 + words.index(word), len(word))

    words, names = b"age city seen DATE  ", (b"age", b"city", b"seen")
    places = [struct.pack("<II2xBx", 8 * index, 8, kind) for index, kind in enumerate((1, 2, 1))]
    parts = [
        struct.pack("<I16xII452x", 0xF7F7F7F7, 24, len(rows)),
        struct.pack("<II4x", 0xF6F6F6F6, 3),
        subheader(0xFFFFFFFD, words),
        subheader(0xFFFFFFFF, b"".join(text(name) + bytes(2) for name in names)),
        subheader(0xFFFFFFFC, b"".join(places)),
        *(struct.pack("<I30x6s12x", 0xFFFFFBFE, form) for form in (b"", b"", text(b"DATE"))),
    ]
    starts = accumulate(map(len, parts), initial=24 + 12 * len(parts))
    pointers = [struct.pack("<II4x", start, len(part)) for start, part in zip(starts, parts, strict=False)]
    magic = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
    pages = [
        struct.pack("<32s5xBx1s30xB125xIII8x8s", magic, 1, b"1", 20, 1024, 1024, 2, b"9.0401M6"),
        struct.pack("<16x3H2x", 0, len(parts), len(parts)) + b"".join(pointers + parts),
        struct.pack("<16x3H2x", 0x100, len(rows), 0) + b"".join(struct.pack("<d8sd", *row) for row in rows),
    ]
    return b"".join(page.ljust(1024, b"\0") for page in pages)


def test_sas_data_set():
    missing = struct.unpack("<d", bytes.fromhex("0000000000feffff"))[0]
    file = sas7bdat([(31.5, "Köln".encode(), 23406), (missing, b"Bonn    ", 23407)])  # Days since 1960.
    expected = {"age": [31.5, None], "city": ["Köln", "Bonn"], "seen": [45322, 45323]}
    assert columns(train(file, None).rows) == expected
    with pytest.raises(InputError, match="SAS file is damaged"):
        train(file[:1500], None)
