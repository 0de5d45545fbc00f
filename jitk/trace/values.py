"""Moves values between stand-ins and the graph. A complex value is a pair of real nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import BOOL, UINT8, DType
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.primitive import Primitive
from ..codegen.graph.sizes import Size, hint
from ..codegen.graph.strided import Shape, Strided, dense_strides
from ..errors import Untraceable
from .array import Array
from .memory import Storage, Window, component
from .number import Number

if TYPE_CHECKING:
    from .trace import Trace

_MOST_WRITTEN_IN_PIECES = 1024  # by a kernel, which takes ten times as long for each as NumPy does


class Complex(NamedTuple):
    real: Node
    imag: Node


Value = Node | Complex


def parts(value: Value) -> tuple[Node, ...]:
    return value if isinstance(value, Complex) else (value,)


def each_part(function: Callable[..., Node], *values: Value) -> Value:
    nodes = [function(*group) for group in zip(*map(parts, values), strict=True)]
    return Complex(*nodes) if len(nodes) == 2 else nodes[0]


def convert(graph: Graph, value: Value, dtype: DType) -> Value:
    unit = component(dtype)
    if not isinstance(value, Complex):
        return Complex(graph.cast(value, unit), graph.const(0, unit)) if dtype.kind == "c" else graph.cast(value, unit)
    if dtype.kind == "b":
        return graph.apply("bitwise_or", *(graph.cast(part, BOOL) for part in value))
    if dtype.kind != "c":
        raise Untraceable("the cast discards an imaginary part, which NumPy warns of", "take `.real` first")
    return each_part(lambda part: graph.cast(part, unit), value)


def read(array: Array, layout: Strided | None = None, offsets: Node | None = None) -> Value:
    """Gives the array's elements, or those at another layout in its storage, with `offsets` added to the positions."""
    trace, storage, dtype = array.tracer, array.storage, array.dtype
    graph, source, unit, at = trace.graph, trace.segment.contents(storage), component(dtype), layout or array.layout

    def piece(number: int) -> Node:
        view = at._replace(offset=at.offset + number) if number else at
        return graph.view(source, view) if offsets is None else graph.gather(source, view, offsets)

    if dtype is storage.dtype:
        return piece(0)
    if dtype.names:
        raise Untraceable("an operand is a structured array", "work on its fields")
    count = unit.itemsize // storage.dtype.itemsize
    nodes = [
        _join(graph, [piece(first + n) for n in range(count)], unit) for first in (0, count)[: 1 + (dtype.kind == "c")]
    ]
    nodes = nodes if dtype.isnative else [graph.apply("byteswap", node) for node in nodes]
    return Complex(*nodes) if len(nodes) == 2 else nodes[0]


def _reinterpret(graph: Graph, node: Node, dtype: DType) -> Node:
    if node.dtype == dtype:
        return node
    if BOOL in (node.dtype, dtype) and UINT8 not in (node.dtype, dtype):
        return _reinterpret(graph, _reinterpret(graph, node, UINT8), dtype)
    return graph.cast(node, dtype) if BOOL in (node.dtype, dtype) else graph.apply("bitcast", node, dtype=dtype)


def _join(graph: Graph, pieces: list[Node], dtype: DType) -> Node:
    """Puts one element together from its pieces, the least significant first."""
    if len(pieces) == 1:
        return _reinterpret(graph, pieces[0], dtype)
    size, bits = pieces[0].dtype.itemsize, np.dtype(f"u{dtype.itemsize}")
    wide = [graph.cast(_reinterpret(graph, piece, np.dtype(f"u{size}")), bits) for piece in pieces]
    shifted = [graph.apply("left_shift", part, graph.const(8 * size * n, bits)) for n, part in enumerate(wide)]
    return _reinterpret(graph, reduce(lambda a, b: graph.apply("bitwise_or", a, b), shifted), dtype)


