"""Traces calls from a compiled loop straight into NumPy's C: its sorts, and the inner loops of its ufuncs.

They give NumPy's own bits, and need no GIL. Each writes only to private arrays, so several iterations can run at once.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from ..codegen.flow.ir import Memory
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint, is_changing, is_checked_equal, is_same, smaller
from ..codegen.graph.strided import Shape, broadcast_shapes, dense_strides
from ..conditions.kinds import FLAGGED, UNDERFLOW
from ..errors import Untraceable
from ..runtime import inner_loops
from ..trace.array import Array
from ..trace.region import Region
from ..trace.values import new_array
from .c_calls import add_call, as_parameter, first_address, likely_size, own_functions
from .creation import empty, iota
from .operands import broadcast_shape, checked_dtype, copy_of, promotion_key, value_of
from .order import inverse, kept_order

# Estimates for the choice of threads, in simple instructions.
_COST_OF_SORTED_ELEMENT, _COST_OF_UFUNC_ELEMENT = 30, 100
_PIECE, _FEWEST_IN_PIECE = 4096, 8  # elements, and items of a stack
_LARGEST_FOR_GUFUNC = 1 << 26  # elements; without Python, one could not report that it found no memory to work in


def _table(region: Region, words: Sequence[Node]) -> Memory:
    memory: Memory = region.allocated(region.graph.empty((len(words),), INT64)).params[0]
    for position, word in enumerate(words):
        region.put(region.access(memory, len(words), position), word)
    return memory


def _call_numpy(region: Region, function: int, arguments: Sequence[Node], *rest: Any) -> Node:
    """Does what `add_call` does. It gives -1 if the function has failed, or else the conditions that it has met."""
    given = (as_parameter(region, function), *arguments, *[region.node_of(0)] * (5 - len(arguments)))
    return add_call(region, own_functions().watched_call, given, *rest)


def _sort(region: Region, values: Array, positions: Array | None, is_stable: bool) -> None:
    assert values.layout.is_dense()
    function = inner_loops.sort_function(values.dtype, positions is not None, is_stable)
    arrays, count = [values] if positions is None else [values, positions], values.layout.size
    arguments = [*(first_address(region, array) for array in arrays), region.node_of(count)]
    cost = _COST_OF_SORTED_ELEMENT * likely_size([count])
    outcome = _call_numpy(region, function, arguments, [region.memory_of(values.storage)], arrays[-1:], cost)
    if is_stable:  # only such a sort allocates memory
        region.require(region.op(ops.LESS_EQUAL, 0, outcome))


def sort(region: Region, values: Array, is_stable: bool) -> None:
    """Sorts a dense vector in place. No other thread may be able to change it meanwhile."""
    _sort(region, values, None, is_stable)


def argsort(region: Region, values: Array, is_stable: bool) -> Array:
    """Gives the positions that would sort a dense vector. No other thread may be able to change it meanwhile."""
    positions: Array = region.in_rule(iota, region.trace, values.layout.size)
    _sort(region, values, positions, is_stable)
    return positions


def _core_axes(ufunc: np.ufunc) -> list[list[str]]:
    """Gives the names of each operand's own axes: `[["m", "m"], ["m"], ["m"]]` for `(m,m),(m)->(m)`."""
    operands = re.findall(r"\((.*?)\)", ufunc.signature or "()" * ufunc.nargs)
    return [re.findall(r"\w+", operand) for operand in operands]


