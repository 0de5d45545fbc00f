"""`a[mask]`, kept at full size with its mask, for as long as nothing needs its length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import UnsupportedError, Untraceable
from ..trace.array import Array
from ..trace.values import read
from .operands import copy_of, is_array

_REMEDY = "use np.where, or assign it back through the same mask"


def boolean_indexing(values: Any, mask: Any) -> Any:
    return values[mask]


boolean_indexing.__module__ = "numpy"


class Selection(Array):
    """`values[mask]`, for a mask over the leading axes. The rest of an Array's fields are filled in on first use."""

    __slots__ = ("_is_pending", "_view_of", "mask", "values")

    def __init__(self, values: Array, mask: Array, view_of: tuple[Selection, Callable[[Any], Any]] | None = None) -> None:
        self.trace, self.dtype, self.is_scalar = values.trace, values.dtype, False
        self.values, self.mask = values, mask
        self._is_pending = True
        self._view_of = view_of  # another selection whose memory this shares, and how to view that

    @property
    def is_pending(self) -> bool:
        return self._is_pending and (self._view_of is None or self._view_of[0].is_pending)

    @property
    def ndim(self) -> int:
        return self.values.ndim - self.mask.ndim + 1 if self.is_pending else super().ndim

    def __getattr__(self, name: str) -> Any:
        if name not in Array.__slots__:
            return super().__getattr__(name)
        trace, reason = self.trace, "the length of an array selected by a mask depends on the data"
        if trace.depth:
            raise Untraceable(reason, _REMEDY)
        if trace.is_strict:
            raise UnsupportedError(str(trace.cause(reason, _REMEDY)))
        if self._view_of:
            parent, view = self._view_of
            selected = view(parent.viewed(parent.layout))
        else:
            selected = trace.call(boolean_indexing, (self.values, self.mask), {})
        selected = selected if is_array(selected) else trace.adopt(selected, None, "selected")
        self.storage, self.layout, self.actual = selected.storage, selected.layout, selected.actual
        self.is_owner, self.is_writeable, self._is_pending = selected.is_owner, selected.is_writeable, False
        del self.values, self.mask
        return getattr(self, name)

    def full_mask(self) -> Any:
        """The mask, with axes added to broadcast against the values."""
        return self.mask[(..., *[None] * (self.values.ndim - self.mask.ndim))]

    def has_mask(self, mask: Array) -> bool:
        return mask is self.mask or (mask.shape == self.mask.shape and read(copy_of(mask)) is read(self.mask))


def is_selection(value: Any) -> bool:
    return type(value) is Selection and value.is_pending


def at_full_size(operand: Any, mask: Array, ndim: int) -> Any:
    """What stands at full size for an operand of an operation on `ndim`-dimensional selections."""
    if is_selection(operand):
        if operand.ndim != ndim or not operand.has_mask(mask):
            raise Untraceable("it combines arrays selected by different masks", _REMEDY)
        return operand.values
    if np.ndim(operand) > ndim or (np.ndim(operand) == ndim and len(operand) != 1):
        raise Untraceable("it combines an array selected by a mask with one of a fixed length", _REMEDY)
    return operand[0] if np.ndim(operand) == ndim else operand


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies an element-wise function of which some operands are selections."""
    first = next(filter(is_selection, operands))
    result = function(*(at_full_size(operand, first.mask, first.ndim) for operand in operands))
    return tuple(Selection(part, first.mask) for part in result) if type(result) is tuple else Selection(result, first.mask)
