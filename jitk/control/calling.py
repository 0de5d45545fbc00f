"""Traces what takes a frame of its own: a call of a function, a generator, or a builtin that stands for a loop."""

from __future__ import annotations

import ast
import inspect
import math
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

from ..codegen.flow.ir import Scope
from ..errors import Uncapturable
from ..trace.region import Region
from ..trace.trace import origin_of
from .frames import VALUE, Frame, Suspended, Target, Variables
from .functions import Closure, Generator, frozen, specimen_of, variables_of
from .heap import Heap
from .knowledge import Knowledge, Retry
from .liveness import Liveness, assigned_in, nodes_in
from .meanings import is_library
from .paths import Paths
from .routines import Routines
from .scalars import UNBOUND, kind_of, options_of, refuse
from .sequences import Remaining
from .syntax import Syntax, syntax_of
from .templates import BUILTINS, ITEMS, START, formula_of, statements_of

_EXACT_TEMPLATES = (list, dict, sum, any, all, iter)  # Python can run their statements in place of the builtin
_DEEPEST = 48
_signature_of = lru_cache(maxsize=1024)(lambda code: inspect.signature(specimen_of(code)))


def _leaked_by(clauses: ast.expr, code: CodeType) -> str | None:
    """Gives a variable that a comprehension assigns with `:=`, and that is mentioned outside it too."""
    syntax = syntax_of(code, may_yield=True)
    for name in (node.target.id for node in ast.walk(clauses) if isinstance(node, ast.NamedExpr)):
        trees = [clauses], syntax.body if syntax else []
        inside, everywhere = (sum(getattr(node, "id", "") == name for node in nodes_in(own)) for own in trees)
        if inside != everywhere or name not in (*code.co_varnames, *code.co_cellvars):
            return name
    return None


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    return dict(zip(names, defaults, strict=True)) | (function.__kwdefaults__ or {})


def _bound(code: CodeType, defaults: dict[str, Any], args: list[Any], kwargs: dict[str, Any]) -> Variables:
    bound = (signature := _signature_of(code)).bind_partial(*args, **kwargs)
    bound.apply_defaults()
    given = defaults | bound.arguments
    if len(given) < len(signature.parameters):
        raise TypeError("an argument is missing")
    return {name: given[name] for name in signature.parameters}


