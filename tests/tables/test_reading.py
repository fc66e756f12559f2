"""Files as people have them give the table of the clean file, or an error with the remedy."""

import csv
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.tables import Table, TableError, profile
from app.tables.formats import text
from tests.tables.helpers import (
    FORMATS,
    MORE_FORMATS,
    as_json,
    as_lists,
    assert_same,
    batches,
    customers,
    prepared,
    read,
    to_csv,
    to_xlsx,
    zipped,
)

ROWS = customers()
CLEAN = to_csv(ROWS)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
SUMS = [round(sum(row[name] for row in ROWS), 2) for name in ("age", "income")]


def respelled(name, spell, **dialect):
    return to_csv([row | {name: spell(row[name])} for row in ROWS], **dialect)


def with_subtotal(start, stop, label):
    total = sum(row["income"] for row in ROWS[start:stop])
    return "".join(LINES[start:stop]) + f",{total:.2f},{label},,\n"


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    **{name: write(ROWS) for name, write in (FORMATS | MORE_FORMATS).items()},
    "semicolons": to_csv(ROWS, delimiter=";"),
    "pipes": to_csv(ROWS, delimiter="|"),
    "all quoted": to_csv(ROWS, quoting=csv.QUOTE_ALL),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": to_csv(ROWS, delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "code page": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "empty rows": "\n"
    + HEADER
    + "\n   \n"
    + "".join(LINES[:9])
    + " \n"
    + "".join(LINES[9:])
    + ",,,,\n",
    "a repeated header": HEADER + "".join(LINES[:9]) + HEADER + "".join(LINES[9:]),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "spaces around cells": to_csv(ROWS, delimiter=";").replace(";", " ; "),
    "spaces before quotes": to_csv(ROWS, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "names in capitals": HEADER.upper() + BODY,
    "decimal commas": respelled("income", lambda x: str(x).replace(".", ","), delimiter=";"),
    "thousands commas": respelled("income", "{:,}".format),
    "thousands points": respelled("income", german, delimiter=";"),
    "thousands spaces": respelled("income", lambda x: german(x).replace(".", "\u202f")),
    "currency": respelled("income", "${:,.2f}".format),
    "units": respelled("age", "{} years".format),
    **{
        f"dates {spelling}": respelled("joined", f"{{:{spelling}}}".format)
        for spelling in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y"]
    },
    "title": "Customers, as of March\n\n" + CLEAN,
    "export details": "Report:,Customers,,,\nExported:,2024-05-01,,,\n,,,,\n" + CLEAN,
    "group names": "Person,,Account,,\n" + CLEAN,
    "separator line": "sep=;\n" + to_csv(ROWS, delimiter=";"),
    "labelled totals": CLEAN + f"Total,{SUMS[1]},,,\n",
    "a unit and a note": HEADER + ",CHF,,,\n" + BODY + "Source: our books\n",
    "a row of dashes": HEADER + "-,-,-,-,-\n" + BODY,
    "a ruled line": HEADER + "---,------,----,------,-----\n" + BODY,
    "subtotals": HEADER + with_subtotal(0, 25, "Subtotal") + with_subtotal(25, 60, "Subtotal"),
    "totals of groups": HEADER
    + with_subtotal(0, 25, "North Total")
    + with_subtotal(25, 60, "South Total")
    + f",{SUMS[1]},Grand Total,,\n",
    "unlabelled subtotals": HEADER + with_subtotal(0, 25, "") + "".join(LINES[25:]),
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "totals at the top": HEADER + f",{SUMS[1]},Total,,\n" + BODY,
    "bare totals": CLEAN + f"{SUMS[0]},{SUMS[1]},,,\n",
    "sheet with a title, after notes": to_xlsx(
        [["Notes"]], [["Customers"], [], *([None, *row] for row in as_lists(ROWS))]
    ),
    "json columns": json.dumps(
        {name: [row[name] for row in ROWS] for name in ROWS[0]}, default=str
    ),
    "json split": json.dumps({"columns": list(ROWS[0]), "data": as_lists(as_json(ROWS))[1:]}),
    "json numbers as text": json.dumps([{k: str(v) for k, v in row.items()} for row in ROWS]),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_data_of_the_clean_file(variant):
    assert_same(prepared(read(SAME[variant])), prepared(read(CLEAN)))


@pytest.mark.parametrize(
    ("content", "field", "value"),
    [
        (BODY, "columns", list(ROWS[0])),
        (HEADER.replace("income", "age") + BODY, "columns", list(ROWS[0])),
        (HEADER + "years,CHF,,,\n" + BODY, "skip_rows", 1),
        (HEADER + "-,CHF,-,-,-\n" + BODY, "skip_rows", 1),
        (HEADER + "".join([*LINES[:9], ",1.5,Subtotal,,\n", *LINES[9:]]), "totals", "drop"),
        ("who,who else,where,when,what\n" + CLEAN, "header_row", 2),
        (CLEAN + "Checked by,Ann,,,ok\nAll rights reserved\n", "skip_footer", 2),
    ],
    ids=["no header", "duplicate names", "units", "dashes", "subtotal", "two headers", "notes"],
)
def test_a_doubtful_layout_names_the_field_to_set(content, field, value):
    with pytest.raises(TableError, match=f"`{field}`"):
        prepared(read(content))
    assert_same(prepared(read(content, **{field: value})), prepared(read(CLEAN)))


def test_dates_that_read_both_ways_need_an_order():
    content = "day,churn\n01/02/2024,yes\n03/04/2024,no\n"
    with pytest.raises(TableError, match=r"day-first or month-first.*`date_order`"):
        prepared(read(content))
    for order, earliest in [("day_first", "2024-02-01"), ("month_first", "2024-01-02")]:
        assert profile(read(content, date_order=order)).columns[0].min == earliest


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;z\n1,234;2,5\n2,500;1\n", {}, 1.234),
        ("x;z\n1.234;2,5\n2.500;1\n", {}, 1234),
        ("x;z\n1,234;2.5\n2,500;1\n", {}, 1234),
        ("x;z\n1.234;2\n2.500;1\n", {"decimal": "."}, 1.234),
        ("x;z\n1.234;2\n2.500;1\n", {"decimal": ","}, 1234),
        ('x,z\n"1,234",2\n"2,500",1\n', {}, 1234),
    ],
)
def test_the_table_or_the_caller_decides_numbers_that_read_both_ways(content, options, expected):
    assert profile(read(content, **options)).columns[0].min == expected


