"""Chooses the loops that get a second, quicker version, and those that are unrolled.

    for i in 0..n:                          for i in 0..n:
        y[i] = x[wrap(i - 1)]                   if i >= 1: y[i] = x[i - 1]
                                                else: y[i] = x[wrap(i - 1)]

Such a loop's body becomes one branch, which the printer turns into a loop for each arm. The quick arm serves the
loop's interior. In lanes it takes whole vectors only, so a vectorised loop has two versions even if all is interior.
"""

from dataclasses import replace

from ..graph.dtypes import BOOL
from ..graph.sizes import Size, hint, symbols_in
from .costs import size_of
from .facts import Simplifier
from .interior import Interior
from .ir import Block, If, Loop, Traced, is_innermost, reached, uses, walk
from .tidy import remove_dead_code
from .turns import is_polled

# Each copy of a body is more work for the C compiler. These are the sizes of the largest that get them.
_LARGEST_UNROLLED, _LARGEST_SCALAR, _LARGEST_MASKED, _LARGEST = 32, 200, 60, 1000
_CHEAPEST_ROUTINE = 20
_FEW = 16  # iterations


def usual_body(traced: Traced, loop: Loop) -> Block:
    """Gives the statements that most iterations of an independent loop would run in lanes."""
    # Fixed sizes may give another interior than symbols do, which must not decide how anything rounds.
    may_round = any(needs_lanes_throughout(own) for own in walk([loop]) if isinstance(own, Loop))
    if may_round or size_of(loop.body) > _LARGEST:
        return loop.body
    interior = Interior(traced, loop)
    remove_dead_code(interior.body, loop.totals)
    return interior.body


def needs_lanes_throughout(loop: Loop) -> bool:
    """Says whether a scalar iteration could round differently, so that the bits would depend on the threads' shares."""
    nodes = reached([node for statement in walk(loop.body) for node in uses(statement)])
    return loop.rounds_by_order or any(node.dtype.kind == "f" and node.op.cost >= _CHEAPEST_ROUTINE for node in nodes)


class _Versions(Simplifier):
    """Simplifies a whole region, and gives each loop its versions on the way."""

    def loop(self, loop: Loop) -> Block:
        return self._in_lanes(loop) if loop.is_vectorised else self._in_order(loop)

    def _in_order(self, loop: Loop) -> Block:
        general = replace(loop, body=self.body_of(loop))
        if not is_innermost(loop) or self._seems_short(loop):
            return [general]
        is_light = loop.counter and is_polled(loop) and size_of(general.body) <= _LARGEST_SCALAR
        interior = Interior(self.traced, loop, self) if is_light else None
        if interior and interior.is_worthwhile:
            return interior.beside(replace(general, is_unrolled=size_of(interior.body) <= _LARGEST_UNROLLED))
        return [replace(general, is_unrolled=size_of(general.body) <= _LARGEST_UNROLLED)]

    def _seems_short(self, loop: Loop) -> bool:
        """Says whether a loop has few iterations in this call, or has data for both ends, as a node's edges do."""
        is_given = [symbols_in(end).isdisjoint(self.traced.nodes) for end in loop.span]
        is_few = type(loop.extent) is Size and all(is_given) and hint(loop.extent) < _FEW
        return is_few or not any(is_given)

    def _in_lanes(self, loop: Loop) -> Block:
        plain, size = Simplifier(self.traced, [loop], self), size_of(loop.body)
        general = replace(loop, body=plain.body_of(loop))
        may_differ = not (loop.totals and needs_lanes_throughout(loop))  # versions that share totals need equal lanes
        if size <= _LARGEST and may_differ and (interior := Interior(self.traced, loop, self)).is_worthwhile:
            remove_dead_code(interior.body, loop.totals)
            return interior.beside(general)
        if size > (_LARGEST_MASKED * is_innermost(loop) if needs_lanes_throughout(loop) else _LARGEST):
            return [general]
        branch = If(self.graph.const(True, BOOL), plain.body_of(loop), general.body)
        return [replace(loop, body=[branch], has_versions=True)]


def with_versions(traced: Traced) -> Block:
    """Gives a copy of the region's statements for the printer: simplified, and with the loops' second versions."""
    _Versions(traced, traced.body).block(traced.body, body := Block())
    remove_dead_code(body)
    return body
