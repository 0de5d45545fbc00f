"""Tells which locals and memories a block shares with the rest of its region, at a cost that follows the block."""

from collections import Counter
from functools import cached_property

from ..graph.nodes import Node
from .ir import Block, Loop, Memory, Statement, blocks_of, definitions, memories, reached, uses, walk


class Mentions:
    """Holds a region's statements as they are now. A statement mentions what it reads, and maybe what it defines."""

    def __init__(self, body: Block, with_definitions: bool = True) -> None:
        self.statements, self._with_definitions = list(walk(body)), with_definitions
        self._parents = {id(x): outer for outer in self.statements for block in blocks_of(outer) for x in block}
        self._leaves: dict[Node, frozenset[Node]] = {}

    @cached_property
    def _counts(self) -> Counter[Node | Memory]:
        return self._counted(self.statements)

    def _counted(self, statements: Block) -> Counter[Node | Memory]:
        found: list[Node | Memory] = []
        for statement in statements:
            for node in reached(roots := uses(statement), self._leaves):
                inner = [self._leaves[operand] for operand in node.operands]
                self._leaves[node] = frozenset().union(*inner) if inner else frozenset([node])
            found += [leaf for root in roots for leaf in self._leaves[root]]
            found += [*memories(statement), *definitions(statement) * self._with_definitions]
        return Counter(found)

    def outside(self, block: Block) -> set[Node | Memory]:
        """Gives what the block sets or mentions that some statement outside it mentions too."""
        own = self._counted(inside := list(walk(block)))
        things = [*own, *(node for statement in inside for node in definitions(statement))]
        return {thing for thing in things if self._counts[thing] > own[thing]}

    def loops_around(self, statement: Statement) -> list[Loop]:
        """Gives the loops around the statement, the outermost first."""
        around = [statement]
        while parent := self._parents.get(id(around[-1])):
            around.append(parent)
        return [outer for outer in around[:0:-1] if isinstance(outer, Loop)]
