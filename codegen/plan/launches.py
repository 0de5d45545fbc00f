"""Prints each distinct kernel once, and binds every launch of it to memory."""

from collections.abc import Iterator
from typing import Any

from ..c.emit import emit_kernel
from ..c.source import KernelSource
from ..fuse.calls import Buffer, Param, Place
from ..graph import ops
from ..graph.sizes import heuristic, larger, smaller
from ..loops.ir import MISALIGNED
from ..schedule.target import Target
from ..schedule.threads import bytes_moved
from ..tile.supersteps import Superstep, Tiled
from .arena import lay_out
from .records import Address, Launch, Move, Plan


def make_plan(supersteps: list[Superstep], name: str, target: Target) -> Plan:
    offsets, arena_bytes = lay_out(
        [[b for tiled in s.launches for b in _buffers(tiled) if b not in s.tiles] for s in supersteps]
    )
    sources: list[KernelSource] = []
    by_identity: dict[str, int] = {}
    by_function: dict[int, int] = {}
    measures: dict[int, dict[str, int]] = {}  # by schedule
    launches, scratch_bytes = [], 0
    for superstep in supersteps:
        # A thread's scratch memory holds what the kernels use themselves, and then the superstep's tiles.
        for launch in (tiled.launch for tiled in superstep.launches if id(tiled.launch.schedule) not in measures):
            measures[id(launch.schedule)] = launch.measures()
        own_bytes = larger(
            *(
                len(t.launch.function.rows) * measures[id(t.launch.schedule)].get("row_bytes", 0)
                for t in superstep.launches
            )
        )
        sizes = {buffer: size for buffer, (_, size) in superstep.tiles.items()}
        starts, tile_bytes = lay_out(
            [[b for b in _buffers(tiled) if b in sizes] for tiled in superstep.launches], sizes
        )
        scratch_bytes = larger(scratch_bytes, own_bytes + tile_bytes)
        tiles = {buffer: own_bytes + start - superstep.tiles[buffer][0] for buffer, start in starts.items()}
        for position, tiled in enumerate(superstep.launches):
            launch = tiled.launch
            if id(launch.function) not in by_function:
                source = emit_kernel(name, launch.function, launch.arguments, launch.origins, target)
                if by_identity.setdefault(source.identity, len(sources)) == len(sources):
                    sources.append(source)
                by_function[id(launch.function)] = by_identity[source.identity]
            numbers = measures[id(launch.schedule)] | (
                {MISALIGNED: target.vector_bytes - 1} if target.streams and _streams(superstep, target) else {}
            )
            given = (
                numbers[p.name] if p.slot is None else launch.arguments[p.slot] for p in launch.function.parameters
            )
            arguments = tuple([_address(v, offsets, tiles) if isinstance(v, Place) else _word(v) for v in given])
            check = launch.check and (launch.check[0], _address(launch.check[1], offsets, tiles))
            followers, moves = len(superstep.launches) - 1 - position, tuple(_moves(tiled, tiles)) if tiles else ()
            launches.append(
                Launch(
                    by_function[id(launch.function)],
                    arguments,
                    tiled.cuts,
                    moves,
                    followers,
                    check,
                    launch.function.team,
                    launch.function.library,
                )
            )
    work = sum(tiled.launch.schedule.cost for superstep in supersteps for tiled in superstep.launches)
    return Plan(sources, launches, arena_bytes, scratch_bytes, work)


def _streams(superstep: Superstep, target: Target) -> bool:
    """Says whether results should go straight to memory, which saves reading their old contents into the cache."""
    launch = superstep.launches[0].launch
    kernel, stores = launch.kernel, [launch.kernel.values[position] for position in launch.schedule.streamed]
    # What a kernel must touch for the last cache to be of no use, even to a call that comes again on the same data.
    past_cache = target.machine.own_l3
    if len(superstep.launches) > 1 or not any(_holds(launch.place(store).buffer, past_cache // 5) for store in stores):
        return False
    read = {buffer for access, buffer in launch.accesses() if access.op is ops.LOAD}
    steps = (stride * store.dtype.itemsize for store in stores for _, stride in store.terms if stride != 1)
    is_fresh = read.isdisjoint(launch.place(store).buffer for store in stores)
    touched = smaller(
        bytes_moved(kernel), sum(buffer.size for buffer in dict.fromkeys(_buffers(superstep.launches[0])))
    )
    return is_fresh and touched >= past_cache and not any(step % target.vector_bytes for step in steps)


@heuristic
def _holds(buffer: Buffer, size: int) -> bool:
    return buffer.size >= size


def _buffers(tiled: Tiled) -> list[Buffer]:
    return [buffer for _, buffer in tiled.launch.accesses()]


def _address(place: Place, offsets: dict[Buffer, int], tiles: dict[Buffer, int]) -> Address:
    if place.buffer.home:
        return Address(*place.buffer.home, place.offset)
    if place.buffer in tiles:
        return Address("scratch", 0, tiles[place.buffer] + place.offset)
    return Address("arena", 0, offsets[place.buffer] + place.offset)


def _moves(tiled: Tiled, tiles: dict[Buffer, int]) -> Iterator[Move]:
    launch = tiled.launch
    numbers = {parameter.slot: number for number, parameter in enumerate(launch.function.parameters)}
    for access, buffer in launch.accesses():
        for axis in tiled.moving if buffer in tiles else ():
            yield Move(
                numbers[access.slot], launch.schedule.parallel.index(axis), -access.stride(axis) * access.dtype.itemsize
            )


def _word(value: Any) -> Address | int:
    if isinstance(value, Param):
        return Address("param", value.slot, 0)
    return value if isinstance(value, int) else int.from_bytes(value.tobytes().ljust(8, b"\0"), "little", signed=True)
