"""A loop that can be raised gets the kernels of its array spelling, and still gives Python's answer bit for bit."""

import math
import threading
import warnings

import numpy as np
import pytest
from oracle import assert_same, check, noise
from reports import compare

import jitk


def product(a, b):
    c = np.zeros((len(a), b.shape[1]), a.dtype)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def scaled_product(a, b, c, alpha):
    for i in range(len(a)):
        c[i] *= 0.3
        for k in range(len(b)):
            for j in range(b.shape[1]):
                c[i, j] += alpha * a[i, k] * b[k, j]


def column_sums(x):
    out = np.ones(x.shape[1])
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if x[i, j] > -1:
                out[j] -= x[i, j]
    return out


def window_sums(x, taps):
    out = np.zeros((len(x) - 4, x.shape[1] - 5))
    for i in range(len(out)):
        for j in range(out.shape[1]):
            for down in range(5):
                for across in range(6):
                    out[i, j] += x[i + down, j + across] * taps[down, across]
    return out


def sandwich(x):
    y = x * 2 + 1
    z = np.empty_like(y)
    for i in range(len(y)):
        z[i] = y[i] if y[i] > 0 else 0.1 * y[i]
    return z * x


def products(a, b):
    out = np.empty((len(a), a.shape[1], b.shape[2]))
    for i in range(len(a)):
        out[i] = np.tanh(a[i] @ b[i])
    return out


def extremes(x):
    highest, lowest = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        high = low = x[i, 0]
        for j in range(1, x.shape[1]):
            high = max(high, x[i, j])
            if x[i, j] < low:
                low = x[i, j]
        highest[i], lowest[i] = high, low
    return highest, lowest


def roots(x, out):
    for i in range(len(x)):
        out[i] = math.sqrt(x[i])


