"""Implements `jitk export`, which writes one call of a function as C that needs no Python."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from .. import __version__, trees
from ..backend.host import Backend
from ..backend.stats import Stats
from ..capture.wrappers import Intrinsic
from ..codegen.c.emit import comment, identifier
from ..codegen.schedule.target import Target
from ..coverage import Points, binding_of, on_arrays, points_of, ranges_within, served
from ..dispatch.traced import TracedCall
from ..errors import Cause, UnsupportedError
from ..function import Jitted
from ..numpy_api.operands import as_array, copy_of, is_array
from ..spec import Buckets
from ..trace.array import Array
from ..trace.events import Compiled, CompiledLoop
from ..trace.memory import component
from ..trace.number import plain
from ..trace.trace import Policy, Trace
from .command_line import NamedSize, UsageError
from .standalone import Inexpressible, Stage, Writer, as_c, segment_of

_C_TYPES = {"b1": "uint8_t", "f2": "uint16_t", "f4": "float", "f8": "double"}
_NOTES = {"b": ", each 0 or 1", "c": ", each a real and an imaginary part", "e": ", as bits"}


class _Parameter(NamedTuple):
    name: str
    array: Array
    role: str
    shape: str

    @property
    def declaration(self) -> str:
        part = component(self.array.dtype)
        return f"{'const ' * (self.role == 'read')}{_C_TYPES.get(part.str[1:], f'{part.name}_t')} *{self.name}"

    def __str__(self) -> str:
        dtype, order = self.array.dtype, "" if self.array.is_contiguous("C") else ", in Fortran order"
        note = _NOTES.get(dtype.kind, _NOTES["e"] * (dtype.char == "e")) + ", byte-swapped" * (not dtype.isnative)
        return f"{self.name}: {dtype.name}[{self.shape}]{order}{note}; {self.role}"


class _WithNewResults(Intrinsic):
    """Wraps a function so that each result is in C order in its own memory. A returned argument is left out.

    At special sizes a loop may do nothing. The results are then made like the `usual` ones, of the same paths.
    """

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], usual: dict[trees.Path, Array]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._usual = usual
        self.arguments: dict[str, Any] = {}
        self.results: dict[trees.Path, Array] = {}

    def __call__(self) -> None:
        raise NotImplementedError  # it is only ever traced

    def traced(self, trace: Trace, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        code = getattr(inspect.unwrap(self.__wrapped__), "__code__", None)
        names = [*(code.co_varnames[: code.co_argcount] if code else ()), *["arg"] * len(args)]
        self.arguments = {
            f"{n}_{name}": arg for n, (name, arg) in enumerate([*zip(names, args, strict=False), *kwargs.items()])
        }
        for path, leaf in trees.leaves(trace.capture.enter_fixed(self.__wrapped__)(*args, **kwargs)).items():
            is_argument = any(leaf is arg for arg in self.arguments.values() if is_array(arg))
            if leaf is not None and (path in self._usual or not is_argument):
                dtype = self._usual[path].dtype if path in self._usual and not is_array(leaf) else None
                self.results[path] = copy_of(as_array(trace, leaf), dtype)
        return list(self.results.values())


_MARK = "// Exported by jitk"
_MOST_PLANS = 64
_NEEDS_PYTHON = "  -2: a loop met a case that only Python can do, such as an int beyond 64 bits; the arrays are spoilt"


class _Case(NamedTuple):
    """Holds the function at the sizes that pass one trace's guards."""

    function: _WithNewResults
    trace: Trace
    stages: list[Stage]


