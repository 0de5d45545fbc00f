"""Makes some direct calls in quicker ways, with the same results."""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import prod
from types import FunctionType
from typing import Any

import numpy as np

from ..conditions.settings import heeds_special_errors
from ..numpy_api.registry import SHARED_BY_ROWS
from ..runtime import internals
from ..runtime.build.processor import thread_count
from ..runtime.lapack import THREADED_IN_VAIN, on_one_thread
from ..runtime.native.buffers import pooled_if_large
from ..runtime.native.executor import Executor, executor
from ..runtime.native.normals import FEWEST_NORMALS, normal_filler
from .effects import is_random_source
from .factors import SharedFactors
from .provenance import module_of

_NORMALS = {"standard_normal": ("size",), "normal": ("loc", "scale", "size")}
_ELEMENTS_IN_PART = {"special": 4096, "linalg": 8192, "rows": 32768}  # each takes about 100 microseconds
_MOST_PARTS = 32
_WIDEST_MATRIX = 64  # LAPACK has threads of its own for larger ones
_ON_STACKS = "cholesky det eigh eigvalsh inv pinv qr slogdet solve svd svdvals".split()  # noqa: SIM905
_ON_ROWS = ("fft", "ifft", "rfft", "irfft")  # along an axis that can be named


def quicker(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], factors: SharedFactors, follows_kernels: bool
) -> Any:
    """Gives what a replay calls in place of the function, on arguments of the same types and ranks as these."""
    name, module = function.__name__, module_of(function)
    if module.startswith("numpy.random") and type(args[0]) is np.random.Generator:
        return _normal_draws(function, args[1:], kwargs)
    is_linear_algebra = name in _ON_STACKS and (
        module.startswith("numpy.linalg") or (module, name) == ("numpy", "solve")
    )
    if is_linear_algebra and args and type(args[0]) is np.ndarray and args[0].ndim == 2:
        function = (not kwargs and factors.sharing(function, args)) or function
        return partial(_sparing_threads, function) if follows_kernels and args[0].size in THREADED_IN_VAIN else function
    if type(function) is np.ufunc and not function.signature and vars(np).get(name) is not function:
        kind, core = "special" if _is_scipy_thread_safe() and len(args) == function.nin else "", 0
    elif module.startswith("numpy.linalg") and name in _ON_STACKS:
        kind, core = "linalg" if all(np.ndim(x) > 2 and x.shape[-1] <= _WIDEST_MATRIX for x in args) else "", 2
    else:
        is_transform = module.startswith("numpy.fft") and name in _ON_ROWS
        is_by_rows = is_transform or (type(function) is FunctionType and function in SHARED_BY_ROWS)
        kind, core = "rows" if is_by_rows and len(args) == 1 else "", 1
    arrays = [x for x in args if type(x) is np.ndarray and x.ndim > core]
    is_plain = all(type(x) is np.ndarray or np.isscalar(x) for x in args) and kwargs.keys() <= {"norm", "n", "axis"}
    if not (kind and is_plain and arrays) or max(x.size for x in arrays) < 2 * _ELEMENTS_IN_PART[kind]:
        return _bare_transform(function, *args) if kind == "rows" and is_plain and not kwargs else function
    threads, loaded = thread_count(), executor()
    if not loaded or threads == 1 or (kind != "rows" and "axis" in kwargs):
        return function
    return partial(_in_parts, loaded, threads, _ELEMENTS_IN_PART[kind], function)


