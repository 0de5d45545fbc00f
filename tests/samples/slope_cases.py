"""Element-wise functions with their exact formulas, and the errors of their derivatives in units of the last place."""

import itertools
from functools import cache, partial
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp
from scipy import special

import jitk

X, Y = sp.symbols("x y")
WELL_CONDITIONED = 4  # beyond this condition number, the error may grow in proportion


class Case(NamedTuple):
    function: Any
    formula: Any
    low: float = -np.inf
    high: float = np.inf
    cancels: float = 0  # how many digits the formula loses for each power of 10 in an argument
    inverse: Any = None  # the formula is then that of the inverse function, and this is the value in mpmath


def ndtr(x):
    return sp.erfc(-x / sp.sqrt(2), evaluate=False) / 2  # SymPy would make it a difference, which cancels


def erfcinv(p):
    start = float(special.erfcinv(float(p)))
    if 0.5 < p < 1.5:
        return mpmath.erfinv(1 - p)
    return mpmath.findroot(lambda y: mpmath.log(mpmath.erfc(y) / p), (start, start * (1 + 1e-9)), tol=1e-60)


ELEMENTARY = {
    **{name: Case(getattr(np, name), getattr(sp, name)(X)) for name in ("exp", "sinh", "cosh")},
    "tanh": Case(np.tanh, sp.Integral(sp.cosh(X) ** -2, X)),
    **{name: Case(getattr(np, name), getattr(sp, name)(X), -1e15, 1e15) for name in ("sin", "cos", "tan")},
    "sqrt": Case(np.sqrt, sp.sqrt(X), 0),
    "cbrt": Case(np.cbrt, sp.cbrt(X), 0),
    "reciprocal": Case(np.reciprocal, 1 / X),
    "exp2": Case(np.exp2, 2**X),
    "expm1": Case(np.expm1, sp.exp(X) - 1),
    "log": Case(np.log, sp.log(X), 0),
    "log2": Case(np.log2, sp.log(X, 2), 0),
    "log10": Case(np.log10, sp.log(X, 10), 0),
    "log1p": Case(np.log1p, sp.log(1 + X), -1),
    "arcsin": Case(np.arcsin, sp.asin(X), -1, 1),
    "arccos": Case(np.arccos, sp.acos(X), -1, 1),
    "arctan": Case(np.arctan, sp.atan(X)),
    "arcsinh": Case(np.arcsinh, sp.asinh(X)),
    "arccosh": Case(np.arccosh, sp.acosh(X), 1),
    "arctanh": Case(np.arctanh, sp.atanh(X), -1, 1),
    "sinc": Case(np.sinc, sp.sin(sp.pi * X) / (sp.pi * X), -1e15, 1e15, 4),
    "erf": Case(special.erf, sp.erf(X)),
    "erfc": Case(special.erfc, sp.erfc(X)),
    "ndtr": Case(special.ndtr, ndtr(X)),
    "gammaln": Case(special.gammaln, sp.loggamma(X), -30),
    "expit": Case(special.expit, 1 / (1 + sp.exp(-X)), -800, 800, 150),
    "log_expit": Case(special.log_expit, -sp.log(1 + sp.exp(-X)), -800, 800, 150),
    "logit": Case(special.logit, sp.log(X) - sp.log(1 - X), 0, 1),
    "entr": Case(special.entr, -X * sp.log(X), 0),
    "softplus": Case(lambda x: np.logaddexp(0, x), sp.log(1 + sp.exp(X)), -800, 800, 150),
}
POWERS = {
    f"power {n}": Case(lambda x, n=n: x**n, X ** sp.Rational(n), 0 if n % 1 else -np.inf)
    for n in (-3, -2, -1.5, -1, -0.5, float(np.float32(-1.1)), float(np.float32(0.01)), 0.25, 0.5, 1.5, 2, 2.5, 3, 5, 7)
}
BINARY = {
    "divide": Case(np.divide, X / Y),
    "power": Case(np.power, X**Y, 0, 1e9),
    "hypot": Case(np.hypot, sp.sqrt(X * X + Y * Y), cancels=4),
    "arctan2": Case(np.arctan2, sp.atan(X / Y), cancels=4),
    "logaddexp": Case(np.logaddexp, sp.log(sp.exp(X) + sp.exp(Y)), -300, 300, 150),
    "logaddexp2": Case(np.logaddexp2, sp.log(2**X + 2**Y, 2), -300, 300, 150),
    "xlogy": Case(special.xlogy, X * sp.log(Y), 0),
    "xlog1py": Case(special.xlog1py, X * sp.log(1 + Y), -1, cancels=2),
}
CALLED = {
    "log_ndtr": Case(special.log_ndtr, sp.log(ndtr(X)), -1e100, 1e3, 9),
    "ndtri": Case(special.ndtri, ndtr(X), 0, 1, 0, lambda p: -mpmath.sqrt(2) * erfcinv(2 * p)),
    "erfinv": Case(special.erfinv, sp.erf(X), -1, 1, 1, lambda p: erfcinv(1 - p)),
    "erfcinv": Case(special.erfcinv, sp.erfc(X), 0, 2, 0, erfcinv),
    "erfcx": Case(special.erfcx, sp.exp(X * X) * sp.erfc(X), -26, 1e110, 9),
    "dawsn": Case(special.dawsn, sp.sqrt(sp.pi) / 2 * sp.exp(-X * X) * sp.erfi(X), -1e110, 1e110, 9),
    "gamma": Case(special.gamma, sp.gamma(X), -30, 170),
    "loggamma": Case(special.loggamma, sp.loggamma(X), 0),
    "digamma": Case(special.digamma, sp.digamma(X), -30),
    "polygamma": Case(lambda x: special.polygamma(1, x), sp.polygamma(1, X), 0),
    "zeta": Case(lambda x: special.zeta(3, x), -sp.polygamma(2, X) / 2, 0),
    "scipy's log1p": Case(special.log1p, sp.log(1 + X), -1),
    "scipy's expm1": Case(special.expm1, sp.exp(X) - 1),
    "cosm1": Case(special.cosm1, sp.cos(X) - 1, -1e15, 1e15),
    "betaln": Case(special.betaln, sp.loggamma(X) + sp.loggamma(Y) - sp.loggamma(X + Y), 0, 1e30, 2),
    "beta": Case(special.beta, sp.gamma(X) * sp.gamma(Y) / sp.gamma(X + Y), 1e-30, 15, 2),
    "poch": Case(special.poch, sp.gamma(X + Y) / sp.gamma(X), 1e-30, 15, 2),
    "i0e": Case(special.i0e, sp.besseli(0, X) * sp.exp(-X), 0, 1e100, 4),
    "i1e": Case(special.i1e, sp.besseli(1, X) * sp.exp(-X), 0, 1e100, 4),
    "ive": Case(lambda x: special.ive(2.5, x), sp.besseli(2.5, X) * sp.exp(-X), 1e-30, 1e8, 4),
    **{
        f"gammainc {a}": Case(
            lambda x, a=a: special.gammainc(a, x),
            sp.Integral(X ** sp.Rational(a - 1) * sp.exp(-X) / sp.gamma(sp.Rational(a)), X),
            0,
            1e4,
        )
        for a in (0.25, 1, 2, 12.5, 40, 700.5)
    },
}
for kind, exact in {"i": sp.besseli, "j": sp.besselj, "k": sp.besselk, "y": sp.bessely}.items():
    CALLED |= {f"{kind}{n}": Case(getattr(special, f"{kind}{n}"), exact(n, X), 1e-70, 600) for n in (0, 1)}
    CALLED[f"{kind}v"] = Case(partial(getattr(special, f"{kind}v"), 2.5), exact(2.5, X), 1e-30, 600)
