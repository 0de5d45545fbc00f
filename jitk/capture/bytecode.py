"""Reads from a function's bytecode what it may do, before it runs."""

import dis
import itertools
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from ..runtime import internals

_COVER_MEMORY_ERRORS = {"MemoryError", "Exception", "BaseException"}
_NEVER_LATE = ("NameError", "ImportError", "ModuleNotFoundError", "AttributeError", "KeyError")
# Two threads that do this to copies of one container would both get the same item.
_TAKING_METHODS = {"pop", "popitem", "remove", "setdefault"}


class CodeFacts(NamedTuple):
    obstacle: str | None  # why the code cannot run against a view of its globals
    may_catch: bool
    catches_memory_errors: bool
    catches_everything: bool
    has_loops: bool
    takes_from: frozenset[str]  # the names of containers


@lru_cache(maxsize=4096)
def facts_of(code: CodeType, is_nested: bool = False) -> CodeFacts:
    operations = internals.operations(code)
    used = set(operations)
    inner = [facts_of(constant, True) for constant in code.co_consts if isinstance(constant, CodeType)]
    obstacles = {
        "it defines a class": "LOAD_BUILD_CLASS" in used,
        "it matches on a class or a container": used & {"MATCH_CLASS", "MATCH_MAPPING"},
        "it deletes a global": "DELETE_GLOBAL" in used,
        "it assigns to a global in an inner function": is_nested and "STORE_GLOBAL" in used,
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    may_catch = "PUSH_EXC_INFO" in used and _may_catch_late_errors(code)
    has_bare_except = may_catch and ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(operations)
    catches_memory_errors = has_bare_except or (may_catch and not _COVER_MEMORY_ERRORS.isdisjoint(code.co_names))
    return CodeFacts(
        obstacle or next((facts.obstacle for facts in inner if facts.obstacle), None),
        may_catch or any(facts.may_catch for facts in inner),
        catches_memory_errors or any(facts.catches_memory_errors for facts in inner),
        has_bare_except or "BaseException" in code.co_names or any(facts.catches_everything for facts in inner),
        any("BACKWARD" in name or name == "FOR_ITER" for name in used) or any(facts.has_loops for facts in inner),
        _takes_from(code).union(*(facts.takes_from for facts in inner)),
    )


def _may_catch_late_errors(code: CodeType) -> bool:
    """Says whether a handler may catch an error of compiled code's. A lone `except KeyError`, say, cannot."""
    steps = list(dis.get_instructions(code))
    handlers = [steps[at + 1 : at + 3] for at, step in enumerate(steps) if step.opname == "PUSH_EXC_INFO"]
    tests = sum(step.opname == "CHECK_EXC_MATCH" for step in steps)
    return tests != len(handlers) or not all(
        load.opname == "LOAD_GLOBAL" and load.argval in _NEVER_LATE and test.opname == "CHECK_EXC_MATCH"
        for load, test in handlers
    )


def _takes_from(code: CodeType) -> frozenset[str]:
    """Gives the names of the containers on which the code calls `pop` or its kin."""
    if _TAKING_METHODS.isdisjoint(code.co_names):
        return frozenset()
    loads = [step.argval for step in dis.get_instructions(code) if "LOAD_" in step.opname]
    # One instruction may load two variables.
    names = [name[-1] if type(name) is tuple and name else name for name in loads]
    pairs = itertools.pairwise(name if type(name) is str else "" for name in names)
    return frozenset(owner for owner, method in pairs if method in _TAKING_METHODS)
