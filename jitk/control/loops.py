"""A loop or a branch that traced code has come to: it is compiled and run as a region, or left to run as written."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from ..codegen.flow.ir import Block, If, Jump, Loop, Scope, operands_of, reached, walk
from ..codegen.graph import ops
from ..codegen.graph.names import UNNAMED
from ..codegen.graph.sizes import at_hints
from ..codegen.raising.attempts import ALWAYS_UNROLLED, LARGE_WORK, largest_array
from ..errors import Cause, Fault, Uncapturable, UnsupportedError, Untraceable
from ..numpy_api.kinks import has_lengths
from ..numpy_api.operands import as_array, is_array
from ..numpy_api.sorting import Sorted
from ..replay.records import Source
from ..runtime.build.toolchain import CompilerError
from ..spec import Spec
from ..trace import costs
from ..trace.array import Weak
from ..trace.events import LeftLoop
from ..trace.region import Region
from ..trace.region_runs import Supervision, expressed, run_region
from ..trace.splitter import KEPT_IN_STEP
from ..trace.stages import Escaped, Finished, Found
from ..trace.trace import origin_of
from .catching import refuse_exposed
from .forms import is_visible
from .frames import VALUE, Frame, Unreachable
from .hooks import RETURNED, first_iterable
from .inlining import Inliner
from .interpreter import Interpreter, Knowledge
from .lists import Listed, Retry
from .liveness import LOOPS, assigned_in, read_in
from .outputs import Outputs
from .placing import Placing
from .scalars import EXITS, UNBOUND, Exit, Variant, Wide, kind_of, made_of, nodes_of
from .sequences import LIKELY_WHILE_COUNT, Head, counted, head_of
from .syntax import Site, span_of

if TYPE_CHECKING:
    from ..trace.trace import Trace
    from .taped import TapedOutputs

_MOST_ATTEMPTS = 24
_MISPLACED = "a loop within a helper or a block may have to leave to Python after its first write"
# Past this count, a loop on single elements that cannot be compiled is not traced either.
_LONGEST_TRACED = LIKELY_WHILE_COUNT - 1
_SMALL_NUMBER = _FEW_ELEMENTS = 16
_LARGEST_IN_TAIL = 1024  # elements; on more, kernels win back the cost of starting them
_FREE_REGIONS = 32  # in one trace; more must pay their way


Reader = Callable[..., Any]
Variables = dict[str, Any]
_Stored = list[tuple[Any, str, Reader]]  # attributes, with their owners


class _Capture(NamedTuple):
    region: Region
    results: list[dict[str, Any] | None]  # if it goes on, and if it returns: stand-ins and readers, in tuples, by name
    stored: list[_Stored]
    outputs: Outputs | TapedOutputs
    supervision: Supervision | None

    @property
    def has_exits(self) -> bool:
        return bool(self.supervision and self.supervision.supervisor.exits)


class _Read(NamedTuple):
    reader: Reader
    stand_in: Any


class Loops:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.interpreter: Interpreter | None = None
        self._left: set[ast.AST] = set()
        self._head = Head(0, True, True)  # of the statement at hand
        self._saw_arrays = self._goes_over_objects = False
        self._regions = 0
        self._graph = trace.graph  # around the statement at hand
        self._traced: Block = []  # of the statement at hand, as far as it has got

    def offer(self, site: Site, frame: FrameType, is_outermost: bool) -> dict[str, Any] | None:
        """The variables after the statement, or what it returns. None leaves it to Python."""
        trace = self.trace
        if site.statement in self._left or not trace.takes_loops:
            return None
        trace.locate()
        variables = dict(frame.f_locals)
        for name in read_in([site.statement, *(site.tail or ())]) & variables.keys():
            if type(variables[name]) is Sorted:
                variables[name].storage  # noqa: B018 - works it out
        self._regions += 1
        if self._regions > _FREE_REGIONS and trace.ledger.balance < 0 and not trace.must_compile:
            cause = trace.unrolled_because or trace.cause("a Python loop keeps starting small compiled ones")
            self._to_python(cause, is_rare=False)
        trace.ledger.balance -= costs.REGION
        try:
            if trace.is_recording:
                if (after := self._compiled(site, frame, variables, is_outermost)) is not None:
                    return after
                self._note(site, None)
        except Uncapturable as refusal:
            self._refused(site, frame, refusal)
        except Fault as fault:
            trace.runner.report(fault)
            self._to_python(trace.cause(str(fault), fault.remedy), is_rare=False)
        except CompilerError as error:
            trace.runner.lack_compiler(error)
            self._to_python(trace.cause(str(error)), is_rare=True)
        except Escaped as escape:
            self._to_python(trace.cause(str(escape), "keep to what 64 bits hold, and to valid arguments"), is_rare=True)
        finally:
            if not trace.tape:  # whose sweeps go back to the regions
                trace.take_down_scaffolding()
        self._left.add(site.statement)
        return None

    def _compiled(
        self, site: Site, frame: FrameType, variables: dict[str, Any], is_outermost: bool
    ) -> Variables | None:
        placing = Placing(self.trace, site, is_outermost)
        if not (capture := self._captured(placing, frame, variables)):
            return None
        is_repeatable = not ((isinstance(capture, _Capture) and capture.has_exits) or capture.region.has_effects)
        refuse_exposed(site, is_repeatable, lambda name: self.trace.capture.target_of(variables[name])[0])
        if isinstance(capture, Inliner):
            return capture.inline()
        placing.split_around(capture.region, capture.has_exits, goes_on=capture.results[0] is not None)
        return self._run(placing, capture)

    def _refused(self, site: Site, frame: FrameType, refusal: Uncapturable) -> None:
        cause, trace = Cause(str(refusal), refusal.remedy or "move that out of the loop", refusal.origin), self.trace
        self._note(site, cause)
        is_long_and_scalar = (
            self._head.likely_count > _LONGEST_TRACED and not self._saw_arrays and not trace.policy.is_strict
        )
        if isinstance(site.statement, LOOPS):
            trace.splitter.note_loop(frame.f_code, span_of(site.statement), cause)
            # A trace reads copies of containers, so a `while` might never see what another thread puts in one.
            if is_long_and_scalar or isinstance(site.statement, ast.While) or not self._head.suits_unrolling:
                trace.splitter.leave_loop()
        if is_long_and_scalar and not (trace.policy.is_dry and trace.splitter.skeleton):
            self._to_python(cause, is_rare=False)

    def _note(self, site: Site, cause: Cause | None) -> None:
        trace = self.trace
        if isinstance(site.statement, LOOPS) or self._head.likely_count > ALWAYS_UNROLLED:
            trace.runner.events += [LeftLoop(trace.graph.origin, cause)] * trace.policy.is_dry
            trace.unrolled_because = cause or trace.unrolled_because

    def _to_python(self, cause: Cause, is_rare: bool) -> None:
        trace = self.trace
        if trace.tape or trace.runner.home:  # these need the loop traced, however long that takes
            return
        trace.leave_to_python(cause, 2 * trace.runner.backend.stats.calls if is_rare else None)

    def _captured(self, placing: Placing, frame: FrameType, variables: dict[str, Any]) -> _Capture | Inliner | None:
        """Traces the statement. None means that Python is to run it under the tracer.

        The rest of the function goes with it if it can, so that a replay need not depend on how the loop ended.
        """
        knowledge, site, self._graph = Knowledge(), placing.site, self.trace.graph
        with_tail = site.tail is not None and self.trace.runner.is_on_cpu
        for _ in range(_MOST_ATTEMPTS):
            region = Region(self.trace)
            try:
                with self.trace.recording_into(region):
                    return self._attempt(region, placing, frame, variables, knowledge, with_tail)
            except Retry:
                knowledge.settles |= bool(self.interpreter and self.interpreter.exits.settles)
            except Uncapturable as refusal:
                if not (with_tail and region.is_in_tail):
                    refusal.origin = refusal.origin or region.graph.origin
                    raise
                with_tail = False
            except UnsupportedError:
                raise
            except (Untraceable, Unreachable, *EXITS) as error:
                if not (with_tail and region.is_in_tail):
                    raise Uncapturable(str(error) or "it raises on every path", origin=region.graph.origin) from None
                with_tail = False
            except Exception as error:
                raise Fault(error) from error
            finally:
                self.interpreter, self._saw_arrays = None, largest_array(region, self._traced) > _FEW_ELEMENTS
        raise Uncapturable("the types in its lists keep changing", origin=self.trace.graph.origin)

    def _attempt(
        self,
        region: Region,
        placing: Placing,
        real: FrameType,
        given: dict[str, Any],
        knowledge: Knowledge,
        with_tail: bool,
    ) -> _Capture | Inliner | None:
        site = placing.site
        syntax, statement = site.function, site.statement
        wanted = syntax.liveness.before[statement] | read_in(
            [statement, *(site.tail or ())] if with_tail else [statement]
        )
        free = {name: given[name] for name in syntax.code.co_freevars if name in given}
        frame = Frame(syntax.code, syntax.liveness, syntax.variables, {}, free, real.f_globals, line=statement.lineno)
        interpreter = self.interpreter = Interpreter(region, frame, knowledge)
        placing.prepare(interpreter)
        region.stack, since = interpreter.stack, interpreter.now()
        for name in sorted(wanted & syntax.variables & given.keys()):
            value = self._lifted(region, given[name])
            if is_array(value) and value.storage.name == UNNAMED:
                value.storage.name = name
            is_private = type(value) is list and _is_private_list(site, name)
            frame.variables[name] = interpreter.new_list(value, name, name) if is_private else value
        before = dict(frame.variables)
        outputs, returns, whole = self._outputs(region), frame.returns, Scope("finished", [])
        is_supervised = isinstance(outputs, Outputs) and interpreter.exits.is_enabled
        interpreter.operations.attributes.open(cast(Outputs, outputs) if is_supervised else None)
        begun = interpreter.now()
        frame.begin(statement)
        interpreter.exits.mark()

        def changed() -> Variables:
            written = assigned_in([statement]) | {name for name, x in before.items() if type(x) is Listed}
            live = {
                name: frame.variables[name]
                for name in sorted(written & syntax.liveness.after[statement] & frame.variables.keys())
            }
            return {
                name: value for name, value in live.items() if type(value) is Listed or value is not before.get(name)
            }

        self._traced = returns.scope.body
        goes_on = interpreter.attempt(returns.scope.body, partial(self._trace_statement, interpreter, statement))
        if self._goes_over_objects:
            return None
        # The second derivative of a length needs a rewrite that raising does not make.
        tape = self.trace.tape
        has_kinks = tape and tape.order > 1 and (has_lengths(region.graph) or has_lengths(self._graph))
        if goes_on and not (returns.edges or knowledge.attributes or knowledge.lists or has_kinks):
            with region.inside(returns.scope.body):
                may_stop = self.trace.runner.is_on_cpu and not (tape or self.trace.arrays.has_specs)
                only_returns = may_stop and [*map(type, site.tail or ())] == [ast.Return]
                inliner = Inliner(region, changed(), before, since, only_returns)
                if inliner.can_inline(region.body + returns.scope.body):
                    region.body += returns.scope.body
                    inliner.describe()
                    return inliner
        if self._is_better_as_written(region, statement):
            if knowledge.attributes and isinstance(statement, LOOPS):
                self.trace.splitter.note_loop(real.f_code, span_of(statement), self.trace.cause(KEPT_IN_STEP))
            return None
        if goes_on and with_tail:
            goes_on = interpreter.attempt(returns.scope.body, partial(self._trace_tail, interpreter, site.tail or []))
        results: list[Variables | None] = [None, None]
        stored: list[_Stored] = [[], []]
        if not goes_on and not returns.edges and not any(isinstance(s, Loop) for s in walk(returns.scope.body)):
            raise Exit
        if goes_on:
            with region.inside(returns.scope.body):
                results[0] = {name: self._leaving(outputs, value, since) for name, value in changed().items()}
                stored[0] = self._stored(interpreter, outputs, with_live=True)
                outputs.end(0)
                region.block.append(Jump(whole))
        whole.body.append(returns.scope)
        if returns.edges:
            first, *others = returns.edges
            with region.inside(whole.body if others else first.block):
                region.is_in_tail = with_tail
                returned = interpreter.meet(returns.edges, begun) if others else first.variables
                region.side_exit = None if others else first.side_exit
                results[1] = {RETURNED: self._leaving(outputs, returned[VALUE], since)}
                stored[1] = self._stored(interpreter, outputs, with_live=not placing.is_final)
                outputs.end(1)
        region.body.append(whole)
        outputs.close()
        supervision = placing.supervision(interpreter, cast(Outputs, outputs)) if is_supervised else None
        return _Capture(region, results, stored, outputs, supervision)

    def _outputs(self, region: Region) -> Outputs | TapedOutputs:
        if not (self.trace.tape or self.trace.policy.is_export):
            return Outputs(region)
        from .exported import ExportedOutputs
        from .taped import TapedOutputs

        return TapedOutputs(region) if self.trace.tape else ExportedOutputs(region)

    def _stored(self, interpreter: Interpreter, outputs: Outputs | TapedOutputs, with_live: bool) -> _Stored:
        values = interpreter.operations.attributes.values(with_live)
        return [(owner, name, outputs.reader(value)) for owner, name, value in values]

    def _trace_statement(self, interpreter: Interpreter, statement: ast.stmt) -> None:
        region, knowledge = interpreter.region, interpreter.knowledge
        region.graph.origin = origin_of(interpreter.frame.code, statement.lineno)
        self._head, iterable, sequence = Head(0, True, True), None, None
        if expression := not knowledge.head and first_iterable(statement):
            sequence = counted(region, iterable := interpreter.evaluate(expression))
        self._head = knowledge.head or head_of(region, statement, sequence)
        is_marked = any(code is interpreter.frame.code for code, _ in self.trace.runner.backend.branching)
        is_for = isinstance(statement, ast.For)
        # The items of Python's containers may all differ, and a short comprehension gives a list of arrays.
        self._goes_over_objects = bool(expression) and self._head.is_short and not (sequence if is_for else is_marked)
        if self._goes_over_objects:
            return
        if expression and not is_for:
            knowledge.head = self._head
            raise Retry  # the statement itself evaluates a comprehension's iterable, in its turn or not at all
        if isinstance(statement, ast.For):
            interpreter.for_loop(statement, iterable, may_unroll=False)
        else:
            interpreter.block([statement])

    def _is_better_as_written(self, region: Region, statement: ast.stmt) -> bool:
        """Says whether Python should run a statement under the tracer, because its region would do without kernels.

        That holds of a branch on large arrays too, whose arms then fuse with what follows them, and of a few steps
        under a transform, which then need no checkpoints and take a batch as one array.
        """
        inside, head, tape = list(walk(self._traced)), self._head, self.trace.tape
        is_large = largest_array(region, self._traced) >= LARGE_WORK
        has_branches = any(isinstance(x, If) for x in inside)
        if tape and tape.maps and (has_branches or region.has_changing_extents):
            return False  # only in a region can examples go different ways
        if (region.can_start_kernels and not tape) or not isinstance(statement, ast.For):
            return is_large and head.suits_unrolling and not isinstance(statement, LOOPS)
        is_straight = not has_branches and sum(isinstance(x, Loop) for x in inside) == 1
        has_product = any(node.op is ops.GEMM for node in reached([node for x in inside for node in operands_of(x)]))
        is_straight &= not self.trace.policy.is_export  # whose file should not grow with a count
        return (head.is_short and is_straight) or (is_large and head.suits_unrolling and (is_straight or has_product))

    def _trace_tail(self, interpreter: Interpreter, tail: list[ast.stmt]) -> None:
        region, start = interpreter.region, len(interpreter.region.block)
        region.is_in_tail = True
        try:
            interpreter.block(tail)
            interpreter.frame.variables = {VALUE: None}
            raise interpreter.jump(interpreter.frame.returns)
        finally:
            needs_one_ending = self.trace.policy.is_export or (self.trace.tape and self.trace.tape.maps)
            must_stay = needs_one_ending and interpreter.frame.returns.edges[1:]
            if not must_stay and largest_array(region, region.block[start:]) > _LARGEST_IN_TAIL:
                raise Uncapturable("work on large arrays is better fused outside")

    def _lifted(self, region: Region, value: Any) -> Any:
        """A scalar from outside is read once. So is a number that is likely to change, or each needs new C."""
        is_in_steps = not self.trace.runner.is_on_cpu and self._left  # of a loop that runs as written
        if type(value) is tuple:
            return tuple(self._lifted(region, item) for item in value)
        if is_array(value) and value.is_scalar:
            return made_of(region, value.__class__, nodes_of(region, value))
        if (
            type(value) in (int, float)
            and (is_in_steps or not self.trace.script.is_replayable)
            and _SMALL_NUMBER * (type(value) is int) < abs(value) < 2**62
        ):
            return region.scalar(region.param(None, np.array(value)[()]), True)
        return value

    def _leaving(self, outputs: Outputs | TapedOutputs, value: Any, since: int) -> Any:
        region = outputs.region
        if type(value) is tuple:
            return tuple(self._leaving(outputs, item, since) for item in value)
        is_ours = type(value) is Wide or (is_array(value) and region.is_own(value.storage))
        if type(value) is not list and not is_ours and is_visible(region, value, since):
            return value
        return _Read(outputs.reader(value), value)

    def _run(self, placing: Placing, capture: _Capture) -> dict[str, Any]:
        site, is_outermost, is_final = placing.site, placing.is_outermost, placing.is_final
        trace = self.trace
        if not isinstance(capture.outputs, Outputs):
            return self._run_taped(capture, capture.outputs.run())
        is_outermost &= trace.runner.is_on_cpu
        endings, is_last = [own is not None for own in capture.results], is_outermost and not any(capture.stored)
        finished = run_region(trace, capture.region, capture.outputs.words, endings, is_last, capture.supervision)
        if capture.has_exits and not is_final:
            trace.stop_replay(_MISPLACED, "move the loop into the jitted function's own block")
        if finished.left:
            return self._after_side_exit(site, capture, finished)
        results = capture.results[finished.ending] or {}

        def entered(name: str, value: _Read) -> Any:
            found = finished.read(value.reader)
            if name == RETURNED and is_outermost:
                return found
            if finished.record is None:
                return self._without_values(capture.region, value.stand_in, found.source, name)
            # A number that has one type on all paths needs no guard, unless it steers.
            is_sure = kind_of(value.stand_in) not in (None, bool, np.bool_)
            with trace.script.taken_for_granted() if is_sure else nullcontext():
                made = finished.entered(found, name, UNBOUND)
            return as_array(trace, made) if trace.runner.home and isinstance(found.value, np.generic) else made

        for owner, name, reader in capture.stored[finished.ending]:
            found = finished.read(reader)
            setattr(owner, name, found if is_final and finished.ending else finished.entered(found, name, UNBOUND))
        values = {name: _after(value, partial(entered, name)) for name, value in results.items()}
        return {name: value for name, value in values.items() if value is not UNBOUND}

    def _after_side_exit(self, site: Site, capture: _Capture, finished: Finished) -> dict[str, Any]:
        """Lets Python finish the statement, or the function if the region would have."""
        trace, supervision, (goes_on, returns) = self.trace, capture.supervision, capture.results
        assert supervision and finished.left
        if trace.policy.is_dry:
            raise Escaped
        with_tail = goes_on is None and site.tail is not None
        finish = partial(supervision.supervisor.finish, finished.left, with_tail=with_tail)
        if trace.script.is_replayable and with_tail and not (capture.stored[1] or trace.script.makes_functions):
            # The replay stays, for the calls that get to the region's end.
            unread = finished._replace(record=None)
            usual = _after((returns or {}).get(RETURNED), lambda value: unread.read(value.reader))
            binds, source = expressed(trace, usual)
            trace.script.add_stage(binds, [source])
            if trace.script.is_replayable:
                return {RETURNED: Found(finish(*trace.capture.leave(supervision.at_exits))[1], source)}
        trace.stop_replay(str(Escaped()))
        trace.policy = trace.policy._replace(is_strict=False)
        has_returned, result = trace.call(lambda at_exits: finish(*at_exits), (supervision.at_exits,), {})
        return {RETURNED: result} if has_returned else dict(result)

    def _run_taped(self, capture: _Capture, ending: int) -> dict[str, Any]:
        for owner, name, reader in capture.stored[ending]:
            setattr(owner, name, reader())
        results = capture.results[ending] or {}
        values = {name: _after(value, lambda left: left.reader()) for name, value in results.items()}
        return {name: value for name, value in values.items() if value is not UNBOUND}

    def _without_values(self, region: Region, value: Any, source: Source, name: str) -> Any:
        """What a dry run on Specs goes on with."""
        value = value.options[-1] if type(value) is Variant else value
        if not is_array(value) or any(map(region.is_local, value.layout.shape)):
            raise self.trace.arrays.lacks_values()
        array = self.trace.arrays.adopt(Spec(at_hints(value.layout.shape), value.dtype), source, name)
        array.is_scalar = value.is_scalar
        return Weak.of(array) if isinstance(value, Weak) else array


def _after(value: Any, read: Callable[[_Read], Any]) -> Any:
    """A variable's value once its region has run."""
    if type(value) is tuple:
        return tuple(_after(item, read) for item in value)
    return read(value) if type(value) is _Read else value


