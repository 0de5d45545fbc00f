"""Guesses branches that nearly always go one way, such as a library's checks, so that they do not stop the program.

NumPy works out which way this call goes. The program is then one piece, with a check that makes a replay miss if a
later call would go the other way.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..codegen.graph.dtypes import UINT64
from .segment import WrongGuess
from .values import parts, read

if TYPE_CHECKING:
    from .trace import Trace

_MOST_NODES = 4000


def can_guess(trace: Trace) -> bool:
    """Says whether a branch may be guessed. A wrong guess must find nothing done that cannot be taken back."""
    segment = trace.segment
    is_simple = len(segment.graph.nodes) < _MOST_NODES and all(storage.is_private for storage in segment.written)
    return is_simple and trace.takes_stages and trace.runner.backend.guesses and trace.can_restart()


def guessed(trace: Trace, array: Any, usual: bool | None = None) -> bool | None:
    """Gives the truth of an array of one element, or None if it cannot be guessed. A Spec has the `usual` one."""
    if not can_guess(trace):
        return None
    with trace.within_rule():
        (truth,) = parts(read((array != 0).reshape(())))
    found = usual if trace.arrays.has_specs else bool(trace.segment.evaluated(truth))
    if found is not None:
        graph = trace.graph
        trace.segment.check(graph.cast(graph.apply("invert", truth) if found else truth, UINT64), WrongGuess)
    return found
