"""Holds the work that is pending since the last flush: one graph, and the memory and numbers that it is bound to."""

from __future__ import annotations

import copy
import struct
import sys
from collections.abc import Callable
from math import inf
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..backend.work import Work
from ..codegen.fuse.lifetimes import MOST_HELD_BYTES
from ..codegen.graph import ops
from ..codegen.graph.dtypes import UINT64
from ..codegen.graph.interpret import CheckFailed, evaluate, interpret
from ..codegen.graph.marks import Mark
from ..codegen.graph.nodes import Graph, Node
from ..codegen.graph.sizes import Binding, Sizes, has_sizes, hint, mapped
from ..codegen.graph.strided import Strided
from ..runtime.cuda.device_arrays import Home
from ..runtime.native.program import FIRST_CHECK, NO_MEMORY, NO_PLAN, Input, Program, Runnable
from .memory import Lost, Real, Storage
from .number import Number
from .sizes import TracedSizes

# Values that depend on no input are worked out while tracing, if that takes no more than this.
_MOST_FOLDED_NODES = 200
_LARGEST_FOLDED = 1 << 16
_LARGE_BYTES = 32 << 20
_LONG_AGO = 16  # nodes

Failure = Callable[[int, Callable[[int], int]], Exception]  # from a check's witness, and what gives the value of a size


class WrongGuess(Exception):
    """Signals that a guessed branch does not go as it did when it was traced."""


class FailedCheck(WrongGuess):
    """Signals that a raised loop's check, which nothing has tried out, failed. Python is to raise the error in turn."""


class Trapped(Exception):
    """Signals that an operation meets a floating-point condition that traps. The program has written nothing."""


def _is_costly(node: Node) -> bool:
    """Says whether a second use of the node would have it stored."""
    return bool(node.operands) and (node.op.needs_own_kernel or node.op.cost >= 8) and not node.op.is_memory


