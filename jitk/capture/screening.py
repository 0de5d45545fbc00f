"""Rewrites traced code where Python would look at a stand-in itself: at `is`, and at attributes such as `__class__`."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from ..control import ORIGINALS, unhooked
from ..runtime import internals
from ..runtime.splicing import Filter, spliced
from .identity import STAND_INS, are_same
from .inspection import Inspection, is_screened, is_screened_for_stores
from .membrane import Membrane
from .proxy import is_proxy

_READS, _CHANGES = ("LOAD_ATTR", "LOAD_METHOD"), ("STORE_ATTR", "DELETE_ATTR")


def screened(code: CodeType) -> CodeType:
    """Gives the code with a filter before each such use, in the functions that it defines too."""
    return _screened(code, code.co_filename)


@lru_cache(maxsize=4096)
def _screened(code: CodeType, file: str) -> CodeType:
    made, constants = code, tuple(screened(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    if any(new is not old for new, old in zip(constants, code.co_consts, strict=True)):
        made = made.replace(co_consts=constants)
    may_need_filters = "IS_OP" in internals.operations(code) or any(map(is_screened_for_stores, code.co_names))
    if may_need_filters and (filters := dict(_filters(code))):
        made = spliced(made, filters)
    if made is not code:
        ORIGINALS[made] = unhooked(code)
    return made


def _filters(code: CodeType) -> Iterator[tuple[int, Filter]]:
    follows_none = False
    for step in dis.get_instructions(code):
        if step.opname == "IS_OP" and (step.is_jump_target or not follows_none):
            yield step.offset, _IS
        elif step.opname in _READS and is_screened(step.argval):
            yield step.offset, _CLASS if step.argval == "__class__" else _ATTRIBUTE
        elif step.opname in _CHANGES and is_screened_for_stores(step.argval):
            yield step.offset, _ATTRIBUTE
        follows_none = step.opname == "LOAD_CONST" and step.argval is None


class _Screen:
    """Takes the place of a stand-in for one use of an attribute."""

    def __init__(self, membrane: Membrane, owner: Any) -> None:
        object.__setattr__(self, "context", (Inspection(membrane), owner))

    def __getattribute__(self, name: str) -> Any:
        inspection, owner = object.__getattribute__(self, "context")
        return inspection.get(owner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        inspection, owner = object.__getattribute__(self, "context")
        inspection.set(owner, name, value)

    def __delattr__(self, name: str) -> None:
        inspection, owner = object.__getattribute__(self, "context")
        inspection.delete(owner, name)


def _membrane() -> Any:
    """Gives the membrane of the screened code that has called a filter's function."""
    return internals.frame_above(3).f_globals.membrane  # type: ignore[attr-defined]


_IS = Filter(lambda pair: are_same(_membrane(), *pair))
_ATTRIBUTE = Filter(lambda x: _Screen(_membrane(), x) if issubclass(type(x), STAND_INS) else x)
_CLASS = Filter(lambda x: _Screen(_membrane(), x) if issubclass(type(x), STAND_INS) or is_proxy(x) else x)
