"""What the service's benchmarks share: a server, uploads, and load from wrk."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.datasets import Table
from benchmarks.harness import Timed
from tests.servers import Server

_SCRIPT = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
wrk.body = io.open("body.json"):read("*a")
function done(run, latency)
  local errors = run.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(run.requests, failed, run.duration / 1e6, latency:percentile(99) / 1e6)
end
"""


class Load(NamedTuple):
    requests: float
    failed: float
    seconds: float
    p99: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def has_wrk() -> bool:
    """Says what is skipped without it."""
    if not (found := shutil.which("wrk")):
        print("\nSkipped the measurements under load: install wrk to run them.", flush=True)
    return bool(found)


def load(url: str, body: Any, seconds: int, connections: int, prefix: Sequence[str] = ()) -> Load:
    """POST `body` as fast as it is answered."""
    with TemporaryDirectory() as folder:
        Path(folder, "body.json").write_text(json.dumps(body))
        Path(folder, "post.lua").write_text(_SCRIPT)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", "post.lua"]
        report = subprocess.check_output([*prefix, "wrk", *options, url], cwd=folder, text=True)
    return Load(*map(float, report.splitlines()[-1].split()))


@contextmanager
def running(**settings: Any) -> Iterator[Server]:
    with TemporaryDirectory() as folder:
        server = Server(Path(folder) / "data", **settings).start()
        try:
            yield server
        finally:
            server.stop()


def as_frame(table: Table) -> pd.DataFrame:
    """The table as a user would have it: categories as words, and the target in `y`."""
    frame = pd.DataFrame(table.X.round(6)).add_prefix("x")
    for name in frame.columns[table.categorical]:
        frame[name] = frame[name].map("level {:.0f}".format, na_action="ignore")
    return frame.assign(y=table.y)


def write_csv(table: Table, server: Server) -> Path:
    path = server.data_dir.with_name(f"{table.name}.csv")
    as_frame(table).to_csv(path, index=False)
    return path


def upload(server: Server, route: str, path: Path, accept: str = "*/*", **fields: Any) -> Timed:
    """By curl, which costs less of the machine than a Python client does.

    The time runs from connecting to the answer's last byte, without curl's own start.
    """
    form = [("--form-string", f"{name}={_text(value)}") for name, value in fields.items()]
    command = ["curl", "-sS", "--fail-with-body", server.url + route, "-F", f'file=@"{path}"']
    command += ["-H", f"Accept: {accept}", "--write-out", "\n%{time_total}"]
    printed = subprocess.check_output([*command, *(word for pair in form for word in pair)])
    answer, _, seconds = printed.rpartition(b"\n")
    return Timed(float(seconds), answer)


def train(server: Server, path: Path, table: Table, **fields: Any) -> Timed:
    task = "classification" if table.n_classes else "regression"
    seconds, answer = upload(server, "/train", path, target="y", task=task, validation=0, **fields)
    return Timed(seconds, json.loads(answer))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
