"""Defines launches that are cut into pieces, and grouped so that a piece stays in cache from one to the next."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ..fuse.calls import Buffer
from ..loops.lowered import Lowered
from ..schedule.threads import Cut


class Tiled(NamedTuple):
    launch: Lowered
    cuts: tuple[Cut, ...]  # one for each parallel axis
    moving: tuple[int, ...] = ()  # the axes along which the superstep's tiles follow the piece


class Superstep(NamedTuple):
    """Holds launches with equally many pieces. A thread takes a piece through all of them."""

    launches: list[Tiled]
    # Temporaries that exist one piece at a time: the first byte that the first piece uses, and how many it does.
    tiles: Mapping[Buffer, tuple[int, int]] = MappingProxyType({})
    is_sequel: bool = False  # it does what the superstep before left of the same launches
