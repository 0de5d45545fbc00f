"""Gives nodes operators, so that a decomposition reads as its formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT16, FLOAT32, UINT8, DType
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.primitive import Primitive, primitive

_ON_BOOLEANS = {
    ops.ADD: ops.BITWISE_OR,
    ops.MAXIMUM: ops.BITWISE_OR,
    ops.MULTIPLY: ops.BITWISE_AND,
    ops.MINIMUM: ops.BITWISE_AND,
}


def boolean_op(op: Primitive, dtype: DType) -> Primitive:
    return _ON_BOOLEANS.get(op, op) if dtype == BOOL else op


def primitive_of(ufunc: np.ufunc, dtype: DType) -> Primitive | None:
    op = ops.ELEMENTWISE.get(ufunc.__name__) if vars(np).get(ufunc.__name__) is ufunc else None
    return op and boolean_op(op, dtype)


def _operator(op: str, is_reflected: bool = False) -> Callable[[Term, Any], Term]:
    def apply(self: Term, other: Any) -> Term:
        return self.like(other).apply(op, self) if is_reflected else self.apply(op, other)

    return apply


class Term:
    __slots__ = ("graph", "node")

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph = graph
        self.node = node

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    def like(self, value: Any) -> Term:
        return value if isinstance(value, Term) else Term(self.graph, self.graph.const(value, self.dtype))

    def to(self, dtype: Any) -> Term:
        return Term(self.graph, self.graph.cast(self.node, np.dtype(dtype)))

    def bits_as(self, kind: str) -> Term:
        return Term(self.graph, self.graph.apply("bitcast", self.node, dtype=np.dtype(f"{kind}{self.dtype.itemsize}")))

    def apply(self, op: Primitive | str, *others: Any) -> Term:
        op, operands = primitive(op), [self, *map(self.like, others)]
        if self.dtype == FLOAT16 or (self.dtype == BOOL and op.compares):
            wide = [operand.to(FLOAT32 if self.dtype == FLOAT16 else UINT8) for operand in operands]
            result = wide[0].apply(op, *wide[1:])
            return result if op.compares else result.to(FLOAT16)
        return Term(self.graph, self.graph.apply(boolean_op(op, self.dtype), *[operand.node for operand in operands]))

    def pick(self, chosen: Any, other: Any) -> Term:
        """Gives `chosen` where this mask is true, and `other` elsewhere. One of the two may be a plain number."""
        model = chosen if isinstance(chosen, Term) else other
        return Term(self.graph, self.graph.apply("where", self.node, model.like(chosen).node, model.like(other).node))

    def is_nan(self) -> Term:
        return self.differs(self) if self.dtype.kind == "f" else self.always(False)

    def is_inf(self) -> Term:
        return abs(self).equals(np.inf) if self.dtype.kind == "f" else self.always(False)

    def is_finite(self) -> Term:
        return abs(self) < np.inf if self.dtype.kind == "f" else self.always(True)

    def always(self, truth: bool) -> Term:
        return Term(self.graph, self.graph.const(truth, BOOL))

    def __getattr__(self, op: str) -> Callable[..., Term]:
        return lambda *others: self.apply(op, *others)

    def __neg__(self) -> Term:
        return self.apply("negative")

    def __invert__(self) -> Term:
        return self.apply("invert")

    def __abs__(self) -> Term:
        return self if self.dtype == BOOL else self.apply("absolute")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __and__, __or__, __xor__ = _operator("bitwise_and"), _operator("bitwise_or"), _operator("bitwise_xor")
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    equals, differs = _operator("equal"), _operator("not_equal")