def export(
    jitted: Jitted[..., Any], args: list[Any], kwargs: dict[str, Any], name: str, folder: Path, target: Target
) -> list[Path]:
    backend, stem = Backend(name, Stats(), jitted.options.fastmath), identifier(name)
    backend.target = target._replace(is_standalone=True)
    sizes = [size for size in ranges_within((args, kwargs)) if isinstance(size, NamedSize)]
    reasons = []
    for backend.takes_regions in (True, False):  # Python may be able to unroll what it needs a loop's results for
        try:
            texts = _texts(stem, sizes, list(_cases(jitted.__wrapped__, args, kwargs, backend, sizes)), target)
            break
        except (UnsupportedError, Inexpressible) as reason:
            reasons.append(reason)
    else:
        raise UnsupportedError(f"{name} cannot be exported: {reasons[0]}")
    paths = {folder / f"{stem}{suffix}": text for suffix, text in texts.items()}
    try:
        if foreign := [path for path in paths if path.exists() and not path.read_bytes().startswith(_MARK.encode())]:
            raise UsageError(f"{foreign[0]} exists and is not one of jitk's; move it, or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in paths.items():
            path.write_text(f"{_MARK} {__version__}.\n{text}", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to {error.filename or folder}: {error.strerror}") from error
    return list(paths)


def _cases(
    plain: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], backend: Backend, sizes: list[NamedSize]
) -> Iterator[_Case]:
    """Yields a case per plan, large sizes first. Sizes at which the function raises or gives other shapes get none."""
    points = points_of([range(size.max + 1) for size in sizes])
    points, point = points[:, ::-1], [size.usual for size in sizes]
    general: _Case | None = None
    for _ in range(_MOST_PLANS):
        function = _WithNewResults(plain, general.function.results if general else {})
        hints = dict[Buckets, int](zip(sizes, point, strict=True))
        policy = Policy(is_strict=True, is_dry=True, is_export=True, point=hints)
        call = TracedCall(function, tuple(args), kwargs, backend, policy)
        try:
            case = _traced(function, call, is_special=general is not None)
        except (ValueError, IndexError, ArithmeticError, MemoryError) as error:
            if general is None:
                raise
            if isinstance(error, MemoryError):  # no machine has room for these sizes, or for any nearly as large
                points = points[:, np.log2(points + 1).sum(0) < np.log2(np.add(point, 1)).sum() - 2]
            case = None
        is_served = served(call.trace, points)
        if case and _has_same_results(general := general or case, case, points[:, is_served]):
            yield case
        if not (points := points[:, ~is_served]).shape[1]:
            return
        if call.trace.sizes.has_other_guards and case is general:
            break
        point = points[:, np.abs(np.log2(points + 0.5) - np.log2(sizes[0].usual)).sum(0).argmin()].tolist()
    reason = "it needs the value of a size in Python, as a loop's count or in a test; give a number for it"
    raise _refusal(call.trace, reason)


def _refusal(trace: Trace, reason: object) -> UnsupportedError:
    """Makes the error for a refused export. It names any loop that could not be compiled, which may be the cause."""
    loop = f"\nA loop of it is unrolled, because it cannot be compiled. {trace.unrolled_because}"
    return UnsupportedError(f"{reason}{loop if trace.unrolled_because else ''}")


def _traced(function: _WithNewResults, call: TracedCall, is_special: bool) -> _Case:
    trace = call.trace
    trace.arrays.has_specs = True  # so nothing runs, and nothing can depend on the values in the arrays given
    try:
        call.run()
    except UnsupportedError as error:
        # If an array lacked its value, the graph break that asked for it is the real cause.
        obstacle = trace.script.obstacle if trace.runner.events else None
        raise _refusal(trace, obstacle or error) from None
    if trace.script.obstacle or call.has_stores:
        raise _refusal(trace, trace.script.obstacle or "it stores outside its arguments")
    stages = [event for event in trace.runner.events if isinstance(event, Compiled | CompiledLoop)]
    if not (stages or is_special):
        raise UnsupportedError("it does no array work")
    case = _Case(function, trace, stages)
    _refuse_writes_to_copies(case)
    return case


def _refuse_writes_to_copies(case: _Case) -> None:
    """Raises if an array that a loop passes on, or what it may stand for, is written later, since it is a copy."""
    arguments = {arg.storage for arg in case.function.arguments.values() if is_array(arg)}
    for number, stage in enumerate(case.stages, 1):
        if not isinstance(stage, CompiledLoop):
            continue
        later = list(map(segment_of, case.stages[number:]))
        seen = arguments.union(*(segment.inputs for segment in later))
        for _, original in stage.traced.copies:
            twins = seen.intersection([original, *(copy for copy, own in stage.traced.copies if own is original)])
            if len(twins) > 1 and any(twins & segment.written.keys() for segment in later):
                reason = f"after a loop, an array may or may not be `{original.name}`, and one of the two is written"
                raise UnsupportedError(str(Cause(reason, "make a copy before the loop", stage.origin)))


def _has_same_results(general: _Case, case: _Case, points: Points) -> bool:
    def results(own: _Case) -> list[tuple[Any, ...]]:
        given = dict(zip(own.trace.policy.point, points, strict=True))
        value_of, found = binding_of(own.trace, given, on_arrays), own.function.results.items()
        extents = [np.broadcast_to(value_of(n), points.shape[1]).tobytes() for _, x in found for n in x.layout.shape]
        return [*((path, x.dtype, x.ndim) for path, x in found), tuple(extents)]

    return results(general) == results(case)


def _parameters(case: _Case) -> Iterator[_Parameter]:
    names = {size: f"size_{size.name}" for size in case.trace.policy.point if isinstance(size, NamedSize)}
    spelled = binding_of(case.trace, cast(Any, names), as_c)

    def shape(array: Array) -> str:
        return ", ".join(str(spelled(extent)) for extent in array.layout.shape)

    for key, arg in case.function.arguments.items():
        if is_array(arg):
            role = "updated in place" if any(arg.storage in segment_of(x).written for x in case.stages) else "read"
            yield _Parameter(f"in{identifier(f'x{key}')[1:]}", arg, role, shape(arg))
    for number, (path, result) in enumerate(case.function.results.items()):
        yield _Parameter(f"out{number}", result, f"receives the result{trees.spelled(path)}", shape(result))


def _texts(stem: str, sizes: list[NamedSize], cases: list[_Case], target: Target) -> dict[str, str]:
    parameters, names = list(_parameters(cases[0])), [f"size_{size.name}" for size in sizes]
    declarations = ", ".join([*(f"int64_t {name}" for name in names), *(p.declaration for p in parameters)])
    writer = Writer(names, declarations)
    for case in cases:
        writer.add(case.trace, case.stages, {own.array.storage: own.name for own in _parameters(case)})
    built_in = [
        f"{key.partition('_')[2]}={plain(arg)!r}"
        for key, arg in cases[0].function.arguments.items()
        if not is_array(arg) and not getattr(arg, "follows_sizes", False)
    ]
    lines = [
        "Build it with gcc or clang, without -ffast-math, and link with -lm:",
        f"  cc -O2 {' '.join([*target.flags, '-c'])} {stem}.c",
        "",
        "Arrays are contiguous, in C order unless noted, and of exactly these shapes. None that is written may overlap",
        "another. The function runs on the calling thread, and several threads may call it at once.",
        *(f"  {name}: the size {size.name}" for name, size in zip(names, sizes, strict=True)),
        *(f"  {parameter}" for parameter in parameters),
        *(["Built in: " + ", ".join(built_in)] if built_in else []),
        "",
        "It returns 0 on success, or:",
        *([_NEEDS_PYTHON] if writer.may_need_python else []),
        *(["  -1: at these sizes NumPy would raise, or give other shapes; nothing is written"] if sizes else []),
        "  1: out of memory",
        *(f"  {2 + number}: NumPy would raise {error}" for number, error in enumerate(writer.errors)),
    ]
    comments = "".join(f"// {comment(x)}".rstrip() + "\n" for x in lines)
    signature = f"int jitk_{stem}({declarations})"
    header = f'#pragma once\n#include <stdint.h>\n\n{comments}#ifdef __cplusplus\nextern "C"\n#endif\n{signature};\n'
    body = writer.source(signature, [*names, *(parameter.name for parameter in parameters)])
    return {".h": header, ".c": f'#include "{stem}.h"\n\n{body}'}