def _cut(graph: Graph, node: Node, unit: DType) -> list[Node]:
    if node.dtype.itemsize == unit.itemsize:
        return [_reinterpret(graph, node, unit)]
    bits = _reinterpret(graph, node, np.dtype(f"u{node.dtype.itemsize}"))
    shifts = (graph.const(shift, bits.dtype) for shift in range(0, 8 * bits.dtype.itemsize, 8 * unit.itemsize))
    narrow = (graph.cast(graph.apply("right_shift", bits, shift), np.dtype(f"u{unit.itemsize}")) for shift in shifts)
    return [_reinterpret(graph, piece, unit) for piece in narrow]


def is_in_pieces(array: Array) -> bool:
    """Says whether each of its real numbers takes several units of its storage, as in a packed record."""
    return component(array.dtype).itemsize > array.storage.dtype.itemsize


def in_pieces(graph: Graph, value: Value, dtype: DType, unit: DType) -> list[Node]:
    """Gives the units in which an element of this dtype lies in memory."""
    nodes = [part if dtype.isnative else graph.apply("byteswap", part) for part in parts(value)]
    return [piece for node in nodes for piece in _cut(graph, node, unit)]


def _encode(graph: Graph, value: Value, dtype: DType, unit: DType, shape: Shape) -> Node:
    """Gives the value as it lies in memory, with a last axis if an element takes several units."""
    pieces = [graph.broadcast(graph.settled(piece), shape) for piece in in_pieces(graph, value, dtype, unit)]
    return pieces[0] if len(pieces) == 1 else graph.stack(pieces, len(shape))


def new_array(
    trace: Trace, value: Value, dtype: DType, shape: Shape, order: Sequence[int] | None = None, is_scalar: bool = False
) -> Array:
    """Makes a stand-in with new storage. `order` lists its axes as they lie in memory, and as `value` has them."""
    in_memory = shape if order is None else tuple([shape[axis] for axis in order])
    if is_scalar and not dtype.isnative:
        dtype = dtype.newbyteorder()  # a NumPy scalar has no other byte order
    node = _encode(trace.graph, value, dtype, component(dtype), in_memory)
    return array_of_units(trace, node, dtype, shape, order, is_scalar)


def array_of_units(
    trace: Trace, node: Node, dtype: DType, shape: Shape, order: Sequence[int] | None = None, is_scalar: bool = False
) -> Array:
    """Does what `new_array` does, for a node that has the elements as they lie in memory."""
    is_taped = trace.tape and not trace.region
    array = _holding(trace, node if is_taped else trace.segment.kept_or_repeated(node), dtype, shape, order)
    array.is_scalar = is_scalar
    trace.segment.add_local(array.storage, is_scalar)
    return array


def stand_in_for(trace: Trace, node: Node) -> Array:
    """Gives a stand-in through which a rule reads the node. It is no copy, and it must not outlive the rule."""
    return _holding(trace, node, node.dtype, node.shape, None)


def _holding(trace: Trace, node: Node, dtype: DType, shape: Shape, order: Sequence[int] | None) -> Array:
    unit = component(dtype)
    strides = dense_strides(node.shape)[: len(shape)]
    if order is not None:
        strides = tuple([strides[order.index(axis)] for axis in range(len(shape))])
    storage = Storage(node.shape, unit, Window(shape, dtype, 0, tuple([s * unit.itemsize for s in strides])))
    storage.node = node
    return Array(trace, storage, Strided(shape, strides), dtype, is_owner=True)


