"""A real `dask scheduler` and one-thread `dask worker`s on loopback, for tests and benchmarks."""

import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import count

from distributed import Client

from tests.servers import ROOT, START_SECONDS, eventually, free_port


class Cluster:
    def __init__(self, folder, n_workers):
        self.folder, self.n_workers, self.port = folder, n_workers, free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.workers, self.scheduler, self.client = {}, None, None
        self._names = (f"worker-{number}" for number in count())

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.scheduler = self._dask("scheduler", "--port", str(self.port))
        self.start_workers(self.n_workers)

    def start_workers(self, n):
        for _ in range(n):
            name = next(self._names)
            options = ["--name", name, "--nthreads", "1", "--no-nanny", "--memory-limit", "0"]
            options += ["--local-directory", self.folder, "--preload", "app.training.preload"]
            options += ["--preload", "tests.holding"]
            self.workers[name] = self._dask("worker", self.address, *options)
        self.client = self.client or Client(self.address, timeout=60, set_as_default=False)
        eventually(lambda: self._addresses().keys() == self.workers.keys(), START_SECONDS, 0.2)

    @contextmanager
    def holding(self):
        """A forest that starts in this block reports some rounds, and cannot end within it."""
        (hold := self.folder / "hold").touch()
        try:
            yield
        finally:
            hold.unlink()

    def running_tasks(self):
        """The keys of the tasks that each worker is running."""
        running = self.client.run(lambda dask_worker: [str(key) for key in dask_worker.active_keys])
        addresses = self._addresses()
        return [running[addresses[name]] for name in self.workers]

    def kill_worker(self, index):
        worker = self.workers.pop(list(self.workers)[index])
        worker.kill()
        worker.wait()

    def stop(self):
        """The scheduler dies first, with no farewell."""
        if self.client:
            self.client.close()
        for process in filter(None, (self.scheduler, *self.workers.values())):
            process.kill()
            process.wait()
        self.workers, self.client = {}, None

    def _addresses(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {worker["name"]: address for address, worker in workers.items()}

    def _dask(self, *args):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self.folder / "dask.log").open("a") as log:
            command = [sys.executable, "-m", "dask", *args, *loopback]
            env = os.environ | {
                "DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START": "False",
                "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
            }
            return subprocess.Popen(command, cwd=ROOT, env=env, stdout=log, stderr=log)
