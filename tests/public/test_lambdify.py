import pickle

import numpy as np
import pytest
import sympy as sp
from oracle import assert_same, noise
from sympy.utilities.lambdify import implemented_function

import jitk
from jitk.formulas import FUNCTIONS

x, y, t = sp.symbols("x y t", real=True)


def test_every_function_agrees_with_sympy():
    u, v = sp.symbols("u v")
    structural = {"Piecewise", "ExprCondPair", "ITE", "And", "Or", "Xor", "Not", "Add", "Mul"}
    exprs = [u * v + sp.Rational(1, 3) - sp.pi * sp.E, sp.sqrt(u) / v**3, sp.Piecewise((u, (u > v) ^ ~(u > 0.5)))]
    exprs.append(sp.Piecewise((1, sp.And(u < v, sp.Ne(u, 2))), (v, sp.Or(u >= 0.8, sp.Eq(u, v), u <= 0.2)), (2, True)))
    for name in sorted(FUNCTIONS.keys() - structural):
        kind = getattr(sp, name, None) or getattr(__import__("sympy.codegen.cfunctions").codegen.cfunctions, name)
        if not issubclass(kind, sp.core.relational.Relational):
            is_binary = name in ("atan2", "hypot", "Pow", "Mod", "Min", "Max")
            exprs.append(kind(u, v) if is_binary else kind(u + 1 if name in ("acosh", "acsc", "asec") else u))
    function, points = jitk.lambdify((u, v), exprs), np.random.default_rng(0).uniform(0.1, 0.9, (2, 5))
    want = [np.array([float(expr.subs({u: a, v: b})) for a, b in points.T]) for expr in exprs]
    assert_same(function(*points), want, ulp=16, scale=1)
    assert function.stats.numpy_calls == 0


def test_a_matrix_at_one_point_and_at_many():
    function = jitk.lambdify([t, (x, y)], sp.Matrix([[x * y, 1], [0, t + sp.I * 0 + y]]))
    for a in (2, 5):
        assert_same(function(0.5, np.array([a, 3.0])), np.array([[3.0 * a, 1], [0, 3.5]]))
    assert function.stats.traces == 1
    many = noise(7, dtype="f4")
    want = np.array([[many * 2, many * 0 + 1], [abs(many * 0), many * 0 + 3]])
    assert_same(function(1, (many, 2)), want)
    assert_same(function.__wrapped__(1, (many, 2)), want)
    assert_same(pickle.loads(pickle.dumps(function))(1, (many, 2)), want)


def test_scalars_keywords_and_structure():
    function = jitk.lambdify([x, y], (1 / x, [sp.exp(sp.I * y), x > y]))
    assert_same(function(4, y=0), (np.float64(0.25), [np.complex128(1), np.True_]))
    q = sp.Function("q")(t)
    assert jitk.lambdify([q, q.diff(t)], q.diff(t) * sp.cos(q))(0.0, 3.0) == 3
    assert jitk.grad(jitk.lambdify(x, x**3))(2.0) == 12


@pytest.mark.parametrize(
    ("args", "expr", "options"),
    [
        ((x, y), sp.sin(x) * y, {"modules": "numpy", "cse": True}),
        ([x, y], [x + y, sp.exp(x + y)], {"modules": ["scipy", np], "dummify": True}),
        ((x, y), sp.besselj(0, x) * sp.gamma(y), {"cse": True}),
        ((x, y), sp.Function("f")(x) + sp.sin(y), {"modules": [{"f": np.square, "sin": np.cos}, "numpy"]}),
        ((x, y), implemented_function("g", lambda v: v + 1)(x) * y, {}),
        ((sp.IndexedBase("v"), y), sp.IndexedBase("v")[1] * y, {}),
        (("x", "y"), "x * y", {}),
    ],
)
def test_it_replaces_sympys_own(args, expr, options):
    ours, given = jitk.lambdify(args=args, expr=expr, **options), np.abs(noise(2, 50))
    for _ in range(2):
        assert_same(ours(*given), sp.lambdify(args, expr, **options)(*given), ulp=8)
    assert (ours.stats.traces, ours.stats.numpy_calls) == (1, 0)
    jitk.check_grad(ours, *given[:, :2])


def test_modules_of_other_numbers():
    assert type(jitk.lambdify(x, sp.sin(x), "math")(1.0)) is float
    assert jitk.lambdify(x, sp.sin(x), "mpmath")(1) == sp.lambdify(x, sp.sin(x), "mpmath")(1)


def test_mistakes_are_named():
    with pytest.raises(jitk.UnsupportedError, match="no function f"):
        jitk.lambdify(x, 1 + sp.Function("f")(x))
    with pytest.raises(ValueError, match="symbol y"):
        jitk.lambdify(x, x + y)
    with pytest.raises(TypeError, match="distinct SymPy symbols"):
        jitk.lambdify([x, x], x)
    with pytest.raises(TypeError, match="needs 2 values"):
        jitk.lambdify([x, y], x + y)(1.0)
    with pytest.raises(TypeError, match="module"):
        jitk.lambdify(x, x, module="numpy")
