"""Prepares a TopK kernel for include/topk.h, which takes one contiguous row at a time."""

from math import isqrt

from ..fuse.kernel import Kernel, Ragged, Value, dense_terms
from ..graph import ops
from ..graph.nodes import Ranking
from ..graph.sizes import heuristic, larger, near, smaller

_FEWEST_ROWS = 16
_STRETCH = 1 << 16
# Counts are kept in 32-bit lanes.
_LONGEST_ROW = 1 << 30
_DEEPEST_GROUP = 64


def ranking_of(kernel: Kernel) -> Value | None:
    return next((kernel.values[position] for position in kernel.positions(ops.TOPK)), None)


def stretch_for(kernel: Kernel, topk: Value) -> int | None:
    """Gives the length of the stretches that a long row is cut into, if there are too few rows for the threads."""
    length, stretch = kernel.size(topk.axes), max(_STRETCH, 64 * topk.literal.k)
    is_wanted = kernel.size(kernel.axes) < _FEWEST_ROWS or length > _LONGEST_ROW
    return stretch if is_wanted and length > 2 * stretch and len(topk.args) == 1 and not kernel.ragged else None


def in_two_rounds(kernel: Kernel, stretch: int, slots: tuple[int, int]) -> tuple[Kernel, Kernel, tuple[int, int]]:
    """Gives a kernel that shortlists each stretch of a row, one that ranks the lists, and the new slots' bytes."""
    load, topk, store = kernel.values
    (axis,), ranking, stretches = topk.axes, topk.literal, len(kernel.extents)
    total = kernel.extents[axis]
    count = -(-total // stretch)
    listed = (count - 1) * ranking.k + smaller(ranking.k, total - (count - 1) * stretch)
    extents = (*kernel.extents[:axis], listed, *kernel.extents[axis + 1 :])
    terms = dense_terms((*kernel.axes, axis), extents)
    lists = [
        Value(ops.LOAD, dtype, (), slot, terms) for dtype, slot in zip((load.dtype, store.dtype), slots, strict=True)
    ]
    second = kernel._replace(values=(*lists, topk._replace(args=(0, 1)), store._replace(args=(2,))), extents=extents)
    written = (*(term for term in terms if term[0] != axis), (stretches, ranking.k))
    values = (
        load._replace(terms=(*load.terms, (stretches, stretch))),
        topk._replace(terms=(*topk.terms, (stretches, 0)), literal=ranking._replace(is_sorted=False)),
        *(value._replace(op=ops.STORE, args=(1,), terms=written) for value in lists),
    )
    extents = (*kernel.extents[:axis], stretch, *kernel.extents[axis + 1 :], count)
    first = Kernel(values, extents, (*kernel.axes, stretches), ragged=Ragged(axis, stretches, total))
    entries = kernel.size(kernel.axes) * listed
    return first, second, (entries * load.dtype.itemsize, entries * store.dtype.itemsize)


@heuristic
def group_depth(length: int, ranking: Ranking, lanes: int) -> int:
    """Gives a group's depth. Deeper ones leave fewer maxima to bisect, but more elements to look at again.

    A whole row has k groups or more.
    """
    wanted = _DEEPEST_GROUP if length >= ranking.k * _DEEPEST_GROUP**2 else isqrt(near(length, 16) // ranking.k)
    return larger(1, smaller(wanted, length // (2 * ranking.k + 2 * lanes)))


def scratch_entries(length: int, ranking: Ranking, lanes: int) -> int:
    """Counts the entries for maxima, candidates and sorting. A shorter row, with the same depth, needs no more."""
    depth = group_depth(length, ranking, lanes)
    return larger(length // depth, ranking.k * (depth + 1)) + 3 * lanes
