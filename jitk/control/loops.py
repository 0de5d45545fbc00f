"""Takes a loop or a branch from its hook, and gives back the variables after it; or else leaves it to Python.

`building.py` traces the statement. It then joins the graph (`inlining.py`), or runs as a region (`outcomes.py`).
"""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

from ..codegen.raising.attempts import ALWAYS_UNROLLED
from ..errors import LEFT_TO_PYTHON, Cause, Fault, Uncapturable, UnsupportedError, Untraceable
from ..numpy_api.selection import is_selection
from ..numpy_api.sorting import Sorted
from ..runtime.build.toolchain import CompilerError
from ..trace import costs
from ..trace.events import LeftLoop
from ..trace.stages import Escaped
from ..trace.trace import Trace
from .building import RegionBuilder
from .call_sites import RESULT, site_for
from .catching import refuse_exposed
from .frames import Variables
from .granularity import FEW_ELEMENTS, is_over_elements
from .inlining import Inliner
from .liveness import LOOPS, read_in
from .outcomes import run_built
from .placing import Placing
from .sequences import LIKELY_WHILE_COUNT
from .syntax import Site, span_of

_FREE_REGIONS = 32  # in one trace; more must pay their way


class Loops:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.builder: RegionBuilder | None = None  # of the statement that is being traced
        self._left: set[ast.AST] = set()  # the statements that Python runs under the tracer
        self._regions = 0
        self._last_refusal: Cause | None = None

    def offer(self, site: Site, frame: FrameType, is_outermost: bool) -> Variables | None:
        """Gives the variables after the statement, or what it returns. None leaves the statement to Python."""
        trace = self.trace
        if site.statement in self._left or not trace.takes_loops:
            return None
        trace.locate()
        variables = dict(frame.f_locals)
        for name in read_in([site.statement, *(site.tail or ())]) & variables.keys():
            is_selected = is_selection(variables[name]) and trace.takes_regions and isinstance(site.statement, LOOPS)
            if type(variables[name]) is Sorted or is_selected:
                variables[name].storage  # noqa: B018 - works it out
        self._pay_for_region()
        builder = self.builder = RegionBuilder(Placing(trace, site, is_outermost), frame, variables, bool(self._left))
        try:
            if trace.is_recording:
                if (after := self._compiled(builder)) is not None:
                    return after
                self._note_left(builder, None)
        except Uncapturable as refusal:
            self._refused(builder, refusal)
        except Fault as fault:
            trace.runner.report(fault)
            self._to_python(trace.cause(str(fault), fault.remedy), is_rare=False)
        except CompilerError as error:
            trace.runner.lack_compiler(error)
            self._to_python(trace.cause(str(error)), is_rare=True)
        except Escaped as escape:
            self._to_python(trace.cause(str(escape), "keep to what 64 bits hold, and to valid arguments"), is_rare=True)
        finally:
            self.builder = None
            if not trace.tape:  # whose sweeps go back to the regions
                trace.take_down_scaffolding()
        self._left.add(site.statement)
        return None

    def within_region(self, step: Any, function: Any) -> Any:
        """Traces `step()` into the running region, or else into one of its own. Raises Untraceable if it cannot."""
        if self.builder:
            return self.builder.interpreter.operations.call(step, [], {})
        self._last_refusal = None
        if (after := self.offer(*site_for(self.trace, step, function), is_outermost=False)) is not None:
            return after.get(RESULT)  # None counts as unchanged
        cause = self._last_refusal or self.trace.cause("its loop cannot be compiled")
        raise Untraceable(cause.reason, cause.remedy)

    def _pay_for_region(self) -> None:
        trace = self.trace
        self._regions += 1
        if self._regions > _FREE_REGIONS and trace.ledger.balance < 0 and not trace.must_compile:
            cause = trace.unrolled_because or trace.cause("a Python loop keeps starting small compiled ones")
            self._to_python(cause, is_rare=False)
        trace.ledger.balance -= costs.REGION

    def _compiled(self, builder: RegionBuilder) -> Variables | None:
        if not (built := builder.build()):
            return None
        has_exits, placing = not isinstance(built, Inliner) and built.has_exits, builder.placing
        is_repeatable = not (has_exits or built.region.has_effects)
        refuse_exposed(placing.site, is_repeatable, lambda name: self.trace.capture.target_of(builder.given[name])[0])
        if isinstance(built, Inliner):
            return built.inline()
        placing.split_around(built.region, has_exits, goes_on=built.going_on is not None)
        return run_built(placing, built)

    def _refused(self, builder: RegionBuilder, refusal: Uncapturable) -> None:
        """Decides whether a statement that cannot be compiled is still worth tracing as Python runs it."""
        trace, statement, head = self.trace, builder.placing.site.statement, builder.head
        cause = self._last_refusal = Cause(str(refusal), refusal.remedy or "move that out of the loop", refusal.origin)
        self._note_left(builder, cause)
        is_scalar = builder.largest_array <= FEW_ELEMENTS
        is_hopeless = is_scalar and head.likely_count >= LIKELY_WHILE_COUNT and not trace.policy.is_strict
        if trace.policy.is_strict and is_scalar and head.likely_count > ALWAYS_UNROLLED:
            self._forbid_python(builder, cause)
        if isinstance(statement, LOOPS):
            trace.splitter.note_loop(builder.real.f_code, span_of(statement), cause)
            # A trace reads copies of containers, so a `while` might never see what another thread puts in one.
            if is_hopeless or isinstance(statement, ast.While) or not head.suits_unrolling:
                trace.splitter.leave_loop()
        if is_hopeless and not (trace.policy.is_dry and trace.splitter.skeleton):
            self._to_python(cause, is_rare=False)

    def _forbid_python(self, builder: RegionBuilder, cause: Cause) -> None:
        """Makes a loop over elements raise under `strict=True`, unless it can be unrolled and then needs no Python."""
        statement, code, head = builder.placing.site.statement, builder.real.f_code, builder.head
        line = cause.origin.line if cause.origin and cause.origin.file == code.co_filename else 0
        line = line if line <= (statement.end_lineno or 0) else 0
        if is_over_elements(statement, builder.given, builder.has_read_elements, line):
            cause = cause._replace(reason=f"{LEFT_TO_PYTHON}: {cause.reason}")
            if head.likely_count >= LIKELY_WHILE_COUNT or not head.suits_unrolling:
                raise UnsupportedError(str(cause))
            self.trace.splitter.forbid_python(code, span_of(statement), cause)

    def _note_left(self, builder: RegionBuilder, cause: Cause | None) -> None:
        trace = self.trace
        if isinstance(builder.placing.site.statement, LOOPS) or builder.head.likely_count > ALWAYS_UNROLLED:
            trace.runner.note(LeftLoop(trace.graph.origin, cause))
            trace.unrolled_because = cause or trace.unrolled_because

    def _to_python(self, cause: Cause, is_rare: bool) -> None:
        """Gives the whole call to plain Python. After a rare cause, a later call may be traced again."""
        trace = self.trace
        if not (trace.tape or trace.runner.home):  # these need the loop traced, however long that takes
            trace.leave_to_python(cause, 2 * trace.runner.backend.stats.calls if is_rare else None)
