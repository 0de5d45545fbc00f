"""Does away with a region's pointers, so that each element that it touches is known by a memory and a number."""

from __future__ import annotations

from ..flow.ir import (
    Allocate,
    Block,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    Statement,
    Store,
    memories,
    rewrite,
    walk,
    written_in,
)
from ..graph import ops
from ..graph.dtypes import INT64
from ..graph.nodes import Node
from .kernels import Place, relocated
from .records import Procedure, Writer, is_given


class ChangingSize(Exception):
    """A variable holds arrays whose sizes are not known before the region starts."""


def without_pointers(procedure: Procedure) -> Procedure:
    for group in _groups(procedure.body):
        statements = list(walk(procedure.body))
        sizes = procedure.arrays | {s.memory: s.size for s in statements if isinstance(s, Allocate)}
        roots = {memory: sizes[memory] for memory in group if not memory.is_pointer}
        if not all(map(is_given, roots.values())):
            raise ChangingSize
        are_values = len({*roots.values()}) == 1 and _stay_as_they_are(group, statements)
        procedure = (_Copies if are_values else _Arena)(procedure, group, roots).rewritten()
    return procedure


def _groups(body: Block) -> list[list[Memory]]:
    """The pointers that are moved into each other, with all that they point to."""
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
    def __init__(self, procedure: Procedure, group: list[Memory], roots: dict[Memory, Node]) -> None:
        super().__init__(procedure)
        self.procedure, self.roots = procedure, roots
        self.pointers = [memory for memory in group if memory.is_pointer]
        self.name, self.dtype = self.pointers[0].name, group[0].dtype

    def rewritten(self) -> Procedure:
        self.begin()
        rewrite(self.procedure.body, self._replacement)
        self.block += self.procedure.body
        self.end()
        return self.procedure._replace(body=self.block)

    def _replacement(self, statement: Statement) -> Block:
        with self.inside([]) as block:
            match statement:
                case Load(access=access) | Store(access=access):
                    block.append(statement._replace(access=self.at(*self.redirected(*access[:2]), access.is_proven)))
                case Kernels():
                    block.append(relocated(statement, self.redirected))
                case Move(values, pointers) if own := [pair for pair in pointers if pair[0] in self.pointers]:
                    block.append(Move(values, [pair for pair in pointers if pair not in own]))
                    self.point(own)
                case Allocate(memory, _, _) if memory in self.roots:
                    self.allocated(statement)
                case _:
                    block.append(statement)
        return block

    def begin(self) -> None:
        raise NotImplementedError

    def end(self) -> None:
        pass

    def redirected(self, memory: Memory, position: Node) -> Place:
        raise NotImplementedError

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        raise NotImplementedError

    def allocated(self, statement: Allocate) -> None:
        self.block.append(statement)


class _Copies(_Rewriter):
    """Each pointer becomes an array of its own. A small one then stays in registers."""

    def begin(self) -> None:
        self.size = next(iter(self.roots.values()))
        self.own = {pointer: self._new(pointer.name) for pointer in self.pointers}

    def _new(self, name: str) -> Memory:
        fixed = next((root.fixed_size for root in self.roots if root.fixed_size), None)
        self.allocate(memory := Memory(name, self.dtype, fixed_size=fixed), self.size)
        return memory

    def redirected(self, memory: Memory, position: Node) -> Place:
        return self.own.get(memory, memory), position

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        sources = {source: self.own.get(source, source) for _, source in moves}
        for replaced in (pointer for pointer, _ in moves if pointer in sources):
            self.copy(spare := self._new("old"), 0, sources[replaced], 0, self.size)
            sources[replaced] = spare
        for pointer, source in moves:
            self.copy(self.own[pointer], 0, sources[source], 0, self.size)


class _Arena(_Rewriter):
    """All lie in one memory, and a pointer is a position there."""

    def begin(self) -> None:
        self.arena, end = Memory(self.name, self.dtype), self.node(0)
        self.places: dict[Memory, list[Node]] = {}
        self.offsets = {memory: self.local(INT64, f"{memory.name}_at") for memory in [*self.pointers, *self.roots]}
        for root, size in self.roots.items():
            count = 1 if root in self.procedure.arrays else 1 + len(self.pointers)
            self.places[root] = [self.add(end, self.times(size, place)) for place in range(count)]
            end = self.add(end, self.times(size, count))
        self.allocate(self.arena, end)
        self.move(*((self.offsets[root], places[0]) for root, places in self.places.items()))
        self.move(*((self.offsets[pointer], 0) for pointer in self.pointers))
        self.given = [root for root in self.roots if root in self.procedure.arrays]
        self.written = [root for root in self.given if root in written_in(self.procedure.body)]
        for root in self.given:
            self.copy(self.arena, self.places[root][0], root, 0, self.roots[root])

    def end(self) -> None:
        for root in self.written:
            self.copy(root, 0, self.arena, self.places[root][0], self.roots[root])

    def redirected(self, memory: Memory, position: Node) -> Place:
        return (self.arena, self.add(position, self.offsets[memory])) if memory in self.offsets else (memory, position)

    def point(self, moves: list[tuple[Memory, Memory]]) -> None:
        self.move(*((self.offsets[pointer], self.offsets[source]) for pointer, source in moves))

    def allocated(self, statement: Allocate) -> None:
        """The first of its places to which nothing points."""
        *places, chosen = self.places[statement.memory]
        for place in reversed(places):
            free = place
            for pointer in self.pointers:
                free = self.op(ops.WHERE, self.op(ops.EQUAL, self.offsets[pointer], place), chosen, free)
            chosen = free
        self.move((self.offsets[statement.memory], chosen))
