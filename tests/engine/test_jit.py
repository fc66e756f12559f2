"""The vector operations and single instructions against numpy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import strategies as st
from numba import types

from ensembles.jit import elementary, intrinsics, simd
from ensembles.jit.decorators import kernel
from tests.engine.tables import for_all, seeds

WIDTH = simd.VECTOR_WIDTH


@kernel
def _use_lanes(integers, floats, at, count, out):
    whole, real = simd.load(integers, at), simd.load(floats, at)
    simd.store(out, 0, simd.as_floats((whole * 3 - whole + 1) & 0xFF))
    simd.store(out, WIDTH, (real * real - simd.broadcast(2.0)) / (real + 0.5))
    is_early = simd.lane_numbers() < count
    simd.store(out, 2 * WIDTH, simd.where((real > 0.0) & is_early, real, -1.0))
    return (
        simd.sum_of(whole),
        simd.highest_of(whole),
        simd.highest_of(real),
        simd.as_bits(whole >= 0),
    )


@for_all(seed=seeds, at=st.integers(0, WIDTH), count=st.integers(-1, WIDTH + 1))
def test_vectors_compute_what_numpy_does_at_any_alignment(seed, at, count):
    random = np.random.default_rng(seed)
    integers = random.integers(-2, 3, 2 * WIDTH) * (2**55 + 7)
    floats, out = random.integers(-9, 9, 2 * WIDTH).astype(float), np.full((4, WIDTH), 7.0)
    found = _use_lanes(integers, floats, at, count, out)
    whole, real = integers[at : at + WIDTH], floats[at : at + WIDTH]
    assert found == (whole.sum(), whole.max(), real.max(), (whole >= 0) @ 2 ** np.arange(WIDTH))
    assert (out[0] == (2 * whole + 1) & 0xFF).all()
    assert (out[1] == (real**2 - 2) / (real + 0.5)).all()
    assert (out[2] == np.where((real > 0) & (np.arange(WIDTH) < count), real, -1)).all()
    assert (out[3] == 7).all()


@kernel
def _move_lanes(integers, floats, at, out):
    whole, (firsts, seconds) = simd.load(integers, at), simd.load_pairs(integers, at)
    simd.store(out, 0, firsts)
    simd.store(out, WIDTH, seconds)
    simd.store(out, 2 * WIDTH, simd.load_strided(integers, at, 3))
    simd.store(out, 3 * WIDTH, simd.prefix_sums(whole))
    simd.store(out, 4 * WIDTH, simd.broadcast_last(whole))
    simd.store(out, 5 * WIDTH, simd.bits_of_floats(simd.load(floats, at)) ^ whole)
    simd.store(out, 6 * WIDTH, at)


@for_all(seed=seeds, at=st.integers(0, WIDTH))
def test_lanes_are_gathered_and_moved_as_numpy_does(seed, at):
    random, out = np.random.default_rng(seed), np.zeros((7, WIDTH), np.int64)
    integers, floats = random.integers(-(2**59), 2**59, 4 * WIDTH), random.normal(size=2 * WIDTH)
    _move_lanes(integers, floats, at, out)
    whole, bits = integers[at : at + WIDTH], floats[at : at + WIDTH].view(np.int64)
    apart = [integers[at + first :: step][:WIDTH] for first, step in ((0, 2), (1, 2), (0, 3))]
    same = np.full(WIDTH, whole[-1]), bits ^ whole, np.full(WIDTH, at)
    assert np.array_equal(out, [*apart, whole.cumsum(), *same])


@kernel
def _compare(values, limit):
    own, bits = simd.load(values, 0), simd.as_bits
    orders = bits(own < limit), bits(own <= limit), bits(own > limit), bits(own >= limit)
    return simd.lane_count(values), orders, bits(own != limit)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64, np.float64])
def test_lanes_are_compared_by_their_own_type(dtype):
    values = np.resize([-2, 1, 0, 3, 1], 64 // np.dtype(dtype).itemsize).astype(dtype)
    count, orders, differs = _compare(values, 1)
    found = [[bits >> lane & 1 for lane in range(count)] for bits in (*orders, differs)]
    assert np.array_equal(found, [values < 1, values <= 1, values > 1, values >= 1, values != 1])


@kernel
def _keep(values, bits, out):
    simd.store_compressed(values, 0, simd.load(values, 0), bits)
    simd.store_first(out, 1, simd.load(values, 0), intrinsics.count_bits(bits))


@for_all(bits=st.integers(0, 2**16 - 1) | st.just(2**16 - 1))
def test_chosen_lanes_are_written_together_and_nothing_after_them(bits):
    values, out = np.arange(1, 17, dtype=np.uint32), np.zeros(18, np.uint32)
    _keep(values, bits, out)
    kept = [lane + 1 for lane in range(16) if bits >> lane & 1]
    assert out.tolist() == [0, *kept] + [0] * (17 - len(kept))


@kernel
def _use_functions(values, exps, logs):
    for i in range(len(values)):
        exps[i] = elementary.bounded_exp(values[i])
        logs[i] = elementary.positive_log(exps[i])


def test_exp_and_log_are_right_to_thirteen_digits():
    values = np.append(np.linspace(-310, 310, 5001), [0, 1e-9, -1e-9, 1e300, -1e300])
    exps, logs = np.empty((2, len(values)))
    _use_functions(values, exps, logs)
    np.testing.assert_allclose(exps, np.exp(values.clip(-300, 300)), rtol=1e-13)
    np.testing.assert_allclose(logs, np.log(exps), rtol=1e-13)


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
        while not intrinsics.compare_and_swap(counters, 1, seen, seen + 1):
            seen = intrinsics.atomic_read(counters, 1)


def test_atomic_updates_from_many_threads_lose_nothing():
    counters = np.zeros(2, np.int64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(_count_up, [counters] * 4, [500_000] * 4))
    assert counters.tolist() == [2_000_000] * 2


@intrinsics.instruction
def _convert_by_halves(_, integers):
    kind = simd._VectorType(types.float64, WIDTH)
    return kind(integers), lambda context, builder, _, args: simd._convert_by_halves(
        builder, args[0], context.get_value_type(kind)
    )


@kernel
def _convert(integers, out):
    simd.store(out, 0, simd.as_floats(simd.load(integers, 0)))
    simd.store(out, WIDTH, _convert_by_halves(simd.load(integers, 0)))


@for_all(100, integers=st.lists(st.integers(-(2**63), 2**63 - 1), min_size=WIDTH, max_size=WIDTH))
def test_integers_round_to_the_same_floats_on_every_cpu(integers):
    out = np.empty((2, WIDTH))
    _convert(np.array(integers), out)
    assert out.tolist() == [list(map(float, integers))] * 2
