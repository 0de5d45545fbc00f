"""The vector math library against higher precision, over every exponent, on each instruction set of this machine."""

import mpmath
import numpy as np
import pytest
import scipy.special
from oracle import assert_same, special_values

import jitk
from jitk.codegen.simplify.power import FLOAT_EXPANSIONS

UNARY = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh cbrt"
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.usefixtures("target"),
]


def wider(dtype):
    if dtype == np.float64 and np.finfo(np.longdouble).nmant <= 52:
        pytest.skip("this machine has no type wider than float64")
    return np.float64 if dtype == np.float32 else np.longdouble


@pytest.fixture
def every_exponent(dtype, is_thorough):
    """Gives a function that draws numbers of every exponent, and more of them where math functions are hardest."""
    info, count = np.finfo(dtype), 20_000 if is_thorough else 5000

    def draw(seed=0):
        rng = np.random.default_rng(seed)
        exponents = np.arange(info.minexp - info.nmant, info.maxexp).repeat(3 * count // 2 // info.maxexp)
        near_one = 1 + np.ldexp(rng.uniform(-1, 1, count), rng.integers(-info.nmant, 0, count))
        quarter_turns = rng.integers(1, 2 ** rng.integers(2, 40, count)) * (np.arctan(np.longdouble(1)) * 2)
        limits = np.log(info.max) * rng.uniform(0.97, 1.2, count // 4)
        spans = [
            np.ldexp(rng.uniform(1, 2, exponents.size), exponents),
            rng.uniform(0, 8, 2 * count),
            rng.uniform(0, 100, count // 2),
        ]
        sizes = np.concatenate([*spans, near_one, quarter_turns, limits, limits / np.log(2)]).astype(dtype)
        return rng.permutation(np.concatenate([sizes, -sizes, special_values(dtype)]))

    return draw


def worst_error(got, exact):
    """In ULP of the true value. NaN, infinities and signed zeros must match outright."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    assert np.array_equal(np.isnan(got), np.isnan(exact))
    is_edge = np.isinf(exact) | (exact == 0) | (np.abs(exact) / 1.001 > info.max)
    assert_same(got[is_edge], rounded[is_edge])
    usual = ~is_edge & ~np.isnan(exact)
    assert np.array_equal(np.signbit(got[usual]), np.signbit(exact[usual]))
    exponents = np.clip(np.frexp(exact[usual])[1] - 1, info.minexp, info.maxexp - 1)
    capped = [np.clip(values[usual].astype(exact.dtype), -info.max, info.max) for values in (got, exact)]
    return float(np.max(np.ldexp(np.abs(capped[0] - capped[1]), info.nmant - exponents), initial=0))


def test_unary_functions(dtype, every_exponent):
    x, functions = every_exponent(), [getattr(np, name) for name in UNARY.split()]
    results = jitk.jit(lambda x: [function(x) for function in functions], strict=True)(x)
    errors = {
        f.__name__: worst_error(got, f(x.astype(wider(dtype)))) for f, got in zip(functions, results, strict=True)
    }
    assert max(errors.values()) <= 4, errors


def test_binary_functions(dtype, every_exponent):
    rng, edges = np.random.default_rng(2), special_values(dtype)
    x, y = every_exponent(), every_exponent(seed=1)
    # Exponents that take each base anywhere from underflow to overflow, and whole ones for negative bases.
    reaching = (rng.uniform(-1.2, 1.05, x.size) * np.finfo(dtype).maxexp / np.log2(np.abs(x))).astype(dtype)
    close = x * rng.uniform(-3, 3, x.size).astype(dtype)
    x = np.concatenate([x, np.abs(x), x, x, edges.repeat(edges.size)])
    y = np.concatenate([y, reaching, np.rint(reaching), close, np.tile(edges, edges.size)])
    functions = [np.power, np.arctan2, np.hypot]
    results = jitk.jit(lambda x, y: [function(x, y) for function in functions], strict=True)(x, y)
    exact = [function(x.astype(wider(dtype)), y.astype(wider(dtype))) for function in functions]
    errors = list(map(worst_error, results, exact))
    assert max(errors) <= 4, errors


def test_float_division_and_remainders_are_exact(dtype, every_exponent):
    x, rng = np.sort(every_exponent())[::8], np.random.default_rng(3)
    y = np.concatenate(
        [rng.permutation(x), x / rng.integers(1, 1000, x.size), x * rng.uniform(-1, 1, x.size)], dtype=dtype
    )

    def function(x, y):
        return x // y, x % y, np.fmod(x, y), np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.sqrt(x)

    assert_same(jitk.jit(function, strict=True)(np.tile(x, 3), y), function(np.tile(x, 3), y))


def test_constant_exponents(dtype, every_exponent):
    x = every_exponent()
    powers = eval(f"lambda x: [{', '.join(f'x ** {exponent}' for exponent in FLOAT_EXPANSIONS)}]")
    jitted = jitk.jit(powers, strict=True)
    assert "power_f" not in jitted.source(x)
    for exponent, got in zip(FLOAT_EXPANSIONS, jitted(x), strict=True):
        if exponent in (0.5, 2, -1):
            assert_same(got, x**exponent)
        else:
            assert worst_error(got, np.power(x.astype(wider(dtype)), np.full(x.shape, exponent))) <= 4, exponent


def test_whole_results_are_exact(dtype):
    n = np.arange(11, dtype=dtype)
    tens, twos, cubes = (
        np.array([f(k) for k in range(11)], dtype) for f in (lambda k: 10**k, lambda k: 2**k, lambda k: k**3)
    )
    function = jitk.jit(lambda n, a, b, c: (np.log10(a), np.log2(b), np.cbrt(c), np.exp2(n), 2**n), strict=True)
    assert_same(function(n, tens, twos, cubes), (n, n, n, twos, twos))


def test_erf(dtype, every_exponent):
    x = np.concatenate([every_exponent()[:1500], np.linspace(-6.5, 6.5, 1500, dtype=dtype)])
    got = jitk.jit(lambda x: scipy.special.erf(x), strict=True)(x)
    with mpmath.workprec(90):
        exact = np.array([np.longdouble(mpmath.nstr(mpmath.erf(float(value)), 25)) for value in x], wider(dtype))
    assert worst_error(got, np.copysign(exact, x)) <= 4


def test_long_sums_are_as_accurate_as_numpys(dtype):
    x = np.random.default_rng(4).uniform(0.5, 1, (20, 100_003)).astype(dtype)
    x[::2] = 0.7
    got = jitk.jit(lambda x, t: (x.sum(), x.sum(1), t.sum(0), x[:, ::3].sum(1)), strict=True)(x, x.T.copy())
    wide = x.astype(wider(dtype))
    for ours, exact in zip(got, [wide.sum(), wide.sum(1), wide.sum(1), wide[:, ::3].sum(1)], strict=True):
        assert worst_error(np.atleast_1d(ours), np.atleast_1d(exact)) <= 4


def test_float16_conversions(dtype, every_exponent):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    ties = (halves[:-1].astype(dtype) + halves[1:]) / 2
    x = np.concatenate(
        [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), every_exponent(), [65519.9, 65520]], dtype=dtype
    )
    got = jitk.jit(lambda halves, x: (halves.astype(x.dtype), x.astype(np.float16)), strict=True)(halves, x)
    assert_same(got, (halves.astype(dtype), x.astype(np.float16)))


@pytest.mark.parametrize(
    ("name", "true", "reach"),
    [("erfc", mpmath.erfc, 28), ("ndtr", mpmath.ncdf, 39), ("gammaln", lambda x: mpmath.loggamma(x).real, 200)],
)
def test_special_functions(dtype, name, true, reach, every_exponent):
    function, rng = getattr(scipy.special, name), np.random.default_rng(5)
    x = np.concatenate([every_exponent()[:1000], rng.uniform(-reach, reach, 1000), rng.uniform(-3, 9, 2000)])
    x = x[np.isfinite(x) & (x % 1 != 0) & (abs(x) < 1e4)].astype(dtype)
    jitted = jitk.jit(lambda x: function(x), strict=True)
    with mpmath.workprec(90):
        exact = np.array([np.longdouble(mpmath.nstr(true(float(value)), 25)) for value in x[x % 1 != 0]], wider(dtype))
    assert worst_error(jitted(x[x % 1 != 0]), exact) <= 4
    edges = np.array([0, -0.0, 1, 2, -1, -7, 1e30, -1e30, np.finfo(dtype).max, np.inf, -np.inf, np.nan], dtype)
    assert_same(jitted(edges), function(edges), ulp=8)
