"""Writes the lines of one C function of a region: its blocks, variables, values and memory."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..c.emit import identifier
from ..graph import ops
from ..graph.dtypes import BOOL, FLOAT64
from ..graph.nodes import Node
from ..loops.values import stored_element
from .heap import HeapUse
from .ir import Access, Allocate, Block, Load, Loop, Memory, Move, Note, Scope, Traced, memories, reached, uses, walk
from .notes import grouped_notes
from .operators import literal, scalar_text
from .pieces import Pieces
from .turns import is_polled

_WRAPPING = {ops.ADD: "add", ops.SUBTRACT: "sub", ops.MULTIPLY: "mul"}
_LONGEST_FORMULA = 60  # characters


class Unit:
    """Holds what the functions of one region share."""

    def __init__(self, traced: Traced, body: Block, lanes: int, has_fwrapv: bool) -> None:
        self.graph, self.labels, self.references = traced.graph, traced.labels, traced.references
        self.lanes, self.has_fwrapv, self.heap = lanes, has_fwrapv, HeapUse(body)
        self.functions: list[str] = []
        self.pieces = Pieces(body)
        self.numbers: dict[Node | Memory, int] = {}  # the words of the launch, after the first two
        self.pointers = list(dict.fromkeys(m for s in walk(body) for m in memories(s) if m.is_pointer))
        statements = [node for statement in walk(body) for node in uses(statement)]
        self.readers = Counter([*statements, *(x for node in reached(statements) for x in node.operands)])
        self.positions = {s.target: s.access.position for s in walk(body) if isinstance(s, Load)}
        self.counters = {statement.counter for statement in walk(body) if isinstance(statement, Loop)}
        self._names: dict[object, str] = {}
        self._counts = Counter[str]()

    def fresh(self, stem: str) -> str:
        """Gives a new name, whose suffix keeps it apart from keywords, macros and everything that jitk defines."""
        self._counts[stem := identifier(stem)] += 1
        return f"{stem}_{self._counts[stem] - 1}"

    def name(self, thing: Node | Memory | Scope) -> str:
        if thing not in self._names:
            self._names[thing] = self.fresh(self.labels.get(thing, "v") if isinstance(thing, Node) else thing.name)
        return self._names[thing]

    def word(self, thing: Node | Memory) -> str:
        return f"arg[{2 + self.numbers.setdefault(thing, len(self.numbers))}]"


class Writer:
    def __init__(self, unit: Unit, is_shared: bool) -> None:
        self.unit = unit
        self.is_shared = is_shared  # among the pool's threads
        self.notes: dict[Node, Note] = {}
        self.is_on_path = ""  # within lanes, the C that says whether any of them is on the present path
        self.lines: list[str] = []
        self.depth = 1
        self.texts: ChainMap[object, str] = ChainMap()  # of the values that have been worked out in the open blocks
        self.declarations: dict[str, str] = {}
        self.blocks: dict[Memory, list[str]] = {}  # on the heap, which the function releases at its end
        self._widest: dict[Memory, int] = {}  # the most lanes that each is allocated for
        self._is_in_note = False

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self.depth, self.texts = self.depth + 1, self.texts.new_child()
        yield
        self.depth, self.texts = self.depth - 1, self.texts.parents
        self.line("}")

    def let(self, type: object, stem: str, text: str) -> str:
        self.line(f"const {type} {(name := self.unit.fresh(stem))} = {text};")
        return name

    def value(self, root: Node) -> str:
        """Gives the C of a value, fit to be an operand. It first writes the lines that this needs."""
        computed = reached([root], self.texts)
        for node in computed:
            if not node.operands:
                self.texts[node] = literal(node) if node.op is ops.CONST else self._given(node)
                continue
            operands = [self.texts[operand] for operand in node.operands]
            text = self._noting_text(node, operands) or self.operation(node, operands)
            if self._needs_no_name(node) and len(text) <= _LONGEST_FORMULA:
                self.texts[node] = f"({text})" if node.op.infix else text
            else:
                self.texts[node] = self.let(stored_element(node.dtype), self.unit.labels.get(node, "v"), text)

        def holds(truth: str) -> str:
            return f"({truth}) && {self.is_on_path}" if self.is_on_path else truth

        self.write_notes([node for node in computed if not self._noting_text(node, ())], self.value, holds)
        return self.texts[root]

    def formula(self, root: Node) -> str:
        """Gives the C of a value for a place where it needs no parentheses."""
        text = self.value(root)
        return text[1:-1] if root.operands and text.startswith("(") else text

    def _needs_no_name(self, node: Node) -> bool:
        """Says whether a value can stand in the formula of its one reader. C would widen a narrow one there."""
        is_plain = (node.op.infix and node.op is not ops.REMAINDER) or node.op is ops.BITCAST
        is_wide = node.dtype == BOOL or node.dtype.itemsize == 8
        is_named = node in self.unit.labels or node in self.notes
        return bool(is_plain) and is_wide and not is_named and self.unit.readers[node] <= 1

    def operation(self, node: Node, operands: list[str]) -> str:
        test, *options = node.operands
        if node.op is ops.WHERE and self._is_new_record(test, *options):
            return f"IF_SELDOM({', '.join(operands)})"
        if node.op is not ops.WHERE or test.op is not ops.LESS or not node.dtype == test.operands[0].dtype == FLOAT64:
            return scalar_text(node, operands, self.unit.has_fwrapv)
        if set(options) == set(test.operands):
            return f"{'smaller' if options[0] is test.operands[0] else 'larger'}({operands[1]}, {operands[2]})"
        return f"if_less({', '.join([*map(self.formula, test.operands), *operands[1:]])})"

    def _is_new_record(self, test: Node, new: Node, old: Node) -> bool:
        """Spots `best = i if a[i] < a[best] else best`. With a select, each load would wait for the last comparison."""
        positions = [self.unit.positions[node] for node in test.operands if node in self.unit.positions]
        return new in self.unit.counters and old.op is ops.LOCAL and old in reached(positions)

    def _noting_text(self, node: Node, operands: Sequence[str]) -> str | None:
        """Gives the C of an integer sum or product that sets its note by itself, and None for any other value."""
        note = self.notes.get(node)
        if not note or node.op not in _WRAPPING or note.suspects_specials or note.only_if or self.is_on_path:
            return None
        arguments = _WRAPPING[node.op], stored_element(node.dtype), *operands, str(note.tests[0][1])
        return f"WRAPPED({', '.join(arguments)})"

    def write_notes(self, computed: list[Node], text_of: Callable[[Node], str], holds: Callable[[str], str]) -> None:
        """Tests values that have just been worked out. `holds` says in C whether a truth holds on the present path."""
        if self._is_in_note or not self.notes:
            return
        self._is_in_note = True
        for suspicions, notes in grouped_notes(self.notes, computed):
            with self.braces(f"if (SELDOM({holds(' | '.join(map(text_of, suspicions)))}))"):
                for test, number, only_if in ((*test, note.only_if) for note in notes for test in note.tests):
                    with self.braces(f"if (!runtime->notes[{number}])"):
                        truth = " & ".join(map(text_of, filter(None, (test, only_if))))
                        self.line(f"if ({holds(truth)}) note(runtime, {number});")
        self._is_in_note = False

    def _given(self, node: Node) -> str:
        name, type = self.unit.name(node), stored_element(node.dtype)
        if node.op is ops.LOCAL:
            return self.variable(node)
        if not self.is_shared:
            self.declarations.setdefault(name, f"const {type} {name} = {self.unit.word(node)}.{type};")
        return name

    def variable(self, node: Node) -> str:
        name = self.unit.name(node)
        self.declarations.setdefault(name, f"{stored_element(node.dtype)} {name} = 0;")
        return name

    def local(self, node: Node) -> str:
        """Gives the name of a local that the caller declares in the present block."""
        self.texts[node] = self.unit.name(node)
        return self.texts[node]

    def pointer(self, memory: Memory) -> str:
        name, type = self.unit.name(memory), stored_element(memory.dtype)
        if memory.slot is not None and not self.is_shared:
            # Other pointers are moved from it, and so are based on it.
            qualifier = "" if memory.overlaps or self.unit.heap.has_loose_addresses else "restrict "
            address = f"({type} *){self.unit.word(memory)}.pointer"
            self.declarations.setdefault(name, f"{type} *{qualifier}{name} = {address};")
        elif memory.slot is None:
            self.declarations.setdefault(name, f"{type} *{name} = 0;")
        return name

    def element(self, access: Access) -> str:
        if access.memory.is_heap:
            return f"AT({stored_element(access.memory.dtype)}, {self.formula(access.position)})"
        return f"{self.pointer(access.memory)}[{self.formula(access.position)}]"

    def load(self, load: Load) -> None:
        element = self.element(load.access) + " != 0" * (load.target.dtype == BOOL)
        self.line(f"const {stored_element(load.target.dtype)} {self.local(load.target)} = {element};")

    def move(self, move: Move) -> None:
        """Assigns in turn. A value that an earlier assignment could change gets a name first."""
        moves, assigned = [], set[object]()
        for target, value in move.values:
            text = self.formula(value)
            is_at_risk = not assigned.isdisjoint(reached([value])) and not (value.operands and text.isidentifier())
            moves.append(
                (self.variable(target), self.let(stored_element(value.dtype), "new", text) if is_at_risk else text)
            )
            assigned.add(target)
        for pointer, memory in move.pointers:
            text = self.pointer(memory)
            moves.append((self.pointer(pointer), self.let("ptr", "old", text) if memory in assigned else text))
            assigned.add(pointer)
        for name, text in moves:
            self.line(f"{name} = {text};")

    def allocate(self, statement: Allocate, lanes: int) -> None:
        """Points a memory at room of its own. It has a spare place for each pointer that may hold its earlier room."""
        memory, name, type = statement.memory, self.pointer(statement.memory), stored_element(statement.memory.dtype)
        if memory in self.unit.heap.kept:
            size = f"{self.formula(statement.size)}, sizeof({type})"
            return self.line(f"ALLOCATED({name} = kept_array(runtime, call->heap, {size}));")
        holders = [self.pointer(pointer) for pointer in self.unit.pointers if memory in pointer.roots()]
        rooms, places, is_on_stack = f"{name}_room", 1 + len(holders), memory.fixed_size is not None
        if memory.fixed_size is not None:
            widest = self._widest[memory] = max(self._widest.get(memory, 1), lanes)
            self.declarations[rooms] = f"{type} {rooms}[{places}][{memory.fixed_size * widest}];"
        elif rooms not in self.declarations:
            self.declarations[rooms] = f"block {rooms}[{places}] = {{0}};"
            self.blocks[memory] = [f"{rooms}[{place}]" for place in range(places)]
        room = f"{rooms}[0]"
        if holders:
            self.line(f"const void *const {(held := self.unit.fresh('held'))}[] = {{{', '.join(holders)}}};")
            finder = f"unheld_array({rooms}, sizeof *{rooms}" if is_on_stack else f"unheld_block({rooms}"
            room = f"{rooms}[{finder}, {held}, {len(holders)})]"
        if is_on_stack:
            return self.line(f"{name} = {room};")
        size = f"{self.formula(statement.size)}, {lanes} * sizeof({type}), {int(statement.keeps_contents)}"
        return self.line(f"ALLOCATED({name} = room(runtime, &{room}, {size}));")

    def poll(self, loop: Loop, count: str = "1") -> None:
        if is_polled(loop) and not loop.is_atomic:
            self.line(f"POLL({count});")
        elif is_polled(loop) and loop.count:  # it brings the next poll nearer, but has no turns of the user's
            self.line(f"fuel -= {count}, spent -= {count};")
