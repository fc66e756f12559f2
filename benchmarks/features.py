"""Each feature through the library, HTTP and the command line, on a small and a large input.

Every side starts from a file. HTTP is the Python client, and the command line is a whole process.
"""

import csv
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import polars as pl

import ensembles
from app.tables import Limits, Roles, prepare
from benchmarks.harness import duration, parser, print_table, timed
from benchmarks.load import running
from benchmarks.reading import read
from benchmarks.transforms import orders
from ensembles.evaluation import report
from ensembles.evaluation.comparison import compare
from ensembles.evaluation.metrics import Scored
from ensembles.evaluation.training import train, warm_up
from ensembles.explaining.explain import explain
from ensembles.explaining.reasons import rank_reasons
from ensembles.interop.onnx_export.export import to_onnx
from ensembles.model.pipeline import Pipeline
from stumpery import Client
from tests.servers import ROOT

_TRAINING_ROWS = 10_000  # of the two models that score
_ROUNDS = {"n_estimators": 100}
_NUMBERS = [*"abcdefgh"]


class Case(NamedTuple):
    name: str
    library: Callable[[], Any] | None
    http: Callable[[], Any] | None
    command: str | None  # after `stumpery`, in the folder of the files


def write_tables(folder: Path, n_rows: int) -> None:
    """`rows.*` have text, many levels and ids. `counts.csv` has only numbers."""
    frame = orders(_TRAINING_ROWS + n_rows).rename_axis("id").reset_index()
    frame["id"] = "order-" + frame["id"].astype(str)
    frame[:_TRAINING_ROWS].to_csv(folder / "training.csv", index=False)
    rows = frame[_TRAINING_ROWS:]
    rows.to_csv(folder / "rows.csv", index=False)
    rows.to_csv(folder / "quoted.csv", index=False, quoting=csv.QUOTE_ALL)
    rows.to_parquet(folder / "rows.parquet", index=False)
    rows[["id", "y"]].to_csv(folder / "labels.csv", index=False)
    counts = np.random.default_rng(0).poisson((rows["h"] + 0.1) * np.exp(2 * rows["a"] - rows["b"]))
    numbers = rows[_NUMBERS].assign(h=rows["h"] + 0.1, y=counts)
    numbers.to_csv(folder / "counts.csv", index=False)
    booster = lightgbm.LGBMRegressor(n_estimators=n_rows // 100, verbose=-1)
    booster.fit(numbers[_NUMBERS][:2000], counts[:2000]).booster_.save_model(folder / "model.txt")


def train_in_library(file: str, params: dict[str, Any], **roles: Any) -> None:
    data = prepare(read(Path(file)), Roles(target="y", **roles), Limits()).data
    train("gradient_boosting", params, data)


def training_cases(client: Client) -> Iterator[Case]:
    yield Case(
        "The default call, with text and 1,000 levels",
        partial(train_in_library, "rows.csv", {}),
        partial(client.train, "rows.csv", "y"),
        "train rows.csv -t y",
    )
    rising = _ROUNDS | {"monotonic_cst": [1] + [0] * 7}
    yield Case(
        "`monotone`, 100 rounds",
        partial(train_in_library, "counts.csv", rising, task="regression"),
        partial(
            client.train, "counts.csv", "y", task="regression", params=_ROUNDS, monotone={"a": 1}
        ),
        "train counts.csv -t y --set task=regression -p n_estimators=100 --monotone a=1",
    )
    poisson = _ROUNDS | {"loss": "poisson"}
    yield Case(
        "Poisson loss with `exposure`, 100 rounds",
        partial(train_in_library, "counts.csv", poisson, task="regression", exposure="h"),
        partial(client.train, "counts.csv", "y", params=poisson, exposure="h"),
        "train counts.csv -t y -p loss=poisson -p n_estimators=100 --exposure h",
    )
    first = client.train("counts.csv", "y", params=poisson, exposure="h")
    yield Case(
        "The same again, with `from`",
        None,
        partial(client.train, "counts.csv", from_=first["id"]),
        f"train counts.csv --from {first['id']}",
    )


def scoring_cases(client: Client, name: str) -> Iterator[Case]:
    client.export_model(f"{name}@1", "model.stumpery")
    client.export_model(f"{name}@2", "other.stumpery")
    estimator = ensembles.load("model.stumpery")
    pipelines = [
        Pipeline.from_bytes(Path(f"{one}.stumpery").read_bytes()) for one in ("model", "other")
    ]

    def scored(n_models: int) -> Iterator[Scored]:
        table = read(Path("rows.csv"))
        for one in pipelines[:n_models]:
            X, y = one.preprocessor.encode_table(table)[0], one.schema.encode_target(table)
            yield Scored(y.astype(np.int64), one.predict(X), np.ones(len(y)))

    def reasons() -> None:
        X, _ = pipelines[0].preprocessor.encode_table(read(Path("rows.csv")))
        groups = pipelines[0].preprocessor.column_groups
        rank_reasons(explain(pipelines[0].model, X, features=groups), 1, 3)

    def score_in_library(file: str) -> None:
        estimator.predict_proba((pl.read_csv if file.endswith("csv") else pl.read_parquet)(file))

    files = {"CSV": "rows.csv", "CSV, all quoted": "quoted.csv", "Parquet": "rows.parquet"}
    for kind, file in files.items():
        yield Case(
            f"Scoring {kind}",
            partial(score_in_library, file),
            partial(client.score, f"{name}@1", file, "scored.csv"),
            f"predict {name}@1 {file} -o scored.csv",
        )
    yield Case(
        "Scoring CSV with a model file", None, None, "predict model.stumpery rows.csv -o scored.csv"
    )
    yield Case(
        "Scoring CSV with `coverage`",
        lambda: estimator.predict_set(pl.read_csv("rows.csv"), 0.9),
        partial(client.score, f"{name}@1", "rows.csv", "scored.csv", coverage=0.9),
        f"predict {name}@1 rows.csv -o scored.csv --coverage 0.9",
    )
    yield Case(
        "Three reasons for each row",
        reasons,
        partial(client.explain, f"{name}@1", "rows.csv", top=3),
        f"explain {name}@1 rows.csv",
    )
    yield Case(
        "`/evaluate`",
        lambda: report.evaluate(*scored(1)),
        partial(client.evaluate, f"{name}@1", "rows.csv"),
        None,
    )
    yield Case(
        "`/compare`",
        lambda: compare(*scored(2)),
        partial(client.compare, f"{name}@1", f"{name}@2", "rows.csv"),
        f"compare {name}@1 {name}@2 rows.csv",
    )


def transfer_cases(client: Client) -> Iterator[Case]:
    imported = client.import_model("model.txt")["id"]
    client.export_model(imported, "imported.stumpery")
    pipeline = Pipeline.from_bytes(Path("imported.stumpery").read_bytes())
    yield Case(
        "Importing LightGBM's file, a tree for each 100 rows",
        partial(ensembles.load, "model.txt"),
        partial(client.import_model, "model.txt"),
        "import model.txt",
    )
    yield Case(
        "Loading that model from our file",
        partial(ensembles.load, "imported.stumpery"),
        partial(client.import_model, "imported.stumpery"),
        "import imported.stumpery",
    )
    yield Case(
        "Saving it",
        partial(ensembles.save, ensembles.load("imported.stumpery"), "saved.stumpery"),
        partial(client.export_model, imported, "saved.stumpery"),
        f"export {imported} saved.stumpery",
    )
    yield Case(
        "Exporting it as ONNX",
        lambda: Path("saved.onnx").write_bytes(to_onnx(pipeline)),
        partial(client.export_model, imported, "saved.onnx"),
        f"export {imported} saved.onnx",
    )


def monitoring_cases(client: Client, name: str) -> Iterator[Case]:
    def log_and_label(alias: str) -> None:
        """Labels wait until the log has been written."""
        client.promote(name, 2, alias, log={"id": "id"})
        client.score(f"{name}@{alias}", "rows.csv", "scored.csv")
        client.label(name, "labels.csv", alias)

    log_and_label("production")
    yield Case(
        "Labels", None, partial(client.label, name, "labels.csv"), f"label {name} labels.csv"
    )
    yield Case(
        "The drift report, with realised metrics",
        None,
        partial(client.monitor, f"{name}@2"),
        f"monitor {name}@2",
    )
    yield Case("The log's dataset", None, partial(client.log_dataset, name), f"log-dataset {name}")
    yield Case("Scoring with a log, then labels", None, partial(log_and_label, "busy"), None)


def run_command(url: str, command: str) -> None:
    env = os.environ | {"STUMPERY_URL": url, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'client'}"}
    words = [sys.executable, "-m", "app.cli", *command.split()]
    subprocess.run(words, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measure(client: Client, n_rows: int, only: str) -> Iterator[tuple[str, list[str]]]:
    write_tables(Path.cwd(), n_rows)
    name = f"orders-{n_rows}"
    for n_leaves in (31, 8):
        client.train("training.csv", "y", name=name, params=_ROUNDS | {"max_leaf_nodes": n_leaves})
    groups = {
        "training": training_cases(client),
        "scoring": scoring_cases(client, name),
        "transfer": transfer_cases(client),
        "monitoring": monitoring_cases(client, name),
    }
    for group in [only] if only else groups:
        for case in groups[group]:
            command = case.command and partial(run_command, client.url, case.command)
            sides = case.library, case.http, command
            times = [side and timed(side, repeats=3, budget=0.4).seconds for side in sides]
            yield case.name, [duration(one) if one else "" for one in times]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["training", "scoring", "transfer", "monitoring"])
    asked = options.parse_args()
    sizes = (1000, 5000 if asked.quick else 50_000)
    warm_up()
    with running() as server, Client(server.url) as client, chdir(server.data_dir.parent):
        small, large = (dict(measure(client, n_rows, asked.only)) for n_rows in sizes)
    sides = [f"{side}, {n:,} rows" for n in sizes for side in ("Library", "HTTP", "Command")]
    print_table("Features", ["Feature", *sides], ([one, *small[one], *large[one]] for one in small))


if __name__ == "__main__":
    main()
