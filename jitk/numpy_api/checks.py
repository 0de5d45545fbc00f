"""Adds the checks of operations that may raise on their data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import UINT64, DType
from ..errors import Untraceable
from ..trace.array import Array
from ..trace.guesses import can_guess
from ..trace.number import is_scalar
from ..trace.segment import Failure, WrongGuess
from ..trace.trace import Trace
from ..trace.values import parts, read

_IS_NAN = 2


def require_none(trace: Trace, witnesses: Any, failure: Failure) -> None:
    """Raises, when the program gets here, if any of the witnesses is not zero."""
    if witnesses.size:
        worst = np.max(witnesses.astype(UINT64), initial=0) if trace.region else np.max(witnesses.astype(UINT64))
        known = trace.arrays.known(worst)
        if known is None:
            trace.check(worst, failure)
        elif known:
            raise failure(int(known), int)


def assume_none(trace: Trace, exceptions: Any, assumption: str) -> None:
    """Adds a check that none of these truths holds. Where one does, the library makes the call in the rule's place."""
    found: Any = np.any(exceptions)
    known = trace.arrays.constant_value(found)
    if known is None and trace.region:
        trace.region.require(trace.region.parts_of(~found)[0])
    elif known is None and can_guess(trace):
        trace.segment.check(parts(read(found.astype(UINT64)))[0], WrongGuess)
    elif known is None or known:
        raise Untraceable(f"jitk compiles it where {assumption}, and that can be checked before any effect")


def checked_indices(trace: Trace, indices: Array, extent: int, axis: int) -> Any:
    """Gives the indices as int64 within `range(extent)`. One that is out of range raises IndexError."""
    if indices.dtype.kind not in "iu" or (not extent and indices.size):
        raise IndexError("these are no indices for this axis")
    if indices.dtype.kind == "u" and np.iinfo(indices.dtype).max < extent:
        return indices.astype(np.int64)

    def failure(index: int, value_of: Callable[[int], int]) -> Exception:
        return IndexError(f"index {index} is out of bounds for axis {axis} with size {value_of(extent)}")

    # On a short axis, 32 bits give twice the lanes and cheaper products.
    is_short = type(extent) is int and extent < 1 << 30 and not trace.region
    given: Any = indices.astype("i4" if is_short and np.can_cast(indices.dtype, np.int32) else "i8")
    if is_short:
        is_outside = (given + extent).astype(f"u{given.itemsize}") >= 2 * extent
        wrapped = np.minimum(low := given.astype(np.uint32), low + extent)
    else:
        wrapped = np.where(given < 0, given + extent, given).astype(UINT64)  # what is still negative is huge
        is_outside = wrapped >= extent
    require_none(trace, np.where(is_outside, given, 0), failure)
    # The check may come after the use, and another thread could change the indices; neither may reach outside.
    return np.minimum(wrapped, extent and extent - 1).astype(np.int64)


def require_fit(trace: Trace, scalar: Any, dtype: DType) -> None:
    """Raises as Python's `int` does, and then as NumPy does for an `int` that the dtype cannot hold."""
    if np.can_cast(scalar.dtype, dtype):
        return
    limit = np.iinfo(dtype).max + 1
    whole = np.trunc(scalar.astype(np.float64)) if scalar.dtype.kind == "f" else scalar
    witness = np.where(whole != whole, _IS_NAN, (whole < -limit) | (whole >= limit))

    def failure(found: int, _: object) -> Exception:
        if found == _IS_NAN:
            return ValueError("cannot convert float NaN to integer")
        return OverflowError(f"a number is out of bounds for {dtype}")

    require_none(trace, witness, failure)


def as_element(trace: Trace, value: Any, dtype: DType) -> Any:
    """Readies a value for an array. A signed one reads a NumPy scalar as a Python number, but casts a 0-d array."""
    if dtype.kind != "i":
        return value
    if type(value) in (list, tuple):
        return [as_element(trace, item, dtype) for item in value]
    if issubclass(type(value), Array) and value.is_scalar and value.dtype.kind != "c":
        require_fit(trace, value, dtype)
    elif is_scalar(value) and isinstance(value, np.integer | np.floating) and not np.can_cast(value.dtype, dtype):
        return trace.numbers.derive(int, value)
    return value
