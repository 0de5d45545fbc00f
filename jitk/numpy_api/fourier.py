"""Holds the rules for `np.fft`, on lengths made of 2, 3 and 5. `butterflies.py` builds the transform itself."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from math import prod
from typing import Any

import numpy as np

from ..codegen.flow.ir import reached
from ..codegen.graph import ops
from ..codegen.graph.dtypes import DType
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..codegen.graph.strided import Shape, Strided
from ..codegen.raising.attempts import LARGE_WORK
from ..errors import Untraceable
from ..runtime.internals import fft_loop
from ..trace.array import Array
from ..trace.region import Region
from ..trace.trace import Trace
from ..trace.values import array_of_units, parts, read
from .butterflies import (
    FEWEST_COLUMNS,
    Constant,
    Pieces,
    minus,
    multiply,
    plus,
    radices_of,
    roots_of_unity,
    table_of,
    transform,
    viewed,
)
from .complex_formulas import Pair
from .loop_kernels import KernelsInLoop
from .operands import as_array, as_axis, as_extent, option, value_of
from .order import miniature, order_of
from .registry import rule
from .terms import Term
from .warning_names import name_of_transform

_FEWEST_ELEMENTS, _FEWEST_POINTS = 64, 8
_FEWEST_IN_A_ROW, _FEWEST_SHARED = 32, 1 << 16


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise Untraceable(f"jitk compiles it for {what}")


def _swapped(z: Pair) -> Pair:
    return Pair(z.im, z.re)


def _inverse(constant: Constant, z: Pair) -> Pieces:
    return transform(constant, _swapped(z)).each(_swapped)


def _rows(z: Pair, first: int, count: int, step: int = 1) -> Pair:
    batch, points, columns = z.re.node.shape
    return viewed(z, Strided((batch, count, columns), (points * columns, step * columns, 1), first * columns))


def _mirrored(constant: Constant, z: Pair, factors: Any) -> Pair:
    """Gives `a + b + factors * (a - b)` from the second point on, where `b` is the conjugate of the mirror image."""
    count = len(factors) - 1
    own, (re, im) = _rows(z, 1, count), _rows(z, count, count, -1)
    mirror, table = Pair(re, -im), viewed(table_of(constant, factors, z), Strided(re.node.shape, (0, 1, 0), 1))
    return plus(plus(own, mirror), multiply(minus(own, mirror), table))


def _from_rows(shape: Shape, pieces: dict[int, Pair]) -> Pieces:
    """Makes a signal of pieces, each of which begins at the point that is its key."""
    return Pieces(shape, [(Strided(z.re.node.shape, (0, shape[2], 1), at * shape[2]), z) for at, z in pieces.items()])


def _of_real(constant: Constant, x: Term) -> Pieces:
    """Transforms real points by a transform of half their number, with the odd ones as its imaginary parts."""
    batch, points, columns = x.node.shape
    half, shape = points // 2, (batch, points // 2 + 1, columns)
    if points % 2:
        zero = Term(x.graph, x.graph.broadcast(x.like(0).node, x.node.shape))
        return _from_rows(shape, {0: _rows(transform(constant, Pair(x, zero)).stored(), 0, half + 1)})
    z = transform(constant, Pair(*(_rows(Pair(x, x), first, half, 2).re for first in (0, 1)))).stored()
    inner, (re, im) = _mirrored(constant, z, -1j * roots_of_unity(np.arange(half), points)).scaled(0.5), _rows(z, 0, 1)
    return _from_rows(shape, {0: Pair(re + im, x.like(0)), half: Pair(re - im, x.like(0)), 1: inner})


def _to_real(constant: Constant, z: Pair) -> Pieces:
    """Undoes `_of_real`, and gives the even and the odd points as one complex signal. The ends count as real."""
    batch, count, columns = z.re.node.shape
    inner = _mirrored(constant, z, 1j * roots_of_unity(-np.arange(count - 1), 2 * count - 2))
    first, last = (_rows(z, at, 1).re for at in (0, count - 1))
    packed = _from_rows((batch, count - 1, columns), {0: Pair(first + last, first - last), 1: inner})
    return _inverse(constant, packed.stored())


_ON_COMPLEX = {"fft": transform, "ifft": _inverse, "irfft": _to_real}


def _with_length(array: Any, axis: int, length: int) -> Any:
    """Cuts the array off along the axis, or adds zeros."""
    if (missing := length - array.layout.shape[axis]) > 0:
        return np.pad(array, [(0, missing * (own == axis)) for own in range(array.ndim)])
    return array[(*[slice(None)] * axis, slice(length))]


def _pinned_points(trace: Trace, points: int) -> int:
    _require(trace.sizes.is_steady(points), "a length that stays the same")
    _require(hint(points) >= _FEWEST_POINTS and radices_of(hint(points)), "lengths that are made of 2, 3 and 5")
    return int(points)


def _suits_kernels(region: Region, array: Array) -> bool:
    """Says whether a loop should start kernels. A loop over small slices is better shared among threads."""
    if not region.is_plain or region.is_local(array.layout.shape) or region.trace.runner.marker.trapped():
        return False
    nodes = reached(list(parts(read(array))), region.scalars)
    is_slice = any(node.op is ops.VIEW and region.is_local(node.params[0].offset) for node in nodes)
    return not is_slice or hint(array.layout.size) >= LARGE_WORK


class _InSegment:
    """Is to the pending graph what `KernelsInLoop` is to a graph of its own."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.graph = trace, trace.graph

    def parts_of(self, array: Array, dtype: DType, order: Sequence[int]) -> Sequence[Node]:
        return parts(value_of(self._trace, array, dtype, array.layout.shape, order))

    def constant(self, values: Any) -> Node:
        return parts(read(self._trace.arrays.constant(values)))[0]

    def finished(self, node: Node, mark: Mark | None) -> Node:
        return node


