"""Makes tracebacks, warnings and log records name the user's lines, and none of ours."""

import ast
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import zip_longest
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any

from . import codegen, runtime
from .errors import Untraceable
from .runtime import internals

Line = tuple[CodeType, int]

REPLAY_FILE = "<jitk replay>"
PIECE_SUFFIX = ".<piece>"  # of the qualified name of a piece, whose frame stands for that of its skeleton
_OUR_FILES = (
    REPLAY_FILE,
    *(folder + os.sep for folder in (os.path.dirname(__file__), *codegen.__path__, *runtime.__path__)),
)
_SIGNALS = signal.valid_signals()
_RELAY = "def relay(jitk_callee, args, kwargs): return jitk_callee(*args, **kwargs)"
_IS_RECORDED = "<recorded>"  # among the globals of a frame that `traceback_at` made


@lru_cache(maxsize=1024)
def _relay_at(line: Line) -> CodeType:
    """Gives code that makes one call, and claims to be at this line."""
    code, number = line
    tree = internals.parse(_RELAY)
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.arg | ast.keyword):
            node.lineno = node.end_lineno = 1 if isinstance(node, ast.FunctionDef) else number - code.co_firstlineno + 1
            node.col_offset = node.end_col_offset = -1
    (relay,) = (made for made in compile(tree, code.co_filename, "exec").co_consts if isinstance(made, CodeType))
    return relay.replace(co_name=code.co_name, co_qualname=code.co_qualname, co_firstlineno=code.co_firstlineno)


def relay(line: Line, names: dict[str, Any]) -> Callable[[Any, Sequence[Any], dict[str, Any]], Any]:
    """Gives a function that calls another as if from this line, in a module with these globals."""
    return FunctionType(_relay_at(line), names)


def is_relay(code: CodeType) -> bool:
    return code.co_varnames[:1] == ("jitk_callee",)


def traceback_at(stack: Sequence[Line]) -> TracebackType | None:
    """Makes a traceback for an error that compiled code found, from the lines that asked for it, innermost first."""
    # An entry keeps the frames above it. A variable for it in one of those would make a cycle, with the user's arrays.
    return reduce(lambda inner, line: relay(line, {_IS_RECORDED: True})(_entry_for_caller, (inner,), {}), stack, None)


def _entry_for_caller(inner: TracebackType | None) -> TracebackType:
    frame = internals.frame_above(1)
    return TracebackType(inner, frame, frame.f_lasti, frame.f_lineno)


def entries_of(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def hide_our_frames(error: BaseException) -> None:
    """Takes jitk's frames out of the error's traceback. Under `python -X dev` they stay, for a report of a fault."""
    entries = entries_of(error)
    kept = [entry for entry in entries if entry.tb_frame.f_globals.get(_IS_RECORDED)]
    for entry in kept:
        entry.tb_frame.f_globals[_IS_RECORDED] = False  # an outer jitted call keeps the frames between
    kept = kept or [entry for entry in entries if not _is_ours(entry.tb_frame)]
    if not sys.flags.dev_mode:
        kept = [entry for entry, inner in zip_longest(kept, kept[1:]) if not (inner and _is_piece_of(inner, entry))]
        for entry, inner in zip(kept, [*kept[1:], None], strict=False):
            entry.tb_next = inner
        error.__traceback__ = kept[0] if kept else None


def _is_piece_of(inner: TracebackType, outer: TracebackType) -> bool:
    return inner.tb_frame.f_code.co_qualname.startswith(outer.tb_frame.f_code.co_qualname + PIECE_SUFFIX)


def _is_ours(frame: FrameType) -> bool:
    code = frame.f_code
    is_live_relay = code.co_varnames[:1] == ("jitk_callee",) and _IS_RECORDED not in frame.f_globals
    return is_live_relay or code.co_filename.startswith(_OUR_FILES)


def is_from_signal_handler(error: Exception) -> bool:
    """Says whether a signal handler raised the error, which it may do in the middle of any of our code."""
    if isinstance(error, Untraceable):  # a rule's own refusals are too common to look into
        return False
    handlers = (signal.getsignal(number) for number in _SIGNALS)
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers if callable(handler)}
    return any(entry.tb_frame.f_code in codes for entry in entries_of(error))
