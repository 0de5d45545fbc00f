"""Tells whose code a callable is, and how far it may be trusted. The unknown counts as foreign and impure."""

import builtins
import enum
import functools
import itertools
import opcode
import operator
import os
import sys
import types
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from ..trace.number import pinned

_STANDARD_LIBRARY = os.path.dirname(os.__file__)

# These do nothing but call the methods of their arguments, so stand-ins may go straight in.
_TRANSPARENT_BUILTINS = (
    "abs all any ascii bin bool bytes callable chr complex delattr dict divmod enumerate filter float format frozenset "
    "getattr hasattr hash hex int isinstance issubclass iter len list map max min next oct ord pow range repr reversed "
    "round set setattr slice sorted str sum tuple type zip"
)
_TRANSPARENT = {
    *(id(getattr(builtins, name)) for name in _TRANSPARENT_BUILTINS.split()),
    *(id(value) for module in (operator, itertools) for name, value in vars(module).items() if name[0] != "_"),
    *map(id, (functools.reduce, functools.partial, OrderedDict, types.SimpleNamespace)),
    *map(id, (np.ndarray, np.dtype, np.finfo, np.iinfo, np.errstate, np.ufunc)),
}
_IMMUTABLE = (str, bytes, range, frozenset, np.dtype, np.bool_, np.str_)
_IMPURE_IN_NUMPY = (
    "load",
    "save",
    "from",
    "gen",
    "set",
    "get",
    "print",
    "show",
    "info",
    "test",
    "array2",
    "array_r",
    "array_s",
    "err",
)
_PURE_MODULES = ("math", "cmath", "numpy", "scipy.special")


def is_transparent(value: Any) -> bool:
    if id(value) in _TRANSPARENT or type(value) in (types.GenericAlias, types.UnionType):
        return True
    if isinstance(value, type) and issubclass(value, (BaseException, np.generic, enum.Enum)):
        return True
    return isinstance(value, enum.Enum) or _module_of(value) in (
        "typing",
        "numbers",
        "collections.abc",
        "numpy._globals",
    )


def is_immutable(value: Any) -> bool:
    """Whether an equal value of the same type does as well."""
    return type(value) in _IMMUTABLE or isinstance(value, np.dtype)


def _module_of(value: Any) -> str:
    if isinstance(value, np.ufunc):
        return "numpy" if "O" not in value.types[0] or value.__name__ in vars(np) else ""
    is_bound = isinstance(value, (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType))
    if is_bound and not isinstance(value.__self__, (types.ModuleType, type(None))):
        return _module_of(value.__self__)
    has_own = isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType, type(np.sum)))
    has_own = has_own or type(value).__name__ == "cython_function_or_method"
    return (value if has_own else type(value)).__module__ or ""


def is_pure(function: Any) -> bool:
    """Whether the result depends on the arguments alone, and nothing else happens."""
    module, name = _module_of(function), getattr(function, "__name__", "")
    if module.startswith(("numpy.random", "numpy.testing", "numpy.ma", "numpy.ctypeslib", "numpy.lib.format")):
        return False
    if module.startswith("numpy"):
        is_object = not name or (isinstance(function, (np.vectorize, types.MethodType)) and name != "__getitem__")
        return not is_object and not name.startswith(_IMPURE_IN_NUMPY) and name not in ("memmap", "vectorize", "nditer")
    return module.startswith(_PURE_MODULES) and module.partition(".")[0] in ("math", "cmath", "scipy")


def is_standard(function: Any) -> bool:
    return _module_of(function).partition(".")[0] in sys.stdlib_module_names


def starts_threads(function: Any) -> bool:
    return _module_of(function).startswith(("threading", "_thread", "concurrent", "multiprocessing", "asyncio"))


def name_of(function: Any) -> str:
    name, module = getattr(function, "__name__", type(function).__name__), _module_of(function)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        name = f"{owner.__name__}.{name}"
    if module in ("_operator", "builtins"):
        return {"getitem": "indexing", "setitem": "assignment to an index"}.get(name, name)
    return f"{'.'.join(part for part in module.split('.') if not part.startswith('_')) or module}.{name}".lstrip(".")


def is_library_file(file: str) -> bool:
    return file.startswith((_STANDARD_LIBRARY, "<frozen")) or "site-packages" in file or "dist-packages" in file


def pin_all(value: Any) -> Any:
    """A copy of nested arguments with real numbers in it."""
    if type(value) in (tuple, list):
        return type(value)(map(pin_all, value))
    if type(value) is dict:
        return {key: pin_all(item) for key, item in value.items()}
    return slice(*pin_all((value.start, value.stop, value.step))) if type(value) is slice else pinned(value)


class CodeFacts(NamedTuple):
    obstacle: str | None  # why the code cannot run against a view of its globals
    may_catch: bool
    compares_identity: bool


@functools.lru_cache(maxsize=4096)
def facts_of(code: types.CodeType, is_nested: bool = False) -> CodeFacts:
    used = {opcode.opname[number] for number in set(code.co_code[::2])}
    inner = [facts_of(constant, True) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    obstacles = {
        "it defines a class": "LOAD_BUILD_CLASS" in used,
        "it matches on a class or a container": used & {"MATCH_CLASS", "MATCH_MAPPING"},
        "it deletes a global, or assigns to one in an inner function": "DELETE_GLOBAL" in used
        or (is_nested and "STORE_GLOBAL" in used),
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    return CodeFacts(
        obstacle or next((facts.obstacle for facts in inner if facts.obstacle), None),
        "PUSH_EXC_INFO" in used or any(facts.may_catch for facts in inner),
        "IS_OP" in used or any(facts.compares_identity for facts in inner),
    )


@functools.lru_cache(maxsize=4096)
def callee_offsets(code: types.CodeType) -> frozenset[int]:
    """The bytecode offsets that load something only to call it: the next larger expression there is a call."""
    spans: dict[tuple[Any, Any], dict[tuple[Any, Any], list[int]]] = {}
    for number, (line, end_line, column, end_column) in enumerate(code.co_positions()):
        if column is not None:
            spans.setdefault((line, column), {}).setdefault((end_line, end_column), []).append(2 * number)
    offsets: set[int] = set()
    instructions = code.co_code
    for by_end in spans.values():
        for inner, outer in itertools.pairwise(by_end[end] for end in sorted(by_end)):
            if any(opcode.opname[instructions[offset]] in ("CALL", "CALL_KW") for offset in outer):
                offsets.update(inner)
    return frozenset(offsets)
