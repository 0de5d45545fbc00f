"""Arithmetic in which versions of Python or of NumPy differ. The installed ones are the oracle."""

import itertools
import math
import operator

import numpy as np
import pytest
from oracle import assert_same, check, noise, outcome

import jitk

PARTS = [0.0, -0.0, 1.5, -2.0, 1e308, math.inf, math.nan]
COMPLEX = [complex(real, imaginary) for real in PARTS for imaginary in PARTS]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]


def assert_agree(function, cases, strict=True):
    """The `repr` of a complex number shows the signs of its zeros."""
    jitted = jitk.jit(function, strict=strict)
    for args in cases:
        assert repr(outcome(jitted, *args)) == repr(outcome(function, *args)), args


def in_a_loop(function):
    def last(zs, ws, xs):
        for i in range(len(xs)):
            result = function(complex(zs[i]), complex(ws[i]), float(xs[i]))
        return result

    return last


def filled(*numbers):
    return [np.full(12, number) for number in numbers]


@pytest.mark.parametrize("function", OPERATORS)
def test_python_complex_with_a_real_number_in_a_loop(function):
    cases = [filled(z, 1j, x) for z in COMPLEX for x in PARTS]
    assert_agree(in_a_loop(lambda z, w, x: (function(z, x), function(z, 3))), cases)
    # Python 3.14 is left to mend a quotient of two NaNs.
    assert_agree(in_a_loop(lambda z, w, x: function(x, z)), cases, strict=False)


@pytest.mark.parametrize("function", OPERATORS[2:])
def test_two_python_complex_numbers_in_a_loop(function):
    cases = [filled(z, w, 0.0) for z, w in itertools.product(COMPLEX, COMPLEX[::3])]
    assert_agree(in_a_loop(lambda z, w, x: function(z, w)), cases, strict=False)


@pytest.mark.parametrize("function", OPERATORS)
def test_python_complex_with_an_element_outside_a_loop(function):
    cases = [(z, w, np.array([x])) for z in COMPLEX for w, x in zip(COMPLEX[::2], itertools.cycle(PARTS))]
    assert_agree(lambda z, w, x: function(z, x[0]), cases)
    assert_agree(lambda z, w, x: function(z + x[0], w), cases)


@pytest.mark.parametrize(("z", "x"), [(0j, -1.0), (1e200j, 2.0), (0j, 0.0), (1 + 2j, 0.5)])
def test_powers_of_python_complex_raise_pythons_errors(z, x):
    check(lambda z, x: z ** x[0], z, np.array([x]), ulp=4)
    check(in_a_loop(lambda z, w, x: (z**x, 0.0**w)), *filled(z, 1 + z, x), ulp=4, strict=False)


KINDS = [int, float, bool, np.int64, np.uint8, np.float32, np.float64, np.array]


@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "c8"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("function", [operator.pow, operator.ipow])
def test_the_power_operator_takes_this_numpys_shortcuts(function, kind, dtype, is_thorough):
    x = abs(noise(9, dtype=dtype)).astype(dtype)
    for value in (2, 0.5, 1, 0, 3, -1)[: None if is_thorough else 2]:
        if (function, dtype, value) == (operator.ipow, "i4", -1):
            continue  # NumPy raises, and may leave the contents of an uninitialised buffer in the array
        check(lambda x, e: function(x, e), x, kind(abs(value) if kind is np.uint8 else value), ulp=4, direct=True)


def test_a_power_whose_dtype_may_depend_on_the_exponents_value():
    jitted, x = jitk.jit(function := lambda x, exponents: x ** exponents[0]), noise(99, dtype="f4") ** 2
    for exponent in (2.0, 3.0, 0.5, 2.0):
        assert_same(jitted(x, np.array([exponent])), function(x, np.array([exponent])), ulp=4)


def test_python_numbers_in_outer():
    check(lambda x, n: (np.add.outer(x, n), np.multiply.outer(2, x)), noise(5, dtype="f4"), 1.5)


def test_sum_of_python_floats_in_a_loop_rounds_as_this_python_does():
    def totals(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = sum(float(v) for v in x[i])
        return out

    x = np.tile([1e16, 1.0, -1e16, 0.1, 0.2], (300, 1))
    assert [loop.is_compiled for loop in check(totals, x).explain(x).loops][:1] == [True]
