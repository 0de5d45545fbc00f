"""Traces one statement into a region, again and again until an attempt has learnt all that it needs.

The rest of the function goes with it if it can, so that a replay need not depend on how the loop ended.
"""

from __future__ import annotations

import ast
import operator
from types import FrameType
from typing import Any

import numpy as np

from ..codegen.flow.ir import Block, If, Jump, Loop, Scope, operands_of, reached, walk
from ..codegen.graph import ops
from ..codegen.graph.names import UNNAMED
from ..codegen.raising.attempts import LARGE_WORK, largest_array
from ..errors import Fault, Uncapturable, UnsupportedError, Untraceable
from ..numpy_api.kinks import has_lengths
from ..numpy_api.operands import is_array
from ..trace.region import Region
from ..trace.splitter import KEPT_IN_STEP
from ..trace.trace import origin_of
from .composites import Container
from .containers import LocalList
from .fields import State
from .frames import VALUE, Frame, Unreachable, Variables
from .functions import Generator
from .hooks import RETURNED, first_iterable
from .inlining import Inliner
from .interpreter import Interpreter
from .knowledge import Knowledge, Retry, StartsEarlier
from .liveness import LOOPS, assigned_in, nodes_in, read_in
from .outcomes import Built, Ending, ending_of, outputs_for
from .outputs import Outputs
from .placing import Placing
from .privacy import is_private, seen_by_others
from .rows import record_of, row_of
from .scalars import EXITS, Exit, made_of, nodes_of, refuse
from .sequences import Head, counted, head_of
from .starts import start_earlier
from .syntax import Joined, span_of

_MOST_ATTEMPTS = 64
_SMALL_NUMBER = 16
_LARGEST_IN_TAIL = 1024  # elements; on more, kernels win back the cost of starting them


