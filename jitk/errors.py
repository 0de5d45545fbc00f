"""Defines the errors that jitk raises, and how it says why."""

from collections.abc import Callable
from typing import NamedTuple

from .codegen.graph.nodes import Origin

NO_REMEDY = "leave it as it is"
LEFT_TO_PYTHON = "a loop over elements is left to Python"


class Cause(NamedTuple):
    reason: str
    remedy: str
    origin: Origin | None

    @property
    def advice(self) -> str:
        return self.remedy or NO_REMEDY

    def __str__(self) -> str:
        place = f"{self.origin.file}:{self.origin.line}: " if self.origin else ""
        line = f"\n    {self.origin.text}" if self.origin and self.origin.text else ""
        return f"{place}{self.reason}{line}\nTo fix this, {self.remedy or 'do that outside the function'}."


class UnsupportedError(Exception):
    """Says that only Python could do some work on arrays, under `strict=True`. It gives the line and a remedy."""


class Untraceable(Exception):
    """Says that a rule cannot express this call as a graph, so NumPy is to run it. Users never see this."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


class ValuePending(Untraceable):
    """Says that a rule needs a value not yet computed. It is tried again after `obtain`, or else after a flush."""

    def __init__(self, reason: str, obtain: Callable[[], object] | None = None) -> None:
        super().__init__(reason)
        self.obtain = obtain


class Fault(Exception):
    """Says that jitk's own code went wrong. It is made from the error that the code raised."""

    def __str__(self) -> str:
        (error,) = self.args
        return f"jitk has a fault ({type(error).__name__}: {error})"

    remedy = "report it to jitk's maintainers, with the function and the output of `jitk doctor`"


class TooCostly(Exception):
    """Says that the C compiler would take longer than was allowed. It is made from the seconds."""


class Uncapturable(BaseException):
    """Says that a loop cannot become a region. It passes through all rules, to where the loop began."""

    def __init__(self, reason: str, remedy: str = "", origin: Origin | None = None) -> None:
        super().__init__(reason)
        self.remedy, self.origin = remedy, origin
