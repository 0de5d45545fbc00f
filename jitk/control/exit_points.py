"""Keeps track of the points in a region from which Python can go on, and chooses one for each check that needs it.

A point is noted after each statement or call that writes to something, and at the start of each iteration. It serves
all the checks up to the next write, since Python may repeat whatever has no effect.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..codegen.flow.exits import choose_exits, has_checks, is_effect
from ..codegen.flow.ir import Check, Invoke, Loop, SideExit, walk
from ..codegen.graph.dtypes import BOOL
from ..errors import Uncapturable
from ..trace.region import Region
from .frames import Frame
from .handover import Handover
from .knowledge import Retry
from .makers import PENDING

_IN_LIBRARY = "the middle of that operation"


class Parting(NamedTuple):
    """Records how things stood where paths parted, or where a loop began."""

    side_exit: SideExit | None
    changes: int
    points: int


class SideExits:
    def __init__(self, region: Region, frames: list[Frame]) -> None:
        region.trace.scaffolding.add(self)
        self.region, self.frames = region, frames
        # A transformed loop works on copies, and one on a GPU or in an export cannot call Python.
        self.is_enabled = region.trace.runner.is_on_cpu and not (region.trace.tape or region.trace.policy.is_export)
        self.settles = False  # each array is stored at each point, so that it can be handed over
        self.can_watch = True  # a replay's guards can tell when the outside has changed
        self.has_watched = self.is_bound_to_watch = False
        self.kept: list[Handover] = []
        self._points: dict[SideExit, Handover | None] = {}
        self._earlier: dict[SideExit, SideExit] = {}  # for one in a loop that writes nothing: that before the loop

    def mark(self, is_forced: bool = False) -> None:
        """Notes the present point, unless the last one still serves."""
        region = self.region
        if not self.is_enabled or (region.side_exit and region.side_exit.obstacle != _IN_LIBRARY and not is_forced):
            return
        if is_forced or not (region.side_exit and self._is_in_library()):
            region.side_exit = self._point(is_calling=False)

    def _is_in_library(self) -> bool:
        return any(frame.is_library and frame.body is None for frame in self.frames)

    def at_call(self) -> SideExit:
        """Notes the point from which Python would go on with the result of a routine that is about to be invoked."""
        return self._point(is_calling=True)

    def _point(self, is_calling: bool) -> SideExit:
        frames, handover = [frame for frame in self.frames if not frame.is_outside], None
        if frames and not self._is_in_library():
            if self.settles:
                self.region.settle()
            handover = Handover(self.region, frames, is_calling)
        exit = SideExit(handover.values, handover.obstacle) if handover else SideExit([], _IN_LIBRARY)
        self._points[exit] = handover
        return exit

    def parting(self) -> Parting:
        return Parting(self.region.side_exit, len(self.region.changes), len(self._points))

    def _survivor(self, parting: Parting) -> SideExit | None:
        exit = parting.side_exit
        return exit if exit and all(age > exit.age for age in self.region.changes[parting.changes :]) else None

    def rejoin(self, parting: Parting) -> None:
        """Notes that the paths have met again. What each of them noted is out of reach from here."""
        self.region.side_exit = self._survivor(parting)

    def close_loop(self, parting: Parting) -> None:
        """Lets Python rerun the whole loop if that wrote nothing, so that less must be kept at hand within it."""
        if before := self._survivor(parting):
            inside = list(self._points)[parting.points :]
            if self.region.side_exit and self.region.side_exit.obstacle == _IN_LIBRARY:
                self.region.side_exit = before
            self._earlier |= {exit: before for exit in inside if exit is not self.region.side_exit}

    def watch(self, is_binding: bool) -> None:
        """Adds an exit for when another thread changes the call's reads. If `is_binding`, the loop's end needs it."""
        region = self.region
        if self.is_enabled and self.can_watch:
            check = Check(region.graph.const(True, BOOL), origin=region.graph.origin, exit=region.side_exit)
            region.block.append(check._replace(is_optional=not is_binding, ends_loop=is_binding))
            self.has_watched, self.is_bound_to_watch = True, self.is_bound_to_watch or is_binding
        elif self.is_enabled and is_binding:
            raise Uncapturable("its end depends on a flag that another thread may change", "", region.graph.origin)

    def choose(self, reserve: Callable[[int], int]) -> None:
        """Keeps the exits that the finished region needs. `reserve` gives the first of so many words of its record."""
        self._has_effects = any(map(is_effect, walk(self.region.body)))
        choose_exits(self.region.body, self._chosen, False)
        exits = {exit: handover for exit, handover in self._points.items() if exit.number and handover}
        first_word = reserve(max((len(exit.values) for exit in exits), default=0))
        for number, (exit, handover) in enumerate(exits.items(), 1):
            exit.number, exit.first_word = number, first_word
            handover.resumption.first_word = first_word
        self.kept = list(exits.values())

    def _chosen(self, statement: Check | Loop | Invoke, is_late: bool) -> SideExit | None:
        is_watch = isinstance(statement, Check) and statement.is_watch
        can_fail = statement.failure is None if isinstance(statement, Check) else has_checks([statement])
        is_late = is_late or (isinstance(statement, Invoke) and self._has_effects)  # as for the routine's own checks
        if not (self.is_enabled and can_fail and (is_late or is_watch)):
            return None
        options = [statement.exit] if statement.exit else []
        while options and options[-1] in self._earlier:
            options.append(self._earlier[options[-1]])
        # A loop that is told to stop keeps what it has done so far.
        if usable := [exit for exit in (options if is_watch else reversed(options)) if not exit.obstacle]:
            usable[0].number = 1
            return usable[0]
        if not self.settles and any(exit.obstacle == PENDING for exit in options):
            self.settles = True
            raise Retry
        obstacle = options[0].obstacle if options else "the middle of a statement"
        if isinstance(statement, Loop):
            return SideExit([], obstacle)
        if not is_late or (isinstance(statement, Check) and statement.is_optional):
            return None
        reason = f"Python may have to take over after the loop's first write, and could not go on from {obstacle}"
        origin = getattr(statement, "origin", None)
        raise Uncapturable(reason, "write to a new array, and copy that after the loop", origin)
