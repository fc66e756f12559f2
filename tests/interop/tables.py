"""Small tables with every kind of column, and rows that probe a model where it could go wrong."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from ensembles.columns.frames import table_of
from ensembles.explaining.explain import explain
from ensembles.model.pipeline import Pipeline

COLOURS = ["?", "red", "N/A", " blue", "green", "1.0", "1", "teal"]


def make_table(rng, n_rows=400):
    """Numbers, and categories as codes. The score depends on each column and on what is missing."""
    X = pd.DataFrame(
        {
            "plain": rng.normal(size=n_rows),
            "with missing": rng.normal(size=n_rows) * 1e3,
            "zeros": rng.integers(-3, 4, n_rows) / 10,
            "colour": rng.integers(0, len(COLOURS), n_rows).astype(float),
            "shop": rng.choice([0, 2, 5, 33, 64, 700], n_rows).astype(float),
        }
    )
    score = X["plain"] + (X["with missing"] > 300) + 2 * (X["zeros"] == 0) + X["zeros"] * 3
    score += X["colour"] % 3 + X["shop"] % 4 / 2 + rng.normal(size=n_rows) / 3
    for name in ("with missing", "zeros", "colour"):
        gone = rng.random(n_rows) < 0.15
        X.loc[gone, name] = np.nan
        score += gone * rng.normal()
    return X, ((score - score.mean()) / score.std()).to_numpy()


def target_for(score, kind):
    """`kind` is a number of classes, or the range of a regression target."""
    if isinstance(kind, int):
        return np.searchsorted(np.quantile(score, np.arange(1, kind) / kind), score)
    return {"any": score, "positive": np.exp(score), "share": 1 / (1 + np.exp(-score))}[kind]


def with_names(X):
    codes = X["colour"].where(X["colour"].isin(range(len(COLOURS))), -1).astype(int)
    return X.assign(colour=pd.Categorical.from_codes(codes, COLOURS))


def probing_rows(rng, X, thresholds, n_rows=600):
    """Cells on and next to `thresholds` {column: values}, missing ones, and odd codes."""
    rows = X.sample(n_rows, replace=True, random_state=rng).reset_index(drop=True)
    for name in X:
        if name in ("colour", "shop"):
            odd = [np.nan, -1, -0.5, 2.7, 4.9999999999, 3, 9, 701, 1e6]
        else:
            exact = np.array([*thresholds.get(name, ()), 0.0])
            exact = exact[np.abs(exact) < 1e30]
            single = exact.astype(np.float32)
            halves = [(exact + np.nextafter(single, np.float32(end))) / 2 for end in (-9e9, 9e9)]
            near = np.concatenate([exact, single, *halves])
            odd = np.concatenate([near, np.nextafter(near, 9e9), np.nextafter(near, -9e9)])
            odd = np.append(odd, [np.nan, 0, 1e-36] * (len(odd) // 10 + 1))
        chosen = rng.random(n_rows) < 0.5
        rows.loc[chosen, name] = rng.choice(odd, chosen.sum())
    return rows


def stored(pipeline):
    """The pipeline as it comes back from its file, with all of the file's checks."""
    return Pipeline.from_bytes(bytes(pipeline.pack()))


def matrix(pipeline, rows):
    table = table_of(list(rows), [rows[name] for name in rows])
    return pipeline.preprocessor.encode_table(table)[0]


def contributions(pipeline, rows):
    """As the libraries give them: [row, score, feature and then the base value]."""
    found = explain(pipeline.model, matrix(pipeline, rows))
    base = np.broadcast_to(found.base_values[:, None], (len(rows), len(found.base_values), 1))
    joined = np.concatenate([found.contributions, base], axis=2)
    return joined[:, 1:] if pipeline.model.n_classes == 2 else joined


def run_onnx(content, rows):
    """The outputs by name, for a data frame with a column for each input."""
    onnx.checker.check_model(onnx.load_from_string(content), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feeds = onnxruntime.InferenceSession(content, options), {}
    for one in session.get_inputs():
        cells = rows[one.name]
        if one.type == "tensor(string)":
            feeds[one.name] = np.array([["" if pd.isna(c) else str(c)] for c in cells], object)
        else:
            feeds[one.name] = cells.to_numpy(np.float64)[:, None]
    names = [one.name for one in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))
