"""Traces a local list of numbers or tuples whose length changes at run time."""

from __future__ import annotations

import ast
from itertools import chain
from typing import Any

import numpy as np

from ..codegen.flow.ir import Access, Allocate, Load, Memory, Move
from ..codegen.flow.values import HIGHEST, LOWEST
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..numpy_api.creation import empty
from ..trace.region import Region
from .composites import TUPLE
from .forms import Form, Place
from .numbers import raising
from .scalars import Exit, Variant, dtype_of, is_integer, kind_of, made_of, refuse
from .subscripts import position_of, set_item
from .syntax import Site

_LONGEST = 2**46


class Retry(BaseException):
    """Asks for the region to be traced again with what this attempt has learnt, such as the types in its lists."""


# The types that an item may have. That of a tuple is the tuple of its items' types.
Kinds = list[Any]


def _kinds_of(value: Any) -> Kinds:
    if type(value) is Variant:
        return [kind for option in value.options for kind in _kinds_of(option)]
    if type(value) is tuple:
        return [tuple(tuple(_kinds_of(item)) for item in value)]
    if not (kind := kind_of(value)):
        raise refuse(f"a changing list that holds a {value.__class__.__name__}", "use an array")
    return [kind]


def _form_of(region: Region, kinds: Kinds) -> Form:
    form = Form(region, 0)
    form.generalise()
    for kind in kinds:
        if type(kind) is not tuple:
            form.options[kind] = (LOWEST, HIGHEST)
        else:
            alike = [other for other in kinds if type(other) is tuple and len(other) == len(kind)]
            columns = ([k for other in alike for k in other[at]] for at in range(len(kind)))
            form.options[TUPLE, len(kind)] = [_form_of(region, column) for column in columns]
    return form


