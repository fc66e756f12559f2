"""/predict beside other model servers, and /train beside pandas and the fastest library.

It needs Linux, wrk and curl. MLServer's pins clash with ours, so install mlserver and
mlserver-sklearn in an environment of their own and name its program with --mlserver.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx
import joblib
import numpy as np
import pandas as pd

from benchmarks import datasets, sides
from benchmarks.datasets import Table
from benchmarks.harness import Timed, duration, fastest, parser, print_table, summary, timed, times
from benchmarks.load import Load, has_wrk, load, running, train, upload, write_csv
from tests.servers import ROOT, Server, eventually, free_port

_TURNS = 5
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, LOAD_CORE = (["taskset", "-c", str(core)] for core in (CORES[0], CORES[-1]))


class Endpoint(NamedTuple):
    url: str
    body: Callable[[list[list[float]]], Any]
    labels: Callable[[Any], Any] = lambda answer: answer["predictions"]

    def quality(self, test: Table) -> str:
        answer = httpx.post(self.url, json=self.body(test.X.tolist()), timeout=60)
        return test.show(test.quality(np.array(self.labels(answer.raise_for_status().json()))))


@contextmanager
def _process(command: list[Any], folder: Path, probe: str) -> Iterator[None]:
    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(probe).is_success
        return False

    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*SERVER_CORE, *command], cwd=folder, stdout=quiet, stderr=quiet)
    try:
        eventually(answers, every=0.5)
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def onnx_runtime(forest: Any, folder: Path) -> Iterator[Endpoint]:
    (folder / "forest.onnx").write_bytes(sides.onnx_graph(forest))
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.onnx_server:app", "--app-dir", ROOT]
    command += [f"--port={port}", "--no-access-log", "--no-proxy-headers"]
    with _process(command, folder, f"http://127.0.0.1:{port}/docs"):
        yield Endpoint(f"http://127.0.0.1:{port}/predict", lambda rows: {"rows": rows})


@contextmanager
def mlserver(program: Path, forest: Any, folder: Path) -> Iterator[Endpoint]:
    joblib.dump(forest.set_params(n_jobs=1), folder / "model.joblib")
    ports = {f"{protocol}_port": free_port() for protocol in ("http", "grpc", "metrics")}
    server = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    model = {"name": "forest", "implementation": "mlserver_sklearn.SKLearnModel"}
    model |= {"max_batch_size": 32, "max_batch_time": 0.005}
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/forest"

    def body(rows: list[list[float]]) -> Any:
        tensor = {"shape": np.shape(rows), "datatype": "FP64", "data": np.ravel(rows).tolist()}
        return {"inputs": [{"name": "X", **tensor}]}

    with _process([program, "start", "."], folder, f"{url}/ready"):
        yield Endpoint(f"{url}/infer", body, lambda answer: answer["outputs"][0]["data"])


def predict_rows(seconds: int, mlserver_program: Path | None) -> Iterator[list[str]]:
    table, test = datasets.generated(20_000, 28, 2)
    test = test._replace(X=test.X.round(6))
    forest = sides.scikit_learn_forest(table, sides.candidates(table)).fit(table.X, table)
    with running(prefix=SERVER_CORE) as server, ExitStack() as stack:
        train(server, write_csv(table, server), table, name="forest", algorithm="random_forest")
        ours = Endpoint(f"{server.url}/predict", lambda rows: {"model": "forest", "rows": rows})
        folder = server.data_dir.parent
        peers = {"FastAPI and ONNX Runtime": stack.enter_context(onnx_runtime(forest, folder))}
        if mlserver_program:
            peers["MLServer"] = stack.enter_context(mlserver(mlserver_program, forest, folder))
        endpoints = {sides.OURS: ours, **peers}
        qualities = {name: endpoint.quality(test) for name, endpoint in endpoints.items()}
        for n_rows, connections in ((1, 32), (1000, 4)):
            medians = _median_loads(endpoints, test.X[:n_rows].tolist(), seconds, connections)
            for name, run in medians.items():
                ratio = times(medians[sides.OURS].rate / run.rate) if name in peers else ""
                figures = [f"{run.rate:,.0f}", duration(run.p99), ratio, qualities[name]]
                yield [f"{n_rows:,}", name, *figures]


def _median_loads(
    endpoints: dict[str, Endpoint], rows: list[list[float]], seconds: int, connections: int
) -> dict[str, Load]:
    """The servers take turns, so that a drift in the machine's speed falls on all alike."""
    runs: dict[str, list[Load]] = {name: [] for name in endpoints}
    for _ in range(_TURNS):
        for name, (url, body, _) in endpoints.items():
            runs[name].append(load(url, body(rows), seconds, connections, LOAD_CORE))
            assert not runs[name][-1].failed, name
    return {name: sorted(own, key=lambda run: run.rate)[_TURNS // 2] for name, own in runs.items()}


def _timed_training(server: Server, path: Path, table: Table, algorithm: str) -> Timed:
    """The dataset is deleted between calls, so that every training has to store it."""
    calls = []

    def train_anew() -> None:
        calls.append(train(server, path, table, algorithm=algorithm))
        server.api.delete(f"/datasets/{calls[-1].result['dataset']}").raise_for_status()

    timed(train_anew)
    return Timed(median(call.seconds for call in calls[1:] or calls), calls[-1].result)


def _read_and_fit(side: sides.Side, path: Path, rows: Any, table: Table) -> Any:
    """The peer is not charged for turning the frame into its input."""
    pd.read_csv(path)
    return side.fit(rows, table)


def _peers(algorithm: str, table: Table) -> dict[str, sides.Side]:
    if algorithm == "gradient_boosting":
        return sides.boosting_peers(table)
    n_columns = sides.candidates(table)
    return {
        "scikit-learn-intelex": sides.intelex_forest(table, n_columns),
        "YDF": sides.ydf_forest(table, n_columns),
    }


def train_rows(tables: list[tuple[Table, Table]], ratios: list[float]) -> Iterator[list[str]]:
    with running() as server:
        for table, test in tables:
            path, test_path = (
                write_csv(table, server),
                write_csv(test._replace(name="test"), server),
            )
            for algorithm in ("random_forest", "gradient_boosting"):
                ours = _timed_training(server, path, table, algorithm)
                peers = _peers(algorithm, table)
                timings = {
                    name: timed(partial(_read_and_fit, side, path, side.view(table), table))
                    for name, side in peers.items()
                }
                name = fastest(timings)
                answer = upload(server, "/predict", test_path, model=ours.result["id"]).result
                theirs = peers[name].predict(timings[name].result, peers[name].view(test))
                ratios.append(timings[name].seconds / ours.seconds)
                seconds = [duration(ours.seconds), name, duration(timings[name].seconds)]
                said = (np.array(json.loads(answer)["predictions"]), theirs)
                qualities = [test.show(test.quality(predictions)) for predictions in said]
                yield [table.name, algorithm, *seconds, times(ratios[-1]), *qualities]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--mlserver", type=Path, help="the mlserver program")
    options.add_argument("--only", choices=["predict", "train"])
    args = options.parse_args()
    if args.only != "train" and has_wrk():
        header = ["Rows", "Server", "Requests a second", "p99", "Our ratio", "Accuracy"]
        rows = predict_rows(1 if args.quick else 3, args.mlserver)
        print_table("/predict: 100 trees, 28 columns, the server on one core", header, rows)
    if args.only != "predict":
        tables = [datasets.generated(20_000, 28, 2)]
        if not args.quick:
            tables += [
                datasets.generated(100_000, 28, 2),
                datasets.generated(50_000, 12, 0, mixed=True),
            ]
        tables += [
            one.split() for one in datasets.real(args.tables, ["adult", "bank_full", "skin"])
        ]
        ratios: list[float] = []
        header = ["Table", "Algorithm", "Ours", "Peer", "Its time", "Ratio", "Our quality", "Its"]
        print_table(
            "/train from a CSV, until the model is stored", header, train_rows(tables, ratios)
        )
        print(f"\n{summary(ratios)}")


if __name__ == "__main__":
    main()
