"""Writes plans as C functions that need no runtime. Each tests its guards, and works its table out from the sizes."""

from __future__ import annotations

import math
import operator
import textwrap
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

import numpy as np

from ..codegen.c.source import KernelSource, translation_unit
from ..codegen.graph.dtypes import short_name
from ..codegen.graph.sizes import Binding, Size, SizeGuard, hint
from ..coverage import binding_of, plan_binding
from ..runtime.native.table import launch_rows
from ..trace.events import Compiled
from ..trace.memory import Storage
from ..trace.number import Number, plain
from ..trace.trace import Trace

_ON_SIZES = {operator.add: "{} + {}", operator.mul: "{} * {}", operator.floordiv: "floor_divide({}, {})"}
_ON_SIZES |= {max: "larger({}, {})", min: "smaller({}, {})"}
_ON_DOUBLES: dict[Any, str] = {operator.add: "({} + {})", operator.sub: "({} - {})", operator.mul: "({} * {})"}
_ON_DOUBLES |= {
    operator.truediv: "({} / {})",
    operator.pow: "__builtin_pow({}, {})",
    operator.neg: "(-{})",
    float: "{}",
}
_ON_DOUBLES |= {
    getattr(module, name): f"__builtin_{name}({{}})" for module in (math, np) for name in ("sqrt", "log", "log2", "exp")
}


class Inexpressible(Exception):
    pass


def as_c(function: Any, a: Any, b: Any) -> str:
    if function is operator.mul:
        a, b = (f"({x})" if " + " in str(x) or " - " in str(x) else x for x in (a, b))
    return _ON_SIZES[function].format(a, b).replace("+ -", "- ")


class Writer:
    def __init__(self, sizes: list[str], declarations: str, errors: list[str]) -> None:
        self._sizes, self._declarations, self._errors = sizes, declarations, errors
        self._kernels: dict[str, KernelSource] = {}
        self._tables: dict[bytes, str] = {}
        self._functions: list[str] = []

    def add(self, trace: Trace, event: Compiled, names: dict[Storage, str]) -> None:
        segment, plan, lines = event.segment, event.compilation.plan, list[str]()

        def let(function: Any, a: Any, b: Any) -> str:
            if function is operator.floordiv and type(b) is str:
                lines.append(f"if ({b} <= 0) return NO_PLAN;")
            lines.append(f"const int64_t v{len(lines)} = {as_c(function, a, b)};")
            return f"v{len(lines) - 1}"

        given = dict(zip(trace.policy.point, self._sizes, strict=True))
        of_trace = binding_of(trace, given, let)
        of_plan = plan_binding(event, of_trace, let)
        fixed = [n for n, size in trace.sizes.named.items() if type(size) is not Size or trace.sizes.has_other_guards]
        lines += [f"if ({given[named]} != {trace.policy.point[named]}) return NO_PLAN;" for named in fixed]
        for guards, value_of in ((trace.sizes.guards, of_trace), (event.planned.sizes.guards, of_plan)):
            for failure in _failures(guards.values(), value_of):
                lines.append(f"if ({failure}) return NO_PLAN;")
        symbols = [f"(intptr_t){self._kernels.setdefault(k.identity, k).symbol}" for k in plan.kernels]
        rows = [", ".join(_word(of_plan(x)) for x in row) for row in launch_rows(plan, len(segment.inputs), symbols)]
        numbers = [_number(number, value, of_trace) for number, value in segment.params[: event.work.first_symbol]]
        arrays = [
            f"(intptr_t){names.get(x) or self._table(x, x in segment.written)}"
            for x in segment.inputs + segment.results
        ]
        sizes = f"{of_plan(plan.arena_bytes)}, {of_plan(plan.scratch_bytes)}"
        lines += [
            f"const word numbers[] = {{{', '.join(numbers) or '{0}'}}};",
            f"{'' if self._sizes else 'static '}const int64_t launches[] = {{",
            *(f"  {row}," for row in rows or ["0"]),
            "};",
            f"static const int errors[] = {{{', '.join(self._statuses(event)) or 0}}};",
            f"int64_t bases[] = {{0, (intptr_t)numbers, 0, 0, 0, {', '.join(arrays)}}};",
            f"return run_alone((const launch *)launches, {len(rows)}, bases, {sizes}, errors);",
        ]
        body = textwrap.indent("\n".join(lines), "  ")
        self._functions.append(f"static int plan{len(self._functions)}({self._declarations}) {{\n{body}\n}}\n")

    def _statuses(self, event: Compiled) -> Iterator[str]:
        """Each check takes the number of one that raises the same error in the first plan."""
        for number, failure in enumerate(event.segment.failures):
            if (error := type(failure(1, hint)).__name__) not in self._errors:
                self._errors.append(error)
            yield str(2 + (number if self._errors[number : number + 1] == [error] else self._errors.index(error)))

    def _table(self, storage: Storage, is_written: bool) -> str:
        if is_written:
            raise Inexpressible(f"it writes to {storage.name}, which is no argument")
        return self._tables.setdefault(storage.flat().tobytes(), f"table{len(self._tables)}")

    def source(self, signature: str, arguments: list[str]) -> str:
        runtime = files("jitk.runtime.native")
        kernels = [
            k._replace(text=k.text.replace(f"void {k.symbol}(", f"static void {k.symbol}("))
            for k in self._kernels.values()
        ]
        calls = [f"plan{number}({', '.join(arguments)})" for number in range(len(self._functions))]
        return "\n".join(
            [
                translation_unit(kernels),
                (runtime / "launch.c").read_text(encoding="utf-8"),
                (runtime / "standalone.c").read_text(encoding="utf-8"),
                *(_array(name, data) for data, name in self._tables.items()),
                *self._functions,
                f"{signature} {{",
                *(f"  if ({size} < 0 || {size} > INT32_MAX) return NO_PLAN;" for size in self._sizes),
                f"  int status = {calls[0]};",
                *(f"  if (status == NO_PLAN) status = {call};" for call in calls[1:]),
                "  return status;\n}\n",
            ]
        )


