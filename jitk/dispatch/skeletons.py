"""Runs a function that needs Python for some of its statements as a skeleton, which calls its jitted pieces."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Protocol

from ..backend.stats import Stats
from ..capture.bytecode import facts_of
from ..capture.provenance import Users
from ..capture.quicker import quicker_method
from ..codegen.graph.nodes import Origin
from ..control import unhooked
from ..control.managers import lets_errors_pass
from ..replay.records import Attribute, Constant, Guard, Test
from ..trace import costs
from ..trace.splitter import Cut
from ..trace.trace import origin_of
from .gates import Gate
from .handed import Handed

if TYPE_CHECKING:
    from ..control.outlining import Split

_DEEPEST = 24  # pieces of pieces
_MOST_SKELETONS = 32
_MOST_HELPERS, _DEEPEST_HELPERS = 256, 3
_RUNS_TO_JUDGE_BY, _WAIT_FACTOR = 256, 16
_MUTABLE_PARTS = ("__code__", "__defaults__", "__kwdefaults__")


class Owner(Protocol):
    """Dispatches the function that a skeleton was made from."""

    __wrapped__: Any
    stats: Stats
    _skeletons: Skeletons
    _is_strict: bool
    _is_whole: bool

    def _piece(self, function: Callable[..., Any], skeleton: Skeleton) -> Piece: ...
    def _note_piece_off(self, are_all_off: bool, is_loss: bool) -> None: ...
    def _note_idle_skeleton(self) -> None: ...


class Piece(Owner, Protocol):
    is_on: bool

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def won(self) -> float: ...
    def switch_on(self) -> None: ...


class Skeleton:
    is_all_on: bool
    idle_until: float  # the last call of its owner that runs as plain Python, since the pieces do not pay
    uses_numpy: bool
    has_loss: bool

    def __init__(self, owner: Owner, function: FunctionType, split: Split, cut: Cut) -> None:
        self.owner, self.has_helper = owner, cut.is_in_helper or cut.only_helpers or bool(cut.solver)
        self._helpers: list[Piece] = []  # those that it was the first to call
        self._calls_numpy = cut.uses_numpy or cut.only_helpers
        self._is_needed = owner._is_strict or cut.is_draw  # whatever its pieces win
        self.runs, self._next_review = 0, _RUNS_TO_JUDGE_BY
        self._function, self._parts = function, {part: getattr(function, part) for part in _MUTABLE_PARTS}
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

        def made(code: CodeType) -> FunctionType:
            return FunctionType(code, function.__globals__, None, None, tuple(cells[x] for x in code.co_freevars))

        self.pieces = [owner._piece(made(code), self) for code in split.pieces.values()]
        named = dict(zip(split.pieces, self.pieces, strict=True))
        self._gates = {
            name: self._gate(origin_of(function.__code__, line), [named[piece] for piece in pieces])
            for name, (line, pieces) in split.gates.items()
        }
        cells |= {name: CellType(value) for name, value in (named | self._gates | {split.owner: self}).items()}
        whole = made(split.skeleton)
        whole.__defaults__, whole.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        outer = getattr(owner, "_skeleton", None)
        self._inner_codes: set[CodeType] = {x for x in split.skeleton.co_consts if isinstance(x, CodeType)}
        self._inner_codes |= outer._inner_codes if outer else set()
        bound = owner.__wrapped__
        self.run = MethodType(whole, bound.__self__) if type(bound) is MethodType else whole
        self.switch_on()

    def _gate(self, origin: Origin, pieces: list[Piece]) -> Gate:
        turn = costs.SKELETON_TURN * (1 + len(pieces)) + costs.HELPER_LOOKUP * self.has_helper
        return Gate(origin, turn, partial(self.won, pieces), partial(self.note_off, True))

    def loops_as_written(self) -> list[Origin]:
        return [gate.origin for gate in self._gates.values() if gate.is_closed]

    def is_current(self) -> bool:
        return all(getattr(self._function, name) is part for name, part in self._parts.items())

    def guards(self) -> list[Guard]:
        """Gives guards that the function still has the code and defaults from which the skeleton was made."""
        function = Constant(self._function)
        return [Guard(Test.SAME, Attribute(function, name), Constant(part)) for name, part in self._parts.items()]

    def count(self) -> None:
        if self.uses_numpy:
            self.owner.stats.note_numpy()
        self.runs += 1
        if self.runs >= self._next_review:
            self._next_review *= 2
            if self.won() <= 0:  # a piece that has not run yet may still pay, so it gets another chance
                self._idle(until=_WAIT_FACTOR * self.owner.stats.calls)

    def won_by_pieces(self, pieces: list[Piece] | None = None) -> float:
        return math.inf if self._is_needed else sum(x.won() for x in (self.pieces if pieces is None else pieces))

    def won(self, pieces: list[Piece] | None = None) -> float:
        """Gives what these pieces, or all, have saved so far, together with any helpers."""
        helpers = list(self.owner._skeletons.helpers.values()) if self._reaches_helpers(pieces) else []
        return self.won_by_pieces(pieces) + self.won_by_pieces([helper for helper in helpers if helper])

    def _reaches_helpers(self, pieces: list[Piece] | None = None) -> bool:
        inner = (x for piece in (self.pieces if pieces is None else pieces) for x in piece._skeletons.all())
        return self.has_helper or any(skeleton._reaches_helpers() for skeleton in inner)

    def has_lost(self) -> bool:
        """Says whether calls have shown that it is no quicker than the plain function."""
        return (self.idle_until > 0 or bool(self.loops_as_written())) and self.won() <= 0

    def _idle(self, until: float) -> None:
        self.idle_until, self.is_all_on = until, False
        self.owner._note_idle_skeleton()

    def switch_on(self) -> None:
        """Switches all pieces on, for a call that may be larger than those which some of them did not pay for."""
        self.is_all_on, self.idle_until, self.has_loss = True, 0, self._calls_numpy
        for gate in self._gates.values():
            gate.open()
        self.uses_numpy = self.has_loss or (self.owner._is_whole and not (self.pieces or self.has_helper))
        for piece in [*self.pieces, *self._helpers]:
            piece.switch_on()

    def note_off(self, is_loss: bool) -> None:
        """Notes that a piece is off. That `is_loss` if the piece had work that would have been worth compiling."""
        are_all_off = not self.has_helper and not any(piece.is_on for piece in self.pieces)
        self.is_all_on, self.has_loss = False, self.has_loss or is_loss
        self.uses_numpy = self.has_loss or (are_all_off and self.owner._is_whole)
        self.owner._note_piece_off(are_all_off, self.has_loss)
        if are_all_off and not self._is_needed:
            self._idle(until=math.inf)

    lets_errors_pass = staticmethod(lets_errors_pass)

    def dispatcher_of(self, callee: Any) -> Any:
        """Gives what the skeleton calls in place of a helper that has a callback of its own."""
        kind, helpers = type(callee), self.owner._skeletons.helpers
        if draw := quicker_method(callee):
            return draw
        if kind is MethodType:
            return MethodType(self.dispatcher_of(callee.__func__), callee.__self__)
        if kind is not FunctionType:
            method = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
            return MethodType(self.dispatcher_of(method), callee) if type(method) is FunctionType else callee
        piece = helpers.get(code := callee.__code__)
        if piece and piece.__wrapped__ is callee:
            return piece if piece.is_on else callee
        # An inner function is made anew each time, as is the second closure of any other code.
        if piece or code in self._inner_codes:
            return self._closure_dispatcher(callee)
        return self._new_helper(code, callee) or callee

    def handed(self, value: Any) -> Any:
        """Gives what a solver gets for an argument. That differs only for a function of the user's."""
        if type(value) is partial and (inner := self.handed(value.func)) is not value.func:
            return Handed.of(value, partial(inner, *value.args, **value.keywords))
        function = value.__func__ if type(value) is MethodType else value
        if type(function) is not FunctionType or (dispatcher := self.dispatcher_of(function)) is function:
            return value
        return Handed.of(value, dispatcher if function is value else MethodType(dispatcher, value.__self__))

    def _new_helper(self, key: object, function: FunctionType | None) -> Piece | None:
        helpers = self.owner._skeletons.helpers
        if not function or len(helpers) >= _MOST_HELPERS or not Users.of(self.owner.__wrapped__).has_function(function):
            return None
        if "stacklevel" in repr(function.__code__.co_consts):  # a warning would name our frame as its caller
            return None
        piece = helpers[key] = self.owner._piece(function, self)
        self._helpers.append(piece)
        return piece

    def _closure_dispatcher(self, callee: FunctionType) -> Any:
        from ..control.closures import is_twin, lifted

        helpers, key = self.owner._skeletons.helpers, (callee.__code__, "lifted")
        if key not in helpers and not self._new_helper(key, lifted(callee)):
            helpers[key] = None
        piece = helpers[key]
        if not (piece and piece.is_on and is_twin(piece.__wrapped__, callee)):
            return callee
        return partial(piece, *callee.__closure__ or ())


