"""One numerical suite for every device."""

import numpy as np
import pytest
from oracle import assert_same, check, noise, special_values

import jitk
from bench.programs import awkward, workloads
from bench.small import shrunk


def exact_arithmetic(a, b):
    return a * b + a, a - b, a // b, a % b, np.maximum(a, b), a < b, a.astype("f4") / 3, np.sqrt(abs(a).astype("f8"))


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f2", "f4", "f8"])
def test_arithmetic_is_exact(dtype, device):
    a, b = (grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2))
    check(exact_arithmetic, np.tile(a, 3)[1:], np.tile(b, 3)[1:], device=device)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_math(dtype, device):
    def function(x):
        names = "exp expm1 log log1p log2 sin cos tan tanh sinh arcsin arctan arcsinh cbrt floor"
        return [getattr(np, name)(x) for name in names.split()], x**1.7, np.hypot(x, 2)

    check(function, np.concatenate([special_values(dtype), noise(200, dtype=dtype) * 5]), ulp=5, device=device)


@pytest.mark.parametrize("shape", [(5, 37), (3, 2100), (700, 3), (17, 8300)])
def test_reductions(shape, device):
    def function(x):
        return x.sum(), x.max(0), x.argmin(1), (x > 2).any(1), x.var(0), workloads.softmax(x)

    check(function, noise(*shape, dtype="f4"), ulp=64, scale=max(shape) ** 0.5, device=device)


def test_scans(device):
    def function(n, x):
        return n.cumsum(), n.reshape(70, -1).cumsum(0), np.maximum.accumulate(x, 1), np.logical_xor.accumulate(n > 0)

    check(function, noise(9100, dtype="i4"), noise(3, 300), device=device)


def test_gathers_and_scatters(device):
    def function(table, index, values):
        sums, last = np.zeros(50), np.zeros((50, 3))
        np.add.at(sums, index, values)
        last[index] = table[index[::-1]] * values[:, None]
        return sums, last

    index = np.random.default_rng(0).integers(-50, 50, 900)
    check(function, noise(50, 3), index, noise(900), device=device)
    check(lambda table, index: table[index], noise(40, 3), index, device=device)


def test_writes_in_place(device):
    def function(u, mean):
        mean += u.mean(1)
        u -= mean[:, None]
        u[1:] += u[:-1]
        return workloads.heat(u[:, ::2], 3)

    check(function, noise(19, 2100).round(), noise(19), ulp=64, scale=1, device=device)


@pytest.mark.parametrize(("dtype", "shape"), [("f4", (3, 1500)), ("i8", (2, 700)), ("f4", (131_100,))])
def test_top_k(dtype, shape, device):
    def function(x):
        return (
            jitk.top_k(x, 37),
            jitk.top_k(x, 300, mode="smallest", sorted=False),
            np.argsort(x, kind="stable")[..., -9:].copy(),
        )

    x = (noise(*shape) * 20).round()
    x[..., 5:400:77] = np.nan if dtype == "f4" else 0
    check(function, x.astype(dtype), device=device)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products(dtype, device):
    def function(a, b, bias, batch):
        plain = a @ b, b.T @ a.T, (a @ b).T.copy(), a[1:, ::2] @ b[::-2], np.maximum(a @ b + bias, 0), a @ b + bias
        return plain, batch @ b, batch.swapaxes(0, 1)[:, :, :, None][:, :, :, 0] @ batch[0, 0].T, a @ b[:, 0]

    a, b, bias, batch = (noise(*shape, dtype=dtype) for shape in [(23, 30), (30, 17), (17,), (2, 3, 19, 30)])
    a[3, 4] = np.nan
    check(function, a, b, bias, batch, ulp=32, scale=5, device=device)


