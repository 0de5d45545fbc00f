"""Works out, for the printer, what a region keeps on its heap and where it may have to collect."""

from __future__ import annotations

from functools import cache

from .ir import Address, Allocate, Block, Grow, Invoke, Memory, New, Point, Routine, Statement, memories, walk


class HeapUse:
    def __init__(self, body: Block) -> None:
        statements = list(walk(body))
        addresses = (s for s in statements if isinstance(s, Address) and s.keeps)
        # Arrays whose addresses outlive their variables.
        self.kept = {
            memory for s in addresses for memory in s.memory.pointees() if not memory.is_seen and memory.slot is None
        }
        self.is_needed = bool(self.kept) or any(
            isinstance(s, New | Grow | Routine) or any(memory.is_heap for memory in memories(s)) for s in statements
        )
        self.has_loose_addresses = any(isinstance(s, Address | Point | Routine) for s in statements)
        self._allocates = cache(lambda routine: any(map(self._makes_object, routine.statements())))

    def _makes_object(self, statement: Statement) -> bool:
        return isinstance(statement, New) or (isinstance(statement, Allocate) and statement.memory in self.kept)

    def makes_garbage(self, block: Block) -> bool:
        """Says whether repeating the block could fill the heap. What a list outgrows is less than the list."""
        return any(self._allocates(s.routine) if isinstance(s, Invoke) else self._makes_object(s) for s in walk(block))

    def may_be_kept(self, memory: Memory) -> bool:
        return not self.kept.isdisjoint(memory.pointees())
