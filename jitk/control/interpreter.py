"""Walks the syntax tree of a loop, and of the helpers that it calls, with stand-ins for its values."""

from __future__ import annotations

import ast
import builtins
import inspect
import math
import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..codegen.flow.ir import Scope
from ..codegen.graph import ops
from ..codegen.graph.dtypes import BOOL
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..errors import Uncapturable
from ..numpy_api.operands import is_array
from ..runtime import internals
from ..trace.array import Array, Weak
from ..trace.region import Region
from ..trace.trace import origin_of
from . import calls  # noqa: F401 - gives calls their meanings
from .attributes import Assigned, Attributes, Key
from .forms import are_numbers
from .frames import VALUE, Frame, Target, Unreachable
from .hoisting import UNBOUND_MARK, is_path
from .lists import Kinds, Listed, Retry
from .liveness import LOOPS, assigned_in, jumps_out, nodes_in, read_in
from .meanings import is_library
from .operations import Operations
from .paths import Paths
from .scalars import UNBOUND, Exit, Variant, kind_of, options_of, refuse
from .sequences import Counted, Head, Remaining, counted, enumerated
from .stacking import JOINERS, REDUCTIONS, Rows, nested_comprehensions
from .syntax import syntax_of
from .templates import BUILTINS, ITEMS, START, formula_of, statements_of

_BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
_BINARY |= {ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.MatMult: "matmul"}
_BINARY |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_UNARY: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_TESTS: dict[type, Any] = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_TESTS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not}
_CONSTRUCTS = {ast.Dict: "a dictionary", ast.Set: "a set", ast.JoinedStr: "an f-string", ast.FunctionDef: "a `def`"}
_CONSTRUCTS |= {ast.DictComp: "a dictionary", ast.SetComp: "a set", ast.GeneratorExp: "a generator that is kept"}
_EXACT_TEMPLATES = (list, sum, any, all)  # Python can run their statements in place of the builtin
_ITERATORS: tuple[type, ...] = (enumerate, zip, reversed, type(reversed([])))
_MOST_UNROLLED, _LONGEST_UNROLLED_RANGE, _DEEPEST = 64, 4, 24
_MOST_STATEMENTS = 20_000


@dataclass
class Knowledge:
    """Holds what one attempt at a region has learnt for the next."""

    lists: dict[Hashable, Kinds] = field(default_factory=dict)  # those that change, by where they are made
    kinds: dict[tuple[ast.AST, str], dict[Any, Any]] = field(default_factory=dict)
    attributes: dict[Key, Assigned] = field(default_factory=dict)
    float_sums: set[Hashable] = field(default_factory=set)
    irregular: set[ast.ListComp] = field(default_factory=set)  # the comprehensions that cannot fill an array
    settles: bool = False  # arrays are stored at each side exit, so that they can be handed over
    head: Head | None = None  # of a statement with a comprehension


def _or_mark(value: Any) -> Any:
    """Gives a variable's value as a piece passes it on, with a mark where it has none."""
    if type(value) is Variant:
        return Variant(value.tag, list(map(_or_mark, value.options)))
    return TabError if value is UNBOUND else value


def _leaked_by(clauses: ast.expr, code: CodeType) -> str | None:
    """Gives a variable that a comprehension assigns with `:=`, and that is mentioned outside it too."""
    syntax = syntax_of(code)
    for name in (node.target.id for node in ast.walk(clauses) if isinstance(node, ast.NamedExpr)):
        trees = [clauses], syntax.body if syntax else []
        inside, everywhere = (sum(getattr(node, "id", "") == name for node in nodes_in(own)) for own in trees)
        if inside != everywhere or name not in (*code.co_varnames, *code.co_cellvars):
            return name
    return None


