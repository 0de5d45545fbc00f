"""What happened during a traced call, for `source` and `explain`."""

from typing import NamedTuple

from ..codegen.graph.nodes import Origin
from ..codegen.pipeline import Compilation
from .segment import Segment


class Cause(NamedTuple):
    reason: str
    remedy: str
    origin: Origin | None

    @property
    def advice(self) -> str:
        return self.remedy or "do that outside the function"

    def __str__(self) -> str:
        place = f"{self.origin.file}:{self.origin.line}: " if self.origin else ""
        line = f"\n    {self.origin.text}" if self.origin and self.origin.text else ""
        return f"{place}{self.reason}{line}\nTo fix this, {self.advice}."


class Compiled(NamedTuple):
    compilation: Compilation
    is_worthwhile: bool  # otherwise NumPy runs this graph
    segment: Segment


class RanNumpy(NamedTuple):
    name: str
    cause: Cause


Event = Compiled | RanNumpy
