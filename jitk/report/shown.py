"""Defines what `f.explain` returns, which prints in a terminal, renders in a notebook, and gives its facts as data."""

from typing import Any

from ..codegen.graph.nodes import Origin
from ..errors import Cause
from .explanation import Explanation
from .limits import limits_of
from .terminal import as_text


class ShownExplanation(Explanation):
    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from .notebook import as_html  # which imports Pygments

        return as_html(self)

    def to_dict(self) -> dict[str, Any]:
        def line(origin: Origin | None) -> dict[str, Any] | None:
            return origin._asdict() if origin else None

        def why(cause: Cause) -> dict[str, Any]:
            return {"reason": cause.reason, "remedy": cause.advice, "line": line(cause.origin)}

        return {
            "function": self.function,
            "mode": self.mode,
            "why": self.cause and why(self.cause),
            "limits": [x._asdict() | {"lines": list(map(line, x.lines))} for x in limits_of(self)],
            "kernels": [kernel._asdict() | {"lines": list(map(line, kernel.lines))} for kernel in self.kernels],
            "loops": [x._asdict() | {"line": line(x.line), "cause": x.cause and why(x.cause)} for x in self.loops],
            "rewrites": [{"line": line(r.line), "before": r.before, "after": r.after} for r in self.rewrites],
            "temporary_bytes": self.temporary_bytes,
            "callbacks": list(map(why, self.callbacks)),
            "numpy": [
                {"name": step.name, "calls": step.calls, "seconds": step.seconds, **why(step.cause)}
                for step in self.numpy
            ],
        }
