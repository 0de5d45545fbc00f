"""Does away with a region's pointers, so that each element that it touches is known by a memory and a number.

before                      after, with copies          after, with an arena
v = allocate(n)             v = allocate(n)             v_at = n if u_at == 0 else 0
v[i] = u[i] * 2             v[i] = u[i] * 2             arena[v_at + i] = arena[u_at + i] * 2
u = v                       u[:] = v[:]                 u_at = v_at
"""

from __future__ import annotations

from ..flow.ir import Allocate, Block, Kernels, Loop, Memory, Move, Statement, Store, copied, memories, walk, written_in
from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Node
from .kernels import Place
from .records import Procedure, Writer, is_given


class ChangingSize(Exception):
    """Signals that a variable holds arrays whose sizes are not known before the region starts."""


def without_pointers(procedure: Procedure) -> Procedure:
    for group in _groups(procedure.body):
        statements = list(walk(procedure.body))
        sizes = procedure.arrays | {s.memory: s.size for s in statements if isinstance(s, Allocate)}
        roots = {memory: sizes[memory] for memory in group if not memory.is_pointer}
        if not all(map(is_given, roots.values())):
            raise ChangingSize
        are_values = len({*roots.values()}) == 1 and _stay_as_they_are(group, statements)
        pointers = [memory for memory in group if memory.is_pointer]
        procedure = (_Copies if are_values else _Arena)(procedure, pointers, roots).rewritten(procedure)
    return procedure


def _groups(body: Block) -> list[list[Memory]]:
    """Gives the groups of pointers that are moved into each other, with all that they point to."""
    groups = {memory: [memory] for statement in walk(body) for memory in memories(statement) if memory.is_pointer}
    for pointer, source in (pair for s in walk(body) if isinstance(s, Move) for pair in s.pointers):
        joined = list(dict.fromkeys(groups[pointer] + groups.get(source, [source])))
        groups |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in groups.values()}.values())


def _stay_as_they_are(group: list[Memory], statements: list[Statement]) -> bool:
    """Says whether no array is written once a pointer has been given it, and none is as large as kernels take."""
    for order in [statements, *([*walk(s.body)] * 2 for s in statements if isinstance(s, Loop))]:
        held = {memory for memory in group if memory.is_pointer}
        for statement in order:
            match statement:
                case Store(access, _) if access.memory in held:
                    return False
                case Kernels() if not {*group}.isdisjoint(memories(statement)):
                    return False
                case Allocate(memory, _, _):
                    held.discard(memory)
                case Move(_, pointers):
                    held.update(source for _, source in pointers if source in group)
    return True


class _Rewriter(Writer):
    """Replaces one group of pointers. A subclass writes what must come first, and gives each memory its new place."""

    def __init__(self, procedure: Procedure) -> None:
        super().__init__(procedure)
        self.homes: dict[Memory, Place] = {}
        self.ending: Block = []

    def rewritten(self, procedure: Procedure) -> Procedure:
        return procedure._replace(body=self.block + copied(procedure.body, self._replacement) + self.ending)

    def _replacement(self, statement: Statement) -> Block:
        with self.inside([]) as block:
            match statement:
                case Move(values, pointers) if own := [pair for pair in pointers if pair[0] in self.homes]:
                    block.append(Move(values, [pair for pair in pointers if pair not in own]))
                    self.point(own)
                case Allocate(memory, _, _) if memory in self.homes:
                    self.reseat(memory)
                case _:
                    block.append(self.moved_to(statement, self.homes))
        return block

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        raise NotImplementedError

    def reseat(self, root: Memory) -> None:
        raise NotImplementedError


class _Copies(_Rewriter):
    """Makes each pointer an array of its own. A small one then stays in registers."""

    def __init__(self, procedure: Procedure, pointers: list[Memory], roots: dict[Memory, Node]) -> None:
        super().__init__(procedure)
        self.size, self.fixed_size = next(iter(roots.values())), max(root.fixed_size or 0 for root in roots) or None
        self.own = {pointer: self._new_like(pointer) for pointer in pointers}
        self.homes = {pointer: (memory, self.node(0)) for pointer, memory in self.own.items()}

    def _new_like(self, pointer: Memory) -> Memory:
        self.allocate(memory := Memory(pointer.name, pointer.dtype, fixed_size=self.fixed_size), self.size)
        return memory

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        sources = {source: self.own.get(source, source) for _, source in moves}
        for replaced in (pointer for pointer, _ in moves if pointer in sources):
            self.copy(spare := self._new_like(replaced), 0, sources[replaced], 0, self.size)
            sources[replaced] = spare
        for pointer, source in moves:
            self.copy(self.own[pointer], 0, sources[source], 0, self.size)


class _Arena(_Rewriter):
    """Lays all of a group's arrays in one memory, so that a pointer is a position there."""

    def __init__(self, procedure: Procedure, pointers: list[Memory], roots: dict[Memory, Node]) -> None:
        super().__init__(procedure)
        self.pointers, arena, end = pointers, Memory(pointers[0].name, pointers[0].dtype), self.node(0)
        self.places: dict[Memory, list[Node]] = {}
        self.offsets = {memory: self.local(INT64, f"{memory.name}_at") for memory in [*pointers, *roots]}
        self.homes = {memory: (arena, offset) for memory, offset in self.offsets.items()}
        for root, size in roots.items():
            count = 1 if root in procedure.arrays else 1 + len(pointers)
            self.places[root] = [self.add(end, self.times(size, place)) for place in range(count)]
            end = self.add(end, self.times(size, count))
        self.allocate(arena, end)
        self.move(*((self.offsets[root], places[0]) for root, places in self.places.items()))
        self.move(*((self.offsets[pointer], 0) for pointer in pointers))
        for root in (root for root in roots if root in procedure.arrays):
            self.copy(arena, self.places[root][0], root, 0, roots[root])
            if root in written_in(procedure.body):
                with self.inside(self.ending):
                    self.copy(root, 0, arena, self.places[root][0], roots[root])

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        self.move(*((self.offsets[pointer], self.offsets[source]) for pointer, source in moves))

    def reseat(self, root: Memory) -> None:
        """Moves the array to the first of its places to which nothing points."""
        *places, chosen = self.places[root]
        for place in reversed(places):
            free = place
            for pointer in self.pointers:
                free = self.op(ops.WHERE, self.op(ops.EQUAL, self.offsets[pointer], place), chosen, free)
            chosen = free
        self.move((self.offsets[root], chosen))