CASES = ELEMENTARY | POWERS | BINARY | CALLED


def variables_of(case):
    return (X, Y) if case.formula.has(Y) else (X,)


def points_for(case, dtype, count):
    """Over the whole range, denser near 1, and next to the ends of the domain."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def axis():
        exponents = [rng.uniform(np.log2(info.tiny), np.log2(info.max) - 0.01, count), rng.uniform(-6, 10, 2 * count)]
        sizes = np.concatenate([2 ** np.concatenate(exponents), rng.uniform(0, 8, count), [0.5, 1, 2]])
        ends = [end + side * 2.0**-k for end in (case.low, case.high) for side in (1, -1) for k in (3, 12, 20, 45)]
        with np.errstate(over="ignore"):
            every = np.concatenate([sizes, -sizes, ends, [0]]).astype(dtype)
        return rng.permutation(every[(every.astype(float) > case.low) & (every.astype(float) < case.high)])

    if len(variables_of(case)) == 1:
        return [axis()]
    x, y = axis(), axis()
    x, y = x[: len(y)], y[: len(x)]
    return [np.concatenate([x, x[::4], x[1::4] / 3]), np.concatenate([y, x[::4], x[1::4]])]


@cache
def _exact(case, by):
    if case.inverse is None:
        return sp.lambdify(variables_of(case), sp.diff(case.formula, *by), "mpmath")
    derivative = X
    for _ in by:
        derivative = sp.diff(derivative, X) / sp.diff(case.formula, X)
    return lambda p, at=sp.lambdify([X], derivative, "mpmath"): at(case.inverse(p))  # noqa: B008


@cache
def reference(case, by, point):
    """The derivative by these variables and its condition number, or NaN at a pole."""
    largest = max(abs(np.log10(abs(x) or 1)) for x in point)
    with mpmath.workdps(int(60 + min(case.cancels * largest, 1300))):
        at = [mpmath.mpf(x) for x in point]
        try:
            value = mpmath.re(_exact(case, by)(*at))
            moves = sum(abs(x * _exact(case, (*by, v))(*at)) for x, v in zip(at, variables_of(case), strict=True))
        except (ZeroDivisionError, ValueError):
            return np.nan, np.nan
        return float(value), float(moves / abs(value)) if value else 0.0


def reverse(function, number):
    return lambda *args: jitk.grad(lambda *args: function(*args).sum(), number)(*args)


def forward(function, number):
    def derivative(*args):
        tangents = tuple(np.ones_like(x) if at == number else None for at, x in enumerate(args))
        return jitk.jvp(function, args, tangents)[1]

    return derivative


def in_a_loop(function):
    def each(*args):
        out = np.empty_like(args[0])
        for i in range(len(out)):
            out[i] = function(*[x[i] for x in args])
        return out

    return each


def derivatives(function, count, second_modes):
    """Each is keyed by the numbers of its variables and its modes."""
    found = {((n,), mode.__name__): mode(function, n) for n in range(count) for mode in (reverse, forward)}
    for (m, n), (inner, outer) in itertools.product(itertools.product(range(count), repeat=2), second_modes):
        found[(m, n), f"{outer.__name__} over {inner.__name__}"] = outer(inner(function, m), n)
    return found


def worst_error(case, numbers, got, points):
    """In ULP, with where it is, among the points at which the true derivative is finite."""
    by = tuple(variables_of(case)[n] for n in sorted(numbers))
    want, condition = np.array([reference(case, by, at) for at in zip(*(x.tolist() for x in points), strict=True)]).T
    with np.errstate(all="ignore"):
        counts = abs(want) < np.finfo(got.dtype).max / 4
        errors = abs(got - want) / np.spacing(abs(want).astype(got.dtype)) / np.maximum(condition / WELL_CONDITIONED, 1)
    errors = np.where(counts, np.nan_to_num(errors, nan=np.inf), 0)
    at = errors.argmax()
    return errors[at], [float(x[at]) for x in points], float(got[at]), float(want[at])
