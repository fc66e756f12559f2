"""Files that are refused by name, and damaged ones, which must be refused or else be safe."""

import json
import pickle
import re
import zlib
from contextlib import suppress

import lightgbm
import numpy as np
import pytest
import xgboost

from ensembles.errors import EnsembleError
from ensembles.interop.naming import Naming
from ensembles.interop.reading import read_foreign
from ensembles.interop.source import Budget
from ensembles.model.describe import describe_round
from tests.interop.tables import make_table, stored, target_for, with_names

X, SCORE = make_table(np.random.default_rng(0), 200)
Y = target_for(SCORE, 3)


def light(y=Y, group=None, **params):
    data = lightgbm.Dataset(with_names(X), y, group=group)
    params |= {"verbose": -1, "num_threads": 1, "num_leaves": 6, "min_data_per_group": 5}
    return lightgbm.train(params | {"cat_smooth": 1}, data, 2).model_to_string().encode()


def extreme(y=Y, kind="json", **params):
    rows = X if params.get("booster") else with_names(X)
    data = xgboost.DMatrix(rows, y, enable_categorical=True, nthread=1)
    return bytes(xgboost.train(params | {"nthread": 1, "max_depth": 2}, data, 2).save_raw(kind))


REFUSED = {
    "linear leaves": lambda: light(linear_tree=True),
    "ranking objective .lambdarank": lambda: light(group=[200], objective="lambdarank"),
    "custom objective": lambda: light(objective=lambda score, _: (score - Y, np.ones(200))),
    "multiclassova": lambda: light(objective="multiclassova", num_class=3),
    "reg_sqrt": lambda: light(reg_sqrt=True),
    "cross_entropy_lambda": lambda: light(Y / 2, objective="cross_entropy_lambda"),
    "cut short": lambda: light()[:-3000],
    "gblinear": lambda: extreme(booster="gblinear"),
    "ranking objective 'rank:ndcg": lambda: extreme(objective="rank:ndcg"),
    "binary:hinge": lambda: extreme(Y > 0, objective="binary:hinge"),
    "2 targets": lambda: extreme(np.column_stack([Y, Y])),
    "a pickle": lambda: pickle.dumps({"any": "thing"}),
    "joblib pickle": lambda: zlib.compress(pickle.dumps({})),
    "CatBoost": lambda: b"CBM1" + bytes(100),
    "a CatBoost": lambda: b'{"features_info": {}, "oblivious_trees": []}',
    "LightGBM's dump_model": lambda: b'{"name": "tree", "tree_info": []}',
    "XGBoost's dump_model": lambda: b"booster[0]:\n0:leaf=1",
    "no model": lambda: b"a,b\n1,2\n",
    "nested too deeply": lambda: b"{i\x01a" + b"[" * 10_000,
    "is cut short": lambda: b"{i\x01a[$d#L\x7f" + bytes(7),
    "array of no known type": lambda: b"{i\x01a[$Z#L\x00\x00\x00\x01" + bytes(4),
    "not a whole XGBoost": lambda: b'{"a":' * 100_000,
    "two parents": lambda: re.sub(rb"left_child=\S+ \S+", b"left_child=1 1", light()),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("named", REFUSED)
def test_what_cannot_be_reproduced_is_named(named):
    with pytest.raises(EnsembleError, match=named):
        read_foreign(REFUSED[named](), Naming())


def test_memory_is_reserved_for_what_a_small_file_would_expand_to():
    def reserve(n_bytes):
        if n_bytes > 10**8:
            raise MemoryError

    document = json.loads(extreme())
    assert read_foreign(json.dumps(document).encode(), Naming(), budget=Budget(reserve))
    document["padding"] = [[]] * 10**6
    with pytest.raises(MemoryError):
        read_foreign(json.dumps(document).encode(), Naming(), budget=Budget(reserve))


ODD = [b"0", b"1", b"2", b"-1", b"-9", b"7", b"65536", b"4294967296", b"9" * 30, b"1e999", b"0.5"]
ODD += [b"NaN", b"-Infinity", b"", b"null", b"[]", b"{}", b'"a"', b"true", b"[[1]]"]


def damage(rng, content):
    if b"\0" not in content and rng.random() < 0.8:
        tokens = list(
            re.finditer(rb'-?[0-9][0-9.E+-]*|\[[^][]*\]|"[^"]*"', content.split(b"\nparam")[0])
        )
        token = tokens[rng.integers(len(tokens))]
        return content[: token.start()] + ODD[rng.integers(len(ODD))] + content[token.end() :]
    at = rng.integers(len(content))
    return content[:at] + rng.bytes(1) + content[at + rng.choice([1, 1, 1, 0, 40]) :]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["lightgbm", "json", "ubj"])
def test_a_damaged_file_is_refused_or_gives_a_model_that_passes_every_check(kind):
    rng, n_read = np.random.default_rng(0), 0
    params = {"objective": "multiclass" if kind == "lightgbm" else "multi:softprob", "num_class": 3}
    content = light(**params) if kind == "lightgbm" else extreme(kind=kind, **params)
    for _ in range(300):
        pipeline = None
        with suppress(EnsembleError):
            pipeline = read_foreign(damage(rng, content), Naming())
        if pipeline:
            pipeline, n_read = stored(pipeline), n_read + 1
            assert np.isfinite(pipeline.predict(rng.integers(-1, 9, (20, 5)) * 1.0)).all()
            json.dumps(describe_round(pipeline.model, 0, pipeline.names, True), allow_nan=False)
    assert 20 < n_read < 280
