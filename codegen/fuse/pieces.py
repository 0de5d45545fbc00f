"""Makes a kernel load a number at once where it lies in pieces, as a field of a packed record does.

    before: u32(x[9 * i]) | u32(x[9 * i + 1]) << 8 | u32(x[9 * i + 2]) << 16 | u32(x[9 * i + 3]) << 24
    after:  unaligned(x[9 * i], x[9 * i + 3])

The first and the last piece stay as its arguments, so that the later passes see which bytes it reads.
"""

import numpy as np

from ..graph import ops
from ..graph.sizes import is_same
from .calls import KernelCall, Place
from .kernel import Value

_DEEPEST = 12  # operations between a number and one of its pieces


def load_whole(call: KernelCall) -> KernelCall:
    kernel = call.kernel
    wholes = {at: pieces for at in kernel.positions(ops.BITWISE_OR) if (pieces := _pieces_of(call, at))}
    if not wholes:
        return call
    values = list(kernel.values)
    for position, (first, *_, last) in wholes.items():
        values[position] = Value(ops.UNALIGNED, values[position].dtype, (first, last))
    kernel = kernel._replace(values=tuple(values)).keeping(kernel.positions(ops.STORE))
    return call._replace(kernel=kernel._replace(is_stencil=False))


def _pieces_of(call: KernelCall, root: int) -> list[int]:
    """Gives the positions of the loads that this value puts side by side, if they are so in memory and fill it."""
    values, whole = call.kernel.values, call.kernel.values[root].dtype
    found = _placed(call, root, _DEEPEST) if whole.kind == "u" else []
    if not found or len(found) * (first := values[min(found)[1]]).dtype.itemsize != whole.itemsize:
        return []
    start: Place = call.arguments[first.slot or 0]
    for count, (bits, position) in enumerate(sorted(found)):
        piece, gap = values[position], count * first.dtype.itemsize
        expected = Place(start.buffer, start.offset + gap), first.terms
        if bits != 8 * gap or not is_same((call.arguments[piece.slot or 0], piece.terms), expected):
            return []
    return [position for _, position in sorted(found)]


def _placed(call: KernelCall, position: int, depth: int) -> list[tuple[int, int]]:
    """Gives the loads of which a value is made, each after the bits by which it is shifted; none if it is not so."""
    values, value = call.kernel.values, call.kernel.values[position]
    if value.op is ops.LOAD:
        return [(0, position)] if value.dtype.kind == "u" and not value.args else []
    if not depth or value.dtype.kind not in "iu" or value.op not in (ops.CAST, ops.LEFT_SHIFT, ops.BITWISE_OR):
        return []
    found = _placed(call, value.args[0], depth - 1)
    if value.op is ops.BITWISE_OR:
        others = found and _placed(call, value.args[1], depth - 1)
        found = others and found + others
    elif value.op is ops.LEFT_SHIFT:
        shift = _constant(call, values[value.args[1]])
        found = [(bits + shift, load) for bits, load in found if shift >= 0]
    fits = all(
        bits + 8 * values[load].dtype.itemsize <= int(np.iinfo(value.dtype).max).bit_length() for bits, load in found
    )
    return found if fits else []


def _constant(call: KernelCall, value: Value) -> int:
    """Gives the value if it is a constant, and otherwise -1."""
    if value.op is not ops.CONST:
        return -1
    number = np.frombuffer(value.literal, value.dtype)[0] if value.slot is None else call.arguments[value.slot]
    return int(number) if isinstance(number, np.integer) else -1
