"""Encodes a plan as the words that launch.c reads, and its sizes as the steps that formulas.c takes."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ...codegen.graph.sizes import Binding, Size, SizeGuard
from ...codegen.plan.records import Address, Plan

K = TypeVar("K")


NUMBER, PARAMETER, ARENA, SCRATCH, RUNTIME, FIRST_ARRAY = range(6)
_BASES = {"arena": ARENA, "scratch": SCRATCH, "runtime": RUNTIME, "input": FIRST_ARRAY}


def encode(argument: Address | int, inputs: int) -> tuple[int, int]:
    """Gives the argument as a base and an offset."""
    if isinstance(argument, int):
        return NUMBER, argument
    if argument.base == "param":
        return PARAMETER, 8 * argument.number
    first = FIRST_ARRAY + inputs if argument.base == "result" else _BASES[argument.base]
    return first + argument.number, argument.offset


def launch_rows(plan: Plan, inputs: int, kernels: Sequence[K]) -> Iterator[list[K | int]]:
    """Gives a row for each launch, in which `kernels` stand for the addresses of the plan's kernels."""
    for launch in plan.launches:
        check, witness = launch.check or (-1, 0)
        row: list[K | int] = [kernels[launch.kernel], len(launch.cuts), len(launch.arguments), len(launch.moves)]
        row += [launch.pieces, launch.followers, check, *encode(witness, inputs)]
        for entry in (*launch.cuts, *(encode(argument, inputs) for argument in launch.arguments), *launch.moves):
            row += entry
        yield row


CONSTANT, SYMBOL, ADD, MULTIPLY, FLOOR_DIVIDE, MAXIMUM, MINIMUM, WITHIN, EXCEPT, FILL = range(10)
_KINDS = {operator.add: ADD, operator.mul: MULTIPLY, operator.floordiv: FLOOR_DIVIDE, max: MAXIMUM, min: MINIMUM}
_LARGEST = 2**63 - 1

Step = tuple[int, int, int, int]


class _Value(NamedTuple):
    number: int


def filling_steps(guards: Iterable[SizeGuard], words: Sequence[Any], first_symbol: int) -> list[Step]:
    """Gives steps that test the guards, the simplest first, and then work out each word that is a size."""
    steps: list[Step] = []
    values: dict[Step, _Value] = {}

    def computed(kind: int, a: int, b: int = 0) -> _Value:
        if (step := (kind, a, b, 0)) not in values:
            values[step] = _Value(len(values))
            steps.append(step)
        return values[step]

    def number_of(operand: _Value | int) -> int:
        return (operand if isinstance(operand, _Value) else computed(CONSTANT, _clamped(operand))).number

    value_of = Binding(
        lambda number: computed(SYMBOL, first_symbol + number),
        lambda function, a, b: computed(_KINDS[function], number_of(a), number_of(b)),
    )
    for size, low, high, excluded in sorted(guards, key=lambda guard: max(map(max, guard.size.terms))):
        steps.append((WITHIN, value_of(size).number, _clamped(low), _clamped(high)))
        steps += [(EXCEPT, value_of(size).number, _clamped(value), 0) for value in sorted(excluded)]
    fills = [(FILL, value_of(word).number, at, 0) for at, word in enumerate(words) if type(word) is Size]
    return steps + fills


def _clamped(number: float) -> int:
    return int(max(-_LARGEST - 1, min(number, _LARGEST)))
