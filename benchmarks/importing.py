"""Scoring an imported model against its own library, ONNX Runtime, lleaves and TL2cgen.

The last two need `--peers-python`; see `compiled_peers`.
"""

import pickle
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import ensembles
from benchmarks import compiled_peers, datasets
from benchmarks.compiled_peers import time_both
from benchmarks.datasets import Table
from benchmarks.harness import duration, parser, print_table, summary, times
from benchmarks.sides import N_THREADS, OURS, onnx_session

N_ROWS = 20_000
REAL = ["adult", "california_housing", "letter"]


class Case(NamedTuple):
    library: str
    description: str
    params: dict[str, Any]
    shape: tuple[int, int, int, bool] | str  # rows, columns, classes and whether mixed; or a name
    goal: float


CASES = [
    Case("LightGBM", "100 trees", {}, (20_000, 28, 2, False), 4),
    Case("XGBoost", "100 trees", {}, (20_000, 28, 2, False), 4),
    Case("LightGBM", "100 trees", {}, (10_000, 16, 0, True), 4),
    Case("XGBoost", "100 rounds", {}, (10_000, 16, 5, False), 4),
    Case(
        "LightGBM",
        "150 trees, max_bin 4095",
        {"n_estimators": 150, "max_bin": 4095, "num_leaves": 63},
        (30_000, 4, 0, False),
        2,
    ),
    Case("scikit-learn", "100 full trees", {}, (10_000, 28, 2, False), 2),
    Case("scikit-learn", "100 full trees", {}, (10_000, 8, 0, False), 2),
    *(Case("LightGBM", "100 rounds", {}, name, 4) for name in REAL),
    Case("XGBoost", "100 trees", {}, "california_housing", 4),
]


def fit(case: Case, table: Table, path: Path) -> tuple[Any, Path]:
    """The fitted model, and its file."""
    kind = "Classifier" if table.n_classes else "Regressor"
    if case.library == "LightGBM":
        import lightgbm

        model = getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **case.params)
        model.fit(table.X, table.y, categorical_feature=np.flatnonzero(table.categorical).tolist())
        model.booster_.save_model(path := path.with_suffix(".txt"))
    elif case.library == "XGBoost":
        import xgboost

        model = getattr(xgboost, f"XGB{kind}")(**case.params).fit(table.X, table.y)
        model.save_model(path := path.with_suffix(".json"))
    else:
        from sklearn import ensemble

        model = getattr(ensemble, f"RandomForest{kind}")(n_jobs=-1, random_state=0, **case.params)
        (path := path.with_suffix(".pickle")).write_bytes(pickle.dumps(model.fit(table.X, table.y)))
    return model, path


def own_library(case: Case, model: Any, n_threads: int) -> Callable[[Any], Any]:
    """Its quickest way to predict."""
    if case.library == "LightGBM":
        return lambda rows: model.booster_.predict(rows, num_threads=n_threads)
    model.set_params(n_jobs=n_threads)
    if case.library == "XGBoost":
        return model.get_booster().inplace_predict
    return getattr(model, "predict_proba", model.predict)


def onnx_runtime(model: Any, n_threads: int) -> Callable[[Any], Any]:
    session = onnx_session(model, n_threads)
    return lambda rows: session.run(None, {"X": rows})[-1]


def measure(case: Case, train: Table, test: Table, asked: Any) -> dict[str, Any]:
    # Rounded, so that the peers that take float32 get the same rows.
    single = test.X[np.arange(N_ROWS) % len(test.y)].astype(np.float32)
    rows = single.astype(np.float64)
    with TemporaryDirectory() as folder:
        model, path = fit(case, train, Path(folder, "model"))
        is_sklearn = case.library == "scikit-learn"
        ours = ensembles.from_sklearn(model) if is_sklearn else ensembles.load(path)
        ours.set_params(n_jobs=asked.threads)
        favourite = rows if case.library == "LightGBM" else single
        results = {
            OURS: time_both(getattr(ours, "predict_proba", ours.predict), rows, asked.clock),
            case.library: time_both(
                own_library(case, model, asked.threads), favourite, asked.clock
            ),
            "ONNX Runtime": time_both(onnx_runtime(model, asked.threads), single, asked.clock),
        }
        return results | compiled_peers.run(path, favourite, asked, asked.threads, asked.clock)


def lines(asked: Any, ratios: list[float]) -> Iterator[list[str]]:
    for case in [CASES[at] for at in asked.cases or range(1 if asked.quick else len(CASES))]:
        if not isinstance(case.shape, str):
            train, test = datasets.generated(*case.shape[:3], mixed=case.shape[3])
        elif table := next(datasets.real(asked.tables, [case.shape]), None):
            train, test = table.split()
        else:
            continue
        results = measure(case, train, test, asked)
        ours, expected = results.pop(OURS), results[case.library][2]
        ran = {name: result for name, result in results.items() if result}
        fastest = [min(ran, key=lambda name, at=at: ran[name][at]) for at in (0, 1)]
        ratios.append(ran[fastest[0]][0] / ours[0])
        yield [
            f"{case.library}, {case.description}: {train.name}",
            duration(ours[0]),
            f"{fastest[0]} {duration(ran[fastest[0]][0])}",
            f"{times(ratios[-1])} ({case.goal:g}x)",
            f"{ours[1] * 1e6:.0f} µs",
            f"{fastest[1]} {ran[fastest[1]][1] * 1e6:.0f} µs",
            f"{ran[case.library][1] * 1e6:.0f} µs",
            f"{np.abs(ours[2][:, -expected.shape[1] :] - expected).max():.0e}",
            ", ".join(sorted(results.keys() - ran.keys())),
        ]


def main() -> None:
    options = parser(__doc__)
    compiled_peers.add_options(options)
    options.add_argument("--cases", type=int, nargs="*", help="only these, counted from 0")
    options.add_argument("--threads", type=int, default=N_THREADS)
    options.add_argument(
        "--clock", choices=["perf_counter", "process_time"], default="perf_counter"
    )
    asked, ratios = options.parse_args(), []
    header = ["Model", OURS, "Fastest peer", "Ratio (goal)", "One row", "Fastest peer's"]
    header += ["Library's", "Largest difference", "Did not run"]
    print_table(f"Score {N_ROWS:,} rows with an imported model", header, lines(asked, ratios))
    print(f"\n{summary(ratios)}")
    if not asked.peers_python:
        print("lleaves and TL2cgen were not run; give --peers-python.")


if __name__ == "__main__":
    main()