class Calling(Paths):
    def __init__(self, region: Region, frame: Frame, knowledge: Knowledge) -> None:
        super().__init__(region, frame, knowledge)
        self.heap = region.heap = Heap(self, self._call_library)
        self.routines = Routines(self, knowledge)
        self.statements = 0  # that it has traced

    def block(self, body: list[ast.stmt]) -> None:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def evaluate(self, expression: ast.expr) -> Any:
        raise NotImplementedError

    def at(self, statement: ast.stmt) -> None:
        self.frame.begin(statement)
        self.locate()

    def locate(self) -> None:
        frame = next(frame for frame in reversed(self.frames) if not frame.is_library)
        self.region.graph.origin, self.region.is_trusting = origin_of(frame.code, frame.line), self.frame.is_library

    # Containers

    def _name(self) -> str:
        """Gives a name for a container that is being made."""
        statement = next(frame.statement for frame in reversed(self.frames) if not frame.is_library)
        return str(getattr(getattr(statement, "targets", [None])[0], "id", "items")).strip("<>")

    def made(self, container: Any) -> Any:
        """Gives what stands for a new list or dictionary. One of the library's is sure to be promoted."""
        if self.frame.is_library:
            return self.heap.new_list(self.site(), self._name(), container)
        return self.heap.made(container, self.site(), self._name(), self.forks)

    def instantiate(self, model: Any, args: list[Any]) -> Any:
        return self.heap.new_instance(self.site(), self._name(), model, *args)

    def may_change_now(self, container: Any) -> bool:
        """Says whether Python itself can change the container, since it was made on this very path."""
        self.heap.by_value.note_identity_matters(container)
        return self.heap.is_of_this_path(container) and not self.fields.is_tracked(container)

    def may_assign_field(self, owner: Any) -> bool:
        """Says whether the object's fields can be variables, since nothing else looks at it until the region ends."""
        heap, capture = self.heap, self.region.trace.capture
        if not heap.is_available or self.knowledge.routines:
            return False
        heap.by_value.note_identity_matters(owner)
        is_own = not capture.is_outside(owner) and capture.real_of_copy(owner) is None
        return heap.has_made(owner) or (is_own and not (capture.may_catch or capture.stores.has_changes()))

    def box(self, frame: Frame, name: str) -> None:
        """Puts a variable that an inner function assigns into a list of one item."""
        frame.variables[name] = self.heap.new_list((frame.code, name), name, [frame.variables[name]])

    # Functions

    def _call_library(self, function: FunctionType, *args: Any) -> Any:
        return self.call(function, list(args), {})

    def call(self, function: FunctionType | Closure, args: list[Any], kwargs: dict[str, Any]) -> Any:
        code = function.code if isinstance(function, Closure) else function.__code__
        if (syntax := syntax_of(code, may_yield=True)) is None:
            raise Uncapturable(f"jitk finds no source text for {code.co_name}")
        try:
            defaults = function.defaults if isinstance(function, Closure) else _defaults_of(function)
            arguments = _bound(code, defaults, args, kwargs)
        except TypeError:
            if is_library(function):
                raise refuse(f"this call of `{code.co_name}`") from None
            raise
        if syntax.is_generator:
            return self._generator(self._frame(function, syntax, arguments), syntax.body)
        is_running = not is_library(function) and any(frame.liveness is syntax.liveness for frame in self.frames)
        if code in self.knowledge.routines:
            self.knowledge.routines[code] |= is_running
            return self._invoke(function, syntax, arguments)
        if is_running:
            self.knowledge.routines[code] = True
            raise Retry
        if len(self.frames) > _DEEPEST:
            raise refuse("calls that are nested so deeply")
        before = self.statements
        result = self.run(self._frame(function, syntax, arguments), syntax.body)
        has_objects = self.fields.has_any or any(map(self.heap.by_value.shape_of, arguments.values()))
        if not (is_library(function) or has_objects) and self.routines.note_inlined(code, self.statements - before):
            raise Retry
        return result

    def _frame(self, function: FunctionType | Closure, syntax: Syntax, arguments: Variables) -> Frame:
        frame = Frame(syntax.code, syntax.liveness, syntax.variables, arguments, {}, {}, body=syntax.body)
        if isinstance(function, Closure):
            frame.free, frame.globals, frame.boxed = function.free, function.globals, function.boxed - frame.own
            frame.is_closure = True
        else:
            frame.cells, frame.globals = function.__closure__ or (), function.__globals__
            cells = zip(syntax.code.co_freevars, frame.cells, strict=True)
            frame.free, frame.is_library = {name: cell.cell_contents for name, cell in cells}, is_library(function)
            frame.body = None if frame.is_library and not syntax.is_generator else syntax.body
        frame.boxed |= syntax.rebound
        for name in sorted(syntax.rebound & arguments.keys()):
            self.box(frame, name)
        return frame

    def _invoke(self, function: FunctionType | Closure, syntax: Syntax, arguments: Variables) -> Any:
        def run(given: Variables, at_start: Callable[[], None]) -> Any:
            own = given.pop("<function>", function)
            return self.run(self._frame(own, syntax, given), syntax.body, at_start)

        # What a closure has from the function around it comes as arguments too.
        given = arguments | {"<function>": function} if isinstance(function, Closure) else arguments
        cells = () if isinstance(function, Closure) else tuple(map(id, function.__closure__ or ()))
        return self.routines.call(syntax.code, cells, {name: frozen(self.region, x) for name, x in given.items()}, run)

    def run(self, frame: Frame, body: list[ast.stmt], at_start: Callable[[], None] | None = None) -> Any:
        def to_the_end() -> None:
            if at_start:
                self.at(body[0])
                self.exits.mark()
                at_start()
            last = body[-1] if body and isinstance(body[-1], ast.Return) else None
            self.block(body[: len(body) - bool(last)])
            self.at(last or body[-1])
            value = self.evaluate(last.value) if last and last.value else None
            frame.last_variables, frame.variables = frame.variables, {VALUE: value}

        self.frames.append(frame)
        try:
            self.within(frame.returns, to_the_end)
        finally:
            self.frames.pop()
            self.locate()
        if frame.returns.is_jumped_to:  # each way out had variables of its own
            frame.last_variables = UNBOUND
        return frame.variables.pop(VALUE)

    # Builtins

    def _frame_for(self, function: Any, items: Any, start: list[Any], clauses: Any) -> tuple[Frame, list[ast.stmt]]:
        outer = self.frame
        if clauses and (name := _leaked_by(clauses, outer.code)):
            raise refuse(f"a comprehension that assigns to `{name}` for its function", "write it as a loop")
        body, liveness = statements_of(function, clauses, outer.line)
        variables = {ITEMS: items, START: start[0] if start else 0, **self._builtins()}
        frame = Frame(
            outer.code, liveness, {*assigned_in(body), *variables}, variables, variables_of(outer), outer.globals
        )
        frame.is_library, frame.boxed = outer.is_library, outer.boxed - frame.own
        frame.body = body if function in _EXACT_TEMPLATES and not outer.is_library else None
        return frame, body

    def gather(self, function: Any, items: Any, start: list[Any], clauses: Any = None) -> Any:
        """Traces `sum`, `list` or their kin, over items or a comprehension, as the loop that it stands for."""
        place = clauses or (self.frame.code, self.frame.line)
        is_compensated = function is sum and place in self.knowledge.float_sums
        result = self.run(*self._frame_for(math.fsum if is_compensated else function, items, start, clauses))
        kinds = set(map(kind_of, options_of(result)))
        if function is sum and sys.version_info >= (3, 12) and kinds & {float, complex}:
            if not kinds <= {int, float} or start:
                raise refuse("this `sum` of Python numbers, whose rounding Python compensates", "add them up in a loop")
            if not is_compensated:
                self.knowledge.float_sums.add(place)
                raise Retry
        return result

    def by_formula(self, function: Any, *args: Any) -> Any:
        outer, (body, liveness) = self.frame, formula_of(function, len(args), self.frame.line)
        variables = dict(zip(("<a>", "<b>", "<c>"), args, strict=False))
        frame = Frame(outer.code, liveness, {*assigned_in(body), *variables}, variables, self._builtins(), {})
        frame.is_library = outer.is_library
        return self.run(frame, body)

    def _builtins(self) -> dict[str, Any]:
        """Gives the builtins that the templates call, as traced code would find them."""
        return {name: self.region.trace.capture.enter_fixed(value) for name, value in BUILTINS.items()}

    # Generators

    def _generator(self, frame: Frame, body: list[ast.stmt]) -> Generator:
        if any(isinstance(node, ast.Try | ast.With) for node in nodes_in(body)):
            raise refuse("a generator with `try` or `with`")
        return Generator(frame, body, self.now())

    def generator_for(self, clauses: ast.expr, items: Any) -> Generator:
        """Gives the generator of a comprehension's elements."""
        return self._generator(*self._frame_for(iter, items, [], clauses))

    def over_generator(self, loop: ast.For, generator: Generator, assigned: frozenset[str]) -> None:
        """Traces the generator's own statements, with the loop's body in place of each `yield`.

        The loop's variables are lent to the generator's frame, so that its loops and branches carry them.
        """
        consumer, frame = self.frame, generator.frame
        if frame.at_yield or len(self.frames) > _DEEPEST // 2:
            raise refuse("a generator that is used twice, or that calls itself", "fill a list")
        names = sorted(consumer.liveness.at_head[loop] & assigned)
        others = {name: value for name, value in consumer.variables.items() if name not in assigned}
        leave, lent = Target(Scope("after", []), consumer.liveness.after[loop]), [f"<{name}>>" for name in names]

        def lend() -> None:
            frame.variables = {name: value for name, value in frame.variables.items() if name not in lent}
            frame.variables |= {
                x: consumer.variables[name] for name, x in zip(names, lent, strict=True) if name in consumer.variables
            }
            consumer.variables, consumer.lent, consumer.calling = dict(others), frozenset(assigned), loop.iter
            consumer.begin(loop)
            self.frames.append(frame)

        def take_back() -> None:
            self.frames.pop()
            consumer.lent, consumer.calling = frozenset(), None
            consumer.variables = others | {
                name: frame.variables[x] for name, x in zip(names, lent, strict=True) if x in frame.variables
            }

        def at_yield(item: Any) -> None:
            take_back()
            consumer.remaining[loop] = Suspended(frame)
            consumer.loops.append((leave, again := Target(Scope("next", []), consumer.liveness.at_head[loop])))
            self.forks += 1
            try:
                self.locate()
                self.within(again, partial(turn, item))
            finally:
                consumer.loops.pop()
                lend()
                self.locate()

        def turn(item: Any) -> None:
            self.assign(loop.target, item)
            self.block(loop.body)

        def whole() -> None:
            lend()
            frame.returns.live = {VALUE, *lent}
            try:
                self.within(frame.returns, partial(self.block, generator.body))
            finally:
                take_back()
                self.locate()
            self.forks += 1
            self.at_item(loop, Remaining((), 0), is_forced=True)
            self.block(loop.orelse)

        frame.at_yield, frame.leave, frame.borrowed = at_yield, leave, frozenset(lent)
        frame.own, frame.liveness = (
            frame.own | frame.borrowed,
            Liveness(generator.body, {*frame.liveness.captured, *lent}),
        )
        self.within(leave, whole)
