"""`jitk export`: one call of a function, as C that needs no Python."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from .. import __version__, trees
from ..backend.host import Backend, Stats
from ..capture.objects import Intrinsic
from ..codegen.c.emit import comment, identifier
from ..codegen.c.source import translation_unit
from ..codegen.graph.sizes import hint
from ..codegen.plan.records import Plan
from ..codegen.schedule.target import Target
from ..dispatch.traced import TracedCall
from ..errors import UnsupportedError
from ..function import Jitted
from ..numpy_api.operands import as_array, copy_of, is_array
from ..runtime.native.table import launch_rows
from ..trace.array import Array
from ..trace.events import Compiled
from ..trace.memory import component
from ..trace.segment import Segment
from ..trace.trace import Policy, Trace
from .arguments import UsageError

_C_TYPES = {"b1": "uint8_t", "f2": "uint16_t", "f4": "float", "f8": "double"}
_NOTES = {"b": ", each 0 or 1", "c": ", each a real and an imaginary part", "e": ", as bits"}


class _Parameter(NamedTuple):
    name: str
    array: Array
    role: str

    @property
    def declaration(self) -> str:
        part = component(self.array.dtype)
        return f"{'const ' * (self.role == 'read')}{_C_TYPES.get(part.str[1:], f'{part.name}_t')} *{self.name}"

    def __str__(self) -> str:
        dtype, order = self.array.dtype, "" if self.array.is_contiguous("C") else ", in Fortran order"
        note = _NOTES.get(dtype.kind, _NOTES["e"] * (dtype.char == "e")) + ", byte-swapped" * (not dtype.isnative)
        return f"{self.name}: {dtype.name}{list(self.array.shape)}{order}{note}; {self.role}"


class _WithNewResults(Intrinsic):
    """The function, with each result in C order in memory of its own. An argument that is returned is left out."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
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
            if leaf is not None and not any(leaf is arg for arg in self.arguments.values() if is_array(arg)):
                self.results[path] = copy_of(as_array(trace, leaf))
        return list(self.results.values())


def export(
    jitted: Jitted[..., Any], args: list[Any], kwargs: dict[str, Any], name: str, folder: Path, target: Target
) -> list[Path]:
    function, backend = _WithNewResults(jitted.__wrapped__), Backend(name, Stats(), jitted.options.fastmath)
    backend.target = target
    call = TracedCall(function, tuple(args), kwargs, backend, Policy(is_strict=True, is_dry=True))
    trace = call.trace
    try:
        call.run()
    except UnsupportedError:
        # If a Spec lacked a value, the graph break that asked for it is the real cause.
        if not (trace.arrays.has_specs and trace.runner.events):
            raise
    if trace.script.obstacle or call.has_stores or not trace.runner.events:
        reason = trace.script.obstacle or (
            "it stores outside its arguments" if call.has_stores else "it does no array work"
        )
        raise UnsupportedError(f"{name} cannot be exported: {reason}")
    (event,), stem = trace.runner.events, identifier(name)
    assert isinstance(event, Compiled)
    parameters = list(_parameters(function, event.segment))
    signature = f"int jitk_{stem}({', '.join(parameter.declaration for parameter in parameters)})"
    built_in = [
        f"{key.partition('_')[2]}={getattr(arg, 'concrete', arg)!r}"
        for key, arg in function.arguments.items()
        if not is_array(arg)
    ]
    texts = {
        folder / f"{stem}.h": _header(stem, signature, parameters, built_in, event.segment, target),
        folder / f"{stem}.c": _source(stem, signature, parameters, event.segment, event.compilation.plan),
    }
    try:
        if foreign := [path for path in texts if path.exists() and not path.read_bytes().startswith(_MARK.encode())]:
            raise UsageError(f"{foreign[0]} exists and is not one of jitk's; move it, or choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(f"{_MARK} {__version__}.\n{text}", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write to {error.filename or folder}: {error.strerror}") from error
    return list(texts)


_MARK = "// Exported by jitk"


def _parameters(function: _WithNewResults, segment: Segment) -> Iterator[_Parameter]:
    for key, arg in function.arguments.items():
        if is_array(arg):
            role = "updated in place" if arg.storage in segment.written else "read"
            yield _Parameter(f"in{identifier(f'x{key}')[1:]}", arg, role)
    for number, (path, result) in enumerate(function.results.items()):
        yield _Parameter(f"out{number}", result, f"receives the result{trees.spelled(path)}")


def _header(
    stem: str, signature: str, parameters: list[_Parameter], built_in: list[str], segment: Segment, target: Target
) -> str:
    lines = [
        "Build it with gcc or clang, without -ffast-math, and link with -lm:",
        f"  cc -O2 {' '.join([*target.flags, '-c'])} {stem}.c",
        "",
        "Arrays are contiguous, in C order unless noted, and of exactly these shapes. None that is written may overlap",
        "another. The function runs on the calling thread, and several threads may call it at once.",
        *(f"  {parameter}" for parameter in parameters),
        *(["Built in: " + ", ".join(built_in)] if built_in else []),
        "",
        "It returns 0 on success, or:",
        "  1: out of memory",
        *(
            f"  {2 + n}: NumPy would raise {type(failure(1, hint)).__name__}"
            for n, failure in enumerate(segment.failures)
        ),
    ]
    documentation = "".join(f"// {comment(line)}".rstrip() + "\n" for line in lines)
    return f'#pragma once\n#include <stdint.h>\n\n{documentation}#ifdef __cplusplus\nextern "C"\n#endif\n{signature};\n'


def _array(name: str, data: bytes) -> str:
    numbers = textwrap.indent(
        "\n".join(",".join(map(str, data[at : at + 32])) + "," for at in range(0, len(data), 32)), "  "
    )
    return f"static _Alignas(64) const unsigned char {name}[] = {{\n{numbers or '  0'}\n}};\n"


def _source(stem: str, signature: str, parameters: list[_Parameter], segment: Segment, plan: Plan) -> str:
    names, tables = {parameter.array.storage: parameter.name for parameter in parameters}, []
    for number, storage in enumerate(storage for storage in segment.inputs if storage not in names):
        if storage in segment.written:
            raise UnsupportedError(f"{stem} cannot be exported: it writes to {storage.name}, which is no argument")
        tables.append(_array(names.setdefault(storage, f"table{number}"), storage.flat().tobytes()))
    rows = launch_rows(plan, len(segment.inputs), [f"(intptr_t){kernel.symbol}" for kernel in plan.kernels])
    kernels = [k._replace(text=k.text.replace(f"void {k.symbol}(", f"static void {k.symbol}(")) for k in plan.kernels]
    arrays = ", ".join(f"(intptr_t){names[storage]}" for storage in segment.inputs + segment.results)
    runtime, sizes = files("jitk.runtime.native"), f"{plan.arena_bytes}, {plan.scratch_bytes}"
    return "\n".join(
        [
            f'#include "{stem}.h"\n',
            translation_unit(kernels),
            (runtime / "launch.c").read_text(encoding="utf-8"),
            (runtime / "standalone.c").read_text(encoding="utf-8"),
            *tables,
            _array("numbers", segment.frame().pack(*[value.item() for _, value in segment.params])),
            "static const int64_t launches[] = {",
            *(f"  {', '.join('INT64_MIN' if word == -(2**63) else str(word) for word in row)}," for row in rows),
            "};\n",
            f"{signature} {{",
            f"  int64_t bases[] = {{0, (intptr_t)numbers, 0, 0, {arrays}}};",
            f"  return run_alone((const launch *)launches, {len(plan.launches)}, bases, {sizes});",
            "}\n",
        ]
    )
