"""Text scores, target statistics and derived features, and the honesty of their estimates."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ensembles
from ensembles.columns.cells.free_text_reader import FreeTextReader, plain_texts
from ensembles.data import Data
from ensembles.errors import ModelFileError, ParameterError
from ensembles.evaluation.extending import Extender, extend
from ensembles.evaluation.training import train
from ensembles.methods import ALGORITHMS
from ensembles.methods.params import build
from ensembles.run import Run
from ensembles.transforms import text_scores
from ensembles.transforms.cross_fitting import CrossFit, Targets
from ensembles.transforms.ngrams import Corpus
from ensembles.transforms.preprocessor import Preprocessor
from ensembles.transforms.text_scores import TextScores

WORDS = np.array(
    ["".join(word) for word in np.random.default_rng(0).choice([*"abcdefgh"], (400, 6))]
)
STATISTICS = build("tree", "regression", {"target_statistics": True})


def messages(y, seed=0):
    """Noise words, and one that tells the class."""
    random = np.random.default_rng(seed)
    tells = ["splendid", "dreadful", "middling"]
    return [" ".join([*random.choice(WORDS, 5), tells[label]]) for label in y]


def with_text(texts, y, n_classes, **roles):
    lengths = np.array([[len(text)] for text in texts], float)
    return Data.of(lengths, y, n_classes, **roles).with_texts({0: texts})


def shops(n_rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.random(n_rows), "price": random.random(n_rows)})
    shop, y = random.integers(60, size=n_rows), random.integers(2, size=n_rows)
    frame = frame.assign(shop=[f"s{one}" for one in shop], plan=random.choice([*"abc"], n_rows))
    return frame.assign(note=messages(y)), y + shop % 2 + frame["size"]


@pytest.mark.parametrize(
    "text", ["", "a", "a.a.a", "ab ab", "naïve café!", "日本語の文 😀", "x" * 50]
)
def test_ngrams_are_those_of_a_plain_tokenizer(text):
    tokens = re.findall(r"[a-z0-9\x80-\u1fff]+|\S", text)
    words = [f" {token} " for token in tokens if re.match(r"[a-z0-9\x80-\u1fff]", token)]
    runs = {
        word[at : at + n] for word in words for n in (3, 4, 5) for at in range(len(word) - n + 1)
    }
    buckets = Corpus.of([text]).ngrams(2**22).buckets
    assert (buckets >= 2**21).sum() == len(runs)
    pairs = set(zip([None, *tokens], tokens, strict=False))
    assert (buckets < 2**21).sum() == len(set(tokens)) + len(pairs) + 1


def test_a_column_of_text_is_read_as_its_cells_are_one_by_one():
    cells = [None, "", "A", "Ab", "NULL", "n/a", "NA", "12.0", " Padded ", "Two\nlines", "End\n"]
    cells += ["End\x00", "End\x1f", "End\x7f", "Naïve Café", "\uff37ide  Ab"]
    cells += ["X" * 10_000, "X" * 10_001]
    cells = 3 * (cells + messages([0, 1, 2] * 9))
    column, reader = pl.Series(cells), FreeTextReader()
    assert 81 < plain_texts(column).sum() < len(cells)
    np.testing.assert_array_equal(reader.read_column(column), list(map(reader.read, cells)))
    together, alone = (
        [bytes(one.text[start:stop]) for start, stop in zip(one.starts, one.stops, strict=True)]
        for one in (Corpus.of(column), Corpus.of(cells))
    )
    assert together == alone


def test_text_scores_are_those_of_ridge_regression(monkeypatch):
    monkeypatch.setattr(text_scores, "EPOCHS", 40)
    y = np.random.default_rng(0).integers(3, size=90)
    corpus, plan = Corpus.of(messages(y)), CrossFit.plan(90, None, None, 0)
    fitted, crossed = TextScores.fit(
        0, corpus, Targets(y[None] * 1.0, np.ones(90), ()), plan, Run()
    )
    buckets, starts = corpus.ngrams(len(fitted.table))
    X = np.zeros((90, len(fitted.table)))
    X[np.repeat(np.arange(90), np.diff(starts)), buckets] = np.sqrt(fitted.table[buckets, 0])
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    target = (y - y.mean()) / np.abs(y - y.mean()).max()

    def ridge(rows):
        gram = X[rows] @ X[rows].T + text_scores.L2_PENALTY * np.eye(rows.sum())
        return X @ X[rows].T @ np.linalg.solve(gram, target[rows])

    assert fitted.scores(corpus)[:, 0] == pytest.approx(ridge(plan.block >= 0), abs=1e-4)
    left_out = plan.block == 3
    assert crossed[left_out, 0] == pytest.approx(ridge(~left_out)[left_out], abs=1e-4)


def test_rows_beyond_the_fitted_sample_get_scores_too(monkeypatch):
    monkeypatch.setattr(text_scores, "MAX_FITTED_BYTES", 8000)
    y = np.arange(600) % 2
    scores = extend(with_text(messages(y), y, 2), STATISTICS).data.X[:, 1]
    assert np.mean((scores > 0) == y) > 0.98


@pytest.mark.parametrize("role", [None, "group", "time", "both"])
def test_a_row_sees_no_target_of_its_own_its_group_or_its_future(role):
    random = np.random.default_rng(0)
    y, codes, order = random.normal(size=900), random.integers(40, size=900), np.arange(900)
    group = order // 10 if role in ("group", "both") else None
    time = order * 1.0 if role in ("time", "both") else None
    hidden = order == 455 if group is None else group == 45
    hidden |= False if time is None else order > 455
    plan = CrossFit.plan(900, group, time, 0)
    assert not plan.learns[plan.block[hidden], plan.fit_of[455]].any()
    assert plan.learns[plan.block, plan.fit_of[455]].mean() > 0.4

    def mean_of_row(y):
        data = Data.of(codes[:, None], y + codes % 2 * 4, 0, [True], group=group, time=time)
        return extend(data, STATISTICS).data.X[455, 1]

    # The level has about 20 rows, so its mean would move by 0.15.
    assert mean_of_row(y + 3 * (order == 455)) == pytest.approx(mean_of_row(y), abs=0.005)


def test_a_fold_learns_nothing_from_its_test_rows():
    random = np.random.default_rng(0)
    y, codes = random.integers(2, size=300), random.integers(40, size=(300, 1))

    def columns(y):
        data = Data.of(np.hstack([codes, codes]), y, 2, [True, False]).with_texts({1: texts})
        return Extender(data).extend(STATISTICS, Run(), np.arange(200)).data.X

    texts = messages(y)
    np.testing.assert_array_equal(columns(y), columns(np.r_[y[:200], 1 - y[200:]]))


@pytest.mark.parametrize("algorithm", ["gradient_boosting", "random_forest", "auto"])
@pytest.mark.parametrize("noise", ["levels", "text", "groups"])
@pytest.mark.usefixtures("short_portfolio")
def test_estimates_stay_at_chance_on_noise(algorithm, noise):
    random = np.random.default_rng(1)
    y, texts = random.integers(2, size=3000), messages(random.integers(3, size=3000))
    X = np.column_stack([random.integers([2000, 50, 6], size=(3000, 3)), random.random((3000, 2))])
    rows = np.arange(3000) // (3 if noise == "groups" else 1)
    data = Data.of(X[rows], y[rows], 2, np.arange(5) < 3, group=rows if noise == "groups" else None)
    data = data.with_texts({} if noise == "levels" else {4: [texts[row] for row in rows]})
    params = {"auto": {"time_budget": 600}, "random_forest": {"n_estimators": 20}}
    trained = train(algorithm, params.get(algorithm, {}), data)
    assert trained.params["target_statistics"]
    assert abs(trained.metrics["roc_auc"] - 0.5) < 0.05
    assert trained.metrics["log_loss"] > 0.685


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_from_text_alone(algorithm):
    y = np.arange(150) % 3
    trained = train(algorithm, {}, with_text(messages(y), y, 3), validation=0.3)
    assert trained.metrics["accuracy"] > 0.9


def test_statistics_are_added_only_where_validation_or_a_parameter_asks():
    random = np.random.default_rng(0)
    codes = random.integers(300, size=(2000, 1))
    data = Data.of(codes, codes[:, 0] % 2 + random.normal(size=2000), 0, [True])
    assert not train("gradient_boosting", {}, data, validation=0).added
    first = train("gradient_boosting", {}, data)
    again = train("gradient_boosting", first.params, data, validation=0, run=Run(2))
    assert first.added
    np.testing.assert_array_equal(first.predict(data.X), again.predict(data.X))


@pytest.fixture(scope="module")
def fitted():
    model = ensembles.GradientBoostingRegressor(
        n_estimators=40, target_statistics=True, derived_features=["0 / 1", "2 & 3"]
    )
    return model.fit(*shops())


def test_a_saved_estimator_holds_no_text_and_gives_the_same_answers(fitted, tmp_path):
    frame, y = shops()
    ensembles.save(fitted, tmp_path / "model")
    loaded, rows = ensembles.load(tmp_path / "model"), frame.to_dict("records")
    assert fitted.score(frame, y) > 0.9
    np.testing.assert_array_equal(loaded.predict(frame[frame.columns[::-1]]), fitted.predict(frame))
    np.testing.assert_array_equal(
        [loaded.predict([row])[0] for row in rows[:9]], fitted.predict(rows[:9])
    )
    parts = loaded._preprocessor.parts()
    stored = repr(parts.header).encode() + b"".join(one.tobytes() for one in parts.arrays.values())
    assert b"splendid" not in stored
    assert sorted(frame.columns[np.argsort(-loaded.feature_importances_)[:2]]) == ["note", "shop"]
    odd = [
        rows[0] | {"note": note, "shop": "new", "price": 0}
        for note in (None, 7, "\ud800", "é" * 10**5)
    ]
    assert np.isfinite(loaded.predict(odd)).all()


def test_added_columns_are_named_after_the_users(fitted):
    assert fitted._preprocessor.matrix_names[4:] == [
        *("note.length", "note.score", "shop.target_mean", "shop.frequency"),
        *("(shop & plan).target_mean", "(shop & plan).frequency", "(size / price)"),
    ]


def test_damaged_transforms_are_refused_or_harmless(fitted):
    parts, rows = fitted._preprocessor.parts(), shops(3)[0].to_dict("records")
    cut = [
        parts._replace(arrays=parts.arrays | {name: one[:-1]}) for name, one in parts.arrays.items()
    ]
    for damaged in cut:
        with pytest.raises(ModelFileError):
            Preprocessor.from_parts(damaged)
    for stored in parts.header["transforms"]:
        for name, value in list(stored["header"].items()):
            for wrong in (None, [], [99], [-1], ["0"], [0], [4], [0, 1, 2]):
                stored["header"][name] = wrong
                with suppress(ModelFileError):
                    damaged = Preprocessor.from_parts(parts)
                    assert damaged.encode_rows(rows)[0].shape == (3, len(damaged.matrix_names))
            stored["header"][name] = value


@pytest.mark.parametrize(
    "params",
    [
        {"derived_features": ["0 / 9"]},
        {"derived_features": ["0 - 2"]},
        {"derived_features": ["0 & 2"]},
        {"derived_features": ["0 * 4"]},
        {"derived_features": ["size / price"]},
        {"derived_features": ["0 + 1"], "monotonic_cst": {"price": 1}},
        {"derived_features": ["0 + 1"], "exposure": "price", "loss": "poisson"},
        {"monotonic_cst": {"note": 1}},
    ],
)
def test_columns_that_cannot_be_added_are_refused(params):
    with pytest.raises(ParameterError, match=next(iter(params))):
        ensembles.GradientBoostingRegressor(**params).fit(*shops(100))
