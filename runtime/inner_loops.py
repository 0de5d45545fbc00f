"""Finds the C functions of NumPy and SciPy that compiled code can call without the GIL: inner loops and sorts.

NumPy does not promise to keep these within reach, so each way to them is tried out once before it is used.
"""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..codegen.c.source import KernelSource
from ..codegen.graph.dtypes import DType
from .build.loader import Loaded, load
from .internals import ARRAY_API, ffi

_CAPSULE_NAME = b"numpy_1.24_ufunc_call_info"
_GET_ARRAY_FUNCTIONS = 365  # its place in NumPy's C API
_FIRST_SORT, _FIRST_ARGSORT, _STABLE = 33, 36, 2  # places in `PyArray_ArrFuncs`

_capsule_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class InnerLoop(NamedTuple):
    """Describes `function(context, addresses, extents, strides, extra)`, for as long as the capsule lives."""

    function: int
    context: int
    extra: int
    capsule: Any


class ArrayCalls(NamedTuple):
    """Holds the addresses of the functions in `native/array_calls.c`, and what keeps them loaded."""

    watched_call: int
    true_positions: int
    library: Loaded


@cache
def array_calls() -> ArrayCalls:
    folder, addresses = Path(__file__).with_name("native"), np.zeros(2, np.uintp)
    text = "\n".join((folder / name).read_text(encoding="utf-8") for name in ("flags.c", "array_calls.c"))
    library = load([KernelSource("jitk_array_calls", text, (), text)], ())
    ffi.cast("void(*)(uintptr_t)", library.codes[0].address)(addresses.ctypes.data)
    return ArrayCalls(int(addresses[0]), int(addresses[1]), library)


def _words_at(address: int) -> Any:
    return ffi.cast("uintptr_t *", address)


def _call(function: int, *arguments: Any) -> int:
    words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
    return int(ffi.cast(f"int(*)({', '.join(['uintptr_t'] * len(words))})", function)(*words))


def _find_loop(ufunc: Any, dtypes: tuple[DType, ...]) -> InnerLoop | None:
    try:
        resolved, capsule = ufunc._resolve_dtypes_and_context(dtypes, signature=dtypes)
        ufunc._get_strided_loop(capsule)
        words = _words_at(_capsule_contents(capsule, _CAPSULE_NAME))
    except (AttributeError, TypeError, ValueError):
        return None
    needs_python = ffi.cast("char *", words + 3)[0] != b"\0"
    return None if needs_python or resolved != dtypes else InnerLoop(words[0], words[1], words[2], capsule)


@cache
def _inner_loops_work() -> bool:
    values, results = np.array([1.0, 0.0, -2.0]), np.zeros(2)
    if loop := _find_loop(np.negative, (values.dtype, results.dtype)):
        addresses = np.array([values.ctypes.data, results.ctypes.data])
        _call(loop.function, loop.context, addresses, np.array([2]), np.array([16, 8]), loop.extra)
    return results.tolist() == [-1.0, 2.0]


@cache
def inner_loop(ufunc: Any, dtypes: tuple[DType, ...]) -> InnerLoop | None:
    """Gives the ufunc's loop for exactly these dtypes and any strides; None if it cannot be called without Python."""
    return _find_loop(ufunc, dtypes) if _inner_loops_work() else None


@cache
def sort_function(dtype: DType, gives_positions: bool, is_stable: bool) -> int:
    """Gives the address of `sort(values, count, 0)` or `argsort(values, positions, count, 0)`; 0 if there is none."""
    if int(np.__version__.partition(".")[0]) != 2:  # the tables keep their layout only within a major release
        return 0
    functions_of = _words_at(_capsule_contents(ARRAY_API, None))[_GET_ARRAY_FUNCTIONS]
    table = ffi.cast("uintptr_t(*)(uintptr_t)", functions_of)(id(dtype))
    function: int = _words_at(table)[(_FIRST_ARGSORT if gives_positions else _FIRST_SORT) + _STABLE * is_stable]
    if not function:
        return 0
    values, positions = np.array([1, 0], dtype), np.arange(2)
    _call(function, values, *[positions] * gives_positions, len(values), 0)
    return function if (values[positions] == [0, 1]).all() else 0


@cache
def lapack_takes_threads() -> bool:
    """Says whether several threads may call NumPy's LAPACK at once. The one that it falls back on has static state."""
    configuration: Any = np.show_config(mode="dicts")
    return bool(configuration.get("Build Dependencies", {}).get("lapack", {}).get("found"))