def write(
    array: Array,
    value: Value,
    layout: Strided | None = None,
    offsets: Node | None = None,
    combine: Primitive | None = None,
    only: Node | None = None,
) -> None:
    """Stores a value of the array's dtype, as `read` would find it. Elements where `only` is false are not touched."""
    graph, storage, at = array.tracer.graph, array.storage, layout or array.layout
    if at.size == 0:
        return
    may_use_numpy = array.tracer.takes_stages and not (array.tracer.tape or array.tracer.policy.is_strict)
    if may_use_numpy and hint(at.size) > _MOST_WRITTEN_IN_PIECES and is_in_pieces(array):
        raise Untraceable("it writes to unaligned elements, which NumPy does faster", "use an aligned array")
    node = _encode(graph, value, array.dtype, storage.dtype, at.shape)
    if len(node.shape) != len(at.shape):
        at = Strided(node.shape, (*at.strides, 1), at.offset)
        offsets, only = (
            graph.broadcast(graph.reshape(x, (*x.shape, 1)), at.shape) if x and x.shape else x for x in (offsets, only)
        )
    if region := array.tracer.region:
        return region.store(storage, at, node, offsets, combine, only)
    return write_units(array.tracer, storage, at, node, offsets, combine, only)


def write_units(
    trace: Trace,
    storage: Storage,
    at: Strided,
    node: Node,
    offsets: Node | None = None,
    combine: Primitive | None = None,
    only: Node | None = None,
) -> None:
    """Stores a node that has the storage's own dtype."""
    graph, segment = trace.graph, trace.segment
    if trace.tape:
        trace.tape.note_write(storage)
    old = segment.contents(storage)
    if only is not None:
        segment.contended.add(storage)
    if offsets is not None:
        storage.node = storage.version = graph.scatter(segment.updatable(storage), at, node, offsets, combine)
    elif at.covers(storage.size):
        node = graph.view(node, at.inverse())
        mask = only and graph.view(graph.broadcast(only, at.shape), at.inverse())
        if mask:
            node, mask = graph.reshape(node, old.shape), graph.reshape(mask, old.shape)
        earlier = segment.masks.pop(storage, None)
        if mask and (earlier or old is storage.version):
            segment.masks[storage] = graph.apply("bitwise_or", earlier, mask) if earlier else mask
        storage.node = graph.apply("where", mask, node, old) if mask else node
    else:
        order, base = at.memory_order(), segment.updatable(storage)
        if only is not None:  # fuse/calls.py makes a masked store of just this form
            node = graph.apply("where", only, node, graph.view(base, at))
        storage.node = storage.version = graph.update(base, at.take_axes(order), graph.transpose(node, order))
    segment.note_write(storage)
    if not storage.is_private:
        trace.splitter.note_write()


def scalar(trace: Trace, number: Any, dtype: DType) -> Value:
    """Gives a Python number, a NumPy scalar or a stand-in for one as a value of `dtype` in the graph."""
    if type(number) is Size and trace.region:
        return convert(trace.graph, trace.region.node_of(number), dtype)
    number = trace.sizes.as_number(number) if type(number) is Size else number
    plain = number.concrete if type(number) is Number else number
    graph, unit = trace.graph, component(dtype)
    if isinstance(plain, np.generic) and plain.dtype != dtype:
        return convert(graph, scalar(trace, number, plain.dtype), dtype)
    if dtype.kind == "c":
        return Complex(*(parts(scalar(trace, part, unit))[0] for part in (number.real, number.imag)))
    with np.errstate(all="ignore"):
        converted = unit.type(plain)
    if dtype.kind == "f" and np.isinf(converted) and not isinstance(plain, np.generic) and abs(plain) != math.inf:
        trace.runner.marker.on_constants(unit.type, (plain,), {})  # NumPy reports an overflow in the cast
    if type(number) is Number and dtype.kind != "b":
        given = trace.numbers.derive(float if unit.kind == "f" else int, number)
        return trace.segment.param(given if type(given) is Number else None, converted)
    if type(number) is Number:
        return graph.const(bool(number), BOOL)
    if (
        trace.ledger.flushes
        and not trace.region
        and dtype.kind == "f"
        and math.frexp(abs(converted))[0] not in (0, 0.5, math.inf)
    ):
        # Python is running again and again, perhaps with new numbers each time; they should not need new plans.
        return trace.segment.param(None, converted)
    return graph.const(converted, unit)
