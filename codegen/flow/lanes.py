"""Prints a loop whose iterations run side by side in vector lanes.

    for i in range(n):                  for (i = 0; i < n - 3; i += 4) {
        if x[i] > 0:                        active &= load(x + i) > 0;
            y[i] = 1.0                      store(y + i, where(active, 1.0, load(y + i)));
                                        }

A mask holds the lanes that are on the present path. Both arms of a branch run, each under its part of the mask. A jump
parks its lanes until the end of their scope, and an inner loop goes on for as long as any lane does.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import pairwise

from ..c.printer import print_expression
from ..graph import ops
from ..graph.dtypes import BOOL, INT64, DType
from ..graph.nodes import Node
from ..loops.ir import Type
from ..loops.values import stored_element
from .costs import size_of
from .ir import Access, Allocate, Block, Check, If, Jump, Load, Loop, Move, Scope, Statement, Store, jumps_out
from .operators import converted, loop_head, selection, vector_text, vector_type
from .variation import Variation
from .writer import Writer

_PARTS = 4  # of a total of floats
_LOADS = {"1": "part", "(-1)": "reversed", "2": "every2", "3": "every3", "4": "every4"}  # by step
_COSTLIEST_UNTESTED = 24
# A branch often keeps these from a bad last operand. Lanes that are off the path get a safe one, and so raise no flag.
_UNDEFINED_SOMEWHERE = (ops.DIVIDE, ops.SQRT, ops.LOG, ops.LOG2, ops.LOG10, ops.POWER, ops.ARCSIN, ops.ARCCOS)


class Lanes:
    def __init__(self, function: Writer, loop: Loop, twin: Lanes | None = None) -> None:
        """Sets up the lanes. A `twin` prints another version of the same loop, and this one adds to its totals."""
        self.function, self.unit, self.loop = function, function.unit, loop
        self.variation = Variation(function.unit.graph, loop)
        self.lanes = function.unit.lanes * 8 // (width := self.variation.width)
        self.mask_type = Type(f"i{8 * width}", self.lanes)
        self.mask, self.count = function.unit.fresh("active"), ""
        self.is_whole = True  # all lanes that have an iteration are on this path
        self._parts: dict[Node, list[str]] = twin._parts if twin else {}  # of each total

    @contextmanager
    def folding(self) -> Iterator[None]:
        """Surrounds a loop with what starts the lanes' parts of its totals, and with what adds those to them."""
        function, graph, variation = self.function, self.unit.graph, self.variation
        totals = {x: op for x, op in self.loop.totals.items() if variation.varies(x) and x not in variation.counted}
        with function.braces("") if totals else nullcontext():
            for total, op in totals.items():
                start = self._vector(graph.const(op.identity(total.dtype), total.dtype))
                spares = [self.unit.fresh("part") for _ in range(_PARTS - 1 if total.dtype.kind == "f" else 0)]
                self._parts[total] = [self._lanes_of(total), *spares]
                for part in self._parts[total]:
                    function.line(f"{vector_type(total.dtype, self.mask_type)} {part} = {start};")
            yield
            for total, op in totals.items():
                type, parts, name = (
                    vector_type(total.dtype, self.mask_type),
                    self._parts[total],
                    function.variable(total),
                )
                while parts[1:]:
                    parts = [f"{op}_{type}({a}, {b})" for a, b in zip(parts[::2], parts[1::2], strict=True)]
                found = f"across_{op}_{type}({parts[0]})[0]{' != 0' * (total.dtype == BOOL)}"
                part = function.let(stored_element(total.dtype), "part", found)
                function.line(f"{name} = {function.operation(graph.apply(op, total, total), [name, part])};")

    def one_vector(self, stop: str | None) -> None:
        """Prints the body for the iterations from the counter's present value on: as many as fit before `stop`."""
        assert self.loop.counter
        type, self.count = self.mask_type, str(self.lanes)
        if stop:
            left = f"({stop} - {self.function.value(self.loop.counter)}) / {self.loop.step}"
            self.count = self.function.let("i64", "count", f"minimum_i64({self.lanes}, {left})")
        self.function.line(f"{type} {self.mask} = ramp_{type}(0, 1) < splat_{type}({self.count});")
        self.function.is_on_path = self._any()
        self._block(self.loop.body)
        self.function.is_on_path = ""
        for total, parts in self._parts.items():
            if parts[1:]:  # they take turns, so that none waits for its last term
                used = self.function.let(vector_type(total.dtype, type), "used", parts[0])
                self.function.line(" ".join(f"{a} = {b};" for a, b in pairwise([*parts, used])))

    def _lanes_of(self, variable: Node) -> str:
        return f"{self.unit.name(variable)}_by{self.lanes}"

    def _vector(self, root: Node) -> str:
        """Gives the C of a value in all lanes. It first writes the lines that this needs."""
        texts, pending = self.function.texts, [root]
        needed: set[Node] = set()
        while pending:
            if (node := pending.pop()) not in needed and ("lanes", node) not in texts:
                needed.add(node)
                pending += () if self.variation.step(node) else node.operands
        ordered = sorted(needed, key=lambda node: node.time)
        for node in ordered:
            type, step = vector_type(node.dtype, self.mask_type), self.variation.step(node)
            if not self.variation.varies(node):
                text = f"splat_{type}({'-' * (node.dtype == BOOL)}{self.function.value(node)})"
            elif step:
                text = f"ramp_{type}({self.function.value(node)}, {self.function.value(step)})"
            elif node.operands:
                operands = [texts["lanes", operand] for operand in node.operands]
                if node.op in _UNDEFINED_SOMEWHERE and not self.is_whole:
                    operands[-1] = self._blend(
                        node.dtype, operands[-1], f"splat_{type}({int(node.op is not ops.SQRT)})"
                    )
                text = vector_text(node, operands, self.mask_type)
            else:
                texts["lanes", node] = self._lanes_of(node)
                continue
            texts["lanes", node] = self.function.let(type, self.unit.labels.get(node, "v"), text)
        computed = [node for node in ordered if not self.variation.step(node)]
        self.function.write_notes(computed, self._vector, lambda truth: self._any(f"{self.mask} & ({truth})"))
        return texts["lanes", root]

    def _any(self, mask: str = "") -> str:
        return f"any_{self.mask_type}({mask or self.mask})"

    def _block(self, block: Block) -> None:
        for position, statement in enumerate(block):
            self._statement(statement)
            if jumps_out([statement]) and block[position + 1 :]:
                with self.function.braces(f"if ({self._any()})"):
                    return self._block(block[position + 1 :])
        return None

    def _statement(self, statement: Statement) -> None:
        function, mask, self.is_whole = self.function, self.mask, not self.variation.is_masked(statement)
        match statement:
            case Load(target) if self.variation.varies(target):
                kind = vector_type(target.dtype, self.mask_type)
                function.line(f"const {kind} {self._lanes_of(target)} = {self._load(statement)};")
            case Load():
                function.load(statement)
            case Store():
                self._store(statement, self._vector(statement.value))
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
                raise AssertionError(f"{statement} cannot run in lanes")

    def _blend(self, dtype: DType, new: str, old: str) -> str:
        return print_expression(selection(self.mask, dtype, new, old, self.mask_type))

    def _move(self, values: list[tuple[Node, Node]]) -> None:
        """Assigns all at once, in the lanes that are on the path. An idle lane must not add to a total either."""
        moves = []
        for target, value in (pair for pair in values if self.variation.varies(pair[0])):
            if test := self.variation.counted.get(target):
                count = f"count_lanes_{self.mask_type}({self.mask} & {self._vector(test)})"
                self.function.line(f"{self.function.variable(target)} += {count};")
                continue
            name, type, new = self._lanes_of(target), vector_type(target.dtype, self.mask_type), self._vector(value)
            is_total = target in self.loop.totals
            if not is_total:
                self.function.declarations.setdefault(name, f"{type} {name} = {{0}};")
            new = self._blend(target.dtype, new, name) if is_total or not self.is_whole else new
            moves.append((name, self.function.let(type, "new", new) if values[1:] else new))
        self.function.move(Move([pair for pair in values if not self.variation.varies(pair[0])], []))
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
        """Prints an arm of a branch. A light one that is safe with no lane on it is cheaper to run than to test for."""

        def is_safe(statement: Statement) -> bool:
            if isinstance(statement, Load | Store):
                return statement.access.is_proven and bool(self.variation.step(statement.access.position))
            return isinstance(statement, Jump | Move) or (
                isinstance(statement, Check) and self.variation.varies(statement.condition)
            )

        is_light = all(map(is_safe, block)) and size_of(block) <= _COSTLIEST_UNTESTED
        if block:
            with self.function.braces("" if is_light else f"if ({self._any()})"):
                self._block(block)

    def _inner_loop(self, loop: Loop) -> None:
        function = self.function
        if loop.counter and loop.start and loop.count and not self.variation.step(loop.counter):
            return self._ragged_loop(loop, loop.counter, loop.start, loop.count)
        head, may_leave = "for (;;)", jumps_out(loop.body)
        if loop.counter and loop.start and loop.count:
            start, counter = function.value(loop.start), function.local(loop.counter)
            stop = function.let("i64", "stop", f"{start} + (i64){function.value(loop.count)} * {loop.step}")
            head = loop_head(counter, start, stop, loop.step)
        with function.braces(head):
            function.poll(loop)
            self._block(loop.body)
            if may_leave:
                function.line(f"if (!{self._any()}) break;")
        return None

    def _ragged_loop(self, loop: Loop, counter: Node, start: Node, count: Node) -> None:
        """Prints an inner loop whose ends differ between the lanes. It goes on for as long as any lane does."""
        function, mask, type = self.function, self.mask, vector_type(INT64, self.mask_type)
        first, counts = self._vector(start), self._vector(count)
        turn, done = self.unit.fresh("turn"), self.unit.fresh("done")
        function.line(f"{type} {done} = {{0}};")
        with self.function.braces(f"for (i64 {turn} = 0;; {turn}++)"):
            function.line(f"{done} |= {mask} & ({counts} <= {turn}), {mask} &= {counts} > {turn};")
            function.line(f"if (!{self._any()}) break;")
            function.line(f"const {type} {self._lanes_of(counter)} = {first} + {turn} * {loop.step};")
            function.poll(loop)
            self._block(loop.body)
        function.line(f"{mask} = {done};")

    def _place(self, statement: Load | Store) -> tuple[str, str | None]:
        """Gives the address of the first lane's element and the step to the next, or else the memory's and None."""
        access = statement.access
        pointer, position = self.function.pointer(access.memory), access.position
        if access.memory in self.variation.private:
            is_even = not self.variation.varies(position)
            return (f"{pointer} + {self.function.value(position)} * {self.lanes}", "1") if is_even else (pointer, None)
        step = self.variation.step_in_memory(statement)
        return (f"{pointer} + {self.function.value(position)}", self.function.value(step)) if step else (pointer, None)

    def _positions(self, access: Access) -> str:
        """Gives the positions for a gather or a scatter. A lane that is not on the path gets the first element."""
        positions = f"({self._vector(access.position)} & {self.mask})"
        is_private = access.memory in self.variation.private
        return f"{positions} * {self.lanes} + ramp_{self.mask_type}(0, 1)" if is_private else positions

    def _stored(self, statement: Load | Store) -> str:
        access = statement.access
        type, (address, step) = Type(stored_element(access.memory.dtype), self.lanes), self._place(statement)
        if step is None:
            return f"gather_{type}({address}, {self._positions(access)}, {self.lanes})"
        if access.memory in self.variation.private:
            return f"load_{type}({address})"
        if step in _LOADS:
            return f"load_{_LOADS[step]}_{type}({address}, {self.count})"
        return f"load_strided_{type}({address}, {step}, {self.count})"

    def _load(self, statement: Load | Store) -> str:
        if statement.access.memory.dtype != BOOL:
            return self._stored(statement)
        return f"{print_expression(converted(self._stored(statement), Type('u8', self.lanes), self.mask_type))} != 0"

    def _store(self, statement: Store, value: str) -> None:
        access = statement.access
        dtype, (address, step) = access.memory.dtype, self._place(statement)
        type = Type(stored_element(dtype), self.lanes)
        versions = [value]
        if step and not self.is_whole:
            old = self.function.let(vector_type(dtype, self.mask_type), "old", self._load(statement))
            versions = [self._blend(dtype, value, old), old]
        if dtype == BOOL:
            versions = [print_expression(converted(f"(-{x})", self.mask_type, type)) for x in versions]
        value = versions[0]
        if step is None:
            text = f"scatter_where_{type}({address}, {self._positions(access)}, {value}, {self.mask})"
        elif access.memory in self.variation.private:
            text = f"store_{type}({address}, {value})"
        elif versions[1:] and any(memory.is_contended for memory in access.memory.pointees()):
            # The elements of the lanes that are off the path may be another thread's.
            kind, stride = ("store_changed", []) if step == "1" else ("store_changed_strided", [step])
            text = f"{kind}_{type}({', '.join([address, *versions, *stride, self.count])})"
        elif step == "1":
            text = f"store_part_{type}({address}, {value}, {self.count})"
        else:
            text = f"store_strided_{type}({address}, {value}, {step}, {self.count})"
        self.function.line(f"{text};")
