"""Floating-point conditions in arithmetic on arguments that are NumPy's scalars."""

import warnings

import numpy as np
import pytest
from reports import N, compare

import jitk


def branches_late(x, top, bottom):
    z = x * (top / bottom)
    return np.sort(z) if z[0] > 0 else -z


def test_a_replay_that_misses_does_not_warn_too():
    jitted = jitk.jit(branches_late, strict=True)
    for sign in (1.0, 1.0, -1.0, 1.0, -1.0):
        assert len(compare(jitted, "default", np.full(5000, sign), np.float64(1), np.float64(0)).warnings) == 1


def divides_in_a_loop(x, top, bottom):
    total = 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += x[i] * (top / bottom) + np.sqrt(top)
    return total


@pytest.mark.parametrize("setting", ["default", "raise"])
def test_what_is_moved_out_of_a_loop_reports_only_if_the_loop_reaches_it(setting):
    jitted = jitk.jit(divides_in_a_loop, strict=setting == "default")
    for sign, top, bottom in [(1, 1, 2), (1, 1, 2), (-1, 1, 0), (1, 1, 0), (1, -1, 2), (1, 1, 2)]:
        compare(jitted, setting, np.full(N, float(sign)), np.float64(top), np.float64(bottom))


def filters_its_warnings(x, top, bottom):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return x * (top / bottom), np.nanmean(x * np.nan)


def test_a_filter_of_the_functions_own_holds():
    jitted = jitk.jit(filters_its_warnings)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(4):
            jitted(np.ones(50_000), np.float64(1), np.float64(0))
    assert not caught
