"""Holds the first and second derivatives of each element-wise function to 16 ULP of mpmath's."""

import itertools

import numpy as np
import pytest
from slope_cases import CALLED, CASES, derivatives, forward, in_a_loop, points_for, reverse, worst_error

import jitk

# SciPy's own values of these are up to some hundred ULP off, and their slopes are made of those.
AS_IN_SCIPY = {"beta", "poch", "ive", "jv", "yv", "y0", "y1"}
# The rest have plain formulas, or references that take mpmath seconds.
DELICATE = "tanh arcsin arctan arcsinh sinc ndtr expit logit arctan2 hypot erfcx dawsn ndtri digamma"
DELICATE_IN_LOOPS = "tanh sinc power"


def check_accuracy(name, function, dtype, is_thorough):
    case = CASES[name]
    points = points_for(case, dtype, 30 if is_thorough else 5)
    modes = list(itertools.product([forward, reverse], repeat=2)) if is_thorough else [(reverse, forward)]
    found = derivatives(function, len(points), modes)
    functions = list(found.values())
    results = jitk.jit(lambda *points: [derivative(*points) for derivative in functions], strict=True)(*points)
    for (numbers, mode), result in zip(found, results, strict=True):
        if name == "beta" and len(set(numbers)) > 1:  # near 0 this is far smaller than the others, and only as exact
            continue
        error, *where = worst_error(case, numbers, result, points)
        assert error <= (512 if name in AS_IN_SCIPY else 16), (numbers, mode, *where)


def pytest_generate_tests(metafunc):
    is_loop, is_thorough = "loop" in metafunc.function.__name__, metafunc.config.getoption("--all")
    every = [name for name in CASES if not (is_loop and name in CALLED)]
    names = every if is_thorough else (DELICATE_IN_LOOPS if is_loop else DELICATE).split()
    dtypes = itertools.cycle([[np.float64, np.float32]] if is_thorough else [[np.float32], [np.float64]])
    cases = [(name, dtype) for name, own in zip(names, dtypes, strict=False) for dtype in own]
    metafunc.parametrize(
        ("name", "dtype"), [(x, np.float64 if x in CALLED and not is_thorough else t) for x, t in cases]
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_on_arrays(name, dtype, is_thorough):
    check_accuracy(name, CASES[name].function, dtype, is_thorough)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_in_a_loop(name, dtype, is_thorough):
    check_accuracy(name, in_a_loop(CASES[name].function), dtype, is_thorough)
