"""Prints a region as C functions: one for the whole, and one for the body of each threaded loop."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..c.emit import comment, identifier
from ..graph import ops
from ..graph.nodes import Graph, Node
from ..loops.values import stored_element
from .ir import (
    Access,
    Allocate,
    Block,
    Call,
    Check,
    Emit,
    If,
    Jump,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    Note,
    Scope,
    SideExit,
    Statement,
    Store,
    definitions,
    is_innermost,
    memories,
    reached,
    uses,
    walk,
)
from .lanes import Lanes
from .notes import noting_text, print_notes, usable_notes
from .scalars import literal, loop_head, scalar_text
from .turns import is_polled, most_iterations

# The record begins with what stopped the region, that check's witness, which way it ended otherwise, and how many
# iterations it counted, up to its first poll.
STATUS_WORD, WITNESS_WORD, ENDING_WORD, TURNS_WORD = range(4)
# Then come the Python object that it calls, the number of the side exit that it took, and whether it is asked to leave.
VISITOR_WORD, EXIT_WORD, LEAVE_WORD, FIRST_FREE_WORD = range(4, 8)
_STRETCH = 1 << 14


class Unit:
    """What the functions of one region share."""

    def __init__(self, graph: Graph, body: Block, labels: dict[Node, str], lanes: int) -> None:
        self.graph, self.labels, self.lanes = graph, labels, lanes
        self.functions: list[str] = []
        self.numbers: dict[Node | Memory, int] = {}  # the words of the launch, after the first two
        self.pointers = list(dict.fromkeys(m for s in walk(body) for m in memories(s) if m.is_pointer))
        self._names: dict[object, str] = {}
        self._counts = Counter[str]()

    def fresh(self, stem: str) -> str:
        """The suffix keeps a user's name apart from keywords, macros and everything that jitk defines."""
        self._counts[stem := identifier(stem)] += 1
        return f"{stem}_{self._counts[stem] - 1}"

    def name(self, thing: Node | Memory | Scope) -> str:
        if thing not in self._names:
            self._names[thing] = self.fresh(self.labels.get(thing, "v") if isinstance(thing, Node) else thing.name)
        return self._names[thing]

    def word(self, thing: Node | Memory) -> str:
        return f"arg[{2 + self.numbers.setdefault(thing, len(self.numbers))}]"


