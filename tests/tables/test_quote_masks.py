"""The bit masks of a CSV block's quotes say what a scan of its bytes says."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.settings import Settings
from app.tables import ReadOptions, read_file
from app.tables.formats.quote_masks import QuoteMasks

CELLS = ["a", "", "x" * 61, '""', '"b"', '"b, ""c"""', '"two\nlines"', f'"{"y" * 130}\n"', '"a, "']
FAULTY_CELLS = [' "b"', '  "b"', '12"', '"', '"a"b', 'a "b"']
ENDS = st.sampled_from([",", "\n", "\r\n"])


def scanned(text):
    is_inside, are_paired, after_space, line_feeds = False, True, False, []
    text = text if text.endswith("\n") else text + "\n"
    for at, character in enumerate(text):
        if character == '"' and is_inside:
            are_paired &= text[at + 1] in '",\r\n'
        elif character == '"':
            are_paired &= text[at - 1] in '",\r\n '
            after_space |= text[:at].endswith(" ")
        elif character == "\n" and is_inside:
            line_feeds.append(at)
        is_inside ^= character == '"'
    return are_paired and not is_inside, after_space, line_feeds


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(CELLS), ENDS).map("".join), max_size=12),
    st.sampled_from(CELLS + FAULTY_CELLS),
    st.integers(0, 12),
)
def test_the_masks_agree_with_a_scan(cells, other, place):
    text = "".join([*cells[:place], other, "," * (place < len(cells)), *cells[place:]])
    masks = QuoteMasks.of(text.encode(), ",")
    found = masks.are_paired(), masks.open_after_a_space(), masks.quoted_line_feeds().tolist()
    assert found == scanned(text)


def test_a_quote_is_found_past_the_first_window():
    rows = b'"a","b, c"\n' * 20_000
    assert QuoteMasks.of(rows, ",").are_paired()
    assert not QuoteMasks.of(rows + b'1,12" by 3"\n', ",").are_paired()


@pytest.mark.parametrize("line", ['"b", "b"', '"b",  "b"', ' "b","b"'])
def test_spaces_before_a_quoted_cell_do_not_keep_its_quotes(line, tmp_path):
    (path := tmp_path / "padded.csv").write_text(f'x,y\n"a, ","a, "\n{line}\n')
    table = read_file(path, path.name, ReadOptions(), Settings())
    assert [cells.to_list() for cells in table.cells.values()] == [["a, ", "b"]] * 2