def test_numbers_that_nothing_decides_need_a_decimal_mark():
    with pytest.raises(TableError, match="`decimal`"):
        prepared(read("x;churn\n1,234;yes\n2,500;no\n"))


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('a,b\nx,"ha ""ha"" ha"\ny,"1, 2"\n', [("x", 'ha "ha" ha'), ("y", "1, 2")]),
        ('a,b\r\nx,"one\r\ntwo"\r\ny,""\r\n', [("x", "one\r\ntwo"), ("y", "")]),
        ('a,b\nx,5" nail\ny,bolt\n', [("x", '5" nail'), ("y", "bolt")]),
        ('a,b\n1,"Main St\nLondon, UK"\n2,x\n', [(1, "Main St\nLondon, UK"), (2, "x")]),
        ('a,b\n"C:\\",1\n"D:\\",2\n', [("C:\\", 1), ("D:\\", 2)]),
        ('"a","b"\nNA,1\nEU,2\n', [("NA", 1), ("EU", 2)]),
        ("a b c\n1 2.5 x\n2 3.5 y\n", [(1, 2.5, "x"), (2, 3.5, "y")]),
        ("a,b\n10E1,250\n1E2,250.0\n", [("10E1", "250"), ("1E2", "250.0")]),
        ("a,b\nx,08123\ny,12345\n", [("x", "08123"), ("y", "12345")]),
        ("a,b\nx;,z\0\n" + "y\n" * 99, [("x;", "z\0"), *[("y", None)] * 99]),
        ("a,b\nNA,NA\n1,2\n\n3,4\n", [(None, None), (1, 2), (3, 4)]),
    ],
)
def test_cells_are_found_as_written(content, cells):
    assert read(content).frame.rows() == cells


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("a,b\n1,x\n2,5,y\n", "Row 2 has more cells"),
        ("a,b\n1,2,5\n2,3,5\n", "Row 1 has more cells"),
        ('a,b\n1,"open\n2,x\n', "quote in row 1 is never closed"),
        ('[{"a": 1},]', "not valid JSON"),
        ('[{"a": 1}, 2]', "Row 2 is not an object"),
        ("[[1, 2], [3, 4]]", "`columns`"),
        *(
            (FORMATS[name](ROWS)[:-40], "damaged")
            for name in ["csv.gz", "parquet", "arrow", "xlsx"]
        ),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "not a table in a supported format"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 'a.csv', 'b.csv'"),
        (zipped({"mimetype": "x" * 60, "content.xml": "<text/>"}), "supported format"),
        (zipped({"a.zip": zipped({"a.csv": CLEAN})}), "supported format"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(TableError, match=cause):
        read(content)


@pytest.mark.parametrize("name", ["csv", "csv.gz", "jsonl"])
def test_blocks_change_nothing(name, monkeypatch):
    rows = [
        row | {"note": f"a\n{index % 3}", "code": "1"} for index, row in enumerate(customers(400))
    ]
    rows[300] |= {"age": 30.5, "code": "01"}
    rows[350] |= {"income": "?"}
    content = FORMATS[name](rows)
    expected = prepared(read(content))
    monkeypatch.setattr(text, "BLOCK_BYTES", 3_001)
    assert len(batches(content)) > 5
    assert_same(prepared(read(content)), expected)
    assert expected.preprocessor.matrix_levels[-1] == ["01", "1"]
    assert sum(batch.n_rows for batch in batches(content, skip_footer=100)) == 300


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1250", "Łódź Kraków Gdańsk Poznań Wrocław"),
        ("cp1250", "Győr Pécs Székesfehérvár Gödöllő"),
        ("cp1251", "Москва Казань Самара"),
        ("cp1252", "München Köln Düsseldorf Gießen"),
        ("cp1252", "Orléans Besançon Nîmes Genève"),
        ("cp1252", "Málaga Córdoba León Logroño Coruña"),
        ("cp1252", "Malmö Västerås Umeå Århus Tromsø"),
        ("cp1252", "£5 £7 £12"),
        ("cp1254", "İstanbul İzmir Muğla Eskişehir Diyarbakır"),  # noqa: RUF001
        ("cp874", "กรุงเทพมหานคร เชียงใหม่ ขอนแก่น"),
        ("big5", "臺北 高雄 臺中 新竹"),
        ("gbk", "北京 上海 广州 深圳"),
        ("shift_jis", "東京 大阪 名古屋 さいたま"),
    ],
)
def test_a_code_page_is_detected_and_reported(encoding, cities):
    cities = cities.split() * 5
    table = read(to_csv([{"city": city, "sales": 12.5} for city in cities]).encode(encoding))
    assert table.frame["city"].to_list() == cities
    assert "`encoding`" in table.reading.warnings[0]


