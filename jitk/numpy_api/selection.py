"""`a[mask]`, kept at full size with its mask, for as long as nothing needs its length."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import ref

import numpy as np

from ..codegen.graph.nodes import Node
from ..codegen.graph.strided import Strided
from ..errors import UnsupportedError, Untraceable, ValuePending
from ..trace.array import Array
from ..trace.memory import Storage
from ..trace.values import read
from .operands import copy_of, is_array
from .registry import left_to_numpy

_REMEDY = "use np.where, or assign it back through the same mask"


@cache
def _boolean_indexing(skipped: int) -> Callable[[Any, Any], Any]:
    before = (slice(None),) * skipped
    return left_to_numpy(lambda values, mask: values[(*before, mask)], "boolean_indexing", skipped)


class Selection(Array):
    """`full[selector]`, with the mask after `skipped` axes. An Array's other fields are filled in on first use."""

    __slots__ = ("_is_pending", "_original", "_view_of", "full", "selector", "skipped")

    def __init__(
        self,
        values: Array,
        mask: Array,
        view_of: tuple[Selection, Callable[[Any], Any]] | None = None,
        skipped: int = 0,
    ) -> None:
        self.tracer, self.dtype, self.is_scalar = values.tracer, values.dtype, False
        self.full, self.selector, self.skipped = values, mask, skipped
        self._is_pending = True
        self._original: tuple[ref[Storage], Node | None, Strided, Node | None] | None = None
        self._view_of = view_of  # another selection whose memory this shares, and how to view that

    @property
    def is_pending(self) -> bool:
        return self._is_pending and (self._view_of is None or self._view_of[0].is_pending)

    @property
    def ndim(self) -> int:
        return self.full.ndim - self.selector.ndim + 1 if self.is_pending else super().ndim

    def __getattr__(self, name: str) -> Any:
        if name not in Array.__slots__:
            return super().__getattr__(name)
        trace, reason = self.tracer, "the length of an array selected by a mask depends on the data"
        if trace.depth and trace.takes_stages:
            raise ValuePending(reason, lambda: self.storage)
        if trace.depth or trace.region:
            raise Untraceable(reason, _REMEDY)
        if trace.policy.is_strict and trace.is_recording and not trace.takes_stages:
            raise UnsupportedError(str(trace.cause(reason, _REMEDY)))
        if self._view_of:
            parent, view = self._view_of
            selected = view(parent.viewed(parent.layout))
        elif trace.tape:
            selected = self.full[(*[slice(None)] * self.skipped, *np.nonzero(trace.arrays.value_of(self.selector)))]
        else:
            selected = trace.call(_boolean_indexing(self.skipped), (self._without_copy(), self.selector), {})
        selected = selected if is_array(selected) else trace.arrays.adopt(selected, None, "selected")
        self.storage, self.layout, self.actual = selected.storage, selected.layout, selected.actual
        self.is_owner, self.is_writeable, self._is_pending = selected.is_owner, selected.is_writeable, False
        del self.full, self.selector
        return getattr(self, name)

    def copied_from(self, array: Array) -> Selection:
        self._original = ref(array.storage), array.storage.node, array.layout, self.full.storage.node
        return self

    def _without_copy(self) -> Array:
        """The values were copied in case either array is written. If neither has been, the copy is never made."""
        if self._original:
            found, node, layout, copy = self._original
            if (storage := found()) and node and storage.node is node and self.full.storage.node is copy:
                self.full = Array(self.tracer, storage, layout, self.dtype)
        return self.full

    def full_mask(self) -> Any:
        """The mask, with axes added to broadcast against the values."""
        return self.selector[(..., *[None] * (self.full.ndim - self.selector.ndim - self.skipped))]

    def has_mask(self, mask: Array, skipped: int) -> bool:
        is_same = mask is self.selector or (
            mask.shape == self.selector.shape and read(copy_of(mask)) is read(self.selector)
        )
        return is_same and skipped == self.skipped

    def with_values(self, values: Array, view: Callable[[Any], Any] | None = None) -> Selection:
        return Selection(values, self.selector, view and (self, view), self.skipped)


def is_selection(value: Any) -> bool:
    return type(value) is Selection and value.is_pending


def at_full_size(operand: Any, mask: Array, skipped: int, ndim: int) -> Any:
    """What stands at full size for an operand of an operation on `ndim`-dimensional selections."""
    if is_selection(operand):
        if operand.ndim != ndim or not operand.has_mask(mask, skipped):
            raise Untraceable("it combines arrays selected by different masks", _REMEDY)
        return operand.full
    ndim -= skipped
    if np.ndim(operand) > ndim or (np.ndim(operand) == ndim and np.shape(operand)[0] != 1):
        raise Untraceable("it combines an array selected by a mask with one of a fixed length", _REMEDY)
    return operand[0] if np.ndim(operand) == ndim else operand


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies an element-wise function of which some operands are selections."""
    first = next(filter(is_selection, operands))
    result = function(*(at_full_size(operand, first.selector, first.skipped, first.ndim) for operand in operands))
    return tuple(map(first.with_values, result)) if type(result) is tuple else first.with_values(result)
