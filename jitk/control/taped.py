"""Leaves all that a region gives back in arrays while a function is transformed, which makes it a procedure."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..codegen.flow.ir import If, Memory, Move, walk, written_in
from ..codegen.graph import ops
from ..codegen.graph.dtypes import INT64
from ..codegen.graph.nodes import Node
from ..codegen.graph.strided import Strided
from ..codegen.procedure.normal import tidied
from ..codegen.procedure.pointers import ChangingSize, without_pointers
from ..codegen.procedure.records import Procedure
from ..errors import Uncapturable
from ..numpy_api.kinks import has_lengths, node_past_kinks
from ..numpy_api.operands import copy_of, value_of
from ..numpy_api.order import kept_order
from ..trace.array import Array, Weak
from ..trace.memory import Storage
from ..trace.procedures import arrays_used_by, run_procedure
from ..trace.region import Region
from ..trace.values import new_array, stand_in_for, write
from .forms import are_numbers, numbers_of
from .scalars import PYTHON_DTYPES, UNBOUND, Variant, dtype_of, kind_of, made_of, nodes_of, refuse

Reader = Callable[[], Any]
_REMEDY = "fill an array that is made before the loop"


class TapedOutputs:
    def __init__(self, region: Region) -> None:
        self.region, self.trace = region, region.trace
        self._is_mapped = bool(self.trace.tape and self.trace.tape.maps)  # then nothing may depend on how it went
        self._models: dict[Memory, Storage] = {}
        self._storages: dict[Memory, Storage] = {}
        self._tags: dict[Memory, Node] = {}  # for each pointer: the slot of the input that it points to, or -1
        self._endings: list[int] = []
        self._ending = self._new(Storage((), INT64, region.scalar(region.node_of(0), False).storage.owner))
        self._given_up: set[Memory] = set()

    def _new(self, model: Storage) -> Memory:
        self._models[memory := Memory("result", model.dtype, shape=model.shape)] = model
        return memory

    def end(self, ending: int) -> None:
        self._endings.append(ending)
        self.region.fill(self._ending, self.region.node_of(ending))

    def reader(self, value: Any) -> Reader:
        if type(value) is Variant:
            return self.reader(self._as_one(value)) if self._is_mapped else self._variant(value)
        if type(value) in (tuple, list):
            readers, container = list(map(self.reader, value)), type(value)
            return lambda: container([read() for read in readers])
        if kind := kind_of(value):
            return self._scalar(kind, nodes_of(self.region, value))
        if type(value) is Array:
            return self._array(value)
        if value is not None and value is not UNBOUND and type(value) is not str:
            raise refuse("a list or an object that a transformed or exported loop passes on", _REMEDY)
        return lambda: value

    def _variant(self, variant: Variant) -> Reader:
        region, readers, tag = self.region, [], self._integer(variant.tag, len(variant.options) - 1)
        for number, option in enumerate(variant.options):
            with region.inside([]) as block:
                readers.append(self.reader(option))
            region.block.append(If(region.op(ops.EQUAL, variant.tag, number), block, []))
        return lambda: readers[tag()]()

    def _as_one(self, variant: Variant) -> Any:
        """Gives a variant one type: for numbers that which holds them all, and else that which the loop gave last."""
        region, (tag, options) = self.region, variant
        if not are_numbers(variant):
            region.require(region.op(ops.EQUAL, tag, len(options) - 1))
            return options[-1]
        kinds = list(map(kind_of, options))
        dtype = np.result_type(*(kind() if kind in PYTHON_DTYPES else kind for kind in filter(None, kinds)))
        kind = type(dtype.type().item()) if all(kind in PYTHON_DTYPES for kind in kinds) else dtype.type
        chosen, *others = (region.parts_of(self._cast(option, dtype)) for option in options)
        for number, parts in enumerate(others, 1):
            is_it = region.op(ops.EQUAL, tag, number)
            chosen = [region.op(ops.WHERE, is_it, new, old) for new, old in zip(parts, chosen, strict=True)]
        return made_of(region, kind, chosen)

    def _cast(self, number: Any, dtype: Any) -> Array:
        value = self.region.in_rule(value_of, self.trace, number, dtype, ())
        return new_array(self.trace, value, dtype, (), is_scalar=True)

    def _copied(self, copy: Array) -> Reader:
        storage, region = copy.storage, self.region
        if any(map(region.is_local, storage.shape)):
            raise refuse("an array whose length a transformed or exported loop decides", _REMEDY)
        region.fill(memory := self._new(storage), region.contents(storage))
        layout, dtype, is_scalar = copy.layout, copy.dtype, copy.is_scalar
        return lambda: Array(self.trace, self._storages[memory], layout, dtype, is_scalar, is_owner=True)

    def _scalar(self, kind: type, nodes: list[Node]) -> Reader:
        trace, read = self.trace, self._copied(self._cast(made_of(self.region, kind, nodes), dtype_of(kind)))
        if kind is int and not (self._is_mapped or trace.arrays.has_specs):
            return lambda: trace.number_from(read(), int)
        return (lambda: Weak.of(read())) if kind in PYTHON_DTYPES else read

    def _integer(self, node: Node, usual: int) -> Callable[[], int]:
        """Reads an integer that a replay is guarded to find again. A dry run on Specs takes it to be `usual`."""
        trace, read = self.trace, self._copied(self.region.scalar(node, False))
        return lambda: usual if trace.arrays.has_specs else int(trace.number_from(read(), int))

    def _array(self, array: Array) -> Reader:
        region, trace, (dtype, ndim) = self.region, self.trace, (array.dtype, array.ndim)
        roots = (memory := region.memory_of(array.storage)).pointees()
        outer = {root.slot: region.inputs[root.slot] for root in roots if root.slot is not None}
        if not self._given_up.isdisjoint(inner := {root for root in roots if root.slot is None}):
            raise refuse("passing on two arrays that may share memory")
        self._given_up |= inner
        copy = self._copied(region.in_rule(copy_of, array, None, kept_order(array) if self._is_still(array) else None))
        if not outer or trace.policy.is_export:
            return copy
        if self._is_mapped and trace.runner.backend.guesses:
            return partial(self._twin, copy, self._copied(region.scalar(self._tag_of(memory), False)), outer)
        slot = self._integer(self._tag_of(memory), -1)
        numbers = [self._integer(region.node_of(n), 0) if region.is_local(n) else n for n in numbers_of(array)]

        def read() -> Any:
            if (found := slot()) < 0:
                return copy()
            *axes, offset = (n() if callable(n) else n for n in numbers)
            layout = Strided(tuple(axes[:ndim]), tuple(axes[ndim:]), offset)
            return Array(trace, outer[found], layout, dtype, is_writeable=array.is_writeable)

        return read

    def _twin(self, read_copy: Reader, read_slot: Reader, outer: dict[int, Storage]) -> Any:
        """Reads a copy that stands, for some examples, for one of the arrays from before the loop."""
        assert self.trace.tape
        copy, found = read_copy(), read_slot()
        for slot, original in outer.items():
            self.trace.tape.twins.add(copy.storage, original, partial(operator.eq, found, slot))
        return copy

    def _is_still(self, array: Array) -> bool:
        return not any(map(self.region.is_local, array.layout.strides))

    def _tag_of(self, memory: Memory) -> Node:
        if not memory.is_pointer:
            return self.region.node_of(-1 if memory.slot is None else memory.slot)
        return self._tags.get(memory) or self._tags.setdefault(memory, self.region.local(INT64, f"{memory.name}_is"))

    def close(self) -> None:
        region = self.region
        if region.generators:
            raise refuse("random draws that a transformed function makes", "draw them all before the loop")
        for move in (statement for statement in walk(region.body) if isinstance(statement, Move)):
            move.values.extend((self._tag_of(pointer), self._tag_of(source)) for pointer, source in move.pointers)
        tape = self.trace.tape
        has_kinks = tape and tape.order > 1 and has_lengths(region.graph)  # whose rewrite must see each element
        region.take_arrays_apart(may_outline=not has_kinks)
        self._given = {memory: storage for storage, memory in region.outer.items()}
        self._written = [memory for memory in self._given if memory in written_in(region.body)]
        if any(not (x := self._given[m]).is_dense or self.trace.arrays.is_shared(x) for m in self._written):
            raise Uncapturable("it writes to an array that has gaps, or that overlaps another", "pass a copy")
        sizes = {memory: region.node_of(storage.size) for memory, storage in (self._given | self._models).items()}
        try:
            procedure = without_pointers(Procedure(region.graph, region.labels, region.body, sizes))
        except ChangingSize:
            raise refuse("arrays that change their length in a transformed function", _REMEDY) from None
        self._procedure = tidied(procedure, {*self._written, *self._models}, node_past_kinks if has_kinks else None)

    def run(self) -> int:
        """Runs the procedure and gives the way it ended. It works on copies, so nothing has happened if it escapes."""
        trace, graph, storages = self.trace, self.trace.graph, dict(self._given)
        assert trace.tape
        for memory in self._written:
            trace.tape.twins.note_write(storages[memory], self._given.values())
            node = trace.segment.contents(storages[memory])
            storages[memory] = new_array(trace, node, node.dtype, node.shape).storage
        for memory, model in self._models.items():
            storage = storages[memory] = self._storages[memory] = Storage(model.shape, model.dtype, model.owner)
            storage.node = graph.empty(model.shape, model.dtype)
            trace.segment.add_local(storage)
        after = run_procedure(self.region, self._procedure, {m: storages[m] for m in arrays_used_by(self._procedure)})
        for memory in (memory for memory in self._written if memory in after):
            storage = self._given[memory]
            write(Array(trace, storage, Strided.dense(storage.shape), storage.dtype), after[memory])
        if len(self._endings) == 1:
            return self._endings[0]
        return int(trace.number_from(stand_in_for(trace, after[self._ending])[()], int))
