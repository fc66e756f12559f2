"""Less usual spellings of dates and numbers are read rightly, or refused."""

import pytest

from app.tables import TableError
from tests.tables.test_cells import days, moment, trained, value


@pytest.mark.parametrize(
    "spelling",
    [
        "%d%b%Y:%H:%M:%S",
        "%d. %m. %Y %H:%M",
        "%Y. %m. %d. %H:%M",
        "%Y年%m月%d日 %H:%M",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
        "%Y-%m-%dT%H:%M+01:00[Europe/Paris]",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
    ],
)
def test_dates_as_programs_and_languages_write_them(spelling):
    roles = {"column_types": {"x": "date"}} if spelling == "%Y%m%d%H%M%S" else {}
    cells = days("2023-05-29 14:30", "2024-01-31", spelling)
    for schema in (trained(cells, **roles), trained(days("2023-01-01", "2024-01-01"))):
        assert moment(schema, cells[0]) == "2023-05-29 14:30:00"


def test_digits_for_a_date_are_never_taken_for_a_moment_of_1970():
    schema = trained(days("2023-01-01", "2024-01-01"))
    assert moment(schema, 202306) == "2023-06-01 00:00:00"
    assert moment(schema, 202305291430) == "2023-05-29 14:30:00"
    assert moment(schema, 86_400 * 365) == "1971-01-01 00:00:00"
    for cell in (29052023, "230529"):
        with pytest.raises(TableError, match="not a date"):
            value(schema, cell)


def test_a_bare_number_among_thousands_takes_the_scale_that_fits():
    cells = [f"{1.5 * at:g}K" for at in range(1, 40)]
    assert [value(trained(["0", *cells]), cell) for cell in ("30K", 30, 30_000)] == [30, 30, 30]
    with pytest.raises(TableError, match="'50' has no clear scale"):
        trained([*cells, "50"])


def test_a_comma_before_an_exponent_is_the_decimal_mark():
    cells = [f"{1000 * at:.3E}".replace(".", ",") for at in range(1, 90)]
    for schema in (trained(cells), trained([f"{1000 * at:,}.5" for at in range(90)])):
        assert [value(schema, cell) for cell in ("7,520E+04", "7.520E+04")] == [75_200] * 2
