"""Fits a region that has effects or side exits into its call.

A replay cannot miss after an effect, so such a statement ends its piece. From a side exit Python finishes the function,
so a statement that has one stands in the outermost function's own block, with all earlier stores made.
"""

import ast

from ..codegen.flow.printer import needs_visits
from ..errors import Uncapturable
from ..trace.region import Region
from ..trace.region_runs import Supervision
from ..trace.splitter import AFTER_EFFECT, Cut
from ..trace.stages import writes_outside
from ..trace.supervisor import Supervisor
from ..trace.trace import Trace
from .interpreter import Interpreter
from .liveness import assigned_in, jumps_out, read_later
from .outputs import Outputs
from .syntax import Site, span_of


class Placing:
    def __init__(self, trace: Trace, site: Site, is_outermost: bool) -> None:
        self.trace, self.site, self.is_outermost = trace, site, is_outermost
        self.is_final = is_outermost and site.tail is not None  # Python could finish the call from within it
        self.follows_writes = writes_outside(trace.segment)

    def prepare(self, interpreter: Interpreter) -> None:
        """Tells the region's own frame what Python would run after a side exit, and with which closure."""
        trace, site, frame = self.trace, self.site, interpreter.frame
        is_rebinding = any(isinstance(statement, ast.Nonlocal) for statement in site.function.statements)
        if self.is_outermost:
            frame.cells = trace.capture.enter_closure()
        if (self.is_outermost or not is_rebinding) and not jumps_out(site.statement):
            frame.body = [site.statement, *(site.tail or ())]
        is_guarded = trace.script.is_replayable or trace.policy.is_dry
        interpreter.exits.can_watch = is_guarded and (self.is_outermost or not {*frame.free} - {"__class__"})

    def supervision(self, interpreter: Interpreter, outputs: Outputs) -> Supervision | None:
        """Chooses the finished region's side exits, and gives what Python does for it; None if it needs nothing."""
        trace, region, exits = self.trace, interpreter.region, interpreter.exits
        exits.choose(outputs.reserve)
        published = interpreter.operations.attributes.published.values()
        if not (exits.kept or needs_visits(region.body)):
            return None
        # A limit or a tolerance seldom changes under a loop. If one does, it is cheaper to begin again than to split.
        can_begin_again = trace.can_restart() and not (
            trace.is_transformed or region.has_effects or self.follows_writes
        )
        kept = [] if can_begin_again and not (self.is_final or exits.is_bound_to_watch) else exits.kept
        if kept and self.is_final and self._rebinds_shared_variables():
            trace.stop_replay("it assigns to a variable of an inner function, after a loop that may leave to Python")
        live = [x for x in published if x.is_live and not trace.policy.is_dry]
        late = [x for x in published if not x.is_live]
        supervisor = Supervisor(
            [handover.resumption for handover in kept],
            [x.assignments for x in live],
            [x.assignments for x in late],
            trace.runner.backend.stats,
        )
        at_exits = tuple(tuple(handover.outer) for handover in kept), tuple(x.owner for x in late)
        owners, first_values = tuple(x.owner for x in live), tuple(x.first_value for x in live)
        supervisor.answers, callees = interpreter.callbacks.answers, tuple(interpreter.callbacks.outer)
        return Supervision(supervisor, owners, first_values, at_exits, exits.has_watched, callees)

    def _rebinds_shared_variables(self) -> bool:
        """Says whether a shared variable may be assigned. After a replay's side exit, earlier closures have copies."""
        body = self.site.function.body
        before = body[: body.index(self.site.parts[0])]
        has_nonlocal = any(isinstance(node, ast.Nonlocal) for x in before for node in ast.walk(x) if node is not x)
        shared = read_later(before) & self.site.function.captured
        return bool(shared) and (has_nonlocal or not shared.isdisjoint(assigned_in(self.site.tail or ())))

    def split_around(self, region: Region, has_exits: bool, goes_on: bool) -> None:
        """Starts the call again in a skeleton, if the statement does not stand where it must and can be put there."""
        trace, cut = self.trace, self._cut()
        if trace.segment.may_raise() and trace.capture.stores.has_changes():  # which a replay could not keep in order
            self._split(Cut(cut.code, cut.span, starts_piece=True))
        if not (has_exits or region.has_effects or region.crossing):
            return
        region.cut = cut if cut.is_in_helper else None
        region.note_contention(region.body)
        has_stores = trace.runner.is_on_cpu and trace.capture.stores.has_changes()
        starts, ends = has_stores or (has_exits and not self.is_final), region.has_effects and goes_on
        if starts or (ends and not cut.is_in_helper):
            self._split(Cut(cut.code, cut.span, starts_piece=starts, ends_piece=ends))
        if starts and cut.is_in_helper and trace.script.is_replayable and not trace.splitter.is_in_comprehension():
            self._split(cut)
        if (region.writes_back or region.may_meddle) and (goes_on or not self.is_final):
            self._end_reading(cut, region)
        if has_stores and not trace.policy.is_dry:
            trace.flush("it stores into an object before a loop that others can watch")
            trace.capture.stores.publish()

    def _end_reading(self, cut: Cut, region: Region) -> None:
        """Deals with a region that changes objects from outside, which the guards of later reads would not see."""
        if cut.is_in_helper and not self.trace.splitter.is_in_comprehension():
            self._split(cut)
        if region.may_meddle:
            raise Uncapturable(
                "it calls Python, and what follows it cannot be kept apart", "move it to the function's end"
            )
        self.trace.stop_replay("it goes on after a loop that changes a container from outside")

    def _cut(self) -> Cut:
        """Gives the cut that leaves the statement to Python, or else the call of the helper that it is in."""
        here = self.trace.splitter.here()
        return here if here and here.is_in_helper else Cut(self.site.function.code, span_of(self.site.statement))

    def _split(self, cut: Cut) -> None:
        parts, cuts = self.site.parts, [cut]
        if parts[1:] and cut.span == span_of(self.site.statement):
            cuts = [Cut(cut.code, span_of(parts[0]), starts_piece=True)] * cut.starts_piece
            cuts += [Cut(cut.code, span_of(parts[-1]), ends_piece=True)] * cut.ends_piece
        for own in cuts:
            self.trace.splitter.cut(self.trace.cause(AFTER_EFFECT), own)
