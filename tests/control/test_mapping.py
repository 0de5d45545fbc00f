"""`np.vectorize`, `np.frompyfunc` and `np.apply_along_axis` compile to loops, and give NumPy's answer."""

import math
import warnings

import numpy as np
import pytest
from loop_programs import defined
from oracle import assert_same, check, outcome

import jitk

X = np.random.default_rng(0).standard_normal((6, 5, 4))
MOST_STEPS = 50


def difference(a, b):
    return a - b if a > b else a + b


def ramp(v):
    return 0 if v < 0 else v * 0.75


def escape_time(c):
    z, steps = 0j, 0
    while steps < MOST_STEPS and abs(z) < 2:
        z, steps = z * z + c, steps + 1
    return steps


def smoothed(row, rate):
    out = np.empty_like(row)
    out[0] = row[0]
    for i in range(1, len(row)):
        out[i] = out[i - 1] + rate * (row[i] - out[i - 1])
    return out


def relaxed(row):
    old, new = row.copy(), row.copy()
    for _ in range(len(row)):
        new[1:] = old[1:] + 0.5 * old[:-1]
        old, new = new, old
    return old


def peak(row):
    best = 0
    for i in range(len(row)):
        if row[i] > row[best]:
            best = i
    return best, row[best]


HELPERS = {function.__name__: function for function in (difference, ramp, escape_time, smoothed, relaxed, peak)}
HELPERS |= {"math": math, "outside": np.vectorize(difference), "ufunc": np.frompyfunc(difference, 2, 1)}


def giving(expression):
    function = defined(f"def f(x):\n    return {expression}\n")
    function.__globals__.update(HELPERS)
    return function


def check_replayed(function, *args, **options):
    jitted = check(function, *args, **options)
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)
    return jitted


@pytest.mark.parametrize(
    "expression",
    [
        "outside(x, x[0]) * 2",
        "outside(x.T, 0.5)",
        "outside(x.astype('f4'), b=np.float32(0.1))",
        "outside(x[0, 0, 0], 2)",
        "np.vectorize(ramp)(x), np.vectorize(ramp)(-x)",
        "np.vectorize(ramp, otypes=[np.float32])(x[:0])",
        "np.vectorize(escape_time)(x + 0.5j)",
        "np.vectorize(lambda v, n: divmod(v, n))((x * 9).astype('i1'), 4)",
        "np.vectorize(lambda v, table: table[int(v > 0)], excluded={1})(x, x[0, 0])",
        "np.vectorize(math.floor, otypes='l')(x)",
        "np.vectorize(smoothed, signature='(n),()->(n)')(x, x[0, :, 0])",
        "np.vectorize(peak, signature='(n)->(),()')(x)",
        "np.vectorize(lambda a, b: a[:2, None] * b, signature='(n),(m)->(k,m)', otypes='f')(x, x[0, 0])",
        "np.apply_along_axis(smoothed, 1, x, 0.25)",
        "np.apply_along_axis(relaxed, 0, x)",
        "np.apply_along_axis(peak, axis=0, arr=x)",
        "np.apply_along_axis(np.max, -1, x), np.apply_along_axis(np.min, 0, x[0, 0])",
        "np.apply_along_axis(lambda row: np.outer(row, row[:2]), 1, x)",
        "np.apply_along_axis(lambda row: ramp(row[0]), 0, x), np.apply_along_axis(lambda row: ramp(-row[0]), 0, x)",
        "ufunc(x.T, 1).astype(float) + 1",
        "np.array([outside(row, 0.25).max() + np.apply_along_axis(np.max, 0, row)[1] for row in x])",
    ],
)
def test_it_compiles(expression):
    check_replayed(giving(expression), X)


def test_jit_takes_a_vectorized_function_itself():
    jitted = check_replayed(np.vectorize(escape_time), np.linspace(-2, 1, 100_000) + 0.3j)
    assert "_piece_" in jitted.source(np.linspace(-2, 1, 100_000) + 0.3j)


def test_the_dtype_follows_the_first_result_of_each_call():
    jitted = jitk.jit(np.vectorize(ramp), strict=True)
    for x in (X, -X, X):
        assert_same(jitted(x), jitted.__wrapped__(x))


