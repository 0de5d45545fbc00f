"""Picks the vector axes by estimating what each choice costs. They need be neither innermost nor reduced."""

from math import prod
from typing import NamedTuple

from ..fuse.kernel import Axes, Kernel, Value
from ..graph import ops
from ..graph.dtypes import BOOL
from ..graph.nodes import TINY_EXTENT, is_tiny
from ..graph.sizes import heuristic, larger
from .axes import loop_order, memory_order
from .target import Target
from .transpose import crossing_axis

_ACROSS_LANES_COST = 16
# A CPU also waits for a fold of lanes, and far longer where another pass over the row needs its result.
_WAITING_COST, _WAITING_BETWEEN_PASSES_COST = 16, 160
_WORTH_ANOTHER_KERNEL = 1 << 15  # elements; below that, rows that grow had better keep their kernel
_MASKED_COST = 2
_DEAREST_ACCESS = 32
TRANSPOSING_COST = 3
# A strided operand that is read this many times is first copied into a contiguous one.
_PACKING_REUSE = 8


class Vectorisation(NamedTuple):
    cost: int  # of the whole kernel, in the units of a primitive's cost
    axes: Axes
    lanes: int
    packed: tuple[int, ...]  # the loads to pack


@heuristic
def vectorise(kernel: Kernel, target: Target) -> Vectorisation:
    best, *others = choices(kernel, target)
    # The innermost choice keeps close calls, so that nearby sizes agree on one kernel.
    return min([best, *(other for other in others if 4 * other.cost < 3 * best.cost)], key=lambda choice: choice.cost)


def choices(kernel: Kernel, target: Target, lanes: int = 0) -> list[Vectorisation]:
    """Lists the ways to vectorise, from the innermost axis on. Without `lanes`, vectors fill the target's width."""
    looped = kernel.looped_axes()
    nests = [frozenset(kernel.axes) - kernel.unrolled]
    nests += [looped[position].union(kernel.values[position].axes) for position in kernel.positions(ops.REDUCE)]
    banned = {axis for value in kernel.values if value.op is ops.SCAN and target.name == "cpu" for axis in value.axes}
    banned |= {axis for value in kernel.values if value.is_ordered for axis in value.axes}
    if kernel.in_order:  # a masked store of a few elements is slow, and the next row may have to wait for it
        is_short = target.name == "cpu" and all(is_tiny(kernel.extents[axis]) for axis in kernel.axes[-1:])
        banned |= set(kernel.axes if is_short else kernel.axes[:-1])
    banned |= {kernel.ragged.chunks} if kernel.ragged else set()
    allowed = [axis for axis in reversed(memory_order(kernel)) if axis not in banned]

    def completed(first: int) -> Axes:
        """Gives `first`, and for each nest of loops without it, the best axis that no nest then has two of."""
        chosen = {first}
        for axis in allowed:
            if not any(axis in nest and chosen & nest for nest in nests):
                chosen.add(axis)
        return frozenset(chosen)

    candidates = dict.fromkeys(map(completed, allowed)) or {frozenset(): None}
    return [_estimate(kernel, axes, nests, target, lanes) for axes in candidates]


@heuristic
def vectorise_along(kernel: Kernel, axes: Axes, target: Target) -> Vectorisation:
    """Gives the vectorisation of a kernel without reductions, whose vector axis is settled."""
    return _estimate(kernel, axes, [frozenset(kernel.axes) - kernel.unrolled], target)


def _lanes(kernel: Kernel, vector: Axes, target: Target) -> int:
    sizes = [(v.dtype.itemsize, bool(free & vector)) for v, free in zip(kernel.values, kernel.free_axes(), strict=True)]
    widest = max(size for size, _ in sizes)
    if not vector:
        return 16 // max(widest, 4) if any(value.dtype.kind == "f" for value in kernel.values) else 1
    # A value that is the same in all lanes may take two registers.
    return target.vector_bytes // max(size if varies else -(-size // 2) for size, varies in sizes)


