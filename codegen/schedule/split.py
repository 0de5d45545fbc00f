"""Splits a long reduction into chunks, so that threads share it and columns are summed while their rows are in cache.

    before: total = sum(x)
    after:  parts[c] = sum(chunk c of x); total = sum(parts)

Chunks depend on the kernel alone, so the bits of the result do not depend on the number of threads.
"""

from ..fuse.kernel import Kernel, Ragged, Value, dense_terms
from ..graph import ops
from ..graph.sizes import heuristic, is_same, larger
from .axes import levels, memory_order, without_axis
from .bands import FEWEST_BANDED_COLUMNS, MOST_BANDED_ROWS
from .target import Target
from .transpose import has_crossing_loads

_FEWEST_CHUNK_ROWS = 16
_PARALLEL_ROWS = 16
_EVEN_SHARE = 4  # so that each thread gets the same part of a short array as in the kernels around the reduction
_HEAVY_BODY, _HEAVY_SHARE = 100, 16  # past that cost for each element, chunks are so many times shorter


def split_reductions(kernel: Kernel, target: Target, temporaries: dict[int, int], first_slot: int) -> list[Kernel]:
    """Gives kernels to run in turn. The bytes that each new slot needs are added to `temporaries`."""
    if not kernel.positions(ops.REDUCE):
        return [kernel]
    if kernel.has_ordered_sum:
        return _in_bands(kernel) if target.name == "cpu" and _sums_long_columns(kernel) else [kernel]
    looped = kernel.looped_axes()
    result = frozenset(kernel.axes) - kernel.unrolled
    outermost = [position for position in kernel.positions(ops.REDUCE) if looped[position] <= result]
    inside = kernel.needed_by(arg for position in outermost for arg in kernel.values[position].args)
    if len(levels(kernel)) > 1 or set(outermost) & set(inside) or kernel.in_order:
        return [kernel]
    kernels = []
    for axes in dict.fromkeys(kernel.values[position].axes for position in outermost):
        if chunking := _choose_chunks(kernel, axes, target):
            partial, kernel = _split(kernel, axes, *chunking, temporaries, first_slot)
            kernels.append(partial)
    return [*kernels, kernel]


@heuristic
def _sums_long_columns(kernel: Kernel) -> bool:
    """Says whether the kernel's ordered sum goes down the columns of an array that it reads only once."""
    total = kernel.values[kernel.values[-1].args[0]]
    if len(total.axes) != 1 or len(kernel.positions(ops.REDUCE)) > 1 or _is_reused(kernel, total.axes):
        return False
    return memory_order(kernel)[-1] in kernel.axes and kernel.size(total.axes) > 4 * _FEWEST_CHUNK_ROWS


