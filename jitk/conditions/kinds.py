"""Says which floating-point conditions one of NumPy's operations can meet, and how to tell from its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL, FLOAT16, FLOAT32, INT64, UINT64, DType
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.primitive import primitive
from ..codegen.graph.strided import Strided

# The first four are NumPy's numbers. A doubt is a case in which only running NumPy would show what it reports.
DIVIDE, OVERFLOW, UNDERFLOW, INVALID, DOUBT = 1, 2, 4, 8, 16
FLAGGED = DIVIDE | OVERFLOW | INVALID  # what the CPU's flags are read for, and what NumPy warns of by default
EVERY_KIND = FLAGGED | UNDERFLOW | DOUBT


def _table(rows: dict[str, int]) -> dict[str, int]:
    return {name: kinds for names, kinds in rows.items() for name in names.split()}


_SUMS = ("fold", "product", "transform")  # whose terms NumPy may add in another order
_OF_FLOATS = _table(
    {
        "add subtract": OVERFLOW | INVALID,
        "multiply cast": OVERFLOW | UNDERFLOW | INVALID,
        "square": OVERFLOW | UNDERFLOW,
        "divide": FLAGGED | UNDERFLOW,
        "reciprocal": DIVIDE | OVERFLOW | UNDERFLOW,
        "sqrt": INVALID,
        "log log2 log10": DIVIDE | INVALID,
        "log1p arctanh": DIVIDE | INVALID | DOUBT,
        "floor_divide divmod power float_power": EVERY_KIND,
        "remainder fmod sin cos tan arcsin arccos arccosh": INVALID | DOUBT,
        "exp": OVERFLOW | UNDERFLOW,
        "exp2 expm1 sinh cosh hypot ldexp rad2deg degrees": OVERFLOW | UNDERFLOW | DOUBT,
        "tanh arctan arcsinh": DOUBT,
        "arctan2 deg2rad radians logaddexp logaddexp2 nextafter spacing": UNDERFLOW | DOUBT,
        "scatter": OVERFLOW | INVALID,
        "fold product transform": OVERFLOW | UNDERFLOW | INVALID | DOUBT,
    }
)
_OF_INTEGERS = _table({"floor_divide divmod": DIVIDE | OVERFLOW, "remainder fmod": DIVIDE, "reciprocal": DOUBT})
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")  # invalid on a complex NaN, and quiet on a real one
WRAPPING = ("add", "subtract", "multiply", "negative", "absolute")  # these overflow on integer scalars, not on arrays
# An infinite result is a division by zero where this operand is zero. Logarithms have no other infinite results.
_POLES = {"divide": 1, "floor_divide": 1, "divmod": 1, "reciprocal": 0, "power": 0, "float_power": 0}
_LOGARITHMS = ("log", "log2", "log10", "log1p", "arctanh")


def can_meet_conditions(formula: str, dtype: DType) -> bool:
    if formula in _ORDERINGS:
        return dtype.kind == "c"
    return formula in (_OF_FLOATS if dtype.kind in "fc" else _OF_INTEGERS)


def possible_kinds(formula: str, operands: tuple[Node, ...], results: tuple[Node, ...], is_complex: bool) -> int:
    if operands[0].dtype.kind != "f":
        divisor = operands[-1].value
        return _OF_INTEGERS.get(formula, 0) if divisor is None or divisor in (0, -1) else 0
    kinds = _OF_FLOATS.get(formula, 0)
    if formula == "cast":
        return INVALID | DOUBT if results[0].dtype.kind != "f" else OVERFLOW | UNDERFLOW
    if is_complex and formula in _ORDERINGS:
        return DOUBT
    if is_complex:
        return kinds and kinds | DOUBT
    if formula == "multiply" and operands[0] is operands[1]:
        return kinds & ~INVALID
    return kinds & _left_by_a_constant(formula, operands)


def _left_by_a_constant(formula: str, operands: tuple[Node, ...]) -> int:
    """Gives the kinds that remain where one operand is an ordinary number, as in `x + 1` or `x / 3`."""
    factor = next((x for x in operands[formula in _POLES :] if x.op is ops.CONST and np.isfinite(x.value)), None)
    if factor is None:
        return EVERY_KIND
    size = abs(float(factor.value))
    if formula in ("add", "subtract"):
        return OVERFLOW if size >= 2.0**100 else 0
    if formula in ("multiply", "divide") and size:
        return OVERFLOW if (size >= 1) == (formula == "multiply") else UNDERFLOW
    if formula == "power" and size.is_integer():
        return EVERY_KIND & ~INVALID if factor.value < 0 else OVERFLOW | UNDERFLOW
    return EVERY_KIND


class Tests:
    """Adds the nodes that say, for each element of an operation's result, whether NumPy meets a condition there."""

    def __init__(self, graph: Graph, mark: Mark) -> None:
        self.graph, self.mark = graph, mark
        # The integer among the operands of `ldexp` shows no condition.
        operands = [node for node in mark.operands if node.dtype.kind == mark.operands[0].dtype.kind]
        self.operands, self.results = (
            [graph.cast(node, FLOAT32) if node.dtype == FLOAT16 else node for node in nodes]
            for nodes in (operands, mark.results[:1] if mark.formula == "scatter" else mark.results)
        )

    def of(self, kind: int) -> Node:
        mark = self.mark
        if mark.operands[0].dtype.kind != "f":
            test = self._on_integers(kind)
        elif mark.formula in _ORDERINGS:
            test = self._in_operands(self._is_special)
        elif mark.results[0].dtype.kind != "f":
            test = self._out_of_range(kind)
        else:
            tests = {DIVIDE: self._divides, OVERFLOW: self._overflows, UNDERFLOW: self._underflows}
            test = (tests | {INVALID: self._is_invalid, DOUBT: self._is_doubtful})[kind]()
        return self._all(test, mark.mask) if mark.mask else test

    def suspicion(self, result: Node) -> Node:
        """Gives one cheap test that holds wherever this part of the result shows a condition, and seldom elsewhere."""
        mark = self.mark
        if result.dtype.kind == "f":
            return self._is_special(self.graph.cast(result, FLOAT32) if result.dtype == FLOAT16 else result)
        if mark.formula in ("add", "subtract", "multiply") and result.dtype == INT64:
            return self.graph.apply(ops.OVERFLOWS[primitive(mark.formula)], *mark.operands)
        return self._any(*map(self.of, each_kind(mark.kinds & FLAGGED)))

    def _op(self, op: str, *given: Any) -> Node:
        dtype = next(x.dtype for x in given if type(x) is Node)
        return self.graph.apply(op, *(x if type(x) is Node else self.graph.const(x, dtype) for x in given))

    def _all(self, *tests: Node) -> Node:
        return reduce(lambda a, b: self._op("bitwise_and", a, b), tests)

    def _any(self, *tests: Node) -> Node:
        return reduce(lambda a, b: self._op("bitwise_or", a, b), tests)

    def _not(self, test: Node) -> Node:
        return self._op("invert", test)

    def _is_nan(self, x: Node) -> Node:
        return self._op("not_equal", x, x)

    def _is_infinite(self, x: Node) -> Node:
        return self._op("equal", self._op("absolute", x), np.inf)

    def _is_special(self, x: Node) -> Node:
        return self._not(self._op("less", self._op("absolute", x), np.inf))

    def _is_zero(self, x: Node) -> Node:
        return self._op("equal", x, 0)

    def _in_operands(self, test: Callable[[Node], Node]) -> Node:
        """Says whether the test holds of any of the elements that one element of the result is computed from."""
        graph, result, found = self.graph, self.mark.results[0], list(map(test, self.operands))
        if self.mark.formula == "product":
            last = len(result.shape) - 1
            rows = graph.reduce(ops.BITWISE_OR, found[0], [last])
            columns = graph.reduce(ops.BITWISE_OR, found[1], [last - 1])
            shapes = (*rows.shape, 1), (*columns.shape[:-1], 1, columns.shape[-1])
            found = [
                graph.view(x, Strided.dense(shape).broadcast_to(result.shape))
                for x, shape in zip((rows, columns), shapes, strict=True)
            ]
        elif self.mark.formula == "fold" and result.op is ops.SCAN:
            found = [graph.cast(graph.scan(ops.MAXIMUM, graph.cast(found[0], FLOAT32), result.params[1]), BOOL)]
        elif self.mark.formula == "fold":
            found[0] = graph.reduce(ops.BITWISE_OR, found[0], result.params[1])
        elif self.mark.formula in ("scatter", "transform"):  # any value may go to any place
            found = [graph.reduce(ops.BITWISE_OR, x, range(len(x.shape))) if x.shape else x for x in found]
        return self._any(*found)

    def _turns_infinite(self) -> Node:
        # A sum that overflows in both directions ends as NaN.
        is_hit = self._is_special if self.mark.formula in (*_SUMS, "scatter") else self._is_infinite
        return self._all(self._any(*map(is_hit, self.results)), self._not(self._in_operands(self._is_special)))

    def _is_at_pole(self) -> Node:
        formula, width = self.mark.formula, 1 + self.mark.is_complex
        if formula not in _POLES:
            return self.graph.const(formula in _LOGARITHMS, BOOL)
        return self._all(*map(self._is_zero, self.operands[width * _POLES[formula] :][:width]))

    def _divides(self) -> Node:
        if self.mark.formula in ("log", "log2", "log10"):  # this needs no logarithm
            return self._all(*map(self._is_zero, self.operands))
        return self._all(self._turns_infinite(), self._is_at_pole())

    def _overflows(self) -> Node:
        return self._all(self._turns_infinite(), self._not(self._is_at_pole()))

    def _is_invalid(self) -> Node:
        mark = self.mark
        if mark.formula in ("sqrt", "log", "log2", "log10") and not mark.is_complex:
            return self._op("less", self.operands[0], 0)
        # The C library's complex functions have rules of their own for infinite arguments.
        is_excused = self._is_special if mark.is_complex and mark.formula not in WRAPPING else self._is_nan
        if mark.formula in _SUMS:  # in NumPy's order, finite terms may overflow in one direction only
            is_made = self._all(self._is_nan(self.results[0]), self._in_operands(self._is_infinite))
            return self._all(is_made, self._not(self._in_operands(self._is_nan)))
        return self._all(self._any(*map(self._is_nan, self.results)), self._not(self._in_operands(is_excused)))

    def _underflows(self) -> Node:
        """Tests for an underflow. It errs on the safe side, since it only decides whether NumPy is to run the call."""
        tiny = float(np.finfo(self.mark.results[0].dtype).tiny)
        if (self.mark.is_complex and self.mark.formula not in WRAPPING) or self.mark.formula.startswith("logaddexp"):
            return self.graph.const(True, BOOL)
        if self.mark.formula == "transform":
            return self.graph.const(True, BOOL)
        if self.mark.formula == "product" or self.mark.is_complex:
            return self._in_operands(lambda x: self._is_within(x, tiny**0.5))
        is_tiny = self._op("less_equal", self._op("absolute", self.results[0]), tiny)
        return self._all(is_tiny, self._not(self._in_operands(self._is_zero)))

    def _is_within(self, x: Node, size: float) -> Node:
        return self._all(self._op("less", self._op("absolute", x), size), self._not(self._is_zero(x)))

    def _is_doubtful(self) -> Node:
        special = self._any(*map(self._is_special, self.results))
        if self.mark.formula in _SUMS:
            return special
        small = float(np.finfo(self.mark.results[0].dtype).tiny)
        return self._any(special, self._in_operands(self._is_special), self._is_within(self.results[0], small))

    def _out_of_range(self, kind: int) -> Node:
        """Tests a cast to an integer. Every CPU reports a number beyond 64 bits, and x86 one beyond 32 where it can."""
        (x,), info = self.operands, np.iinfo(self.mark.results[0].dtype)
        if kind == DOUBT:
            return self._not(self._all(self._op("less", info.min - 1, x), self._op("less", x, info.max)))
        limit = 2.0**31 if info.bits < 32 or info.dtype == np.int32 else 2.0 ** (63 + (info.dtype == np.uint64))
        return self._not(self._all(self._op("less", -limit * (1 + 2**-20), x), self._op("less", x, limit)))

    def _on_integers(self, kind: int) -> Node:
        op, formula, (a, *_), b, result = self._op, self.mark.formula, self.operands, self.operands[-1], self.results[0]
        if kind != OVERFLOW:
            return self._is_zero(b)
        lowest, is_signed = np.iinfo(a.dtype).min, a.dtype.kind == "i"
        if formula in ("negative", "absolute"):
            return (
                op("equal", a, lowest) if is_signed else op("less", 0, a) if formula == "negative" else op("less", a, 0)
            )
        if formula == "multiply" and a.dtype.itemsize < 8:
            wide = [self.graph.cast(x, INT64 if is_signed else UINT64) for x in (a, b, result)]
            return op("not_equal", op(formula, *wide[:2]), wide[2])
        if formula == "multiply" and not is_signed:
            return op("not_equal", op("multiply_high", a, b), 0)
        if formula in ("add", "subtract") and not is_signed:
            return op("less", result, a) if formula == "add" else op("less", a, b)
        if formula in ("add", "subtract"):
            other = op("bitwise_xor", b, result) if formula == "add" else op("bitwise_xor", a, b)
            return op("less", op("bitwise_and", op("bitwise_xor", a, result), other), 0)
        is_negated_lowest = self._all(op("equal", a, lowest), op("equal", b, -1)) if is_signed else op("less", a, 0)
        if formula != "multiply":
            return is_negated_lowest
        is_lost = self._all(op("not_equal", b, 0), op("not_equal", op("floor_divide", result, b), a))
        return self._any(is_lost, is_negated_lowest)


def each_kind(kinds: int) -> Iterable[int]:
    """Yields each kind of condition, in the order in which NumPy reports them."""
    return (kind for kind in (DIVIDE, OVERFLOW, UNDERFLOW, INVALID, DOUBT) if kind & kinds)
