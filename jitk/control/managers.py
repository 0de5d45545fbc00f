"""Tells from its code whether a context manager may swallow an error."""

import dis
import itertools
from functools import lru_cache
from types import CodeType, FunctionType, GeneratorType
from typing import Any

from ..runtime import internals


def lets_errors_pass(manager: Any) -> bool:
    """Says whether a context manager is sure to swallow no error."""
    if isinstance(generator := getattr(manager, "gen", None), GeneratorType):  # from `contextmanager`
        return type(manager).__module__ == "contextlib" and not _may_swallow(generator.gi_code)
    leave = type(manager).__exit__
    if type(leave) is FunctionType:
        return _returns_only_falsehood(leave.__code__)
    return type(manager).__module__ in ("_thread", "_io")


@lru_cache(maxsize=256)
def _returns_only_falsehood(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    return all(
        (step.opname == "RETURN_CONST" and not step.argval)
        or (
            before.opname == "LOAD_CONST"
            and not before.argval
            and not step.is_jump_target
            and step.opname == "RETURN_VALUE"
        )
        for before, step in itertools.pairwise(steps)
        if step.opname.startswith("RETURN_")
    )


@lru_cache(maxsize=256)
def _may_swallow(code: CodeType) -> bool:
    """Whether it can go on after an error. A `finally` raises it again straight after it has let go of it."""
    operations = internals.operations(code)
    return any(first == "POP_EXCEPT" and second != "RERAISE" for first, second in itertools.pairwise(operations))
