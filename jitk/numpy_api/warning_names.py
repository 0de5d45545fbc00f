"""Says what NumPy's floating-point warnings call the operations that a rule makes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from ..trace.marker import OWN_NAMES

# These rules take the very steps that NumPy takes, or one ufunc, or one cast.
_SAME_STEPS = """__call__ outer add sub mul truediv floordiv mod pow neg abs divmod iadd isub imul itruediv
    ifloordiv imod ipow mean var std average nansum nanprod nancumsum nancumprod softmax trace round around astype array
    asarray asanyarray ascontiguousarray asfortranarray setitem copyto diff gradient trapezoid cumulative_sum
    cumulative_prod ptp kron cross tensordot polyval vander isclose sinc norm vector_norm matrix_norm matrix_power
    multi_dot cov corrcoef full full_like concatenate stack log_softmax nanmean nanvar nanstd nanmax nanmin
    pad at linspace"""
_NAMES = {
    **dict.fromkeys([*_SAME_STEPS.split(), "scalar type"], OWN_NAMES),
    **dict.fromkeys(["reduce", "sum", "prod"], "reduce"),
    **dict.fromkeys(["accumulate", "cumsum", "cumprod"], "accumulate"),
    **dict.fromkeys(["matmul", "imatmul"], "matmul"),
    "vecdot": "vecdot",
}


def name_in_warnings(rule_name: str) -> str | None:
    """Gives a rule's name in warnings; None for a formula of jitk's own, whose steps do not tell what NumPy reports."""
    name = rule_name.rpartition(".")[2]
    if name in ("dot", "inner"):  # older releases report nothing for these
        return _name_reported_by(getattr(np, name), np.full(2, 1e300), np.full(2, 1e300))
    return _NAMES.get(name)


@cache
def name_of_squaring() -> str | None:
    """Gives the name in warnings of the step in which `var` squares its deviations. Releases of NumPy differ in it."""
    return _name_reported_by(np.var, np.array([1e300, -1e300]))


@cache
def name_of_transform(function: Callable[..., object], is_odd: int) -> str | None:
    """Gives the name in warnings of a Fourier transform, which may depend on whether its length is odd."""
    return _name_reported_by(function, np.full(8, 1e308), 8 + is_odd)


def _name_reported_by(function: Callable[..., object], *arguments: object) -> str | None:
    try:
        with np.errstate(all="raise"):
            function(*arguments)
    except FloatingPointError as error:
        return str(error).partition(" in ")[2]
    return None