class Interpreter(Paths):
    def __init__(self, region: Region, frame: Frame, knowledge: Knowledge) -> None:
        super().__init__(region, frame, knowledge.kinds)
        region.trace.scaffolding.add(self)
        self.knowledge = knowledge
        self.operations = Operations(self, Attributes(region, knowledge.attributes))
        # By id: where each was made, and after how many forks.
        self._lists: dict[int, tuple[list[Any], Hashable, int]] = {}
        self._joined: dict[ast.ListComp, Any] = {}  # with the function of NumPy's that makes an array of each
        self._statements = 0
        self._outside_reads = 0  # within loops, of what another thread could change
        self.exits.settles, self.exits.own_lists = knowledge.settles, self._lists

    def stack(self) -> list[tuple[CodeType, int]]:
        return [(frame.code, frame.line) for frame in reversed(self.frames) if not frame.is_library]

    # Lists

    def new_list(self, items: list[Any], place: Hashable, name: str) -> Any:
        if place in self.knowledge.lists:
            return Listed(self.region, name.strip("<>"), self.knowledge.lists[place], items)
        self._lists.setdefault(id(items), (items, place, self.forks))
        return items

    def make_changeable(self, items: list[Any]) -> None:
        if id(items) in self._lists:
            self.knowledge.lists[self._lists[id(items)][1]] = []
            raise Retry

    def before_change(self, items: list[Any], is_at_run_time: bool) -> None:
        """Lets Python itself change a list that was made on this very path. Any other must become changeable."""
        _, place, forks = self._lists.get(id(items), (None, None, -1))
        if is_at_run_time or forks != self.forks or isinstance(place, str):
            self.make_changeable(items)
            raise refuse("a change to a list that others can see", "collect the items in a local list")

    # Calls

    def call(self, function: FunctionType, args: list[Any], kwargs: dict[str, Any]) -> Any:
        code = function.__code__
        if (syntax := syntax_of(code)) is None:
            raise Uncapturable(f"jitk finds no source text for {code.co_name}, or it is a generator")
        is_running = any(frame.liveness is syntax.liveness for frame in self.frames)
        if len(self.frames) > _DEEPEST or (is_running and not is_library(function)):
            raise refuse("recursion", "write it as a loop, with a list for its stack")
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        cells = function.__closure__ or ()
        free = {name: cell.cell_contents for name, cell in zip(code.co_freevars, cells, strict=True)}
        frame = Frame(code, syntax.liveness, syntax.variables, dict(bound.arguments), free, function.__globals__)
        frame.is_library = is_library(function)
        frame.body, frame.cells = None if frame.is_library else syntax.body, cells
        return self.run(frame, syntax.body)

    def run(self, frame: Frame, body: list[ast.stmt]) -> Any:
        def to_the_end() -> None:
            last = body[-1] if body and isinstance(body[-1], ast.Return) else None
            self.block(body[: len(body) - bool(last)])
            self._at(last or body[-1])
            frame.variables = {VALUE: self.evaluate(last.value) if last and last.value else None}

        self.frames.append(frame)
        try:
            self.within(frame.returns, to_the_end)
        finally:
            self.frames.pop()
            self._locate()
        return frame.variables.pop(VALUE)

    def gather(self, function: Any, items: Any, start: list[Any], clauses: Any = None) -> Any:
        """Traces `sum`, `list` or their kin, over items or a comprehension, as the loop that it stands for."""
        outer, place = self.frame, clauses or (self.frame.code, self.frame.line)
        if clauses and (name := _leaked_by(clauses, outer.code)):
            raise refuse(f"a comprehension that assigns to `{name}` for its function", "write it as a loop")
        is_compensated = function is sum and place in self.knowledge.float_sums
        body, liveness = statements_of(math.fsum if is_compensated else function, clauses, outer.line)
        variables = {ITEMS: items, START: start[0] if start else 0, **self._builtins()}
        free = ChainMap(outer.variables, outer.free)  # type: ignore[arg-type]
        frame = Frame(outer.code, liveness, {*assigned_in(body), *variables}, variables, free, outer.globals)
        frame.is_library = outer.is_library
        frame.body = body if function in _EXACT_TEMPLATES and not (is_compensated or outer.is_library) else None
        result = self.run(frame, body)
        kinds = set(map(kind_of, options_of(result)))
        if function is sum and sys.version_info >= (3, 12) and kinds & {float, complex}:
            if not kinds <= {int, float} or start:
                raise refuse("this `sum` of Python numbers, whose rounding Python compensates", "add them up in a loop")
            if not is_compensated:
                self.knowledge.float_sums.add(place)
                raise Retry
        return result

    def _comprehension(self, clauses: ast.ListComp, items: Any) -> Any:
        """Gives a comprehension's list, or else the array that NumPy is about to make of that."""
        region, function = self.region, self._joined.get(clauses)
        sequence = counted(region, items) if function and clauses not in self.knowledge.irregular else None
        if not sequence or not (region.is_local(sequence.count) or hint(sequence.count) > _LONGEST_UNROLLED_RANGE):
            return self.gather(list, items, [], clauses)
        rows = Rows(region, sequence.count, function)
        self.gather(enumerate, enumerated(region, sequence), [rows], clauses)
        if (array := rows.array()) is None:
            self.knowledge.irregular.add(clauses)
            raise Retry
        return array

    def by_formula(self, function: Any, *args: Any) -> Any:
        outer, (body, liveness) = self.frame, formula_of(function, len(args), self.frame.line)
        variables = dict(zip(("<a>", "<b>", "<c>"), args, strict=False))
        frame = Frame(outer.code, liveness, {*assigned_in(body), *variables}, variables, self._builtins(), {})
        frame.is_library = outer.is_library
        return self.run(frame, body)

    def _builtins(self) -> dict[str, Any]:
        """Gives the builtins that the templates call, as traced code would find them."""
        return {name: self.region.trace.capture.enter_fixed(value) for name, value in BUILTINS.items()}

    # Statements

    def _at(self, statement: ast.stmt) -> None:
        self.frame.begin(statement)
        self._locate()

    def _locate(self) -> None:
        frame = next(frame for frame in reversed(self.frames) if not frame.is_library)
        self.region.graph.origin, self.region.is_trusting = origin_of(frame.code, frame.line), self.frame.is_library

    def block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self._at(statement)
            self._statements += 1
            if self._statements > _MOST_STATEMENTS:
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
                found = self.evaluate(value)
                is_new = type(found) is list and isinstance(value, ast.List | ast.ListComp | ast.BinOp)
                self._bind(name, self.new_list(found, statement, name) if is_new else found)
            case ast.Assign(targets, value):
                found = self.evaluate(value)
                # Python would repeat the stores before a side exit, which is harmless only for numbers.
                frame.is_repeatable = are_numbers(*(found if type(found) is tuple else [found]))
                for target in targets:
                    self.assign(target, found)
                frame.is_repeatable = True
            case ast.AugAssign():
                self._update(statement)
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
                frame.variables = {VALUE: value and self.evaluate(value)}
                raise self.jump(frame.returns)
            case ast.Raise(None) if frame.is_library:
                raise Exit
            case ast.Raise(error, None) if error:
                self._raise(*self._error(error))
            case ast.Assert() if __debug__ and internals.has_pytests_asserts(frame.code):
                # Python puts pytest's message together.
                self._branch(self._test_of(statement), lambda: None, lambda: self._raise(None, []), frame.own)
            case ast.Try([ast.Assign([ast.Name(holder)], ast.Name(name))], [arm]) if UNBOUND_MARK in read_in([arm]):
                self._bind(holder, _or_mark(frame.variables.get(name, UNBOUND)))
            case ast.Assert(_, message) if __debug__:
                fail = partial(self._raise, AssertionError, [message] if message else [])
                self._branch(self._test_of(statement), lambda: None, fail, live)
            case ast.Pass() | ast.Assert() | ast.AnnAssign(value=None):
                pass
            case _:
                raise refuse(_CONSTRUCTS.get(type(statement)) or f"`{type(statement).__name__.lower()}`")

    def _test_of(self, statement: ast.If | ast.While | ast.Assert) -> Node | bool:
        """Gives the truth of its test. If that can end a loop, the loop also leaves when what it read is changed."""
        reads, truth = self._outside_reads, self.test(statement.test)
        kinds = set(map(type, ast.walk(statement)))
        jumps = bool(self.frame.loops) and (type(statement) is ast.While or ast.Return in kinds or jumps_out(statement))
        if jumps or (self.is_in_loop() and not kinds.isdisjoint((ast.Raise, ast.Assert))):
            is_direct, is_settled = self._outside_reads > reads, not isinstance(truth, Node)
            if is_direct or (is_settled and self._outside_reads and not isinstance(statement.test, ast.Constant)):
                self.exits.watch(is_binding=jumps and is_direct and is_settled)
        return truth

    def _note_read(self, value: Any) -> None:
        is_fixed = callable(value) or type(value) is float or isinstance(value, ModuleType)
        is_fixed |= is_array(value) and not value.is_scalar  # its elements are read each time
        self._outside_reads += not (is_fixed or self.frame.is_library) and self.is_in_loop()

    def is_in_loop(self) -> bool:
        return any(frame.loops for frame in self.frames)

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
        is_constant = all(isinstance(argument, ast.Constant) for argument in arguments)
        if not is_constant or type(kind) is not type or not issubclass(kind, Exception):
            raise Exit  # Python puts the exception together
        args = self._all(arguments)
        self.region.require(self.region.graph.const(False, BOOL), lambda *_: kind(*args))
        raise Unreachable

    def _bind(self, name: str, value: Any) -> None:
        if name not in self.frame.own or name in self.frame.liveness.captured:
            raise refuse(f"an assignment to `{name}`, which other functions can see", "use a local variable")
        if type(value) in (Array, Weak) and self.region.is_own(value.storage) and value.storage.node:
            self.region.labels.setdefault(value.storage.node, name.strip("<>"))
        self.frame.variables[name] = value

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, value)
            case ast.Subscript(container, key):
                self.operations.set_item(self.evaluate(container), self.evaluate(key), value)
            case ast.Tuple(targets) | ast.List(targets) if not any(isinstance(x, ast.Starred) for x in targets):
                for inner, item in zip(targets, self._unpacked(value, len(targets)), strict=True):
                    self.assign(inner, item)
            case ast.Attribute(owner, name):
                self.operations.set_attribute(self.evaluate(owner), name, value, self.is_in_loop())
            case _:
                raise refuse("an assignment to a starred name")

    def _unpacked(self, value: Any, count: int) -> tuple[Any, ...]:
        if type(value) is Variant:
            return self.operations.for_each_option(self._unpacked, [value, count], False)  # type: ignore[no-any-return]
        if sequence := counted(self.region, value):
            self.region.assume_within(sequence.count, count, count)
            return tuple(map(sequence.item, range(count)))
        if len(items := tuple(self._items(value))) != count:
            raise Exit
        return items

    def _update(self, statement: ast.AugAssign) -> None:
        function = getattr(operator, f"i{_BINARY[type(statement.op)]}")
        target, operations = statement.target, self.operations
        if isinstance(target, ast.Name):
            old = self._load(target.id)
            return self._bind(target.id, operations.operate(function, old, self.evaluate(statement.value)))
        if isinstance(target, ast.Attribute):
            old = operations.get_attribute(owner := self.evaluate(target.value), target.attr)
            self.frame.known.append((statement, old))
            new = operations.operate(function, old, self.evaluate(statement.value))
            if new is not old or kind_of(old):
                is_sum = isinstance(statement.op, ast.Add | ast.Sub)
                operations.set_attribute(owner, target.attr, new, self.is_in_loop(), is_sum)
            return None
        container, key = self.evaluate(target.value), self.evaluate(target.slice)
        old = operations.get_item(container, key)
        self.frame.known.append((statement, old))
        new = operations.operate(function, old, self.evaluate(statement.value))
        is_done = new is old and type(old) is type(container) is Array and old.storage is container.storage
        return None if is_done else operations.set_item(container, key, new)

    def _items(self, value: Any) -> Iterator[Any]:
        """Yields the items of a Python container. An iterator from outside is refused, as it cannot be wound back."""
        is_view = type(value).__name__.startswith("dict_")
        is_ours = type(value) in _ITERATORS and self.region.is_fresh(value)
        if not (is_ours or is_view or isinstance(value, tuple | list | dict | str | frozenset)):
            raise refuse(f"going over a {value.__class__.__name__}", "make an array of it")
        for count, item in enumerate(value):
            if count > _MOST_UNROLLED:
                raise refuse(f"going over more than {_MOST_UNROLLED} Python objects", "make an array of them")
            yield item

    def for_loop(self, loop: ast.For, iterable: Any, may_unroll: bool = True) -> None:
        if type(iterable) is Variant:
            raise refuse("going over a value whose type changes")
        if type(iterable) is Counted and iterable.is_iterator and getattr(loop.iter, "id", ITEMS) != ITEMS:
            raise refuse("an iterator that is kept in a variable")
        sequence, frame = counted(self.region, iterable), self.frame
        count = sequence.count if sequence and not sequence.lists else None
        is_short = type(count) is int and count <= _LONGEST_UNROLLED_RANGE
        is_light = not any(isinstance(node, LOOPS) for node in nodes_in(loop.body))
        if sequence and not (may_unroll and is_short and is_light):

            def step(item: Any, _: Target) -> None:
                self.assign(loop.target, item)
                self.block(loop.body)

            return self.repeat(loop, assigned_in([loop]), iterable, sequence, step, lambda: self.block(loop.orelse))
        leave = Target(Scope("after", []), frame.liveness.after[loop])

        def unrolled() -> None:
            items = iterable if sequence or type(iterable) is list else tuple(self._items(iterable))
            each = map(sequence.item, range(hint(sequence.count))) if sequence else self._items(items)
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
            self._at(loop)
            self._branch(self._test_of(loop), lambda: None, lambda: end(leave), frame.own)
            reads = self._outside_reads
            self.block(loop.body)
            if self._outside_reads > reads:  # its test may go by a variable that holds a flag
                self.exits.watch(is_binding=False)

        self.repeat(loop, assigned_in([loop]), None, None, step, lambda: None)

    # Expressions

    def _load(self, name: str) -> Any:
        frame = self.frame
        if name not in frame.own and name not in frame.free:
            if frame.is_library:
                return self.operations.from_library(ChainMap(frame.globals, vars(builtins))[name])
            try:
                found = frame.globals[name]
            except KeyError:
                raise Exit from None
            self._note_read(found)
            return found
        value = frame.variables.get(name, UNBOUND) if name in frame.own else frame.free[name]
        if type(value) is Variant and any(option is UNBOUND for option in value.options):
            bound = [option for option in value.options if option is not UNBOUND]
            number = next(number for number, option in enumerate(value.options) if option is UNBOUND)
            self.region.require(self.region.op(ops.NOT_EQUAL, value.tag, number))
            options = [bound[0] if x is UNBOUND else x for x in value.options]
            return bound[0] if len(bound) == 1 else Variant(value.tag, options)
        if value is UNBOUND:
            raise Exit
        if name not in frame.own or (isinstance(value, list | dict | set) and id(value) not in self._lists):
            self._note_read(value)
        return value

    def test(self, expression: ast.expr) -> Node | bool:
        """Gives the truth of an expression, which unlike its value has one type on all paths."""
        return self._noted(expression, self._truth_of)  # type: ignore[no-any-return]

    def evaluate(self, expression: ast.expr) -> Any:
        return self._noted(expression, self._value_of)

    def _noted(self, expression: ast.expr, work_out: Callable[[ast.expr], Any]) -> Any:
        """Keeps the value until its statement is done, so that Python would not repeat the expression's effects."""
        frame, count = self.frame, len(self.frame.known)
        value = work_out(expression)
        if hasattr(expression, "lineno"):  # otherwise it is the rest of an `and` or an `or`
            frame.known[count:] = [] if isinstance(expression, ast.Constant) else [(expression, value)]
            self.exits.mark()
        return value

    def _truth_of(self, expression: ast.expr) -> Node | bool:
        operations = self.operations
        match expression:
            case ast.UnaryOp(ast.Not(), operand):
                truth = self.test(operand)
                return self.region.op(ops.INVERT, truth) if isinstance(truth, Node) else not truth
            case ast.BoolOp(op, [first, *rest]) if rest:
                later = lambda: operations.as_bool(self.test(ast.BoolOp(op, rest) if rest[1:] else rest[0]))  # noqa: E731
                arms = (later, lambda: False) if isinstance(op, ast.And) else (lambda: True, later)
                return operations.truth(self.choose(self.test(first), *arms))
        return operations.truth(self.evaluate(expression))

    def _all(self, expressions: list[ast.expr]) -> list[Any]:
        values = []
        for x in expressions:
            value = self.evaluate(x.value if isinstance(x, ast.Starred) else x)
            if not isinstance(x, ast.Starred):
                values.append(value)
            elif (sequence := counted(self.region, value)) and not self.region.is_local(sequence.count):
                values += self._unpacked(value, int(sequence.count))
            else:
                values += self._items(value)
        return values

    def _value_of(self, expression: ast.expr) -> Any:
        operations = self.operations
        match expression:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._load(name)
            case ast.BinOp(left, op, right):
                return operations.operate(getattr(operator, f"__{_BINARY[type(op)]}__"), *self._all([left, right]))
            case ast.UnaryOp(ast.Not()):
                return operations.as_bool(self.test(expression))
            case ast.UnaryOp(op, operand):
                return operations.operate(_UNARY[type(op)], self.evaluate(operand))
            case ast.BoolOp(op, [first, *rest]):
                value = self.evaluate(first)
                later = partial(self.evaluate, ast.BoolOp(op, rest) if rest[1:] else rest[0])
                arms = (later, lambda: value) if isinstance(op, ast.And) else (lambda: value, later)
                return self.choose(operations.truth(value), *arms)
            case ast.IfExp(test, body, orelse):
                return self.choose(self.test(test), lambda: self.evaluate(body), lambda: self.evaluate(orelse))
            case ast.Compare(left, tests, comparators):
                return self._compare(self.evaluate(left), tests, comparators)
            case ast.Subscript(container, key):
                return operations.get_item(*self._all([container, key]))
            case ast.Slice(lower, upper, step):
                return slice(*(bound and self.evaluate(bound) for bound in (lower, upper, step)))
            case ast.Attribute(owner, name):
                found = operations.get_attribute(whose := self.evaluate(owner), name)
                if self.region.trace.capture.target_of(whose)[1] or type(whose) is CellType:
                    self._note_read(found)
                return found
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(expression, ast.Tuple) else list)(self._all(items))
            case ast.ListComp():
                items = self.evaluate(expression.generators[0].iter)
                return self._calling(expression, self._comprehension, expression, items)
            case ast.NamedExpr(target, value):
                self.assign(target, found := self.evaluate(value))
                return found
            case ast.Call():
                return self._call(expression)
        raise refuse(_CONSTRUCTS.get(type(expression)) or f"`{type(expression).__name__.lower()}`")

    def _compare(self, left: Any, tests: list[ast.cmpop], comparators: list[ast.expr]) -> Any:
        operations, right = self.operations, self.evaluate(comparators[0])
        if isinstance(tests[0], ast.In | ast.NotIn):
            found = operations.operate(operator.xor, operations.contains(right, left), isinstance(tests[0], ast.NotIn))
        else:
            found = operations.operate(_TESTS[type(tests[0])], left, right)
        if len(tests) == 1:
            return found
        rest = partial(self._compare, right, tests[1:], comparators[1:])
        return self.choose(operations.truth(found), rest, lambda: found)

    def _calling(self, expression: ast.expr | None, call: Callable[..., Any], *args: Any) -> Any:
        """Makes a call in which the first frame that is opened returns the expression's value."""
        frame, self.frame.calling = self.frame, expression
        try:
            return call(*args)
        finally:
            frame.calling = None

    def _call(self, call: ast.Call) -> Any:
        callee = self.evaluate(call.func)
        if is_path(call.func):
            del self.frame.known[-1:]  # Python can look it up again
        if call.args and isinstance(clauses := call.args[0], ast.GeneratorExp) and not call.keywords:
            if not any(callee is known for known in ([sum] if call.args[1:] else [sum, min, max, any, all, list])):
                raise refuse("a generator expression outside sum, min, max, any, all and list")
            items = self.evaluate(clauses.generators[0].iter)
            return self._calling(call, self.gather, callee, items, self._all(call.args[1:]), clauses)
        target, source = self.region.trace.capture.target_of(callee)
        is_joiner = len(call.args) == 1 and not call.keywords and any(target is known for known in JOINERS)
        is_reduction = bool(call.args) and any(target is known for known in REDUCTIONS)
        nested = nested_comprehensions(call.args[0]) if is_joiner or is_reduction else []
        self._joined |= {clauses: target if clauses is nested[0] else np.array for clauses in nested}
        args = self._all(call.args)
        self._joined = {clauses: function for clauses, function in self._joined.items() if clauses not in nested}
        if nested and is_joiner and type(args[0]) is Array:
            self.region.trace.script.require_same(source, target)
            return args[0]
        if any(keyword.arg is None for keyword in call.keywords):
            raise refuse("`**` in a call")
        named = {str(k.arg): self.evaluate(k.value) for k in call.keywords}
        is_builtin = type(callee) in (type, BuiltinFunctionType)  # it may call a function of the user's many times
        result = self._calling(None if is_builtin else call, self.operations.call, callee, args, named)
        if type(result) in _ITERATORS:
            if not all(isinstance(arg, tuple | list | int) or self.region.is_fresh(arg) for arg in args):
                raise refuse("going over an iterator from outside")
            self.region.fresh.append(result)
        return result
