"""What a sheet shows is what is read."""

import io
import struct
from datetime import time, timedelta

import pandas as pd
import pytest
import xlsxwriter
import xlwt
from PIL import Image

from app.tables import TableError
from ensembles.columns.series import as_text
from tests.tables.helpers import read, to_ods, zipped


def sheet_with(decorate, rows=(("a", "b"), (1, "x"), (2, "y"))):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        decorate(sheet, workbook.add_format)
    return content.getvalue()


def add_picture(sheet, style):
    Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "png")
    sheet.insert_image("D1", "Picture1.png", {"image_data": picture, "description": "Picture1"})


@pytest.mark.parametrize(
    "decorate",
    [
        lambda sheet, style: sheet.write_blank("XFD1048576", None, style({"bold": True})),
        lambda sheet, style: sheet.set_row(1_048_575, 30),
        add_picture,
    ],
    ids=["styled blank", "row height", "picture"],
)
def test_formatting_outside_the_table_changes_nothing(decorate):
    assert read(sheet_with(decorate)).frame.rows() == [(1, "x"), (2, "y")]


def test_a_merged_cell_fills_its_range():
    frame = pd.DataFrame({"a": list("ppppqq"), "b": list("rrssrr"), "c": range(6), "x": 1.5})
    content = io.BytesIO()
    frame.set_index(["a", "b", "c"]).to_excel(content, engine="xlsxwriter")
    assert read(content.getvalue()).frame.rows() == list(frame.itertuples(index=False))

    def decorate(sheet, style):
        sheet.merge_range("A1:C1", "Title")
        sheet.merge_range("B3:C4", 7)

    table = read(sheet_with(decorate, [(), ("a", "b", "c"), (1,), (2,), (3, 4, 5)]))
    assert (table.names, table.frame.rows()) == (list("abc"), [(1, 7, 7), (2, 7, 7), (3, 4, 5)])


def test_ods_has_merged_cells_and_percentages_too():
    merged = {"office:value-type": "float", "office:value": 5, "table:number-rows-spanned": 2}
    share = {"office:value-type": "percentage", "office:value": 0.9}
    content = to_ods([["a", "b"], [merged, share], [None, share]])
    assert read(content).frame.rows() == [(5, "90%"), (5, "90%")]


def test_xls_has_percentages_too():
    workbook, content = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Sheet1")
    for column, number_format in enumerate(["0%", "0.0%", '0.0"%"', "0.00"], 1):
        sheet.write(0, column, f"x{column}")
        sheet.write(1, column, 0.9, xlwt.easyxf(num_format_str=number_format))
    workbook.save(content)
    assert read(content.getvalue()).frame.rows() == [("90%", "90%", 0.9, 0.9)]


@pytest.mark.parametrize(
    ("number_format", "values", "cells"),
    [
        (9, [0.9, 0.07], ["90%", "7%"]),
        ("0.0%;[Red]-0.0%", [0.12345, -0.005], ["12.3450%", "-0.5%"]),
        ('0"%"', [90, 7], [90, 7]),
        ("hh:mm", [0.5, 0.25], [as_text(time(12)), as_text(time(6))]),
        ("[h]:mm", [1.5, 0.25], [as_text(timedelta(hours=hours)) for hours in (36, 6)]),
    ],
)
def test_a_number_format_keeps_its_meaning(number_format, values, cells):
    def decorate(sheet, style):
        sheet.write_column("B2", values, style({"num_format": number_format}))

    assert read(sheet_with(decorate)).frame.rows() == list(zip([1, 2], cells, strict=True))


def test_a_long_sheet_has_one_type_for_each_column():
    rows = [("a", "b"), *[(1.234, True)] * 15_000, ("none", None)]
    frame = read(sheet_with(lambda *_: None, rows)).frame
    assert frame[[0, -1]].rows() == [("1.2340", True), ("none", None)]


def test_a_sheet_is_chosen_by_name():
    content = sheet_with(lambda *_: None)
    assert read(content, sheet="sheet1").reading.sheet == "Sheet1"
    with pytest.raises(TableError, match="one of 'Sheet1'"):
        read(content, sheet="Sales")


def test_xlsb_is_read():
    def record(kind, body=b""):
        number = bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])
        return number + bytes([len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheets = record(0x9C, bytes(8) + text("rId1") + text("Sheet1"))
    cells = [record(6, bytes(8) + text("a")), record(5, bytes(8) + struct.pack("<d", 1.5))]
    rows = b"".join(record(0, struct.pack("<I13x", n)) + cell for n, cell in enumerate(cells))
    link = '<Relationships><Relationship Id="rId1" Target="{}" Type="{}"/></Relationships>'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    parts = {
        "_rels/.rels": link.format("xl/workbook.bin", kinds + "officeDocument"),
        "xl/workbook.bin": sheets + record(0x90) + record(0x84),
        "xl/_rels/workbook.bin.rels": link.format("worksheets/sheet1.bin", kinds + "worksheet"),
        "xl/worksheets/sheet1.bin": record(0x94, bytes(16))
        + record(0x91)
        + rows
        + record(0x92)
        + record(0x82),
    }
    table = read(zipped(parts))
    assert (table.reading.format, table.names, table.frame.rows()) == ("xlsb", ["a"], [(1.5,)])
