"""Merges axes that memory allows to be one, and puts the rest in order."""

from functools import partial
from itertools import permutations

from ..fuse.kernel import Axes, Kernel, Value
from ..graph import ops
from ..graph.nodes import TINY_EXTENT
from ..graph.sizes import heuristic, larger


def collapse(kernel: Kernel) -> Kernel:
    while pair := next((pair for pair in permutations(_used_axes(kernel), 2) if _can_merge(kernel, *pair)), None):
        kernel = _merge(kernel, *pair)
    return kernel._replace(unrolled=frozenset(axis for axis in kernel.unrolled if _needs_unrolling(kernel, axis)))


def _used_axes(kernel: Kernel) -> list[int]:
    return sorted({*kernel.axes, *(axis for value in kernel.values for axis in value.axes)})


def _can_merge(kernel: Kernel, outer: int, inner: int) -> bool:
    if (outer in kernel.axes) != (inner in kernel.axes):
        return False
    if kernel.in_order and outer in kernel.axes and kernel.axes.index(inner) != kernel.axes.index(outer) + 1:
        return False
    for value in kernel.values:
        if (outer in value.axes) != (inner in value.axes):
            return False
        if value.is_ordered and outer in value.axes and value.axes.index(inner) != value.axes.index(outer) + 1:
            return False
        strides = dict(value.terms)
        if strides.get(outer) != (strides[inner] * kernel.extents[inner] if inner in strides else None):
            return False
    return True


def without_axis(value: Value, dropped: int) -> Value:
    terms = tuple(term for term in value.terms if term[0] != dropped)
    return value._replace(terms=terms, axes=tuple(axis for axis in value.axes if axis != dropped))


def _merge(kernel: Kernel, outer: int, inner: int) -> Kernel:
    extents = list(kernel.extents)
    extents[outer], extents[inner] = 1, extents[outer] * extents[inner]
    return kernel._replace(
        values=tuple(without_axis(value, outer) for value in kernel.values),
        extents=tuple(extents),
        axes=tuple(axis for axis in kernel.axes if axis != outer),
        unrolled=kernel.unrolled - ({outer} if outer in kernel.unrolled else {outer, inner}),
    )


@heuristic
def _needs_unrolling(kernel: Kernel, axis: int) -> bool:
    """Says whether a tiny axis gains by unrolling. If not, it stays a loop, so a new extent needs no new kernel."""
    for value, free in zip(kernel.values, kernel.free_axes(), strict=True):
        if value.op is ops.CHOOSE and value.stride(axis):
            return True
        if value.op in (ops.REDUCE, ops.STORE) and axis not in free:
            return True
    looped = [other for other in kernel.axes if other not in kernel.unrolled]
    return bool(looped) and _step(kernel, axis) < min(_step(kernel, other) for other in looped)


@heuristic
def _step(kernel: Kernel, axis: int) -> tuple[float, int]:
    """Gives how far the axis moves through memory: on average, in three grades, and then at most."""
    strides = [abs(v.stride(axis)) for v in kernel.values if v.op.is_access and v.stride(axis)]
    distances = [3 if stride == 1 else 4 if stride <= TINY_EXTENT else 12 for stride in strides]
    return sum(distances) / max(len(distances), 1), larger(0, *strides)


def levels(kernel: Kernel) -> list[Axes]:
    """Gives the sets of result axes at which something is reduced or stored, each within the next."""
    result = frozenset(kernel.axes) - kernel.unrolled
    pairs = zip(kernel.values, kernel.looped_axes(), strict=True)
    found = {axes for value, axes in pairs if value.op in (ops.REDUCE, ops.STORE) and axes <= result}
    found |= {result.difference(value.axes) for value in kernel.values if value.op is ops.SCAN}
    return sorted(found | {result}, key=len)


@heuristic
def memory_order(kernel: Kernel) -> list[int]:
    """Gives the looped axes, from the longest step to the shortest."""
    looped = [axis for axis in _used_axes(kernel) if axis not in kernel.unrolled]
    return looped if kernel.in_order else sorted(looped, key=partial(_step, kernel), reverse=True)


def loop_order(kernel: Kernel, vector: Axes) -> tuple[int, ...]:
    """Gives the order of the loops, the outermost first: level by level, and within one the vector axis last."""
    chain = levels(kernel)
    order = sorted(memory_order(kernel), key=lambda axis: (sum(axis not in level for level in chain), axis in vector))
    fixed = [axis for value in kernel.values if value.is_ordered for axis in value.axes]
    in_turn = iter(fixed)
    return tuple(next(in_turn) if axis in fixed else axis for axis in order)
