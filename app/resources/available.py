"""How much memory the service may use, and how much of that is free just now."""

import multiprocessing
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# A process of the service that holds more than this is training, and will give the rest back.
_IDLE_PROCESS_BYTES = 300 * 2**20


class _CgroupFiles(NamedTuple):
    mount: str
    limit: str
    usage: str
    page_cache: tuple[str, str]  # lines of memory.stat


_V1 = _CgroupFiles(
    "sys/fs/cgroup/memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_inactive_file", "total_active_file"),
)
_V2 = _CgroupFiles(
    "sys/fs/cgroup", "memory.max", "memory.current", ("inactive_file", "active_file")
)


class Cgroup(NamedTuple):
    folder: Path
    files: _CgroupFiles
    limit: int

    def free(self) -> int:
        """The page cache counts as free, since the kernel drops it before it kills."""
        stat = dict(line.split() for line in (self.folder / "memory.stat").read_text().splitlines())
        cache = sum(int(stat.get(name, 0)) for name in self.files.page_cache)
        return self.limit - int((self.folder / self.files.usage).read_text()) + cache


def limiting_cgroups(root: Path = Path("/")) -> list[Cgroup]:
    """This process's cgroup and its ancestors, where they allow less than the machine has."""
    membership, found = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, own = _V1 if controllers else _V2, Path(path.lstrip("/"))
        # A container may see its own cgroup at the top of the mount, whatever the path says.
        for folder in (root / files.mount / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such folder, or the limit is "max"
                found.append(Cgroup(folder, files, int((folder / files.limit).read_text())))
    return [cgroup for cgroup in found if cgroup.limit < psutil.virtual_memory().total]


def n_workers() -> int:
    """The server workers of this machine. The variable is uvicorn's own."""
    return int(os.environ.get("WEB_CONCURRENCY", 1))


class AvailableMemory:
    """The tightest of the machine, the cgroups, and a `limit` on the service's own processes."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._cgroups = limiting_cgroups()
        self._process = psutil.Process()
        self._others: list[psutil.Process] = []
        self._others_due = 0.0
        limits = [cgroup.limit for cgroup in self._cgroups] + ([limit] if limit else [])
        self.total: int = min([psutil.virtual_memory().total, *limits])

    def free(self) -> int:
        amounts = [psutil.virtual_memory().available, *(one.free() for one in self._cgroups)]
        if self._limit:
            amounts.append(self._limit - self.own() - sum(self._sizes_of_others()))
        return int(min(amounts))

    def own(self) -> int:
        return int(self._process.memory_info().rss)

    def held_by_training(self) -> int:
        return sum(max(0, size - _IDLE_PROCESS_BYTES) for size in self._sizes_of_others())

    def _sizes_of_others(self) -> list[int]:
        """Of the training workers, and of the other server workers."""
        if time.monotonic() > self._others_due:  # finding them reads every process's entry
            supervisor = multiprocessing.parent_process()  # uvicorn's, if it has workers
            top = psutil.Process(supervisor.pid if supervisor else None)
            family = [top, *top.children(recursive=True)]
            self._others = [process for process in family if process != self._process]
            self._others_due = time.monotonic() + 1
        sizes = []
        for process in self._others:
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
        return sizes
