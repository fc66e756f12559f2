"""The real server in a process of its own, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

ROOT = Path(__file__).parent.parent
# A first start compiles every kernel.
START_SECONDS = 400


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=60, every=0.02):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return value


class Server:
    """`settings` are STUMPERY_* variables in lower case. `api` sends the first write key."""

    def __init__(self, data_dir, workers=1, prefix=(), **settings):
        self.data_dir, self.workers, self.prefix = Path(data_dir), workers, prefix
        self.settings = settings
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = self.data_dir.with_name(f"server-{self.port}.log")
        key = settings.get("api_keys", "").split(",")[0]
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.api = httpx.Client(base_url=self.url, headers=headers, timeout=300, trust_env=False)
        self.process = None

    def start(self, until="/ready"):
        env = {key: value for key, value in os.environ.items() if not key.startswith("STUMPERY_")}
        env |= {f"STUMPERY_{name.upper()}": str(value) for name, value in self.settings.items()}
        call = f"serve('127.0.0.1', {self.port}, {self.workers}, {str(self.data_dir)!r})"
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*self.prefix, sys.executable, "-c", f"from app.server import serve; {call}"],
                cwd=ROOT,
                env=env,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            eventually(lambda: self._answers(until), START_SECONDS, every=0.05)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """SIGTERM, as a container's runtime sends it."""
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        """kill -9 for the server and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def training_workers(self):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if "app.training.worker" in process.cmdline():
                    found.append(process)
        return found

    def log(self):
        return self.log_path.read_text()

    def events(self, message):
        lines = (json.loads(line) for line in self.log().splitlines() if line.startswith("{"))
        return [line for line in lines if line["message"] == message]

    def _answers(self, path):
        assert self.process.poll() is None, self.log()
        assert "worker cannot start" not in self.log(), self.log()
        with suppress(httpx.TransportError):
            return self.api.get(path).is_success
        return False
