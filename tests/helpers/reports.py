"""Records what a call reports of floating-point conditions, and holds that against what NumPy reports."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from oracle import assert_same

N = 1003

# Each is an error state and the action of a warnings filter.
SETTINGS = {
    "default": ({}, "always"),
    "ignore": ({"all": "ignore"}, "always"),
    "raise": ({"all": "raise"}, "always"),
    "raise for division": ({"divide": "raise"}, "always"),
    "raise for invalid": ({"invalid": "raise", "over": "ignore"}, "always"),
    "call": ({"all": "call", "under": "ignore"}, "always"),
    "log": ({"over": "log", "invalid": "log"}, "always"),
    "error": ({}, "error"),
}


def random_setting(rng):
    return rng.choice(["default"] * len(SETTINGS) + list(SETTINGS))


class Report(NamedTuple):
    result: Any
    error: Exception | None
    warnings: list[tuple[str, int]]  # each message, and its line
    handled: list[Any]  # the calls of the handler, and what was written to the log


class _Handler(list):
    def __call__(self, *args):
        self.append(args)

    def write(self, text):
        self.append(text)


def reported(setting, function, *args):
    (modes, action), handler, result, error = SETTINGS[setting], _Handler(), None, None
    with warnings.catch_warnings(record=True) as caught, np.errstate(call=handler, **modes):
        warnings.simplefilter("ignore")
        warnings.filterwarnings(action, ".* encountered in ", RuntimeWarning)
        try:
            result = function(*args)
        except Exception as raised:
            error = raised
    return Report(result, error, [(str(warning.message), warning.lineno) for warning in caught], list(handler))


def assert_reports_agree(ours, theirs):
    """Errors and handlers are as in NumPy. Each warning is one of NumPy's, and comes no more often."""
    if type(ours.error) is not type(theirs.error):
        raise AssertionError(f"raised {ours.error!r} where NumPy raises {theirs.error!r}") from ours.error
    if isinstance(theirs.error, FloatingPointError | RuntimeWarning):
        assert str(ours.error) == str(theirs.error)
    assert ours.handled == theirs.handled
    allowed = Counter(message for message, _ in theirs.warnings)
    for message, count in Counter(message for message, _ in ours.warnings).items():
        assert count <= allowed[message], f"{message!r} came {count} times, and NumPy gives {theirs.warnings}"


def filled(value, size=N, dtype=float):
    """Ones, apart from the last element."""
    x = np.ones(size, dtype)
    x[-1] = value
    return x


def compare(jitted, setting, *args):
    """One call, in which every warning of NumPy's is owed."""
    copies = [[arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args] for _ in range(2)]
    ours, theirs = reported(setting, jitted, *copies[0]), reported(setting, jitted.__wrapped__, *copies[1])
    assert_reports_agree(ours, theirs)
    assert_same([ours.result, copies[0]], [theirs.result, copies[1]], ulp=8)
    assert {message for message, _ in ours.warnings} == {message for message, _ in theirs.warnings}, (ours, theirs)
    return ours
