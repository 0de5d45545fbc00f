"""Works out which of a graph's operations met a floating-point condition, once the CPU's flags say that one did."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.dtypes import FLOAT16, UINT64
from ..codegen.graph.interpret import evaluate
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Graph, Node
from .kinds import DIVIDE, FLAGGED, INVALID, OVERFLOW, Tests, each_kind

Finding = tuple[Any, int]  # a mark's site, and one kind of condition

_BITS_IN_WORD = 32
# What the C of each primitive can raise on floats. Those that are not listed may raise anything.
_RAISED_BY = {
    **dict.fromkeys([ops.ADD, ops.SUBTRACT, ops.MULTIPLY], OVERFLOW | INVALID),
    **dict.fromkeys([ops.LOG, ops.LOG2, ops.LOG10], DIVIDE | INVALID),
    **dict.fromkeys([ops.EXP, ops.COSH, ops.CAST, ops.CHAIN], OVERFLOW | INVALID),
    **dict.fromkeys([ops.REDUCE, ops.ORDERED_SUM, ops.SCAN, ops.GEMM], OVERFLOW | INVALID),
    **dict.fromkeys(
        [ops.SQRT, ops.SIN, ops.COS, ops.TANH, ops.MAXIMUM, ops.MINIMUM, ops.LESS, ops.LESS_EQUAL], INVALID
    ),
    **dict.fromkeys([ops.FLOOR, ops.CEIL, ops.TRUNC, ops.RINT, ops.TOPK], INVALID),
    **dict.fromkeys([ops.NEGATIVE, ops.ABSOLUTE, ops.COPYSIGN, ops.WHERE, ops.EQUAL, ops.NOT_EQUAL, ops.BITCAST], 0),
    **dict.fromkeys([ops.GATHER, ops.STACK, ops.COMMIT, ops.VARIABLE, ops.BYTESWAP], 0),
}
# These raise `invalid` only where NumPy does. Others compare, which raises it for a NaN that was there before.
_QUIET_ON_NAN = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.DIVIDE, ops.SQRT, ops.LOG, ops.CAST)
# The operations that meet a kind only on extreme values, with the least likely last.
_SELDOM_FIRST = {DIVIDE: "", OVERFLOW: "divide fold add subtract", INVALID: "subtract add fold product multiply cast"}
_DIVISIONS = (ops.FLOOR_DIVIDE, ops.REMAINDER, ops.FMOD)


class Diagnosis(NamedTuple):
    """Holds a graph that writes to no input. Each bit of each of its results says whether there is one finding."""

    graph: Graph
    findings: list[list[Finding]]

    def read(self, words: Sequence[Any]) -> set[Finding]:
        pairs = zip(map(int, words), self.findings, strict=True)
        return {finding for word, own in pairs if word for bit, finding in enumerate(own) if word >> bit & 1}


def diagnosis(graph: Graph, marks: Sequence[Mark], kinds: int) -> Diagnosis:
    """Builds the graph of the tests. Each follows its operation at once, so that no temporary lives any longer."""
    due: defaultdict[int, list[Mark]] = defaultdict(list)
    for mark in marks:
        due[max(node.time for node in mark.nodes())].append(mark)
    words = _Words(new := Graph())
    made: dict[Node, Node] = {}
    for node in graph.needed_by(node for mark in marks for node in mark.nodes()):
        new.origin = node.origin
        made[node] = _without_writes(new, node, tuple(made[operand] for operand in node.operands))
        for mark in due.get(node.time, ()):
            tests = Tests(new, mark.moved(made.__getitem__))
            for kind in each_kind(kinds & mark.kinds):
                words.add((mark.site, kind), tests.of(kind), mark.operands[0].dtype.itemsize)
    words.close()
    return Diagnosis(new, words.findings)


def _without_writes(graph: Graph, node: Node, operands: tuple[Node, ...]) -> Node:
    if node.op is ops.COMMIT:
        return operands[0]
    if node.op is ops.UPDATE and operands[0].op is ops.INPUT:
        return graph.rebuild(node, (graph.fresh(operands[0]), *operands[1:]))
    return graph.rebuild(node, operands)


class _Words:
    """Packs neighbouring tests of one shape into the bits of an integer, so that one reduction serves them all."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.findings: list[list[Finding]] = []
        self._word: Node | None = None

    def add(self, finding: Finding, test: Node, itemsize: int) -> None:
        graph = self.graph
        if self._word and (self._word.shape != test.shape or len(self.findings[-1]) == _BITS_IN_WORD):
            self.close()
        if not self._word:
            self.findings.append([])
        own, dtype = self.findings[-1], self._word.dtype if self._word else np.dtype(f"u{max(itemsize, 4)}")
        own += [finding] * (finding not in own)
        bit = graph.apply("where", test, graph.const(1 << own.index(finding), dtype), graph.const(0, dtype))
        self._word = graph.apply("bitwise_or", self._word, bit) if self._word else bit

    def close(self) -> None:
        if word := self._word:
            total = self.graph.reduce(ops.BITWISE_OR, word, range(len(word.shape))) if word.shape else word
            self.graph.results.append(self.graph.cast(total, UINT64))
        self._word = None


