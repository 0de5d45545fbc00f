"""Walks the expressions of a region, with stand-ins for their values."""

from __future__ import annotations

import ast
import builtins
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..codegen.graph import ops
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..errors import Uncapturable, Untraceable
from ..lib import dicts, sets
from ..numpy_api.operands import is_array
from ..trace.array import Array
from ..trace.region import Region
from . import calls  # noqa: F401 - gives calls their meanings
from .attributes import Attributes
from .callbacks import Callbacks, has_held, joined
from .calling import Calling
from .composites import is_named_tuple, parts_of_tuple
from .forms import are_numbers
from .frames import Frame
from .functions import Closure, Generator, code_of, variables_of
from .hoisting import is_path
from .knowledge import Knowledge, Retry
from .liveness import LOOPS
from .operations import Operations
from .operators import varies
from .scalars import UNBOUND, Exit, Variant, refuse
from .sequences import Counted, counted, enumerated
from .stacking import JOINERS, REDUCTIONS, Rows, nested_comprehensions
from .strings import is_text
from .syntax import syntax_of

BINARY = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"}
BINARY |= {ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.MatMult: "matmul"}
BINARY |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_UNARY: dict[type, Any] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_TESTS: dict[type, Any] = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_TESTS |= {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not}
_ITERATORS: tuple[type, ...] = (enumerate, zip, reversed, type(reversed([])))
# These are likely to give a few constant keys.
_BY_NAME: tuple[type, ...] = (dict, type({}.keys()), type({}.items()), zip, tuple)
_GATHERERS = (sum, min, max, any, all, list)
MOST_UNROLLED, LONGEST_UNROLLED_RANGE = 64, 4
_BY_IDENTITY = (operator.is_, operator.is_not, id)  # a call back would give these copies
_FEW = 1024  # elements


def is_iterator(value: Any) -> bool:
    return type(value) is Generator or (type(value) is Counted and value.is_iterator)


