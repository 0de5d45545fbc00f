"""Times the Python of a running call: each line of the user's, and each call that one makes to a library."""

from __future__ import annotations

import builtins
import linecache
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from ..backend.recording import LABELLED_CODE
from ..capture.provenance import Users, is_standard, name_of, name_of_member, owner_of, package_of
from ..codegen.graph.nodes import Origin
from ..trace.trace import origin_of
from ..tracebacks import is_relay

_MOST_LINE_EVENTS = 200_000  # since watching each line slows a loop over numbers tenfold


class Place(NamedTuple):
    callee: str  # empty for the line's own work
    origin: Origin | None
    is_direct: bool = False  # a replay makes the call


class Stopwatch:
    """Charges each moment to the innermost running place, or to none while jitk's own code runs.

    `counted` is a memory view whose first word the executor shares. Both add to it the nanoseconds that they have
    charged, so that a compiled loop and a call back from it do not both get the same time.
    """

    def __init__(self, users: Users, counted: memoryview) -> None:
        self.nanoseconds, self.calls = Counter[Place](), Counter[Place]()
        self.events = Counter[Place | None]()  # each has slowed its place a little
        self._users, self._counted = users, counted
        self._running: list[Place | None] = [None]
        self._since = self._line_events = 0
        self._authors: dict[CodeType, str] = {}
        self._line = cache(lambda code, number: Place("", origin_of(code, number)))

    @contextmanager
    def watching(self) -> Iterator[None]:
        tracer, profiler = sys.gettrace(), sys.getprofile()
        sys.settrace(self._on_call)
        sys.setprofile(self._on_c_event)
        try:
            yield
        finally:
            sys.setprofile(profiler)
            sys.settrace(tracer)

    def _charge(self) -> None:
        uncounted = time.perf_counter_ns() - self._counted[0]
        if place := self._running[-1]:
            self.nanoseconds[place] += uncounted - self._since
            self._counted[0] += uncounted - self._since
        else:
            self._since = uncounted

    def _author_of(self, frame: FrameType) -> str:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if self._users.has_code(code, module):
            return "user" if linecache.getline(code.co_filename, code.co_firstlineno) and not is_relay(code) else ""
        if package == "jitk":
            return "jitk"
        return "" if package in sys.stdlib_module_names or code.co_name.endswith("_dispatcher") else "library"

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, running = frame.f_code, self._running[-1]
        self.events[running] += 1
        if (author := self._authors.get(code)) is None:
            author = self._authors[code] = self._author_of(frame)
        place: Place | None
        if code is LABELLED_CODE:
            name, origin = frame.f_locals["label"]
            place = Place(name, origin, is_direct=True)
        elif author == "user":
            place = self._line(code, frame.f_lineno)
        elif author == "jitk" and running and not running.is_direct:
            place = None
        elif author == "library" and running and not running.callee:
            place = Place(_callee_in(frame, running.origin), running.origin)
        else:
            return None
        self._enter(place)
        frame.f_trace_lines = author == "user"
        return self._on_event

    def _enter(self, place: Place | None) -> None:
        self._charge()
        self._running.append(place)
        if place and place.callee:
            self.calls[place] += 1

    def _on_c_event(self, frame: FrameType, event: str, function: Any) -> None:
        """Follows the calls of a library's built-in functions, which have no frame."""
        self.events[running := self._running[-1]] += 1
        if running and event[:2] == "c_" and self._authors.get(frame.f_code) == "user":
            if event != "c_call" and running.callee:
                self._charge()
                self._running.pop()
            elif event == "c_call" and (name := _library_builtin(function)):
                self._enter(Place(name, running.origin))

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.events[self._running[-1]] += 1
        self._charge()
        if event == "return":
            self._running.pop()
        elif event == "line":
            place = self._line(frame.f_code, frame.f_lineno)
            self._running[-1] = place
            self.calls[place] += 1
            self._line_events += 1
            frame.f_trace_lines = self._line_events < _MOST_LINE_EVENTS or self.calls[place] == 1
        return self._on_event


def _library_builtin(function: Any) -> str:
    """Names a built-in function or method, unless it is Python's own or ours."""
    kind = type(owner := owner_of(function))
    if owner is not None and kind.__module__ == "builtins" and not hasattr(builtins, kind.__name__):
        return f"{kind.__name__}.{function.__name__}"  # of a type in C that names no module
    return "" if package_of(function) in ("", "jitk") or is_standard(function) else name_of(function)


def _callee_in(frame: FrameType, caller: Origin | None) -> str:
    """Names the library's function that has begun to run in this frame. A decorator's frame holds that function."""
    code, variables = frame.f_code, frame.f_locals
    wrapped = [x for x in map(variables.get, code.co_freevars) if type(x) is FunctionType]
    candidates = [(frame.f_globals.get("__name__"), code.co_name), *((x.__module__, x.__name__) for x in wrapped)]
    first = variables.get(code.co_varnames[0]) if code.co_varnames[:1] in (("self",), ("cls",)) else None
    owner = first if first is None or isinstance(first, type) else type(first)
    for module, name in candidates:
        if name.startswith("__") or (caller and (name := name.lstrip("_")) in caller.text):
            return name_of_member(str(module), owner, name)
    return name_of_member(str(candidates[0][0]), owner, "")