@rule("fft.fft fft.ifft fft.rfft fft.irfft", takes_function=True)
def along_one_axis(function: Any, trace: Trace, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Array:
    array, name, region = as_array(trace, a), function.__name__, trace.region
    _require(trace.runner.is_on_cpu and not trace.tape, "the CPU, outside transforms")
    _require(not region or _suits_kernels(region, array), "sizes that do not change within a loop")
    _require(array.dtype.kind in ("biuf" if name == "rfft" else "biufc") and array.dtype.char != "e", "other dtypes")
    axis = as_axis(axis, array.ndim)
    length = array.layout.shape[axis]
    points = _pinned_points(trace, as_extent(n) if n is not None else 2 * length - 2 if name == "irfft" else length)
    _require(array.layout.size and array.layout.size * points >= _FEWEST_ELEMENTS * length, "large arrays")
    model = function(miniature(array), 4, axis)
    array = _with_length(array, axis, points // 2 + 1 if name == "irfft" else points)
    order = order_of(model) or tuple(range(array.ndim))
    extents, at = [array.layout.shape[own] for own in order], order.index(axis)
    shape = prod(extents[:at]), int(extents[at]), prod(extents[at + 1 :])
    transformed = points // 2 if name in ("rfft", "irfft") and points % 2 == 0 else points
    is_wide = shape[2] >= FEWEST_COLUMNS or (shape[2] == 1 and transformed >= _FEWEST_IN_A_ROW)
    _require(is_wide and not (name == "irfft" and points % 2), "long rows, or many columns")

    exponent = option({"backward": 0.0, "ortho": 0.5, "forward": 1.0}, "backward" if norm is None else norm)
    exponent = 1 - exponent if name[0] == "i" else exponent
    # NumPy's own loop is often in double precision where the arrays are in single.
    _require(loop := fft_loop("rfft_n_even" if name == "rfft" else name), "the releases of NumPy that it knows")
    unit = loop.resolve_dtypes((array.dtype, model.real.dtype if exponent else int, model.dtype))[1]
    unit = model.real.dtype if trace.runner.backend.fastmath else unit
    dtype = unit if name == "rfft" else np.result_type(unit, np.complex64)
    place = KernelsInLoop(region) if region else _InSegment(trace)
    graph, given = place.graph, place.parts_of(array, dtype, order)
    terms = [Term(graph, graph.reshape(graph.broadcast(part, tuple(extents)), shape)) for part in given]
    found = _of_real(place.constant, *terms) if name == "rfft" else _ON_COMPLEX[name](place.constant, Pair(*terms))
    found = found.each(lambda z: z.scaled(points**-exponent)) if exponent else found
    found = found.each(lambda z: Pair(*(part.to(model.real.dtype) for part in z)))
    extents[at] = points // 2 + 1 if name == "rfft" else points
    node = found.interleaved((*extents, *[2] * (name != "irfft")))
    if name == "irfft" and shape[2] != 1:  # the odd points are to follow all the columns of the even ones
        node = graph.reshape(graph.transpose(graph.reshape(node, (*found.shape, 2)), (0, 1, 3, 2)), node.shape)
    with trace.runner.marker.as_numpys():
        warns_as = name_of_transform(function, points % 2)
        mark = trace.runner.marker.mark(warns_as, "transform", given, [node]) if warns_as else None
    own_shape = tuple(extents[order.index(own)] for own in range(array.ndim))
    return array_of_units(trace, place.finished(node, mark), model.dtype, own_shape, order)


@rule(
    "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn",
    takes_function=True,
    is_atomic=False,
)
def _along_axes(function: Any, trace: Trace, a: Any, s: Any = None, axes: Any = ..., norm: Any = None) -> Any:
    """Traces one axis at a time. On a large array, NumPy may take an axis that has no kernels, and threads share it."""
    with trace.within_rule():
        array = as_array(trace, a)
        steps = steps_of(function, array.ndim, s, axes)
    may_mix = trace.can_stop_for_values and hint(array.layout.size) >= _FEWEST_SHARED
    with nullcontext() if may_mix else trace.within_rule():
        for one_axis, points, axis in steps:
            array = trace.call(one_axis, (array,), {"n": points, "axis": axis, "norm": norm})
    return array


def steps_of(function: Any, ndim: int, s: Any, axes: Any) -> list[tuple[Any, Any, Any]]:
    """Lists the function, the length and the axis of each step of a transform over several axes, in NumPy's order."""
    name = function.__name__
    axes = axes if axes is not ... else (-2, -1) if name[-1] == "2" else None
    axes = tuple(range(ndim)) if axes is None and s is None else axes
    lengths = [None] * len(axes or ()) if s is None else s
    is_plain = type(axes) in (tuple, list) and type(lengths) in (tuple, list) and 0 < len(axes) == len(lengths)
    _require(is_plain and (s is None or all(x is not None for x in s)), "a length for each axis")
    along_last, along_others = getattr(np.fft, name[:-1]), np.fft.ifft if name[0] == "i" else np.fft.fft
    *others, last = zip(lengths, axes, strict=True)
    if along_last is np.fft.irfft:
        return [*((along_others, *step) for step in others), (along_last, *last)]
    return [(along_last, *last), *((along_others, *step) for step in reversed(others))]
