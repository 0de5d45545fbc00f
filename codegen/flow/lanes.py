"""Prints a loop whose iterations run side by side in vector lanes.

A mask holds the lanes that are on the present path. Both arms of a branch run, each under its part of the mask. A jump
parks its lanes until the end of their scope, and an inner loop goes on for as long as any lane does.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..c.printer import print_expression
from ..graph.dtypes import BOOL, INT64, DType
from ..graph.nodes import Node
from ..loops.ir import Type
from ..loops.values import stored_element
from .ir import Access, Allocate, Block, Check, If, Jump, Load, Loop, Move, Scope, Statement, Store, reached, walk
from .parallel import Variation
from .scalars import converted, literal, loop_head, selection, vector_text, vector_type

if TYPE_CHECKING:
    from .printer import Function


def _leaves(block: Block) -> bool:
    """Whether a lane may jump out of the block."""
    scopes = {statement for statement in walk(block) if isinstance(statement, Scope)}
    return any(isinstance(statement, Jump) and statement.scope not in scopes for statement in walk(block))


class Lanes:
    def __init__(self, function: Function, loop: Loop) -> None:
        self.function, self.unit, self.loop = function, function.unit, loop
        self.lanes, self.mask_type = function.unit.lanes, Type("i64", function.unit.lanes)
        self.variation = Variation(function.unit.graph, loop)
        self.mask, self.count = function.unit.fresh("active"), ""
        self.is_whole = True  # all lanes that have an iteration are on this path

    def print(self, first: str, stop: str) -> None:
        function, loop, lanes = self.function, self.loop, self.lanes
        assert loop.counter
        counter = self.unit.name(loop.counter)
        if loop.fold:
            total, op = loop.fold
            type, start = vector_type(total.dtype, lanes), self.unit.graph.const(op.identity(total.dtype), total.dtype)
            function.line(
                f"{type} {self._lanes_of(total)} = splat_{type}({'-' * (total.dtype == BOOL)}{literal(start)});"
            )
        with function.braces(loop_head(counter, first, stop, loop.step * lanes)):
            function.line("POLL();")
            left = f"{stop} - {counter}" if loop.step == 1 else f"({stop} - {counter}) / {loop.step}"
            self.count = function.let("i64", "count", f"minimum_i64({lanes}, {left})")
            function.line(f"{self.mask_type} {self.mask} = ramp_{self.mask_type}(0, 1) < {self.count};")
            self._block(loop.body)
        if loop.fold:
            name, folded = function.variable(total, stored_element(total.dtype)), self._lanes_of(total)
            function.line(f"{name} = across_{op}_{type}({folded})[0]{' != 0' * (total.dtype == BOOL)};")

    def _lanes_of(self, variable: Node) -> str:
        return f"{self.unit.name(variable)}_lanes"

    def _vector(self, root: Node) -> str:
        texts, pending = self.function.texts, [root]
        needed: set[Node] = set()
        while pending:
            if (node := pending.pop()) not in needed and ("lanes", node) not in texts:
                needed.add(node)
                pending += () if self.variation.step(node) else node.operands
        for node in sorted(needed, key=lambda node: node.time):
            type, step = vector_type(node.dtype, self.lanes), self.variation.step(node)
            if not self.variation.varies(node):
                text = f"splat_{type}({'-' * (node.dtype == BOOL)}{self.function.value(node)})"
            elif step:
                text = f"ramp_{type}({self.function.value(node)}, {self.function.value(step)})"
            elif node.operands:
                text = vector_text(node, [texts["lanes", operand] for operand in node.operands], self.lanes)
            else:
                texts["lanes", node] = self._lanes_of(node)
                continue
            texts["lanes", node] = self.function.let(type, self.unit.labels.get(node, "v"), text)
        return texts["lanes", root]

    def _any(self, mask: str = "") -> str:
        return f"any_{self.mask_type}({mask or self.mask})"

    @contextmanager
    def _on_some_lanes(self, head: str) -> Iterator[None]:
        was_whole, self.is_whole = self.is_whole, False
        with self.function.braces(head):
            yield
        self.is_whole = was_whole

    def _block(self, block: Block) -> None:
        for position, statement in enumerate(block):
            self._statement(statement)
            if _leaves([statement]) and block[position + 1 :]:
                with self._on_some_lanes(f"if ({self._any()})"):
                    return self._block(block[position + 1 :])
        return None

    def _statement(self, statement: Statement) -> None:
        function, mask = self.function, self.mask
        match statement:
            case Load(target, access) if self.variation.varies(target):
                function.line(
                    f"const {vector_type(target.dtype, self.lanes)} {self._lanes_of(target)} = {self._load(access)};"
                )
            case Store(access, value):
                self._store(access, self._vector(value))
            case Move(values, _):
                self._move(values)
            case Allocate():
                function.allocate(statement, self.lanes)
            case Check(condition=condition) if self.variation.varies(condition):
                function.line(f"REQUIRE(!{self._any(f'{mask} & ~{self._vector(condition)}')});")
            case Check(condition=condition):
                function.line(f"REQUIRE({function.value(condition)});")
            case If():
                self._branch(statement)
            case Scope():
                function.line(f"{self.mask_type} {self.unit.name(statement)} = {{0}};")
                with function.braces(""):
                    self._block(statement.body)
                function.line(f"{mask} |= {self.unit.name(statement)};")
            case Jump(scope):
                function.line(f"{self.unit.name(scope)} |= {mask}, {mask} ^= {mask};")
            case Loop():
                self._inner_loop(statement)
            case _:
                function.block([statement])

    def _blend(self, dtype: DType, new: str, old: str) -> str:
        return print_expression(selection(self.mask, dtype, new, old, self.lanes))

    def _move(self, values: list[tuple[Node, Node]]) -> None:
        moves = []
        for target, value in values:
            name, type = self._lanes_of(target), vector_type(target.dtype, self.lanes)
            is_total = bool(self.loop.fold and target is self.loop.fold[0])
            if not is_total:
                self.function.declarations.setdefault(name, f"{type} {name} = {{0}};")
            new = self._vector(value)
            moves.append(
                (
                    name,
                    self.function.let(
                        type, "new", new if self.is_whole and not is_total else self._blend(target.dtype, new, name)
                    ),
                )
            )
        for name, new in moves:
            self.function.line(f"{name} = {new};")

    def _branch(self, branch: If) -> None:
        function, mask = self.function, self.mask
        if not self.variation.varies(branch.condition):
            with function.braces(f"if ({function.value(branch.condition)})"):
                self._block(branch.then)
            with function.braces("else"):
                return self._block(branch.otherwise)
        condition = self._vector(branch.condition)
        others = function.let(self.mask_type, "others", f"{mask} & ~{condition}")
        function.line(f"{mask} &= {condition};")
        self._arm(branch.then)
        done = function.let(self.mask_type, "done", mask)
        function.line(f"{mask} = {others};")
        self._arm(branch.otherwise)
        return function.line(f"{mask} |= {done};")

    def _arm(self, block: Block) -> None:
        """One that only moves values is cheaper to run than to test for."""
        is_light = all(
            isinstance(s, Jump) or (isinstance(s, Move) and len(reached([v for _, v in s.values])) < 12) for s in block
        )
        if block:
            with self._on_some_lanes("" if is_light else f"if ({self._any()})"):
                self._block(block)

    def _inner_loop(self, loop: Loop) -> None:
        function = self.function
        if loop.counter and loop.start and loop.count and self.variation.varies(loop.counter):
            return self._ragged_loop(loop, loop.counter, loop.start, loop.count)
        head, may_leave = "for (;;)", _leaves(loop.body)
        if loop.counter and loop.start and loop.count:
            counter, start = self.unit.name(loop.counter), function.value(loop.start)
            stop = function.let("i64", "stop", f"{start} + (i64){function.value(loop.count)} * {loop.step}")
            head = loop_head(counter, start, stop, loop.step)
        with self._on_some_lanes(head) if may_leave else function.braces(head):
            function.poll(loop)
            self._block(loop.body)
            if may_leave:
                function.line(f"if (!{self._any()}) break;")
        return None

    def _ragged_loop(self, loop: Loop, counter: Node, start: Node, count: Node) -> None:
        function, mask, type = self.function, self.mask, vector_type(INT64, self.lanes)
        first, counts, turn, done = (
            self._vector(start),
            self._vector(count),
            self.unit.fresh("turn"),
            self.unit.fresh("done"),
        )
        function.line(f"{type} {done} = {{0}};")
        with self._on_some_lanes(f"for (i64 {turn} = 0;; {turn}++)"):
            function.line(f"{done} |= {mask} & ({counts} <= {turn}), {mask} &= {counts} > {turn};")
            function.line(f"if (!{self._any()}) break;")
            function.line(f"const {type} {self._lanes_of(counter)} = {first} + {turn} * {loop.step};")
            function.poll(loop)
            self._block(loop.body)
        function.line(f"{mask} = {done};")

    def _place(self, access: Access) -> tuple[str, str | None]:
        """The address of the first lane's element, and the step to the next; or else the memory's, and None."""
        pointer, position = self.function.pointer(access.memory), access.position
        if access.memory in self.variation.private:
            is_even = not self.variation.varies(position)
            return (f"{pointer} + {self.function.value(position)} * {self.lanes}", "1") if is_even else (pointer, None)
        step = self.variation.step(position) if access.is_proven or self.is_whole else None
        return (f"{pointer} + {self.function.value(position)}", self.function.value(step)) if step else (pointer, None)

    def _positions(self, access: Access) -> str:
        """A lane that is not on the path gets the first element."""
        positions = f"({self._vector(access.position)} & {self.mask})"
        is_private = access.memory in self.variation.private
        return f"{positions} * {self.lanes} + ramp_{self.mask_type}(0, 1)" if is_private else positions

    def _stored(self, access: Access) -> str:
        type, (address, step) = Type(stored_element(access.memory.dtype), self.lanes), self._place(access)
        if step is None:
            return f"gather_{type}({address}, {self._positions(access)}, {self.lanes})"
        if access.memory in self.variation.private:
            return f"load_{type}({address})"
        return (
            f"load_part_{type}({address}, {self.count})"
            if step == "1"
            else f"load_strided_{type}({address}, {step}, {self.count})"
        )

    def _load(self, access: Access) -> str:
        if access.memory.dtype != BOOL:
            return self._stored(access)
        return f"{print_expression(converted(self._stored(access), Type('u8', self.lanes), self.mask_type))} != 0"

    def _store(self, access: Access, value: str) -> None:
        dtype, (address, step) = access.memory.dtype, self._place(access)
        type = Type(stored_element(dtype), self.lanes)
        if step and not self.is_whole:
            value = self._blend(dtype, value, f"({self._load(access)})")
        if dtype == BOOL:
            value = print_expression(converted(f"(-{value})", self.mask_type, type))
        if step is None:
            text = f"scatter_where_{type}({address}, {self._positions(access)}, {value}, {self.mask})"
        elif access.memory in self.variation.private:
            text = f"store_{type}({address}, {value})"
        elif step == "1":
            text = f"store_part_{type}({address}, {value}, {self.count})"
        else:
            text = f"store_strided_{type}({address}, {value}, {step}, {self.count})"
        self.function.line(f"{text};")