def _estimate(kernel: Kernel, vector: Axes, nests: list[Axes], target: Target, lanes: int = 0) -> Vectorisation:
    lanes, order = lanes or _lanes(kernel, vector, target), loop_order(kernel, vector)
    ordered = [[axis for axis in order if axis in nest] for nest in nests]
    prefixes = sorted({frozenset(nest[:depth]) for nest in ordered for depth in range(len(nest) + 1)}, key=len)

    def trips(axes: Axes) -> int:
        return prod(-(-kernel.extents[axis] // lanes) if axis in vector else kernel.extents[axis] for axis in axes)

    waiting = _WAITING_BETWEEN_PASSES_COST if max(kernel.passes()) > 1 else _WAITING_COST
    is_large = target.name == "cpu" and len(nests) > 1 and larger(*map(kernel.size, nests)) >= _WORTH_ANOTHER_KERNEL
    folding_cost = _ACROSS_LANES_COST + waiting * is_large
    cost, packed, may_transpose = 0, [], not kernel.ragged
    for position, (value, free) in enumerate(zip(kernel.values, kernel.free_axes(), strict=True)):
        around = next((prefix for prefix in prefixes if prefix >= free - kernel.unrolled), free)
        runs = trips(around | free)
        if value.op is ops.REDUCE:
            cost += runs * trips(frozenset(value.axes)) * value.cost
            cost += runs * folding_cost * bool(vector.intersection(value.axes))
        elif value.op is ops.SCAN and vector.intersection(value.axes):
            cost += runs * _ACROSS_LANES_COST
        elif value.op.is_access and _is_strided(kernel, value, vector, free):
            if _can_pack(kernel, position) and runs >= _PACKING_REUSE * trips(free):
                packed.append(position)
                cost += runs + trips(free) * min(lanes, _DEAREST_ACCESS)
            elif (
                not may_transpose
                or not _can_pack(kernel, position)
                or (row := crossing_axis(kernel, value, vector)) is None
            ):
                cost += runs * _strided_cost(value, vector, lanes)
            elif any(row in other.axes for other in kernel.values):
                # A transposed copy would be read down its columns, and could not be made strip by strip.
                cost += runs * lanes * TRANSPOSING_COST
            else:
                packed.append(position)
                cost += runs + trips(free) * TRANSPOSING_COST
        else:
            cost += runs * value.cost * (_MASKED_COST if value.dtype == BOOL and value.op is ops.STORE else 1)
    return Vectorisation(cost, vector, lanes, tuple(packed))


def _is_strided(kernel: Kernel, value: Value, vector: Axes, free: Axes) -> bool:
    is_gather = value.op is ops.LOAD and any(vector & kernel.free_axes()[arg] for arg in value.args)
    return (
        is_gather
        or (value.op is ops.STORE and kernel.in_order)
        or any(abs(value.stride(axis)) > 1 for axis in vector & free)
    )


def _strided_cost(value: Value, vector: Axes, lanes: int) -> int:
    """Gives the cost of a strided access. Interleaved channels take a few shuffles; all else goes lane by lane."""
    stride = larger(0, *map(value.stride, vector))
    if len(value.args) > (value.op is ops.STORE):  # each lane's position must be taken out of a vector too
        return min(2 * lanes, _DEAREST_ACCESS)
    return stride if 1 < stride <= TINY_EXTENT else min(lanes, _DEAREST_ACCESS)


def _can_pack(kernel: Kernel, position: int) -> bool:
    """Says whether a load could read a packed copy. A piece of an unaligned number must stay beside the others."""
    value = kernel.values[position]
    if any(position in kernel.values[whole].args for whole in kernel.positions(ops.UNALIGNED)):
        return False
    return value.op is ops.LOAD and not value.args and not (kernel.ragged and value.stride(kernel.ragged.axis))
