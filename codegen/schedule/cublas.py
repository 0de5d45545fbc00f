"""Takes the matrix product out of a kernel, for cuBLASLt. What its epilogues cannot do becomes a kernel after it."""

from typing import Any

import numpy as np

from ..fuse.calls import Buffer, KernelCall, LibraryProduct, Place
from ..fuse.kernel import Kernel, Value, dense_terms
from ..graph import ops
from ..graph.dtypes import FLOAT32, FLOAT64
from ..machine import Machine
from .axes import collapse
from .gemm import Product, find_product
from .general import Scheduled

_SMOOTH = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.FMA, ops.TANH, ops.NEGATIVE)


def with_library_product(call: KernelCall, fastmath: bool) -> list[KernelCall]:
    kernel = collapse(call.kernel) if call.kernel.positions(ops.REDUCE) else call.kernel
    product = find_product(kernel, Machine(), (FLOAT32, FLOAT64))
    if not product or kernel.values[product.position].is_ordered:
        return [call]
    extra, before = Scheduled([], {}, len(call.arguments)), []
    for side in ("left", "right"):
        load, own = kernel.values[getattr(product, side)], product.row if side == "left" else product.column
        if not (_is_matrix(kernel, load, own, product.inner) or _is_matrix(kernel, load, product.inner, own)):
            packer, kernel = extra.packed(kernel, getattr(product, side), frozenset({product.inner}), last_but_one=own)
            before.append(packer)
    axes, total = [axis for axis, _ in kernel.values[product.position].terms], kernel.values[product.position]
    bias, activation, after = _epilogue(kernel, product, call.arguments, fastmath), "", []
    if bias is None:
        slot = extra.temporary(kernel.size(axes) * total.dtype.itemsize)
        terms = dense_terms(
            sorted(axes, key=lambda axis: (axis == product.column, axis == product.row)), kernel.extents
        )
        values, store = list(kernel.values), Value(ops.STORE, total.dtype, (product.position,), slot, terms)
        values[product.position] = Value(ops.LOAD, total.dtype, (), slot, terms)
        after.append(kernel._replace(values=tuple(values)).keeping(kernel.positions(ops.STORE)))
        kernel, operands = kernel._replace(values=(*kernel.values, store)), list[int]()
    else:
        operands, activation = bias
    accesses = [kernel.values[position] for position in (product.left, product.right, -1, *operands)]

    def along(axis: int) -> tuple[int, ...]:
        return kernel.extents[axis], *(access.stride(axis) for access in accesses[:3])

    rows, columns, inner = map(along, (product.row, product.column, product.inner))
    batches = tuple(sorted(map(along, set(axes) - {product.row, product.column})))
    slots = tuple(access.slot for access in accesses)
    library = LibraryProduct(total.dtype.name, rows, columns, inner, batches, activation, fastmath, slots)
    call = call._replace(arguments=(*call.arguments, *(Place(Buffer(size)) for size in extra.temporaries.values())))
    own_call = call._replace(kernel=kernel.keeping([len(kernel.values) - 1]), library=library)
    return [*(call._replace(kernel=k) for k in before), own_call, *(call._replace(kernel=k) for k in after)]


def _is_matrix(kernel: Kernel, access: Value, outer: int, contiguous: int) -> bool:
    is_forward = all(stride >= 0 for _, stride in access.terms)
    return is_forward and access.stride(contiguous) == 1 and access.stride(outer) >= kernel.extents[contiguous]


def _epilogue(
    kernel: Kernel, product: Product, arguments: tuple[Any, ...], fastmath: bool
) -> tuple[list[int], str] | None:
    """Gives the position of any bias, and the activation; None unless the library can do all that the kernel does."""
    values, store, total = kernel.values, kernel.values[-1], kernel.values[product.position]
    is_plain_store = len(kernel.positions(ops.STORE)) == 1 and dict(store.terms).keys() == dict(total.terms).keys()
    if not is_plain_store or not _is_matrix(kernel, store, product.row, product.column):
        return None
    if store.args == (product.position,):
        return [], ""
    if total.dtype != FLOAT32 or len(total.terms) > 2:
        return None
    (*bias,) = (p for p in kernel.positions(ops.LOAD) if p not in (product.left, product.right))
    start = product.position
    if bias:
        sums = [p for p, value in enumerate(values) if value.op is ops.ADD and {*value.args} == {start, *bias}]
        if not sums or len(bias) > 1 or values[bias[0]].terms != ((product.column, 1),) or values[bias[0]].args:
            return None
        (start,) = sums
    if store.args == (start,):
        return bias, ""
    # The library promises neither NumPy's NaN nor 4 ULP in its activations.
    activation = fastmath and _activation(kernel, start, arguments)
    return (bias, activation) if activation else None


def _activation(kernel: Kernel, start: int, arguments: tuple[Any, ...]) -> str | None:
    """Recognises a ReLU or a GELU by its values. Algebra may have rearranged a GELU, but it is analytic."""
    x = np.concatenate([np.linspace(-6, 6, 97), [-1e4, 1e4]])
    found: dict[int, Any] = {start: x}
    chain = [p for p in kernel.needed_by(kernel.values[-1].args, stop=found.__contains__) if p != start]
    operations = [kernel.values[position].op for position in chain if kernel.values[position].op is not ops.CONST]
    allowed = operations if operations == [ops.MAXIMUM] else _SMOOTH
    for position in chain:
        value = kernel.values[position]
        if value.op in allowed:
            found[position] = value.op.compute(value, *(found[arg] for arg in value.args))
        elif value.op is ops.CONST and (value.slot is None or isinstance(arguments[value.slot], np.generic)):
            found[position] = np.frombuffer(value.literal, value.dtype) if value.slot is None else arguments[value.slot]
        else:
            return None
    gelu = 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    if np.array_equal(found[chain[-1]], np.maximum(x, 0)):
        return "relu"
    return "gelu" if np.allclose(found[chain[-1]], gelu, 1e-6, 1e-6) else None
