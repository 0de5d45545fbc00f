"""Memory follows the elements of a large array that are written, as in NumPy."""

import sys

import numpy as np
import psutil
import pytest
from oracle import assert_same, noise

import jitk
from jitk.codegen.fuse.zeros import LAZY_BYTES

HUGE = 100_000_000


def padded(x, n):
    out = np.zeros(n)
    out[3 : 3 + len(x)] = np.tanh(x) * 2
    return out


def never_written(x, n):
    return np.zeros((n // 100, 100))


def complex_columns(x, n):
    out = np.zeros((len(x), n // len(x) // 2), complex, order="F")
    out[:, 2] += x * 1j
    return out.T


def scattered(x, n):
    out = np.zeros(n, np.int64)
    np.add.at(out, (x * x * 100).astype(int), 1)
    return out


def filled_by_a_loop(x, n):
    out, count = np.zeros_like(x, shape=n), 0
    for v in x:
        if v > 0:
            out[count] = v
            count += 1
    return out


def made_in_a_branch(x, n):
    if x[0] < 100:
        out = np.zeros(n)
        for i in range(len(x)):
            out[i] = x[i]
        return out
    return x


def by_np_pad(x, n):
    return np.pad(x * 2, (0, n))


FUNCTIONS = [padded, never_written, complex_columns, scattered, filled_by_a_loop, made_in_a_branch, by_np_pad]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to drop pages")
@pytest.mark.parametrize("function", FUNCTIONS)
def test_huge_zeros_stay_untouched(function):
    jitted, x, process = jitk.jit(function, strict=True), noise(1000), psutil.Process()
    before = process.memory_info().rss
    results = [jitted(x, HUGE) for _ in range(3)]
    assert process.memory_info().rss - before < 200 << 20 < results[0].nbytes
    assert jitted.stats.traces == 1


@pytest.mark.parametrize("function", FUNCTIONS)
def test_zeros_in_memory_that_was_used_before(function):
    jitted, x, n = jitk.jit(function, strict=True), noise(1000), LAZY_BYTES // 8 + 12_345
    for _ in range(3):
        assert_same(result := jitted(x, n), function(x, n), ulp=4)
        result.fill(7)
        del result


def test_a_mapped_file_is_really_zeroed(tmp_path):
    def wipe(a):
        a[:] = 0

    (mapped := np.memmap(tmp_path / "data", np.uint8, "w+", shape=LAZY_BYTES + 5)).fill(1)
    jitk.jit(wipe, strict=True)(mapped)
    assert not mapped.any()


def test_a_size_that_grows_into_the_huge_gets_a_plan_of_its_own():
    jitted, x = jitk.jit(padded, strict=True), noise(1000)
    for n in (5000, 6000, LAZY_BYTES, 7000):
        assert_same(jitted(x, n)[:9000], padded(x, n)[:9000], ulp=4)
    assert "clear_" in jitted.source(x, HUGE) and "clear_" not in jitted.source(x, 5000)
    assert str(jitted.profile(x, HUGE))
