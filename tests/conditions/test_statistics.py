"""The warnings that NumPy's statistics give for slices with too few values."""

import warnings

import numpy as np
import pytest
from oracle import assert_same

import jitk


def rows(last):
    """Ordinary numbers and a NaN, above this row."""
    x = np.arange(600.0).reshape(200, 3)
    x[0, 0], x[-1] = np.nan, last
    return x


SOME_NAN, ALL_NAN = rows([1, np.nan, 2]), rows(np.nan)
# Each has data that gives no warning, and then data that does.
CASES = {
    "nanmean": (lambda x: np.nanmean(x, 1), SOME_NAN, ALL_NAN, rows([np.inf, -np.inf, 1])),
    "nanmax": (lambda x: np.nanmax(x, 1) + 1, SOME_NAN, ALL_NAN),
    "nanmin": (lambda x: np.nanmin(x[-1]), SOME_NAN, ALL_NAN),
    "nanstd": (lambda x: np.nanstd(x, 1, ddof=1), SOME_NAN, ALL_NAN, rows([1, np.nan, np.nan]), rows([1e200, 1, 1])),
    "nanvar": (lambda x: np.nanvar(x[-1]), SOME_NAN, ALL_NAN, rows([np.inf, 1, np.nan])),
    "mean of a selection": (lambda x: x[x < 0].mean(), -np.ones(500), np.ones(500)),
    "std of a selection": (lambda x: x[x < 1].std(ddof=1), np.zeros(500), np.arange(500.0)),
    "mean of nothing": (lambda x: x.mean(1), np.ones((9, 3)), np.ones((9, 0))),
    "nanmean of nothing": (lambda x: np.nanmean(x), np.ones(9), np.ones(0)),
    "mean with its axes": (lambda x: x.mean(keepdims=True), np.ones((9, 3)), np.ones((9, 0))),
    "var of nothing": (lambda x: x.var(), np.ones(9), np.ones(0)),
    "var of one": (lambda x: x.var(1, ddof=1), np.ones((9, 3)), np.ones((9, 1))),
    "linspace": (lambda x: np.linspace(x[0], x[1], 500), np.ones(2), np.array([-1e308, 1e308])),
    "pad": (lambda x: np.pad(x, 1, "mean"), np.ones(500), np.full(500, 1e308)),
}


def heard(function, x, action="always"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        return function(x), caught


@pytest.mark.parametrize("name", CASES)
def test_compiled_code_gives_each_warning_once(name):
    function, clean, *others = CASES[name]
    jitted = jitk.jit(function, strict=True)
    for x in [clean, clean, *others, *others, clean]:
        (result, ours), (expected, theirs) = heard(jitted, x), heard(function, x)
        assert_same(result, expected, ulp=8)
        assert sorted(str(w.message) for w in ours) == sorted({str(w.message) for w in theirs})
        assert {(w.filename, w.lineno) for w in ours} <= {(__file__, function.__code__.co_firstlineno)}
    assert jitted.stats.numpy_calls == 0 and jitted.stats.traces <= 2


@pytest.mark.parametrize("name", ["nanmean", "nanmax", "mean of a selection", "var of one"])
def test_a_filter_makes_it_an_error_whatever_the_error_state(name):
    function, clean, short, *_ = CASES[name]
    jitted = jitk.jit(function, strict=True)
    with np.errstate(all="ignore"):
        heard(jitted, clean, "error"), heard(jitted, clean, "error")
        assert jitted.stats.numpy_calls == 0
        with pytest.raises(RuntimeWarning, match="slice"):
            heard(jitted, short, "error")
