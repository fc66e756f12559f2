"""Parsing in pieces gives what one call to the standard library gives."""

import io
import json
import random

import pytest

from app.tables import Limits, json_stream
from app.tables.json_stream import InvalidJsonError, JsonArray, loads, read_document


@pytest.fixture(autouse=True)
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_BYTES", 16)


def random_value(dice, depth=0):
    def text():
        return "".join(dice.choices('\\\\""[]{},: aé\n', k=dice.choice([0, 1, 3, 30])))

    kind = dice.randrange(2 if depth == 0 else 7 if depth < 4 else 5) + 5 * (depth == 0)
    if kind < 5:
        return [None, True, dice.random(), dice.randrange(-(10**25), 10**25), text()][kind]
    items = [random_value(dice, depth + 1) for _ in range(dice.randrange(6))]
    return items if kind == 5 else {text(): item for item in items}


def parse(text, lazy_path=None):
    return read_document(io.BytesIO(text.encode()), Limits(), lazy_path)


def test_random_documents_and_their_damaged_copies():
    dice = random.Random(0)
    n_refused = 0
    for _ in range(300):
        value = random_value(dice)
        text = json.dumps(value, indent=dice.choice([None, 1, 20]), ensure_ascii=False)
        assert parse(text) == value
        at = dice.randrange(len(text))
        damaged = text[:at] + dice.choice(["", ",", "]", '"', ":", "}"]) + text[at + 1 :]
        try:
            expected = json.loads(damaged)
        except ValueError:
            n_refused += 1
            with pytest.raises(InvalidJsonError):
                parse(damaged)
        else:
            assert parse(damaged) == expected
    assert 50 < n_refused < 300


@pytest.mark.parametrize("text", ["[1,@]", "[@,1]", "[1,@,2]", '{"a":1,@}', "[1]@[2]", "@", "[@"])
def test_a_long_blank_hides_no_fault(text):
    with pytest.raises(InvalidJsonError):
        parse(text.replace("@", " " * 50))


def test_only_the_array_at_the_path_is_lazy():
    rows = [[at, str(at)] for at in range(50)]
    document = parse(json.dumps({"in": [{"data": rows}], "data": rows}), ("in", None, "data"))
    lazy = document["in"][0]["data"]
    assert document["data"] == rows and isinstance(lazy, JsonArray) and len(lazy) == 50
    assert [row for batch in lazy.batches() for row in batch] == rows
    assert max(map(len, lazy.batches())) <= 4


def test_long_whole_numbers_stay_exact():
    for number in (12345678901234567890123, -9999999999999999999, 2**64):
        assert loads(b"[%d]" % number) == [number]


@pytest.mark.parametrize("number", [-(2**63) - 1, 2**64 + 1, 10**18 + 1])
def test_a_long_whole_number_is_found_in_a_long_text(number):
    for rows in ([number, *[0.5] * 5000], [*[0.5] * 5000, number]):
        assert loads(json.dumps(rows).encode()) == rows
