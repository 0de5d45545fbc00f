"""Defines what is known of one kind of node. `ops` has a row for each, and passes ask the row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .dtypes import DType

PRIMITIVES: dict[str, Primitive] = {}


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Primitive:
    name: str  # NumPy's, where it has one; also that of the C template in c/include
    arity: int | None  # None if it varies
    kinds: str = "biuf"  # of the dtypes that it takes
    cost: int = 1  # of one vector of results, in simple vector instructions
    meaning: Callable[..., Any] | None = None  # of the node and its operands; otherwise the ufunc of that name

    routes: tuple[Callable[..., Any], ...] = ()  # for each operand: passes the change `g` on; all are Terms
    changing_operands: int | None = None  # how many of the first can change it, if not all
    is_step: bool = False  # constant between its jumps

    infix: str = ""  # the C operator that takes the template's place ...
    infix_kinds: str = ""  # ... for these kinds. Signed arithmetic must wrap, which C's does not.
    start: Callable[[DType], Any] | None = None  # what a fold with it starts from; None if it cannot fold

    is_elementwise: bool = False  # then its 0-d operands broadcast
    commutes: bool = False  # without changing a bit of the result
    compares: bool = False
    only_moves: bool = False  # within a kernel, it is its operand
    is_unique: bool = False  # it never merges with an equal node
    is_given: bool = False  # nothing computes it
    is_memory: bool = False  # it stands for memory, whatever its consumers are
    is_effect: bool = False
    overwrites: bool = False  # its first operand
    is_routine: bool = False  # a blocked C routine, which reads its operands from memory
    is_sequential: bool = False  # its last loop runs in order
    folds: bool = False  # it carries totals along some axes
    removes_axes: bool = False  # in a kernel, it does not vary along the axes that it ranges over
    own_axes: int = 0  # the last axes of its shape, which its routine fills and no loop ranges over
    is_access: bool = False

    def __post_init__(self) -> None:
        PRIMITIVES[self.name] = self

    def __repr__(self) -> str:
        return self.name

    @property
    def ufunc(self) -> np.ufunc:
        found: np.ufunc = getattr(np, self.name)
        return found

    @property
    def needs_own_kernel(self) -> bool:
        return self.is_routine or self.is_sequential

    def compute(self, node: Any, *operands: Any) -> Any:
        return self.meaning(node, *operands) if self.meaning else self.ufunc(*operands)

    def identity(self, dtype: DType) -> Any:
        assert self.start, f"{self} cannot fold"
        return dtype.type(self.start(dtype))


def primitive(op: Primitive | str) -> Primitive:
    return PRIMITIVES[op] if isinstance(op, str) else op
