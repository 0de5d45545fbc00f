"""Makes arrays of lists whose lengths change, and lists of arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...lib import conversions
from ...numpy_api.operands import is_array
from ..composites import Container
from ..containers import Listed
from ..layouts import ITEM, ArrayKind, Class, Slot, is_composite
from ..meanings import Tracer, means
from ..scalars import Exit, dtype_of, refuse


def _leaves(slot: Slot, depth: int = 0) -> list[tuple[int, Any]]:
    """Gives the type of each number or the dtype of each array in a slot, with the axes that lead to its elements."""
    found: list[tuple[int, Any]] = []
    for key, option in slot.options.items():
        is_list = isinstance(option, Class) and option.model.stands_for is list and depth < 8
        if isinstance(key, type) or isinstance(option, ArrayKind):
            found.append((depth, key) if isinstance(key, type) else (depth + key[3], option.dtype))
        elif is_list or (is_composite(key) and issubclass(key[0].kind, tuple)):
            found += [
                leaf for part in ([option.slot(ITEM)] if is_list else option) for leaf in _leaves(part, depth + 1)
            ]
        else:
            raise refuse("an array made of objects")
    return found


def _dtype_for(items: Listed) -> tuple[Any, tuple[Any, ...] | None]:
    """Gives its array's dtype and, if that depends on the items, the types of which one must be among them."""
    leaves = _leaves(items.cls.slot(ITEM))
    if len({depth for depth, _ in leaves}) > 1:
        raise refuse("an array made of items that differ in shape")
    dtypes = {kind: dtype_of(kind) if isinstance(kind, type) else kind for _, kind in leaves}
    wanted = np.result_type(*dtypes.values()) if dtypes else np.dtype(float)
    if all(dtype == wanted for dtype in dtypes.values()):
        return wanted, None
    if wanted not in dtypes.values() or not all(isinstance(kind, type) for kind in dtypes):
        raise refuse("an array whose dtype depends on the items of a list", "pass `dtype`")
    return wanted, tuple(kind for kind, dtype in dtypes.items() if dtype == wanted)


@means(np.array, np.asarray)
def _array(tracer: Tracer, items: Any, /, dtype: Any = None) -> Any:
    if not isinstance(items := tracer.region.heap.unless_copied(items), Listed):
        return NotImplemented
    if dtype is not None:
        _leaves(items.cls.slot(ITEM))
        return tracer.call(conversions.array_of, [items, dtype, None, _is_flat(items)], {})
    wanted, deciding = _dtype_for(items)
    return tracer.call(conversions.array_of, [items, wanted, deciding, wanted == np.float64 and _is_flat(items)], {})


def _is_flat(items: Listed) -> bool:
    return all(isinstance(key, type) for key in items.cls.slot(ITEM).options)


def _arrays_in(items: Any) -> Any:
    """Gives the one dtype of the arrays in a list, or None if it is no list of such arrays."""
    kinds = list(items.cls.slot(ITEM).options.values()) if isinstance(items, Listed) else [None]
    if not kinds:
        raise Exit
    return kinds[0].dtype if len(kinds) == 1 and isinstance(kinds[0], ArrayKind) else None


@means(np.stack)
def _stack(tracer: Tracer, items: Any, /) -> Any:
    dtype = _arrays_in(items)
    return NotImplemented if dtype is None else tracer.call(conversions.stacked, [items, dtype], {})


@means(np.concatenate)
def _concatenate(tracer: Tracer, items: Any, /) -> Any:
    if (dtype := _arrays_in(items)) is None and isinstance(items, Container):
        raise refuse("joining these items")
    return NotImplemented if dtype is None else tracer.call(conversions.concatenated, [items, dtype], {})


def _rank_of(items: Any) -> int:
    return next(iter(items.cls.slot(ITEM).options))[3] if _arrays_in(items) is not None else 0


@means(np.vstack)
def _vstack(tracer: Tracer, items: Any, /) -> Any:
    return (_stack if rank == 1 else _concatenate)(tracer, items) if (rank := _rank_of(items)) else NotImplemented


@means(np.hstack)
def _hstack(tracer: Tracer, items: Any, /) -> Any:
    if _rank_of(items) > 1:
        raise refuse("this way to join a list of arrays", "use np.stack or np.concatenate")
    return _concatenate(tracer, items)


@means(np.ndarray.tolist)
def _to_list(tracer: Tracer, array: Any, /) -> Any:
    return tracer.call(conversions.list_of, [array], {}) if is_array(array) and array.ndim else NotImplemented
