"""Handles what leaves a traced call: stand-ins become real, and stores reach the objects that they were meant for."""

from __future__ import annotations

import functools
import gc
import inspect
import operator
import types
from collections.abc import Callable, Generator, Iterator, MappingView
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ..control import unhooked
from ..instances import attributes_of
from ..replay.records import Attribute, Constant, Item, Source
from ..runtime import internals
from ..trace.array import Array
from ..trace.compound import Assembly, Compound, structure_of
from ..trace.memory import Lost
from ..trace.number import Number, is_stand_in, plain
from ..trace.stages import Found
from ..trace.trace import Trace
from ..trace.unmodelled import Part
from .counters import caught_up
from .namespace import Namespace
from .provenance import owner_of
from .proxy import Proxy, state_of, unproxied
from .shadows import MUTABLE, Items, Shadow, are_same, items_of, refill

Changed = dict[int, Any]  # the call's own containers and objects that now hold real arrays, by id


class _Checkpoint(NamedTuple):
    attributes: dict[tuple[int, str], tuple[Proxy, Any]]
    globals: dict[int, dict[str, Any]]
    containers: dict[int, Items]
    items: dict[tuple[int, Any], tuple[Found, Any]]


class Original(NamedTuple):
    real: Any
    source: Source | None


class Outside:
    """Knows what each copy stands for. Stores wait in it until the arrays in them have been computed."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.shadows: dict[int, Shadow] = {}  # by the id of the copy
        self.copies: dict[int, Any] = {}  # those of the shadows, by the id of the real container
        self.originals: dict[int, tuple[Any, Original]] = {}  # of copied tuples and slices, by the id of the copy
        self.namespaces: dict[int, Namespace] = {}  # by the id of the real globals
        self.proxies: WeakValueDictionary[int, Proxy] = WeakValueDictionary()  # by the id of the target
        self.attributes: dict[tuple[int, str], tuple[Proxy, Any]] = {}  # by the id of the object, and the name
        self.items: dict[tuple[int, Any], tuple[Found, Any]] = {}  # of compounds, by the object's id and the key
        self.published: Changed = {}  # what the call made and then stored outside
        self._checkpoint = _Checkpoint({}, {}, {}, {})
        self._retired: list[Any] = []
        self._remade: dict[int, tuple[Any, Any]] = {}  # by id: each holder, and its real counterpart
        self._kept: Changed = {}  # what the call made, and foreign code has held on to
        self.has_lazy_results = False  # an iterator that the call made outlives it, and may go on over its copies

    def close(self) -> None:
        tables: list[Any] = [self.published, self.originals, self._retired, self._kept, self._remade]
        tables += [view.seen for view in self.namespaces.values()]
        for table in tables if self.has_lazy_results else [*tables, self.shadows, self.copies]:
            table.clear()

    def original_of(self, copy: Any) -> Original | None:
        """Gives the container from outside that this is a copy of."""
        if shadow := self.shadows.get(id(copy)):
            return Original(shadow.real, shadow.source)
        return self.originals[id(copy)][1] if id(copy) in self.originals else None

    def leave(self, value: Any, changed: Changed) -> Any:
        """Gives the real object for `value`. What the call made itself is changed in place, and noted in `changed`."""
        kind = type(value)
        if issubclass(kind, Array):
            return value.tracer.arrays.real(value)
        if kind is Compound:
            return self.leave(structure_of(value).whole(), changed)
        if kind is Assembly:
            return value.made(lambda part: self.leave(part, changed))
        if kind is Found:
            return value.value
        if is_stand_in(value):
            return plain(value)
        if kind in (int, float, np.float64) or id(value) in self.namespaces:  # real globals hold no stand-ins
            return value
        if original := self.original_of(value):
            return original.real
        if issubclass(kind, Proxy):
            state = state_of(value)
            if not state.is_local:
                return state.target
            if not isinstance(state.target, tuple):
                self.proxies[id(state.target)] = value
            return self._leave_contents(state.target, changed, value)
        if issubclass(kind, Part):
            return value._find(self.leave(value._owner, changed))
        if kind is slice:
            return slice(*self.leave((value.start, value.stop, value.step), changed))
        if kind is tuple or kind in MUTABLE or kind is types.SimpleNamespace or issubclass(kind, BaseException):
            return self._leave_contents(value, changed, value)
        if kind is types.FunctionType and self.trace.is_finished and isinstance(value.__globals__, Namespace):
            return changed[id(value)] if id(value) in changed else self._leave_function(value, changed)
        return self._leave_holder(value, changed)

    def _leave_holder(self, value: Any, changed: Changed) -> Any:
        """Rebuilds an object that cannot be changed, such as a bound method, around the real objects."""
        if id(value) in self._remade:
            return self._remade[id(value)][1]
        if not (recipe := _recipe(value, with_iterators=self.trace.is_finished)):
            if self.has_lazy_results and _goes_over_copies(value):
                is_started = getattr(value, "gi_suspended", False)
                self._remade[id(value)] = value, (driver := self._kept_in_step(value, is_started))
                if is_started:
                    next(driver)
                return driver
            return value
        make, parts = recipe
        if (real_parts := self.leave(parts, changed)) is parts:
            return value
        real = make(*real_parts)
        if self.trace.is_finished:
            self._remade[id(value)] = value, real
        return real

    def _kept_in_step(self, iterator: Any, is_started: bool) -> Generator[Any, Any, Any]:
        """Drives an iterator that cannot be made again. Around each step, the copies and the real containers agree."""
        resume: Callable[[], Any] = (lambda: None) if is_started else functools.partial(next, iterator)
        while True:
            self._pull(lambda _, item: self.copies.get(id(item), item))
            try:
                item = self.leave(resume(), {})
            except StopIteration as stop:
                return self.leave(stop.value, {})
            finally:
                self.synchronise({})
            try:
                sent = yield item
                resume = functools.partial(next, iterator) if sent is None else functools.partial(iterator.send, sent)
            except BaseException as error:
                if not inspect.isgenerator(iterator):
                    raise
                resume = functools.partial(iterator.throw, error)

    def _pull(self, enter: Callable[[Any, Any], Any]) -> None:
        for shadow in list(self.shadows.values()):
            if not are_same(items_of(shadow.real), shadow.real_items):
                shadow.pull(enter)

    def waits_to_store_in(self, mapping: Any) -> bool:
        """Says whether this dictionary holds globals or attributes whose new values it has not been given yet."""
        view = self.namespaces.get(id(mapping))
        owners = (state_of(proxy).target for proxy, _ in self.attributes.values())
        return bool(view and view.stores()) or any(getattr(owner, "__dict__", None) is mapping for owner in owners)

    def lets_iterator_out(self, result: Any) -> bool:
        """Says whether the result or a store holds an iterator that the call made, which may go on over stand-ins."""
        seen = set()
        pending = [result, *(value for _, value in self.attributes.values())]
        pending += [view.stores() for view in self.namespaces.values()]
        pending += [shadow.copy for shadow in self.shadows.values() if shadow.is_changed()]
        while pending:
            kind = type(value := pending.pop())
            if id(value) in seen or (issubclass(kind, Proxy) and not state_of(value).is_local):
                continue
            seen.add(id(value))
            if issubclass(kind, Proxy):
                pending += attributes_of(target := unproxied(value)).values()
                pending += target if isinstance(target, tuple) else ()
            elif issubclass(kind, Iterator):
                return True
            elif kind is types.FunctionType:
                pending += value.__closure__ or ()
            elif kind in (tuple, functools.partial, types.SimpleNamespace, types.BuiltinMethodType, *MUTABLE):
                pending += gc.get_referents(value)
        return False

    def _leave_function(self, traced: Any, changed: Changed) -> Any:
        """Rebuilds a function that the call made, with the real globals and cells."""
        shadows, code = self.shadows, unhooked(traced.__code__)
        cells = tuple(shadows[id(cell)].real if id(cell) in shadows else cell for cell in traced.__closure__ or ())
        real = changed[id(traced)] = types.FunctionType(code, traced.__globals__.real, None, None, cells)
        self._retired.append(traced)  # so that its id stays taken
        self.leave(traced.__closure__, changed)
        for name in ("__defaults__", "__kwdefaults__", "__dict__", *functools.WRAPPER_ASSIGNMENTS):
            setattr(real, name, self.leave(getattr(traced, name), changed))
        return real

    def _leave_contents(self, value: Any, changed: Changed, owner: Any) -> Any:
        if isinstance(value, tuple):
            items = [self.leave(item, changed) for item in value]
            return value if all(map(operator.is_, items, value)) else tuple.__new__(type(value), items)
        if id(value) not in changed:
            changed[id(value)] = owner
            self._map_contents(value, lambda item: self.leave(item, changed))
        return value

    def _map_contents(self, value: Any, function: Callable[[Any], Any]) -> None:
        """Replaces each item in place. One whose array was never computed goes, as NumPy would not have stored it."""
        if type(value) in MUTABLE:
            old, new = items_of(value), []
            for key, item in old:
                with suppress(Lost):
                    new.append((key if type(key) in (str, int) else self.leave(key, {}), function(item)))
            if not are_same(old, new) or any(a is not b for (a, _), (b, _) in zip(old, new, strict=True)):
                refill(value, new)
            return
        if isinstance(value, BaseException):
            value.args = tuple(function(list(value.args)))
        for name, item in attributes_of(value).items():
            try:
                # An exception's own fields may be read-only, and one that was never set reads as None.
                if (new_item := function(item)) is not item:
                    object.__setattr__(value, name, new_item)
            except Lost:
                object.__delattr__(value, name)

    def move_attributes_to(self, shadow: Shadow) -> None:
        """Moves the stores that wait for an object into the shadow, if that is a copy of the object's `__dict__`."""
        for key, (proxy, value) in list(self.attributes.items()):
            target, name = state_of(proxy).target, key[1]
            is_computed = hasattr(getattr(type(target), name, None), "__set__")
            if getattr(target, "__dict__", None) is shadow.real and not is_computed:
                self.trace.capture.enter(shadow.real, self.trace.script.attribute(state_of(proxy).source, "__dict__"))
                shadow.copy[name] = value
                del self.attributes[key]

    def has_changes(self) -> bool:
        if self.attributes or self.items or self.published or any(view.stores() for view in self.namespaces.values()):
            return True
        return any(shadow.is_changed() for shadow in self.shadows.values())

    def checkpoint(self) -> None:
        """Notes the stores so far, all of whose arrays are whole."""
        self._checkpoint = _Checkpoint(
            self.attributes.copy(),
            {key: view.stores() for key, view in self.namespaces.items()},
            {key: items_of(shadow.copy) for key, shadow in self.shadows.items()},
            self.items.copy(),
        )

    def roll_back(self) -> None:
        """Forgets the stores since the checkpoint, because the work before them did not finish."""
        attributes, names, containers, items = self._checkpoint
        self.attributes, self.items = attributes.copy(), items.copy()
        for key, view in self.namespaces.items():
            for name in view.stores():
                del view[name]
            view.update(names.get(key, {}))
        for key, shadow in self.shadows.items():
            refill(shadow.copy, containers.get(key, shadow.copy_items))

    def synchronise(self, changed: Changed) -> None:
        """Makes the outside agree with what the call has stored, and the call's copies with the outside."""
        if not (self.trace.ledger.flushes or self.trace.has_effect):  # so only other threads have changed them
            self._catch_up_counters()
        for owner in [*self.published.values(), *(self._kept.values() if self.trace.is_finished else ())]:
            self.leave(owner, changed)
        for (_, name), (proxy, value) in self.attributes.items():
            object.__setattr__(state_of(proxy).target, name, self.leave(value, changed))
        self.attributes.clear()
        for (_, key), (owner, value) in self.items.items():
            owner.value[key] = self.leave(value, changed)
        self.items.clear()
        for view in self.namespaces.values():
            for name in view.stores():
                view.real[name] = self.leave(view.pop(name), changed)
        for shadow in list(self.shadows.values()):
            if shadow.is_changed():
                shadow.push(lambda item: self.leave(item, changed))
        if not self.trace.is_finished:
            self._pull(lambda _, item: self.trace.capture.enter(item, None))
        self.published |= changed
        self._checkpoint = _Checkpoint({}, {}, {}, {})

    def _catch_up_counters(self) -> None:
        for key, (proxy, value) in self.attributes.items():
            if type(value) is Number and (source := state_of(proxy).source):
                present = getattr(state_of(proxy).target, key[1], None) if value.made_by else None
                self.attributes[key] = proxy, caught_up(value, Attribute(source, key[1]), present)
        for view in self.namespaces.values():
            for name, value in view.stores().items():
                view[name] = caught_up(value, Item(Constant(view.real), Constant(name)), view.real.get(name))
        for shadow in self.shadows.values():
            if shadow.source and shadow.is_changed() and type(shadow.real) is not set:
                real = dict(items_of(shadow.real))
                items = items_of(shadow.copy)
                refill(shadow.copy, [(key, caught_up(x, shadow.place(key), real.get(key))) for key, x in items])

    def holders_of(self, lent: Changed) -> list[int]:
        return [internals.references(unproxied(owner)) for owner in lent.values()]

    def note_kept(self, lent: Changed, holders_before: list[int]) -> None:
        """Notes the lent objects that foreign code has held on to, which must hold no stand-ins after the call."""
        has_more = map(operator.gt, self.holders_of(lent), holders_before)
        self._kept.update(item for item, is_kept in zip(lent.items(), has_more, strict=True) if is_kept)

    def reclaim(self, lent: Changed) -> None:
        """Puts stand-ins back into the call's own containers after the outside has seen them."""
        own, self.published = self.published, self.published | lent

        def enter(item: Any) -> Any:
            return self.published[id(item)] if id(item) in self.published else self.trace.capture.enter(item, None)

        for owner in self.published.values():
            self._map_contents(unproxied(owner), enter)
        self.published = own

    def publish(self) -> bool:
        """Makes the stores so far, and says whether the call can now change the outside without a store."""
        self.synchronise({})
        self.reclaim({})
        return bool(self.published)


