"""Holds all that jitk assumes of pandas beyond its documentation: how it keeps columns in blocks, and who shares them.

The documented ways take tens of microseconds for each column, and cannot pass on a column under copy-on-write. Replays
call these functions. Importing this module tests them, and raises `ImportError` if they do not fit this release.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from pandas._libs.internals import BlockPlacement, BlockValuesRefs
from pandas.core.internals.blocks import ensure_block_shape, new_block, new_block_2d
from pandas.core.internals.managers import BlockManager, SingleBlockManager

IS_VERSION_2 = pd.__version__.startswith("2.")

new_sharers = BlockValuesRefs  # makes the list of the blocks and indexes that share one piece of memory


def copies_on_write() -> bool:
    return not IS_VERSION_2 or pd.get_option("mode.copy_on_write") is True


def modes() -> tuple[Any, ...]:
    """Gives the options of pandas 2 that change what its operations mean."""
    options = pd._config.config._global_config["mode"]
    return options["copy_on_write"], options["use_inf_as_na"]


def is_plain(table: Any) -> bool:
    """Says whether it has no attributes or flags for operations to pass on."""
    return not table._attrs and table._flags._allows_duplicate_labels


def warns_on_assignment(table: Any) -> bool:
    """Says whether pandas 2 takes it for a copy of a slice."""
    return table._is_copy is not None


def blocks_and_axes(table: Any) -> tuple[Any, ...]:
    """Gives the blocks, then a frame's columns, and last the index."""
    return table._mgr.blocks, *table._mgr.axes


def arrangement(frame: Any) -> bytes:
    """Gives the number of each column's block, and then the row of each in its block, as bytes of `intp`."""
    return bytes(frame._mgr.blknos.tobytes() + frame._mgr.blklocs.tobytes())


def numbers_of(block: Any) -> Any:
    """Gives a new view of a block's array, which has one axis if the block has one column."""
    values = block.values
    if type(values) is not np.ndarray:
        return None
    return values[0] if values.ndim == 2 and len(values) == 1 else values.view()


def rows_of(values: Any, start: int, stop: int) -> Any:
    return values[start:stop] if values.ndim == 2 else values


def taken(values: Any, positions: Any) -> Any:
    return values.take(positions, axis=1) if values.ndim == 2 else values.take(positions)


def sliced(values: Any, rows: slice) -> Any:
    return values[:, rows] if values.ndim == 2 else values[rows]


def copied(values: Any) -> Any:
    return values.copy()


def are_same_labels(first: Any, second: Any) -> bool:
    if first is second or (first.is_(second) and first.names == second.names):
        return True
    return bool(first.identical(second))


def view_of(labels: Any) -> Any:
    return labels.view()


def series_of(index: Any, name: Any, values: Any, sharers: Any) -> Any:
    values = values[0] if values.ndim == 2 else values
    block = new_block(values, BlockPlacement(slice(0, len(values))), ndim=1, refs=sharers)
    manager = SingleBlockManager(block, index.view())
    series = pd.Series._from_mgr(manager, manager.axes)
    object.__setattr__(series, "_name", name)
    return series


def frame_of(index: Any, columns: Any, *runs: tuple[Any, Any, slice]) -> Any:
    """Makes a frame. Each run of its columns has its values, their sharers, and its place among the columns."""
    blocks = (new_block_2d(ensure_block_shape(x, 2), BlockPlacement(place), sharers) for x, sharers, place in runs)
    manager = BlockManager(tuple(blocks), [columns.view(), index.view()], verify_integrity=False)
    return pd.DataFrame._from_mgr(manager, manager.axes)


class SharingColumns:
    """Assigns columns to a frame without the copy that pandas 2 makes, so that what was read from them stays a view."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __setitem__(self, label: Any, column: Any) -> None:
        self._frame._set_item_mgr(label, column._values)


def _fits() -> bool:
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=[5, 7])
    (block,), columns, index = blocks_and_axes(frame)
    twin = frame_of(index, columns, (numbers_of(block), block.refs, slice(0, 1)))
    column = series_of(index, "a", block.values, new_sharers())
    is_alike = twin.equals(frame) and column.equals(frame["a"]) and is_plain(twin) and not any(arrangement(twin))
    if IS_VERSION_2:
        is_alike &= len(modes()) == 2 and not warns_on_assignment(twin) and hasattr(twin, "_set_item_mgr")
    twin.iloc[0, 0] = 3.0
    return bool(is_alike and (frame.iloc[0, 0] == 1) == copies_on_write())


try:
    _is_known = pd.__version__.startswith(("2.", "3.")) and _fits()
except Exception:
    _is_known = False
if not _is_known:
    raise ImportError(f"jitk does not know how pandas {pd.__version__} keeps its columns")
