"""Writes plans as C functions that need no runtime. Each tests its guards, and works its table out from the sizes."""

from __future__ import annotations

import math
import operator
import textwrap
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
from typing import Any

import numpy as np

from ..codegen.c.source import KernelSource, translation_unit
from ..codegen.flow.ir import Check, walk
from ..codegen.flow.record import FIRST_FREE_WORD, STATUS_WORD
from ..codegen.graph.dtypes import short_name
from ..codegen.graph.sizes import Binding, Size, SizeGuard, Sizes, hint
from ..codegen.plan.records import Address
from ..coverage import binding_of, plan_binding
from ..runtime.native.table import launch_rows
from ..trace.events import Compiled, CompiledLoop
from ..trace.memory import Storage
from ..trace.number import Number, plain
from ..trace.segment import Failure, Segment
from ..trace.trace import Trace

Stage = Compiled | CompiledLoop

_ON_SIZES = {operator.add: "{} + {}", operator.mul: "{} * {}", operator.floordiv: "floor_divide({}, {})"}
_ON_SIZES |= {max: "greater_of({}, {})", min: "lesser_of({}, {})"}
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


def segment_of(stage: Stage) -> Segment:
    return stage.segment if isinstance(stage, Compiled) else stage.traced


class Writer:
    def __init__(self, sizes: list[str], declarations: str) -> None:
        self._sizes, self._declarations = sizes, declarations
        self.errors: list[str] = []  # the names of those that it may report, from status 2 on
        self.may_need_python = False
        self._kernels: dict[str, KernelSource] = {}
        self._tables: dict[bytes, str] = {}
        self._functions: list[str] = []

    def add(self, trace: Trace, stages: list[Stage], names: dict[Storage, str]) -> None:
        """Adds a function that tests all the guards of a trace, and then runs its stages until one fails."""
        lines, work = list[str](), list[str]()

        def let(function: Any, a: Any, b: Any) -> Any:
            if type(a) is type(b) is int:  # a loop makes symbols even of the numbers that are built in
                return function(a, b)
            if function is operator.floordiv and type(b) is str:
                lines.append(f"if ({b} <= 0) return NO_PLAN;")
            lines.append(f"const int64_t v{len(lines)} = {as_c(function, a, b)};")
            return f"v{len(lines) - 1}"

        def guard(sizes: Sizes, value_of: Binding) -> None:
            for failure in _failures(sizes.guards.values(), value_of):
                lines.append(f"if ({failure}) return NO_PLAN;")

        given = dict(zip(trace.policy.point, self._sizes, strict=True))
        of_trace = binding_of(trace, given, let)
        fixed = [n for n, size in trace.sizes.named.items() if type(size) is not Size or trace.sizes.has_other_guards]
        lines += [f"if ({given[named]} != {trace.policy.point[named]}) return NO_PLAN;" for named in fixed]
        guard(trace.sizes, of_trace)
        passed_on = [storage for stage in stages for storage in segment_of(stage).results if storage not in names]
        kept = {storage: f"kept{number}" for number, storage in enumerate(passed_on)}
        work += [f"void *const {name} = malloc({of_trace(storage.bytes)} + 1);" for storage, name in kept.items()]
        work.append(f"int status = {' && '.join(kept.values())} ? 0 : NO_MEMORY;" if kept else "int status = 0;")
        for stage, segment in zip(stages, map(segment_of, stages), strict=True):
            storages = dict.fromkeys(segment.inputs + segment.results)
            arrays = [names.get(x) or kept.get(x) or self._table(x, x in segment.written) for x in storages]
            if isinstance(stage, Compiled):
                guard(stage.planned.sizes, of_plan := plan_binding(stage, of_trace, let))
                own = self._launches(stage, arrays, of_trace, of_plan)
            else:
                own = self._loop(stage, arrays, of_trace)
            work += ["if (!status) {", *(f"  {line}" for line in own), "}"]
        work += [*(f"free({name});" for name in kept.values()), "return status;"]
        body = textwrap.indent("\n".join(lines + work), "  ")
        self._functions.append(f"static int plan{len(self._functions)}({self._declarations}) {{\n{body}\n}}\n")

    def _launches(self, stage: Compiled, arrays: list[str], of_trace: Binding, of_plan: Binding) -> list[str]:
        segment, plan = stage.segment, stage.compilation.plan
        symbols = [f"(intptr_t){self._symbol(kernel)}" for kernel in plan.kernels]
        rows = [", ".join(_word(of_plan(x)) for x in row) for row in launch_rows(plan, len(segment.inputs), symbols)]
        numbers = [_number(number, value, of_trace) for number, value in segment.params[: stage.work.first_symbol]]
        sizes = f"{of_plan(plan.arena_bytes)}, {of_plan(plan.scratch_bytes)}"
        return [
            f"const word numbers[] = {{{', '.join(numbers) or '{0}'}}};",
            f"{'' if self._sizes else 'static '}const int64_t launches[] = {{",
            *(f"  {row}," for row in rows or ["0"]),
            "};",
            self._statuses(segment.failures, range(len(segment.failures))),
            f"int64_t bases[] = {{0, (intptr_t)numbers, 0, 0, 0, {', '.join(f'(intptr_t){x}' for x in arrays)}}};",
            f"status = run_alone((const launch *)launches, {len(rows)}, bases, {sizes}, errors);",
        ]

    def _loop(self, stage: CompiledLoop, arrays: list[str], of_trace: Binding) -> list[str]:
        region, (kernel,), (launch,) = stage.traced, stage.region.plan.kernels, stage.region.plan.launches
        self.may_need_python |= stage.region.may_miss

        def word(argument: Address | int) -> str:
            if not isinstance(argument, Address):
                return f"{{.i64 = {_word(of_trace(argument))}}}"
            if argument.base == "param":
                return _number(*region.params[argument.number], of_trace)
            pointer = {"result": "record", "runtime": "&alone"}.get(argument.base) or arrays[argument.number]
            return f"{{(void *){pointer}}}"

        return [
            f"word record[{FIRST_FREE_WORD}] = {{0}};",
            f"const word arguments[] = {{{', '.join(map(word, launch.arguments))}}};",
            self._statuses(region.failures, {check.failure for check in walk(region.body) if isinstance(check, Check)}),
            f"{self._symbol(kernel)}(arguments, 0, 0);",
            f"status = loop_status(record[{STATUS_WORD}].i64, errors);",
        ]

    def _symbol(self, kernel: KernelSource) -> str:
        return self._kernels.setdefault(kernel.identity, kernel).symbol

    def _statuses(self, failures: list[Failure], possible: Container[int | None]) -> str:
        """Declares the status for each check of a stage. All that raise one type of error have the same."""
        names = [_error_name(failure) if number in possible else "" for number, failure in enumerate(failures)]
        self.errors += [name for name in dict.fromkeys(names) if name and name not in self.errors]
        statuses = [str(2 + self.errors.index(name)) if name else "0" for name in names]
        return f"static const int errors[] = {{{', '.join(statuses) or 0}}};"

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


def _error_name(failure: Failure) -> str:
    """Names the errors that a check may raise. A `math` function's depends on the witness, its argument's bits."""
    names = set[str]()
    for witness in np.array([5e-324, -2.0, 1e308, np.inf]).view(np.int64).tolist():
        with suppress(AssertionError):  # it does not fail there
            names.add(type(failure(witness, hint)).__name__)
    return " or ".join(sorted(names))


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