class Function:
    def __init__(self, unit: Unit, is_shared: bool) -> None:
        self.unit = unit
        self.is_shared = is_shared  # among the pool's threads
        self.raises = not is_shared  # otherwise every check leaves the work to Python
        self.has_side_exits = False
        self.notes: dict[Node, Note] = {}
        self.is_in_note = False
        self.is_on_path = ""  # within lanes, the C that says whether any of them is on the present path
        self.lines: list[str] = []
        self.depth = 1
        self.texts: ChainMap[object, str] = ChainMap()  # of the values that have been worked out in the open blocks
        self.declarations: dict[str, str] = {}
        self.blocks: list[str] = []
        self._widest: dict[Memory, int] = {}  # the most lanes that it is allocated for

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
        computed = reached([root], self.texts)  # type: ignore[arg-type]
        for node in computed:
            if node.op is ops.CONST:
                self.texts[node] = literal(node)
            elif not node.operands:
                self.texts[node] = self._given(node)
            else:
                operands = [self.texts[operand] for operand in node.operands]
                text = noting_text(self, node, operands) or self.operation(node, operands)
                self.texts[node] = self.let(stored_element(node.dtype), self.unit.labels.get(node, "v"), text)
        print_notes(
            self,
            [node for node in computed if not noting_text(self, node, ())],
            self.value,
            lambda truth: " && ".join(filter(None, (f"({truth})", self.is_on_path))),
        )
        return self.texts[root]

    def operation(self, node: Node, operands: list[str]) -> str:
        return scalar_text(node, operands)

    def _given(self, node: Node) -> str:
        name, type = self.unit.name(node), stored_element(node.dtype)
        if node.op is not ops.LOCAL and not self.is_shared:
            self.declarations.setdefault(name, f"const {type} {name} = {self.unit.word(node)}.{type};")
        return name

    def variable(self, node: Node, type: object) -> str:
        name = self.unit.name(node)
        self.declarations.setdefault(name, f"{type} {name} = {{0}};")
        return name

    def pointer(self, memory: Memory) -> str:
        name, type = self.unit.name(memory), stored_element(memory.dtype)
        if memory.slot is not None and not self.is_shared:
            # Other pointers are moved from it, and so are based on it.
            qualifier, address = "" if memory.overlaps else "restrict ", f"({type} *){self.unit.word(memory)}.pointer"
            self.declarations.setdefault(name, f"{type} *{qualifier}{name} = {address};")
        elif memory.slot is None:
            self.declarations.setdefault(name, f"{type} *{name} = 0;")
        return name

    def element(self, access: Access) -> str:
        return f"{self.pointer(access.memory)}[{self.value(access.position)}]"

    def block(self, statements: Block) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Load(target, access):
                element = self.element(access) + " != 0" * (target.dtype.kind == "b")
                self.texts[target] = self.unit.name(target)
                self.line(f"const {stored_element(target.dtype)} {self.texts[target]} = {element};")
            case Store(access, value):
                self.line(f"{self.element(access)} = {self.value(value)};")
            case Move():
                self._move(statement)
            case Allocate():
                self.allocate(statement, 1)
            case Check():
                self._check(statement)
            case Call():
                self._call(statement)
            case Kernels():
                self._launch(statement)
            case Emit():
                self._emit(statement)
            case If(condition, then, otherwise):
                with self.braces(f"if ({'' if then else '!'}{self.value(condition)})"):
                    self.block(then or otherwise)
                if then and otherwise:
                    with self.braces("else"):
                        self.block(otherwise)
            case Scope():
                with self.braces(""):
                    self.block(statement.body)
                self.line(f"{self.unit.name(statement)}:;")
            case Jump(scope):
                self.line(f"goto {self.unit.name(scope)};")
            case Loop(exit=SideExit() as exit):
                self._loop_with_exit(statement, exit)
            case Loop():
                self._loop(statement)

    def _move(self, move: Move) -> None:
        moves = [(self.variable(a, type := stored_element(a.dtype)), type, self.value(b)) for a, b in move.values]
        moves += [(self.pointer(a), "ptr", self.pointer(b)) for a, b in move.pointers]
        targets = {target for target, _, _ in moves}
        for target, text in [(a, self.let(type, "old", b) if b in targets else b) for a, type, b in moves]:
            self.line(f"{target} = {text};")

    def allocate(self, statement: Allocate, lanes: int) -> None:
        """Pointers may still refer to what it gave before, so it has a spare place for each of them."""
        memory, name, type = statement.memory, self.pointer(statement.memory), stored_element(statement.memory.dtype)
        holders = [self.pointer(pointer) for pointer in self.unit.pointers if memory in pointer.roots()]
        places, chosen = 1 + len(holders), "0"
        if memory.fixed_size is None and f"{name}_room" not in self.declarations:
            self.blocks += [f"{name}_room[{place}]" for place in range(places)]
        widest = self._widest[memory] = max(self._widest.get(memory, 1), lanes)
        kind, size = ("block", " = {0}") if memory.fixed_size is None else (type, f"[{memory.fixed_size * widest}]")
        self.declarations[f"{name}_room"] = f"{kind} {name}_room[{places}]{size};"
        for place in reversed(range(places - 1)):
            data = f"{name}_room[{place}]{'.data' * (memory.fixed_size is None)}"
            is_held = " || ".join(f"{holder} == {data}" for holder in holders)
            chosen = f"{data} && ({is_held}) ? ({places - 1 if chosen == '0' else chosen}) : {place}"
        if memory.fixed_size is not None:
            return self.line(f"{name} = {name}_room[{chosen}];")
        size = f"{self.value(statement.size)}, {lanes} * sizeof({type}), {int(statement.keeps_contents)}"
        return self.line(f"ALLOCATED({name} = room(runtime, &{name}_room[{chosen}], {size}));")

    def _leave(self, exit: SideExit) -> None:
        """Python copies what it needs while the region's memory is still there."""
        words = [f"record[{EXIT_WORD}].i64 = {exit.number}"]
        for word, value in enumerate(exit.values, exit.first_word):
            is_address = isinstance(value, Memory)
            text = self.pointer(value) if isinstance(value, Memory) else self.value(value)
            words.append(f"record[{word}].{'pointer' if is_address else stored_element(value.dtype)} = {text}")
        self.line(f"{', '.join(words)};")
        self.line("goto side_exit;")
        self.has_side_exits = True

    def _check(self, check: Check) -> None:
        if check.is_watch:
            with self.braces(f"if (__builtin_expect(record[{LEAVE_WORD}].i64, 0))"):
                return self._leave(check.exit) if check.exit else self.line("goto stop;")
        if check.exit:
            with self.braces(f"if (__builtin_expect(!{self.value(check.condition)}, 0))"):
                return self._leave(check.exit)
        if check.failure is None or not self.raises:
            return self.line(f"REQUIRE({self.value(check.condition)});")
        with self.braces(f"if (__builtin_expect(!{self.value(check.condition)}, 0))"):
            if check.witness:
                self.line(f"record[{WITNESS_WORD}].i64 = {self.value(check.witness)};")
            return self.line(f"status = RAISE + {check.failure}; goto stop;")

    def _call(self, call: Call) -> None:
        type, name = stored_element(call.target.dtype), self.variable(call.target, stored_element(call.target.dtype))
        types, given = [stored_element(x.dtype) for x in call.arguments], list(map(self.value, call.arguments))
        signature = f"void (*)({', '.join(types)}, ptr)" if call.fills else f"{type} (*)({', '.join(types)})"
        invocation = f"(({signature}){self.value(call.function)})({', '.join(given + [f'&{name}'] * call.fills)});"
        self.line(invocation if call.fills else f"{name} = {invocation}")

    def _launch(self, kernels: Kernels) -> None:
        assert kernels.launcher
        words = [f"{{.{stored_element(node.dtype)} = {self.value(node)}}}" for node in kernels.params] or ["{0}"]
        arrays = [
            f"{self.pointer(memory)} + {self.value(start)}".removesuffix(" + 0") for memory, start in kernels.arrays
        ]
        self.line(f"LAUNCH({self.value(kernels.launcher)}, ((word[]){{{', '.join(words)}}}), {', '.join(arrays)});")

    def _emit(self, emit: Emit) -> None:
        word = f"record[{emit.word}]"
        if isinstance(emit.value, Node):
            self.line(f"{word}.{stored_element(emit.value.dtype)} = {self.value(emit.value)};")
        elif emit.hands_over:
            size = f"record[{emit.word - 1}].i64 * {emit.value.dtype.itemsize}"
            self.line(f"ALLOCATED({word}.pointer = copy_of({self.pointer(emit.value)}, {size}));")
        else:
            self.line(f"{word}.pointer = {self.pointer(emit.value)};")

    def poll(self, loop: Loop) -> None:
        if is_polled(loop):
            self.line("POLL(1);")

    @contextmanager
    def stretches(self, loop: Loop, first: str, stop: str) -> Iterator[tuple[str, str]]:
        """The bounds of an innermost loop. It polls between stretches of its iterations, so nothing in it calls out."""
        if most_iterations(loop) <= _STRETCH:
            if is_polled(loop):
                self.line(f"POLL(({stop} - ({first})) / {loop.step});")
            yield first, stop
            return
        begin, length = self.unit.fresh("from"), _STRETCH * loop.step
        with self.braces(loop_head(begin, first, stop, length)):
            end = self.let(
                "i64", "to", f"{begin} + {length} {'<>'[loop.step < 0]} {stop} ? {begin} + {length} : {stop}"
            )
            self.line(f"POLL(({end} - {begin}) / {loop.step});")
            yield begin, end

    def _loop_with_exit(self, loop: Loop, exit: SideExit) -> None:
        """A label of the block's own catches whatever stops the loop."""
        with self.braces(""):
            self.line("__label__ stop;")
            with self.braces(""):
                self._loop(loop)
            with self.braces("if (0)"):
                self.line("stop:;")
                self._leave(exit)

    def _loop(self, loop: Loop) -> None:
        if loop.origin and loop.is_users:
            self.line(f"// {comment(f'line {loop.origin.line}: {loop.origin.text}')}")
        if not loop.count:
            with self.braces("for (;;)"):
                self.poll(loop)
                return self.block(loop.body)
        return self.share(loop) if loop.is_threaded else self.iterations(loop, "0", self.value(loop.count))

    def iterations(self, loop: Loop, begin: str, end: str) -> None:
        assert loop.counter and loop.start
        start, counter = self.value(loop.start), self.unit.name(loop.counter)
        first, last = (stepped(start, bound, loop.step) for bound in (begin, end))
        stop = self.let("i64", "stop", last)
        if loop.is_vectorised:
            return Lanes(self, loop).print(first, stop)
        if is_innermost(loop):
            with self.stretches(loop, first, stop) as ends, self.braces(loop_head(counter, *ends, loop.step)):
                return self.block(loop.body)
        with self.braces(loop_head(counter, first, stop, loop.step)):
            self.poll(loop)
            return self.block(loop.body)

    def share(self, loop: Loop) -> None:
        assert loop.count and loop.cost
        inside = [replace(loop, cost=None, exit=None), *walk(loop.body)]
        made = {node for s in inside for node in definitions(s)}
        own = {s.memory for s in inside if isinstance(s, Allocate)}
        nodes = [n for n in reached([n for s in inside for n in uses(s)]) if not n.operands and n.op is not ops.CONST]
        fields = [(f"{stored_element(node.dtype)} ", self.value(node)) for node in nodes if node not in made]
        for memory in dict.fromkeys(m for s in inside for m in memories(s) if m not in own):
            fields.append((f"{stored_element(memory.dtype)} *", self.pointer(memory)))
        name, body = self.unit.fresh("piece"), Function(self.unit, is_shared=True)
        body.declarations = {field: f"{type}const {field} = given->{field};" for type, field in fields}
        body.notes = usable_notes(self.notes, inside)
        body.iterations(loop, "begin", "end")
        head = f"static int {name}(const void *context, i64 begin, i64 end, const services *runtime, i64 thread) {{"
        record = f"typedef struct {{ {' '.join(f'{type}{field};' for type, field in fields)} }} {name}_context;"
        self.unit.functions.append(
            body.text([record, head, f"  const {name}_context *given = context;"], "return status;")
        )
        context = f"&({name}_context){{{', '.join(field for _, field in fields)}}}"
        count, cost = self.value(loop.count), self.value(loop.cost)
        self.line(f"REQUIRE(runtime->share(runtime, {name}, ({context}), {count}, {cost}) == GO_ON);")

    def text(self, head: list[str], ending: str) -> str:
        start = ["int status = LEAVE_TO_PYTHON, fuel = FUEL, has_refuelled = 0;", *self.declarations.values()]
        finish = [*(f"release(runtime, {block});" for block in self.blocks), ending]
        indented = [[f"  {line}" for line in lines] for lines in (start, finish)]
        leaving = ["  goto stop;", "side_exit:", f"  runtime->visit(runtime, record[{VISITOR_WORD}].pointer, 1);"]
        ends = ["  status = GO_ON;", *leaving * self.has_side_exits, "stop:"]
        return "\n".join([*head, *indented[0], *self.lines, *ends, *indented[1], "}"])