def _sparing_threads(function: Any, matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_small = all(np.size(x) < THREADED_IN_VAIN.stop for x in (matrix, *args))
    return on_one_thread(function, matrix, *args, **kwargs) if is_small else function(matrix, *args, **kwargs)


def _bare_transform(function: Any, array: Any) -> Any:
    """Skips the Python around a complex transform, which takes as long as one of 500 elements."""
    loop, is_inverse = internals.fft_loop(function.__name__), function.__name__ == "ifft"
    if loop is None or array.dtype != np.complex128 or function.__name__ not in ("fft", "ifft"):
        return function

    def transform(values: Any) -> Any:
        return loop(values, 1 / values.shape[-1] if is_inverse else 1.0, out=np.empty_like(values))

    with suppress(TypeError, ValueError):
        ours, theirs = transform(array), function(array)
        if ours.tobytes() == theirs.tobytes() and ours.strides == theirs.strides:
            return transform
    return function


def _is_scipy_thread_safe() -> bool:
    return np.lib.NumpyVersion(sys.modules["scipy"].__version__) >= "1.15.0"


def _in_parts(loaded: Executor, threads: int, elements: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Shares the first axis out over the pool, or the last if the work goes along the first.

    After any error, the plain call raises its own.
    """
    arrays = [x for x in args if type(x) is np.ndarray]
    largest = max(arrays, key=lambda x: (x.ndim, x.shape[:1]))
    axis = largest.ndim - 1 if kwargs.get("axis", -1) in (0, -largest.ndim) else 0
    length, before = largest.shape[axis], (slice(None),) * axis
    is_cut = [np.ndim(x) == largest.ndim and x.shape[axis] > 1 for x in args]
    parts = min(length, largest.size // elements, _MOST_PARTS)
    fits = all(x.shape[axis] == length for x, cut in zip(args, is_cut, strict=True) if cut)
    is_heeded = type(function) is np.ufunc and heeds_special_errors()  # SciPy keeps that setting for each thread
    if parts < 2 or not fits or is_heeded or not all(x.flags.c_contiguous for x in arrays):
        return function(*args, **kwargs)

    def on(rows: slice) -> Any:
        return function(*(x[(*before, rows)] if cut else x for x, cut in zip(args, is_cut, strict=True)), **kwargs)

    with np.errstate(all="ignore"):
        model = on(slice(2))
    pieces = model if isinstance(model, tuple) else [model]
    shapes = [((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype) for x in pieces]
    results = [pooled_if_large(prod(shape) * dtype.itemsize, np.empty, shape, dtype) for shape, dtype in shapes]
    context, done, errors = contextvars.copy_context(), list[int](), list[BaseException]()

    def run(part: int) -> None:
        rows = slice(length * part // parts, length * (part + 1) // parts)
        try:
            found = () if errors else context.copy().run(on, rows)
            for result, piece in zip(results, found if isinstance(found, tuple) else [found], strict=True):
                result[(*before, rows)] = piece
            done.append(part)
        except BaseException as error:
            errors.append(error)

    loaded.run_parts(run, parts, threads)
    if interrupts := [error for error in errors if not isinstance(error, Exception)]:
        raise interrupts[0]
    if len(done) < parts:
        return function(*args, **kwargs)
    return tuple.__new__(type(model), results) if isinstance(model, tuple) else results[0]


def draws_many_normals(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Says whether this method of a `Generator`, given these arguments, has a quicker way."""
    names = _NORMALS.get(function.__name__, ())
    given = dict(zip(names, args, strict=False)) | kwargs
    is_numpys = function is getattr(np.random.Generator, function.__name__, None)
    if not (is_numpys and len(args) <= len(names) and given.keys() <= {*names}):
        return False
    size: Any = given.get("size")
    extents = size if type(size) in (tuple, list) else [size]
    is_plain = all(isinstance(given.get(name, 0), int | float) for name in ("loc", "scale"))
    return is_plain and all(isinstance(n, int | np.integer) for n in extents) and prod(extents) >= FEWEST_NORMALS


def quicker_method(method: Any) -> Any:
    """Gives what a skeleton calls in place of a bound method, if that may draw many normal numbers."""
    generator = getattr(method, "__self__", None)
    if not is_random_source(generator) or method.__name__ not in _NORMALS:
        return None
    function = getattr(type(generator), method.__name__)
    return lambda *args, **kwargs: _normal_draws(function, args, kwargs)(generator, *args, **kwargs)


def _normal_draws(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not draws_many_normals(function, args, kwargs):
        return function
    filler = normal_filler()
    return getattr(filler, function.__name__) if filler else function
