"""Holds jitk against pandas and xarray."""

import contextlib
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr
from oracle import noise

import jitk
from jitk.adapters import library_calls


def gappy(*shape, dtype="f8", seed=0, share=0.2):
    """Noise, of which this share is missing if it is of floats."""
    values = noise(*shape, dtype=dtype, seed=seed)
    if values.dtype.kind == "f":
        values[np.random.default_rng(seed + 1).random(shape) < share] = np.nan
    return values


def _assert_close(got, want, precision):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        error = 64 * max(precision, np.finfo(want.dtype).eps)  # sums add in another order
        largest = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, rtol=error, atol=error * largest)
    else:
        pd.testing.assert_series_equal(pd.Series(got.ravel()), pd.Series(want.ravel()))


def _assert_same_table(got, want, precision):
    assert (got.attrs, got.flags) == (want.attrs, want.flags)
    for ours, theirs in zip(got.axes, want.axes, strict=True):
        pd.testing.assert_index_equal(ours, theirs, exact=True)
        assert getattr(ours, "freq", None) == getattr(theirs, "freq", None)
    if want.ndim == 2:
        for at in range(want.shape[1]):
            _assert_same_table(got.iloc[:, at], want.iloc[:, at], precision)
    else:
        assert (repr(got.name), got.dtype) == (repr(want.name), want.dtype)
        _assert_close(got.to_numpy(), want.to_numpy(), precision)


def _assert_same_variable(got, want, precision):
    assert (type(got), got.dims, repr(got.attrs), got.encoding) == (
        type(want),
        want.dims,
        repr(want.attrs),
        want.encoding,
    )
    assert type(got.data) is type(want.data)
    _assert_close(got.values, want.values, precision)


def _assert_same_labelled(got, want, precision):
    assert (list(got.coords), set(got.xindexes)) == (list(want.coords), set(want.xindexes))
    assert (repr(got.attrs), got.encoding, dict(got.sizes)) == (repr(want.attrs), want.encoding, dict(want.sizes))
    for name in want.coords:
        _assert_same_variable(got.coords[name].variable, want.coords[name].variable, precision)
    if isinstance(want, xr.DataArray):
        assert got.name == want.name
        _assert_same_variable(got.variable, want.variable, precision)
    else:
        assert list(got) == list(want)
        for name in want:
            _assert_same_variable(got[name].variable, want[name].variable, precision)


def assert_identical(got, want, precision=0.0):
    """Labels, dtypes and order must be the same. Floats may differ by rounding, at their precision or this one."""
    assert type(got) is type(want), (type(got), type(want))
    if isinstance(want, dict):
        assert list(got) == list(want)
        assert_identical(list(got.values()), list(want.values()), precision)
    elif isinstance(want, tuple | list):
        for ours, theirs in zip(got, want, strict=True):
            assert_identical(ours, theirs, precision)
    elif isinstance(want, pd.Series | pd.DataFrame):
        _assert_same_table(got, want, precision)
    elif isinstance(want, xr.DataArray | xr.Dataset):
        _assert_same_labelled(got, want, precision)
    elif isinstance(want, pd.Index):
        pd.testing.assert_index_equal(got, want, exact=True)
    elif isinstance(want, np.ndarray | np.generic | float):
        _assert_close(np.asarray(got), np.asarray(want), precision)
    else:
        assert got is want or repr(got) == repr(want)


def _outcome(function, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result, error = function(*args), None
        except Exception as raised:
            result, error = None, raised
    return result, error, {(x.category, str(x.message)) for x in caught}


def agrees(jitted, make, precision=0.0):
    """Compares one call with the library's: results, errors, warnings, and the arguments afterwards."""
    ours, theirs = make(), make()
    got, raised, warned = _outcome(jitted, ours)
    if isinstance(raised, jitk.UnsupportedError):
        raise raised
    want, expected, due = _outcome(jitted.__wrapped__, theirs)
    if type(raised) is not type(expected):
        raise AssertionError(f"raised {raised!r} where the library raises {expected!r}") from raised
    # A floating-point condition in a value that is thrown away may be missed.
    assert {x for x in due if x[0] is not RuntimeWarning} <= warned <= due or expected, (warned, due)
    assert_identical((got, *ours), (want, *theirs), precision)


def is_replayed(function, make, by_rules=True):
    """Checks that one trace serves the inputs of several seeds. `by_rules` forbids calls of the library."""
    jitted = jitk.jit(function, strict=True)
    staged = mock.patch.object(library_calls, "has_no_effect", return_value=False)
    with staged if by_rules else contextlib.nullcontext():
        for seed in range(3):
            agrees(jitted, lambda seed=seed: make(seed))
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def agrees_on_all(function, makers, precision=0.0):
    """Gives one jitted function each input twice. It is compiled unless `strict=True` refuses that input."""
    strict, lenient = jitk.jit(function, strict=True), jitk.jit(function)
    for make in makers:
        for _ in range(2):
            try:
                agrees(strict, make, precision)
            except jitk.UnsupportedError:
                agrees(lenient, make, precision)
