"""The same table, as people and programs save it."""

import gzip
import json
import pickle

import polars as pl
import pytest

from app.platform.errors import UnknownFormat
from core.errors import InputError
from tests.app.formats.tables.reading import columns, labels, parquet, plain, reader, train, workbook

CLEAN = "age,dose,city,seen,y\n63,1.5,Zürich,2024-01-31,sick\n41,,New York,2024-02-01,well\n57,-0.25,,,sick\n"
COLUMNS = {
    "age": [63, 41, 57],
    "dose": [1.5, None, -0.25],
    "city": ["Zürich", "New York", None],
    "seen": [45322, 45323, None],
}
CENTRAL_EUROPEAN = "Plzeň Dvořák město Česká kočka Gdańsk Częstochowa średni Győr nő Petrović bărbat Ploieşti"
CENTRAL_EUROPEAN += " mały Bruś Będzin Ondřej Vodňany Belišće Oľšov żona dnů země Finanční"
HEADER, BODY = CLEAN.split("\n", 1)
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
RECORDS = json.loads(FRAME.write_json())


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "all quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "padded quotes": each_line(lambda line: " , ".join(f'"{cell}"' for cell in line.split(","))),
    "spaces": CLEAN.replace(",", " , "),
    "aligned": each_line(lambda line: "  ".join(f'"{cell}"' for cell in line.split(","))),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Visits; 2024\n\n" + CLEAN,
    "details": "Export,,,,\nTarget,y,,,\nRows,3,,,\n,,,,\n" + CLEAN,
    "group names": "person,person,place,time,result\n" + CLEAN,
    "blank lines and empty rows at the end": CLEAN.replace("well\n", "well\n\n  \n") + ",,,,\n,,\n",
    "totals": CLEAN + "Total,1.25,,,\n",
    "r": '"age","dose","city","seen","y"\n63,1.5,"Zürich",2024-01-31,"sick"\n'
    '41,NA,"New York",2024-02-01,"well"\n57,-0.25,NA,NA,"sick"\n',
    "header again": CLEAN.replace("well\n", f"well\n{HEADER}\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "index": f",{HEADER}\n" + "".join(f"{n},{line}\n" for n, line in enumerate(BODY.splitlines())),
    "row names": "".join(
        f"{n or ''},{line}\n".lstrip(",") for n, line in enumerate(CLEAN.splitlines())
    ).replace(",", "\t"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "rows": RECORDS,
    "sparse rows": [{key: value for key, value in row.items() if value is not None} for row in RECORDS],
    "rows in two cases": [RECORDS[0], {key.upper(): value for key, value in RECORDS[1].items()}, RECORDS[2]],
    "json": json.dumps(RECORDS),
    "json body": json.dumps({"rows": RECORDS}, indent=1),
    "json in a code fence": f"```json\n{json.dumps(RECORDS)}\n```",
    "json lines": FRAME.write_ndjson(),
    "parquet": parquet(FRAME),
    "parquet with narrow types": parquet(
        FRAME.cast({"age": pl.UInt8, "dose": pl.Float32, "city": pl.Categorical, "seen": pl.Datetime}),
        row_group_size=2,
    ),
    "xlsx": workbook(notes=[["Read me"]], data=[["Visits"], [], FRAME.columns, *FRAME.rows()]),
    "xlsx with the header again": workbook(
        data=[FRAME.columns, FRAME.row(0), FRAME.columns, *FRAME.rows()[1:]]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(form):
    data, clean = FORMS[form], train(CLEAN)
    rows = train(data).rows
    assert columns(rows) == COLUMNS
    assert labels(rows) == ["sick", "well", "sick"]
    assert rows.features == clean.rows.features
    x, _ = reader(clean).read(data.encode() if isinstance(data, str) else data)
    assert plain(x) == plain(clean.rows.x)


@pytest.mark.parametrize(
    "text", ["敖傅藩肥", "Мало", "👩‍🔧 ✅", "75 ℃, 12 µm", 'two\r\nlines, "quoted"', '12" , steel']
)
def test_any_text_survives(text):
    table = train(pl.DataFrame({"x": [text, "São Paulo"] * 9, "y": 1}).write_csv())
    assert set(table.rows.features[0].categories) == {text, "São Paulo"}
    assert table.warnings == []


def test_a_code_page_is_named_in_a_warning_or_by_the_caller():
    assert "Windows-1252" in train(FORMS["windows-1252"]).warnings[0]
    table = train("x,y\nМосква,да\n".encode("cp1251"), encoding="windows-1251")
    assert (columns(table.rows), table.warnings) == ({"x": ["Москва"]}, [])
    assert plain(reader(table).read("x\nМосква\n".encode())[0]) == [[0]]


@pytest.mark.parametrize(
    ("text", "saved", "named"),
    [
        ("≥65", "utf-8", None),
        ("女", "gbk", "gbk"),
        ("€ à São Tomé, 5 µg, 3 °C, Größe", "cp1252", None),
        ("Łódź", "cp1250", "cp1250"),
        ("北京", "gbk", "gbk"),
        ("北京", "utf-32", None),
        ("plain", "utf-16-le", "utf-16-le"),
    ],
)
def test_symbols_do_not_change_the_encoding(text, saved, named):
    data = ("x\ty\n" + f"{text}\ta\n" * 300).encode(saved)
    assert train(data, encoding=named).rows.features[0].categories == (text,)


@pytest.mark.parametrize("saved", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_no_mark_must_be_named(saved):
    with pytest.raises(UnknownFormat, match="`encoding`"):
        train(CLEAN.encode(saved))


def test_a_file_with_no_header():
    data = "35,5\tno\tflu\r\n40,1\tyes\tno\r\n".encode("utf-16")
    for label in ("flu", "y", None):
        with pytest.raises(InputError, match="`columns`"):
            train(data, label)
    with pytest.raises(InputError, match="`columns`"):
        train("2,1\n3,4\n", None)
    table = train(data, "flu", columns="heat,cough,flu")
    assert columns(table.rows) == {"heat": [35.5, 40.1], "cough": ["no", "yes"]}
    for rows in (b"36.5,yes,flu", b"36.5,yes", b"36,5;yes", b"cough,heat\nyes,36.5"):
        assert plain(reader(table).read(rows)[0]) == [[36.5, 1]]
    with pytest.raises(InputError, match="has 3 cells, where 4 are named"):
        train("1,2,a\n", columns="a,b,c,y")


def test_a_class_that_is_spelled_as_the_label_is_no_header():
    with pytest.raises(InputError, match="lacks the label column 'disease'"):
        train("age,chol,result\n63,233,healthy\n41,204,disease\n50,190,healthy\n", "disease")


def test_values_that_are_spelled_as_their_columns_are_a_row():
    read = reader(train("smoker,drinker,y\nsmoker,drinker,a\nno,no,b\n")).read
    assert plain(read(b"id,smoker,drinker\n1,smoker,drinker\n2,no,no\n")[0]) == [[1, 0], [0, 1]]


def test_a_mark_in_every_row_is_not_the_separator():
    rows = train("tags,n\na;b,2\nc;d,4\n", None).rows
    assert columns(rows) == {"tags": ["a;b", "c;d"], "n": [2, 4]}


def test_a_single_column():
    read = reader(train("x,y\n1,a\n")).read
    assert plain(read(b'x\n1.5\n""\n\n2\n')[0]) == [[1.5], [None], [2]]
    assert plain(read(b"x\n1,5\n2,5\n")[0]) == [[1.5], [2.5]]


def test_what_is_left_out_is_reported():
    assert "column 1, which has no name" in train(FORMS["index"]).warnings[0]
    assert train(FORMS["trailing separator"]).warnings == []
    for form in ("header again", "xlsx with the header again"):
        assert train(FORMS[form]).warnings == ["Skipped 1 row with the same cells as the header."]


def test_each_row_to_predict_is_read_even_if_it_is_empty():
    empty, (first, *rest) = [None] * 4, plain(train(CLEAN).rows.x)
    text = CLEAN.replace("\n41", "\n,,,,\n\n41") + ",,,,\n"
    book = workbook(data=[FRAME.columns, FRAME.row(0), [], *FRAME.rows()[1:]])
    for data in (text, text.replace(",,,,", ",,"), book, [RECORDS[0], {}, *RECORDS[1:]]):
        assert plain(reader(train(CLEAN)).read(data)[0]) == [first, empty, *rest]
    assert columns(train(text).rows) == COLUMNS


def test_na_is_a_category_unless_it_is_bare_among_quoted_text():
    for data in ('x,y\nNA,a\n"EU, west",b\n', '"x","y"\n"NA","a"\n"EU","b"\n', '"x","y"\nNA,a\nEU,b\n'):
        assert columns(train(data).rows)["x"][0] == "NA"
    rows = train('"x" "y"\n"1" "EU" NA\n"2" NA "b"\n"3" "a NA b" "b"\n').rows
    assert (columns(rows), labels(rows)) == ({"x": ["EU", None, "a NA b"]}, [None, "b", "b"])


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        ("болен", "cp1251"),
        ("м", "cp1251"),
        ("Łódź", "cp1250"),
        ("北京", "gbk"),
        ("ναι", "cp1253"),
        ("Kadın", "cp1254"),
        *((word, "cp1250") for word in CENTRAL_EUROPEAN.split()),
    ],
)
def test_another_code_page_must_be_named(text, saved):
    with pytest.raises(InputError, match="`encoding`"):
        train(f"x,y\n1,{text}\n".encode(saved))


def test_western_languages_need_no_encoding():
    words = "Genève,fièvre,Forêt,août,sœur,Niño,A Coruña,São João,Camões,português,Forlì,più"
    words += ",Tromsø,København,Næstved,diæt,Åre,Història,Größe,n° 5,12 m³,Nº 3,là où,Jyväskylä"
    words += ",Lévêque,créée,Suède,caffè,ingeniør,Farmacêutico,maçã,£5,¿Qué?,naïve,Pää,Gruyère,Ñuñoa,alemã"
    cells = words.split(",")
    table = train(("x,y\n" + "".join(f"{cell},a\n" for cell in cells)).encode("cp1252"))
    assert columns(table.rows)["x"] == cells


@pytest.mark.parametrize(
    ("data", "label"),
    [
        ("63,1,233,1\n41,0,204,0\n57,1,354,1\n", "233"),
        ("63,male,typical,ill\n41,female,none,well\n57,male,none,ill\n", "ill"),
        ("63,male,typical,ill\n41,female,none,well\n", None),
    ],
)
def test_a_first_row_of_data_is_refused_as_a_header(data, label):
    with pytest.raises(InputError, match=r"looks like data.*`columns`"):
        train(data, label)


@pytest.mark.parametrize(
    "header", ["0,1,2", "2019,2020,2021", "400.5,402.1,407", "age,2,5", "1500,1750,2000"]
)
def test_numbers_that_are_names(header):
    rows = "1500,3,1990\n1800,4,1700\n" if header.startswith(("2", "1")) else "0.5,3,1\n0.7,4,2\n"
    table = train(f"{header}\n{rows}", None)
    assert (list(columns(table.rows)), len(table.rows)) == (header.split(","), 2)


def test_a_year_as_a_name_beside_a_label():
    rows = "".join(f"land {n},{1900 + 50 * n},{'ab'[n % 2]}\n" for n in range(8))
    assert list(columns(train("country,2020,y\n" + rows).rows)) == ["country", "2020"]


def test_columns_can_confirm_a_header_of_numbers():
    assert columns(train("5,3,y\n4,4,a\n", columns="5,3,y").rows) == {"5": [4], "3": [4]}


@pytest.mark.parametrize("quote", ["", '"'])
def test_rows_and_lines_are_counted_across_blocks(quote):
    data = "title\n\nx,y\n" + f"1.25,{quote}abcdef{quote}\n" * 150_000 + "oops,a\n"
    with pytest.raises(InputError, match=r"'x', row 150001 \(line 150004\)"):
        train(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ('// note\n[{"x": 1}]', "JSON is not valid at line 1"),
        ([], "no rows"),
        ("y\na\n", "no column to learn from"),
        ("x,z\n1,a\n", "lacks the label column 'y'. It has 'x', 'z'"),
        ("x,x,y\n1,2,a\n", "more than one column named 'x'"),
        ("x,z,y\n1,2,a\n1,2\n", r"Row 2 \(line 3\) has 2 cells"),
        ("x,y\n1,5,a\n2,5,b\n", r"Row 1 \(line 2\) has 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Line 3 has a quotation mark"),
        ("x,y\nkg,\n1,a\n2,b\n", "holds units"),
        ([{"x": 1, "y": 1}, 5], "Row 2 must be an object"),
        ([{"x": 1, "y": 1}, {"x": [1], "y": 1}], "'x', row 2"),
        ([{"x": float("inf"), "y": 1}], "'x', row 1: inf is not a finite"),
        ([{"x" * 2000: 1, "y": 1}], "more than 1,000 characters"),
        (FORMS["gzip"][:-9], "gzip file is damaged"),
        (FORMS["parquet"][:-9], "Parquet file is damaged"),
        (FORMS["xlsx"][:-40], "workbook is damaged"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        train(data)


@pytest.mark.parametrize(
    "data", [pickle.dumps([1]), b"%PDF-1.7", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", b"<html>", bytes(99)]
)
def test_other_formats(data):
    with pytest.raises(UnknownFormat):
        train(data)
