"""Rows that are scanned give what parsed rows give: cells, values, warnings and errors."""

import io
import json
import random
from fractions import Fraction

import numpy as np
import pytest

from app.tables import Limits, ReadOptions, TableError, json_stream
from app.tables.json_stream import InvalidJsonError, loads, loads_with_coded_rows, read_document
from ensembles.columns.coded_rows import CodedRows
from ensembles.columns.feature import Feature
from ensembles.columns.json_scan import scan_rows
from ensembles.columns.schema import Schema

ODD_CELLS = r"""
0 -0 0.0 -0.0 0e0 1E+2 1e-7 1e100 1e101 1e-320 1.7976931348623157e308 0.1e-99 -12
9007199254740991 9007199254740993 9007199254740993.0 999999999999999999
12345678901234567890123 0.000000000000000000001234567890123456 null true false
"" "a" "a,]" "\"" "\\" "\u00e9" "é" "12" "\ud83d\ude00"
""".split()  # noqa: SIM905
FEATURES = [
    Feature(name="n", type="number", takes_booleans=True),
    Feature(name="a share", type="number", unit="%", magnitudes=(5, 95)),
    Feature(name="plan", type="category", levels=["a", "b", "3", "2.5", "true"]),
    Feature(name="day", type="date", years=(2020, 2025)),
    Feature(name="note", type="text"),
]
SCHEMA = Schema(target_feature=Feature(name="y", type="number"), classes=None, features=FEATURES)
GOOD_CELLS = [
    [1, 2.5, -0.0, None, "1,234", "NA", True, 10**20, 1e-200],
    [50, 0.5, "40%", None, 60.0],
    ["a", "B", "unseen", 3, 3.0, 2.5, 7, None, True, ""],
    ["2024-01-02", 20240102, 1_700_000_000, None],
    ["two words", "", None, 12, 12.0, 0.5],
]


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(json_stream, "MIN_SCANNED_BYTES", 0)
    monkeypatch.setattr(json_stream, "PIECE_BYTES", 2000)


def scanned(rows):
    return scan_rows(json.dumps(rows).encode(), 0, loads)[0]


def test_numbers_are_rounded_as_python_rounds_them():
    dice, texts = random.Random(0), []
    for _ in range(8000):
        number = dice.uniform(-1, 1) * 10.0 ** dice.choice([0, 3, dice.randint(-80, 80)])
        halfway = (Fraction(number) + Fraction(np.nextafter(number, 0))) / 2
        exponent = int(np.log10(abs(number))) - 17
        digits = round(halfway / Fraction(10) ** exponent) + dice.randint(-1, 1)
        texts += [repr(number), f"{number:.{dice.randint(1, 18)}e}", f"{digits}e{exponent}"]
        texts += [f"{number % 100:.{dice.randint(1, 17)}f}"]
    texts += [f"{2**52 + step}.5" for step in range(50)] + [f"{2**53 + 1}e0"]  # exact ties
    rows, _ = scan_rows(f"[[{'],['.join(texts)}]]".encode(), 0, loads)
    assert rows.column(0) == list(map(float, texts))
    assert len(rows.literals) < len(texts) / 20


def random_document(dice):
    width, space = dice.randint(1, 4), lambda: dice.choice(["", "", " ", "\n\t"])
    keys = dice.choice([None, ['"a"', '"b\\""', '"rows"', '""']])

    def row():
        cells = [space() + dice.choice(ODD_CELLS) + space() for _ in range(width)]
        if keys is None:
            return f"{space()}[{','.join(cells)}]"
        return "{" + ",".join(map(f"{space()}{{}}{space()}:{{}}".format, keys, cells)) + "}"

    rows = f'"rows"{space()}:{space()}[{",".join(row() for _ in range(9))}{space()}]'
    return dice.choice(['{"model":"m",%s}', '{%s, "model":"m"}']) % rows


def outcome(parse, text):
    """With the types of the cells, and the signs of zeros."""
    try:
        document = parse(text)
    except InvalidJsonError as error:
        return str(error)
    if type(document) is dict and type(document.get("rows")) is CodedRows:
        document["rows"] = list(document["rows"])
    return repr(document)


