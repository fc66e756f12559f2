"""Costly and malformed requests, each alone and then a seeded mix, against a server with 2 GB.

The cap is STUMPERY_MEMORY_BYTES, and the peak is the sampled sum over the server's processes. To
have the kernel enforce it too, run this in a container that has some more, for the load generator.
It exits with 1 on any 5xx, a dead process, a peak over the cap or a leaked descriptor.
"""

import gzip
import http.client
import json
import multiprocessing
import random
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Event
from typing import Any, TypeAlias

import numpy as np
import polars as pl
import psutil
import xlsxwriter

from benchmarks.harness import duration, parser, print_table
from benchmarks.load import running
from tests.servers import Server

CAP_BYTES = 2 * 2**30
STALL_SECONDS = 3
ROW = {f"x{at}": 0.5 for at in range(10)} | {"kind": "a"}
LEFT = "left"  # in place of a status, where the caller hung up
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"

Status: TypeAlias = int | str
Case: TypeAlias = Callable[[], list[Status]]


def _table(n_rows: int, n_classes: int = 2) -> pl.DataFrame:
    dice = np.random.default_rng(0)
    frame = pl.DataFrame(dice.normal(size=(n_rows, 10)).round(4), [f"x{at}" for at in range(10)])
    return frame.with_columns(
        kind=pl.Series(dice.choice(["a", "b", "c"], n_rows)),
        y=pl.Series(np.arange(n_rows) % n_classes),
    )


def _at_once(call: Callable[[], Status], count: int) -> list[Status]:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


