"""Traces a `try`. A check within it whose error a handler catches jumps to that handler.

All other errors are left to Python, which also gets any handler that looks at its exception.
"""

from __future__ import annotations

import ast
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from ..codegen.flow.ir import Block, If, Jump, Scope
from ..codegen.graph.nodes import Node
from ..codegen.graph.sizes import hint
from ..trace.segment import Failure
from .calling import Calling
from .frames import Catcher, Edge, Target
from .liveness import jumps_out, nodes_in, read_in
from .scalars import refuse

# Between them, these make each function of `math` raise each error that it can.
_WITNESSES = [struct.unpack("q", struct.pack("d", x))[0] for x in (0.0, -2.0, 1e308, -1e308, 1e-320, float("inf"))]


def _class_of(failure: Failure) -> type | None:
    """Gives the class of the error, if that does not depend on the data."""
    classes = {type(None)}
    for witness in _WITNESSES:
        try:
            classes.add(type(failure(witness, hint)))  # type: ignore[arg-type]
        except AssertionError:  # this value is no error
            continue
    return (classes - {type(None)}).pop() if len(classes) == 2 else None


class Handlers:
    def __init__(self, tracer: Calling) -> None:
        self.tracer, self.region = tracer, tracer.region
        self.region.catch = self._catch_check

    def _catch_check(self, condition: Node, failure: Failure) -> bool:
        return bool(self.tracer.catchers) and self.catch(_class_of(failure), condition)

    def catch(self, error: type | None, condition: Node | None = None) -> bool:
        """Jumps to the error's handler unless the condition holds, and says whether there is such a handler."""
        region = self.region
        catchers = (x for x in reversed(self.tracer.catchers) if error and issubclass(error, x.classes))
        if not (catcher := next(catchers, None)) or not catcher.target or catcher.frame.lent:
            return False
        region.settle()
        target, block = catcher.target, Block([end := Scope("end", [])])
        variables = {name: value for name, value in catcher.frame.variables.items() if name in target.live}
        target.edges.append(Edge(end.body, variables, region.side_exit, self.tracer.fields.now()))
        self.tracer.forks += 1
        target.is_jumped_to = True
        block.append(Jump(target.scope))
        region.block += [If(condition, [], block)] if condition else block
        return True

    def trace(self, statement: ast.Try) -> None:
        tracer, frame = self.tracer, self.tracer.frame
        if not self.region.is_watched:
            tracer.knowledge.catches = self.region.is_watched = True
            tracer.heap.learnt()
        returns = any(isinstance(node, ast.Return) for node in nodes_in([statement]))
        if statement.finalbody and (returns or jumps_out(statement)):
            raise refuse("a jump through `finally`")
        live = frame.liveness.after[statement] | read_in(statement.finalbody)
        done, outer = Target(Scope("tried", []), live), tracer.catchers
        around = [*outer, *[Catcher(frame, BaseException, None)] * bool(statement.finalbody)]
        catchers = [self._catcher(statement, handler) for handler in statement.handlers]

        def body() -> None:
            tracer.catchers = [*around, *reversed(catchers)]
            try:
                tracer.block(statement.body)
            finally:
                tracer.catchers = around
            tracer.block(statement.orelse)

        run: Callable[[], None] = body
        for catcher, handler in zip(catchers, statement.handlers, strict=True):
            run = partial(self._handled, run, catcher.target, handler, done) if catcher.target else run
        try:
            tracer.within(done, run)
        finally:
            tracer.catchers = outer
        tracer.block(statement.finalbody)

    def _catcher(self, statement: ast.Try, handler: ast.ExceptHandler) -> Catcher:
        frame = self.tracer.frame
        classes: Any = self.tracer.evaluate(handler.type) if handler.type else BaseException
        if not all(type(own) is type for own in (classes if type(classes) is tuple else [classes])):
            raise refuse("this `except`")
        reraises = any(isinstance(node, ast.Raise) for node in nodes_in(handler.body))
        needs_error = handler.name in read_in(handler.body) or reraises
        target = Target(Scope("handler", []), frame.liveness.after_error[statement] - {handler.name})
        return Catcher(frame, classes, None if needs_error else target)

    def _handled(self, run: Callable[[], None], target: Target, handler: ast.ExceptHandler, done: Target) -> None:
        """Traces what may jump to a handler, and then the handler."""
        tracer = self.tracer

        def and_leave() -> None:
            run()
            raise tracer.jump(done)

        tracer.within(target, and_leave)
        self.region.side_exit = None
        tracer.at(handler.body[0])
        tracer.exits.mark()
        tracer.block(handler.body)