def test_random_documents_and_their_damaged_copies():
    dice = random.Random(0)
    for _ in range(150):
        text = random_document(dice).encode()
        assert type(loads_with_coded_rows(text)["rows"]) is CodedRows
        copies = [text, text[: dice.randrange(len(text))]]
        for at in dice.sample(range(len(text)), 20):
            byte = dice.choice([b"", *(bytes([one]) for one in b',:[]{}"\\0-+.e \0\xff')])
            copies.append(text[:at] + byte + text[at + dice.randint(0, 1) :])
        for copy in copies:
            assert outcome(loads_with_coded_rows, copy) == outcome(loads, copy)


@pytest.mark.parametrize(
    "template",
    [
        '{"x": {"rows": @}, "rows": [[2]]}',
        '{"rows": @, "rows": [[2]]}',
        '{"a\\"rows": @}',
        '[{"rows": @}]',
        '{"rows": @',
        '{"rows": @]}',
    ],
)
def test_only_the_documents_own_rows_are_scanned(template):
    text = template.replace("@", json.dumps([[1]] * 9)).encode()
    assert outcome(loads_with_coded_rows, text) == outcome(loads, text)


@pytest.mark.parametrize(
    "rows",
    [
        ["[1]"] * 9 + ["[1,2]"],
        ["[1,2]"] * 9 + ["[1]"],
        ['{"a":1}'] * 9 + ['{"a":1,"b":2}'],
        ['{"a":1,"b":2}'] * 9 + ['{"b":1,"a":2}'],
        ['{"a":1,"\\u0061":2}'] * 9,
        ["[[1]]"] * 9,
        ["[]"] * 9,
        ["{" + ",".join(f'"{at}":1' for at in range(9000)) + "}"] * 8,
        [f'["{at}"]' for at in range(9000)],
    ],
)
def test_other_shapes_are_left_to_the_parser(rows):
    assert scan_rows(f"[{','.join(rows)}]".encode(), 0, loads) is None


def test_a_large_array_is_scanned_a_piece_at_a_time():
    rows = [{"a": at / 7, "b": str(at % 3)} for at in range(500)]
    rows[250] = {"b": None}
    parts = list(read_document(io.BytesIO(json.dumps(rows).encode()), Limits(), ()).coded_batches())
    assert [row for part in parts for row in part] == rows
    assert {type(part) for part in parts} == {list, CodedRows}


def encoded(rows, columns, allow_missing, in_batches):
    try:
        if in_batches:
            encoder = SCHEMA.row_batch_encoder(columns, allow_missing, ReadOptions())
            parts, warnings = [encoder.encode(rows[:5]), encoder.encode(rows[5:])], encoder.finish()
        else:
            *parts, warnings = SCHEMA.encode_rows(rows, columns, allow_missing)
    except TableError as error:
        return str(error), vars(error)
    return [(part.tobytes(), repr(part.texts)) for part in parts], warnings


def test_values_warnings_and_errors_are_those_of_parsed_rows():
    dice, n_refused = random.Random(0), 0
    for _ in range(200):
        cells = {one.name: own for one, own in zip(FEATURES, GOOD_CELLS, strict=True)}
        names, is_as_trained = list(cells), dice.random() < 0.3
        if not is_as_trained:
            cells |= {"id": ["x", 1], "PLAN": cells["plan"], "a_share": cells["a share"]}
            names = dice.sample(list(cells), dice.randint(4, 8))
        rows = [[dice.choice(cells[name]) for name in names] for _ in range(12)]
        if dice.random() < 0.3:
            dice.choice(rows)[dice.randrange(len(names))] = dice.choice(["many", 10**400])
        columns = dice.choice([names, None])
        if dice.random() < 0.5:
            rows, columns = [dict(zip(names, row, strict=True)) for row in rows], None
        options = columns, dice.random() < 0.7, dice.random() < 0.5
        expected = encoded(rows, *options)
        assert encoded(scanned(rows), *options) == expected
        n_refused += isinstance(expected[0], str)
    assert 30 < n_refused < 150
