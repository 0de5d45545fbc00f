"""Hands a region's frames to Python at a side exit.

While the region's memory is still there, `copy_memory` takes the arrays and lists that it has made. `finish` then
builds each frame's variables, and lets Python go on with them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from types import CellType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..errors import Uncapturable
from ..trace.memory import Real
from ..trace.region import Region
from .fields import store
from .frames import Frame, Suspended, Variables
from .functions import Closure, Generator, Shared
from .liveness import read_in, statements_in
from .makers import Given, Maker, Makers, copies_for, once
from .resuming import Position, resumed
from .scalars import UNBOUND
from .sequences import Remaining
from .windows import by_address

_Inner = Callable[[], Any] | None  # finishes the call that a frame is in the middle of


class _FrameMaker(NamedTuple):
    position: Position
    names: dict[str, Any]
    variables: dict[str, Maker]
    known: list[Maker]
    cells: Maker | None  # of its function's closure
    shared: dict[str, Maker]  # the cells of its own variables that its inner functions see

    def resumed(self, given: Given, is_whole: bool, inner: _Inner) -> Callable[[], Any]:
        variables = {name: value for name, make in self.variables.items() if (value := make(given)) is not UNBOUND}
        cells = dict(zip(self.position.code.co_freevars, self.cells(given), strict=False)) if self.cells else {}
        cells |= {name: make(given) for name, make in self.shared.items()}
        known = [make(given) for make in self.known]
        return resumed(self.position, is_whole, self.names, cells, variables, known, inner)


class Resumption:
    """Keeps the part of a handover that outlives the trace. It holds no stand-in."""

    def __init__(self, frames: list[_FrameMaker], stores: list[Maker], stretches: list[Any], words: int) -> None:
        self.stores = stores  # in the objects from before the region
        self.first_word, self.frames, self.stretches, self.words = 0, frames, stretches, words

    def copy_memory(self, record: Any, inputs: Sequence[Real]) -> Given:
        image = record.image.knowing(inputs) if hasattr(record, "image") else None
        own = np.array(record[self.first_word : self.first_word + self.words])
        given = Given(own, by_address(inputs), {}, (), {}, image)
        return given._replace(copies=copies_for(self.stretches, given))

    def finish(self, given: Given, outer: Sequence[Any], with_tail: bool, inner: _Inner) -> tuple[bool, Any]:
        """Lets Python go on. Gives whether the function returned, and its result or else the variables after that."""
        given = given._replace(outer=outer)
        for make_store in self.stores:
            make_store(given)
        for frame in reversed(self.frames):
            inner = frame.resumed(given, with_tail or frame is not self.frames[0], inner)
        assert inner
        return (True, inner()) if with_tail else inner()


class Handover(Makers):
    def __init__(self, region: Region, frames: list[Frame], is_calling: bool) -> None:
        """With `is_calling`, the innermost frame is in the middle of a call whose outcome comes from elsewhere."""
        super().__init__(region)
        self._cells: dict[tuple[int, str], Maker] = {}
        self._variables: dict[Frame, Variables] = {}
        borrowed: Variables = {}
        for frame in reversed(frames):  # a loop over a generator gets back the variables that it has lent
            self._variables[frame] = variables = frame.variables | borrowed
            borrowed = {name[1:-2]: value for name, value in variables.items() if name in frame.borrowed}
        made = [self._frame(frame, is_calling or frame is not frames[-1]) for frame in frames]
        stores = [self.called(store, *change) for change in region.heap.fields.changes_to_older()]
        self.resumption = Resumption(made, stores, self.stretches, len(self.values))
        self._makers.clear()
        self._variables.clear()

    def is_local(self, value: Any) -> bool:
        return type(value) in (Remaining, Suspended) or super().is_local(value)

    def of_local(self, value: Any) -> Maker:
        if type(value) is Remaining:
            return self._remaining(value, is_begun=False)
        if type(value) is Generator:  # one that a loop has begun is reached through that loop alone
            return (lambda given: None) if value.frame.at_yield else self._generator(value.frame, value.body[0])
        return self._function(value) if type(value) is Closure else super().of_local(value)

    # Frames

    def _frame(self, frame: Frame, is_calling: bool, start: ast.stmt | None = None) -> _FrameMaker:
        if frame.body is None or not frame.is_repeatable or (is_calling and not frame.calling):
            self.refuse("the middle of that call")
        statement, own = start or frame.statement, frame.own - frame.borrowed
        assert statement
        variables = {name: x for name, x in self._variables.get(frame, frame.variables).items() if name in own}
        if "__class__" in frame.code.co_freevars and frame.code.co_varnames[0] not in variables:
            self.refuse("a method that calls `super`")
        has_functions = any(
            isinstance(node, ast.Lambda | ast.FunctionDef) for x in frame.body or () for node in ast.walk(x)
        )
        seen = own & {*frame.code.co_cellvars} if frame.shared is not None and has_functions else set()
        shared = {name: self._cell(Shared(frame), name, frame.boxed) for name in sorted(seen)}
        cells = None if frame.cells is None else self.maker(frame.cells)
        if frame.is_closure:
            cells = self._closure(frame.code, frame.free, frame.boxed)
        elif frame.cells is None:
            for name in sorted(read_in(frame.body or ()) - frame.own):
                if name in frame.boxed:
                    shared[name] = self._cell(frame.free, name, frame.boxed)
                elif name in frame.free:
                    variables[name] = self._value_of(frame.free, name)
        calling = frame.calling if is_calling else None
        passed = set(ast.walk(calling)) if calling else set()  # the next frame has these
        known = {node: self.maker(value) for node, value in frame.known if node not in passed}
        for loop, rest in frame.remaining.items():
            if statement in statements_in(loop.body):
                known[loop.iter] = self._remaining(rest, is_begun=True)
        position = Position(frame.code, tuple(frame.body or ()), statement, frame.is_finished, (*known,), calling)
        makers = {name: self.maker(value) for name, value in variables.items() if name not in shared}
        names = frame.globals if frame.is_library else getattr(frame.globals, "real", {})
        return _FrameMaker(position, names, makers, [*known.values()], cells, shared)

    def _generator(self, frame: Frame, start: ast.stmt | None = None) -> Maker:
        made = self._frame(frame, False, start)
        return lambda given: made.resumed(given, True, None)()

    def _remaining(self, rest: Remaining | Suspended, is_begun: bool) -> Maker:
        if isinstance(rest, Suspended):
            generator = self._generator(rest.frame)
            return lambda given: chain([None], generator(given))

        def items(iterable: Any, counter: int, start: int, step: int) -> Iterable[Any]:
            first = (counter - start) // step + is_begun
            left = iterable[first:] if type(iterable) in (range, np.ndarray) else islice(iterable, first, None)
            return chain([None] * is_begun, left)

        return self.called(items, *rest)

    # Inner functions

    def _value_of(self, free: Mapping[str, Any], name: str) -> Any:
        if type(free) is Shared and name not in free.frame.own:
            return self._value_of(free.frame.free, name)
        if type(free) is Shared and free.frame in self._variables:
            return self._variables[free.frame].get(name, UNBOUND)
        try:
            return free[name]
        except Uncapturable:
            self.refuse("an inner function")
            return None

    def _cell(self, free: Mapping[str, Any], name: str, boxed: frozenset[str]) -> Maker:
        """Gives the maker of a variable's cell, which all the functions that see the variable share."""
        while type(free) is Shared and name not in free.frame.own:
            if free.frame.cells is not None:
                return self.maker(free.frame.cells[free.frame.code.co_freevars.index(name)])
            free = free.frame.free
        key, contents = (id(free.frame if type(free) is Shared else free), name), list[Maker]()

        def make(given: Given) -> CellType:
            if key not in given.made:
                cell = given.made[key] = CellType()  # before its contents, which may be a function that has it
                if (value := contents[0](given)) is not UNBOUND and name in boxed:
                    cells = given.image.cells if given.image else given.made  # a routine's callers have its boxes too
                    given.made[key] = cells.setdefault(("box", id(value)), (CellType(value[0]), value))[0]
                elif value is not UNBOUND:
                    cell.cell_contents = value
            return given.made[key]  # type: ignore[no-any-return]

        if self._cells.setdefault(key, make) is make:
            case, self._case = self._case, ()
            contents.append(self._new_maker(self._value_of(free, name)))
            self._case = case
        return self._cells[key]

    def _closure(self, code: Any, free: Mapping[str, Any], boxed: frozenset[str]) -> Maker:
        cells = [self._cell(free, name, boxed) for name in code.co_freevars]
        return lambda given: tuple(make(given) for make in cells)

    def _function(self, closure: Closure) -> Maker:
        code, names, key = closure.code, getattr(closure.globals, "real", closure.globals), (id(closure),)
        cells, defaults = self._closure(code, closure.free, closure.boxed), self.of_local(closure.defaults)

        def make(given: Given) -> FunctionType:
            own, positional = defaults(given), code.co_varnames[: code.co_argcount]
            made = FunctionType(code, names, None, tuple(own.pop(x) for x in positional if x in own), cells(given))
            made.__kwdefaults__ = own or None
            return made

        return lambda given: once(given, key, make)
