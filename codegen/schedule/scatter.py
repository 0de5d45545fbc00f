"""Schedules a scatter on a GPU, in linear time and without atomics.

Each place has one thread as its owner, which makes all writes to it in order. So the last one wins, and sums come out
as NumPy's do. The elements are first stored with their places, and then linked into a list for each tile and owner.
"""

from math import isqrt

from ..fuse.kernel import Kernel, Value, dense_terms
from ..graph import ops
from ..graph.dtypes import INT32, INT64
from .general import Schedule, Scheduled
from .target import WARP

_MOST_OWNERS = 1 << 16


def in_three_rounds(kernel: Kernel, scheduled: Scheduled) -> tuple[Kernel, list[tuple[Kernel, Schedule]]]:
    """Splits a scatter into an ordinary kernel, and the two routines that follow it."""
    (position,), count = kernel.positions(ops.STORE), kernel.size(kernel.axes)
    store, terms, values = kernel.values[position], dense_terms(kernel.axes, kernel.extents), [*kernel.values]
    # A tile has as many elements as there are owners, so that the lists' heads are no more than the elements.
    owners = min(max(1 << min(8 * isqrt(count), count).bit_length() - 1, WARP), _MOST_OWNERS)
    sizes = (count * store.dtype.itemsize, count * 8, count * 4, (count + owners) * 4)
    data, places, links, heads = (
        Value(ops.LOAD, dtype, (), scheduled.temporary(size))
        for dtype, size in zip((store.dtype, INT64, INT32, INT32), sizes, strict=True)
    )

    def add(value: Value) -> int:
        values.append(value)
        return len(values) - 1

    def stored(array: Value, argument: int) -> Value:
        return array._replace(op=ops.STORE, args=(argument,))

    place = add(Value(ops.ADD, INT64, (add(Value(ops.INDEX, INT64, terms=store.terms)), store.args[1])))
    stores = [add(stored(*pair)._replace(terms=terms)) for pair in ((data, store.args[0]), (places, place))]
    listing = kernel._replace(values=tuple(values), in_order=False).keeping(stores)
    linking = Kernel((places, stored(links, 0), stored(heads, 0)), (count, owners), (0,))
    writing = Kernel((data, places, links, heads, store._replace(args=(0,), terms=())), (owners, count, owners), (0,))
    return listing, [
        (linking, _routine("link_by_owner", owners, WARP)),
        (writing, _routine(f"deliver_{store.fold or 'last'}", 1, 1)),
    ]


def _routine(name: str, step: int, team: int) -> Schedule:
    return Schedule.around_routine((0,), (0,), 0, ((0, step),), team)._replace(routine=name)
