"""Records which NumPy functions have a rule.

A rule takes the trace and then the function's own arguments. Its signature declares those that it handles, and a call
with any other goes to NumPy. So does one that it refuses, by raising before it has written anything. It may call NumPy
on stand-ins.
"""

import importlib
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ..trace.array import method
from .warning_names import name_in_warnings

F = TypeVar("F", bound=Callable[..., Any])


class Rule(NamedTuple):
    build: Callable[..., Any]
    makes_arrays: bool = False  # it applies even if no argument is a stand-in
    is_atomic: bool = True  # otherwise it may ask for values, and each call that it makes succeeds or fails by itself
    is_rehearsed: bool = False  # none of its arguments depends on an extent, so NumPy can check them on miniatures
    name: str = ""  # in the table of supported functions
    warns_as: str | None = None  # what NumPy's floating-point warnings call its operations
    ignored: tuple[str, ...] = ()  # keywords that change nothing at the values that `arguments.py` lets through
    is_numpys: bool = True  # so that `arguments.py` reads an `axis` or an `order` as NumPy does


RULES: dict[Any, Rule] = {}
SCIPY_RULES: dict[str, Rule] = {}
# The module that files the rules for a package. It is imported when a trace first meets one of the package's functions.
_RULES_OF_PACKAGES = {"scipy.ndimage": "jitk.adapters.ndimage", "scipy.signal": "jitk.adapters.signal"}
LIBRARY_RULES: dict[Any, Rule] = {}
# By ufunc method, "__call__" among them, and under "scalar type" for calls such as `np.float32(x)`.
FAMILIES: dict[str, Callable[..., Any]] = {}

# Pure functions that rules leave to NumPy, each with the axis of its result whose extent depends on the data.
LEFT_TO_NUMPY: WeakKeyDictionary[Any, int | None] = WeakKeyDictionary()
# Those of them that take an array and an `axis`, keep its rank, and work on each row along that axis by itself.
SHARED_BY_ROWS: WeakSet[Any] = WeakSet()


def left_to_numpy(function: F, name: str, free_axis: int | None = None) -> F:
    function.__name__, function.__module__ = name, "numpy"
    LEFT_TO_NUMPY[function] = free_axis
    return function


def resolve(names: str) -> dict[Any, str]:
    """Looks up `sum` as `np.sum` and `.sum` as the method, and skips names that the installed NumPy lacks."""
    found = {}
    for name in names.split():
        try:
            found[method(name[1:]) if name[0] == "." else operator.attrgetter(name)(np)] = name
        except AttributeError:
            continue
    return found


def rule(
    *functions: Any,
    makes_arrays: bool = False,
    is_atomic: bool = True,
    is_rehearsed: bool = False,
    takes_function: bool = False,
    ignores: str = "",
) -> Callable[[F], F]:
    """Files a rule under functions, or strings of their names. One that `takes_function` is told which was called."""

    def register(build: F) -> F:
        for entry in functions:
            for function, name in (resolve(entry) if isinstance(entry, str) else {entry: ""}).items():
                bound = partial(build, function) if takes_function else build
                warns_as = name_in_warnings(name or getattr(function, "__name__", ""))
                RULES[function] = Rule(
                    bound, makes_arrays, is_atomic, is_rehearsed, name, warns_as, tuple(ignores.split())
                )
        return build

    return register


def scipy_rule(build: F) -> F:
    """Files a rule for the function of its name in `scipy.special`, which need not be imported."""
    SCIPY_RULES[build.__name__] = Rule(build, warns_as=name_in_warnings(build.__name__))
    return build


def library_rule(
    *functions: Any, makes_arrays: bool = False, is_atomic: bool = True, takes_function: bool = False
) -> Callable[[F], F]:
    """Files a rule for functions of a package in `_RULES_OF_PACKAGES`. Their C gives no floating-point warnings."""

    def register(build: F) -> F:
        for function in functions:
            bound = partial(build, function) if takes_function else build
            LIBRARY_RULES[function] = Rule(bound, makes_arrays, is_atomic, is_numpys=False)
        return build

    return register


def _library_rule_for(function: FunctionType) -> Rule | None:
    if module := _RULES_OF_PACKAGES.get(str(function.__module__).partition("._")[0]):
        importlib.import_module(module)
    return LIBRARY_RULES.get(function)


def family(name: str) -> Callable[[F], F]:
    def register(build: F) -> F:
        FAMILIES[name] = build
        return build

    return register


@lru_cache(maxsize=1024)
def _member(family: str, owner: Any) -> Rule:
    is_rehearsed = family in ("__call__", "reduce", "accumulate", "outer")
    return Rule(partial(FAMILIES[family], owner), is_rehearsed=is_rehearsed, warns_as=name_in_warnings(family))


def find_rule(function: Any) -> Rule | None:
    try:
        if found := RULES.get(function):
            return found
    except TypeError:  # it is not hashable
        return None
    if type(function) is FunctionType and (name := function.__name__) in SCIPY_RULES:
        return SCIPY_RULES[name] if getattr(sys.modules.get("scipy.special"), name, None) is function else None
    if type(function) is FunctionType:
        return _library_rule_for(function)
    if isinstance(function, np.ufunc):
        return _member("__call__", function)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc) and function.__name__ in FAMILIES:
        return _member(function.__name__, owner)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return _member("scalar type", cast(Any, function))
    return None
