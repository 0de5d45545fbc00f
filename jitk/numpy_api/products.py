"""Matrix products."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..codegen.graph.ops import FLOAT16, FLOAT32
from ..errors import Untraceable
from .operands import as_array, deliver, result_type
from .registry import rule

if TYPE_CHECKING:
    from ..trace.session import Trace

# Beyond this many multiplications, a float product of two matrices is left to NumPy's BLAS.
_LARGEST_FUSED = 1 << 18


@rule("matmul linalg.matmul", operator.matmul)
def _matmul(trace: Trace, x1: Any, x2: Any, out: Any = None) -> Any:
    a, b = as_array(trace, x1), as_array(trace, x2)
    left: Any = a if a.ndim > 1 else a[None]
    right: Any = b if b.ndim > 1 else b[:, None]
    (rows, inner), (other_inner, columns), dtype = left.shape[-2:], right.shape[-2:], result_type(a, b)
    if inner != other_inner:
        raise ValueError("the shapes do not fit")
    if not trace.is_strict and dtype.kind in "fc" and min(rows, columns) > 4 and rows * inner * columns > _LARGEST_FUSED:
        raise Untraceable("its BLAS is faster at a large product")
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    terms = np.multiply(left[..., None, :], right.mT[..., None, :, :], dtype=wide, order="C")
    product = np.sum(terms, -1, wide).astype(dtype, copy=False)
    product = product[(..., slice(None) if a.ndim > 1 else 0, slice(None) if b.ndim > 1 else 0)]
    return deliver(product if product.ndim else product[()], out, "same_kind")


@rule(operator.imatmul)
def _matmul_in_place(trace: Trace, a: Any, b: Any) -> Any:
    return _matmul(trace, a, b, a)


@rule("dot .dot")
def _dot(trace: Trace, a: Any, b: Any, out: Any = None) -> Any:
    left, right = as_array(trace, a), as_array(trace, b)
    if not left.ndim or not right.ndim:
        return deliver(left * right, out, "no")
    return deliver(left @ right if right.ndim <= 2 else np.tensordot(left, right, (-1, -2)), out, "no")


@rule("inner")
def _inner(trace: Trace, a: Any, b: Any) -> Any:
    left, right = as_array(trace, a), as_array(trace, b)
    product = np.tensordot(left, right, (-1, -1)) if left.ndim and right.ndim else left * right
    return product if product.ndim else product[()]


@rule("vdot")
def _vdot(trace: Trace, a: Any, b: Any) -> Any:
    return np.ravel(as_array(trace, a)).conj() @ np.ravel(as_array(trace, b))


@rule("vecdot linalg.vecdot")
def _vecdot(trace: Trace, x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    a, b = (np.moveaxis(as_array(trace, x), axis, -1) for x in (x1, x2))
    return (a.conj()[..., None, :] @ b[..., None])[..., 0, 0][()]


@rule("trace .trace")
def _trace(trace: Trace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype, out)
