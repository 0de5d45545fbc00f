"""Holds jitk against NumPy under the contract."""

import warnings
from unittest import mock

import numpy as np

import jitk
from jitk.capture import routing
from jitk.numpy_api.registry import LEFT_TO_NUMPY
from jitk.trace.array import method


def noise(*shape, dtype=np.float64, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(0 if dtype.kind == "u" else -100, 100, shape).astype(dtype)
    values = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max, info.max - 1, info.max // 3]
        return np.array(values + ([-1, -2, -7, info.min, info.min + 1] if info.min else []), dtype)
    if dtype.kind == "c":
        parts = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, np.inf, -np.inf, np.nan])
        return np.stack(np.meshgrid(parts, parts), -1).view(complex).ravel().astype(dtype)
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2, 2.5, 3, 0.1, 100.75, info.max, info.tiny, info.smallest_subnormal, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


def _memory_order(array):
    return sorted(
        (axis for axis in range(array.ndim) if array.shape[axis] > 1), key=lambda axis: -abs(array.strides[axis])
    )


def assert_same(got, want, ulp=0, scale=0.0):
    """Floats may be off by `ulp` units in the last place of their magnitude, or of `scale` if that is larger."""
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        assert_same(list(got.values()), list(want.values()), ulp, scale)
    elif isinstance(want, tuple | list):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs, ulp, scale)
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        _assert_same_array(np.asarray(got), np.asarray(want), ulp, scale)
    elif isinstance(want, np.random.Generator):
        assert got.bit_generator.state == want.bit_generator.state
    elif hasattr(want, "__dict__") and not callable(want):
        assert_same(vars(got), vars(want), ulp, scale)
    else:
        assert got == want


def _assert_same_array(got, want, ulp, scale):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.size:
        assert _memory_order(got) == _memory_order(want), f"strides {got.strides}, not {want.strides}"
    if want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want)
        return
    if got.tobytes() == want.tobytes():
        return
    with np.errstate(all="ignore"):
        info = np.finfo(want.dtype)
        finite_parts = np.nan_to_num(want, posinf=0, neginf=0).astype(np.promote_types(want.dtype, np.longdouble))
        magnitude = np.fmax(np.abs(finite_parts), scale)
        allowed = ulp * np.maximum(np.nan_to_num(magnitude, posinf=0) * info.eps, info.smallest_subnormal)
        for ours, theirs in [(got.real, want.real), (got.imag, want.imag)]:
            is_right = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            is_right |= np.abs(ours.astype(np.longdouble) - theirs) <= allowed
            if not np.any(scale) and (want.dtype.kind == "f" or not ulp):
                is_right &= (ours != 0) | (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
            wrong = ~is_right
            assert not wrong.any(), f"at {np.argwhere(wrong)[:4].tolist()}: {got[wrong][:4]}, not {want[wrong][:4]}"


def outcome(function, *args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*args), None
        except Exception as error:
            return None, error


def only_rules():
    """Keeps a direct call of NumPy from passing a test of a rule: the call raises under `strict=True` instead."""
    is_direct, allowed = routing.is_direct, (method("item"), method("tolist"))
    return mock.patch.object(
        routing,
        "is_direct",
        lambda trace, call: (call.function in LEFT_TO_NUMPY or call.function in allowed) and is_direct(trace, call),
    )


def check(function, *args, ulp=0, scale=0.0, strict=True, device=None, direct=False):
    """Compares a traced call and the next with NumPy: results, errors, aliasing and the arguments afterwards.

    The arguments are copied for each call, unless one callable is given that makes them.
    """
    if strict and not direct:
        with only_rules():
            return check(function, *args, ulp=ulp, scale=scale, device=device, direct=True)
    make = args[0] if len(args) == 1 and callable(args[0]) else lambda: [_copy(arg) for arg in args]
    jitted = jitk.jit(function, strict=strict, device=device)
    for _ in range(2):
        ours, theirs = make(), make()
        (got, raised), (want, expected) = outcome(jitted, *ours), outcome(function, *theirs)
        if type(raised) is not type(expected):
            raise AssertionError(f"raised {raised!r} where NumPy raises {expected!r}") from raised
        assert_same(got, want, ulp, scale)
        assert_same(list(ours), list(theirs), ulp, scale)
        assert aliasing(got, ours) == aliasing(want, theirs)
    return jitted


def aliasing(result, args):
    arrays = [
        x for x in [*(result if isinstance(result, tuple | list) else [result]), *args] if isinstance(x, np.ndarray)
    ]
    return [(a is b, np.shares_memory(a, b), a.flags.writeable) for n, a in enumerate(arrays) for b in arrays[: n + 1]]


def _copy(value):
    return value.copy(order="K") if isinstance(value, np.ndarray) else value
