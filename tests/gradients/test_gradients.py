import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from oracle import assert_same, noise
from scipy import special

import jitk
from bench import workloads
from jitk.codegen.graph import ops

INDICES = np.array([2, 0, 2, 3])


def inside_the_unit(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape)


def strict_grad(function, argnums=0):
    return jitk.grad(jitk.jit(function, strict=True), argnums)


def test_every_float_primitive_has_a_rule():
    for op in ops.ELEMENTWISE.values():
        if "f" in op.kinds and not (op.compares or op.is_step or op is ops.BITCAST):
            assert len(op.slopes or op.routes) == op.arity, op


@pytest.mark.parametrize("half", [0, 1])
def test_ufuncs(half):
    names = sorted(
        {
            *(op.name for op in ops.ELEMENTWISE.values() if op.slopes or op.routes or op.is_step),
            "logaddexp",
            "logaddexp2",
            "fmax",
            "square",
            "reciprocal",
        }
        - {"ldexp"}
    )
    ufuncs = [u for name in names if isinstance(u := getattr(np, name, None), np.ufunc)]
    ufuncs = [*ufuncs, special.erf, special.expit, special.logit][half::2]

    def function(xs, y):
        shifted = [x + (u is np.arccosh) for u, x in zip(ufuncs, xs, strict=True)]
        return [u(*(x, y)[: u.nin]) for u, x in zip(ufuncs, shifted, strict=True)], np.ldexp(y, 3)

    jitk.check_grad(function, [inside_the_unit(3) for _ in ufuncs], inside_the_unit(3, seed=1))


def test_complex_steps():
    def function(x, y):
        z = x + 1j * y
        functions = [op.ufunc for op in ops.COMPLEX_PARTS if op.arity == 1]
        total = sum(f(z) for f in functions) + z ** z.conj() + np.exp(x + 1j * (y - y[0])) / z
        return total.real, total.imag, abs(z)

    jitk.check_grad(function, inside_the_unit(3), inside_the_unit(3, seed=1))


def overwrite(x):
    y = np.sin(x)
    y[1:, ::2] *= y[:-1, ::2]
    y[0] = x[2] ** 2
    view = y.T[1]
    view += np.exp(view)
    return y


def through_masks(x):
    y = x - 0.5
    y[y > 0] = np.log(y[y > 0]) * x[0, 0]
    return y, np.sqrt(y[y > -0.2] + 0.2).sum(), np.where(x > 0.5, np.sqrt(x - 0.5), 0)


def scatters(x):
    results = [x.copy() for _ in range(6)]
    results[0][INDICES] = x**2
    for ufunc, y in zip((np.add, np.subtract, np.multiply, np.divide, np.maximum), results[1:], strict=True):
        ufunc.at(y, INDICES, np.cos(x))
    return results


def normalise(x):
    mean, variance = np.zeros(5), np.ones(5)
    trained = jitk.nn.batch_norm(x, mean, variance, x[0], x[1], training=True, relu=True)
    return trained, jitk.nn.batch_norm(x, mean, variance)


