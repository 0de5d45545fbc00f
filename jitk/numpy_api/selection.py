"""Keeps `a[mask]` at full size with its mask, for as long as nothing needs its length."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import ref

import numpy as np

from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..codegen.graph.strided import Strided
from ..errors import UnsupportedError, Untraceable
from ..trace.array import Array
from ..trace.memory import Storage
from ..trace.values import read
from .operands import copy_of, is_array
from .packing import SMALLEST_GATHERED, Mask, mask_like, plain_region
from .registry import left_to_numpy

_REMEDY = "use np.where, or assign it back through the same mask"
_ALL = slice(None)


@cache
def _boolean_indexing(skipped: int, is_by_columns: bool) -> Callable[[Any, Any], Any]:
    def select(values: Any, mask: Any) -> Any:
        selected = values[(*[_ALL] * skipped, mask)]
        return np.asfortranarray(selected) if is_by_columns else selected

    return left_to_numpy(select, "boolean_indexing", skipped)


_nonzero = left_to_numpy(lambda mask: tuple(map(np.copy, np.nonzero(mask))), "nonzero", 0)


def positions_in(mask: Array) -> Any:
    return mask.tracer.call(_nonzero, (mask,), {})


def _is_list_of_integers(index: Any) -> bool:
    return type(index) is list and bool(index) and all(type(item) is int for item in index)


class Selection(Array):
    """Stands for `full[selector]`, with the mask after `skipped` axes. Array's other fields are set on first use."""

    __slots__ = ("_is_pending", "_original", "_view_of", "full", "is_by_columns", "mask", "skipped")

    def __init__(
        self,
        values: Array,
        mask: Mask,
        view_of: tuple[Selection, Callable[[Any], Any]] | None = None,
        skipped: int = 0,
    ) -> None:
        self.tracer, self.dtype, self.is_scalar = values.tracer, values.dtype, False
        self.full, self.mask, self.skipped = values, mask, skipped
        self._is_pending, self.is_by_columns = True, False
        self._original: tuple[ref[Storage], Node | None, Strided, Node | None] | None = None
        self._view_of = view_of  # another selection whose memory this shares, and how to view that
        if region := plain_region(self.tracer):
            region.put_off[id(self)] = self

    @property
    def selector(self) -> Any:
        return self.mask.array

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
        region = trace.region
        # A loop works out only its own selections, and does so before its paths part.
        if trace.depth or (region and region.put_off.pop(id(self), None) is None):
            raise Untraceable(reason, _REMEDY)
        if trace.policy.is_strict and trace.is_recording and not (trace.takes_stages or region):
            raise UnsupportedError(str(trace.cause(reason, _REMEDY)))
        if self._view_of:
            parent, view = self._view_of
            selected = view(parent.viewed(parent.layout))
        elif region or self._is_worth_gathering():
            selected = self.mask.pick(self._without_copy(), self.skipped)
            if self.is_by_columns:
                selected = copy_of(selected, order=tuple(range(selected.ndim))[::-1])
        elif trace.differentiates:
            selected = self.full[(*[_ALL] * self.skipped, *positions_in(self.selector))]
        else:
            select = _boolean_indexing(self.skipped, self.is_by_columns)
            selected = trace.call(select, (self._without_copy(), self.selector), {})
        selected = selected if is_array(selected) else trace.arrays.adopt(selected, None, "selected")
        self.storage, self.layout, self.actual = selected.storage, selected.layout, selected.actual
        self.is_owner, self.is_writeable, self._is_pending = selected.is_owner, selected.is_writeable, False
        del self.full, self.mask
        return getattr(self, name)

    def copied_from(self, array: Array) -> Selection:
        self._original = ref(array.storage), array.storage.node, array.layout, self.full.storage.node
        return self

    def _is_worth_gathering(self) -> bool:
        trace = self.tracer
        is_staged = trace.can_stop and not (trace.arrays.has_specs or trace.differentiates)
        is_large = self.mask.is_listed or hint(self.full.layout.size) >= SMALLEST_GATHERED
        return is_staged and is_large and self.selector.ndim > 0 and self.dtype.isnative

    def _without_copy(self) -> Array:
        """Gives the values. They were copied in case either array is written; if neither was, no copy is ever made."""
        if self._original:
            found, node, layout, copy = self._original
            if (storage := found()) and node and storage.node is node and self.full.storage.node is copy:
                self.full = Array(self.tracer, storage, layout, self.dtype)
        return self.full

    def full_mask(self) -> Any:
        """Gives the mask, with axes added to broadcast against the values."""
        return self.selector[(..., *[None] * (self.full.ndim - self.selector.ndim - self.skipped))]

    def has_mask(self, mask: Array, skipped: int) -> bool:
        is_same = (mask is self.selector or mask_like(mask) is self.mask) or (
            mask.shape == self.selector.shape and read(copy_of(mask)) is read(self.selector)
        )
        return is_same and skipped == self.skipped

    def with_values(self, values: Array, view: Callable[[Any], Any] | None = None) -> Selection:
        made = Selection(values, self.mask, view and (self, view), self.skipped)
        made.is_by_columns = self.is_by_columns
        return made

    def indexed(self, index: Any) -> Selection:
        """Indexes it by a mask that was selected in the same way, or along the axes after the selected one."""
        if is_selection(index) and index.dtype == BOOL and index.ndim == 1 and not self.skipped:
            return Selection(copy_of(self.full), mask_like(self.selector & at_full_size(index, self.selector, 0, 1)))
        first, *rest = index if type(index) is tuple else (index,)
        lists = [entry for entry in rest if type(entry) is list or is_array(entry)]
        is_basic = not lists and all(entry is None or entry is ... or isinstance(entry, int | slice) for entry in rest)
        is_whole = (
            first == _ALL if type(first) is slice else first is ... and sum(e is not None for e in rest) < self.ndim
        )
        # NumPy lays out what a list picks with that axis slowest, and a selection must keep that order when it is made.
        is_picked = len(lists) == len(rest) == 1 and self.ndim == 2 and _is_list_of_integers(lists[0])
        if not is_whole or not (is_basic or is_picked) or self.skipped:
            raise Untraceable("it indexes into an array selected by a mask", "use np.where")
        values = self.full[(*[_ALL] * self.selector.ndim, *([...] if first is ... else []), *rest)]
        if is_basic:
            return self.with_values(values, operator.itemgetter(index))
        columns = self.with_values(values)
        columns.is_by_columns = True
        return columns


def is_selection(value: Any) -> bool:
    return type(value) is Selection and value.is_pending


def worked_out(value: Any) -> Any:
    """Gives a plain array for a selection, for code that no rule could be tried again for. Other values pass."""
    return value.viewed(value.layout) if type(value) is Selection else value


def at_full_size(operand: Any, mask: Array, skipped: int, ndim: int) -> Any:
    """Gives what stands at full size for an operand of an operation on `ndim`-dimensional selections."""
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
    whole = [at_full_size(operand, first.selector, first.skipped, first.ndim) for operand in operands]
    with first.tracer.runner.marker.masked(first.full_mask()):
        result = function(*whole)
    model = next((x for x in operands if is_selection(x) and not x.is_by_columns), first)
    return tuple(map(model.with_values, result)) if type(result) is tuple else model.with_values(result)
