"""Holds the rules for matrix products."""

import operator
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import FLOAT16, FLOAT32
from ..codegen.graph.nodes import is_blocked_product
from ..codegen.graph.sizes import hint, is_checked_equal
from ..codegen.graph.strided import broadcast_shapes
from ..trace.array import Array
from ..trace.memory import component
from ..trace.region import Region
from ..trace.trace import Trace
from ..trace.values import Complex, new_array, parts
from .operands import as_array, as_integer, copy_of, deliver, result_type, value_of
from .order import miniature, order_of
from .packing import plain_region
from .registry import rule

_MOST_IN_REGISTERS = 16  # elements


@rule("matmul linalg.matmul", operator.matmul)
def _matmul(trace: Trace, x1: Any, x2: Any, /, out: Any = None) -> Any:
    a, b = as_array(trace, x1), as_array(trace, x2)
    left: Any = a if a.ndim > 1 else a[None]
    right: Any = b if b.ndim > 1 else b[:, None]
    (rows, inner), (other_inner, columns), dtype = left.shape[-2:], right.shape[-2:], result_type(a, b)
    if not is_checked_equal(inner, other_inner) or not (a.ndim and b.ndim):
        raise ValueError("the shapes do not fit")
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    if region := plain_region(trace):
        _store_if_repeated(region, left, columns)
        _store_if_repeated(region, right, rows)
    if is_blocked_product(component(wide), rows, inner, columns):
        product = _blocked(trace, left.astype(wide, copy=False), right.astype(wide, copy=False))
    else:
        product = np.sum(np.multiply(left[..., None, :], right.mT[..., None, :, :], dtype=wide, order="C"), -1, wide)
    product = product[(..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0)]
    order = order_of(miniature(a) @ miniature(b)) if max(a.ndim, b.ndim) > 3 else None
    return deliver(copy_of(product, dtype, order, is_scalar=not product.ndim), out, "same_kind")


def _store_if_repeated(region: Region, factor: Array, uses: int) -> None:
    """Stores a pending factor, whose formula a loop would otherwise work out again for each use of an element."""
    if hint(uses) > 1 and hint(factor.layout.size) > _MOST_IN_REGISTERS and region.is_pending(factor.storage):
        region.memory_of(factor.storage)


def _blocked(trace: Trace, left: Any, right: Any) -> Any:
    if left.dtype.kind == "c":
        # One real product, whose right operand is read as it lies in memory.
        (rows, inner), columns = left.shape[-2:], right.shape[-1]
        a = np.stack([left.real, left.imag], -2).reshape(*left.shape[:-2], 2 * rows, inner)
        b = np.stack([right.real, right.imag], -1).reshape(*right.shape[:-1], 2 * columns)
        four = _blocked(trace, a, b)
        real, imag = four[..., ::2, ::2] - four[..., 1::2, 1::2], four[..., ::2, 1::2] + four[..., 1::2, ::2]
        value = Complex(*(parts(value_of(trace, part, part.dtype, part.shape))[0] for part in (real, imag)))
        return new_array(trace, value, left.dtype, real.shape)
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    factors = (parts(value_of(trace, x, x.dtype, batch + x.shape[-2:]))[0] for x in (left, right))
    product = trace.graph.gemm(*factors)
    trace.runner.marker.mark("matmul", "product", product.operands, [product])
    return new_array(trace, product, left.dtype, (*batch, left.shape[-2], right.shape[-1]))


@rule(operator.imatmul)
def _matmul_in_place(trace: Trace, a: Any, b: Any) -> Any:
    return _matmul(trace, a, b, a)


def _scaled(function: Any, left: Array, right: Array) -> Any:
    """Gives a product of which one factor is 0-d. Its memory order depends on whether NumPy hands it to the BLAS."""
    product = left * right
    return copy_of(product, order=order_of(function(miniature(left), miniature(right))), is_scalar=not product.ndim)


@rule("dot .dot", is_rehearsed=True)
def _dot(trace: Trace, a: Any, b: Any, out: Any = None) -> Any:
    left, right = as_array(trace, a), as_array(trace, b)
    if not left.ndim or not right.ndim:
        return deliver(_scaled(np.dot, left, right), out, "no")
    return deliver(left @ right if right.ndim <= 2 else np.tensordot(left, right, (-1, -2)), out, "no")


@rule("inner")
def _inner(trace: Trace, a: Any, b: Any, /) -> Any:
    left, right = as_array(trace, a), as_array(trace, b)
    product = np.tensordot(left, right, (-1, -1)) if left.ndim and right.ndim else _scaled(np.inner, left, right)
    return product if product.ndim else product[()]


@rule("vdot")
def _vdot(trace: Trace, a: Any, b: Any, /) -> Any:
    return np.ravel(as_array(trace, a)).conj() @ np.ravel(as_array(trace, b))


@rule("vecdot linalg.vecdot")
def _vecdot(trace: Trace, x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    given: list[Any] = [as_array(trace, x1), as_array(trace, x2)]
    a, b = (np.moveaxis(x, as_integer(axis), -1) for x in given)
    return (a.conj()[..., None, :] @ b[..., None])[..., 0, 0][()]


@rule("trace .trace", is_rehearsed=True)
def _trace(
    trace: Trace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)
