"""Holds one block of the loop nest while it is being built."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from ..fuse.kernel import Axes
from .ir import Expr, Statement

# Which copy of each unrolled or tiled axis is meant. Copy 0 is left out.
Point = tuple[tuple[int, int], ...]


def restrict(point: Point, axes: Axes) -> Point:
    return tuple([entry for entry in point if entry[0] in axes]) if point else point


class Scope:
    def __init__(self, copies: dict[int, int], parent: Scope | None = None) -> None:
        self.statements: list[Statement] = []
        self.copies = copies  # by axis: how many steps one iteration takes
        self.axes: Axes = parent.axes if parent else frozenset()  # those with an open loop
        self.innermost: int | None = parent.innermost if parent else None
        # For each copy of the vector axis, unless all lanes are in use: its first element, and the lanes that are.
        self.partial: dict[int, list[tuple[Expr, Expr]]] = parent.partial if parent else {}
        self.names: dict[tuple[int, Point], Expr] = dict(parent.names) if parent else {}
        self.rows: set[int] = set(parent.rows) if parent else set()  # values that scratch memory holds

    def inside(self, axis: int, copies: int) -> Scope:
        scope = Scope({**self.copies, axis: copies}, self)
        scope.axes, scope.innermost = self.axes | {axis}, axis
        return scope

    def active(self, point: Point) -> Expr | None:
        return next((copies[dict(point).get(axis, 0)][1] for axis, copies in self.partial.items()), None)

    def has(self, position: int) -> bool:
        return (position, ()) in self.names

    def points(self, axes: Axes) -> Iterator[Point]:
        repeated = sorted(axis for axis in axes if self.copies.get(axis, 1) > 1)
        for choice in product(*[range(self.copies[axis]) for axis in repeated]):
            yield tuple([entry for entry in zip(repeated, choice, strict=True) if entry[1]])