class Segment:
    def __init__(self) -> None:
        self.graph = Graph()
        self.inputs: list[Storage] = []
        self.written: dict[Storage, int] = {}  # inputs, with their slots
        self.params: list[tuple[Number | None, Any]] = []  # where each comes from, and its value as a NumPy scalar
        self.failures: list[Failure] = []
        self.results: list[Storage] = []
        self.marks: list[Mark] = []
        self.overlapping: set[Storage] = set()  # inputs that it is known to be safe to write, whatever they overlap
        self.contended: set[Storage] = set()  # inputs written through a mask, whose other elements others may write
        self.masks: dict[Storage, Node] = {}  # of those: the elements that the writes since its `version` cover
        self.precedes_effects = (
            False  # the call could begin again at its first mark, and no effect comes before its run
        )
        self.selectors: WeakValueDictionary[Node, Any] = WeakValueDictionary()  # the masks of pending selections
        self.has_begun_writing = False
        self.is_oversized = False  # it has an array that there is no memory for
        self._has_grown = False
        self._holders: WeakValueDictionary[Node, Storage] = WeakValueDictionary()
        self._kept: set[Node] = set()
        self._kept_bytes = 0
        self._slots: dict[Storage, int] = {}
        self._param_nodes: dict[tuple[Any, Any], Node] = {}
        self._locals: WeakValueDictionary[int, Storage] = WeakValueDictionary()
        self._local_count = 0
        self._folded: dict[Node, Real] = {}

    def add_local(self, storage: Storage, is_scalar: bool = False) -> None:
        self._local_count += 1
        self._locals[self._local_count] = storage
        if storage.node and _is_costly(storage.node):
            self._holders[storage.node] = storage
        self._has_grown |= hint(storage.bytes) >= _LARGE_BYTES

    def kept_or_repeated(self, node: Node) -> Node:
        """Gives the node for a new array. Of those computed and freed long ago, a few are kept and the rest redone."""
        size = hint(node.size) * node.dtype.itemsize
        is_old = len(self.graph.nodes) - node.time > _LONG_AGO
        if not is_old or not _is_costly(node) or node in self._kept or node in self._holders:
            return node
        if not self._kept or self._kept_bytes + size <= MOST_HELD_BYTES:
            self._kept.add(node)
            self._kept_bytes += size
            return node
        largest = max(node.operands, key=lambda operand: hint(operand.size))
        copy = self.graph.fresh(largest)  # nothing merges with what is computed from this
        return self.graph.rebuild(node, tuple(copy if operand is largest else operand for operand in node.operands))

    def has_outgrown_memory(self) -> bool:
        """Says whether NumPy would have found no room for the arrays that were added since this was last asked."""
        has_grown, self._has_grown = self._has_grown, False
        try:
            if has_grown:
                np.empty(min(sum(hint(storage.bytes) for storage in self.live_locals()), sys.maxsize), np.uint8)
        except MemoryError:
            return True
        return False

    def live_locals(self) -> list[Storage]:
        return list(self._locals.values())

    def contents(self, storage: Storage) -> Node:
        if check := storage.before_use:
            storage.before_use = None
            check()
        if storage.node is None:
            if storage.is_lost:
                raise Lost
            slot = self._slots[storage] = len(self.inputs)
            self.inputs.append(storage)
            self.graph.names[ops.INPUT, slot] = storage.name
            storage.node = storage.version = self.graph.add(
                ops.INPUT, (), (slot, storage.is_dense), storage.dtype, storage.shape
            )
        return storage.node

    def updatable(self, storage: Storage) -> Node:
        """Gives the storage's contents, as a version that an update may overwrite."""
        node, graph = self.contents(storage), self.graph
        if node is storage.version:
            return node
        if storage.version and storage in self.written:
            if mask := self.masks.pop(storage, None):  # a `where` that nothing else uses, so that it joins the store
                node = graph.apply("where", mask, node, storage.version)
            return graph.update(storage.version, Strided.dense(node.shape), node)
        return graph.empty(node.shape, node.dtype) if node.op is ops.EMPTY else graph.fresh(node)

    def note_write(self, storage: Storage) -> None:
        storage.is_written = True
        if storage not in self.written and (storage.memory is not None or not storage.is_private):
            self.written[storage] = self._slots[storage]

    def param(self, number: Number | None, value: Any) -> Node:
        key = (number.source if number is not None else value.tobytes(), value.dtype)
        if key not in self._param_nodes:
            self.graph.names[ops.PARAM, len(self.params)] = number.label if number is not None else str(value)
            self._param_nodes[key] = self.graph.add(ops.PARAM, (), (len(self.params),), value.dtype, ())
            self.params.append((number, value))
        return self._param_nodes[key]

    def commit(self) -> None:
        """Makes the writes so far land before whatever comes next."""
        pending = [(s, slot) for s, slot in self.written.items() if s.node and s.node.op is not ops.COMMIT]
        versions = [self.updatable(storage) for storage, _ in pending]
        for (storage, slot), version in zip(pending, versions, strict=True):
            storage.node = storage.version = self.graph.add(
                ops.COMMIT, (version,), (slot, storage in self.contended), version.dtype, version.shape
            )

    def check(self, witness: Node, failure: Failure) -> None:
        self.commit()
        self.graph.add(ops.CHECK, (witness,), (len(self.failures),), UINT64, ())
        self.failures.append(failure)

    def add_mark(self, mark: Mark) -> None:
        self.marks.append(mark)

    def may_raise(self) -> bool:
        return any(failure is not WrongGuess for failure in self.failures)

    def close(self, results: list[Storage]) -> None:
        self.commit()
        self.results = results
        self.graph.results = [self.contents(storage) for storage in results]

    def is_empty(self) -> bool:
        return not self.graph.effects and not self.results

    def as_if_closed(self) -> Graph:
        """Gives the graph as it would be if the segment were closed now, for an estimate of its work."""
        graph = copy.copy(self.graph)
        graph.results = [storage.node for storage in [*self.live_locals(), *self.written] if storage.node]
        return graph

    def fold(self, node: Node, on_read: Callable[[Storage], None] | None, may_pin_sizes: bool) -> Real | None:
        """Gives the node's value, if it follows from constants and numbers alone. Those numbers are then pinned.

        With `on_read`, integer arithmetic on inputs is worked out too, since NumPy and a kernel agree on its bits.
        """
        needed, pending, inputs = set[Node](), [node], []
        while pending:
            if (current := pending.pop()) in needed or current in self._folded:
                continue
            if current.op is ops.INPUT and not (storage := self.inputs[current.params[0]]).is_constant:
                if on_read is None or storage.memory is None or storage.is_on_device:
                    return None
                inputs.append(storage)
            if current.op is ops.VARIABLE or hint(current.size) > _LARGEST_FOLDED or len(needed) > _MOST_FOLDED_NODES:
                return None
            if not may_pin_sizes and self._follows_sizes(current):
                return None
            needed.add(current)
            pending += current.operands
        if inputs and any(current.dtype.kind == "f" for current in needed):
            return None
        for storage in inputs:
            assert on_read
            on_read(storage)
        for current in sorted(needed, key=lambda node: node.time):
            operands = [self._folded[operand] for operand in current.operands]
            fixed = Node(
                current.op, (), mapped(int, current.params), current.dtype, mapped(int, current.shape), None, 0
            )
            if current.op is ops.INPUT:
                self._folded[current] = self.inputs[current.params[0]].flat().reshape(fixed.shape)
            elif current.op is ops.PARAM:
                number, value = self.params[current.params[0]]
                if number is not None:
                    number.pinned()
                self._folded[current] = np.asarray(value)
            else:
                self._folded[current] = evaluate(
                    fixed, [x.copy() for x in operands] if current.op is ops.UPDATE else operands
                )
        return self._folded[node]

    def has_parameter(self, node: Node) -> bool:
        """Says whether the node may rest on a number from outside. A long computation is taken to."""
        seen, pending = {node}, [node]
        while pending and len(seen) <= _MOST_FOLDED_NODES:
            if (current := pending.pop()).op is ops.PARAM:
                return True
            pending += set(current.operands) - seen
            seen.update(current.operands)
        return bool(pending)

    def evaluated(self, node: Node) -> Real:
        """Works out the node's value with NumPy. That has no effect."""
        graph = copy.copy(self.graph)
        graph.results, graph.effects = [node], []
        inputs = [storage.flat().copy() if storage in self.written else storage.flat() for storage in self.inputs]
        return interpret(graph.bound(hint), inputs, [value for _, value in self.params])[0]

    def _follows_sizes(self, node: Node) -> bool:
        number = self.params[node.params[0]][0] if node.op is ops.PARAM else None
        return number.follows_sizes if number is not None else has_sizes((node.shape, node.params))

    def work(self, traced: TracedSizes, words: tuple[Any, ...] = ()) -> Work:
        """Gives the closed segment with symbols of its own, which become its last parameters. `words` get them too."""
        inputs = [
            Input(
                -s.owner.offset,
                s.bytes,
                s.dtype.itemsize if s.size else 1,
                s in self.written and s not in self.overlapping,
            )
            for s in self.inputs
        ]
        constants = tuple(number for number, storage in enumerate(self.inputs) if storage.is_constant)
        work = Work(self.graph, tuple(inputs), Sizes(traced.trusts_hints), len(self.params), words, constants)
        work = work._replace(marks=tuple(self.marks))
        if not traced.symbols:
            return work

        def renumbered(number: int) -> int:
            symbol = traced.symbols[number]
            if symbol.low == symbol.high:
                return symbol.hint
            self.params.append((traced.as_number(symbol), np.int64(symbol.hint)))
            return work.sizes.symbol(symbol.hint, min(symbol.low, 2) if symbol.low >= 0 else -inf)

        # The marked nodes are carried over as results, whether or not anything uses them.
        binding, whole, count = Binding(renumbered), copy.copy(self.graph), len(self.graph.results)
        whole.results = [*whole.results, *(node for mark in self.marks for node in mark.nodes())]
        graph = whole.bound(binding)
        moved, graph.results = dict(zip(whole.results, graph.results, strict=True)), graph.results[:count]
        marks = tuple(mark.moved(moved.__getitem__) for mark in self.marks)
        return work._replace(
            graph=graph, inputs=mapped(binding, work.inputs), words=mapped(binding, words), marks=marks
        )

    def frame(self) -> struct.Struct:
        words = (f"{_STRUCT_CODES[v.dtype.kind, v.itemsize]}{8 - v.itemsize}x" for _, v in self.params)
        return struct.Struct(f"={''.join(words)}")

    def interpreter(self) -> Runnable:
        """Stands for the closed segment's program where NumPy is to run its graph."""

        def run(table: bytes, parameters: bytes, *arrays: Any) -> int:
            try:
                values = interpret(self.fixed_graph(), [s.flat() for s in self.inputs], [x for _, x in self.params])
            except CheckFailed as failed:
                witnesses.append(failed.witness)
                return FIRST_CHECK + failed.number
            for storage, memory, value in zip(self.results, arrays[len(self.inputs) :], values, strict=True):
                storage.flat_in(memory)[:] = value.reshape(-1)
            return 0

        witnesses: list[int] = []
        return Program(b"", run, witnesses.pop, ())

    def run(self, program: Runnable, home: Home | None) -> None:
        """Runs the closed segment. Its results get memory only once it is whole."""
        results = [storage.owner.allocate(home) for storage in self.results]
        self.has_begun_writing = bool(self.written)
        parameters = self.frame().pack(*[value.item() for _, value in self.params])
        arrays = [*(storage.memory for storage in self.inputs), *results]
        status = program.run(program.table, parameters, *arrays)
        if status == NO_MEMORY and home is None:  # NumPy gets as far as it can
            status = (program := self.interpreter()).run(program.table, parameters, *arrays)
        if status == NO_PLAN and self.marks:
            raise Trapped
        if status:
            raise error_for(status, program, self.failures, hint)
        for storage, memory in zip(self.results, results, strict=True):
            storage.memory = memory

    def release(self) -> None:
        for storage in self.inputs + self.results + self.live_locals():
            storage.node = storage.version = None

    def fixed_graph(self) -> Graph:
        is_sized = any(has_sizes((node.shape, node.params)) for node in self.graph.nodes)
        return self.graph.bound(hint) if is_sized else self.graph


_STRUCT_CODES = {(np.dtype(code).kind, np.dtype(code).itemsize): code for code in "bBhHiIqQefd"}


def error_for(status: int, program: Runnable, failures: list[Failure], value_of: Callable[[int], int]) -> Exception:
    if status == NO_MEMORY:
        return MemoryError("unable to allocate the temporary arrays of a jitted function")
    assert status >= FIRST_CHECK, "the tracer let overlapping arrays into one program, or made no plan"
    return failures[status - FIRST_CHECK](program.witness(), value_of)
