"""Traces `einsum` as products of two operands at a time."""

from __future__ import annotations

import operator
from collections import Counter
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph.dtypes import FLOAT16, FLOAT32
from ..codegen.graph.nodes import is_blocked_product
from ..codegen.graph.sizes import rounded_up
from ..codegen.graph.strided import Strided, broadcast_shapes
from ..trace.array import Array
from ..trace.memory import component
from ..trace.number import pin_all
from ..trace.trace import Trace
from .operands import as_array, copy_of, deliver, is_array
from .order import miniature, order_of
from .registry import rule

_LETTERS = ascii_uppercase + ascii_lowercase
_FIRST_BROADCAST = 0x100  # axes under an ellipsis get labels from here on, counted from the last


class _Factor(NamedTuple):
    array: Any
    labels: str

    def arranged(self, labels: str) -> Any:
        """Gives a view with an axis for each label, of length 1 where it has none. A repeat gives a diagonal."""
        layout = self.array.layout
        axes = [[axis for axis, own in enumerate(self.labels) if own == label] for label in labels]
        shape = tuple(layout.shape[same[0]] if same else 1 for same in axes)
        return self.array.viewed(
            Strided(shape, tuple(sum(layout.strides[axis] for axis in same) for same in axes), layout.offset)
        )

    def summed_to(self, needed: str) -> _Factor:
        labels = "".join(label for label in self.labels if label in needed)
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in needed)
        return _Factor(np.sum(self.array, axes, self.array.dtype), labels) if axes else self


def _subscripts(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Gives the string form of a call, which may have been given as arrays and lists in turn."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def spelled(labels: Any) -> str:
        return "".join("..." if label is ... else _LETTERS[operator.index(label)] for label in labels)

    output = f"->{spelled(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spelled, operands[1::2])) + output, operands[: len(operands) - len(operands) % 2 : 2]


def _written_out(term: str, ndim: int) -> str:
    count = ndim - len(term.replace("...", ""))
    return term.replace("...", "".join(chr(_FIRST_BROADCAST + axis) for axis in reversed(range(count))))


@rule("einsum")
def _einsum(trace: Trace, *operands: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    subscripts, given = _subscripts(operands)
    arrays = [as_array(trace, operand) for operand in given]
    # NumPy checks the subscripts, and settles the dtype and the memory order.
    probe = np.einsum(subscripts, *map(miniature, arrays), optimize=pin_all(optimize), **options)
    inputs, arrow, output = subscripts.partition("->")
    if not arrow:
        output = "..." + "".join(
            sorted(label for label, count in Counter(inputs).items() if count == 1 and label.isalpha())
        )
    output = _written_out(output, np.ndim(probe))
    factors = [
        _Factor(array, _written_out(term, array.ndim)) for array, term in zip(arrays, inputs.split(","), strict=True)
    ]
    extents = _extents(factors)
    if len(factors) == 1 and set(factors[0].labels) <= set(output) and out is None and output and is_array(given[0]):
        return factors[0].arranged(output)
    dtype = probe.dtype if out is None or "dtype" in options else np.result_type(probe.dtype, out.dtype)
    result = _contract(
        [_prepared(factor, extents, FLOAT32 if dtype == FLOAT16 else dtype) for factor in factors], output, extents
    )
    return deliver(copy_of(result, dtype, order_of(probe), is_scalar=not output), out, options.get("casting", "safe"))


def _extents(factors: list[_Factor]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for array, labels in factors:
        if any(n != array.shape[labels.index(label)] for label, n in zip(labels, array.shape, strict=True)):
            raise ValueError("a diagonal's axes differ in length")
        extents |= {
            label: broadcast_shapes((extents.get(label, 1),), (n,))[0]
            for label, n in zip(labels, array.shape, strict=True)
        }
    return extents


def _prepared(factor: _Factor, extents: dict[str, int], dtype: Any) -> _Factor:
    """Gives the factor in the dtype of the sum, without repeated labels or axes that are only broadcast."""
    labels = "".join(
        {label: 0 for label, n in zip(factor.labels, factor.array.shape, strict=True) if n == extents[label]}
    )
    return _Factor(factor.arranged(labels).astype(dtype, copy=False), labels)


def _contract(factors: list[_Factor], output: str, extents: dict[str, int]) -> Array:
    path: Any = [tuple(range(len(factors)))]
    if len(factors) > 2:
        import opt_einsum

        equation = f"{','.join(factor.labels for factor in factors)}->{output}"
        rough = [tuple(map(rounded_up, factor.array.shape)) for factor in factors]  # so that nearby sizes agree
        path, _ = opt_einsum.contract_path(equation, *rough, shapes=True)
    for step in path:
        total, *others = (factors.pop(position) for position in sorted(step, reverse=True))
        while others:
            other = others.pop()
            needed = output + "".join(factor.labels for factor in factors + others)
            total = _product(
                other.summed_to(needed + total.labels), total.summed_to(needed + other.labels), needed, extents
            )
        factors.append(total)
    result: Array = factors[0].summed_to(output).arranged(output)
    return result


def _product(a: _Factor, b: _Factor, needed: str, extents: dict[str, int]) -> _Factor:
    rows, columns = (
        "".join(label for label in own.labels if label not in other.labels) for own, other in ((a, b), (b, a))
    )
    batch, inner = (
        "".join(x for x in a.labels if x in b.labels and (x in needed) == is_kept) for is_kept in (True, False)
    )
    m, k, n = (prod(extents[label] for label in labels) for labels in (rows, inner, columns))
    if not is_blocked_product(component(a.array.dtype), m, k, n):
        larger, smaller = sorted((a, b), key=lambda factor: -factor.array.size)
        labels = "".join(dict.fromkeys(larger.labels + smaller.labels))
        return _Factor(a.arranged(labels) * b.arranged(labels), labels).summed_to(needed)
    leading, labels = [extents[label] for label in batch], batch + rows + columns
    product = a.arranged(batch + rows + inner).reshape(*leading, m, k) @ b.arranged(batch + inner + columns).reshape(
        *leading, k, n
    )
    return _Factor(product.reshape([extents[label] for label in labels]), labels)
