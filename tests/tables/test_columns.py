"""What columns mean: types, missing values, spellings, labels, roles, and what is left out."""

import json
import math
from datetime import UTC, datetime

import numpy as np
import pytest

from app.tables import TableError
from ensembles.columns.cells.date_reader import DateReader
from ensembles.columns.cells.number_reader import NumberReader
from tests.tables.helpers import prepared, read, table_of

N = 200
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N).tolist()
CHURN = RNG.choice(["yes", "no"], N).tolist()


def cycle(*cells):
    return [cells[index % len(cells)] for index in range(N)]


def with_column(cells, name="x", **roles):
    return prepared(table_of(**{name: cells}, noise=NOISE, churn=CHURN), **roles)


@pytest.mark.parametrize(
    ("text", "value"),
    {
        " 12 ": 12,
        "+1e3": 1000,
        "-.5": -0.5,
        "\u22123,5": -3.5,
        "0,123": 0.123,
        "1,234,567.5": 1234567.5,
        "1.234.567": 1234567,
        "1'234.5": 1234.5,
        "12,34,567": 1234567,
        "(12.50)": -12.5,
        "\uff11\uff12": 12,
        "1,2,3": math.inf,
        "1_000": math.inf,
        "12 kg": math.inf,
        "--1": math.inf,
    }.items(),
)
def test_number_spellings(text, value):
    assert NumberReader().read(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T13:05:00Z",
        "2024-01-31 14:05:00.000+01:00",
        "1/31/2024 1:05 PM",
        "31.1.2024 13:05",
        "Wed, 31 Jan 2024 13:05:00 GMT",
        "January 31st, 2024, 13:05",
        "1706706300",
        "45322.545139",
    ],
)
def test_date_spellings(text):
    assert DateReader().read(text) == datetime(2024, 1, 31, 13, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("marker", ["", " ", "?", "NA", "n/a", "NaN", "null", "#DIV/0!", None])
@pytest.mark.parametrize("cells", [(1.5, 2), ("red", "blue"), ("2024-01-31", "2023-05-06")])
def test_markers_are_missing(marker, cells):
    result = with_column(cycle(*cells, marker))
    np.testing.assert_array_equal(result.data.X, with_column(cycle(*cells, None)).data.X)
    assert np.isnan(result.data.X[2, 0])


@pytest.mark.parametrize("levels", [["APAC", "EU", "NA"], ["Brick", "None", "Stone"]])
def test_na_and_none_can_be_levels(levels):
    assert with_column(cycle(*levels, None)).schema.features[0].levels == levels
    assert prepared(table_of(x=NOISE, churn=cycle(*levels))).schema.classes == levels


def test_words_among_numbers_are_an_error_with_row_and_column():
    cells = [*NOISE[:7], "twelve", *NOISE[8:]]
    with pytest.raises(TableError, match="`column_types`") as caught:
        prepared(table_of(x=cells, churn=[None, *CHURN[1:]]))
    assert [(error.row, error.column) for error in caught.value.errors] == [(8, "x")]
    assert with_column(cells, ignore=["x"]).preprocessor.matrix_names == ["noise"]
    assert with_column(cells, column_types={"x": "category"}).schema.features[0].type == "category"


@pytest.mark.parametrize("bad", [math.inf, "inf", "3 lb", True, [1]])
def test_other_strays_among_numbers_are_errors(bad):
    with pytest.raises(TableError, match="'x'"):
        with_column([bad, *NOISE[1:]])


def test_a_category_of_numbers_and_words_is_said_to_be_one():
    result = with_column(cycle("2", "4", "more"))
    assert result.schema.features[0].levels == ["2", "4", "more"]
    assert "x was read as a category" in result.warnings[0]


def test_two_units_in_a_column_are_an_error_but_seats_are_a_category():
    with pytest.raises(TableError, match="has the unit 'lb', where the column has 'kg'"):
        with_column([f"{index} {'kg' if index % 5 else 'lb'}" for index in range(N)])
    seats = [f"{index % 30 + 1}{'ABCDE'[index // 40]}" for index in range(N)]
    assert with_column(seats).schema.features[0].type == "category"


def test_a_rare_spelling_joins_the_common_one_and_two_common_ones_stay_apart():
    result = with_column(["RED", " red\u00a0", *cycle("red", "hid", "hId")[2:]])
    assert result.schema.features[0].levels == ["hId", "hid", "red"]
    assert result.data.X[:2, 0].tolist() == [2, 2]
    joined, apart = result.warnings
    assert "'RED'" in joined
    assert "'hId'" in apart


@pytest.mark.parametrize("cells", [(45_322, 45_000), (20240131, 20230315)])
def test_numbers_that_may_be_dates_draw_a_warning_until_declared(cells):
    assert "stand for dates" in with_column(cycle(*cells), "date").warnings[0]
    declared = with_column(cycle(*cells), "date", column_types={"date": "date"})
    spelled = with_column(cycle("2024-01-31", "2023-03-15"), "date")
    np.testing.assert_array_equal(declared.data.X, spelled.data.X)
    assert declared.warnings == []


def test_a_date_gives_the_parts_that_vary():
    result = with_column(cycle("2024-02-29 18:30", "2023-12-31 06:00"))
    assert result.preprocessor.matrix_names[:5] == [
        "x.year",
        "x.month",
        "x.day",
        "x.weekday",
        "x.hour",
    ]
    assert result.preprocessor.column_groups.tolist() == [0, 0, 0, 0, 0, 1]
    assert result.data.X[0, :5] == pytest.approx([2024.16, 2, 29, 4, 18.5], abs=0.01)
    assert "x.hour" not in with_column(cycle("2024-02-29", "2023-12-31")).preprocessor.matrix_names


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", [f"C-{index}" for index in range(N)]),
        ("x", list(range(1, N + 1))),
        ("customer_id", RNG.choice(10**9, N, replace=False).tolist()),
        ("x", cycle(7)),
        ("x", cycle(None)),
    ],
    ids=["id", "row number", "number id", "constant", "empty"],
)
def test_useless_columns_are_left_out_unless_declared_or_last(name, cells):
    result = with_column(cells, name)
    assert result.preprocessor.matrix_names == ["noise"]
    assert result.warnings[0].startswith(f"{name} was left out")
    assert (
        name in with_column(cells, name, column_types={name: "category"}).preprocessor.matrix_names
    )
    alone = table_of(**{name: cells}, churn=CHURN)
    if isinstance(cells[0], str):  # As levels, the text would stand in the model's file.
        with pytest.raises(TableError, match=r"No column is left.*`column_types`"):
            prepared(alone)
    else:
        assert prepared(alone).preprocessor.matrix_names == [name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("AMOUNT_PAID", RNG.choice(10**6, N, replace=False).tolist()),
        ("x", list(range(1_700_000_000, 1_700_000_000 + N))),
        ("rank", RNG.permutation(N).tolist()),
        ("x", ["007", *map(str, NOISE[1:])]),
        ("year", list(range(1800, 1800 + N))),
        ("x", [f"2024-01-01 {index // 60:02}:{index % 60:02}:00" for index in range(N)]),
        ("x", [f"{value:.6f}".replace(".", ",") for value in NOISE]),
        ("x", cycle(1, None)),
    ],
)
def test_measurements_that_never_repeat_are_no_ids(name, cells):
    assert [feature.name for feature in with_column(cells, name).schema.features] == [name, "noise"]


