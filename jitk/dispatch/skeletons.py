"""A function that needs Python for some of its statements runs as a skeleton, which calls its jitted pieces."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, CodeType, FunctionType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any

from ..capture.bytecode import may_swallow, returns_only_falsehood
from ..capture.provenance import Users
from ..capture.quicker import quicker_method
from ..control import unhooked
from ..replay.records import Attribute, Constant, Guard, Test
from ..trace.splitter import Cut

if TYPE_CHECKING:
    from ..control.skeleton import Split
    from .dispatcher import Dispatcher, Piece

_DEEPEST = 24  # pieces of pieces
_MOST_SKELETONS = 32
_MOST_HELPERS = 256
_MUTABLE_PARTS = ("__code__", "__defaults__", "__kwdefaults__")


class Skeleton:
    is_all_on: bool
    uses_numpy: bool
    _has_loss: bool

    def __init__(self, owner: Dispatcher, function: FunctionType, split: Split, cut: Cut) -> None:
        self.owner, self.has_helper = owner, cut.is_in_helper
        self._helpers: list[Piece] = []  # those that it was the first to call
        self._calls_numpy = cut.uses_numpy
        self._function, self._parts = function, {part: getattr(function, part) for part in _MUTABLE_PARTS}
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

        def made(code: CodeType) -> FunctionType:
            return FunctionType(code, function.__globals__, None, None, tuple(cells[x] for x in code.co_freevars))

        self.pieces = [owner._piece(made(code), self) for code in split.pieces.values()]
        cells |= dict(zip(split.pieces, map(CellType, self.pieces), strict=True))
        cells[split.owner] = CellType(self)
        whole = made(split.skeleton)
        whole.__defaults__, whole.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        bound = owner.__wrapped__
        self.run = MethodType(whole, bound.__self__) if type(bound) is MethodType else whole
        self.switch_on()

    def is_current(self) -> bool:
        return all(getattr(self._function, name) is part for name, part in self._parts.items())

    def guards(self) -> list[Guard]:
        """That it is current."""
        function = Constant(self._function)
        return [Guard(Test.SAME, Attribute(function, name), Constant(part)) for name, part in self._parts.items()]

    def count(self) -> None:
        if self.uses_numpy:
            self.owner.stats.note_numpy()

    def switch_on(self) -> None:
        """For a call that may be larger than those which some pieces did not pay for."""
        self.is_all_on, self._has_loss = True, self._calls_numpy
        self.uses_numpy = self._has_loss or (self.owner._is_whole and not (self.pieces or self.has_helper))
        for piece in [*self.pieces, *self._helpers]:
            piece.switch_on()

    def note_off(self, is_loss: bool) -> None:
        """It `is_loss` if the piece had work that would have been worth compiling."""
        are_all_off = not self.has_helper and not any(piece.is_on for piece in self.pieces)
        self.is_all_on, self._has_loss = False, self._has_loss or is_loss
        self.uses_numpy = self._has_loss or (are_all_off and self.owner._is_whole)
        self.owner._note_piece_off(are_all_off, self._has_loss)

    @staticmethod
    def lets_errors_pass(manager: Any) -> bool:
        """Whether a context manager is sure to swallow no error."""
        if isinstance(generator := getattr(manager, "gen", None), GeneratorType):  # from `contextmanager`
            return type(manager).__module__ == "contextlib" and not may_swallow(generator.gi_code)
        leave = type(manager).__exit__
        if type(leave) is FunctionType:
            return returns_only_falsehood(leave.__code__)
        return type(manager).__module__ in ("_thread", "_io")

    def dispatcher_of(self, callee: Any) -> Any:
        """What the skeleton calls in place of a helper that has a callback of its own."""
        kind, helpers = type(callee), self.owner._skeletons.helpers
        if draw := quicker_method(callee):
            return draw
        if kind is MethodType:
            return MethodType(self.dispatcher_of(callee.__func__), callee.__self__)
        if kind is not FunctionType:
            method = next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None)
            return MethodType(self.dispatcher_of(method), callee) if type(method) is FunctionType else callee
        if (piece := helpers.get(callee.__code__)) is None:
            names_its_caller = "stacklevel" in repr(callee.__code__.co_consts)
            if (
                names_its_caller
                or len(helpers) >= _MOST_HELPERS
                or not Users.of(self.owner.__wrapped__).has_function(callee)
            ):
                return callee
            piece = helpers[callee.__code__] = self.owner._piece(callee, self)
            self._helpers.append(piece)
        return piece if piece.is_on and piece.__wrapped__ is callee else callee


class Skeletons:
    """Those of one function."""

    def __init__(self, owner: Dispatcher, outer: Skeletons | None = None) -> None:
        self._owner = owner
        self._depth: int = outer._depth + 1 if outer else 0
        self.helpers: dict[CodeType, Piece] = outer.helpers if outer else {}
        self._known: dict[Cut, Skeleton | None] = {}

    def all(self) -> list[Skeleton]:
        return [skeleton for skeleton in list(self._known.values()) if skeleton]

    def at(self, cut: Cut) -> Skeleton | None:
        from ..control.skeleton import split
        from ..control.source import syntax_of

        whole: Callable[..., Any] = self._owner.__wrapped__
        function = whole.__func__ if type(whole) is MethodType else whole
        if type(function) is not FunctionType or self._depth > _DEEPEST:
            return None
        if cut.code and unhooked(cut.code) != function.__code__:
            return None
        cut = cut._replace(code=function.__code__)
        if cut in self._known and ((known := self._known[cut]) is None or known.is_current()):
            return known
        if len(self._known) >= _MOST_SKELETONS or not (syntax := syntax_of(function.__code__)):
            return None
        made = split(syntax, cut)
        skeleton = self._known[cut] = made and Skeleton(self._owner, function, made, cut)
        return skeleton