def test_a_code_page_that_shows_only_far_into_the_file_needs_its_name():
    content = ("a,b\n" + "1,x\n" * 300_000 + "2,São Paulo\n").encode("cp1252")
    with pytest.raises(TableError, match="`encoding`"):
        read(content)
    assert read(content, encoding="cp1252").frame["b"][-1] == "São Paulo"


def test_names_that_are_patterns_or_numbers_are_plain_names():
    rows = [{"*": r["city"], "^a.*$": f"{r['age']} kg", "churn": r["churn"]} for r in ROWS]
    for write in FORMATS.values():
        assert prepared(read(write(rows))).preprocessor.matrix_names == ["*", "^a.*$"]
    assert read("0,1,label\n5.5,3,a\n1.5,2,b\n").names == ["0", "1", "label"]
    assert read("2021,2020,label\n" + "5.5,3,a\n1.5,2,b\n" * 10).names == ["2021", "2020", "label"]


def test_a_table_of_text_is_stored_in_less_than_its_file_took(tmp_path):
    content = "a,b\n" + "red,yes\ngreen,\nblue,no\n" * 5000
    table = read(content)
    table.save(tmp_path / "table")
    assert Table.load(tmp_path / "table").digest == table.digest
    assert (tmp_path / "table").stat().st_size < len(content)


def test_a_stored_table_is_the_same_table(tmp_path):
    table = read(CLEAN)
    table.save(tmp_path / "table")
    loaded = Table.load(tmp_path / "table")
    assert loaded.frame.equals(table.frame)
    assert loaded.digest == table.digest == read(FORMATS["csv.gz"](ROWS)).digest
    assert read("a\nxy\nz\n").digest != read("a\nx\nyz\n").digest
    assert read(CLEAN, date_order="day_first").digest != table.digest


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(list(FORMATS)), st.integers(0, 10**6), st.binary(max_size=4), st.integers(0, 9)
)
def test_a_damaged_file_is_read_or_refused_and_nothing_else(name, place, inserted, removed):
    content = SAME[name]
    place %= len(content)
    try:
        result = prepared(read(content[:place] + inserted + content[place + removed :]))
    except TableError as error:
        assert error.detail.endswith(".")
    else:
        assert result.n_rows >= 2


