"""Prints a region as C functions: one for the whole, one for each routine, and one for each threaded loop's body."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import takewhile

from ..c.emit import comment
from ..graph import ops
from ..graph.nodes import Node
from ..loops.values import stored_element
from .costs import WORTH_SHARING
from .dependence import pointer_moves
from .ir import (
    Address,
    Allocate,
    Block,
    Call,
    Check,
    Emit,
    Grow,
    If,
    Invoke,
    Jump,
    Kernels,
    Load,
    Loop,
    Memory,
    Move,
    New,
    Note,
    Point,
    Routine,
    Scope,
    SideExit,
    Statement,
    Store,
    blocks_of,
    definitions,
    jumps_out,
    memories,
    operands_of,
    reached,
    uses,
    walk,
)
from .lanes import Lanes
from .notes import usable_notes
from .operators import loop_head
from .pieces import Whole
from .record import EXIT_WORD, HEAP_WORD, LEAVE_WORD, STATUS_WORD, TURNS_WORD, VISITOR_WORD
from .turns import COST_OF_TURN, is_polled, is_slow_call, most_iterations
from .versions import needs_lanes_throughout
from .writer import Unit, Writer

_LONGEST_STRETCH = 1 << 16  # as FUEL in flow.h


class Function(Writer):
    """Prints statements as scalar code, and hands vectorised loops to `Lanes`."""

    def __init__(self, unit: Unit, is_shared: bool, statements: Block | None = None) -> None:
        super().__init__(unit, is_shared)
        self.is_routine = False  # then a threaded loop may be calling it, whose threads must leave the record alone
        self._own = list(walk([s for s in statements or () if not isinstance(s, Routine)]))
        self.raises = not is_shared  # otherwise every check leaves the work to Python
        self.has_side_exits = False

    def block(self, statements: Block) -> None:
        for statement in self.unit.pieces.made_whole(statements):
            self._whole(*statement) if isinstance(statement, Whole) else self._statement(statement)

    def _whole(self, first: Load | Store, value: Node) -> None:
        place = f"UNALIGNED({(type := stored_element(value.dtype))}, {self.element(first.access)})"
        if isinstance(first, Store):
            return self.line(f"{place} = {self.formula(value)};")
        self.texts[value] = self.let(type, "bits", place)
        return None

    def _statement(self, statement: Statement) -> None:
        match statement:
            case Load():
                self.load(statement)
            case Store(access, value):
                self.line(f"{self.element(access)} = {self.formula(value)};")
            case Move():
                self.move(statement)
            case Allocate():
                self.allocate(statement, 1)
            case Check():
                self._check(statement)
            case Call():
                self._call(statement)
            case Address(target, memory):
                self.line(f"{self.variable(target)} = (i64){self.pointer(memory)};")
            case Point(pointer, address):
                self.line(f"{self.pointer(pointer)} = (void *){self.value(address)};")
            case New(target, size):
                self.line(f"ALLOCATED({self.variable(target)} = NEW({size}, 1));")
            case Grow(owner, count, row_bytes, is_scanned):
                self.line(f"RESERVE({self.value(owner)}, {self.value(count)}, {row_bytes}, {int(is_scanned)});")
            case Routine():
                self._routine(statement)
            case Invoke():
                self._invoke(statement)
            case Kernels():
                self._launch(statement)
            case Emit():
                self._emit(statement)
            case If(condition, then, otherwise):
                with self.braces(f"if ({self.formula(condition) if then else '!' + self.value(condition)})"):
                    self.block(then or otherwise)
                if then and otherwise:
                    with self.braces("else"):
                        self.block(otherwise)
            case Scope():
                self._scope(statement)
            case Jump(scope):
                self.line(f"goto {self.unit.name(scope)};")
            case Loop(exit=SideExit() as exit):
                self._loop_with_exit(statement, exit)
            case Loop():
                self._loop(statement)

    def _scope(self, scope: Scope) -> None:
        """Prints a scope. What comes before its first jump stays outside its braces, for later statements to use."""
        start = list(takewhile(lambda statement: not jumps_out([statement]), scope.body))
        self.block(start)
        if isinstance(branch := scope.body[len(start)], If):
            self.value(branch.condition)
        with self.braces(""):
            self.block(scope.body[len(start) :])
        self.line(f"{self.unit.name(scope)}:;")

    def _leave(self, exit: SideExit) -> None:
        """Prints a side exit. Python copies what it needs while the region's memory is still there."""
        if self.is_routine:
            self.line("REQUIRE(!call->is_shared);")
        words = [f"record[{EXIT_WORD}].i64 = {exit.number}"]
        for word, value in enumerate(exit.values, exit.first_word):
            is_address = isinstance(value, Memory)
            text = self.pointer(value) if isinstance(value, Memory) else self.value(value)
            words.append(f"record[{word}].{'pointer' if is_address else stored_element(value.dtype)} = {text}")
        self.line(f"{', '.join(words)};")
        self.line("goto side_exit;")
        self.has_side_exits = True

    def _check(self, check: Check) -> None:
        if not (check.is_watch or check.exit) and (check.failure is None or not self.raises):
            return self.line(f"REQUIRE({self.formula(check.condition)});")
        has_failed = f"record[{LEAVE_WORD}].i64" if check.is_watch else f"!{self.value(check.condition)}"
        with self.braces(f"if (SELDOM({has_failed}))"):
            if check.exit:
                return self._leave(check.exit)
            if self.is_routine:
                self.line("REQUIRE(!call->is_shared);")
            witness = self.formula(check.witness) if check.witness else 0
            return self.line("goto stop;" if check.is_watch else f"FAIL({check.failure}, {witness});")

    def _call(self, call: Call) -> None:
        type, name = stored_element(call.target.dtype), self.variable(call.target)
        if call.is_back:
            self.line(f"REQUIRE(!runtime->call_python(runtime, record[{self.value(call.function)}].pointer));")
            return self.line(f"{name} = (i64)record;")
        types, given = [stored_element(x.dtype) for x in call.arguments], list(map(self.value, call.arguments))
        signature = f"void (*)({', '.join(types)}, ptr)" if call.fills else f"{type} (*)({', '.join(types)})"
        invocation = f"(({signature}){self.value(call.function)})({', '.join(given + [f'&{name}'] * call.fills)});"
        self.line(invocation if call.fills else f"{name} = {invocation}")
        if is_slow_call(call):
            self.line(f"fuel -= {call.cost // COST_OF_TURN};")

    def _roots(self) -> str:
        """Gives all that may refer to the heap here: each such variable, and what the open blocks have loaded."""
        unit = self.unit
        defined = [(s, node) for s in self._own for node in definitions(s) if node in unit.references]
        words = [self.variable(node) for s, node in defined if not isinstance(s, Load)]
        words += [text for node, text in self.texts.items() if node in unit.references]
        arrays = (m for s in self._own for m in memories(s) if m.slot is None and unit.heap.may_be_kept(m))
        return ", ".join(sorted({*words, *(f"(i64){self.pointer(memory)}" for memory in arrays)}) or ["0"])

    def _collect_for(self, block: Block) -> None:
        if self.unit.heap.makes_garbage(block):
            self.line(f"COLLECT({self._roots()});")

    def _routine(self, routine: Routine) -> None:
        own, unit = Function(self.unit, False, routine.body), self.unit
        own.notes, own.is_routine = self.notes, True
        given = [f"{stored_element(node.dtype)} {own.local(node)}" for node in routine.parameters]
        own.line(f"const int {own.local(routine.has_stack_left)} = HAS_STACK_LEFT();")
        own.line("fuel = call->fuel;")
        own.line("POLL(1);")
        own._collect_for(routine.body)
        own.block(routine.body)
        for number, node in enumerate(routine.results):
            own.line(f"results[{number}].{stored_element(node.dtype)} = {own.value(node)};")
        head = f"static int routine_{routine.name}({', '.join(['calls *call', 'word *results', *given])})"
        start = ["const word *const arg = call->arg;", "word *const record = arg[0].pointer;"]
        start += ["const services *const runtime = call->runtime;", "const i64 thread = call->thread;"]
        unit.functions.insert(0, f"{head};")
        unit.functions.append(
            own.text([f"{head} {{", *(f"  {x}" for x in start)], "return call->fuel = fuel - spent, status;")
        )

    def _invoke(self, invoke: Invoke) -> None:
        given = list(map(self.value, invoke.arguments))
        self.line(f"word {(results := self.unit.fresh('results'))}[{max(len(invoke.targets), 1)}];")
        call = f"routine_{invoke.routine.name}({', '.join(['call', results, *given])})"
        is_holding = self.unit.heap.makes_garbage([invoke])
        outcome = self.let(
            "int", "outcome", f"INVOKE_HOLDING({call}, {self._roots()})" if is_holding else f"INVOKE({call})"
        )
        with self.braces(f"if (SELDOM({outcome}))"):
            if invoke.exit:
                with self.braces(f"if ({outcome} == LEAVE_TO_PYTHON && record[{EXIT_WORD}].i64)"):
                    self._leave(invoke.exit)
            self.line(f"status = {outcome};" if self.raises else "status = LEAVE_TO_PYTHON;")
            self.line("goto stop;")
        for number, target in enumerate(invoke.targets):
            self.line(f"{self.variable(target)} = {results}[{number}].{stored_element(target.dtype)};")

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
            contents = f"{self.pointer(emit.value)}, record[{emit.word - 1}].i64 * {emit.value.dtype.itemsize}"
            blocks = [block for memory, own in self.blocks.items() if memory in emit.value.pointees() for block in own]
            ways = [*(f"given_up(&{block}, {contents})" for block in blocks), f"copy_of({contents})"]
            self.line(f"ALLOCATED({word}.pointer = {' ?: '.join(ways)});")
        else:
            self.line(f"{word}.pointer = {self.pointer(emit.value)};")

    @contextmanager
    def stretches(self, loop: Loop, first: str, stop: str) -> Iterator[tuple[str, str]]:
        """Gives the bounds for a loop that polls between stretches of iterations, so that none of those calls out."""
        if most_iterations(loop) <= _LONGEST_STRETCH or loop.is_atomic:
            self.poll(loop, f"({stop} - {first}) / {loop.step}" if loop.step != 1 else f"{stop} - {first}")
            yield first, stop
            return
        begin, end = self.unit.fresh("from"), self.unit.fresh("to")
        with self.braces(f"for (i64 {begin} = {first}, {end}; {begin} {'<>'[loop.step < 0]} {stop}; {begin} = {end})"):
            self.line(f"{end} = END_OF_STRETCH({begin}, {stop}, {loop.step});")
            yield begin, end

    def _loop_with_exit(self, loop: Loop, exit: SideExit) -> None:
        """Prints a parallel loop in a block whose own `stop` label leads to the side exit from before the loop."""
        with self.braces(""):
            self.line("__label__ stop;")
            with self.braces(""):
                self._loop(loop)
            with self.braces("if (0)"):
                self.line("stop:;")
                self._leave(exit)

    def _loop(self, loop: Loop) -> None:
        self._work_out_quotients(loop)
        if loop.origin and loop.is_users:
            self.line(f"// {comment(f'line {loop.origin.line}: {loop.origin.text}')}")
        if loop.count:
            return self.share(loop) if loop.is_threaded else self.iterations(loop, "0", self.value(loop.count))
        with self.braces("for (;;)"):
            with self.braces("UNROLLED for (int turn = 0; turn < 4; turn++)") if loop.is_unrolled else nullcontext():
                self._collect_for(loop.body)
                self.block(loop.body)
            return self.poll(loop, "4" if loop.is_unrolled else "1")

    def _work_out_quotients(self, loop: Loop) -> None:
        """Divides before a loop what stays the same in it. The C compiler would not, for fear of a trap."""
        inside = list(walk([loop]))
        unsafe = {node for statement in inside for node in definitions(statement)}
        for node in reached([x for statement in inside for x in operands_of(statement)]):
            if node in self.notes or node.dtype.kind == "f" or not unsafe.isdisjoint(node.operands):
                unsafe.add(node)
            elif node.op in (ops.FLOOR_DIVIDE, ops.REMAINDER) and not loop.is_threaded:
                self.value(node)

    def iterations(self, loop: Loop, begin: str, end: str) -> None:
        """Prints the iterations with the numbers from `begin` up to `end`."""
        assert loop.counter and loop.start
        first, stop = (stepped(self.value(loop.start), bound, loop.step) for bound in (begin, end))
        stop = self.let("i64", "stop", stop) if " " in stop else stop
        quick, general = None, loop
        if loop.has_versions:
            then, otherwise = blocks_of(loop.body[0])
            quick, general = replace(loop, body=then), replace(loop, body=otherwise, is_unrolled=False)
        is_masked = loop.is_vectorised and (not quick or needs_lanes_throughout(loop))
        lanes = Lanes(self, general) if is_masked else None
        quick_lanes = Lanes(self, quick, lanes) if quick and loop.is_vectorised else None
        ends = nullcontext((first, stop)) if _has_polled_loops(loop) else self.stretches(loop, first, stop)
        with own.folding() if (own := lanes or quick_lanes) else nullcontext(), ends as (first, stop):
            if quick:
                self._versions(quick, quick_lanes, general, lanes, first, stop)
            else:
                self._run(loop, lanes, first, stop, stop)

    def _versions(
        self, quick: Loop, quick_lanes: Lanes | None, general: Loop, lanes: Lanes | None, first: str, stop: str
    ) -> None:
        """Prints the general version for the iterations before and after those that the quick one can take."""
        assert quick.counter
        overhang = (quick_lanes.lanes - 1) * quick.step if quick_lanes else 0
        raises, self.raises = self.raises, self.raises and not quick.is_vectorised
        with self.braces(""):
            self.line(f"i64 {(counter := self.local(quick.counter))} = {first};")
            if not quick.interior:
                self._run(quick, quick_lanes, None, f"{stop} - {overhang}", None)
                self._run(general, lanes, None, stop, stop)
            else:
                sign, nearer = (1, "minimum_i64") if quick.step > 0 else (-1, "maximum_i64")
                entry, last = map(self.value, quick.interior[::sign])
                border = self.unit.fresh("border")
                with self.braces(f"for (i64 {border} = {nearer}({entry}, {stop});; {border} = {stop})"):
                    self._run(general, lanes, None, border, stop)
                    self.line(f"if ({counter} {'>=' if sign > 0 else '<='} {stop}) break;")
                    end = self.let("i64", "end", f"{nearer}({last} + {sign}, {stop}) - {overhang}")
                    self._run(quick, quick_lanes, None, end, None)
        self.raises = raises

    def _run(self, loop: Loop, lanes: Lanes | None, first: str | None, end: str, stop: str | None) -> None:
        """Prints a `for` that ends at `end`. Lanes at or past `stop` are idle; without one, none is."""
        assert loop.counter
        counter = self.unit.name(loop.counter)
        head = loop_head(counter, first, end, loop.step * (lanes.lanes if lanes else 1))
        with self.braces("UNROLLED " * loop.is_unrolled + head):
            self.local(loop.counter)
            if _has_polled_loops(loop):
                self.poll(loop)
            if lanes:
                lanes.one_vector(stop)
            else:
                self._collect_for(loop.body)
                self.block(loop.body)

    def share(self, loop: Loop) -> None:
        """Prints a threaded loop as a function of a range of iterations, which gets what it reads in a struct."""
        assert loop.count and loop.cost
        inside = [replace(loop, cost=None, exit=None), *walk(loop.body)]
        made = {node for s in inside for node in definitions(s)} | {*loop.totals}
        own = {s.memory for s in inside if isinstance(s, Allocate)}
        own |= {s.pointer for s in inside if isinstance(s, Point)} | {x for move in pointer_moves(inside) for x in move}
        nodes = [n for n in reached([n for s in inside for n in uses(s)]) if not n.operands and n.op is not ops.CONST]
        fields = [(f"{stored_element(node.dtype)} ", self.value(node)) for node in nodes if node not in made]
        for memory in dict.fromkeys(m for s in inside for m in memories(s) if m not in own and not m.is_heap):
            fields.append((f"{stored_element(memory.dtype)} *", self.pointer(memory)))
        if has_calls := self.unit.heap.is_needed:
            fields.append(("const word *", "arg"))
        name, body = self.unit.fresh("piece"), Function(self.unit, True, loop.body)
        body.declarations = {field: f"{type}const {field} = given->{field};" for type, field in fields}
        body.notes = usable_notes(self.notes, inside)
        if has_calls:
            body.declarations["call"] = "void *heap = 0;\n  " + _calls("&heap", is_shared=True)
        body._parts(loop) if loop.rounds_by_order else body._piece(loop)
        given, count = [field for _, field in fields], self.value(loop.count)
        work = f"(f64){count} * {self.value(loop.cost)}"
        if loop.rounds_by_order:
            length = self.let(
                "i64", "length", f"length_of_part({count}, {work} / {WORTH_SHARING}, {self._grain(loop)})"
            )
            fields, given = [*fields, ("i64 ", "count"), ("i64 ", "length")], [*given, count, length]
            count = self.let("i64", "parts", f"({count} + {length} - 1) / {length}")
        for total in loop.totals:  # the total itself never has its address taken, and so can stay in a register
            fields.append((f"{(type := stored_element(total.dtype))} *", self.variable(total)))
            room = "[MOST_PARTS]" if loop.rounds_by_order else f"[] = {{{self.variable(total)}}}"
            self.line(f"{type} {(shared := self.unit.fresh('shared'))}{room};")
            given.append(shared)
        head = f"static int {name}(const void *context, i64 begin, i64 end, const services *runtime, i64 thread) {{"
        record = f"typedef struct {{ {' '.join(f'{type}{field};' for type, field in fields)} }} {name}_context;"
        ending = "runtime->free_heap(heap);\n  " * has_calls + "return status;"
        self.unit.functions.append(body.text([record, head, f"  const {name}_context *given = context;"], ending))
        context = f"&({name}_context){{{', '.join(given)}}}"
        self.line(f"SHARE({name}, ({context}), {count}, {work} >= {WORTH_SHARING});")
        for (total, op), shared in zip(loop.totals.items(), given[len(given) - len(loop.totals) :], strict=True):
            whole, each = self.variable(total), f"for (i64 part = 0; part < {count}; part++) " * loop.rounds_by_order
            folded = self.operation(self.unit.graph.apply(op, total, total), [whole, f"{shared}[part]"])
            self.line(f"{each}{whole} = {folded if each else '*' + shared};")

    def _grain(self, loop: Loop) -> int:
        return 8 * self.unit.lanes if loop.is_vectorised else 1

    def _start_totals(self, loop: Loop) -> None:
        for total, op in loop.totals.items():
            start = self.unit.graph.const(op.identity(total.dtype), total.dtype)
            self.line(f"{self.variable(total)} = {self.value(start)};")

    def _parts(self, loop: Loop) -> None:
        """Prints one thread's parts of a loop that sums floats. Each keeps its totals, to be added up in order."""
        with self.braces("for (i64 part = begin; part < end; part++)"):
            self._start_totals(loop)
            first = self.let("i64", "first", "part * given->length")
            self.iterations(loop, first, self.let("i64", "last", f"minimum_i64({first} + given->length, given->count)"))
            for name in map(self.variable, loop.totals):
                self.line(f"given->{name}[part] = {name};")

    def _piece(self, loop: Loop) -> None:
        """Prints one thread's iterations. It has totals of its own, which it folds into the shared ones at its end."""
        graph = self.unit.graph
        self._start_totals(loop)
        self.iterations(loop, "begin", "end")
        for total, op in loop.totals.items():
            folded = self.operation(graph.apply(op, total, total), ["old", name := self.variable(total)])
            self.line(f"ATOMICALLY({stored_element(total.dtype)}, given->{name}, {folded});")

    def text(self, head: list[str], ending: str) -> str:
        """Gives the whole function: its declarations, its lines, and its ways out."""
        start = ["i64 status = LEAVE_TO_PYTHON, fuel = FUEL, spent = 0;", *self.declarations.values()]
        finish = [*(f"release(runtime, {block});" for own in self.blocks.values() for block in own), ending]
        indented = [[f"  {line}" for line in lines] for lines in (start, finish)]
        leaving = ["  goto stop;", "side_exit:", f"  runtime->visit(runtime, record[{VISITOR_WORD}].pointer, 1);"]
        ends = ["  status = GO_ON;", *leaving * self.has_side_exits, "stop:"]
        return "\n".join([*head, *indented[0], *self.lines, *ends, *indented[1], "}"])


