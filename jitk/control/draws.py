"""Models a random generator within a region, as the `Stream` that the functions of `jitk.lib` draw from."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..codegen.flow.ir import Address, Call, Memory
from ..codegen.graph.dtypes import BOOL, FLOAT64, INT64, DType
from ..codegen.graph.nodes import Node
from ..lib.streams import Stream
from ..numpy_api.operands import is_array
from ..replay.records import Source
from ..runtime import internals
from ..runtime.native.normals import Filler
from ..scoped import temporarily
from ..trace.array import Array
from ..trace.number import Number
from ..trace.region import Region
from .composites import Modelled
from .numbers import as_float
from .scalars import is_integer, refuse, size_of


class _Locked(NamedTuple):
    """Names a bit generator whose lock a region holds while it runs."""

    bit_generator: Any


class TracedStream(Modelled):
    kind = Stream

    def __init__(self, region: Region, generator: Any, source: Source | None) -> None:
        self.region, self.given, script = region, generator, region.trace.script
        region.trace.scaffolding.add(self)
        region.fresh.append(self)  # which keeps it for as long as the region
        self._generator, self._source = region.trace.drawn_from(generator), source
        self.is_legacy = type(generator) is np.random.RandomState
        # One that the call has made is as good as the caller's, once the call cannot begin again.
        self._is_seen = source not in script.private or not region.trace.can_restart()
        self._bits = internals.bit_generator_of(self._generator)
        self._bits_source = source and script.computed(internals.bit_generator_of, source)
        region.generators[_Locked(self._bits)] = self._bits_source and script.computed(_Locked, self._bits_source)
        script.require_type(self._bits_source, type(self._bits))
        self.twister = self._state(internals.twister_state, self._bits, self._bits_source)

    @cached_property
    def has_spare(self) -> Array | None:
        return self._state(internals.has_spare_normal, self._generator, self._source)

    @cached_property
    def spare(self) -> Array | None:
        return self._state(internals.spare_normal, self._generator, self._source)

    def _state(self, find: Callable[[Any], Any], owner: Any, source: Source | None) -> Array | None:
        """Gives the stand-in for a part of the generator's own memory, which the region takes as an input."""
        trace = self.region.trace
        if (real := find(owner)) is None:
            return None
        if not trace.runner.is_on_cpu:
            raise refuse("a draw on a GPU")
        with trace.sizes.fixing():
            array = trace.arrays.adopt(real, source and trace.script.computed(find, source), "generator")
        array.storage.is_private = not self._is_seen
        return array

    def draw(self, name: str, dtype: DType, args: tuple[Any, ...]) -> Node:
        """Calls one of NumPy's C functions on the bit generator."""
        return self._call(internals.distribution(name), dtype, args)

    def fill(self, filler: Filler, out: Array) -> None:
        """Fills a new array with standard normal draws."""
        region = self.region
        self._call(filler.address, INT64, (out, region.integer(out.layout.size), _opaque(region, filler.numpys_draw)))

    def _call(self, function: int, dtype: DType, args: tuple[Any, ...]) -> Node:
        region, script = self.region, self.region.trace.script
        found_in = self._bits_source and script.computed(internals.bits_address, self._bits_source)
        bits = _opaque(region, internals.bits_address(self._bits), found_in)
        # The function ignores a last argument, from which the C compiler learns that the state may change.
        args = args if self.twister is None else (*args, self.twister)
        written = tuple(region.before_write(x.storage) for x in args if is_array(x) and not x.is_scalar)
        call = _call_of(region, function, dtype, bits, *(_argument(region, arg) for arg in args))
        region.block.append(call._replace(is_seen=self._is_seen, reads=written, writes=written))
        region.note_change()
        return call.target


def _opaque(region: Region, address: int, source: Source | None = None) -> Node:
    """Gives an address as a parameter, so that the C is the same in every process."""
    number = Number(region.trace, address, source or region.trace.script.constant(address))
    return region.param(number, np.int64(address))


def _argument(region: Region, value: Any) -> Node:
    if type(value) is Node:
        return value
    if is_array(value) and not value.is_scalar:
        return _address_of(region, region.memory_of(value.storage))
    return region.node_of(size_of(region, value)) if is_integer(value) else as_float(region, value)


def _address_of(region: Region, memory: Memory) -> Node:
    region.block.append(Address(target := region.local(INT64), memory))
    return target


def _call_of(region: Region, function: int, dtype: DType, *arguments: Node) -> Call:
    return Call(region.local(dtype, "draw"), _opaque(region, function), arguments)


def call_libm(region: Region, name: str, args: tuple[Any, ...]) -> Node:
    arguments = (as_float(region, arg) for arg in args)
    region.block.append(call := _call_of(region, internals.distribution(name), FLOAT64, *arguments))
    return call.target


def stream_of(region: Region, generator: Any, source: Source | None) -> TracedStream:
    """Gives the region's one stream for this generator."""
    for known in region.trace.scaffolding:
        if type(known) is TracedStream and known.region is region and known.given is generator:
            return known
    return TracedStream(region, generator, source)


@contextmanager
def drawing(region: Region) -> Iterator[None]:
    """Traces a draw whose arguments have been checked. As in C, nothing in it raises or warns."""
    with temporarily(region, "only_if", region.graph.const(False, BOOL)):
        yield
    region.note_change()


def is_generator(value: Any) -> bool:
    is_imported = "numpy.random" in sys.modules  # which is slow to import
    return is_imported and type(value) in (np.random.Generator, np.random.RandomState)
