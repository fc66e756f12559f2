import json
import pickle
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.errors import ModelFileError
from ensembles.methods import params
from ensembles.model import file
from ensembles.model.describe import Names, describe_round
from ensembles.run import Run

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.normal(size=(90, 3)), np.arange(90) % 70]
X[::9, 1] = np.nan
Y = np.digitize(X[:, 0] + X[:, 3] % 2, [0, 1])
METADATA = {"target": "größe", "classes": ["01", 1, True, 10**30]}


def member(algorithm, **given):
    return {"algorithm": algorithm, "params": given}


RECIPES = [
    (3, member("random_forest", n_estimators=2)),
    (0, member("random_forest", n_estimators=2, splitter="combinations")),
    (3, member("gradient_boosting", n_estimators=2, min_samples_leaf=2)),
    (0, member("adaboost", n_estimators=3)),
    (3, member("adaboost", n_estimators=2, estimator=member("linear"))),
    (3, member("naive_bayes")),
    (3, member("mlp", n_estimators=2, n_steps=2, width=3, embedding_size=1)),
    (3, member("output_codes", estimator=member("adaboost", n_estimators=2))),
    (3, member("voting", estimators=[member("tree"), member("linear")])),
    (0, member("stacking", estimators=[member("tree"), member("linear")], cv=2)),
]
recipes = st.integers(0, len(RECIPES) - 1)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 6) | st.integers() | st.floats()
    | st.text(max_size=3)
    | st.sampled_from([*file.KINDS, "identity", "log", "softmax", "logit", "median", "hamming"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)  # fmt: skip


def fuzz(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def train(index, run):
    n_classes, recipe = RECIPES[index]
    data = Data.of(X, Y, n_classes, [False, False, False, True])
    return params.build(task=data.task, **recipe).resolve(data).train(data, run)


@cache
def trained(index):
    return train(index, Run())


@cache
def content(index):
    return file.dumps(trained(index), METADATA)


def refused_or_usable(crafted):
    try:
        model, _ = file.loads(crafted)
    except ModelFileError:
        return
    rows = np.resize(np.r_[X, -X, 1e300 * X], (270, model.n_features))
    names = Names(["x"] * model.n_features, [range(70)] * model.n_features, range(model.n_classes))
    with np.errstate(all="ignore"):
        for answer in model.predict(rows), model.predict(rows, 1), model.predict_member(rows, 0):
            assert answer.shape == (270, model.n_outputs)
        assert model.predict(rows[:1]).shape == (1, model.n_outputs)
        for index in range(model.n_rounds):
            describe_round(model, index, names, tree=True)


def crafted_array(content, random):
    """The file with one array changed, under a valid checksum."""
    text, tensors = file.read_verified(content)
    name = random.choice([name for name in sorted(tensors) if "/arrays/" in name])
    array = tensors[name].copy()
    if array.size and random.random() < 0.7:
        cells = array.reshape(-1).view(np.uint8)
        cells[random.randrange(len(cells))] = random.choice([0, 1, 2, 3, 4, 127, 255])
    else:
        reshaped = [array[1:], array[:0], array[..., :-1], array[None], array.T, array.ravel()]
        array = random.choice([*reshaped, array != 0, np.r_[array, array]])
    return bytes(file.PackedFile(text, tensors | {name: array}))


def places(node):
    """Each (container, key) inside a JSON value."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("index", range(len(RECIPES)))
def test_a_model_comes_back_whole(index, tmp_path):
    file.save(trained(index), tmp_path / "model", METADATA)
    model, metadata = file.load(tmp_path / "model")
    assert metadata == METADATA
    assert np.array_equal(model.predict(X), trained(index).predict(X))
    np.testing.assert_equal(model.history, trained(index).history)
    assert file.dumps(model, metadata) == content(index)


@pytest.mark.parametrize("index", range(len(RECIPES)))
def test_parts_that_travel_as_pickles_give_the_same_file(index):
    def cluster_map(*job):
        part, shared, items = pickle.loads(pickle.dumps(job))
        return (pickle.loads(pickle.dumps(part(shared, item, Run()))) for item in items)

    rounds, progress = [], []
    model = train(index, Run(1, rounds.append, progress.append, cluster_map=cluster_map))
    assert file.dumps(model, METADATA) == content(index)
    assert [one["train_error"] for one in rounds] == model.history["train_error"].tolist()
    assert progress == sorted(progress)
    asked = RECIPES[index][1]["params"].get("n_estimators", model.n_rounds)
    assert progress[-1] == pytest.approx(model.n_rounds / asked)


@pytest.mark.parametrize(
    "other",
    [
        b"",
        pickle.dumps({"a": 1}),
        safetensors.numpy.save({"weights": np.ones(3)}),
        safetensors.numpy.save({}, {"stumpery": "[" * 100_000}),
    ],
    ids=["empty", "pickle", "another's tensors", "deep JSON"],
)
def test_other_files_are_refused(other):
    with pytest.raises(ModelFileError, match="not a whole Stumpery model"):
        file.loads(other)


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ModelFileError, match=r"version 3.*upgrade"):
        file.loads(bytes(file.PackedFile('{"format_version": 3}', {})))


@fuzz(300)
@given(recipes, st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_truncation_or_flipped_bit_is_noticed(index, share, bit):
    damaged = bytearray(content(index))
    position = int(share * len(damaged))
    damaged[position] ^= 1 << bit
    for broken in (content(index)[:position], bytes(damaged)):
        with pytest.raises(ModelFileError):
            file.loads(broken)


def test_a_file_has_the_same_bytes_on_disk_and_no_more_than_foretold(tmp_path):
    arrays = {f"a{at}": RANDOM.integers(9, size=(at, 5)).astype("f4", "F") for at in range(30)}
    packed = file.PackedFile(json.dumps({"format_version": 1, "name": 'ö "\n' * 999}), arrays)
    packed.save(tmp_path / "model")
    written = (tmp_path / "model").read_bytes()
    assert written == bytes(packed)
    assert len(written) <= packed.nbytes
    np.testing.assert_equal(file.read_verified(written)[1], arrays)


def test_a_file_that_cannot_be_written_is_an_os_error(tmp_path):
    with pytest.raises(OSError, match="No such file"):
        file.PackedFile("{}", {}).save(tmp_path / "absent" / "model")


@fuzz(700)
@given(recipes, st.randoms(use_true_random=True))
def test_crafted_arrays_under_a_valid_checksum_do_no_harm(index, random):
    refused_or_usable(crafted_array(content(index), random))


@fuzz(300)
@given(recipes, st.randoms(use_true_random=True), json_values)
def test_a_crafted_description_under_a_valid_checksum_does_no_harm(index, random, value):
    text, tensors = file.read_verified(content(index))
    document = json.loads(text)
    container, key = random.choice([one for one in places(document) if one[1] not in range(2, 99)])
    if random.random() < 0.2:
        del container[key]
    else:
        container[key] = value
    refused_or_usable(bytes(file.PackedFile(json.dumps(document), tensors)))
