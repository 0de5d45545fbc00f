"""Gives the builtins and the standard library's functions on containers their meanings, mostly from `jitk.lib`."""

from __future__ import annotations

import bisect
import collections
import functools
import heapq
import inspect
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...lib import deques, dicts, heaps, iterators, lists, machine, merging, sets
from ...numpy_api.operands import is_array
from ...trace.number import Number
from ...trace.region import Region
from ..composites import Composite, Container, Parts, Recipe, class_of, is_modelled
from ..containers import Instance, Listed
from ..functions import Generator
from ..importing import sets_can_cross
from ..meanings import Tracer, means, means_any
from ..scalars import Variant, is_run_time, kind_of, refuse, size_of
from ..sequences import Counted

_MOST_REPEATED = 16  # items that Python itself puts in a list


def _by(function: Callable[..., Any], *targets: Any, changes: bool = False) -> None:
    """Lets a function of the library take all calls of these. With `changes`, it changes its first argument."""

    @means(*targets)
    def meaning(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
        first = [tracer.region.heap.promoted(x) for x in args[:1]] if changes else args[:1]
        return tracer.call(function, [*first, *args[1:]], kwargs)


for _name in ("heappush", "heappop", "heapreplace", "heappushpop", "heapify"):
    _by(getattr(heaps, _name), getattr(heapq, _name), changes=True)
for _name in ("nsmallest", "nlargest"):
    _by(getattr(heaps, _name), getattr(heapq, _name))
for _name in ("bisect_left", "bisect_right", "insort_left", "insort_right"):
    _by(getattr(merging, _name), getattr(bisect, _name), changes=True)
for _name in ("starmap", "takewhile", "count", "islice", "chain", "pairwise", "accumulate"):
    _by(getattr(iterators, _name), getattr(itertools, _name))
_by(merging.sorted_list, sorted)
_by(iterators.filtered, filter)
_by(iterators.reduce, functools.reduce)
_by(dicts.default_dict_of, collections.defaultdict)
_by(dicts.counter_of, collections.Counter)
_by(dicts.ordered_dict_of, collections.OrderedDict)
_by(deques.deque_of, collections.deque)


@means(dict)
def _dictionary(tracer: Tracer, pairs: Any = (), /, **named: Any) -> Any:
    if type(pairs) is dict or (named and pairs == ()):
        return tracer.made(dict(pairs, **named))
    return NotImplemented if named else tracer.call(dicts.dict_of, [pairs], {})


@means_any(lambda target: inspect.isbuiltin(target) and target.__self__ is dict and target.__name__ == "fromkeys")
def _from_keys(tracer: Tracer, _: Any, keys: Any, value: Any = None, /) -> Any:
    return tracer.call(dicts.from_keys, [keys, value], {})


@means(set)
def _set(tracer: Tracer, items: Any = (), /) -> Any:
    if not sets_can_cross() or class_of(items) is frozenset:
        raise refuse("this set, whose order it cannot be sure of")
    return tracer.call(sets.set_of, [items], {})


def _best(beats: Any, tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
    has_tuples = len(args) > 1 and not any(kind_of(x) or is_array(x) or type(x) is Variant for x in args)
    if not (args and (kwargs or has_tuples)):
        return NotImplemented
    return tracer.call(merging.best, [beats, args[0] if len(args) == 1 else args], kwargs)


means(min)(functools.partial(_best, operator.lt))
means(max)(functools.partial(_best, operator.gt))


# Iterators


@means(enumerate)
def _enumerate(tracer: Tracer, iterable: Any, start: Any = 0) -> Any:
    return tracer.call(iterators.numbered, [iterable, start], {}) if type(iterable) is Generator else NotImplemented


@means(zip)
def _zip(tracer: Tracer, first: Any, second: Any, /) -> Any:
    if (type(first) is Generator) == (type(second) is Generator):
        return NotImplemented
    other = second if type(first) is Generator else first
    if not (class_of(other) in (list, tuple, range) or (is_array(other) and other.ndim)):
        return NotImplemented
    return tracer.call(iterators.zipped_after if other is first else iterators.zipped_before, [first, second], {})


@means(map)
def _map(tracer: Tracer, function: Any, first: Any, /, *others: Any) -> Any:
    if others:
        return tracer.call(iterators.starmap, [function, tracer.call(zip, [first, *others], {})], {})
    return tracer.call(iterators.mapped, [function, first], {})


@means(itertools.combinations)
def _combinations(tracer: Tracer, iterable: Any, r: Any) -> Any:
    is_pairs = type(r) is int and r == 2
    return tracer.call(iterators.pairs, [tracer.call(list, [iterable], {})], {}) if is_pairs else NotImplemented


@means(iter)
def _iter(tracer: Tracer, items: Any, /) -> Any:
    made = items if type(items) is Generator else tracer.call(iterators.each, [items], {})
    made.over = tracer.region.heap.current(items)
    return made


@means(next)
def _next(tracer: Tracer, iterator: Any, /, *default: Any) -> Any:
    if type(iterator) is not Generator and type(iterator) is not Counted:
        return NotImplemented
    if type(owner := getattr(iterator, "over", None)) is Instance and not default:
        return tracer.call(owner.model.first_item, [owner], {})  # without putting all the items in order
    return tracer.call(iterators.first_of, [iterator, *default], {})


# Lists


@means(operator.mul)
def _repeat(tracer: Tracer, first: Any, second: Any) -> Any:
    items, count = (first, second) if class_of(first) is list else (second, first)
    if class_of(items) is not list or is_modelled(count) or not kind_of(count):
        return NotImplemented
    is_few = not is_run_time(count) and (count.concrete if type(count) is Number else count) <= _MOST_REPEATED
    if type(items) is list and is_few and not (type(count) is Number and tracer.region.heap.is_available):
        return NotImplemented
    return tracer.call(lists.repeated, [items, count], {})


@means(machine.shorten)
def _shorten(tracer: Tracer, items: Listed, length: Any) -> None:
    items.resize(size_of(tracer.region, length), may_grow=False)


@means(machine.lengthen)
def _lengthen(tracer: Tracer, items: Listed, length: Any) -> None:
    items.resize(size_of(tracer.region, length), may_grow=True)


@means(machine.add)
def _add(tracer: Tracer, first: Any, second: Any) -> Any:
    return tracer.checked(operator.add, first, second)


# Views of dictionaries

_READERS = {"keys": dicts.Dict.item_at, "values": dicts.Dict.value_at, "items": dicts.Dict.pair_at}


@dataclass(frozen=True)
class _View(Recipe):
    name: str

    def real(self, *parts: Any) -> Any:
        return getattr(parts[0], self.name)()

    def items(self, region: Region, parts: Parts) -> Any:
        if type(parts[0]) is Variant:
            raise refuse("going over a dictionary whose type changes")
        return parts[0].items_by(_READERS[self.name])


def _view(name: str, tracer: Tracer, owner: Any) -> Any:
    if not isinstance(owner := tracer.region.heap.unless_copied(owner), Container):
        return NotImplemented
    return Composite(tracer.region, _View(type(getattr({}, name)()), name), (owner,))


for _name in _READERS:
    means(getattr(dict, _name), getattr(collections.OrderedDict, _name))(functools.partial(_view, _name))


@means(operator.contains)
def _has_key(tracer: Tracer, view: Any, key: Any) -> Any:
    is_keys = type(view) is Composite and view.kind is type({}.keys())
    return tracer.contains(view.parts[0], key) if is_keys else NotImplemented
