"""Measure a peer's test losses on the real tables, and store them for `benchmarks.quality`.

Peers get their categories and text natively. AutoGluon needs an environment of its own:

    python -m venv autogluon
    autogluon/bin/pip install 'autogluon.tabular[lightgbm,catboost,xgboost,fastai]'
    autogluon/bin/python -m benchmarks.quality_peers autogluon --tables FOLDER
"""

import json
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import harness, raw_tables
from benchmarks.raw_tables import RawTable

STORED = Path(__file__).with_name("peer_losses.json")

Predict = Callable[[RawTable], Any]


class Settings(NamedTuple):
    n_threads: int
    budget: float


def catboost(train: RawTable, settings: Settings) -> Predict:
    from catboost import CatBoostClassifier, CatBoostRegressor, Pool

    text, power = list(train.source.text), train.source.power
    strings = _string_columns(train)

    def pool(table: RawTable) -> Any:
        frame = _features(table).fillna(dict.fromkeys(strings, ""))
        return Pool(
            frame.astype(dict.fromkeys(strings, object)),
            table.y / _exposure(table) if power else table.y,
            weight=_rate_weights(table),
            cat_features=[name for name in strings if name not in text],
            text_features=text or None,
        )

    loss = power and ("Poisson" if power == 1 else f"Tweedie:variance_power={power}")
    model = (CatBoostClassifier if train.n_classes else CatBoostRegressor)(
        loss_function=loss, thread_count=settings.n_threads, verbose=0, allow_writing_files=False
    ).fit(pool(train))
    if train.n_classes:
        return lambda test: _all_classes(model.predict_proba(pool(test)), train)
    return lambda test: model.predict(pool(test)) * _exposure(test)


def lightgbm(train: RawTable, settings: Settings) -> Predict:
    """For the deviances only."""
    from lightgbm import LGBMRegressor

    types = {name: train.frame[name].astype("category").dtype for name in _string_columns(train)}
    power = train.source.power
    loss: dict[str, Any] = {"objective": "poisson"}
    if power != 1:
        loss = {"objective": "tweedie", "tweedie_variance_power": power}
    model = LGBMRegressor(n_jobs=settings.n_threads, verbose=-1, **loss)
    model.fit(_features(train).astype(types), train.y / _exposure(train), _rate_weights(train))
    return lambda test: model.predict(_features(test).astype(types)) * _exposure(test)


def autogluon(train: RawTable, settings: Settings) -> Predict:
    from autogluon.common import FeatureMetadata
    from autogluon.tabular import TabularPredictor

    folder = tempfile.TemporaryDirectory()
    kind = {0: "regression", 2: "binary"}.get(train.n_classes, "multiclass")
    metric = "log_loss" if train.n_classes else "root_mean_squared_error"
    metadata = FeatureMetadata.from_df(train.frame)
    model = TabularPredictor("__y", kind, metric, folder.name, verbosity=0).fit(
        train.frame.assign(__y=train.y),
        feature_metadata=metadata.add_special_types({one: ["text"] for one in train.source.text}),
        presets="best_quality",
        time_limit=settings.budget,
        num_bag_folds=8,
        num_stack_levels=0,
        dynamic_stacking=False,
        num_cpus=settings.n_threads,
    )

    def predict(test: RawTable) -> Any:
        with folder:
            if not train.n_classes:
                return model.predict(test.frame).to_numpy()
            by_class = model.predict_proba(test.frame)
            return by_class.reindex(columns=range(train.n_classes), fill_value=0).to_numpy()

    return predict


class Peer(NamedTuple):
    fit: Callable[[RawTable, Settings], Predict]
    package: str
    method: str
    suits: Callable[[raw_tables.Source], bool]


PEERS = {
    "catboost": Peer(catboost, "catboost", "defaults", lambda _: True),
    "lightgbm": Peer(lightgbm, "lightgbm", "defaults", lambda source: bool(source.power)),
    "autogluon": Peer(
        autogluon,
        "autogluon.tabular",
        "best_quality in {budget:g} s, 8 bagged folds, no stacking",
        lambda source: not source.power,
    ),
}


def _string_columns(table: RawTable) -> list[str]:
    types = table.frame.dtypes.items()
    return [str(name) for name, kind in types if not pd.api.types.is_numeric_dtype(kind)]


def _features(table: RawTable) -> pd.DataFrame:
    return table.frame.drop(columns=table.source.exposure or [])


def _exposure(table: RawTable) -> Any:
    return table.frame[table.source.exposure].to_numpy() if table.source.exposure else 1.0


def _rate_weights(table: RawTable) -> Any:
    """Under these weights, the deviance of the rates is that of the totals."""
    power = table.source.power
    return _exposure(table) ** (2 - power) if power and table.source.exposure else None


def _all_classes(probabilities: Any, train: RawTable) -> Any:
    full = np.zeros((len(probabilities), train.n_classes))
    full[:, np.unique(train.y)] = probabilities
    return full


def stored(path: Path = STORED) -> dict[str, dict[str, Any]]:
    """By peer and table: a loss for each split, the mean seconds of a fit, and the method."""
    return json.loads(path.read_text()) if path.exists() else {}


def measure(peer: Peer, table: RawTable, settings: Settings, n_splits: int) -> dict[str, Any]:
    losses, seconds, cpu_seconds = [], [], []
    for train, test in list(table.splits())[:n_splits]:
        started, cpu_started = time.perf_counter(), time.process_time()
        predict = peer.fit(train, settings)
        seconds.append(time.perf_counter() - started)
        cpu_seconds.append(time.process_time() - cpu_started)
        losses.append(float(f"{test.loss(predict(test)):.6g}"))
    method = peer.method.format(budget=settings.budget)
    return {
        "losses": losses,
        "seconds": round(float(np.mean(seconds)), 2),
        "cpu_seconds": round(float(np.mean(cpu_seconds)), 2),
        "threads": settings.n_threads,
        "method": f"{peer.package} {version(peer.package)}, {method}",
    }


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("--only", nargs="+", default=list(raw_tables.SOURCES), metavar="TABLE")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=120, help="AutoGluon's seconds")
    parser.add_argument("--splits", type=int, help="at most so many splits of a small table")
    parser.add_argument("--file", type=Path, default=STORED, help="where the losses are stored")
    options = parser.parse_args()
    peer, settings = PEERS[options.peer], Settings(options.threads, options.budget)
    for name in options.only:
        if peer.suits(raw_tables.SOURCES[name]) and (
            table := raw_tables.read(options.tables, name)
        ):
            result = measure(peer, table, settings, options.splits)
            results = stored(options.file)
            results.setdefault(options.peer, {})[name] = result
            options.file.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
            print(name, result, flush=True)


if __name__ == "__main__":
    main()
