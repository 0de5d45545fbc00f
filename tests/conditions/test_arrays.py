"""Floating-point conditions in array programs."""

import functools
import warnings

import numpy as np
import pytest
import scipy.special
from oracle import assert_same, special_values
from processes import run
from reports import SETTINGS, N, assert_reports_agree, compare, filled, reported

import jitk

HUGE = 1.5e308


def divides_in_place(x, y):
    x /= y
    y += 1


def takes_logs_in_place(x, y):
    np.log(y, out=y)


def exponentiates_in_place(x, y):
    y[:] = np.exp(y)


def normalises_in_place(x, y):
    y -= x
    y /= y.sum()


def through_a_mask(x, y):
    x[y > -5] = np.sqrt(y[y > -5])


def sets_its_own_state(x, y):
    with np.errstate(divide="ignore"):
        inverse = x / y
    return inverse * y


def decides_on_the_way(x, y):
    z = x / y
    return z + 1 if z.max() < 5 else np.sqrt(y - 1)


def catches(x, y):
    try:
        return x / y
    except (FloatingPointError, RuntimeWarning):
        return -x


def adds_at(x, y):
    np.add.at(x, np.arange(2 * N) % N, np.tile(y, 2))


def subtracts_at_in_rows(x, y):
    table = np.stack([y, y], 1)
    np.subtract.at(table, np.array([0, -1, -1]), y[-1])
    return table


