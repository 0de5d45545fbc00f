"""Marks a call of a ufunc, so that its floating-point conditions can be reported."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..codegen.graph.dtypes import BOOL, DType
from ..codegen.graph.nodes import Node
from ..conditions.kinds import OVERFLOW, WRAPPING, Tests, can_meet_conditions
from ..trace.array import Array, Weak
from ..trace.number import is_scalar
from ..trace.trace import Trace
from ..trace.values import Value, convert, parts
from .operands import is_array, promotion_key, result_type


def marked(
    trace: Trace,
    ufunc: np.ufunc,
    operands: Sequence[Any],
    values: list[Value],
    dtypes: Sequence[DType],
    fetch: Callable[[Any, DType], Value],
    mask: Array | None,
    outs: Sequence[Any],
    is_operator: bool,
) -> list[Value]:
    """Gives the ufunc's values. `fetch` gives the nodes of an operand, in the shape and the order of those values."""
    marker, name = trace.runner.marker, ufunc.__name__
    if vars(np).get(name) is not ufunc:
        marker.require_silent_scipy()
        return values
    is_numpys = [not isinstance(promotion_key(operand), type) for operand in operands]
    if not marker.is_on or (is_operator and not any(is_numpys)):
        return values
    is_on_scalars = is_operator and _is_scalar_arithmetic(operands)
    wraps = is_on_scalars and dtypes[0].kind in "iu" and name in WRAPPING
    if not (wraps or can_meet_conditions(name, dtypes[0])):
        return values
    graph = trace.graph
    with marker.named(None):
        given = [
            node for operand, dtype in zip(operands, dtypes, strict=False) for node in parts(fetch(operand, dtype))
        ]
    masks = [parts(fetch(own, BOOL))[0] for own in (mask, marker.mask) if own is not None]
    where = graph.apply("bitwise_and", *masks) if len(masks) == 2 else next(iter(masks), None)
    # NumPy charges the cast into `out` to the ufunc.
    stored = convert(graph, values[0], outs[0].dtype) if outs and outs[0].dtype.kind == dtypes[-1].kind else values[0]
    text = f"scalar {name}" if is_on_scalars else name
    results = [node for value in (stored, *values[1:]) for node in parts(value)]
    mark = marker.mark(text, name, given, results, where, dtypes[0].kind == "c", OVERFLOW * wraps)
    if not (mark and wraps) or trace.region:
        return values
    return [_raising_a_flag(Tests(graph, mark), results[0])]


def _is_scalar_arithmetic(operands: Sequence[Any]) -> bool:
    """Says whether NumPy uses its code for scalars. It does unless it must promote them to a type that neither has."""
    if not all(is_scalar(operand) or (is_array(operand) and operand.is_scalar) for operand in operands):
        return False
    if operands[0].__class__ is np.bool_:  # which has none, and does not give way to the other operand
        return False
    dtype = result_type(*operands)
    return any(
        not issubclass(type(x), Weak) and getattr(x, "dtype", None) is not None and x.dtype == dtype for x in operands
    )


def _raising_a_flag(tests: Tests, result: Node) -> Node:
    """Makes an integer overflow raise a flag, which it does not by itself, by adding `0 // 0`, which is 0."""
    graph = tests.graph
    zero, one = graph.const(0, result.dtype), graph.const(1, result.dtype)
    divisor = graph.apply("where", tests.of(OVERFLOW), zero, one)
    return graph.apply("add", result, graph.apply("floor_divide", zero, divisor))
