"""A time-step loop's body as a function of its own, which takes a batch of steps."""

from __future__ import annotations

import ast
import copy
from functools import partial
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any, NamedTuple, cast

from ..runtime import internals
from ..trace.region import Region
from ..trace.stages import FIRST_STEP, NOT_BOUND, Ending, Finished
from .hoisting import UNBOUND_MARK
from .hooks import RETURNED
from .liveness import Liveness, Loop, assigned_in, bound_by, jumps_out, read_in
from .strategy import batch_lengths
from .syntax import Site, Syntax, compiled_with_syntax

_OFFSET = "jitk_offset"
_TEMPLATE = """
def batch(first, {names}):
    for offset in {offsets}:
        target = first + offset
        if not test:
            break
    else:
        return {goes_on}, ({names})
    return {ended}, ({names})
"""


class Steps(NamedTuple):
    loop: Loop
    function: Syntax
    stride: int  # of its range
    lengths: tuple[int, ...]  # of the batches, the longest first
    names: tuple[str, ...]  # of the variables that a batch is given

    def code(self, length: int) -> CodeType:
        """It gives an `Ending`, and the variables or what is returned. The tracer unrolls its loop over a tuple."""
        names, offsets = "".join(f"{name}, " for name in self.names), tuple(n * self.stride for n in range(length))
        text = _TEMPLATE.format(names=names, offsets=offsets, goes_on=Ending.GOES_ON, ended=Ending.ENDED)
        tree: Any = internals.parse(text).body[0]
        for node in ast.walk(tree):
            ast.copy_location(node, self.loop.target if isinstance(self.loop, ast.For) else self.loop.test)
        batch, loop = tree.body[0], copy.deepcopy(self.loop)
        counting, testing = batch.body
        tree.name, tree.args.args[0].arg = self.function.code.co_name, FIRST_STEP
        batch.target.id, counting.value.left.id, counting.value.right.id = _OFFSET, FIRST_STEP, _OFFSET
        if isinstance(loop, ast.For):
            counting.targets, batch.body = [loop.target], [counting, *loop.body]
        else:
            testing.test.operand, batch.body = loop.test, [testing, *loop.body]
        for leaving in [node for node in ast.walk(loop) if isinstance(node, ast.Return)]:
            leaving.value = ast.Tuple([ast.Constant(Ending.RETURNED), leaving.value or ast.Constant(None)], ast.Load())
        return compiled_with_syntax(ast.fix_missing_locations(tree), self.function)


class Repeat(Exception):
    """A loop that has been traced into this region is to run as batches instead."""

    def __init__(self, region: Region, changed: list[str], may_return: bool) -> None:
        self.region = region
        self.changed = changed  # the variables that it assigns, and that are read after it
        self.may_return = may_return

    def run(self, site: Site, frame: FrameType, variables: dict[str, Any]) -> tuple[Finished | None, Steps]:
        region, loop = self.region, site.statement
        assert region.time_steps and region.trace.policy.repeat and isinstance(loop, Loop)
        names = tuple(sorted((_read_first(loop) & variables.keys()) | {*self.changed}))
        steps = Steps(loop, site.function, region.time_steps.stride, batch_lengths(region), names)
        values = tuple(variables.get(name, NOT_BOUND) for name in names)
        return region.trace.policy.repeat(region, steps, cast(Any, frame.f_globals).real, values), steps

    def outcome(
        self, site: Site, finished: Finished, steps: Steps, bound: set[str], is_outermost: bool
    ) -> dict[str, Any]:
        """The variables after the loop, or what it returns. What only leaves the call needs no guards."""
        if self.may_return:
            has_returned = finished.read(lambda record, _: record[0])
            finished.trace.script.require_same(has_returned.source, has_returned.value)
        if finished.ending:
            result = finished.read(lambda record, _: record[1])
            return {RETURNED: result if is_outermost else finished.entered(result, RETURNED, NOT_BOUND)}
        is_final = is_outermost and only_returns_variables(site.tail) and not site.function.captured
        if (
            is_final
            and not bound.issuperset(self.changed)
            and self.region.time_steps
            and self.region.time_steps.most > 0
        ):
            bound = bound | _bound_by_first_step(steps.loop)
            finished.trace.sizes.add_guards()
        after = {}
        for name in self.changed:
            result = finished.read(partial(_variable_at, steps.names.index(name)))
            after[name] = result if is_final and name in bound else finished.entered(result, name, NOT_BOUND)
        return {name: value for name, value in after.items() if value is not NOT_BOUND}


def _variable_at(position: int, record: Any, _: Any) -> Any:
    return record[1][position]


def _bound_by_first_step(loop: Loop) -> frozenset[str]:
    if not isinstance(loop, ast.For):
        return frozenset()
    certain = takewhile(lambda statement: not jumps_out(statement), loop.body)
    targets = [target for statement in certain if isinstance(statement, ast.Assign) for target in statement.targets]
    return bound_by(loop.target).union(*map(bound_by, targets))


def _read_first(loop: Loop) -> frozenset[str]:
    """What a step may read before it assigns it."""
    first = Liveness(loop.body, ()).before[loop.body[0]]
    return first - assigned_in([loop.target]) if isinstance(loop, ast.For) else first | read_in([loop.test])


def can_be_outlined(site: Site, bound: set[str]) -> bool:
    """`bound` are the variables that have a value before the loop."""
    loop, free = site.statement, set(site.function.code.co_freevars)
    if not isinstance(loop, Loop) or loop.orelse or "__class__" in free or not free <= bound:
        return False
    return _read_first(loop) & assigned_in([loop]) & site.function.variables <= bound


def only_returns_variables(tail: list[ast.stmt] | None) -> bool:
    """Says whether the statements only return variables, apart from a piece's marking of unbound ones."""
    match [x for x in tail or () if not (isinstance(x, ast.Try) and UNBOUND_MARK in read_in(x.handlers))]:
        case [ast.Return(ast.Name())]:
            return True
        case [ast.Return(ast.Tuple(items))]:
            return all(isinstance(item, ast.Name) for item in items)
    return False
