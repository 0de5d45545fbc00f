"""Defines what the structures of pandas and xarray share, and how a replay gets the real objects in its middle."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar, cast
from weakref import WeakSet

from ..capture.guardable import is_constant
from ..capture.membrane import Membrane
from ..errors import Untraceable
from ..numpy_api.operands import is_array
from ..replay.records import Attribute, Computed, Constant, Display, Item, Source
from ..trace.array import Array
from ..trace.compound import Assembly, Compound, Structure, structure_of
from ..trace.finding import source_of
from ..trace.number import Number, is_stand_in, plain
from ..trace.stages import Found, run_pending
from ..trace.trace import Trace

S = TypeVar("S", bound=Structure)


def require(is_met: Any) -> None:
    """Leaves the call to the library unless this holds."""
    if not is_met:
        raise Untraceable("jitk does not compile it with these arguments")


def structure_if(kind: type[S], value: Any) -> S | None:
    """Gives the structure behind the value if that is a compound with a structure of this class."""
    structure = structure_of(value) if type(value) is Compound else None
    return structure if isinstance(structure, kind) else None


def structure_as(kind: type[S], value: Any) -> S:
    require(structure := structure_if(kind, value))
    return cast(S, structure)


def membrane_of(trace: Trace) -> Membrane:
    return cast(Membrane, trace.capture)


def takes_objects(trace: Trace) -> bool:
    """Says whether a replay can take objects apart and put them together. One for a GPU or an export cannot."""
    return trace.runner.is_on_cpu and not trace.policy.is_export and not trace.depth


class Changeable(Structure):
    """Is the structure of an object that the function may assign to, such as a `DataFrame`."""

    def __init__(self, trace: Trace, kind: type, given: Found | None = None) -> None:
        if given and trace.policy.is_dry:  # a report changes nothing of the caller's
            given = given._replace(value=copy.deepcopy(given.value))
        super().__init__(trace, kind, given)
        self.is_outside = given is not None  # so that others see what is assigned to it
        self.is_changed = False
        self.watchers: WeakSet[Structure] = WeakSet()  # objects of the library that refer to it, as a `GroupBy` does

    def has_changed(self) -> bool:
        return self.is_changed

    def whole(self) -> Found | Assembly:
        if self.has_changed() and not self.is_outside:
            self.given = None
        return super().whole()

    def present(self) -> Found | Assembly:
        """Gives an object that equals it as it is now, for the library to look at."""
        return self.given if self.given and not self.has_changed() else self.assemble()

    def become_own(self, arguments: list[Changeable]) -> None:
        """Notes that the library has just made the object, from these, so that nobody else has it."""
        self.is_outside = False

    def require_changeable(self) -> None:
        """Leaves a change to the library unless the stand-in is all that has to learn of it."""
        require(not (self.watchers or self.trace.region))

    def store(self, key: Any, item: Any) -> None:
        """Notes that an item has been assigned. The caller's object gets it once its arrays have been computed."""
        self.is_changed = True
        if self.is_outside and self.given:
            membrane_of(self.trace).stores.items[id(self.given.value), key] = self.receiver(self.given), item

    def receiver(self, given: Found) -> Found:
        """Gives the object that takes the assignments which are meant for the caller's."""
        return given


class Accessor(Structure):
    """Stands for an attribute that only leads back to its owner, such as `.loc`."""

    def __init__(self, owner: Compound, name: str, kind: type) -> None:
        super().__init__(structure_of(owner).trace, kind)
        self.owner, self.name, self.library_class = owner, name, structure_of(owner).kind

    def assemble(self) -> Assembly:
        return Assembly(getattr, self.owner, self.name)


def fixed(trace: Trace, value: Any) -> Found:
    """Gives an object that is the same in each replay."""
    return Found(value, trace.script.constant(value))


def read(owner: Found, name: str) -> Found:
    """Gives an attribute that nothing changes. A replay reads it only where it needs it."""
    return Found(getattr(owner.value, name), Attribute(owner.source, name))


def item_of(container: Found, key: Any) -> Found:
    return Found(container.value[key], Item(container.source, Constant(key)))


def found(trace: Trace, value: Any) -> Found:
    """Gives the real value, and where a replay has it from here on. It runs pending work if the value needs that."""
    kind, script = type(value), trace.script
    if kind is Found:
        return cast(Found, value)
    if kind is Compound:
        structure = structure_of(value)
        is_present = isinstance(structure, Changeable)
        return found(trace, structure.present() if is_present else structure.given or structure.assemble())
    if kind is Assembly:
        if not value.source:
            parts = [found(trace, part) for part in value.parts]
            value.value = value.function(*(part.value for part in parts))
            value.source = script.bound(Computed(value.function, *(part.source for part in parts)))
        return Found(value.value, value.source)
    if is_array(value):
        return _computed(trace, value)
    if is_stand_in(value):
        return Found(plain(value), value.source if kind is Number else trace.sizes.source(value))
    if kind is slice:
        return found(trace, Assembly(slice, value.start, value.stop, value.step))
    if kind in (tuple, list, dict) and not is_constant(value):
        items = [found(trace, item) for item in (chain(*value.items()) if kind is dict else value)]
        reals = [item.value for item in items]
        real = dict(zip(reals[::2], reals[1::2], strict=True)) if kind is dict else kind(reals)
        return Found(real, Display(kind, *(item.source for item in items)))
    require(is_constant(value))
    return fixed(trace, value)


def _computed(trace: Trace, array: Array) -> Found:
    require(trace.takes_stages and not trace.tape)
    if array.storage.memory is None or trace.segment.written:
        run_pending(trace)
    require(array.storage.source and trace.script.is_replayable)
    memory = cast(Source, array.storage.source)
    return Found(trace.arrays.real(array), source_of(array, memory, trace.script.bound))


def asked(trace: Trace, question: Callable[..., Any], *args: Any) -> Found:
    """Puts a question about labels to the library, in each replay unless the arguments are constants.

    It must have no effect. If it raises, the library is left to raise that in the user's own call.
    """
    given = [found(trace, arg) for arg in args]
    try:
        answer = question(*(arg.value for arg in given))
    except Exception:
        raise Untraceable("its labels do not fit") from None
    if all(type(arg.source) is Constant for arg in given):
        return fixed(trace, answer)
    return Found(answer, trace.script.computed(question, *(arg.source for arg in given)))


def holds(trace: Trace, question: Callable[..., bool], *args: Any) -> bool:
    """Gives the answer to a question about labels, and guards that a replay gets the same."""
    answer = asked(trace, question, *args)
    trace.script.require_same(answer.source, answer.value)
    return bool(answer.value)


def entered(trace: Trace, value: Any, name: str = "") -> Any:
    """Gives what traced code sees for a value that a replay has to find."""
    real, source = found(trace, value)
    if type(source) is Constant and is_constant(real):
        return real
    stand_in = trace.capture.enter(real, source, name)
    if type(stand_in) is Number and trace.script.is_late(source):
        stand_in.follows_sizes = True  # it will differ from call to call
    return stand_in