def _new(target: ast.expr, value: ast.expr) -> list[ast.expr]:
    """The parts of an assignment's target that get a value which nothing else refers to."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return [name for pair in zip(target.elts, value.elts, strict=True) for name in _new(*pair)]
    return [target] if isinstance(value, ast.List | ast.ListComp | ast.BinOp) else []


def _is_private_list(site: Site, name: str) -> bool:
    """Whether the variable is the only way to its list: it gets new lists alone, and none is passed on before."""
    arguments = site.function.tree.args
    if name in site.function.captured or any(name == x.arg for x in ast.walk(arguments) if isinstance(x, ast.arg)):
        return False
    last = site.statement.lineno if site.tail is not None else site.function.tree.end_lineno or 0
    inside = set(ast.walk(site.statement))
    nodes = [node for statement in site.function.body for node in ast.walk(statement)]
    made = {
        name for x in nodes if isinstance(x, ast.Assign) and len(x.targets) == 1 for name in _new(x.targets[0], x.value)
    }
    for parent in nodes:
        for child in ast.iter_child_nodes(parent):
            if not isinstance(child, ast.Name) or child.id != name or child in inside or child.lineno > last:
                continue
            if child not in made and not isinstance(parent, ast.Attribute | ast.Subscript | ast.Return):
                return False
    return True