@contextmanager
def _in_pieces(region: Region, count: int, most: int, may_share: bool) -> Iterator[tuple[int, int]]:
    """Opens a loop over pieces of a long stack, for threads to share. Gives a piece's first item, and its count."""
    if not may_share or is_changing(count) or hint(count) < 2 * most:
        yield 0, count
        return
    with region.counting((count + most - 1) // most) as loop:
        loop.is_independent = True
        yield most * loop.symbol, smaller(most, count - most * loop.symbol)


def _dense_input(region: Region, operand: Array, dtype: DType, shape: Shape) -> Array:
    """Gives the operand with this dtype and shape in C order, as a copy unless it lies in memory so.

    A small array from outside is always copied, since the analysis of dependences cannot see what a call reads.
    """
    is_dense = is_same(operand.layout[:2], (shape, dense_strides(shape))) and operand.dtype == operand.storage.dtype
    may_stay = region.is_own(operand.storage) or likely_size(shape) > _PIECE
    if shape and is_dense and may_stay and operand.dtype == dtype and not region.is_pending(operand.storage):
        return operand
    return new_array(region.trace, value_of(region.trace, operand, dtype, shape), dtype, shape)


def _named_extents(operands: Sequence[Array], cores: Sequence[list[str]]) -> dict[str, int]:
    """Gives the extent of each of the operands' own axes, by its name in the gufunc's signature."""
    extents: dict[str, int] = {}
    for operand, names in zip(operands, cores, strict=False):
        for name, extent in zip(names, operand.layout.shape[operand.ndim - len(names) :], strict=True):
            if not is_checked_equal(extents.setdefault(name, extent), extent):
                raise ValueError("the shapes do not fit")
    return extents


def run_inner_loop(
    region: Region,
    ufunc: np.ufunc,
    operands: Sequence[Array],
    dtypes: Sequence[DType],
    results: Sequence[Shape],
    heeded: int = FLAGGED,
    obstacle: str = "",
    overwrites: bool = False,
) -> list[Any]:
    """Gives the results of a ufunc or a gufunc, in C order. `results` has their shapes, without the axes of the stack.

    Python takes over if a `heeded` condition is met. With an `obstacle`, no loop around the call gets threads. If it
    `overwrites` its operands, it gets copies, and these come before the results.
    """
    trace, cores = region.trace, _core_axes(ufunc)
    if not (loop := inner_loops.inner_loop(ufunc, tuple(dtypes))):
        raise Untraceable("this NumPy does not let jitk call its inner loop")
    if trace.runner.marker.is_on and heeded == FLAGGED and trace.runner.marker.trapped() & UNDERFLOW:
        raise Untraceable("np.errstate asks for underflows to be reported")
    extents = _named_extents(operands, cores)
    operands = [copy_of(operand) for operand in operands] if overwrites else operands
    items = [*(tuple(extents[name] for name in names) for names in cores[: ufunc.nin]), *results]
    for names, item in zip(cores, items, strict=True):
        extents = dict(zip(names, item, strict=True)) | extents
    stacks = [x.layout.shape[: x.ndim - len(item)] for x, item in zip(operands, items, strict=False)]
    stack, arrays, steps, strides = broadcast_shapes(*stacks), list[Array](), list[int](), list[int]()
    for number, (item, dtype) in enumerate(zip(items, dtypes, strict=True)):
        is_shared = number < ufunc.nin and not stacks[number]  # one number or matrix then serves the whole stack
        shape = item if is_shared else stack + item
        is_input = number < ufunc.nin
        arrays.append(_dense_input(region, operands[number], dtype, shape) if is_input else empty(trace, shape, dtype))
        steps.append(0 if is_shared else dtype.itemsize * prod(item))
        strides += [dtype.itemsize * stride for stride in dense_strides(item)]
        if ufunc.signature and ufunc is not np.matmul:
            region.assume_within(prod(shape), 1, _LARGEST_FOR_GUFUNC)

    named = [extents[name] for name in dict.fromkeys(name for names in cores for name in names)]
    addresses, written = [first_address(region, x) for x in arrays], arrays if overwrites else arrays[ufunc.nin :]
    item_size = max(map(likely_size, items))
    most = max(_PIECE // item_size, _FEWEST_IN_PIECE)
    with _in_pieces(region, prod(stack), most, not obstacle) as (first, count):
        words = [region.op(ops.ADD, x, region.node_of(first * step)) for x, step in zip(addresses, steps, strict=True)]
        # Some loops move the addresses along, so the table is filled for each call.
        start = region.address_of(
            table := _table(region, [*words, *map(region.node_of, [count, *named, *steps, *strides])])
        )
        tables = [region.op(ops.ADD, start, 8 * at) for at in (0, len(words), len(words) + 1 + len(named))]
        arguments = [as_parameter(region, loop.context), *tables, as_parameter(region, loop.extra)]
        reads = [table, *(region.memory_of(x.storage) for x in arrays[: ufunc.nin])]
        cost = _COST_OF_UFUNC_ELEMENT * item_size * (likely_size(stack) if is_same(first, 0) else most)
        outcome = _call_numpy(region, loop.function, arguments, reads, written, cost, obstacle)
        region.require(region.op(ops.EQUAL, region.op(ops.BITWISE_AND, outcome, heeded | ~0xFF), 0))
    return written


def _may_call_python(ufunc: np.ufunc, dtypes: Sequence[DType]) -> bool:
    """Says whether the loop might warn or raise by itself. SciPy's do so for a float in the place of an integer."""
    name = ufunc.__name__
    if getattr(sys.modules.get("scipy.special"), name, None) is not ufunc:
        return getattr(np, name, None) is not ufunc
    takes_integer = (any(types[at] in "ilqp" for types in ufunc.types) for at in range(ufunc.nin))
    return any(could and dtype.kind == "f" for could, dtype in zip(takes_integer, dtypes, strict=False))


def call_elementwise(region: Region, ufunc: np.ufunc, operands: Sequence[Any]) -> list[Array]:
    """Gives the results of an element-wise ufunc of NumPy's or SciPy's for which jitk has no formula."""
    trace, keys = region.trace, (*map(promotion_key, operands), *[None] * ufunc.nout)
    dtypes = [checked_dtype(dtype) for dtype in ufunc.resolve_dtypes(keys)]
    if _may_call_python(ufunc, dtypes):
        raise Untraceable("jitk does not compile it")
    if "scipy.special" in sys.modules:
        trace.runner.marker.require_silent_scipy()
    shape = broadcast_shape(*operands)
    order = kept_order(*operands) or tuple(range(len(shape)))
    inputs = []
    for operand, dtype in zip(operands, dtypes, strict=False):
        in_memory = tuple(shape[axis] for axis in order) if np.ndim(operand) else ()
        inputs.append(new_array(trace, value_of(trace, operand, dtype, shape, order), dtype, in_memory))
    results = run_inner_loop(region, ufunc, inputs, dtypes, [()] * ufunc.nout)
    return [result.transpose(inverse(order)) if shape else result[()] for result in results]
