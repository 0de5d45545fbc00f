"""Keeps track of a region's containers, and of how much each needs.

A list or a dictionary starts as one of Python's own, with stand-ins for items, which costs nothing at run time. It is
*promoted* when it changes on some paths only, or is indexed by a value. A list then gets memory of its own, and moves
to the heap if it is kept in another container or meets another list in a variable. Each step is noted under the *site*
where the container is made, and takes effect when the region is traced again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..codegen.flow.heap import HeapUse
from ..codegen.flow.ir import Memory, Scope
from ..codegen.graph.nodes import Node
from ..lib import dicts, lists
from ..lib.models import MODELS
from ..numpy_api.operands import is_array
from ..scoped import temporarily
from .by_value import ByValue
from .composites import Composite, Container, Recipe, is_named_tuple
from .containers import HeapList, Instance, Listed, LocalList
from .forms import is_visible
from .image import record_with_heap
from .importing import Crossing, Mismatch, learn_from
from .knowledge import StartsEarlier
from .layouts import ArrayKind, Class, Slot
from .paths import Paths
from .scalars import Variant, refuse
from .strings import as_text, is_text

_MOST_APPENDED = 64  # items with a statement each; the C compiler takes the square of their number


def _are_plain_numbers(items: list[Any]) -> bool:
    """Says whether they are all Python's floats, or all its ints within 64 bits."""
    return all(type(x) is float for x in items) or all(type(x) is int and abs(x) < 2**63 for x in items)


class _Own(NamedTuple):
    """Describes a container or an instance that the region has made, or that only one of its variables holds."""

    container: Any
    site: Hashable
    forks: int  # how often paths had parted by then


def _is_plain(container: Any) -> bool:
    """Says whether a container from before a region is short and flat enough to be built again at its start."""
    items = container.values() if type(container) is dict else container
    return len(items) <= 4 and not any(type(item) in MODELS for item in items)


