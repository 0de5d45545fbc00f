"""Writes the steps of a replay: allocate the results, run the program, repeat the stores, build the return value."""

from __future__ import annotations

import types
from collections import OrderedDict
from typing import Any, cast

from ..capture.counters import summed_anew
from ..capture.guardable import is_constant
from ..capture.membrane import Membrane
from ..capture.namespace import Namespace
from ..capture.proxy import Proxy, is_proxy, state_of, unproxied
from ..capture.shadows import items_of
from ..control import unhooked
from ..instances import attributes_of, instance_with
from ..replay.records import (
    Attribute,
    Bind,
    Check,
    Computed,
    Constant,
    Display,
    Item,
    Return,
    Source,
    Step,
    Store,
)
from ..runtime.native.program import Runnable
from ..trace.array import Array
from ..trace.boxed import Boxed
from ..trace.compound import Assembly, Compound, structure_of
from ..trace.finding import source_of
from ..trace.memory import Storage
from ..trace.number import Number
from ..trace.records import Row
from ..trace.segment import Segment
from ..trace.stages import Found, allocation, launch
from ..trace.trace import Trace

RESIZES_CONTAINER = "it adds to a container from outside, or removes from one"


class Unrepeatable(Exception):
    pass


class ReplayWriter:
    def __init__(self, membrane: Membrane, result: Any, makes_functions: bool = False) -> None:
        """Writes the steps. Any functions that they make are fit to be called, and for nothing else."""
        self.membrane, self._makes_functions = membrane, makes_functions
        self.trace = membrane.trace
        self.storages: dict[Storage, Source] = {}  # new ones that the result or a store refers to
        self._steps: list[Step] = []
        self._made: dict[int, tuple[Any, Source | None]] = {}
        self._write_stores()
        self._steps.append(Return(self._express(result)))
        self._made.clear()

    def as_value(self) -> tuple[list[Bind], Source]:
        """Gives what to bind and the result's source, for the middle of a replay with nothing pending or stored."""
        *binds, last = self._steps
        assert isinstance(last, Return) and all(isinstance(step, Bind) for step in binds)
        return cast(list[Bind], binds), last.value

    def _write_stores(self) -> None:
        membrane = self.membrane
        for (_, name), (proxy, value) in membrane.stores.attributes.items():
            self._store(Attribute(self._express(proxy), name), value)
        for (_, key), (owner, value) in membrane.stores.items.items():
            self._store(Item(owner.source, Constant(key)), value)
        for view in membrane.stores.namespaces.values():
            for name, value in view.stores().items():
                self._store(Item(Constant(view.real), Constant(name)), value)
        for shadow in membrane.stores.shadows.values():
            if not shadow.is_changed():
                continue
            if not shadow.source or shadow.has_other_keys():
                raise Unrepeatable(RESIZES_CONTAINER)
            for (key, value), (_, old) in zip(items_of(shadow.copy), shadow.copy_items, strict=True):
                if value is not old:
                    self._store(shadow.place(key), value)

    def _store(self, place: Item | Attribute, value: Any) -> None:
        total = None if self.trace.has_effect else summed_anew(value, place, self._express)
        self._steps.append(Store(place, total or self._express(value)))
        self.membrane.compares_identity = True

    def _express(self, value: Any) -> Source:
        """Gives the source from which a replay gets `value`. One object is made once."""
        if type(value) is Number or type(value) is Found:
            return value.source
        if type(value) is Compound:
            return self._express(structure_of(value).whole())
        if not issubclass(type(value), (Array, Proxy, Row, Boxed, tuple)) and is_constant(value):
            return Constant(value)
        if id(value) not in self._made:
            self._made[id(value)] = value, None
            self._made[id(value)] = value, self._find(value) or self._bound(self._make(unproxied(value)))
        if (source := self._made[id(value)][1]) is None:
            raise Unrepeatable("it returns or stores a structure that contains itself")
        return source

    def _bound(self, source: Source) -> Source:
        self._steps.append(Bind(source))
        return source

    def _find(self, value: Any) -> Source | None:
        """Gives the source of an array or of an object from outside, and None for an object that is to be made."""
        if issubclass(type(value), Array):
            return self._array(value)
        if type(value) is Assembly:
            return value.source or self._bound(Computed(value.function, *map(self._express, value.parts)))
        if type(value) is Row or type(value) is Boxed:
            return self._bound(
                Computed(value._box if type(value) is Boxed else value._find, self._express(value._owner))
            )
        if is_proxy(value):
            source, can_make = state_of(value).source, state_of(value).is_local
        elif original := self.membrane.stores.original_of(value):
            source, can_make = original.source, type(value) in (tuple, slice)
        elif type(value) is types.FunctionType and isinstance(value.__globals__, Namespace):
            source, can_make = None, self._makes_functions and not (value.__dict__ or value.__kwdefaults__)
        elif type(value) is types.CellType:
            source, can_make = None, self._makes_functions
        else:
            source, can_make = None, type(value) in (tuple, list, dict, OrderedDict, slice, types.SimpleNamespace)
        if not source and not can_make:
            raise Unrepeatable(f"it returns or stores a {value.__class__.__name__}, which jitk cannot make again")
        return source

    def _make(self, value: Any) -> Source:
        kind = type(value)
        if kind is slice:
            return Computed(slice, *map(self._express, (value.start, value.stop, value.step)))
        if kind is types.CellType:
            return Computed(kind, *(self._express(item) for _, item in items_of(value)))
        if kind is types.FunctionType:
            self.trace.script.makes_functions = True
            fixed = map(Constant, (unhooked(value.__code__), value.__globals__.real, None))
            return Computed(kind, *fixed, self._express(value.__defaults__), self._express(value.__closure__))
        if isinstance(value, tuple | list):
            items = Display(list if kind is list else tuple, *map(self._express, value))
            return items if kind in (list, tuple) else Computed(tuple.__new__, Constant(kind), items)
        pairs = (value if isinstance(value, dict) else attributes_of(value)).items()
        entries = Display(dict, *(self._express(part) for pair in pairs for part in pair))
        if isinstance(value, dict):
            return entries if kind is dict else Computed(kind, entries)
        return Computed(instance_with, Constant(kind), entries)

    def _array(self, array: Array) -> Source:
        storage = array.storage
        if storage.is_private and not storage.source:
            memory = self.storages.setdefault(storage, allocation(self.trace, storage))
        elif storage.source and not storage.is_constant:
            memory = storage.source
        elif self.trace.policy.is_dry:
            return Constant(None)
        else:
            raise Unrepeatable("it returns or stores an array that jitk cannot find again")
        return source_of(array, memory, self._bound)

    def records(self, segment: Segment, program: Runnable | None) -> tuple[list[Check], list[Step]]:
        script = self.trace.script
        if self.membrane.compares_identity:
            self.membrane.require_distinct()
        self.trace.sizes.add_guards()
        if not program:
            return script.in_order(list(map(Bind, self.storages.values()))), self._steps
        checks, run = launch(self.trace, segment, program, list(self.storages.values()))
        return script.in_order(checks), [run, *self._steps]


def expressed_midway(trace: Trace, value: Any) -> tuple[list[Bind], Source] | None:
    """Gives what a replay binds to get the real value, and its source; None if it cannot make that value."""
    assert isinstance(trace.capture, Membrane)
    try:
        return ReplayWriter(trace.capture, value, makes_functions=True).as_value()
    except Unrepeatable:
        return None
