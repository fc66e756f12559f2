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
    as_json,
    as_lists,
    assert_same,
    batches,
    customers,
    prepared,
    read,
    to_csv,
    to_xlsx,
)

ROWS = customers()
CLEAN = to_csv(ROWS)
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
SUMS = [round(sum(row[name] for row in ROWS), 2) for name in ("age", "income")]


def respelled(name, spell, **dialect):
    return to_csv([row | {name: spell(row[name])} for row in ROWS], **dialect)


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    **{name: write(ROWS) for name, write in FORMATS.items()},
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
        ("who,who else,where,when,what\n" + CLEAN, "header_row", 2),
        (CLEAN + "Checked by,Ann,,,ok\nAll rights reserved\n", "skip_footer", 2),
    ],
    ids=["no header", "duplicate names", "units", "two headers", "notes"],
)
def test_a_doubtful_layout_names_the_field_that_settles_it(content, field, value):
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
def test_the_table_or_the_caller_settles_numbers_that_read_both_ways(content, options, expected):
    assert profile(read(content, **options)).columns[0].min == expected


def test_numbers_that_nothing_settles_need_a_decimal_mark():
    with pytest.raises(TableError, match="`decimal`"):
        prepared(read("x;churn\n1,234;yes\n2,500;no\n"))


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('a,b\nx,"ha ""ha"" ha"\ny,"1, 2"\n', [("x", 'ha "ha" ha'), ("y", "1, 2")]),
        ('a,b\r\nx,"one\r\ntwo"\r\ny,""\r\n', [("x", "one\r\ntwo"), ("y", "")]),
        ('a,b\nx,5" nail\ny,bolt\n', [("x", '5" nail'), ("y", "bolt")]),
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
        ('a,b\n1,"open\n2,x\n', "quote in row 1 is never closed"),
        ('[{"a": 1},]', "not valid JSON"),
        ('[{"a": 1}, 2]', "Row 2 is not an object"),
        ("[[1, 2], [3, 4]]", "`columns`"),
        *(
            (FORMATS[name](ROWS)[:-40], "damaged")
            for name in ["csv.gz", "parquet", "arrow", "xlsx"]
        ),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "not a table"),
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


def test_a_code_page_is_found_far_into_the_file():
    content = ("a,b\n" + "1,x\n" * 100_000 + "2,São Paulo\n3,Málaga\n").encode("cp1252")
    table = read(content)
    assert table.frame["b"][-2] == "São Paulo"
    assert "`encoding`" in table.reading.warnings[0]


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


def test_a_subtotal_among_the_rows_draws_a_warning():
    rows = "north,1\nsouth,2\n" * 5
    assert "from row 11" in read(f"region,sales\n{rows}Subtotal,15\n{rows}").reading.warnings[0]
    assert not read(f"rating,sales\n{rows}Average,1\n{rows}").reading.warnings


def test_stray_quotes_inside_quoted_cells_do_not_join_rows():
    content = 'name,y\n"TV 12" wide",5\n"radio",7\n"TV 14" wide",6\n'
    assert read(content).frame["y"].to_list() == [5, 7, 6]
