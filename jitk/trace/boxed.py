"""Defines the stand-in for an array of objects that are all numbers of one type, as `np.frompyfunc` may give."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..replay.printer import ARITHMETIC, COMPARISONS
from .array import Array
from .unmodelled import Part, real_for

_OPERATORS = [f"{side}{name}" for name in (*ARITHMETIC, "matmul", "divmod") for side in ("", "r", "i")]
_PROTOCOLS = """abs array array_function array_ufunc bool complex contains copy deepcopy float format getitem index int
    invert iter len neg pos reduce_ex setitem"""


def _as_python_numbers(numbers: Any) -> Any:
    return numbers.astype(object)


def _as_numpy_scalars(numbers: Any) -> Any:
    objects = np.empty_like(numbers, object)
    objects.ravel("K")[:] = list(numbers.ravel("K"))
    return objects


class Boxed(Part):
    """Holds the numbers unboxed. Only `astype` works on them so; any other use gets the real array."""

    __slots__ = ("_box", "_real")

    def __init__(self, numbers: Array, are_pythons: bool) -> None:
        self._box, self._real = _as_python_numbers if are_pythons else _as_numpy_scalars, list[Any]()
        super().__init__(numbers.tracer, numbers, _remembering(self._box, self._real), np.ndarray)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        is_dtype = isinstance(dtype, type | str | np.dtype)
        if is_dtype and not (self._real or args or kwargs) and _casts_alike(self._owner.dtype, np.dtype(dtype)):
            return self._owner.astype(dtype)
        return self._trace.call(np.ndarray.astype, (self, dtype, *args), kwargs)


def _remembering(box: Callable[[Any], Any], made: list[Any]) -> Callable[[Any], Any]:
    def find(numbers: Any) -> Any:
        made.extend([] if made else [box(numbers)])
        return made[0]

    return find


def _casts_alike(source: Any, target: Any) -> bool:
    """Says whether the cast gives the same from objects. A narrowing one raises or rounds in another way."""
    return target.kind in "biufc" and (np.can_cast(source, target) or source.kind == target.kind == "f")


def _on_the_real_array(name: str) -> Callable[..., Any]:
    def method(self: Boxed, /, *args: Any, **kwargs: Any) -> Any:
        leave = self._trace.capture.leave
        found = getattr(real_for(self._trace, self, name), name, lambda *_: NotImplemented)
        return found(*leave(args), **{key: leave(value) for key, value in kwargs.items()})

    return method


for _name in (*_OPERATORS, *COMPARISONS, *_PROTOCOLS.split()):
    setattr(Boxed, f"__{_name}__", _on_the_real_array(f"__{_name}__"))