def test_a_thousand_levels_are_no_id():
    shops = [f"shop {index % 1000}" for index in range(1500)]
    result = prepared(table_of(shop_id=shops, x=[1, 2, 3] * 500, churn=["yes", "no"] * 750))
    assert len(result.schema.features[0].levels) == 1000


def test_columns_that_give_the_target_away_draw_a_warning():
    assert with_column(RNG.normal(size=N).tolist()).warnings == []
    for leak in (
        [f"said {label}" for label in CHURN],
        [(y == "no") + x / 99 for x, y in zip(NOISE, CHURN, strict=True)],
    ):
        assert "x gives the target away" in with_column(leak).warnings[0]
    other = RNG.normal(size=N)
    table = table_of(a=NOISE, b=other.tolist(), c=cycle(1, 2), sum=(other + NOISE).tolist())
    assert "'a', 'b' add up to the target" in prepared(table, "sum").warnings[0]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([10, -1, 2], [-1, 2, 10]),
        ([1.0, 0.0], [0.0, 1.0]),
        ([True, False], [False, True]),
        (["1", "01", "2"], ["01", "1", "2"]),
        (["1", "0"], ["0", "1"]),
        (["1.0", "2.5"], ["1.0", "2.5"]),
        (list(range(20)), list(range(20))),
        (list(range(21)), None),
        ([0.5, 1.5], None),
        (list(map(str, NOISE)), None),
    ],
)
def test_the_task_is_inferred_and_labels_keep_their_type(labels, classes):
    result = prepared(table_of(x=NOISE, churn=cycle(*labels)))
    assert json.dumps(result.schema.classes) == json.dumps(classes)
    if classes:
        assert [classes[int(index)] for index in result.data.y] == cycle(*labels)