def _goes_over_copies(value: Any) -> bool:
    if type(value) is types.GeneratorType:
        return isinstance(getattr(value.gi_frame, "f_globals", None), Namespace)
    return type(value).__module__ == "itertools"


def _recipe(value: Any, with_iterators: bool) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
    """Gives a function and arguments that rebuild the value. An iterator that is still in use must stay itself."""
    kind = type(value)
    if kind in (types.BuiltinMethodType, types.MethodWrapperType) and (owner := owner_of(value)) is not None:
        return getattr, (owner, value.__name__)
    if kind is frozenset:
        return frozenset, (tuple(value),)
    if kind is functools.partial:
        named = tuple(value.keywords.items())
        return lambda function, args, named: kind(function, *args, **dict(named)), (value.func, value.args, named)
    if kind.__module__ == "builtins" and issubclass(kind, MappingView):
        (mapping,) = gc.get_referents(value)
        return lambda real: getattr(real, kind.__name__.partition("_")[2])(), (mapping,)
    is_iterator = kind.__module__ == "builtins" and issubclass(kind, Iterator)
    if kind.__module__ == "operator" or (with_iterators and is_iterator):
        with suppress(TypeError):  # a generator cannot be made again
            make, *parts = value.__reduce__()
            return functools.partial(_with_state, make), tuple(parts)
    return None


def _with_state(make: Callable[..., Any], args: tuple[Any, ...], state: Any = None) -> Any:
    made = make(*args)
    if state is not None:
        made.__setstate__(state)
    return made
