"""The memory budget and the lanes, against memory that the test controls."""

import asyncio
import json
import logging
import os
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.errors import AbandonedError, BusyError, TooLargeError
from app.logs import BackgroundHandler
from app.registry.records import UNFINISHED, Recipe
from app.registry.registry import Registry
from app.resources import round_robin
from app.resources.available import limiting_cgroups
from app.resources.budget import MEGABYTE, MemoryBudget
from app.resources.request import RequestContext, current_request
from app.resources.scheduler import SMALL_BYTES, Scheduler, checkpoint, holding, reserve
from app.serving.cache import ModelCache
from app.settings import Settings
from app.tables import ReadOptions, from_rows
from app.training import local, trainer
from app.training.local import LocalExecutor
from app.training.trainer import Trainer
from tests.servers import START_SECONDS, eventually
from tests.service.helpers import ENDLESS, endless_rows


class Memory:
    """800 MB, so 100 MB of headroom, of which 200 MB are in use."""

    total, used, training = 800 * MEGABYTE, 200 * MEGABYTE, 0

    def free(self):
        return self.total - self.used - self.training

    def own(self):
        return self.used

    def held_by_training(self):
        return self.training


def allocate(reservation, megabytes, is_small=False):
    reservation.reserve("part", megabytes * MEGABYTE, is_small)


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
            allocate(first, 510)
        allocate(first, 500)
        with pytest.raises(BusyError):
            allocate(second, 40)
        allocate(second, 40, is_small=True)
    with budget.reservation() as third:
        memory.training = 300 * MEGABYTE
        with pytest.raises(BusyError):
            allocate(third, 400)
        memory.training = 0
        allocate(third, 400)
        memory.used += 400 * MEGABYTE  # what it has allocated does not count twice
        allocate(third, 500)


def test_a_small_request_is_never_called_too_large():
    memory = Memory()
    memory.used = 790 * MEGABYTE
    with MemoryBudget(memory, wait_seconds=0).reservation() as small, pytest.raises(BusyError):
        allocate(small, 10, is_small=True)


def test_callers_of_a_model_that_is_slow_to_load_hold_up_no_other_model(tmp_path):
    class Cache(ModelCache):
        def _resolve(self, ref):
            assert ref != "slow" or is_loaded.wait(30)
            return ref

    async def scenario(cache):
        waiting = asyncio.gather(*(cache.get("slow") for _ in range(100)))
        await asyncio.sleep(0)
        assert await cache.get("other") == "other"
        is_loaded.set()
        assert await waiting == ["slow"] * 100

    is_loaded = threading.Event()
    with closing(Registry(Settings(data_dir=tmp_path))) as registry:
        asyncio.run(scenario(Cache(registry, MEGABYTE, MemoryBudget(Memory(), 0))))


def test_uploads_read_in_different_iterations_of_the_event_loop():
    async def scenario():
        scheduler = Scheduler(MemoryBudget(Memory(), 0), n_cores=1, max_uploads=9, wait_seconds=0)
        uploads = [asyncio.create_task(scheduler.wait_to_read()) for _ in range(9)]
        counts = [0]
        while counts[-1] < 9:
            await asyncio.sleep(0)
            counts.append(sum(upload.done() for upload in uploads))
        return set(counts)

    assert asyncio.run(scenario()) == set(range(10))


def test_a_log_that_nobody_reads_blocks_nothing_and_says_what_it_dropped():
    def log(message):
        handler.handle(logging.makeLogRecord({"msg": message, "levelname": "INFO"}))

    reading, writing = os.pipe()
    with os.fdopen(reading) as lines, os.fdopen(writing, "w") as stream:
        handler = BackgroundHandler(stream, max_waiting=10)
        log("x" * 2**21)  # more than a pipe holds
        select.select([lines], [], [])
        for number in range(50):
            log(str(number))
        messages = [json.loads(lines.readline())["message"] for _ in range(11)]
        assert messages[1:] == list(map(str, range(10)))
        log("last")
        assert json.loads(lines.readline())["count"] == 40
        assert json.loads(lines.readline())["message"] == "last"


