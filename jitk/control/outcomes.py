"""Runs a finished region, and turns what it gives back into the variables that the trace goes on with."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..codegen.graph.sizes import at_hints
from ..numpy_api.operands import as_array, is_array
from ..replay.records import Source
from ..spec import Spec
from ..trace.array import Weak
from ..trace.region import Region
from ..trace.region_runs import Supervision, expressed, run_region
from ..trace.stages import Escaped, Finished, Found
from .composites import is_modelled
from .fields import store
from .forms import is_visible
from .frames import Variables
from .hooks import RETURNED
from .interpreter import Interpreter
from .outputs import Outputs
from .placing import Placing
from .scalars import UNBOUND, Variant, Wide, kind_of
from .sequences import Counted

if TYPE_CHECKING:
    from .taped import TapedOutputs

_MISPLACED = "a loop within a helper or a block may have to leave to Python after its first write"


class _Output(NamedTuple):
    """Stands for a value that is known once the region has run."""

    reader: Callable[..., Any]
    stand_in: Any


class Ending(NamedTuple):
    """Holds what a region gives back if it ends in one way: by going on to the next statement, or by returning."""

    variables: Variables  # an `_Output` may be within a tuple
    attributes: list[tuple[Any, str, Callable[..., Any]]]  # each with its owner and its reader
    fields: list[tuple[Any, Any, Any]]  # of the call's own objects: an owner, a key, and a value like a variable's

    def values(self, read: Callable[[str, _Output], Any]) -> Variables:
        found = {name: _with_outputs_read(value, partial(read, name)) for name, value in self.variables.items()}
        return {name: value for name, value in found.items() if value is not UNBOUND}


def _with_outputs_read(value: Any, read: Callable[[_Output], Any]) -> Any:
    if type(value) is tuple:
        return tuple(_with_outputs_read(item, read) for item in value)
    return read(value) if type(value) is _Output else value


class Built(NamedTuple):
    region: Region
    going_on: Ending | None
    returning: Ending | None
    outputs: Outputs | TapedOutputs
    supervision: Supervision | None

    @property
    def has_exits(self) -> bool:
        return bool(self.supervision and self.supervision.supervisor.exits)

    def ending(self, number: int) -> Ending:
        return (self.going_on, self.returning)[number] or Ending({}, [], [])


def outputs_for(region: Region) -> Outputs | TapedOutputs:
    if not (region.trace.tape or region.trace.policy.is_export):
        return Outputs(region)
    from .exported import ExportedOutputs
    from .taped import TapedOutputs

    return TapedOutputs(region) if region.trace.tape else ExportedOutputs(region)


def ending_of(
    interpreter: Interpreter, outputs: Outputs | TapedOutputs, variables: Variables, since: int, with_live: bool
) -> Ending:
    """Makes the region give back the variables, apart from the values that existed before the time `since`."""
    variables = {name: _leaving(outputs, value, since) for name, value in variables.items()}
    attributes = interpreter.operations.attributes.values(with_live)
    is_seen = with_live or not all(map(_is_data, variables.values()))  # or else the call ends, and its objects with it
    changes = interpreter.fields.changes_to_older() if is_seen else []
    fields = [(owner, key, _leaving(outputs, value, since)) for owner, key, value in changes]
    return Ending(variables, [(owner, name, outputs.reader(value)) for owner, name, value in attributes], fields)


def _is_data(value: Any) -> bool:
    """Says whether no object from before the region can be reached from a value that it gives back."""
    if type(value) is tuple:
        return all(map(_is_data, value))
    return value is None or type(value) is _Output or is_array(value) or bool(kind_of(value))


def _leaving(outputs: Outputs | TapedOutputs, value: Any, since: int) -> Any:
    if type(value) is tuple:
        return tuple(_leaving(outputs, item, since) for item in value)
    is_ours = type(value) in (Wide, Counted) or is_modelled(value) or outputs.region.heap.has_made(value)
    is_ours = is_ours or (is_array(value) and outputs.region.is_own(value.storage))
    return _Output(outputs.reader(value), value) if is_ours or not is_visible(outputs.region, value, since) else value


def run_built(placing: Placing, built: Built) -> Variables:
    trace, region = placing.trace, built.region
    if not isinstance(built.outputs, Outputs):
        ending = built.ending(built.outputs.run())
        for owner, name, reader in ending.attributes:
            setattr(owner, name, reader())
        return ending.values(lambda _, output: output.reader())

    is_outermost = placing.is_outermost and trace.runner.is_on_cpu
    is_last = is_outermost and not any(built.ending(x).attributes or built.ending(x).fields for x in (0, 1))
    endings = [built.going_on is not None, built.returning is not None]
    finished = run_region(trace, region, built.outputs.words, endings, is_last, built.supervision)
    if built.has_exits and not placing.is_final:
        trace.stop_replay(_MISPLACED, "move the loop into the jitted function's own block")
    if finished.left:
        return _after_side_exit(placing, built, finished)

    def entered(name: str, output: _Output) -> Any:
        found = finished.read(output.reader)
        if name == RETURNED and is_outermost:
            return found
        if finished.record is None:
            return _without_values(region, output.stand_in, found.source, name)
        # A number that has one type on all paths needs no guard, unless it steers.
        is_sure = kind_of(output.stand_in) not in (None, bool, np.bool_)
        with trace.script.taken_for_granted() if is_sure else nullcontext():
            made = finished.entered(found, name, UNBOUND)
        return as_array(trace, made) if trace.runner.home and isinstance(found.value, np.generic) else made

    ending, ends_call = built.ending(finished.ending), placing.is_final and finished.ending
    for owner, name, reader in ending.attributes:
        found = finished.read(reader)
        setattr(owner, name, found if ends_call else finished.entered(found, name, UNBOUND))
    for owner, key, value in ending.fields:
        store(trace.capture.target_of(owner)[0], key, _with_outputs_read(value, partial(entered, str(key))))
    return ending.values(entered)


def _after_side_exit(placing: Placing, built: Built, finished: Finished) -> Variables:
    """Lets Python finish the statement, or the function if the region would have."""
    trace, supervision, returning = placing.trace, built.supervision, built.ending(1)
    assert supervision and finished.left
    if trace.policy.is_dry:
        raise Escaped
    with_tail = built.going_on is None and placing.site.tail is not None
    finish = partial(supervision.supervisor.finish, finished.left, with_tail=with_tail)
    if (
        trace.script.is_replayable
        and with_tail
        and not (returning.attributes or returning.fields or trace.script.makes_functions)
    ):
        # The replay stays, for the calls that get to the region's end.
        unread = finished._replace(record=None)
        binds, source = expressed(trace, returning.values(lambda _, output: unread.read(output.reader)).get(RETURNED))
        trace.script.add_stage(binds, [source])
        if trace.script.is_replayable:
            return {RETURNED: Found(finish(*trace.capture.leave(supervision.at_exits))[1], source)}
    trace.stop_replay(str(Escaped()))
    trace.policy = trace.policy._replace(is_strict=False)
    has_returned, result = trace.call(lambda at_exits: finish(*at_exits), (supervision.at_exits,), {})
    return {RETURNED: result} if has_returned else dict(result)


def _without_values(region: Region, value: Any, source: Source, name: str) -> Any:
    """Gives what a dry run on Specs goes on with."""
    arrays, value = region.trace.arrays, value.options[-1] if type(value) is Variant else value
    if not is_array(value) or any(map(region.is_local, value.layout.shape)):
        raise arrays.lacks_values()
    array = arrays.adopt(Spec(at_hints(value.layout.shape), value.dtype), source, name)
    array.is_scalar = value.is_scalar
    return Weak.of(array) if isinstance(value, Weak) else array
