"""Python runs the array functions of `jitk.lib` as they are, and they give NumPy's answers."""

import itertools

import numpy as np
import pytest
from oracle import assert_same, noise, special_values

from jitk.lib import counting, filters, linalg, quantiles, ranges, rearranging, searching, sorting

# The bare `raise` that leaves a case to NumPy finds no exception to raise again.
LEFT_TO_NUMPY = pytest.raises(RuntimeError, match="No active exception")


def vectors(dtype):
    """Gives vectors on both sides of each change of method, with ties, runs and special values."""
    rng = np.random.default_rng(0)
    for length in (1, 2, 7, 40, 193, 700):
        yield noise(length, dtype=dtype, seed=length)
        yield rng.integers(0, 3, length).astype(dtype)
        yield np.sort(noise(length, dtype=dtype))[::-1]
        yield rng.choice(special_values(dtype), length)


def assert_equal(got, want):
    """Compares results in which equal elements may trade places, as zeros of two signs do."""
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_sorts_and_partitions(dtype):
    for x in vectors(dtype):
        ranked = np.sort(x)
        assert_same(sorting.sorted_copy(x, True), np.sort(x, stable=True))
        assert_same(sorting.order_of(x, True), np.argsort(x, stable=True))
        assert_same(sorting.order_by_keys((x, x[::-1])), np.lexsort((x, x[::-1])))
        for low, high in {(0, 1), (len(x) // 40, len(x) // 20 + 1), (len(x) // 2, len(x)), (len(x) - 1, len(x))}:
            end, first = sorting.sorted_end(x, low, high, True, True)
            assert_same(end[low - first : high - first], np.argsort(x, stable=True)[low:high])
        for rank in {0, len(x) // 3, -1}:
            order = sorting.partition_order(x, rank)
            assert_same(np.sort(order), np.arange(len(x)))
            for found in (sorting.partitioned(x, rank), x[order]):
                assert_equal(np.concatenate([np.sort(found[:rank]), np.sort(found[rank:])]), ranked)
                assert_equal(found[rank], ranked[rank])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
def test_medians(dtype):
    for x in vectors(dtype):
        want = np.median(x)
        assert_equal(quantiles.median(x, False, type(want)), want)
        if not np.isnan(x).all():
            assert_equal(quantiles.median(x, True, type(want)), np.nanmedian(x))


@pytest.mark.parametrize("dtype", ["f8", "i2"])
@pytest.mark.parametrize("length", [1, 2, 9, 400])
def test_quantiles(dtype, length):
    x, fractions = noise(length, dtype=dtype), np.array([0, 0.1, 0.25, 0.5, 0.77, 1])
    assert_equal(quantiles.quantiles(x, fractions, False, np.float64), np.quantile(x, fractions))
    for fraction in fractions:
        assert_equal(quantiles.quantile(x, fraction, False, np.float64), np.quantile(x, fraction))


@pytest.mark.parametrize("dtype", ["f8", "i8", "u1"])
def test_searches_and_distinct_elements(dtype):
    for x, keys in itertools.pairwise(vectors(dtype)):
        table = np.sort(x)
        for side, wanted in itertools.product(("left", "right"), (keys, np.array(keys[0]))):
            assert_same(searching.searchsorted(table, wanted, side == "right"), np.searchsorted(table, wanted, side))
        assert_same(searching.isin(keys, x, False), np.isin(keys, x))
        for got, want in zip(counting.unique(x, True, True, True), np.unique(x, True, True, True), strict=True):
            assert_equal(got, want)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("count", [1, 2, 30])
def test_interpolation_and_bins(count):
    knots = np.sort(noise(count))
    x = np.concatenate([noise(300, seed=1), knots, [np.nan, np.inf, -np.inf]])
    for heights in (noise(count, seed=2), np.resize([1, np.inf, np.inf, -np.inf], count)):
        assert_same(searching.interp(x, knots, heights, None, 7), np.interp(x, knots, heights, right=7), ulp=1)
    for bins, is_right in itertools.product((knots, knots[::-1]), (False, True)):
        assert_same(searching.digitize(x, bins, is_right), np.digitize(x, bins, is_right))


@pytest.mark.parametrize("count", [1, 7, 10, 49])
@pytest.mark.parametrize("ends", [None, (0.1, 0.8)])
def test_histograms(count, ends):
    x = np.concatenate([np.linspace(0, 1, 71), np.linspace(0.1, 0.8, count + 1)])  # many lie on an edge
    edges = counting.equal_bins(x, count, ends)
    assert_same((counting.histogram(x, edges, True, None), edges), np.histogram(x, count, ends))
    assert_same(counting.histogram(x, edges**2, False, None), np.histogram(x, edges**2)[0])
    bins = (x * count).astype(int)
    assert_same(counting.bincount(bins, x, 9), np.bincount(bins, x, 9))


def test_ranges():
    for start, stop, step in [(0, 9, 2), (9, -4, -3), (3, 3, 1), (0.1, 1.0, 0.1), (1.0, -1.0, -0.3), (1.0, 0.0, 0.5)]:
        found = ranges.float_range(start, stop, step) if type(step) is float else None
        found = ranges.integer_range(start, stop, step, 2**52) if found is None else found
        assert_same(found, np.arange(start, stop, step))
    for count, has_endpoint in itertools.product((0, 1, 2, 11), (False, True)):
        assert_same(ranges.linspace(0.1, 0.7, count, has_endpoint), np.linspace(0.1, 0.7, count, has_endpoint))
        assert_same(ranges.frequencies(count + 1, 0.3, False), np.fft.fftfreq(count + 1, 0.3))
        assert_same(ranges.frequencies(count + 1, 0.3, True), np.fft.rfftfreq(count + 1, 0.3))


def test_rearranging():
    x, counts = noise(5, 3), np.array([2, 0, 1, 3, 0])
    assert_same(rearranging.repeat(x, counts, 0), np.repeat(x, counts, 0))
    assert_same(rearranging.tile(x[0], 3), np.tile(x[0], 3))
    for chosen in (counts, counts > 0):
        assert_same(rearranging.delete(x, chosen, 0), np.delete(x, chosen, 0))
    for index in (-3, 0, 2):
        assert_same(rearranging.roll(x, 4 * index, 1), np.roll(x, 4 * index, 1))
        assert_same(rearranging.delete_one(x, index, 1), np.delete(x, index, 1))
        assert_same(rearranging.insert(x[0], index, x[1]), np.insert(x[0], index, x[1]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions(mode):
    for lengths in itertools.product((1, 2, 5, 6, 13), repeat=2):
        a, v = (noise(length, dtype=int, seed=seed) for seed, length in enumerate(lengths))
        assert_same(filters.convolve(a, v, mode, False), np.convolve(a, v, mode))
        assert_same(filters.convolve(a, v[::-1], mode, True), np.correlate(a, v, mode))


@pytest.mark.parametrize("size", [1, 5, linalg.LARGEST, linalg.LARGEST + 1])
def test_small_linear_algebra(size):
    matrix, sides = noise(size, size), noise(size, 3, seed=1)
    positive = matrix @ matrix.T + np.eye(size)
    for got, want in [
        (linalg.solve(matrix, sides), np.linalg.solve(matrix, sides)),
        (linalg.inv(matrix), np.linalg.inv(matrix)),
        (linalg.det(matrix), np.linalg.det(matrix)),
        (linalg.cholesky(positive), np.linalg.cholesky(positive)),
    ]:
        assert_same(got, want, ulp=4 * size * np.linalg.cond(matrix), scale=np.abs(want).max())
    assert_same(linalg.pinv(sides, 1e-15), np.linalg.pinv(sides), ulp=16, scale=1)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_lapack_decides_on_a_singular_matrix():
    matrix = np.arange(25.0).reshape(5, 5) % 5
    assert_same(linalg.det(matrix), np.linalg.det(matrix))
    for function in (linalg.inv, linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError):
            function(matrix)


@pytest.mark.parametrize(
    "call",
    [
        lambda: quantiles.median(np.empty(0), False, np.float64),
        lambda: quantiles.quantile(np.ones(3), 1.5, False, np.float64),
        lambda: sorting.partitioned(np.ones(3), 3),
        lambda: counting.bincount(np.array([-1]), None, 0),
        lambda: counting.equal_bins(np.array([np.nan]), 3, None),
        lambda: searching.digitize(np.ones(1), np.array([1, 3, 2]), False),
        lambda: rearranging.repeat(np.ones(2), np.array([1, -1]), 0),
        lambda: filters.convolve(np.ones(2), np.ones(0), "full", False),
        lambda: linalg.polyfit(np.ones(4), np.ones(4), 2),
    ],
)
def test_errors_and_warnings_are_left_to_numpy(call):
    with LEFT_TO_NUMPY:
        call()
