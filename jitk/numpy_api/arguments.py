"""Fits a call to its rule. Arguments that many functions share are read here, in the way that NumPy reads them."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from ..runtime.internals import NO_VALUE
from .operands import as_integer, is_array
from .registry import Rule
from .rehearsal import rehearse
from .releases import check_keywords

_ORDERS = {spelling: letter for letter in "CFAK" for spelling in (letter, letter.lower())}


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not (value is None or type(value) is str) or value not in choices:
            raise ValueError(f"jitk knows only {choices}")
        return value

    return read


def _order(value: Any) -> str | None:
    return None if value is None else _ORDERS[_one_of(*_ORDERS)(value)]


def _flag(value: Any) -> bool:
    if not isinstance(value, int | np.bool_):
        raise TypeError("jitk reads only a boolean as a flag")
    return bool(value)


def _keepdims(value: Any) -> Any:
    if type(value) is np.bool_:
        np.add.reduce([0], keepdims=value)  # type: ignore[call-overload]  # newer releases refuse it
    return value if value is NO_VALUE else _flag(value)


def _subok(value: Any) -> bool:
    if type(value) is not bool:
        raise TypeError("functions differ in what else they take for `subok`")
    return value


def _dtype(value: Any) -> Any:
    if is_array(value):
        raise TypeError("NumPy would take a stand-in's `dtype` attribute, where it refuses an array")
    return value


def _axis(value: Any) -> Any:
    if type(value) in (tuple, list, range):
        return (tuple if type(value) is tuple else list)(map(as_integer, value))
    return value if value is None or value is NO_VALUE else as_integer(value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "axis": _axis,
    "casting": _one_of("no", "equiv", "safe", "same_kind", "unsafe"),
    "copy": lambda value: None if value is None else _flag(value),
    "device": _one_of(None, "cpu"),
    "dtype": _dtype,
    "keepdims": _keepdims,
    "like": _one_of(None),
    "order": _order,
    "subok": _subok,
}


def fit(
    function: Any, rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Gives a call's arguments as its rule takes them. Raises TypeError or ValueError if it or NumPy refuses them."""
    if not rule.is_numpys:
        inspect.signature(function).bind(*args, **kwargs)  # an older release may lack a keyword that the rule has
        return args, kwargs
    moved, readers = _plan(function, rule, len(args), tuple(kwargs))
    if rule.is_rehearsed and (kwargs or len(args) > getattr(function, "nin", 1)):
        rehearse(function, args, kwargs)
    values = [*args, *(kwargs[name] for name in moved)]
    for position, read in readers:
        values[position] = read(values[position])
    named = {name: _READERS[name](v) if name in _READERS else v for name, v in kwargs.items() if name not in moved}
    return values, {name: value for name, value in named.items() if name not in rule.ignored}


@lru_cache(maxsize=4096)
def _plan(
    function: Any, rule: Rule, count: int, keywords: tuple[str, ...]
) -> tuple[tuple[str, ...], list[tuple[int, Any]]]:
    """Gives the keywords that can go by position, so that their names do not matter, and who reads each position."""
    check_keywords(rule.name, keywords)
    moved: tuple[str, ...] = ()
    if rule.name[:1] not in ("", ".") and isinstance(inspect.unwrap(function), FunctionType):
        bound = inspect.signature(function).bind(*range(count), **{name: name for name in keywords})
        moved = bound.args[count:]
    named = dict.fromkeys({*keywords} - {*moved, *rule.ignored})
    ours = inspect.signature(rule.build).bind(None, *range(count + len(moved)), **named)
    return moved, [(at, _READERS[name]) for name, at in ours.arguments.items() if type(at) is int and name in _READERS]
