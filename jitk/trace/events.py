"""Defines the records of what happened during a traced call, for `source` and `explain`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..backend.work import Work
from ..codegen.graph.nodes import Origin
from ..errors import Cause
from .segment import Segment

if TYPE_CHECKING:
    from ..codegen.flow.region import CompiledRegion
    from ..codegen.pipeline import Compilation
    from ..codegen.raising.attempts import RaisedLoop
    from .region import Region


class Compiled(NamedTuple):
    compilation: Compilation
    is_worthwhile: bool  # otherwise NumPy runs this graph
    segment: Segment
    work: Work
    planned: Work  # the copy that was compiled, with the guards of its plan


class RanNumpy(NamedTuple):
    name: str
    cause: Cause


class CompiledLoop(NamedTuple):
    region: CompiledRegion
    origin: Origin | None
    traced: Region


class InlinedLoop(NamedTuple):
    listing: str  # of its region as it was traced


class LeftLoop(NamedTuple):
    origin: Origin | None
    cause: Cause | None  # why it could not become a region; without one, it was better unrolled


Event: TypeAlias = "Compiled | RanNumpy | CompiledLoop | InlinedLoop | LeftLoop | RaisedLoop"