# Each has the values of the last element of `y`, in turn.
CASES = {
    "division": (lambda x, y: (x + 1) / y, [0, np.nan, 1e-310]),
    "logarithm": (lambda x, y: np.log(y) * 2 + x, [-1, 0, np.nan, np.inf]),
    "hidden overflow": (lambda x, y: x / (1 + np.exp(y)), [1000, np.inf]),
    "power": (lambda x, y: y**2 + y**1.5 + y**x, [-1, HUGE]),
    "sum": (lambda x, y: (np.array([HUGE]) * (x != y) * [[1], [1]]).sum(), [2]),
    "running sum": (lambda x, y: np.cumsum(np.stack([y, -y]), 0), [np.inf, np.nan]),
    "variance": (lambda x, y: y.std(), [np.inf, 1e200, np.nan]),
    "matrix product": (lambda x, y: np.tile(y[-20:], (20, 1)) @ np.tile(y[-20:], (20, 1)), [1e200, np.nan]),
    "casts": (lambda x, y: (y.astype(np.float32), y.astype(np.float16)), [1e5, 1e300, np.inf]),
    "integers": (lambda x, y: (x.astype(int) // y.astype(int), 7 % y.astype(np.int8)), [0, -1]),
    "scalars": (lambda x, y: x[0] / y[-1] + y[-1].astype(np.int8) * np.int8(100), [0, 2]),
    "constants": (lambda x, y: x + np.ones(N) / 0, [1]),
    "constants of the trace": (lambda x, y: (x + np.log(0.0), y.astype(np.float32) * 1e300), [1]),
    "complex": (lambda x, y: (x + 1j) / (y + 0j), [0]),
    "masked ufunc": (lambda x, y: np.divide(x, y, out=np.zeros(N), where=y != 0), [0, 1e-310]),
    "masked mean": (lambda x, y: np.log(y[y > 0]).mean(), [-1, 0, np.nan]),
    **{
        function.__name__: (function, values)
        for function, values in [
            (divides_in_place, [0, 0]),
            (takes_logs_in_place, [np.nan, -1, 0]),
            (exponentiates_in_place, [np.inf, 1000]),
            (through_a_mask, [-9, -1]),
            (sets_its_own_state, [0]),
            (decides_on_the_way, [0, 0]),
            (catches, [0]),
            (subtracts_at_in_rows, [np.nan, np.inf]),
        ]
    },
}


@pytest.mark.parametrize("name", CASES)
def test_numpys_warnings_come_from_compiled_code(name):
    function, values = CASES[name]
    jitted = jitk.jit(function, strict=True)
    for value in [1, 1, *values, 1]:
        compare(jitted, "default", np.ones(N), filled(value))
    assert jitted.stats.numpy_calls == 0 and jitted.stats.traces <= 1 + (function is decides_on_the_way)


@pytest.mark.parametrize("name", ["logarithm", "divides_in_place", "takes_logs_in_place", "decides_on_the_way"])
def test_a_first_call_warns_too(name):
    function, values = CASES[name]
    assert compare(
        jitk.jit(function, strict=True), "default", np.ones(N), filled(values[-1] if "take" in name else 0)
    ).warnings


@pytest.mark.parametrize("name", ["division", "logarithm", "divides_in_place", "sets_its_own_state", "catches"])
def test_traps_go_off_as_in_numpy(name):
    function, values = CASES[name]
    jitted = jitk.jit(function, strict=True)
    for setting in SETTINGS:
        before = jitted.stats.numpy_calls
        compare(jitted, setting, np.ones(N), np.ones(N))
        assert jitted.stats.numpy_calls == before
        for value in values:
            compare(jitted, setting, np.ones(N), filled(value))


def divides_and_stops(x, y):
    x[0] = 5
    x /= y
    x[1] = 6
    return repr(x[:2])


def divides_what_overlaps(x, y):
    is_large = x > 3
    y[1:] /= x[:-1]
    y[0] = 6
    return is_large


@pytest.mark.parametrize("setting", ["default", "raise", "call"])
@pytest.mark.parametrize("function", [divides_and_stops, divides_what_overlaps])
def test_a_trap_goes_off_in_work_that_is_pending_at_a_stop(function, setting):
    reports = []
    for run_it in (jitk.jit(functools.partial(function)), function):
        z = np.append(filled(0), [np.nan, 1]) + 0j
        x, y = (z, z[:]) if function is divides_what_overlaps else (np.ones(N), filled(0))
        reports.append((reported(setting, run_it, x, y), x))
    (ours, got), (theirs, want) = reports
    assert_reports_agree(ours, theirs)
    assert_same(got, want)


def draws_and_divides(x, rng):
    x += rng.random(len(x)) * 0
    x[0] = 5
    y = 1 / x
    x[1] = 6
    return y


def test_a_trap_after_an_effect_keeps_the_order_of_events():
    jitted = jitk.jit(draws_and_divides)
    for setting in ("default", "default", "raise", "raise", "call"):
        given = [[filled(0), np.random.default_rng(0)] for _ in range(2)]
        assert_reports_agree(reported(setting, jitted, *given[0]), reported(setting, draws_and_divides, *given[1]))
        assert_same(*given)


def test_a_scatter_in_place_warns_of_what_it_made_and_not_of_what_it_was_given():
    jitted = jitk.jit(adds_at, strict=True)
    for value in (HUGE, 1, np.inf, np.nan, HUGE):
        assert bool(compare(jitted, "default", np.ones(N), filled(value)).warnings) == (value == HUGE)


def test_repeated_calls_warn_of_what_each_one_meets():
    jitted = jitk.jit(lambda x: np.sqrt(x + 2) + np.log(x), strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for value in (-1, -1, -1, -3, np.nan, -1):
            jitted(filled(value))
    assert [str(w.message).split()[-1] for w in caught] == ["log"] * 3 + ["sqrt", "log", "log"]


@pytest.mark.parametrize("ordering", [np.less, np.greater_equal])
def test_a_trap_goes_off_when_a_complex_nan_is_ordered(ordering):
    jitted = jitk.jit(lambda z: ordering(z, 3), strict=True)
    for last in (2, np.nan, 2):
        assert bool(compare(jitted, "call", filled(last, dtype=complex)).handled) == np.isnan(last)


def test_a_trap_goes_off_in_a_scatter():
    jitted = jitk.jit(lambda x, places: np.add.at(x, places, HUGE), strict=True)
    jitted(np.ones(N), np.arange(N))
    assert isinstance(compare(jitted, "raise", np.ones(N), np.zeros(N, int)).error, FloatingPointError)


@pytest.mark.parametrize(
    "function",
    [lambda x: (1 / x, x + 1)[1], lambda x: (1 / x)[:5], lambda x: (1 / x, None)[1], lambda x: np.exp(x * 800 - 800)],
    ids=["unused", "sliced", "no work", "underflow"],
)
def test_a_trap_sees_what_no_flag_shows(function):
    jitted = jitk.jit(function, strict=True)
    jitted(np.ones(N)), jitted(np.ones(N))
    assert isinstance(compare(jitted, "raise", filled(0)).error, FloatingPointError)


def with_numbers(x, top, bottom):
    with np.errstate(invalid="ignore"):
        unheard = bottom / bottom
    return x * (top / bottom) + unheard


def test_arithmetic_on_numpy_scalars_warns_at_its_line():
    jitted = jitk.jit(with_numbers, strict=True)
    for bottom in (1, 0, 0):
        given = np.ones(N), np.float64(1), np.float64(bottom)
        assert compare(jitted, "default", *given).warnings == reported("default", with_numbers, *given).warnings
    assert jitted.stats.traces == 1


def test_print_goes_to_standard_error(capfd):
    jitted = jitk.jit(lambda x: 1 / x, strict=True)
    with np.errstate(divide="print"):
        jitted(np.ones(N)), jitted(filled(0))
    assert capfd.readouterr().err == "Warning: divide by zero encountered in divide\n"


def helper(x):
    return np.log(x)


def test_a_warning_names_the_users_line_and_obeys_the_registry():
    jitted = jitk.jit(lambda x: np.where(x > 0, helper(x), 0), strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            jitted(filled(-1))
    assert [(w.filename, w.lineno, w.category) for w in caught] == [
        (__file__, helper.__code__.co_firstlineno + 1, RuntimeWarning)
    ]
    assert (jitted.stats.traces, jitted.stats.numpy_calls) == (1, 0)


def test_other_sizes_are_diagnosed_without_a_trace():
    jitted = jitk.jit(lambda x: np.sqrt(x[1:]) / x[:-1].sum(), strict=True)
    for size in (100, 200, 301, 5000):
        assert compare(jitted, "default", filled(-1, size)).warnings
    assert jitted.stats.traces == 2


def test_fastmath_reports_nothing():
    jitted = jitk.jit(lambda x: 1 / x, strict=True, fastmath=True)
    for setting in ("default", "raise"):
        assert reported(setting, jitted, filled(0))[1:] == (None, [], [])


def test_a_gradient_reports_only_what_the_function_does():
    gradient = jitk.grad(lambda x: np.sqrt(x).sum())
    assert reported("raise", gradient, filled(0)).error is None
    assert [text for text, _ in reported("default", gradient, filled(-1)).warnings] == [
        "invalid value encountered in sqrt"
    ]


MATH = "sqrt expm1 log2 log sin tan exp log1p arcsin arctanh sinh arccosh"


def test_an_update_in_place_warns_of_no_nan_that_it_was_given():
    for value in (1, np.nan):
        jitted = jitk.jit(normalises_in_place, strict=True)
        for last in (2, 2, value):
            compare(jitted, "default", np.ones(N), filled(last))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_functions_raise_the_flags_of_their_conditions(dtype, is_thorough):
    functions = [getattr(np, name) for name in MATH.split()[:: 1 if is_thorough else 3]]
    jitted = jitk.jit(lambda rows: [f(row) for f, row in zip(functions, rows, strict=True)], strict=True)
    usual = np.array([[1.5 if f is np.arccosh else 0.5] * 3 for f in functions], dtype)
    for row in range(len(functions)):
        for value in [*special_values(dtype), 800] if is_thorough else [0, -1, -2, 800, np.inf, np.nan]:
            rows = usual.copy()
            rows[row, -1] = value
            ours, theirs = reported("default", jitted, list(rows)), reported("default", jitted.__wrapped__, list(rows))
            assert ours.warnings == theirs.warnings, value


def test_idle_lanes_raise_no_flag(target):
    jitted = jitk.jit(lambda x, y: (np.log(x) / y, np.tan(x - 2) / x[::2].sum()), strict=True)
    jitted(np.full(N, 2.0), np.full(N, 3.0))
    assert jitted._backend.plans_made == 1  # a diagnosis would be a second


THREADED = """
import warnings, numpy as np, jitk
from scipy import special
inverse, gamma = jitk.jit(lambda x: 1 / np.sin(x)), jitk.jit(lambda x: special.gamma(x * 2))
x = np.ones(400_000)
inverse(x), gamma(x), gamma(x)
for place in range(10, len(x), 90_000):
    (y := x.copy())[place] = 0
    with warnings.catch_warnings(record=True) as caught:
        inverse(y)
    y[place] = -1
    try:
        with special.errstate(all="raise"):
            gamma(y)
    except special.SpecialFunctionError:
        print(len(caught))
"""


def test_conditions_on_the_pools_threads(monkeypatch):
    monkeypatch.setenv("JITK_NUM_THREADS", "4")
    assert run(script=THREADED) == ["1"] * 5


def test_scipys_error_state_holds_for_compiled_special_functions():
    jitted = jitk.jit(lambda x: scipy.special.gammaln(x) + 1, strict=True)
    for _ in range(2):
        assert not reported("raise", jitted, filled(0)).error
    with scipy.special.errstate(singular="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        jitted(filled(0))


def branches_late(x, y):
    z = x / y
    return np.sort(z) if z[0] > 0 else -z


def test_a_call_that_begins_again_warns_once():
    jitted = jitk.jit(branches_late, strict=True)
    for sign in (1, 1, -1, 1, -1):
        assert len(compare(jitted, "default", np.full(5000, float(sign)), filled(0, 5000)).warnings) == 1
