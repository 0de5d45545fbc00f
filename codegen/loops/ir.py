"""Defines the loop IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..fuse.calls import LibraryProduct
from ..fuse.kernel import Kernel
from ..schedule.general import Schedule

# A size, from any kernel of the form that was lowered.
Measure = Callable[[Kernel, Schedule], int]


class Type(NamedTuple):
    element: str  # "f32", "u8" and so on; a mask is a signed integer that is 0 or -1
    lanes: int = 0  # 0 for a scalar

    def __str__(self) -> str:
        return f"{self.element}x{self.lanes}" if self.lanes else self.element


INDEX = Type("i64")
# The parameter that switches streaming stores on, with the address bits that rule one out. -1 rules them all out.
MISALIGNED = "misaligned"
ADDRESS_OF = "address_of"


class Literal(NamedTuple):
    value: int | float
    type: Type


class Op(NamedTuple):
    """Applies an operation. `type` is its operands', or the result's for a cast, whose operand is a `source`."""

    name: str
    type: Type
    args: tuple[Expr, ...]
    source: Type | None = None


Expr: TypeAlias = str | int | Literal | Op


class Let(NamedTuple):
    name: str
    type: Type
    value: Expr
    is_mutable: bool = False


class Assign(NamedTuple):
    name: str
    value: Expr


class Loop(NamedTuple):
    variable: str
    start: Expr
    stop: Expr
    step: Expr
    body: list[Statement]
    is_volatile: bool = False  # so that the C compiler leaves the counter alone


Statement: TypeAlias = Let | Assign | Loop | Op


class Parameter(NamedTuple):
    """Stands for a word of the launch: the argument in `slot`, or else what `measure` gives."""

    name: str
    type: Type
    slot: int | None = None
    measure: Measure = lambda kernel, schedule: 0
    access: str | None = None  # "read" or "write" for a pointer to elements of `type`


@dataclass(frozen=True, eq=False)
class Function:
    parameters: list[Parameter]
    ranges: list[str]  # loop variables whose `_begin` and `_end` the launch supplies
    rows: list[tuple[str, Type]]  # pointers into scratch memory, `row_bytes` apart
    body: list[Statement]
    team: int = 1
    library: LibraryProduct | None = None  # then the body is empty


def add(*terms: Expr) -> Expr:
    constant = sum(term for term in terms if isinstance(term, int))
    rest: list[Any] = [term for term in terms if not isinstance(term, int)]
    if constant or not rest:
        rest.append(constant)
    return Op("add", INDEX, tuple(rest)) if len(rest) > 1 else rest[0]


def multiply(left: Expr, right: Expr) -> Expr:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    if left == 0 or right == 0:
        return 0
    return right if left == 1 else left if right == 1 else Op("multiply", INDEX, (left, right))


def subtract(left: Expr, right: Expr) -> Expr:
    return left if right == 0 else Op("subtract", INDEX, (left, right))


def minimum(left: Expr, right: Expr) -> Expr:
    return Op("minimum", INDEX, (left, right))
