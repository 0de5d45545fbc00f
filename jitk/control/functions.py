"""Models the functions and generators that a region makes."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CellType, CodeType, FunctionType, GeneratorType
from typing import Any

from ..trace.region import Region
from .composites import SPLITTERS, Modelled, Parts, Recipe
from .frames import Frame
from .scalars import UNBOUND, refuse
from .syntax import syntax_of
from .texts import codes_in


class Shared(Mapping[str, Any]):
    """Gives the variables of a frame as they are now, to the functions that it has made."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __getitem__(self, name: str) -> Any:
        frame = self.frame
        if name not in frame.own:
            return frame.free[name]
        if name in frame.lent or frame.last_variables is UNBOUND:
            raise refuse(f"this use of `{name}` by an inner function", "pass it as an argument")
        return (frame.variables if frame.last_variables is None else frame.last_variables).get(name, UNBOUND)

    def __iter__(self) -> Iterator[str]:
        return iter({*self.frame.own, *self.frame.free})

    def __contains__(self, name: object) -> bool:
        return name in self.frame.own or name in self.frame.free

    def __len__(self) -> int:
        return len({*self})


class Closure(Modelled):
    kind = FunctionType

    def __init__(self, code: CodeType, globals: Any, free: Mapping[str, Any], defaults: dict[str, Any]) -> None:
        self.code, self.globals, self.free, self.defaults = code, globals, free, defaults
        self.made_at = -1  # without defaults it needs no local of its own
        self.boxed: frozenset[str] = frozenset()  # the free variables that some function assigns, each in a list

    def reached(self) -> tuple[dict[str, Closure], dict[str, Any]]:
        """Gives the functions beside it that it can get to, and all the other variables that these and it need."""
        siblings, values, names = dict[str, Closure](), dict[str, Any](), list(self.code.co_freevars)
        for name in names:
            value = self.free[name]
            if type(value) is Closure and value.free is self.free and not value.defaults:
                siblings[name] = value
                names += [other for other in value.code.co_freevars if other not in names]
            else:
                values[name] = value
        return siblings, values


def variables_of(frame: Frame) -> Mapping[str, Any]:
    """Gives the free variables for the functions that this frame makes."""
    if frame.shared is None:
        frame.shared = Shared(frame)
    return frame.shared


@dataclass(frozen=True)
class _Function(Recipe):
    """Takes a closure apart into its defaults and the present values of its free variables."""

    code: CodeType
    defaults: tuple[str, ...]
    names: tuple[str, ...]
    siblings: tuple[tuple[str, CodeType], ...]
    boxed: frozenset[str]
    globals: Any = field(compare=False)

    def traced(self, region: Region, parts: Iterable[Any]) -> Any:
        values = list(parts)
        free = dict(zip(self.names, values[len(self.defaults) :], strict=True))
        free |= {name: Closure(code, self.globals, free, {}) for name, code in self.siblings}
        made = Closure(self.code, self.globals, free, dict(zip(self.defaults, values, strict=False)))
        for closure in (made, *(free[name] for name, _ in self.siblings)):
            closure.boxed = self.boxed
        return made

    @property
    def can_be_real(self) -> bool:
        return not (self.defaults or self.names or self.siblings)

    def real(self, *parts: Any) -> Any:
        return FunctionType(self.code, self.globals.real)


def _apart(closure: Closure) -> tuple[Recipe, Parts]:
    siblings, values = closure.reached()
    codes = tuple((name, own.code) for name, own in siblings.items())
    recipe = _Function(
        FunctionType, closure.code, (*closure.defaults,), (*values,), codes, closure.boxed, closure.globals
    )
    return recipe, (*closure.defaults.values(), *values.values())


def _is_open(closure: Closure) -> bool:
    """Says whether the function around it is still running, and so may yet assign the variables that they share."""
    return bool(closure.code.co_freevars) and type(closure.free) is Shared and closure.free.frame.last_variables is None


SPLITTERS[Closure] = lambda closure: None if _is_open(closure) else _apart(closure)


def frozen(region: Region, value: Any) -> Any:
    """Gives an argument for a routine. While that runs, the callers' variables stay as they are, unless boxed."""
    if type(value) is not Closure:
        return tuple(frozen(region, item) for item in value) if type(value) is tuple else value
    recipe, parts = _apart(value)
    return recipe.traced(region, frozen(region, parts))


@lru_cache(maxsize=1024)
def code_of(node: ast.FunctionDef | ast.Lambda, within: CodeType) -> CodeType | None:
    """Gives the code that Python has compiled for a definition in this function."""
    name, body = (
        getattr(node, "name", "<lambda>"),
        node.body if isinstance(node.body, list) else [ast.Return(node.body)],
    )
    text = [ast.dump(part) for part in (node.args, *body)]
    for code in codes_in(within):
        syntax = code.co_name == name and code.co_firstlineno == node.lineno and syntax_of(code, may_yield=True)
        if syntax and text == [ast.dump(part) for part in (syntax.tree.args, *syntax.tree.body)]:
            return code
    return None


@lru_cache(maxsize=1024)
def specimen_of(code: CodeType) -> FunctionType:
    """Gives a function with the parameters of this code, to bind arguments to."""
    return FunctionType(code, {}, None, None, tuple(CellType() for _ in code.co_freevars))


class Generator(Modelled):
    """Stands for a generator that has not begun. The one loop that goes over it has its statements inlined."""

    kind = GeneratorType

    def __init__(self, frame: Frame, body: list[ast.stmt], made_at: int) -> None:
        self.frame, self.body, self.made_at = frame, body, made_at
        self.over: Any = None  # the container, if it is the `iter` of one