class Heap:
    def __init__(self, paths: Paths, call: Callable[..., Any]) -> None:
        """Takes in `call` what traces a call of a function of `jitk.lib`."""
        (region := paths.region).trace.scaffolding.add(self)
        self.region, self.knowledge, self.call, self._paths = region, paths.knowledge, call, paths
        self.is_available, self.fields = paths.exits.is_enabled, paths.fields
        self.by_value = ByValue(region, paths.fields, paths.knowledge)
        self.own: dict[int, _Own] = {}
        self.kept: set[Memory] = set()  # the arrays that are in containers, or pointers to them
        self.resizes = Counter[Class | None]()  # how many statements so far change the length of each class's lists
        self.imported: dict[int, tuple[Any, Class, Node]] = {}  # each with its proxy and the parameter of its address
        region.block.append(prologue := Scope("tables", []))
        self.prologue, self._tables = prologue.body, dict[int, tuple[Any, Listed]]()
        self._memories: dict[Hashable, Memory] = {}

    def learnt(self) -> None:
        self.knowledge.is_stale = True

    # Classes

    def class_at(self, site: Hashable, model: Any, name: str) -> Class:
        made = Class(model, name, is_on_heap=model is not lists.List)
        return self.knowledge.classes.setdefault((site, model), made).found()

    def move_to_heap(self, cls: Class) -> None:
        if not cls.found().is_on_heap:
            if not self.is_available:
                raise refuse("nested lists on a GPU, in an export or under a transform", "use arrays")
            cls.found().is_on_heap = True
            self.learnt()

    def note_write(self, cls: Class) -> None:
        cls.found().is_written = True

    def note_resize(self, cls: Class) -> None:
        self.resizes[cls.found()] += 1

    def note_unknown_changes(self) -> None:
        self.resizes[None] += 1

    def changes_in(self, stamps: tuple[tuple[Container, int], ...]) -> int:
        """Counts the statements so far that may have changed the length of these containers."""
        return sum(self.resizes[own.cls] + self.resizes[None] * own.cls.is_on_heap for own, _ in stamps)

    def memory_of(self, cls: Class, part: str | int, dtype: Any) -> Memory:
        """Gives one field or column of all the objects of a class."""
        made = Memory(cls.found().name, dtype, is_heap=True, is_outside=cls.found().is_outside)
        return self._memories.setdefault((cls.found(), part, dtype), made)

    def pool_of(self, kind: ArrayKind) -> Memory:
        """Gives a pointer whose targets are all the arrays of this kind."""
        pool = self._memories.setdefault(kind.found(), Memory("items", kind.unit, is_pointer=True))
        if kind.found().is_outside:
            pool.targets.add(self.region.foreign_memory())
        return pool

    def is_kept(self, memory: Memory) -> bool:
        return self.knowledge.keeps_results or any(
            not memory.pointees().isdisjoint(own.pointees()) for own in self.kept
        )

    def keep_all_arrays(self) -> None:
        """Has all the arrays that the region passes on come from the heap, where they can share memory."""
        if not self.knowledge.keeps_results:
            self.knowledge.keeps_results = True
            self.learnt()

    # Making containers

    def container_at(self, cls: Class, address: Node) -> Container:
        return (HeapList if cls.model is lists.List else Instance)(self.region, cls.found(), address)

    def new_list(self, site: Hashable, name: str, items: list[Any]) -> Listed:
        cls = self.class_at(site, lists.List, name)
        made = HeapList.new(self.region, cls, name) if cls.is_on_heap else LocalList(self.region, cls, name)
        if len(items) > _MOST_APPENDED and _are_plain_numbers(items) and not self.region.is_in_routine:
            self.call(lists.append_each, made, self.region.trace.arrays.constant(np.array(items)))
            return made
        for item in items:
            made.append(item)
        return made

    def new_instance(self, site: Hashable, name: str, model: Any, *args: Any) -> Instance:
        made = Instance.new(self.region, self.class_at(site, model, name), name)
        self.call(model.__init__, made, *args)
        return made

    def made(self, container: Any, site: Hashable, name: str, forks: int) -> Any:
        """Gives what stands for a list or a dictionary that has just been made: itself, unless it is promoted."""
        if (site, MODELS[type(container)]) in self.knowledge.classes:
            return self._twin(container, site, name)
        self.note_own(container, site, forks)
        return container

    def note_own(self, made: Any, site: Hashable, forks: int) -> None:
        if id(made) not in self.own:
            self.own[id(made)] = _Own(made, site, forks)
            if self.has_made(made):
                self.fields.note_made(made)

    def is_of_this_path(self, value: Any) -> bool:
        """Says whether the region has made the object since paths last parted."""
        return self.has_made(value) and self.own[id(value)].forks == self._paths.forks

    def _twin(self, container: Any, site: Hashable, name: str) -> Container:
        if type(container) is list:
            return self.new_list(site, name, container)
        twin = self.new_instance(site, name, dicts.Dict)
        for key, value in container.items():
            self.call(dicts.Dict.__setitem__, twin, key, value)
        return twin

    # Promoting them

    def is_static(self, value: Any) -> bool:
        """Says whether it is a container of Python's, or the proxy of one."""
        return type(self.region.trace.capture.target_of(value)[0]) in MODELS

    def has_made(self, value: Any) -> bool:
        """Says whether it is a container of Python's or an instance that the region itself has made."""
        return id(value) in self.own and not isinstance(self.own[id(value)].site, str)

    def is_only_name(self, name: Hashable, value: Any) -> bool:
        """Says whether this variable of the present function was the only way to the container before the region."""
        return id(value) in self.own and self.own[id(value)].site == name and len(self._paths.frames) == 1

    @property
    def can_promote(self) -> bool:
        return self.is_available and not self.knowledge.is_stuck

    def _start_earlier(self, container: Any) -> NoReturn:
        if (real := self.region.trace.capture.real_of_copy(container)) is not None and self.can_promote:
            self._learn_from(real, {})
        if self.can_promote:
            raise StartsEarlier([container])
        raise refuse(f"this use of a {type(container).__name__} that others can see", "make it just before the loop")

    def _learn_from(self, real: Any, classes: dict[int, tuple[Any, Class]]) -> Class:
        try:
            learn_from(slot := Slot(), [real], classes)
        except Mismatch as mismatch:
            raise refuse(f"a container from outside that holds {mismatch}", "pass numbers, text or arrays") from None
        return next(iter(slot.options.values()))  # type: ignore[no-any-return]

    def table(self, items: tuple[Any, ...]) -> Listed:
        """Gives a list with a tuple's items. If they never change, that is made once, at the region's start."""
        region = self.region
        if region.is_in_routine or not all(is_visible(region, item, 0) and not is_array(item) for item in items):
            return self.call(lists.repeated, items, 1)  # type: ignore[no-any-return]
        if id(items) not in self._tables:
            with region.inside(self.prologue), temporarily(region, "side_exit", region.side_exit):
                self._tables[id(items)] = items, self.new_list(("table", len(self._tables)), "table", list(items))
                self._tables[id(items)][1].made_at = -1
        return self._tables[id(items)][1]

    def promoted(self, value: Any) -> Any:
        """Gives a container that can change at run time in place of one of Python's, and any other value as it is."""
        if not self.is_static(value):
            return value
        self.by_value.note_identity_matters(value)
        if own := self.own.get(id(value)):
            if isinstance(own.site, str) and not _is_plain(value) and self.can_promote:
                raise StartsEarlier([value])
            self.learnt()
            return self._twin(value, own.site, "items")
        target, source = self.region.trace.capture.target_of(value)
        if not source or not self.is_available:
            self._start_earlier(value)
        if id(target) not in self.knowledge.imports:
            self.knowledge.imports[id(target)] = value, self._learn_from(target, self.knowledge.outside)
            self.learnt()
        return self.current(value)

    def unless_copied(self, value: Any) -> Any:
        """Promotes the proxy of a container, whose items the trace does not have."""
        return self.promoted(value) if self.region.trace.capture.target_of(value)[1] else value

    def current(self, value: Any) -> Any:
        """Gives what stands for a container from outside that has been promoted, and any other value as it is."""
        if not self.knowledge.imports:
            return value
        target, source = self.region.trace.capture.target_of(value)
        if source and id(target) in self.knowledge.outside and id(target) not in self.knowledge.imports:
            return self.promoted(value)  # it is also within one that has been
        if (key := id(target)) not in self.knowledge.imports:
            return value
        if key not in self.imported:
            self.imported[key] = *self.knowledge.imports[key], self.region.blank_param()
        return self.container_at(*self.imported[key][1:])

    def prepare_crossing(self) -> None:
        """Tells the finished region whether it needs a heap, and which containers are copied to that."""
        region, imported = self.region, list(self.imported.values())
        region.new_record = record_with_heap if imported or HeapUse(region.body).is_needed else None
        region.containers = tuple(proxy for proxy, _, _ in imported)
        region.writes_back = any(own.is_written for _, cls, _ in imported for own in cls.reached())
        region.crossing = partial(Crossing, [(cls, node.params[0]) for _, cls, node in imported]) if imported else None

    def storable(self, value: Any) -> Any:
        """Gives the value in the form in which a slot can hold it."""
        assert type(value) is not Variant
        if is_text(value) and self.is_available:
            return as_text(self.region, value)
        if is_named_tuple(value) and type(value) is not Composite:
            return Composite(self.region, Recipe(value.__class__), tuple(value))
        if self.has_made(value) and not self.is_static(value):
            raise refuse(f"keeping this {value.__class__.__name__}, which changes or is shared", "keep arrays instead")
        if isinstance(value := self.promoted(value), Container):
            self.move_to_heap(value.cls)
        return value
