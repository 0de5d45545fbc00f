"""Traces calls from a compiled loop straight into NumPy's C: its sorts, and the inner loops of its ufuncs.

They give NumPy's own bits, and need no GIL. Each writes only to private arrays, so several iterations can run at once.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..codegen.flow.ir import Memory
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64, DType
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import is_checked_equal
from ..codegen.graph.strided import Shape, broadcast_shapes, dense_strides
from ..conditions.kinds import FLAGGED, UNDERFLOW
from ..errors import Untraceable
from ..runtime import inner_loops
from ..trace.array import Array
from ..trace.region import Region
from ..trace.values import new_array
from .c_calls import add_call, as_parameter, first_address, likely_size
from .creation import empty, iota
from .operands import broadcast_shape, checked_dtype, promotion_key, value_of
from .order import inverse, kept_order

# Estimates for the choice of threads, in simple instructions.
_COST_OF_SORTED_ELEMENT, _COST_OF_UFUNC_ELEMENT = 30, 100
_LARGEST_FOR_GUFUNC = 1 << 26  # elements; without Python, one could not report that it found no memory to work in


def _table(region: Region, words: Sequence[Node]) -> Memory:
    memory: Memory = region.allocated(region.graph.empty((len(words),), INT64)).params[0]
    for position, word in enumerate(words):
        region.put(region.access(memory, len(words), position), word)
    return memory


def _call_numpy(region: Region, function: int, arguments: Sequence[Node], *rest: Any) -> Node:
    """Does what `add_call` does. It gives -1 if the function has failed, or else the conditions that it has met."""
    given = (as_parameter(region, function), *arguments, *[region.node_of(0)] * (5 - len(arguments)))
    return add_call(region, inner_loops.array_calls().watched_call, given, *rest)


def _sort(region: Region, values: Array, positions: Array | None, is_stable: bool) -> None:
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


def run_inner_loop(
    region: Region,
    ufunc: np.ufunc,
    operands: Sequence[Array],
    dtypes: Sequence[DType],
    results: Sequence[Shape] = (),
    heeded: int = FLAGGED,
    obstacle: str = "",
) -> list[Any]:
    """Gives the copies that a ufunc or gufunc has worked on, and then its results. All are in C order.

    `results` has the shapes of a gufunc's results, without the axes of the stack. Python takes over if a `heeded`
    condition is met. With an `obstacle`, the loop around the call gets no threads.
    """
    trace, cores, extents = region.trace, _core_axes(ufunc), dict[str, int]()
    if not (loop := inner_loops.inner_loop(ufunc, tuple(dtypes))):
        raise Untraceable("this NumPy does not let jitk call its inner loop")
    if trace.runner.marker.is_on and heeded == FLAGGED and trace.runner.marker.trapped() & UNDERFLOW:
        raise Untraceable("np.errstate asks for underflows to be reported")
    stacks = []
    for operand, names in zip(operands, cores, strict=False):
        shape, first = operand.layout.shape, operand.ndim - len(names)
        stacks.append(shape[:first])
        for name, extent in zip(names, shape[first:], strict=True):
            if not is_checked_equal(extents.setdefault(name, extent), extent):
                raise ValueError("the shapes do not fit")
    stack, arrays, steps = broadcast_shapes(*stacks), list[Array](), list[Shape]()
    for number, (names, dtype) in enumerate(zip(cores, dtypes, strict=True)):
        is_input = number < len(operands)
        core = tuple(extents[name] for name in names) if is_input or not names else results[number - len(operands)]
        extents = dict(zip(names, core, strict=True)) | extents
        # One number or matrix serves the whole stack with a step of 0.
        is_shared = is_input and not stacks[number]
        shape = core if is_shared else stack + core
        if is_input:
            arrays.append(new_array(trace, value_of(trace, operands[number], dtype, shape), dtype, shape))
        else:
            arrays.append(empty(trace, shape, dtype))
        steps.append(tuple(dtype.itemsize * n for n in (0 if is_shared else prod(core), *dense_strides(core))))
    counts = [prod(stack), *(extents[name] for name in dict.fromkeys(name for names in cores for name in names))]
    strides = [*(own[0] for own in steps), *(stride for own in steps for stride in own[1:])]
    words = [*(first_address(region, array) for array in arrays), *map(region.node_of, [*counts, *strides])]
    start = region.address_of(table := _table(region, words))
    tables = [region.op(ops.ADD, start, 8 * first) for first in (0, len(arrays), len(arrays) + len(counts))]
    arguments = [as_parameter(region, loop.context), *tables, as_parameter(region, loop.extra)]
    cost = _COST_OF_UFUNC_ELEMENT * max(likely_size(array.layout.shape) for array in arrays)
    for array in arrays if ufunc.signature and ufunc is not np.matmul else ():
        region.assume_within(array.layout.size, 1, _LARGEST_FOR_GUFUNC)
    # Some loops move the addresses in the table along, and that of a QR factorisation overwrites its input.
    outcome = _call_numpy(region, loop.function, arguments, [table], arrays, cost, obstacle)
    region.require(region.op(ops.EQUAL, region.op(ops.BITWISE_AND, outcome, heeded | ~0xFF), 0))
    return arrays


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
    results = run_inner_loop(region, ufunc, inputs, dtypes)[ufunc.nin :]
    return [result.transpose(inverse(order)) if shape else result[()] for result in results]
