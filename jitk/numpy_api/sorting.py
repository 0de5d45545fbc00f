"""Traces `sort`, `argsort` and the partitions. They are put off, since a slice from either end needs only a TopK.

A stable sort is also a valid unstable one and a valid partition, so one order serves all of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ..codegen.graph.dtypes import INT64, DType
from ..codegen.graph.nodes import Node, Ranking
from ..codegen.graph.sizes import larger, smaller
from ..codegen.graph.strided import Shape, Strided, dense_strides, laid_out
from ..errors import Untraceable, ValuePending
from ..trace.array import Array
from ..trace.number import pin_all
from ..trace.trace import Trace
from .operands import as_array, as_axis, assign, copy_of, is_array
from .order import copy_order, inverse
from .ranking import ranked
from .registry import SHARED_BY_ROWS, left_to_numpy, rule

# NumPy's own sort is quicker than a TopK of more than this share of a row, unless that is very few.
_LARGEST_SHARE = 16
_ALWAYS_FEW = 16
_LONG, _LONG_RUN = range(1 << 12, 1 << 31), 8


class _Part(NamedTuple):
    """Holds the entries from `start` on along the sorted axis, as many as `array` has."""

    array: Array
    start: int
    as_made: Node | None


class _Sorting:
    """Holds what the views of one result share. Here, axes are in the order that they have in memory."""

    def __init__(self, shape: Shape, axis: int, gives_positions: bool) -> None:
        self.shape, self.axis, self.gives_positions = shape, axis, gives_positions
        self.parts: list[_Part] = []
        self.views: WeakValueDictionary[int, Sorted] = WeakValueDictionary()

    def region(self, part: _Part) -> Strided:
        strides = dense_strides(self.shape)
        return Strided(part.array.layout.shape, strides, part.start * strides[self.axis])

    def within(self, part: _Part, place: Strided) -> Strided | None:
        """Turns positions in the whole into positions in the part; None unless that has them all."""
        if part.array.layout.shape == self.shape:
            return place
        maps, strides = place.coordinates(self.shape), part.array.layout.strides
        low, high = maps[self.axis].bounds() if maps else (-1, -1)
        if not maps or low < part.start or high >= part.start + part.array.layout.shape[self.axis]:
            return None
        return laid_out(place.shape, maps, strides, -part.start * strides[self.axis])

    def add_end(self, source: Array, start: int, stop: int) -> None:
        is_last = start > 0
        values, positions = ranked(source, self.axis, Ranking(int(stop - start), not is_last, is_last, is_last))
        found = positions if self.gives_positions else values
        self.add(copy_of(np.flip(found, self.axis) if is_last else found), start)

    def add(self, array: Array, start: int) -> None:
        """Adds a part, which takes over from those inside it, with what was written to them and the views of them."""
        new, old_parts = _Part(array, start, array.storage.node), self.parts
        self.parts = [new]
        for old in old_parts:
            if (region := self.within(new, self.region(old))) is None:
                self.parts.append(old)
            elif old.as_made is None or old.array.storage.node is not old.as_made:
                assign(array.viewed(region), old.array)
        for view in list(self.views.values()):
            self.place(view)

    def place(self, view: Sorted) -> None:
        for part in self.parts:
            if layout := self.within(part, view.in_whole):
                view.storage, view.layout, view.actual, view.whole_of = part.array.storage, layout, None, None
                view.is_owner = view.is_owner and view.layout.shape == part.array.layout.shape and layout.is_dense()
                view.to_whole = self.region(part)


class Sorted(Array):
    """Stands for a view of a sorted array. It has no `storage` until a part with all its elements is worked out."""

    __slots__ = ("in_whole", "sorting", "to_whole", "whole_of")

    def __init__(
        self, trace: Trace, sorting: _Sorting, in_whole: Strided, dtype: DType, whole_of: _Request | None
    ) -> None:
        self.tracer, self.sorting, self.dtype, self.whole_of = trace, sorting, dtype, whole_of
        self.layout = self.in_whole = in_whole
        self.to_whole = Strided.dense(sorting.shape)  # from positions in the storage
        self.is_scalar, self.is_owner, self.is_writeable, self.actual = False, False, True, None
        sorting.views[id(self)] = self
        sorting.place(self)

    @property
    def numpy_layout(self) -> Strided:
        return self.in_whole

    def viewed(self, layout: Strided, dtype: DType | None = None, is_writeable: bool = True) -> Array:
        in_whole = layout.through(self.to_whole) if layout.size and dtype in (None, self.dtype) else None
        if in_whole is None:
            return super().viewed(layout, dtype, is_writeable)
        view = Sorted(self.tracer, self.sorting, in_whole, self.dtype, self.whole_of)
        view.is_writeable = is_writeable and self.is_writeable
        if view.whole_of and self.tracer.is_recording and (maps := in_whole.coordinates(self.sorting.shape)):
            (low, high), length = maps[self.sorting.axis].bounds(), self.sorting.shape[self.sorting.axis]
            start, stop = (0, high + 1) if high < length - low else (low, length)
            is_few = stop - start <= (
                length // 2
                if self.tracer.policy.is_strict
                else larger(length // _LARGEST_SHARE, smaller(_ALWAYS_FEW, length // 2))
            )
            if is_few:
                self.sorting.add_end(view.whole_of.source, start, stop)
        return view

    def __getattr__(self, name: str) -> Any:
        if name != "storage":
            return super().__getattr__(name)
        assert self.whole_of
        trace, sorting, (source, by_numpy) = self.tracer, self.sorting, self.whole_of
        is_direct, axis = trace.takes_stages and not trace.arrays.has_specs, sorting.axis - source.ndim
        if (trace.policy.is_strict or trace.differentiates) and trace.is_recording and not is_direct:
            sorting.add_end(source, 0, sorting.shape[sorting.axis])
        elif trace.depth:
            raise ValuePending("it needs all of a sorted array", lambda: self.storage)
        elif trace.differentiates and not sorting.gives_positions:
            positions = trace.call(_left_to_numpy(np.argsort, kind="stable"), (source, axis), {})
            sorting.add(np.take_along_axis(source, positions, axis).copy(), 0)  # type: ignore[arg-type]
        else:
            stable = _left_to_numpy(np.argsort if sorting.gives_positions else np.sort, kind="stable")
            whole = trace.call(stable if sorting.parts else by_numpy, (source,), {"axis": axis})
            if not is_array(whole):
                trace.runner.used_numpy, whole = True, trace.arrays.adopt(whole, None, "sorted")
            sorting.add(whole, 0)
        return self.storage


def unless_put_off(value: Any, is_brief: bool = False) -> Any:
    """Gives a plain array for a view of a sorted one that has been worked out. Other values pass.

    A larger part may yet take over from a part, so that is given only for a use of which no view is left.
    """
    if type(value) is not Sorted:
        return value
    parts = [part for part in value.sorting.parts if value.sorting.within(part, value.in_whole)]
    is_settled = parts and (is_brief or parts[0].array.layout.shape == value.sorting.shape)
    return Array.viewed(value, value.layout) if is_settled else value


class _Request(NamedTuple):
    source: Array
    by_numpy: Callable[[Any, int], Any]


def _left_to_numpy(function: Any, *args: Any, **options: Any) -> Callable[[Any, int], Any]:
    """Gives the call under its own name but without its rule. Its axis counts from the end, to suit a batch too."""

    is_stable = options.get("stable") or options.get("kind") in ("stable", "mergesort")

    def call(array: Any, axis: int) -> Any:
        if function is np.argsort and is_stable and array.ndim == 1 and array.itemsize >= 4 and len(array) in _LONG:
            return _stable_positions(array)
        return np.ascontiguousarray(function(array, *args, axis=axis, **options))

    SHARED_BY_ROWS.add(call)
    return left_to_numpy(call, function.__name__)


def _stable_positions(values: Any) -> Any:
    """Gives a stable `argsort` by NumPy's vectorised sorts: one of the values, and one of their ties' positions."""
    if np.count_nonzero(values[1:] < values[:-1]) * _LONG_RUN < len(values):
        return np.argsort(values, kind="stable")  # it merges runs, and these are few
    positions = np.argsort(values)
    ordered = values[positions]
    is_new = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # the NaNs at the end are ties too
    if not is_new.all():
        positions[1:] |= np.cumsum(is_new) << 32
        positions.sort()
        positions &= (1 << 32) - 1
    return positions


def _put_off(trace: Trace, function: Any, a: Any, axis: Any, *args: Any, **options: Any) -> Any:
    array = as_array(trace, a)
    array = as_array(trace, np.ravel(array)) if axis is None else array
    axis, gives_positions = as_axis(-1 if axis is None else axis, array.ndim), function.__name__.startswith("arg")
    if array.dtype.kind == "c":
        raise Untraceable("jitk compiles it for real arrays")
    function(np.zeros(1, array.dtype), *[0] * len(args), **options)  # NumPy checks the options
    if not array.size:
        return np.empty_like(array, INT64 if gives_positions else None)
    order = (None if gives_positions else copy_order(array, "K")) or tuple(range(array.ndim))
    source = copy_of(array.viewed(array.layout.take_axes(order)))
    sorting = _Sorting(source.shape, order.index(axis), gives_positions)
    request = _Request(source, _left_to_numpy(function, *args, **options))
    whole = Sorted(
        trace, sorting, source.layout.take_axes(inverse(order)), INT64 if gives_positions else array.dtype, request
    )
    whole.is_owner = True
    return whole


@rule("sort argsort .argsort", takes_function=True)
def _sort(
    function: Any, trace: Trace, a: Any, axis: Any = -1, kind: Any = None, order: None = None, *, stable: Any = None
) -> Any:
    return _put_off(trace, getattr(np, function.__name__), a, axis, kind=kind, order=order, stable=stable)


@rule("partition argpartition .argpartition", takes_function=True)
def _partition(
    function: Any, trace: Trace, a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: None = None
) -> Any:
    length = np.size(a, axis)
    positions = [operator.index(position) for position in (pin_all(kth) if np.ndim(kth) else [kth])]
    if not all(-length <= position < length for position in positions) or isinstance(kth, bool):
        raise ValueError("kth is out of bounds")
    return _put_off(trace, getattr(np, function.__name__), a, axis, positions, kind=kind, order=order)