def reciprocals(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        if x[i] > -1:
            out[i] = 1 / x[i]
    return out


def is_raised(jitted, *args):
    report = jitted.explain(*args)
    return "region:" not in report.stage("simplified") and all(loop.is_compiled for loop in report.loops)


def check_raised(function, *args, **options):
    jitted = check(function, *args, **options)
    assert jitted.stats.traces == 1 and is_raised(jitted, *args)
    return jitted


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_product_is_blocked_and_keeps_its_order(dtype, target):
    a, b = noise(13, 450, dtype=dtype), noise(450, 21, dtype=dtype, seed=1)
    assert "gemm" in check_raised(product, a, b).source(a, b)


def test_a_product_starts_from_what_its_result_holds():
    args = noise(13, 17), noise(17, 21, seed=1), noise(13, 21, seed=2), 1.7
    args[2][0, 0], args[0][0] = -0.0, -0.0
    assert "gemm" in check_raised(scaled_product, *args).source(*args)


def test_sums_down_columns_keep_their_order(device):
    check_raised(column_sums, noise(150, 37), device=device)


def test_a_sum_over_two_loops_keeps_its_order():
    check_raised(window_sums, noise(12, 14), noise(5, 6, seed=1))


def test_work_fuses_across_the_edges_of_a_loop(device):
    x = noise(1000)
    assert len(check_raised(sandwich, x, device=device).explain(x).kernels) == 1


def test_a_loop_of_products_is_one_batched_product():
    a, b = noise(20, 16, 16), noise(20, 16, 16, seed=1)
    (kernel,) = check_raised(products, a, b, ulp=64, scale=1.0).explain(a, b).kernels
    assert kernel.launches == 1


def test_an_extreme_is_the_first_and_passes_over_nan():
    x = np.random.default_rng(0).choice([0.0, -0.0, np.nan, -1.0, 1.0], (200, 12), p=[0.4, 0.4, 0.1, 0.05, 0.05])
    check_raised(extremes, x)


def test_new_sizes_need_one_more_trace():
    jitted = jitk.jit(product, strict=True)
    for side in (12, 14, 17, 23, 30):
        a, b = noise(side, side + 1), noise(side + 1, side + 2, seed=1)
        assert_same(jitted(a, b), product(a, b))
    assert jitted.stats.traces == 2 and is_raised(jitted, a, b)


@pytest.mark.parametrize("is_first_call", [True, False])
def test_a_failed_check_raises_with_just_the_earlier_writes_made(is_first_call):
    jitted, x, out = jitk.jit(roots, strict=True), np.arange(50.0), np.zeros(50)
    if not is_first_call:
        assert is_raised(jitted, x, out)
        jitted(x, np.zeros(50))
    x[30] = -1
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        jitted(x, out)
    assert_same(out, np.sqrt(np.where(np.arange(50) < 30, x, 0)))


def test_a_failed_check_comes_before_what_follows_the_loop():
    def failing(x, seen):
        roots(x, np.empty_like(x))
        seen.append(1)
        raise KeyError

    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        jitk.jit(failing)(-np.ones(50), seen := [])
    assert not seen


@pytest.mark.parametrize("setting", ["default", "raise"])
def test_conditions_are_those_of_the_branch_that_is_taken(setting):
    jitted = jitk.jit(reciprocals)
    for last in (1.0, 0.0, -np.inf, 0.0):
        compare(jitted, setting, np.append(np.ones(40), last))


def test_a_branch_leaves_alone_what_another_thread_writes():
    def odd_ones(x):
        for i in range(len(x)):
            if i % 2:
                x[i] = 1.0

    x, is_done, jitted = np.zeros(4000), threading.Event(), jitk.jit(odd_ones, strict=True)

    def keep_calling():
        while not is_done.is_set():
            jitted(x)

    (thread := threading.Thread(target=keep_calling)).start()
    while jitted.stats.calls < 3 and thread.is_alive():
        is_done.wait(0.01)
    for _ in range(2000):
        x[::2] += 1
    is_done.set()
    thread.join()
    assert_same(x, np.tile([2000.0, 1.0], 2000))


def test_what_one_iteration_holds_is_not_stored_for_all():
    def norms(a, b):
        out = np.empty(len(a))
        for i in range(len(a)):
            out[i] = np.abs(np.outer(a[i], a[i]) @ b).max()
        return out

    report = jitk.jit(norms, strict=True).explain(jitk.Spec((5000, 500), "f8"), jitk.Spec((500, 500), "f8"))
    assert report.temporary_bytes < 20e6 and "gemm" in report.stage("c")


def test_transforms_go_through_a_raised_loop():
    a, b = noise(5, 18), noise(18, 6, seed=1)
    gradient = jitk.jit(jitk.grad(lambda a, b: (product(a, b) ** 2).sum()), strict=True)
    assert_same(gradient(a, b), 2 * (a @ b) @ b.T, ulp=64, scale=100.0)
    assert is_raised(gradient, a, b)
    assert_same(jitk.jvp(product, (a, b), (a, 0 * b))[1], product(a, b), ulp=64, scale=10.0)
    assert_same(jitk.vmap(product, (0, None))(np.stack([a, -a]), b), np.stack([product(a, b), product(-a, b)]))


def test_a_raised_loop_passes_on_several_python_ints():
    def counts(x):
        low, high, doubled = 0, 0, x * 2
        for i in range(len(x)):
            if x[i] < 0:
                low += 1
            else:
                high += 2
        return low, high, doubled

    for length in (5, 50_000):
        assert check(counts, noise(length)).stats.traces == 1


def convolution(image, weights):
    out = np.zeros((len(weights), image.shape[1] - 2, image.shape[2] - 2), image.dtype)
    for o, y, x in np.ndindex(out.shape):
        for c in range(len(image)):
            for down in range(3):
                for across in range(3):
                    out[o, y, x] += weights[o, c, down, across] * image[c, y + down, x + across]
    return out


def test_several_terms_in_each_iteration_keep_their_order():
    check_raised(convolution, noise(9, 8, 14, dtype="f4"), noise(5, 9, 3, 3, dtype="f4"))


def test_a_product_of_integers_is_raised_until_it_may_wrap_around():
    a = np.random.default_rng(0).integers(-99, 99, (40, 40), "i4")
    check_raised(product, a, a.T + 1)
    jitted = jitk.jit(product, strict=True)
    jitted(a, a)
    with pytest.warns(RuntimeWarning, match="overflow encountered in scalar"):
        got = jitted(a << 9, a << 9)
    assert_same(got, (a << 9) @ (a << 9))


def first_column(a):
    out = np.zeros(len(a))
    for i in range(len(a)):
        out[i] = a[i, 0]
    return out


def test_an_index_that_is_always_out_of_range_reads_nothing():
    check(first_column, np.ones((30, 0)), strict=False)


def rows_above(a):
    out = np.zeros(a.shape, bool)
    for i in range(len(a)):
        out[i] = a[i] > 100 * i - 3
    return out


@pytest.mark.parametrize("dtype", ["u1", "u8"])
def test_a_counter_is_compared_by_its_value(dtype):
    check(rows_above, np.full((5, 3), 200, dtype))


def total_of_large(a):
    total = -0.0
    for i in range(len(a)):
        if a[i] > 100:
            total += a[i]
    return total


def test_a_total_without_terms_keeps_its_sign():
    assert math.copysign(1, check(total_of_large, np.ones(37))(np.ones(37))) == -1


def two_totals(a):
    first = second = np.zeros(a.shape[1], np.float32)
    for row in a:
        first += row
        second = second - row
    return first is second, first, second


def test_two_names_stay_one_array_if_no_step_parts_them():
    check(two_totals, np.ones((0, 3)))


def marks(counts):
    seen = np.ones(len(counts), bool)
    for i in range(len(counts)):
        seen[i] += counts[i]
    return seen


def test_a_boolean_plus_an_integer_wraps_without_a_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        seen = jitk.jit(marks, strict=True)(np.full(40, 127, np.int8))
    assert seen.all() and not caught


def covariance(x):
    cov = np.ones((x.shape[1], x.shape[1]))
    for a in range(len(cov)):
        for b in range(a + 1, len(cov)):
            total = 0.0
            for i in range(len(x)):
                total += x[i, a] * x[i, b]
            cov[a, b] = cov[b, a] = total / len(x)
    return cov


def lower_overlaps(x, out):
    for a in range(len(out)):
        for b in range(a + 1):
            out[a, b] -= x[:, a] @ x[:, b]


def test_a_product_over_a_triangle_is_raised_and_writes_only_that():
    check_raised(covariance, noise(40, 37))
    check_raised(lower_overlaps, noise(40, 37), noise(37, 37), ulp=4, scale=40)


def plus_a_truth(x):
    y = x + np.allclose(x, x)
    return y, x


def scaled_rows(x):
    y = np.array([row[::-1] for row in x]) * 2 + np.sum([row[0] for row in x > 0])
    return y, x


@pytest.mark.parametrize("function", [plus_a_truth, scaled_rows])
def test_an_array_that_is_pending_at_the_end_of_a_statement_is_worked_out(function):
    check(function, noise(30, 4))