PROGRAMS = {
    "views": lambda x: (x.T[::-1, 1:] * x[0, :3], x.reshape(2, 10).diagonal(), sliding_window_view(x, 3, 1) ** 2),
    "joins": lambda x: (np.stack([x, x * x], 1), np.roll(x, 2, 1) * np.pad(x, 1, "edge")[2:, :-2]),
    "split": lambda x: np.multiply(*np.split(x, 2)),
    "reductions": lambda x: (x.max(0), x.min(), x.prod(1), x.std(0), x.prod(), workloads.softmax(x)),
    "scans": lambda x: (x.cumsum(0), x.cumprod(1), np.maximum.accumulate(x, 1)),
    "zeros in products": lambda x: ((y := x - np.where(x > 0.8, x.max(), 0)).prod(1), y.cumprod()),
    "gathers": lambda x: (x[INDICES, 1:] ** 2, x[INDICES, INDICES], np.interp(x[0], [0, 0.5, 1], x[1, :3])),
    "top_k": lambda x: (jitk.top_k(x, 2, axis=0)[0], np.sort(x)[:, -2:], np.sort(x, 0)),
    "powers": lambda x: ((-x) ** 3, (-x) ** -2, (-x) ** 7, x**0.5, x**-1.5, 2**x),
    "writes": overwrite,
    "time steps": lambda x: workloads.heat(x * x, 3),
    "masks": through_masks,
    "scatters": scatters,
    "batch_norm": normalise,
    "ties in logaddexp": lambda x: np.logaddexp(x, x.T.T * 1) + np.logaddexp2(0, x - x[0, 0]),
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    jitk.check_grad(PROGRAMS[name], inside_the_unit(4, 5))


def test_products():
    def function(a, b, bias):
        return (
            jitk.gemm(a, b, bias, alpha=0.5, activation="gelu"),
            np.einsum("bij,jk,k->bi", a, b, bias),
            a[0] @ b[:, 0],
        )

    jitk.check_grad(function, noise(2, 17, 19) / 4, noise(19, 13) / 4, noise(13))


def test_powers_at_their_edges():
    x = np.array([0.0, -2.0, 3.0])
    assert_same(strict_grad(lambda x: (x**2 + x**0 + x**1 + x**3).sum())(x), 2 * x + 1 + 3 * x * x)
    by_base, by_exponent = strict_grad(lambda x, n: (x**n).sum(), (0, 1))(np.array([0.0, 0, 0]), np.array([0.0, 1, 2]))
    assert (by_base.tolist(), by_exponent.tolist()) == ([0, 1, 0], [0, 0, 0])
    assert_same(strict_grad(lambda n: (np.array([4.0]) ** n).sum())(0.5), 2 * np.log(4), ulp=4)


def test_nesting():
    assert_same(jitk.grad(jitk.grad(jitk.grad(np.sin)))(0.5), -np.cos(0.5), ulp=4)
    assert jitk.grad(lambda x: x * jitk.grad(lambda y: x + y)(x))(3.0) == 1
    assert jitk.grad(jitk.grad(lambda x: np.logaddexp(0, x)))(0.0) == 0.25
    a = noise(6, 6)
    hessian = jitk.jacobian(strict_grad(lambda x: ((a @ x) ** 2).sum()))(np.zeros(6))
    assert_same(hessian, 2 * a.T @ a, ulp=16, scale=1)
    jitk.check_grad(jitk.grad(lambda x: sum(y.sum() for y in (overwrite(x), x[INDICES].prod()))), inside_the_unit(4, 5))


@pytest.mark.parametrize("name", ["views", "scatters", "reductions", "scans"])
def test_jacobians_agree_with_gradients(name):
    x = np.asfortranarray(inside_the_unit(4, 5))
    weights = [noise(*np.shape(y)) for y in PROGRAMS[name](x)]
    total = jitk.grad(lambda x, f, ws: sum((y * w).sum() for y, w in zip(f(x), ws, strict=True)))
    jacobians = jitk.jacobian(PROGRAMS[name])(x)
    want = sum(np.tensordot(w, j, w.ndim) for w, j in zip(weights, jacobians, strict=True))
    assert_same(total(x, PROGRAMS[name], weights), np.asfortranarray(want), ulp=64, scale=1)


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    bias: np.ndarray | None


class Pair(NamedTuple):
    scale: float
    unused: np.ndarray


def test_gradients_have_the_structure_and_dtypes_of_the_arguments():
    def loss(params, pair, x):
        return (params["layers"][0].weight ** 2).sum() * pair.scale * x

    function, weight = jitk.value_and_grad(loss, (0, 1)), np.float16([1, 2])
    for _ in range(2):
        value, gradients = function({"layers": [Layer(weight, None)]}, Pair(3.0, np.ones(2, "f4")), 2)
        assert_same(gradients, ({"layers": [Layer(12 * weight, None)]}, Pair(np.float64(10), np.zeros(2, "f4"))))
    assert (value, function.stats.traces, function.stats.numpy_calls) == (30, 1, 0)


def test_a_gradient_fuses_into_a_jitted_function():
    @jitk.jit(strict=True)
    def descend(x, rate):
        x -= rate * jitk.grad(lambda y: np.tanh(y).sum())(x)

    x = noise(100)
    want = x - 0.5 / np.cosh(x) ** 2
    descend(x, 0.5)
    assert_same(x, want, ulp=8, scale=1)
    assert (descend.explain(x, 0.1).mode, len(descend.explain(x, 0.1).kernels)) == ("replayed", 1)


def test_writes_to_arguments_land():
    def function(x, seen):
        seen[:] = x
        x[0] = 0
        return (x * seen).sum()

    x, seen = np.array([1.0, 2]), np.zeros(2)
    assert (strict_grad(function)(x, seen).tolist(), x.tolist(), seen.tolist()) == ([0, 4], [0, 2], [1, 2])


def test_stops_for_python_keep_the_gradient(capsys):
    def function(x, w):
        y = np.sin(x) * np.linalg.inv(w)[0, 0]
        while y.sum() < 20:
            y[1:] += y[:-1] * x[0]
        print(f"{y[0]:.1f}", y[:1])
        return y[np.nonzero(y - y[0])].sum() + len(kept := y[y > 1]) * kept[0] * x[1]

    jitk.check_grad(lambda x: function(x, np.eye(2) / 2), inside_the_unit(5))
    jitk.check_grad(jitk.grad(lambda x: function(x, np.eye(2) / 2)), inside_the_unit(5))
    capsys.readouterr()
    jitk.grad(function)(inside_the_unit(5), np.eye(2))
    assert capsys.readouterr().out.count("\n") == 1


def forgiving(x):
    try:
        return np.linalg.lstsq(np.eye(2), x)[0].sum()
    except Exception:
        return x.sum()


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: np.linalg.det(x * 2), "numpy.linalg.det is left to NumPy"),
        (lambda x: np.median(x) + x.sum(), "median is left to NumPy"),
        (lambda x: float(x.sum()) * x[0, 0], "Python takes a value"),
        (lambda x: sum(x[0].tolist()) + x.sum(), "Python takes a value"),
        (forgiving, "lstsq is left to NumPy"),
        (lambda x: sum(x.flat), "direct access"),
        (lambda x: (x.view("i8") + 1).view("f8").sum(), "bits"),
    ],
)
def test_a_step_that_numpy_runs_is_an_error(function, complaint):
    with pytest.raises(jitk.UnsupportedError, match=f"(?s)test_gradients.py:.*{complaint}"):
        jitk.grad(function)(noise(2, 2))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: jitk.grad(np.sin)(np.ones(2)), "returns a scalar"),
        (lambda: jitk.grad(np.sum)(np.arange(2)), "argument 0 holds int64"),
        (lambda: jitk.grad(np.argmax)(np.ones(2)), "returns real floats"),
        (lambda: jitk.grad(np.sum, 1)(np.ones(2)), "out of range"),
    ],
)
def test_misuse_is_named(call, complaint):
    with pytest.raises(TypeError, match=complaint):
        call()


def test_check_grad_finds_a_mismatch():
    with pytest.raises(AssertionError, match=r"args\[0\] at \(1,\)"):
        jitk.check_grad(np.floor, np.array([0.5, 1.0]))


def test_gradients_need_no_compiler(monkeypatch):
    monkeypatch.setenv("JITK_DISABLE", "1")
    function = jitk.grad(lambda x: (x**3).sum())
    assert (function(np.array([1.0, 2])).tolist(), function.stats.compiles) == ([3, 12], 0)


def test_check_grad_suits_tiny_and_huge_arguments():
    jitk.check_grad(lambda x, y: np.log(x).sum() + np.sin(y).sum(), np.array([1e-7, 2e-5]), np.array([1e4, 3e5]))


def test_a_norm_at_zero_spoils_no_gradient():
    def distances(p):
        return np.linalg.norm(p[:, None] - p, axis=-1).sum() + np.hypot(*p[0]) + p[0].std()

    assert_same(strict_grad(distances)(np.array([[0.0, 0], [3, 4]])), np.array([[-1.2, -1.6], [1.2, 1.6]]), ulp=4)