class RegionBuilder:
    def __init__(self, placing: Placing, real: FrameType, given: Variables, follows_left_loop: bool) -> None:
        self.placing, self.trace, self.site, self.real, self.given = placing, placing.trace, placing.site, real, given
        self.head = Head(0, True, True)
        self.largest_array = 0  # the elements of the largest array that the last attempt has met
        self.has_read_elements = False
        self._outer_graph = self.trace.graph
        self._may_be_in_steps = follows_left_loop  # of a loop that runs as written
        self._knowledge = Knowledge()
        self._with_tail = self.site.tail is not None and self.trace.runner.is_on_cpu

    def build(self) -> Built | Inliner | None:
        """Gives the traced statement. None means that Python is to run it under the tracer."""
        knowledge = self._knowledge
        for _ in range(_MOST_ATTEMPTS):
            region, knowledge.is_stale = Region(self.trace), False
            try:
                with self.trace.recording_into(region):
                    self._begin(region)
                    return self._attempt(region)
            except Retry:
                knowledge.settles |= self.interpreter.exits.settles
            except StartsEarlier as request:
                if region.is_in_tail and self._with_tail and not self._has_containers():
                    self._with_tail = False
                elif knowledge.is_stuck:
                    raise refuse("an assignment to a variable that an inner function shares") from None
                else:
                    knowledge.is_stuck = not start_earlier(self.trace, self.site, request)
            except UnsupportedError:
                raise
            except (Uncapturable, Untraceable, Unreachable, *EXITS) as error:
                if optional := [code for code, is_needed in knowledge.routines.items() if not is_needed]:
                    knowledge.inlined.update(optional)
                    knowledge.routines = {code: True for code in knowledge.routines if code not in optional}
                elif knowledge.is_stale:
                    continue
                elif knowledge.guesses and self.interpreter.callbacks.has_guessed and not region.is_in_tail:
                    knowledge.guesses = False
                elif self._with_tail and region.is_in_tail:
                    self._with_tail = False
                elif isinstance(error, Uncapturable):
                    error.origin = error.origin or region.graph.origin
                    raise
                else:
                    raise Uncapturable(str(error) or "it raises on every path", origin=region.graph.origin) from None
            except Exception as error:
                if not knowledge.is_stale:
                    raise Fault(error) from error
            finally:
                self.interpreter.fields.restore(State())
                self.largest_array, self.has_read_elements = region.largest_array, region.has_read_elements
        raise Uncapturable("the types in its lists keep changing", origin=self.trace.graph.origin)

    def _begin(self, region: Region) -> None:
        """Makes an interpreter, whose frame has the variables that the statement may read."""
        site, given, syntax = self.site, self.given, self.site.function
        statements = [site.statement, *(site.tail or ())] if self._with_tail else [site.statement]
        wanted = syntax.liveness.before[site.statement] | read_in(statements)
        free = {name: given[name] for name in syntax.code.co_freevars if name in given}
        frame = Frame(syntax.code, syntax.liveness, syntax.variables, {}, free, self.real.f_globals)
        frame.begin(site.statement)
        frame.exposed = seen_by_others(site)
        frame.boxed = syntax.rebound & {
            name for x in nodes_in(statements) if isinstance(x, ast.Nonlocal) for name in x.names
        }
        interpreter = self.interpreter = Interpreter(region, frame, self._knowledge)
        self.placing.prepare(interpreter)
        region.stack, self._since = interpreter.stack, interpreter.now()
        for name in sorted(wanted & syntax.variables & given.keys()):
            value = self._entered(region, given[name])
            if is_array(value) and value.storage.name == UNNAMED:
                value.storage.name = name
            if type(value) in (list, dict) and is_private(site, name):
                value = interpreter.heap.made(value, name, name, 0)
            frame.variables[name] = value
            if name in frame.boxed:
                interpreter.box(frame, name)
        self._before = dict(frame.variables)

    def _entered(self, region: Region, value: Any) -> Any:
        """Reads an outside scalar once. A number that may change becomes a parameter, or each value needs new C."""
        trace = self.trace
        if type(value) is tuple:
            items = tuple(self._entered(region, item) for item in value)
            return value if all(map(operator.is_, items, value)) else items  # Python may get it back, and use `is`
        if (record := record_of(value)) is not None:
            return row_of(region, record)
        if is_array(value) and value.is_scalar:
            return made_of(region, value.__class__, nodes_of(region, value))
        may_change = not trace.script.is_replayable or (self._may_be_in_steps and not trace.runner.is_on_cpu)
        if may_change and type(value) in (int, float) and _SMALL_NUMBER * (type(value) is int) < abs(value) < 2**62:
            return region.scalar(region.param(None, np.array(value)[()]), True)
        return value

    def _attempt(self, region: Region) -> Built | Inliner | None:
        interpreter, outputs = self.interpreter, outputs_for(region)
        supervised = outputs if isinstance(outputs, Outputs) and interpreter.exits.is_enabled else None
        interpreter.operations.attributes.open(supervised)
        interpreter.callbacks.outputs = supervised
        begun, returns, whole = interpreter.now(), interpreter.frame.returns, Scope("finished", [])
        interpreter.exits.mark()

        body, self._goes_over_objects = returns.scope.body, False
        goes_on = interpreter.attempt(body, self._trace_statement)
        if self._goes_over_objects:
            return None
        if self._knowledge.is_stale and not (goes_on and self._with_tail):
            raise Retry
        if goes_on and (inliner := self._inlined(region, body)):
            return inliner
        if not self.site.is_call and self._is_better_as_written(region, body):
            if self._knowledge.attributes and isinstance(statement := self.site.statement, LOOPS):
                self.trace.splitter.note_loop(self.real.f_code, span_of(statement), self.trace.cause(KEPT_IN_STEP))
            return None
        if goes_on and self._with_tail:
            goes_on = interpreter.attempt(body, self._trace_tail)
        if not (goes_on or returns.edges or any(isinstance(statement, Loop) for statement in walk(body))):
            raise Exit

        going_on: Ending | None = None
        returning: Ending | None = None
        if goes_on:
            with region.inside(body):
                going_on = ending_of(interpreter, outputs, self._changed(), self._since, with_live=True)
                outputs.end(0)
                region.block.append(Jump(whole))
        whole.body.append(returns.scope)
        if returns.edges:
            first, *others = returns.edges
            with region.inside(whole.body if others else first.block):
                region.is_in_tail = self._with_tail
                interpreter.fields.restore(first.state)
                returned = {RETURNED: (interpreter.meet(returns.edges, begun) if others else first.variables)[VALUE]}
                region.side_exit = None if others else first.side_exit
                returning = ending_of(interpreter, outputs, returned, self._since, with_live=not self.placing.is_final)
                outputs.end(1)
        if self._knowledge.is_stale:
            raise Retry
        region.body.append(whole)
        outputs.close()
        interpreter.heap.prepare_crossing()
        interpreter.callbacks.close(interpreter.has_read_state)
        if supervised and supervised.has_containers and not self.placing.is_outermost and not self._knowledge.is_stuck:
            raise StartsEarlier([])  # within its caller's region, the container needs no copy and no guards
        supervision = self.placing.supervision(interpreter, supervised) if supervised else None
        return Built(region, going_on, returning, outputs, supervision)

    def _trace_statement(self) -> None:
        interpreter, statement, knowledge = self.interpreter, self.site.statement, self._knowledge
        region, code = interpreter.region, interpreter.frame.code
        region.graph.origin = origin_of(code, statement.lineno)
        self.head, iterable, sequence = Head(0, True, True), None, None
        if expression := not knowledge.head and first_iterable(statement):
            sequence = counted(region, iterable := interpreter.iterable(interpreter.evaluate(expression)))
        self.head = knowledge.head or head_of(region, statement, sequence)
        if isinstance(statement, Joined) or type(iterable) is Generator:
            self.head = Head(0, False, not isinstance(statement, Joined))
        if expression and self.head.is_short:
            # The items of Python's containers may all differ, and a short comprehension gives a list of arrays.
            has_branched = any(own is code for own, _ in self.trace.runner.backend.branching)
            self._goes_over_objects = not (sequence if isinstance(statement, ast.For) else has_branched)
        if self._goes_over_objects:
            return
        if isinstance(statement, ast.For):
            interpreter.for_loop(statement, iterable, may_unroll=False)
        elif expression:
            knowledge.head = self.head
            raise Retry  # the statement itself evaluates a comprehension's iterable, in its turn or not at all
        else:
            interpreter.block([statement])

    def _trace_tail(self) -> None:
        interpreter, trace = self.interpreter, self.trace
        region, returns, start = interpreter.region, interpreter.frame.returns, len(interpreter.region.block)
        # Outside, a list that the loop has filled would be guarded item by item, and by its length.
        has_containers = self._has_containers() or LocalList in map(type, interpreter.frame.variables.values())
        region.is_in_tail = True
        try:
            interpreter.block(self.site.tail or [])
            interpreter.frame.variables = {VALUE: None}
            raise interpreter.jump(returns)
        finally:
            needs_one_ending = trace.policy.is_export or (trace.tape and trace.tape.maps)
            must_stay = (needs_one_ending and returns.edges[1:]) or has_containers
            if not must_stay and largest_array(region, region.block[start:]) > _LARGEST_IN_TAIL:
                raise Uncapturable("work on large arrays is better fused outside")

    def _changed(self) -> Variables:
        """Gives the variables that the statement has changed, and that are read after it."""
        variables, before, statement = self.interpreter.frame.variables, self._before, self.site.statement
        own = {name for name, value in before.items() if isinstance(value, Container)}
        live = sorted(
            (assigned_in([statement]) | own) & self.site.function.liveness.after[statement] & variables.keys()
        )
        changed = {name: variables[name] for name in live if name in own or variables[name] is not before.get(name)}
        return changed | {name: self.interpreter.load(name) for name in changed if name in self.interpreter.frame.boxed}

    def _has_containers(self) -> bool:
        """Says whether the statements after it could use a container that is on the heap."""
        return self._knowledge.has_heap and self.trace.runner.is_on_cpu

    def _inlined(self, region: Region, body: Block) -> Inliner | None:
        """Raises the whole statement, if that can be done."""
        trace, tape, knowledge = self.trace, self.trace.tape, self._knowledge
        # The second derivative of a length needs a rewrite that raising does not make.
        has_objects = bool(knowledge.classes or knowledge.has_heap or knowledge.attributes)
        has_objects |= bool(self.interpreter.callbacks.answers or self.interpreter.fields.has_older)
        has_kinks = tape and tape.order > 1 and (has_lengths(region.graph) or has_lengths(self._outer_graph))
        if self.interpreter.frame.returns.edges or has_objects or knowledge.is_stale or has_kinks:
            return None
        may_stop = trace.runner.is_on_cpu and not (tape or trace.arrays.has_specs)
        only_returns = may_stop and [*map(type, self.site.tail or ())] == [ast.Return]
        with region.inside(body):
            inliner = Inliner(region, self._changed(), self._before, self._since, only_returns)
            if not inliner.can_inline():
                return None
            region.body += body
            inliner.describe()
        return inliner

    def _is_better_as_written(self, region: Region, body: Block) -> bool:
        """Says whether Python should run the statement under the tracer, because its region would do without kernels.

        That holds of a branch on large arrays too, whose arms then fuse with what follows them, and of a few steps
        under a transform, which then need no checkpoints and take a batch as one array.
        """
        inside, head, tape, statement = list(walk(body)), self.head, self.trace.tape, self.site.statement
        is_large = largest_array(region, body) >= LARGE_WORK
        has_branches = any(isinstance(x, If) for x in inside)
        if tape and tape.maps and (has_branches or region.has_changing_extents):
            return False  # only in a region can examples go different ways
        if (region.can_start_kernels and not tape) or not isinstance(statement, ast.For):
            return is_large and head.suits_unrolling and not isinstance(statement, LOOPS)
        is_straight = not has_branches and sum(isinstance(x, Loop) for x in inside) == 1
        is_straight &= not self.trace.policy.is_export  # whose file should not grow with a count
        has_product = any(node.op is ops.GEMM for node in reached([node for x in inside for node in operands_of(x)]))
        return (head.is_short and is_straight) or (is_large and head.suits_unrolling and (is_straight or has_product))