def test_a_file_that_ends_within_a_row_draws_a_warning():
    assert "fewer cells" in read(CLEAN + "31,120").reading.warnings[0]
    assert not read(CLEAN + "31,120,,,\n").reading.warnings
    assert not read(HEADER.replace("\n", ",\n") + BODY).reading.warnings


@pytest.mark.parametrize(
    ("content", "is_skipped"),
    [
        (CLEAN + ",,,,\n", True),
        (HEADER + "\r\n" + BODY, True),
        ('x\n1\n""\n2\n', True),
        (to_xlsx([*as_lists(ROWS)[:9], [], *as_lists(ROWS)[9:]]), True),
        (to_xlsx(as_lists(ROWS)), False),
        (CLEAN + "\n\n", False),
        ('x,y\n1,"a\nb"\n2,c\n', False),
    ],
    ids=["separators", "blank", "quoted", "sheet", "clean sheet", "at the end", "in a cell"],
)
def test_scoring_says_when_an_empty_row_gets_no_answer(content, is_skipped):
    warnings = batches(content)[0].reading.warnings
    assert any("Empty rows" in warning for warning in warnings) == is_skipped


def test_a_subtotal_is_dropped_and_a_level_of_that_name_is_kept():
    rows = "north,1\nsouth,2\n" * 5
    table = read(f"region,sales\n{rows}Total,15\n{rows}")
    assert (table.n_rows, "from row 11" in table.reading.warnings[0]) == (20, True)
    assert read(f"region,sales\n{rows}Total,15\n{rows}", totals="keep").n_rows == 21
    assert batches(f"region,sales\n{rows}Total,15\n{rows}", totals="drop")[0].n_rows == 20
    assert read(f"loss,sales\n{rows}Total,4\n{rows}").n_rows == 21
    assert read(f"customer,sales\n{rows}Total Gas,4\n{rows}").n_rows == 21
    assert not read(f"rating,sales\n{rows}Average,1\n{rows}").reading.warnings


def test_a_repeated_header_gets_no_answer():
    (batch,) = batches(",a,b\n0,1,x\n,a,b\n0,2,y\n")
    assert batch.frame["a"].to_list() == ["1", "2"]
    assert "repeat the column names" in batch.reading.warnings[0]


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("later", ['pipe 5"', 'pipe 5" long', '"Small box'])
@pytest.mark.parametrize("n_before", [1, 300])
def test_stray_quotes_do_not_join_rows(separator, later, n_before):
    items = [*["nail"] * n_before, '"Big box', "bolt", "nut", later, "screw"]
    content = "".join(f"{n}{separator}{item}{separator}a\n" for n, item in enumerate(items))
    content = separator.join("nxy") + "\n" + content
    assert read(content).frame["x"].to_list() == items
    assert batches(content)[0].frame["x"].to_list() == items


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("corner", ["", '""_'], ids=["write.table", "write.csv"])
def test_the_files_of_r_are_read(separator, corner):
    lines = [
        corner + '"size"_"note"_"risk"',
        '"7"_1.5_"say \\"hi\\", ok"_"LOW"',
        '"2"_NA_"pipe 5\\""_NA',
        '"9"_3_"NA"_"HIGH"',
    ]
    content = "\n".join(lines).replace("_", separator) + "\n"
    assert read(content).names == ["column_1", "size", "note", "risk"]
    assert read(content).frame.drop("column_1").rows() == [
        (1.5, 'say "hi", ok', "LOW"),
        (None, 'pipe 5"', None),
        (3.0, "NA", "HIGH"),
    ]
    assert batches(content)[0].frame["risk"].to_list() == ["LOW", None, "HIGH"]


def test_a_bare_na_among_quoted_labels_is_no_class():
    labels = ['"LOW"', '"HIGH"', "NA"] * 10
    content = '"x","churn"\n' + "".join(f"{n % 7},{label}\n" for n, label in enumerate(labels))
    assert prepared(read(content)).schema.classes == ["HIGH", "LOW"]


def test_stray_quotes_inside_quoted_cells_do_not_join_rows():
    content = 'name,y\n"TV 12" wide",5\n"radio",7\n"TV 14" wide",6\n'
    assert read(content).frame["y"].to_list() == [5, 7, 6]
