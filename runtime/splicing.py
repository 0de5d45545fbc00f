"""Adds steps to compiled Python code, for the operations that no special method can intercept. It needs no source."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

_MOST_UNITS_PER_LOCATION = 8
_LONG_LOCATION, _NO_LOCATION = 14, 15


class Filter:
    """Replaces the value that an instruction is about to use. Spliced code applies it with `@`, which needs no call."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __matmul__(self, value: Any) -> Any:
        return self.function(value)


@dataclass(eq=False)
class _Step:
    """Holds an instruction, with the prefixes that extend its argument and the cache entries after it."""

    opcode: int
    argument: int
    caches: int = 0
    position: dis.Positions | None = None
    target: int | None = None  # of a jump, as an offset in the original code

    def encoded(self) -> bytes:
        *high, low = self.argument.to_bytes(max(1, (self.argument.bit_length() + 7) // 8))
        prefixes = itertools.chain.from_iterable((dis.EXTENDED_ARG, part) for part in high)
        return bytes([*prefixes, self.opcode, low]) + bytes(2 * self.caches)


def spliced(code: CodeType, filters: Mapping[int, Filter]) -> CodeType:
    """Applies each filter before the instruction at its offset. That of an `is` gets both operands, as a tuple, and
    says whether they are identical."""
    constants, groups = [*code.co_consts, True], {}
    for start, (offset, step) in _steps(code).items():
        added: list[_Step] = []
        if offset in filters:
            added = [_step("LOAD_CONST", len(constants)), _step("SWAP", 2), _MATMUL]
            constants.append(filters[offset])
            if dis.opname[step.opcode] == "IS_OP":
                added = [_step("BUILD_TUPLE", 2), *added, _step("LOAD_CONST", len(code.co_consts))]
        groups[start] = [*(replace(new, position=step.position) for new in added), step]
    moved = _laid_out(groups, len(code.co_code))
    steps = list(itertools.chain.from_iterable(groups.values()))
    return code.replace(
        co_code=b"".join(step.encoded() for step in steps),
        co_consts=tuple(constants),
        co_stacksize=code.co_stacksize + 1,
        co_linetable=bytes(_locations(steps, code.co_firstlineno)),
        co_exceptiontable=bytes(_handlers(code, moved)),
    )


def _step(name: str, argument: int) -> _Step:
    return _Step(dis.opmap[name], argument)


def _steps(code: CodeType) -> dict[int, tuple[int, _Step]]:
    """Gives each instruction's own offset and its step, by the offset of its first prefix."""
    instructions, steps, start = list(dis.get_instructions(code)), {}, 0
    ends = [*(instruction.offset for instruction in instructions[1:]), len(code.co_code)]
    for found, end in zip(instructions, ends, strict=True):
        if found.opcode != dis.EXTENDED_ARG:
            target = found.argval if found.opcode in dis.hasjrel else None
            caches = (end - found.offset) // 2 - 1
            steps[start] = found.offset, _Step(found.opcode, found.arg or 0, caches, found.positions, target)
            start = end
    return steps


def _laid_out(groups: dict[int, list[_Step]], length: int) -> dict[int, int]:
    """Sets the distances of the jumps, and gives the new offset for each old one. A longer jump may move the rest."""
    moved: dict[int, int] = {}
    while True:
        ends = list(itertools.accumulate(sum(len(step.encoded()) for step in group) for group in groups.values()))
        before, moved = moved, dict(zip([*groups, length], [0, *ends], strict=True))
        if moved == before:
            return moved
        for (*_, step), end in zip(groups.values(), ends, strict=True):
            if step.target is not None:
                step.argument = abs(moved[step.target] - end) // 2


def _digits(number: int) -> list[int]:
    """Gives the number's digits in base 64, from the lowest on."""
    return [number >> shift & 63 for shift in range(0, max(number.bit_length(), 1), 6)]


def _continued(digits: list[int]) -> list[int]:
    return [*(digit | 64 for digit in digits[:-1]), digits[-1]]


def _locations(steps: list[_Step], line: int) -> Iterator[int]:
    for step in steps:
        first, last, column, end_column = step.position or (None,) * 4
        for left in range(len(step.encoded()) // 2, 0, -_MOST_UNITS_PER_LOCATION):
            kind = _NO_LOCATION if first is None else _LONG_LOCATION
            yield 128 | kind << 3 | min(left, _MOST_UNITS_PER_LOCATION) - 1
            if first is not None:
                columns = (0 if at is None else at + 1 for at in (column, end_column))
                for field in (abs(first - line) << 1 | (first < line), (last or first) - first, *columns):
                    yield from _continued(_digits(field))
                line = first


def _handlers(code: CodeType, moved: dict[int, int]) -> Iterator[int]:
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        start, end, target = (moved[offset] // 2 for offset in (entry.start, entry.end, entry.target))
        fields = start, end - start, target, entry.depth << 1 | entry.lasti
        first, *rest = (digit for field in fields for digit in _continued(_digits(field)[::-1]))
        yield from (first | 128, *rest)


_MATMUL = next(
    step for _, step in _steps(compile("a @ b", "", "eval")).values() if dis.opname[step.opcode] == "BINARY_OP"
)