class Listed:
    """Stands for a list whose length changes. It has a column of memory for each local in the place of an item."""

    def __init__(self, region: Region, name: str, kinds: Kinds, items: list[Any], is_fixed: bool = False) -> None:
        self.region, self.name, self.kinds, self.made_at = region, name, kinds, len(region.graph.nodes)
        self._learn(items)
        self.form = _form_of(region, kinds or [int])
        size = len(items) if is_fixed else None
        self.columns = [Memory(name, node.dtype, fixed_size=size) for node in Place(self.form, name).locals]
        self.length_memory = Memory(f"{name}_length", INT64, fixed_size=1)
        self._length = Access(self.length_memory, region.node_of(0), 0, True)
        region.block.append(Allocate(self.length_memory, region.node_of(1)))
        region.block += [Allocate(column, region.node_of(len(items)), keeps_contents=True) for column in self.columns]
        self.resize(len(items))
        for position, item in enumerate(items):
            self.put(position, item)

    def _learn(self, items: list[Any]) -> None:
        if new := [kind for item in items for kind in _kinds_of(item) if kind not in self.kinds]:
            self.kinds += dict.fromkeys(new)
            raise Retry

    def length(self) -> int:
        return self.region.size_of(self.region.load(self._length), 0, _LONGEST)

    def resize(self, length: int) -> None:
        self.region.put(self._length, self.region.node_of(length))

    def put(self, position: int, item: Any) -> None:
        self._learn([item])
        region, place, move = self.region, Place(self.form, self.name), Move([], [])
        place.fill(item, move)
        values = dict(move.values)
        for column, slot in zip(self.columns, place.locals, strict=True):
            if slot in values:
                region.put(region.access(column, None, position), values[slot])

    def at(self, position: int) -> Any:
        if not self.kinds:  # nothing has been seen to enter it
            raise Exit
        region, place = self.region, Place(self.form, self.name)
        for column, slot in zip(self.columns, place.locals, strict=True):
            region.block.append(Load(slot, region.access(column, None, position)))
        return place.value

    def position(self, index: Any, what: str = "list index") -> int:
        if not is_integer(index):
            raise refuse("a slice of a changing list") if type(index) is slice else Exit()
        return position_of(self.region, index, self.length(), lambda *_: f"{what} out of range")[0]

    def append(self, item: Any) -> None:
        length = self.length()
        self.region.block += [Allocate(x, self.region.node_of(length + 1), keeps_contents=True) for x in self.columns]
        self.put(length, item)
        self.resize(length + 1)

    def pop(self, index: Any = -1) -> Any:
        region, length = self.region, self.length()
        region.require(region.op(ops.LESS, 0, region.node_of(length)), raising(list.pop, []))
        is_last = type(index) is int and index == -1
        position = length - 1 if is_last else self.position(index, "pop index")
        item = self.at(position)
        if not is_last:
            with region.counting(length - 1 - position, start=position) as loop:
                self.put(loop.symbol, self.at(loop.symbol + 1))
        self.resize(length - 1)
        return item

    def clear(self) -> None:
        self.resize(0)

    def as_array(self, dtype: Any = None) -> Any:
        """Traces `np.array` of the list. Where its shape or dtype could depend on what it holds, Python takes over."""
        region, length = self.region, self.length()
        rows = {len(kind) if type(kind) is tuple else None for kind in self.kinds or [float]}
        leaves = [leaf for kind in self.kinds for leaf in (chain(*kind) if type(kind) is tuple else [kind])]
        if len(rows) > 1 or any(type(kind) is tuple for kind in leaves):
            raise refuse("an array made of items that differ in shape")
        (width,), found = rows, list(dict.fromkeys(map(dtype_of, leaves or [float])))
        wanted = np.result_type(*found) if dtype is None else np.dtype(dtype)
        is_mixed = dtype is None and len(found) > 1
        if is_mixed and (len(self.kinds) > 1 or any(len(own) > 1 for own in self.kinds[0])):
            raise refuse("an array whose dtype depends on the items of a list", "pass `dtype`")
        if width is not None or (dtype is None and wanted != np.float64):
            region.require(region.op(ops.LESS, 0, region.node_of(length)))  # `np.array([])` is flat, and of floats
        array = region.in_rule(empty, region.trace, (region.extent_of(length), *[width] * (width is not None)), wanted)
        region.settle()
        with region.counting(length) as loop:
            item = self.at(loop.symbol)
            for column, value in enumerate(item if type(item) is tuple else [item]):
                key = (region.integer(loop.symbol), *[column] * (width is not None))
                set_item(region, array, key, self._as_one(value, wanted))
        return array

    def _as_one(self, value: Any, dtype: Any) -> Any:
        if type(value) is not Variant:
            return value
        if len({dtype_of(option.__class__) for option in value.options}) > 1:
            raise refuse("an array made of numbers of several types", "convert each as it is appended")
        return made_of(self.region, value.options[0].__class__, self.region.parts_of(value.options[0]))


def _given_new(target: ast.expr, value: ast.expr) -> list[ast.expr]:
    """Gives the parts of an assignment's target that get a value which nothing else refers to."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return [name for pair in zip(target.elts, value.elts, strict=True) for name in _given_new(*pair)]
    return [target] if isinstance(value, ast.List | ast.ListComp | ast.BinOp) else []


def is_private_list(site: Site, name: str) -> bool:
    """Says whether the variable is the only way to its list: it gets new lists alone, and none is passed on before."""
    arguments = site.function.tree.args
    if name in site.function.captured or any(name == x.arg for x in ast.walk(arguments) if isinstance(x, ast.arg)):
        return False
    last = site.statement.lineno if site.tail is not None else site.function.tree.end_lineno or 0
    inside = set(ast.walk(site.statement))
    nodes = [node for statement in site.function.body for node in ast.walk(statement)]
    assignments = (node for node in nodes if isinstance(node, ast.Assign) and len(node.targets) == 1)
    made = {name for node in assignments for name in _given_new(node.targets[0], node.value)}
    for parent in nodes:
        for child in ast.iter_child_nodes(parent):
            if not isinstance(child, ast.Name) or child.id != name or child in inside or child.lineno > last:
                continue
            if child not in made and not isinstance(parent, ast.Attribute | ast.Subscript | ast.Return):
                return False
    return True