def stepped(start: str, count: str, step: int) -> str:
    distance = count if step == 1 or count == "0" else f"(i64){count} * {step}"
    return start if distance == "0" else distance if start == "0" else f"(i64){start} + {distance}"


def needs_visits(body: Block) -> bool:
    """Says whether Python has work to do while the region runs: to store attributes, or to look for changes."""
    return any((isinstance(s, Emit) and s.is_seen) or (isinstance(s, Check) and s.is_watch) for s in walk(body))


def print_region(unit: Unit, body: Block, symbol: str, notes: dict[Node, Note]) -> str:
    main = Function(unit, is_shared=False)
    main.notes = usable_notes(notes, list(walk(body)))
    if needs_visits(body):
        main.line(f"runtime->visit(runtime, record[{VISITOR_WORD}].pointer, 0);")
    main.block(body)
    head = [
        f"void {symbol}(const word *arg, const i64 *range, char *scratch) {{",
        "  word *const record = arg[0].pointer;",
    ]
    head += ["  const services *const runtime = arg[1].pointer;", "  const i64 thread = 0;"]
    ending = f"record[{STATUS_WORD}].i64 = status, record[{TURNS_WORD}].i64 = has_refuelled ? FUEL : FUEL - fuel;"
    return "\n\n".join([*unit.functions, main.text(head, ending)])