def _looping_helpers(function: FunctionType, callers: tuple[FunctionType, ...] = ()) -> set[str]:
    """Names the global functions of the user's that it may call, and that have loops or call one that has."""
    users, callers = Users.of(callers[0] if callers else function), (*callers, function)
    codes = [function.__code__, *(x for x in function.__code__.co_consts if isinstance(x, CodeType))]
    named: dict[str, Any] = {name: function.__globals__.get(name) for code in codes for name in code.co_names}
    helpers = {name: x for name, x in named.items() if users.has_function(x) and x not in callers}
    may_look_deeper = len(callers) < _DEEPEST_HELPERS
    return {
        name
        for name, helper in helpers.items()
        if facts_of(helper.__code__).has_loops or (may_look_deeper and _looping_helpers(helper, callers))
    }


class Skeletons:
    """Holds the skeletons of one function, by the cut that each makes."""

    def __init__(self, owner: Owner, outer: Skeletons | None = None) -> None:
        self._owner = owner
        self._depth: int = outer._depth + 1 if outer else 0
        self.helpers: dict[object, Piece | None] = outer.helpers if outer else {}
        self._known: dict[Cut, Skeleton | None] = {}

    def all(self) -> list[Skeleton]:
        return [skeleton for skeleton in list(self._known.values()) if skeleton]

    def at(self, cut: Cut) -> Skeleton | None:
        from ..control.outlining import split, with_helpers
        from ..control.syntax import syntax_of

        whole: Callable[..., Any] = self._owner.__wrapped__
        function = whole.__func__ if type(whole) is MethodType else whole
        if type(function) is not FunctionType or self._depth > _DEEPEST:
            return None
        if cut.code and unhooked(cut.code) != function.__code__:
            return None
        cut = cut._replace(code=function.__code__)
        if cut in self._known and ((known := self._known[cut]) is None or known.is_current()):
            return known
        if len(self._known) >= _MOST_SKELETONS or not (syntax := syntax_of(function.__code__, cut.only_helpers)):
            return None
        made = with_helpers(syntax, _looping_helpers(function)) if cut.only_helpers else split(syntax, cut)
        skeleton = self._known[cut] = made and Skeleton(self._owner, function, made, cut)
        return skeleton
