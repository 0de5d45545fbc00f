"""Recognises a kernel that is a matrix product and its epilogue, and chooses the blocks for include/gemm.h."""

from collections.abc import Collection
from typing import NamedTuple

from ..fuse.kernel import Kernel
from ..graph import ops
from ..graph.dtypes import FLOAT32, DType
from ..graph.nodes import is_blocked_product
from ..graph.sizes import heuristic, larger, smaller
from ..machine import Machine
from .axes import levels, memory_order

# A sum is taken this many terms at a time. That bounds its rounding error, as it does in a BLAS.
_DEEPEST_BLOCK = 384
_PACKED_ROWS = 48
_WIDEST_BLOCK = 1024
# Blocks and pieces are multiples of the largest register tile, and of a cache line in depth.
TILE_ROWS, TILE_COLUMNS, _DEPTH_STEP = 6, 64, 16


class Product(NamedTuple):
    position: int  # of the sum
    left: int  # the positions of the two loads
    right: int
    reach: int | None  # of the load that says how many columns each row needs
    start: int | None  # of the load that an ordered sum starts from, unless that is 0
    row: int  # axes
    column: int
    inner: int
    tile_vectors: int  # the width of the register tile
    block_rows: int
    block_columns: int
    block_depth: int
    is_direct: bool  # there is no epilogue, so sums gather in the result itself

    def scratch_elements(self) -> int:
        packed = (_PACKED_ROWS + self.block_columns) * self.block_depth
        return larger(packed, 0 if self.is_direct else self.block_rows * self.sums_row())

    def sums_row(self) -> int:
        """Gives the stride of the sums: a little over a block's width, so that rows fall in different cache sets."""
        return self.block_columns + _DEPTH_STEP


def find_product(kernel: Kernel, machine: Machine, dtypes: Collection[DType]) -> Product | None:
    values, sums = kernel.values, kernel.positions(ops.REDUCE)
    if len(sums) != 1 or len(levels(kernel)) > 1 or kernel.in_order or kernel.ragged or kernel.positions(ops.SCAN):
        return None
    total = values[sums[0]]
    term = values[total.args[0]]
    if (total.fold, len(total.axes), term.op) != (ops.ADD, 1, ops.MULTIPLY) or total.axes[0] in kernel.axes:
        return None
    if any(values[arg].op is not ops.LOAD or values[arg].args for arg in term.args):
        return None
    stores = [values[position] for position in kernel.positions(ops.STORE)]
    if any(total.axes[0] in dict(store.terms) for store in stores) or kernel.unrolled & set(dict(total.terms)):
        return None
    own = {
        load: [axis for axis in memory_order(kernel) if values[load].stride(axis) and not values[other].stride(axis)]
        for load, other in (term.args, term.args[::-1])
    }
    longest = {load: max(axes, key=kernel.extents.__getitem__) for load, axes in own.items() if axes}
    if len(longest) < 2 or total.axes[0] in longest.values():
        return None
    # Columns are the axis along which the result lies in memory.
    result = next((store for store in reversed(stores) if not store.fold), stores[-1])  # and not a check's cell
    (left, row), (right, column) = sorted(longest.items(), key=lambda entry: -abs(result.stride(entry[1])))
    rows, columns, terms = (kernel.extents[axis] for axis in (row, column, *total.axes))
    if total.dtype not in dtypes or not is_blocked_product(FLOAT32, rows, terms, columns):
        return None
    given = next((arg for arg in total.args[1:] if values[arg].op is ops.LOAD and not values[arg].args), None)
    reach, start = (None, given) if total.is_ordered else (given if total.stride(column) == 1 else None, None)
    if total.is_ordered and given is None and values[total.args[1]].literal != bytes(total.dtype.itemsize):
        return None
    # A tile's rows of the left operand stay in L1. A packed block of the right one, and then the sums that await the
    # epilogue, stay in L2. Beside the tile's sums, the registers hold a row of the right operand and one left factor.
    size, vectors = total.dtype.itemsize, (machine.vector_registers - 1) // (TILE_ROWS + 1)
    deepest = min(machine.l1 // (2 * TILE_ROWS * size), _DEEPEST_BLOCK)
    if values[right].stride(column) == 1 and _waits_for_memory(rows, columns):
        deepest = -(-deepest // 4)
    depth = even_share(terms, deepest, _DEPTH_STEP)
    width = even_share(columns, smaller(machine.l2 * 3 // 8 // (depth * size) + 1, _WIDEST_BLOCK), TILE_COLUMNS)
    is_direct = len(stores) == 1 and stores[0].args == (sums[0],) and stores[0].stride(column) == 1
    height = rows if is_direct else even_share(rows, machine.l2 // (width * size) + 1, TILE_ROWS)
    axes, blocks = (row, column, total.axes[0]), (height, width, depth)
    return Product(sums[0], left, right, reach, start, *axes, vectors, *blocks, is_direct)


@heuristic
def _waits_for_memory(rows: int, columns: int) -> bool:
    """Says whether rows are so few that the right operand only streams past, best read in shallow, wide blocks."""
    return rows <= _PACKED_ROWS and columns >= _WIDEST_BLOCK


def even_share(total: int, most: int, step: int) -> int:
    """Gives the length of the fewest equal parts of about `most` or less, as a multiple of `step`."""
    steps = -(-total // step)
    parts = -(-steps // -(-most // step))
    return step * -(-steps // parts)
