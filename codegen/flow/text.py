"""Prints a region for people, in the shape of the user's loop and with the user's names.

    for i in 1..64:  # threaded
      %0 = x[i - 1]
      %1: f64[64] = view(rows, strides=(1,), offset=64*i)
      %2: f64[64] = multiply(%1, %0)
      out[shape=(64,), strides=(1,), offset=64*i] = %2

Memory is indexed by flat position. Work on whole arrays has one node a line, as in a graph. A scalar formula is written
where it is used, unless it is long or the user has a name for it. A second value named `x` is `x.1`.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from typing import NamedTuple

from ..graph import ops
from ..graph.dtypes import short_name
from ..graph.nodes import Node
from ..graph.sizes import Size, mapped
from ..graph.text import format_graph, format_node, format_param
from .ir import (
    Access,
    Address,
    Allocate,
    Assign,
    Block,
    Call,
    Check,
    Emit,
    Extract,
    Grow,
    If,
    Invoke,
    Jump,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    New,
    Point,
    Routine,
    Scope,
    SideExit,
    Statement,
    Store,
    Traced,
    memory_in,
    reached,
    walk,
)

_LONGEST_FORMULA = 48  # characters
_COMPARISON, _BITWISE, _SUM, _PRODUCT, _ATOM = range(5)  # how tightly they bind
_INFIX = {op: (op.infix, _COMPARISON) for op in (ops.LESS, ops.LESS_EQUAL, ops.EQUAL, ops.NOT_EQUAL)}
_INFIX |= {op: (op.infix, _BITWISE) for op in (ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR)}
_INFIX |= {op: (op.infix, _SUM) for op in (ops.ADD, ops.SUBTRACT)}
_INFIX |= {op: (op.infix, _PRODUCT) for op in (ops.MULTIPLY, ops.DIVIDE, ops.REMAINDER)}
_INFIX[ops.FLOOR_DIVIDE] = ("//", _PRODUCT)


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM

    def __repr__(self) -> str:
        return self.text

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def format_region(traced: Traced) -> str:
    printer = _Printer(traced)
    printer.block("region:", traced.body)
    return "\n".join([*printer.lines, ""])


class _Printer:
    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.lines: list[str] = []
        self.scalars: ChainMap[Node, _Text] = ChainMap()  # one map for each open block
        self.names: dict[Node | Memory | Scope, str] = {}
        self.counts = Counter[str]()
        self.left_scopes = {jump.scope for jump in walk(traced.body) if isinstance(jump, Jump)}

    def line(self, text: str) -> None:
        self.lines.append("  " * (len(self.scalars.maps) - 1) + text)

    def block(self, head: str, statements: Block) -> None:
        self.line(head)
        self.scalars = self.scalars.new_child()
        for statement in statements:
            self.statement(statement)
        self.scalars = self.scalars.parents

    # Values

    def fresh(self, stem: str) -> str:
        number = self.counts[stem]
        self.counts[stem] += 1
        return f"%{number}" if not stem else f"{stem}.{number}" if number else stem

    def name(self, thing: Node | Memory | Scope) -> str:
        if thing not in self.names:
            self.names[thing] = self.fresh(self.traced.labels.get(thing, "") if isinstance(thing, Node) else thing.name)
        return self.names[thing]

    def value(self, root: Node | Memory) -> str:
        """Gives the text of a value, after printing the lines that it needs."""
        if isinstance(root, Memory):
            return self.name(root)
        arrays: dict[Node, str] = {}  # memory may change, so these hold for one statement only
        for node in reached([root], self.scalars):
            if memory := memory_in(node):
                arrays[node] = self.name(memory)
            elif node.shape or not arrays.keys().isdisjoint(node.operands):
                operands = [arrays.get(operand) or self.scalars[operand].text for operand in node.operands]
                arrays[node] = self.fresh("")
                self.line(format_node(arrays[node], node, operands, self.size))
            else:
                self.scalars[node] = self.formula(node) if node.operands else self.leaf(node)
        return arrays.get(root) or self.scalars[root].text

    def leaf(self, node: Node) -> _Text:
        if node.op is ops.CONST or node.op is ops.SIZE:
            return _Text(str(node.value if node.op is ops.CONST else node.params[0]))
        if node.op is ops.PARAM and node not in self.names:
            self.names[node] = self.fresh(self.traced.graph.names.get((node.op, node.params[0]), ""))
        return _Text(self.name(node))

    def formula(self, node: Node) -> _Text:
        operands = [self.scalars[operand] for operand in node.operands]
        if node.op in _INFIX:
            symbol, binding = _INFIX[node.op]
            left = operands[0].within(max(binding, _SUM))
            right = operands[1].within(max(binding + 1, _SUM))
            made = _Text(f"{left} {symbol} {right}".replace("+ -", "- "), binding)
        else:
            kind = short_name(node.dtype)
            function = {ops.CAST: kind, ops.BITCAST: f"as_{kind}"}.get(node.op, node.op.name)
            made = _Text(f"{function}({', '.join(operand.text for operand in operands)})")
        if node not in self.traced.labels and len(made.text) <= _LONGEST_FORMULA:
            return made
        self.line(f"{self.name(node)} = {made}")
        return _Text(self.name(node))

    def size(self, size: Size) -> _Text:
        """Spells a size with the names of the values that its local symbols stand for."""

        def symbol(found: Size) -> str:
            if (node := self.traced.nodes.get(found)) is None:
                return repr(found)
            self.value(node)
            return self.scalars[node].within(_ATOM)

        return _Text(size.sizes.spelled(size.terms, symbol))

    def element(self, access: Access) -> str:
        return f"{self.name(access.memory)}[{self.value(access.position)}]"

    def exit(self, exit: SideExit) -> str:
        return f"Python goes on with ({', '.join(map(self.value, exit.values))})"

    # Statements

    def statement(self, statement: Statement) -> None:
        match statement:
            case If(condition, then, otherwise):
                self.block(f"if {'' if then else 'not '}{self.value(condition)}:", then or otherwise)
                if then and otherwise:
                    self.block("else:", otherwise)
            case Scope() if statement in self.left_scopes:
                self.block(f"scope {self.name(statement)}:", statement.body)
            case Scope():
                for inner in statement.body:
                    self.statement(inner)
            case Loop():
                self.loop(statement)
            case Kernels(graph, params, arrays, written):
                given = [f"{self.name(memory)}[{self.value(start)}:]".removesuffix("[0:]") for memory, start in arrays]
                call = f"kernels({', '.join([*given, *map(self.value, params)])})"
                self.line(f"{', '.join(map(self.name, written))} = {call}:")
                for line in format_graph(graph).splitlines():
                    self.line(f"  {line}")
            case Routine():
                self.block(
                    f"routine {statement.name}({', '.join(map(self.name, statement.parameters))}):", statement.body
                )
                self.line(f"  return {', '.join(map(self.name, statement.results))}")
            case Move([], []):
                pass
            case _:
                self.line(self.simple(statement))

    def simple(self, statement: Statement) -> str:
        match statement:
            case Load(target, access):
                return f"{self.name(target)} = {self.element(access)}"
            case Store(access, value):
                return f"{self.element(access)} = {self.value(value)}"
            case Assign(array, at, value, offsets, combine, only):
                at, text, fold = mapped(self.size, at), self.value(value), combine.name if combine else ""
                place = f"shape={at.shape}, {format_param(at)}" + (f" + {self.value(offsets)}" if offsets else "")
                return f"{self.value(array)}[{place}] {fold}= {text}" + (f" where {self.value(only)}" if only else "")
            case Extract(target, value):
                text = self.value(value)
                return f"{self.name(target)} = {text}"
            case Move(values, pointers):
                targets, sources = zip(*values, *pointers, strict=True)
                return f"{', '.join(map(self.name, targets))} = {', '.join(map(self.value, sources))}"
            case Allocate(memory, size, keeps_contents):
                verb = "grow" if keeps_contents else "allocate"
                return f"{self.name(memory)} = {verb} {short_name(memory.dtype)}[{self.value(size)}]"
            case Check(condition, failure, exit=exit):
                test = "that no other thread has stepped in" if statement.is_watch else self.value(condition)
                otherwise = "Python begins anew" if failure is None else f"raise error {failure}"
                return f"check {test}, or {self.exit(exit) if exit else otherwise}"
            case Call(target, function, arguments):
                return f"{self.name(target)} = call {self.value(function)}({', '.join(map(self.value, arguments))})"
            case Address(target, memory):
                return f"{self.name(target)} = address of {self.name(memory)}"
            case Point(pointer, address):
                return f"{self.name(pointer)} = memory at {self.value(address)}"
            case New(target, size):
                return f"{self.name(target)} = new object of {size} bytes"
            case Grow(owner, count):
                return f"make room in {self.value(owner)} for {self.value(count)} rows"
            case Invoke(routine, arguments, targets):
                call = f"{routine.name}({', '.join(map(self.value, arguments))})"
                return f"{', '.join(map(self.name, targets))} = {call}" if targets else call
            case Emit(word, value):
                return f"record[{word}] = {self.value(value)}"
        assert isinstance(statement, Jump)
        return f"leave {self.name(statement.scope)}"

    def loop(self, loop: Loop) -> None:
        head = "loop:"
        if loop.counter and loop.start and loop.count:
            start, count = self.value(loop.start), self.value(loop.count)
            steps = f"0..{count}" if (start, loop.step) == ("0", 1) else f"{count} steps of {loop.step} from {start}"
            if loop.step == 1 and loop.start.op is loop.count.op is ops.CONST:
                steps = f"{start}..{int(start) + int(count)}"
            head = f"for {self.name(loop.counter)} in {steps}:"
        remarks = ["threaded"] * loop.is_threaded + ["vectorised"] * loop.is_vectorised
        remarks += [f"in order, because {loop.obstacle}"] * bool(loop.obstacle and loop.is_users)
        if loop.exit and (loop.is_threaded or loop.is_vectorised):
            remarks.append(f"if a check fails, {self.exit(loop.exit)}")
        if loop.origin and loop.is_users:
            self.line(f"# line {loop.origin.line}: {loop.origin.text}")
        self.block(f"{head}  # {', '.join(remarks)}" if remarks else head, loop.body)
