"""A small table of every kind of column, and ways to write it in every format."""

import csv
import gzip
import io
import json
import zipfile
from datetime import date, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from xml.sax.saxutils import quoteattr

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import xlsxwriter
import xlwt

from app.tables import Limits, ReadOptions, Roles, from_rows, prepare, read_batches, read_file

LIMITS = Limits()


def customers(n_rows=60):
    rng = np.random.default_rng(0)
    return [
        {
            "age": int(rng.integers(18, 60)),
            "income": round(float(rng.uniform(500, 9000)), 2),
            "city": str(rng.choice(["Zürich", "São Paulo", "Genève, GE"])),
            "joined": date(2023, 1, 1) + timedelta(int(rng.integers(700))),
            "churn": str(rng.choice(["yes", "no"])),
        }
        for _ in range(n_rows)
    ]


def to_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerows([list(rows[0]), *(row.values() for row in rows)])
    return text.getvalue()


def to_xlsx(*sheets):
    """Each sheet is a list of lists."""
    content = io.BytesIO()
    options = {"default_date_format": "yyyy-mm-dd", "strings_to_formulas": False}
    with xlsxwriter.Workbook(content, options | {"in_memory": True}) as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def to_xls(rows):
    workbook, content = xlwt.Workbook(), io.BytesIO()
    sheet, day = workbook.add_sheet("Sheet1"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell, *([day] if isinstance(cell, date) else []))
    workbook.save(content)
    return content.getvalue()


def to_ods(rows):
    """`rows` are lists of cells, or a row's XML. A cell is a value, or its attributes in a dict."""

    def cell_of(value):
        if isinstance(value, date):
            value = {"office:value-type": "date", "office:date-value": value}
        elif isinstance(value, str):
            value = {"office:value-type": "string", "office:string-value": value}
        elif not isinstance(value, dict):
            value = {} if value is None else {"office:value-type": "float", "office:value": value}
        attributes = " ".join(f"{name}={quoteattr(str(text))}" for name, text in value.items())
        return f"<table:table-cell {attributes}/>"

    body = "".join(
        row
        if isinstance(row, str)
        else f"<table:table-row>{''.join(map(cell_of, row))}</table:table-row>"
        for row in rows
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": "<office:document-content><office:body><office:spreadsheet><table:table "
            f'table:name="Sheet1">{body}</table:table></office:spreadsheet></office:body>'
            "</office:document-content>",
        }
    )


def written(table, write=pq.write_table, **options):
    content = io.BytesIO()
    write(table, content, **options)
    return content.getvalue()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def as_lists(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def as_json(rows):
    return json.loads(json.dumps(rows, default=str))


def _written_by(method):
    def write(rows):
        content = io.BytesIO()
        getattr(pl.DataFrame(rows, infer_schema_length=None), method)(content)
        return content.getvalue()

    return write


FORMATS = {
    "csv": lambda rows: to_csv(rows).encode(),
    "tsv": lambda rows: to_csv(rows, delimiter="\t").encode(),
    "csv.gz": lambda rows: gzip.compress(to_csv(rows).encode()),
    "json": lambda rows: json.dumps(as_json(rows), indent=1).encode(),
    "jsonl": lambda rows: "\n".join(map(json.dumps, as_json(rows))).encode(),
    "parquet": _written_by("write_parquet"),
    "arrow": _written_by("write_ipc"),
    "arrows": _written_by("write_ipc_stream"),
    "xlsx": lambda rows: to_xlsx(as_lists(rows)),
}
# Formats that share their reader with one above.
MORE_FORMATS = {
    "xls": lambda rows: to_xls(as_lists(rows)),
    "ods": lambda rows: to_ods(as_lists(rows)),
    "csv.zip": lambda rows: zipped(
        {"README.txt": "Notes", "__MACOSX/._a.csv": "", "a.csv": to_csv(rows)}
    ),
    "xlsx.zip": lambda rows: zipped({"a.xlsx": FORMATS["xlsx"](rows)}),
    "parquet.gz": lambda rows: gzip.compress(FORMATS["parquet"](rows)),
}


def _from_file(reader, content, limits, options):
    with NamedTemporaryFile() as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        return reader(Path(file.name), "table", ReadOptions(**options), limits)


def read(content, limits=LIMITS, **options):
    return _from_file(read_file, content, limits, options)


def batches(content, limits=LIMITS, **options):
    return _from_file(lambda *args: list(read_batches(*args)), content, limits, options)


def table_of(**columns):
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return from_rows(rows, list(columns), ReadOptions(), LIMITS)


def prepared(table, target="churn", **roles):
    return prepare(table, Roles(target=target, **roles), LIMITS)


def assert_same(left, right):
    np.testing.assert_array_equal(left.data.X, right.data.X)
    np.testing.assert_array_equal(left.data.y, right.data.y)
    assert left.schema.classes == right.schema.classes
    assert left.preprocessor.matrix_levels == right.preprocessor.matrix_levels
