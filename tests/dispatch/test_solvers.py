"""Checks that functions which are handed to SciPy, and the helpers of a function that Python runs, are compiled."""

import functools
import pickle
import sys

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.sparse.linalg import LinearOperator, cg

import jitk

X = np.linspace(0.0, 3.0, 20_000)


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def by_name(y):
    return optimize.curve_fit(decay, X, y, p0=[1.0, 1.0])[0]


def by_closure(y):
    def misfit(p):
        return decay(X, p[0], p[1]) - y

    def slopes(p):
        return np.column_stack([decay(X, 1.0, p[1]), -X * decay(X, p[0], p[1])])

    return optimize.least_squares(misfit, [1.0, 1.0], jac=slopes, method="lm", xtol=1e-14).x


class Model:
    def __init__(self, y):
        self.y = y

    def excess(self, rate):
        return np.sum(decay(X, 2.0, rate) - self.y)


def by_method(y):
    return optimize.brentq(Model(y).excess, 0.1, 5.0, xtol=1e-14)


def excess(rate, y):
    return np.sum(decay(X, 2.0, rate) - y)


def in_comprehension(y):
    return np.array([optimize.brentq(excess, 0.1, 5.0, (y * scale,), xtol=1e-14) for scale in (1.0, 0.9)])


def in_loop(y):
    roots = np.zeros(3)
    for i in range(3):
        roots[i] = optimize.brentq(functools.partial(excess, y=y + 0.01 * i), 0.1, 5.0, xtol=1e-14)
    return roots


def with_event(y):
    def halved(t, u):
        return u[0] - 1.0

    halved.terminal = True
    return integrate.solve_ivp(lambda t, u: -decay(X, u, 0.1), (0, 9), y, events=halved, rtol=1e-9).t[-1]


def as_operator(y):
    product = LinearOperator((len(y), len(y)), lambda v: v + decay(X, v, 1.0), dtype=float)
    return cg(product, y, rtol=1e-13)[0]


def with_plain_runs(function, *args):
    """Calls the function, and counts how often NumPy ran `decay`."""
    runs = []
    sys.setprofile(lambda frame, event, _: runs.append(1) if event == "call" and frame.f_code is decay.__code__ else 0)
    try:
        return function(*args), len(runs)
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize(
    "function", [by_name, by_closure, by_method, in_comprehension, in_loop, with_event, as_operator]
)
def test_a_solver_calls_compiled_code(function):
    jitted = jitk.jit(function, strict=function is not as_operator)  # `cg` itself works on arrays
    for rate in (0.7, 0.8, 0.9):
        jitted(decay(X, 2.0, rate))
    y = decay(X, 2.0, 1.3)
    (got, our_runs), (want, their_runs) = with_plain_runs(jitted, y), with_plain_runs(function, y)
    np.testing.assert_allclose(got, want, rtol=1e-9)
    assert our_runs == 0 < their_runs


def doubled(v):
    return 2 * v


def test_an_operator_that_leaves_the_call_can_be_pickled():
    product = jitk.jit(lambda n: LinearOperator((n, n), doubled, dtype=float))(3)
    assert list(pickle.loads(pickle.dumps(product)) @ np.ones(3)) == [2, 2, 2]


def test_an_error_in_the_function_comes_through_the_solver():
    def search(y):
        def checked(rate):
            if rate > 4:
                raise ArithmeticError("too fast")
            return excess(rate, y)

        return optimize.brentq(checked, 0.1, 5.0)

    jitted = jitk.jit(search)
    for _ in range(3):
        with pytest.raises(ArithmeticError, match="too fast"):
            jitted(X)


def smoothed(x):
    out = np.zeros(len(x))
    for i in range(1, len(x)):
        out[i] = 0.5 * out[i - 1] + decay(x[i], 1.0, 0.0)
    return out


def given_a_masked_array(x):
    return smoothed(x.filled(0.0))


def generator(x):
    yield from smoothed(x.data)


@pytest.mark.parametrize("function", [given_a_masked_array, generator])
def test_a_function_that_python_runs_still_has_its_helpers_compiled(function):
    jitted, x = jitk.jit(function), np.ma.masked_greater(X, 2.0)
    list(jitted(x))
    got, runs = with_plain_runs(lambda: list(jitted(x)))
    assert got == list(function(x))
    assert runs == 0
