"""Finishes a script: it allocates the results, runs the program, repeats the stores and builds the return value."""

from __future__ import annotations

import types
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runtime.native.program import UNSUITABLE_ARRAYS, Runnable
from ..trace.array import Array
from ..trace.memory import Storage
from ..trace.number import Number, is_number
from ..trace.segment import Segment, error_for
from . import provenance
from .membrane import attributes_of
from .proxy import is_proxy, state_of
from .script import MISS, Replay
from .shadows import items_of

if TYPE_CHECKING:
    from ..trace.session import Trace


class Unrepeatable(Exception):
    pass


class ReplayWriter:
    def __init__(self, trace: Trace, result: Any) -> None:
        self.trace = trace
        self.script = trace.script
        self.storages: dict[Storage, str] = {}  # new ones that the result or a store refers to
        self._lines: list[str] = []
        self._names: dict[int, tuple[Any, str | None]] = {}
        self._write_stores()
        self._lines.append(f"return {self._express(result)}")
        self._names.clear()

    def _write_stores(self) -> None:
        membrane, constant = self.trace.membrane, self.script.constant
        for (_, name), (proxy, value) in membrane.objects.stores.items():
            self._store(f"object.__setattr__({self._express(proxy)}, {name!r}, {self._express(value)})")
        for view in membrane.namespaces.values():
            for name, value in view.stores().items():
                self._store(f"{constant(view.real)}[{name!r}] = {self._express(value)}")
        for shadow in membrane.shadows.values():
            if not shadow.is_changed():
                continue
            items = items_of(shadow.copy)
            if not shadow.source or [key for key, _ in items] != [key for key, _ in shadow.copy_items]:
                raise Unrepeatable("it adds to a container from outside, or removes from one")
            for (key, value), (_, old) in zip(items, shadow.copy_items, strict=True):
                if value is not old:
                    place = ".cell_contents" if type(shadow.real) is types.CellType else f"[{constant(key)}]"
                    self._store(f"{shadow.source}{place} = {self._express(value)}")

    def _store(self, line: str) -> None:
        self._lines.append(line)
        self.trace.membrane.compares_identity = True

    def _express(self, value: Any) -> str:
        """An expression for `value` in a replay. One object gets one variable."""
        if type(value) is Number:
            return value.source
        is_constant = is_number(value) or value is None or type(value) in (bool, type(...))
        if is_constant or (
            not is_proxy(value) and (provenance.is_immutable(value) or provenance.is_transparent(value))
        ):
            return self.script.constant(value)
        if id(value) not in self._names:
            self._names[id(value)] = value, None
            expression = self._build(value)
            if not expression.isidentifier():
                self._lines.append(f"r{len(self._lines)} = {expression}")
                expression = f"r{len(self._lines) - 1}"
            self._names[id(value)] = value, expression
        if (name := self._names[id(value)][1]) is None:
            raise Unrepeatable("it returns or stores a structure that contains itself")
        return name

    def _build(self, value: Any) -> str:
        constant, shadow = self.script.constant, self.trace.membrane.shadows.get(id(value))
        if issubclass(type(value), Array):
            return self._array(value)
        if shadow and shadow.source:
            return shadow.source
        if is_proxy(value) and (source := state_of(value).source):
            return source
        if is_proxy(value) and state_of(value).is_local:
            value = state_of(value).target
        elif shadow or type(value) not in (tuple, list, dict, OrderedDict, slice, types.SimpleNamespace):
            raise Unrepeatable(f"it returns or stores a {value.__class__.__name__}, which jitk cannot make again")
        kind = type(value)
        if kind is slice:
            return f"slice(*{self._express((value.start, value.stop, value.step))})"
        if isinstance(value, tuple | list):
            items = "".join(f"{self._express(item)}, " for item in value)
            return (
                f"[{items}]"
                if kind is list
                else f"({items})"
                if kind is tuple
                else f"tuple.__new__({constant(kind)}, ({items}))"
            )
        pairs = (value if isinstance(value, dict) else attributes_of(value)).items()
        entries = f"{{{', '.join(f'{self._express(key)}: {self._express(item)}' for key, item in pairs)}}}"
        if isinstance(value, dict):
            return entries if kind is dict else f"{constant(kind)}({entries})"
        return f"{constant(_instance)}({constant(kind)}, {entries})"

    def _array(self, array: Array) -> str:
        storage = array.storage
        if storage.is_private:
            memory = self.storages.setdefault(storage, f"out{len(self.storages)}")
        elif storage.source and not storage.is_constant:
            memory = storage.source
        elif self.trace.is_dry:
            return "None"
        else:
            raise Unrepeatable("it returns or stores an array that jitk cannot find again")
        is_on_device = storage.is_on_device or (storage.is_private and self.trace.home is not None)
        if not array.is_owner:
            window, constant = storage.window(array.layout, array.dtype, array.is_writeable), self.script.constant
            if not storage.is_private and not array.is_writeable and storage.memory is not None:
                self.script.miss_if(f"{memory}.flags.writeable != {storage.memory.flags.writeable}")
            if (
                array.size
                and array.is_writeable
                and storage.owner.is_c_order()
                and type(storage.memory) is not np.memmap
                and not is_on_device
            ):
                place = f"{memory}, {window.offset}, {window.strides}"
                memory = f"{constant(np.ndarray)}({window.shape}, {constant(window.dtype)}, {place})"
            else:
                memory = f"{constant(window.over)}({memory}, {storage.bytes})"
        return f"{memory}.handle" if is_on_device else f"{memory}[()]" if array.is_scalar else memory

    def build(self, segment: Segment, program: Runnable | None) -> Replay:
        script, membrane, constant = self.script, self.trace.membrane, self.script.constant
        distinct = membrane.distinct + [source for _, _, source in membrane.array_sources.values()]
        if membrane.compares_identity and len(distinct) > 1:
            script.miss_if(f"len({{{', '.join(f'id({source})' for source in distinct)}}}) != {len(distinct)}")
        for storage in segment.written:
            script.miss_if(f"not {storage.source}.flags.writeable")
        guards, body = list(script.guards), []
        for storage, name in self.storages.items():
            allocate, *args = storage.owner.allocation(self.trace.home)
            guards.append(f"{name} = {constant(allocate)}({', '.join(map(constant, args))})")
        if program:
            arrays = ", ".join([*(str(storage.source) for storage in segment.inputs), *self.storages.values()])
            numbers = ", ".join(number.source for number, _ in segment.params if number is not None)
            # Packing fails for a number that its dtype cannot hold, and a new trace then does as NumPy does.
            guards.append(
                f"parameters = {constant(segment.frame().pack)}({numbers})" if numbers else 'parameters = b""'
            )
            failures = segment.failures

            def failed(status: int) -> Any:
                if status == UNSUITABLE_ARRAYS:
                    return MISS
                raise error_for(status, program, failures)

            body = [f"if status := {constant(program.run)}({constant(program.table)}, parameters, {arrays}):"]
            body.append(f"    return {constant(failed)}(status)")
        return script.build(guards, body + self._lines)


def _instance(kind: type, attributes: dict[str, Any]) -> Any:
    instance: Any = kind.__new__(kind)  # type: ignore[call-overload]
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