def _failures(guards: Iterable[SizeGuard], value_of: Binding) -> Iterator[str]:
    for size, low, high, excluded in guards:
        tests = [("<", low), (">", high), *(("==", value) for value in sorted(excluded))]
        if failures := [f"{value_of(size)} {symbol} {int(value)}" for symbol, value in tests if abs(value) < 2**63]:
            yield " || ".join(failures)


def _word(word: Any) -> str:
    return "INT64_MIN" if word == -(2**63) else str(word)


def _number(number: Number | None, value: Any, value_of: Binding) -> str:
    if number is None or not number.follows_sizes:
        return f"{{.u64 = {int.from_bytes(value.tobytes(), 'little'):#x}u}}"
    if value.dtype.char == "e":
        raise Inexpressible("it makes a float16 of a size")
    text = value_of(number.tracer.sizes.of_number(number)) if number.is_a_size() else _double(number, value_of)
    return f"{{.{short_name(value.dtype)} = {text}}}"


def _double(number: Any, value_of: Binding) -> str:
    if type(number) is not Number or not number.follows_sizes:
        return float(plain(number)).hex()
    if number.is_a_size():
        return f"(double){value_of(number.tracer.sizes.of_number(number))}"
    function, *operands = number.made_by
    if function not in _ON_DOUBLES or number.__class__ not in (float, np.float64):
        raise Inexpressible(f"it takes {function.__name__} of a size, which only Python can work out")
    return _ON_DOUBLES[function].format(*(_double(operand, value_of) for operand in operands))


def _array(name: str, data: bytes) -> str:
    numbers = textwrap.indent(
        "\n".join(",".join(map(str, data[at : at + 32])) + "," for at in range(0, len(data), 32)), "  "
    )
    return f"static _Alignas(64) const unsigned char {name}[] = {{\n{numbers or '  0'}\n}};\n"
