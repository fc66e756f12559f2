"""A pipeline's transforms, and its file."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensembles import DecisionTreeRegressor
from ensembles.columns.feature import Feature
from ensembles.columns.schema import Schema
from ensembles.data import Data
from ensembles.errors import ModelFileError
from ensembles.evaluation.training import train
from ensembles.explaining.explain import explain
from ensembles.model import file
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.pipeline import Calibration, Pipeline, Provenance
from ensembles.transforms.derived_numbers import DerivedNumbers, Formula
from ensembles.transforms.preprocessor import Preprocessor
from tests.library.test_model_file import fuzz, json_values, places

SCHEMA = Schema(
    target_feature=Feature(name="late", type="category"),
    classes=["no", "yes"],
    features=[
        Feature(name="price", type="number"),
        Feature(name="day", type="date"),
        Feature(name="plan", type="category", levels=["a", "b"]),
        Feature(name="seats", type="number"),
    ],
)
ROWS = [
    {"price": at % 7, "day": f"2024-03-{1 + at % 28:02}", "plan": "ab"[at % 2], "seats": at % 5}
    for at in range(80)
]


@pytest.fixture(scope="module")
def pipeline():
    dates = Preprocessor.fit(SCHEMA, SCHEMA.encode_rows(ROWS)[0]).transforms
    fitted = Preprocessor(SCHEMA, dates, (DerivedNumbers((Formula(0, "*", 5),)),))
    X, _ = fitted.encode_rows(ROWS)
    data = Data.of(X, X[:, -1] > 5, 2, fitted.categorical)
    model = train("gradient_boosting", {"n_estimators": 3}, data, validation=0).model
    calibration = Calibration(ProbabilityMap(2.0, 1e-3, 1e-6, np.array([0.0, 0.5])))
    return Pipeline(fitted, model, calibration, 0.3, Provenance("ab12", {"a": 1}), {"name": "x"})


def test_a_date_is_replaced_in_its_place_and_new_columns_come_last(pipeline):
    fitted = pipeline.preprocessor
    dates = ["day.year", "day.day", "day.weekday"]
    assert fitted.matrix_names == ["price", *dates, "plan", "seats", "(price * seats)"]
    assert fitted.categorical.nonzero()[0].tolist() == [4]
    assert fitted.columns_of(1).tolist() == [1, 2, 3]
    X, _ = fitted.encode_rows([ROWS[3], ROWS[3] | {"day": None}])
    np.testing.assert_allclose(X[0], [3, 2024.17, 4, 1, 1, 3, 9], atol=0.01)
    assert np.isnan(X[1]).nonzero()[0].tolist() == [1, 2, 3]


def test_the_credit_of_a_column_goes_to_the_features_that_it_came_from(pipeline):
    fitted = pipeline.preprocessor
    X, _ = fitted.encode_rows(ROWS[:5])
    found = explain(pipeline.model, X, features=fitted.column_groups)
    credit = fitted.by_feature(found.contributions)
    assert np.abs(found.contributions[..., 4]).min() > 0.01
    np.testing.assert_allclose(credit[..., 0], found.contributions[..., 4] / 2, atol=1e-9)
    np.testing.assert_allclose(found.base_values + credit.sum(axis=2), found.scores)


def test_a_pipeline_comes_back_whole(pipeline):
    content = bytes(pipeline.pack())
    copy = Pipeline.from_bytes(content)
    X, _ = copy.preprocessor.encode_rows(ROWS)
    np.testing.assert_array_equal(X, pipeline.preprocessor.encode_rows(ROWS)[0])
    np.testing.assert_array_equal(copy.predict(X), pipeline.predict(X))
    assert not np.allclose(copy.predict(X), copy.model.predict(X))
    assert (copy.threshold, copy.provenance, copy.metadata) == (
        0.3,
        ("ab12", {"a": 1}),
        {"name": "x"},
    )
    assert bytes(copy.pack()) == content


@fuzz(400)
@given(st.randoms(use_true_random=True), json_values)
def test_crafted_sections_under_a_valid_checksum_do_no_harm(pipeline, random, value):
    text, tensors = file.read_verified(bytes(pipeline.pack()))
    document = json.loads(text)
    container, key = random.choice(list(places(document["sections"])))
    if random.random() < 0.2:
        del container[key]
    else:
        container[key] = value
    try:
        crafted = Pipeline.from_bytes(bytes(file.PackedFile(json.dumps(document), tensors)))
    except ModelFileError:
        return
    blank = [None] * len(crafted.schema.features)
    assert crafted.predict(crafted.preprocessor.encode_rows([blank])[0]).shape == (1, 2)


@pytest.mark.parametrize(
    "fitted, sent",
    [
        ([b"north", "süd".encode()], ["north", "süd"]),
        (pd.to_datetime(["2024-01-01", "2024-04-01"]), ["2024-01-01", pd.Timestamp("2024-04-01")]),
    ],
)
def test_levels_of_bytes_or_dates_are_known_as_text(fitted, sent):
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"x": pd.Categorical(fitted)}), [1.0, 2.0])
    assert tree.predict([{"x": cell} for cell in sent]).tolist() == [1, 2]
