"""Tells whose code a callable is. That decides whether it is traced or called, and never whether it is trusted."""

import os
import sys
import types
from typing import Any, NamedTuple

import numpy as np

from ..numpy_api import find_rule
from ..runtime import internals
from .bytecode import facts_of

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
# Our own code that is plain NumPy and Python, and is traced as if it were the user's.
_TRACED_MODULES = ("jitk.optim", "jitk.trees", "jitk.gradients.check")
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType, type(np.sum))


def owner_of(function: Any) -> Any:
    """Gives the object that a method is bound to, or None for any other callable."""
    is_bound = issubclass(type(function), _BOUND) and not isinstance(function.__self__, types.ModuleType)
    return function.__self__ if is_bound else None


def module_of(value: Any) -> str:
    if (owner := owner_of(value)) is not None:
        return module_of(owner)
    has_own = issubclass(type(value), _NAMED) or type(value).__name__ == "cython_function_or_method"
    return str((value if has_own else type(value)).__module__ or "")


def package_of(value: Any) -> str:
    return module_of(value).partition(".")[0]


def is_standard(function: Any) -> bool:
    return package_of(function) in sys.stdlib_module_names


def name_of(function: Any) -> str:
    name, module = getattr(function, "__name__", type(function).__name__), module_of(function)
    if type(function) is np.vectorize or function is np.vectorize.__call__:
        return "numpy.vectorize"
    if function is np.ufunc.__call__ or str(name).endswith(" (vectorized)"):
        return "numpy.frompyfunc"
    if module == "uarray":  # which wraps the functions of scipy.fft
        module = function.__module__
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        name = f"{owner.__name__}.{name}"
    if module in ("_operator", "builtins"):
        return {"getitem": "indexing", "setitem": "assignment to an index"}.get(name, name)
    return f"{'.'.join(part for part in module.split('.') if not part.startswith('_')) or module}.{name}".lstrip(".")


def _is_library_file(file: str) -> bool:
    return file.startswith((_STANDARD_LIBRARY, "<frozen")) or "site-packages" in file or "dist-packages" in file


def is_traceable(function: Any) -> bool:
    """Says whether it is Python code other than ours that can run on stand-ins."""
    if type(function) is not types.FunctionType or type(function.__globals__) is not dict:
        return False
    is_ours = str(function.__globals__.get("__name__")).startswith("jitk.")
    return not is_ours and not facts_of(function.__code__).obstacle


def is_installed(function: Any) -> bool:
    """Says whether it comes from an installed library other than NumPy."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_third_party = package != "numpy" and package not in sys.stdlib_module_names
    return is_third_party and _is_library_file(function.__code__.co_filename)


def is_library_class(kind: type) -> bool:
    file = getattr(sys.modules.get(module_of(kind)), "__file__", None)
    return package_of(kind) in ("jitk", "numpy") or (_is_library_file(file) if file else is_standard(kind))


class Users(NamedTuple):
    """Recognises the user's code, which is the jitted function's package and all outside installed libraries."""

    package: str

    @classmethod
    def of(cls, root: Any) -> "Users":
        return cls(str(getattr(getattr(root, "func", root), "__module__", "")).partition(".")[0])

    def has_function(self, function: Any) -> bool:
        if type(function) is not types.FunctionType or type(function.__globals__) is not dict:
            return False
        code, module = function.__code__, str(function.__globals__.get("__name__"))
        if module in _TRACED_MODULES:
            return True
        package = module.partition(".")[0]
        if package in ("jitk", "numpy") or find_rule(function) or facts_of(code).obstacle:
            return False
        return package == self.package or not _is_library_file(code.co_filename)

    def has_class(self, kind: type) -> bool:
        is_at_home = package_of(kind) == self.package and self.package not in ("jitk", "numpy")
        return internals.is_python_class(kind) and (is_at_home or not is_library_class(kind))
