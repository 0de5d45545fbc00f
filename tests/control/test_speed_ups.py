"""What makes a compiled loop quick: fewer checks, an interior, totals in lanes, and results that are not copied."""

import os
import random

import numpy as np
import pytest
from border_programs import BorderProgram
from oracle import assert_same, check
from stages.comparing import comparing_stages

import jitk


def is_replayed(jitted):
    return (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_a_brief_inner_loop_never_calls_the_pool():
    def steps(a, x):
        for t in range(x.shape[1] - 1):
            for i in range(len(a)):
                for j in range(len(a)):
                    x[i, t + 1] += a[i, j] * x[j, t]

    args = np.arange(25.0).reshape(5, 5) / 70, np.ones((5, 100))
    jitted = check(steps, *args)
    assert is_replayed(jitted) and not any(loop.is_threaded for loop in jitted.explain(*args).loops)


def knapsack(weights, values, best):
    for item in range(len(weights)):
        for room in range(best.shape[1]):
            best[item + 1, room] = best[item, room]
            if weights[item] <= room:
                best[item + 1, room] = max(best[item, room], best[item, room - weights[item]] + values[item])


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_an_index_that_is_shifted_by_data_needs_no_gather(dtype):
    weights, best = np.array([3, 0, 70, 500, 199], dtype), np.zeros((6, 200), dtype)
    jitted = check(knapsack, weights, weights + 1, best)
    assert is_replayed(jitted) and "gather" not in jitted.source(weights, weights, best)


@pytest.mark.parametrize("weight", [-5, -(2**50), 2**50])
def test_a_shift_that_leaves_the_array_is_still_caught(weight):
    check(knapsack, np.array([3, weight]), np.array([1, 2]), np.zeros((3, 200), np.int64), strict=False)


def test_a_test_of_the_users_saves_the_check_of_an_index():
    def neighbours(grid, at):
        total = 0.0
        for i in at:
            if 0 <= i < len(grid) and grid[i] > total:
                total += grid[i]
        return total

    args = np.arange(50.0), np.array([3, -1, 50, 49, 7] * 20)
    jitted = check(neighbours, *args)
    assert is_replayed(jitted) and "FAIL(" not in jitted.source(*args).partition("// line")[2]


def test_the_interior_can_be_left_by_a_break():
    def until_a_peak(y):
        total = 0.0
        for i in range(len(y)):
            total += y[i - 1]
            if total < y[i]:
                break
        return total

    assert is_replayed(check(until_a_peak, np.where(np.arange(500) == 300, 1e4, 1.0)))


def blurred(u, steps):
    for _ in range(steps):
        new = np.empty(len(u))
        for i in range(len(u)):
            new[i] = u[max(i - 1, 0)] + u[int(u[i] > 2)]
        u = new
    return u


def blurred_in_place(u, steps):
    new = np.zeros(len(u))
    for _ in range(steps):
        for i in range(len(u)):
            new[i] = u[max(i - 1, 0)] + u[int(u[i] > 2)]
        u = new
    return u


@pytest.mark.parametrize(("function", "is_independent"), [(blurred, True), (blurred_in_place, False)])
def test_a_new_array_is_apart_from_the_last_steps(function, is_independent):
    args = np.arange(20_000.0) % 5, 3
    jitted = check(function, *args)
    assert is_replayed(jitted) and jitted.explain(*args).loops[1].is_threaded == is_independent


def test_variables_that_swap_are_assigned_at_once():
    def flips(x):
        a, b = True, False
        for value in x:
            a, b = b, not a
            x[0] += value * a
        return a, b

    assert is_replayed(check(flips, np.ones(71)))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8"])
def test_totals_of_integers_get_threads_and_lanes(dtype, target):
    def pairs(x, at):
        rises, farthest = 0, 0
        for i in range(len(x)):
            farthest = max(farthest, int(at[i]))
            for j in range(i):
                if x[j] < x[i]:
                    rises += 1
        return rises, farthest

    x = np.random.default_rng(0).integers(0, 99, 500)
    args = x.astype(dtype), x
    jitted = check(pairs, *args)
    outer, *_, inner = jitted.explain(*args).loops
    assert is_replayed(jitted) and outer.is_threaded and inner.is_vectorised


def test_a_sum_that_may_overflow_keeps_its_order():
    def total(x):
        found = x[0]
        for value in x:
            found += value
        return found

    # Every fourth term has one sign, so a lane's part would overflow where the whole does not.
    x = np.array([0, 0, 2**62, -(2**62)] * 50)
    with np.errstate(over="warn"):
        assert is_replayed(check(total, x))


def test_fastmath_gives_a_sum_of_floats_lanes():
    def picked_sum(x, at):
        total = 0.0
        for i in range(len(x)):
            if x[i] > x[at[0]]:
                total += x[i]
        return total

    args = np.arange(1000.0), np.array([10])
    exact, fast = jitk.jit(picked_sum, strict=True), jitk.jit(picked_sum, strict=True, fastmath=True)
    assert_same(fast(*args), picked_sum(*args))
    assert [jitted.explain(*args).loops[0].is_vectorised for jitted in (exact, fast)] == [False, True]


@pytest.mark.parametrize("kept", [40_000, 30_000, 10])
def test_a_large_array_that_a_loop_makes_is_an_ordinary_result(kept):
    def ranks(x, kept):
        count = 0
        while x[count] < kept:
            count += 1
        out = np.empty(len(x))
        for i in range(count):
            out[i] = out[i - 1] + x[i] if i else 0.0
        return out[:count]

    x, jitted = np.arange(40_001.0), jitk.jit(ranks, strict=True)
    results = [jitted(x * scale, kept * scale) for scale in (1, 2, 3)]
    for scale, result in enumerate(results, 1):
        assert_same(result, ranks(x * scale, kept * scale))
    assert not jitted.stats.numpy_calls


@pytest.mark.parametrize("batch", range(max(int(os.environ.get("FUZZ_PROGRAMS", "0")) // 200, 1)))
def test_random_loops_with_irregular_ends_and_totals(batch, is_thorough):
    programs = [BorderProgram(random.Random(f"{batch} {number}")) for number in range(50 if is_thorough else 8)]
    with comparing_stages():
        assert sum(program.check() for program in programs) > len(programs) / 3