def test_a_job_waits_in_the_queue_for_memory_and_is_stopped_when_it_runs_out(tmp_path, monkeypatch):
    def ended(result):
        return any(result in record.get("result", "") for record in records)

    records, memory = [], Memory()
    monkeypatch.setattr(trainer.log, "info", lambda _, extra: records.append(extra))
    monkeypatch.setattr(local, "_LARGE_BYTES", 0)
    settings, budget = Settings(data_dir=tmp_path), MemoryBudget(memory, wait_seconds=0.1)
    registry = Registry(settings)
    table = from_rows(endless_rows(), None, ReadOptions(), settings)
    nothing = dict.fromkeys(["filename", "name", "source_id", "idempotency_key"])
    recipe = Recipe(target="churn", **ENDLESS)
    model_id = Trainer(registry, settings, [], budget).submit(recipe, table, tags={}, **nothing)
    memory.training = 510 * MEGABYTE  # another job's
    executor = LocalExecutor(1, settings.max_job_memory_bytes, budget.is_exhausted)
    with closing(registry), closing(Trainer(registry, settings, [executor], budget)):
        eventually(lambda: ended("queued again"), START_SECONDS)
        memory.training = 0
        eventually(lambda: registry.jobs.rounds(model_id, 0, 0)[0])
        assert not ended("no memory left")
        memory.training = 590 * MEGABYTE
        eventually(lambda: ended("no memory left"))
        assert registry.models.get(model_id).status in UNFINISHED


def test_server_workers_share_one_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    budget = MemoryBudget(Memory(), wait_seconds=0)
    other = tmp_path / f"{os.getppid()}.reserved"
    other.write_bytes((400 * MEGABYTE).to_bytes(8))
    with budget.reservation() as reservation:
        with pytest.raises(BusyError):
            allocate(reservation, 200)
        other.rename(tmp_path / f"{2**22 + 1}.reserved")  # no such process: it has died
        allocate(reservation, 200)
        assert int.from_bytes((tmp_path / f"{os.getpid()}.reserved").read_bytes()) >= 200 * MEGABYTE


@pytest.mark.parametrize(("is_sparing", "n_places"), [(False, 3), (True, 2)])
def test_heavy_tasks_take_turns_on_the_cores(tmp_path, monkeypatch, is_sparing, n_places):
    def work():
        own = object()
        # No task ends until all have run, and until every place has been in use at once.
        while (len(seen) < 4 or max(counts) < n_places or len(counts) < 40) and len(counts) < 5000:
            checkpoint()
            seen.add(own)
            running.add(own)
            counts.append(len(running))
            time.sleep(0.001)
            running.remove(own)

    async def scenario():
        scheduler = Scheduler(MemoryBudget(Memory(), 0), n_cores=3, max_uploads=1, wait_seconds=0)
        if is_sparing:
            scheduler.time_slices.spare_a_core()
        current_request.set(RequestContext(asyncio.Event().wait, tmp_path))
        await asyncio.gather(*(scheduler.run(work, scheduler.tables, False) for _ in range(4)))

    monkeypatch.setattr(round_robin, "_LATE_SECONDS", 60)
    seen, running, counts = set(), set(), [0]
    asyncio.run(scenario())
    assert (len(seen), max(counts)) == (4, n_places)


def test_a_task_that_is_blocked_in_its_time_slice_holds_up_no_other():
    slices = round_robin.RoundRobin(n_cores=1)
    slices.wait_for_slice("blocked")
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(slices.wait_for_slice, "other").result(30)
        finally:
            slices.end_slice("blocked")


def test_a_task_that_waits_for_a_lock_leaves_its_time_slice_to_others(tmp_path, monkeypatch):
    def draw():
        has_started.set()
        with holding(lock):
            pass

    async def scenario():
        scheduler = Scheduler(MemoryBudget(Memory(), 0), n_cores=1, max_uploads=1, wait_seconds=0)
        current_request.set(RequestContext(asyncio.Event().wait, tmp_path))
        with lock:
            waiting = asyncio.create_task(scheduler.run(draw, scheduler.analysis, False))
            await asyncio.to_thread(has_started.wait, 30)
            other = asyncio.create_task(scheduler.run(checkpoint, scheduler.tables, False))
            done, _ = await asyncio.wait([other], timeout=30)
        await asyncio.gather(waiting, other)
        assert done

    monkeypatch.setattr(round_robin, "_LATE_SECONDS", 60)
    lock, has_started = threading.Lock(), threading.Event()
    asyncio.run(scenario())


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
