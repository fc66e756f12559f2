"""The vector operations and single instructions against numpy, and the cache of kernels."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import strategies as st

from ensembles import compiled, intrinsics, lanes
from ensembles.compiled import kernel
from tests.engine.tables import for_all, seeds

WIDTH = lanes.SLACK


@kernel
def _use_lanes(integers, floats, at, count, out):
    whole, real = lanes.load(integers, at), lanes.load(floats, at)
    lanes.store(out, 0, lanes.as_floats((whole * 3 - whole + 1) & 0xFF))
    lanes.store(out, WIDTH, (real * real - lanes.everywhere(2.0)) / (real + 0.5))
    lanes.store(out, 2 * WIDTH, lanes.where((real > 0.0) & lanes.first_lanes(count), real, -1.0))
    return (
        lanes.sum_of(whole),
        lanes.sum_of(real),
        lanes.highest_of(real),
        lanes.as_bits(whole >= 0),
    )


@for_all(seed=seeds, at=st.integers(0, WIDTH), count=st.integers(-1, WIDTH + 1))
def test_vectors_compute_what_numpy_does_at_any_alignment(seed, at, count):
    random = np.random.default_rng(seed)
    integers = random.integers(-2, 3, 2 * WIDTH) * (2**55 + 7)
    floats, out = random.integers(-9, 9, 2 * WIDTH).astype(float), np.full((4, WIDTH), 7.0)
    found = _use_lanes(integers, floats, at, count, out)
    whole, real = integers[at : at + WIDTH], floats[at : at + WIDTH]
    assert found == (whole.sum(), real.sum(), real.max(), (whole >= 0) @ 2 ** np.arange(WIDTH))
    assert (out[0] == (2 * whole + 1) & 0xFF).all()
    assert (out[1] == (real**2 - 2) / (real + 0.5)).all()
    assert (out[2] == np.where((real > 0) & (np.arange(WIDTH) < count), real, -1)).all()
    assert (out[3] == 7).all()


@kernel
def _use_instructions(word, sums):
    intrinsics.add_pair(sums, 1, word, 5)
    return intrinsics.lowest_bit(word), intrinsics.count_bits(word)


@for_all(word=st.integers(-(2**63), 2**63 - 2))
def test_single_instructions_compute_what_python_does(word):
    sums, bits = np.ones(4, np.int64), f"{word % 2**64:064b}"
    assert _use_instructions(word, sums) == (64 - len(bits.rstrip("0")), bits.count("1"))
    assert sums.tolist() == [1, 1 + word, 6, 1]


@kernel
def _count_up(counters, times):
    for _ in range(times):
        intrinsics.atomic_add(counters, 0, 1)
        seen = intrinsics.atomic_read(counters, 1)
        while not intrinsics.atomic_swap_if(counters, 1, seen, seen + 1):
            seen = intrinsics.atomic_read(counters, 1)


def test_atomic_updates_from_many_threads_lose_nothing():
    counters = np.zeros(2, np.int64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_count_up, [counters] * 4, [500_000] * 4))
    assert counters.tolist() == [2_000_000] * 2


OUTER = """
from ensembles.compiled import kernel
from ensembles.middle import inner

@kernel
def outer():
    return inner()

print(outer(), len(outer.stats.cache_hits))
"""
INNER = "from ensembles.compiled import helper\n\n@helper\ndef inner():\n    return {}\n"


def test_a_cached_kernel_is_reused_until_a_helper_two_imports_away_changes(tmp_path):
    package = tmp_path / "ensembles"
    package.mkdir()
    shutil.copy(compiled.__file__, package)
    (package / "__init__.py").touch()
    (package / "outer.py").write_text(OUTER)
    (package / "middle.py").write_text("from ensembles.inner import inner\n")

    def answer_and_hits(value):
        (package / "inner.py").write_text(INNER.format(value))
        command = [sys.executable, "-B", "-m", "ensembles.outer"]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert [answer_and_hits(value) for value in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
