"""Makes a dry run tell what real calls have shown about a function, which one call alone cannot show."""

from ..errors import Cause
from ..trace.events import LeftLoop
from ..trace.trace import Trace
from .skeletons import Skeleton

_DO_NOT_PAY = "its compiled pieces have saved less than it cost to call them"
_REMEDY = "use strict=True"


def report_spent_budget(trace: Trace) -> None:
    reason = "its budget is spent: its calls differ so often that tracing and missing cost more than replays saved"
    _report_as_plain(trace, trace.cause(reason, _REMEDY))


def report_skeleton(trace: Trace, skeleton: Skeleton) -> None:
    for origin in skeleton.loops_as_written():
        cause = Cause(f"the loop runs as written, since {_DO_NOT_PAY}", _REMEDY, origin)
        trace.splitter.callbacks[cause] = None
        trace.runner.events.append(LeftLoop(origin, cause))
    if skeleton.has_lost() and (obstacle := trace.script.obstacle):
        _report_as_plain(trace, obstacle._replace(reason=f"{obstacle.reason}, and {_DO_NOT_PAY}"))


def _report_as_plain(trace: Trace, cause: Cause) -> None:
    trace.gave_up = trace.script.obstacle = cause
    trace.splitter.skeleton = None
