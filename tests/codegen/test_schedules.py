"""Schedules that only large arrays get."""

import numpy as np
import pytest
from oracle import check, noise, special_values

from bench.programs import awkward, workloads


def padded_stencil(mode):
    def function(u):
        p = np.pad(u, 1, mode)
        return p[2:, 1:-1] + p[:-2, 1:-1] - p[1:-1, 2:] * p[1:-1, :-2]

    return function


@pytest.mark.parametrize(
    "function",
    [
        awkward.periodic_laplacian,
        *map(padded_stencil, ["constant", "edge", "wrap", "reflect"]),
        lambda u: np.concatenate([u[:, 9:], u[:, :9]], 1)[::-1, ::-2] * 2,
        lambda u: np.roll(u, (5, -7), (0, 1)).T - u.T,
    ],
)
def test_pieces_are_read_where_they_lie(function):
    u = noise(301, 257)
    assert check(function, u).explain(u).temporary_bytes < u.nbytes / 20


def test_pieces_are_read_as_they_were_before_a_write():
    def function(u):
        rolled, padded = np.roll(u, 1, 1), np.pad(u, 1, "edge")
        u[5:] = 3
        u += np.roll(u, 1, 0) - np.roll(u, -1, 0)
        return rolled + u, padded[2:, :-2] * u

    check(function, noise(301, 257))


def leapfrog(u, v):
    for _ in range(9):
        v[2:-2] += 0.1 * (u[4:] - u[:-4])
        v[:, 0] = v[:, 1]
        u[1:, 1:] -= 0.1 * (v[:-1, 1:] + v[1:, :-1])


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize(
    "function", [leapfrog, lambda u, v: workloads.heat(u, 21), lambda u, v: awkward.blur_then_edges(u)]
)
def test_chains_of_stencils_run_in_bands(function, threads, monkeypatch):
    monkeypatch.setenv("JITK_NUM_THREADS", threads)
    u, v = noise(1021, 350), noise(1021, 350, seed=1)
    assert check(function, u, v).explain(u, v).kernels[-1].in_strips


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "f4", "f8"])
def test_transposes(dtype, target):
    def function(a, b, c):
        return a.T.copy(), np.maximum(b, a.T), c.transpose(2, 1, 0).copy(), c.transpose(0, 2, 1).copy()

    a, b, c = noise(131, 77, dtype=dtype), noise(77, 131, dtype=dtype, seed=1), noise(21, 19, 35, dtype=dtype)
    assert "copy_transposed" in check(function, a, b, c).source(a, b, c)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_division_by_constants(dtype, target):
    top = np.iinfo(dtype).max
    divisors = (3, 7, 10, 127, top // 2 + 2, top - 1, top)
    anywhere = np.random.default_rng(0).integers(np.iinfo(dtype).min, top, 4000, dtype, endpoint=True)
    multiples = np.concatenate([anywhere // d * d - e for d in divisors for e in (0, 1)])
    function = eval(f"lambda x: [divmod(x, d) for d in {divisors}]")
    x = np.concatenate([special_values(dtype), anywhere, multiples])
    assert "floor_divide" not in check(function, x).explain(x).kernels[0].operations


def test_results_that_bypass_the_caches(target):
    check(lambda x: (x + 1, x[:, 3:] / x.max(1, keepdims=True), x * x * x / 7), noise(2001, 2048, dtype="f4"))
