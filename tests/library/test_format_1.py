"""Files of every kind of model that the first release wrote, against the answers that it gave."""

import json
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.errors import ModelFileError
from ensembles.explaining.explain import explain
from ensembles.methods import params
from ensembles.model import file
from ensembles.model.describe import Names, describe_round
from ensembles.model.pipeline import Pipeline
from tests.library.test_model_file import crafted_array, fuzz, refused_or_usable

FROZEN = zipfile.ZipFile(Path(__file__).with_name("format-1.zip"))
THEN = json.loads(FROZEN.read("answers.json"))
ROWS = np.array(THEN["rows"])


@cache
def content(name):
    return FROZEN.read(f"{name}.safetensors")


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_the_files_are_of_format_1_and_of_every_kind():
    documents = [json.loads(file.read_verified(content(name))[0]) for name in THEN["models"]]
    assert {document["format_version"] for document in documents} == {1}
    kinds = {"trees", "additive", "committee", "vote", "output_codes", "stack"}
    assert {document["model"]["kind"] for document in documents} == kinds


@pytest.mark.parametrize("name", THEN["models"])
def test_a_model_answers_as_it_did_and_again_once_saved_anew(name):
    then, (first, metadata) = THEN["models"][name], file.loads(content(name))
    assert metadata == {"columns": list("abcd")}
    for model in (first, file.loads(file.dumps(first))[0]):
        assert_same(list(model.staged(ROWS)), then["staged"])
        assert_same(model.predict(ROWS[:1]), then["staged"][-1][:1])
        names = Names(list("abcd"), [None] * 4, list("xyz")[: model.n_classes] or None)
        rounds = [describe_round(model, at, names, tree=True) for at in range(model.n_rounds)]
        assert rounds == then["rounds"]
        explanation = explain(model, ROWS[:3], reference=ROWS[-6:-2])
        for found, expected in zip(explanation[:3], then["explanation"], strict=False):
            assert_same(found, expected)
        assert list(explanation[3:]) == then["explanation"][3:]


@pytest.mark.parametrize("name", [name for name, then in THEN["models"].items() if then["y"]])
def test_row_weights_are_replayed_as_they_were(name):
    then, (model, _) = THEN["models"][name], file.loads(content(name))
    X, y = np.array(THEN["training_rows"]), np.array(then["y"])
    data = Data.of(X, y, model.n_classes, [False, False, True, True])
    method = params.build(task=data.task, **then["recipe"]).resolve(data)
    assert_same(method.row_weights(model, data, model.n_rounds, np.arange(20)), then["row_weights"])


def test_a_bare_model_is_not_taken_for_a_pipeline():
    with pytest.raises(ModelFileError, match="does not describe its columns"):
        Pipeline.from_bytes(content("tree"))


@fuzz(300)
@given(st.sampled_from(["tree", "oblique", "adaboost"]), st.randoms(use_true_random=True))
def test_crafted_arrays_do_no_harm_in_the_converter(name, random):
    refused_or_usable(crafted_array(content(name), random))