@pytest.mark.parametrize(
    "name", ["adamw", "batch_norm", "pairwise", "gravity", "escape_time", "attention", "unit_vectors", "rotary"]
)
def test_programs(name, device):
    function, make_args = (workloads.WORKLOADS | awkward.AWKWARD)[name]
    args = [noise(3, 9, 74), noise(9, 74), noise(9, 74)] if name == "rotary" else shrunk(make_args(), True)
    args = [args[0][:3, :5], args[1][:5], args[2][:5]] if name == "batch_norm" else args
    check(function, *args[:-1], 2 if name == "escape_time" else args[-1], ulp=256, scale=1, device=device)


def test_gradients(device):
    def loss(w, x):
        return np.tanh(x @ w)[np.array([0, 3, 3])].var()

    gradient = jitk.grad(jitk.jit(loss, strict=True, device=device))
    w, x = noise(20, 15) / 4, noise(12, 20)
    np.testing.assert_allclose(gradient(w, x), gradient.__wrapped__(w, x), atol=1e-14)


def test_every_float16(device):
    halves = np.arange(1 << 16).astype("u2").view("f2")[::7]
    with np.errstate(invalid="ignore"):
        near = halves.astype("f8") * (1 + 2.0**-11 + 2.0**-40)
    check(lambda x, y: (x.astype("f4"), y.astype("f2"), y.astype("f4").astype("f2")), halves, near, device=device)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_transposes(dtype, device):
    x, y = noise(2, 70, 101, dtype=dtype), noise(101, 70, dtype=dtype)
    check(
        lambda x, y: (x.transpose(0, 2, 1).copy(), x[0] + y.T, np.ascontiguousarray(y.T[1:] * 2)), x, y, device=device
    )


@pytest.mark.parametrize(("shape", "axis"), [((20_011,), 0), ((2, 9000), 1), ((700, 5), 0), ((2, 300, 3), 1)])
def test_scans_of_few_rows(shape, axis, device):
    def function(n, x):
        sums = (n * 3).cumsum(axis)
        return sums, sums[::-1] - n, np.maximum.accumulate(x, axis), np.logical_xor.accumulate(n > 0, axis)

    x = noise(*shape)
    x.flat[-x.size // 3] = np.nan
    check(function, noise(*shape, dtype="i4"), x, device=device)


def test_statistics_of_few_rows(device):
    def function(x, scale):
        scale *= 2
        return workloads.softmax(x), (spread := x.std(1, keepdims=True)), x / spread, x * scale, x.argmax(1)

    check(function, noise(3, 22_001), noise(3, 1), ulp=64, scale=1, device=device)


@pytest.mark.parametrize(("count", "places"), [(1, 4), (33, 2), (5000, 3), (5000, 2000)])
def test_scatters_keep_their_order(count, places, device):
    def function(index, values):
        sums, last, most = np.zeros(places, "f4"), np.zeros((places, 2), "f4"), np.zeros(places, "i1")
        np.add.at(sums, index, values)
        last[index, ::-1] = values[:, None] * np.array([1, 2], "f4")
        np.maximum.at(most, index, (values * 9).astype("i1"))
        seen = np.zeros(places, bool)
        seen[index] = values > 0
        return sums, last, most, seen

    check(function, np.random.default_rng(1).integers(0, places, count), noise(count, dtype="f4"), device=device)


def test_a_batch_past_the_limit_of_the_library(device):
    a, b = noise(65_540, 5, 5, dtype="f4"), noise(65_540, 5, 5, dtype="f4")
    check(np.matmul, a, b, ulp=32, scale=5, device=device)


def test_sizes_change_without_a_trace(device):
    def function(x, count):
        return (x - x.mean(1, keepdims=True))[:count], np.arange(len(x)) * 2

    jitted = jitk.jit(function, strict=True, device=device)
    for rows, columns in [(9, 40), (10, 41), (11, 47), (14, 55), (23, 36)]:
        x = noise(rows, columns)
        assert_same(jitted(x, rows - 2), function(x, rows - 2), ulp=64, scale=1)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (2, 0)