def test_changed_settings_are_seen():
    mapped = np.vectorize(ramp)
    jitted = jitk.jit(lambda x: mapped(x), strict=True)
    for name, value in [("cache", False), ("pyfunc", abs), ("otypes", "f")]:
        setattr(mapped, name, value)
        assert_same(jitted(X), mapped(X))


@pytest.mark.parametrize(
    "expression",
    [
        "ufunc(x, 1)",
        "np.frompyfunc(lambda v: (v > 0, np.abs(v)), 1, 2)(x.T)",
        "ufunc(x, 1) * 2, 1 - ufunc(x, 2), x + ufunc(x, 2), ufunc(x, 1)[0], np.cumsum(ufunc(x, 1), 0)",
        "np.frompyfunc(ramp, 1, 1)(x)",
        "ufunc.accumulate(x, dtype=object)",
    ],
)
def test_an_array_of_objects_has_the_same_objects(expression):
    def described(result):
        items = result if type(result) is tuple else [result]
        return [(x.dtype, x.shape, x.strides, list(map(repr, x.flat))) for x in items]

    jitted = jitk.jit(function := giving(expression))
    x = np.tile(X, (100, 1, 1))
    assert [described(jitted(x)) for _ in range(2)] == [described(function(x))] * 2


@pytest.mark.parametrize(
    "expression",
    [
        "np.vectorize(lambda v: 1 / (v - v))(x[:0])",
        "np.vectorize(lambda v: 1 / (v > -1))(x + 0.0)",
        "np.vectorize(math.sqrt)(x)",
        "np.vectorize(lambda v: int(v * 1e3), otypes='b')(x)",
        "np.vectorize(lambda v: int(v * 9) ** 40, otypes='d')(x)",
        "np.vectorize(lambda v: None)(x).astype(bool)",
        "np.vectorize(str)(x).astype(float)",
        "np.vectorize(lambda v: x[0, 0], otypes='d')(x)",
        "outside(x, x[:, 0, 0])",
        "outside(x, [1, 2.5, 3, 4])",
        "np.vectorize(difference, signature='(n),(n)->()')(x, x[:, 0, 0])",
        "np.vectorize(smoothed, signature='(n),()->()')(x, 0.5)",
        "np.apply_along_axis(lambda row: row[: 2 + (row[0] > 1)], 0, x)",
        "np.apply_along_axis(np.sum, 3, x)",
        "np.apply_along_axis(np.sum, 1, x[:0])",
        "ufunc(x * 1e30, 1).astype(int)",
    ],
)
def test_errors_and_oddities_are_numpys(expression):
    jitted, x = jitk.jit(function := giving(expression)), np.tile(X, (100, 1, 1))
    (got, raised), (want, expected) = outcome(jitted, x), outcome(function, x)
    assert repr(raised) == repr(expected)
    assert_same(got, want)


def test_a_function_with_effects_is_left_to_numpy():
    def f(x, calls):
        def counted(v):
            calls[0] += 1
            return v

        return np.vectorize(counted)(x)

    def swapping(x):
        def changed(row):
            own = row.copy()
            for _ in range(len(row)):
                own, row = row, own
                own[0] += 1
            return own

        return np.apply_along_axis(changed, 0, x)

    check(f, np.arange(5000.0), np.zeros(1), strict=False)
    check(swapping, np.ones((9, 500)), strict=False)
    with pytest.raises(jitk.UnsupportedError, match="changes anything outside itself"):
        jitk.jit(f, strict=True)(X, np.zeros(1))


def test_pythons_floats_warn_as_the_ufunc_does():
    def texts(function):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            function(np.array([1.0, 1e308]), 1e308)
        return [str(warning.message) for warning in caught]

    mapped = np.vectorize(difference)
    assert texts(jitk.jit(mapped, strict=True)) == texts(mapped) == ["overflow encountered in difference (vectorized)"]
    with np.errstate(all="raise"):
        jitted = jitk.jit(mapped, strict=True)
        assert_same(jitted(np.ones(2), 2.0), np.full(2, 3.0))
        with pytest.raises(FloatingPointError):
            jitted(np.array([1.0, 1e308]), 1e308)


def test_a_gradient_goes_through():
    gradient = jitk.grad(lambda x: np.apply_along_axis(smoothed, 0, x, 0.5).sum() + np.vectorize(abs)(x).sum())
    assert_same(gradient(np.array([[1.0, -2.0], [3.0, 4.0]])), np.array([[2.5, 0.5], [1.5, 1.5]]))