@pytest.mark.parametrize(
    "classes", [[-1, 1], [0.0, 1.0], [False, True], ["+1", "-1"], ["01", "1"], ["False", "True"]]
)
def test_labels_in_a_csv_file_keep_their_spelling(classes):
    texts = [label if isinstance(label, str) else json.dumps(label) for label in classes]
    content = "x,churn\n" + "".join(f"{x},{y}\n" for x, y in zip(NOISE, cycle(*texts), strict=True))
    assert json.dumps(prepared(read(content)).schema.classes) == json.dumps(classes)


def test_whole_numbers_that_do_not_repeat_are_regression_unless_told():
    table = table_of(x=[1.5, 2.5, 3.5, 0.5], churn=[1, 2, 3, 3])
    assert prepared(table).schema.task == "regression"
    assert prepared(table, task="classification").schema.classes == [1, 2, 3]


def test_rows_without_a_target_or_weight_shape_nothing():
    table = table_of(x=list("abcab"), w=[1, 1, 0, 2, 1], churn=["y", "n", "gone", "y", "?"])
    result = prepared(table, weight="w")
    assert result.positions.tolist() == [0, 1, 3]
    assert result.data.weight.tolist() == [1, 1, 2]
    assert (result.schema.classes, result.preprocessor.matrix_levels) == (["n", "y"], [["a", "b"]])
    assert "Dropped 1 row with no value for churn." in result.warnings


def test_a_group_is_no_feature_and_a_time_is_one_if_it_is_a_date():
    table = table_of(
        x=[1, 2, 1, 2],
        who=["ann", "ann ", None, None],
        when=["1970-01-02", "1970-01-01", "1970-01-03", "1970-01-03"],
        churn=list("ynyn"),
    )
    result = prepared(table, group="WHO", time="when")
    assert result.preprocessor.matrix_names == ["x", "when.year", "when.weekday"]
    assert "x" not in prepared(table, time="x").preprocessor.matrix_names
    assert prepared(table, time="when", ignore=["who", "when"]).preprocessor.matrix_names == ["x"]
    assert result.data.group[0] == result.data.group[1]
    assert len(set(result.data.group)) == 3
    assert (result.data.time / 86_400).tolist() == [1, 0, 2, 2]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"target": "chrun"}, "nearest: 'churn'"),
        ({"ignore": ["nothing"]}, "`ignore` names"),
        ({"ignore": ["churn"]}, "is the `target`"),
        ({"ignore": ["x", "noise"]}, "No column is left"),
        ({"weight": "noise"}, "`weight` needs a number of 0 or more"),
        ({"time": "x"}, "`time` needs a date or a number"),
        ({"task": "regression"}, "not a finite number"),
        ({"target": "x"}, "only one class"),
    ],
)
def test_impossible_roles_are_refused(roles, message):
    with pytest.raises(TableError, match=message):
        with_column(cycle("same"), **roles)


@pytest.mark.parametrize("labels", [(1, True), (0, False, 2)])
def test_a_boolean_and_the_number_that_python_takes_it_for_are_two_classes(labels):
    classes = prepared(table_of(x=NOISE, y=cycle(*labels)), "y").schema.classes
    assert sorted(classes) == sorted(map(json.dumps, labels))


