"""Holds the state of a function that is being interpreted, and the places that its jumps go to."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from ..codegen.flow.ir import Block, Scope, SideExit
from .fields import State
from .liveness import Liveness
from .sequences import Remaining

VALUE = "<value>"  # among the variables of a path: that of the expression or the call that it is in

Variables = dict[str, Any]


class Unreachable(BaseException):
    """Signals that the path has jumped, or has ended."""


class Edge(NamedTuple):
    block: Block  # what is added to it runs at the end of the path
    variables: Variables
    side_exit: SideExit | None
    state: State


@dataclass
class Target:
    scope: Scope
    live: Iterable[str]
    edges: list[Edge] = field(default_factory=list)
    is_jumped_to: bool = False


class Suspended(NamedTuple):
    """Stands for a generator that is waiting at a `yield`."""

    frame: Frame


class Catcher(NamedTuple):
    frame: Frame
    classes: Any
    target: Target | None  # None if Python is to handle these errors


@dataclass(eq=False)
class Frame:
    code: CodeType
    liveness: Liveness
    own: set[str]  # the names that are variables of it
    variables: Variables
    free: Mapping[str, Any]
    globals: Any
    returns: Target = field(default_factory=lambda: Target(Scope("done", []), [VALUE]))
    loops: list[tuple[Target, Target]] = field(default_factory=list)  # where `break` and `continue` go
    line: int = 0
    is_library: bool = False  # its function is one of `jitk.lib`, and so it has no line of the user's
    # How far it has got, for Python to go on from there.
    body: list[ast.stmt] | None = None  # None if Python could not run it
    cells: tuple[Any, ...] | None = None  # of its function's closure; None if `free` is to be copied
    statement: ast.stmt | None = None
    is_finished: bool = False  # with that statement
    known: list[tuple[ast.AST, Any]] = field(default_factory=list)  # the parts of that statement that have a value
    is_repeatable: bool = True  # what that statement has done apart from those
    calling: ast.expr | None = None  # the part whose value the next frame returns
    remaining: dict[ast.For, Remaining | Suspended] = field(default_factory=dict)  # of the loops that are running
    expression: Hashable = None  # that is being evaluated
    is_outside: bool = False  # it stands for the callers of a routine
    iterators: dict[str, int] = field(default_factory=dict)  # in how many loops each was assigned; -1 once it is read
    # What it shares with the functions that it makes.
    is_closure: bool = False  # the region has made its function
    shared: Mapping[str, Any] | None = None
    boxed: frozenset[str] = frozenset()  # the variables that an inner function assigns, each kept in a list
    exposed: frozenset[str] = frozenset()  # the variables that functions from before the region can see
    last_variables: Any = None  # once it has returned
    # A loop over a generator lends its variables to the generator's frame.
    lent: frozenset[str] = frozenset()
    borrowed: frozenset[str] = frozenset()
    at_yield: Callable[[Any], None] | None = None
    leave: Target | None = None  # where that loop's `break` goes

    @classmethod
    def outside_of(cls, caller: Frame, routine: Hashable) -> Frame:
        return cls(
            caller.code, caller.liveness, set(), {}, {}, {}, line=caller.line, expression=routine, is_outside=True
        )

    @property
    def is_users(self) -> bool:
        return not (self.is_library or self.is_outside)

    def targets(self) -> list[Target]:
        return [self.returns, *(target for pair in self.loops for target in pair), *filter(None, [self.leave])]

    def begin(self, statement: ast.stmt) -> None:
        self.statement, self.line, self.is_finished, self.known = statement, statement.lineno, False, []
        self.is_repeatable = True
