"""What happened during a traced call, for `source` and `explain`."""

from typing import NamedTuple

from ..backend.work import Work
from ..codegen.pipeline import Compilation
from ..errors import Cause
from .segment import Segment


class Compiled(NamedTuple):
    compilation: Compilation
    is_worthwhile: bool  # otherwise NumPy runs this graph
    segment: Segment
    work: Work
    planned: Work  # the copy that was compiled, with the guards of its plan


class RanNumpy(NamedTuple):
    name: str
    cause: Cause


Event = Compiled | RanNumpy
