"""Defines a small element-wise expression of one dtype, as plain data that can be a key and be stored."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..graph import ops

# ("array", number) or ("scalar", number) for a leaf, ("const", text), or an operation and its operands' positions.
Operation = tuple[Any, ...]
LEAVES = ("array", "scalar")


class Formula(NamedTuple):
    dtype: str
    steps: tuple[Operation, ...]  # the last is the result

    def fold(self, leaves: Sequence[Any], constant: Callable[[str], Any], apply: Callable[..., Any]) -> Any:
        values: list[Any] = []
        for op, *args in self.steps:
            if op in ops.ELEMENTWISE:
                values.append(apply(op, *(values[arg] for arg in args)))
            else:
                values.append(constant(*args) if op == "const" else leaves[args[0]])
        return values[-1]

    @property
    def leaf_count(self) -> int:
        return 1 + max((step[1] for step in self.steps if step[0] in LEAVES), default=-1)

    def cost(self) -> int:
        """Gives the cost for each element. Work on scalars alone is done once, so it hardly counts."""
        varies: list[bool] = []
        for op, *args in self.steps:
            varies.append(any(varies[arg] for arg in args) if op in ops.ELEMENTWISE else op == "array")
        return sum(self._price(step) * (64 if own else 1) for step, own in zip(self.steps, varies, strict=True))

    def _price(self, step: Operation) -> int:
        exponent = self.steps[step[2]] if step[0] == "power" else ("",)
        if exponent[0] == "const" and float(exponent[1]).is_integer() and 0 < abs(float(exponent[1])) <= 64:
            count = int(float(exponent[1]))  # it becomes multiplies
            return abs(count).bit_length() + abs(count).bit_count() - 2 + ops.DIVIDE.cost * (count < 0)
        return ops.ELEMENTWISE[step[0]].cost if step[0] in ops.ELEMENTWISE else 0

    def written_size(self) -> int:
        """Gives its length with every shared part written out, which is how SymPy walks it."""
        size: int = self.fold([1] * self.leaf_count, lambda _: 1, lambda _, *sizes: 1 + sum(sizes))
        return size
