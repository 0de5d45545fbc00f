"""Lists the types that a replay can guard, and how.

Any other object gets a proxy, which guards each plain read of an attribute. All other use is a foreign call.
"""

from __future__ import annotations

import enum
import types
from collections import OrderedDict
from typing import Any

import numpy as np

from ..runtime import internals
from ..runtime.cuda.device_arrays import describe, is_on_device
from ..runtime.internals import NO_VALUE
from ..spec import Spec
from ..trace.memory import has_stand_in, is_supported
from ..trace.number import is_number
from .effects import Effect, effect_of
from .provenance import is_library_class


class By(enum.Enum):
    TYPE = enum.auto()  # a number, whose value is a parameter until something needs it
    LAYOUT = enum.auto()  # an array, whose elements are read on each call
    VALUE = enum.auto()  # it never changes, and an equal one does as well
    IDENTITY = enum.auto()  # it never changes, and traced code may hold it as it is
    ITEMS = enum.auto()  # it never changes, but what it holds may
    SHADOW = enum.auto()  # a container that changes


_TABLE = {
    By.TYPE: (int, float, complex),
    By.VALUE: (str, bytes, range, np.bool_, np.str_, np.bytes_, np.datetime64, np.timedelta64),
    By.IDENTITY: (bool, *map(type, (None, ..., NotImplemented, NO_VALUE)), types.GenericAlias, types.UnionType),
    By.ITEMS: (tuple, slice),
    By.SHADOW: (list, dict, OrderedDict, set, types.CellType),
}
_BY_TYPE = {kind: by for by, kinds in _TABLE.items() for kind in kinds}
# What Enum itself puts in a member.
_ENUM_FIELDS = {"_value_", "_name_", "_sort_order_", "__objclass__", "_inverted_"}


def guarded_by(value: Any) -> By | None:
    kind: type = type(value)
    if by := _BY_TYPE.get(kind):
        return by
    if is_number(value):
        return By.TYPE
    if kind in (np.ndarray, np.memmap, np.recarray, Spec):
        return By.LAYOUT if has_stand_in(value.dtype) and (kind is not np.recarray or value.dtype.names) else None
    if is_on_device(value):
        return By.LAYOUT if is_supported(describe(value).dtype) else None
    if issubclass(kind, np.dtype) or (kind is frozenset and all(map(is_constant, value))):
        return By.VALUE
    if issubclass(kind, type) and issubclass(value, BaseException):
        return By.IDENTITY  # `except` takes no proxy
    if issubclass(kind, (enum.Enum, enum.EnumType)):
        return By.IDENTITY if _is_frozen(value if issubclass(kind, type) else kind) else None
    return By.IDENTITY if effect_of(value) is Effect.TRANSPARENT else None


def is_constant(value: Any) -> bool:
    """Says whether nothing that can be reached from it can change."""
    if type(value) is tuple:
        return all(map(is_constant, value))
    return guarded_by(value) in (By.TYPE, By.VALUE, By.IDENTITY)


def has_state(kind: type) -> bool:
    """Says whether a class of the user's has data or code besides its members, of which no guard would know."""
    return any(
        not (name.startswith("_") and name.endswith("_") and not _is_own_function(attribute))
        and name not in getattr(base, "__members__", ())
        for base in kind.__mro__
        if internals.is_python_class(base) and not is_library_class(base)
        for name, attribute in vars(base).copy().items()
    )


def _is_own_function(attribute: Any) -> bool:
    function = getattr(attribute, "__func__", attribute)
    return type(function) is types.FunctionType and function.__module__ != "enum"


def _is_frozen(kind: Any) -> bool:
    members = kind.__members__.values()
    return not has_state(kind) and all(vars(m).keys() <= _ENUM_FIELDS and is_constant(m._value_) for m in members)
