"""Runs Python functions on stand-ins, against a view of their globals, cells and defaults."""

from __future__ import annotations

import ast
import os
import sys
import threading
import types
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..control.texts import note_file_of
from ..errors import Untraceable
from ..replay.records import Constant, Source
from ..runtime import internals
from ..trace.trace import Retrace
from .bytecode import facts_of
from .namespace import Author, Namespace
from .screening import screened

if TYPE_CHECKING:
    from ..control.loops import Loops
    from .membrane import Membrane

# A traced call of a helper takes several frames where Python's takes one, and compiling needs room above them all.
_CALLS_PER_RAISE = 16
_FRAMES_PER_RAISE = 16 * _CALLS_PER_RAISE
_MOST_BRANCHES = 32

_limit_lock = threading.Lock()
os.register_at_fork(before=_limit_lock.acquire, after_in_parent=_limit_lock.release, after_in_child=_limit_lock.release)


def _move_recursion_limit(frames: int) -> None:
    with _limit_lock:
        sys.setrecursionlimit(sys.getrecursionlimit() + frames)


class Functions:
    def __init__(self, membrane: Membrane) -> None:
        self.membrane = membrane
        self._nesting = 0
        self._files: set[str] = set()  # whose text this trace has looked up

    def can_enter(self, function: Any) -> bool:
        """Whether this is Python code that is traced, and not just called."""
        is_ours = self.membrane.users.has_function(function) or self.membrane.libraries.may_enter(function)
        return is_ours and self._nesting < internals.DEEPEST_CALLS_THROUGH_C

    def call(self, function: Any, source: Source | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        membrane, script = self.membrane, self.membrane.trace.script
        if membrane.trace.depth:
            raise Untraceable("it calls back into the user's code")  # a rule must have no effect until it succeeds
        is_users = membrane.users.has_function(function)
        if is_users and function.__code__.co_filename not in self._files:
            self._files.add(function.__code__.co_filename)
            note_file_of(function)
        facts = facts_of(function.__code__)
        membrane.expect(facts if is_users else facts._replace(catches_everything=False, makes_transforms=False))
        if source:
            script.require_same(script.attribute(source, "__code__"), function.__code__)
            if type(source) is not Constant:
                script.require_same(script.attribute(source, "__globals__"), function.__globals__)
        traced = self._against_view(function, source, Author.USER if is_users else Author.LIBRARY)
        if membrane.trace.region:
            return self.loops.interpreter.call(traced, list(args), kwargs)  # type: ignore[union-attr]
        if is_users:
            membrane.trace.count_helper_call()
        branching = membrane.trace.runner.backend.branching
        if is_users and (branching or facts.has_loops) and membrane.trace.takes_loops:
            from ..control.hooks import hooked

            traced.__code__ = hooked(function.__code__, branching)
        if not str(function.__globals__.get("__name__")).startswith("jitk."):  # our own code expects stand-ins
            traced.__code__ = screened(traced.__code__)
        self._nesting += 1
        needs_room = not self._nesting % _CALLS_PER_RAISE
        if needs_room:
            _move_recursion_limit(_FRAMES_PER_RAISE)
        try:
            if is_users and self._nesting == 1:
                return membrane.watched(lambda: traced(*args, **kwargs))
            if is_users:
                return traced(*args, **kwargs)
            return membrane.libraries.call(function.__code__, lambda: traced(*args, **kwargs))
        finally:
            self._nesting -= 1
            if needs_room:
                _move_recursion_limit(-_FRAMES_PER_RAISE)

    @cached_property
    def loops(self) -> Loops:
        from ..control.loops import Loops

        return Loops(self.membrane.trace)

    def offer(self, number: int) -> dict[str, Any] | None:
        """Hooked code calls this before a statement."""
        from ..control.source import syntax_of

        frame, trace = internals.frame_above(1), self.membrane.trace
        syntax = syntax_of(frame.f_code)
        assert syntax
        is_outermost = self._nesting == 1 and syntax.code == getattr(self.membrane.root, "__code__", None)
        return self.loops.offer(syntax.site(number), frame, is_outermost) if trace.takes_loops else None

    def note_branch(self) -> None:
        """The running statement tests a run-time value. The first time, the call is traced anew with a hook there."""
        from ..control.hooks import SIMPLE
        from ..control.source import syntax_of

        trace, frame = self.membrane.trace, next(self.membrane.user_frames(), None)
        syntax, backend = frame and syntax_of(frame.f_code), trace.runner.backend
        if self.membrane.is_in_library:
            return
        if not frame or not syntax or (number := syntax.number_at(frame.f_lineno)) is None:
            return
        is_new = (syntax.code, number) not in backend.branching and len(backend.branching) < _MOST_BRANCHES
        if is_new and isinstance(syntax.statements[number], (ast.If, *SIMPLE)):
            backend.branching |= {(syntax.code, number)}
            if trace.can_restart():
                trace.restart(Retrace)

    def borrow(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Traces a function of NumPy's or of ours, which never changes and needs no guards."""
        return self._against_view(function, None, Author.NUMPY)(*args, **kwargs)

    def _against_view(self, function: Any, source: Source | None, author: Author) -> Any:
        membrane, script, code = self.membrane, self.membrane.trace.script, function.__code__
        if (view := membrane.namespaces.get(id(function.__globals__))) is None:
            view = membrane.namespaces[id(function.__globals__)] = Namespace(membrane, function.__globals__, author)

        def part(name: str) -> Any:
            value = getattr(function, name)
            return value and membrane.enter(value, script.attribute(source, name), "default")

        cells = script.attribute(source, "__closure__") if code.co_freevars else None
        closure = tuple(
            membrane.enter(cell, script.item(cells, position), code.co_freevars[position])
            for position, cell in enumerate(function.__closure__ or ())
        )
        traced = types.FunctionType(code, view, function.__name__, part("__defaults__"), closure)
        traced.__kwdefaults__, traced.__qualname__ = part("__kwdefaults__"), function.__qualname__
        return traced