class Cases:
    """The inputs, and the models that they call. `scale` shrinks the largest."""

    def __init__(self, server: Server, scale: float) -> None:
        self._server, self._folder = server, server.data_dir.parent
        self._write_files(scale)
        self._train("small", _table(20_000), "random_forest", n_estimators=100)
        self._train("classes", _table(2_000, 500), "tree", max_depth=6)
        self._train("long", _table(int(1_000_000 * scale)), "adaboost", n_estimators=3)

    def all(self) -> dict[str, Case]:
        def upload(name: str, model: str = "small") -> Status:
            return self._curl("/predict", "-F", f"model={model}", "-F", f"file=@{name}")

        def post(name: str, route: str = "/predict") -> Status:
            kind = "Content-Type: application/json"
            return self._curl(route, "-X", "POST", "-H", kind, "-T", name)

        def refit_and_leave() -> Status:
            body = '{"n_refits": 1000}'
            return self._curl("/models/small/bias-variance", "-m", "1", "--json", body)

        def with_small_calls(heavy: Case) -> list[Status]:
            with ThreadPoolExecutor(1) as pool:
                running_heavy = pool.submit(heavy)
                time.sleep(1.5)
                return [post("500.json"), post("one.json", "/explain"), *running_heavy.result()]

        return {
            "80,000 combining marks": lambda: [post("marks.json")],
            "xlsx with a cell at BG1048576": lambda: [upload("stray.xlsx")],
            "249 MB of JSON to score": lambda: [post("249.json")],
            "249 MB of JSON to store": lambda: [post("249-table.json", "/datasets")],
            "249 MB of JSON as a file": lambda: [upload("249-table.json")],
            "12 x 25 MB of JSON": lambda: _at_once(lambda: post("25.json"), 12),
            "Gzipped JSON": lambda: [upload("rows.json.gz")],
            "Parquet with a list column": lambda: [upload("lists.parquet")],
            "100,000 rows, 500 classes": lambda: [post("100k.json")],
            "4 file scorings, 2 small calls": lambda: with_small_calls(
                lambda: _at_once(lambda: upload("long.csv"), 4)
            ),
            "4 abandoned refits, 2 small calls": lambda: with_small_calls(
                lambda: _at_once(refit_and_leave, 4)
            ),
            "100 MB of headers": lambda: [
                self._raw(HEAD, *[b"X: " + b"x" * 2**20 + b"\r\n"] * 100)
            ],
            "A half-sent header": lambda: [self._raw(HEAD)],
            "A stalled upload": lambda: [self._raw(self._start_of_upload())],
            "200 aborted uploads": lambda: [self._abort_upload() for _ in range(200)],
            "Exports that race deletes": lambda: [s for _ in range(10) for s in self._race()],
            "/rounds/1?limit=0, 20 times": lambda: [
                self._curl("/models/long/rounds/1?limit=0") for _ in range(20)
            ],
            "A training": lambda: [
                self._curl("/train", "-F", "file=@long.csv", "-F", "target=y", "-F", "validation=0")
            ],
        }

    def _write_files(self, scale: float) -> None:
        def rows(name: str, row: Any, count: int, **fields: Any) -> None:
            text = json.dumps(fields | {"rows": ["@"]})
            (self._folder / name).write_text(
                text.replace('"@"', ",".join([json.dumps(row)] * count))
            )

        per_megabyte = int(scale * 1e6 / (len(json.dumps(ROW)) + 1))
        rows("one.json", ROW, 1, model="small")
        rows("500.json", ROW, 500, model="small")
        rows("marks.json", ROW | {"kind": "a" + "\u0301\u0316" * 40_000}, 1, model="small")
        rows("249.json", ROW, 249 * per_megabyte, model="small")
        rows("249-table.json", ROW, 249 * per_megabyte)
        rows("25.json", ROW, 25 * per_megabyte, model="small")
        rows("100k.json", list(ROW.values()), int(100_000 * scale), model="classes")
        empty_rows = b"[" + b"{}," * int(16e6 * scale) + b"{}]"
        (self._folder / "rows.json.gz").write_bytes(gzip.compress(empty_rows))
        cell = pl.Series([np.zeros(int(50_000 * scale), np.int64)])
        lists = _table(1000).with_columns(kind=cell.gather([0] * 1000))
        lists.write_parquet(self._folder / "lists.parquet")
        _table(int(1_000_000 * scale)).write_csv(self._folder / "long.csv")
        with xlsxwriter.Workbook(self._folder / "stray.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, list(ROW))
            sheet.write_row(1, 0, list(ROW.values()))
            sheet.write("BG1048576", 1)

    def _train(self, name: str, table: pl.DataFrame, algorithm: str, **params: Any) -> None:
        fields = {"name": name, "target": "y", "algorithm": algorithm, "validation": "0"}
        files = {"file": table.write_csv().encode()}
        data = fields | {"task": "classification", "params": json.dumps(params)}
        self._server.api.post("/train", data=data, files=files).raise_for_status()

    def _curl(self, route: str, *options: str) -> Status:
        command = ["curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}"]
        command += [self._server.url + route, *options]
        run = subprocess.run(command, cwd=self._folder, capture_output=True)
        return LEFT if run.returncode == 28 else int(run.stdout)

    def _raw(self, *pieces: bytes) -> Status:
        with socket.create_connection(("127.0.0.1", self._server.port), 60) as connection:
            with suppress(ConnectionError):
                for piece in pieces:
                    connection.sendall(piece)
            return int(connection.recv(12)[9:] or 0)

    def _start_of_upload(self) -> bytes:
        form = b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 99000000\r\n\r\n"
        part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
        return HEAD + form + part + b"1,2\n" * 600_000

    def _abort_upload(self) -> Status:
        with socket.create_connection(("127.0.0.1", self._server.port), 60) as connection:
            connection.sendall(self._start_of_upload())
        return LEFT

    def _race(self) -> list[Status]:
        api = self._server.api
        exported = api.get("/models/long/export")
        imported = api.post(
            "/models/import", data={"name": "copy"}, files={"file": exported.content}
        )
        if not imported.is_success:
            return [imported.status_code]
        route = f"/models/{imported.json()['id']}"
        with ThreadPoolExecutor(2) as pool:
            calls = pool.submit(api.get, f"{route}/export"), pool.submit(api.delete, route)
            return [call.result().status_code for call in calls]


@dataclass
class Watch:
    """What small requests met, and the memory, while a case ran."""

    one_row: list[float] = field(default_factory=list)
    health: list[float] = field(default_factory=list)
    n_failed: int = 0
    peak_bytes: int = 0


def _probe(port: int, done: Event, pipe: Connection, *request: Any) -> None:
    """Repeats a request until `done`, and sends its times and its number of failures."""
    connection, seconds, n_failed = http.client.HTTPConnection("127.0.0.1", port), list[float](), 0
    while not (seconds and done.wait(0.005)):
        started = time.perf_counter()
        try:
            connection.request(*request, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                n_failed += response.status != 200 or not response.read()
        except (OSError, http.client.HTTPException):
            n_failed += 1
            connection.close()
        seconds.append(time.perf_counter() - started)
    pipe.send((seconds, n_failed))


@contextmanager
def _watching(server: Server) -> Iterator[Watch]:
    """Probes get their own processes, or they would time this one's waits for its own GIL."""
    forking = multiprocessing.get_context("fork")
    watch, done = Watch(), forking.Event()
    body = json.dumps({"model": "small", "rows": [ROW]}).encode()
    probes = []
    for seconds, request in (
        (watch.one_row, ("POST", "/predict", body)),
        (watch.health, ("GET", "/health", None)),
    ):
        results, pipe = forking.Pipe(duplex=False)
        forking.Process(target=_probe, args=(server.port, done, pipe, *request)).start()
        probes.append((seconds, results))

    def sample_memory() -> None:
        while not (watch.peak_bytes and done.wait(0.05)):
            with suppress(psutil.Error):
                total = sum(process.memory_info().rss for process in server.processes())
                watch.peak_bytes = max(watch.peak_bytes, total)
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample_memory)
        try:
            yield watch
        finally:
            done.set()
    sampler.result()
    for seconds, results in probes:
        times, n_failed = results.recv()
        seconds += times
        watch.n_failed += n_failed


def _mix(cases: list[Case], seed: int) -> list[Status]:
    """Every case twice, in a random order, eight at a time."""
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(
            lambda case: case(), random.Random(seed).sample(cases * 2, 2 * len(cases))
        )
        return [status for statuses in results for status in statuses]


def _measure(server: Server, name: str, case: Case, faults: list[str]) -> list[str]:
    started = time.perf_counter()
    with _watching(server) as watch:
        statuses = Counter(case())
    if any(status != LEFT and not 200 <= int(status) < 500 for status in statuses):
        faults.append(f"{name}: the statuses were {dict(statuses)}")
    if watch.n_failed or watch.peak_bytes > CAP_BYTES:
        faults.append(f"{name}: {watch.n_failed} small requests failed, {watch.peak_bytes:,} bytes")
    return [
        name,
        ", ".join(f"{count} x {status}" for status, count in statuses.most_common()),
        duration(time.perf_counter() - started),
        f"{watch.peak_bytes / 2**20:,.0f} MB",
        duration(float(np.quantile(watch.one_row, 0.99))),
        duration(max(watch.health)),
    ]


def main() -> int:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=0, help="of the mix")
    options.add_argument("--only", default="", help="the cases whose names hold this text")
    asked, faults = options.parse_args(), list[str]()
    with running(memory_bytes=CAP_BYTES, max_stall_seconds=STALL_SECONDS) as server:
        alone = Cases(server, 0.05 if asked.quick else 1).all()
        cases = alone | {"A mix of all": lambda: _mix(list(alone.values()), asked.seed)}
        server.api.post("/predict", json={"model": "small", "rows": [ROW]})  # loads the model
        process = server.processes()[0]
        n_descriptors = process.num_fds()
        print_table(
            "Under a cap of 2 GB",
            ["Input", "Answers", "Time", "Peak memory", "One-row p99", "Slowest /health"],
            (_measure(server, *one, faults) for one in cases.items() if asked.only in one[0]),
        )
        time.sleep(2 * STALL_SECONDS)
        if (n_more := process.num_fds() - n_descriptors) > 30:  # pools of connections may grow
            faults.append(f"{n_more} more descriptors are open than at the start")
        if "worker process died" in server.log():
            faults.append("a training worker died")
    print("", *faults or ["No 5xx, no dead process, no peak over the cap, no leak."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