def _in_bands(kernel: Kernel) -> list[Kernel]:
    """Gives a kernel that stores the starts of an ordered sum, and one that adds a band of rows to them at a time."""
    *_, store = values = kernel.values
    (axis,), (term, start) = (total := values[store.args[0]]).axes, total.args
    first = kernel._replace(values=(*values[:-1], store._replace(args=(start,)))).keeping([len(values) - 1])
    bands, rows = len(kernel.extents), kernel.extents[axis]
    extents = (*kernel.extents[:axis], _FEWEST_CHUNK_ROWS, *kernel.extents[axis + 1 :], -(-rows // _FEWEST_CHUNK_ROWS))
    place, count = (*store.terms, (bands, 0)), len(values)
    banded = [_in_chunks(value, axis, bands, _FEWEST_CHUNK_ROWS) for value in values]
    banded.append(Value(ops.LOAD, store.dtype, (), store.slot, place))
    banded.append(total._replace(args=(term, count), terms=(*total.terms, (bands, 0))))
    banded.append(store._replace(args=(count + 1,), terms=place))
    second = Kernel(tuple(banded), extents, (bands, *kernel.axes), ragged=Ragged(axis, bands, rows))
    return [first, second.keeping([count + 2])]


def _split(
    kernel: Kernel, axes: tuple[int, ...], axis: int, length: int, temporaries: dict[int, int], first_slot: int
) -> tuple[Kernel, Kernel]:
    """Gives a kernel that reduces each chunk, and the original with its reductions running over those results."""
    chunks, total = len(kernel.extents), kernel.extents[axis]
    extents = (*kernel.extents, -(-total // length))
    partial = [_in_chunks(value, axis, chunks, length) for value in kernel.values]
    final: list[Value] = []
    moved: list[int] = []
    for position, value in enumerate(kernel.values):
        if value.op is ops.REDUCE and value.axes == axes:
            slot, kept = first_slot + len(temporaries), dict(value.terms)
            terms = dense_terms((chunks, *kept), extents)
            temporaries[slot] = extents[chunks] * kernel.size(kept) * value.dtype.itemsize
            partial[position] = value._replace(terms=(*value.terms, (chunks, 0)))
            partial.append(Value(ops.STORE, value.dtype, (position,), slot, terms))
            final.append(Value(ops.LOAD, value.dtype, (), slot, terms))
            final.append(value._replace(args=(len(final) - 1,), axes=(chunks,)))
        else:
            final.append(value._replace(args=tuple(moved[arg] for arg in value.args)))
        moved.append(len(final) - 1)
    free = kernel.free_axes()
    inner_stores = [position for position in kernel.positions(ops.STORE) if axis in free[position]]
    is_whole = len(axes) > 1 and axis not in kernel.axes and is_same(length, 1)  # then the chunks take the axis's place
    first = Kernel(
        tuple(without_axis(value, axis) if is_whole else value for value in partial),
        (*extents[:axis], length, *extents[axis + 1 :]),
        (chunks, *kernel.axes),
        kernel.unrolled,
        ragged=None if is_whole else Ragged(axis, chunks, total),
    ).keeping([*inner_stores, *range(len(kernel.values), len(partial))])
    second = kernel._replace(values=tuple(final), extents=extents)
    return first, second.keeping(moved[store] for store in kernel.positions(ops.STORE) if store not in inner_stores)


@heuristic
def _choose_chunks(kernel: Kernel, axes: tuple[int, ...], target: Target) -> tuple[int, int] | None:
    """Chooses which of the reduced axes to cut, and into pieces of what length."""
    order = memory_order(kernel)
    reduced = [axis for axis in order if axis in axes]
    rows, total = kernel.size(axis for axis in kernel.axes if axis in order), kernel.size(axes)
    nested = {axis for value in kernel.values for axis in value.axes}
    crosses = has_crossing_loads(kernel, axes)
    is_columnwise = not nested.issuperset(order[-1:]) and not _is_reused(kernel, axes) and not crosses
    if is_columnwise:
        wanted = total > 4 * _FEWEST_CHUNK_ROWS
    else:
        wanted = rows == 1 or (rows < target.parallel_rows and total > 2 * target.chunk_elements)
    if not wanted:
        return None
    axis = next((axis for axis in reduced if kernel.extents[axis] >= _PARALLEL_ROWS), reduced[-1])
    per_step = total // kernel.extents[axis] * (rows if is_columnwise else 1)
    if crosses and len(reduced) > 1:
        return axis, 1  # whole rows, which can be tiled with the transposition
    body = sum(value.cost for value, free in zip(kernel.values, kernel.free_axes(), strict=True) if axis in free)
    share = 1 if is_columnwise or target.name != "cpu" else _EVEN_SHARE
    elements = target.chunk_elements // (_HEAVY_SHARE if body > _HEAVY_BODY else share)
    is_banded = target.name == "cpu" and len(axes) == 1 and per_step >= FEWEST_BANDED_COLUMNS
    fewest = MOST_BANDED_ROWS if is_banded and total >= _PARALLEL_ROWS * MOST_BANDED_ROWS else _FEWEST_CHUNK_ROWS
    return axis, larger(elements // per_step, fewest if is_columnwise else 1)


def _is_reused(kernel: Kernel, axes: tuple[int, ...]) -> bool:
    """Says whether every operand is read many times, as in a matrix product, so that none merely streams past."""
    domain = kernel.size({*kernel.axes, *axes})
    return all(_PARALLEL_ROWS * kernel.size(dict(v.terms)) <= domain for v in kernel.values if v.op is ops.LOAD)


def _in_chunks(value: Value, axis: int, chunks: int, length: int) -> Value:
    if axis not in dict(value.terms):
        return value
    return value._replace(terms=(*value.terms, (chunks, length * value.stride(axis))))