def test_copied_rows_draw_a_warning_unless_they_are_grouped_or_repeat_by_chance():
    x, z = np.tile(RNG.normal(size=(2, N // 2)), 2).tolist()
    copies = table_of(x=x, z=z, y=CHURN[: N // 2] * 2)
    assert "50% of the rows are copies" in prepared(copies, "y").warnings[0]
    assert not prepared(copies, "y", group="z", column_types={"z": "number"}).warnings
    x, z = RNG.integers([[30], [2]], size=(2, N)).tolist()
    assert not prepared(table_of(x=x, z=z, y=CHURN), "y").warnings


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["fraud", "ok", "ok"], "fraud"),
        (["stay", "left", "left"], "stay"),
        ([1, 1, 0], 1),
        ([True, True, False], True),
        (["Yes", "Yes", "No"], "Yes"),
        (["a", "b", "c"], None),
    ],
)
def test_the_positive_class_is_the_yes_of_a_pair_or_else_the_rarer(labels, positive):
    assert prepared(table_of(x=NOISE, churn=cycle(*labels))).schema.positive_class == positive


def test_the_positive_class_can_be_named_and_is_the_second_in_a_schema_without_it():
    table = table_of(x=NOISE, churn=cycle(0, 1))
    schema = prepared(table, positive_class="0").schema
    assert (schema.positive_class, schema.positive_index) == (0, 0)
    assert type(schema)(**schema.model_dump(exclude={"positive_class"})).positive_index == 1
    with pytest.raises(TableError, match="`positive_class` '7' is not a class"):
        prepared(table, positive_class=7)


@pytest.mark.parametrize("mean", [0.2, 0.6, 1, 2, 4])
def test_counts_need_a_task(mean):
    counts = np.random.default_rng(0).poisson(mean, 2000).tolist()
    table = table_of(x=NOISE * 10, churn=counts)
    with pytest.raises(TableError, match="set `task`"):
        prepared(table)
    assert prepared(table, task="regression").schema.classes is None
    assert prepared(table, task="classification").schema.classes == sorted(set(counts))


@pytest.mark.parametrize("sizes", [(70, 66, 64), (190, 10), (90, 10, 100), (59, 93, 48)])
def test_numbered_classes_need_no_task(sizes):
    labels = np.repeat(range(len(sizes)), sizes).tolist()
    assert prepared(table_of(x=NOISE, churn=labels)).schema.task == "classification"


@pytest.mark.parametrize(
    "notes",
    [
        [f"secret {index} is in the note" for index in range(N)],
        [f"secret number {index // 2}" for index in range(N)],
        [f"secret {index // 3} is in the note" for index in range(N)],
        [f"secret {index} is in the note" if index % 3 == 0 else "ok" for index in range(N)],
        [f"secret {index} is in the note" if index < 3 else "ab"[index % 2] for index in range(N)],
        [f"secret{index // 2}请尽快给我回电话谈一谈账单的问题" for index in range(N)],
    ],
)
def test_free_text_is_not_stored(notes):
    result = with_column(notes)
    assert "secret" not in result.schema.model_dump_json() + str(result.warnings)
    assert result.schema.features[0].type == "text" or "free text" in result.warnings[0]


def test_many_rare_labels_that_share_words_are_text():
    ranks, jobs = (
        ["Senior", "Junior", "Chief", "Acting"],
        [f"clerk{c}" for c in "abcdefghijklmnopqrstuvwxy"],
    )
    titles = [f"{rank} {job}" for rank in ranks for job in jobs]
    assert with_column(cycle(*titles)).schema.features[0].type == "text"
    assert (
        with_column(cycle(*map("shop {}".format, range(100)))).schema.features[0].type == "category"
    )
    assert (
        with_column(cycle("a b", "c"), column_types={"x": "text"}).schema.features[0].type == "text"
    )


def test_long_answers_that_many_rows_share_are_levels():
    answers = ["I agree with this very much", "I do not agree with this"]
    assert with_column(cycle(*answers)).schema.features[0].levels == answers


def test_an_empty_target_is_refused():
    with pytest.raises(TableError, match="at least 2 rows"):
        prepared(table_of(x=NOISE, churn=cycle(None)))