def computed_from(graph: Graph, slots: Collection[int]) -> set[Node]:
    """Gives the nodes that depend on these inputs."""
    found: set[Node] = set()
    for node in graph.nodes:
        if (node.op is ops.INPUT and node.params[0] in slots) or not found.isdisjoint(node.operands):
            found.add(node)
    return found


def reliable_flags(nodes: Sequence[Node], marks: Sequence[Mark]) -> int:
    """Gives the flags that the code of these nodes raises only where NumPy would, in one of the marked operations."""
    exact = {mark.results[0] for mark in marks if not mark.mask and not mark.is_complex}
    reliable = FLAGGED
    for node in nodes:
        raised = _raised_by(node)
        reliable &= ~(raised if node not in exact else 0 if _is_quiet(node) else raised & INVALID)
        if node in exact and node.op not in (*_RAISED_BY, ops.DIVIDE) and node.dtype.kind == "f":
            reliable &= ~_raised_within(node)
    return reliable


def likeliest(marks: Sequence[Mark], kind: int) -> list[Finding]:
    """Gives the finding for a flag that one of these operations has raised, if they are all reported alike."""
    able = [mark for mark in marks if mark.kinds & kind and not mark.site.is_statistic]
    if len({mark.site.modes for mark in able}) != 1:
        return []
    unlikely = _SELDOM_FIRST[kind].split()
    return [(min(able, key=lambda mark: unlikely.index(mark.formula) if mark.formula in unlikely else -1).site, kind)]


def _is_quiet(node: Node) -> bool:
    return (
        node.params[0] if node.op in (ops.REDUCE, ops.ORDERED_SUM) else node.op
    ) in _QUIET_ON_NAN or node.dtype.kind != "f"


def _raised_within(node: Node) -> int:
    """Gives the flags that a node's inner steps may raise. A small whole power's steps overflow only if it does."""
    exponent = node.operands[-1].value if node.op is ops.POWER else None
    return 0 if exponent in (2, 3, 4, 5) else FLAGGED


def _raised_by(node: Node) -> int:
    if node.op is ops.IOTA:
        return FLAGGED  # its idle lanes count on, to values that no element has
    if not node.operands or node.op.only_moves or (node.op is ops.UPDATE and not node.params[1]):
        return 0
    if node.operands[-1].dtype.kind != "f" and node.operands[0].dtype.kind != "f":
        return DIVIDE | OVERFLOW if node.op in _DIVISIONS else OVERFLOW * (node.dtype == FLOAT16)
    if node.op is ops.CAST and node.dtype.kind == "f" and node.dtype.itemsize > node.operands[0].dtype.itemsize:
        return 0
    return _RAISED_BY.get(node.op, FLAGGED)


def is_met_by_constants(graph: Graph, marks: Sequence[Mark]) -> bool:
    """Says whether an operation on constants may meet a condition. The simplifier does those, so no flag shows it."""
    values: dict[Node, Any] = {}
    for node in graph.nodes:
        if node.op is ops.CONST or (node.operands and all(x in values for x in node.operands)):
            if node.op.only_moves and node.operands:
                values[node] = values[node.operands[0]]
            elif node.op is ops.CONST or node.op.is_elementwise:
                scalar = Node(node.op, (), node.params, node.dtype, (), None, 0)
                values[node] = evaluate(scalar, [values[operand] for operand in node.operands])
    constant = (mark for mark in marks if mark.results[0] in values and values.keys() >= set(mark.operands))
    return any(mark.results[0].dtype.kind != "f" or not np.isfinite(values[mark.results[0]]) for mark in constant)
