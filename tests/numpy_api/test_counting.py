"""Counting into bins, at sizes on both sides of where threads take over."""

import numpy as np
import pytest
from oracle import assert_same, check, noise
from reports import compare

import jitk

SIZES = [20_000, 200_003]


def near_edges(size, bins, ends):
    """Values on each edge and next to it, among random ones, infinities and a NaN."""
    edges, values = np.linspace(*ends, bins + 1), np.random.default_rng(bins).uniform(ends[0] - 1, ends[1] + 1, size)
    special = np.concatenate(
        [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), [np.inf, -np.inf, np.nan]]
    )
    values[: len(special)] = special
    return np.random.default_rng(0).permutation(values)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("bins", "ends"), [(1, (0, 1)), (7, (-0.3, 2.9)), (200, (0, 10)), (3001, (1e5, 1e5 + 0.7))])
def test_a_histogram_has_numpys_counts_and_edges(size, bins, ends):
    x, weights = near_edges(size, bins, ends), np.arange(size) % 13 * 0.5
    check(lambda x, w: (*np.histogram(x, bins, ends), np.histogram(x, bins, ends, True, w)[0]), x, weights)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("bins", [9, (5, 40)])
def test_a_histogram_of_pairs(size, bins):
    ends, (across, down) = [(-1, 1.5), (0.1, 7)], np.broadcast_to(bins, 2).tolist()
    x, y = near_edges(size, across, ends[0]), near_edges(size, down, ends[1])[::-1]
    check(lambda x, y: (*np.histogram2d(x, y, bins, ends), np.histogram2d(x, y, bins, ends, weights=y > 1)[0]), x, y)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", ["i8", "i2", "u1", "u4"])
def test_bincount_takes_its_length_from_the_data(size, dtype):
    jitted = jitk.jit(lambda x, w: (np.bincount(x), np.bincount(x, w * 2, 20)), strict=True)
    for highest in (50, 250, 90, 130):
        x, w = np.random.default_rng(highest).integers(0, highest, size).astype(dtype), noise(size)
        assert_same(jitted(x, w), jitted.__wrapped__(x, w), ulp=64, scale=100)
    assert jitted.stats.traces == 1 and not jitted.explain(x, w).numpy


@pytest.mark.parametrize("index", [-1, 2**40])
def test_a_bad_index_raises_as_in_numpy(index):
    jitted, x = jitk.jit(lambda x: np.bincount(x + 0)), np.arange(100_000) % 9
    jitted(x)
    x[5] = index
    with pytest.raises(ValueError if index < 0 else MemoryError):
        jitted(x)


def test_new_sizes_need_few_traces():
    jitted = jitk.jit(lambda x: np.histogram(x, 30, (-2, 2), weights=np.rint(x))[0], strict=True)
    for size in range(100_000, 900_000, 70_001):
        assert_same(jitted(x := noise(size)), jitted.__wrapped__(x))
    assert jitted.stats.traces == 2


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    found = set()
    for threads in "137":
        monkeypatch.setenv("JITK_NUM_THREADS", threads)
        found.add(jitk.jit(lambda x: np.histogram(x, 30, (-2, 2), weights=x)[0], strict=True)(noise(500_000)).tobytes())
    assert len(found) == 1


@pytest.mark.parametrize(
    ("ufunc", "dtype"), [(np.add, "f8"), (np.add, "f4"), (np.add, "u1"), (np.maximum, "i4"), (np.bitwise_xor, "i8")]
)
def test_threads_share_a_long_ufunc_at(ufunc, dtype):
    def function(index, values):
        totals = np.zeros(101, dtype)
        ufunc.at(totals, index, values)
        return totals

    index, values = noise(200_003, dtype="i8"), noise(200_003, dtype="i2", seed=1).astype(dtype)
    check(function, index, values)
    assert any(kernel.is_threaded for kernel in jitk.jit(function).explain(index, values).kernels)
    index[77] = 101
    check(function, index, values)


@pytest.mark.parametrize("setting", ["default", "raise"])
@pytest.mark.parametrize("value", [1e308, np.inf, 1.0])
def test_a_shared_add_at_warns_as_numpys_does(setting, value):
    def function(index, values):
        np.add.at(totals := np.zeros(5), index, values)
        return totals

    compare(jitk.jit(function), setting, np.arange(100_000) % 5, np.full(100_000, value))


def test_a_selection_is_counted_where_it_lies():
    def function(x, w):
        keep = w > -0.5
        return np.bincount(x[keep], w[keep] > 1, 40), np.histogram(w[keep], 9, (0, 2), weights=(x * 1.0)[keep])[0]

    jitted, x, w = jitk.jit(function, strict=True), np.arange(100_000) % 40, noise(100_000)
    x[w < -0.5] = -1
    assert_same(jitted(x, w), function(x, w))
    assert not jitted.explain(x, w).numpy
    for args in [(x * 2, w), (x, w - 100), (x, w)]:  # more bins than the least, and nothing to count
        assert_same(jitted(*args), function(*args))


def test_labels_that_change_between_two_counts():
    def function(x, step):
        first = np.bincount(x)
        x += step
        return first, np.bincount(x)

    jitted = jitk.jit(function)
    for step in (0, 0, 3, 0):
        assert_same(jitted(np.arange(50_000) % 7, step), function(np.arange(50_000) % 7, step))
