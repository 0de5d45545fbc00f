"""Traces operators, their methods such as `sub`, and ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...capture.quiet import without_warnings
from ...errors import Untraceable
from ...numpy_api.operands import is_array
from ...replay.printer import ARITHMETIC, COMPARISONS
from ...trace.array import Weak
from ...trace.compound import Compound
from ...trace.number import plain
from ...trace.trace import Trace
from ..objects import require, structure_if
from .alignment import COLUMNS, axis_number, combined, is_number, numeric, rule
from .tables import Table

OPERATORS = {name: getattr(operator, f"__{name}__") for name in ARITHMETIC if "shift" not in name}
_COMPARISONS = {name: getattr(operator, name) for name in COMPARISONS}
_UNARY = (operator.neg, operator.pos, operator.abs, operator.invert)
_LOGICAL = (operator.and_, operator.or_, operator.xor)
# pandas turns these ufuncs into its operators.
_OPERATOR_OF: dict[np.ufunc, Any] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv},
    **{np.floor_divide: operator.floordiv, np.remainder: operator.mod, np.power: operator.pow},
    **{np.bitwise_and: operator.and_, np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor},
    **{np.equal: operator.eq, np.not_equal: operator.ne, np.less: operator.lt, np.less_equal: operator.le},
    **{np.greater: operator.gt, np.greater_equal: operator.ge},
    **{np.negative: operator.neg, np.positive: operator.pos, np.absolute: operator.abs},
}


def _dtype_of(function: Any, operands: tuple[Any, ...], wrap: Callable[[Any], Any]) -> Any:
    """Gives the dtype of the function's result on miniatures of the operands, in which `wrap` is given each array."""

    def miniature(operand: Any) -> Any:
        if not is_array(operand):
            return plain(operand)
        return operand.__class__(1) if operand.is_scalar else wrap(np.ones(1, operand.dtype))

    try:
        with np.errstate(all="ignore"):
            return without_warnings(function, *map(miniature, operands)).dtype
    except Exception:
        raise Untraceable("pandas raises an exception or gives a warning") from None


def _as_python_number(operand: Any) -> Any:
    if not issubclass(operand.__class__, np.integer | np.floating):
        return operand
    kind = int if issubclass(operand.__class__, np.integer) else float
    if is_array(operand):
        return Weak.of(operand.astype(kind))
    return operand.tracer.numbers.derive(kind, operand) if operand is not plain(operand) else kind(operand)


def _operated(trace: Trace, function: Any, *operands: Any) -> Any:
    """Applies an operator to arrays as pandas does, which gives no warnings."""
    if function in _LOGICAL:
        require(all(x.dtype.kind == "b" if is_array(x) else isinstance(x, bool | np.bool_) for x in operands))
    dtype = _dtype_of(function, operands, pd.Series)
    if function in (operator.floordiv, operator.mod) and not (function is operator.mod and dtype.kind == "f"):
        divisor = operands[1]  # where it is zero, pandas has results and dtypes of its own
        require(not is_array(divisor) and divisor != 0)
    if dtype != _dtype_of(function, operands, np.asarray):  # pandas may take NumPy's scalars for Python's
        operands = tuple(map(_as_python_number, operands))
        require(dtype == _dtype_of(function, operands, np.asarray))
    with np.errstate(all="ignore"):
        return trace.call(function, operands, {})


def operated(function: Any, trace: Trace, *operands: Any, axis: int = COLUMNS) -> Compound:
    return combined(trace, partial(_operated, trace, function), *operands, axis=axis, keeps_name=False)


def _method(function: Any, is_reflected: bool, trace: Trace, table: Any, other: Any, *, axis: Any = None) -> Any:
    own, given = numeric(table), structure_if(Table, other)
    require(own.header or not (given and given.header))
    along = COLUMNS if axis is None else axis_number(own, axis)
    return operated(function, trace, *((other, table) if is_reflected else (table, other)), axis=along)


@rule(np.ufunc)
def _by_ufunc(trace: Trace, ufunc: np.ufunc, *operands: Any) -> Compound:
    if ufunc in _OPERATOR_OF:
        return operated(_OPERATOR_OF[ufunc], trace, *operands)
    tables = [numeric(x) for x in operands if type(x) is Compound]
    if ufunc.nin > 1 and any(table.header for table in tables):  # pandas makes one matrix of each frame
        require(all(len({run.array.dtype for run in table.runs}) == 1 for table in tables))
        require(all(is_number(x) or type(x) is Compound for x in operands))

    def formula(*arrays: Any) -> Any:
        require(_dtype_of(ufunc, arrays, pd.Series).char != "e")
        return trace.call(ufunc, arrays, {})

    return combined(trace, formula, *operands, axis=None, keeps_name=False)


def _add_rules() -> None:
    for function in (*OPERATORS.values(), *_COMPARISONS.values(), *_UNARY):
        rule.add(function, partial(operated, function))
    for name, function in (OPERATORS | _COMPARISONS).items():
        rule(name)(partial(_method, function, False))
        rule(f"r{name}")(partial(_method, function, True))
    rule("abs")(partial(operated, operator.abs))


_add_rules()
