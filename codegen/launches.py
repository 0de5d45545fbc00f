"""Schedules, lowers and prints each distinct kernel once, and binds every call of it to memory."""

from typing import Any, NamedTuple

from .arena import lay_out
from .c.printer import print_kernel
from .fuse.calls import Buffer, Call, Param, Place
from .graph.nodes import Origin
from .kernel import Kernel
from .loops.ir import Function
from .loops.lower import lower
from .plan import Address, KernelSource, Launch, Plan
from .schedule.cpu import Schedule, schedule
from .schedule.threads import share_out
from .target import Target


class Lowered(NamedTuple):
    """One launch, before its addresses are known."""

    kernel: Kernel
    schedule: Schedule
    function: Function
    arguments: dict[int, Any]  # by slot
    origins: tuple[Origin, ...]
    check: tuple[int, Place] | None


def lower_calls(calls: list[Call], target: Target) -> list[Lowered]:
    known: dict[Kernel, tuple[list[tuple[Kernel, Schedule, Function]], dict[int, int]]] = {}
    lowered = []
    for call in calls:
        if call.kernel not in known:
            parts, temporaries = schedule(call.kernel, target)
            known[call.kernel] = [(*part, lower(*part)) for part in parts], temporaries
        functions, temporaries = known[call.kernel]
        arguments = dict(enumerate(call.arguments)) | {slot: Place(Buffer(size)) for slot, size in temporaries.items()}
        lowered += [Lowered(*part, arguments, call.origins, None) for part in functions]
        if call.check is not None:
            lowered[-1] = lowered[-1]._replace(check=(call.check, call.arguments[-1]))
    return lowered


def make_plan(lowered: list[Lowered], name: str, target: Target) -> Plan:
    offsets, arena_bytes = lay_out([[place.buffer for place in places(launch)] for launch in lowered])

    def address(place: Place) -> Address:
        if place.buffer.home:
            return Address(*place.buffer.home, place.offset)
        return Address("arena", 0, offsets[place.buffer] + place.offset)

    sources: list[KernelSource] = []
    by_identity: dict[str, int] = {}
    by_function: dict[int, tuple[int, tuple[int, int]]] = {}
    launches = []
    for launch in lowered:
        function = launch.function
        if id(function) not in by_function:
            source = print_kernel(name, function, launch.arguments, launch.origins, target)
            if by_identity.setdefault(source.identity, len(sources)) == len(sources):
                sources.append(source)
            by_function[id(function)] = by_identity[source.identity], share_out(launch.kernel, launch.schedule)
        kernel, sharing = by_function[id(function)]
        given = (p.number if p.slot is None else launch.arguments[p.slot] for p in function.parameters)
        arguments = tuple([address(value) if isinstance(value, Place) else _word(value) for value in given])
        extents = tuple(launch.kernel.extents[axis] for axis in launch.schedule.parallel)
        scratch = len(function.rows) * sum(p.number for p in function.parameters if p.name == "row_bytes")
        check = launch.check and (launch.check[0], address(launch.check[1]))
        launches.append(Launch(kernel, arguments, extents, *sharing, scratch, check))
    return Plan(sources, launches, arena_bytes, sum(launch.schedule.cost for launch in lowered))


def places(launch: Lowered) -> list[Place]:
    return [launch.arguments[p.slot] for p in launch.function.parameters if p.access and p.slot is not None]


def _word(value: Any) -> Address | int:
    if isinstance(value, Param):
        return Address("param", value.slot, 0)
    return value if isinstance(value, int) else int.from_bytes(value.tobytes().ljust(8, b"\0"), "little", signed=True)
