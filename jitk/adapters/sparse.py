"""Holds the entry for `scipy.sparse`. A CSR or a CSC matrix comes apart into its three arrays and its shape.

Its products with dense arrays are the loops of `jitk/lib/sparse.py`. The transpose of either format is the other one on
the same arrays, so `x @ A` is `(A.T @ x.T).T`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from ..capture.invocation import Invocation
from ..codegen.graph.dtypes import DType
from ..codegen.graph.sizes import is_checked_equal, smaller
from ..codegen.graph.strided import Shape
from ..errors import Untraceable
from ..lib import sparse as loops
from ..numpy_api.creation import empty
from ..numpy_api.operands import is_array
from ..trace.compound import Assembly, Compound, Structure, structure_of
from ..trace.memory import is_supported
from ..trace.number import as_size, is_scalar
from ..trace.stages import Found
from ..trace.trace import Trace
from .loops import run_in_parts

_TRANSPOSED: dict[type, type] = {sparse.csr_matrix: sparse.csc_matrix, sparse.csr_array: sparse.csc_array}
_BY_ROWS = tuple(_TRANSPOSED)
_TRANSPOSED |= {by_columns: by_rows for by_rows, by_columns in _TRANSPOSED.items()}
_ARRAYS = ("data", "indices", "indptr")
# Threads add into copies of a CSC product, each of which must serve this many entries for each of its rows.
_COPIES, _ENTRIES_PER_ROW = (8, 4, 2), 2
_WORK_OF_PART = 8192  # multiplications


class Matrix(Structure):
    def __init__(
        self, trace: Trace, kind: type, shape: tuple[Any, Any], arrays: tuple[Any, ...], given: Found | None = None
    ) -> None:
        super().__init__(trace, kind, given)
        self.shape, self.arrays = shape, arrays
        self.entries: int = arrays[0].layout.size
        self.original: Matrix | None = None  # if it is the transpose of one

    def assemble(self) -> Assembly:
        if self.original:
            return Assembly(operator.methodcaller("transpose"), self.original.whole())
        return Assembly(self.kind, self.arrays, self.shape)

    def transposed(self) -> Matrix:
        made = Matrix(self.trace, _TRANSPOSED[self.kind], self.shape[::-1], self.arrays)
        made.original = self
        return made

    def with_values(self, values: Any) -> Matrix:
        _, indices, starts = self.arrays
        return Matrix(self.trace, self.kind, self.shape, (values, indices.copy(), starts.copy()))

    def times(self, dense: Any) -> Any:
        """Gives the product with a vector or a matrix on its right."""
        rows, columns = map(as_size, self.shape)
        if not (dense.ndim in (1, 2) and dense.size and is_checked_equal(dense.layout.shape[0], columns)):
            raise Untraceable("SciPy is to say whether the shapes fit")
        dtype = np.result_type(self.arrays[0].dtype, dense.dtype)
        if dtype.char in "?e" or dense.dtype.char == "e":
            raise Untraceable(f"jitk does not compile it for {dtype}")
        x = dense.astype(dtype, order="C", copy=False)
        shape, work = (rows, *x.layout.shape[1:]), self.entries * prod(x.layout.shape[1:])
        if self.kind in _BY_ROWS:
            return self.filled(loops.gather, work // _WORK_OF_PART + 1, dtype, shape, x)
        # The parts go by sizes alone, so the bits do not depend on the number of threads.
        fitting = (parts for parts in _COPIES if self.entries >= _ENTRIES_PER_ROW * parts * rows)
        parts = next(fitting, 1) if work >= 2 * _WORK_OF_PART else 1
        copies = self.filled(loops.scatter, parts, dtype, (parts, *shape), x)
        with self.trace.runner.marker.named(None):
            return np.add.reduce(copies, 0, dtype)

    def diagonal(self) -> Any:
        length, parts = smaller(*map(as_size, self.shape)), self.entries // _WORK_OF_PART + 1
        return self.filled(loops.diagonal, parts, self.arrays[0].dtype, (length,))

    def filled(self, function: Callable[..., None], parts: int, dtype: DType, shape: Shape, *args: Any) -> Any:
        """Gives a new array that this function of `jitk.lib.sparse` fills."""
        with self.trace.within_rule():
            out = empty(self.trace, shape, dtype)
        run_in_parts(self.trace, function, parts, parts, *self.arrays, *args, out)
        return out


def accepts(value: Any) -> bool:
    if type(value) not in _TRANSPOSED or len(value.shape) != 2 or 0 in value.shape:
        return False
    values, indices, starts = arrays = [getattr(value, name) for name in _ARRAYS]
    if not all(type(x) in (np.ndarray, np.memmap) and x.ndim == 1 and is_supported(x.dtype) for x in arrays):
        return False
    lines = value.shape[type(value) not in _BY_ROWS]
    is_whole = len(starts) == lines + 1 and len(values) == len(indices)
    return is_whole and indices.dtype.kind == starts.dtype.kind == "i" and values.dtype.isnative


def taken_apart(trace: Trace, given: Found, name: str) -> Matrix:
    script, (matrix, source) = trace.script, given
    entered = {x: trace.capture.enter(getattr(matrix, x), script.attribute(source, x), f"{name}_{x}") for x in _ARRAYS}
    values, indices, starts = entered.values()
    shape = trace.capture.enter(matrix.shape, script.attribute(source, "shape"), f"{name}_shape")
    # The loops rely on these lengths. Comparing them leaves guards.
    lines, others = map(as_size, shape if type(matrix) in _BY_ROWS else shape[::-1])
    is_whole = starts.layout.size == lines + 1 and values.layout.size == indices.layout.size and min(lines, others) > 0
    assert is_whole
    return Matrix(trace, type(matrix), shape, (values, indices, starts), given)


def claims(function: Any) -> bool:
    return False


def _matrix(value: Any) -> Matrix | None:
    return found if type(value) is Compound and type(found := structure_of(value)) is Matrix else None


def _is_dense(value: Any) -> bool:
    return is_array(value) and value.__class__ is np.ndarray and bool(value.ndim) and not value.dtype.names


def _is_number(value: Any) -> bool:
    return is_scalar(value) or (is_array(value) and value.is_scalar)


def _product(left: Any, right: Any) -> Any:
    if (matrix := _matrix(left)) and _is_dense(right):
        return matrix.times(right)
    if (matrix := _matrix(right)) and _is_dense(left):
        return matrix.transposed().times(left.T).T
    return NotImplemented


def _star(left: Any, right: Any) -> Any:
    """Traces `*`, which scales by a number. For the `_matrix` classes, it is the product with a dense array."""
    matrix, other = (_matrix(left), right) if _matrix(left) else (_matrix(right), left)
    if matrix and _is_number(other):
        return _scaled(matrix, matrix.arrays[0] * other)
    return _product(left, right) if matrix and issubclass(matrix.kind, sparse.spmatrix) else NotImplemented


def _scaled(matrix: Matrix, values: Any) -> Any:
    return Compound(matrix.with_values(values)) if values.dtype.char in "fdFD" else NotImplemented


def _attribute(matrix: Matrix, name: str) -> Any:
    if name in _ARRAYS:  # SciPy may give a matrix that it makes narrower indices, or shorter arrays
        return matrix.arrays[_ARRAYS.index(name)] if matrix.given else NotImplemented
    if name == "T":
        return Compound(matrix.transposed())
    if name == "nnz" and matrix.given:
        return matrix.trace.capture.enter_fixed(int)(matrix.arrays[2][-1])
    facts = {"shape": matrix.shape, "dtype": matrix.arrays[0].dtype, "ndim": 2}
    return (facts | {"format": "csr" if matrix.kind in _BY_ROWS else "csc"}).get(name, NotImplemented)


def _method(compound: Compound, name: str) -> Any:
    """Traces a call of a method without arguments."""
    matrix = structure_of(compound)
    if name == "transpose":
        return _attribute(matrix, "T")
    if name == "diagonal" and matrix.arrays[0].dtype.kind != "b":
        return matrix.diagonal()
    return compound if name == f"to{_attribute(matrix, 'format')}" else NotImplemented


_OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {operator.matmul: _product, operator.mul: _star}


def _traced(function: Any, *args: Any) -> Any:
    if len(args) == 2 and function in _OPERATORS:
        return _OPERATORS[function](*args)
    if not (matrix := _matrix(args[0])):
        return NotImplemented
    if function is getattr:
        return _attribute(matrix, args[1])
    if function is operator.neg and matrix.arrays[0].dtype.kind != "b":
        return _scaled(matrix, -matrix.arrays[0])
    if getattr(matrix.kind, name := function.__name__, None) is not function:
        return NotImplemented
    if name == "dot" and len(args) == 2:
        return _product(*args)
    return NotImplemented if args[1:] else _method(args[0], name)


def traced(trace: Trace, call: Invocation) -> Any:
    try:
        return NotImplemented if call.kwargs else _traced(call.function, *call.args)
    except Untraceable:
        return NotImplemented