def _calls(heap: str, is_shared: bool) -> str:
    """Gives the declaration of what a function shares with the routines that it invokes."""
    return f"calls *const call = &(calls){{arg, runtime, {heap}, thread, {int(is_shared)}, 0, runtime->stack_floor()}};"


def _has_polled_loops(loop: Loop) -> bool:
    is_polling = (isinstance(s, Kernels | Invoke) or (isinstance(s, Loop) and is_polled(s)) for s in walk(loop.body))
    return any(is_polling) or any(map(is_slow_call, walk(loop.body)))


def stepped(start: str, count: str, step: int) -> str:
    distance = count if step == 1 or count == "0" else f"((i64){count} * {step})"
    return start if distance == "0" else distance if start == "0" else f"((i64){start} + {distance})"


def needs_visits(body: Block) -> bool:
    """Says whether Python has work to do while the region runs: to store attributes, or to look for changes."""
    return any((isinstance(s, Emit) and s.is_seen) or (isinstance(s, Check) and s.is_watch) for s in walk(body))


def print_region(unit: Unit, body: Block, symbol: str, notes: dict[Node, Note]) -> str:
    main = Function(unit, False, body)
    if unit.heap.is_needed:
        main.declarations["call"] = _calls(f"&record[{HEAP_WORD}].pointer", is_shared=False)
    main.notes = usable_notes(notes, list(walk(body)))
    if needs_visits(body):
        main.line(f"runtime->visit(runtime, record[{VISITOR_WORD}].pointer, 0);")
    main.block(body)
    head = [
        f"void {symbol}(const word *arg, const i64 *range, char *scratch) {{",
        "  word *const record = arg[0].pointer;",
    ]
    head += ["  const services *const runtime = arg[1].pointer;", "  const i64 thread = 0;"]
    ending = f"record[{STATUS_WORD}].i64 = status, record[{TURNS_WORD}].i64 = spent + FUEL - fuel;"
    return "\n\n".join([*unit.functions, main.text(head, ending)])
