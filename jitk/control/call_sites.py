"""Makes a statement of a call that is a loop, such as one of `np.apply_along_axis`, so that it can become a region."""

from __future__ import annotations

from types import FrameType, FunctionType, SimpleNamespace
from typing import Any, cast

from ..trace.trace import Trace
from .snippets import parsed
from .syntax import Site, Syntax

RESULT = "result"
_TEXT = f"def call(step): {RESULT} = step(); return {RESULT}"
_CODE = (lambda step, result: None).__code__  # which never runs, and only names the variables


def site_for(trace: Trace, step: Any, function: Any) -> tuple[Site, FrameType]:
    """Gives the statement `result = step()` and a frame for it.

    Both claim to be at the user's running line. If there is none, they are at the function that the loop calls.
    """
    running = next(trace.capture.user_frames(), None)
    like = running.f_code if running else function.__code__ if type(function) is FunctionType else _CODE
    line = running.f_lineno if running else like.co_firstlineno
    code = _CODE.replace(
        co_filename=like.co_filename, co_name=like.co_name, co_qualname=like.co_qualname, co_firstlineno=line
    )
    syntax = Syntax(code, parsed(_TEXT, line)[0], [])
    frame = SimpleNamespace(f_code=code, f_locals={"step": step}, f_globals={})
    return Site(syntax, syntax.body[0], None, is_call=True), cast(FrameType, frame)
