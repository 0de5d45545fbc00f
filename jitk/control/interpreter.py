"""Walks the statements of a loop, and of the helpers that it calls, with stand-ins for their values."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any

from ..codegen.flow.ir import Scope
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..lib import lists
from ..lib.models import MODELS
from ..runtime import internals
from ..trace.array import Array, Weak
from ..trace.region import Region
from .composites import class_of
from .containers import Listed
from .expressions import BINARY, LONGEST_UNROLLED_RANGE, MOST_UNROLLED, Expressions
from .forms import are_numbers
from .frames import VALUE, Frame, Target, Unreachable
from .functions import Generator
from .handlers import Handlers
from .hoisting import UNBOUND_MARK
from .knowledge import Knowledge, StartsEarlier
from .liveness import LOOPS, assigned_in, jumps_out, nodes_in, read_in
from .scalars import UNBOUND, Exit, Variant, kind_of, refuse
from .sequences import Remaining, counted

_MOST_STATEMENTS = 40_000
_EMPTY = ()


def _or_mark(value: Any) -> Any:
    """Gives a variable's value as a piece passes it on, with a mark where it has none."""
    if type(value) is Variant:
        return Variant(value.tag, list(map(_or_mark, value.options)))
    return TabError if value is UNBOUND else value


class Interpreter(Expressions):
    def __init__(self, region: Region, frame: Frame, knowledge: Knowledge) -> None:
        super().__init__(region, frame, knowledge)
        region.trace.scaffolding.add(self)
        region.is_watched |= knowledge.catches
        self.handlers, self.exits.settles = Handlers(self), knowledge.settles

    def stack(self) -> list[tuple[CodeType, int]]:
        return [(frame.code, frame.line) for frame in reversed(self.frames) if frame.is_users]

    def block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.at(statement)
            self.statements += 1
            if self.statements > _MOST_STATEMENTS:
                raise refuse("so much code")
            self._statement(statement)
            live = self.frame.liveness.after[statement]
            self.frame.variables = {name: value for name, value in self.frame.variables.items() if name in live}
            self.frame.statement, self.frame.is_finished, self.frame.known = statement, True, []
            self.exits.mark()

    def _statement(self, statement: ast.stmt) -> None:
        frame, live = self.frame, self.frame.liveness.after[statement]
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                self._bind(name, self.evaluate(value))
            case ast.Assign(targets, value):
                found = self.evaluate(value)
                # Python would repeat the stores before a side exit, which is harmless only for numbers.
                frame.is_repeatable = are_numbers(*(found if type(found) is tuple else [found]))
                for target in targets:
                    self.assign(target, found)
                frame.is_repeatable = True
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign():
                self._update(statement)
            case ast.Expr(ast.Yield(value)) if frame.at_yield:
                item = value and self.evaluate(value)
                frame.is_finished, frame.known = True, []
                frame.at_yield(item)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.If(_, body, orelse):
                self._branch(self._test_of(statement), lambda: self.block(body), lambda: self.block(orelse), live)
            case ast.For():
                self.for_loop(statement, self.evaluate(statement.iter))
            case ast.While():
                self._while_loop(statement)
            case ast.Break() | ast.Continue():
                if not frame.loops:
                    raise refuse("a jump in a loop's `else`")
                raise self.jump(frame.loops[-1][isinstance(statement, ast.Continue)])
            case ast.Return(value):
                result = value and self.evaluate(value)
                frame.variables = {name: x for name, x in frame.variables.items() if name in frame.borrowed}
                frame.variables |= {} if frame.at_yield else {VALUE: result}
                raise self.jump(frame.returns)
            case ast.Raise(None) if frame.is_library:
                raise Exit
            case ast.Raise(error, None) if error:
                self._raise(*self._error(error))
            case ast.Assert() if __debug__ and internals.has_pytests_asserts(frame.code):
                # Python puts pytest's message together.
                self._branch(self._test_of(statement), lambda: None, lambda: self._raise(None, []), frame.own)
            case ast.Assert(_, message) if __debug__:
                fail = partial(self._raise, AssertionError, [message] if message else [])
                self._branch(self._test_of(statement), lambda: None, fail, live)
            case ast.Try([ast.Assign([ast.Name(holder)], ast.Name(name))], [arm]) if UNBOUND_MARK in read_in([arm]):
                self._bind(holder, _or_mark(frame.variables.get(name, UNBOUND)))
            case ast.Try():
                self.handlers.trace(statement)
            case ast.FunctionDef(name):
                self._bind(name, self.closure(statement))
            case ast.Delete([ast.Subscript(container, key)]):
                self.operations.delete_item(*self.all([container, key]))
            case ast.Delete([ast.Name(name)]) if name in frame.own and name not in frame.liveness.captured:
                self.load(name)
                frame.variables[name] = UNBOUND
            case ast.Pass() | ast.Assert() | ast.AnnAssign(value=None) | ast.Nonlocal():
                pass
            case _:
                raise refuse(f"`{type(statement).__name__.lower()}`")

    def _test_of(self, statement: ast.If | ast.While | ast.Assert) -> Node | bool:
        """Gives the truth of its test. If that can end a loop, the loop also leaves when what it read is changed."""
        reads, truth = self.outside_reads, self.test(statement.test)
        if self.frame.is_library or not self.outside_reads:
            return truth
        kinds = set(map(type, ast.walk(statement)))
        jumps = bool(self.frame.loops) and (type(statement) is ast.While or ast.Return in kinds or jumps_out(statement))
        if jumps or (self.is_in_loop() and not kinds.isdisjoint((ast.Raise, ast.Assert))):
            is_direct, is_settled = self.outside_reads > reads, not isinstance(truth, Node)
            if is_direct or (is_settled and not isinstance(statement.test, ast.Constant)):
                self.exits.watch(is_binding=jumps and is_direct and is_settled)
        return truth

    def _branch(
        self, condition: Node | bool, then: Callable[[], None], otherwise: Callable[[], None], live: Any
    ) -> None:
        if isinstance(condition, Node):
            return self.fork(condition, (then, otherwise), live)
        return then() if condition else otherwise()

    def _error(self, expression: ast.expr) -> tuple[Any, list[ast.expr]]:
        """Gives the class of the exception that is raised, if that is plain to see, and its arguments."""
        if isinstance(expression, ast.Call) and not expression.keywords:
            return self.evaluate(expression.func), expression.args
        return self.evaluate(expression) if isinstance(expression, ast.Name) else None, []

    def _raise(self, kind: Any, arguments: list[ast.expr]) -> None:
        if type(kind) is not type or not issubclass(kind, Exception):
            raise Exit
        is_plain = all(isinstance(argument, ast.Constant | ast.Name) for argument in arguments)
        if is_plain and self.handlers.catch(kind):
            raise Unreachable
        if not all(isinstance(argument, ast.Constant) for argument in arguments):
            raise Exit  # Python puts the exception together
        args = self.all(arguments)
        self.region.require(self.region.graph.const(False, BOOL), lambda *_: kind(*args))
        raise Unreachable

    # Assignments

    def _bind(self, name: str, value: Any) -> None:
        frame = self.frame
        if name in frame.exposed or (name not in frame.own and name not in frame.boxed):
            raise StartsEarlier([], frozenset([name]))
        if type(value) in (Array, Weak) and self.region.is_own(value.storage) and value.storage.node:
            self.region.labels.setdefault(value.storage.node, name.strip("<>"))
        box = frame.variables.get(name, UNBOUND) if name in frame.own else frame.free[name]
        if name in frame.boxed and (box is not UNBOUND or name not in frame.own):
            return self.operations.set_item(self.bound(box), 0, value)
        frame.variables[name], frame.iterators[name] = value, len(frame.loops)
        return self.box(frame, name) if name in frame.boxed else None

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Subscript(container, key):
                self.operations.set_item(self.evaluate(container), self.evaluate(key), value)
            case ast.Tuple(targets) | ast.List(targets) if not any(isinstance(x, ast.Starred) for x in targets):
                for inner, item in zip(targets, self.unpacked(value, len(targets)), strict=True):
                    self.assign(inner, item)
            case ast.Attribute(owner, name):
                self.operations.set_attribute(self.evaluate(owner), name, value, self.is_in_loop())
            case _:
                raise refuse("an assignment to a starred name")

    def _update(self, statement: ast.AugAssign) -> None:
        function = getattr(operator, f"i{BINARY[type(statement.op)]}")
        target, operations = statement.target, self.operations
        if isinstance(target, ast.Name):
            old = self.heap.current(self.load(target.id))
            return self._bind(target.id, operations.operate(function, old, self.evaluate(statement.value)))
        if isinstance(target, ast.Attribute):
            old = self.heap.current(operations.get_attribute(owner := self.evaluate(target.value), target.attr))
            self.frame.known.append((statement, old))
            new = operations.operate(function, old, self.evaluate(statement.value))
            if new is not old or kind_of(old):
                is_sum = isinstance(statement.op, ast.Add | ast.Sub)
                operations.set_attribute(owner, target.attr, new, self.is_in_loop(), is_sum)
            return None
        container, key = self.evaluate(target.value), self.evaluate(target.slice)
        old = self.heap.current(operations.get_item(container, key))
        self.frame.known.append((statement, old))
        new = operations.operate(function, old, self.evaluate(statement.value))
        is_done = new is old and type(old) is type(container) is Array and old.storage is container.storage
        return None if is_done else operations.set_item(container, key, new)

    # Loops

    def _assigned_in(self, loop: ast.stmt) -> frozenset[str]:
        """Gives the variables that may change in a loop. At a `yield`, so may those of the loop that takes the item."""
        yields = self.frame.borrowed and any(isinstance(node, ast.Yield) for node in ast.walk(loop))
        return assigned_in([loop]) | (self.frame.borrowed if yields else frozenset())

    def iterable(self, value: Any) -> Any:
        """Gives what a loop is to go over: a container of Python's only if it is short enough to be unrolled."""
        is_long = type(value) in (list, dict, set) and len(value) > MOST_UNROLLED
        if is_long and (self.heap.can_promote or self.heap.has_made(value)):
            return self.heap.promoted(value)
        if type(value) is tuple and len(value) > MOST_UNROLLED:
            return self.heap.table(value)
        return self.operations.as_iterable(value)

    def for_loop(self, loop: ast.For, iterable: Any, may_unroll: bool = True) -> None:
        if type(iterable) is Variant:
            iterable = self._each(iterable)
        iterable, site = self.iterable(iterable), self.site()
        if isinstance(iterable, Listed) and site in self.knowledge.growing:
            iterable = self.heap.call(lists.walk, iterable)
        if type(iterable) is Generator:
            return self.over_generator(loop, iterable, self._assigned_in(loop))
        sequence, frame = counted(self.region, iterable), self.frame
        count = sequence.count if sequence and not sequence.stamps else None
        is_short = type(count) is int and count <= LONGEST_UNROLLED_RANGE
        is_light = not any(isinstance(node, (*LOOPS, ast.Yield)) for node in nodes_in(loop.body))
        if sequence and not (may_unroll and is_short and is_light):

            def step(item: Any, _: Target) -> None:
                before = self.heap.changes_in(sequence.stamps)
                try:
                    self.assign(loop.target, item)
                    self.block(loop.body)
                finally:
                    if self.heap.changes_in(sequence.stamps) != before and site not in self.knowledge.growing:
                        self.knowledge.growing.add(site)
                        self.heap.learnt()

            stamps = sequence.stamps if site in self.knowledge.growing else ()
            iterable = sequence if sequence.made_by else iterable
            assigned, after = self._assigned_in(loop), lambda: self.block(loop.orelse)
            return self.repeat(loop, assigned, iterable, sequence._replace(stamps=stamps), step, after)
        leave = Target(Scope("after", []), frame.liveness.after[loop])

        def unrolled() -> None:
            items = iterable if sequence or type(iterable) is list else tuple(self.items(iterable))
            each = map(sequence.item, range(hint(sequence.count))) if sequence else self.items(items)
            for position, item in enumerate(each):
                self.at_item(loop, Remaining(items, position))
                frame.loops.append((leave, again := Target(Scope("next", []), frame.liveness.at_head[loop])))
                try:
                    self.assign(loop.target, item)
                    self.within(again, lambda: self.block(loop.body))
                finally:
                    frame.loops.pop()
            self.at_item(loop, Remaining((), 0))
            self.block(loop.orelse)

        return self.within(leave, unrolled)

    def _each(self, variant: Variant) -> Any:
        """Gives one container for a value whose type depends on the path, as that of `graph.get(node, ())` does."""
        kinds = {class_of(option) for option in variant.options if option is not None and option is not _EMPTY}
        kind = list if kinds <= {list, tuple} else kinds.pop() if len(kinds) == 1 else None
        if kind not in MODELS:
            raise refuse("going over a value whose type changes")

        def alike(option: Any) -> Any:
            if option is None:
                raise Exit
            if type(option) is not tuple:
                return self.heap.promoted(option)
            return (
                self.heap.new_list(self.site(), "items", [*option])
                if kind is list
                else self.instantiate(MODELS[kind], [])
            )

        return self.operations.for_each_option(alike, [variant], False)

    def _while_loop(self, loop: ast.While) -> None:
        frame = self.frame

        def end(leave: Target) -> None:
            own = frame.loops.pop()
            try:
                self.block(loop.orelse)
            finally:
                frame.loops.append(own)
            raise self.jump(leave)

        def step(_: Any, leave: Target) -> None:
            self.at(loop)
            self._branch(self._test_of(loop), lambda: None, lambda: end(leave), frame.own)
            reads = self.outside_reads
            self.block(loop.body)
            if self.outside_reads > reads and not frame.is_library:  # its test may go by a variable that holds a flag
                self.exits.watch(is_binding=False)

        self.repeat(loop, self._assigned_in(loop), None, None, step, lambda: None)
