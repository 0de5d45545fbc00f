"""Keeps a large array of zeros out of memory for as long as little of it is written, as `np.zeros` does.

before: a kernel stores 0 in all of y; y[0] = 1
after:  the operating system drops the pages of y; y[0] = 1
"""

from collections.abc import Iterator

from ..graph import ops
from ..graph.dtypes import UINT8
from ..graph.sizes import heuristic
from ..graph.strided import Strided
from .calls import KernelCall, Place
from .kernel import Kernel, Value

# From this size on, the C library always gives NumPy pages that take no memory until they are written.
LAZY_BYTES = 32 << 20
_CLEARING = (Value(ops.STORE, UINT8, slot=0),)


def is_clearing(kernel: Kernel) -> bool:
    """Says whether the kernel is one of this pass's, which is a store of bytes with no value to store."""
    return kernel.values == _CLEARING


def clear_lazily(calls: list[KernelCall]) -> list[KernelCall]:
    """Takes each large fill of zeros that stays sparse out of its kernel, and has the system drop the pages."""
    made = []
    for number, call in enumerate(calls):
        kernel, stores = call.kernel, call.kernel.positions(ops.STORE)
        kept = list(stores)
        for position in stores:
            place = _place(call, kernel.values[position])
            size = _zeroed_bytes(kernel, position)
            # An input may be a mapped file, whose pages would come back as they were.
            is_ours = not place.buffer.home or place.buffer.home[0] == "result"
            if is_ours and call.check is None and _stays_sparse(size, _bytes_stored(calls, number + 1, place)):
                made.append(KernelCall(Kernel(_CLEARING, (size,), (0,)), (place,), call.origins))
                kept.remove(position)
        if kept:
            made.append(call if kept == stores else call._replace(kernel=kernel.keeping(kept)))
    return made


def _place(call: KernelCall, store: Value) -> Place:
    assert store.slot is not None
    place: Place = call.arguments[store.slot]
    return place


def _zeroed_bytes(kernel: Kernel, position: int) -> int:
    """Counts the bytes in a row that the store fills with zeros. It gives 0 for any other kind of store."""
    store = kernel.values[position]
    if store.fold or len(store.args) != 1 or not _is_zero(kernel, kernel.values[store.args[0]]):
        return 0
    view = Strided(tuple(kernel.extents[axis] for axis, _ in store.terms), tuple(step for _, step in store.terms))
    return view.size * store.dtype.itemsize if view.covers(view.size) else 0


def _is_zero(kernel: Kernel, value: Value) -> bool:
    if value.op is ops.CHOOSE:  # between the parts of a complex number
        return all(_is_zero(kernel, kernel.values[arg]) for arg in value.args)
    return value.op is ops.CONST and value.slot is None and not any(value.literal)


def _bytes_stored(calls: list[KernelCall], first: int, place: Place) -> Iterator[int]:
    for call in calls[first:]:
        for value, axes in zip(call.kernel.values, call.kernel.free_axes(), strict=True):
            if value.op is ops.STORE and _place(call, value).buffer is place.buffer:
                yield call.kernel.size(axes) * value.dtype.itemsize


@heuristic
def _stays_sparse(size: int, stored_later: Iterator[int]) -> bool:
    """Says whether a large fill stays mostly unwritten. If not, filling pages in use beats getting them anew."""
    return size >= LAZY_BYTES and 2 * sum(stored_later) < size
