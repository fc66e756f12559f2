"""The memory budget and the lanes, against memory that the test controls."""

import asyncio
import os
import threading

import pytest

from app.errors import AbandonedError, BusyError, TooLargeError
from app.resources.available import limiting_cgroups
from app.resources.budget import MEGABYTE, MemoryBudget
from app.resources.request import RequestContext, current_request
from app.resources.scheduler import SMALL_BYTES, Scheduler, checkpoint, reserve


class Memory:
    """800 MB, so 100 MB of headroom, of which 200 MB are in use."""

    total, used, training = 800 * MEGABYTE, 200 * MEGABYTE, 0

    def free(self):
        return self.total - self.used - self.training

    def own(self):
        return self.used

    def held_by_training(self):
        return self.training


def secure(reservation, megabytes, is_small=False):
    reservation.secure("part", megabytes * MEGABYTE, is_small)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_cgroups_of_both_versions_and_their_ancestors_limit_the_memory(tmp_path):
    write(
        tmp_path / "v2",
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/box/memory.max": "max\n",
            "sys/fs/cgroup/pod/memory.max": "2000\n",
            "sys/fs/cgroup/pod/memory.current": "1500\n",
            "sys/fs/cgroup/pod/memory.stat": "anon 900\ninactive_file 400\nactive_file 200\n",
        },
    )
    write(  # as a container sees it: its own cgroup is the top of the mount
        tmp_path / "v1",
        {
            "proc/self/cgroup": "5:cpu:/docker/abc\n4:memory:/docker/abc\n0::/\n",
            "sys/fs/cgroup/memory/docker/memory.limit_in_bytes": "9223372036854771712\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000\n",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
            "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 500\n",
        },
    )
    for system, expected in {"v2": [(2000, 1100)], "v1": [(3000, 2500)], "macos": []}.items():
        assert [(one.limit, one.free()) for one in limiting_cgroups(tmp_path / system)] == expected


def test_what_can_never_fit_is_a_413_and_what_cannot_fit_now_is_a_429():
    memory = Memory()
    budget = MemoryBudget(memory, wait_seconds=0)
    with budget.reservation() as first, budget.reservation() as second:
        with pytest.raises(TooLargeError, match=r"510 MB.*500 MB"):
            secure(first, 510)
        secure(first, 500)
        with pytest.raises(BusyError):
            secure(second, 40)
        secure(second, 40, is_small=True)
    with budget.reservation() as third:
        memory.training = 300 * MEGABYTE
        with pytest.raises(BusyError):
            secure(third, 400)
        memory.training = 0
        secure(third, 400)
        memory.used += 400 * MEGABYTE  # what it has allocated does not count twice
        secure(third, 500)


def test_server_workers_share_one_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    budget = MemoryBudget(Memory(), wait_seconds=0)
    other = tmp_path / f"{os.getppid()}.reserved"
    other.write_bytes((400 * MEGABYTE).to_bytes(8))
    with budget.reservation() as reservation:
        with pytest.raises(BusyError):
            secure(reservation, 200)
        other.rename(tmp_path / f"{2**22 + 1}.reserved")  # no such process: it has died
        secure(reservation, 200)
        assert int.from_bytes((tmp_path / f"{os.getpid()}.reserved").read_bytes()) >= 200 * MEGABYTE


def test_work_that_only_looked_small_gives_up_its_place(tmp_path):
    def hold():
        started.release()
        while True:
            checkpoint()
            threading.Event().wait(0.005)

    async def scenario():
        scheduler = Scheduler(MemoryBudget(Memory(), 0), n_cores=1, max_uploads=1, wait_seconds=0)
        gone = asyncio.Event()

        async def receive():
            await gone.wait()
            return {"type": "http.disconnect"}

        current_request.set(RequestContext(receive, tmp_path))
        heavy = asyncio.gather(
            *(scheduler.run(hold, scheduler.tables, False) for _ in range(4)),
            return_exceptions=True,
        )
        try:
            for _ in range(4):
                await asyncio.to_thread(started.acquire)
            for _ in range(5):
                with pytest.raises(BusyError, match="large tables"):
                    await scheduler.run(
                        lambda: reserve("x", SMALL_BYTES + 1), scheduler.tables, True
                    )
            await scheduler.run(lambda: reserve("x", SMALL_BYTES), scheduler.tables, True)
        finally:
            gone.set()
        assert [type(result) for result in await heavy] == [AbandonedError] * 4

    started = threading.Semaphore(0)
    asyncio.run(scenario())
