"""Adds calls of C functions that work on arrays to a compiled loop."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from ..codegen.flow.ir import Call, Memory
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint, is_changing
from ..errors import Untraceable
from ..runtime.build.toolchain import CompilerError
from ..runtime.inner_loops import ArrayCalls, array_calls
from ..trace.array import Array
from ..trace.number import Number
from ..trace.region import Region

_COST_OF_CALL = 100  # in simple instructions
_USUAL_EXTENT = 32


def own_functions() -> ArrayCalls:
    """Gives the addresses of jitk's own C functions on arrays, which are compiled when a loop first needs one."""
    try:
        return array_calls()
    except CompilerError as error:
        raise Untraceable(str(error)) from None


def likely_size(shape: Sequence[int]) -> int:
    """Estimates the number of elements, for the choice of threads."""
    return prod(_USUAL_EXTENT if is_changing(extent) else hint(extent) for extent in shape)


def as_parameter(region: Region, address: int) -> Node:
    """Gives an address within this process as a parameter, so that the C can be cached."""
    return region.param(Number(region.trace, address, region.trace.script.constant(address)), np.int64(address))


def first_address(region: Region, array: Array) -> Node:
    """Gives the address of the first element of an array, which is stored now if it is pending."""
    start = region.address_of(region.memory_of(array.storage))
    return region.op(ops.ADD, start, region.node_of(array.layout.offset * array.storage.dtype.itemsize))


def add_call(
    region: Region,
    function: int,
    arguments: Sequence[Node],
    reads: Sequence[Memory],
    writes: Sequence[Array],
    cost: int,
    obstacle: str = "",
) -> Node:
    """Adds a call of the function at this address, and gives the integer that it returns.

    Unless there is an `obstacle`, several threads may make the call at once.
    """
    written, outcome = tuple(region.before_write(array.storage) for array in writes), region.local(INT64, "outcome")
    call = Call(outcome, as_parameter(region, function), tuple(arguments), reads=tuple(reads), writes=written)
    region.block.append(call._replace(is_pure=not obstacle, obstacle=obstacle, cost=_COST_OF_CALL + cost))
    region.scalars.add(outcome)
    for memory in written:
        region.note_change(memory.age)
    return outcome