class Expressions(Calling):
    def __init__(self, region: Region, frame: Frame, knowledge: Knowledge) -> None:
        super().__init__(region, frame, knowledge)
        self.operations = Operations(self, Attributes(region, knowledge.attributes))
        self.callbacks, self.has_read_state = Callbacks(self), False
        self.outside_reads = 0  # within loops, of what another thread could change
        self._joined: dict[ast.ListComp, Any] = {}  # with the function of NumPy's that makes an array of each

    def is_in_loop(self) -> bool:
        return any(frame.loops for frame in self.frames)

    def _note_read(self, value: Any) -> None:
        is_fixed = callable(value) or isinstance(value, ModuleType)
        self.has_read_state |= not (is_fixed or self.frame.is_library)
        is_fixed |= type(value) is float
        is_fixed |= is_array(value) and not value.is_scalar  # its elements are read each time
        self.outside_reads += not (is_fixed or self.frame.is_library) and self.is_in_loop()

    def load(self, name: str) -> Any:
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
        value = self.bound(frame.variables.get(name, UNBOUND) if name in frame.own else frame.free[name])
        if name in frame.boxed:
            return self.operations.get_item(value, 0)
        if is_iterator(value):
            self._use_up(name)
        is_foreign = isinstance(value, list | dict | set) and id(value) not in self.heap.own
        if is_foreign or (name not in frame.own and frame.cells is not None):
            self._note_read(value)
        return value

    def bound(self, value: Any) -> Any:
        """Gives a variable's value, and leaves it to Python to raise the error where it has none."""
        if type(value) is Variant and any(option is UNBOUND for option in value.options):
            bound = [option for option in value.options if option is not UNBOUND]
            number = next(number for number, option in enumerate(value.options) if option is UNBOUND)
            self.region.require(self.region.op(ops.NOT_EQUAL, value.tag, number))
            options = [bound[0] if x is UNBOUND else x for x in value.options]
            return bound[0] if len(bound) == 1 else Variant(value.tag, options)
        if value is UNBOUND:
            raise Exit
        return value

    def _use_up(self, name: str) -> None:
        """Sees to it that an iterator is read once for each time that it is assigned, since it has no state here."""
        frame = self.frame
        if not frame.is_library and (name not in frame.own or frame.iterators.get(name, 0) != len(frame.loops)):
            raise refuse("an iterator that is used more than once", "make a list of it")
        frame.iterators[name] = -1

    def test(self, expression: ast.expr) -> Node | bool:
        """Gives the truth of an expression, which unlike its value has one type on all paths."""
        return self._noted(expression, self._truth_of)  # type: ignore[no-any-return]

    def evaluate(self, expression: ast.expr) -> Any:
        return self._noted(expression, self._value_of)

    def _noted(self, expression: ast.expr, work_out: Callable[[ast.expr], Any]) -> Any:
        """Keeps the value until its statement is done, so that Python would not repeat the expression's effects."""
        frame, count, outer = self.frame, len(self.frame.known), self.frame.expression
        is_written = hasattr(expression, "lineno")  # otherwise it is the rest of an `and` or an `or`
        frame.expression = expression if is_written else outer
        try:
            value = self.heap.current(work_out(expression))
        finally:
            frame.expression = outer
        if is_written:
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

    def items(self, value: Any) -> Iterator[Any]:
        """Yields the items of a Python container. An iterator from outside is refused, as it cannot be wound back."""
        value = parts_of_tuple(value) if is_named_tuple(value) else value
        is_view = type(value).__name__.startswith("dict_")
        is_ours = type(value) in _ITERATORS and self.region.is_fresh(value)
        if not (is_ours or is_view or isinstance(value, tuple | list | dict | str | bytes | set | frozenset)):
            raise refuse(f"going over a {value.__class__.__name__}", "make an array of it")
        for count, item in enumerate(value):
            if max(count, operator.length_hint(value) - 1) > MOST_UNROLLED:
                raise refuse(f"going over more than {MOST_UNROLLED} Python objects", "make an array of them")
            yield self.heap.current(item)

    def unpacked(self, value: Any, count: int) -> tuple[Any, ...]:
        if type(value) is Variant:
            return self.operations.for_each_option(self.unpacked, [value, count], False)  # type: ignore[no-any-return]
        if value is None:
            raise Exit
        if sequence := counted(self.region, self.gather(list, value, []) if type(value) is Generator else value):
            self.region.assume_within(sequence.count, count, count)
            return tuple(map(sequence.item, range(count)))
        if len(items := tuple(self.items(value))) != count:
            raise Exit
        return items

    def all(self, expressions: list[ast.expr]) -> list[Any]:
        values = []
        for x in expressions:
            value = self.evaluate(x.value if isinstance(x, ast.Starred) else x)
            if not isinstance(x, ast.Starred):
                values.append(value)
            elif (sequence := counted(self.region, value)) and not self.region.is_local(sequence.count):
                values += self.unpacked(value, int(sequence.count))
            else:
                values += self.items(value)
        return values

    def _value_of(self, expression: ast.expr) -> Any:
        operations = self.operations
        match expression:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.load(name)
            case ast.BinOp(left, op, right):
                return self._operate(expression, getattr(operator, f"__{BINARY[type(op)]}__"), self.all([left, right]))
            case ast.UnaryOp(ast.Not()):
                return operations.as_bool(self.test(expression))
            case ast.UnaryOp(op, operand):
                return self._operate(expression, _UNARY[type(op)], [self.evaluate(operand)])
            case ast.BoolOp(op, [first, *rest]):
                value = self.evaluate(first)
                later = partial(self.evaluate, ast.BoolOp(op, rest) if rest[1:] else rest[0])
                arms = (later, lambda: value) if isinstance(op, ast.And) else (lambda: value, later)
                return self.choose(operations.truth(value), *arms)
            case ast.IfExp(test, body, orelse):
                return self.choose(self.test(test), lambda: self.evaluate(body), lambda: self.evaluate(orelse))
            case ast.Compare(left, [test], [right]) if not isinstance(test, ast.In | ast.NotIn):
                return self._operate(expression, _TESTS[type(test)], self.all([left, right]))
            case ast.Compare(left, tests, comparators):
                return self._compare(self.evaluate(left), tests, comparators)
            case ast.Subscript(container, key):
                both = self.all([container, key])
                return self._or_python(expression, operator.getitem, both, {}, lambda: operations.get_item(*both))
            case ast.Slice(lower, upper, step):
                return slice(*(bound and self.evaluate(bound) for bound in (lower, upper, step)))
            case ast.Attribute(owner, name):
                if has_held(whose := self.evaluate(owner)):
                    return self._by_python(expression, getattr, [whose, name], {})
                found = self.bound(self.calling(expression, operations.get_attribute, whose, name))
                if self.region.trace.capture.target_of(whose)[1] or type(whose) is CellType:
                    self._note_read(found)
                return found
            case ast.NamedExpr(target, value):
                self.assign(target, found := self.evaluate(value))
                return found
            case ast.Call():
                return self._call(expression)
            case ast.Lambda():
                return self.closure(expression)
            case ast.JoinedStr():
                return self._by_python(expression, joined, self._pieces(expression), {})
        return self._display(expression)

    def _pieces(self, text: Any) -> list[Any]:
        """Gives the arguments with which `joined` does the work of an f-string."""
        return [
            (self.evaluate(x.value), x.conversion, tuple(self._pieces(x.format_spec) if x.format_spec else ()))
            if isinstance(x, ast.FormattedValue)
            else x.value
            for x in text.values
        ]

    def _operate(self, expression: ast.expr, function: Any, args: list[Any]) -> Any:
        if type(args[0]) is str and function is operator.mod and varies(args):
            return self._by_python(expression, function, args, {})
        return self._or_python(expression, function, args, {}, lambda: self.operations.operate(function, *args))

    def _by_python(self, expression: ast.expr, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        cause = self.knowledge.called_back.get(expression)
        if not self.callbacks.is_possible:
            raise cause or refuse("an f-string" if function is joined else "this use of an object of Python's")
        try:
            return self.callbacks.trace(expression, function, args, kwargs)
        except Uncapturable as refusal:
            raise cause or refusal from None

    def _or_python(
        self, expression: ast.expr, function: Any, args: list[Any], kwargs: dict[str, Any], trace: Callable[[], Any]
    ) -> Any:
        """Traces an operation. If that is refused, the next attempt has the region call Python for it."""
        knowledge, is_possible = self.knowledge, self.callbacks.is_possible
        if expression in knowledge.called_back or has_held((function, *args, *kwargs.values())):
            return self._by_python(expression, function, args, kwargs)
        try:
            return trace()
        except (Uncapturable, Untraceable) as refusal:
            if (
                knowledge.is_stale
                or not (is_possible and self.callbacks.outputs)
                or not self._may_leave(function, [*args, *kwargs.values()])
            ):
                raise
            reason, remedy = str(refusal), refusal.remedy
            origin = getattr(refusal, "origin", None) or self.region.graph.origin
            knowledge.called_back[expression] = Uncapturable(reason, remedy, origin)
            raise Retry from None

    def _may_leave(self, function: Any, args: list[Any]) -> bool:
        """Says whether a call back is the best way. Code that can be traced outside a region may do better there."""
        capture = self.region.trace.capture
        target, leaves = (
            capture.target_of(function)[0],
            [x for arg in args for x in (arg if type(arg) in (tuple, list) else [arg])],
        )
        if any(capture.has_rules_for(value) for value in (target, *leaves)):
            return False
        if any(target is own for own in _BY_IDENTITY):
            return False
        if not capture.enters(target):
            has_arrays = any(is_array(x) and hint(x.layout.size) > _FEW for x in leaves)
            return self.knowledge.has_heap or not (has_arrays and capture.compiles_outside_regions(target))
        syntax = type(target) is FunctionType and syntax_of(target.__code__)
        has_loops = syntax and any(isinstance(statement, LOOPS) for statement in syntax.statements)
        sizes = [hint(x.layout.size) if is_array(x) else 0 if are_numbers(x) or is_text(x) else inf for x in leaves]
        return type(target) is FunctionType and not has_loops and max([self.region.largest_array, *sizes]) <= _FEW

    def _display(self, expression: ast.expr) -> Any:
        """Traces what spells out a container."""
        call = self.heap.call
        match expression:
            case ast.Tuple(items) | ast.List(items):
                if any(map(is_iterator, values := self.all(items))):
                    raise refuse("an iterator that is kept in a container")
                return tuple(values) if isinstance(expression, ast.Tuple) else self.made(values)
            case ast.Dict(keys, values):
                pairs = [pair for key, value in zip(keys, values, strict=True) for pair in self._pairs(key, value)]
                is_record = all(type(key) is str for key, _ in pairs) if pairs else self._has_named_arrays()
                return self.made(dict(pairs)) if is_record else call(dicts.dict_of, tuple(pairs))
            case ast.Set(items):
                return self._set(tuple(self.all(items)), expression)
            case ast.ListComp():
                items = self.evaluate(expression.generators[0].iter)
                return self.calling(expression, self._comprehension, expression, items)
            case ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                items = self.evaluate(expression.generators[0].iter)
                if isinstance(expression, ast.DictComp) and type(items) in _BY_NAME:
                    return self.calling(expression, self.gather, dict, items, [self.made({})], expression)
                generator = self.generator_for(expression, items)
                if isinstance(expression, ast.GeneratorExp):
                    return generator
                return call(sets.set_of if isinstance(expression, ast.SetComp) else dicts.dict_of, generator)
        raise refuse(f"`{type(expression).__name__.lower()}`")

    def _pairs(self, key: ast.expr | None, value: ast.expr) -> list[tuple[Any, ...]]:
        if key:
            return [tuple(self.all([key, value]))]
        if type(mapping := self.evaluate(value)) is not dict:
            raise refuse("this `**` in a dictionary")
        return list(mapping.items())

    def _has_named_arrays(self) -> bool:
        """Says whether a variable holds a dictionary of arrays. An empty one is then likely to be filled like it."""
        mappings = (value for value in self.frame.variables.values() if type(value) is dict)
        return any(is_array(item) and not item.is_scalar for mapping in mappings for item in mapping.values())

    def _set(self, items: tuple[Any, ...], display: ast.Set) -> Any:
        """Traces a set's display. Python may fold one of constants, which gives its items other slots."""
        made = self.operations.call(set, [items], {})
        if len(items) < 3 or any(isinstance(node, ast.Name) for node in ast.walk(display)):
            return made
        real = eval(compile(ast.Expression(display), "<set>", "eval"), {})
        if [key for _, key in sets.set_of(items).copy().in_order()] != list(real):
            raise refuse("this set of constants", "make it before the function, or use a tuple")
        return self.heap.call(sets.Set.copy, made)

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Closure:
        frame, arguments = self.frame, node.args
        if getattr(node, "decorator_list", None) or not (code := code_of(node, frame.code)):
            raise refuse("this inner function", "define it before the function")
        names = [x.arg for x in (*arguments.posonlyargs, *arguments.args)][::-1][: len(arguments.defaults)][::-1]
        given = [*zip(names, arguments.defaults, strict=True)]
        given += [
            (x.arg, default) for x, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if default
        ]
        made = Closure(code, frame.globals, variables_of(frame), {name: self.evaluate(x) for name, x in given})
        made.boxed, made.made_at = frame.boxed, self.now() if given else -1
        return made

    def _comprehension(self, clauses: ast.ListComp, items: Any) -> Any:
        """Gives a comprehension's list, or else the array that NumPy is about to make of that."""
        region, function = self.region, self._joined.get(clauses)
        sequence = counted(region, items) if function and clauses not in self.knowledge.irregular else None
        if not sequence or not (region.is_local(sequence.count) or hint(sequence.count) > LONGEST_UNROLLED_RANGE):
            return self.gather(list, items, [], clauses)
        rows = Rows(region, sequence.count, function)
        self.gather(enumerate, enumerated(region, sequence), [rows], clauses)
        if (array := rows.array()) is None:
            self.knowledge.irregular.add(clauses)
            raise Retry
        return array

    def _compare(self, left: Any, tests: list[ast.cmpop], comparators: list[ast.expr]) -> Any:
        operations, is_search = self.operations, isinstance(tests[0], ast.In | ast.NotIn)
        if is_search and len(tests) == 1 and isinstance(display := comparators[0], ast.Set | ast.List):
            right = tuple(self.all(display.elts))  # which needs no memory
        else:
            right = self.evaluate(comparators[0])
        if is_search:
            found = operations.operate(operator.xor, operations.contains(right, left), isinstance(tests[0], ast.NotIn))
        else:
            found = operations.operate(_TESTS[type(tests[0])], left, right)
        if len(tests) == 1:
            return found
        rest = partial(self._compare, right, tests[1:], comparators[1:])
        return self.choose(operations.truth(found), rest, lambda: found)

    def calling(self, expression: ast.expr | None, call: Callable[..., Any], *args: Any) -> Any:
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
        is_gatherer = any(callee is known for known in ([sum] if call.args[1:] else _GATHERERS)) and not call.keywords
        if is_gatherer and call.args and isinstance(clauses := call.args[0], ast.GeneratorExp):
            items = self.evaluate(clauses.generators[0].iter)
            return self.calling(call, self.gather, callee, items, self.all(call.args[1:]), clauses)
        target, source = self.region.trace.capture.target_of(callee)
        is_joiner = len(call.args) == 1 and not call.keywords and any(target is known for known in JOINERS)
        is_reduction = bool(call.args) and any(target is known for known in REDUCTIONS)
        nested = nested_comprehensions(call.args[0]) if is_joiner or is_reduction else []
        self._joined |= {clauses: target if clauses is nested[0] else np.array for clauses in nested}
        args = self.all(call.args)
        self._joined = {clauses: function for clauses, function in self._joined.items() if clauses not in nested}
        if nested and is_joiner and type(args[0]) is Array:
            self.region.trace.script.require_same(source, target)
            return args[0]
        named: dict[str, Any] = {}
        for keyword in call.keywords:
            value = self.evaluate(keyword.value)
            if not keyword.arg and (type(value) is not dict or not named.keys().isdisjoint(value)):
                raise refuse("this `**` in a call")
            named |= {keyword.arg: value} if keyword.arg else value
        is_builtin = type(callee) in (type, BuiltinFunctionType)  # it may call a function of the user's many times
        usual = partial(self.calling, None if is_builtin else call, self.operations.call, callee, args, named)
        result = self._or_python(call, callee, args, named, usual)
        if type(result) in _ITERATORS:
            if not all(isinstance(arg, tuple | list | int) or self.region.is_fresh(arg) for arg in args):
                raise refuse("going over an iterator from outside")
            self.region.fresh.append(result)
        return result
