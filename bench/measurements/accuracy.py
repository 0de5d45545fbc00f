"""The largest error of each math function on a sample of every exponent, against higher precision."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import jitk

from ..small import IS_SMALL

FUNCTIONS = ["exp", "log"] + (
    [] if IS_SMALL else ["expm1", "log1p", "log10", "sin", "cos", "tan", "arcsin", "arctan", "sinh", "tanh", "cbrt"]
)


def _worst(got: Any, exact: Any) -> float:
    usual = np.isfinite(got) & np.isfinite(exact)
    return float(np.max(np.abs(got - exact)[usual] / np.spacing(np.abs(got[usual]))))


def measure() -> Iterator[tuple[str, str, float, float]]:
    """A function, a dtype, and the errors of NumPy and of jitk in ULP."""
    rng = np.random.default_rng(0)
    for dtype, wider in ((np.float32, np.float64), (np.float64, np.longdouble)):
        info, count = np.finfo(dtype), 1000 if IS_SMALL else 200_000
        anywhere = np.ldexp(rng.uniform(-1, 1, count), rng.integers(info.minexp, info.maxexp, count))
        x = np.concatenate([anywhere, rng.uniform(-1, 1, count), rng.uniform(-80, 80, count)]).astype(dtype)
        for name in FUNCTIONS:
            with np.errstate(all="ignore"):
                function = getattr(np, name)
                exact = function(x.astype(wider))
                errors = _worst(function(x), exact), _worst(jitk.jit(function, strict=True)(x), exact)
            yield name, info.dtype.name, *errors


def report() -> None:
    print("| largest error (ULP) | dtype | NumPy | jitk |\n|---|---|--:|--:|")
    for name, dtype, plain, ours in measure():
        print(f"| {name} | {dtype} | {plain:.2f} | {ours:.2f} |", flush=True)
