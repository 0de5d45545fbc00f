"""Reads and writes the table of a real set, since the order of its items follows from the slots that they have."""

from __future__ import annotations

import ctypes
import sysconfig
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .internals import DATA_OFFSET, ffi

FREE, GONE = -1, -2
_TAKEN, _SIZE, _MASK, _TABLE, _HASH, _FINGER, _SMALL_TABLE = range(7)  # the words of a `PySetObject`
_SMALL = 8  # slots, which lie within the object


class Table(NamedTuple):
    keys: list[Any]
    slots: Any  # an array with the position of each slot's key, or `FREE` or `GONE`
    finger: int


def _words(address: int, count: int) -> Any:
    return np.frombuffer(ffi.buffer(ffi.cast("char *", address), 8 * count), np.int64)


def _entries(real: set[Any]) -> Any:
    head = _words(id(real) + DATA_OFFSET, _SMALL_TABLE).tolist()
    return _words(head[_TABLE], 2 * head[_MASK] + 2).reshape(-1, 2).copy()


@cache
def _dummy() -> int:
    """Gives the key that marks a slot whose item has been removed."""
    (probe := {1}).remove(1)
    return int(_entries(probe)[1, 0])


@cache
def is_known() -> bool:
    """Says whether this Python's sets are laid out as expected, and no other thread can be in the middle of one."""
    probe, key = {3}, 3
    head = _words(id(probe) + DATA_OFFSET, _SMALL_TABLE).tolist()
    expected = [1, 1, _SMALL - 1, id(probe) + DATA_OFFSET + 8 * _SMALL_TABLE, -1, 0]
    has_lock = not sysconfig.get_config_var("Py_GIL_DISABLED")
    return has_lock and head == expected and _entries(probe)[key].tolist() == [id(key), key]


def table_of(real: set[Any]) -> Table:
    while True:
        entries, keys = _entries(real), list(real)
        is_used = (entries[:, 0] != 0) & (entries[:, 1] != -1)
        if entries[is_used, 0].tolist() == list(map(id, keys)):  # or another thread has changed it meanwhile
            slots = np.where(is_used, np.cumsum(is_used) - 1, np.where(entries[:, 0], GONE, FREE))
            return Table(keys, slots, int(_words(id(real) + DATA_OFFSET, _SMALL_TABLE)[_FINGER]))


def replace_keys(real: set[Any], keys: list[Any]) -> None:
    """Replaces the set's keys with these. If they have the same hashes in turn, each takes the same slot."""
    table = table_of(real) if is_known() else None
    is_alike = table and _entries(real)[table.slots >= 0, 1].tolist() == list(map(hash, keys))
    real.clear()
    real.update(keys)
    if table and is_alike:
        rearrange(real, table._replace(keys=keys))


def copy_order(real: set[Any], model: set[Any]) -> None:
    """Gives a set the table of another, if it has the same keys."""
    if is_known():
        rearrange(real, table_of(model))


def rearrange(real: set[Any], table: Table) -> None:
    """Gives the set this table, if it has the same keys. That moves references, and changes no count of them."""
    old, slots = _entries(real), np.asarray(table.slots)
    own = {key: key for key in real}
    if len(own) != len(table.keys) or not all(key in own for key in table.keys):
        return
    rows = [(id(own[key]), hash(key)) for key in table.keys]
    new = np.array([*rows, (_dummy(), -1), (0, 0)], np.int64)[slots]  # `GONE` and `FREE` count from the end
    start = id(real) + DATA_OFFSET
    head = _words(start, _SMALL_TABLE + 2 * _SMALL).copy()
    old_table, small_table = int(head[_TABLE]), start + 8 * _SMALL_TABLE
    address = small_table if len(slots) == _SMALL else _allocator()[0](new.nbytes)
    if not address:
        raise MemoryError
    if address == small_table:
        head[_SMALL_TABLE:] = new.ravel()
    else:
        _words(address, new.size)[:] = new.ravel()
    head[[_TAKEN, _MASK, _TABLE, _FINGER]] = (slots != FREE).sum(), len(slots) - 1, address, table.finger
    if is_unchanged := np.array_equal(old, _entries(real)):
        ffi.memmove(ffi.cast("char *", start), head, head.nbytes)  # in one step, so that nothing sees half of it
    if (unused := old_table if is_unchanged else address) != small_table:
        _allocator()[1](unused)


@cache
def _allocator() -> tuple[Any, Any]:
    take = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
    return take, ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_Free", ctypes.pythonapi))
