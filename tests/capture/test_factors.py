"""Direct calls of LAPACK that share a factorisation, or spare its threads."""

from unittest import mock

import numpy as np
import pytest
import threadpoolctl
from oracle import assert_same, noise

import jitk
from jitk.capture import factors
from jitk.trace import region_runs

pytestmark = pytest.mark.skipif(not factors.can_factorise(), reason="this NumPy has another LAPACK than its wheels")


def four_ways(a, b):
    a = a * 2
    return (
        np.linalg.solve(a, b),
        *np.linalg.slogdet(a),
        np.linalg.inv(a),
        np.linalg.solve(a.T, b[:, 0]),
        np.linalg.inv(a.T),
    )


def likelihood(a, b):
    return b @ np.linalg.solve(a, b) + np.linalg.slogdet(a)[1]


def counted(jitted, *args):
    jitted(*args)
    with mock.patch.object(factors, "factorised", wraps=factors.factorised) as factorised:
        result = jitted(*args)
    assert jitted.stats.traces == 1
    return result, factorised.call_count


@pytest.mark.parametrize("order", ["C", "F"])
def test_one_factorisation_serves_a_matrix_and_its_transpose(order):
    jitted = jitk.jit(four_ways, strict=True)
    for seed in range(3):
        a, b = np.asarray(noise(120, 120, seed=seed), order=order), noise(120, 1)
        result, count = counted(jitted, a, b)
        assert_same(result, four_ways(a, b), ulp=2**16, scale=1)
        assert count == 1


def test_a_gradient_shares_it_too():
    a, b = noise(120, 120) + 30 * np.eye(120), noise(120)
    gradient, count = counted(jitk.jit(jitk.grad(likelihood), strict=True), a, b)
    inverse = np.linalg.inv(a)
    assert_same(gradient, np.ascontiguousarray(inverse.T - np.outer(b @ inverse, inverse @ b)), ulp=64, scale=1)
    assert count == 1


def test_a_changed_matrix_is_factorised_anew():
    def function(a, b):
        a = a * 2
        first = np.linalg.solve(a, b)
        a[-1, -2] += 1
        return first, np.linalg.solve(a, b)

    a, b = noise(120, 120), noise(120)
    assert_same(counted(jitk.jit(function, strict=True), a, b)[0], function(a, b), ulp=2**16, scale=1)


def test_a_singular_matrix_raises_and_the_threads_stay_as_they_were():
    jitted, a, before = (
        jitk.jit(lambda a, b: likelihood(a * 2, b), strict=True),
        noise(200, 200),
        threadpoolctl.threadpool_info(),
    )
    counted(jitted, a, a[0] + 1)
    a[:, 5] = 0
    with pytest.raises(np.linalg.LinAlgError):
        jitted(a, a[0] + 1)
    blas = [
        [x["num_threads"] for x in info if x["user_api"] == "blas"]
        for info in (before, threadpoolctl.threadpool_info())
    ]
    assert blas[0] == blas[1]


def test_a_loop_of_kernels_and_small_solves_spares_the_threads():
    def function(x, steps):
        w = np.zeros(100)
        for _ in range(steps):
            w = np.linalg.solve((x.T * np.exp(-abs(x @ w))) @ x, x[0])
        return w

    x, before = noise(500, 100), threadpoolctl.threadpool_info()
    with mock.patch.object(region_runs, "on_one_thread", wraps=region_runs.on_one_thread) as sparing:
        jitted = jitk.jit(function, strict=True)
        for steps in (40, 41):
            assert_same(jitted(x, steps), function(x, steps), ulp=2**12, scale=1)
    assert (sparing.call_count, jitted.stats.traces) == (2, 1)
    assert [x for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"] == [
        x for x in before if x["user_api"] == "blas"
    ]
