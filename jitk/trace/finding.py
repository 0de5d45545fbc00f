"""Works out where a replay finds the array or the scalar that a stand-in stands for."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..codegen.graph.sizes import has_sizes
from ..replay.records import Attribute, Computed, Constant, Item, Source
from .array import Array, Weak
from .memory import Window


def source_of(array: Array, memory: Source, bound: Callable[[Source], Source] = lambda view: view) -> Source:
    """Gives the array's source, from that of its storage's `memory`. A view is made at each use unless `bound`."""
    storage = array.storage
    is_on_device = storage.is_on_device or (storage.is_private and array.tracer.runner.home is not None)
    if not array.is_owner:
        memory = bound(_view(array, memory, is_on_device))
    if is_on_device:
        return Attribute(memory, "handle")
    if type(array) is Weak:
        return Computed(np.ndarray.item, memory)
    return Item(memory, Constant(())) if array.is_scalar else memory


def _view(array: Array, memory: Source, is_on_device: bool) -> Source:
    trace, storage = array.tracer, array.storage
    window = storage.window(array.layout, array.dtype, array.is_writeable)
    if not storage.is_private and not array.is_writeable and storage.memory is not None:
        trace.script.require_same(Attribute(Attribute(memory, "flags"), "writeable"), storage.memory.flags.writeable)
    is_plain = not is_on_device and type(storage.memory) not in (np.memmap, np.recarray)
    shape, dtype, offset, strides, is_writeable = map(trace.sizes.source, window)
    if is_plain and array.layout.size and array.is_writeable and storage.owner.is_c_order():
        return Computed(np.ndarray, shape, dtype, memory, offset, strides)
    place = Computed(Window, shape, dtype, offset, strides, is_writeable) if has_sizes(window) else Constant(window)
    return Computed(Window.over, place, memory, trace.sizes.source(storage.bytes))
